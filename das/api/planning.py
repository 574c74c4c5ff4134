"""The commands about budgets. None reads confidential data."""

import json
from typing import Any

from das.api.settings import settings_of, wants_json
from das.config import optional, plan_of, required, setting
from das.errors import BadInput
from das.model.accounting import statement, statement_text
from das.model.plan import Plan
from das.progress import say
from das.store.files import empty_folder_at, new_file_at
from das.store.ledger import open_ledger
from das.store.ledger_statement import ledger_statement, ledger_text
from das.store.pages import render


def budget(*overrides: str) -> dict[str, Any]:
    """Returns every share, scale and epsilon of the plan."""
    settings = settings_of("budget", overrides)
    plan, as_json = plan_of(settings), wants_json(settings)
    if uri := optional(settings, "output.path"):
        _write_for_review(plan, uri)
    print(json.dumps(statement(plan), indent=1) if as_json else statement_text(plan))
    return statement(plan)


def _write_for_review(plan: Plan, uri: str) -> None:
    forms = {"json": plan.for_review(), "html": render("plan.html", plan=plan, spend=statement(plan))}
    if (form := uri.rpartition(".")[2]) in forms:
        folder, name = new_file_at(uri)
        files = {name: forms[form]}
    else:
        folder, files = empty_folder_at(uri), {f"plan.{form}": data for form, data in forms.items()}
    for name, data in files.items():
        folder.write(name, data)
    say(f"Wrote {' and '.join(files)} in {folder.uri}. Once approved, run it with plan.digest={plan.digest}")


def ledger(*overrides: str) -> dict[str, Any]:
    """Set a dataset's cap, if one is given. Returns the cap, what has been spent, and every entry."""
    settings = settings_of("ledger", overrides)
    book, as_json = (
        open_ledger(required(settings, "ledger.path"), required(settings, "dataset.id")),
        wants_json(settings),
    )
    delta = setting(settings, "budget.delta")
    if delta and delta.positive() >= 1:
        delta.fail(f"{delta.value} is not allowed. Give a number between 0 and 1, such as 1e-10.")
    if cap := setting(settings, "ledger.cap_rho"):
        book.set_cap(cap.positive())
    history = book.history()
    if not history.entries:
        raise BadInput(f"{book.uri} has no dataset {book.dataset}. Check both names, or add ledger.cap_rho=R to begin.")
    found = ledger_statement(book.dataset, history, delta.number() if delta else None)
    print(json.dumps(found, indent=1) if as_json else ledger_text(found))
    return found
