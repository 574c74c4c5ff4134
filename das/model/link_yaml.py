"""The section `link`, of a product of persons or of a file of its own."""

from das.model.document import Node
from das.model.link_rules import MOST_GAP, Case, LinkRules, Role
from das.model.product import Product
from das.model.schema import Axis, Schema, Selection
from das.model.schema_yaml import checked_name, parse_queries, parse_selection, select, written_codes

SECTION = "link"
MAX_ROLES = 60
MAX_SIZE = 30  # that a rule may name
_KEYS = (
    *("households", "key", "members", "occupied", "role", "head", "head_alone", "age", "sex", "roles"),
    *("at_most_one", "alike", "follows", "shared", "person_tables", "household_tables"),
)


def parse_link(node: Node, persons: Product, households: Product) -> LinkRules:
    """Build the rules for two products, or refuse them and name the key at fault."""
    node.only(*_KEYS)
    schema = persons.schema
    role = _attribute(node["role"], schema)
    members = _selection(node.get("members"), schema)
    shared = _shared(node.get("shared"), schema, households.schema)
    rules = LinkRules(
        persons=persons,
        households=households,
        key=_key(node["key"], persons, households),
        members=members,
        occupied=_selection(node.get("occupied"), households.schema),
        role=role,
        roles=_roles(node, role, members),
        age=_age(node.get("age"), schema),
        sex=_attribute(node["sex"], schema) if node.get("sex") else None,
        at_most_one=tuple(tuple(select(role, each)) for each in node.get("at_most_one").each()),
        alike=tuple(_axis(each, schema) for each in node.get("alike").each()),
        follows=_follows(node.get("follows"), role, schema, households.schema),
        shared=shared,
        person_tables=parse_queries(node.get("person_tables"), schema),
        household_tables=parse_queries(node.get("household_tables"), households.schema),
    )
    _check_together(rules, node)
    return rules


def _check_together(rules: LinkRules, node: Node) -> None:
    """Refuse rules that depend on what linking itself changes, or that would change the counts that it keeps."""
    changing = {rules.role.attribute, *rules.shared}
    of_heads = [axis for case in rules.cases for axis, _ in case.head]
    for axis in filter(None, [rules.age, rules.sex, *rules.alike, *of_heads]):
        if axis.attribute in changing:
            node.fail(f"linking changes {axis.name}, so `age`, `sex`, `alike` and a `head` cannot name it.")
    if rules.role.attribute in rules.shared or any(axis.attribute in rules.shared for axis, _ in rules.members):
        node["shared"].fail("linking changes these, so `role` and `members` cannot name them too.")
    for axis in rules.kept.axes:
        is_of_role = axis.attribute == rules.role.attribute
        parts_roles = is_of_role and len({axis.groups[level] for level in rules.role_levels}) > 1
        if axis.attribute in rules.shared or parts_roles:
            node.fail(f"{rules.persons.name} repeats an earlier release's {axis.name}, which these rules would change.")


def _axis(node: Node, schema: Schema) -> Axis:
    return schema.axis(node.choice(*(axis.name for axis in schema.axes)))


def _attribute(node: Node, schema: Schema) -> Axis:
    return schema.axis(node.choice(*(attribute.name for attribute in schema.attributes)))


def _selection(node: Node, schema: Schema) -> Selection:
    return parse_selection(node, schema) if node else ()


def _one_level(axis: Axis, node: Node) -> int:
    levels = select(axis, node)
    if len(levels) != 1:
        node.fail(f"name exactly one level of {axis.name}.")
    return levels[0]


def _level_named(axis: Axis, name: str, entry: Node) -> int:
    """Find the level that is the key of an entry."""
    return _one_level(axis, Node(name, entry.key, entry.source))


