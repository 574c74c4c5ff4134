"""The commands about budgets. None reads confidential data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import yaml

from das import progress
from das.commands.arguments import LedgerChoice, engine_or_default, number_node, one_of
from das.commands.plans import DEFAULT_PLAN, PlanChoice, earlier_releases, plan_of
from das.engine.tasks import IN_PROCESS, Engine
from das.errors import BadInput
from das.files.folder import Folder
from das.files.outputs import new_file_at, new_output
from das.files.pages import render
from das.files.places import folder_at
from das.model.accounting import statement
from das.model.agreement import agreement_of
from das.model.arrays import Floats
from das.model.document import Node
from das.model.neighbours import Earlier
from das.model.plan import Plan
from das.model.product import Product, refuse_groups
from das.model.product_yaml import delta_of
from das.model.us.census import US_AREAS
from das.model.us.redistricting import MARGINALS
from das.public.estimate.basis import basis_of
from das.public.planning import strategy as choosing
from das.public.release.spine_shape import spine_shape
from das.store.earlier import builds_on, manifest_digest, noise_id
from das.store.ledger import Ledger, charge_for, datasets_in
from das.store.ledger_statement import ledger_statement
from das.store.products import presets, product_document
from das.store.release import Release, open_sealed


@dataclass(frozen=True)
class ReviewFiles:
    """A plan as it was written for a review board."""

    folder: str
    names: list[str]


@dataclass(frozen=True)
class Spending:
    """What a plan spends."""

    plan: Plan
    statement: dict[str, Any]  # every share, noise scale and epsilon
    review: ReviewFiles | None = None


@dataclass(frozen=True)
class Strategy:
    """The queries and shares that were chosen for a workload."""

    comparison: dict[str, Any]  # the new product, and each plan's expected errors
    shape: choosing.Shape  # of the tree that the errors are for
    saved_at: str | None


def budget(plan: PlanChoice = DEFAULT_PLAN, *, output: str | None = None) -> Spending:
    """Work out what a plan would spend. With `output`, a folder or a .json or .html file, write it for review."""
    made = plan_of(plan, output=output, takes_groups=True)
    earlier = earlier_releases(plan.given, made.product, ledger=None) or _still_to_be_given(made.product)
    figures = statement(made, None, earlier)
    if output is None:
        return Spending(made, figures)
    return Spending(made, figures, _write_for_review(made, figures, output))


def budget_of_release(release: str, *, engine: Engine | None = None) -> Spending:
    """Work out what a release spent, on its own spine."""
    sealed = open_sealed(release)
    spine = spine_shape(engine_or_default(engine), sealed)
    return Spending(sealed.plan, statement(sealed.plan, spine, builds_on(sealed)))


def _still_to_be_given(product: Product) -> list[Earlier]:
    """Describe the release that a product cannot do without, as far as it is known before one is named."""
    agreement = agreement_of(product)
    name = agreement.earlier_product
    if name is None or not agreement.repeats_counts:
        return []
    exact_totals = None
    if name in presets("product"):
        exact_totals = product_document(name).get("exact_totals")
    return [Earlier(name, exact_totals=exact_totals)]


def _write_for_review(plan: Plan, figures: dict[str, Any], uri: str) -> ReviewFiles:
    by_ending = {"json": plan.for_review(), "html": render("plan.html", plan=plan, spend=figures)}
    ending = uri.rpartition(".")[2]
    if ending in by_ending:
        folder, name = new_file_at(uri)
        folder.write(name, by_ending[ending])
        return ReviewFiles(folder.uri, [name])
    files = {f"plan.{ending}": data for ending, data in by_ending.items()}
    with new_output(folder_at(uri), writes=list(files)) as folder:
        for name, data in files.items():
            folder.write(name, data)
    return ReviewFiles(folder.uri, list(files))


def ledger(
    choice: LedgerChoice, *, cap_rho: Fraction | None = None, enter: str | None = None, delta: Fraction | None = None
) -> dict[str, Any]:
    """Give what a dataset has spent, and every entry. First set its cap, or enter a release's loss, if asked."""
    account = choice.open()
    delta = delta_of(number_node(delta, key="budget.delta"))
    if cap_rho is not None:
        account.set_cap(number_node(cap_rho, key="ledger.cap_rho").positive())
    if enter:
        _enter(account, enter)
    history = account.history()
    if not history.entries:
        others = f" It has {', '.join(names)}." if (names := datasets_in(account.uri)) else ""
        raise BadInput(
            f"{account.uri} has no dataset {account.dataset}.{others} Check both names, or add ledger.cap_rho=R to "
            "begin."
        )
    return ledger_statement(account.dataset, history, delta)


