"""The public Python API: one function for each command, taking the same `key=value` strings.

Each prints what its command prints, and raises `DasError`, or its subclass `BadInput` or `LedgerRefusal`.
"""

import json
from typing import Any

from das import run as stages
from das.commands import COMMANDS
from das.config import load_settings, optional, plan_of, required, setting
from das.errors import BadInput, DasError, LedgerRefusal
from das.ingest.synth import write_nation
from das.model.accounting import headline, statement, statement_text
from das.model.document import Node
from das.model.product import Product
from das.progress import say
from das.publish.areas import AreaChoice, assign
from das.publish.query import answer_rows
from das.publish.questions import LEAST_DENOMINATOR, ask
from das.release import finish
from das.release.manifest import check_claims
from das.release.method import ESTIMATORS, Method, choose_method
from das.release.summary import summary
from das.release.verify import verify as verify_release
from das.spark import Cluster
from das.store.files import new_file_at
from das.store.release import MANIFEST, check_outside, open_release, open_sealed, read_document, release_folder
from das.store.report_csv import write_csv

__all__ = [
    "BadInput",
    "DasError",
    "LedgerRefusal",
    "budget",
    "check",
    "estimate",
    "measure",
    "query",
    "run",
    "synth",
    "verify",
]


def run(*overrides: str) -> dict[str, Any]:
    """Measure, estimate and verify. Returns the manifest."""
    request = _request(_settings("run", overrides), estimating=True)
    return _reported(request.output, *stages.run(request))


def check(*overrides: str) -> None:
    """Raise whatever `run` would raise before it draws noise."""
    request = _request(_settings("check", overrides), estimating=True)
    stages.check(request)
    product = request.plan.product
    print(
        f"Nothing would be refused, and no noise was drawn. A run of {product.name} spends {headline(product.budget)}."
    )
    print(f"It publishes exactly: {'; '.join(product.invariants())}.")


def measure(*overrides: str) -> dict[str, Any]:
    """Write and seal the noisy measurements. Returns the seal."""
    request = _request(_settings("measure", overrides), estimating=False)
    return _reported(request.output, *stages.run(request))


def estimate(*overrides: str) -> dict[str, Any]:
    """Make a release from sealed measurements. Returns the manifest."""
    settings = _settings("estimate", overrides)
    source, target = required(settings, "release"), optional(settings, "output.path")
    method = _method(settings, open_sealed(source).product, target or source)
    return _reported(target or source, *finish.estimate(_cluster(settings), source, target, method))


def verify(*overrides: str) -> dict[str, Any]:
    """Raise unless the release is whole and keeps its invariants and budget. Returns the manifest."""
    settings = _settings("verify", overrides)
    release = open_release(required(settings, "release"))
    records = verify_release(_cluster(settings), release)
    manifest = check_claims(release)
    print(f"Verified: every file is whole, all {records:,} records keep the invariants, and the NMF spends the plan.")
    print(summary(release.folder.uri, release.plan, manifest))
    return manifest


def query(*overrides: str) -> int:
    """Write unbiased estimates with their standard errors and 90% intervals. Returns the number of rows."""
    settings = _settings("query", overrides)
    release, uri = open_sealed(required(settings, "release")), required(settings, "output.path")
    check_outside(uri, release)
    folder, name = new_file_at(uri)
    cells = (optional(settings, key) for key in ("query", "cells.sum", "cells.minus", "cells.over"))
    question = ask(release.product, *cells)
    if not release.folder.exists(MANIFEST):
        say(f"{release.folder.uri} has no {MANIFEST}, so it is not a release. These are its sealed measurements.")
    with folder.writing(name) as stream:
        rows = write_csv(stream, answer_rows(release, question, assign(release, _areas(settings))))
    print(f"Wrote {rows:,} estimates to {folder.uri}/{name}, with standard errors and 90% intervals.")
    print("They are for research use. They are not the official counts, and can be fractional or negative.")
    if optional(settings, "cells.over"):
        print(f"A share is blank where its denominator is within {LEAST_DENOMINATOR} standard errors of zero.")
    return rows


def budget(*overrides: str) -> dict[str, Any]:
    """Returns every share, scale and epsilon of the plan."""
    settings = _settings("budget", overrides)
    plan = plan_of(settings)
    as_json = settings.get("format") and settings["format"].choice("text", "json") == "json"
    print(json.dumps(statement(plan), indent=1) if as_json else statement_text(plan))
    return statement(plan)


def synth(*overrides: str) -> dict[str, int]:
    """Write a made-up input folder. Returns how many persons, units and areas it has."""
    settings = _settings("synth", overrides)
    uri, scale = required(settings, "output.path"), settings["scale"].positive()
    if scale > 2:
        settings["scale"].fail(f"{scale} is over the limit of 2, twice the United States. Give a smaller one.")
    states = settings["states"].whole(1, 51) if settings.get("states") else None
    sizes = write_nation(_cluster(settings), uri, float(scale), settings["seed"].whole(), states)
    print(f"Wrote a made-up input to {uri}: " + ", ".join(f"{count:,} {name}" for name, count in sizes.items()) + ".")
    return sizes


def _settings(command: str, overrides: tuple[str, ...]) -> Node:
    return load_settings(command, COMMANDS[command].keys, overrides)


def _cluster(settings: Node) -> Cluster:
    return Cluster(required(settings, "spark.master"), required(settings, "spark.driver_memory"))


def _areas(settings: Node) -> AreaChoice:
    return AreaChoice(*(optional(settings, key) for key in ("geolevel", "areas.path", "areas.column", "areas.within")))


def _method(settings: Node, product: Product, output: str) -> Method:
    """What is not asked for is what a finished release used, or else the default."""
    folder = release_folder(output)
    used = read_document(folder, MANIFEST) if folder.exists(MANIFEST) else {}
    estimator, solver = settings.get("estimator"), settings.get("solver")
    return choose_method(
        product,
        estimator.choice(*ESTIMATORS) if estimator else used.get("estimator"),
        solver.choice("native", "gurobi") if solver else used.get("solver"),
    )


def _request(settings: Node, estimating: bool) -> stages.Request:
    source, output = required(settings, "input.path"), required(settings, "output.path")
    plan = plan_of(settings)
    method = _method(settings, plan.product, output)
    seed, blocks = setting(settings, "noise.test_seed"), setting(settings, "spark.blocks_per_task")
    return stages.Request(
        plan=plan,
        method=method if estimating else None,
        cluster=_cluster(settings),
        input=source,
        output=output,
        work=optional(settings, "work.path"),
        given=optional(settings, "given.release"),
        test_seed=seed.whole(-(2**63)) if seed else None,
        blocks_per_task=blocks.whole(1) if blocks else None,
    )


def _reported(uri: str, document: dict[str, Any], was_done: bool) -> dict[str, Any]:
    if was_done:
        print("This plan is already finished here. No record was read, no noise was drawn and nothing was changed.")
    print(summary(release_folder(uri).uri, open_sealed(uri).plan, document))
    return document
