"""The commands about budgets. None reads confidential data."""

import json
from typing import Any

import numpy as np
import yaml

from das.api.settings import earlier_releases, engine_of, listed, settings_of, wants_json
from das.config import optional, plan_of, required, setting
from das.errors import BadInput
from das.files.outputs import new_file_at, new_output
from das.files.pages import render
from das.files.places import folder_at
from das.model.accounting import statement, statement_text
from das.model.agreement import agreement_of
from das.model.arrays import Floats
from das.model.document import Node
from das.model.neighbours import Earlier
from das.model.plan import Plan
from das.model.product import Product
from das.model.product_yaml import delta_of
from das.progress import say
from das.public.planning import strategy as choosing
from das.public.release.spine_shape import spine_shape
from das.store.earlier import builds_on, manifest_digest, noise_id
from das.store.ledger import charge_for, open_ledger
from das.store.ledger_statement import ledger_statement, ledger_text
from das.store.products import presets, product_document
from das.store.release import open_sealed


def budget(*overrides: str) -> dict[str, Any]:
    """Returns every share, scale and epsilon of the plan."""
    settings = settings_of("budget", overrides)
    as_json = wants_json(settings)
    if uri := optional(settings, "release"):
        if others := {override.partition("=")[0] for override in overrides} - {"release", "format"}:
            raise BadInput(f"A release has its own plan, so {min(others)} does not apply. Leave out one of the two.")
        release = open_sealed(uri)
        plan = release.plan
        found = statement(plan, spine_shape(engine_of(settings), release), builds_on(release))
    else:
        plan = plan_of(settings)
        found = statement(plan, None, earlier_releases(settings, plan, None) or _still_to_be_given(plan.product))
    if uri := optional(settings, "output.path"):
        _write_for_review(plan, found, uri)
    print(json.dumps(found, indent=1) if as_json else statement_text(plan, found))
    return found


def _still_to_be_given(product: Product) -> list[Earlier]:
    """What is known of the release that a product cannot do without, before one is named."""
    agreement = agreement_of(product)
    name = agreement.earlier_product
    if name is None or not agreement.repeats_counts:
        return []
    exact_totals = product_document(name).get("exact_totals") if name in presets("product") else None
    return [Earlier(name, exact_totals=exact_totals)]


def _write_for_review(plan: Plan, found: dict[str, Any], uri: str) -> None:
    forms = {"json": plan.for_review(), "html": render("plan.html", plan=plan, spend=found)}
    if (form := uri.rpartition(".")[2]) in forms:
        folder, name = new_file_at(uri)
        files = {name: forms[form]}
        folder.write(name, forms[form])
    else:
        files = {f"plan.{form}": data for form, data in forms.items()}
        with new_output(folder_at(uri), writes=list(files)) as folder:
            for name, data in files.items():
                folder.write(name, data)
    say(f"Wrote {' and '.join(files)} in {folder.uri}. Once approved, run it with plan.digest={plan.digest}")


def ledger(*overrides: str) -> dict[str, Any]:
    """Set a dataset's cap, or enter a release's loss, if asked. Returns what has been spent, and every entry."""
    settings = settings_of("ledger", overrides)
    book = open_ledger(required(settings, "ledger.path"), required(settings, "dataset.id"))
    as_json = wants_json(settings)
    delta = delta_of(setting(settings, "budget.delta"))
    if cap := setting(settings, "ledger.cap_rho"):
        book.set_cap(cap.positive())
    if uri := optional(settings, "ledger.enter"):
        release = open_sealed(uri)
        was_paid = book.history().charge_of(noise_id(release)) is not None
        book.enter(charge_for(release.plan, uri, None, builds_on(release)), noise_id(release), manifest_digest(release))
        say(f"{uri} was already paid for." if was_paid else f"The loss of {uri} is entered.")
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
    found = choosing.compare_plans(engine_of(settings), plan, workload, shape, release)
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
