"""Handing a parent's records to its children, so that each has its given counts and tables near its aims.

The children are cut into two halves, the records are divided between those, and so on down to single children. A half
is like a level between, whose aims are its children's sums. Only the cells that a half really holds are ever listed,
so nothing is as large as the parent's cells times the children.

In the kernels, j is a cell, i a child, t a table, and a one of the family's answers.
"""

from typing import NamedTuple

import numpy as np

from das.model.arrays import Ints
from das.model.kernels import kernel
from das.public.estimate.aims import AnswerEstimates
from das.public.estimate.division import Division, divide
from das.public.estimate.tables import Numbering

_LEAST_VARIANCE = 0.5  # added to a half's for its weight, since whole records cannot come much nearer than that
_TINY = 1e-12


class _Records(NamedTuple):
    """The records of the children from `start` to `stop`, in order of their parts."""

    start: int
    stop: int
    cells: Ints
    counts: Ints


class _Undecided(NamedTuple):
    """The cells of the parts that both halves have, which are all that is left to decide."""

    places: Ints  # among the records to divide
    part_starts: Ints
    due: Ints  # to the first half, of each part


@kernel(nogil=True)  # so that a lock on S3 is renewed meanwhile
def hand_out(
    numbering: Numbering, parent: Ints, given: Ints, aims: AnswerEstimates, raked: int
) -> tuple[Ints, Ints, Ints]:
    """Give the child, the cell and the count of each of the children's entries. `given` is by part, then child.

    Only the first `raked` tables shape the division. The others just guide its rounding.
    """
    numbers = np.full(numbering.table_starts[-1], -1, np.int32)
    sizes = np.zeros(given.shape[1], np.int64)
    for part in range(len(given)):
        for i in range(len(sizes)):
            sizes[i] += given[part, i]
    waiting, done = [_Records(0, len(sizes), np.arange(len(parent)), parent)], []
    entries = 0
    while waiting:
        whole = waiting.pop()
        if whole.stop - whole.start == 1 or not len(whole.cells):
            done.append(whole)
            entries += len(whole.cells)
            continue
        middle = _middle(sizes, whole.start, whole.stop)
        first = np.zeros(len(whole.cells), np.int64)
        undecided = _undecided_parts(numbering, given, whole, middle, first)
        if len(undecided.due):
            x = divide(_division(numbering, aims, whole, middle, first, undecided, numbers), raked)
            for j, place in enumerate(undecided.places):
                first[place] = round(x[j])
        waiting.append(_records_of(middle, whole.stop, whole.cells, whole.counts - first))
        waiting.append(_records_of(whole.start, middle, whole.cells, first))

    children, cells, counts = np.empty(entries, np.int64), np.empty(entries, np.int64), np.empty(entries, np.int64)
    at = 0
    for whole in done:
        for j in range(len(whole.cells)):
            children[at], cells[at], counts[at] = whole.start, whole.cells[j], whole.counts[j]
            at += 1
    return children, cells, counts


@kernel()
def _middle(sizes: Ints, start: int, stop: int) -> int:
    """Find where to cut a run of two or more children, so that the halves have about as many records."""
    total = sizes[start:stop].sum()
    middle, before = start + 1, sizes[start]
    while middle < stop - 1 and 2 * before + sizes[middle] < total:
        before += sizes[middle]
        middle += 1
    return middle


@kernel()
def _records_of(start: int, stop: int, cells: Ints, counts: Ints) -> _Records:
    """Leave out the cells that have no records."""
    kept_cells, kept_counts, kept = np.empty(len(cells), np.int64), np.empty(len(cells), np.int64), 0
    for j in range(len(cells)):
        kept_cells[kept], kept_counts[kept] = cells[j], counts[j]
        kept += counts[j] > 0
    return _Records(start, stop, kept_cells[:kept].copy(), kept_counts[:kept].copy())


@kernel()
def _undecided_parts(numbering: Numbering, given: Ints, whole: _Records, middle: int, first: Ints) -> _Undecided:
    """Find the parts that both halves have. The records of those that only the first has are put in `first`."""
    cells, counts = whole.cells, whole.counts
    places = np.empty(len(cells), np.int64)
    part_starts, due = np.zeros(len(given) + 1, np.int64), np.empty(len(given), np.int64)
    found = parts = end = 0
    for part in range(len(given)):
        begin, held = end, 0
        while end < len(cells) and cells[end] < numbering.part_starts[part + 1]:
            held += counts[end]
            end += 1
        own = given[part, whole.start : middle].sum() if held else 0
        if own == held:
            for j in range(begin, end):
                first[j] = counts[j]
        elif own > 0:
            for j in range(begin, end):
                places[found] = j
                found += 1
            due[parts], part_starts[parts + 1] = own, found
            parts += 1
    return _Undecided(places[:found], part_starts[: parts + 1], due[:parts])


@kernel(error_model="numpy")
def _division(
    numbering: Numbering,
    aims: AnswerEstimates,
    whole: _Records,
    middle: int,
    first: Ints,
    undecided: _Undecided,
    numbers: Ints,
) -> Division:
    """Number the undecided cells' answers, and find what the first half wants of each, beyond what it has in `first`.

    Where the two halves' aims do not add up to what there is, the less certain one gives way more. `numbers` is
    room for the new numbers, and is all -1 before and after.
    """
    cells, counts, tables = whole.cells, whole.counts, numbering.answers.shape[1]
    answers, table_starts = np.empty((len(undecided.places), tables), np.int32), np.zeros(tables + 1, np.int64)
    originals, size = np.empty(min(answers.size, len(numbers)), np.int32), 0
    for t in range(tables):
        for j, place in enumerate(undecided.places):
            a = numbering.answers[cells[place], t]
            if numbers[a] < 0:
                numbers[a], originals[size] = size, a
                size += 1
            answers[j, t] = numbers[a]
        table_starts[t + 1] = size

    own_counts, available = np.empty(len(answers)), np.zeros(size)
    settled, wanted, weights = np.zeros(size), np.zeros(size), np.empty(size)
    j = 0
    for place in range(len(cells)):
        if j < len(answers) and undecided.places[j] == place:
            own_counts[j] = counts[place]
            for t in range(tables):
                available[answers[j, t]] += counts[place]
            j += 1
            continue
        for t in range(tables):
            number = numbers[numbering.answers[cells[place], t]]
            if number >= 0:
                settled[number] += counts[place]
                wanted[number] -= first[place]

    for number in range(size):
        a = originals[number]
        numbers[a] = -1
        ours = our_variance = theirs = their_variance = _TINY
        for i in range(whole.start, middle):
            ours += aims.values[a, i]
            our_variance += aims.variances[a, i]
        for i in range(middle, whole.stop):
            theirs += aims.values[a, i]
            their_variance += aims.variances[a, i]
        surplus = available[number] + settled[number] - ours - theirs
        wanted[number] += ours + surplus * our_variance / (our_variance + their_variance)
        weights[number] = 1 / (our_variance + _LEAST_VARIANCE) + 1 / (their_variance + _LEAST_VARIANCE)
    return Division(own_counts, answers, table_starts, undecided.part_starts, undecided.due, wanted, available, weights)
