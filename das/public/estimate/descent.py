"""The native L2 solver: exact minimisation over one cell at a time, with multipliers for each child's constraints.

Within one cell the children do not interact, except that they sum to the parent. So the best row of x, with the
rest held, is a weighted projection on a simplex, and that settles non-negativity and the parent's sum exactly,
however many children there are. Type bounds and totals are met by an augmented Lagrangian, whose multipliers move
after each sweep over the cells.

Nothing is factorised, so siblings may each have their own H, and a sweep costs cells x children x queries. The
number of sweeps depends on H's diagonal against its least eigenvalue, not on its largest, provided that the cells
are visited in random order. That order is a fixed sequence, so results are repeatable.

In the kernels, j is one of the m cells, i one of the n children, k a type, and g a group with an exact total.
"""

import numpy as np

from das.model.arrays import Bools, Floats, Ints
from das.model.kernels import kernel
from das.public.estimate.problem import Constraints, Objective

TOLERANCE = 1e-4  # in records: on every constraint, and on the estimated distance of every entry from its optimum
MAX_SWEEPS = 20_000
_PENALTY = 0.5  # of a child's typical curvature
_WINDOW = 4  # sweeps over which the rate of convergence is judged
_MANY_CELLS = 5000  # a root with more cells than this is mostly zeros that soon stop moving
_REST = 30  # sweeps for which such a root's still cells are not visited
_ROOT_PENALTY = 1.2  # such a root's hundreds of given counts converge faster under a higher penalty
_LAST_MISS, _BOOST = range(2)  # the fields of a multiplier's pace
_WAITING = 5  # a multiplier whose boost is above this is waiting for a resting cell to respond


def coordinate_descent(objective: Objective, constraints: Constraints) -> Floats | None:
    """Solve a family's L2 problem, leaving out its exact areas. Returns None if the solution was not reached."""
    c = constraints
    x, sweeps = _descend(objective, c.parent, c.types, c.lower, c.upper, c.groups, c.totals, MAX_SWEEPS)
    if sweeps >= MAX_SWEEPS:
        return None
    return x


@kernel(error_model="numpy", nogil=True)  # so that a lock on S3 is renewed meanwhile
def _descend(
    objective: Objective, parent: Ints, types: Ints, lower: Ints, upper: Ints, groups: Ints, totals: Ints, limit: int
) -> tuple[Floats, int]:
    """Sweep over the cells until x settles. Returns x and the number of sweeps, which is `limit` if it did not."""
    m, n = objective.b.shape
    curvature = curvatures(objective)
    may_rest = len(parent) == 0 and m > _MANY_CELLS
    typical = _typical(curvature, upper, types, _ROOT_PENALTY if may_rest else _PENALTY, objective.has_prior)
    type_penalty, total_penalty, step = _penalties(curvature, typical, parent, types, lower, upper, groups, len(totals))
    binding = (type_penalty > 0).sum(1) > 0
    x = np.zeros((m, n))
    field = np.zeros((len(objective.row_starts) - 1, n))  # M A x
    type_sums, group_sums = np.zeros(lower.shape), np.zeros(len(totals))
    # Multipliers are kept divided by their penalties, so they are in records.
    type_shift, total_shift = np.zeros(lower.shape), np.zeros(len(totals))
    type_pace, total_pace = np.zeros((*lower.shape, 2)), np.zeros((len(totals), 2))
    prices = np.zeros(m)  # the multipliers of the parent's sums
    target, change = np.empty(n), np.empty(n)
    order: Ints = np.arange(m)
    state = np.uint64(1)
    history = np.full(_WINDOW, np.inf)
    resolution = 1e-9 + 1e-14 * np.abs(objective.guess).max()
    is_moving = np.ones(m, np.bool_)
    next_full = 0

    for sweep in range(limit):
        # Choose the cells to visit. A full sweep takes them all.
        state = shuffle(order, state)
        is_full = not may_rest or sweep >= next_full or sweep < _WINDOW
        if is_full:
            next_full = sweep + _REST
        elif (total_pace[:, _BOOST] > _WAITING).any():
            is_full = True
        if is_full:
            visited = order
        else:
            is_type_waiting = (type_pace[:, :, _BOOST] > _WAITING).sum(1) > 0
            visited = order[(is_moving | is_type_waiting[types])[order]]

        moved = 0.0
        for j in visited:
            # Find where each child's entry would go, were it free to be negative and to miss the parent's sum.
            k = types[j]
            if sweep == 0:
                for i in range(n):
                    target[i] = objective.guess[j, i] if step[j, i] > 0 else 0.0
            else:
                gradient_into(target, objective, field, x, j)
                if binding[k]:
                    for i in range(n):
                        shifted = type_sums[k, i] + type_shift[k, i]
                        target[i] += type_penalty[k, i] * (shifted - min(max(shifted, lower[k, i]), upper[k, i]))
                for i in range(len(groups)):
                    g = groups[i]
                    target[i] += total_penalty[g] * (group_sums[g] - totals[g] + total_shift[g])
                for i in range(n):
                    target[i] = x[j, i] - step[j, i] * target[i]

            # Project that on the simplex, and bring the running sums up to date.
            if len(parent):
                prices[j] = _price(target, step, j, parent[j], prices[j])
            largest = 0.0
            for i in range(n):
                new = max(target[i] + step[j, i] * prices[j], 0.0)
                change[i] = new - x[j, i]
                x[j, i] = new
                type_sums[k, i] += change[i]
                largest = max(largest, abs(change[i]))
            is_moving[j] = largest > 0
            if largest > 0:
                update_field(change, objective, field, j)
                for i in range(len(groups)):
                    group_sums[groups[i]] += change[i]
                moved = max(moved, largest)
        if sweep == 0:
            continue

        missed = _shift_types(type_shift, type_pace, type_sums, type_penalty, binding, lower, upper)
        for g in range(len(totals)):
            miss = group_sums[g] - totals[g]
            total_shift[g] += _stride(total_pace[g], miss)
            missed = max(missed, abs(miss))

        # At a steady rate of convergence, the distance still to go is progress / (1 - rate).
        progress = max(moved, missed)
        rate = 1.0
        if sweep > _WINDOW:
            rate = (progress / history[sweep % _WINDOW]) ** (1 / _WINDOW)
        if progress < resolution or progress < TOLERANCE * (1 - rate):
            if is_full:
                return x, sweep
            next_full = 0
        history[sweep % _WINDOW] = progress
    return x, limit


