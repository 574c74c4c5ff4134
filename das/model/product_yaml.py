"""A product's YAML, checked once into frozen objects."""

import math
import re
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from das.model.budget import GAUSSIAN, MECHANISMS, Budget, Shares, check_not_too_wide
from das.model.document import Node
from das.model.groups.grouping import FIRST_TOTAL
from das.model.groups.parsing import parse_grouping
from das.model.groups.shares import allowances_of
from das.model.hierarchy import Hierarchy
from das.model.households import parse_households
from das.model.product import ESTIMATORS, DetailRule, OccupancyRule, PartitionRule, Product, TotalsRule, Units
from das.model.schema import Axis, Query, Schema
from das.model.schema_yaml import (
    attribute_from_rows,
    checked_name,
    parse_hierarchy,
    parse_queries,
    parse_schema,
    parse_selection,
    select,
)
from das.model.sensitivity import records_changed
from das.model.spine import SPINES
from das.model.tables_yaml import parse_tables

SECTIONS = (
    *("name", "title", "records", "geography", "attributes", "recodes", "units", "bounds_on"),
    *("structural_zeros", "exact_totals", "budget", "estimation", "given", "tables", "stands_for", "defaults"),
    *("named_tables", "households", "neighbours", "link", "groups"),
)
_SECTIONS_WITH_GROUPS = (
    "name",
    "title",
    "stands_for",
    "records",
    "geography",
    "attributes",
    "recodes",
    "budget",
    "given",
)
MAX_QUERIES = 255  # the noise address has one byte for the query
_MAX_DENOMINATOR = 10**100
_MAX_IN_UNIT = 10**6  # records
_USUAL_DELTA = Fraction(1, 10**10)
_PLURALS = {"people": "person", "children": "child", "ies": "y", "sses": "ss", "s": ""}  # the first that fits
MAX_PARTS = 20_000  # of a given partition: each geounit holds bounds for all of them


def parse_product(document: dict[str, Any], source: str) -> Product:
    """Build a product from its YAML document, or refuse it and name the key at fault. `source` names the file."""
    node = Node(document, source=source).only(*SECTIONS)
    schema = parse_schema(node["attributes"], node.get("recodes"))
    hierarchy = parse_hierarchy(node["geography"])
    geography_columns = {column.upper() for column in hierarchy.of_input.columns}
    if any(column.upper() in geography_columns for attribute in schema.attributes for column in attribute.columns):
        node["attributes"].fail("an attribute uses a geography column. Use each column once.")
    if node.get("records") and isinstance(node["records"].value, str):
        node["records"].fail(f"write it as {{table: {node['records'].value}}}.")
    if node.get("groups"):
        return _product_of_groups(node, schema, hierarchy)
    partition = _partition(node.get("given"), schema)
    records = node.get("records").only("table", "unit", "kind", "not_applicable")
    table = _table(records.get("table", "persons"))
    households = parse_households(node, schema, table)
    queries, budget = _budget(
        node["budget"], schema, hierarchy, has_given_counts=partition is not None, changed=records_changed(households)
    )
    types = _axes(node.get("bounds_on"), schema)
    if len(types) > 1:
        node["bounds_on"].fail("bounds apply to one partition of the cells. Name one attribute or recode.")
    estimation = node.get("estimation").only("totals_first", "rounding")
    exact = node.get("exact_totals")
    held = partition.query.axes if partition else types
    defaults = node.get("defaults").only("spine", "estimator")
    product = Product(
        **_names(node),
        table=table,
        noun=_noun(records.get("unit"), table, is_fixed=table in ("persons", "units")),
        schema=schema,
        hierarchy=hierarchy,
        queries=queries,
        budget=budget,
        skips_impossible=node["budget"].get("answers", "all").choice("all", "possible") == "possible",
        units=_units(node, types),
        types=Query("types", types),
        zeros=tuple(parse_selection(zero, schema) for zero in node.get("structural_zeros").each()),
        exact_level=_level(exact, hierarchy) if exact else -1,
        totals_first=tuple(_level(name, hierarchy) for name in estimation.get("totals_first").each()),
        nesting=_nesting(estimation.get("rounding"), schema, held),
        given=partition or _totals(node.get("given")) or _occupancy(node.get("given"), types),
        households=households,
        groups=None,
        tables=_tables(node.get("tables"), schema),
        named_tables=parse_tables(node.get("named_tables"), [schema], known={}),
        default_spine=_optional_choice(defaults.get("spine"), SPINES),
        default_estimator=_optional_choice(defaults.get("estimator"), ESTIMATORS),
    )
    _check_together(product, node)
    return product


