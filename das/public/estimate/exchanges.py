"""After rounding: exchanges of records between siblings, which bring their tables nearer the fractional solution's.

The rounding flow holds one nested chain of sums. A table that crosses the chain drifts, and the more so when a prior
has spread small fractions over many cells. In an exchange, one child gives another a record and takes back one of the
same type in another cell. That keeps the parent's cells, and each child's sums by type, and so every constraint.
Entries stay at their floors or ceilings. An exchange is made only if it lowers the sum of the squared misses, over all
the cells of the tables and the entries themselves.

In the kernels, j is one of the m cells, i one of the n children, and t a table.
"""

import numpy as np

from das.model.arrays import Floats, Ints
from das.model.kernels import kernel

_SWEEPS = 6
_PARTNERS = 3  # how many of a child's most promising siblings are tried
_RETURNS = 100  # and at most how many of each one's records, as the one that comes back
_LEAST_GAIN = 0.01


def exchange(whole: Ints, x: Floats, types: Ints, tables: Ints) -> None:
    """Bring `whole`, a rounding of x, nearer to it in some tables. Those give each cell's answer, by table."""
    if not len(tables):
        return
    first_of_table = np.arange(len(tables))[:, None] * (tables.max() + 1)
    answers = np.unique(tables + first_of_table, return_inverse=True)[1].reshape(tables.shape)
    _exchange(whole, x, np.unique(types, return_inverse=True)[1], np.ascontiguousarray(answers.T))


def exchange_alone(whole: Ints, x: Floats, types: Ints, tables: Ints) -> None:
    """Do the same for the root, which has no parent's cells to keep.

    It exchanges with a made-up sibling, which holds what it lacks of its ceilings, and so has the opposite misses.
    """
    for i in range(x.shape[1]):
        ceilings = np.maximum(np.ceil(x[:, i]).astype(whole.dtype), whole[:, i])
        pair = np.column_stack([whole[:, i], ceilings - whole[:, i]])
        exchange(pair, np.column_stack([x[:, i], ceilings - x[:, i]]), types, tables)
        whole[:, i] = pair[:, 0]


@kernel(nogil=True)
def _exchange(whole: Ints, x: Floats, types: Ints, answers: Ints) -> None:
    """Sweep over the entries that were rounded up. `answers` is by cell, then table, and no two tables share one."""
    (m, n), type_count = x.shape, types.max() + 1
    over = whole - x  # of each entry
    misses = np.zeros((answers.max() + 1, n))  # of each table's cells
    for j in range(m):
        for answer in answers[j]:
            misses[answer] += over[j]

    # An exchange leaves each child with as many entries of each type rounded up, so they keep their places here.
    cells, children = np.nonzero(over > 1e-6)
    keys = children * type_count + types[cells]
    order = np.argsort(keys, kind="mergesort")
    raised, children = cells[order], children[order]
    starts = np.searchsorted(keys[order], np.arange(n * type_count + 1))

    pull = np.empty(n)
    for sweep in range(_SWEEPS):
        made = 0
        for place in range(len(raised)):
            j, giver = raised[place], children[place]
            pull[:] = over[j]
            for answer in answers[j]:
                for i in range(n):
                    pull[i] += misses[answer, i]
            excess = pull[giver]
            for i in range(n):
                if over[j, i] > -1e-6:  # it has no room for the record
                    pull[i] = np.inf
            best, best_place = _LEAST_GAIN, -1
            for _ in range(_PARTNERS):
                taker = np.argmin(pull)
                if excess - pull[taker] < 1:  # of the two moves in a good exchange, one gains at least this
                    break
                pull[taker] = np.inf
                key = taker * type_count + types[j]
                first, count = starts[key], starts[key + 1] - starts[key]
                for step in range(min(count, _RETURNS)):
                    other = first + (step + (place + sweep) * _RETURNS) % count
                    back = raised[other]
                    if over[back, giver] < -1e-6:
                        gain = _gain(over, misses, answers, j, back, giver, taker)
                        if gain > best:
                            best, best_place = gain, other
            if best_place >= 0:
                back, taker = raised[best_place], children[best_place]
                _move(whole, over, misses, answers, j, giver, taker)
                _move(whole, over, misses, answers, back, taker, giver)
                raised[place], raised[best_place] = back, j
                made += 1
        if made <= len(raised) // 200:
            break


@kernel(inline="always")
def _gain(over: Floats, misses: Floats, answers: Ints, j: int, back: int, giver: int, taker: int) -> float:
    """Give half the fall in the squared misses when the giver's record of cell j goes for the taker's of `back`."""
    gain = over[j, giver] - over[j, taker] + over[back, taker] - over[back, giver] - 2
    for t in range(answers.shape[1]):
        out, into = answers[j, t], answers[back, t]
        if out != into:
            gain += misses[out, giver] - misses[out, taker] + misses[into, taker] - misses[into, giver] - 2
    return gain


@kernel(inline="always")
def _move(whole: Ints, over: Floats, misses: Floats, answers: Ints, j: int, giver: int, taker: int) -> None:
    """Move one record of cell j between two children."""
    for i, change in ((giver, -1), (taker, 1)):
        whole[j, i] += change
        over[j, i] += change
        for answer in answers[j]:
            misses[answer, i] += change
