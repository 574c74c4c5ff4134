"""The Bureau's layout of the Detailed DHC: a file for each table, with bars between its columns."""

import numpy as np
import pyarrow as pa

from das.errors import BadInput
from das.files.folder import Folder
from das.files.parquet import NOT_PRIVATE_MARK
from das.model.arrays import Ints, Texts, as_arrow
from das.model.groups.grouping import TOTAL, Table
from das.model.product import Product
from das.public.publish.formats.records import write_bare
from das.store.group_areas import read_areas
from das.store.group_tables import TABLES, level_files, read_counts
from das.store.release import Release

FILES = "T0[1-4]00[1-4].txt"
_REGION_TYPES = {"us": "USA", "state": "STATE", "county": "COUNTY", "tract": "TRACT"}
_REGION_TYPES |= {"place": "PLACE", "tribal_area": "AIANNH"}
_NATION, _ALL = "1", "*"  # the REGION_ID of the United States; and a sex or an age in a total
_PERSON_TABLES = (TOTAL, "sex", "T02001", "T02002", "T02003")
# The Bureau's number for each cell. A cell that a finer table does not divide keeps its number there.
_HOUSEHOLD_CELLS = {
    TOTAL: (0,),
    "T03002": (1, 6),
    "T03003": (2, 3, 7, 8),
    "T03004": (2, 4, 5, 7, 8),
    "T04002": (1, 2, 3),
}

_Cells = dict[str, list[str]]  # the columns that say which cell a row is of, with a value for each of a table's


def export_groups(release: Release, output: Folder) -> None:
    """Write a release of `ddhc_a` or `ddhc_b`. Each table holds its own subtotals, and none has standard errors."""
    product = release.product
    tables = {table.name: table for table in product.groups.tables} if product.groups else {}
    is_known = tuple(tables) in (_PERSON_TABLES, tuple(_HOUSEHOLD_CELLS))
    if not is_known or not all(level.name in _REGION_TYPES for level in product.grouping.levels):
        raise BadInput(f"The ddhc layout is for ddhc_a and ddhc_b, and not for {product.name}. Use `das tabulate`.")
    if tuple(tables) == _PERSON_TABLES:
        _write(release, output, "T01001", tables[TOTAL], {tables[TOTAL]: {}})
        for name in ("T02001", "T02002", "T02003"):
            shown = (tables[TOTAL], tables["sex"], tables[name])
            _write(release, output, name, tables[name], {table: _sexes_and_ages(product, table) for table in shown})
        return
    for series, finer in (("3", ("T03002", "T03003", "T03004")), ("4", ("T04002",))):
        names = (TOTAL, *finer)
        for last, name in enumerate(names, start=1):
            cells = {
                tables[each]: {f"T{series}_DATA_CELL": list(map(str, _HOUSEHOLD_CELLS[each]))} for each in names[:last]
            }
            _write(release, output, f"T0{series}00{last}", tables[name], cells)


def _sexes_and_ages(product: Product, table: Table) -> _Cells:
    """Give each cell's first and last age, and its sex."""
    sex, age = product.schema.attributes
    if not table.query.axes:
        return {"AGESTART": [_ALL], "AGEEND": [_ALL], "SEX": [_ALL]}
    ages = [[_ALL]]
    if len(table.query.axes) > 1:
        bands = table.query.axes[1]
        ages = [[] for _ in bands.labels]
        for band, codes in zip(bands.groups, age.codes):
            ages[band] += [code for (code,) in codes]
    return {
        "AGESTART": [band[0] for _ in sex.codes for band in ages],
        "AGEEND": [band[-1] for _ in sex.codes for band in ages],
        "SEX": [codes[0][0] for codes in sex.codes for _ in ages],
    }


def _write(release: Release, output: Folder, name: str, chosen: Table, cells: dict[Table, _Cells]) -> None:
    """Write the cells of some tables, for the groups whose own table is `chosen`."""
    mark = [] if release.plan.private else ["USE"]
    header = ["REGION_ID", "REGION_TYPE", "ITERATION_CODE", *cells[chosen], "COUNT", *mark]
    with output.writing(f"{name}.txt") as stream:
        stream.write(f"{'|'.join(header)}\n".encode())
        for level, areas in enumerate(read_areas(release)):
            if len(keys := _keys_with(release, level, areas.codes, chosen)):
                rows = _rows(release, level, areas.codes, keys, cells)
                marks = {column: pa.repeat(NOT_PRIVATE_MARK, len(rows["COUNT"])) for column in mark}
                write_bare(stream, pa.table(rows | marks), "|")


def _rows(release: Release, level: int, codes: Texts, keys: Ints, cells: dict[Table, _Cells]) -> dict[str, pa.Array]:
    """Lay out the cells of some tables for the areas and groups `keys`, with each group's cells together."""
    grouping = release.product.grouping
    pieces = []
    labels: _Cells = {}  # of all the tables' cells, end to end
    for table, own in cells.items():
        found = read_counts(release, level_files(release, level), table, codes)
        pieces.append(found.counts[np.searchsorted(found.keys, keys)])
        labels = {column: [*labels.get(column, []), *values] for column, values in own.items()}
    places = _in_order(labels)
    counts = np.hstack(pieces)[:, places]
    areas, groups = grouping.pairs(np.repeat(keys, len(places)))
    kind = _REGION_TYPES[grouping.levels[level].name]
    return {
        "REGION_ID": as_arrow([_NATION] if kind == "USA" else codes).take(areas),
        "REGION_TYPE": pa.repeat(kind, len(areas)),
        "ITERATION_CODE": pa.array([group.id for group in grouping.groups]).take(groups),
        **{column: pa.array(values).take(np.tile(places, len(keys))) for column, values in labels.items()},
        "COUNT": pa.array(counts.ravel()),
    }


def _in_order(labels: _Cells) -> list[int]:
    """List the places of the distinct cells: by sex and then age, or by number, with each total before its parts."""
    if not labels:
        return [0]
    columns = reversed(labels.values())
    numbers = [tuple(-1 if code == _ALL else int(code) for code in cell) for cell in zip(*columns)]
    return [numbers.index(cell) for cell in sorted(set(numbers))]


def _keys_with(release: Release, level: int, codes: Texts, table: Table) -> Ints:
    """List the areas and groups that go in a table's file. That of persons' totals has them all."""
    keys = read_counts(release, level_files(release, level, [TABLES]), table, codes).keys
    if table.coarser is None and release.product.table != "persons":
        first_table = release.product.grouping.tables[1]
        return np.setdiff1d(keys, read_counts(release, level_files(release, level), first_table, codes).keys)
    return keys
