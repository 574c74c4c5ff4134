"""The `attributes`, `recodes` and `geography` sections of a product's YAML."""

import itertools
import math
import re
from collections import Counter
from dataclasses import replace

from das.model.document import Node
from das.model.hierarchy import Hierarchy
from das.model.schema import MAX_CELLS, RANGE, Attribute, Axis, Query, Schema, Selection, canonical

# Names become Parquet columns and folders, beside these.
_RESERVED = ("area", "count", "detailed", "estimate", "geocode", "geoid", "geolevel", "lower", "total", "upper")
_RESERVED_FOR_LEVELS = ("geoid", "ordinal", "pack", "reach", "residents", "total", "units")
MAX_CODES = 100_000  # in one range


def parse_schema(attributes: Node, recodes: Node) -> Schema:
    """Build a schema from the `attributes` and `recodes` sections."""
    parsed = tuple(_attribute(checked_name(name, node), node) for name, node in attributes.items())
    size = math.prod(attribute.size for attribute in parsed)
    if size > MAX_CELLS:
        shape = " x ".join(f"{attribute.name} {attribute.size:,}" for attribute in parsed)
        attributes.fail(
            f"the histogram has {size:,} cells ({shape}), and the limit is {MAX_CELLS:,}. "
            "Drop an attribute, or merge its levels into bins."
        )
    columns = [column.upper() for attribute in parsed for column in attribute.all_columns]
    if repeated := [column for column, uses in Counter(columns).items() if uses > 1]:
        attributes.fail(
            f"two attributes use one column, {repeated[0]}. Rename it if it is an `also` column. Otherwise keep the "
            "finer attribute, and make the other a recode of it."
        )
    axes = [_whole_axis(i, attribute) for i, attribute in enumerate(parsed)]
    base = Schema(parsed, tuple(axes))
    for name, node in recodes.items():
        if name in attributes.value:
            node.fail("an attribute has this name. Rename the recode.")
        axes.append(_recode(checked_name(name, node), node, base))
    return Schema(parsed, tuple(axes))


def parse_selection(node: Node, schema: Schema) -> Selection:
    """Read a selection of cells, written as `{attribute or recode: codes, ...}`."""
    selection = []
    for name, words in node.items():
        with words.blamed():
            axis = schema.axis(name)
        selection.append((axis, tuple(select(axis, words))))
    if not selection:
        node.fail("this selects every cell. Name an attribute and its codes.")
    return tuple(selection)


def parse_queries(node: Node, schema: Schema) -> tuple[Query, ...]:
    """Read a list of cross-tabulations."""
    queries = []
    for each in node.each():
        name = each.text()
        with each.blamed():
            queries.append(schema.query(name))
    return tuple(queries)


def select(axis: Axis, node: Node) -> list[int]:
    """Find the groups of an axis that a node's codes, labels and ranges name, in order."""
    words = node.texts()
    with node.blamed():
        return sorted({group for word in words for group in axis.select(word)})


