"""Estimates for areas that cut across the spine, carried up the tree beside the geounits' own.

A part is what one geounit holds of one area. Given the geounit's true histogram x, the measurements below it make
the part's counts `offset + gain x`, with an error of covariance `residual`. Measurements above add nothing to that.
So at the root, whose estimate uses everything, each part is an area's exact GLS estimate, and no pass down is needed.
"""

from dataclasses import dataclass

import numpy as np

from das.model.arrays import Bools, Floats, Ints, distinct_rows, sum_by
from das.public.estimate.basis import Basis

Moments = tuple[Floats, Floats]  # means and covariances


@dataclass(frozen=True)
class Parts:
    sums: Floats  # the sums of dense cells that are followed: one row for each
    owners: Ints
    areas: Ints
    is_whole: Bools  # the part is all of its geounit
    offset: Floats
    gain: Floats
    residual: Floats


def whole_parts(basis: Basis, areas: Ints, sums: Floats) -> Parts:
    """For geounits that each lie in one area, or in none (-1)."""
    owners = np.flatnonzero(areas >= 0)
    count, patterns, rows = len(owners), len(basis.subsets), len(sums)
    offset = np.zeros((count, rows, basis.shape[1]))
    residual = np.zeros((count, patterns, rows, rows))
    return Parts(
        sums, owners, areas[owners], np.ones(count, bool), offset, np.tile(sums, (count, patterns, 1, 1)), residual
    )


def join_parts(pieces: list[Parts]) -> Parts:
    names = ("owners", "areas", "is_whole", "offset", "gain", "residual")
    return Parts(pieces[0].sums, *(np.concatenate([getattr(piece, name) for piece in pieces]) for name in names))


def parts_of_sums(basis: Basis, parts: Parts, children: Moments, parent: Ints, sums: Moments) -> Parts:
    """The parts of each parent, from those of its children. Given their sum, the children's errors are correlated."""
    first, merged = distinct_rows(np.column_stack([parent[parts.owners], parts.areas]))
    count, owners = len(first), parent[parts.owners[first]]
    shared = parts.gain @ children[1][parts.owners]
    residual = sum_by(parts.residual + shared @ parts.gain.swapaxes(2, 3), merged, count)
    offset = sum_by(parts.offset + basis.apply(parts.gain, children[0][parts.owners]), merged, count)
    shared = sum_by(shared, merged, count)
    gain = shared @ np.linalg.pinv(sums[1], rtol=1e-11, hermitian=True)[owners]
    residual -= gain @ shared.swapaxes(2, 3)
    offset -= basis.apply(gain, sums[0][owners])
    # Setting these outright keeps rounding error from giving an invariant a variance.
    is_whole = np.bincount(merged, parts.is_whole, count) == np.bincount(parent)[owners]
    offset[is_whole], gain[is_whole], residual[is_whole] = 0, parts.sums, 0
    return Parts(parts.sums, owners, parts.areas[first], is_whole, offset, gain, residual)


def area_moments(basis: Basis, parts: Parts, root: Moments, areas: int) -> Moments:
    """An area with no part has no units, and so is exactly empty."""
    mean = parts.offset + basis.apply(parts.gain, root[0])
    covariance = parts.residual + parts.gain @ root[1] @ parts.gain.swapaxes(2, 3)
    return sum_by(mean, parts.areas, areas), sum_by(covariance, parts.areas, areas)
