"""The pass up the tree: each geounit's best linear unbiased estimate from all the measurements in its subtree.

A parent starts from the sum of its children's estimates and covariances, and then takes in its own measurements.
Exact totals are taken in on the way to the parent, so an estimate is never conditioned on its own level's total.
"""

from dataclasses import dataclass, replace

import numpy as np

from das.model.arrays import Bools, Floats, Ints, distinct_rows, sum_by
from das.model.kernels import kernel
from das.model.schema import Query
from das.model.tree import Geounits
from das.public.estimate.basis import Basis
from das.public.estimate.measurements import Measurements

Moments = tuple[Floats, Floats]  # means and covariances


@dataclass(frozen=True)
class Estimates:
    """Some geounits' estimates from their own subtrees, with their covariances."""

    mean: Floats  # by geounit, dense cell and free cell
    covariance: Floats  # by geounit and pattern
    open_cells: Bools  # by geounit and dense cell; the others are known to be empty
    informed: Bools  # False where nothing in the subtree is measured; the covariance is then a stand-in, I

    def total_variances(self) -> Floats:
        """Give the variance of each geounit's estimated total."""
        return self.covariance[:, 0].sum((1, 2)) * self.mean.shape[2]


@dataclass(frozen=True)
class Pools:
    """Sums of like siblings among some blocks. Those are all that their parents need."""

    estimates: Estimates
    geounits: Geounits
    of_block: Ints
    weights: Floats  # of each pool's summed answers, by query


def from_blocks(basis: Basis, blocks: Geounits, open_types: Bools, measured: Measurements) -> Pools:
    """Pool the siblings that can hold the same types and have the same noise, and estimate each pool."""
    first, pool = distinct_rows(np.column_stack([blocks.parents, open_types, measured.weights.view(np.int64)]))
    pools = replace(blocks.take(first), totals=sum_by(blocks.totals, pool, len(first)))
    open_cells = basis.open_cells(open_types[first])
    unknown = Estimates(
        mean=np.zeros((len(pools), *basis.shape)),
        covariance=np.repeat(diagonal(open_cells), len(basis.subsets), axis=1),
        open_cells=open_cells,
        informed=np.zeros(len(pools), bool),
    )
    weights = measured.weights[first] / np.bincount(pool)[:, None]
    estimates = _observe(basis, unknown, _pooled(basis, measured, pool, len(first)), weights)
    return Pools(estimates, geounits=pools, of_block=pool, weights=weights)


def from_children(basis: Basis, below: Estimates, children: Geounits, measured: Measurements) -> Estimates:
    """Estimate parents from their children's estimates, `below`, and their own measurements."""
    count, parents = len(measured.weights), children.parents
    if children.level <= basis.product.exact_level:
        _, below, parents = exact_areas(below, children)
    answers = _pooled(basis, measured, np.arange(count), count)
    return _observe(basis, _added(below, parents, count), answers, measured.weights)


def exact_areas(below: Estimates, children: Geounits) -> tuple[Ints, Estimates, Ints]:
    """Estimate the areas whose totals are exact. Returns each child's area, the estimates, and each area's parent."""
    area, first = children.area_groups()
    return area, with_totals(_added(below, area, len(first)), children.totals[first]), children.parents[first]


def from_parents(basis: Basis, parents: Moments, children: Geounits, below: Estimates) -> Moments:
    """Give each child its final estimate, from its parent's and its own subtree's. This is the pass down."""
    owners = children.parents
    if children.level <= basis.product.exact_level:
        owners, areas, parent_of_area = exact_areas(below, children)
        parents = _shared_out(basis, parents, areas, parent_of_area)
    return _shared_out(basis, parents, below, owners)


def _shared_out(basis: Basis, parents: Moments, below: Estimates, owners: Ints) -> Moments:
    """Share out the gap between each parent's final estimate and its children's sum, by their covariances."""
    final_mean, final_covariance = parents
    summed_mean = sum_by(below.mean, owners, len(final_mean))
    summed_covariance = sum_by(below.covariance, owners, len(final_mean))
    gain = below.covariance @ np.linalg.pinv(summed_covariance, rtol=1e-11, hermitian=True)[owners]
    mean = below.mean + basis.apply(gain, (final_mean - summed_mean)[owners])
    covariance = below.covariance + gain @ (final_covariance - summed_covariance)[owners] @ gain.swapaxes(2, 3)
    return mean, covariance


