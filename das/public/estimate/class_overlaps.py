"""Estimates of classes of cells in areas that cut across the spine, carried up the tree beside the geounits' own.

This is `das.public.estimate.overlaps` with one number for each covariance, and with geounits that may be unknown. An
overlap is a + b X + e, where X is its owner's true count, and e has the variance r. What is learned of X never changes
a, b or r. What is kept of them is the moments that they give with the owner's estimate, since those add up.
"""

from dataclasses import dataclass, replace

import numpy as np

from das.model.arrays import Floats, sum_by
from das.public.estimate.class_subtrees import ClassEstimates, ClassStep
from das.public.estimate.gls import Moments
from das.public.estimate.overlaps import Owned


@dataclass(frozen=True)
class ClassOverlaps(Owned):
    """Estimates by overlap and then class. Here y and v are the owner's moments, or zero if it is unknown."""

    mean: Floats  # a + b y
    variance: Floats  # r + b^2 v; infinite if the overlap can never be estimated
    with_owner: Floats  # b v
    unknown: Floats  # b if the owner is unknown, and it is then 0 or 1. In a sum, how many unknown owners are held.


def whole_blocks(blocks: ClassEstimates) -> ClassOverlaps:
    """Make an overlap of all of each block, as yet in no area."""
    count, variance = len(blocks.mean), blocks.known_variance
    return ClassOverlaps(
        owners=np.arange(count),
        areas=np.full(count, -1),
        blocks=blocks.blocks,
        mean=blocks.mean,
        variance=variance,
        with_owner=variance,
        unknown=blocks.is_unknown.astype(float),
    )


def learned(step: ClassStep, overlaps: ClassOverlaps) -> ClassOverlaps:
    """Update sums of overlaps, which a step's groups own, with what those groups learn."""
    a, b, r = _regression(step, overlaps)
    owners, after = overlaps.owners, step.after
    with_owner = b * after.known_variance[owners]
    return replace(
        overlaps,
        mean=a + b * after.mean[owners],
        variance=r + b * with_owner,
        with_owner=with_owner,
        unknown=np.where(after.is_unknown[owners], b, 0.0),
    )


def _regression(step: ClassStep, overlaps: ClassOverlaps) -> tuple[Floats, Floats, Floats]:
    """Give a, b and r, for sums of overlaps on their groups.

    Nothing can tell a group's unknown members apart, so an overlap must hold all of them or none.
    """
    owners, known = overlaps.owners, step.before.known
    variance, unknown = known.variance[owners], step.before.unknown[owners]
    b = np.divide(overlaps.with_owner, variance, out=np.zeros(variance.shape), where=variance > 0)
    np.divide(overlaps.unknown, unknown, out=b, where=unknown > 0)
    a = overlaps.mean - b * known.mean[owners]
    r = overlaps.variance - b * (2 * overlaps.with_owner - b * variance)
    r[(overlaps.unknown > 0) & (overlaps.unknown < unknown)] = np.inf

    # Setting these outright keeps rounding error from giving an invariant a variance.
    is_whole = overlaps.blocks == known.blocks[owners]
    a[is_whole], b[is_whole], r[is_whole] = 0, 1, 0
    return a, b, r


def carried_through(steps: list[ClassStep], overlaps: ClassOverlaps) -> ClassOverlaps:
    """Take overlaps through some steps."""
    for step in steps:
        overlaps = learned(step, overlaps.moved_to(step.before.group))
    return overlaps


def of_areas(at_root: ClassOverlaps, areas: int) -> Moments:
    """Give the estimates and variances of this many areas, by area and class. An unknown one's variance is infinite."""
    variance = np.where(at_root.unknown > 0, np.inf, at_root.variance)
    return sum_by(at_root.mean, at_root.areas, areas), sum_by(variance, at_root.areas, areas)
