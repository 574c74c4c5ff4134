"""Sharing out whole numbers, against brute force."""

import itertools

import numpy as np
import pytest

from das.public.estimate.sharing import share_cells, share_totals


@pytest.mark.parametrize("is_exact", [True, False])
def test_totals_are_the_nearest_that_the_limit_allows(is_exact):
    rng = np.random.default_rng(1)
    every = np.array(list(itertools.product(range(13), repeat=3)))
    for _ in range(200):
        means, variances, least = rng.normal(3, 3, 3), rng.choice([0.3, 1.0, 20.0], 3), rng.integers(0, 3, 3)
        limit = rng.integers(least.sum(), 13)
        found = share_totals(np.array([0, 3]), np.array([limit]), np.array([is_exact]), means, variances, least)
        fits = (every.sum(axis=1) == limit) if is_exact else (every.sum(axis=1) <= limit)
        allowed = every[fits & (every >= least).all(axis=1)]
        assert found.tolist() in allowed.tolist()
        assert ((found - means) ** 2 / variances).sum() == pytest.approx(
            ((allowed - means) ** 2 / variances).sum(1).min()
        )


def test_cells_keep_every_sum_and_bound_and_are_nearly_the_nearest():
    rng, ours, best = np.random.default_rng(2), 0, 0
    for _ in range(100):
        truth = rng.integers(0, 4, (2, 3))
        means, variances = truth + rng.normal(0, 1.5, truth.shape), np.ones(truth.shape)
        least, limits = rng.integers(0, truth + 1) // 2, truth.sum(axis=0) + rng.integers(0, 2, 3)
        found = share_cells(np.array([0, 2]), limits[None], truth.sum(axis=1), means, variances, least)
        rows = [[row for row in itertools.product(range(10), repeat=3) if sum(row) == total] for total in truth.sum(1)]
        every = np.array(list(itertools.product(*rows)))
        allowed = every[(every >= least).all(axis=(1, 2)) & (every.sum(axis=1) <= limits).all(axis=1)]
        assert found.tolist() in allowed.tolist()
        ours, best = ours + ((found - means) ** 2).sum(), best + ((allowed - means) ** 2).sum(axis=(1, 2)).min()
    assert ours <= 1.03 * best