@kernel(error_model="numpy")
def _shift_types(
    shifts: Floats, paces: Floats, sums: Floats, penalties: Floats, binding: Bools, lower: Ints, upper: Ints
) -> float:
    """Move the multipliers of the type bounds. Returns the most by which a bound is missed."""
    missed = 0.0
    for k in range(len(lower)):
        if not binding[k]:
            continue
        for i in range(lower.shape[1]):
            if penalties[k, i] > 0:
                shifted = sums[k, i] + shifts[k, i]
                miss = sums[k, i] - min(max(shifted, lower[k, i]), upper[k, i])
                shift = shifts[k, i] + _stride(paces[k, i], miss)
                # A bound that is let go has no multiplier: it does not turn into the opposite bound.
                let_go = shift * shifts[k, i] < 0 and lower[k, i] < upper[k, i]
                shifts[k, i] = 0.0 if let_go else shift
                missed = max(missed, abs(miss))
    return missed


@kernel(inline="always")
def _stride(pace: Floats, miss: float) -> float:
    """Give a multiplier's move. It lengthens while the constraint does not respond, to cross flat stretches quickly."""
    is_stuck = abs(miss) > TOLERANCE / 100 and abs(miss - pace[_LAST_MISS]) < 0.05 * abs(miss)
    pace[_LAST_MISS] = miss
    if is_stuck:
        pace[_BOOST] = min(max(pace[_BOOST], 1.0) * 1.5, 1e6)
    else:
        pace[_BOOST] = 1.0
    return miss * pace[_BOOST]


@kernel(error_model="numpy")
def _typical(curvature: Floats, upper: Ints, types: Ints, share: float, has_prior: bool) -> Floats:
    """Give a share of each child's mean curvature over its open entries.

    Under a prior it is the harmonic mean, which goes by the entries that are free to move.
    """
    m, n = curvature.shape
    sums, opened = np.zeros(n), np.zeros(n)
    for j in range(m):
        for i in range(n):
            if upper[types[j], i] > 0:
                sums[i] += 1 / curvature[j, i] if has_prior else curvature[j, i]
                opened[i] += 1
    if has_prior:
        return opened * share / np.maximum(sums, 1e-300)
    return sums * (share / np.maximum(opened, 1))


