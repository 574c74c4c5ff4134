"""The commands about budgets. None reads confidential data."""

import json
from typing import Any

import numpy as np
import yaml

from das.api.settings import cluster_of, listed, settings_of, wants_json
from das.config import optional, plan_of, required, setting
from das.errors import BadInput
from das.model.accounting import statement, statement_text
from das.model.arrays import Floats
from das.model.document import Node
from das.model.plan import Plan
from das.model.product import Product
from das.model.product_yaml import delta_of
from das.progress import say
from das.publish import strategy as choosing
from das.store.files import empty_folder_at, new_file_at
from das.store.ledger import open_ledger
from das.store.ledger_statement import ledger_statement, ledger_text
from das.store.pages import render
from das.store.release import open_sealed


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
        folder = empty_folder_at(uri)
        files = {f"plan.{form}": data for form, data in forms.items()}
    for name, data in files.items():
        folder.write(name, data)
    say(f"Wrote {' and '.join(files)} in {folder.uri}. Once approved, run it with plan.digest={plan.digest}")


def ledger(*overrides: str) -> dict[str, Any]:
    """Set a dataset's cap, if one is given. Returns the cap, what has been spent, and every entry."""
    settings = settings_of("ledger", overrides)
    book = open_ledger(required(settings, "ledger.path"), required(settings, "dataset.id"))
    as_json = wants_json(settings)
    delta = delta_of(setting(settings, "budget.delta"))
    if cap := setting(settings, "ledger.cap_rho"):
        book.set_cap(cap.positive())
    history = book.history()
    if not history.entries:
        raise BadInput(f"{book.uri} has no dataset {book.dataset}. Check both names, or add ledger.cap_rho=R to begin.")
    found = ledger_statement(book.dataset, history, delta)
    print(json.dumps(found, indent=1) if as_json else ledger_text(found))
    return found


def strategy(*overrides: str) -> dict[str, Any]:
    """Choose queries and shares for a workload. Returns the new product, and each plan's expected errors."""
    settings = settings_of("strategy", overrides)
    plan, as_json = plan_of(settings), wants_json(settings)
    product, workload = plan.product, _workload(settings, plan.product)
    target = new_file_at(uri) if (uri := optional(settings, "output.path")) else None
    release = open_sealed(uri) if (uri := optional(settings, "release")) else None
    if release and _frame(release.product) != _frame(product):
        raise BadInput(f"release has other geolevels or invariants than {product.name}. Add product=, or give another.")
    shape = choosing.shape_of(release) if release else choosing.regular_shape(product, _areas(settings, product))
    found = choosing.compare_plans(cluster_of(settings), plan, workload, shape, release)
    print(json.dumps(found, indent=1) if as_json else choosing.comparison(found, shape, release is not None))
    if target:
        folder, name = target
        folder.write(
            name, yaml.safe_dump(found["product"], sort_keys=False, default_flow_style=None, width=120).encode()
        )
        say(f"Run it with product={folder.uri}/{name}")
    else:
        say("To keep it, add output.path=FILE.yaml")
    return found


def _frame(product: Product) -> tuple[object, ...]:
    return product.hierarchy, product.units, product.exact_level


def _weighted(settings: Node, key: str) -> list[tuple[Node, float]]:
    pairs = (item.text().partition(":") for item in listed(settings, key))
    return [(Node(name.strip(), key), float(Node(weight or "1", key).positive())) for name, _, weight in pairs]


def _workload(settings: Node, product: Product) -> choosing.Workload:
    levels, tables = product.hierarchy.levels, {}
    for name, weight in _weighted(settings, "workload.tables"):
        with name.blamed():
            tables[product.schema.query(choosing.MARGINALS.get(name.value, name.value))] = weight
    weights = {name.choice(*levels): weight for name, weight in _weighted(settings, "workload.geolevels")}
    return choosing.Workload(
        tables or dict.fromkeys(product.tables, 1.0),
        np.array([weights.get(level, float(not weights)) for level in levels]),
    )


def _areas(settings: Node, product: Product) -> Floats:
    levels, text = product.hierarchy.levels, optional(settings, "workload.areas")
    if not text and levels == tuple(choosing.US_AREAS):
        return np.array(list(choosing.US_AREAS.values()), float)
    areas = [Node(count.strip(), "workload.areas").whole(1) for count in text.strip("[]").split(",")] if text else []
    if len(areas) != len(levels) or areas[0] != 1 or areas != sorted(areas):
        raise BadInput(
            f"Give release=, or workload.areas=1,... with the number of areas at each of {', '.join(levels)}."
        )
    return np.array(areas, float)
