"""Parse, call and print: `das strategy`."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from das import progress
from das.cli.arguments import fraction_of, plan_choice_of
from das.cli.comparing import study_areas
from das.cli.engines import engine_of
from das.cli.keys import StrategyKeys
from das.cli.parsing import parse
from das.commands import planning, searching
from das.commands.plans import PlanChoice
from das.commands.search_inputs import Inputs
from das.errors import BadInput
from das.model.document import Node
from das.model.figures import digits_up
from das.public.planning.search import NOTICEABLY
from das.public.planning.strategy import comparison

# Any key of these sections asks for a search.
_OF_SEARCH = (
    *("target", "search", "input", "geography", "scale", "records", "areas", "seed"),
    *("spine", "estimator", "given"),
)


def strategy(overrides: Sequence[str]) -> dict[str, Any]:
    """Carry out `das strategy`, and give the new product with its errors."""
    keys = parse(StrategyKeys, overrides)
    plan = plan_choice_of(keys, keys.budget)
    named = {override.lstrip("+").partition("=")[0].partition(".")[0] for override in overrides}
    if named.intersection(_OF_SEARCH) or not planning.has_exact_errors(plan):
        progress.say("Searching for a plan that meets a target, by simulating whole runs on public or made-up data.")
        searched = _search(keys, plan)
        figures, saved_at, text = searched.figures, searched.saved_at, _search_text(searched.figures)
    else:
        progress.say(
            "Sharing out the same budget for unbiased counts. For the least that will do, add target.product=."
        )
        chosen = planning.strategy(
            plan,
            tables=keys.workload.tables,
            geolevels=keys.workload.geolevels,
            areas=keys.workload.areas,
            release=keys.release,
            output=keys.output.path,
            engine=engine_of(keys) if keys.release else None,
        )
        figures, saved_at = chosen.comparison, chosen.saved_at
        text = comparison(figures, chosen.shape, is_exact=keys.release is not None)
    print(json.dumps(figures, indent=1) if keys.format == "json" else text)
    if saved_at and not figures.get("meets_target", True):
        progress.say(f"The nearest plan is in {saved_at}")
    elif saved_at:
        follow = f" spine.follow={','.join(plan.follow)}" if plan.follow else ""
        progress.say(f"Run it with product={saved_at}{follow}")
    else:
        progress.say("To keep it, add output.path=FILE.yaml")
    return figures


def _search(keys: StrategyKeys, plan: PlanChoice) -> searching.Searched:
    if keys.workload.areas:
        raise BadInput("workload.areas does not apply to a search, which simulates. Give geography.path in its place.")
    inputs = Inputs(
        sources=keys.input.path,
        are_public=keys.input.public,
        geography=keys.geography.path,
        release=keys.release,
        scale=fraction_of(keys.scale),
        records=keys.records,
    )
    return searching.search(
        plan,
        target=_target(keys, plan),
        inputs=inputs,
        estimator=keys.estimator,
        tables=keys.workload.tables,
        geolevels=keys.workload.geolevels,
        areas=study_areas(keys.areas, shapes=None),
        rounds=keys.search.rounds,
        draws=keys.search.draws,
        least_shares=keys.search.least_shares,
        seed=keys.seed,
        output=keys.output.path,
        engine=engine_of(keys),
    )


def _target(keys: StrategyKeys, plan: PlanChoice) -> searching.Target:
    """Gather the target. Unless only errors are named, it has a plan: by default, the product as it stands."""
    named = keys.target
    target = searching.Target(estimator=named.estimator, errors=named.errors or {}, no_more_loss=named.no_more_loss)
    if named.errors and not (named.product or named.spine or named.estimator or named.no_more_loss):
        return target
    theirs = PlanChoice(product=named.product or plan.product, spine=named.spine)
    return replace(target, plan=theirs)


def _search_text(figures: dict[str, Any]) -> str:
    """Lay out what a search found: each error as a share of its target, the shares, and the verdict."""
    target = f"the errors of {figures['target']}" if figures["target"] else "their targets"
    lines = [
        f"Simulated errors as shares of {target}. format=json has them in records.",
        "* is worse, by more than 2% and chance.  ? is a tenth or more above, but the draws are too few to tell.",
    ]
    for source, kinds in figures["errors"].items():
        tables = list(dict.fromkeys(table for of_kind in kinds.values() for table in of_kind))
        rows = [[kind, *(_ratio(of_kind.get(table)) for table in tables)] for kind, of_kind in kinds.items()]
        lines += ["", f"On {source}:", *_columns([["", *(f"{table} " for table in tables)], *rows])]
    budget = figures["product"]["budget"]
    for title, section in (("The chosen shares:", budget), ("On the paths to tribal blocks:", budget.get("tribal"))):
        if section:
            rows = [["", *section["geolevels"]], ["the level's share", *section["geolevels"].values()]]
            rows += [[query, *Node(shares).texts()] for query, shares in section["queries"].items()]
            lines += ["", title, *_columns(rows)]
    return "\n".join([*lines, "", _verdict(figures)])


def _ratio(error: dict[str, Any] | None) -> str:
    if error is None:
        return ""
    mark = " "
    if error["is_worse"]:
        mark = "*"
    elif _is_in_doubt(error):
        mark = "?"
    if error["target"] == 0:
        return f"{error['chosen']:.2g} for 0{mark}" if error["chosen"] else "exact "
    return f"{error['chosen'] / error['target']:.2f}{mark}"


def _is_in_doubt(error: dict[str, Any]) -> bool:
    return not error["is_worse"] and error["chosen"] > NOTICEABLY * error["target"]


def _columns(rows: list[list[str]]) -> list[str]:
    """Line up rows, with their first column to the left and the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows))
    return [
        (row[0].ljust(first) + "".join(cell.rjust(width + 2) for cell, width in zip(row[1:], widths))).rstrip()
        for row in rows
    ]


def _verdict(figures: dict[str, Any]) -> str:
    text = f"This plan spends {figures['unit']} = {figures['budget']:g}"
    if figures["target_budget"]:
        text += f", against the target's {digits_up(figures['target_budget'])}"
    errors = [error for kinds in figures["errors"].values() for tables in kinds.values() for error in tables.values()]
    if not figures["meets_target"]:
        text += ". It MISSES the target where marked *. Allow a larger budget, or relax those errors."
    elif any(map(_is_in_doubt, errors)):
        text += ". It meets the target as far as the draws can tell. To settle those marked ?, add search.draws."
    else:
        text += ". It meets the target."
    if figures["geometric_mean"]:
        text += (
            f"\nIn the kinds with many areas, the geometric mean of those shares is {figures['geometric_mean']:.2f}."
        )
    return text
