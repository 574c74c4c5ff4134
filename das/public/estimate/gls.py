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
from das.public.estimate.overlaps import Moments, Overlaps, join_overlaps, overlaps_of_sums, whole_overlaps


@dataclass(frozen=True)
class Estimates:
    """Some geounits' estimates from their own subtrees, with their covariances."""

    mean: Floats  # by geounit, dense cell and free cell
    covariance: Floats  # by geounit and pattern
    open_cells: Bools  # by geounit and dense cell; the others are known to be empty
    informed: Bools  # False where nothing in the subtree is measured; the covariance is then a stand-in, I
    overlaps: Overlaps | None = None  # with the areas that are being estimated, if any are

    def total_variances(self) -> Floats:
        """Give the variance of each geounit's estimated total."""
        return self.covariance[:, 0].sum((1, 2)) * self.mean.shape[2]


def from_blocks(
    basis: Basis,
    blocks: Geounits,
    open_types: Bools,
    measured: Measurements,
    areas: tuple[Ints, Floats] | None = None,
) -> tuple[Estimates, Geounits]:
    """Estimate pools of like siblings, which is all that their parent needs. Also returns the pools as geounits.

    `areas` gives each block's area, or -1, and the sums of dense cells to follow for each area.
    """
    open_types = open_types & (blocks.totals != 0)[:, None]
    area = areas[0] if areas else np.zeros(len(blocks), np.int64)
    likeness = np.column_stack([blocks.parents, area, open_types, measured.weights.view(np.int64)])
    first, pool = distinct_rows(likeness)
    pools = replace(blocks.take(first), totals=sum_by(blocks.totals, pool, len(first)))
    open_cells = basis.open_cells(open_types[first])
    unknown = Estimates(
        mean=np.zeros((len(pools), *basis.shape)),
        covariance=np.repeat(diagonal(open_cells), len(basis.subsets), axis=1),
        open_cells=open_cells,
        informed=np.zeros(len(pools), bool),
        overlaps=whole_overlaps(basis, area[first], sums=areas[1]) if areas else None,
    )
    weights = measured.weights[first] / np.bincount(pool)[:, None]
    return _observe(basis, unknown, _pooled(basis, measured, pool, len(pools)), weights), pools


def from_children(basis: Basis, below: Estimates, children: Geounits, measured: Measurements) -> Estimates:
    """Estimate parents from their children's estimates, `below`, and their own measurements."""
    count, parents = len(measured.weights), children.parents
    if children.level <= basis.product.exact_level:
        area, first = children.area_groups()
        below = with_totals(_added(basis, below, area, len(first)), children.totals[first])
        parents = parents[first]
    answers = _pooled(basis, measured, np.arange(count), count)
    return _observe(basis, _added(basis, below, parents, count), answers, measured.weights)


def from_parents(basis: Basis, parents: Moments, children: Geounits, below: Estimates) -> Moments:
    """Give each child its final estimate, from its parent's and its own subtree's. This is the pass down."""
    owners = children.parents
    if children.level <= basis.product.exact_level:
        owners, first = children.area_groups()
        areas = with_totals(_added(basis, below, owners, len(first)), children.totals[first])
        parents = _shared_out(basis, parents, areas, children.parents[first])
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


def with_totals(estimates: Estimates, totals: Ints) -> Estimates:
    """Condition on exact totals, where that is still to be done."""
    covariance = estimates.covariance.copy()  # a total touches only pattern 0, in which nothing is in contrast
    free_cells = estimates.mean.shape[2]
    size = np.abs(covariance[:, 0]).max((1, 2))  # against which rounding error is judged
    variances = estimates.total_variances()
    rows = np.flatnonzero(estimates.informed & (variances > 1e-11 * size * free_cells))
    gain = covariance[rows, 0].sum(2) / variances[rows, None]
    mean = estimates.mean.copy()
    mean[rows] += gain[:, :, None] * (totals[rows] - mean[rows].sum((1, 2)))[:, None, None]
    left = covariance[rows, 0] - gain[:, :, None] * gain[:, None, :] * (free_cells * variances[rows, None, None])
    covariance[rows, 0] = np.where(np.abs(left) > 1e-13 * size[rows, None, None], left, 0)
    return replace(estimates, mean=mean, covariance=covariance)


