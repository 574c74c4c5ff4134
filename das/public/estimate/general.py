"""A family's L2 problem as a standard sparse quadratic programme, for solvers that know nothing of its structure."""

from dataclasses import dataclass

import clarabel
import numpy as np
from scipy import sparse

from das.errors import DasError
from das.model.arrays import Bools, Floats, Ints
from das.public.estimate.problem import Constraints, Objective


@dataclass(frozen=True)
class Programme:
    """Minimise v'Pv/2 + q'v, with `lower` <= Av <= `upper` and `least` <= v <= `most`. The open entries of x lead v."""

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
        x = np.zeros(self.open_entries.shape)
        x[self.open_entries] = np.maximum((v + self.origin)[: self.open_entries.sum()], 0)
        return x


def programme(objective: Objective, constraints: Constraints, lift: bool = True) -> Programme:
    """With `lift`, marginals are variables too, which keeps P sparse. That needs M to be plainly convex."""
    c, (_, n) = constraints, constraints.shape
    open_entries = c.open_entries()
    cell, child = np.nonzero(open_entries)
    sums, mixing = _marginal_matrices(objective, open_entries)
    lift = lift and len(objective.columns) == len(objective.row_starts) - 1 and (mixing.data >= 0).all()
    own = sparse.diags_array(objective.diagonal[open_entries])
    blocks = [own, mixing] if lift else [own + sums.T @ mixing @ sums]
    lifted, types = sums.shape[0] if lift else 0, len(c.lower)
    first_area = len(cell) + lifted
    size = first_area + c.exact_areas.lower.size

    def summing(group: Ints, groups: int, start: int = 0) -> sparse.csr_array:
        return sparse.csr_array((np.ones(len(group)), (group, start + np.arange(len(group)))), shape=(groups, size))

    by_type = summing(c.types[cell] * n + child, types * n)
    available = np.bincount(c.types, c.parent, types)[:, None] if len(c.parent) else np.inf
    upper = np.where((c.upper < available) | (c.upper == c.lower), c.upper, np.inf).ravel()
    lower = np.where(c.lower > 0, c.lower, -np.inf).ravel()
    binding = np.flatnonzero((np.isfinite(lower) | np.isfinite(upper)) & (np.diff(by_type.indptr) > 0))
    rows = [(by_type[binding], lower[binding], upper[binding])]
    if len(c.parent):
        rows.append((summing(cell, len(c.parent)), c.parent, c.parent))
    if len(c.totals):
        rows.append((summing(c.groups[child], len(c.totals)), c.totals, c.totals))
    if lifted:
        link = sparse.hstack([sums, -sparse.eye_array(lifted, size - len(cell))], format="csr")
        rows.append((link, np.zeros(lifted), np.zeros(lifted)))
    if len(c.exact_areas.owners):
        area, kind = np.divmod(np.arange(c.exact_areas.lower.size), types)
        slots = kind * n + c.exact_areas.owners[area]
        divided = (by_type - summing(slots, types * n, first_area))[np.unique(slots)]
        rows.append((divided, np.zeros(divided.shape[0]), np.zeros(divided.shape[0])))
        rows.append((summing(area, len(c.exact_areas.totals), first_area), c.exact_areas.totals, c.exact_areas.totals))

    start = np.maximum(objective.guess[open_entries], 0)
    origin = np.concatenate([start, (sums @ start)[:lifted], c.exact_areas.lower.ravel()])
    P = sparse.block_diag([*blocks, sparse.csc_array((size - first_area,) * 2)], format="csc")
    q = np.concatenate([-objective.b[open_entries], np.zeros(size - len(cell))])
    # The gradient at the origin is taken in x alone, where its large terms cancel.
    q[: len(cell)] += own @ start + sums.T @ (mixing @ (sums @ start))
    scale = 1 / max(P.diagonal().max(), 1e-300)
    A = sparse.vstack([row[0] for row in rows], format="csr")
    low, high = (np.concatenate([row[side] for row in rows]) - A @ origin for side in (1, 2))
    least = np.concatenate([np.zeros(len(cell)), np.full(lifted, -np.inf), c.exact_areas.lower.ravel()]) - origin
    most = np.concatenate([np.full(first_area, np.inf), c.exact_areas.upper.ravel()]) - origin
    return Programme(P * scale, q * scale, A, low, high, least, most, open_entries, origin)


def _marginal_matrices(objective: Objective, open_entries: Bools) -> tuple[sparse.csr_array, sparse.csr_array]:
    """A and M for all the children at once, without the marginals that hold no open entry."""
    m, n = open_entries.shape
    rows = len(objective.row_starts) - 1
    member = sparse.csr_array(
        (np.ones(len(objective.marginals)), objective.marginals, objective.cell_starts), (m, rows)
    )
    sums = sparse.kron(member.T, sparse.eye_array(n), format="csr")[:, np.flatnonzero(open_entries)]
    row = np.repeat(np.arange(rows), np.diff(objective.row_starts))
    at = tuple((index[:, None] * n + np.arange(n)).ravel() for index in (row, objective.columns))
    mixing = sparse.csr_array((objective.coefficients[objective.entries].ravel(), at), shape=(rows * n, rows * n))
    used = np.flatnonzero(np.diff(sums.indptr))
    return sums[used], mixing[used][:, used]


def clarabel_arguments(problem: Programme, tolerance: float) -> tuple:
    everything = sparse.vstack([problem.A, sparse.eye_array(len(problem.q))], format="csr")
    lower = np.concatenate([problem.lower, problem.least])
    upper = np.concatenate([problem.upper, problem.most])
    fixed = lower == upper
    below, above = ~fixed & np.isfinite(upper), ~fixed & np.isfinite(lower)
    A = sparse.vstack([everything[fixed], everything[below], -everything[above]], format="csc")
    b = np.concatenate([upper[fixed], upper[below], -lower[above]])
    cones = [clarabel.ZeroConeT(int(fixed.sum())), clarabel.NonnegativeConeT(int(below.sum() + above.sum()))]
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads = False, 1
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = tolerance
    settings.tol_infeas_abs = settings.tol_infeas_rel = 1e-15  # families are feasible: never conclude otherwise
    return sparse.triu(problem.P, format="csc"), problem.q, A, b, cones, settings


def solve_general(objective: Objective, constraints: Constraints) -> Floats:
    problem = programme(objective, constraints)
    for tolerance in (1e-10, 1e-7):
        result = clarabel.DefaultSolver(*clarabel_arguments(problem, tolerance)).solve()
        if result.status in (clarabel.SolverStatus.Solved, clarabel.SolverStatus.AlmostSolved):
            return problem.solution(np.array(result.x))
    raise DasError(
        f"Clarabel could not solve a family ({result.status}). The measurements are kept: run `das estimate` on "
        "them with another estimator or solver, and report this as a bug."
    )
