"""Handing a parent's records to its children, so that each has its given counts and tables near its targets.

The children are cut into two halves, the records are divided between those, and so on down to single children. A half
is then like a level between, whose targets are its children's sums. Only the cells that a half really holds are ever
listed, so time and memory follow the records, and not the parent's cells times the children.

One division has three steps. Each keeps every part's count exact, and lowers the weighted squared misses of the tables.

1. Raking gives each cell a fraction for the first half. Its odds are a product of one factor for each table, so whatever
   the tables do not show stays as the parent has it.
2. Rounding takes the cells in turn, each up or down, whichever makes up better for the roundings so far.
3. Exchanges of records of one part, between the halves, mend what is left.

In the kernels, j and k are cells, t is a table, and a one of the family's answers.
"""

from typing import NamedTuple

import numpy as np

from das.model.arrays import Floats, Ints
from das.model.kernels import kernel
from das.public.estimate.descent import shuffle
from das.public.estimate.tables import Layout
from das.public.estimate.targets import Answers

_LEAST_VARIANCE = 0.5  # added to a half's for its weight, since whole records cannot come much nearer than that
_MOST_RAKINGS = 60
_ENOUGH_PROGRESS = 0.85  # raking stops at a pass that leaves more than this share of the squared misses
_NEAR = 0.1  # or when they are under this, on average, which is about what rounding adds
_MOST_FACTOR = 20.0  # by which one step of raking changes any odds
_EXCHANGE_SWEEPS = 3
_PARTNERS = 32  # how many cells are tried, for the record that comes back
_LEAST_GAIN = 0.2  # of an exchange, as a share of the mean weight


class _Holding(NamedTuple):
    """The records of a run of children, in order of their parts."""

    start: int
    stop: int
    cells: Ints
    counts: Ints


class _Division(NamedTuple):
    """The cells of the parts that both halves have, which are all that is left to decide."""

    counts: Floats
    answers: Ints  # by cell, then table, numbered afresh
    table_starts: Ints  # each table's first answer, and where the last one's end
    part_starts: Ints
    due: Floats  # to the first half, of each part
    wanted: Floats  # by the first half, of each answer
    available: Floats  # to both
    weights: Floats


@kernel(nogil=True)  # so that a lock on S3 is renewed meanwhile
def hand_out(layout: Layout, parent: Ints, given: Ints, targets: Answers) -> tuple[Ints, Ints, Ints]:
    """Give the child, the cell and the count of each of the children's entries. `given` is by part, then child."""
    part_of = np.repeat(np.arange(len(given)), np.diff(layout.part_starts))
    before = np.zeros(given.shape[1] + 1, np.int64)  # the records of the children before each
    before[1:] = np.cumsum(given.sum(axis=0))
    numbers = np.full(layout.table_starts[-1], -1, np.int32)
    waiting = [_Holding(0, given.shape[1], np.arange(len(parent)), parent)]
    done = waiting[:0]
    while waiting:
        holding = waiting.pop()
        start, stop, cells, counts = holding
        if stop - start == 1 or not len(cells):
            done.append(holding)
            continue
        half = (before[start] + before[stop]) / 2
        middle = start + 1 + np.argmin(np.abs(before[start + 1 : stop] - half))
        first = _first_half(layout, part_of, given, targets, holding, middle, numbers)
        waiting.append(_Holding(middle, stop, cells[first < counts], (counts - first)[first < counts]))
        waiting.append(_Holding(start, middle, cells[first > 0], first[first > 0]))

    entries = np.empty((3, sum([len(holding.cells) for holding in done])), np.int64)
    at = 0
    for child, _, cells, counts in done:
        for j in range(len(cells)):
            entries[0, at], entries[1, at], entries[2, at] = child, cells[j], counts[j]
            at += 1
    return entries[0], entries[1], entries[2]


@kernel(error_model="numpy")
def _first_half(
    layout: Layout, part_of: Ints, given: Ints, targets: Answers, holding: _Holding, middle: int, numbers: Ints
) -> Ints:
    """Decide how many of each cell's records go to the children before `middle`. `numbers` is room, all -1."""
    start, stop, cells, counts = holding
    first = np.zeros(len(cells), np.int64)
    open_cells = np.empty(len(cells), np.int64)  # places in the holding
    part_starts, due = np.zeros(len(given) + 1, np.int64), np.empty(len(given))
    opened = parts = j = 0
    while j < len(cells):
        part, end, held = part_of[cells[j]], j, 0
        while end < len(cells) and part_of[cells[end]] == part:
            held += counts[end]
            end += 1
        own = given[part, start:middle].sum()
        if own == held:
            first[j:end] = counts[j:end]
        elif own > 0:
            for k in range(j, end):
                open_cells[opened + k - j] = k
            opened += end - j
            due[parts], part_starts[parts + 1] = own, opened
            parts += 1
        j = end
    if not parts:
        return first

    open_cells = open_cells[:opened]
    division = _division(
        layout, targets, holding, middle, first, open_cells, part_starts[: parts + 1], due[:parts], numbers
    )
    x = _raked(division)
    misses = _misses(division, x)
    _round(division, x, misses)
    _exchange(division, x, misses)
    for j in range(opened):
        first[open_cells[j]] = round(x[j])
    return first


