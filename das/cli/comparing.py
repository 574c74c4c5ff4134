"""Parse, call and print: the commands that compare published figures with the truth."""

from collections.abc import Sequence
from typing import Any

from das.cli import sections, values
from das.cli.arguments import budget_of, ledger_of
from das.cli.engines import engine_of
from das.cli.keys import BaselineKeys, EvaluateKeys
from das.cli.parsing import parse
from das.commands import comparing
from das.commands.plans import PlanChoice


def evaluate(overrides: Sequence[str]) -> dict[str, Any]:
    """Carry out `das evaluate`, and give the metrics."""
    keys = parse(EvaluateKeys, overrides)
    evaluated = comparing.evaluate(
        keys.input.path,
        keys.release,
        keys.output.path,
        is_public=keys.input.public,
        areas=study_areas(keys.areas, shapes=keys.shapes.path),
        ledger=ledger_of(keys),
        engine=engine_of(keys),
    )
    for finding in evaluated.findings:
        print(finding)
    kind = "of public data" if keys.input.public else "CONFIDENTIAL"
    print(f"The report is {kind}:\n{evaluated.uri}/report.html")
    return evaluated.metrics


def study_areas(areas: sections.StudyAreas, *, shapes: str | None) -> comparing.StudyAreas:
    """Gather the keys that name the areas to report on."""
    columns = values.split(areas.column)
    if areas.path and areas.column:  # the file says whether a comma is in a column's name, or between names
        columns = (areas.column,)
    return comparing.StudyAreas(columns=columns, path=areas.path, id=areas.id, within=areas.within, shapes=shapes)


def baseline(overrides: Sequence[str]) -> dict[str, Any]:
    """Carry out `das baseline`, and give its `baseline.json`."""
    keys = parse(BaselineKeys, overrides)
    written = comparing.baseline(
        keys.input.path,
        keys.output.path,
        method=keys.method,
        plan=PlanChoice(product=keys.product, budget=budget_of(keys.budget)),
        swap_rate=keys.swap.rate,
        test_seed=keys.noise.test_seed,
        ledger=ledger_of(keys),
        engine=engine_of(keys),
    )
    print(f"Wrote {written.uri}/microdata: {written.document['description']}.\n{written.document['warning']}")
    return written.document