def _names(node: Node) -> dict[str, str]:
    """Read a product's name, its namesake and its title."""
    namesake = node.get("stands_for", node["name"].value)
    return {
        "name": checked_name(node["name"].text(), node["name"]),
        "namesake": checked_name(namesake.text(), namesake),
        "title": node.get("title", node["name"].value).text(),
    }


def _product_of_groups(node: Node, schema: Schema, hierarchy: Hierarchy) -> Product:
    """Build a product that has the section `groups`. It has no invariants, and no microdata to estimate."""
    for name, section in node.items():
        if section and name not in ("groups", *_SECTIONS_WITH_GROUPS):
            section.fail("a product of groups publishes only their tables, so this does not apply. Remove it.")
    budget = node["budget"].only("mechanism", "rho", "epsilon", "delta", "tiers", "first_stage")
    if budget.get("mechanism", GAUSSIAN).text() != GAUSSIAN or budget.get("epsilon"):
        budget.fail(f"a product of groups takes only {GAUSSIAN} noise. Give budget.rho.")
    records = node.get("records").only("table", "unit")
    table = _table(records.get("table", "persons"))
    grouping = parse_grouping(node, schema, hierarchy)
    _check_sum(budget["tiers"], tuple(share for level in grouping.levels for share in level.shares))
    whole, queries = (Fraction(1),), tuple(each.query for each in grouping.tables)
    product = Product(
        **_names(node),
        table=table,
        noun=_noun(records.get("unit"), table, is_fixed=table == "persons"),
        schema=schema,
        hierarchy=hierarchy,
        queries=queries,
        budget=Budget(GAUSSIAN, budget["rho"].positive(), delta_of(budget.get("delta")), whole, query_shares=(whole,)),
        skips_impossible=False,
        units=None,
        types=Query("types", ()),
        zeros=(),
        exact_level=-1,
        totals_first=(),
        nesting=(),
        given=DetailRule(node["given"].only("product")["product"].text()) if node.get("given") else None,
        households=None,
        groups=grouping,
        tables=queries,
        named_tables=(),
        default_spine=None,
        default_estimator=None,
    )
    if table == "units" and product.noun == "person":
        records["unit"].fail("the ledger would count a unit as a person. Name what a row of units is.")
    with budget.blamed():
        for allowance in (each for level in allowances_of(product) for each in level.distinct):
            check_not_too_wide(allowance.noise(FIRST_TOTAL), unit="rho")
            check_not_too_wide(allowance.cell_noise, unit="rho")
    return product


def _check_together(product: Product, node: Node) -> None:
    """Refuse sections that are each sound, and do not fit one another."""
    hierarchy = product.hierarchy
    types_of_possible = product.answers(product.types)[product.possible_cells()]
    if np.bincount(types_of_possible, minlength=product.types.size).min() == 0:
        node["structural_zeros"].fail("they leave no cell for a whole bounded type. Drop that level instead.")
    if isinstance(product.given, OccupancyRule) and product.exact_level != hierarchy.lowest:
        node["given"].fail(f"occupancy needs each {hierarchy.levels[-1]}'s total to be exact. Set exact_totals to it.")
    if isinstance(product.given, PartitionRule) and product.exact_level not in (-1, hierarchy.lowest):
        node["exact_totals"].fail("the earlier release fixes every total. Remove this key.")
    if isinstance(product.given, PartitionRule) and product.households:
        node["given"].fail("the cap drops records, so these cannot repeat another release's. Use given.totals_of.")
    if product.households and product.households.left_out and product.exact_level >= 0:
        node["exact_totals"].fail("with leave_out, this would publish the size of a group exactly. Remove this key.")
    if isinstance(product.given, TotalsRule) and (product.units or product.exact_level >= 0):
        node["given"].fail("with totals_of, the earlier release fixes every total. Remove units and exact_totals.")
    if product.budget.tribal and hierarchy.lowest < 3:
        node["budget"]["tribal"].fail("only a spine of four or more geolevels has tribal paths. Remove this key.")
    if product.given and product.skips_impossible:
        node["budget"]["answers"].fail("the `given` section settles which answers are measured. Remove this key.")


def _optional_choice(node: Node, choices: tuple[str, ...]) -> str | None:
    return node.choice(*choices) if node else None


def _table(node: Node) -> str:
    """Read the name of the input table whose rows are protected."""
    if node.text() == "units":
        return "units"
    return checked_name(node.text(), node, reserved=("geography", "units"))


def _noun(node: Node, table: str, *, is_fixed: bool) -> str:
    """Read what one record is. By default it is the table's name in the singular, as English forms that."""
    if node and is_fixed:
        node.fail(f"the table {table} says what its rows are. Remove this key, or give the table its own name.")
    if node:
        if not re.fullmatch(r"\w[\w '-]{0,39}", node.text()):
            node.fail("give a short noun in the singular, such as household.")
        return node.text().lower()
    noun = table.lower().replace("_", " ")
    for plural, singular in _PLURALS.items():
        if noun.endswith(plural):
            return noun.removesuffix(plural) + singular
    return noun