@kernel(error_model="numpy")
def _division(
    layout: Layout, targets: Answers, holding: _Holding, middle: int, first: Ints,
    open_cells: Ints, part_starts: Ints, due: Floats, numbers: Ints,
) -> _Division:  # fmt: skip
    """Number the open cells' answers, and work out what the first half wants of each, beyond what it has in `first`.

    Where the two halves' targets do not add up to what there is, the less certain one gives way more.
    """
    start, stop, cells, counts = holding
    tables = layout.answers.shape[1]
    answers, table_starts = np.empty((len(open_cells), tables), np.int32), np.zeros(tables + 1, np.int64)
    originals = np.empty(min(answers.size, len(numbers)), np.int32)
    size = 0
    for t in range(tables):
        for j, place in enumerate(open_cells):
            a = layout.answers[cells[place], t]
            if numbers[a] < 0:
                numbers[a], originals[size] = size, a
                size += 1
            answers[j, t] = numbers[a]
        table_starts[t + 1] = size

    held, wanted, available, weights = np.zeros(size), np.zeros(size), np.zeros(size), np.empty(size)
    for j in range(len(cells)):
        for t in range(tables):
            number = numbers[layout.answers[cells[j], t]]
            if number >= 0:
                held[number] += counts[j]
                wanted[number] -= first[j]
    for j, place in enumerate(open_cells):
        for t in range(tables):
            available[answers[j, t]] += counts[place]
    for number in range(size):
        a = originals[number]
        numbers[a] = -1
        ours = our_variance = theirs = their_variance = 1e-12
        for i in range(start, middle):
            ours += targets.values[a, i]
            our_variance += targets.variances[a, i]
        for i in range(middle, stop):
            theirs += targets.values[a, i]
            their_variance += targets.variances[a, i]
        wanted[number] += ours + (held[number] - ours - theirs) * our_variance / (our_variance + their_variance)
        weights[number] = 1 / (our_variance + _LEAST_VARIANCE) + 1 / (their_variance + _LEAST_VARIANCE)
    own_counts = counts[open_cells].astype(np.float64)
    return _Division(own_counts, answers, table_starts, part_starts, due, wanted, available, weights)


@kernel(error_model="numpy")
def _raked(division: _Division) -> Floats:
    """Give the first half's fractional count of each cell. Coarse tables come last in a pass, so they fit best."""
    counts, answers, table_starts, part_starts, due, wanted, available, weights = division
    odds, x = np.empty(len(counts)), np.empty(len(counts))
    for part in range(len(due)):
        span = slice(part_starts[part], part_starts[part + 1])
        held = counts[span].sum()
        odds[span] = due[part] / (held - due[part])
        x[span] = counts[span] * (due[part] / held)
    reachable = np.minimum(np.maximum(wanted, 0), available)
    factors, last = np.empty(len(wanted)), np.inf
    for _ in range(_MOST_RAKINGS):
        squares = (weights * (_misses(division, x) + wanted - reachable) ** 2).sum()
        if squares <= _NEAR * weights.sum() or squares > _ENOUGH_PROGRESS * last:
            break
        last = squares
        factors[:] = 0
        for t in range(answers.shape[1] - 1, -1, -1):
            for j in range(len(x)):
                factors[answers[j, t]] += x[j]
            for a in range(table_starts[t], table_starts[t + 1]):
                factors[a] = _factor(factors[a], reachable[a], available[a])
            for j in range(len(x)):
                odds[j] *= factors[answers[j, t]]
                x[j] = counts[j] * odds[j] / (1 + odds[j])
        for part in range(len(due)):
            span = slice(part_starts[part], part_starts[part + 1])
            _fill_part(counts[span], odds[span], x[span], due[part])
    return x


@kernel(error_model="numpy", inline="always")
def _factor(has: float, wanted: float, available: float) -> float:
    """Give the change of odds that would take a sum to what is wanted, if all of its cells had the same odds."""
    slack = 0.01  # so that a sum which is empty or full can still move
    factor = (wanted + slack) * (available - has + slack) / ((has + slack) * (available - wanted + slack))
    return min(max(factor, 1 / _MOST_FACTOR), _MOST_FACTOR)


