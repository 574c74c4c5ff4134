"""A child's aims, which are what it should have in each table: its noisy answers, drawn toward its parent's.

A child is expected to have its parent's cells of each part, in proportion to its given count there. Its tables stray
from that, and an answer that is expected to be m has the variance

    clumping * m + spread * m^2

Clumping stands for chance and for households, and spread for neighbourhoods that differ in kind. Each family chooses
the two for each table, by the likelihood of its noisy answers. Tables are taken from the coarsest, and what is expected
of one is first scaled to agree with the coarser ones: a tract with many children has many five-year-olds.

In the kernels, j is a cell, i one of the n children, t a table, and a one of the family's answers.
"""

from typing import NamedTuple

import numpy as np

from das.model.arrays import Bools, Floats, Ints
from das.model.kernels import kernel
from das.public.estimate.tables import Numbering

# The ladders that the likelihood climbs, and the rungs that it starts from.
_LADDERS = np.array(
    [
        [0.1, 0.2, 0.4, 0.7, 1.0, 1.5, 2.5, 4.0, 8.0, 20.0, 100.0],  # clumping
        [0.0, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 30.0],  # spread
    ]
)
_START = np.array([4, 5])
_COST_OF_RUNG = 0.5  # in log likelihood, so that where the noise hides everything, the weights stay where they start
_ANSWERS_TO_LEARN_FROM = 20_000  # in a larger table, evenly spaced ones stand for the rest
_FREEDOM = 4.0  # of Student's t, whose long tails let a college town or a retirement village be as it was measured
# Noise can make a coarser table negative. It still leaves this share of what is expected, or one record, if less.
_LEAST_SCALE = 0.05
_SCALINGS = 2  # passes over the coarser tables, which may cross each other


class AnswerEstimates(NamedTuple):
    """Estimates of a family's answers, by answer and then child."""

    values: Floats
    variances: Floats  # infinite where nothing is known


def usual_variance(expected: Floats) -> Floats:
    """Give the prior's variance of answers that are expected to be these, before a family has learned its own."""
    return expected * (_LADDERS[0, _START[0]] + _LADDERS[1, _START[1]] * expected)


@kernel()
def expected_answers(numbering: Numbering, parent: Ints, fractions: Floats) -> Floats:
    """Divide the parent's answers. `fractions` has each child's fraction of each part, by part and then child."""
    expected = np.zeros((numbering.table_starts[-1], fractions.shape[1]))
    in_part = np.zeros(len(expected))
    for part in range(len(fractions)):
        cells = range(numbering.part_starts[part], numbering.part_starts[part + 1])
        for j in cells:
            for a in numbering.answers[j]:
                in_part[a] += parent[j]
        for j in cells:
            for a in numbering.answers[j]:
                count = in_part[a]
                if count > 0:
                    for i in range(fractions.shape[1]):
                        expected[a, i] += count * fractions[part, i]
                    in_part[a] = 0
    return expected


@kernel(error_model="numpy", nogil=True)
def aims_of(
    numbering: Numbering, is_finer: Bools, expected: Floats, measured: AnswerEstimates, has_prior: bool, normals: Floats
) -> AnswerEstimates:
    """Give each answer's posterior mean and variance. `expected` is overwritten.

    Without `has_prior`, what is expected counts only where nothing was measured. With standard `normals`, one for each
    answer and child, the values are a draw from the posterior.
    """
    tables, starts = len(is_finer), numbering.table_starts
    means, variances = np.zeros(expected.shape), np.zeros(expected.shape)
    is_measured, has_moved = np.zeros(tables, np.bool_), np.zeros(tables, np.bool_)
    for t in range(tables):
        is_measured[t] = _any_known(measured.variances[starts[t] : starts[t + 1]])
    for t in range(tables):
        rows = slice(starts[t], starts[t + 1])
        for _ in range(_SCALINGS):
            for coarser in range(t):
                if is_finer[t, coarser] and has_moved[coarser]:
                    _scale(numbering, t, coarser, expected, means)
        noisy = AnswerEstimates(measured.values[rows].copy(), measured.variances[rows].copy())
        for finer in range(t + 1, tables):
            if is_finer[finer, t] and is_measured[finer]:
                _pool(numbering, t, finer, expected, measured, noisy)
        _posterior(expected[rows], noisy, has_prior, means[rows], variances[rows])
        if len(normals):
            for a in range(starts[t], starts[t + 1]):
                for i in range(expected.shape[1]):
                    means[a, i] += np.sqrt(variances[a, i]) * normals[a, i]
        has_moved[t] = len(normals) > 0 or _any_known(noisy.variances)
    return AnswerEstimates(means, variances)


@kernel()
def _any_known(variances: Floats) -> bool:
    for variance in variances.ravel():  # noqa: SIM110 (Numba cannot compile a generator)
        if variance < np.inf:
            return True
    return False


