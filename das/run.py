"""The stages of a release, in order. Whatever stops them, the same call picks up where they stopped."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from das.errors import BadInput, DasError
from das.ingest.source import Source, open_source
from das.measure.prepare import prepare
from das.measure.stages import measure_and_seal
from das.measure.work import KEY, Binding, bind, destroy, read_binding, work_folder
from das.model.plan import Plan, plan_from
from das.progress import say
from das.release.finish import check_same_method, finish
from das.release.method import Method, check_solver
from das.spark import Cluster
from das.store.files import Folder
from das.store.given import open_given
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
    test_seed: int | None
    blocks_per_task: int | None


def run(request: Request) -> tuple[dict[str, Any], bool]:
    """The manifest, or the seal if there is no method; and whether it was there already."""
    output, goal = release_folder(request.output), MANIFEST if request.method else SEAL
    with _holding(request, output) as work:
        _check_output(request, output, work)
        was_done = output.exists(goal)
        if not output.exists(SEAL):
            _measure(request, output, work)
        elif request.method and not was_done:
            check_solver(request.cluster, request.method, open_sealed(output.uri))
        binding = read_binding(work)
        if binding is None or binding.key_id == read_document(output, SEAL)["key_id"]:
            destroy(work)
        if request.method:
            finish(request.cluster, output.uri, request.method)
        return read_document(output, goal), was_done


def check(request: Request) -> None:
    """Refuse whatever `run` would. The counts are deleted at once, and no key is made."""
    output = release_folder(request.output)
    with _holding(request, output) as work:
        _check_output(request, output, work)
        if not output.exists(SEAL) and not _resumable(request, output, work):
            _count(request, open_source(request.input, request.plan.product), work)
            destroy(work)


@contextmanager
def _holding(request: Request, output: Folder) -> Iterator[Folder]:
    work = work_folder(request.work, output.uri, request.input)
    with locked(staging_of(output.uri), output.uri), locked(work, work.uri):
        yield work


def _check_output(request: Request, output: Folder, work: Folder) -> None:
    """Refuse unless the folder is empty or holds this same plan's work."""
    if not output.exists(PLAN):
        if output.list():
            raise BadInput(f"{output.uri} holds files that are not a release. Give an empty or new output.path.")
        return
    _check_plan(request.plan, plan_from(read_document(output, PLAN), output.uri), f"{output.uri} holds a release")
    if output.exists(SEAL):
        _check_geography(request, open_sealed(output.uri))
        if request.method and output.exists(MANIFEST):
            check_same_method(output, request.method)
    elif not work.exists(KEY):
        raise BadInput(
            f"{output.uri} holds unfinished measurements, but their run key is not in {work.uri}. Give the work.path "
            "that began them. If it is lost, they cannot be finished, and new noise would spend the budget again."
        )


def _check_plan(plan: Plan, earlier: Plan, what: str) -> None:
    if plan.digest != earlier.digest:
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


def _resumable(request: Request, output: Folder, work: Folder) -> Binding | None:
    binding = read_binding(work)
    if binding is None:
        return None
    if binding.output != output.uri:
        raise BadInput(
            f"{work.uri} holds an unfinished run for {binding.output}. Finish it, or give another work.path."
        )
    _check_plan(request.plan, binding.counts.plan, f"{work.uri} holds an unfinished run")
    with suppress(BadInput):
        if open_source(request.input, request.plan.product).listing() != binding.listing:
            say("The input has changed since this run began. It will finish on the counts that it took then.")
    return binding


def _count(request: Request, source: Source, work: Folder) -> Release:
    destroy(work)
    try:
        given = open_given(request.given, request.plan.product) if request.given else None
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
        binding = bind(_count(request, source, work), output.uri, listing, request.test_seed)
    measure_and_seal(request.cluster, binding, output, None)
