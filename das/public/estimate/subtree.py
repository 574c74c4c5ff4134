"""The evidence of GLS: a family is solved against each child's estimate from its whole subtree."""

import numpy as np

from das.model.arrays import Floats, Ints
from das.model.kernels import kernel
from das.public.estimate.basis import Basis
from das.public.estimate.gls import Estimates, diagonal
from das.public.estimate.level import Evidence
from das.public.estimate.problem import Constraints, Fit, Objective, Weighted


def subtree_evidence(basis: Basis, level: int, estimates: Estimates) -> Evidence:
    """Give the evidence of a level's geounits: their subtree estimates, weighted by the inverse covariances."""
    product = basis.product
    dense_of, free_of = basis.places
    totals_first = level in product.totals_first and level >= product.exact_level
    variances = np.maximum(estimates.total_variances(), 1e-12)
    precision = _precision(estimates, has_exact_sums=level < product.exact_level)
    if totals_first:
        # Once a child's total is fixed, weight on it changes nothing but how slowly the solver converges.
        outer = estimates.open_cells[:, :, None] & estimates.open_cells[:, None, :]
        precision[:, 0] -= outer * (0.9 * basis.shape[1] / variances)[:, None, None]
    b = basis.apply(precision, estimates.mean)
    coefficients = basis.by_subset(precision)
    cell_variances = np.einsum("ntii->in", basis.by_subset(estimates.covariance))  # by dense cell, then geounit

    def evidence(rows: slice, present: Ints, constraints: Constraints) -> Fit:
        mean, dense, free = estimates.mean[rows], dense_of[present], free_of[present]
        objective = Objective(*_objective(b[rows], mean, coefficients[rows], dense, free, basis.margin_keys))
        entries = Weighted(values=objective.guess, weights=1 / np.maximum(cell_variances[dense, rows], 1e-6))
        if not totals_first:
            return Fit(objective, entries, totals=None)
        return Fit(objective, entries, totals=Weighted(values=mean.sum((1, 2)), weights=1 / variances[rows]))

    return evidence


def _precision(estimates: Estimates, has_exact_sums: bool) -> Floats:
    """Invert the covariances, which are singular where a cell is closed or a sum is exact.

    What is known exactly is also held by the family's constraints, so any moderate weight on it will do.
    """
    covariance = estimates.covariance
    if not has_exact_sums:
        return np.linalg.inv(covariance + diagonal(~estimates.open_cells))
    values, vectors = np.linalg.eigh(covariance)
    largest = np.maximum(values.max((1, 2), keepdims=True), 1e-6)
    values = np.where(values > 1e-10 * largest, values, largest)
    return (vectors / values[:, :, None, :]) @ vectors.swapaxes(2, 3)


@kernel()
def _objective(b: Floats, mean: Floats, by_subset: Floats, dense: Ints, free: Ints, margin_keys: Ints) -> tuple:
    """Give the fields of the `Objective`, for the m cells whose dense and free cells are listed, and n children.

    A marginal is a subset t, a key and a dense cell d, packed into one code in that order. M links the marginals that
    differ only in the dense cell, so those are adjacent once the codes are sorted.
    """
    n, subsets, size, _ = by_subset.shape
    m, keys = len(dense), margin_keys.shape[1]
    codes = np.empty((m, subsets), np.int64)
    own_b, guess = np.empty((m, n)), np.empty((m, n))
    for j in range(m):
        for t in range(subsets):
            codes[j, t] = (t * keys + margin_keys[t, free[j]]) * size + dense[j]
        for i in range(n):
            own_b[j, i] = b[i, dense[j], free[j]]
            guess[j, i] = mean[i, dense[j], free[j]]
    rows = np.unique(codes)
    firsts = np.searchsorted(rows, rows - rows % size)
    ends = np.searchsorted(rows, rows - rows % size + size)
    row_starts = np.zeros(len(rows) + 1, np.int64)
    row_starts[1:] = np.cumsum(ends - firsts)
    columns = np.empty(row_starts[-1], np.int64)
    entries = np.empty(row_starts[-1], np.int64)
    numbered = np.full((subsets, size, size), -1)  # each entry's row of `coefficients`, which all keys share
    count = 0
    coefficients = np.empty((min(len(entries), numbered.size), n))
    for r in range(len(rows)):
        t, d = rows[r] // (keys * size), rows[r] % size
        for other in range(firsts[r], ends[r]):
            e = rows[other] % size
            if numbered[t, d, e] < 0:
                for i in range(n):
                    coefficients[count, i] = by_subset[i, t, d, e]
                numbered[t, d, e] = count
                count += 1
            at = row_starts[r] + other - firsts[r]
            columns[at] = other
            entries[at] = numbered[t, d, e]
    marginals = np.searchsorted(rows, codes.ravel())
    cell_starts = np.arange(m + 1) * subsets
    return own_b, np.zeros((m, n)), guess, cell_starts, marginals, row_starts, columns, entries, coefficients[:count]
