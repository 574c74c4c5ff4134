"""Units that a microdata file lacks, filled in from its persons."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.confidential.ingest.formats.fields import UNIT_FIELDS, Columns, as_records
from das.confidential.ingest.formats.fixed_width import columns_of
from das.files.tables import COUNT
from das.files.unreadable import UnreadableRow
from das.model.arrays import Ints, as_arrow

_PERSONS_PER_HOME = 2.5
_ROWS_AT_A_TIME = 100_000
_MAX_FACILITIES = 10_000  # in one block


def row_counts(columns: Columns) -> Ints:
    """Give the number of records that each row stands for."""
    if COUNT in columns:
        return columns[COUNT].cast(pa.int64()).to_numpy()
    return np.ones(len(columns["GEOID"]), np.int64)


def inferred_units(residents: list[pa.Table], as_counts: bool) -> Iterator[pa.Table]:
    """Make homes for the persons in households, and a facility of each type: a row for each, or rows with a COUNT."""
    for rows in _summed(residents).to_batches(_ROWS_AT_A_TIME):
        at_home = pc.equal(rows["GQTYPE_PL"], "0").to_numpy(zero_copy_only=False)
        units = np.where(at_home, np.ceil(rows["count_sum"].to_numpy() / _PERSONS_PER_HOME), 1).astype(np.int64)
        yield _units(rows["GEOID"], rows["GQTYPE_PL"], units, as_counts)


def typed_facilities(facilities: pa.Table, residents: list[pa.Table]) -> tuple[pa.Table, bool]:
    """Give facilities their types. Also says whether those are the true ones, and so show nothing but invariants.

    Each type that has residents has a facility. That settles a block with one type, or with no more facilities than
    types. In any other, the rest go to the types with the most residents.
    """
    left: Counter[str] = Counter()
    for block, count in zip(facilities["GEOID"].to_pylist(), row_counts(columns_of(facilities)).tolist()):
        left[block] += count
    present: dict[str, dict[str, int]] = {}
    for row in _summed(residents).to_pylist():
        present.setdefault(row["GEOID"], {})[row["GQTYPE_PL"]] = row["count_sum"]
    geoids: list[str] = []
    types: list[str] = []
    is_settled = True
    for block in sorted(left.keys() | present.keys()):
        people = present.get(block, {})
        if not len(people) <= left[block] <= sum(people.values()):
            raise UnreadableRow(
                "A block has more group-quarters facilities than residents, or fewer than their types. Give the units "
                "file that was published with these persons.",
                block,
            )
        if left[block] > _MAX_FACILITIES:
            raise UnreadableRow(
                f"A block has more than {_MAX_FACILITIES:,} facilities with no type, which is the limit. Give their "
                "types as a column GQTYPE_PL.",
                block,
            )
        places = sorted(
            (rank / count, kind) for kind, count in people.items() for rank in range(min(count, left[block]))
        )
        for _, kind in places[: left[block]]:
            geoids.append(block)
            types.append(kind)
        is_settled = is_settled and len(people) in (1, left[block])
    counts = np.ones(len(geoids), np.int64)
    return _units(as_arrow(geoids), as_arrow(types), counts, as_counts=COUNT in facilities.column_names), is_settled


def _summed(residents: list[pa.Table]) -> pa.Table:
    rows = pa.concat_tables(residents).group_by(["GEOID", "GQTYPE_PL"]).aggregate([("count", "sum")])
    return rows.sort_by([("GEOID", "ascending"), ("GQTYPE_PL", "ascending")])


def _units(geoids: pa.Array, types: pa.Array, counts: Ints, as_counts: bool) -> pa.Table:
    is_home = pc.equal(types, "0")
    codes = {"RTYPE": pc.if_else(is_home, "2", "4"), "GQTYPE_PL": types, "HH_STATUS": pc.if_else(is_home, "1", "0")}
    units = as_records({"GEOID": geoids, **codes}, UNIT_FIELDS)
    if as_counts:
        return units.append_column(COUNT, pa.array(counts).cast(pa.string()))
    return units.take(np.repeat(np.arange(len(units)), counts))
