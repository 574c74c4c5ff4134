"""About how much time, memory and disk a run will take, from its plan and its public files alone.

The costs of a record, a block and an answer are round figures from the runs on the performance page. Nothing here
reads a true count, so the estimate shows nothing of the input but its invariants.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from das.engine.tasks import Engine
from das.engine.walk import climb
from das.model.agreement import agreement_of
from das.model.arrays import Floats, Histograms, positions, sum_by
from das.model.budget import variance
from das.model.product import Product
from das.model.tree import Geounits, Shard, add_up
from das.public.release.between import MOST_ANSWERS, may_go_between
from das.public.release.method import BY_QUERY, EXACT, Method
from das.store.group_areas import read_areas
from das.store.release import Pack, PublicFiles


class _Costs(NamedTuple):
    """Microseconds of one core, for all the stages of a run."""

    record: float
    block: float
    answer: float


_BY_TABLES = _Costs(record=12, block=120, answer=0.4)
_BY_CELLS = {
    None: _Costs(record=0.8, block=90, answer=0.03),  # TopDown
    EXACT: _Costs(record=0.8, block=130, answer=0.04),
    BY_QUERY: _Costs(record=0.8, block=130, answer=0.08),
}
_OF_GROUPS = _Costs(record=3, block=20, answer=0.3)  # an answer is then a group in an area, measured or not
_TABLE_BYTES_FOR_A_RECORD, _COUNT_BYTES_FOR_A_RECORD = 0.5, 4  # with groups, in the release and in the work folder
_ANSWER_WITHIN_GIVEN = 0.45  # in place of those: each is searched for, and most are of cells that a family has
_BLOCK_WITH_PRIOR = 700  # besides
_FIXED_SECONDS = 10  # to start, and for the stages that do not divide
_PROCESS_BYTES = 400e6  # of any Python process, with its libraries
# By a worker, for each that its task has. An answer of a table stands also for the records that are handed down by it.
_BYTES_HELD = {
    "record with codes": 1500,
    "record": 400,
    "answer": 12,
    "answer above packs": 30,
    "answer of a table above packs": 250,
}
_RECORDS_IN_UNIT, _RECORDS_IN_BLOCK = 2.5, 50  # where no total is public


@dataclass(frozen=True)
class Needs:
    """What a run is likely to take."""

    seconds: float
    workers: int  # that share it
    worker_bytes: float  # the memory of the busiest one
    release_bytes: float
    scratch_bytes: float  # on disk beside the release, until it is finished


class _Load(NamedTuple):
    """How much one pack holds."""

    records: float
    answers: float
    nmf_bytes: float
    given: Histograms  # of its highest geounits


def needs_of(engine: Engine, public: PublicFiles, method: Method) -> Needs:
    """Estimate a whole run, from counting to verifying."""
    if public.product.groups:
        return _needs_of_groups(engine, public)
    product, upper, packs = public.product, public.upper_tree(), public.shards()[-1]
    loads = engine.map("Sizing the run", partial(_pack_load, public), packs, size=public.size("public/"))
    records, answers = sum(load.records for load in loads), sum(load.answers for load in loads)
    nmf_bytes, blocks = sum(load.nmf_bytes for load in loads), public.layout().blocks
    scale = upper[0].totals[0] / records if upper[0].totals[0] >= 0 and records else 1  # an exact total knows better
    records *= scale
    held = max(_BYTES_HELD["record"] * scale * load.records + _BYTES_HELD["answer"] * load.answers for load in loads)

    rows = positions(upper[-1].geocodes, np.concatenate([shard.geounits.geocodes for shard in packs]))
    given = climb(upper, sparse.vstack([load.given for load in loads], format="csr")[rows], add_up)
    for geounits, own_given in zip(upper, given):
        own_answers, own_bytes = _measured(product, geounits, own_given)
        if geounits is not upper[-1]:  # the packs have counted their own
            answers, nmf_bytes = answers + own_answers.sum(), nmf_bytes + own_bytes.sum()
        in_family = sum_by(own_answers, geounits.parents, geounits.parents.max() + 1).max()
        if may_go_between(product):
            in_family = min(in_family, MOST_ANSWERS)
        each = "answer above packs" if product.measures_cells else "answer of a table above packs"
        held = max(held, _BYTES_HELD[each] * in_family)

    costs = _costs(product, method)
    core_seconds = (costs.record * records + costs.block * blocks + costs.answer * answers) / 1e6
    workers = min(engine.workers, len(packs))
    counts_bytes = _counts_bytes(product, records, blocks)
    return Needs(
        seconds=_FIXED_SECONDS + core_seconds / workers,
        workers=workers,
        worker_bytes=_PROCESS_BYTES + held,
        release_bytes=nmf_bytes + counts_bytes,
        scratch_bytes=counts_bytes,
    )


def _needs_of_groups(engine: Engine, public: PublicFiles) -> Needs:
    """Estimate a run of groups. Nothing public says how many will be shown, so that is guessed from the blocks."""
    layout, groups = public.layout(), len(public.product.grouping)
    records, answers = _RECORDS_IN_BLOCK * layout.blocks, groups * sum(map(len, read_areas(public)))
    costs, workers = _OF_GROUPS, min(engine.workers, len(layout.packs))
    return Needs(
        seconds=_FIXED_SECONDS
        + (costs.record * records + costs.block * layout.blocks + costs.answer * answers) / 1e6 / workers,
        workers=workers,
        worker_bytes=_PROCESS_BYTES + _BYTES_HELD["record with codes"] * records / len(layout.packs),
        release_bytes=public.size("public/") + _TABLE_BYTES_FOR_A_RECORD * records,
        scratch_bytes=_COUNT_BYTES_FOR_A_RECORD * records,
    )


def _costs(product: Product, method: Method) -> _Costs:
    if not product.measures_cells:
        return _BY_TABLES
    costs = _BY_CELLS[method.gls(product)]
    if agreement_of(product).repeats_counts:
        costs = costs._replace(answer=_ANSWER_WITHIN_GIVEN)
    if method.estimator == "bayes":
        costs = costs._replace(block=costs.block + _BLOCK_WITH_PRIOR)
    return costs


def _pack_load(public: PublicFiles, shard: Shard) -> _Load:
    pack = public.pack(shard)
    given = climb(pack.tree, pack.given, add_up)
    by_level = [_measured(public.product, geounits, own) for geounits, own in zip(pack.tree, given)]
    return _Load(
        records=_likely_records(public.product, pack),
        answers=sum(answers.sum() for answers, _ in by_level),
        nmf_bytes=sum(size.sum() for _, size in by_level),
        given=given[0],
    )


def _likely_records(product: Product, pack: Pack) -> float:
    """Take a pack's records from the given release, or else guess them from its units or its blocks."""
    if agreement_of(product).repeats_counts:
        return float(pack.given.sum())
    if product.units is None:
        return _RECORDS_IN_BLOCK * len(pack.units)
    return float(pack.units.sum()) * (_RECORDS_IN_UNIT if product.units.holds else 1)


def _measured(product: Product, geounits: Geounits, given: Histograms) -> tuple[Floats, Floats]:
    """Count each geounit's answers, and the bytes that they take in the NMF."""
    answers, size = np.zeros((2, len(geounits)))
    for rows, noises in geounits.by_noise(product.budget):
        for query, noise in zip(product.queries, noises):
            if noise is not None:
                own = agreement_of(product).most_answers_to(query, given[rows])
                answers[rows] += own
                # A value is kept as its difference from the last, in as many bits as the widest of a few dozen needs.
                size[rows] += own * (3.5 + math.log2(1 + variance(noise)) / 2) / 8
    return answers, size


def _counts_bytes(product: Product, records: float, blocks: int) -> float:
    """Guess the size of the MDF, the microdata and the public files. More cells make fewer records alike."""
    bits_of_cell = math.log2(product.possible_cells().sum())
    return 30 * blocks + records * 0.45 * max(bits_of_cell - 6, 1)
