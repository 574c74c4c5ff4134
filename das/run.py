"""The stages of a release, in order. Whatever stops them, the same call picks up where they stopped."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from das.errors import BadInput, DasError
from das.estimate.basis import basis_for
from das.ingest.source import Source, open_source
from das.measure.prepare import prepare
from das.measure.stages import measure_all
from das.measure.work import (
    KEY,
    PENDING_SEAL,
    Account,
    Binding,
    account_of,
    bind,
    destroy,
    pay,
    read_binding,
    work_folder,
)
from das.model.plan import Plan, plan_from
from das.progress import say
from das.release.finish import check_same_method, finish
from das.release.method import Method, check_solver
from das.spark import Cluster
from das.store.files import Folder, json_bytes, normal_uri
from das.store.given import open_given
from das.store.ledger import Charge, Ledger
from das.store.lock import locked
from das.store.release import MANIFEST, PLAN, SEAL, Release, open_sealed, read_document, release_folder, staging_of


@dataclass(frozen=True)
class Request:
    plan: Plan
    method: Method | None  # None to stop at the seal
    cluster: Cluster
    input: str
    output: str
    work: str | None
    given: str | None
    ledger: Ledger | None
    revision: str | None
    test_seed: int | None
    blocks_per_task: int | None
    lock_seconds: int

    @property
    def account(self) -> Account | None:
        return account_of(self.ledger, self.revision) if self.ledger else None

    @property
    def charge(self) -> Charge:
        plan, product = self.plan, self.plan.product
        return Charge(product.name, self.revision, product.budget, plan.digest, plan.private, normal_uri(self.output))


def run(request: Request) -> tuple[dict[str, Any], bool]:
    """The manifest, or the seal if there is no method; and whether it was there already."""
    output, goal = release_folder(request.output), MANIFEST if request.method else SEAL
    with _holding(request, output) as work:
        was_done = output.exists(goal)
        _take_stock(request, output, work)
        if not output.exists(SEAL):
            _measure(request, output, work)
        elif request.method and not was_done:
            check_solver(request.cluster, request.method, open_sealed(output.uri))
        if request.method:
            finish(request.cluster, output.uri, request.method)
        return read_document(output, goal), was_done


def check(request: Request) -> None:
    """Refuse whatever `run` would. The counts are deleted at once, and no key is made."""
    output = release_folder(request.output)
    with _holding(request, output) as work:
        _take_stock(request, output, work)
        if not output.exists(SEAL) and not _resumable(request, output, work):
            _count(request, "check", open_source(request.input, request.plan.product), work)
            destroy(work)


@contextmanager
def _holding(request: Request, output: Folder) -> Iterator[Folder]:
    product = request.plan.product
    if product.partition and not request.given:
        raise BadInput(
            f"{product.name} must agree with a release of {product.partition.product}. Add given.release=..."
        )
    work = work_folder(request.work, output.uri, request.input, request.ledger.uri if request.ledger else None)
    with locked(staging_of(output.uri), output.uri, request.lock_seconds), locked(work, work.uri, request.lock_seconds):
        yield work


def _take_stock(request: Request, output: Folder, work: Folder) -> None:
    """Refuse unless the folder is empty or holds this same plan's work. Complete any sealing that was cut short."""
    if not output.exists(PLAN):
        if output.list():
            raise BadInput(f"{output.uri} holds files that are not a release. Give an empty or new output.path.")
        return
    _check_plan(request.plan, plan_from(read_document(output, PLAN), output.uri), f"{output.uri} holds a release")
    if _awaits_seal(output, work):
        _seal(output, work)
    if output.exists(SEAL):
        binding = read_binding(work)
        if binding is None or binding.key_id == read_document(output, SEAL)["key_id"]:
            destroy(work)  # it may have been restored from a copy
        _check_geography(request, open_sealed(output.uri))
        _check_charged(request, output)
        if request.method and output.exists(MANIFEST):
            check_same_method(output, request.method)
    elif not work.exists(KEY):
        if request.ledger:
            request.ledger.check(request.charge)
        raise BadInput(
            f"{output.uri} holds unfinished measurements, but their run key is not in {work.uri}. Give the work.path "
            "that began them. If it is lost, they cannot be finished, and new noise would spend the budget again."
        )


def _check_plan(plan: Plan, earlier: Plan, what: str) -> None:
    if (plan.digest, plan.given) != (earlier.digest, earlier.given):
        raise BadInput(
            f"{what} of another plan, which differs in: {plan.differences(earlier)}. Nothing was changed. "
            "Repeat the earlier settings, or give a new output.path."
        )


