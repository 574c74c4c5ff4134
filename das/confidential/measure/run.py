"""The stages of a release, in order. Whatever stops them, the same call picks up where they stopped."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from das.confidential.ingest.handed import Handed
from das.confidential.ingest.source import Source, open_source
from das.confidential.measure.counting import count_input
from das.confidential.measure.key import Binding, bind, pay, read_binding
from das.confidential.measure.leaks import check_columns, check_named_columns
from das.confidential.measure.request import Request
from das.confidential.measure.resuming import check_same_plan, check_same_release, check_unused, resumable
from das.confidential.measure.stages import damaged_files, measure_all
from das.confidential.measure.truth import TrueCounts
from das.confidential.measure.work import KEY, PENDING_SEAL, Custody, custody, destroy, work_folder
from das.engine.tasks import Engine
from das.errors import BadInput, DasError, LedgerRefusal
from das.files.digests import json_bytes
from das.files.folder import TRIES, Folder
from das.files.lock import locked
from das.files.outputs import check_no_folders_for_files, check_writable, delete_temporaries
from das.model.agreement import agreement_of
from das.model.worst_case import SpineShape
from das.progress import say, warn
from das.public.planning.limits import check_families, check_room
from das.public.planning.needs import Needs, needs_of
from das.public.release.finish import finish
from das.public.release.method import check_solver
from das.public.release.spine_shape import spine_shape
from das.store.command import forget_command, recorded_command
from das.store.earlier import as_records
from das.store.given import open_given
from das.store.release import MANIFEST, PLAN, SEAL, PublicFiles, open_sealed, read_document, release_folder, staging_of


@dataclass(frozen=True)
class Preview:
    """What a run would publish of its geography, and what it would take."""

    columns: list[str]
    withheld_in_spine: list[str]  # the columns that are not published, but whose areas the spine follows
    spine: SpineShape
    needs: Needs


def run(request: Request) -> tuple[dict[str, Any], bool]:
    """Make the release. Returns the manifest, or the seal if there is no method; and whether it was there already."""
    output = release_folder(request.output)
    goal = MANIFEST if request.method else SEAL
    with _locking(request, output) as work:
        was_done = output.exists(goal)
        _take_stock(request, output, work)
        if not output.exists(SEAL):
            _measure(request, output, work)
        elif request.method and not was_done:
            check_solver(request.engine, request.method, open_sealed(output.uri))
            _record_command(request, key_id=read_document(output, SEAL)["key_id"])
            if isinstance(request.input, Handed):
                warn(f"{output.uri} is finished from its sealed measurements. The tables given now are not read.")
        if request.method:
            finish(request.engine, output.uri, request.method)
        elif not was_done:
            forget_command(output.uri)
        return read_document(output, goal), was_done


def check(request: Request) -> Preview:
    """Refuse whatever `run` would. The counts are deleted at once, and no key is made."""
    output = release_folder(request.output)
    with _locking(request, output) as work:
        _take_stock(request, output, work)
        with custody(work) as held:
            public: PublicFiles
            if output.exists(SEAL):
                public = open_sealed(output.uri)
            elif binding := resumable(request, output, work):
                public = binding.counts.public
            else:
                source = open_source(request.input, request.plan.product)
                public = _count(request, "check", source, output, held).public
            assert request.method is not None, "a check is of a whole run"
            return Preview(
                columns=public.geography_columns(),
                withheld_in_spine=public.withheld_in_spine(),
                spine=spine_shape(request.engine, public),
                needs=needs_of(request.engine, public, request.method),
            )


@contextmanager
def _locking(request: Request, output: Folder) -> Iterator[Folder]:
    """Keep other runs out of the output and the work folder. Gives the work folder."""
    agreement = agreement_of(request.plan.product)
    if agreement.repeats_counts and not request.given:
        raise BadInput(
            f"{request.plan.product.name} must agree with a release of {agreement.earlier_product}. "
            "Add given.release=..."
        )
    ledger_uri = request.ledger.uri if request.ledger else None
    work = work_folder(request.work, output=output.uri, source=request.input, ledger=ledger_uri)
    staging, seconds = staging_of(output.uri), request.lock_seconds
    try:
        with locked(staging, output.uri, seconds), locked(work, work.uri, seconds):
            yield work
    except DasError as error:
        if error.release is None and (output.exists(PLAN) or work.exists(KEY)):
            error.about_run(output.uri, work.uri)
        raise


def _record_command(request: Request, *, key_id: str | None) -> None:
    if request.command:
        replace(request.command, key_id=key_id).record(request.output)


def _take_stock(request: Request, output: Folder, work: Folder) -> None:
    """Refuse unless the folder is empty or holds this same plan's work. Complete any sealing that was cut short."""
    if _awaits_seal(output, work):
        _seal(output, work)
    if output.exists(SEAL):
        sealed = open_sealed(output.uri)
        check_same_plan(request.plan, sealed.plan, f"{output.uri} holds a release")
        binding = read_binding(work)
        if binding is None or binding.key_id == read_document(output, SEAL)["key_id"]:
            destroy(work)  # it may have been restored from a copy
        check_same_release(request, sealed)
        return
    binding = read_binding(work)
    # A key can write every file again, so with one, nothing depends on what is there.
    if binding is None or binding.output != output.uri:
        check_unused(request, output, work)


