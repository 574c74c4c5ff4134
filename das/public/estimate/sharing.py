"""Sharing out whole numbers, as near to their estimates as some sums and some least values allow.

Near means in squared distance, with each number weighed by the inverse of its variance.
"""

import numpy as np

from das.model.arrays import Bools, Floats, Ints
from das.model.kernels import kernel


@kernel()
def share_totals(starts: Ints, limits: Ints, is_exact: Bools, means: Floats, variances: Floats, least: Ints) -> Ints:
    """Give the totals of some families' children, which lie end to end and begin at `starts`.

    A family's sum to no more than its limit, or to just that if it `is_exact`. Its `least` must allow that.
    """
    totals = np.maximum(np.rint(means).astype(np.int64), least)
    for family in range(len(limits)):
        own = slice(starts[family], starts[family + 1])
        if is_exact[family] or totals[own].sum() > limits[family]:
            totals[own] = _share(limits[family], means[own], variances[own], least[own])
    return totals


@kernel()
def share_cells(starts: Ints, limits: Ints, sums: Ints, means: Floats, variances: Floats, least: Ints) -> Ints:
    """Divide each child's sum among some cells, so that no family has more in a cell than its limit for that cell.

    `limits` is by family and cell, and the last three by child and cell. A family's limits must allow both its
    children's `least` and their `sums`. If they leave nothing to spare, each is met exactly.
    """
    cells = np.empty(means.shape, np.int64)
    for child in range(len(sums)):
        cells[child] = _share(sums[child], means[child], variances[child], least[child])
    for family in range(len(limits)):
        own = slice(starts[family], starts[family + 1])
        _keep_within(limits[family], cells[own], means[own], variances[own], least[own])
    return cells


@kernel()
def _share(total: int, means: Floats, variances: Floats, least: Ints) -> Ints:
    """Find the nearest whole numbers that have this sum and are no less than `least`."""
    is_free, shift = np.ones(len(means), np.bool_), 0.0
    while True:  # hold at its least whatever the best fractional answer puts below that
        left, weight = float(total), 0.0
        for at in range(len(means)):
            left -= means[at] if is_free[at] else least[at]
            weight += variances[at] if is_free[at] else 0.0
        shift, held = left / weight if weight > 0 else shift, 0
        for at in range(len(means)):
            if is_free[at] and means[at] + shift * variances[at] < least[at]:
                is_free[at] = False
                held += 1
        if held == 0:
            break
    shares = np.maximum(np.rint(means + shift * variances).astype(np.int64), least)
    excess = shares.sum() - total
    step = -1 if excess > 0 else 1
    for _ in range(abs(excess)):
        best, best_cost = 0, np.inf
        for at in range(len(means)):
            cost = _cost(shares[at], step, means[at], variances[at])
            if shares[at] + step >= least[at] and cost < best_cost:
                best, best_cost = at, cost
        shares[best] += step
    return shares


@kernel()
def _keep_within(limits: Ints, cells: Ints, means: Floats, variances: Floats, least: Ints) -> None:
    """Move counts within children, the cheapest first, from the cells that are over their limits to those with room."""
    children, width = cells.shape
    room = limits - cells.sum(axis=0)
    while room.min() < 0:
        full = room.argmin()
        child, target, best_cost = -1, -1, np.inf
        for row in range(children):
            if cells[row, full] > least[row, full]:
                leaving = _cost(cells[row, full], -1, means[row, full], variances[row, full])
                for cell in range(width):
                    cost = leaving + _cost(cells[row, cell], 1, means[row, cell], variances[row, cell])
                    if room[cell] > 0 and cost < best_cost:
                        child, target, best_cost = row, cell, cost
        if child < 0:
            raise ValueError("a family's limits do not allow its children's sums")
        # Longer steps while much is left to move, so that wide noise takes no more of them.
        moved = min(max(1, -room[full] // (4 * children)), room[target], cells[child, full] - least[child, full])
        cells[child, full] -= moved
        cells[child, target] += moved
        room[full] += moved
        room[target] -= moved


@kernel()
def _cost(count: int, step: int, mean: float, variance: float) -> float:
    """Give how much further from its estimate a step of 1 or -1 takes a count."""
    return (2 * step * (count - mean) + 1) / variance
