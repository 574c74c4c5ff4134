"""The shares that minimise a workload's expected squared error, on a tree in which siblings are all alike.

This is the high-dimensional matrix mechanism for marginals (McKenna, Miklau, Hay and Machanavajjhala 2018), with the
geography as one more factor. Such a tree splits the estimate into independent parts: the mean of all areas, and for
each level the contrasts among siblings there. A level's measurements inform its own part and those above it.
"""

from dataclasses import dataclass

import numpy as np

from das.model.arrays import Bools, Floats
from das.public.estimate.basis import Basis
from das.public.estimate.gls import diagonal

LEAST_SHARE = 0.01  # of each level in the budget, and of `detailed` in each level
_STEPS = 2000


@dataclass(frozen=True)
class RegularTree:
    basis: Basis  # its product's queries are the candidates
    areas: Floats  # at each level
    open_cells: Bools  # the dense cells that the areas can hold

    def covariances(self, weights: Floats) -> Floats:
        """Of each part. `weights` are the measurements' 1 / variance, by level and query."""
        precision = np.einsum("lq,qpij->lpij", weights * self._leaves[:, None], self.basis.query_precisions)
        precision = np.cumsum(precision[::-1], axis=0)[::-1]
        is_open = np.outer(self.open_cells, self.open_cells)
        parts = np.linalg.inv(precision * is_open + diagonal(~self.open_cells[None])) * is_open
        exact = parts[: self.basis.product.exact_level + 1, 0]
        gain = exact.sum(2)
        exact -= gain[:, :, None] * gain[:, None, :] / gain.sum(1)[:, None, None]
        return parts

    def by_level(self, weights: Floats) -> Floats:
        """The covariance of one area's estimate, at each level."""
        return np.einsum("lk,kpij->lpij", self._mixing, self.covariances(weights))

    def error_and_slope(self, weights: Floats, workload: Floats) -> tuple[float, Floats]:
        """The error, and how fast it falls with each weight. `workload` weighs each level's covariance."""
        parts = self.covariances(weights)
        weighing = np.einsum("lk,lpij->kpij", self._mixing, workload)
        reached = np.cumsum(parts @ weighing @ parts, axis=0) * self._leaves[:, None, None, None]
        return float((parts * weighing).sum()), np.einsum("lpij,qpij->lq", reached, self.basis.query_precisions)

    @property
    def _leaves(self) -> Floats:
        return self.areas[-1] / self.areas

    @property
    def _mixing(self) -> Floats:
        return np.tril(np.outer(self._leaves / self.areas, np.diff(self.areas, prepend=0)))


def best_shares(trees: list[tuple[float, RegularTree]], workload: Floats, power: int, starts: list[Floats]) -> Floats:
    """Shares of the whole budget by level and query, for a weighted mix of trees. The last query is `detailed`.

    A measurement's weight is its share to the `power`: 1 for the Gaussian, where the error is convex and the
    multiplicative rule of optimal design finds its minimum, and 2 for the geometric, where the start matters.
    """
    found = []
    for shares in starts:
        last = np.inf
        for _ in range(_STEPS):
            results = [(weight, *tree.error_and_slope(shares**power, workload)) for weight, tree in trees]
            error = sum(weight * each for weight, each, _ in results)
            if not error > 0 or abs(last - error) < 1e-7 * error:
                break
            slope = sum(weight * np.maximum(each, 0) for weight, _, each in results) * shares ** (power - 1)
            shares, last = _floored(shares * slope ** (1 / (power + 1))), error
        found.append((error, shares))
    return min(found, key=lambda each: each[0])[1]


def _floored(shares: Floats) -> Floats:
    shares = shares + 1e-30 * shares.sum()
    levels = np.maximum(shares.sum(1) / shares.sum(), LEAST_SHARE)
    queries = shares / shares.sum(1, keepdims=True)
    queries[:, -1] = np.maximum(queries[:, -1], LEAST_SHARE)
    return (levels / levels.sum())[:, None] * queries / queries.sum(1, keepdims=True)
