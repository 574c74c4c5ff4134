"""Estimates for areas that cut across the spine, carried up the tree beside the geounits' own.

An overlap is what one geounit, its owner, holds of one area. Its estimate from the measurements below the owner has a
covariance with the owner's. Whatever is learned higher up bears on the overlap only through its owner, so it follows by
regression. At the root, whose estimate uses everything, each overlap is an area's exact GLS estimate, with no pass
down. The geounits' own estimates do not depend on the areas, so one pass up the tree serves any number of plans.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
from scipy import sparse

from das.model.arrays import Floats, Ints, distinct_rows, run_starts, sum_by
from das.model.tree import Geounits
from das.public.estimate.basis import Basis
from das.public.estimate.gls import Estimates, Moments, Pools, exact_areas, total_gains, weighted_sums, with_totals
from das.public.estimate.measurements import Measurements


@dataclass(frozen=True)
class Owned:
    """Overlaps of geounits with areas. Each field has a row for each, and all but the first two add up."""

    owners: Ints
    areas: Ints
    blocks: Ints  # how many it has

    def added(self, rows: Ints, *, owners: Ints, areas: Ints) -> Self:
        """Add up some rows, each under an owner and an area, in the order of those. A row may be taken many times."""
        area_count = int(areas.max(initial=0)) + 1
        keys, sum_of_row = np.unique(owners * area_count + areas, return_inverse=True)
        adding = sparse.csr_array((np.ones(len(rows)), (sum_of_row, rows)), shape=(len(keys), len(self.owners)))
        sums = {field.name: _times(adding, getattr(self, field.name)) for field in fields(self)[2:]}
        return type(self)(*np.divmod(keys, area_count), **sums)

    def moved_to(self, owners: Ints) -> Self:
        """Give each owner's overlaps to another. Errors are independent among siblings, so all the moments add up."""
        return self.added(np.arange(len(self.owners)), owners=owners[self.owners], areas=self.areas)


AnyOverlaps = TypeVar("AnyOverlaps", bound=Owned)


@dataclass(frozen=True)
class Overlaps(Owned):
    """Estimates of some sums of dense cells, in each overlap."""

    mean: Floats  # by sum and free cell
    covariance: Floats  # by pattern, sum and sum
    with_owner: Floats  # its covariance with the owner's estimate: by pattern, sum and dense cell


def _times(matrix: sparse.csr_array, values: Floats) -> Floats:
    flat = values.reshape(len(values), int(np.prod(values.shape[1:])))
    return (matrix @ flat).reshape(-1, *values.shape[1:])


def joined_overlaps(pieces: list[AnyOverlaps]) -> AnyOverlaps:
    """Put overlaps that follow the same sums end to end."""
    names = [field.name for field in fields(pieces[0])]
    return type(pieces[0])(**{name: np.concatenate([getattr(piece, name) for piece in pieces]) for name in names})


def bytes_of_overlap(basis: Basis, sums: Floats) -> int:
    """Count the bytes that one overlap takes."""
    dense, free = basis.shape
    return 8 * (3 + len(sums) * (free + len(basis.subsets) * (len(sums) + dense)))


def pieces_of_blocks(
    basis: Basis, sums: Floats, blocks: Geounits, pools: Pools, measured: Measurements, areas: Ints
) -> tuple[Overlaps, Ints, Estimates]:
    """Estimate the pieces of each pool of like blocks that no plan divides. `areas` is by plan, then block.

    Returns the pieces, a block of each, and the estimates of the pools, which own them. A pool's blocks have one
    covariance, so a piece has its share of the pool's, and no matrix over the dense cells is made for it.
    """
    first, piece = distinct_rows(np.column_stack([pools.of_block, areas.T]))
    owners, sizes = pools.of_block[first], np.bincount(piece)
    shares = sizes / np.bincount(pools.of_block)[owners]
    estimates, gains = pools.estimates, np.zeros(pools.estimates.mean.shape[:2])
    if blocks.level <= basis.product.exact_level:
        estimates, gains = with_totals(estimates, pools.geounits.totals), total_gains(estimates)
    with_pool = sums @ estimates.covariance
    mean = basis.apply(with_pool[owners], weighted_sums(basis, measured, piece, pools.weights[owners]))
    mean += (gains @ sums.T)[owners, :, None] * sum_by(blocks.totals, piece, len(first))[:, None, None]
    pieces = Overlaps(
        owners=owners,
        areas=np.full(len(first), -1),
        blocks=sizes,
        mean=mean,
        covariance=(with_pool @ sums.T)[owners] * shares[:, None, None, None],
        with_owner=with_pool[owners] * shares[:, None, None, None],
    )
    return pieces, first, estimates


