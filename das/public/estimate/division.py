"""Dividing some records between two halves, so that the first has its due of each part, and tables near its wishes.

There are three steps. Each keeps the parts exact, and aims at the least weighted sum of the tables' squared misses.

1. Raking gives each cell a fraction for the first half. Its odds are a product of one factor for each table, so
   whatever the tables do not show stays as it is in the two halves together.
2. Rounding takes the cells in turn, each up or down, whichever makes up better for the roundings so far.
3. Exchanges of records of one part, between the halves, mend what is left.

The result is near the best, and is not proved to be. In the kernels, x is the first half's count of each cell, j and k
are cells, t is a table, and a an answer.
"""

from typing import NamedTuple

import numpy as np

from das.model.arrays import Floats, Ints
from das.model.kernels import kernel
from das.public.estimate.descent import shuffle

_MOST_RAKINGS = 300
_ENOUGH_PROGRESS = 0.85  # raking stops after a pass that leaves more than this share of the squared misses,
_NEAR = 0.1  # or when they are under this on average, which is about what rounding adds
_MOST_FACTOR = 20.0  # by which one step of raking changes any odds
# Exchanges get a sweep for each record that a cell has on average, within these limits. Large counts need many, since
# raking leaves them further off, and the cost still follows the number of records.
_LEAST_SWEEPS = 3
_MOST_SWEEPS = 200
_ENOUGH_GAIN = 0.001  # for each answer: a sweep that lowers the weighted squared misses by less than this is the last
_PARTNERS = 32  # how many cells are tried, for the record that comes back
_LEAST_GAIN = 0.2  # of an exchange, as a share of the mean weight


class Division(NamedTuple):
    """The cells to divide, in order of their parts, and what the first half wants of their answers."""

    counts: Floats
    answers: Ints  # by cell, then table, in the order of `tables.Tables`. No two tables share an answer.
    table_starts: Ints  # each table's first answer, and where the last one's end
    part_starts: Ints  # likewise, each part's first cell
    due: Ints  # to the first half, of each part: more than none, and less than all
    wanted: Floats
    available: Floats  # of each answer, to both halves
    weights: Floats


@kernel()
def divide(division: Division, raked: int) -> Floats:
    """Give the first half's whole count of each cell. Raking takes only the first `raked` tables."""
    x, misses = np.empty(len(division.counts)), np.empty(len(division.wanted))
    _rake(division, x, misses, raked)
    misses[division.table_starts[raked] :] = 0  # so the other tables are kept where raking has left them
    _round(division, x, misses)
    _exchange(division, x, misses)
    return x


@kernel(error_model="numpy")
def _rake(division: Division, x: Floats, misses: Floats, tables: int) -> None:
    """Write a fractional x, and how far each answer is above what is wanted. Coarse tables end a pass, so fit best.

    Noisy tables contradict each other, so raking stalls before it meets them all. The exchanges go on from there.
    """
    counts, answers, table_starts, part_starts, due, wanted, available, weights = division
    odds, factors = np.empty(len(x)), np.empty(len(wanted))
    for part in range(len(due)):
        held = counts[part_starts[part] : part_starts[part + 1]].sum()
        for j in range(part_starts[part], part_starts[part + 1]):
            odds[j], x[j] = due[part] / (held - due[part]), counts[j] * due[part] / held
    all_weights = weights[: table_starts[tables]].sum()
    last = np.inf
    for raking in range(_MOST_RAKINGS + 1):
        left = _find_misses(division, x, misses, tables)
        if raking == _MOST_RAKINGS or left <= _NEAR * all_weights or left > _ENOUGH_PROGRESS * last:
            return
        last = left
        factors.fill(0)
        for t in range(tables - 1, -1, -1):
            for j in range(len(x)):
                factors[answers[j, t]] += x[j]
            for a in range(table_starts[t], table_starts[t + 1]):
                factors[a] = _factor(factors[a], min(max(wanted[a], 0.0), available[a]), available[a])
            for j in range(len(x)):
                odds[j] *= factors[answers[j, t]]
                x[j] = counts[j] * odds[j] / (1 + odds[j])
        for part in range(len(due)):
            span = slice(part_starts[part], part_starts[part + 1])
            _fill_part(counts[span], odds[span], x[span], due[part])


@kernel()
def _find_misses(division: Division, x: Floats, misses: Floats, tables: int) -> float:
    """Write the misses. Returns their weighted squares in the first `tables`, less what no division could mend."""
    misses.fill(0)
    for j in range(len(x)):
        for t in range(division.answers.shape[1]):
            misses[division.answers[j, t]] += x[j]
    squares = 0.0
    for a in range(division.table_starts[tables]):
        reachable = min(max(division.wanted[a], 0.0), division.available[a])
        squares += division.weights[a] * (misses[a] - reachable) ** 2
    misses -= division.wanted
    return squares


@kernel(error_model="numpy")
def _factor(has: float, wanted: float, available: float) -> float:
    """Give the change of odds that would take a sum to what is wanted, if all of its cells had the same odds."""
    slack = 0.01  # so that a sum which is empty or full can still move
    factor = (wanted + slack) * (available - has + slack) / ((has + slack) * (available - wanted + slack))
    return min(max(factor, 1 / _MOST_FACTOR), _MOST_FACTOR)


