"""The baseline used until 2010: some households trade places with like households in other blocks of their state.

The Bureau's rates and targeting are secret. Here the smaller a block, the likelier its households are to be chosen.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.confidential.ingest.decode import decode_records
from das.confidential.ingest.source import open_source, record_columns
from das.confidential.measure.truth import TrueCounts
from das.confidential.studies.subjects import Written, finish_baseline, write_blocks
from das.engine.tasks import Engine
from das.errors import BadInput
from das.files.folder import Folder
from das.files.parquet import parquet_table
from das.files.tables import Table
from das.model.arrays import Ints, as_arrow, as_texts, coded_positions, distinct_rows, histograms, positions, run_starts
from das.model.plan import Plan
from das.model.product import Product
from das.model.schema import Query
from das.store.release import invariants_file, units_in

# A column that the members of a household share, as the Bureau, IPUMS, the ACS and other offices call it.
LINKS = ("MAFID", "SERIAL", "HOUSEHOLD", "SERIALNO", "HHID", "HH_ID", "HOUSEHOLD_ID")
_BLOCKS_PER_FILE = 5000
_FILES_PER_STATE = 10_000


@dataclass(frozen=True)
class _Job:
    """What every task of swapping is given."""

    truth: TrueCounts
    output: Folder
    rate: float
    seed: int | None
    level: int  # the areas that no one leaves
    states: pa.Array  # their geocodes


@dataclass(frozen=True)
class _Persons:
    """A state's persons. The members of a household are adjacent."""

    block: Ints
    cell: Ints
    household: Ints  # numbered from 0


def can_swap(product: Product) -> bool:
    """Say whether a product's records may move. Units may not, as their number is exact, nor may joined records."""
    return product.table != "units" and product.households is None


def swap(
    engine: Engine, truth: TrueCounts, plan: Plan, source: str, output: Folder, rate: float, seed: int | None
) -> dict[str, Any]:
    """Swap about `rate` of the households, and write the result. Returns its `baseline.json`."""
    product, tree = plan.product, truth.public.upper_tree()
    if not can_swap(product):
        what = "are joined to theirs" if product.households else "are units"
        raise BadInput(f"swap moves households, and the records of {product.name} {what}. Use block_by_block.")
    level = _state_level(product)
    job = _Job(truth, output, rate=rate, seed=seed, level=level, states=as_arrow(tree[level].geocodes))
    table = open_source(source, product).tables[product.table]
    items: list[Table | int] = [*table.splits(), *truth.public.pack_numbers()]
    states = engine.regroup("Swapping", partial(_by_state, job), items, partial(_swap_state, job), len(job.states))
    moved = "households" if _link_column(table) else product.table
    description = f"{100 * rate:.3g}% of {moved} swapped, with no formal guarantee"
    pieces = [piece for state in states for piece in state]
    return finish_baseline(output, plan, pieces, method="swap", description=description)


def _state_level(product: Product) -> int:
    """Find the highest level that has geocodes of its own, but go no lower than the packs."""
    hierarchy = product.hierarchy
    if hierarchy.cuts[0] == 0:
        return min(1, hierarchy.pack_level)
    return 0


def _link_column(table: Table) -> str | None:
    return next((name for name in LINKS if name in table.columns), None)


def _by_state(job: _Job, item: Table | int) -> Iterator[tuple[int, pa.Table]]:
    """Send each state its persons from a split of the input, or its blocks from a pack."""
    product = job.truth.product
    tables: Iterable[pa.Table]
    if isinstance(item, Table):
        tables = _read_persons(product, item)
    else:
        tables = [parquet_table(job.truth.public.read(invariants_file(item)), ["GEOID", "units"])]
    for rows in tables:
        geoids = rows["GEOID"].combine_chunks().dictionary_encode()
        state_of_block = positions(product.hierarchy.geocodes(geoids.dictionary, job.level), job.states)
        state_of_row = state_of_block[geoids.indices.to_numpy()]
        for state in np.unique(state_of_block[state_of_block >= 0]).tolist():
            yield state, rows.filter(state_of_row == state)


