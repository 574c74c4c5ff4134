"""The published counts of a product of groups, with a row for each area, group and cell.

`tables/` has each group's total, and the tables that were chosen for it. `subtotals/` has the coarser tables that are
sums of those. Each has a file for every level and batch of groups.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product as combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.files.digests import Digests
from das.files.parquet import parquet_bytes, parquet_table, part
from das.model.arrays import Bools, Floats, Ints, Texts, as_arrow, positions, whole_rows
from das.model.groups.grouping import Grouping, Table
from das.store.release import Release

TABLES, SUBTOTALS = FOLDERS = ("tables", "subtotals")
_DECIMALS = 3  # of a standard error


@dataclass(frozen=True)
class Counts:
    """One table at one level. It has a row for each area and group that has the table, in that order."""

    keys: Ints  # see `Grouping.keys`
    areas: Ints
    groups: Ints
    counts: Ints  # by row, then cell
    errors: Floats  # their standard errors

    def take(self, rows: Ints) -> "Counts":
        """Take some of the rows."""
        return Counts(self.keys[rows], self.areas[rows], self.groups[rows], self.counts[rows], self.errors[rows])


def groups_in_batch(grouping: Grouping, batch: int, batches: int) -> Bools:
    """Flag the groups of one batch. Twins are in the same one, and a group's counts depend on no other's."""
    leaders = np.arange(len(grouping))
    alone, in_any = grouping.twins
    leaders[in_any] = alone
    _, sets = np.unique(leaders, return_inverse=True)
    return sets % batches == batch


def tables_file(folder: str, level: str, batch: int) -> str:
    """Name one file of `TABLES` or `SUBTOTALS`."""
    return f"{folder}/{level}-{part(batch)}"


def cell_names(table: Table) -> list[str]:
    """Give each cell's labels, as in "Male, 0 to 17"."""
    return [", ".join(labels) or "Total" for labels in combinations(*(axis.labels for axis in table.query.axes))]


def write_counts(
    release: Release, folder: str, level: int, batch: int, codes: Texts, by_table: dict[Table, Counts]
) -> Digests:
    """Write one file. `codes` are the level's areas."""
    grouping = release.product.grouping
    name, ids = grouping.levels[level].name, pa.array([group.id for group in grouping.groups])
    pieces = []
    for table, found in by_table.items():
        size, rows = table.query.size, found.counts.size
        answers = np.tile(np.arange(size, dtype=np.int32), len(found.areas))
        columns = {
            "geolevel": pa.repeat(name, rows),
            "area": as_arrow(codes).take(np.repeat(found.areas, size)),
            "group": ids.take(np.repeat(found.groups, size)),
            "table": pa.repeat(table.name, rows),
            "cell": pa.array(cell_names(table)).take(answers),
            "answer": answers,
            "count": found.counts.ravel().astype(np.int64),
            "std_error": found.errors.ravel().round(_DECIMALS),
        }
        pieces.append(pa.table(columns))
    data = parquet_bytes(pa.concat_tables(pieces), private=release.plan.private)
    return release.folder.ensure(tables_file(folder, name, batch), data)


def level_files(release: Release, level: int, folders: Sequence[str] = FOLDERS) -> list[str]:
    """Name the files of one level."""
    name = release.product.grouping.levels[level].name
    return [file for folder in folders for file in release.files if file.startswith(f"{folder}/{name}-")]


def table_rows(release: Release, files: Sequence[str], table: Table) -> Iterator[pa.Table]:
    """Read one table's rows from each of some files."""
    for name in files:
        rows = parquet_table(release.read(name), ["area", "group", "table", "answer", "count", "std_error"])
        yield rows.filter(pc.equal(rows["table"], table.name)).drop_columns("table")


def read_counts(release: Release, files: Sequence[str], table: Table, codes: Texts) -> Counts:
    """Read one table for the areas `codes`. Raises ValueError if a group is unknown, or lacks a cell or repeats one."""
    grouping = release.product.grouping
    size, ids = table.query.size, [group.id for group in grouping.groups]
    numbers, errors = [np.zeros((4, 0), np.int64)], [np.zeros(0)]
    for rows in table_rows(release, files, table):
        areas = positions(rows["area"], codes)
        rows = rows.filter(areas >= 0)
        groups = positions(rows["group"], ids)
        numbers.append(np.stack([areas[areas >= 0], groups, rows["answer"].to_numpy(), rows["count"].to_numpy()]))
        errors.append(rows["std_error"].to_numpy())
    areas, groups, answers, counts = np.concatenate(numbers, axis=1)
    if (groups < 0).any():
        raise ValueError(f"a group of {table.name} is unknown")
    keys, entries = whole_rows(grouping.keys(areas, groups) * size + answers, size)
    return Counts(keys, *grouping.pairs(keys), counts=counts[entries], errors=np.concatenate(errors)[entries])