def total_gains(estimates: Estimates) -> Floats:
    """Give how far each cell moves, by geounit and dense cell, for each record by which an exact total is higher.

    That is zero where the total is known already, or where nothing is measured yet.
    """
    covariance = estimates.covariance[:, 0]  # a total touches only pattern 0, in which nothing is in contrast
    size = np.abs(covariance).max((1, 2))  # against which rounding error is judged
    variances = estimates.total_variances()
    rows = np.flatnonzero(estimates.informed & (variances > 1e-11 * size * estimates.mean.shape[2]))
    gains = np.zeros(covariance.shape[:2])
    gains[rows] = covariance[rows].sum(2) / variances[rows, None]
    return gains


def with_totals(estimates: Estimates, totals: Ints) -> Estimates:
    """Condition on exact totals, where that is still to be done."""
    gains = total_gains(estimates)
    rows = np.flatnonzero(gains.any(1))
    gain, variances = gains[rows], estimates.total_variances()[rows]
    mean, covariance = estimates.mean.copy(), estimates.covariance.copy()
    mean[rows] += gain[:, :, None] * (totals[rows] - mean[rows].sum((1, 2)))[:, None, None]
    before = covariance[rows, 0]
    left = before - gain[:, :, None] * gain[:, None, :] * (mean.shape[2] * variances[:, None, None])
    covariance[rows, 0] = np.where(np.abs(left) > 1e-13 * np.abs(before).max((1, 2), keepdims=True), left, 0)
    return replace(estimates, mean=mean, covariance=covariance)


def joined(pieces: list[Estimates], rows: Ints) -> Estimates:
    """Join pieces into one set of estimates, in which their geounits, taken end to end, stand at `rows`."""
    order = np.argsort(rows)
    return Estimates(
        mean=np.concatenate([piece.mean for piece in pieces])[order],
        covariance=np.concatenate([piece.covariance for piece in pieces])[order],
        open_cells=np.concatenate([piece.open_cells for piece in pieces])[order],
        informed=np.concatenate([piece.informed for piece in pieces])[order],
    )


def diagonal(values: Floats) -> Floats:
    """Make a diagonal matrix of each geounit's values, in a shape that serves for every pattern."""
    return values[:, None, :, None] * np.eye(values.shape[1])


def _added(below: Estimates, group: Ints, groups: int) -> Estimates:
    """Add up the estimates of each group of geounits, whose errors are independent."""
    return Estimates(
        mean=sum_by(below.mean, group, groups),
        covariance=sum_by(below.covariance, group, groups),
        open_cells=sum_by(below.open_cells.astype(np.int64), group, groups) > 0,
        informed=sum_by(below.informed.astype(np.int64), group, groups) > 0,
    )


def _observe(basis: Basis, before: Estimates, answers: Floats, weights: Floats) -> Estimates:
    """Take in some geounits' `_pooled` answers.

    Most geounits can hold the same few types. They are worked on apart from the rest, in just their open cells.
    """
    mean, covariance = np.zeros_like(before.mean), np.zeros_like(before.covariance)
    first, pattern = distinct_rows(before.open_cells)
    is_usual = pattern == np.bincount(pattern, minlength=len(first)).argmax()
    for rows in (np.flatnonzero(is_usual), np.flatnonzero(~is_usual)):
        cells = np.flatnonzero(before.open_cells[rows].any(0))
        if not len(cells):
            continue
        of_mean, of_covariance = np.ix_(rows, cells), np.ix_(rows, np.arange(len(basis.subsets)), cells, cells)
        own = Estimates(
            before.mean[of_mean], before.covariance[of_covariance], before.open_cells[of_mean], before.informed[rows]
        )
        mean[of_mean], covariance[of_covariance] = _observe_in(basis, cells, own, answers[rows], weights[rows])
    return replace(before, mean=mean, covariance=covariance, informed=before.informed | weights.any(1))