@kernel(error_model="numpy")
def _fill_part(counts: Floats, odds: Floats, x: Floats, due: float) -> None:
    """Bring a part's sum near to its due by the odds, and then onto it by scaling down the half that has too many."""
    held, has = counts.sum(), x.sum()
    for _ in range(10):
        if abs(has - due) < min(0.01 * min(due, held - due), 0.5):
            break
        factor, has = _factor(has, float(due), held), 0.0
        for j in range(len(x)):
            odds[j] *= factor
            x[j] = counts[j] * odds[j] / (1 + odds[j])
            has += x[j]
    for j in range(len(x)):
        if has > due:
            x[j] *= due / has
        else:
            x[j] = counts[j] - (counts[j] - x[j]) * (held - due) / (held - has)


@kernel(error_model="numpy")
def _round(division: Division, x: Floats, misses: Floats) -> None:
    """Round x in place, and keep `misses` up to date.

    A part's cells are taken in a shuffled order, or a small half would always get those in the middle of the list.
    """
    counts, answers, _, part_starts, due, _, _, weights = division
    order: Ints = np.arange(len(x))
    drifts = np.zeros(len(misses))  # what rounding has added so far
    state = np.uint64(len(x) + counts.sum())
    for part in range(len(due)):
        cells = order[part_starts[part] : part_starts[part + 1]]
        state = shuffle(cells, state)
        to_raise, left = due[part], len(cells)
        for j in cells:
            to_raise -= int(_floor(x[j], counts[j]))
        drift = 0.0  # of the part's own sum, which weighs as much as all of a cell's tables
        for j in cells:
            whole = _floor(x[j], counts[j])
            weight = pull = 0.0
            for t in range(answers.shape[1]):
                weight += weights[answers[j, t]]
                pull += weights[answers[j, t]] * drifts[answers[j, t]]
            is_better_up = pull + weight * (drift + 1 - 2 * (x[j] - whole)) < 0
            if to_raise == left or (to_raise > 0 and is_better_up):
                whole += 1
                to_raise -= 1
            left -= 1
            change, x[j] = whole - x[j], whole
            drift += change
            for t in range(answers.shape[1]):
                drifts[answers[j, t]] += change
    for a in range(len(misses)):
        misses[a] += drifts[a]


@kernel()
def _floor(value: float, count: float) -> float:
    """Round down, and leave room for one more of the cell's `count` records."""
    return min(max(np.floor(value), 0.0), count - 1)


@kernel(error_model="numpy")
def _exchange(division: Division, x: Floats, misses: Floats) -> None:
    """Exchange records between the halves, in place, while that lowers the weighted squared misses."""
    least_gain = _LEAST_GAIN * division.weights.sum() / max(len(misses), 1)
    pulls = division.weights * misses
    slopes, takers = np.empty(len(x)), np.empty(len(x), np.int64)
    records_per_cell = int(division.counts.sum()) // len(x)
    for sweep in range(min(max(records_per_cell, _LEAST_SWEEPS), _MOST_SWEEPS)):
        gain = 0.0
        for part in range(len(division.due)):
            gain += _exchange_in_part(division, part, x, pulls, least_gain, sweep * _PARTNERS, slopes, takers)
        if gain < _ENOUGH_GAIN * len(misses):
            break


@kernel(error_model="numpy", inline="always")
def _exchange_in_part(
    division: Division, part: int, x: Floats, pulls: Floats, least_gain: float, turn: int, slopes: Floats, takers: Ints
) -> float:
    """Try to give up each cell that the first half has too much of, for one that it lacks.

    Returns the fall in the weighted squared misses. `pulls` has each answer's miss times its weight. `slopes` and
    `takers` are room to work in.
    """
    counts, answers, _, part_starts, _, _, _, weights = division
    start, stop = part_starts[part], part_starts[part + 1]
    mean, found, gained = 0.0, 0, 0.0
    for j in range(start, stop):
        slopes[j] = _slope(answers, pulls, j)
        mean += slopes[j]
    mean /= stop - start
    for k in range(start, stop):
        if x[k] < counts[k] and slopes[k] < mean + least_gain:
            takers[found] = k
            found += 1
    if not found:
        return 0.0
    turn %= found  # the takers are tried in rotation
    for j in range(start, stop):
        if x[j] == 0:
            continue
        slope = _slope(answers, pulls, j)
        if slope < mean:
            continue
        best, best_gain, best_step = -1, least_gain, 0.0
        for _ in range(min(found, _PARTNERS)):
            turn = turn + 1 if turn + 1 < found else 0
            k = takers[turn]
            if slope - slopes[k] < least_gain or x[k] == counts[k]:
                continue
            fall, curvature = slope, 0.0
            for t in range(answers.shape[1]):
                out, into = answers[j, t], answers[k, t]
                fall -= pulls[into]
                curvature += (weights[out] + weights[into]) * (out != into)
            if 2 * fall > curvature > 0:
                step = min(np.floor(fall / curvature + 0.5), x[j], counts[k] - x[k])
                gain = step * (fall - step * curvature / 2)
                if gain > best_gain:
                    best, best_gain, best_step = k, gain, step
        if best >= 0:
            x[j] -= best_step
            x[best] += best_step
            for t in range(answers.shape[1]):
                pulls[answers[j, t]] -= weights[answers[j, t]] * best_step
                pulls[answers[best, t]] += weights[answers[best, t]] * best_step
            gained += 2 * best_gain  # which is of half the squares, as the slopes are
    return gained


@kernel(inline="always")
def _slope(answers: Ints, pulls: Floats, j: int) -> float:
    """Give half the rise in the weighted squared misses for each record of a cell that the first half takes."""
    slope = 0.0
    for t in range(answers.shape[1]):
        slope += pulls[answers[j, t]]
    return slope
