"""The command that answers one more question from the confidential data."""

import csv
import io
from typing import Any

from das.api import settings as keys
from das.confidential.measure.special import Special, special_tabulation
from das.config import ledger_of, optional, plan_of, required, setting
from das.errors import BadInput
from das.files.places import file_at
from das.model.accounting import headline
from das.model.budget import margin_of_error
from das.model.document import Node
from das.model.neighbours import unit_of


def special_tab(*overrides: str) -> dict[str, Any]:
    """Write one table with fresh noise. Returns its margin of error and, with `check.count`, the verdict."""
    settings = keys.settings_of("special-tab", overrides)
    ledger = ledger_of(settings)
    claimed = setting(settings, "check.count")
    areas = keys.areas_of(settings)
    if ledger is None:
        raise BadInput("A special tabulation is charged to the ledger. Add ledger.path=... and dataset.id=...")
    query, cells, only_area = (optional(settings, key) for key in ("query", "cells.sum", "areas.name"))
    if query and cells:
        raise BadInput("Give either query or cells.sum.")
    plan = plan_of(Node(settings.value | {"budget": {"delta": None}}))
    is_one_area = only_area or areas.geolevel == plan.product.hierarchy.levels[0]
    if claimed and not (is_one_area and query in (None, "total")):
        raise BadInput("check.count is about one count. Give areas.name, and cells.sum in place of a query.")
    count = claimed.whole() if claimed else None
    job = Special(
        plan=plan,
        budget=keys.budget_of(settings),
        query=query or "total",
        cells=cells,
        areas=areas,
        only_area=only_area,
        source=required(settings, "input.path"),
        output=required(settings, "output.path"),
        work=optional(settings, "work.path"),
        ledger=ledger,
        revision=optional(settings, "ledger.revision"),
        test_seed=keys.seed_of(settings),
        lock_seconds=keys.lock_seconds_of(settings),
    )
    if special_tabulation(keys.engine_of(settings), job):
        print("This table is already here. No record was read, no noise was drawn and nothing was changed.")
    found: dict[str, Any] = {"margin_of_error": margin_of_error(job.noise)}
    print(f"{job.charge.output}: each count is within {found['margin_of_error']:,} of the truth 90% of the time.")
    print(
        f"Charged to {ledger.dataset}: {headline(job.budget, unit_of(plan.product))}."
        + ("" if plan.private else " NOT PRIVATE.")
    )
    if count is not None:
        folder, name = file_at(job.output)
        noisy = int(next(csv.DictReader(io.StringIO(folder.read(name).decode())))["estimate"])
        found |= {"estimate": noisy, "agrees": abs(noisy - count) <= found["margin_of_error"]}
        print(
            f"The count {count:,} {'agrees' if found['agrees'] else 'does not agree'} with the noisy answer, {noisy:,}."
        )
    return found
