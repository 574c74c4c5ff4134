"""The evidence of GLS: a family is solved against each child's estimate from its whole subtree."""

import numpy as np

from das.model.arrays import Floats, Ints
from das.model.kernels import kernel
from das.public.estimate.basis import Basis
from das.public.estimate.family import Totals
from das.public.estimate.gls import Estimates, diagonal
from das.public.estimate.level import Evidence
from das.public.estimate.problem import Constraints, Objective


def subtree_evidence(basis: Basis, level: int, estimates: Estimates) -> Evidence:
    product, (dense_of, free_of) = basis.product, basis.places
    totals_first = level in product.totals_first and level >= product.exact_level
    variances = np.maximum(estimates.total_variances(), 1e-12)
    precision = _precision(estimates, level < product.exact_level)
    if totals_first:
        # Once a child's total is fixed, weight on it changes nothing but how slowly the solver converges.
        outer = estimates.open_cells[:, :, None] & estimates.open_cells[:, None, :]
        precision[:, 0] -= outer * (0.9 * basis.shape[1] / variances)[:, None, None]
    b, coefficients = basis.apply(precision, estimates.mean), basis.by_subset(precision)

    def evidence(rows: slice, present: Ints, constraints: Constraints) -> tuple[Objective, Totals | None]:
        mean, dense, free = estimates.mean[rows], dense_of[present], free_of[present]
        objective = Objective(*_objective(b[rows], mean, coefficients[rows], dense, free, basis.margin_keys))
        return objective, Totals(mean.sum((1, 2)), 1 / variances[rows]) if totals_first else None

    return evidence


def _precision(estimates: Estimates, has_exact_sums: bool) -> Floats:
    """What is known exactly is also held by the family's constraints, so any moderate weight on it will do."""
    covariance = estimates.covariance
    if not has_exact_sums:
        return np.linalg.inv(covariance + diagonal(~estimates.open_cells))
    values, vectors = np.linalg.eigh(covariance)
    largest = np.maximum(values.max((1, 2), keepdims=True), 1e-6)
    return vectors / np.where(values > 1e-10 * largest, values, largest)[:, :, None, :] @ vectors.swapaxes(2, 3)


@kernel()
def _objective(b: Floats, mean: Floats, by_subset: Floats, dense: Ints, free: Ints, margin_keys: Ints) -> tuple:
    """A marginal is a subset, a key and a dense cell. M links the marginals that differ only in the dense cell."""
    n, subsets, size, _ = by_subset.shape
    m, keys = len(dense), margin_keys.shape[1]
    codes = np.empty((m, subsets), np.int64)
    own_b, guess = np.empty((m, n)), np.empty((m, n))
    for j in range(m):
        for t in range(subsets):
            codes[j, t] = (t * keys + margin_keys[t, free[j]]) * size + dense[j]
        for i in range(n):
            own_b[j, i], guess[j, i] = b[i, dense[j], free[j]], mean[i, dense[j], free[j]]
    rows = np.unique(codes)
    firsts = np.searchsorted(rows, rows - rows % size)
    ends = np.searchsorted(rows, rows - rows % size + size)
    row_starts = np.zeros(len(rows) + 1, np.int64)
    row_starts[1:] = np.cumsum(ends - firsts)
    columns = np.empty(row_starts[-1], np.int64)
    entries = np.empty(row_starts[-1], np.int64)
    numbered, count = np.full((subsets, size, size), -1), 0
    coefficients = np.empty((min(len(entries), numbered.size), n))
    for r in range(len(rows)):
        t, d = rows[r] // (keys * size), rows[r] % size
        for other in range(firsts[r], ends[r]):
            e = rows[other] % size
            if numbered[t, d, e] < 0:
                for i in range(n):
                    coefficients[count, i] = by_subset[i, t, d, e]
                numbered[t, d, e], count = count, count + 1
            columns[row_starts[r] + other - firsts[r]] = other
            entries[row_starts[r] + other - firsts[r]] = numbered[t, d, e]
    marginals = np.searchsorted(rows, codes.ravel())
    cell_starts = np.arange(m + 1) * subsets
    return own_b, np.zeros((m, n)), guess, cell_starts, marginals, row_starts, columns, entries, coefficients[:count]