@kernel(error_model="numpy")
def _scale(numbering: Numbering, t: int, coarser: int, expected: Floats, found: Floats) -> None:
    """Scale what is expected of a table, so that it adds up to what has been found of a coarser one."""
    first, n = numbering.table_starts[coarser], expected.shape[1]
    own = range(numbering.table_starts[t], numbering.table_starts[t + 1])
    scales = np.zeros((numbering.table_starts[coarser + 1] - first, n))
    for a in own:
        row = numbering.answers[numbering.a_cell[a], coarser] - first
        for i in range(n):
            scales[row, i] += expected[a, i]
    for row in range(len(scales)):
        for i in range(n):
            if scales[row, i] > 0:
                least = min(_LEAST_SCALE * scales[row, i], 1.0)
                scales[row, i] = max(found[first + row, i], least) / scales[row, i]
    for a in own:
        row = numbering.answers[numbering.a_cell[a], coarser] - first
        for i in range(n):
            expected[a, i] *= scales[row, i]


@kernel(error_model="numpy")
def _pool(
    numbering: Numbering, t: int, finer: int, expected: Floats, measured: AnswerEstimates, noisy: AnswerEstimates
) -> None:
    """Pool a table's `noisy` answers, by inverse variance, with the sums of a finer table's measurements."""
    sums, variances = np.zeros(noisy.values.shape), np.zeros(noisy.values.shape)
    for a in range(numbering.table_starts[finer], numbering.table_starts[finer + 1]):
        row = numbering.answers[numbering.a_cell[a], t] - numbering.table_starts[t]
        for i in range(expected.shape[1]):
            if expected[a, i] > 0:
                sums[row, i] += measured.values[a, i]
                variances[row, i] += measured.variances[a, i]
    for row in range(len(sums)):
        for i in range(expected.shape[1]):
            if 0 < variances[row, i] < np.inf:
                noisy.variances[row, i] = 1 / (1 / noisy.variances[row, i] + 1 / variances[row, i])
                gain = noisy.variances[row, i] / variances[row, i]
                noisy.values[row, i] += (sums[row, i] - noisy.values[row, i]) * gain


@kernel(error_model="numpy")
def _posterior(expected: Floats, noisy: AnswerEstimates, has_prior: bool, means: Floats, variances: Floats) -> None:
    """Write one table's posterior means and variances. An answer that a child cannot have keeps zero for both."""
    rungs = _learned(expected, noisy) if has_prior else _START.copy()
    clumping, spread = _LADDERS[0, rungs[0]], _LADDERS[1, rungs[1]]
    for row in range(len(expected)):
        for i in range(expected.shape[1]):
            mean, noise = expected[row, i], noisy.variances[row, i]
            usual = mean * (clumping + spread * mean)
            if mean == 0 or noise == np.inf:
                means[row, i], variances[row, i] = mean, usual
                continue
            gap, gain = noisy.values[row, i] - mean, 1.0
            if has_prior:
                gain = usual / (usual + noise)
                for _ in range(3):  # steps of expectation and maximisation, for this answer's own variance
                    own = (_FREEDOM * usual + (gain * gap) ** 2 + gain * noise) / (_FREEDOM + 1)
                    gain = own / (own + noise)
            means[row, i], variances[row, i] = mean + gain * gap, gain * noise


@kernel(error_model="numpy")
def _learned(expected: Floats, noisy: AnswerEstimates) -> Ints:
    """Move along each ladder in turn, twice over, while the likelihood of one table's noisy answers rises."""
    known = np.empty((min(expected.size, _ANSWERS_TO_LEARN_FROM + expected.shape[1]), 3))
    count = 0
    for row in range(0, len(expected), 1 + expected.size // _ANSWERS_TO_LEARN_FROM):
        for i in range(expected.shape[1]):
            mean, noise = expected[row, i], noisy.variances[row, i]
            if mean > 0 and noise < np.inf:
                known[count, 0], known[count, 1], known[count, 2] = mean, noise, noisy.values[row, i] - mean
                count += 1
    known = known[:count]
    rungs = _START.copy()
    best = _likelihood(rungs, known)
    for ladder in (1, 0, 1, 0):
        start = rungs[ladder]
        for step in (1, -1):
            while 0 <= rungs[ladder] + step < _LADDERS.shape[1]:
                rungs[ladder] += step
                found = _likelihood(rungs, known)
                if not found > best:
                    rungs[ladder] -= step
                    break
                best = found
            if rungs[ladder] != start:
                break
    return rungs


@kernel(error_model="numpy")
def _likelihood(rungs: Ints, known: Floats) -> float:
    """Give the log likelihood, less the cost of the rungs. Each row of `known` has a mean, a noise and a gap."""
    clumping, spread = _LADDERS[0, rungs[0]], _LADDERS[1, rungs[1]]
    total = -_COST_OF_RUNG * (abs(rungs[0] - _START[0]) + abs(rungs[1] - _START[1]))
    for at in range(len(known)):
        mean, noise, gap = known[at, 0], known[at, 1], known[at, 2]
        variance = mean * (clumping + spread * mean) + noise
        total -= (np.log(variance) + gap**2 / variance) / 2
    return total
