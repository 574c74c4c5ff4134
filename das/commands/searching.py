"""The command that searches for the least budget that meets a target. It reads only public or made-up data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from das import progress
from das.commands import defaults
from das.commands.arguments import engine_or_default, one_of
from das.commands.planning import save_product
from das.commands.plans import DEFAULT_PLAN, PlanChoice, plan_of
from das.commands.search_inputs import Inputs, prepared
from das.confidential.studies.report_areas import StudyAreas
from das.confidential.studies.trials import TRIBAL_PARTS, Trial
from das.engine.tasks import Engine
from das.errors import BadInput, suggest
from das.files.outputs import new_file_at
from das.model.arrays import Floats
from das.model.document import Node
from das.model.plan import Plan
from das.model.product import ESTIMATORS, Product
from das.public.planning.allocation import caps_of
from das.public.planning.error_model import ErrorModel
from das.public.planning.scored_tables import ScoredTable, scored_table
from das.public.planning.search import (
    Found,
    Search,
    Targets,
    candidates_for,
    find_plan,
    least_shares_of,
    needs_cells,
    relative_spread,
)
from das.public.release.method import choose_method

_LEAST_AREAS = 25  # a kind with fewer has its targets, but is too noisy to count in the mean
_MOST_SET_ASIDE = 0.75  # of the budget, since every level needs some of the rest
_TARGET_DRAWS = 3  # times a round's, since every round leans on them


@dataclass(frozen=True, kw_only=True)
class Target:
    """The errors to keep under: those of a plan, those that are named, or the first with the second in their place."""

    plan: PlanChoice | None = None
    estimator: str | None = None  # of that plan
    errors: Mapping[str, float] = field(default_factory=dict)  # by "KIND/TABLE"
    no_more_loss: bool = False  # than that plan's shares, at or below any level or on any attribute


@dataclass(frozen=True)
class Searched:
    """The plan that a search found."""

    figures: dict[str, Any]  # the new product, its budget, and its errors beside their targets
    saved_at: str | None


@dataclass(frozen=True)
class _Entry:
    """What one of the errors is of."""

    source: str
    kind: str
    areas: int  # how many there are of that kind
    table: ScoredTable

    @property
    def name(self) -> str:
        return f"{self.kind}/{self.table.name}"


def search(
    plan: PlanChoice = DEFAULT_PLAN,
    *,
    target: Target,
    inputs: Inputs,
    estimator: str | None = None,
    tables: Mapping[str, float] | None = None,
    geolevels: Mapping[str, float] | None = None,
    areas: StudyAreas | None = None,
    rounds: int = defaults.SEARCH_ROUNDS,
    draws: int = defaults.SEARCH_DRAWS,
    least_shares: Mapping[str, float] | None = None,
    seed: int = defaults.SEED,
    output: str | None = None,
    engine: Engine | None = None,
) -> Searched:
    """Find the least budget, and its shares, with which no table is worse than the target. Save it in `output`.

    If `plan` names a budget, that is spent, and what the target leaves over lowers the geometric mean of the errors.
    `tables` and `geolevels` give their weights in it; by default the product's all count equally.
    `least_shares` sets aside shares of the budget: by "LEVEL" for all the tables there, or by "LEVEL/TABLE" for one.
    """
    if target.no_more_loss and target.plan is None:
        raise BadInput("target.no_more_loss compares with a plan. Add target.product=.")
    base = plan_of(plan, has_test_seed=True)
    product, engine = base.product, engine_or_default(engine)
    theirs = _target_plan(target, product)
    scored = _tables(product, tables, target)
    for level in geolevels or ():
        one_of(product.hierarchy.levels, level, key="workload.geolevels")
    _check_least_shares(product, least_shares or {}, scored)
    estimator = _estimator(product, estimator, key="estimator")
    their_estimator = _estimator((theirs or base).product, target.estimator, key="target.estimator")
    destination = new_file_at(output) if output else None
    total = product.budget.total if plan.budget.rho or plan.budget.epsilon else None
    if theirs and target.no_more_loss and total and total > theirs.product.budget.total:
        raise BadInput(
            f"budget.{product.budget.unit} is more than the target's. Lower it, or drop target.no_more_loss."
        )
    measures_cells = needs_cells(product, estimator)
    candidates = candidates_for(product, scored, theirs.product if theirs else None, measures_cells=measures_cells)
    least = least_shares_of(product, least_shares or {}, scored, candidates, measures_cells=measures_cells)

    with prepared(engine, inputs, plan, product, areas=areas or StudyAreas(), seed=seed) as ready:
        trials = ready.trials(base, name="search")
        entries = _entries(list(ready.sources), trials, scored)
        _check_named(target, entries)
        their_errors = None
        if theirs:
            their_trials = ready.trials(theirs, name="target", areas_of=trials)
            with progress.stage("Simulating the target"), progress.silenced():
                their_errors = ready.errors(
                    their_trials, theirs, _TARGET_DRAWS * draws, estimator=their_estimator, tables=scored
                )
        targets = _targets(product, entries, target, their_errors, tables=tables or {}, geolevels=geolevels or {})
        job = Search(
            base=base,
            estimator=estimator,
            candidates=candidates,
            total=total,
            has_tribal=any(TRIBAL_PARTS in trial.kinds for trial in trials),
            measures_cells=measures_cells,
            caps=caps_of(theirs.product, candidates) if theirs and target.no_more_loss else (),
            least=least,
            rounds=rounds,
            draws=draws,
        )
        models = [_model(trial, job, scored) for trial in trials]
        found = find_plan(job, models, targets, partial(ready.errors, trials, estimator=estimator, tables=scored))
    figures = _figures(found, entries, targets, theirs)
    return Searched(figures, saved_at=destination and save_product(found.plan.source, *destination))


def _target_plan(target: Target, product: Product) -> Plan | None:
    """Make the plan whose errors are the target, if there is one. It must be of the same cells and areas."""
    if target.plan is None:
        return None
    plan = plan_of(target.plan, has_test_seed=True)
    theirs = plan.product
    ours = (product.schema.attributes, product.hierarchy, product.units)
    if (theirs.schema.attributes, theirs.hierarchy, theirs.units) != ours:
        raise BadInput(
            f"target.product has other attributes, geolevels or units than {product.name}. Give one like it."
        )
    if target.no_more_loss and theirs.budget.mechanism != product.budget.mechanism:
        raise BadInput("target.no_more_loss compares plans of one mechanism. Leave it out, or change budget.mechanism.")
    return plan


def _check_least_shares(product: Product, shares: Mapping[str, float], tables: list[ScoredTable]) -> None:
    for name in shares:
        level, has_table, table = name.partition("/")
        one_of(product.hierarchy.levels, level, key="search.least_shares")
        if has_table:
            one_of([each.name for each in tables], table, key="search.least_shares")
    if sum(shares.values()) > _MOST_SET_ASIDE:
        raise BadInput(
            f"search.least_shares sum to {sum(shares.values()):g} of the budget, and the limit is {_MOST_SET_ASIDE}. "
            "Give each level a smaller share, such as 'state:0.05,county:0.1'."
        )


def _estimator(product: Product, named: str | None, *, key: str) -> str:
    return one_of(ESTIMATORS, choose_method(product, named, solver=None).estimator, key=key)


def _tables(product: Product, named: Mapping[str, float] | None, target: Target) -> list[ScoredTable]:
    """List the tables to score: those of the workload, or else the total and the product's; and any with a target."""
    keys = {name.partition("/")[2]: "target.errors" for name in target.errors}
    if "" in keys:
        raise BadInput(
            "target.errors names a kind of area, a table and an error, such as 'tract/total:2.5'. Write it so."
        )
    if target.plan is None and (idle := [name for name in named or () if name not in keys]):
        raise BadInput(f"workload.tables: {idle[0]} has no target. Add it to target.errors, or add target.product=.")
    usual = ["total", *(table.name for table in product.tables)] if target.plan else []
    tables = []
    for name, key in (dict.fromkeys(named or usual, "workload.tables") | keys).items():
        with Node(name, key).blamed():
            tables.append(scored_table(product, name))
    return tables


