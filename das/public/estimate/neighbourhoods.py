"""How much neighbouring blocks lean the same way, which the prior leaves out and a stand-in for the truth must have.

The prior takes siblings as independent. Truly, one side of a block group has larger households than the other, or more
of some group, and districts often follow that line. The prior then errs in one direction in all of a district's blocks,
and those errors add up. The lean is too slight to see in one family, so its variance is learned from all of them
together, by minimum norm quadratic estimation (Rao, 1971). Each draw then gets leans of that size.

A lean is relative: 0.1 is a tenth more records. There are three kinds. One is in size, which all of a type's cells
share. One is in make-up, for each related group that is a minority of the coarser group around it. One is in diversity,
which all those minorities share, since they tend to live in the same places. A family is divided in two ways, and each
has its own leans: by the geography's columns, and into the halves of its order, in which neighbours are close.

Diversity also has a trend: where blocks are large, as in streets of flats, it tends to be higher. TopDown and GLS take
rare groups out of large blocks, so that trend adds to their bias in a district. Its slope is learned in the same way.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from das.model.arrays import Bools, Floats, Ints, distinct_rows, sum_by
from das.public.estimate.posterior import Family

_KINDS = 3
_SIZE, _DIVERSITY, _MAKE_UP = range(_KINDS)
_DIVISIONS = 2
_COMPONENTS = 2 + _DIVISIONS  # of variance. The first two are the noise and each child's own lean.
_OWN_VARIANCE = 0.1  # a guess at a child's own lean, for weights. A wrong one costs precision, and adds no bias.
_MOST_CHILDREN = 300  # in a family that is learned from, since the work grows with their square


@dataclass(frozen=True)
class Leans:
    """How much neighbours lean together."""

    deviations: Floats  # standard ones, by kind and then division
    slopes: Floats  # of diversity on `_densities`, by division


@dataclass(frozen=True)
class Equations:
    """The normal equations of the variance components, by kind of lean, and of the slopes. Families' add up."""

    matrices: Floats
    sums: Floats
    slope_matrix: Floats
    slope_sums: Floats

    def __add__(self, other: "Equations") -> "Equations":
        return Equations(
            matrices=self.matrices + other.matrices,
            sums=self.sums + other.sums,
            slope_matrix=self.slope_matrix + other.slope_matrix,
            slope_sums=self.slope_sums + other.slope_sums,
        )

    def solve(self) -> Leans:
        """Give the leans that fit best."""
        variances = []
        for matrix, sums in zip(self.matrices, self.sums):
            root = np.linalg.cholesky(matrix + 1e-6 * np.diag(1 + matrix.diagonal()))  # two components may coincide
            variances.append(optimize.nnls(root.T, np.linalg.solve(root, sums))[0][-_DIVISIONS:])
        # A standard normal prior keeps the slopes small where there is little to learn them from.
        slopes = np.linalg.solve(self.slope_matrix + np.eye(_DIVISIONS), self.slope_sums)
        return Leans(np.sqrt(variances), slopes)


NO_EQUATIONS = Equations(
    matrices=np.zeros((_KINDS, _COMPONENTS, _COMPONENTS)),
    sums=np.zeros((_KINDS, _COMPONENTS)),
    slope_matrix=np.zeros((_DIVISIONS, _DIVISIONS)),
    slope_sums=np.zeros(_DIVISIONS),
)


@dataclass(frozen=True)
class Neighbourhoods:
    """Some blocks' codes in the geography, and how much neighbours lean together."""

    codes: Ints  # by block, then column
    leans: Leans

    def draw_leans(self, family: Family, rows: slice, rng: np.random.Generator) -> Floats:
        """Draw the lean of each of a family's entries, by cell and then child."""
        leans = np.zeros(family.noisy.shape)
        kinds, members = _leaning_groups(family)
        for division, parts in enumerate(divisions(self.codes[rows])):
            drawn = rng.normal(size=(len(kinds), parts.max() + 1)) * self.leans.deviations[kinds, division, None]
            of_children = drawn[:, parts]
            of_children[kinds == _DIVERSITY] += self.leans.slopes[division] * _densities(family.expected, parts)
            leans += members.T @ of_children
        shares = family.expected / family.parent[:, None]
        return leans - (leans * shares).sum(axis=1, keepdims=True)  # the parent's counts stay as they are


