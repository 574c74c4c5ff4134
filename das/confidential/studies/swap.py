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
from das.confidential.studies.subjects import Written, finish_baseline, write_part
from das.engine.tasks import Engine
from das.errors import BadInput
from das.files.folder import Folder
from das.files.parquet import parquet_table
from das.files.tables import Table
from das.model.arrays import Ints, as_arrow, as_texts, distinct_rows, histograms, positions, run_starts
from das.model.plan import Plan
from das.model.product import Product
from das.model.schema import Query
from das.store.geography import place_columns
from das.store.release import invariants_file, units_in

LINKS = ("MAFID", "SERIAL", "HOUSEHOLD")  # a column that the members of a household share
_BLOCKS_PER_FILE = 5000
_FILES_PER_STATE = 10_000


@dataclass(frozen=True)
class Swap:
    truth: TrueCounts
    output: Folder
    rate: float
    seed: int | None
    level: int  # the areas that no one leaves
    states: pa.Array


def can_swap(product: Product) -> bool:
    return product.table == "persons" and product.hierarchy.lowest >= 2


def swap(
    engine: Engine, truth: TrueCounts, plan: Plan, source: str, output: Folder, rate: float, seed: int | None
) -> dict[str, Any]:
    product, tree = plan.product, truth.public.upper_tree()
    if not can_swap(product):
        raise BadInput(
            f"swap moves persons among the areas inside a state, and {product.name} has none. Use block_by_block."
        )
    level = min(1 if product.hierarchy.cuts[0] == 0 else 0, product.hierarchy.pack_level)
    job = Swap(truth, output, rate, seed, level, as_arrow(tree[level].geocodes))
    table = open_source(source, product).tables["persons"]
    items: list[Table | int] = [*table.splits(), *truth.public.pack_numbers()]
    parts = engine.regroup("Swapping", partial(_by_state, job), items, partial(_swap_state, job), len(job.states))
    moved = "households" if set(LINKS) & set(table.columns) else "persons"
    description = f"{100 * rate:.3g}% of {moved} swapped, with no formal guarantee"
    return finish_baseline(output, plan, "swap", description, [part for state in parts for part in state])


def _by_state(job: Swap, item: Table | int) -> Iterator[tuple[int, pa.Table]]:
    """Persons from a split of the input, or blocks from a pack."""
    if isinstance(item, Table):
        tables = _persons(job.truth.product, item)
    else:
        tables = iter([parquet_table(job.truth.public.read(invariants_file(item)), ["GEOID", "units"])])
    for rows in tables:
        coded = rows["GEOID"].combine_chunks().dictionary_encode()
        states = positions(job.truth.product.hierarchy.geocodes(coded.dictionary, job.level), job.states)
        for state in np.unique(states[states >= 0]).tolist():
            yield state, rows.filter(states[coded.indices.to_numpy()] == state)


def _persons(product: Product, table: Table) -> Iterator[pa.Table]:
    places = place_columns(product.hierarchy, table)
    link = [name for name in LINKS if name in table.columns][:1]
    columns = [*record_columns(product, "persons", table), *link]
    for batch in filter(len, table.coded_batches(list(dict.fromkeys(columns)))):
        geoids, cells, counts = decode_records(product, places, batch)
        homes = batch[link[0]].dictionary_decode() if link else pa.repeat("", len(batch))
        rows = pa.table({"GEOID": geoids, "cell": cells.astype(np.int32), "home": homes})
        yield rows.take(np.repeat(np.arange(len(rows)), counts))


def _swap_state(job: Swap, state: int, pieces: Iterable[pa.Table]) -> list[Written]:
    product, pieces = job.truth.product, list(pieces)
    blocks = pa.concat_tables(rows for rows in pieces if "units" in rows.column_names).sort_by("GEOID")
    geoids = as_texts(blocks["GEOID"])
    units = units_in(blocks)
    block, cell, home = _members(as_arrow(geoids), [rows for rows in pieces if "cell" in rows.column_names])
    rng = np.random.default_rng(None if job.seed is None else [abs(job.seed), state])
    counts = histograms(
        _moved(rng, product, job.rate, block, cell, home),
        cell,
        np.ones_like(cell),
        (len(geoids), product.schema.size),
    )
    runs = (slice(start, start + _BLOCKS_PER_FILE) for start in range(0, len(geoids), _BLOCKS_PER_FILE))
    return [
        write_part(job.output, product, state * _FILES_PER_STATE + number, geoids[rows], counts[rows], units[rows])
        for number, rows in enumerate(runs)
    ]


def _members(geoids: pa.Array, pieces: list[pa.Table]) -> tuple[Ints, Ints, Ints]:
    """Each person's block, cell and household, in an order that does not depend on the tasks'."""
    if not pieces:
        return (np.zeros(0, np.int64),) * 3
    coded = [rows["GEOID"].combine_chunks() for rows in pieces]
    block = np.concatenate([positions(each.dictionary, geoids)[each.indices.to_numpy()] for each in coded])
    rows = pa.concat_tables(rows.drop_columns("GEOID") for rows in pieces)
    cell = rows["cell"].to_numpy()
    link = pc.rank(rows["home"], tiebreaker="dense").to_numpy()
    order = np.lexsort((cell, link, block))
    block = block[order]
    cell = cell[order]
    link = link[order]
    is_alone = pc.equal(rows["home"], "").to_numpy()[order]
    return (
        block,
        cell,
        np.cumsum(
            is_alone | (np.diff(block, prepend=-1) != 0) | (link != np.roll(link, 1)) | (np.arange(len(link)) == 0)
        )
        - 1,
    )


def _moved(rng: np.random.Generator, product: Product, rate: float, block: Ints, cell: Ints, home: Ints) -> Ints:
    """Each person's block afterwards. Partners have as many members and as many adults, and no facility moves."""
    starts = run_starts(home)
    ages = Query("ages", tuple(axis for axis in product.schema.axes if axis.name == "votingage"))
    sizes, adults, away = (
        np.bincount(home, weights, len(starts)).astype(np.int64)
        for weights in (None, product.answers(ages)[cell], product.answers(product.types)[cell])
    )
    place, eligible = block[starts], np.flatnonzero(away == 0)
    turn = rng.exponential(size=len(eligible)) * np.bincount(block)[place[eligible]]
    chosen = rng.permutation(eligible[np.argsort(turn)[: round(rate * len(eligible))]])
    kind = distinct_rows(np.column_stack([sizes[chosen], adults[chosen]]))[1]
    chosen, kind = chosen[np.argsort(kind, kind="stable")], np.sort(kind)
    leads = np.flatnonzero(
        ((np.arange(len(kind)) - np.searchsorted(kind, kind))[:-1] % 2 == 0) & (kind[:-1] == kind[1:])
    )
    place[chosen[leads]], place[chosen[leads + 1]] = place[chosen[leads + 1]], place[chosen[leads]]
    return place[home]
