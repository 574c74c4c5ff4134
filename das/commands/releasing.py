"""The commands that make and check a release."""

from dataclasses import dataclass
from typing import Any

from das import progress
from das.commands import defaults
from das.commands.arguments import LedgerChoice, engine_or_default, one_of
from das.commands.as_keys import Keys, engine_keys, run_keys, written
from das.commands.plans import DEFAULT_PLAN, PlanChoice, earlier_releases, plan_of
from das.confidential.ingest.source import Input
from das.confidential.measure import run as stages
from das.confidential.measure.request import Request
from das.engine.tasks import Engine
from das.errors import BadInput, LedgerRefusal
from das.files.dialects import column_key
from das.files.places import normal_uri
from das.model.accounting import statement
from das.model.neighbours import Earlier
from das.model.plan import Plan
from das.model.product import ESTIMATORS, Product
from das.public.estimate.basis import basis_of
from das.public.planning.limits import free_bytes
from das.public.planning.needs import Needs
from das.public.release import finish
from das.public.release.manifest import check_charged, check_claims, check_fit_to_publish, check_plan
from das.public.release.method import Method, choose_method
from das.public.release.verify import verify as verify_files
from das.store.command import Command
from das.store.earlier import builds_on
from das.store.ledger import Ledger
from das.store.release import MANIFEST, open_release, open_sealed, read_document, release_folder

SOLVERS = ("native", "gurobi")


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """How to make a release. `run`, `check` and `measure` take the same options."""

    plan: PlanChoice = DEFAULT_PLAN
    publish: tuple[str, ...] | None = None  # the geography's further columns to keep; None for all
    estimator: str | None = None  # None for what a finished release used, or else the product's default
    solver: str | None = None
    test_seed: int | None = None  # makes the noise repeatable, and the release not private
    production: bool = False  # requires a ledger and an approved, private plan
    approved_digest: str | None = None
    ledger: LedgerChoice | None = None
    revision: str | None = None  # a new name for a deliberate second draw
    work: str | None = None  # the confidential folder for the run key and the counts; None for one beside the output
    lock_seconds: int = defaults.LOCK_SECONDS
    blocks_per_task: int | None = None


DEFAULT_OPTIONS = RunOptions()


@dataclass(frozen=True)
class Finished:
    """A release, or sealed measurements."""

    uri: str
    plan: Plan
    document: dict[str, Any]  # the manifest of a release, or the seal of measurements
    was_there: bool  # it was finished already, and nothing was read, drawn or changed


@dataclass(frozen=True)
class Checked:
    """What a run that would not be refused would spend, publish and take."""

    plan: Plan
    statement: dict[str, Any]  # the privacy figures, on the real spine
    columns: list[str]  # of the geography
    withheld_in_spine: list[str]  # the columns that are not published, but whose areas the spine follows
    obstacle: str | None  # why GLS goes one query at a time, if it does
    needs: Needs
    free_bytes: int | None  # on the output's disk, if it is on one


@dataclass(frozen=True)
class Verified:
    """A release that has passed verification."""

    uri: str
    plan: Plan
    manifest: dict[str, Any]
    records: int  # or, in a product of groups, counts
    noise_comparisons: int  # with public facts, each of which tested the size of the noise
    ledger: Ledger | None  # which holds its charge
    earlier_charge_unknown: bool  # production cannot tell, without the ledger, whether all it builds on was paid for


def run(source: Input, output: str, options: RunOptions = DEFAULT_OPTIONS, *, engine: Engine | None = None) -> Finished:
    """Measure the input `source`, estimate, and verify. The same call finishes a run that was stopped."""
    manifest, was_there = stages.run(_request(source, output, options, engine, estimating=True))
    return _finished(output, manifest, was_there)


def measure(
    source: str, output: str, options: RunOptions = DEFAULT_OPTIONS, *, engine: Engine | None = None
) -> Finished:
    """Write and seal the noisy measurements."""
    seal, was_there = stages.run(_request(source, output, options, engine, estimating=False))
    return _finished(output, seal, was_there)


def check(source: str, output: str, options: RunOptions = DEFAULT_OPTIONS, *, engine: Engine | None = None) -> Checked:
    """Raise whatever `run` would raise before it draws noise."""
    request = _request(source, output, options, engine, estimating=True)
    preview = stages.check(request)
    return Checked(
        plan=request.plan,
        statement=statement(request.plan, preview.spine, request.builds_on),
        columns=preview.columns,
        withheld_in_spine=preview.withheld_in_spine,
        obstacle=None if request.plan.product.groups else basis_of(request.plan.product).obstacle,
        needs=preview.needs,
        free_bytes=free_bytes(normal_uri(output)),
    )


def estimate(
    release: str,
    *,
    output: str | None = None,
    estimator: str | None = None,
    solver: str | None = None,
    lock_seconds: int = defaults.LOCK_SECONDS,
    engine: Engine | None = None,
) -> Finished:
    """Make a release from sealed measurements alone: in their own folder, or as a copy in `output`."""
    target = output or release
    sealed = open_sealed(release)
    method = _method(sealed.product, estimator, solver, used=_manifest_at(target), earlier=builds_on(sealed))
    engine = engine_or_default(engine)
    keys: Keys = {"release": normal_uri(release), "output.path": output and normal_uri(output)}
    keys |= {"estimator": method.estimator, "solver": method.solver, **engine_keys(engine)}
    manifest, was_there = finish.estimate(
        engine, release, output, method, lock_seconds, Command("estimate", written(keys))
    )
    return _finished(target, manifest, was_there)


