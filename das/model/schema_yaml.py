"""The `attributes`, `recodes` and `geography` sections of a product's YAML."""

import itertools
import math
import re
from collections import Counter
from dataclasses import replace

from das.model.document import Node
from das.model.hierarchy import Hierarchy
from das.model.schema import MAX_CELLS, RANGE, Attribute, Axis, Schema, Selection, canonical

# Names become Parquet columns and folders, beside these.
_RESERVED = ("area", "count", "detailed", "estimate", "geocode", "geoid", "geolevel", "lower", "total", "upper")
_RESERVED_FOR_LEVELS = ("geoid", "ordinal", "pack", "reach", "residents", "total", "units")
MAX_CODES = 100_000  # in one range


def parse_schema(attributes: Node, recodes: Node) -> Schema:
    parsed = tuple(_attribute(checked_name(name, node), node) for name, node in attributes.items())
    size = math.prod(attribute.size for attribute in parsed)
    if size > MAX_CELLS:
        shape = " x ".join(f"{attribute.name} {attribute.size:,}" for attribute in parsed)
        attributes.fail(
            f"the histogram has {size:,} cells ({shape}), and the limit is {MAX_CELLS:,}. "
            "Drop an attribute, or merge its levels into bins."
        )
    columns = [column.upper() for a in parsed for column in (*a.columns, *(name for name, _ in a.also))]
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
    selection = []
    for name, words in node.items():
        with words.blamed():
            axis = schema.axis(name)
        selection.append((axis, tuple(select(axis, words))))
    if not selection:
        node.fail("this selects every cell. Name an attribute and its codes.")
    return tuple(selection)


def select(axis: Axis, node: Node) -> list[int]:
    words = node.texts()
    with node.blamed():
        return sorted({group for word in words for group in axis.select(word)})


def checked_name(name: str, node: Node, reserved: tuple[str, ...] = _RESERVED) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) or name.lower() in reserved:
        node.fail(f"{name!r} cannot be a name. Use letters, digits and _, and none of {', '.join(reserved)}.")
    return name


def attribute_from_rows(name: str, node: Node, levels: list[tuple[str, Node]]) -> Attribute:
    """An attribute whose every level is given as `{COLUMN: codes, ...}`."""
    columns = tuple(column for column, _ in levels[0][1].items())
    if not columns:
        levels[0][1].fail("no column is named. Write it as {COLUMN: code}.")
    codes = [
        tuple(itertools.product(*(_codes(where[column]) for column in columns)))
        for where in (where.only(*columns) for _, where in levels)
    ]
    return _distinct(Attribute(name, columns, tuple(codes), tuple(label for label, _ in levels)), node)


def _attribute(name: str, node: Node) -> Attribute:
    node.only("column", "codes", "bins", "levels", "labels", "also")
    if sum(bool(node.get(key)) for key in ("codes", "bins", "levels")) != 1:
        node.fail("give exactly one of codes, bins and levels.")
    if node.get("levels"):
        base = attribute_from_rows(name, node["levels"], node["levels"].items())
    elif node.get("bins"):
        base = _binned(name, node["column"].text(), node["bins"])
    else:
        base = _coded(name, node["column"].text(), node["codes"])
    labels = _per_level(node["labels"], base.size) if node.get("labels") else base.labels
    labelled = Attribute(name, base.columns, base.codes, labels, base.edges)
    return replace(
        labelled, also=tuple((column, _also(values, labelled)) for column, values in node.get("also").items())
    )


def _also(node: Node, attribute: Attribute) -> tuple[str, ...]:
    """A value for each level, or each value with its levels."""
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
        levels = [(label, _codes(codes)) for label, codes in node.items()]
    else:
        levels = [(code, (code,)) for code in _codes(node)]
    codes = tuple(tuple((code,) for code in codes) for _, codes in levels)
    return _distinct(Attribute(name, (column,), codes, tuple(label for label, _ in levels)), node)


def _codes(node: Node) -> tuple[str, ...]:
    """Codes, with each range such as `01..63` written out at the width of its first."""
    codes: list[str] = []
    for word in node.texts():
        span = RANGE.fullmatch(word)
        if span and not 0 <= int(span[2]) - int(span[1]) < MAX_CODES:
            node.fail(f"the range {word} must rise, and the limit is {MAX_CODES:,} codes. Use bins for a wide range.")
        codes += [str(n).zfill(len(span[1])) for n in range(int(span[1]), int(span[2]) + 1)] if span else [word]
    if not codes:
        node.fail("no code is given. List the codes.")
    return tuple(codes)


def _distinct(attribute: Attribute, node: Node) -> Attribute:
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
    return Attribute(name, (column,), tuple(((text,),) for text in texts[:-1]), labels, edges)


def _whole_axis(index: int, attribute: Attribute) -> Axis:
    if len(attribute.columns) == 1:
        codes = tuple(tuple(canonical(row[0]) for row in rows) for rows in attribute.codes)
    else:
        codes = tuple((str(level),) for level in range(attribute.size))
    return Axis(attribute.name, index, tuple(range(attribute.size)), attribute.labels, codes)


def _recode(name: str, node: Node, schema: Schema) -> Axis:
    node.only("of", "groups", "starts")
    base = schema.axis(node["of"].choice(*(axis.name for axis in schema.axes)))
    if node.get("starts") and not node.get("groups"):
        starts = [select(base, start)[0] for start in node["starts"].each()]
        if starts[0] or starts != sorted(set(starts)):
            node["starts"].fail(f"list the first level of each group, in order, from {base.labels[0]}.")
        ends = [*starts[1:], base.size]
        groups = [group for group, (start, end) in enumerate(zip(starts, ends)) for _ in range(start, end)]
        labels = tuple(" to ".join(dict.fromkeys((base.labels[a], base.labels[b - 1]))) for a, b in zip(starts, ends))
    else:
        groups = _groups(node["groups"], base)
        labels = tuple(label for label, _ in node["groups"].items())
    return Axis(name, base.attribute, tuple(groups), labels, tuple((str(g),) for g in range(len(labels))))


def _groups(node: Node, base: Axis) -> list[int]:
    groups = [-1] * base.size
    for group, (_, members) in enumerate(node.items()):
        if not members:
            members.fail("the group is empty. List its codes.")
        for level in select(base, members):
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
    node.only("columns", "levels", "root")
    if isinstance(node["columns"].value, dict):
        columns = tuple(name for name, _ in node["columns"].items())
        widths = tuple(width.whole(1, 30) for _, width in node["columns"].items())
    else:
        columns, widths = node["columns"].texts(), ()
    ends = {name: sum(widths[: i + 1]) if widths else i + 1 for i, name in enumerate(columns)}
    levels, cuts = [], []
    for name, cut in node["levels"].items():
        levels.append(checked_name(name, cut, _RESERVED_FOR_LEVELS))
        is_count = cut.text() == "0" or (widths and cut.text().isdigit())
        cuts.append(cut.whole() if is_count else ends[cut.choice(*columns)])
    if len(cuts) < 2 or len(cuts) > 64 or cuts != sorted(set(cuts)) or cuts[-1] != ends[columns[-1]]:
        node["levels"].fail("list from 2 to 64 levels, root first, each finer than the last, down to the last column.")
    return Hierarchy(columns, widths, tuple(levels), tuple(cuts), node.get("root", "ALL").text())
