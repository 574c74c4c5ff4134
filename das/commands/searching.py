"""The command that searches for the least budget that meets a target. It reads only public or made-up data."""

import itertools
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from das import progress
from das.commands import defaults
from das.commands.arguments import engine_or_default, one_of
from das.commands.inputs import synth
from das.commands.planning import save_product
from das.commands.plans import DEFAULT_PLAN, PlanChoice, plan_of
from das.commands.releasing import RunOptions, run
from das.confidential.ingest.diagnostics import DIAGNOSTICS
from das.confidential.studies.report_areas import StudyAreas
from das.confidential.studies.trials import TRIBAL_PARTS, Trial, simulate, trial_of
from das.engine.tasks import Engine
from das.errors import BadInput, suggest
from das.files.outputs import new_file_at
from das.files.places import folder_at
from das.model.agreement import agreement_of
from das.model.arrays import Floats
from das.model.document import Node
from das.model.plan import Plan
from das.model.product import ESTIMATORS, Product
from das.public.planning import search as searching
from das.public.planning.allocation import caps_of
from das.public.planning.error_model import ErrorModel
from das.public.planning.scored_tables import ScoredTable, scored_table
from das.public.release.method import choose_method
from das.store.given import open_given
from das.store.products import presets
from das.store.release import Release
from das.synth.any_product import is_of_the_census

MADE_UP = "made-up data"
_WORK = "work"  # in the scratch folder: where an input is counted
_LEAST_AREAS = 25  # a kind with fewer has its targets, but is too noisy to count in the mean
_TARGET_DRAWS = 3  # times a round's, since every round leans on them


@dataclass(frozen=True, kw_only=True)
class Target:
    """The errors to keep under: those of a plan, those that are named, or the first with the second in their place."""

    plan: PlanChoice | None = None
    estimator: str | None = None  # of that plan
    errors: Mapping[str, float] = field(default_factory=dict)  # by "KIND/TABLE"
    no_more_loss: bool = False  # than that plan's shares, at or below any level or on any attribute


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """The data to simulate on. Made-up data is used if its size or geography is given, or if nothing else is."""

    sources: tuple[str, ...] = ()
    are_public: bool = False
    geography: str | None = None
    scale: Fraction | None = None
    records: int | None = None

    @property
    def has_made_up(self) -> bool:
        """Whether made-up data is among them."""
        return not self.sources or any((self.geography, self.scale, self.records))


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
    seed: int = defaults.SEED,
    output: str | None = None,
    engine: Engine | None = None,
) -> Searched:
    """Find the least budget, and its shares, with which no table is worse than the target. Save it in `output`.

    If `plan` names a budget, that is spent, and what the target leaves over lowers the geometric mean of the errors.
    `tables` and `geolevels` give their weights in it; by default the product's all count equally.
    """
    if inputs.sources and not inputs.are_public:
        raise BadInput(
            "A plan shows something of the data that it was chosen on, so the search is for public or synthetic data "
            "only. If this input is, add input.public=true. Otherwise leave it out, and give geography.path."
        )
    if target.no_more_loss and target.plan is None:
        raise BadInput("target.no_more_loss compares with a plan. Add target.product=.")
    base = plan_of(plan, has_test_seed=True)
    product, engine = base.product, engine_or_default(engine)
    theirs = _target_plan(target, product)
    scored = _tables(product, tables, target)
    for level in geolevels or ():
        one_of(product.hierarchy.levels, level, key="workload.geolevels")
    estimator = _estimator(product, estimator, key="estimator")
    their_estimator = _estimator((theirs or base).product, target.estimator, key="target.estimator")
    destination = new_file_at(output) if output else None
    seeds = itertools.count(seed << 20)  # so that no two seeds' searches share a draw

    with _scratch() as scratch:
        work = folder_at(f"{scratch}/{_WORK}", confidential=True)
        with progress.stage("Preparing the inputs"), progress.silenced():
            sources = _sources(engine, inputs, plan.product, product, scratch=scratch, seed=seed)
            earlier = [
                _earlier(engine, plan.given, product, source, f"{scratch}/given-{number}", seed)
                for number, source in enumerate(sources.values())
            ]

        def trials_of(counted: Plan, name: str) -> list[Trial]:
            with progress.stage(f"Counting for the {name}"), progress.silenced():
                count = partial(trial_of, engine, counted, work=work, areas=areas or StudyAreas())
                return [
                    count(source, scratch=folder_at(f"{scratch}/{name}-{number}"), earlier=earlier[number])
                    for number, source in enumerate(sources.values())
                ]

        def errors_of(trials: Sequence[Trial], estimator: str, tried: Plan, count: int) -> Floats:
            own_seeds = list(itertools.islice(seeds, count))
            return simulate(engine, trials, tried, estimator=estimator, tables=scored, seeds=own_seeds)

        trials = trials_of(base, "search")
        entries = [
            _Entry(source, kind, areas=int(of_block.max()) + 1, table=table)
            for source, trial in zip(sources, trials)
            for kind, of_block in trial.kinds.items()
            for table in scored
        ]
        _check_named(target, entries)
        their_errors = None
        if theirs:
            their_trials = [_on_areas_of(ours, trial) for ours, trial in zip(trials, trials_of(theirs, "target"))]
            with progress.stage("Simulating the target"), progress.silenced():
                their_errors = errors_of(their_trials, their_estimator, theirs, _TARGET_DRAWS * draws)
        targets = _targets(product, entries, target, their_errors, tables=tables or {}, geolevels=geolevels or {})
        candidates = searching.candidates_for(product, scored)
        job = searching.Search(
            base=base,
            estimator=estimator,
            candidates=candidates,
            total=product.budget.total if plan.budget.rho or plan.budget.epsilon else None,
            has_tribal=any(TRIBAL_PARTS in trial.kinds for trial in trials),
            caps=caps_of(theirs.product, candidates) if theirs and target.no_more_loss else (),
            rounds=rounds,
            draws=draws,
        )
        models = [_model(trial, job, scored) for trial in trials]
        found = searching.search(job, models, targets, lambda tried, count: errors_of(trials, estimator, tried, count))
    figures = _figures(found, entries, targets, theirs)
    return Searched(figures, saved_at=destination and save_product(found.plan.source, *destination))