def _read_persons(product: Product, table: Table) -> Iterator[pa.Table]:
    """Yield tables with a row for each person: their GEOID, their cell, and their household's link or ""."""
    link = _link_column(table)
    columns = list(record_columns(product, product.table, table))
    if link:
        columns.append(link)
    for batch in table.coded_batches(list(dict.fromkeys(columns))):
        if not len(batch):
            continue
        geoids, cells, counts = decode_records(product, table, batch)
        links = batch[link].dictionary_decode() if link else pa.repeat("", len(batch))
        rows = pa.table({"GEOID": geoids, "cell": cells.astype(np.int32), "link": links})
        yield rows.take(np.repeat(np.arange(len(rows)), counts))


def _swap_state(job: _Job, state: int, pieces: Iterable[pa.Table]) -> list[Written]:
    """Swap within one state, and write its blocks."""
    product, pieces = job.truth.product, list(pieces)
    blocks = pa.concat_tables(rows for rows in pieces if "units" in rows.column_names).sort_by("GEOID")
    geoids, units = as_texts(blocks["GEOID"]), units_in(blocks)
    persons = _in_households(as_arrow(geoids), [rows for rows in pieces if "cell" in rows.column_names])

    rng = np.random.default_rng(None if job.seed is None else [abs(job.seed), state])
    new_blocks = _blocks_after_swapping(rng, product, job.rate, persons)
    counts = histograms(new_blocks, persons.cell, np.ones_like(persons.cell), (len(geoids), product.schema.size))

    written = []
    for number, start in enumerate(range(0, len(geoids), _BLOCKS_PER_FILE), start=state * _FILES_PER_STATE):
        rows = slice(start, start + _BLOCKS_PER_FILE)
        written.append(write_blocks(job.output, product, number, geoids[rows], counts[rows], units[rows]))
    return written


def _in_households(geoids: pa.Array, pieces: list[pa.Table]) -> _Persons:
    """Gather persons into households, in an order that does not depend on the tasks'."""
    if not pieces:
        nobody = np.zeros(0, np.int64)
        return _Persons(block=nobody, cell=nobody, household=nobody)
    coded = [rows["GEOID"].combine_chunks() for rows in pieces]
    block = np.concatenate([coded_positions(each, geoids) for each in coded])
    rows = pa.concat_tables(rows.drop_columns("GEOID") for rows in pieces)
    cell = rows["cell"].to_numpy()
    link = pc.rank(rows["link"], tiebreaker="dense").to_numpy()
    order = np.lexsort((cell, link, block))
    block = block[order]
    cell = cell[order]
    link = link[order]

    begins_household = pc.equal(rows["link"], "").to_numpy()[order]  # a person with no link lives alone
    begins_household[:1] = True
    begins_household[1:] |= (block[1:] != block[:-1]) | (link[1:] != link[:-1])
    return _Persons(block=block, cell=cell, household=np.cumsum(begins_household) - 1)


def _blocks_after_swapping(rng: np.random.Generator, product: Product, rate: float, persons: _Persons) -> Ints:
    """Give each person's new block. Partners have as many members and as many adults, and no facility moves."""
    starts = run_starts(persons.household)

    def by_household(weights: Ints | None) -> Ints:
        return np.bincount(persons.household, weights=weights, minlength=len(starts)).astype(np.int64)

    voting_age = Query("ages", tuple(axis for axis in product.schema.axes if axis.name == "votingage"))
    members = by_household(None)
    adults = by_household(product.answers(voting_age)[persons.cell])
    is_facility = by_household(product.answers(product.types)[persons.cell]) > 0  # type 0 lives in housing units
    block = persons.block[starts]

    eligible = np.flatnonzero(~is_facility)
    block_size = np.bincount(persons.block)[block[eligible]]
    wait = rng.exponential(size=len(eligible)) * block_size  # the shortest waits are chosen
    chosen = rng.permutation(eligible[np.argsort(wait)[: round(rate * len(eligible))]])

    _, make_up = distinct_rows(np.column_stack([members[chosen], adults[chosen]]))
    first, second = _pairs(chosen, make_up)
    block[first], block[second] = block[second], block[first]
    return block[persons.household]


def _pairs(households: Ints, make_up: Ints) -> tuple[Ints, Ints]:
    """Pair each household with the next of the same make-up. Of an odd number, the last is left out."""
    order = np.argsort(make_up, kind="stable")
    households, make_up = households[order], make_up[order]
    rank = np.arange(len(make_up)) - np.searchsorted(make_up, make_up)
    has_next = make_up[:-1] == make_up[1:]
    firsts = np.flatnonzero((rank[:-1] % 2 == 0) & has_next)
    return households[firsts], households[firsts + 1]