def checked_name(name: str, node: Node, reserved: tuple[str, ...] = _RESERVED) -> str:
    """Return a name that is fit for a column or a folder, or refuse it at `node`."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) or name.lower() in reserved:
        node.fail(f"{name!r} cannot be a name. Use letters, digits and _, and none of {', '.join(reserved)}.")
    return name


def attribute_from_rows(name: str, node: Node, levels: list[tuple[str, Node]]) -> Attribute:
    """Build an attribute from its levels. Each is a label, and one `{COLUMN: codes, ...}` or a list of them."""
    _, first_level = levels[0]
    first, *_ = first_level.each() or [first_level]
    columns = tuple(column for column, _ in first.items())
    if not columns:
        first.fail("no column is named. Write it as {COLUMN: code}.")
    codes = []
    for _, level in levels:
        rows: list[tuple[str, ...]] = []
        for where in level.each() or [level]:
            where.only(*columns)
            rows += itertools.product(*(written_codes(where.written(column)) for column in columns))
        codes.append(tuple(rows))
    labels = tuple(label for label, _ in levels)
    return _distinct(Attribute(name, columns, tuple(codes), labels), node)


def _attribute(name: str, node: Node) -> Attribute:
    """Read one entry of `attributes`."""
    node.only("column", "codes", "bins", "levels", "labels", "also", "publish")
    forms = [key for key in ("codes", "bins", "levels") if node.get(key)]
    if len(forms) != 1:
        node.fail("give exactly one of codes, bins and levels.")
    if node.get("levels"):
        attribute = attribute_from_rows(name, node["levels"], node["levels"].items())
    elif node.get("bins"):
        attribute = _binned(name, node["column"].text(), node["bins"])
    else:
        attribute = _coded(name, node["column"].text(), node["codes"])
    if node.get("labels"):
        attribute = replace(attribute, labels=_per_level(node["labels"], attribute.size))
    also = tuple((column, _also(values, attribute)) for column, values in node.get("also").items())
    is_written_as_labels = node.get("publish", "codes").choice("codes", "labels") == "labels"
    return replace(attribute, also=also, is_written_as_labels=is_written_as_labels)


def _also(node: Node, attribute: Attribute) -> tuple[str, ...]:
    """Read a further column's value for each level. It is written as a list, or as each value with its levels."""
    if not isinstance(node.value, dict):
        return _per_level(node, attribute.size)
    values = list(node.value)
    return tuple(values[group] for group in _groups(node, _whole_axis(0, attribute)))


def _per_level(node: Node, size: int) -> tuple[str, ...]:
    if len(node.texts()) != size:
        node.fail(f"there are {len(node.texts())} entries for {size} levels. Give one for each level.")
    return node.texts()


def _coded(name: str, column: str, node: Node) -> Attribute:
    if isinstance(node.value, dict):
        levels = [(label, written_codes(codes)) for label, codes in node.items()]
    else:
        levels = [(code, (code,)) for code in written_codes(node)]
    codes = tuple(tuple((code,) for code in codes) for _, codes in levels)
    return _distinct(Attribute(name, (column,), codes, tuple(label for label, _ in levels)), node)


def written_codes(node: Node) -> tuple[str, ...]:
    """Read codes, with each range such as `01..63` written out at the width of its first."""
    codes: list[str] = []
    for word in node.codes():
        span = RANGE.fullmatch(word)
        if not span:
            codes.append(word)
            continue
        first, last, width = int(span[1]), int(span[2]), len(span[1])
        if not 0 <= last - first < MAX_CODES:
            node.fail(f"the range {word} must rise, and the limit is {MAX_CODES:,} codes. Use bins for a wide range.")
        codes += [str(number).zfill(width) for number in range(first, last + 1)]
    if not codes:
        node.fail("no code is given. List the codes.")
    return tuple(codes)


def _distinct(attribute: Attribute, node: Node) -> Attribute:
    """Return the attribute, or refuse it if a code is listed twice."""
    seen: set[tuple[str, ...]] = set()
    for row in itertools.chain(*attribute.codes):
        if (code := tuple(map(canonical, row))) in seen:
            node.fail(f"the code {', '.join(row)} is listed twice (01 and 1 are one code). Keep one.")
        seen.add(code)
    return attribute


def _binned(name: str, column: str, node: Node) -> Attribute:
    texts, edges = node.texts(), tuple(float(edge.number()) for edge in node.each())
    if len(edges) < 2 or any(a >= b for a, b in itertools.pairwise(edges)) or "/" in "".join(texts):
        node.fail("give two or more rising decimal edges. A bin runs from its edge up to, not including, the next.")
    labels = tuple(f"{a} to under {b}" for a, b in itertools.pairwise(texts))
    codes = tuple(((text,),) for text in texts[:-1])  # microdata show each bin as its lower edge
    return Attribute(name, columns=(column,), codes=codes, labels=labels, edges=edges)


