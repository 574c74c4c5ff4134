"""The pass up the tree: each geounit's best linear unbiased estimate from all the measurements in its subtree.

A parent starts from the sum of its children's estimates and covariances, and then takes in its own measurements.
Exact totals are taken in on the way to the parent, so an estimate is never conditioned on its own level's total.
"""

from dataclasses import dataclass, replace

import numpy as np

from das.model.arrays import Bools, Floats, Ints, distinct_rows, sum_by
from das.model.kernels import kernel
from das.model.tree import Geounits
from das.public.estimate.basis import Basis
from das.public.estimate.measurements import Measurements
from das.public.estimate.parts import Moments, Parts, join_parts, parts_of_sums, whole_parts


@dataclass(frozen=True)
class Estimates:
    mean: Floats  # by geounit, dense cell and free cell
    covariance: Floats  # by geounit and pattern
    open_cells: Bools  # by geounit and dense cell; the others are known to be empty
    informed: Bools  # False where nothing in the subtree is measured; the covariance is then a stand-in, I
    parts: Parts | None = None

    def total_variances(self) -> Floats:
        return self.covariance[:, 0].sum((1, 2)) * self.mean.shape[2]


def from_blocks(
    basis: Basis,
    blocks: Geounits,
    open_types: Bools,
    measured: Measurements,
    areas: tuple[Ints, Floats] | None = None,
) -> tuple[Estimates, Geounits]:
    """Estimates for pools of like siblings, which is all that their parent needs, and those pools as geounits.

    `areas` gives each block's area, or -1, and the sums of dense cells to follow for each area.
    """
    open_types = open_types & (blocks.totals != 0)[:, None]
    area = areas[0] if areas else np.zeros(len(blocks), np.int64)
    first, pool = distinct_rows(np.column_stack([blocks.parents, area, open_types, measured.weights.view(np.int64)]))
    pools = replace(blocks.take(first), totals=sum_by(blocks.totals, pool, len(first)))
    open_cells = basis.open_cells(open_types[first])
    unknown = Estimates(
        np.zeros((len(first), *basis.shape)),
        np.repeat(diagonal(open_cells), len(basis.subsets), axis=1),
        open_cells,
        np.zeros(len(first), bool),
        whole_parts(basis, area[first], areas[1]) if areas else None,
    )
    weights = measured.weights[first] / np.bincount(pool)[:, None]
    return _observe(basis, unknown, _pooled(basis, measured, pool, len(first)), weights), pools


def from_children(basis: Basis, below: Estimates, children: Geounits, measured: Measurements) -> Estimates:
    """The estimates of the parents whose measurements these are."""
    count, parents = len(measured.weights), children.parents
    if children.level <= basis.product.exact_level:
        area, first = children.area_groups()
        below = with_totals(_added(basis, below, area, len(first)), children.totals[first])
        parents = parents[first]
    answers = _pooled(basis, measured, np.arange(count), count)
    return _observe(basis, _added(basis, below, parents, count), answers, measured.weights)


def from_parents(basis: Basis, parents: Moments, children: Geounits, below: Estimates) -> Moments:
    """The pass down: each child's estimate from all the measurements, given its parent's and its own subtree's."""
    owners = children.parents
    if children.level <= basis.product.exact_level:
        owners, first = children.area_groups()
        areas = with_totals(_added(basis, below, owners, len(first)), children.totals[first])
        parents = _shared_out(basis, parents, areas, children.parents[first])
    return _shared_out(basis, parents, below, owners)


def _shared_out(basis: Basis, parents: Moments, below: Estimates, owners: Ints) -> Moments:
    mean, covariance = (sum_by(part, owners, len(parents[0])) for part in (below.mean, below.covariance))
    gain = below.covariance @ np.linalg.pinv(covariance, rtol=1e-11, hermitian=True)[owners]
    return (
        below.mean + basis.apply(gain, (parents[0] - mean)[owners]),
        below.covariance + gain @ (parents[1] - covariance)[owners] @ gain.swapaxes(2, 3),
    )