def _level(node: Node, hierarchy: Hierarchy) -> int:
    return hierarchy.level(node.choice(*hierarchy.levels))


def _axes(node: Node, schema: Schema) -> tuple[Axis, ...]:
    names = [axis.name for axis in schema.axes]
    return tuple(schema.axis(each.choice(*names)) for each in node.each())


def _tables(node: Node, schema: Schema) -> tuple[Query, ...]:
    """Read `tables`. By default they are the total and each attribute alone."""
    usual = (schema.query("total"), *(schema.query(attribute.name) for attribute in schema.attributes))
    return parse_queries(node, schema) or usual


def _nesting(node: Node, schema: Schema, held: tuple[Axis, ...]) -> tuple[Query, ...]:
    """Read `estimation.rounding`, each of whose axes divides the partition before it, beginning with `held`."""
    axes = _axes(node, schema)
    if math.prod(axis.size for axis in (*held, *axes)) >= 2**31:
        node.fail("these make too many groups. List fewer.")
    return tuple(Query("nesting", (*held, *axes[: i + 1])) for i in range(len(axes)))


def _budget(
    node: Node, schema: Schema, hierarchy: Hierarchy, *, has_given_counts: bool, changed: int
) -> tuple[tuple[Query, ...], Budget]:
    """Read the `budget` section: the queries, and their budget for neighbours that differ in `changed` records."""
    node.only("mechanism", "rho", "epsilon", "delta", "geolevels", "queries", "tribal", "only_children", "answers")
    mechanism = node.get("mechanism", GAUSSIAN).choice(*MECHANISMS)
    unit, other = ("rho", "epsilon") if mechanism == GAUSSIAN else ("epsilon", "rho")
    if node.get(other) or not node.get(unit):
        node.fail(
            f"the {mechanism} mechanism takes budget.{unit}, and not budget.{other}. "
            f"Set budget.{unit}, or change budget.mechanism."
        )
    delta = delta_of(node.get("delta"))
    rows = node["queries"].items()
    if len(rows) > MAX_QUERIES:
        node["queries"].fail(f"there are {len(rows)} queries, and the limit is {MAX_QUERIES}. Drop some.")
    queries = {}
    for name, row in rows:
        with row.blamed():
            queries[name] = schema.query(name)
    shares_of = partial(_shares, queries=queries, schema=schema, hierarchy=hierarchy, has_given_counts=has_given_counts)
    usual, tribal = shares_of(node), None
    if node.get("tribal"):
        tribal = shares_of(node["tribal"].only("geolevels", "queries"))
    only_children = node.get("only_children", "parent_queries").choice("parent_queries", "own_queries")
    total = node[unit].positive()
    with node.blamed():
        return tuple(queries.values()), Budget(
            mechanism,
            total=total,
            delta=delta,
            level_shares=usual.levels,
            query_shares=usual.queries,
            tribal=tribal,
            keeps_child_queries=only_children == "own_queries",
            records_changed=changed,
        )


def _shares(
    node: Node, *, queries: dict[str, Query], schema: Schema, hierarchy: Hierarchy, has_given_counts: bool
) -> Shares:
    """Read a section's `geolevels` and `queries`. A query that it leaves out has no share.

    Within a given release's counts, records can be handed down by their tables alone, so only the root needs cells.
    """
    geolevels = node["geolevels"].only(*hierarchy.levels)
    level_shares = tuple(geolevels[name].positive() for name in hierarchy.levels)
    _check_sum(geolevels, level_shares)
    rows = dict(node["queries"].only(*queries).items())
    by_query = [_shares_by_level(rows.get(name, Node("0")), hierarchy) for name in queries]
    by_level = tuple(tuple(shares[level] for shares in by_query) for level in range(len(hierarchy.levels)))
    for level, shares in zip(hierarchy.levels, by_level):
        _check_sum(node["queries"], shares, f" at the level {level}")
        needs_cells = level == hierarchy.levels[0] or not has_given_counts
        tells_cells = any(share and query.size == schema.size for query, share in zip(queries.values(), shares))
        if needs_cells and not tells_cells:
            node["queries"].fail(f"no query tells the cells apart at the level {level}. Give `detailed` a share there.")
    return Shares(level_shares, by_level)


def delta_of(node: Node) -> Fraction:
    """Read a delta, which lies between 0 and 1 and is 1e-10 by default."""
    if not node:
        return _USUAL_DELTA
    delta = node.positive()
    if delta >= 1:
        node.fail(f"{node.value} is not allowed. Give a number between 0 and 1, such as 1e-10.")
    return delta


