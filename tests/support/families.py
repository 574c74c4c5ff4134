"""Seeded random families, and dense statements of their problems that share no code with the solvers."""

import itertools
from dataclasses import dataclass

import numpy as np
import piqp
from scipy import optimize

from das.model.bounds import ExactAreas, no_exact_areas
from das.public.estimate.measurements import Measurements, own_objective
from das.public.estimate.problem import Constraints, Objective

NONE = np.zeros(0, np.int64)


@dataclass
class Family:
    objective: Objective
    constraints: Constraints
    nesting: np.ndarray
    H: np.ndarray  # by child
    b: np.ndarray


def random_family(seed, max_children=7, with_areas=False):
    """Feasible by construction: every constraint is drawn around one true table."""
    rng = np.random.default_rng(seed)
    shape = (5 if with_areas else rng.integers(1, 4), rng.integers(1, 3), rng.integers(1, 4))
    is_root = rng.random() < 0.15
    n = 1 if is_root else rng.integers(2, max_children + 1)
    grid = np.indices(shape).reshape(3, -1)
    answers = np.stack([grid[0] * 0, grid[0], grid[2], grid[1] * shape[2] + grid[2], np.arange(grid.shape[1])])
    sizes = answers.max(1) + 1
    areas_each = 3
    pieces = rng.poisson(rng.choice([0.3, 2, 30]) * rng.gamma(0.7, size=(n, areas_each, grid.shape[1])))
    pieces *= (rng.random((n, areas_each, shape[0])) < 0.6)[:, :, grid[0]]
    pieces[0, 0, 0] += 1
    truth = pieces.sum(1)
    deviations = rng.choice([0.5, 3, 30, 400]) * rng.uniform(0.5, 3, (n, len(sizes)))
    Q = [np.eye(size)[answer].T for answer, size in zip(answers, sizes)]
    y = [[np.rint(q @ t + rng.normal(0, d, len(q))) for q, d in zip(Q, row)] for t, row in zip(truth, deviations)]
    offsets = np.cumsum([0, *np.tile(sizes, n)])[:-1].reshape(n, -1)
    values = np.concatenate(list(itertools.chain(*y))).astype(np.int32)
    values.flags.writeable = False  # as those read from Parquet are, or Numba would compile the kernel again
    measured = Measurements(values, offsets, deviations**-2.0)

    by_type = pieces @ Q[1].T.astype(int)
    lower = np.maximum(by_type - rng.choice([0, 1, 5, 10**6], by_type.shape), 0)
    upper = (by_type + rng.choice([0, 2, 10**5], by_type.shape)) * (by_type > 0)
    groups = [NONE, np.arange(n), np.arange(n) // 2][1 if with_areas else rng.integers(3)]
    totals = np.bincount(groups, truth.sum(1)).astype(int) if len(groups) else NONE
    areas = no_exact_areas(shape[0])
    if with_areas:
        flat = (side.reshape(-1, shape[0]) for side in (lower, upper))
        areas = ExactAreas(np.repeat(np.arange(n), areas_each), *flat, by_type.sum(2).ravel())
    cells = np.arange(grid.shape[1]) if is_root else np.flatnonzero(truth.sum(0))
    constraints = Constraints(
        NONE if is_root else truth.sum(0)[cells],
        grid[0][cells],
        lower.sum(1).T.copy(),
        upper.sum(1).T.copy(),
        groups,
        totals,
        areas,
    )
    H = np.array([sum(w * q[:, cells].T @ q[:, cells] for q, w in zip(Q, row)) for row in measured.weights])
    b = np.array([sum(w * q[:, cells].T @ v for q, w, v in zip(Q, row, ys)) for row, ys in zip(measured.weights, y)])
    objective, _ = own_objective(measured, answers.astype(np.int32), sizes, cells)
    return Family(objective, constraints, (grid[0] * shape[1] + grid[1])[None, cells].copy(), H, b)


def dense_rows(c):
    """Every constraint as (row, lower, upper) over x by child then cell. Areas appear as one row per set of types."""
    m, n = c.shape
    child, cell = np.divmod(np.arange(n * m), m)
    rows = [(cell == j, p, p) for j, p in enumerate(c.parent)]
    rows += [(c.groups[child] == g, t, t) for g, t in enumerate(c.totals)]
    for i in range(n):
        rows += [((child == i) & (c.types[cell] == k), c.lower[k, i], c.upper[k, i]) for k in range(len(c.lower))]
        mine = c.exact_areas.owners == i
        for chosen in map(np.array, itertools.product([False, True], repeat=len(c.lower))) if mine.any() else ():
            most = np.minimum(c.exact_areas.upper @ chosen, c.exact_areas.totals - c.exact_areas.lower @ ~chosen)[
                mine
            ].sum()
            rows.append(((child == i) & chosen[c.types[cell]], 0, most))
    return (np.array(part, float) for part in zip(*rows))


def violation(c, x):
    A, lower, upper = dense_rows(c)
    sums = A @ x.T.ravel()
    return max((lower - sums).max(), (sums - upper).max(), -x.min())


def l2_optimum(family):
    from scipy.linalg import block_diag

    A, lower, upper = dense_rows(family.constraints)
    scale = family.H.max()
    fixed = (lower == upper) & A.any(1)
    loose = (lower < upper) & A.any(1)
    solver = piqp.DenseSolver()
    solver.settings.eps_abs, solver.settings.eps_rel = 1e-9, 1e-12
    solver.settings.eps_duality_gap_abs, solver.settings.eps_duality_gap_rel = 1e-9, 1e-13
    P, q = block_diag(*family.H) / scale, -family.b.ravel() / scale
    upper = np.where(upper < 10**5, upper, np.inf)
    F = np.asfortranarray
    solver.setup(F(P), q, F(A[fixed]), upper[fixed], F(A[loose]), lower[loose], upper[loose], np.zeros(len(q)), None)
    assert solver.solve() == piqp.PIQP_SOLVED
    return solver.result.x.reshape(family.b.shape).T


def nested_sums(family):
    c = family.constraints
    m, n = c.shape
    partitions = [np.arange(m), *family.nesting, c.types, np.zeros(m)]
    return np.kron(np.eye(n), [partition == group for partition in partitions for group in np.unique(partition)])


def l1_distance(family, x, whole):
    return np.abs(nested_sums(family) @ (whole - x).T.ravel()).sum()


def l1_optimum(family, x):
    """By branch and bound, over tables whose every nested sum is a floor or a ceiling."""
    S = nested_sums(family)
    sums = S @ x.T.ravel()
    floors = np.floor(sums + 1e-7)
    slopes = 1 - 2 * (sums - floors)
    rules = [optimize.LinearConstraint(*dense_rows(family.constraints)), (S, floors, np.ceil(sums - 1e-7))]
    result = optimize.milp(slopes @ S, constraints=rules, integrality=1, options={"mip_rel_gap": 0})
    return l1_distance(family, x, np.rint(result.x).reshape(family.b.shape).T)