def _entries(sources: list[str], trials: Sequence[Trial], tables: Sequence[ScoredTable]) -> list[_Entry]:
    """Say what each of a draw's errors is of, in their order."""
    return [
        _Entry(source, kind, areas=int(of_block.max()) + 1, table=table)
        for source, trial in zip(sources, trials)
        for kind, of_block in trial.kinds.items()
        for table in tables
    ]


def _check_named(target: Target, entries: list[_Entry]) -> None:
    kinds = list(dict.fromkeys(entry.kind for entry in entries))
    for name in target.errors:
        if (kind := name.partition("/")[0]) not in kinds:
            raise BadInput(f"target.errors: the inputs have no kind of area {kind}. {suggest(kind, kinds)}")


def _targets(
    product: Product,
    entries: list[_Entry],
    target: Target,
    simulated: Floats | None,
    *,
    tables: Mapping[str, float],
    geolevels: Mapping[str, float],
) -> Targets:
    """Give each entry's target: the error that the user named, or else the target plan's, which is by draw."""
    errors, doubts, weights = np.full(len(entries), np.nan), np.zeros(len(entries)), np.zeros(len(entries))
    if simulated is not None:
        errors, doubts = simulated.mean(axis=0), relative_spread(simulated) / np.sqrt(len(simulated))
    for number, entry in enumerate(entries):
        is_left_out = bool(geolevels) and entry.kind in product.hierarchy.levels and entry.kind not in geolevels
        if entry.name in target.errors:
            errors[number], doubts[number] = target.errors[entry.name], 0
        elif is_left_out or (entry.kind == TRIBAL_PARTS and entry.table.query.axes):  # only their totals are judged
            errors[number] = np.nan
        if entry.areas >= _LEAST_AREAS:
            weights[number] = tables.get(entry.table.name, 1) * geolevels.get(entry.kind, 1)
    return Targets(errors, doubts, weights)


