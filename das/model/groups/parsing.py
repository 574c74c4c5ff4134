"""The `groups` section of a product's YAML, and the shares that its `budget` section gives to levels and tiers."""

import itertools
from fractions import Fraction

from das.errors import suggest
from das.model.document import Node
from das.model.groups.grouping import FIRST_TOTAL, TOTAL, Group, Grouping, Level, Table, Trait
from das.model.hierarchy import Hierarchy
from das.model.schema import Query, Schema, canonical, is_finer
from das.model.schema_yaml import attribute_from_rows, checked_name, written_codes

MAX_GROUPS = 20_000
MAX_CODES = 30_000  # a record's are held in 16 bits
MAX_COLUMNS = 64  # of codes
MAX_CELLS = 2_000
MAX_TABLES = 100
MAX_LEVELS = 64
_MOST_DEVIATIONS = 100
_LONGEST_NAME = 100  # of a level or a table, which is part of the names of files
_FINEST_FIRST_SHARE = 10**6  # as its denominator, so that pooling stays within 64 bits
_KEYS = (
    "traits",
    "codes",
    "list",
    "leave_out",
    "areas",
    "tables",
    "thresholds",
    "show_all_down_to",
    "least_deviations",
)
_USUAL_FIRST_SHARE, _USUAL_DEVIATIONS = "1/10", "4"


def parse_grouping(product: Node, schema: Schema, hierarchy: Hierarchy) -> Grouping:
    """Read the section `groups`, with `budget.tiers` and `budget.first_stage`."""
    node = product["groups"].only(*_KEYS)
    if not node.get("list"):
        node.fail(
            "no group is listed. Name a folder of code lists with groups.path=FOLDER: the Bureau's, or for an input "
            "from `das synth`, its folder `groups`. Or list them under groups.list."
        )
    if schema.size > MAX_CELLS:
        product["attributes"].fail(f"with groups, the limit is {MAX_CELLS:,} cells. Merge some levels.")
    traits = _traits(node["traits"], schema, hierarchy)
    listed = written_codes(node["codes"])
    codes = {canonical(code): code for code in listed if code}
    if len(codes) > MAX_CODES:
        node["codes"].fail(f"there are over {MAX_CODES:,} codes, which is the limit. Merge some.")
    tiers = tuple(name for name, _ in product["budget"]["tiers"].items())
    tables = _tables(node.get("tables"), schema)
    details = max(table.least_detail for table in tables)
    grouping = Grouping(
        traits=traits,
        codes=tuple(codes.values()),
        may_lack_codes="" in listed,
        left_out=tuple(attribute_from_rows("left out", each, [("", each)]) for each in node.get("leave_out").each()),
        tiers=tiers,
        groups=_groups(node["list"], [trait.name for trait in traits], tiers, list(codes)),
        levels=_levels(node, product["budget"], hierarchy, details=details),
        tables=tables,
        deviations=node.get("least_deviations", _USUAL_DEVIATIONS).positive(),
    )
    _check_groups(grouping, node["list"])
    _check_columns(grouping, node, hierarchy)
    if grouping.deviations > _MOST_DEVIATIONS:
        node["least_deviations"].fail(f"the limit is {_MOST_DEVIATIONS}. Give fewer.")
    return grouping


def _traits(node: Node, schema: Schema, hierarchy: Hierarchy) -> tuple[Trait, ...]:
    traits = tuple(
        Trait(name, tuple(column.strip().upper() for column in node[name].texts())) for name, _ in node.items()
    )
    ours = [column for trait in traits for column in trait.columns]
    if len(ours) > MAX_COLUMNS:
        node.fail(f"there are over {MAX_COLUMNS} columns, which is the limit. Use fewer.")
    others = [*hierarchy.of_input.columns, *(column for each in schema.attributes for column in each.columns)]
    for column in ours:
        if ours.count(column) > 1 or column in map(str.upper, others):
            node.fail(f"the column {column} is used twice in this product. Use each column once.")
    return traits


