"""The search for the least budget that meets a target, on public or made-up inputs.

The estimators are not linear, so no formula gives their errors. Each round simulates the plan in hand, scales a model
of the errors to what it found, and takes the plan that is best by that model. The last plan is confirmed on new draws.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from das import progress
from das.errors import BadInput
from das.model.agreement import agreement_of
from das.model.arrays import Bools, Floats
from das.model.figures import digits_up
from das.model.plan import Plan
from das.model.product import Product
from das.model.product_yaml import parse_product
from das.model.schema import Query
from das.public.planning import allocation as allocating
from das.public.planning.area_variances import EXACT, PATHS
from das.public.planning.error_model import ErrorModel
from das.public.planning.scored_tables import ScoredTable

# An error is worse than its target if it is over this multiple of it, by this many standard errors.
_NEAR, _CHANCE = 1.02, 2.5
NOTICEABLY = 1.1  # over this multiple, it may be worse even where the draws cannot tell
_DRIFT = 0.1  # about how far the logarithm of the model's scale moves, for each whole budget that a round moves
_MOST_MARGIN = 0.02  # by which the search aims under a target, for the doubt in what it has simulated
_ROUGH, _MOST_LENIENCE = 0.05, 0.15  # with a set budget, it aims over one by its doubt beyond this, up to that
_WIDE_SPREAD = 0.15  # from draw to draw, as of a total in some 25 areas
_SWING = 1.3  # a change of the total by more than this factor is large
_FURTHER_TRIES = 2  # after a plan fails to be confirmed
_NOISELESS = Fraction(10**7)  # as a budget
_LEAST_ABOVE_FLOOR = 0.2  # of a target's square, that the noise may add however high the floor is
_TINY = 1e-9
_UNKNOWN = 1e6  # the variance of a scale that no draw has shown
# Gives a plan's errors in so many new draws: by draw, and then as `Targets` has them.
Simulate = Callable[[Plan, int], Floats]


@dataclass(frozen=True)
class Targets:
    """The errors to keep under. They lie end to end: by input, kind of area and table."""

    errors: Floats  # NaN where there is no target
    doubts: Floats  # the standard error of each one's logarithm, if it was simulated
    weights: Floats  # in the geometric mean that a given budget minimises


@dataclass(frozen=True)
class Search:
    """What to search among, and how hard."""

    base: Plan  # whose budget is to be replaced
    estimator: str
    candidates: tuple[Query, ...]
    total: Fraction | None  # to spend, or None for the least that will do
    has_tribal: bool
    measures_cells: bool  # whether every level has `detailed`. If not, only the root has.
    caps: Sequence[allocating.Cap]
    least: Floats | None  # share of the budget, by level and then candidate
    rounds: int
    draws: int  # in each round. The confirmation has twice as many.


@dataclass(frozen=True)
class Found:
    """A plan, and its errors in the draws that confirmed it."""

    plan: Plan
    errors: Floats
    doubts: Floats  # the standard error of each one's ratio to its target, as a share of that ratio
    is_worse: Bools  # than its target, by more than chance


@dataclass(frozen=True)
class _Scales:
    """The logarithm of each simulated error over the model's, as far as the rounds have shown it."""

    logs: Floats
    variances: Floats

    def updated(self, seen: Floats, doubts: Floats) -> "_Scales":
        """Take in one more round, as a Kalman filter does, so that an error that is simulated roughly is averaged."""
        gains = self.variances / (self.variances + doubts**2 + _TINY)
        return _Scales(self.logs + gains * (seen - self.logs), variances=(1 - gains) * self.variances)

    def forgetting(self, is_wrong: Bools) -> "_Scales":
        """Let the next draws alone set the scales that have proved wrong."""
        return _Scales(self.logs, variances=np.where(is_wrong, _UNKNOWN, self.variances))

    def after_move(self, old: Floats, new: Floats) -> "_Scales":
        """Allow for a change of allocation, since the model is not right about all of them alike."""
        moved = np.abs(new - old).sum() / old.sum()
        return _Scales(self.logs, variances=self.variances + (_DRIFT * moved) ** 2)


def needs_cells(product: Product, estimator: str) -> bool:
    """Say whether a new plan is to measure cells at every level.

    Within a given release's counts, a prior does better with the tables alone, in a small part of the time and space.
    """
    if not agreement_of(product).repeats_counts:
        return True
    return product.measures_cells and estimator != "bayes"