def divisions(codes: Ints) -> Ints:
    """Give each child's part in each division of its family, from its codes in the geography's columns.

    A column in which most of the children differ, such as their land area, names no neighbourhoods.
    """
    children = len(codes)
    grouping = [column for column in codes.T if 2 * len(np.unique(column)) <= children]
    by_columns = distinct_rows(np.column_stack([np.zeros(children, np.int64), *grouping]))[1]
    return np.stack([by_columns, 2 * np.arange(children) // children])


def equations_of(family: Family, parts: Ints) -> Equations:
    """Give what one family tells of the leans. `parts` are its `divisions`."""
    is_open = family.expected.any(axis=0)
    if not len(family.groups) or not 2 < is_open.sum() <= _MOST_CHILDREN:
        return NO_EQUATIONS
    expected, parts = family.expected[:, is_open], parts[:, is_open]
    kinds, members = _leaning_groups(family)

    # Estimate each child's lean in each group, without bias. The variance of a count is taken as twice its mean.
    weights = expected / (1 / family.precision[:, is_open] + 2 * expected)
    precisions = members @ (weights * expected)
    leans = members @ (weights * (family.noisy[:, is_open] - expected)) / precisions
    # Each kind's lean is what it has beyond the kind before it.
    leans[kinds == _MAKE_UP] -= leans[kinds == _DIVERSITY].sum(axis=0)
    leans[kinds == _DIVERSITY] -= leans[kinds == _SIZE]
    precisions = 1 / (1 / precisions + _OWN_VARIANCE)

    # What all the children share cannot be seen, so it is projected out. Arrays are by group, and then child.
    identity = np.eye(is_open.sum())
    shared = precisions[:, :, None] * precisions[:, None, :] / precisions.sum(axis=1)[:, None, None]
    projection = precisions[:, :, None] * identity - shared
    patterns = [identity / precisions[:, :, None], identity, *(part[:, None] == part for part in parts)]
    components = np.stack(np.broadcast_arrays(*patterns), axis=1)
    projected = projection[:, None] @ components
    scores = np.einsum("gij,gj->gi", projection, leans)
    densities = np.array([_densities(expected, part) for part in parts])
    return Equations(
        matrices=sum_by(np.einsum("gkij,glji->gkl", projected, projected), kinds, _KINDS),
        sums=sum_by(np.einsum("gi,gkij,gj->gk", scores, components, scores), kinds, _KINDS),
        slope_matrix=densities @ projection[kinds == _DIVERSITY].sum(axis=0) @ densities.T,
        slope_sums=densities @ scores[kinds == _DIVERSITY].sum(axis=0),
    )


def _densities(expected: Floats, parts: Ints) -> Floats:
    """Give, for each child, the logarithm of how many records the children of its part are expected to have each."""
    sizes = expected.sum(axis=0)
    open_children = np.maximum(np.bincount(parts, sizes > 0), 1)
    return np.log1p(np.bincount(parts, sizes) / open_children)[parts]


def _leaning_groups(family: Family) -> tuple[Ints, Floats]:
    """Give the kind and the cells of each group that leans: the whole type, all its minorities, and each of those."""
    minorities: list[Bools] = []
    for coarser, groups in zip(family.groups, family.groups[1:]):
        is_minority = 2 * np.bincount(groups, family.parent)[groups] <= np.bincount(coarser, family.parent)[coarser]
        minorities += [groups == group for group in np.unique(groups[is_minority])]
    whole = np.ones(len(family.parent))
    if not minorities:
        return np.array([_SIZE]), whole[None]
    kinds = np.array([_SIZE, _DIVERSITY] + [_MAKE_UP] * len(minorities))
    return kinds, np.array([whole, np.any(minorities, axis=0), *minorities])