def _groups(node: Node, traits: list[str], tiers: tuple[str, ...], codes: list[str]) -> tuple[Group, ...]:
    """Read `groups.list`. A group need not name its trait or its tier if there is only one."""
    if len(node.items()) > MAX_GROUPS:
        node.fail(f"there are over {MAX_GROUPS:,} groups, which is the limit. Publish them as several products.")
    places = {code: place for place, code in enumerate(codes)}
    groups = []
    for id_, entry in node.items():
        entry.only("name", "trait", "tier", "codes", "alone", "rare")
        own = [canonical(code) for code in written_codes(entry["codes"])]
        if unknown := [code for code in own if code not in places]:
            entry["codes"].fail(f"{unknown[0]!r} is not in the list of codes. Add it there, or correct it here.")
        groups.append(
            Group(
                id=id_,
                name=entry.get("name", id_).text(),
                trait=_one_of(entry, "trait", traits),
                tier=_one_of(entry, "tier", list(tiers)),
                codes=tuple(sorted({places[code] for code in own})),
                is_alone=entry.get("alone").flag(),
                is_rare=entry.get("rare").flag(),
            )
        )
    return tuple(groups)


def _one_of(entry: Node, key: str, names: list[str]) -> int:
    if len(names) == 1 and not entry.get(key):
        return 0
    return names.index(entry[key].choice(*names))


def _check_groups(grouping: Grouping, node: Node) -> None:
    """Refuse a group that is listed twice, and twins of which the one alone would be published more widely."""
    first: dict[object, str] = {}
    for group in grouping.groups:
        other = first.setdefault((group.trait, group.tier, group.codes, group.is_alone), group.id)
        if other != group.id:
            node.fail(f"{other} and {group.id} are the same group, and would spend the budget twice. Keep one.")
    for alone, in_any in zip(*grouping.twins):
        if grouping.groups[in_any].is_rare and not grouping.groups[alone].is_rare:
            node.fail(
                f"{grouping.groups[in_any].id} is rare (DETAILED_ONLY), and {grouping.groups[alone].id}, which has the "
                "same codes alone and so is no larger, is not. Mark both, or neither."
            )


def _check_columns(grouping: Grouping, node: Node, hierarchy: Hierarchy) -> None:
    """Refuse areas that the geography could not give, and a rule that leaves out rows by their place."""
    places = {"GEOID", *map(str.upper, hierarchy.of_input.columns)}
    if grouping.area_columns and hierarchy.finer:
        node["areas"].fail(
            "these are made of the geography's rows, so geography.levels must go down to "
            f"{hierarchy.finer.columns[-1]}. Add that level. It needs no share of the budget."
        )
    if used := places.intersection(grouping.area_columns):
        node["areas"].fail(f"{min(used)} is in geography.columns. Publish it as one of geography.levels.")
    if used := places.intersection(column.upper() for each in grouping.left_out for column in each.columns):
        node["leave_out"].fail(f"{min(used)} says where a row is. Leave such rows out of the input instead.")


def _file_name(name: str, node: Node, *, reserved: tuple[str, ...]) -> str:
    """Return a name that is fit to be part of a file's, or refuse it."""
    if len(name) > _LONGEST_NAME:
        node.fail(f"a name has over {_LONGEST_NAME} characters, which is the limit. Shorten it.")
    return checked_name(name, node, reserved)


def _tables(node: Node, schema: Schema) -> tuple[Table, ...]:
    """Read `groups.tables`: one or more series, each of which names ever finer tables."""
    most_detail = max((len(series.items()) for series in node.each()), default=0)
    tables = [Table(TOTAL, Query(TOTAL, ()), coarser=None, least_detail=0, measured_at=(0,))]
    for series in node.each():
        coarser = 0
        for detail, (name, words) in enumerate(series.items(), start=1):
            _file_name(name, words, reserved=(TOTAL, FIRST_TOTAL))
            with words.blamed():
                query = Query(name, schema.query(words.text()).axes)
            if not is_finer(query, tables[coarser].query) or query.size == tables[coarser].query.size:
                words.fail(f"this must divide the cells of {tables[coarser].name}. List ever finer tables.")
            if detail == 1 and len(query.axes) > 1:  # such as each sex's total, which a table by sex and age shows too
                subtotals = Query(query.axes[0].name, query.axes[:1])
                tables.append(Table(subtotals.name, subtotals, coarser, least_detail=1, measured_at=()))
                coarser = len(tables) - 1
            last = most_detail if detail == len(series.items()) else detail
            tables.append(Table(name, query, coarser, least_detail=detail, measured_at=tuple(range(detail, last + 1))))
            coarser = len(tables) - 1
    names = [FIRST_TOTAL, *(table.name.lower() for table in tables)]
    if repeated := [table.name for table in tables if names.count(table.name.lower()) > 1]:
        node.fail(f"{repeated[0]} names two tables, or the first attribute of two series. Use it once.")
    if len(tables) > MAX_TABLES:
        node.fail(f"there are over {MAX_TABLES} tables, which is the limit. Use fewer.")
    return tuple(tables)


