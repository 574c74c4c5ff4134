"""How much neighbouring blocks lean the same way, which the prior leaves out and a stand-in for the truth must have.

The prior takes siblings as independent. Truly, one side of a block group has larger households than the other, or more
of some group, and districts often follow that line. The prior then errs in one direction in all of a district's blocks,
and those errors add up. One family shows its leans only roughly, so their variances are learned from all the families
together, by minimum norm quadratic estimation (Rao, 1971). A stand-in draws each family's leans from their posterior,
adds fresh ones for those that the noise may hide, and draws its counts under a prior that leans so.

A lean is relative: 0.1 is a tenth more records. There are three kinds. One is in size, which all of a type's cells
share. One is in make-up, for each related group that is a minority of the coarser group around it. One is in diversity,
which all those minorities share, since they tend to live in the same places.

A family is divided in several ways, and each has its own variances: into the halves of its order, in which neighbours
are close; by all the geography's columns together; and by each column, since a village's edge tends to part blocks
that differ more than a school district's does.

Each kind also has a trend. Where blocks are large, as in streets of flats, households tend to be smaller and more
diverse. Estimators treat large and small blocks differently, so a trend adds to their bias in a district. Its slope is
learned in the same way.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from das.model.arrays import Bools, Floats, Ints, distinct_rows
from das.public.estimate.posterior import Family

_KINDS = 3
_SIZE, _DIVERSITY, _MAKE_UP = range(_KINDS)
_NOISE, _OWN, _FIRST_DIVISION = range(3)  # the components of variance. `_OWN` is a lean that a child has alone.
_GENERAL = 2  # the first divisions, which are no one column's: the halves, and all the columns together
_UPPER_LIMIT = 1.96  # standard errors, at the top of a 95% interval. A stand-in leans as far as the data allow.
_GUESS_AT_OWN = 0.1  # weighs the children in learning. One that is too high overstates the standard errors.
_LEAST_NOISE = 0.25  # as a share of the variance that `_Shown` expects, since too few families may show none
_LEAST_KEPT = 0.1  # of an entry's expected count, however its leans add up
_MOST_CHILDREN = 300  # that are compared at once, since the work grows with their cube


@dataclass(frozen=True)
class Leans:
    """How much neighbours lean together."""

    variances: Floats  # by kind, then component
    errors: Floats  # the standard error of each variance, were the others known
    slopes: Floats  # on `_densities`, by kind and then general division


@dataclass(frozen=True)
class Equations:
    """The normal equations of the variance components and of the slopes, by kind of lean. Families' add up."""

    matrices: Floats
    sums: Floats
    slope_matrices: Floats
    slope_sums: Floats

    def __add__(self, other: "Equations") -> "Equations":
        return Equations(
            matrices=self.matrices + other.matrices,
            sums=self.sums + other.sums,
            slope_matrices=self.slope_matrices + other.slope_matrices,
            slope_sums=self.slope_sums + other.slope_sums,
        )

    def solve(self) -> Leans:
        """Give the leans that fit best. Standard normal priors keep them small where there is little to learn from."""
        variances, errors = [], []
        for matrix, sums in zip(self.matrices, self.sums):
            information = matrix / 2 + np.eye(len(matrix))
            root = np.linalg.cholesky(information)
            variances.append(optimize.nnls(root.T, np.linalg.solve(root, sums / 2))[0])
            errors.append(information.diagonal() ** -0.5)
        slopes = np.linalg.solve(self.slope_matrices + np.eye(_GENERAL), self.slope_sums[:, :, None])
        return Leans(variances=np.array(variances), errors=np.array(errors), slopes=slopes[:, :, 0])


def no_equations(division_count: int) -> Equations:
    """Give the equations of no family."""
    components = _FIRST_DIVISION + division_count
    return Equations(
        matrices=np.zeros((_KINDS, components, components)),
        sums=np.zeros((_KINDS, components)),
        slope_matrices=np.zeros((_KINDS, _GENERAL, _GENERAL)),
        slope_sums=np.zeros((_KINDS, _GENERAL)),
    )


