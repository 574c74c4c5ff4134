"""Parse, call and print: `das sweep`."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from das.cli import sections
from das.cli.arguments import plan_choice_of
from das.cli.engines import engine_of
from das.cli.keys import SweepKeys
from das.cli.parsing import parse
from das.commands import sweeping


def sweep(overrides: Sequence[str]) -> dict[str, Any]:
    """Carry out `das sweep`, and give its curves."""
    keys = parse(SweepKeys, overrides)
    frontier = sweeping.sweep(
        keys.input.path,
        keys.output.path,
        is_public=keys.input.public,
        rhos=[Fraction(rho) for rho in keys.sweep.rho],
        epsilons=[Fraction(epsilon) for epsilon in keys.sweep.epsilon],
        plan=plan_choice_of(keys, budget=sections.Budget()),
        products=keys.sweep.products,
        methods=keys.sweep.estimators,
        repeats=keys.sweep.repeats,
        geolevel=keys.sweep.geolevel,
        table=keys.sweep.table,
        metric=keys.sweep.metric,
        target=keys.sweep.target,
        steps=keys.sweep.steps,
        swap_rate=keys.swap.rate,
        seed=keys.seed,
        engine=engine_of(keys),
    )
    figures = frontier.figures
    print(f"Mean of {figures['criterion']}:")
    for name, points in figures["curves"].items():
        means = [f"{point['mean']:,.3g} at {figures['unit']} {point['budget']:g}" for point in points]
        print(f"  {name}: {'; '.join(means)}")
    print(*frontier.conclusions, f"{frontier.uri}/report.html", sep="\n")
    return figures