def _key(node: Node, *products: Product) -> str:
    key = checked_name(node.text(), node)
    for product in products:
        attributes = [*product.schema.attributes, *([product.units.kinds] if product.units else [])]
        columns = [*product.hierarchy.columns, *(name for each in attributes for name in each.all_columns)]
        if key.upper() in map(str.upper, columns):
            node.fail(f"{product.name} has a column {key} already. Choose another name.")
    return key


def _age(node: Node, schema: Schema) -> Axis | None:
    if not node:
        return None
    axis = _attribute(node, schema)
    if not schema.attributes[axis.attribute].spans():
        node.fail(f"{axis.name} is no quantity. Name an attribute of bins, or of rising whole numbers unlabelled.")
    return axis


def _roles(node: Node, role: Axis, members: Selection) -> tuple[Role, ...]:
    """List the head's two roles, and then every other level that a member may have."""
    levels = list(range(role.size))
    for axis, groups in members:
        if axis.attribute == role.attribute:
            levels = [level for level in levels if axis.groups[level] in groups]
    heads = [_one_level(role, node["head"]), _one_level(role, node.get("head_alone", node["head"].value))]
    others = [level for level in levels if level not in heads]
    if not set(heads) <= set(levels) or not others:
        node["head"].fail(f"`members` must hold the head, and at least one other level of {role.name}.")
    if len(others) > MAX_ROLES:
        node["role"].fail(f"members have {len(others)} roles, and the limit is {MAX_ROLES}. Merge some.")
    described = {}
    for name, entry in node.get("roles").items():
        level = _level_named(role, name, entry)
        if level not in others:
            entry.fail("this is the head's role, or no member's. Remove it.")
        described[level] = _role(level, entry, node)
    return tuple(described.get(level, Role(level)) for level in heads + others)


def _role(level: int, node: Node, section: Node) -> Role:
    node.only("gap", "spread", "least_gap", "most_gap", "sex")
    for name, _ in node.items():
        needed = "sex" if name == "sex" else "age"
        if not section.get(needed):
            section.get(needed).fail(f"{node.key}.{name} needs it. Name the persons' attribute.")
    least = node.get("least_gap", str(-MOST_GAP)).whole(-MOST_GAP, MOST_GAP)
    return Role(
        level,
        gap=node.get("gap", "0").whole(-MOST_GAP, MOST_GAP),
        spread=float(node["spread"].positive()) if node.get("gap") or node.get("spread") else None,
        least_gap=least,
        most_gap=node.get("most_gap", str(MOST_GAP)).whole(least, MOST_GAP),
        same_sex=node["sex"].choice("same", "other") == "same" if node.get("sex") else None,
    )


def _follows(node: Node, role: Axis, persons: Schema, households: Schema) -> dict[int, tuple[Case, ...]]:
    follows = {}
    for name, cases in node.items():
        axis = _attribute(Node(name, cases.key, cases.source), households)
        follows[axis.attribute] = tuple(
            _case(_level_named(axis, label, entry), conditions, role, persons)
            for label, entry in cases.items()
            for conditions in entry.each() or [entry]
        )
        if not cases or not follows[axis.attribute][-1].always_holds:
            cases.fail("end its levels with one that has no conditions, as `LEVEL: {}`, to hold all the rest.")
    return follows


def _case(level: int, node: Node, role: Axis, persons: Schema) -> Case:
    node.only("head", "has", "size")
    sizes: tuple[int, ...] = ()
    if size := node.get("size"):
        sizes = tuple(Node(code, size.key, size.source).whole(1, MAX_SIZE) for code in written_codes(size))
    return Case(level, _selection(node.get("head"), persons), has=tuple(select(role, node.get("has"))), sizes=sizes)


def _shared(node: Node, persons: Schema, households: Schema) -> dict[int, int]:
    shared = {}
    for name, entry in node.items():
        ours, theirs = _attribute(Node(name, entry.key, entry.source), persons), _attribute(entry, households)
        if ours.labels != theirs.labels:
            entry.fail(f"the households' {theirs.name} must have the same labels, in the same order.")
        shared[ours.attribute] = theirs.attribute
    return shared