def _observe_in(basis: Basis, cells: Ints, before: Estimates, answers: Floats, weights: Floats) -> Moments:
    """Update estimates of some dense cells. With covariance C, and the answers' precision W, it is (I + CW)^-1 C."""
    precision = np.tensordot(weights, basis.query_precisions[:, :, cells[:, None], cells], axes=1)
    identity = np.eye(len(cells))
    system = before.covariance @ precision
    first = weights.any(1) & ~before.informed  # there C is the identity on the open cells, and the result is W^-1
    system[first] = (system[first] - identity) @ before.covariance[first]
    covariance = np.linalg.solve(system + identity, before.covariance)
    covariance = (covariance + covariance.swapaxes(2, 3)) / 2
    surprise = _weighted(basis, answers, weights, cells)
    if before.informed.any():
        surprise -= basis.apply(precision, before.mean)
    return before.mean + basis.apply(covariance, surprise), covariance


def weighted_sums(basis: Basis, measured: Measurements, group: Ints, weights: Floats) -> Floats:
    """Give Q'Wy for each group of geounits: in each cell, the weighted sum of the answers that it counts in.

    `weights` is by group and then query.
    """
    return _weighted(basis, _pooled(basis, measured, group, len(weights)), weights, cells=np.arange(basis.shape[0]))


def _weighted(basis: Basis, answers: Floats, weights: Floats, cells: Ints) -> Floats:
    """Give Q'Wy in some dense cells, from `_pooled` answers."""
    count, start = len(weights), 0
    by_subset: dict[tuple[bool, ...], Floats] = {}  # adding up small margins first is faster
    for number, query in enumerate(basis.product.queries):
        own, start = answers[:, start : start + query.size], start + query.size
        if not weights[:, number].any():
            continue
        y = _in_basis(basis, query, own)[:, basis.dense_answers(query)[cells]]
        weight = weights[:, number] / basis.summed_out(query)
        subset = basis.free_subset(query)
        by_subset[subset] = y * np.expand_dims(weight, tuple(range(1, y.ndim))) + by_subset.get(subset, 0)
    result = np.zeros((count, len(cells), *basis.free_shape))
    for margin in by_subset.values():
        result += margin
    return result.reshape(count, len(cells), basis.shape[1])


def _in_basis(basis: Basis, query: Query, answers: Floats) -> Floats:
    """Arrange a query's answers by geounit, dense answer and each free attribute, summing out the other attributes.

    A free attribute on which the query does not split has length 1.
    """
    count = len(answers)
    dimension_of = {axis.attribute: 1 + at for at, axis in enumerate(query.axes)}
    in_basis = basis.dense + basis.free
    kept = [dimension_of[attribute] for attribute in in_basis if attribute in dimension_of]
    dropped = [dimension for attribute, dimension in dimension_of.items() if attribute not in in_basis]
    y = answers.reshape(count, *query.shape).transpose(0, *kept, *dropped)
    if dropped:
        y = y.sum(tuple(range(1 + len(kept), y.ndim)))
    free_shape = [size if splits else 1 for size, splits in zip(basis.free_shape, basis.free_subset(query))]
    return y.reshape(count, -1, *free_shape)


def _pooled(basis: Basis, measured: Measurements, pool: Ints, pools: int) -> Floats:
    """Add up each pool's answers, with the queries end to end."""
    sizes = np.array([query.size for query in basis.product.queries])
    return _sum_answers(measured.arrays, sizes, pool, pools)


@kernel()
def _sum_answers(stored: tuple, sizes: Ints, pool: Ints, pools: int) -> Floats:
    """An answer that was left out of a query counts as zero. Its cells are closed, so no estimate depends on it."""
    values, offsets, weights, numbers, ends, _ = stored
    sums = np.zeros((pools, sizes.sum()))
    for i in range(len(pool)):
        start = 0
        for q, size in enumerate(sizes):
            into = sums[pool[i], start : start + size]
            start += size
            if weights[i, q] == 0:
                continue
            if len(ends):
                for at in range(offsets[i, q], ends[i, q]):
                    into[numbers[at]] += values[at]
            else:
                answers = values[offsets[i, q] : offsets[i, q] + size]
                for a in range(size):
                    into[a] += answers[a]
    return sums
