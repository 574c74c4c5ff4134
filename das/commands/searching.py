"""The command that searches for the least budget that meets a target. It reads only public or made-up data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from das import progress
from das.commands import defaults
from das.commands.arguments import engine_or_default, one_of
from das.commands.planning import save_product
from das.commands.plans import DEFAULT_PLAN, PlanChoice, plan_of
from das.commands.search_inputs import Inputs, prepared
from das.confidential.studies.report_areas import StudyAreas
from das.confidential.studies.trials import Trial
from das.engine.tasks import Engine
from das.errors import BadInput
from das.files.outputs import new_file_at
from das.model.plan import Plan
from das.model.product import ESTIMATORS, Product
from das.public.planning.allocation import caps_of
from das.public.planning.error_model import ErrorModel
from das.public.planning.least_shares import check_least_shares, least_shares_of
from das.public.planning.scored_tables import TRIBAL_PARTS, ScoredTable
from das.public.planning.search import Search, candidates_for, find_plan, needs_cells
from das.public.planning.targets import check_named, entries_of, figures_of, tables_to_score, targets_of
from das.public.release.method import choose_method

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
    scored = tables_to_score(product, tables or {}, target.errors, has_target_plan=theirs is not None)
    for level in geolevels or ():
        one_of(product.hierarchy.levels, level, key="workload.geolevels")
    check_least_shares(product, least_shares or {}, scored)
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
        entries = entries_of({source: trial.kinds for source, trial in zip(ready.sources, trials)}, scored)
        check_named(target.errors, entries)
        their_errors = None
        if theirs:
            their_trials = ready.trials(theirs, name="target", areas_of=trials)
            with progress.stage("Simulating the target"), progress.silenced():
                their_errors = ready.errors(
                    their_trials, theirs, _TARGET_DRAWS * draws, estimator=their_estimator, tables=scored
                )
        targets = targets_of(
            product, entries, target.errors, their_errors, tables=tables or {}, geolevels=geolevels or {}
        )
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
    figures = figures_of(found, entries, targets, theirs)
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


def _estimator(product: Product, named: str | None, *, key: str) -> str:
    return one_of(ESTIMATORS, choose_method(product, named, solver=None).estimator, key=key)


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
