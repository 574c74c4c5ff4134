"""Parse, call and print: the commands about budgets."""

import json
from collections.abc import Sequence
from typing import Any

from das import progress
from das.cli.arguments import fraction_of, plan_choice_of
from das.cli.declaring import keys_of
from das.cli.engines import engine_of
from das.cli.keys import BudgetKeys, LedgerKeys, WithEngine
from das.cli.parsing import parse
from das.cli.values import refuse_missing
from das.commands import planning
from das.commands.arguments import LedgerChoice
from das.errors import BadInput
from das.model.accounting import statement_text
from das.store.ledger_statement import datasets_text, ledger_text


def budget(overrides: Sequence[str]) -> dict[str, Any]:
    """Carry out `das budget`, and give the figures."""
    keys = parse(BudgetKeys, overrides)
    if keys.release:
        named = {override.partition("=")[0].lstrip("+") for override in overrides}
        if others := named - {"release", "format", *keys_of(WithEngine)}:
            raise BadInput(f"A release has its own plan, so {min(others)} does not apply. Leave out one of the two.")
        spending = planning.budget_of_release(keys.release, engine=engine_of(keys))
    else:
        spending = planning.budget(plan_choice_of(keys, keys.budget, groups=keys.groups.path), output=keys.output.path)
    if spending.review:
        progress.say(
            f"Wrote {' and '.join(spending.review.names)} in {spending.review.folder}. "
            f"Once approved, run it with plan.digest={spending.plan.digest}"
        )
    if keys.format == "json":
        _print_json(spending.statement)
    else:
        print(statement_text(spending.plan, spending.statement))
    return spending.statement


def ledger(overrides: Sequence[str]) -> dict[str, Any]:
    """Carry out `das ledger`, and give the dataset's statement. Without one, gives each under "datasets"."""
    keys = parse(LedgerKeys, overrides)
    if keys.dataset.id is None:
        return _datasets(keys)
    statement = planning.ledger(
        LedgerChoice(keys.ledger.path, keys.dataset.id),
        cap_rho=fraction_of(keys.ledger.cap_rho),
        enter=keys.ledger.enter,
        delta=fraction_of(keys.budget.delta),
    )
    if keys.format == "json":
        _print_json(statement)
    else:
        print(ledger_text(statement))
    return statement


def _datasets(keys: LedgerKeys) -> dict[str, Any]:
    if keys.ledger.cap_rho or keys.ledger.enter:
        refuse_missing("dataset.id")
    statements = planning.datasets(keys.ledger.path, delta=fraction_of(keys.budget.delta))
    if keys.format == "json":
        _print_json({"datasets": statements})
    else:
        print(datasets_text(statements), "For a dataset's entries and its guarantee, add dataset.id=NAME.", sep="\n")
    return {"datasets": statements}


def _print_json(document: dict[str, Any]) -> None:
    print(json.dumps(document, indent=1))