@dataclass(frozen=True)
class Step:
    """One step up the tree: some estimates are added up in groups, and then each group learns more about itself."""

    group: Ints  # of each estimate below
    below: Estimates
    after: Estimates
    blocks: Ints  # in each group

    @cached_property
    def _before(self) -> Moments:
        """How far each group's mean moves in this step, and the inverse of its covariance before that."""
        groups = len(self.blocks)
        covariance = sum_by(self.below.covariance, self.group, groups)
        shift = self.after.mean - sum_by(self.below.mean, self.group, groups)
        return shift, np.linalg.pinv(covariance, rtol=1e-11, hermitian=True)

    def learn(self, basis: Basis, sums: Floats, overlaps: Overlaps) -> Overlaps:
        """Update overlaps that the groups own, in order, with what the groups learn. Their arrays are changed."""
        mean, covariance, with_owner = overlaps.mean, overlaps.covariance, overlaps.with_owner
        is_whole = overlaps.blocks == self.blocks[overlaps.owners]
        starts = run_starts(overlaps.owners)
        for start, stop in zip(starts, [*starts[1:], len(is_whole)]):
            owner, rows = overlaps.owners[start], slice(start, stop)
            if is_whole[rows].all():
                continue
            shift, inverse = (moment[owner] for moment in self._before)
            gain = _each_times(with_owner[rows], inverse)
            left = _each_times(gain, self.after.covariance[owner])
            mean[rows] += basis.apply(gain, shift[None])
            covariance[rows] -= np.einsum("npid,npjd->npij", with_owner[rows] - left, gain)
            with_owner[rows] = left

        # Setting these outright keeps rounding error from giving an invariant a variance.
        owners = overlaps.owners[is_whole]
        whole = sums @ self.after.covariance
        mean[is_whole] = (sums @ self.after.mean)[owners]
        covariance[is_whole] = (whole @ sums.T)[owners]
        with_owner[is_whole] = whole[owners]
        return overlaps


def _each_times(many: Floats, one: Floats) -> Floats:
    """Multiply many operators by one. With the patterns first, that is one large product for each."""
    count, patterns, rows, dense = many.shape
    product = many.swapaxes(0, 1).reshape(patterns, count * rows, dense) @ one
    return product.reshape(patterns, count, rows, dense).swapaxes(0, 1)


def steps_to_parents(basis: Basis, children: Geounits, below: Estimates, blocks: Ints, above: Estimates) -> list[Step]:
    """List the steps from some children's estimates to their parents'. `blocks` counts those of each child."""
    steps = []
    parents = children.parents
    if children.level <= basis.product.exact_level:
        area, exact, parents = exact_areas(below, children)
        steps.append(Step(area, below, exact, sum_by(blocks, area, len(parents))))
        below, blocks = exact, steps[0].blocks
    return [*steps, Step(parents, below, above, sum_by(blocks, parents, len(above.mean)))]


def overlaps_of_pieces(pieces: AnyOverlaps, areas: Ints, owners: Ints) -> AnyOverlaps:
    """Put each piece in its area of each plan. `areas` is by plan, then piece, and `owners` has each pool's group."""
    plan, piece = np.nonzero(areas >= 0)
    return pieces.added(piece, owners=owners[pieces.owners[piece]], areas=areas[plan, piece])


def carried_up(basis: Basis, sums: Floats, overlaps: Overlaps, steps: list[Step]) -> Overlaps:
    """Take overlaps through some steps."""
    for step in steps:
        overlaps = step.learn(basis, sums, overlaps.moved_to(step.group))
    return overlaps


def renumbered(overlaps: AnyOverlaps, owners: Ints) -> AnyOverlaps:
    """Give the owners other numbers, and add up nothing."""
    return replace(overlaps, owners=owners[overlaps.owners])
