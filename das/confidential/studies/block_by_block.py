"""The baseline without a hierarchy: the whole budget at the lowest level, and each block solved alone."""

from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from das.confidential.measure.truth import TrueCounts
from das.confidential.noise.mechanism import measure
from das.confidential.noise.stream import RunKey
from das.confidential.studies.subjects import Written, finish_baseline, write_part
from das.engine.tasks import Engine
from das.errors import BadInput
from das.files.folder import Folder
from das.model.accounting import headline
from das.model.agreement import agreement_of
from das.model.arrays import Histograms, Ints, distinct_rows, histograms
from das.model.bounds import block_bounds, no_exact_areas
from das.model.budget import variance
from das.model.neighbours import unit_of
from das.model.plan import Plan
from das.model.product import Product
from das.model.tree import Geounits
from das.public.estimate.family import NATIVE, solve_family
from das.public.estimate.level import cells_of
from das.public.estimate.measurements import LEAST_VARIANCE, Measurements, own_objective
from das.public.estimate.problem import Constraints

MAX_CELLS = 50_000
_ENTRIES_AT_A_TIME = 8000  # unrelated blocks are solved side by side, which saves calls
_NONE = np.zeros(0, np.int64)


def check_size(product: Product) -> None:
    if agreement_of(product).repeats_counts:
        raise BadInput(f"block_by_block cannot keep {product.name}'s agreement with an earlier release. Use swap.")
    if product.schema.size > MAX_CELLS:
        raise BadInput(
            f"block_by_block would solve all {product.schema.size:,} cells of every block, and the limit is "
            f"{MAX_CELLS:,}. Use swap, or a smaller product."
        )


def block_by_block(engine: Engine, truth: TrueCounts, plan: Plan, output: Folder, seed: int | None) -> dict[str, Any]:
    budget = plan.product.budget
    flat = replace(
        plan.product, budget=replace(budget, level_shares=(Fraction(1),), query_shares=budget.query_shares[-1:])
    )
    parts = engine.map(
        "Measuring and solving each block", partial(_pack, truth, flat, output, seed), truth.public.pack_numbers()
    )
    return finish_baseline(
        output, plan, "block_by_block", f"each block alone, at {headline(budget, unit_of(plan.product))}", parts
    )


def _pack(truth: TrueCounts, product: Product, output: Folder, seed: int | None, number: int) -> Written:
    pack = truth.of_pack(number)
    # Nothing here is published, so a retried task may draw again.
    measured = _measured(RunKey.fresh() if seed is None else RunKey.for_testing(seed), product, number, pack.counts)
    is_exact = product.exact_level == product.hierarchy.lowest
    counts = _solved(product, measured, pack.units, pack.counts.sum(axis=1) if is_exact else _NONE)
    return write_part(output, product, number, pack.geoids, counts, pack.units)


def _measured(key: RunKey, product: Product, pack: int, truth: Histograms) -> Measurements:
    blocks = np.arange(truth.shape[0])
    geounits = Geounits(0, blocks, blocks, blocks, (pack << 32) + blocks, np.ones_like(blocks), blocks, blocks)
    shape = (len(blocks), len(product.queries))
    names = [query.name for query in product.queries]
    values = list[Ints]()
    offsets, weights = np.zeros(shape, np.int64), np.zeros(shape)
    for answers in measure(key, product, geounits, truth):
        offsets[:, names.index(answers.query)] = sum(map(len, values)) + blocks * answers.values.shape[1]
        weights[:, names.index(answers.query)] = 1 / max(variance(answers.noise), LEAST_VARIANCE)
        values.append(answers.values.ravel())
    joined = np.concatenate(values)
    joined.flags.writeable = False
    return Measurements(joined, offsets, weights)


def _solved(product: Product, measured: Measurements, units: Ints, totals: Ints) -> Histograms:
    cells = cells_of(product)
    bounds = block_bounds(product, units)
    possible = product.possible_cells()
    first, kind = distinct_rows(bounds.upper > 0)
    entries = [(_NONE, _NONE, _NONE)]
    for number, is_open in enumerate(bounds.upper[first] > 0):
        alike = np.flatnonzero(kind == number)
        present = np.flatnonzero(possible & is_open[cells.types])
        batches = min(len(alike), -(-len(alike) * len(present) // _ENTRIES_AT_A_TIME))
        for rows in np.array_split(alike, batches) if batches else []:
            lower, upper = (np.array(side[rows].T, order="C") for side in (bounds.lower, bounds.upper))
            groups, exact = (np.arange(len(rows)), totals[rows]) if len(totals) else (_NONE, _NONE)
            constraints = Constraints(
                _NONE, cells.types[present], lower, upper, groups, exact, no_exact_areas(len(lower))
            )
            own = Measurements(measured.values, measured.offsets[rows], measured.weights[rows])
            objective = own_objective(own, cells.answers, cells.sizes, present)
            whole = solve_family(NATIVE, objective, constraints, cells.nesting.take(present, 1).astype(np.int64), None)[
                0
            ]
            cell, block = np.nonzero(whole)
            entries.append((rows[block], present[cell], whole[cell, block]))
    block, cell, count = (np.concatenate(part) for part in zip(*entries))
    return histograms(block, cell, count, (len(units), product.schema.size))