@kernel(error_model="numpy")
def _penalties(
    curvature: Floats,
    typical: Floats,
    parent: Ints,
    types: Ints,
    lower: Ints,
    upper: Ints,
    groups: Ints,
    group_count: int,
) -> tuple[Floats, Floats, Floats]:
    """Choose the penalties on type bounds and on totals, and each entry's step.

    A bound that cannot bind has a penalty of 0, and an entry that must stay empty has a step of 0.
    """
    m, n = curvature.shape
    available = np.zeros(len(lower))
    for j in range(m):
        available[types[j]] += parent[j] if len(parent) else np.inf
    type_penalty = np.zeros(lower.shape)
    for k in range(len(lower)):
        for i in range(n):
            if available[k] > 0 and (lower[k, i] > 0 or 0 < upper[k, i] < available[k]):
                type_penalty[k, i] = typical[i]
    total_penalty = np.zeros(group_count)
    sizes = np.zeros(group_count)
    from_total = np.zeros(n)
    for i in range(len(groups)):
        sizes[groups[i]] += 1
        total_penalty[groups[i]] = max(total_penalty[groups[i]], typical[i])
    for i in range(len(groups)):  # children of one group move together, so each takes a shorter step
        from_total[i] = total_penalty[groups[i]] * sizes[groups[i]]
    step = np.zeros((m, n))
    for j in range(m):
        for i in range(n):
            if upper[types[j], i] > 0:
                step[j, i] = 1 / (curvature[j, i] + type_penalty[types[j], i] + from_total[i])
    return type_penalty, total_penalty, step


@kernel(error_model="numpy", inline="always")
def _price(target: Floats, step: Floats, j: int, total: int, price: float) -> float:
    """Solve sum(max(target + step * price, 0)) = total by Newton's method, which ends, as the sum is convex."""
    previous = -1
    for attempt in range(len(target) + 3):
        level, slope, count = 0.0, 0.0, 0
        for i in range(len(target)):
            positive = target[i] + step[j, i] * price > 0
            level += target[i] if positive else 0.0
            slope += step[j, i] if positive else 0.0
            count += positive
        if count == 0:  # the sum is flat here, so start again as if no entry were clipped
            level, slope = target.sum(), step[j].sum()
            count = -2  # unlike any real count, and unlike the first `previous`
        price = (total - level) / slope
        if count == previous and attempt > 0:
            break
        previous = count
    return price


@kernel(inline="always")
def gradient_into(out: Floats, objective: Objective, field: Floats, x: Floats, j: int) -> None:
    """Write row j of the gradient, Hx - b, into `out`. `field` is M A x."""
    for i in range(len(out)):
        out[i] = objective.diagonal[j, i] * x[j, i] - objective.b[j, i]
    for slot in range(objective.cell_starts[j], objective.cell_starts[j + 1]):
        r = objective.marginals[slot]
        for i in range(len(out)):
            out[i] += field[r, i]


@kernel(inline="always")
def update_field(change: Floats, objective: Objective, field: Floats, j: int) -> None:
    """Keep `field` equal to M A x after row j of x changes."""
    for slot in range(objective.cell_starts[j], objective.cell_starts[j + 1]):
        r = objective.marginals[slot]
        for at in range(objective.row_starts[r], objective.row_starts[r + 1]):
            column, entry = objective.columns[at], objective.entries[at]
            for i in range(len(change)):
                field[column, i] += objective.coefficients[entry, i] * change[i]


@kernel()
def curvatures(objective: Objective) -> Floats:
    """Give the diagonal of each child's H, by cell and child. M never links two marginals of one cell."""
    result = objective.diagonal.copy()
    for j in range(len(result)):
        for slot in range(objective.cell_starts[j], objective.cell_starts[j + 1]):
            r = objective.marginals[slot]
            for at in range(objective.row_starts[r], objective.row_starts[r + 1]):
                if objective.columns[at] == r:
                    for i in range(result.shape[1]):
                        result[j, i] += objective.coefficients[objective.entries[at], i]
    return result


@kernel(inline="always")
def shuffle(order: Ints, state: np.uint64) -> np.uint64:
    """Shuffle in place, by Fisher and Yates with Knuth's linear congruential generator. Returns its new state."""
    for last in range(len(order) - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = (state >> np.uint64(32)) * np.uint64(last + 1) >> np.uint64(32)
        order[last], order[other] = order[other], order[last]
    return state
