"""The best way to spend a budget, for a model of the errors: the least that meets some limits, or the best of a total.

An allocation is what each query costs, as an array by path, level and query. For Gaussian noise a precision is a cost,
and 1 / variance is concave in the precisions, so the problem is convex and a local search finds its optimum.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linprog
from threadpoolctl import threadpool_limits

from das.errors import BadInput
from das.model.arrays import Bools, Floats, Ints
from das.model.budget import GAUSSIAN, GEOMETRIC, Budget
from das.model.product import Product
from das.model.schema import Query

PARTS = 10_000  # shares are written in parts of this many


class _Least(NamedTuple):
    """The least that a query may have."""

    of_level: float
    of_budget: float


# Every level needs `detailed`, to tell the cells apart. With much less than this, families are slow to solve.
_LEAST_DETAILED = {GAUSSIAN: _Least(of_level=0.05, of_budget=0.001), GEOMETRIC: _Least(of_level=0.2, of_budget=0.01)}
# Where only the root has `detailed`, it alone shows how the attributes go together beyond the tables.
_LEAST_AT_ROOT_ALONE = 0.015
_LEAST_WORTH_ASKING = _Least(of_level=0.015, of_budget=0.0008)  # since its answers take time and space
_AS_GOOD = 1.05  # variances within this factor of each other are not worth another query,
_AMPLE = 0.5  # and nor are those that stay under this share of their limits
_FAR = 0.2  # a variance under this share of its limit cannot reach it in one step
_COST_OF_MISSING = 30  # in the objective, for missing the limits by all of their size
_COST_OF_SOFT_MISS = 10  # in the objective, for half the mean square of the logarithms of the misses
_TIE_BREAK = 0.02  # the weight of the mean error, where the least total is wanted
_STEPS = 45
_FIRST_MOVE, _LAST_MOVE = 0.5, 0.005  # as a share of a cost,
_SMALL_SHARE = 0.003  # to which this share of the budget is added, so that a cost can rise from zero


@dataclass(frozen=True)
class Limits:
    """Some variances that are to be kept within limits."""

    # From an allocation to each variance's ratio to its limit, and to the slopes of those in each cost.
    ratios: Callable[[Floats], tuple[Floats, Floats]]
    weights: Floats  # in their geometric mean, to which whatever a given total leaves over goes
    give: Floats  # if not all can be kept, each is missed in proportion to this
    # Soft limits are each missed at a cost of its own, so that one which is out of reach cannot draw the whole budget.
    are_soft: bool = False


@dataclass(frozen=True)
class Cap:
    """The most that any path may spend on some of the levels and queries."""

    counted: Bools  # by level, then query
    most: Floats  # by path


@dataclass(frozen=True)
class Choice:
    """What may be chosen."""

    total: float | None  # to spend, or None for the least that will do
    has_tribal: bool  # whether tribal paths get shares of their own
    caps: Sequence[Cap] = ()
    mechanism: str = GAUSSIAN
    measures_cells: bool = True  # whether every level has `detailed`. If not, only the root has.
    exact_level: int = -1  # the lowest whose totals are invariants. If there is one, the first query is `total`.
    least: Floats | None = None  # that each query must have, by level and then query, as a share of the total


def best_allocation(limits: Limits, choice: Choice, start: Floats) -> Floats:
    """Keep every variance within its limit or, failing that, as near as can be. The last query is `detailed`."""
    if choice.total is None:  # begin with a total that just keeps every limit, however far that is
        start = start * limits.ratios(start)[0].max() ** (1 if choice.mechanism == GAUSSIAN else 1 / 2)
    is_allowed = np.ones(start.shape, bool)
    # Only a tribal part needs its total measured where totals are exact: the rest of its area follows from that.
    is_allowed[0, : choice.exact_level + 1, 0] = False
    is_allowed[:, :, -1] = has_detailed = levels_with_cells(start.shape[1], measures_cells=choice.measures_cells)
    with threadpool_limits(1):  # on arrays this small, threads only wait for each other
        found = _solve(limits, choice, start, is_allowed)
        if choice.measures_cells:
            found = _folded(limits, found)
        of_level, of_budget = _LEAST_WORTH_ASKING
        is_allowed = found >= np.maximum(of_level * found.sum(axis=2, keepdims=True), of_budget * found[0].sum())
        if not choice.measures_cells:  # every level still needs some query
            is_allowed |= found == found.max(axis=2, keepdims=True)
        if choice.least is not None:
            is_allowed |= choice.least > 0
        is_allowed[:, :, -1] = has_detailed
        return _solve(limits, choice, found, is_allowed)


def levels_with_cells(levels: int, *, measures_cells: bool) -> Bools:
    """Flag the levels that measure `detailed`: all of them, or the root alone."""
    return (np.arange(levels) == 0) | measures_cells


def _folded(limits: Limits, allocation: Floats) -> Floats:
    """Give `detailed` the cost of each of the lowest level's queries for which it does nearly as well.

    Nearly all of the answers are at that level, so each query there takes much time and space.
    """
    before, _ = limits.ratios(allocation)
    for query in np.flatnonzero(allocation[:, -1, :-1].any(axis=0))[::-1]:
        tried = allocation.copy()
        tried[:, -1, -1] += tried[:, -1, query]
        tried[:, -1, query] = 0
        if (limits.ratios(tried)[0] <= np.maximum(before * _AS_GOOD, _AMPLE)).all():
            allocation = tried
    return allocation


def _solve(limits: Limits, choice: Choice, start: Floats, is_allowed: Bools) -> Floats:
    """Solve for the allowed costs by a run of linear programs, each of which may move them less than the last."""
    spreading = _spreading(is_allowed, choice.has_tribal)
    rules = _rules(choice, by_query=spreading.reshape(*start.shape, -1))
    costs = start.ravel() @ spreading / spreading.sum(axis=0)
    for move in np.geomspace(_FIRST_MOVE, _LAST_MOVE, _STEPS):
        ratios, slopes = limits.ratios((spreading @ costs).reshape(start.shape))
        slopes = slopes.reshape(len(ratios), -1) @ spreading
        step = _linear_step(limits, choice, rules, costs, ratios=ratios, slopes=slopes)
        while (moved := step(move)) is None:  # the start breaks a rule, and is too far from keeping it
            if move > PARTS:
                raise BadInput(
                    "No shares keep within target.no_more_loss and any search.least_shares. "
                    "Spend less, or leave those keys out."
                )
            move *= 2
        costs = moved
    return (spreading @ costs).reshape(start.shape)


class _Rules(NamedTuple):
    """What the costs must keep to, whatever the errors: rows @ costs <= bounds."""

    rows: Floats
    bounds: Floats
    total: Floats  # the row that adds up a path


def _rules(choice: Choice, by_query: Floats) -> _Rules:
    """Gather the rules. `by_query` gives each cost, by path, level and query, as a row on the free ones."""
    by_level = by_query.sum(axis=2)
    total, tribal_total = by_level.sum(axis=1)
    of_level, of_budget = _LEAST_DETAILED[choice.mechanism]
    rules = [(total - tribal_total, 0.0), (tribal_total - total, 0.0)]
    if choice.total is not None:
        rules += [(total, choice.total), (-total, -choice.total)]
    for path, level in np.ndindex(by_level.shape[:2]):
        detailed = by_query[path, level, -1]
        if choice.measures_cells:
            rules += [(of_level * by_level[path, level] - detailed, 0), (of_budget * total - detailed, 0)]
        elif level == 0:
            rules.append((_LEAST_AT_ROOT_ALONE * total - detailed, 0))
        else:
            rules.append((of_budget * total - by_level[path, level], 0))
    if choice.least is not None:
        for level, query in np.argwhere(choice.least):
            rules += [(choice.least[level, query] * total - path[level, query], 0) for path in by_query]
    for cap in choice.caps:  # with a little to spare, so that rounding cannot pass it
        if choice.total is None or not cap.counted.all():  # a given total is not rounded
            for path, most in zip(by_query, cap.most):
                rules.append((path[cap.counted].sum(axis=0) + 5 / PARTS * total, 0.999 * most))
    return _Rules(np.array([row for row, _ in rules]), np.array([bound for _, bound in rules]), total)


def _linear_step(
    limits: Limits, choice: Choice, rules: _Rules, costs: Floats, *, ratios: Floats, slopes: Floats
) -> Callable[[float], Floats | None]:
    """Make the problem linear at these costs. Gives what solves it within a move of them, or None if nothing does.

    Its unknowns are the costs, in units of their present total, and last of all the miss.
    """
    unit = rules.total @ costs
    weights, is_near = limits.weights, ratios > _FAR
    if limits.are_soft:
        costs_of_misses = _COST_OF_SOFT_MISS / limits.give / np.sum(1 / limits.give)
        weights = weights + costs_of_misses * np.log(np.maximum(ratios, 1))
        is_near = np.zeros(len(ratios), bool)
    objective = unit * (weights / ratios) @ slopes  # the slope of the logarithm of the geometric mean
    if choice.total is None:
        objective = rules.total + _TIE_BREAK * objective
    # A limit is kept where 1 / ratio is at least 1, and that inverse is nearly linear in the costs.
    falls = slopes[is_near] / ratios[is_near, None] ** 2
    rows = np.block([[unit * falls, -limits.give[is_near, None]], [rules.rows, np.zeros((len(rules.rows), 1))]])
    bounds = np.concatenate([1 / ratios[is_near] - 1 + falls @ costs, rules.bounds / unit])

    def solved(move: float) -> Floats | None:
        reach = move * (costs / unit + _SMALL_SHARE)
        ranges = [*zip(np.maximum(costs / unit - reach, 0), costs / unit + reach), (0, None)]
        found = linprog(np.append(objective, _COST_OF_MISSING), A_ub=rows, b_ub=bounds, bounds=ranges)
        return unit * np.maximum(found.x[:-1], 0) if found.success else None

    return solved


def _spreading(is_allowed: Bools, has_tribal: bool) -> Floats:
    """Give the matrix from the free costs to all of them. Both paths have one root, and may have one of everything."""
    source = np.arange(is_allowed.size).reshape(is_allowed.shape)
    shared_levels = 1 if has_tribal else is_allowed.shape[1]
    source[1, :shared_levels] = source[0, :shared_levels]
    free = np.setdiff1d(source, source[~is_allowed])
    return (source.ravel()[:, None] == free).astype(float)


def caps_of(product: Product, candidates: Sequence[Query]) -> list[Cap]:
    """Give what a product's shares spend at or below each level, and on each attribute, as caps on the candidates."""
    budget, levels = product.budget, np.arange(len(product.hierarchy.levels))
    paths = [budget.shares(is_tribal=is_tribal) for is_tribal in (False, True)]
    costs = np.array([np.array(path.levels, float)[:, None] * np.array(path.queries, float) for path in paths])
    costs *= float(budget.total)
    caps = []
    for level in levels:
        counted = np.outer(levels >= level, np.ones(len(candidates), bool))
        caps.append(Cap(counted, most=costs[:, level:].sum(axis=(1, 2))))
    for attribute in range(len(product.schema.attributes)):
        counted = np.outer(levels >= 0, _splitting(candidates, attribute))
        caps.append(Cap(counted, most=costs[:, :, _splitting(product.queries, attribute)].sum(axis=(1, 2))))
    return caps