def with_totals(estimates: Estimates, totals: Ints) -> Estimates:
    """Condition on exact totals, where that is still to be done."""
    covariance, free_cells = estimates.covariance.copy(), estimates.mean.shape[2]
    size, variances = np.abs(covariance[:, 0]).max((1, 2)), estimates.total_variances()
    rows = np.flatnonzero(estimates.informed & (variances > 1e-11 * size * free_cells))
    gain = covariance[rows, 0].sum(2) / variances[rows, None]
    mean = estimates.mean.copy()
    mean[rows] += gain[:, :, None] * (totals[rows] - mean[rows].sum((1, 2)))[:, None, None]
    left = covariance[rows, 0] - gain[:, :, None] * gain[:, None, :] * (free_cells * variances[rows, None, None])
    covariance[rows, 0] = np.where(np.abs(left) > 1e-13 * size[rows, None, None], left, 0)
    return replace(estimates, mean=mean, covariance=covariance)


def joined(pieces: list[Estimates], rows: Ints) -> Estimates:
    """One set of estimates, in which the pieces' geounits, end to end, stand at `rows`."""
    order, starts = np.argsort(rows), np.cumsum([0, *(len(piece.mean) for piece in pieces)])
    names = ("mean", "covariance", "open_cells", "informed")
    arrays = {name: np.concatenate([getattr(piece, name) for piece in pieces])[order] for name in names}
    parts = [replace(p.parts, owners=rows[start + p.parts.owners]) for p, start in zip(pieces, starts) if p.parts]
    return Estimates(**arrays, parts=join_parts(parts) if parts else None)


def diagonal(values: Floats) -> Floats:
    """Diagonal matrices that serve for every pattern."""
    return values[:, None, :, None] * np.eye(values.shape[1])


def _added(basis: Basis, below: Estimates, group: Ints, groups: int) -> Estimates:
    mean = sum_by(below.mean, group, groups)
    covariance = sum_by(below.covariance, group, groups)
    open_cells, informed = (sum_by(f.astype(np.int64), group, groups) > 0 for f in (below.open_cells, below.informed))
    parts = below.parts and parts_of_sums(basis, below.parts, (below.mean, below.covariance), group, (mean, covariance))
    return Estimates(mean, covariance, open_cells, informed, parts)


def _observe(basis: Basis, before: Estimates, answers: Floats, weights: Floats) -> Estimates:
    """With prior covariance C and the measurements' precision W, the new covariance is (I + CW)^-1 C."""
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
    """Q'Wy."""
    count, start = len(answers), 0
    by_subset: dict[tuple[bool, ...], Floats] = {}
    for number, query in enumerate(basis.product.queries):
        y = answers[:, start : start + query.size].reshape(count, *query.shape)
        start += query.size
        dimension = {axis.attribute: 1 + i for i, axis in enumerate(query.axes)}
        kept = [dimension.pop(a) for a in basis.dense + basis.free if a in dimension]
        y, subset = y.transpose(0, *kept, *dimension.values()), basis.free_subset(query)
        y = y.sum(tuple(range(1 + len(kept), y.ndim))) if dimension else y
        y = y.reshape(count, -1, *(size if split else 1 for size, split in zip(basis.free_shape, subset)))
        y = y * (weights[:, number] / basis.summed_out(query)).reshape(-1, *[1] * (y.ndim - 1))
        by_subset[subset] = y[:, basis.dense_answers(query)] + by_subset.get(subset, 0)
    result = np.zeros((count, basis.shape[0], *basis.free_shape))
    for part in by_subset.values():
        result += part
    return result.reshape(count, *basis.shape)


def _pooled(basis: Basis, measured: Measurements, pool: Ints, pools: int) -> Floats:
    """The sum of each pool's answers, with the queries end to end."""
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
