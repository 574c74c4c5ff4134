"""Records that reproduce each block's redistricting tables."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from das.confidential.ingest.formats.fields import PERSON_FIELDS, UNIT_FIELDS, as_records, refuse_unless
from das.errors import BadInput
from das.model.arrays import Bools, Histograms, Ints
from das.model.us.tables import published_tables

_BLOCKS_AT_A_TIME = 10_000
_MAX_RECORDS = 10_000_000  # in those blocks, each of which becomes a row
_JUVENILE, _NURSING, _OTHER = 2, 3, 7


@dataclass(frozen=True)
class BlockTables:
    source: str
    geoids: pa.Array
    tables: dict[str, Histograms]  # by block, then cell

    def runs(self) -> Iterator["BlockTables"]:
        for start in range(0, len(self.geoids), _BLOCKS_AT_A_TIME):
            rows = slice(start, start + _BLOCKS_AT_A_TIME)
            run = BlockTables(self.source, self.geoids[rows], {name: t[rows] for name, t in self.tables.items()})
            if any(run.tables[name][:, [0]].sum() > _MAX_RECORDS for name in ("P1", "H1")):
                raise BadInput(
                    f"{self.source}: {_BLOCKS_AT_A_TIME:,} blocks in a row have over {_MAX_RECORDS:,} persons or "
                    "units, which is the limit here. Check the files, or write the counts as a table with COUNT."
                )
            yield run

    def finest(self, name: str, among: Bools) -> Ints:
        """The cells that are no subtotal, for some combinations of the table's levels."""
        sums = published_tables()[name].sums[among]
        narrowest = np.where(sums > 0, sums.sum(0), len(sums) + 1)[:, ::-1].argmin(1)
        return self.tables[name][:, sums.shape[1] - 1 - narrowest].toarray()

    def require(self, holds: Bools, fault: str) -> None:
        refuse_unless(pa.array(holds), self.geoids, f"{self.source}: in some block, {fault}. Fetch the files again.")


def persons_of(state: BlockTables) -> Iterator[pa.Table]:
    rng = np.random.default_rng(0)
    for run in state.runs():
        counts, residents = _people(run), _residents(run)
        block, cell = np.nonzero(counts)
        block, cell = (np.repeat(values, counts[block, cell]) for values in (block, cell))
        adult, hispanic, race = np.unravel_index(cell, (2, 2, 63))
        hhgq = np.zeros(len(block), np.int64)
        for at in np.flatnonzero(residents.any(1)):
            rows = slice(*np.searchsorted(block, [at, at + 1]))
            hhgq[rows] = _housed(rng, adult[rows], residents[at])
        codes = {"RTYPE": 3 + 2 * (hhgq > 0), "GQTYPE_PL": hhgq, "VOTING_AGE": 1 + adult, "CENHISP": 1 + hispanic}
        columns = {name: _texts(values, 1) for name, values in codes.items()} | {"CENRACE": _texts(1 + race, 2)}
        yield as_records({"GEOID": run.geoids.take(block), **columns}, PERSON_FIELDS)


def units_of(state: BlockTables) -> Iterator[pa.Table]:
    for run in state.runs():
        housing = run.finest("H1", np.ones(2, bool))
        _check(run, "H1", housing)
        counts = np.column_stack([housing[:, ::-1], _residents(run)[:, 1:] > 0])
        block, kind = np.nonzero(counts)
        block, kind = (np.repeat(values, counts[block, kind]) for values in (block, kind))
        codes = {
            "RTYPE": 2 + 2 * (kind > 1),
            "GQTYPE_PL": np.maximum(kind - 1, 0),
            "HH_STATUS": (1 + kind) * (kind < 2),
        }
        columns = {name: _texts(values, 1) for name, values in codes.items()}
        yield as_records({"GEOID": run.geoids.take(block), **columns}, UNIT_FIELDS)


def _people(run: BlockTables) -> Ints:
    """By block, then voting age, Hispanic origin and race. The tables give these by subtraction."""
    adult, hispanic, _ = (levels.ravel() for levels in np.indices((2, 2, 63)))
    everyone, others, adults, other_adults = (
        run.finest(name, (adult == 1) & (hispanic == 0)) for name in ("P1", "P2", "P3", "P4")
    )
    minors = others - other_adults
    counts = np.hstack([minors, everyone - adults - minors, other_adults, adults - other_adults])
    for name in ("P1", "P2", "P3", "P4"):
        _check(run, name, counts)
    return counts


def _residents(run: BlockTables) -> Ints:
    """Persons in group quarters, by block and type."""
    people, adults = (run.tables[name][:, [0]].toarray()[:, 0] for name in ("P1", "P3"))
    residents = np.zeros((len(people), 8), np.int64)
    if "P5" not in run.tables:
        residents[:, _OTHER] = people * (run.tables["H1"][:, [1]].toarray()[:, 0] == 0)
        return residents
    residents[:, 1:] = run.finest("P5", np.arange(8) > 0)
    _check(run, "P5", residents)
    run.require((residents.sum(1) <= people) & (residents[:, _NURSING] <= adults), "P5 has more people than P1 or P3")
    return residents


def _check(run: BlockTables, name: str, counts: Ints) -> None:
    again = counts.astype(float) @ published_tables()[name].sums
    run.require((counts >= 0).all(1) & (again == run.tables[name].toarray()).all(1), f"table {name} does not add up")


def _housed(rng: np.random.Generator, is_adult: Ints, residents: Ints) -> Ints:
    """Each person's type. Nursing facilities take adults first, and juvenile facilities minors."""
    order = np.argsort(rng.random(len(is_adult)) - is_adult)
    kinds = [_NURSING, 1, 5, 6, 4, _OTHER, 0, _JUVENILE]
    sizes = [residents[kind] if kind else len(is_adult) - residents.sum() for kind in kinds]
    hhgq = np.empty(len(order), np.int64)
    hhgq[order] = np.repeat(kinds, sizes)
    return hhgq


def _texts(numbers: Ints, width: int) -> pa.Array:
    return pa.array([str(n).zfill(width) for n in range(10**width)]).take(numbers)
