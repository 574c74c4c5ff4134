"""The section `named_tables`, of a product's YAML or of a file of its own."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from das.errors import BadInput, suggest
from das.model.document import Node
from das.model.named_table import Cell, MedianOf, NamedTable
from das.model.schema import Axis, Query, Schema, Selection

SECTION = "named_tables"
MAX_TABLES = 500  # with their iterations
MAX_CELLS = 2_000  # in one table
MAX_MEDIANS = 20  # in one table: their margins take memory in every area, empty or not
MAX_WEIGHTS = 5_000_000  # a table's cells, times the combinations of levels that they tell apart
_KEYS = (
    *("title", "where", "total", "cells", "iterations", "iterations_only"),
    *("median", "per", "tally", "of", "cell_prefix", "unconfirmed"),
)
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,39}")
_EACH_LEVEL = "{}"  # in a label


def parse_tables(node: Node, schemas: Sequence[Schema], known: Mapping[str, NamedTable]) -> tuple[NamedTable, ...]:
    """Build the tables of a section, each in the words of the first schema that has them, or refuse and name the key.

    A table may take its cells from an earlier one, or from one that is `known` by a name in lower case.
    """
    tables: dict[str, NamedTable] = {}
    for name, entry in node.items():
        entry.only(*_KEYS)
        cells = _written_cells(entry.get("cells"), {**known, **tables})
        for table in _in_first_schema(name, entry, cells, schemas):
            if tables.setdefault(table.name.lower(), table) is not table:
                entry.fail(f"two tables are named {table.name}, in capitals or not. Rename one.")
            if len(tables) > MAX_TABLES:
                node.fail(f"there are over {MAX_TABLES} tables with their iterations, which is the limit. Drop some.")
    return tuple(tables.values())


def _written_cells(node: Node, known: Mapping[str, NamedTable]) -> Node:
    """Give a table's `cells`, or those of the table that the key names."""
    if not node or not isinstance(node.value, str):
        return node
    if node.value.lower() not in known:
        names = list(dict.fromkeys(table.name for table in known.values()))
        remedy = suggest(node.value, names) if names else "Write them as `label: {attribute: codes}`."
        node.fail(f"there is no earlier table {node.value!r} to take the cells from. {remedy}")
    return replace(node, value=known[node.value.lower()].written_cells.value)


def _in_first_schema(name: str, node: Node, cells: Node, schemas: Sequence[Schema]) -> list[NamedTable]:
    refusals = []
    for schema in schemas:
        try:
            return list(itertools.islice(_with_iterations(name, node, cells, schema), MAX_TABLES + 1))
        except BadInput as error:
            refusals.append(str(error))
    raise BadInput(" For the next release: ".join(dict.fromkeys(refusals)))


def _with_iterations(name: str, node: Node, cells: Node, schema: Schema) -> Iterator[NamedTable]:
    """Read one entry: a table, and then the same table for each group under `iterations`."""
    table = _table(name, node, cells, schema)
    if not node.get("iterations_only").flag():
        yield _checked(table, node)
    elif not node.get("iterations"):
        node["iterations_only"].fail("the table has no iterations. Add them, or remove this key.")
    for groups in node.get("iterations").each():
        for ending, group in groups.items():
            group.only("title", "where")
            iteration = replace(
                table,
                name=name + ending,
                title=f"{table.title} ({group.get('title', ending).text()})",
                where=table.where + _selection(group["where"], schema),
                per=table.per and table.per + ending,
                cell_names=_cell_names(name, ending, node, count=len(table.cells)),
            )
            yield _checked(iteration, group)


def _table(name: str, node: Node, written_cells: Node, schema: Schema) -> NamedTable:
    is_tally = node.get("tally").flag()
    if is_tally and node.get("median"):
        node["tally"].fail("a median counts each record once. Remove this key, or median.")
    if node.get("per") and node.get("median"):
        node["per"].fail("a median is no count, and cannot be divided. Remove this key, or median.")
    total = node.get("total", "Total")
    if total:
        below = _cells_under(written_cells, schema, above=f"{total.text()}: ", within=(), is_tally=is_tally)
        cells = _with_heading(total.text(), (), below, is_tally=is_tally)
    else:
        branches = _cells_under(written_cells, schema, above="", within=(), is_tally=is_tally)
        cells = list(itertools.chain(*branches))
    if not cells:
        node.fail("the table has no cell. Give it cells, or remove total.")
    _check_count(len(cells), node)
    return NamedTable(
        name=name,
        title=node.get("title", name).text(),
        schema=schema,
        where=_selection(node.get("where"), schema),
        cells=tuple(cells),
        cell_names=_cell_names(name, "", node, count=len(cells)),
        of=_of(node.get("of"), schema),
        median=_median(node.get("median"), schema),
        per=node["per"].text() if node.get("per") else None,
        unconfirmed=node.get("unconfirmed", "").text(),
        written_cells=written_cells,
    )


def _cells_under(node: Node, schema: Schema, *, above: str, within: Selection, is_tally: bool) -> list[list[Cell]]:
    """List the entries of a key `cells`, each as its cell and then those under it. They count only records `within`."""
    branches: list[list[Cell]] = []
    count = 0
    for written_label, entry in node.items():
        conditions, nested = _parts_of(entry)
        for label, own in _labelled(written_label, _selection(conditions, schema), entry):
            below = _cells_under(nested, schema, above=f"{above}{label}: ", within=within + own, is_tally=is_tally)
            branches.append(_with_heading(above + label, within + own, below, is_tally=is_tally))
            count += len(branches[-1])
            _check_count(count, node)
    return branches