@kernel(error_model="numpy")
def _fill_part(counts: Floats, odds: Floats, x: Floats, due: float) -> None:
    """Bring a part's sum near to what is due by its odds, and then onto it by scaling one of the halves down."""
    held, has = counts.sum(), x.sum()
    for _ in range(10):
        if abs(has - due) < 0.01 * min(due, held - due):
            break
        factor, has = _factor(has, due, held), 0.0
        for j in range(len(x)):
            odds[j] *= factor
            x[j] = counts[j] * odds[j] / (1 + odds[j])
            has += x[j]
    for j in range(len(x)):
        if has > due:
            x[j] *= due / has
        else:
            x[j] = counts[j] - (counts[j] - x[j]) * (held - due) / (held - has)


@kernel()
def _misses(division: _Division, x: Floats) -> Floats:
    """Give how far each answer of the first half is above what it wants."""
    misses = -division.wanted
    for j in range(len(x)):
        for t in range(division.answers.shape[1]):
            misses[division.answers[j, t]] += x[j]
    return misses


@kernel(error_model="numpy")
def _round(division: _Division, x: Floats, misses: Floats) -> None:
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
        to_raise, left = round(due[part]), len(cells)
        for j in cells:
            to_raise -= int(_floor(x[j], counts[j]))
        drift = 0.0  # of the part's own sum, which weighs as much as all of a cell's tables
        for j in cells:
            floor = _floor(x[j], counts[j])
            weight = pull = 0.0
            for t in range(answers.shape[1]):
                weight += weights[answers[j, t]]
                pull += weights[answers[j, t]] * drifts[answers[j, t]]
            is_better_up = pull + weight * (drift + 1 - 2 * (x[j] - floor)) < 0
            change = floor - x[j]
            if to_raise == left or (to_raise > 0 and is_better_up):
                change += 1
                to_raise -= 1
            left -= 1
            x[j] = round(x[j] + change)
            drift += change
            for t in range(answers.shape[1]):
                drifts[answers[j, t]] += change
    misses += drifts


@kernel(inline="always")
def _floor(value: float, count: float) -> float:
    """Round down, and leave room for one more of the cell's `count` records."""
    return min(max(np.floor(value), 0.0), count - 1)


@kernel(error_model="numpy")
def _exchange(division: _Division, x: Floats, misses: Floats) -> None:
    """Exchange records between the halves, in place, while that lowers the weighted squared misses."""
    counts, answers, _, part_starts, due, _, _, weights = division
    tables = answers.shape[1]
    least_gain = _LEAST_GAIN * weights.sum() / max(len(weights), 1)
    pulls = weights * misses
    slopes = np.empty(len(x))  # of the squared misses in each cell, as they were when its part was begun
    takers = np.empty(len(x), np.int64)
    for sweep in range(_EXCHANGE_SWEEPS):
        made = 0
        for part in range(len(due)):
            start, stop = part_starts[part], part_starts[part + 1]
            mean = 0.0
            for j in range(start, stop):
                slopes[j] = _slope(answers, pulls, j)
                mean += slopes[j] / (stop - start)
            found = 0
            for k in range(start, stop):
                if x[k] < counts[k] and slopes[k] < mean + least_gain:
                    takers[found] = k
                    found += 1
            turn = sweep * _PARTNERS
            for j in range(start, stop):
                if x[j] == 0 or not found:
                    continue
                slope = _slope(answers, pulls, j)
                if slope < mean:
                    continue
                best, best_gain, best_step = -1, least_gain, 0.0
                for _ in range(min(found, _PARTNERS)):
                    turn = turn + 1 if turn + 1 < found else (turn + 1) % found
                    k = takers[turn]
                    if slope - slopes[k] < least_gain or x[k] == counts[k]:
                        continue
                    fall, curvature = slope, 0.0
                    for t in range(tables):
                        out, into = answers[j, t], answers[k, t]
                        fall -= pulls[into]
                        curvature += (weights[out] + weights[into]) * (out != into)
                    if 2 * fall > curvature > 0:
                        step = min(np.floor(fall / curvature + 0.5), x[j], counts[k] - x[k])
                        gain = step * (fall - step * curvature / 2)
                        if gain > best_gain:
                            best, best_gain, best_step = k, gain, step
                if best >= 0:
                    for cell, change in ((j, -best_step), (best, best_step)):
                        x[cell] += change
                        for t in range(tables):
                            pulls[answers[cell, t]] += weights[answers[cell, t]] * change
                    made += 1
        if made <= len(x) // 100:
            break


@kernel(inline="always")
def _slope(answers: Ints, pulls: Floats, j: int) -> float:
    """Give half the rise in the weighted squared misses for each record of a cell that the first half takes."""
    slope = 0.0
    for t in range(answers.shape[1]):
        slope += pulls[answers[j, t]]
    return slope
