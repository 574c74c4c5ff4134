"""Estimates for areas that cut across the spine, carried up the tree beside the geounits' own.

An overlap is what one geounit holds of one area. For a true histogram x of the geounit, the measurements below it make
the overlap's counts `offset + gain x`, with an error of covariance `residual`. Measurements above add nothing to that.
So at the root, whose estimate uses everything, each overlap is an area's exact GLS estimate, with no pass down.
"""

from dataclasses import dataclass

import numpy as np

from das.model.arrays import Bools, Floats, Ints, distinct_rows, sum_by
from das.public.estimate.basis import Basis

Moments = tuple[Floats, Floats]  # means and covariances


@dataclass(frozen=True)
class Overlaps:
    """The overlaps of some geounits with some areas. Every field but `sums` has a row for each overlap."""

    sums: Floats  # the sums of dense cells that are followed: one row for each
    owners: Ints  # the geounit
    areas: Ints
    is_whole: Bools  # the overlap is all of its geounit
    offset: Floats
    gain: Floats
    residual: Floats


def whole_overlaps(basis: Basis, areas: Ints, sums: Floats) -> Overlaps:
    """Give the overlaps of geounits that each lie in one area, or in none (-1)."""
    owners = np.flatnonzero(areas >= 0)
    count, patterns, rows = len(owners), len(basis.subsets), len(sums)
    return Overlaps(
        sums=sums,
        owners=owners,
        areas=areas[owners],
        is_whole=np.ones(count, bool),
        offset=np.zeros((count, rows, basis.shape[1])),
        gain=np.tile(sums, (count, patterns, 1, 1)),
        residual=np.zeros((count, patterns, rows, rows)),
    )


def join_overlaps(pieces: list[Overlaps]) -> Overlaps:
    """Put pieces that follow the same sums end to end."""
    names = ("owners", "areas", "is_whole", "offset", "gain", "residual")
    arrays = {name: np.concatenate([getattr(piece, name) for piece in pieces]) for name in names}
    return Overlaps(sums=pieces[0].sums, **arrays)


def overlaps_of_sums(basis: Basis, below: Overlaps, children: Moments, parent: Ints, summed: Moments) -> Overlaps:
    """Give the overlaps of each parent from those of its children, whose errors are correlated once their sum is known.

    `parent` has each child's parent, and `summed` each parent's sum of the children's estimates.
    """
    child_mean, child_covariance = children
    summed_mean, summed_covariance = summed
    first, merged = distinct_rows(np.column_stack([parent[below.owners], below.areas]))
    count, owners = len(first), parent[below.owners[first]]

    # Each new overlap's estimate, its covariance, and its covariance with the parent's estimate.
    with_child = below.gain @ child_covariance[below.owners]
    mean = sum_by(below.offset + basis.apply(below.gain, child_mean[below.owners]), merged, count)
    covariance = sum_by(below.residual + with_child @ below.gain.swapaxes(2, 3), merged, count)
    with_parent = sum_by(with_child, merged, count)

    # Regress it on the parent.
    gain = with_parent @ np.linalg.pinv(summed_covariance, rtol=1e-11, hermitian=True)[owners]
    residual = covariance - gain @ with_parent.swapaxes(2, 3)
    offset = mean - basis.apply(gain, summed_mean[owners])

    # Setting these outright keeps rounding error from giving an invariant a variance.
    is_whole = np.bincount(merged, below.is_whole, count) == np.bincount(parent)[owners]
    offset[is_whole] = 0
    gain[is_whole] = below.sums
    residual[is_whole] = 0
    return Overlaps(below.sums, owners, below.areas[first], is_whole, offset, gain, residual)


def area_moments(basis: Basis, overlaps: Overlaps, root: Moments, areas: int) -> Moments:
    """Estimate each area from its overlap with the root. An area with none has no units, and so is exactly empty."""
    root_mean, root_covariance = root
    mean = overlaps.offset + basis.apply(overlaps.gain, root_mean)
    covariance = overlaps.residual + overlaps.gain @ root_covariance @ overlaps.gain.swapaxes(2, 3)
    return sum_by(mean, overlaps.areas, areas), sum_by(covariance, overlaps.areas, areas)