def _parts_of(node: Node) -> tuple[Node, Node]:
    """Part a cell into its conditions and the cells under it."""
    if node.value == "all":
        return Node(None), Node(None)
    if not node or not isinstance(node.value, dict):
        node.fail("say what the cell counts, as {attribute: codes}, or as `all` of the heading above it.")
    if not isinstance(node.value.get("cells"), dict):  # an attribute may have that name too
        return node, Node(None)
    conditions = {name: words for name, words in node.value.items() if name != "cells"}
    return replace(node, value=conditions), node["cells"]


def _labelled(label: str, selection: Selection, node: Node) -> list[tuple[str, Selection]]:
    """Give a cell as it is, or if its label has `{}`, one for each level that its first condition names."""
    if _EACH_LEVEL not in label:
        return [(label, selection)]
    if not selection:
        node.fail(f"{_EACH_LEVEL} stands for each level that the cell names. Name some, as {{attribute: codes}}.")
    (axis, groups), *others = selection
    return [(label.replace(_EACH_LEVEL, axis.labels[group]), ((axis, (group,)), *others)) for group in groups]


def _with_heading(label: str, selection: Selection, below: list[list[Cell]], *, is_tally: bool) -> list[Cell]:
    """Put a cell before those under it. In a tally it is their sum, so it may count a record several times."""
    selections: tuple[Selection, ...] = (selection,)
    if is_tally and below:
        selections = tuple(each for branch in below for each in branch[0].selections)
    return [Cell(label, selections), *itertools.chain(*below)]


def _check_count(cells: int, node: Node) -> None:
    if cells > MAX_CELLS:
        node.fail(f"there are over {MAX_CELLS:,} cells, which is the limit. Ask for a cross-tabulation instead.")


def _selection(node: Node, schema: Schema) -> Selection:
    """Read `{attribute or recode: codes, labels, ranges or patterns, ...}`."""
    selection = []
    for name, words in node.items():
        texts = words.texts()
        if not texts:
            words.fail("no level is named. List codes or labels, and write the code of a blank as [''].")
        with words.blamed():
            axis = schema.axis(name)
            groups = {group for word in texts for group in axis.matching(word) or axis.select(word)}
        selection.append((axis, tuple(sorted(groups))))
    return tuple(selection)


def _cell_names(name: str, ending: str, node: Node, count: int) -> tuple[str, ...]:
    """Name a table's columns, as in P12A_001N; or after a `cell_prefix`, as in P0010001."""
    numbers = range(1, count + 1)
    if prefix := node.get("cell_prefix"):
        return tuple(f"{_checked_name(prefix.text(), prefix)}{ending}{number:04d}" for number in numbers)
    return tuple(f"{name}{ending}_{number:03d}N" for number in numbers)


def _of(node: Node, schema: Schema) -> Query | None:
    if not node:
        return None
    name = node.text()
    with node.blamed():
        return schema.query(name)


def _median(node: Node, schema: Schema) -> MedianOf | None:
    """Read the attribute of a median."""
    if not node:
        return None
    number = schema.axis(node.choice(*(attribute.name for attribute in schema.attributes))).attribute
    attribute = schema.attributes[number]
    if not attribute.spans():
        node.fail(f"{attribute.name} is no quantity. Name an attribute of bins, or of rising whole numbers unlabelled.")
    return MedianOf(number, spans=attribute.spans())


def _checked(table: NamedTable, node: Node) -> NamedTable:
    """Return a table, or refuse it if its parts do not fit one another or it is too large."""
    _checked_name(table.name, node)
    if table.name.lower() in ("total", "detailed") or any(axis.name == table.name for axis in table.schema.axes):
        node.fail(f"{table.name} already names a cross-tabulation. Rename the table.")
    if table.median and len(table.cells) > MAX_MEDIANS:
        node.fail(f"there are {len(table.cells):,} medians, and the limit is {MAX_MEDIANS}. Use iterations.")
    if table.of and (others := [axis.name for axis in _axes_named(table) if axis not in table.of.axes]):
        node.fail(f"it uses {others[0]}, which is not in `of`. Add it there, or remove that key.")
    combinations = math.prod(axis.size for axis in table.axes)
    if combinations * len(table.cells) > MAX_WEIGHTS:
        node.fail(
            f"its {len(table.cells):,} cells tell {combinations:,} combinations of levels apart, and the limit is "
            f"{MAX_WEIGHTS:,} for the two multiplied. Part it into smaller tables."
        )
    return table


def _axes_named(table: NamedTable) -> Iterator[Axis]:
    """List the axes that a table's conditions and its median use."""
    for selection in (table.where, *(each for cell in table.cells for each in cell.selections)):
        yield from (axis for axis, _ in selection)
    if table.median:
        yield table.schema.axes[table.median.attribute]


def _checked_name(name: str, node: Node) -> str:
    if not _NAME.fullmatch(name):
        node.fail(f"{name!r} cannot be a name. Use a letter, and then up to 39 letters, digits and _.")
    return name
