"""The errors that a search is judged on: what each is of, its target, and how the plan that was found compares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from das.errors import BadInput, suggest
from das.model.arrays import Floats, Ints
from das.model.document import Node
from das.model.plan import Plan
from das.model.product import Product
from das.public.planning.scored_tables import TRIBAL_PARTS, ScoredTable, kind_and_table, scored_table
from das.public.planning.search import Found, Targets, relative_spread

_LEAST_AREAS = 25  # a kind with fewer has its targets, but is too noisy to count in the mean


@dataclass(frozen=True)
class Entry:
    """What one of the errors is of."""

    source: str
    kind: str
    areas: int  # how many there are of that kind
    table: ScoredTable

    @property
    def name(self) -> str:
        """Its "KIND/TABLE"."""
        return f"{self.kind}/{self.table.name}"


def tables_to_score(
    product: Product, workload: Mapping[str, float], named: Mapping[str, float], *, has_target_plan: bool
) -> list[ScoredTable]:
    """List the tables to score: those of the workload, or else the total and the product's; and any with a target.

    `named` has the errors that the user named, by "KIND/TABLE".
    """
    keys = {kind_and_table(name)[1] or "": "target.errors" for name in named}
    if "" in keys:
        raise BadInput(
            "target.errors names a kind of area, a table and an error, such as 'tract/total:2.5'. Write it so."
        )
    if not has_target_plan and (idle := [name for name in workload if name not in keys]):
        raise BadInput(f"workload.tables: {idle[0]} has no target. Add it to target.errors, or add target.product=.")
    usual = ["total", *(table.name for table in product.tables)] if has_target_plan else []
    tables = []
    for name, key in (dict.fromkeys(workload or usual, "workload.tables") | keys).items():
        with Node(name, key).blamed():
            tables.append(scored_table(product, name))
    return tables


def entries_of(kinds: Mapping[str, Mapping[str, Ints]], tables: Sequence[ScoredTable]) -> list[Entry]:
    """Say what each of a draw's errors is of, in their order. `kinds` has each block's area, by input and kind."""
    return [
        Entry(source, kind, areas=int(of_block.max()) + 1, table=table)
        for source, of_source in kinds.items()
        for kind, of_block in of_source.items()
        for table in tables
    ]


def check_named(named: Mapping[str, float], entries: list[Entry]) -> None:
    """Refuse an error that is named for a kind of area that no input has."""
    kinds = list(dict.fromkeys(entry.kind for entry in entries))
    for name in named:
        kind, _ = kind_and_table(name)
        if kind not in kinds:
            raise BadInput(f"target.errors: the inputs have no kind of area {kind}. {suggest(kind, kinds)}")


def targets_of(
    product: Product,
    entries: list[Entry],
    named: Mapping[str, float],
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
        if entry.name in named:
            errors[number], doubts[number] = named[entry.name], 0
        elif is_left_out or (entry.kind == TRIBAL_PARTS and entry.table.query.axes):  # only their totals are judged
            errors[number] = np.nan
        if entry.areas >= _LEAST_AREAS:
            weights[number] = tables.get(entry.table.name, 1) * geolevels.get(entry.kind, 1)
    return Targets(errors, doubts, weights)


def figures_of(found: Found, entries: list[Entry], targets: Targets, theirs: Plan | None) -> dict[str, Any]:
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