def candidates_for(
    product: Product, tables: Sequence[ScoredTable], target: Product | None, *, measures_cells: bool = True
) -> tuple[Query, ...]:
    """List the queries to choose among, from `total` to `detailed`.

    They are the tables and each attribute alone. A plan that measures cells may also have the queries of the product
    and of the target's.
    """
    detailed = product.schema.query("detailed")
    named = [table.query for table in tables]
    if measures_cells:
        named = [*product.queries, *named, *(target.queries if target else ())]
    wanted = [(), *((axis,) for axis in detailed.axes)]
    wanted += [query.axes for query in named if set(query.axes) <= set(product.schema.axes)]
    queries = [Query("*".join(axis.name for axis in axes) or "total", axes) for axes in dict.fromkeys(wanted)]
    coarser = [query for query in queries if query.size < detailed.size]
    return (*sorted(coarser, key=lambda query: (query.size, query.name)), detailed)


def relative_spread(errors: Floats) -> Floats:
    """Give how far one draw's errors stray from their mean, as a share of it. `errors` is by draw."""
    return errors.std(axis=0, ddof=1) / np.maximum(errors.mean(axis=0), _TINY)


def find_plan(job: Search, models: Sequence[ErrorModel], targets: Targets, simulate: Simulate) -> Found:
    """Find a plan that meets the targets or, failing that, the nearest. The first that is tried has even shares."""
    budget = job.base.product.budget
    shape = (PATHS, len(budget.level_shares), len(job.candidates))
    is_asked = np.ones(shape, bool)
    is_asked[:, :, -1] = allocating.levels_with_cells(shape[1], measures_cells=job.measures_cells)
    allocation = is_asked * (float(job.total or budget.total) / is_asked[0].sum())
    scales = _Scales(logs=np.zeros(len(targets.errors)), variances=np.full(len(targets.errors), _UNKNOWN))
    spreads: list[Floats] = []
    totals: list[float] = []
    floors = _floors(job, allocation, simulate)
    while True:
        plan, is_confirming = _plan_of(job, allocation), len(spreads) >= job.rounds
        doing = "Confirming" if is_confirming else f"Round {len(spreads) + 1} of {job.rounds}, at"
        with progress.stage(f"{doing} {budget.unit} = {digits_up(plan.product.budget.total)}"), progress.silenced():
            draws = simulate(plan, 2 * job.draws if is_confirming else job.draws)
            spreads.append(relative_spread(draws))
            spread = np.sqrt(np.mean(np.square(spreads), axis=0))  # a few draws show it only roughly, so all rounds do
            errors, doubts = draws.mean(axis=0), spread / np.sqrt(len(draws))
            of_ratios = np.hypot(doubts, targets.doubts)
            is_worse = errors > _NEAR * targets.errors * np.exp(_CHANCE * of_ratios) + _TINY
            if is_confirming:
                is_failing = is_worse
                if job.total is None:  # more can be spent, so an error that only seems worse is mended too
                    is_failing = is_worse | (
                        errors > targets.errors * np.maximum(NOTICEABLY, np.exp(of_ratios)) + _TINY
                    )
                if not is_failing.any() or len(spreads) > job.rounds + _FURTHER_TRIES:
                    return Found(plan, errors, of_ratios, is_worse)
                scales = scales.forgetting(is_failing)

            # Whole counts can have no error at all in a few draws. That shows only that it is under its target.
            errors = np.maximum(errors, np.where(errors > 0, 0.1, 0.5) * np.nan_to_num(targets.errors) + _TINY)
            in_reach = targets
            if floors is not None:
                errors, in_reach = _above(floors, errors, targets)
            modelled = np.maximum(_variances(job, models, allocation)[0], _TINY) ** (_powers(models) / 2)
            scales = scales.updated(np.log(errors / modelled), doubts)
            better = _next_allocation(job, models, in_reach, scales, allocation, spread=spread)
            totals.append(allocation[0].sum())
            better = _damped(allocation, better, totals)
            allocation, scales = better, scales.after_move(allocation, better)


def _floors(job: Search, allocation: Floats, simulate: Simulate) -> Floats | None:
    """Give the errors that are left with next to no noise, if the product repeats a given release and so its errors."""
    if not agreement_of(job.base.product).repeats_counts:
        return None
    with progress.stage("Finding the given release's own errors"), progress.silenced():
        return simulate(_plan_of(replace(job, total=_NOISELESS), allocation), 1)[0]


def _above(floors: Floats, errors: Floats, targets: Targets) -> tuple[Floats, Targets]:
    """Take the floors off the errors and their targets, as independent errors add: in their squares.

    No budget lowers an error that is at its floor, so such a one must not draw any. Its target is eased a little.
    """
    least = np.nan_to_num(targets.errors) ** 2 * _LEAST_ABOVE_FLOOR + _TINY
    own = np.maximum(errors**2 - floors**2, least / 10)
    limits = np.sqrt(np.maximum(targets.errors**2 - floors**2, least)) * (targets.errors > 0)
    return np.sqrt(own), replace(targets, errors=limits, weights=targets.weights * own / (own + floors**2))