@contextmanager
def _scratch() -> Iterator[str]:
    """Give a temporary folder. Afterwards nothing is left of it but the list of a bad input's faults."""
    scratch = Path(tempfile.mkdtemp(prefix="das-strategy-"))
    try:
        yield str(scratch)
    finally:
        if (scratch / _WORK / DIAGNOSTICS).exists():
            for other in set(scratch.iterdir()) - {scratch / _WORK}:
                shutil.rmtree(other, ignore_errors=True)
        else:
            shutil.rmtree(scratch, ignore_errors=True)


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


def _tables(product: Product, named: Mapping[str, float] | None, target: Target) -> list[ScoredTable]:
    """List the tables to score: those of the workload, or else the total and the product's; and any with a target."""
    keys = {name.partition("/")[2]: "target.errors" for name in target.errors}
    if "" in keys:
        raise BadInput(
            "target.errors names a kind of area, a table and an error, such as 'tract/total:2.5'. Write it so."
        )
    usual = ["total", *(table.name for table in product.tables)] if target.plan else []
    tables = []
    for name, key in (dict.fromkeys(named or usual, "workload.tables") | keys).items():
        with Node(name, key).blamed():
            tables.append(scored_table(product, name))
    return tables


def _sources(engine: Engine, inputs: Inputs, name: str, product: Product, *, scratch: str, seed: int) -> dict[str, str]:
    """Give each input's folder by its name, and make up one if that is wanted."""
    sources = {source: source for source in inputs.sources}
    if inputs.has_made_up:
        scale, uri = inputs.scale, f"{scratch}/made-up"
        if inputs.geography is None and is_of_the_census(product):
            scale = scale or defaults.SEARCH_SCALE
        synth(
            uri, product=name, geography=inputs.geography, records=inputs.records, scale=scale, seed=seed, engine=engine
        )
        sources[MADE_UP] = uri
    return sources


def _earlier(engine: Engine, given: str | None, product: Product, source: str, uri: str, seed: int) -> Release | None:
    """Open the given release. If the product needs one and has none, make it from the input, at `uri`."""
    agreement = agreement_of(product)
    if given is None and agreement.repeats_counts:
        name = agreement.earlier_product
        if name not in presets("product"):
            raise BadInput(f"{product.name} agrees with a release of {name}. Add given.release=, made from input.path.")
        run(source=source, output=uri, options=RunOptions(plan=PlanChoice(product=name), test_seed=seed), engine=engine)
        given = uri
    return open_given(given, product) if given else None


def _on_areas_of(ours: Trial, theirs: Trial) -> Trial:
    """Score the target's trial on our kinds of area. Both list the same blocks in the same order."""
    return replace(theirs, kinds=ours.kinds)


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
) -> searching.Targets:
    """Give each entry's target: the error that the user named, or else the target plan's, which is by draw."""
    errors, doubts, weights = np.full(len(entries), np.nan), np.zeros(len(entries)), np.zeros(len(entries))
    if simulated is not None:
        errors, doubts = simulated.mean(axis=0), searching.relative_spread(simulated) / np.sqrt(len(simulated))
    for number, entry in enumerate(entries):
        is_left_out = bool(geolevels) and entry.kind in product.hierarchy.levels and entry.kind not in geolevels
        if entry.name in target.errors:
            errors[number], doubts[number] = target.errors[entry.name], 0
        elif is_left_out or (entry.kind == TRIBAL_PARTS and entry.table.query.axes):  # only their totals are judged
            errors[number] = np.nan
        if entry.areas >= _LEAST_AREAS:
            weights[number] = tables.get(entry.table.name, 1) * geolevels.get(entry.kind, 1)
    return searching.Targets(errors, doubts, weights)


def _model(trial: Trial, job: searching.Search, tables: Sequence[ScoredTable]) -> ErrorModel:
    return ErrorModel(
        job.base.product,
        trial.spine,
        trial.counts,
        kinds=list(trial.kinds.values()),
        tables=tables,
        candidates=job.candidates,
        sums_up=job.estimator != "topdown",
    )


def _figures(
    found: searching.Found, entries: list[_Entry], targets: searching.Targets, theirs: Plan | None
) -> dict[str, Any]:
    """Give what a search found, as a JSON document."""
    budget = found.plan.product.budget
    errors: dict[str, dict[str, dict[str, Any]]] = {}  # by input, kind of area and table
    for entry, error, limit, is_worse in zip(entries, found.errors, targets.errors, found.is_worse):
        if not np.isnan(limit):
            figures = {"chosen": float(error), "target": float(limit), "is_worse": bool(is_worse)}
            errors.setdefault(entry.source, {}).setdefault(entry.kind, {})[entry.table.name] = figures
    counted = (targets.errors > 0) & (found.errors > 0) & (targets.weights > 0)
    mean = None
    if counted.any():
        ratios = found.errors[counted] / targets.errors[counted]
        mean = float(np.exp(np.average(np.log(ratios), weights=targets.weights[counted])))
    return {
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