def _splitting(queries: Sequence[Query], attribute: int) -> Bools:
    return np.array([any(axis.attribute == attribute and axis.size > 1 for axis in query.axes) for query in queries])


def precision_of(allocation: Floats, budget: Budget) -> tuple[Floats, Floats]:
    """Give about 1 / variance of the noise that each cost buys, and its slope in that cost."""
    wider = budget.records_changed**2  # than for neighbours that differ in one record
    if budget.mechanism == GAUSSIAN:
        return allocation / wider, np.ones_like(allocation) / wider
    return allocation**2 / 8 / wider, allocation / 4 / wider


def in_parts(allocation: Floats) -> Ints:
    """Round an allocation to whole parts of the budget, so that each path has them all and both have one root."""
    root = np.round(allocation[0, 0] / allocation[0].sum() * PARTS).astype(int)
    parts = np.zeros(allocation.shape, int)
    for path, costs in enumerate(allocation):
        parts[path, 0] = root
        parts[path, 1:] = largest_remainders(costs[1:].ravel(), PARTS - root.sum()).reshape(costs[1:].shape)
    return parts


def largest_remainders(amounts: Floats, whole: int) -> Ints:
    """Share out a whole number in proportion to some amounts. The largest remainders are rounded up."""
    wanted = amounts / amounts.sum() * whole
    rounded = np.floor(wanted).astype(int)
    rounded[np.argsort(rounded - wanted)[: whole - rounded.sum()]] += 1
    return rounded


def rounded_up(total: float) -> Fraction:
    """Round a budget up to four digits."""
    step = Fraction(10) ** (math.floor(math.log10(total)) - 3)
    return math.ceil(Fraction(total) / step) * step


def written_shares(product: Product, candidates: Sequence[Query], parts: Ints, *, has_tribal: bool) -> dict[str, Any]:
    """Write an allocation's parts as the shares of a budget section, without the queries that have none."""
    used = np.flatnonzero(parts.any(axis=(0, 1))).tolist()

    def section(own: Ints) -> dict[str, Any]:
        sums = own.sum(axis=1)
        queries = {
            candidates[query].name: [f"{part}/{whole}" if part else "0" for part, whole in zip(own[:, query], sums)]
            for query in used
        }
        geolevels = {level: f"{whole}/{PARTS}" for level, whole in zip(product.hierarchy.levels, sums)}
        return {"geolevels": geolevels, "queries": queries}

    if has_tribal:
        return section(parts[0]) | {"tribal": section(parts[1])}
    return section(parts[0])
