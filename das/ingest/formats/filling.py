"""Units that a microdata file lacks, filled in from its persons."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.ingest.formats.fields import UNIT_FIELDS, as_records
from das.model.arrays import as_arrow
from das.store.dialects import UnreadableRow

_PERSONS_PER_HOME = 2.5
_ROWS_AT_A_TIME = 100_000


def inferred_units(residents: list[pa.Table]) -> Iterator[pa.Table]:
    for rows in _summed(residents).to_batches(_ROWS_AT_A_TIME):
        at_home = pc.equal(rows["GQTYPE_PL"], "0").to_numpy(zero_copy_only=False)
        units = np.where(at_home, np.ceil(rows["count_sum"].to_numpy() / _PERSONS_PER_HOME), 1).astype(np.int64)
        rows = rows.take(np.repeat(np.arange(len(rows)), units))
        yield _units(rows["GEOID"], rows["GQTYPE_PL"])


def typed_facilities(facilities: pa.Table, residents: list[pa.Table]) -> tuple[pa.Table, bool]:
    """Also says whether the result is the true one, and so shows nothing but invariants.

    Each type that has residents has a facility. That settles a block with one type, or with no more facilities than
    types. In any other, the rest go to the types with the most residents.
    """
    left = Counter(facilities["GEOID"].to_pylist())
    present: dict[str, dict[str, int]] = {}
    for row in _summed(residents).to_pylist():
        present.setdefault(row["GEOID"], {})[row["GQTYPE_PL"]] = row["count_sum"]
    typed, is_settled = [], True
    for block in sorted(left.keys() | present.keys()):
        people = present.get(block, {})
        if not len(people) <= left[block] <= sum(people.values()):
            raise UnreadableRow(
                "A block has more group-quarters facilities than residents, or fewer than their types. Give the units "
                "file that was published with these persons.",
                block,
            )
        places = sorted(
            (rank / count, kind) for kind, count in people.items() for rank in range(min(count, left[block]))
        )
        typed += [(block, kind) for _, kind in places[: left[block]]]
        is_settled = is_settled and len(people) in (1, left[block])
    return _units(*(as_arrow(list(column)) for column in zip(*typed))), is_settled


def _summed(residents: list[pa.Table]) -> pa.Table:
    rows = pa.concat_tables(residents).group_by(["GEOID", "GQTYPE_PL"]).aggregate([("count", "sum")])
    return rows.sort_by([("GEOID", "ascending"), ("GQTYPE_PL", "ascending")])


def _units(geoids: pa.Array, types: pa.Array) -> pa.Table:
    is_home = pc.equal(types, "0")
    codes = {"RTYPE": pc.if_else(is_home, "2", "4"), "GQTYPE_PL": types, "HH_STATUS": pc.if_else(is_home, "1", "0")}
    return as_records({"GEOID": geoids, **codes}, UNIT_FIELDS)