def _levels(node: Node, budget: Node, hierarchy: Hierarchy, *, details: int) -> tuple[Level, ...]:
    """Read the levels: the highest geolevels, as far as the budget names them, and then `groups.areas`."""
    tiers, areas = dict(budget["tiers"].items()), dict(node.get("areas").items())
    geolevels = _geolevels(node.get("areas"), budget["tiers"], hierarchy)
    names = [*geolevels, *areas]
    lowest_upper = geolevels.index(node.get("show_all_down_to", geolevels[0]).choice(*geolevels))
    levels: list[Level] = []
    for number, name in enumerate(names):
        if name in areas:
            area = areas[name].only("column", "within", "nowhere")
            geolevel = parent = geolevels.index(area.get("within", geolevels[0]).choice(*geolevels))
            column, nowhere = area["column"].text().strip().upper(), area.get("nowhere").texts()
        else:
            geolevel, parent, column, nowhere = number, number - 1, None, ()
        shares = tuple(tier[name].positive() if tier.get(name) else Fraction(0) for tier in tiers.values())
        for tier, share, above in zip(tiers.values(), shares, levels[parent].shares if levels else shares):
            if share and not above:
                tier.fail(f"there is a share at the level {name}, and none at {names[parent]}, above it. Add that.")
        levels.append(
            Level(
                name=name,
                parent=parent if levels else None,
                geolevel=geolevel,
                column=column,
                nowhere=nowhere,
                is_upper=number <= lowest_upper,
                shares=shares,
                first_share=_first_share(_for(budget.get("first_stage", _USUAL_FIRST_SHARE), name, among=names)),
                thresholds=tuple(
                    _thresholds(node, list(tiers), tier, names, name, details) if share else (1,) * details
                    for tier, share in zip(tiers, shares)
                ),
            )
        )
    return tuple(levels)


def _geolevels(areas: Node, tiers: Node, hierarchy: Hierarchy) -> list[str]:
    """List the geolevels that are published. They must run from the root, and every level must have some share."""
    further = [_file_name(name, area, reserved=tuple(map(str.lower, hierarchy.levels))) for name, area in areas.items()]
    if len(set(map(str.lower, further))) < len(further):
        areas.fail("two names differ only in their capitals. Rename one.")
    named = {name for _, tier in tiers.items() for name, _ in tier.only(*hierarchy.levels, *further).items()}
    geolevels = list(itertools.takewhile(named.__contains__, hierarchy.levels))
    if named != {*geolevels, *further} or not geolevels:
        lacking = next(name for name in (*further, *hierarchy.levels) if name not in named)
        tiers.fail(f"no tier has a share at the level {lacking}. Give it one.")
    for _, tier in tiers.items():
        if not tier.get(geolevels[0]):
            tier.fail(f"there is no share at the level {geolevels[0]}, which every tier needs. Add that.")
    if len(named) > MAX_LEVELS:
        areas.fail(f"there are over {MAX_LEVELS} levels, which is the limit. Use fewer.")
    return geolevels


def _for(node: Node, name: str, *, among: list[str]) -> Node:
    """Step down to one level's or one tier's value. One that is written without their names serves them all."""
    if not isinstance(node.value, dict):
        return node
    if unknown := [key for key in node.value if key not in among]:
        node.get(unknown[0]).fail(f"unknown key. {suggest(unknown[0], among)}")
    return node[name]


def _first_share(node: Node) -> Fraction:
    share = node.positive()
    if share >= 1 or share.denominator > _FINEST_FIRST_SHARE:
        node.fail(f"{node.value} is not allowed. Give a simple share between 0 and 1, such as 1/10.")
    return share


def _thresholds(
    groups: Node, tiers: list[str], tier: str, levels: list[str], level: str, details: int
) -> tuple[int, ...]:
    if details == 0:
        return ()
    node = _for(_for(groups["thresholds"], tier, among=tiers), level, among=levels)
    thresholds = tuple(each.whole(least=1) for each in node.each())
    if len(thresholds) != details or list(thresholds) != sorted(thresholds):
        node.fail(f"give {details} rising totals: one for each table of the longest series in groups.tables.")
    return thresholds
