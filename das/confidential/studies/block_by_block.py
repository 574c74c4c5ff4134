"""The baseline without a hierarchy: the whole budget at the lowest level, and each block solved alone."""

import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from das.confidential.measure.truth import TrueCounts
from das.confidential.noise.mechanism import measure
from das.confidential.noise.stream import RunKey
from das.confidential.studies.subjects import Written, finish_baseline, write_blocks
from das.confidential.studies.unrelated import unrelated_geounits
from das.engine.tasks import Engine
from das.errors import BadInput
from das.files.folder import Folder
from das.model.accounting import headline
from das.model.agreement import agreement_of
from das.model.arrays import Histograms, Ints, distinct_rows, histograms
from das.model.bounds import Bounds, block_bounds, no_exact_areas
from das.model.budget import variance
from das.model.neighbours import unit_of
from das.model.plan import Plan
from das.model.product import Product
from das.public.estimate.family import NATIVE, solve_family
from das.public.estimate.level import cells_of
from das.public.estimate.measurements import LEAST_VARIANCE, Measurements, own_objective
from das.public.estimate.problem import Constraints

MAX_CELLS = 50_000
_ENTRIES_AT_A_TIME = 8000  # unrelated blocks are solved side by side, which saves calls
_NONE = np.zeros(0, np.int64)


def check_size(product: Product) -> None:
    """Fail unless this baseline can serve the product."""
    if agreement_of(product).repeats_counts:
        raise BadInput(f"block_by_block cannot keep {product.name}'s agreement with an earlier release. Use swap.")
    if product.schema.size > MAX_CELLS:
        raise BadInput(
            f"block_by_block would solve all {product.schema.size:,} cells of every block, and the limit is "
            f"{MAX_CELLS:,}. Use swap, or a smaller product."
        )


def block_by_block(engine: Engine, truth: TrueCounts, plan: Plan, output: Folder, seed: int | None) -> dict[str, Any]:
    """Measure and solve each block alone, and write the result. Returns its `baseline.json`."""
    budget = plan.product.budget
    all_on_blocks = replace(budget, level_shares=(Fraction(1),), query_shares=budget.query_shares[-1:], tribal=None)
    product = replace(plan.product, budget=all_on_blocks, skips_impossible=False)
    task = partial(_protect_pack, truth, product, output, seed)
    pieces = engine.map("Measuring and solving each block", task, truth.public.pack_numbers())
    description = f"each block alone, at {headline(budget, unit_of(plan.product))}"
    return finish_baseline(output, plan, pieces, method="block_by_block", description=description)


def _protect_pack(truth: TrueCounts, product: Product, output: Folder, seed: int | None, number: int) -> Written:
    pack = truth.of_pack(number)
    # Nothing here is published, so a retried task may draw again.
    key = RunKey.fresh() if seed is None else RunKey.for_testing(seed)
    measured = _measure_blocks(key, product, number, pack.counts)
    exact_totals = None
    if product.exact_level == product.hierarchy.lowest:
        exact_totals = pack.counts.sum(axis=1)
    counts = _solve_blocks(product, measured, pack.units, exact_totals)
    return write_blocks(output, product, number, pack.geoids, counts, pack.units)


def _measure_blocks(key: RunKey, product: Product, pack: int, truth: Histograms) -> Measurements:
    """Answer every query with noise in each of a pack's blocks."""
    blocks = np.arange(truth.shape[0])
    geounits = unrelated_geounits(level=0, ordinals=(pack << 32) + blocks)  # so that no two packs share an address
    shape = (len(blocks), len(product.queries))
    offsets, weights = np.zeros(shape, np.int64), np.zeros(shape)
    names = [query.name for query in product.queries]
    pieces: list[Ints] = []
    start = 0
    for answers in measure(key, product, geounits, truth):
        query = names.index(answers.query)
        offsets[:, query] = start + blocks * answers.values.shape[1]
        weights[:, query] = 1 / max(variance(answers.noise), LEAST_VARIANCE)
        pieces.append(answers.values.ravel())
        start += answers.values.size
    values = np.concatenate(pieces)
    values.flags.writeable = False  # as a release's are, so that the kernels are compiled for one type
    return Measurements(values, offsets, weights)


def _solve_blocks(product: Product, measured: Measurements, units: Ints, exact_totals: Ints | None) -> Histograms:
    """Find the whole counts that are nearest each block's own answers, within its bounds."""
    bounds = block_bounds(product, units)
    blocks, cells, counts = [_NONE], [_NONE], [_NONE]
    for rows, open_cells in _batches(product, bounds):
        totals = None if exact_totals is None else exact_totals[rows]
        constraints = _constraints(product, bounds, rows, open_cells, totals)
        own = Measurements(measured.values, measured.offsets[rows], measured.weights[rows])
        solved = _solve_batch(product, own, constraints, open_cells)
        cell, block = np.nonzero(solved)
        blocks.append(rows[block])
        cells.append(open_cells[cell])
        counts.append(solved[cell, block])
    shape = (len(units), product.schema.size)
    return histograms(np.concatenate(blocks), np.concatenate(cells), np.concatenate(counts), shape)


def _batches(product: Product, bounds: Bounds) -> Iterator[tuple[Ints, Ints]]:
    """Yield batches of blocks that can hold the same types, each with the cells that their records can be in."""
    types, possible = cells_of(product).types, product.possible_cells()
    open_types = bounds.upper > 0
    firsts, pattern_of = distinct_rows(open_types)
    for pattern, first in enumerate(firsts):
        alike = np.flatnonzero(pattern_of == pattern)
        open_cells = np.flatnonzero(possible & open_types[first][types])
        if not len(open_cells):
            continue
        batches = math.ceil(len(alike) * len(open_cells) / _ENTRIES_AT_A_TIME)
        for rows in np.array_split(alike, min(batches, len(alike))):
            yield rows, open_cells


def _constraints(product: Product, bounds: Bounds, rows: Ints, open_cells: Ints, totals: Ints | None) -> Constraints:
    """Pose some blocks as a family that has no parent, so that nothing ties one of them to another."""
    return Constraints(
        parent=_NONE,
        types=cells_of(product).types[open_cells],
        lower=np.array(bounds.lower[rows].T, order="C"),
        upper=np.array(bounds.upper[rows].T, order="C"),
        groups=_NONE if totals is None else np.arange(len(rows)),
        totals=_NONE if totals is None else totals,
        exact_areas=no_exact_areas(product.types.size),
    )


def _solve_batch(product: Product, measured: Measurements, constraints: Constraints, open_cells: Ints) -> Ints:
    """Give some blocks' counts, by open cell and then block."""
    cells = cells_of(product)
    objective, _ = own_objective(measured, cells.answers, cells.sizes, open_cells)
    nesting = cells.nesting.take(open_cells, axis=1).astype(np.int64)
    counts, _ = solve_family(NATIVE, objective, constraints, nesting, totals=None)
    return counts
