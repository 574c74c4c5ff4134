"""A family's L2 problem as a standard sparse quadratic programme, for solvers that know nothing of its structure."""

from dataclasses import dataclass
from typing import NamedTuple

import clarabel
import numpy as np
from scipy import sparse

from das.errors import DasError
from das.model.arrays import Bools, Floats, Ints
from das.public.estimate.problem import Constraints, Objective


@dataclass(frozen=True)
class Programme:
    """A quadratic programme: minimise v'Pv/2 + q'v, with `lower` <= Av <= `upper` and `least` <= v <= `most`.

    The variables v are the open entries of x, then any marginals, then each exact area's count of each type.
    """

    P: sparse.csc_array
    q: Floats
    A: sparse.csr_array
    lower: Floats
    upper: Floats
    least: Floats
    most: Floats
    open_entries: Bools
    origin: Floats  # v is measured from here, so that counts in the millions do not swamp the tolerances

    def solution(self, v: Floats) -> Floats:
        """Turn a solver's v into the family's x."""
        x = np.zeros(self.open_entries.shape)
        x[self.open_entries] = np.maximum((v + self.origin)[: self.open_entries.sum()], 0)
        return x


class _Rows(NamedTuple):
    """Some constraints: `lower` <= Av <= `upper`."""

    A: sparse.csr_array
    lower: Floats
    upper: Floats


def programme(objective: Objective, constraints: Constraints, lift: bool = True) -> Programme:
    """Write out a family's L2 problem as a quadratic programme.

    With `lift`, marginals are variables too, which keeps P sparse. That is done only where M is plainly convex.
    """
    areas, open_entries = constraints.exact_areas, constraints.open_entries()
    sums, mixing = _marginal_matrices(objective, open_entries)
    own = sparse.diags_array(objective.diagonal[open_entries])
    is_diagonal = len(objective.columns) == len(objective.row_starts) - 1
    if lift and is_diagonal and (mixing.data >= 0).all():
        blocks, lifted = [own, mixing], sums.shape[0]
    else:
        blocks, lifted = [own + sums.T @ mixing @ sums], 0
    entries = np.count_nonzero(open_entries)
    first_area = entries + lifted
    size = first_area + areas.lower.size

    start = np.maximum(objective.guess[open_entries], 0)
    origin = np.concatenate([start, (sums @ start)[:lifted], areas.lower.ravel()])
    no_cost = sparse.csc_array((areas.lower.size, areas.lower.size))
    P = sparse.block_diag([*blocks, no_cost], format="csc")
    q = np.concatenate([-objective.b[open_entries], np.zeros(size - entries)])
    # The gradient at the origin is taken in x alone, where its large terms cancel.
    q[:entries] += own @ start + sums.T @ (mixing @ (sums @ start))
    scale = 1 / max(P.diagonal().max(), 1e-300)

    rows = _constraint_rows(constraints, open_entries, sums, lifted)
    A = sparse.vstack([each.A for each in rows], format="csr")
    at_origin = A @ origin
    return Programme(
        P=P * scale,
        q=q * scale,
        A=A,
        lower=np.concatenate([each.lower for each in rows]) - at_origin,
        upper=np.concatenate([each.upper for each in rows]) - at_origin,
        least=np.concatenate([np.zeros(entries), np.full(lifted, -np.inf), areas.lower.ravel()]) - origin,
        most=np.concatenate([np.full(first_area, np.inf), areas.upper.ravel()]) - origin,
        open_entries=open_entries,
        origin=origin,
    )


def _constraint_rows(c: Constraints, open_entries: Bools, sums: sparse.csr_array, lifted: int) -> list[_Rows]:
    """Write out the constraints over v, in which `lifted` marginals follow the open entries."""
    areas = c.exact_areas
    types, children = c.lower.shape
    cell, child = np.nonzero(open_entries)
    first_area = len(cell) + lifted
    size = first_area + areas.lower.size

    def summing(group: Ints, groups: int, start: int = 0) -> sparse.csr_array:
        """Give a row for each group, which adds up its members among the variables from `start`."""
        return sparse.csr_array((np.ones(len(group)), (group, start + np.arange(len(group)))), shape=(groups, size))

    by_type = summing(c.types[cell] * children + child, types * children)
    rows = [_binding_bounds(c, by_type)]
    if len(c.parent):
        rows.append(_Rows(summing(cell, len(c.parent)), lower=c.parent, upper=c.parent))
    if len(c.totals):
        rows.append(_Rows(summing(c.groups[child], len(c.totals)), lower=c.totals, upper=c.totals))
    if lifted:  # each marginal is the sum of its entries
        rows.append(_equal_to_zero(sparse.hstack([sums, -sparse.eye_array(lifted, size - len(cell))], format="csr")))
    if len(areas.owners):  # a child's sum of a type is divided among its exact areas, each of which has its total
        area, type_ = np.divmod(np.arange(areas.lower.size), types)
        slots = type_ * children + areas.owners[area]
        undivided = by_type - summing(slots, types * children, start=first_area)
        rows.append(_equal_to_zero(undivided[np.unique(slots)]))
        rows.append(_Rows(summing(area, len(areas.totals), start=first_area), lower=areas.totals, upper=areas.totals))
    return rows