def _whole_axis(index: int, attribute: Attribute) -> Axis:
    """Make the axis on which each level of an attribute is a group of its own."""
    if len(attribute.columns) == 1:
        codes = tuple(tuple(canonical(row[0]) for row in rows) for rows in attribute.codes)
    else:
        codes = tuple((str(level),) for level in range(attribute.size))
    return Axis(attribute.name, index, tuple(range(attribute.size)), attribute.labels, codes)


def _recode(name: str, node: Node, schema: Schema) -> Axis:
    """Read one entry of `recodes`."""
    node.only("of", "groups", "starts")
    base = schema.axis(node["of"].choice(*(axis.name for axis in schema.axes)))
    if node.get("starts") and not node.get("groups"):
        groups, labels = _bands(node["starts"], base)
    else:
        groups = _groups(node["groups"], base)
        labels = [label for label, _ in node["groups"].items()]
    codes = tuple((str(group),) for group in range(len(labels)))
    return Axis(name, base.attribute, groups=tuple(groups), labels=tuple(labels), codes=codes)


def _bands(node: Node, base: Axis) -> tuple[list[int], list[str]]:
    """Read the levels at which groups start. Returns each level's group, and each group's label."""
    starts = [select(base, start)[0] for start in node.each()]
    if starts[0] != 0 or starts != sorted(set(starts)):
        node.fail(f"list the first level of each group, in order, from {base.labels[0]}.")
    groups, labels = [], []
    for group, (start, stop) in enumerate(itertools.pairwise([*starts, base.size])):
        groups += [group] * (stop - start)
        first, last = base.labels[start], base.labels[stop - 1]
        labels.append(first if first == last else f"{first} to {last}")
    return groups, labels


def _groups(node: Node, base: Axis) -> list[int]:
    """Read `{label: codes, ...}`, and give each level's group. Every level must be in exactly one."""
    groups = [-1] * base.size
    for group, (_, members) in enumerate(node.items()):
        if not members.codes():
            members.fail("the group is empty. List its codes.")
        for level in select(base, replace(members, value=list(members.codes()))):
            if groups[level] >= 0:
                members.fail(
                    f"{base.labels[level]!r} is in two groups. Overlapping groups would raise the sensitivity: "
                    "put each level in exactly one."
                )
            groups[level] = group
    if -1 in groups:
        node.fail(f"{base.labels[groups.index(-1)]!r} is in no group. Put each level in exactly one.")
    return groups


def parse_hierarchy(node: Node) -> Hierarchy:
    """Build a hierarchy from the `geography` section."""
    node.only("columns", "levels", "root")
    if isinstance(node["columns"].value, dict):
        columns = tuple(name for name, _ in node["columns"].items())
        widths = tuple(width.whole(least=1, most=30) for _, width in node["columns"].items())
        ends = dict(zip(columns, itertools.accumulate(widths)))
    else:
        columns, widths = node["columns"].texts(), ()
        ends = {name: number for number, name in enumerate(columns, start=1)}
    levels, cuts = [], []
    for name, cut in node["levels"].items():
        levels.append(checked_name(name, cut, _RESERVED_FOR_LEVELS))
        if cut.text() == "0" or (widths and cut.text().isdigit()):  # a number of digits, in place of a column
            cuts.append(cut.whole())
        else:
            cuts.append(ends[cut.choice(*columns)])
    if not 2 <= len(cuts) <= 64 or cuts != sorted(set(cuts)) or cuts[-1] not in ends.values():
        node["levels"].fail("list from 2 to 64 levels, root first, each finer than the last, down to a column's end.")
    root, used = node.get("root", "ALL").text(), 1 + list(ends.values()).index(cuts[-1])
    finer = None
    if used < len(columns):
        finer = Hierarchy(columns, widths, levels=(*levels, "row"), cuts=(*cuts, ends[columns[-1]]), root=root)
    return Hierarchy(columns[:used], widths[:used], levels=tuple(levels), cuts=tuple(cuts), root=root, finer=finer)
