"""The pass up the tree for classes of cells, each of which is estimated alone, with one number for its variance.

A geounit's estimate is the inverse-variance mean of its own and the sum of its children's. With no information it is
unknown: its variance is infinite, and its mean is a stand-in, zero.
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from das.model.arrays import Bools, Floats, Ints, sum_by
from das.model.tree import Geounits
from das.public.estimate.classes import Classes, OwnAnswers


@dataclass(frozen=True)
class ClassEstimates:
    """Some geounits' estimates from their own subtrees."""

    mean: Floats  # by geounit, then class
    variance: Floats
    blocks: Ints  # in each geounit
    open_types: Bools  # by geounit, then type

    @property
    def is_unknown(self) -> Bools:
        """Flag the estimates of which nothing is known."""
        return np.isinf(self.variance)

    @property
    def known_variance(self) -> Floats:
        """The variances, with zero in place of an infinite one."""
        return np.where(self.is_unknown, 0.0, self.variance)


@dataclass(frozen=True)
class Sums:
    """Some estimates added up in groups. The moments are those of the known members alone."""

    group: Ints  # of each member
    known: ClassEstimates
    unknown: Floats  # how many members are, by group and then class

    @property
    def whole(self) -> ClassEstimates:
        """The estimates of the whole groups, which are known only if every member is."""
        is_unknown = self.unknown > 0
        mean, variance = np.where(is_unknown, 0.0, self.known.mean), np.where(is_unknown, np.inf, self.known.variance)
        return replace(self.known, mean=mean, variance=variance)


@dataclass(frozen=True)
class ClassStep:
    """One step up the tree: some estimates are added up in groups, and then each group learns more about itself."""

    before: Sums
    after: ClassEstimates


def of_blocks(classes: Classes, open_types: Bools, own: OwnAnswers) -> ClassEstimates:
    """Estimate blocks from their own answers. A class that a block cannot hold is exactly empty."""
    variance = np.where(classes.open_in(open_types), np.inf, 0.0)
    blocks = np.ones(len(open_types), np.int64)
    return observed(ClassEstimates(np.zeros(variance.shape), variance, blocks=blocks, open_types=open_types), own)


def observed(before: ClassEstimates, own: OwnAnswers) -> ClassEstimates:
    """Take in the geounits' own answers."""
    variance = before.known_variance
    mean = before.mean + variance * own.weighted
    shrinkage = 1 + variance * own.precision
    is_first = before.is_unknown & (own.precision > 0)
    return replace(
        before,
        mean=np.divide(own.weighted, own.precision, out=mean / shrinkage, where=is_first),
        variance=np.divide(1, own.precision, out=before.variance / shrinkage, where=is_first),
    )


def added(members: ClassEstimates, group: Ints, groups: int) -> Sums:
    """Add up the estimates of each group of geounits, whose errors are independent."""
    known = ClassEstimates(
        mean=sum_by(members.mean, group, groups),
        variance=sum_by(members.known_variance, group, groups),
        blocks=sum_by(members.blocks, group, groups),
        open_types=sum_by(members.open_types.astype(np.int64), group, groups) > 0,
    )
    return Sums(group, known, unknown=sum_by(members.is_unknown.astype(float), group, groups))


def to_exact_areas(classes: Classes, geounits: Geounits, estimates: ClassEstimates) -> ClassStep:
    """Add up the geounits of each area, and take in its total if that is exact. A split area's is exact only whole."""
    area, first = geounits.area_groups()
    sums = added(estimates, area, len(first))
    whole, totals = sums.whole, geounits.totals[first, None]
    is_exact = classes.is_total & (geounits.level <= classes.product.exact_level)
    mean, variance = np.where(is_exact, totals, whole.mean), np.where(is_exact, 0.0, whole.variance)
    return ClassStep(before=sums, after=replace(whole, mean=mean, variance=variance))


def towards_parents(
    classes: Classes, children: Geounits, below: ClassEstimates, parents: int
) -> tuple[list[ClassStep], Sums]:
    """Add up the children of this many parents. Also gives the step to exact areas, if one comes first."""
    if children.level > classes.product.exact_level or not classes.is_total.any():
        return [], added(below, children.parents, parents)
    exact = to_exact_areas(classes, children, below)
    _, first = children.area_groups()
    return [exact], added(exact.after, children.parents[first], parents)


def joined_estimates(pieces: list[ClassEstimates], rows: Ints) -> ClassEstimates:
    """Join pieces into one set of estimates, in which their geounits, taken end to end, stand at `rows`."""
    order, names = np.argsort(rows), [field.name for field in fields(ClassEstimates)]
    return ClassEstimates(**{name: np.concatenate([getattr(each, name) for each in pieces])[order] for name in names})
