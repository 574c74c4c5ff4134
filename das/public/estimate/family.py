"""One family, from evidence to whole numbers: an L2 solve and a rounding for the totals, then for the cells."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from das.model.arrays import Floats, Ints
from das.public.estimate.descent import coordinate_descent
from das.public.estimate.exchanges import exchange, exchange_alone
from das.public.estimate.general import solve_general
from das.public.estimate.problem import Constraints, Objective, Weighted, fits_exact_areas
from das.public.estimate.rounding import FlowSolver, cheapest_flow, round_family


@dataclass(frozen=True)
class Solver:
    """A way of solving a family's two problems: least squares, and the flow that rounds its solution."""

    least_squares: Callable[[Objective, Constraints], tuple[Floats, bool]]  # also says if it fell back
    flow: FlowSolver


def _native_least_squares(objective: Objective, constraints: Constraints) -> tuple[Floats, bool]:
    """Solve by coordinate descent, or by the general solver where that fails. Also says if it fell back."""
    x = coordinate_descent(objective, constraints)
    if x is not None and fits_exact_areas(constraints, x):
        return x, False
    return solve_general(objective, constraints), True


NATIVE = Solver(_native_least_squares, cheapest_flow)


def solve_family(
    solver: Solver,
    objective: Objective,
    constraints: Constraints,
    nesting: Ints,
    totals: Weighted | None,
    tables: Ints | None = None,
) -> tuple[Ints, bool]:
    """Find the children's histograms. Also says whether the general solver was needed.

    Fixing `totals` first keeps them free of the upward pull that non-negativity has on sparse cells. With `tables`,
    which give each cell's answer by table, rounding keeps those near too.
    """
    children = constraints.shape[1]
    totals_fell_back = False
    if totals is not None and len(constraints.totals) < children:
        whole_totals, totals_fell_back = _solve_totals(solver, totals, _by_type(constraints))
        constraints = replace(constraints, groups=np.arange(children), totals=whole_totals)
    x, cells_fell_back = solver.least_squares(objective, constraints)
    whole = round_family(x, constraints, nesting, solver.flow)
    if tables is not None and len(constraints.parent):
        exchange(whole, x, constraints.types, tables)
    elif tables is not None:
        exchange_alone(whole, x, constraints.types, tables)
    return whole, totals_fell_back or cells_fell_back


def _solve_totals(solver: Solver, totals: Weighted, by_type: Constraints) -> tuple[Ints, bool]:
    """Find a whole total for each child. Also says whether the general solver was needed."""
    x, fell_back = solver.least_squares(_totals_objective(totals, by_type), by_type)
    no_nesting = np.zeros((0, len(x)), np.int64)
    return round_family(x, by_type, no_nesting, solver.flow, totals_only=True).sum(0), fell_back


def _by_type(constraints: Constraints) -> Constraints:
    """Restate the constraints with one cell for each type, which is all that totals depend on."""
    types = np.unique(constraints.types)
    parent = constraints.parent
    if len(parent):
        parent = np.bincount(constraints.types, parent)[types].astype(np.int64)
    return replace(constraints, parent=parent, types=types)


def _totals_objective(totals: Weighted, constraints: Constraints) -> Objective:
    """Build the objective that weighs only each child's total, as one marginal that every cell counts in."""
    m, n = constraints.shape
    shares = np.full(m, 1 / m)  # of a total, in each cell: even at the root, and otherwise as the parent has them
    if len(constraints.parent):
        shares = constraints.parent / constraints.parent.sum()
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
