"""The stages of a release, in order. Whatever stops them, the same call picks up where they stopped."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from das.errors import BadInput, DasError
from das.estimate.basis import basis_for
from das.ingest.source import Source, open_source
from das.measure.leaks import check_columns, check_named_columns
from das.measure.limits import check_families, check_room
from das.measure.prepare import prepare
from das.measure.stages import damaged_files, measure_all
from das.measure.truth import Truth
from das.measure.work import (
    KEY,
    PENDING_SEAL,
    Account,
    Binding,
    account_of,
    bind,
    counting,
    destroy,
    pay,
    read_binding,
    work_folder,
)
from das.model.neighbours import Earlier
from das.model.plan import Plan, plan_from
from das.model.worst_case import SpineShape
from das.progress import say
from das.release.finish import check_same_method, finish
from das.release.method import Method, check_solver
from das.release.spine_shape import spine_shape
from das.spark import Cluster
from das.store.earlier import as_records
from das.store.files import TRIES, Folder, json_bytes
from das.store.given import open_given
from das.store.ledger import Charge, Ledger, charge_for
from das.store.lock import locked
from das.store.outputs import check_no_folders_for_files, check_writable, delete_temporaries, is_temporary
from das.store.release import MANIFEST, PLAN, SEAL, Release, open_sealed, read_document, release_folder, staging_of


@dataclass(frozen=True, kw_only=True)
class Request:
    """All that one run is asked to do."""

    plan: Plan
    method: Method | None  # None to stop at the seal
    cluster: Cluster
    input: str
    output: str
    lock_seconds: int
    work: str | None = None
    given: str | None = None
    builds_on: tuple[Earlier, ...] = ()  # the given release, and those that it was given
    publish: tuple[str, ...] | None = None  # the geography's further columns to keep; None for all
    ledger: Ledger | None = None
    revision: str | None = None
    test_seed: int | None = None
    blocks_per_task: int | None = None

    @property
    def account(self) -> Account | None:
        return account_of(self.ledger, self.revision) if self.ledger else None

    @property
    def charge(self) -> Charge:
        return charge_for(self.plan, self.output, self.revision, self.builds_on)


def run(request: Request) -> tuple[dict[str, Any], bool]:
    """Make the release. Returns the manifest, or the seal if there is no method; and whether it was there already."""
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


def check(request: Request) -> tuple[list[str], list[str], SpineShape]:
    """Refuse whatever `run` would. The counts are deleted at once, and no key is made.

    Returns the geography's columns that it would publish, the others that its spine follows, and that spine's shape.
    """
    output = release_folder(request.output)
    with _holding(request, output) as work:
        _take_stock(request, output, work)
        with counting(work):
            if output.exists(SEAL):
                public = open_sealed(output.uri)
            elif binding := _resumable(request, output, work):
                public = binding.counts
            else:
                public = _count(request, "check", open_source(request.input, request.plan.product), output, work)
            return public.geography_columns(), public.withheld_in_spine(), spine_shape(request.cluster, public)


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
    if _awaits_seal(output, work):
        _seal(output, work)
    if output.exists(SEAL):
        sealed = open_sealed(output.uri)
        _check_plan(request.plan, sealed.plan, f"{output.uri} holds a release")
        binding = read_binding(work)
        if binding is None or binding.key_id == read_document(output, SEAL)["key_id"]:
            destroy(work)  # it may have been restored from a copy
        _check_geography(request, sealed)
        _check_same_columns(request, sealed, f"{output.uri} holds a release")
        _check_charged(request, output)
        if request.method and output.exists(MANIFEST):
            check_same_method(output, request.method)
    elif (binding := read_binding(work)) and binding.output == output.uri:
        return  # the key can write every file again, so nothing depends on what is there
    elif output.exists(PLAN):
        _check_plan(request.plan, plan_from(read_document(output, PLAN), output.uri), f"{output.uri} holds a release")
        if request.ledger:
            request.ledger.check(request.charge)
        raise BadInput(
            f"{output.uri} holds unfinished measurements, but their run key is not in {work.uri}. Give the work.path "
            "that began them. If it is lost, they cannot be finished, and new noise would spend the budget again."
        )
    elif not all(map(is_temporary, output.list())):
        raise BadInput(f"{output.uri} holds files that are not a release. Give an empty or new output.path.")


def _check_plan(plan: Plan, earlier: Plan, what: str) -> None:
    if (plan.digest, plan.given) != (earlier.digest, earlier.given):
        raise BadInput(
            f"{what} of another plan, which differs in: {plan.differences(earlier)}. Nothing was changed. "
            "Repeat the earlier settings, or give a new output.path."
        )


def _check_geography(request: Request, sealed: Release) -> None:
    """A release keeps no trace of the records, so its public geography is all that can tell two inputs apart."""
    layout, product = sealed.layout(), request.plan.product
    try:
        source = open_source(request.input, product)
        digest = (
            source.blocks_digest(product.hierarchy) if layout.get("withheld_columns") else source.geography_digest()
        )
    except BadInput:
        return  # the input may be gone, and is not needed
    if digest != layout["geography_sha256"]:
        raise BadInput(
            f"{sealed.folder.uri} holds a release of an input with another geography. Give a new output.path."
        )


def _check_same_columns(request: Request, begun: Release, what: str) -> None:
    kept = begun.geography_columns()[1:]
    places = ("GEOID", *map(str.upper, begun.product.hierarchy.columns))
    if request.publish is not None and set(request.publish).difference(places) != set(kept):
        raise BadInput(
            f"{what} that publishes other columns of the geography: {', '.join(kept) or 'none'}. Nothing was changed. "
            "Repeat the earlier geography.publish, or give a new output.path."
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
    _check_same_columns(request, binding.counts, f"{work.uri} holds an unfinished run")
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


def _count(request: Request, command: str, source: Source, output: Folder, work: Folder) -> Release:
    """Count the input, and refuse all that can be known to fail. The caller is `counting`."""
    product = request.plan.product
    destroy(work)
    given = open_given(request.given, product) if request.given else None
    if given and given.folder.digest(MANIFEST)["sha256"] != request.plan.given:
        raise BadInput("given.release changed while this run was starting. Run it again.")
    columns = source.published_columns(product.hierarchy, request.publish)
    if request.publish is None:
        check_named_columns(product, columns, given)
    elif hidden := [name for name in request.plan.spine.follow if name not in request.publish]:
        raise BadInput(f"The spine is published, and shows the areas of {hidden[0]}. Add that to geography.publish.")
    check_writable(output)
    check_no_folders_for_files(output)
    if request.ledger:
        request.ledger.check(request.charge)
        request.ledger.record_read(command, request.input)
    counts = prepare(
        request.cluster,
        request.plan,
        source,
        work,
        given=given,
        blocks_per_pack=request.blocks_per_task,
        publish=request.publish,
    )
    check_columns(request.cluster, Truth(counts), counts.geography_columns()[1:], are_named=request.publish is not None)
    check_families(counts)
    check_room(counts, output)
    if request.method:
        check_solver(request.cluster, request.method, counts)
    return counts


def _measure(request: Request, output: Folder, work: Folder) -> None:
    binding = _resumable(request, output, work)
    if binding:
        say("Resuming with the run key and the counts in the work folder: no new noise is drawn.")
        if request.method:
            check_solver(request.cluster, request.method, binding.counts)
        if not output.exists(PLAN):  # it may not have paid yet
            check_writable(output)
    else:
        source = open_source(request.input, request.plan.product)
        listing = source.listing()
        if work.exists(PENDING_SEAL) and (other := work.read_json(PENDING_SEAL)["output"]) != output.uri:
            raise BadInput(f"{work.uri} holds an unfinished run for {other}. Finish it, or give another work.path.")
        work.delete(PENDING_SEAL)
        with counting(work):
            counts = _count(request, "run" if request.method else "measure", source, output, work)
            binding = bind(counts, output.uri, listing, request.account, request.test_seed)
    if basis_for(request.plan.product, []).obstacle:
        say(f"Only estimator=topdown can serve {request.plan.product.name}, and `das query` cannot.")
    if request.ledger is None:
        say("No ledger.path was given, so this run is unaccounted: nothing stops a second draw on the same data.")
    else:
        pay(request.ledger, request.charge, binding, has_drawn=output.exists(PLAN))
    seal = _measure_until_whole(request.cluster, binding, output) | {"builds_on": as_records(request.builds_on)}
    work.put(PENDING_SEAL, json_bytes({"output": output.uri, "seal": seal}))
    _seal(output, work)


def _measure_until_whole(cluster: Cluster, binding: Binding, output: Folder) -> dict[str, Any]:
    """Measure, and read every file back. Only while the key lasts can a damaged one be drawn again."""
    for _ in range(TRIES):
        seal = measure_all(cluster, binding, output)
        if not (damaged := damaged_files(cluster, output, seal["files"])):
            break
        say(f"{damaged[0]} does not read back as it was written. It is drawn again, from the same key.")
    else:
        raise output.unfaithful(damaged[0])
    delete_temporaries(output)
    if strays := [name for name in output.list() if name not in seal["files"]]:
        raise DasError(f"{output.uri}/{strays[0]} is not from this run. Move it out, then repeat the same command.")
    return seal


def _seal(output: Folder, work: Folder) -> None:
    """Put the pending seal in place. The key goes first, so that no crash can leave sealed measurements with it."""
    destroy(work)
    output.ensure(SEAL, json_bytes(work.read_json(PENDING_SEAL)["seal"]))
    work.delete(PENDING_SEAL)


def _awaits_seal(output: Folder, work: Folder) -> bool:
    is_measured = work.exists(PENDING_SEAL) and not work.exists(KEY) and output.exists(PLAN)
    return is_measured and work.read_json(PENDING_SEAL)["output"] == output.uri
