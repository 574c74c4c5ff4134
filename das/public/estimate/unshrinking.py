"""Undoing the two biases of posterior means that matter most in the lowest areas.

A posterior mean is right on average for what the data show, but not for what is true. Areas that are truly small come
out too large, large ones too small, and an enclave too like its neighbours. Each correction here moves the estimates in
one direction, against that bias. How far follows from the size of the bias, as the family's own data show it.
"""

import numpy as np
from scipy import special

from das.model.arrays import Floats, Ints, sum_by

_NORMAL_SCORES = special.ndtri((np.arange(32) + 0.5) / 32)  # equally likely values of a standard normal variable
_HALF = 0.5  # a count of k stands for all from k - 1/2 to k + 1/2, which keeps logarithms finite
_TINY = 1e-9
_BALANCING_ROUNDS = 5


def unshrunk_totals(means: Floats, variances: Floats) -> Floats:
    """Spread siblings' posterior totals apart, until their expected errors do not go with the log of their true sizes.

    Each moves in proportion to its variance, and their sum stays as it is.
    """
    variances = variances + _TINY
    totals = _likely_totals(means, variances)
    sizes = np.log(totals + _HALF)
    sizes -= np.average(sizes.mean(axis=1), weights=variances)
    shrinkage = (sizes * (totals - means[:, None])).mean(axis=1).sum()
    # The mean square, in place of the squared mean, holds the step back among siblings that can hardly be told apart.
    step = shrinkage / ((sizes**2).mean(axis=1) @ variances + _TINY)
    return means + step * variances * sizes.mean(axis=1)


def _likely_totals(means: Floats, variances: Floats) -> Floats:
    """Give equally likely values of each total, as a gamma variable, by Wilson and Hilferty's cube of a normal one."""
    skews = (variances / (means + _HALF) ** 2 / 9)[:, None]
    shapes = np.maximum(1 - skews + _NORMAL_SCORES * np.sqrt(skews), 0) ** 3 + _TINY
    return means[:, None] * shapes / shapes.mean(axis=1, keepdims=True)


def enclave_lifts(mean: Floats, variance: Floats, noisy: Floats, parent: Ints, groups: Ints) -> Floats:
    """Give what to add to each entry, so that a child's largest group is not undercounted when it is not its parent's.

    `groups` numbers each cell's group from 0. Noise does not depend on who lives where. So the gaps between the noisy
    counts and the posterior means, weighted by each group's chance of being such an enclave, estimate the undercount.
    """
    count = groups.max() + 1
    if count == 1:
        return np.zeros(mean.shape)
    means, variances = sum_by(mean, groups, count) + _TINY, sum_by(variance, groups, count) + _TINY
    chances = _chances_of_being_largest(means, variances)
    chances[np.bincount(groups, parent).argmax()] = 0
    gaps = sum_by(np.where(variance > 0, noisy - mean, 0), groups, count)
    undercount = max((chances * gaps).sum(), 0)
    direction = _balanced(chances * np.sqrt(variances), room=variances + _HALF * (means > 2 * _TINY))
    reach = (chances * direction).sum()
    if reach < _TINY:
        return np.zeros(mean.shape)
    return (direction * undercount / reach / variances)[groups] * variance


def _chances_of_being_largest(means: Floats, variances: Floats) -> Floats:
    """Give each group's chance of outnumbering its strongest rival in each child.

    A small count is mostly zero, so each is taken as either zero or normal, with the same mean and variance.
    """
    first, second = np.argsort(-means, axis=0)[:2]
    rivals = np.where(np.arange(len(means))[:, None] == first, second, first)
    squares = means**2 + variances
    is_present = np.minimum(2 * means**2 / squares, 1)  # as for a count that is exponential when it is not zero
    mean_if_present = means / is_present
    variance_if_present = np.maximum(squares / is_present - mean_if_present**2, 0)
    lead = mean_if_present - np.take_along_axis(means, rivals, axis=0)
    return is_present * special.ndtr(
        lead / np.sqrt(variance_if_present + np.take_along_axis(variances, rivals, axis=0))
    )


def _balanced(changes: Floats, room: Floats) -> Floats:
    """Take back, in proportion to `room`, what some changes add to each child's total and to each group's."""
    for _ in range(_BALANCING_ROUNDS):
        for axis in (0, 1):
            changes = changes - room * changes.sum(axis, keepdims=True) / room.sum(axis, keepdims=True)
    return changes