def divisions(codes: Ints) -> Ints:
    """Give each child's part in each division of its family, from its codes in the geography's columns.

    A column in which most of the children differ, such as their land area, names no neighbourhoods.
    """
    children = len(codes)
    by_each = np.zeros(codes.T.shape, np.int64)
    for column, values in enumerate(codes.T):
        distinct, parts = np.unique(values, return_inverse=True)
        if 2 * len(distinct) <= children:
            by_each[column] = parts
    halves = 2 * np.arange(children) // children
    return np.vstack([halves, distinct_rows(by_each.T)[1], by_each])


class _Shown:
    """The leans that the measurements of some of a family's children show."""

    def __init__(self, family: Family, parts: Ints, children: Ints) -> None:
        expected, noisy, precision = (each[:, children] for each in (family.expected, family.noisy, family.precision))
        self.kinds, self.members = kinds, members = _leaning_groups(family)

        # Estimate each child's lean in each group. The variance of a count is taken as twice its mean.
        weights = expected / (1 / precision + 2 * expected)
        self.noise = 1 / (members @ (weights * expected))  # a variance, by group and then child
        self.leans = members @ (weights * (noisy - expected)) * self.noise
        # Each kind's lean is what it has beyond the kind before it. That alters its noise, by a factor which is learned
        # as the component `_NOISE`.
        self.leans[kinds == _MAKE_UP] -= self.leans[kinds == _DIVERSITY].sum(axis=0)
        self.leans[kinds == _DIVERSITY] -= self.leans[kinds == _SIZE]

        self.parts = [np.unique(part, return_inverse=True)[1] for part in parts[:, children]]
        self.densities = np.array([_densities(expected, part) for part in self.parts[:_GENERAL]])


def equations_of(family: Family, parts: Ints) -> Equations:
    """Give what one family tells of the leans. `parts` are its `divisions`."""
    equations, children = no_equations(len(parts)), _open_children(family)
    if not len(family.groups) or len(children) < 2:
        return equations
    # A large family is split at random, so that each sample has some of every large part.
    shuffled = np.random.default_rng(0).permutation(children)
    for sample in np.array_split(shuffled, math.ceil(len(children) / _MOST_CHILDREN)):
        equations += _equations_shown(_Shown(family, parts, sample))
    return equations


def _equations_shown(shown: _Shown) -> Equations:
    equations, children = no_equations(len(shown.parts)), shown.leans.shape[1]
    # A component's covariance is Z Z', where Z has a column for each of its independent effects.
    identity = np.eye(children)
    designs = [identity, identity, *(part[:, None] == np.unique(part) for part in shown.parts)]
    effects, starts = np.hstack(designs), np.cumsum([0] + [design.shape[1] for design in designs[:-1]])
    for kind, leans, noise in zip(shown.kinds, shown.leans, shown.noise):
        effects[:, :children] = identity * np.sqrt(noise)
        # What all the children share cannot be seen, so it is projected out.
        weights = 1 / (noise + _GUESS_AT_OWN)
        projection = np.diag(weights) - np.outer(weights, weights) / weights.sum()
        scores, overlaps = projection @ leans, (effects.T @ projection @ effects) ** 2
        equations.matrices[kind] += np.add.reduceat(np.add.reduceat(overlaps, starts, axis=0), starts, axis=1)
        equations.sums[kind] += np.add.reduceat((scores @ effects) ** 2, starts)
        equations.slope_matrices[kind] += shown.densities @ projection @ shown.densities.T
        equations.slope_sums[kind] += shown.densities @ scores
    return equations


def with_drawn_leans(family: Family, parts: Ints, learned: Leans, rng: np.random.Generator) -> Family:
    """Draw a family's leans, and move its expected counts by them. `parts` are its `divisions`."""
    if not len(family.groups):
        return family
    children = _open_children(family)
    shown = _Shown(family, parts, children)
    factors = np.maximum(1 + shown.members.T @ _draw_leans(shown, learned, rng), _LEAST_KEPT)
    expected = family.expected.copy()
    expected[:, children] *= factors
    return family._replace(expected=expected * (family.parent / expected.sum(axis=1))[:, None])


