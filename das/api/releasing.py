"""The commands that make and check a release."""

from typing import Any

from das.api.settings import earlier_releases, engine_of, listed, lock_seconds_of, seed_of, settings_of
from das.confidential.measure import run as stages
from das.confidential.measure.request import Request
from das.config import (
    approved_digest,
    check_approved,
    is_production,
    ledger_of,
    named_ledger,
    optional,
    plan_of,
    required,
    setting,
)
from das.errors import LedgerRefusal
from das.files.dialects import column_key
from das.model.accounting import guarantee_notes, product_headline, statement
from das.model.document import Node
from das.model.neighbours import Earlier
from das.model.product import Product
from das.progress import say
from das.public.estimate.basis import basis_for
from das.public.release import finish
from das.public.release.manifest import check_charged, check_claims, check_fit_to_publish, check_plan
from das.public.release.method import ESTIMATORS, Method, choose_method
from das.public.release.noise_size import FALSE_ALARMS
from das.public.release.summary import summary
from das.public.release.verify import verify as verify_release
from das.schedule import COMPLETE, choose_delivery, read_schedule
from das.store.earlier import builds_on
from das.store.ledger import Ledger
from das.store.release import MANIFEST, open_release, open_sealed, read_document, release_folder


def run(*overrides: str) -> dict[str, Any]:
    """Measure, estimate and verify. Returns the manifest."""
    request = _request(settings_of("run", overrides), estimating=True)
    return _reported(request.output, *stages.run(request))


def check(*overrides: str) -> None:
    """Raise whatever `run` would raise before it draws noise."""
    request = _request(settings_of("check", overrides), estimating=True)
    preview = stages.check(request)
    columns, in_spine, spine = preview.columns, preview.withheld_in_spine, preview.spine
    product = request.plan.product
    if not request.plan.private:
        print(f"NOT PRIVATE: {'; '.join(request.plan.not_private)}. None of the figures below would hold.")
    print(
        f"Nothing would be refused, and no noise was drawn. A run of {product.name} spends {product_headline(product)}."
    )
    if obstacle := basis_for(product, []).obstacle:
        print(f"Only estimator=topdown can serve it, and `das query` cannot: {obstacle}.")
    print(f"These columns of the geography are published (see geography.publish): {', '.join(columns)}.")
    if in_spine:
        print(f"The spine is published too, and shows which blocks share an area of {', '.join(in_spine)}.")
    print(*guarantee_notes(statement(request.plan, spine, request.builds_on)), sep="\n")


def measure(*overrides: str) -> dict[str, Any]:
    """Write and seal the noisy measurements. Returns the seal."""
    request = _request(settings_of("measure", overrides), estimating=False)
    return _reported(request.output, *stages.run(request))


def estimate(*overrides: str) -> dict[str, Any]:
    """Make a release from sealed measurements. Returns the manifest."""
    settings = settings_of("estimate", overrides)
    source, target = required(settings, "release"), optional(settings, "output.path")
    method = _method(settings, open_sealed(source).product, target or source)
    done = finish.estimate(engine_of(settings), source, target, method, lock_seconds_of(settings))
    return _reported(target or source, *done)


def verify(*overrides: str) -> dict[str, Any]:
    """Raise unless the release is whole and keeps its invariants and budget. Returns the manifest."""
    settings = settings_of("verify", overrides)
    release = open_release(required(settings, "release"))
    ledger, approved = named_ledger(settings), approved_digest(settings)
    tally = verify_release(engine_of(settings), release)
    manifest = check_claims(release, tally)
    records = tally["records"]
    if is_production(settings):
        check_fit_to_publish(release, ledger)
    if approved:
        check_plan(release, approved)
    if ledger:
        check_charged(release, ledger)
    print(f"Verified: every file is whole, all {records:,} records keep the invariants, and the NMF spends the plan.")
    if tally["residuals"]:
        print(
            f"{tally['residuals']:,} comparisons with public facts found nothing wrong with the size of its noise. "
            f"They would catch an NMF with none, and fail a right one with a chance of at most {FALSE_ALARMS:g}."
        )
    else:
        print("It is too small, or its noise too slight, for public facts to show the size of that noise.")
    if approved:
        print("It is of the approved plan.")
    if ledger:
        print(f"Its charge is in {ledger.uri}, under {ledger.dataset}.")
    if is_production(settings) and not ledger and any(each.paid is None for each in builds_on(release)):
        print("It does not record whether the release that it builds on was charged. Name the ledger to check that.")
    if "unit" not in manifest:
        print(
            "Its certificate's figures for one attribute and for a short move may be too low. For the right ones, run "
            f"`das budget release={release.folder.uri}`."
        )
    print(summary(release.folder.uri, release.plan, manifest))
    return manifest