def datasets(uri: str, *, delta: Fraction | None = None) -> list[dict[str, Any]]:
    """Give what each of a ledger's datasets has spent."""
    names = datasets_in(uri)
    if not names:
        raise BadInput(f"{uri} has no datasets. Check the path, or begin one with dataset.id=NAME ledger.cap_rho=R.")
    return [ledger(LedgerChoice(uri, name), delta=delta) for name in names]


def _enter(account: Ledger, uri: str) -> None:
    release = open_sealed(uri)
    was_paid = account.history().charge_of(noise_id(release)) is not None
    charge = charge_for(release.plan, uri, None, builds_on(release))
    account.enter(charge, noise_id(release), manifest_digest(release))
    if was_paid:
        progress.say(f"{uri} was already paid for.")
    else:
        progress.say(f"The loss of {uri} is entered.")


def strategy(
    plan: PlanChoice = DEFAULT_PLAN,
    *,
    tables: Mapping[str, float] | None = None,
    geolevels: Mapping[str, float] | None = None,
    areas: Sequence[int] = (),
    release: str | None = None,
    output: str | None = None,
    engine: Engine | None = None,
) -> Strategy:
    """Choose the queries and shares that best serve some tables, and save the new product in `output` if asked.

    `tables` and `geolevels` give weights by name; by default the product's all count equally. The errors are for the
    spine of `release`, or else for a regular tree with so many `areas` at each level.
    """
    current = plan_of(plan, output=output)
    workload = _workload(current.product, tables or {}, geolevels or {})
    target = new_file_at(output) if output else None
    if release:
        sealed = _open_alike(release, current.product)
        shape = choosing.shape_of(sealed)
        engine = engine_or_default(engine)
    else:
        sealed = None
        engine = IN_PROCESS  # a regular tree makes no tasks
        shape = choosing.regular_shape(current.product, _areas_by_level(current.product, list(areas)))
    comparison = choosing.compare_plans(engine, current, workload, shape, sealed)
    if target is None:
        return Strategy(comparison, shape, saved_at=None)
    return Strategy(comparison, shape, saved_at=save_product(comparison["product"], *target))


def has_exact_errors(plan: PlanChoice) -> bool:
    """Say whether `strategy` can serve a product, which must be within exact GLS."""
    return basis_of(plan_of(plan).product).obstacle is None


def save_product(document: dict[str, Any], folder: Folder, name: str) -> str:
    """Write a product as YAML, and give the file's path."""
    folder.write(name, yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=120).encode())
    return f"{folder.uri}/{name}"


def _open_alike(uri: str, product: Product) -> Release:
    """Open a release whose spine can stand for this product's."""
    release = open_sealed(uri)
    if release.product.groups:
        raise refuse_groups(uri, cannot="lend its spine")
    theirs = release.product
    if (theirs.hierarchy, theirs.units, theirs.exact_level) != (product.hierarchy, product.units, product.exact_level):
        raise BadInput(f"release has other geolevels or invariants than {product.name}. Add product=, or give another.")
    return release


def _workload(product: Product, tables: Mapping[str, float], geolevels: Mapping[str, float]) -> choosing.Workload:
    by_query = {}
    for name, weight in tables.items():
        with Node(name, "workload.tables").blamed():
            by_query[product.schema.query(MARGINALS.get(name, name))] = float(weight)
    levels = product.hierarchy.levels
    for name in geolevels:
        one_of(levels, name, key="workload.geolevels")
    geolevels = geolevels or dict.fromkeys(levels, 1.0)
    by_level = np.array([geolevels.get(level, 0) for level in levels], float)
    return choosing.Workload(by_query or dict.fromkeys(product.tables, 1.0), by_level)


def _areas_by_level(product: Product, areas: list[int]) -> Floats:
    levels = product.hierarchy.levels
    if not areas and levels == tuple(US_AREAS):
        areas = list(US_AREAS.values())
    if len(areas) != len(levels) or areas[0] != 1 or areas != sorted(areas):
        raise BadInput(
            f"Give release=, or workload.areas=1,... with the number of areas at each of {', '.join(levels)}."
        )
    return np.array(areas, float)