def _draw_leans(shown: _Shown, learned: Leans, rng: np.random.Generator) -> Floats:
    """Draw the children's leans, by group and then child: the sum of a trend, their parts' leans and their own."""
    variances = learned.variances[shown.kinds]
    own_variances = variances[:, [_OWN]]
    weights = 1 / (np.maximum(variances[:, [_NOISE]], _LEAST_NOISE) * shown.noise + own_variances)
    # The standard deviation of a part's lean, by group and then division.
    deviations = np.sqrt(variances + _UPPER_LIMIT * learned.errors[shown.kinds])[:, _FIRST_DIVISION:]

    trend = _centred(learned.slopes[shown.kinds] @ shown.densities, weights)
    if shown.leans.shape[1] <= _MOST_CHILDREN:
        inferred = _draw_from_posterior(shown.leans - trend, shown.parts, deviations, weights, rng)
    else:
        inferred = np.zeros(shown.leans.shape)
    # A release errs most where the noise hides a lean, and there the posterior has little of it.
    fresh = _draw_afresh(shown.parts, deviations, weights, rng)
    trust = own_variances * weights  # that what a child shows beyond its neighbours is not noise
    own = rng.normal(trust * (shown.leans - trend - inferred), np.sqrt(own_variances * (1 - trust)))
    return trend + inferred + fresh + own


def _draw_afresh(parts: list[Ints], deviations: Floats, weights: Floats, rng: np.random.Generator) -> Floats:
    """Draw a lean for each part, whatever the measurements show, and give each child the sum of its parts'."""
    sums = np.zeros(weights.shape)
    for part, deviation in zip(parts, deviations.T):
        sums += rng.normal(size=(len(deviation), part.max() + 1))[:, part] * deviation[:, None]
    return _centred(sums, weights)


def _draw_from_posterior(
    observed: Floats, parts: list[Ints], deviations: Floats, weights: Floats, rng: np.random.Generator
) -> Floats:
    """Draw the same sums given the `observed` ones, which have the precisions `weights`.

    This is Matheron's rule: simulate the leans and their observation, and correct them by how far that misses.
    """
    share_a_part = np.array([part[:, None] == part for part in parts])
    covariances = np.tensordot(deviations**2, share_a_part, axes=1)  # by group, then child, then child
    covariances = _centred(_centred(covariances, weights[:, None]).transpose(0, 2, 1), weights[:, None])
    noise_covariances = np.eye(weights.shape[1]) / weights[:, None]

    simulated = _draw_afresh(parts, deviations, weights, rng)
    misses = observed - rng.normal(simulated, weights**-0.5)
    corrections = covariances @ np.linalg.solve(covariances + noise_covariances, misses[:, :, None])
    return simulated + corrections[:, :, 0]


def _open_children(family: Family) -> Ints:
    """Give the children that can have a record."""
    return np.flatnonzero(family.expected.any(axis=0))


def _centred(leans: Floats, weights: Floats) -> Floats:
    """Take out what all the children share, which cannot be seen, and which the parent's counts undo."""
    return leans - (leans * weights).sum(axis=-1, keepdims=True) / weights.sum(axis=-1, keepdims=True)


def _densities(expected: Floats, parts: Ints) -> Floats:
    """Give, for each child, the logarithm of how many records the children of its part are expected to have each."""
    sizes = expected.sum(axis=0)
    open_children = np.maximum(np.bincount(parts, sizes > 0), 1)
    return np.log1p(np.bincount(parts, sizes) / open_children)[parts]


def _leaning_groups(family: Family) -> tuple[Ints, Floats]:
    """Give the kind and the cells of each group that leans: the whole type, all its minorities, and each of those.

    A minority within a minority takes both groups' leans, and so leans somewhat too far.
    """
    minorities: list[Bools] = []
    for coarser, groups in zip(family.groups, family.groups[1:]):
        is_minority = 2 * np.bincount(groups, family.parent)[groups] <= np.bincount(coarser, family.parent)[coarser]
        minorities += [groups == group for group in np.unique(groups[is_minority])]
    whole = np.ones(len(family.parent))
    if not minorities:
        return np.array([_SIZE]), whole[None]
    kinds = np.array([_SIZE, _DIVERSITY] + [_MAKE_UP] * len(minorities))
    return kinds, np.array([whole, np.any(minorities, axis=0), *minorities])