def scheduled(*overrides: str) -> list[dict[str, Any]]:
    """Make, in order, each of a schedule's releases that the newest complete delivery lacks. Returns the manifests."""
    settings = settings_of("scheduled", overrides)
    schedule = read_schedule(required(settings, "schedule.path"))
    spark = [override for override in overrides if override.startswith(("spark.", "engine=", "local."))]
    # A mistake in a later run must show before an earlier one has spent its budget.
    for each in schedule.runs:
        trial = settings_of("run", (*each.overrides, "profile=production"))
        plan = plan_of(trial)
        check_approved(trial, plan)
        _asked_method(trial, plan.product, {})
    delivery = choose_delivery(schedule, optional(settings, "schedule.delivery"))
    if delivery is None:
        print(f"Nothing to do: there is no {schedule.inputs}/DATASET/NAME/{COMPLETE}.")
        return []
    manifests = []
    for each in schedule.runs:
        print(f"\n{delivery}: {each.name}", flush=True)
        manifests.append(run(*spark, *schedule.overrides(each, delivery)))
    return manifests


def _method(settings: Node, product: Product, output: str) -> Method:
    """What is not asked for is what a finished release used, or else the default."""
    folder = release_folder(output)
    return _asked_method(settings, product, read_document(folder, MANIFEST) if folder.exists(MANIFEST) else {})


def _asked_method(settings: Node, product: Product, used: dict[str, Any]) -> Method:
    estimator, solver = settings.get("estimator"), settings.get("solver")
    return choose_method(
        product,
        estimator.choice(*ESTIMATORS) if estimator else used.get("estimator"),
        solver.choice("native", "gurobi") if solver else used.get("solver"),
    )


def _request(settings: Node, estimating: bool) -> Request:
    source, output = required(settings, "input.path"), required(settings, "output.path")
    plan, ledger = plan_of(settings), ledger_of(settings)
    check_approved(settings, plan)
    earlier = earlier_releases(settings, plan, ledger)
    _check_paid(settings, ledger, earlier)
    method = _method(settings, plan.product, output)
    blocks = setting(settings, "spark.blocks_per_task")
    return Request(
        plan=plan,
        method=method if estimating else None,
        engine=engine_of(settings),
        input=source,
        output=output,
        work=optional(settings, "work.path"),
        given=optional(settings, "given.release"),
        builds_on=tuple(earlier),
        publish=_published_columns(settings),
        ledger=ledger,
        revision=optional(settings, "ledger.revision"),
        lock_seconds=lock_seconds_of(settings),
        test_seed=seed_of(settings),
        blocks_per_task=blocks.whole(1) if blocks else None,
    )


def _published_columns(settings: Node) -> tuple[str, ...] | None:
    """None if the key is not given. An empty value asks for no column, so it must not be taken for that."""
    asked = setting(settings, "geography.publish").value
    if asked in (None, "null"):
        return None
    return () if asked == "none" else tuple(column_key(name.text()) for name in listed(settings, "geography.publish"))


def _check_paid(settings: Node, ledger: Ledger | None, releases: list[Earlier]) -> None:
    """The new release shows what the earlier ones did, so the ledger must hold the cost of them all."""
    for earlier in releases:
        if ledger and not earlier.paid:
            uri = optional(settings, "given.release") if earlier is releases[0] else "RELEASE"
            fault = (
                f"given.release shows a release of {earlier.product} that was not charged to {ledger.dataset}. Enter "
                f"its loss with `das ledger ledger.path={ledger.uri} dataset.id={ledger.dataset} ledger.enter={uri}`."
            )
            if is_production(settings):
                raise LedgerRefusal(fault)
            say(fault)


def _reported(uri: str, document: dict[str, Any], was_done: bool) -> dict[str, Any]:
    if was_done:
        print("This plan is already finished here. No record was read, no noise was drawn and nothing was changed.")
    print(summary(release_folder(uri).uri, open_sealed(uri).plan, document))
    return document
