"""The shares that minimise a workload's expected squared error, on a tree in which siblings are all alike.

This is the high-dimensional matrix mechanism for marginals (McKenna, Miklau, Hay and Machanavajjhala 2018), with the
geography as one more factor. Such a tree splits the estimate into independent components: the mean of all geounits,
and for each level the contrasts among siblings there. A level's measurements inform its own component and those above.
"""

from dataclasses import dataclass

import numpy as np

from das.model.arrays import Bools, Floats
from das.public.estimate.basis import Basis
from das.public.estimate.gls import diagonal

LEAST_SHARE = 0.01  # of each level in the budget, and of `detailed` in each level
_STEPS = 2000
_CONVERGED = 1e-7  # the relative change in the error at which the search stops


@dataclass(frozen=True)
class RegularTree:
    """A tree in which the geounits of a level are all alike, so that the estimate's covariance has a closed form."""

    basis: Basis  # its product's queries are the candidates
    geounits: Floats  # how many there are at each level
    open_cells: Bools  # the dense cells that the geounits can hold

    def covariances(self, weights: Floats) -> Floats:
        """Give each component's covariance. `weights` are the measurements' 1 / variance, by level and query."""
        precision = np.einsum("lq,qpij->lpij", weights * self._leaves[:, None], self.basis.query_precisions)
        precision = np.cumsum(precision[::-1], axis=0)[::-1]
        is_open = np.outer(self.open_cells, self.open_cells)
        components = np.linalg.inv(precision * is_open + diagonal(~self.open_cells[None])) * is_open
        # Condition on the invariant totals, in place, in the components at and above their level.
        exact = components[: self.basis.product.exact_level + 1, 0]
        gain = exact.sum(2)
        exact -= gain[:, :, None] * gain[:, None, :] / gain.sum(1)[:, None, None]
        return components

    def by_level(self, weights: Floats) -> Floats:
        """Give the covariance of one geounit's estimate, at each level."""
        return np.einsum("lk,kpij->lpij", self._mixing, self.covariances(weights))

    def error_and_slope(self, weights: Floats, workload: Floats) -> tuple[float, Floats]:
        """Give the error, and how fast it falls with each weight. `workload` weighs each level's covariance."""
        components = self.covariances(weights)
        weighing = np.einsum("lk,lpij->kpij", self._mixing, workload)
        reached = np.cumsum(components @ weighing @ components, axis=0) * self._leaves[:, None, None, None]
        error = float((components * weighing).sum())
        slope = np.einsum("lpij,qpij->lq", reached, self.basis.query_precisions)
        return error, slope

    @property
    def _leaves(self) -> Floats:
        """How many blocks one geounit has, at each level."""
        return self.geounits[-1] / self.geounits

    @property
    def _mixing(self) -> Floats:
        """How much of each component's covariance is in one geounit's, by level and component."""
        return np.tril(np.outer(self._leaves / self.geounits, np.diff(self.geounits, prepend=0)))


Mix = list[tuple[float, RegularTree]]  # trees, each with the weight of its error


def best_shares(trees: Mix, workload: Floats, *, power: int, starts: list[Floats]) -> Floats:
    """Find the best shares of the whole budget, by level and query, for a mix of trees.

    A measurement's weight is its share to the `power`: 1 for the Gaussian, where the error is convex and the
    multiplicative rule of optimal design finds its minimum, and 2 for the geometric, where the start matters. The last
    query is `detailed`.
    """
    found = [_improve(trees, workload, power, start) for start in starts]
    _, shares = min(found, key=lambda error_and_shares: error_and_shares[0])
    return shares


def _improve(trees: Mix, workload: Floats, power: int, shares: Floats) -> tuple[float, Floats]:
    """Apply the multiplicative rule until the error stops falling. Gives that error, and the shares."""
    last_error = np.inf
    for _ in range(_STEPS):
        error, slope = 0.0, np.zeros_like(shares)
        for weight, tree in trees:
            tree_error, tree_slope = tree.error_and_slope(shares**power, workload)
            error += weight * tree_error
            slope += weight * np.maximum(tree_slope, 0)
        if not error > 0 or abs(last_error - error) < _CONVERGED * error:
            break
        slope *= shares ** (power - 1)  # from a slope in the weights to one in the shares
        shares = _floored(shares * slope ** (1 / (power + 1)))
        last_error = error
    return error, shares


def _floored(shares: Floats) -> Floats:
    """Scale shares to sum to 1, with about `LEAST_SHARE` or more for each level, and for `detailed` within it."""
    shares = shares + 1e-30 * shares.sum()  # so that no level's sum is zero
    levels = np.maximum(shares.sum(1) / shares.sum(), LEAST_SHARE)
    queries = shares / shares.sum(1, keepdims=True)
    queries[:, -1] = np.maximum(queries[:, -1], LEAST_SHARE)
    return (levels / levels.sum())[:, None] * queries / queries.sum(1, keepdims=True)
