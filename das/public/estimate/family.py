"""One family, from evidence to whole numbers: an L2 solve and a rounding for the totals, then for the cells."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from das.model.arrays import Floats, Ints
from das.public.estimate.descent import coordinate_descent
from das.public.estimate.general import solve_general
from das.public.estimate.problem import Constraints, Objective, fits_exact_areas
from das.public.estimate.rounding import FlowSolver, cheapest_flow, round_family


@dataclass(frozen=True)
class Solver:
    least_squares: Callable[[Objective, Constraints], tuple[Floats, bool]]  # also says if it fell back
    flow: FlowSolver


@dataclass(frozen=True)
class Totals:
    """An estimate of each child's total, with its weight."""

    values: Floats
    weights: Floats


def _native_least_squares(objective: Objective, constraints: Constraints) -> tuple[Floats, bool]:
    x = coordinate_descent(objective, constraints)
    if x is not None and fits_exact_areas(constraints, x):
        return x, False
    return solve_general(objective, constraints), True


NATIVE = Solver(_native_least_squares, cheapest_flow)


def solve_family(
    solver: Solver, objective: Objective, constraints: Constraints, nesting: Ints, totals: Totals | None
) -> tuple[Ints, bool]:
    """The children's histograms, and whether the general solver was needed.

    Fixing `totals` first keeps them free of the upward pull that non-negativity has on sparse cells.
    """
    children = constraints.shape[1]
    fell_back = False
    if totals is not None and len(constraints.totals) < children:
        by_type = _by_type(constraints)
        x, fell_back = solver.least_squares(_totals_objective(totals, by_type), by_type)
        whole = round_family(x, by_type, np.zeros((0, len(x)), np.int64), solver.flow, totals_only=True).sum(0)
        constraints = replace(constraints, groups=np.arange(children), totals=whole)
    x, again = solver.least_squares(objective, constraints)
    return round_family(x, constraints, nesting, solver.flow), fell_back or again


def _by_type(constraints: Constraints) -> Constraints:
    """The same constraints with one cell for each type, which is all that totals depend on."""
    types = np.unique(constraints.types)
    parent = constraints.parent
    if len(parent):
        parent = np.bincount(constraints.types, parent)[types].astype(np.int64)
    return replace(constraints, parent=parent, types=types)


def _totals_objective(totals: Totals, constraints: Constraints) -> Objective:
    m, n = constraints.shape
    shares = constraints.parent / constraints.parent.sum() if len(constraints.parent) else np.full(m, 1 / m)
    zero = np.zeros(1, np.int64)
    return Objective(
        b=np.tile(totals.values * totals.weights, (m, 1)),
        diagonal=np.zeros((m, n)),
        guess=shares[:, None] * totals.values,
        cell_starts=np.arange(m + 1),
        marginals=np.zeros(m, np.int64),
        row_starts=np.arange(2),
        columns=zero,
        entries=zero,
        coefficients=totals.weights.reshape(1, n).copy(),
    )