def _measure(request: Request, output: Folder, work: Folder) -> None:
    """Count, make a key and pay, or take up the key that is there. Then draw the noise, and seal it."""
    with custody(work) as held:
        binding = resumable(request, output, work)
        if binding:
            _check_resumed(request, binding, output)
        binding = _begin(request, output, held, binding)
        seal = _measure_until_whole(request.engine, binding, output) | {"builds_on": as_records(request.builds_on)}
        work.put(PENDING_SEAL, json_bytes({"output": output.uri, "seal": seal}))
    _seal(output, work)


def _begin(request: Request, output: Folder, held: Custody, binding: Binding | None) -> Binding:
    """Make a key unless there is one, and pay for it. The command is recorded meanwhile, for `das status`."""
    # An earlier try may have left its key in another work folder, which only its record shows.
    earlier = recorded_command(output.uri)
    if earlier is None or earlier.key_id is None:
        earlier = None
        _record_command(request, key_id=None)
    try:
        binding = binding or _count_and_bind(request, output, held)
        _record_command(request, key_id=binding.key_id)
        _pay(request, binding, output)
    except (BadInput, LedgerRefusal):
        if not held.work.exists(KEY):  # it was refused before it began
            forget_command(output.uri)
            if earlier:
                earlier.record(output.uri)
        raise
    return binding


def _pay(request: Request, binding: Binding, output: Folder) -> None:
    if request.ledger is None:
        say("No ledger.path was given, so this run is unaccounted: nothing stops a second draw on the same data.")
    else:
        pay(request.ledger, request.charge, binding, has_drawn=output.exists(PLAN))


def _check_resumed(request: Request, binding: Binding, output: Folder) -> None:
    say("Resuming with the run key and the counts in the work folder: no new noise is drawn.")
    if request.method:
        check_solver(request.engine, request.method, binding.counts.public)
    if not output.exists(PLAN):  # it may not have paid yet
        check_writable(output)


def _count_and_bind(request: Request, output: Folder, held: Custody) -> Binding:
    work = held.work
    source = open_source(request.input, request.plan.product)
    listing = source.listing()
    if work.exists(PENDING_SEAL) and (other := work.read_json(PENDING_SEAL)["output"]) != output.uri:
        raise BadInput(f"{work.uri} holds an unfinished run for {other}. Finish it, or give another work.path.")
    work.delete(PENDING_SEAL)
    counts = _count(request, "run" if request.method else "measure", source, output, held)
    return bind(counts, output=output.uri, listing=listing, account=request.account, seed=request.test_seed)


def _count(request: Request, command: str, source: Source, output: Folder, held: Custody) -> TrueCounts:
    """Count the input, and refuse all that can be known to fail."""
    product = request.plan.product
    earlier = open_given(request.given, product) if request.given else None
    if earlier and earlier.folder.digest(MANIFEST)["sha256"] != request.plan.given:
        raise BadInput("given.release changed while this run was starting. Run it again.")
    columns = source.published_columns(product, request.publish)
    if request.publish is None:
        check_named_columns(product, columns, earlier)
    elif hidden := [name for name in request.plan.spine.follow if name not in request.publish]:
        raise BadInput(f"The spine is published, and shows the areas of {hidden[0]}. Add that to geography.publish.")
    check_writable(output)
    check_no_folders_for_files(output)
    if request.ledger:
        request.ledger.check(request.charge)
        request.ledger.record_read(command, str(request.input), is_path=isinstance(request.input, str))
    counts = count_input(
        request.engine,
        request.plan,
        source,
        held,
        earlier=earlier,
        blocks_per_pack=request.blocks_per_task,
        publish=request.publish,
    )
    check_columns(request.engine, counts, counts.public.geography_columns()[1:], are_named=request.publish is not None)
    if product.groups is None:  # groups have no families to solve, and how much of their noise is kept is not known
        check_families(counts.public)
        check_room(counts.public, output)
    if request.method:
        check_solver(request.engine, request.method, counts.public)
    return counts


def _measure_until_whole(engine: Engine, binding: Binding, output: Folder) -> dict[str, Any]:
    """Measure, and read every file back. Only while the key lasts can a damaged one be drawn again."""
    for _ in range(TRIES):
        seal = measure_all(engine, binding, output)
        if not (damaged := damaged_files(engine, output, seal["files"])):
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
    """Whether a run to this output stopped between destroying its key and writing its seal."""
    is_measured = work.exists(PENDING_SEAL) and not work.exists(KEY) and output.exists(PLAN)
    return is_measured and work.read_json(PENDING_SEAL)["output"] == output.uri
