"""Repeated runs over budgets, allocations and methods, and the smallest budget that meets a target."""

import math
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from das import progress
from das.confidential.measure import run as stages
from das.confidential.measure.counting import counted
from das.confidential.measure.request import Request
from das.confidential.measure.truth import TrueCounts
from das.confidential.studies.block_by_block import block_by_block
from das.confidential.studies.evaluate import Evaluation, evaluate, usual_columns
from das.confidential.studies.subjects import open_subject
from das.confidential.studies.swap import swap
from das.engine.tasks import Engine
from das.errors import BadInput
from das.files.folder import Folder
from das.files.lock import LOCK_SECONDS
from das.files.places import folder_at
from das.model.plan import Plan
from das.model.product import ESTIMATORS
from das.public.release import finish
from das.public.release.method import Method

SCRATCH = "scratch"
_NAME_IN_TITLE = 24  # how much of the end of an allocation's name is shown as progress


@dataclass(frozen=True)
class Trial:
    """The errors of one method, in one run at one budget."""

    allocation: str
    method: str
    budget: Fraction
    repeat: int
    errors: dict[str, dict[str, dict[str, float]]]  # by kind of area, table and metric


@dataclass(frozen=True)
class Sweep:
    """What to try, and what to judge it by."""

    engine: Engine
    source: str
    given: str | None  # where the given release is
    output: Folder
    allocations: dict[str, Callable[[Fraction], Plan]]  # by name: the plan at any budget
    budgets: list[Fraction]
    methods: list[str]
    repeats: int
    seed: int
    swap_rate: float
    criterion: tuple[str, str, str]  # the areas, the table and the metric
    target: float | None
    steps: int  # of bisection


def sweep(job: Sweep) -> tuple[list[Trial], dict[str, Fraction | None]]:
    """Run every trial. Returns them and, if there is a target, each curve's smallest budget that met it."""
    areas, _, _ = job.criterion
    trials: list[Trial] = []
    smallest: dict[str, Fraction | None] = {}
    for allocation, plan_at in job.allocations.items():
        with counted(job.engine, plan_at(job.budgets[0]), job.source, job.output) as truth:
            if areas not in (*truth.product.hierarchy.levels, *usual_columns(truth)):
                raise BadInput(f"sweep.geolevel: the geography has no column {areas}. Name a geolevel.")
            for budget in job.budgets:
                trials += _run_trials(job, truth, allocation, budget, job.methods)
            for method in job.methods:
                if job.target is not None and method != "swap":  # swapping has no budget
                    smallest[curve_name(job, allocation, method)] = _search(job, truth, allocation, method, trials)
    return trials, smallest


def curve_name(job: Sweep, allocation: str, method: str) -> str:
    """Name a curve by its method, and by its allocation if there are several."""
    if len(job.allocations) > 1:
        return f"{allocation}, {method}"
    return method


def curves(job: Sweep, trials: list[Trial]) -> dict[str, list[dict[str, Any]]]:
    """Give each curve's points: the criterion's mean and range at each budget."""
    areas, table, metric = job.criterion
    errors: dict[str, dict[Fraction, list[float]]] = {}  # by curve, budget and repeat
    for trial in trials:
        by_budget = errors.setdefault(curve_name(job, trial.allocation, trial.method), {})
        by_budget.setdefault(trial.budget, []).append(trial.errors[areas][table][metric])
    return {
        name: [_point(budget, by_budget[budget]) for budget in sorted(by_budget)] for name, by_budget in errors.items()
    }


def _point(budget: Fraction, errors: list[float]) -> dict[str, float]:
    return {"budget": float(budget), "mean": statistics.mean(errors), "least": min(errors), "most": max(errors)}


def _search(job: Sweep, truth: TrueCounts, allocation: str, method: str, trials: list[Trial]) -> Fraction | None:
    """Find the smallest budget that meets the target, if any does. The further trials are added to `trials`.

    Each step halves the gap, on a log scale, between the largest budget that fails and the next.
    """
    for step in range(job.steps + 1):
        points = curves(job, trials)[curve_name(job, allocation, method)]
        failing = max((point["budget"] for point in points if point["mean"] > job.target), default=0.0)
        enough = min((point["budget"] for point in points if point["budget"] > failing), default=None)
        if enough is None:
            return None
        middle = Fraction(f"{math.sqrt(failing * enough):.3g}")
        if step == job.steps or not failing < float(middle) < enough:
            break
        trials += _run_trials(job, truth, allocation, middle, [method])
    return next(trial.budget for trial in trials if float(trial.budget) == enough)


def _run_trials(job: Sweep, truth: TrueCounts, allocation: str, budget: Fraction, methods: list[str]) -> list[Trial]:
    """Run and score these methods at one budget, once for each repeat."""
    plan = job.allocations[allocation](budget)
    trials = []
    with progress.stage(f"{allocation[-_NAME_IN_TITLE:]} at {float(budget):g}"), progress.silenced():
        for repeat in range(job.repeats):
            try:
                subjects = [open_subject(uri) for uri in _run_methods(job, truth, plan, job.seed + repeat, methods)]
                metrics = evaluate(job.engine, Evaluation(truth, subjects, usual_columns(truth)), with_sources=False)
            finally:
                job.output.delete(SCRATCH)
            for method, release in metrics["releases"].items():
                errors = {kind: areas["tables"] for kind, areas in release["areas"].items()}
                trials.append(Trial(allocation=allocation, method=method, budget=budget, repeat=repeat, errors=errors))
    return trials


def _run_methods(job: Sweep, truth: TrueCounts, plan: Plan, seed: int, methods: list[str]) -> list[str]:
    """Write each method's output in a folder of its name, and give those. The estimators share one draw of noise."""
    scratch, engine = f"{job.output.uri}/{SCRATCH}", job.engine
    measurements = f"{scratch}/nmf"
    if set(methods) & set(ESTIMATORS):
        request = Request(
            plan=plan,
            method=None,
            engine=engine,
            input=job.source,
            output=measurements,
            lock_seconds=LOCK_SECONDS,
            given=job.given,
            publish=plan.spine.follow,
            test_seed=seed,
        )
        stages.run(request)
    outputs = [f"{scratch}/{method}" for method in methods]
    for method, output in zip(methods, outputs):
        if method in ESTIMATORS:
            finish.estimate(engine, measurements, output, Method(estimator=method, solver="native"), LOCK_SECONDS)
        elif method == "swap":
            swap(engine, truth, plan, job.source, folder_at(output), rate=job.swap_rate, seed=seed)
        else:
            block_by_block(engine, truth, plan, folder_at(output), seed)
    return outputs


def trial_rows(trials: list[Trial], unit: str) -> Iterator[dict[str, Any]]:
    """Yield the rows of `sweep.csv`: one for each trial, kind of area and table. `unit` names the budget's column."""
    for trial in trials:
        run = {
            "allocation": trial.allocation,
            "method": trial.method,
            unit: float(trial.budget),
            "repeat": trial.repeat,
        }
        for areas, tables in trial.errors.items():
            for table, errors in tables.items():
                yield {**run, "areas": areas, "table": table, **errors}