def _next_allocation(
    job: Search, models: Sequence[ErrorModel], targets: Targets, scales: _Scales, start: Floats, *, spread: Floats
) -> Floats:
    """Give the best allocation by the scaled model. `spread` is how much each error varies from draw to draw."""
    is_noisy = _variances(job, models, start)[0] > 1e4 / EXACT  # the others are settled without any budget
    used = np.flatnonzero(is_noisy & (targets.errors > 0))
    if not len(used):
        raise BadInput("None of these errors depends on the budget, as they are exact. Name other tables or areas.")
    doubts = np.sqrt(scales.variances + targets.doubts**2)
    margins = np.minimum(doubts, _MOST_MARGIN)
    if job.total is not None:
        # Of many targets that are known only roughly, some are too strict by chance, and would take from the rest.
        margins -= np.clip(doubts - _ROUGH, 0, _MOST_LENIENCE)
    powers = _powers(models)
    limits = ((targets.errors * np.exp(-scales.logs - margins)) ** (2 / powers))[used]

    def ratios(allocation: Floats) -> tuple[Floats, Floats]:
        variances, slopes = _variances(job, models, allocation)
        return variances[used] / limits, slopes[used] / limits[:, None, None, None]

    weights = (targets.weights * powers)[used] + _TINY
    choice = allocating.Choice(
        total=float(job.total) if job.total else None,
        has_tribal=job.has_tribal,
        caps=job.caps,
        mechanism=job.base.product.budget.mechanism,
        measures_cells=job.measures_cells,
        exact_level=job.base.product.exact_level,
        least=job.least,
    )
    # A miss matters least in an error that varies by more than that anyway.
    give = np.clip(spread[used] / _WIDE_SPREAD, 0.1, 2)
    # With its budget set, a plan of tables alone can seldom match in every table one that measures cells.
    are_soft = job.total is not None and not job.measures_cells
    return allocating.best_allocation(allocating.Limits(ratios, weights / weights.sum(), give, are_soft), choice, start)


def _damped(old: Floats, new: Floats, totals: list[float]) -> Floats:
    """Stop a large change of the total halfway to any total that it would pass, among those that were tried.

    Errors of under one record fall far faster than the model has them, and the rounds would swing to and fro.
    """
    before, after = totals[-1], new[0].sum()
    passed = [total for total in totals if min(before, after) < total < max(before, after)]
    if not passed or 1 / _SWING < after / before < _SWING:
        return new
    halfway = np.sqrt(before * min(passed, key=lambda total: abs(total - before)))
    return old + (new - old) * (halfway - before) / (after - before)


def _powers(models: Sequence[ErrorModel]) -> Floats:
    return np.concatenate([model.powers for model in models])


def _variances(job: Search, models: Sequence[ErrorModel], allocation: Floats) -> tuple[Floats, Floats]:
    """Give the models' variances end to end, and their slopes in each cost."""
    precision, by_cost = allocating.precision_of(allocation, job.base.product.budget)
    found = [model.variances(precision) for model in models]
    variances = np.concatenate([variances.ravel() for variances, _ in found])
    return variances, np.concatenate([slopes.reshape(-1, *allocation.shape) for _, slopes in found]) * by_cost


def _plan_of(job: Search, allocation: Floats) -> Plan:
    """Write an allocation into the base plan's product, with the spine and the estimator that it is for."""
    product, source = job.base.product, job.base.source
    total = job.total or allocating.rounded_up(allocation[0].sum())
    budget: dict[str, Any] = {key: source["budget"][key] for key in ("mechanism", "delta") if key in source["budget"]}
    budget |= {product.budget.unit: _decimal(total), "only_children": "own_queries"}
    if not product.given:
        budget["answers"] = "possible"
    parts = allocating.in_parts(allocation)
    budget |= allocating.written_shares(product, job.candidates, parts, has_tribal=job.has_tribal)
    document = source | {"defaults": {"spine": job.base.spine.name, "estimator": job.estimator}, "budget": budget}
    return replace(job.base, product=parse_product(document, "the chosen plan"), source=document)


def _decimal(number: Fraction) -> str:
    """Write a number as a short decimal if it is one, and otherwise as a fraction."""
    short = f"{float(number):.6g}"
    return short if Fraction(short) == number else str(number)
