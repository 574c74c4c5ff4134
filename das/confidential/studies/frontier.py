"""A sweep's report: the frontier of privacy and accuracy, and what it says of the target."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import pyarrow as pa

from das.confidential.studies import sweep as study
from das.confidential.studies.plots import frontier_plot
from das.files.digests import json_bytes
from das.files.pages import render
from das.files.report_csv import write_csv
from das.model.plan import FORMAT_VERSION

FRONTIER_FILES = ("sweep.csv", "sweep.json", "report.html")


@dataclass(frozen=True)
class Frontier:
    """A folder with `report.html`, `sweep.json` and `sweep.csv`."""

    uri: str
    figures: dict[str, Any]  # the curves, and each one's smallest budget for the target
    conclusions: list[str]  # a sentence for each curve, if there is a target


def write_frontier(job: study.Sweep, unit: str) -> Frontier:
    """Run the sweep, and write its report. `unit` is that of its budgets: rho or epsilon."""
    trials, smallest = study.sweep(job)
    curves = study.curves(job, trials)
    areas, table, metric = job.criterion
    conclusions = [_conclusion(job, unit, name, budget) for name, budget in smallest.items()]
    figures: dict[str, Any] = {
        "unit": unit,
        "criterion": f"the {metric.upper()} of the table {table}, by {areas}",
        "target": job.target,
        "curves": curves,
        "smallest_budget": {name: None if budget is None else float(budget) for name, budget in smallest.items()},
    }
    plot = frontier_plot(curves, unit, f"{metric.upper()}: {table}, by {areas}", job.target)
    with job.output.writing("sweep.csv") as stream:
        write_csv(stream, [pa.Table.from_pylist(list(study.trial_rows(trials, unit)))])
    job.output.write("sweep.json", json_bytes({"format_version": FORMAT_VERSION, **figures}))
    page = render("sweep.html", **figures, plot=plot, repeats=job.repeats, conclusions=conclusions)
    job.output.write("report.html", page)
    return Frontier(job.output.uri, figures, conclusions)


def _conclusion(job: study.Sweep, unit: str, name: str, budget: Fraction | None) -> str:
    if budget is None:
        return f"{name} misses the target of {job.target:g} even at {unit} = {float(job.budgets[-1]):g}."
    met = f"{name} meets the target of {job.target:g} from {unit} = {float(budget):g}"
    if budget == job.budgets[0]:
        return f"{met}, the least that was tried. Try smaller budgets."
    return f"{met}."
