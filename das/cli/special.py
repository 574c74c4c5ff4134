"""Parse, call and print: `das special-tab`."""

from collections.abc import Sequence
from typing import Any

from das.cli.arguments import budget_of, ledger_of
from das.cli.engines import engine_of
from das.cli.keys import SpecialTabKeys
from das.cli.parsing import parse
from das.cli.publishing import areas_of
from das.commands import special
from das.errors import BadInput
from das.model.accounting import headline


def special_tab(overrides: Sequence[str]) -> dict[str, Any]:
    """Carry out `das special-tab`, and give the margin of error and any verdict."""
    keys = parse(SpecialTabKeys, overrides)
    ledger = ledger_of(keys)
    if ledger is None:
        raise BadInput("A special tabulation is charged to the ledger. Add ledger.path=... and dataset.id=...")
    table = special.special_tab(
        keys.input.path,
        keys.output.path,
        budget=budget_of(keys.budget),
        ledger=ledger,
        areas=areas_of(keys),
        only_area=keys.areas.name,
        product=keys.product,
        table=keys.query,
        cells=keys.cells.sum,
        claimed_count=keys.check.count,
        revision=keys.ledger.revision,
        test_seed=keys.noise.test_seed,
        work=keys.work.path,
        lock_seconds=keys.lock.seconds,
        engine=engine_of(keys),
    )
    if table.was_there:
        print("This table is already here. No record was read, no noise was drawn and nothing was changed.")
    print(f"{table.uri}: each count is within {table.margin_of_error:,} of the truth 90% of the time.")
    if table.cap_note:
        print(table.cap_note)
    warning = "" if table.private else " NOT PRIVATE."
    print(f"Charged to {ledger.dataset}: {headline(table.budget, table.unit)}.{warning}")
    verdict = table.verdict
    if verdict is None:
        return {"margin_of_error": table.margin_of_error}
    agrees = "agrees" if verdict.agrees else "does not agree"
    print(f"The count {verdict.claimed:,} {agrees} with the noisy answer, {verdict.estimate:,}.")
    return {"margin_of_error": table.margin_of_error, "estimate": verdict.estimate, "agrees": verdict.agrees}