def _check_geography(request: Request, sealed: Release) -> None:
    """A release keeps no trace of the records, so its public geography is all that can tell two inputs apart."""
    digest = None
    with suppress(BadInput):  # the input may be gone, and is not needed
        digest = open_source(request.input, request.plan.product).geography_digest()
    if digest not in (None, sealed.layout()["geography_sha256"]):
        raise BadInput(
            f"{sealed.folder.uri} holds a release of an input with another geography. Give a new output.path."
        )


def _check_charged(request: Request, output: Folder) -> None:
    if request.ledger:
        charge = request.ledger.history().charge_of(read_document(output, SEAL)["key_id"])
        if charge is None or request.revision not in (None, charge["revision"]):
            raise BadInput(
                f"{output.uri} holds measurements that were not charged to this ledger, dataset and revision. "
                "Repeat the earlier settings, or give a new output.path."
            )


def _resumable(request: Request, output: Folder, work: Folder) -> Binding | None:
    binding = read_binding(work)
    if binding is None:
        return None
    if binding.output != output.uri:
        raise BadInput(
            f"{work.uri} holds an unfinished run for {binding.output}. Finish it, or give another work.path."
        )
    _check_plan(request.plan, binding.counts.plan, f"{work.uri} holds an unfinished run")
    if binding.account != request.account:
        keys = {"path": "ledger.path", "dataset": "dataset.id", "revision": "ledger.revision"}
        given = " ".join(
            f"{keys[name]}={value}" for name, value in (binding.account or {}).items() if value and name in keys
        )
        raise BadInput(f"{work.uri} holds an unfinished run that began with {given or 'no ledger'}. Repeat that.")
    with suppress(BadInput):
        if open_source(request.input, request.plan.product).listing() != binding.listing:
            say("The input has changed since this run began. It will finish on the counts that it took then.")
    return binding


def _count(request: Request, command: str, source: Source, work: Folder) -> Release:
    destroy(work)
    if request.ledger:
        request.ledger.check(request.charge)
        request.ledger.record_read(command, request.input)
    try:
        given = open_given(request.given, request.plan.product) if request.given else None
        if given and given.folder.digest(MANIFEST)["sha256"] != request.plan.given:
            raise BadInput("given.release changed while this run was starting. Run it again.")
        counts = prepare(request.cluster, request.plan, source, given, work, request.blocks_per_task)
        if request.method:
            check_solver(request.cluster, request.method, counts)
    except (DasError, OSError):
        destroy(work, keep_diagnostics=True)
        raise
    return counts


def _measure(request: Request, output: Folder, work: Folder) -> None:
    binding = _resumable(request, output, work)
    if binding:
        say("Resuming with the run key and the counts in the work folder: no new noise is drawn.")
        if request.method:
            check_solver(request.cluster, request.method, binding.counts)
    else:
        source = open_source(request.input, request.plan.product)
        listing = source.listing()
        if work.exists(PENDING_SEAL) and (other := work.read_json(PENDING_SEAL)["output"]) != output.uri:
            raise BadInput(f"{work.uri} holds an unfinished run for {other}. Finish it, or give another work.path.")
        work.delete(PENDING_SEAL)
        counts = _count(request, "run" if request.method else "measure", source, work)
        binding = bind(counts, output.uri, listing, request.account, request.test_seed)
    if basis_for(request.plan.product, []).obstacle:
        say(f"Only estimator=topdown can serve {request.plan.product.name}, and `das query` cannot.")
    if request.ledger is None:
        say("No ledger.path was given, so this run is unaccounted: nothing stops a second draw on the same data.")
    else:
        pay(request.ledger, request.charge, binding, has_drawn=output.exists(PLAN))
    seal = measure_all(request.cluster, binding, output)
    work.write(PENDING_SEAL, json_bytes({"output": output.uri, "seal": seal}))
    _seal(output, work)


def _seal(output: Folder, work: Folder) -> None:
    """The key goes first, so that no crash can leave sealed measurements with their key."""
    destroy(work)
    output.create(SEAL, json_bytes(work.read_json(PENDING_SEAL)["seal"]))
    work.delete(PENDING_SEAL)


def _awaits_seal(output: Folder, work: Folder) -> bool:
    is_measured = work.exists(PENDING_SEAL) and not work.exists(KEY)
    return is_measured and work.read_json(PENDING_SEAL)["output"] == output.uri