def _binding_bounds(c: Constraints, by_type: sparse.csr_array) -> _Rows:
    """Keep those bounds on the children's sums by type that do not follow from the other constraints."""
    available: Floats | float = np.inf
    if len(c.parent):
        available = np.bincount(c.types, c.parent, len(c.lower))[:, None]
    upper = np.where((c.upper < available) | (c.upper == c.lower), c.upper, np.inf).ravel()
    lower = np.where(c.lower > 0, c.lower, -np.inf).ravel()
    has_entries = np.diff(by_type.indptr) > 0
    binding = np.flatnonzero((np.isfinite(lower) | np.isfinite(upper)) & has_entries)
    return _Rows(by_type[binding], lower[binding], upper[binding])


def _equal_to_zero(A: sparse.csr_array) -> _Rows:
    return _Rows(A, lower=np.zeros(A.shape[0]), upper=np.zeros(A.shape[0]))


def _marginal_matrices(objective: Objective, open_entries: Bools) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Build the objective's A and M for all the children at once, less the marginals with no open entry."""
    m, n = open_entries.shape
    rows = len(objective.row_starts) - 1
    member = sparse.csr_array(
        (np.ones(len(objective.marginals)), objective.marginals, objective.cell_starts), (m, rows)
    )
    sums = sparse.kron(member.T, sparse.eye_array(n), format="csr")[:, np.flatnonzero(open_entries)]
    row = np.repeat(np.arange(rows), np.diff(objective.row_starts))
    at_rows = (row[:, None] * n + np.arange(n)).ravel()
    at_columns = (objective.columns[:, None] * n + np.arange(n)).ravel()
    values = objective.coefficients[objective.entries].ravel()
    mixing = sparse.csr_array((values, (at_rows, at_columns)), shape=(rows * n, rows * n))
    used = np.flatnonzero(np.diff(sums.indptr))
    return sums[used], mixing[used][:, used]


def clarabel_arguments(problem: Programme, tolerance: float) -> tuple:
    """Give the arguments of Clarabel's solver, which takes equalities and then upper limits."""
    everything = sparse.vstack([problem.A, sparse.eye_array(len(problem.q))], format="csr")
    lower = np.concatenate([problem.lower, problem.least])
    upper = np.concatenate([problem.upper, problem.most])
    fixed = lower == upper
    below = ~fixed & np.isfinite(upper)
    above = ~fixed & np.isfinite(lower)
    A = sparse.vstack([everything[fixed], everything[below], -everything[above]], format="csc")
    b = np.concatenate([upper[fixed], upper[below], -lower[above]])
    cones = [clarabel.ZeroConeT(int(fixed.sum())), clarabel.NonnegativeConeT(int(below.sum() + above.sum()))]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.max_threads = 1
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = tolerance
    settings.tol_infeas_abs = settings.tol_infeas_rel = 1e-15  # families are feasible: never conclude otherwise
    return sparse.triu(problem.P, format="csc"), problem.q, A, b, cones, settings


def solve_general(objective: Objective, constraints: Constraints) -> Floats:
    """Solve a family's L2 problem with Clarabel, with a looser tolerance if the tight one fails."""
    problem = programme(objective, constraints)
    for tolerance in (1e-10, 1e-7):
        result = clarabel.DefaultSolver(*clarabel_arguments(problem, tolerance)).solve()
        if result.status in (clarabel.SolverStatus.Solved, clarabel.SolverStatus.AlmostSolved):
            return problem.solution(np.array(result.x))
    raise DasError(
        f"Clarabel could not solve a family ({result.status}). The measurements are kept: run `das estimate` on "
        "them with another estimator or solver, and report this as a bug."
    )
