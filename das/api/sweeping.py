"""The command that tries many budgets on public data."""

from fractions import Fraction
from functools import partial
from typing import Any

import pyarrow as pa

from das.api.comparing import BASELINES
from das.api.settings import engine_of, listed, settings_of, share_of
from das.confidential.studies import block_by_block
from das.confidential.studies import sweep as sweeping
from das.confidential.studies.output import study_output
from das.confidential.studies.views import views_of
from das.config import optional, plan_of, required, setting
from das.errors import BadInput
from das.files.digests import json_bytes
from das.files.folder import Folder
from das.files.pages import render
from das.files.places import is_s3
from das.files.report_csv import write_csv
from das.model.document import Node
from das.model.plan import FORMAT_VERSION, Plan
from das.model.us.census import AREA_LEVELS
from das.public.release.method import ESTIMATORS, choose_method


def sweep(*overrides: str) -> dict[str, Any]:
    """Write the privacy-accuracy frontier. Returns its curves, and each one's smallest budget for the target."""
    from das.confidential.studies.plots import frontier_plot

    settings = settings_of("sweep", overrides)
    if not setting(settings, "input.public").flag():
        raise BadInput(
            "A sweep draws noise many times and shows exact errors, so it is for public or synthetic data only. "
            "If this input is, add input.public=true."
        )
    if is_s3(required(settings, "output.path")):
        raise BadInput(
            "A sweep makes and deletes many releases. Give an output.path on a disk that all executors share."
        )
    unit = "epsilon" if listed(settings, "sweep.epsilon") else "rho"
    with study_output(
        required(settings, "output.path"), writes=["sweep.csv", "sweep.json", "report.html", sweeping.SCRATCH]
    ) as output:
        job = _sweep(settings, unit, output)
        trials, smallest = sweeping.sweep(job)
        curves, (areas, table, metric) = sweeping.curves(job, trials), job.criterion
        criterion = f"the {metric.upper()} of the table {table}, by {areas}"
        said = [_conclusion(job, unit, name, budget) for name, budget in smallest.items()]
        found: dict[str, Any] = {"unit": unit, "criterion": criterion, "target": job.target, "curves": curves}
        found["smallest_budget"] = {name: budget and float(budget) for name, budget in smallest.items()}
        plot = frontier_plot(curves, unit, f"{metric.upper()}: {table}, by {areas}", job.target)
        with output.writing("sweep.csv") as stream:
            write_csv(stream, [pa.Table.from_pylist(list(sweeping.trial_rows(trials, unit)))])
        output.write("sweep.json", json_bytes({"format_version": FORMAT_VERSION, **found}))
        output.write("report.html", render("sweep.html", **found, plot=plot, repeats=job.repeats, conclusions=said))
    print(f"Mean of {criterion}:")
    for name, points in curves.items():
        print(f"  {name}: " + "; ".join(f"{point['mean']:,.3g} at {unit} {point['budget']:g}" for point in points))
    print(*said, f"{output.uri}/report.html", sep="\n")
    return found


def _sweep(settings: Node, unit: str, output: Folder) -> sweeping.Sweep:
    budgets = sorted({budget.positive() for budget in listed(settings, f"sweep.{unit}")})
    if not budgets or (unit == "epsilon" and listed(settings, "sweep.rho")):
        raise BadInput("Give the budgets to try, as either sweep.rho=0.1,0.5,2.56 or sweep.epsilon=2,4,8.")
    products = [name.text() for name in listed(settings, "sweep.products")] or [required(settings, "product")]
    methods = [name.choice(*ESTIMATORS, *BASELINES) for name in listed(settings, "sweep.estimators")]
    for name in products:
        product = _plan_at(settings, name, unit, budgets[0]).product
        methods = methods or [choose_method(product, None, None).estimator]
        for method in set(methods) & set(ESTIMATORS):
            choose_method(product, method, None)
        if "block_by_block" in methods:
            block_by_block.check_size(product)
        table = setting(settings, "sweep.table").choice(
            *(view.name for view in views_of(product).each if view.kind == "table")
        )
        levels, areas = product.hierarchy.levels, setting(settings, "sweep.geolevel")
        level = areas.choice(*levels, *AREA_LEVELS) if areas else levels[-1]
    target = setting(settings, "sweep.target")
    return sweeping.Sweep(
        engine=engine_of(settings),
        source=required(settings, "input.path"),
        given=optional(settings, "given.release"),
        output=output,
        allocations={name: partial(_plan_at, settings, name, unit) for name in products},
        budgets=budgets,
        methods=methods,
        repeats=setting(settings, "sweep.repeats").whole(1, 1000),
        seed=settings["seed"].whole(),
        swap_rate=share_of(settings, "swap.rate"),
        criterion=(level, table, setting(settings, "sweep.metric").choice("mae", "rmse", "mape")),
        target=float(target.positive()) if target else None,
        steps=setting(settings, "sweep.steps").whole(0, 20),
    )


def _plan_at(settings: Node, product: str, unit: str, budget: Fraction) -> Plan:
    spend = {"mechanism": "geometric" if unit == "epsilon" else "discrete_gaussian", unit: str(budget)}
    return plan_of(Node(settings.value | {"product": product, "budget": spend, "noise": {"test_seed": "1"}}))


def _conclusion(job: sweeping.Sweep, unit: str, name: str, budget: Fraction | None) -> str:
    if budget is None:
        return f"{name} misses the target of {job.target:g} even at {unit} = {float(job.budgets[-1]):g}."
    more = ", the least that was tried. Try smaller budgets" if budget == job.budgets[0] else ""
    return f"{name} meets the target of {job.target:g} from {unit} = {float(budget):g}{more}."