def _shares_by_level(node: Node, hierarchy: Hierarchy) -> tuple[Fraction, ...]:
    entries = node.each()
    if len(entries) not in (1, len(hierarchy.levels)):
        node.fail(f"give one share for all levels, or a list with one for each of {', '.join(hierarchy.levels)}.")
    for entry in entries:
        if entry.number() < 0:
            entry.fail("a share cannot be negative. Use 0 to leave the query out.")
    if len(entries) == 1:
        entries = entries * len(hierarchy.levels)
    return tuple(entry.number() for entry in entries)


def _check_sum(node: Node, shares: tuple[Fraction, ...], where: str = "") -> None:
    common_so_far = accumulate((share.denominator for share in shares), math.lcm)  # lazy, so a huge one is never made
    if any(denominator > _MAX_DENOMINATOR for denominator in common_so_far):
        node.fail(f"the shares{where} are too fine: their common denominator is over 1e100. Round them.")
    if sum(shares) != 1:
        node.fail(f"the shares{where} sum to {sum(shares)}. Make them sum to exactly 1; fractions such as 1/3 work.")


def _units(product: Node, types: tuple[Axis, ...]) -> Units | None:
    """Read the `units` section, with what `records` says of it."""
    node, records = product.get("units"), product.get("records")
    records_are_units = records.get("table").value == "units"
    if not node:
        if records_are_units:
            node.fail("this key is required when the records are units. List the kinds of unit.")
        return None
    kinds = [kind.only("where", "holds", "min", "max", "also") for _, kind in node.items()]
    attribute = attribute_from_rows("kind", node, [(label, kind["where"]) for label, kind in node.items()])
    attribute = replace(attribute, also=_further_columns(kinds))
    if records_are_units:
        counted = attribute.labels.index(records["kind"].choice(*attribute.labels))
        not_applicable = records.get("not_applicable", "").text()
        return Units(attribute, holds=(), least=(), most=(), counted=counted, not_applicable=not_applicable)
    holds = tuple(_type_held(kind, types) for kind in kinds)
    least = tuple(kind.get("min", "0").whole(least=0, most=_MAX_IN_UNIT) for kind in kinds)
    most = tuple(kind.get("max", "99999").whole(least=low, most=_MAX_IN_UNIT) for kind, low in zip(kinds, least))
    return Units(attribute, holds=holds, least=least, most=most, counted=None)


def _further_columns(kinds: list[Node]) -> tuple[tuple[str, tuple[str, ...]], ...]:
    """Give each column that any kind has under `also`, with its value for every kind. The default is blank."""
    columns = dict.fromkeys(column for kind in kinds for column, _ in kind.get("also").items())
    return tuple((column, tuple(kind.get("also").get(column, "").text() for kind in kinds)) for column in columns)


def _type_held(kind: Node, types: tuple[Axis, ...]) -> int:
    if not types and not kind.get("holds"):  # without `bounds_on` there is just one type
        return 0
    return _one_type(kind["holds"], types)


def _one_type(node: Node, types: tuple[Axis, ...]) -> int:
    if not types:
        node.fail("this names a level of the attribute in bounds_on. Add bounds_on.")
    found = select(types[0], node)
    if len(found) != 1:
        node.fail(f"name exactly one level of {types[0].name}.")
    return found[0]


def _partition(node: Node, schema: Schema) -> PartitionRule | None:
    """Read the `given` section, if it has `agrees_on`."""
    if not node.get("agrees_on"):
        return None
    names = node.only("product", "agrees_on")["agrees_on"]
    text = "*".join(axis.name for axis in _axes(names, schema))
    with names.blamed():
        query = schema.query(text)
    if query.size > MAX_PARTS:
        names.fail(f"these have {query.size:,} combinations, and the limit is {MAX_PARTS:,}. Agree on fewer.")
    return PartitionRule(node["product"].text(), query)


def _totals(node: Node) -> TotalsRule | None:
    """Read the `given` section, if it has `totals_of`."""
    if not node.get("totals_of"):
        return None
    cells = tuple((name, words.texts()) for name, words in node.only("product", "totals_of")["totals_of"].items())
    return TotalsRule(node["product"].text(), cells)


def _occupancy(node: Node, types: tuple[Axis, ...]) -> OccupancyRule | None:
    """Read a `given` section that names residents, if there is one."""
    if not node:
        return None
    node.only("product", "residents", "occupied")
    residents = tuple((name, words.texts()) for name, words in node["residents"].items())
    return OccupancyRule(node["product"].text(), residents, _one_type(node["occupied"], types))
