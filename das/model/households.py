"""A product's `households` section: which records live together, what they take from their home, and the cap."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from das.model.document import Node
from das.model.schema import Attribute, Schema
from das.model.schema_yaml import attribute_from_rows, checked_name, written_codes

RECORD, HOUSEHOLD = NEIGHBOURS = ("record", "household")
MAX_CAP = 1000


class FromMembers(NamedTuple):
    """A column that a household's members share: the first of some codes that any of them has, or else a blank."""

    name: str
    codes: Attribute  # of the members' own column, with a level for each code, which is its label too


@dataclass(frozen=True)
class Households:
    """How a product's records form households. Columns are named in capitals."""

    key: tuple[str, ...]  # the columns that say which household a row belongs to
    cap: int  # the most records that count in one household
    table: str | None  # that has a row for each household
    takes: tuple[str, ...]  # the columns that a record takes from that row
    from_members: tuple[FromMembers, ...]
    left_out: tuple[Attribute, ...]  # a row that has a level of any of these is a member, but is no record
    is_protected_whole: bool  # whether neighbours differ in one whole household, and not in one record

    @property
    def shared_columns(self) -> tuple[str, ...]:
        """The columns that a record gets from its household, and not from its own row."""
        return (*self.takes, *(each.name for each in self.from_members))

    @property
    def rule_columns(self) -> list[str]:
        """The columns of a member's own row that `from_members` and `left_out` read."""
        return _columns_of([*(each.codes for each in self.from_members), *self.left_out])

    def own_columns(self, schema: Schema) -> list[str]:
        """List the columns that are read from a member's own row, besides the key and the place."""
        of_attributes = [name for name in _columns_of(schema.attributes) if name not in self.shared_columns]
        return list(dict.fromkeys([*of_attributes, *self.rule_columns]))


def parse_households(product: Node, schema: Schema, records_table: str) -> Households | None:
    """Read the sections `households` and `neighbours`."""
    node = product.get("households").only("key", "cap", "table", "takes", "from_members", "leave_out")
    is_protected_whole = product.get("neighbours", RECORD).choice(*NEIGHBOURS) == HOUSEHOLD
    if not node:
        if is_protected_whole:
            node.fail("to protect whole households, say which they are. Add {key: COLUMN, cap: NUMBER}.")
        return None
    if records_table == "units":
        node.fail("units have no members. Remove this section, or count persons.")
    table, takes = None, _columns(node.get("takes"))
    if node.get("table") or takes:
        table = checked_name(node["table"].text(), node["table"], reserved=("geography", records_table.lower()))
    households = Households(
        key=_columns(node["key"]),
        cap=node["cap"].whole(least=1, most=MAX_CAP),
        table=table,
        takes=takes,
        from_members=tuple(_from_members(name, each) for name, each in node.get("from_members").items()),
        left_out=tuple(attribute_from_rows("left out", each, [("", each)]) for each in node.get("leave_out").each()),
        is_protected_whole=is_protected_whole,
    )
    _check_shared_columns(households, node, schema)
    return households


def _columns(node: Node) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.strip().upper() for name in node.texts()))


def _columns_of(attributes: Iterable[Attribute]) -> list[str]:
    return [column.strip().upper() for attribute in attributes for column in attribute.columns]


def _from_members(name: str, node: Node) -> FromMembers:
    if len(node.items()) != 1:
        node.fail("name one column of the members, with its codes, as {RELSHIP: [21, 22]}.")
    ((column, codes),) = node.items()
    labels = written_codes(codes)
    attribute = Attribute(name, (column,), codes=tuple(((code,),) for code in labels), labels=labels)
    return FromMembers(name.strip().upper(), attribute)


def _check_shared_columns(households: Households, node: Node, schema: Schema) -> None:
    """Refuse a shared column that nothing uses or that has two meanings, and a cap that protects nothing."""
    shared = households.shared_columns
    if not shared and not households.is_protected_whole:
        node.fail(
            "the records take nothing from their households, so the cap would only add noise. Add `takes`, or "
            "`neighbours: household`, or remove this section."
        )
    used, own = _columns_of(schema.attributes), [*households.key, *households.rule_columns]
    for name in shared:
        if name not in used:
            node.fail(f"no attribute uses the column {name}. Add one that does, or leave the column out.")
        if shared.count(name) > 1 or name in own:
            node.fail(
                f"{name} comes from the household, so `key`, `leave_out` and `from_members` cannot name it too. "
                "They read only a member's own row."
            )