def _model(trial: Trial, job: Search, tables: Sequence[ScoredTable]) -> ErrorModel:
    return ErrorModel(
        job.base.product,
        trial.spine,
        trial.counts,
        kinds=list(trial.kinds.values()),
        tables=tables,
        candidates=job.candidates,
        sums_up=job.estimator != "topdown",
        has_prior=not job.measures_cells,
    )


def _figures(found: Found, entries: list[_Entry], targets: Targets, theirs: Plan | None) -> dict[str, Any]:
    """Give what a search found, as a JSON document."""
    budget = found.plan.product.budget
    errors: dict[str, dict[str, dict[str, Any]]] = {}  # by input, kind of area and table
    for number, (entry, limit) in enumerate(zip(entries, targets.errors.tolist())):
        if not np.isnan(limit):
            figures = {
                "chosen": float(found.errors[number]),
                "target": limit,
                "doubt": float(found.doubts[number]),
                "is_worse": bool(found.is_worse[number]),
            }
            errors.setdefault(entry.source, {}).setdefault(entry.kind, {})[entry.table.name] = figures
    counted = (targets.errors > 0) & (found.errors > 0) & (targets.weights > 0)
    mean = None
    if counted.any():
        ratios = found.errors[counted] / targets.errors[counted]
        mean = float(np.exp(np.average(np.log(ratios), weights=targets.weights[counted])))
    return {
        "target": theirs.product.name if theirs else None,
        "unit": budget.unit,
        "budget": float(budget.total),
        "target_budget": float(theirs.product.budget.total)
        if theirs and theirs.product.budget.unit == budget.unit
        else None,
        "meets_target": not found.is_worse.any(),
        "geometric_mean": mean,
        "errors": errors,
        "product": found.plan.source,
    }
