"""The best way to spend a budget, for a model of the errors: the least that meets some limits, or the best of a total.

An allocation is what each query costs, as an array by path, level and query. For Gaussian noise a precision is a cost,
and 1 / variance is concave in the precisions, so the problem is convex and a local solver finds its optimum.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.optimize import minimize

from das.model.arrays import Bools, Floats, Ints
from das.model.budget import GAUSSIAN
from das.model.product import Product
from das.model.schema import Query
from das.public.planning.area_variances import PATHS

PARTS = 10_000  # shares are written in parts of this many
_LEAST_DETAILED = 10 / PARTS  # of the budget: every level needs a query that tells the cells apart
_NEGLIGIBLE = 0.015  # of a level. A smaller share is not worth the time and the space that its answers take.
_COST_OF_MISSING = 30  # in the objective, for missing the limits by all of their size
_TIE_BREAK = 0.02  # the weight of the mean error, where the least total is wanted
_STEPS = 300
# From an allocation to some variances, each as a share of its limit, and their slopes in each of its costs.
Shortfalls = Callable[[Floats], tuple[Floats, Floats]]


@dataclass(frozen=True)
class Cap:
    """The most that any path may spend on some of the levels and queries."""

    counted: Bools  # by level, then query
    most: float


@dataclass(frozen=True)
class Choice:
    """What may be chosen."""

    total: float | None  # to spend, or None for the least that will do
    has_tribal: bool  # whether tribal paths get shares of their own
    caps: Sequence[Cap] = ()


def best_allocation(shortfalls: Shortfalls, weights: Floats, choice: Choice, start: Floats) -> Floats:
    """Keep every variance within its limit or, failing that, as near as can be. The last query is `detailed`.

    What a given total leaves over goes to the geometric mean of the variances, with these weights.
    """
    is_allowed = np.ones(start.shape, bool)
    found = _solve(shortfalls, weights, choice, start, is_allowed)
    is_allowed = found >= np.maximum(_NEGLIGIBLE * found.sum(axis=2, keepdims=True), 2 * found[0].sum() / PARTS)
    is_allowed[:, :, -1] = True
    return _solve(shortfalls, weights, choice, found, is_allowed)


def _solve(shortfalls: Shortfalls, weights: Floats, choice: Choice, start: Floats, is_allowed: Bools) -> Floats:
    """Solve for the allowed costs, in units of the starting total, and for how far the limits are missed."""
    unit = choice.total or start[0].sum()
    spread = _spreading(is_allowed, choice.has_tribal)
    costs = np.hstack([spread, np.zeros((len(spread), 1))])  # from the unknowns, of which the miss is the last
    is_miss = np.arange(costs.shape[1]) == spread.shape[1]
    by_path = costs.reshape(PATHS, -1, costs.shape[1])
    totals = by_path.sum(axis=1)

    @lru_cache(maxsize=1)
    def evaluated(unknowns: bytes) -> tuple[Floats, Floats]:
        values, slopes = shortfalls(unit * (costs @ np.frombuffer(unknowns)).reshape(start.shape))
        return values, unit * slopes.reshape(len(values), -1) @ costs

    def objective(x: Floats) -> tuple[float, Floats]:
        values, slopes = evaluated(x.tobytes())
        mean, mean_slope = weights @ np.log(values), (weights / values) @ slopes
        if choice.total is None:
            mean, mean_slope = totals[0] @ x + _TIE_BREAK * mean, totals[0] + _TIE_BREAK * mean_slope
        return mean + _COST_OF_MISSING * x[-1], mean_slope + _COST_OF_MISSING * is_miss

    def room(x: Floats) -> Floats:
        return 1 / evaluated(x.tobytes())[0] - 1 + x[-1]  # the inverse is nearly linear, which the solver likes

    def room_slopes(x: Floats) -> Floats:
        values, slopes = evaluated(x.tobytes())
        return is_miss - slopes / values[:, None] ** 2

    constraints = [{"type": "ineq", "fun": room, "jac": room_slopes}]
    if choice.total is not None:
        constraints.append(_linear("eq", totals[0], 1))
    if choice.has_tribal:
        constraints.append(_linear("eq", totals[1] - totals[0], 0))
    for cap in choice.caps:
        most = cap.most / unit * 0.999 - 5 / PARTS  # so that rounding cannot pass it
        constraints += [_linear("ineq", cap.counted.ravel() @ path, most) for path in by_path[: 1 + choice.has_tribal]]

    is_detailed = np.zeros(start.shape)
    is_detailed[:, :, -1] = 1
    least = _LEAST_DETAILED * (is_detailed.ravel() @ costs > 0)
    x = np.maximum(start.ravel() @ costs / np.maximum(costs.sum(axis=0), 1) / start[0].sum(), least)
    x[-1] = max(-room(x).min(), 0)
    bounds = [(low, None) for low in least]
    options = {"maxiter": _STEPS, "ftol": 1e-6}
    x = minimize(objective, x, jac=True, method="SLSQP", bounds=bounds, constraints=constraints, options=options).x
    return unit * (costs @ np.maximum(x, least)).reshape(start.shape)


def _linear(kind: str, row: Floats, bound: float) -> dict[str, Any]:
    """Make the constraint that a weighted sum of the unknowns equals a bound, or is at most that."""
    return {"type": kind, "fun": lambda x: bound - row @ x, "jac": lambda _: -row}


def _spreading(is_allowed: Bools, has_tribal: bool) -> Floats:
    """Give the matrix from the free costs to all of them. Both paths have one root, and may have one of everything."""
    source = np.arange(is_allowed.size).reshape(is_allowed.shape)
    shared_levels = 1 if has_tribal else is_allowed.shape[1]
    source[1, :shared_levels] = source[0, :shared_levels]
    free = np.unique(source[is_allowed])
    return (source.ravel()[:, None] == free).astype(float)


def caps_of(product: Product, candidates: Sequence[Query]) -> list[Cap]:
    """Give what a product's shares spend at or below each level, and on each attribute, as caps on the candidates."""
    budget, levels = product.budget, np.arange(len(product.hierarchy.levels))
    shares = budget.shares(is_tribal=False)
    costs = float(budget.total) * np.array(shares.levels, float)[:, None] * np.array(shares.queries, float)
    caps = [Cap(np.outer(levels >= level, np.ones(len(candidates), bool)), costs[level:].sum()) for level in levels]
    for attribute in range(len(product.schema.attributes)):
        counted = np.outer(levels >= 0, _splitting(candidates, attribute))
        caps.append(Cap(counted, costs[:, _splitting(product.queries, attribute)].sum()))
    return caps


def _splitting(queries: Sequence[Query], attribute: int) -> Bools:
    return np.array([any(axis.attribute == attribute and axis.size > 1 for axis in query.axes) for query in queries])


def precision_of(allocation: Floats, mechanism: str) -> tuple[Floats, Floats]:
    """Give about 1 / variance of the noise that each cost buys, and its slope in that cost."""
    if mechanism == GAUSSIAN:
        return allocation, np.ones_like(allocation)
    return allocation**2 / 8, allocation / 4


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