def verify(
    release: str,
    *,
    production: bool = False,
    approved_digest: str | None = None,
    ledger: LedgerChoice | None = None,
    engine: Engine | None = None,
) -> Verified:
    """Raise unless the release is whole, and keeps its invariants and its budget.

    With `production`, it must also be private, charged, and of the approved plan.
    """
    opened = open_release(release)
    account = ledger.open() if ledger else None
    _require_digest(production, approved_digest)
    tally = verify_files(engine_or_default(engine), opened)
    manifest = check_claims(opened, tally)
    if production:
        check_fit_to_publish(opened, account)
    if approved_digest:
        check_plan(opened, opened.plan.digest, approved_digest)
    if account:
        check_charged(opened, account)
    charge_unknown = False
    if production and account is None:
        charge_unknown = any(earlier.paid is None for earlier in builds_on(opened))
    return Verified(
        uri=opened.folder.uri,
        plan=opened.plan,
        manifest=manifest,
        records=tally["records"],
        noise_comparisons=tally["residuals"],
        ledger=account,
        earlier_charge_unknown=charge_unknown,
    )


def check_options(options: RunOptions) -> Plan:
    """Refuse the faults of a run's options that show without its input, its output or its ledger. Gives its plan."""
    plan = plan_of(options.plan, has_test_seed=options.test_seed is not None, takes_groups=True)
    _check_approved(options, plan)
    _method(plan.product, options.estimator, options.solver, used={}, earlier=[])
    return plan


def _request(source: Input, output: str, options: RunOptions, engine: Engine | None, *, estimating: bool) -> Request:
    """Check a run's options against its plan and its ledger, and gather all that its stages need. No record is read."""
    plan = plan_of(
        options.plan,
        has_test_seed=options.test_seed is not None,
        source=source,
        output=output,
        work=options.work,
        takes_groups=True,
    )
    ledger = _ledger_of(options)
    _check_approved(options, plan)
    earlier = earlier_releases(options.plan.given, plan.product, ledger)
    if ledger:
        _check_paid(options, ledger, earlier)
    method = _method(plan.product, options.estimator, options.solver, used=_manifest_at(output), earlier=earlier)
    publish = None
    if options.publish is not None:
        publish = tuple(column_key(name) for name in options.publish)
    engine = engine_or_default(engine)
    keys: Keys = {"input.path": normal_uri(source) if isinstance(source, str) else None}
    keys |= {"output.path": normal_uri(output), **run_keys(options), **engine_keys(engine)}
    return Request(
        plan=plan,
        method=method if estimating else None,
        engine=engine,
        command=Command("run" if estimating else "measure", written(keys)),
        input=source,
        output=output,
        work=options.work,
        given=options.plan.given,
        builds_on=tuple(earlier),
        publish=publish,
        ledger=ledger,
        revision=options.revision,
        lock_seconds=options.lock_seconds,
        test_seed=options.test_seed,
        blocks_per_task=options.blocks_per_task,
    )


def _ledger_of(options: RunOptions) -> Ledger | None:
    if options.ledger:
        return options.ledger.open()
    if options.revision:
        raise BadInput("ledger.path is required. Add ledger.path=... to the command.")
    if options.production:
        raise BadInput("profile=production requires a ledger. Add ledger.path=... and dataset.id=...")
    return None


def _require_digest(production: bool, approved_digest: str | None) -> None:
    if production and not approved_digest:
        raise BadInput(
            "profile=production requires plan.digest. Write the plan with `das budget output.path=DIR`, have it "
            "approved, and give its digest."
        )


def _check_approved(options: RunOptions, plan: Plan) -> None:
    """Refuse a plan other than the approved one and, in production, one that is not private."""
    if options.production and not plan.private:
        raise BadInput(f"profile=production refuses this run, as {'; '.join(plan.not_private)}. Remove the cause.")
    _require_digest(options.production, options.approved_digest)
    if options.approved_digest and options.approved_digest.lower() != plan.digest:
        raise BadInput(
            "plan.digest is not the digest of this plan, so it is not the one that was approved. Give the product, "
            "spine and budget keys that `das budget` was given, or have this plan approved."
        )


def _check_paid(options: RunOptions, ledger: Ledger, releases: list[Earlier]) -> None:
    """Warn of each earlier release that the ledger has not paid for, or in production refuse it.

    The new release shows what the earlier ones did, so the ledger must hold the cost of them all.
    """
    for earlier in releases:
        if earlier.paid:
            continue
        uri = options.plan.given if earlier is releases[0] else "RELEASE"
        fault = (
            f"given.release shows a release of {earlier.product} that was not charged to {ledger.dataset}. Enter "
            f"its loss with `das ledger ledger.path={ledger.uri} dataset.id={ledger.dataset} ledger.enter={uri}`."
        )
        if options.production:
            raise LedgerRefusal(fault)
        progress.warn(fault)


def _manifest_at(output: str) -> dict[str, Any]:
    """Read the manifest of a finished release. It is empty if there is none."""
    folder = release_folder(output)
    if folder.exists(MANIFEST):
        return read_document(folder, MANIFEST)
    return {}


def _method(
    product: Product, estimator: str | None, solver: str | None, *, used: dict[str, Any], earlier: list[Earlier]
) -> Method:
    """Choose the method. What is not asked for is what the manifest `used` says, or else the default."""
    if estimator:
        one_of(ESTIMATORS, estimator, key="estimator")
    if solver:
        one_of(SOLVERS, solver, key="solver")
    return choose_method(product, estimator or used.get("estimator"), solver or used.get("solver"), earlier)


def _finished(uri: str, document: dict[str, Any], was_there: bool) -> Finished:
    return Finished(release_folder(uri).uri, open_sealed(uri).plan, document, was_there)
