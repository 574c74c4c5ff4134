"""Records that reproduce each block's redistricting tables."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from das.confidential.ingest.formats.fields import PERSON_FIELDS, UNIT_FIELDS, as_records, refuse_unless
from das.errors import BadInput
from das.model.arrays import Bools, Histograms, Ints
from das.store.tables import redistricting_tables

_BLOCKS_AT_A_TIME = 10_000
_MAX_RECORDS = 10_000_000  # in those blocks, each of which becomes a row
_PEOPLE_SHAPE = (2, 2, 63)  # voting age, Hispanic origin and race
_HOUSEHOLD, _JUVENILE, _NURSING, _OTHER = 0, 2, 3, 7  # of GQTYPE_PL


@dataclass(frozen=True)
class BlockTables:
    """The published tables of some blocks. `source` names their file in a refusal."""

    source: str
    geoids: pa.Array
    tables: dict[str, Histograms]  # by block, then cell

    def runs(self) -> Iterator["BlockTables"]:
        """Cut the blocks into runs whose records fit in memory."""
        for start in range(0, len(self.geoids), _BLOCKS_AT_A_TIME):
            rows = slice(start, start + _BLOCKS_AT_A_TIME)
            run = BlockTables(self.source, self.geoids[rows], {name: t[rows] for name, t in self.tables.items()})
            if any(run.cell(name, 0).sum() > _MAX_RECORDS for name in ("P1", "H1")):
                raise BadInput(
                    f"{self.source}: {_BLOCKS_AT_A_TIME:,} blocks in a row have over {_MAX_RECORDS:,} persons or "
                    "units, which is the limit here. Check the files, or write the counts as a table with COUNT."
                )
            yield run

    def cell(self, name: str, number: int) -> Ints:
        """Give one cell of a table, counted from 0, for each block."""
        return self.tables[name][:, [number]].toarray()[:, 0]

    def finest(self, name: str, among: Bools) -> Ints:
        """Give a table's cells that are no subtotal, for some combinations of its levels."""
        sums = redistricting_tables()[name].sums[among]
        # How many of the combinations a cell adds up, if this one is among them. Of equal cells, the last is taken.
        breadth = np.where(sums > 0, sums.sum(axis=0), len(sums) + 1)
        from_end = breadth[:, ::-1].argmin(axis=1)
        return self.tables[name][:, sums.shape[1] - 1 - from_end].toarray()

    def require(self, holds: Bools, fault: str) -> None:
        """Refuse unless something holds in every block."""
        refuse_unless(pa.array(holds), self.geoids, f"{self.source}: in some block, {fault}. Fetch the files again.")


def persons_of(state: BlockTables) -> Iterator[pa.Table]:
    """Make persons who add up to each block's tables. A seeded draw says who lives in group quarters."""
    rng = np.random.default_rng(0)
    for run in state.runs():
        counts, residents = _people(run), _residents(run)
        block, cell = _one_by_one(counts)
        adult, hispanic, race = np.unravel_index(cell, _PEOPLE_SHAPE)
        hhgq = np.zeros(len(block), np.int64)
        for at in np.flatnonzero(residents.any(1)):
            rows = slice(*np.searchsorted(block, [at, at + 1]))
            hhgq[rows] = _housed(rng, adult[rows], residents[at])
        columns = {
            "RTYPE": _texts(np.where(hhgq > 0, 5, 3)),
            "GQTYPE_PL": _texts(hhgq),
            "VOTING_AGE": _texts(1 + adult),
            "CENHISP": _texts(1 + hispanic),
            "CENRACE": _texts(1 + race, width=2),
        }
        yield as_records({"GEOID": run.geoids.take(block), **columns}, PERSON_FIELDS)


def units_of(state: BlockTables) -> Iterator[pa.Table]:
    """Make each block's housing units, and one facility of each type that has residents there."""
    for run in state.runs():
        housing = run.finest("H1", np.ones(2, bool))
        _check(run, "H1", housing)
        facilities = np.minimum(_residents(run)[:, 1:], 1)
        # The kinds are occupied, vacant, and then each type of facility.
        block, kind = _one_by_one(np.column_stack([housing[:, ::-1], facilities]))
        is_facility = kind > 1
        columns = {
            "RTYPE": _texts(np.where(is_facility, 4, 2)),
            "GQTYPE_PL": _texts(np.where(is_facility, kind - 1, 0)),
            "HH_STATUS": _texts(np.where(is_facility, 0, kind + 1)),
        }
        yield as_records({"GEOID": run.geoids.take(block), **columns}, UNIT_FIELDS)


def _one_by_one(counts: Ints) -> tuple[Ints, Ints]:
    """Give the row and the column of each record that a matrix counts."""
    rows, columns = np.nonzero(counts)
    repeats = counts[rows, columns]
    return np.repeat(rows, repeats), np.repeat(columns, repeats)


def _people(run: BlockTables) -> Ints:
    """Count persons by block, then voting age, Hispanic origin and race. The tables give these by subtraction."""
    adult, hispanic, _ = np.indices(_PEOPLE_SHAPE)
    races = ((adult == 1) & (hispanic == 0)).ravel()  # all four tables count the adults who are not Hispanic
    everyone = run.finest("P1", races)
    others = run.finest("P2", races)  # those who are not Hispanic
    adults = run.finest("P3", races)
    other_adults = run.finest("P4", races)
    minors = others - other_adults
    counts = np.hstack([minors, everyone - adults - minors, other_adults, adults - other_adults])
    for name in ("P1", "P2", "P3", "P4"):
        _check(run, name, counts)
    return counts


def _residents(run: BlockTables) -> Ints:
    """Count the persons in group quarters, by block and type."""
    people = run.cell("P1", 0)
    adults = run.cell("P3", 0)
    residents = np.zeros((len(people), 8), np.int64)
    if "P5" not in run.tables:
        residents[:, _OTHER] = np.where(run.cell("H1", 1) == 0, people, 0)  # where no unit is occupied
        return residents
    residents[:, 1:] = run.finest("P5", np.arange(8) > 0)
    _check(run, "P5", residents)
    run.require((residents.sum(1) <= people) & (residents[:, _NURSING] <= adults), "P5 has more people than P1 or P3")
    return residents


def _check(run: BlockTables, name: str, counts: Ints) -> None:
    """Refuse counts that are negative, or do not add up to a table."""
    again = counts.astype(float) @ redistricting_tables()[name].sums
    run.require((counts >= 0).all(1) & (again == run.tables[name].toarray()).all(1), f"table {name} does not add up")


def _housed(rng: np.random.Generator, is_adult: Ints, residents: Ints) -> Ints:
    """Draw each person's type. Nursing facilities take adults first, and juvenile facilities minors."""
    order = np.argsort(rng.random(len(is_adult)) - is_adult)
    kinds = [_NURSING, 1, 5, 6, 4, _OTHER, _HOUSEHOLD, _JUVENILE]
    sizes = residents.copy()
    sizes[_HOUSEHOLD] = len(is_adult) - residents.sum()
    hhgq = np.empty(len(order), np.int64)
    hhgq[order] = np.repeat(kinds, sizes[kinds])
    return hhgq


def _texts(numbers: Ints, width: int = 1) -> pa.Array:
    return pa.array([str(n).zfill(width) for n in range(10**width)]).take(numbers)
