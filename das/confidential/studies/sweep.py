"""Repeated runs over budgets, allocations and methods, and the smallest budget that meets a target."""

import itertools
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
from das.files.places import folder_at
from das.model.plan import Plan
from das.public.release import finish
from das.public.release.method import ESTIMATORS, Method

SCRATCH = "scratch"
_LOCK_SECONDS = 120
Trial = dict[str, Any]  # allocation, method, budget, repeat, and the errors by areas and table


@dataclass(frozen=True)
class Sweep:
    engine: Engine
    source: str
    given: str | None
    output: Folder
    allocations: dict[str, Callable[[Fraction], Plan]]
    budgets: list[Fraction]
    methods: list[str]
    repeats: int
    seed: int
    swap_rate: float
    criterion: tuple[str, str, str]  # the areas, the table and the metric
    target: float | None
    steps: int  # of bisection


def sweep(job: Sweep) -> tuple[list[Trial], dict[str, Fraction | None]]:
    """Every trial; and, given a target, each curve's smallest budget that met it."""
    trials: list[Trial] = []
    smallest: dict[str, Fraction | None] = {}
    for allocation, plan_at in job.allocations.items():
        with counted(job.engine, plan_at(job.budgets[0]), job.source, job.output) as truth:
            if job.criterion[0] not in (*truth.product.hierarchy.levels, *usual_columns(truth)):
                raise BadInput(f"sweep.geolevel: the geography has no column {job.criterion[0]}. Name a geolevel.")
            for budget in job.budgets:
                trials += _trials(job, truth, allocation, budget, job.methods)
            for method in (method for method in job.methods if job.target is not None and method != "swap"):
                smallest[curve_name(job, allocation, method)] = _search(job, truth, allocation, method, trials)
    return trials, smallest


def curve_name(job: Sweep, allocation: str, method: str) -> str:
    return f"{allocation}, {method}" if len(job.allocations) > 1 else method


def curves(job: Sweep, trials: list[Trial]) -> dict[str, list[dict[str, Any]]]:
    """The criterion's mean and range at each budget."""
    (areas, table, metric), found = job.criterion, dict[str, dict[Fraction, list[float]]]()
    for trial in trials:
        curve = found.setdefault(curve_name(job, trial["allocation"], trial["method"]), {})
        curve.setdefault(trial["budget"], []).append(trial["errors"][areas][table][metric])
    return {
        name: [
            {"budget": float(budget), "mean": statistics.mean(values), "least": min(values), "most": max(values)}
            for budget, values in sorted(curve.items())
        ]
        for name, curve in found.items()
    }


def _search(job: Sweep, truth: TrueCounts, allocation: str, method: str, trials: list[Trial]) -> Fraction | None:
    """Halve the gap, on a log scale, between the largest budget that fails and the next. Adds its trials."""
    for step in itertools.count():
        points = curves(job, trials)[curve_name(job, allocation, method)]
        failing = max((point["budget"] for point in points if point["mean"] > job.target), default=0.0)
        enough = min((point["budget"] for point in points if point["budget"] > failing), default=None)
        middle = Fraction(f"{math.sqrt(failing * (enough or 0)):.3g}")
        if enough is None or step == job.steps or not failing < float(middle) < enough:
            break
        trials += _trials(job, truth, allocation, middle, [method])
    return next((trial["budget"] for trial in trials if float(trial["budget"]) == enough), None)


def _trials(job: Sweep, truth: TrueCounts, allocation: str, budget: Fraction, methods: list[str]) -> list[Trial]:
    plan, trials = job.allocations[allocation](budget), []
    with progress.stage(f"{allocation[-24:]} at {float(budget):g}"), progress.silenced():
        for repeat in range(job.repeats):
            try:
                subjects = list(map(open_subject, _outputs(job, truth, plan, job.seed + repeat, methods)))
                found = evaluate(job.engine, Evaluation(truth, subjects, usual_columns(truth)), with_sources=False)
            finally:
                job.output.delete(SCRATCH)
            for method, release in found["releases"].items():
                errors = {name: each["tables"] for name, each in release["areas"].items()}
                trials.append(
                    {"allocation": allocation, "method": method, "budget": budget, "repeat": repeat, "errors": errors}
                )
    return trials


def _outputs(job: Sweep, truth: TrueCounts, plan: Plan, seed: int, methods: list[str]) -> list[str]:
    """The estimators share one draw of the noise."""
    scratch, engine = f"{job.output.uri}/{SCRATCH}", job.engine
    if set(methods) & set(ESTIMATORS):
        request = Request(
            plan=plan,
            method=None,
            engine=engine,
            input=job.source,
            output=f"{scratch}/nmf",
            lock_seconds=_LOCK_SECONDS,
            given=job.given,
            publish=plan.spine.follow,
            test_seed=seed,
        )
        stages.run(request)
    for method in methods:
        if method in ESTIMATORS:
            finish.estimate(engine, f"{scratch}/nmf", f"{scratch}/{method}", Method(method, "native"), _LOCK_SECONDS)
        elif method == "swap":
            swap(engine, truth, plan, job.source, folder_at(f"{scratch}/swap"), job.swap_rate, seed)
        else:
            block_by_block(engine, truth, plan, folder_at(f"{scratch}/{method}"), seed)
    return [f"{scratch}/{method}" for method in methods]


def trial_rows(trials: list[Trial], unit: str) -> Iterator[dict[str, Any]]:
    for trial in trials:
        run = {
            "allocation": trial["allocation"],
            "method": trial["method"],
            unit: float(trial["budget"]),
            "repeat": trial["repeat"],
        }
        for areas, tables in trial["errors"].items():
            yield from ({**run, "areas": areas, "table": table, **errors} for table, errors in tables.items())