def joined(pieces: list[Estimates], rows: Ints) -> Estimates:
    """Join pieces into one set of estimates, in which their geounits, taken end to end, stand at `rows`."""
    order = np.argsort(rows)
    overlaps = []
    start = 0
    for piece in pieces:
        if piece.overlaps:
            overlaps.append(replace(piece.overlaps, owners=rows[start + piece.overlaps.owners]))
        start += len(piece.mean)
    return Estimates(
        mean=np.concatenate([piece.mean for piece in pieces])[order],
        covariance=np.concatenate([piece.covariance for piece in pieces])[order],
        open_cells=np.concatenate([piece.open_cells for piece in pieces])[order],
        informed=np.concatenate([piece.informed for piece in pieces])[order],
        overlaps=join_overlaps(overlaps) if overlaps else None,
    )


def diagonal(values: Floats) -> Floats:
    """Make a diagonal matrix of each geounit's values, in a shape that serves for every pattern."""
    return values[:, None, :, None] * np.eye(values.shape[1])


def _added(basis: Basis, below: Estimates, group: Ints, groups: int) -> Estimates:
    """Add up the estimates of each group of geounits, whose errors are independent."""
    mean = sum_by(below.mean, group, groups)
    covariance = sum_by(below.covariance, group, groups)
    open_cells = sum_by(below.open_cells.astype(np.int64), group, groups) > 0
    informed = sum_by(below.informed.astype(np.int64), group, groups) > 0
    overlaps = None
    if below.overlaps:
        overlaps = overlaps_of_sums(
            basis, below.overlaps, children=(below.mean, below.covariance), parent=group, summed=(mean, covariance)
        )
    return Estimates(mean, covariance, open_cells, informed, overlaps)


def _observe(basis: Basis, before: Estimates, answers: Floats, weights: Floats) -> Estimates:
    """Take in measurements. With covariance C before, and their precision W, the new one is (I + CW)^-1 C."""
    precision = np.einsum("nq,qpij->npij", weights, basis.query_precisions)
    is_measured, identity = weights.any(1), np.eye(basis.shape[0])
    system = before.covariance @ precision
    first = is_measured & ~before.informed  # there C is the identity on the open cells, and the result is W^-1 on them
    system[first] = (system[first] - identity) @ before.covariance[first]
    covariance = np.linalg.solve(system + identity, before.covariance)
    covariance = (covariance + covariance.swapaxes(2, 3)) / 2
    surprise = _weighted_answers(basis, answers, weights) - basis.apply(precision, before.mean)
    mean = before.mean + basis.apply(covariance, surprise)
    return replace(before, mean=mean, covariance=covariance, informed=before.informed | is_measured)


def _weighted_answers(basis: Basis, answers: Floats, weights: Floats) -> Floats:
    """Give Q'Wy as histograms: in each cell, the weighted sum of the answers that it counts in."""
    count, start = len(answers), 0
    by_subset: dict[tuple[bool, ...], Floats] = {}  # adding up small margins first is faster
    for number, query in enumerate(basis.product.queries):
        y = _in_basis(basis, query, answers[:, start : start + query.size])
        start += query.size
        weight = weights[:, number] / basis.summed_out(query)
        y = y * np.expand_dims(weight, tuple(range(1, y.ndim)))
        subset = basis.free_subset(query)
        by_subset[subset] = y[:, basis.dense_answers(query)] + by_subset.get(subset, 0)
    result = np.zeros((count, basis.shape[0], *basis.free_shape))
    for margin in by_subset.values():
        result += margin
    return result.reshape(count, *basis.shape)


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
    return _sum_answers(measured.values, measured.offsets, measured.weights, sizes, pool, pools)


@kernel()
def _sum_answers(values: Ints, offsets: Ints, weights: Floats, sizes: Ints, pool: Ints, pools: int) -> Floats:
    sums = np.zeros((pools, sizes.sum()))
    for i in range(len(pool)):
        start = 0
        for q, size in enumerate(sizes):
            if weights[i, q] > 0:
                into = sums[pool[i], start : start + size]
                answers = values[offsets[i, q] : offsets[i, q] + size]
                for a in range(size):
                    into[a] += answers[a]
            start += size
    return sums
