"""From published releases to a verified linked release. Whatever stops it, the same call picks up where it stopped."""

from collections import Counter
from contextlib import suppress
from functools import partial
from typing import Any

from das import __version__
from das.engine.tasks import Engine
from das.errors import BadInput
from das.files.digests import Digests, digest, json_bytes
from das.files.folder import Folder
from das.files.lock import locked
from das.files.outputs import check_writable, delete_temporaries, is_temporary
from das.files.parquet import parquet_table
from das.public.linking.certificate import certificate, manifest_of
from das.public.linking.packs import Linking, link_pack
from das.public.linking.verify import tally_of, verify_linked
from das.public.release.verify import VerificationFailure
from das.store.command import Command, forget_command
from das.store.linked import WRITTEN, Linked, LinkPlan, blocks_file
from das.store.release import (
    CERTIFICATE,
    LAYOUT,
    LINK,
    MANIFEST,
    PLAN,
    Release,
    geography_file,
    invariants_file,
    read_document,
    release_folder,
    staging_of,
)

_RECEIPTS = "done"


def link(
    engine: Engine, plan: LinkPlan, releases: list[Release], uri: str, *, lock_seconds: int, command: Command
) -> tuple[dict[str, Any], bool]:
    """Link releases, which are in the order of the plan's sources. Returns the manifest, and whether it was there."""
    output, staging = release_folder(uri), staging_of(uri)
    with locked(staging, output.uri, lock_seconds):
        begun = json_bytes(plan.document())
        _check_output(output, begun)
        was_done = output.exists(MANIFEST)
        if not was_done:
            check_writable(output)
            command.record(output.uri)
            files = output.ensure(LINK, begun) | output.ensure(PLAN, releases[0].read(PLAN))
            # The seed is public, so that anyone can make the same households from the same releases.
            job = Linking(tuple(releases), plan.rules(), int(digest(begun)["sha256"], 16), private=plan.private)
            try:
                _finish(engine, job, Linked(output, files, plan, job.rules), staging)
            except BadInput:  # it could never be finished, and would be in the way of a link with mended rules
                for name in WRITTEN:
                    output.delete(name)
                _clear(staging, output)
                raise
        _clear(staging, output)
        return read_document(output, MANIFEST), was_done


def _clear(staging: Folder, output: Folder) -> None:
    """Delete what was kept for a resume. The caller's lock stays."""
    for name in (_RECEIPTS, "tmp"):
        staging.delete(name)
    delete_temporaries(staging)
    forget_command(output.uri)


def _check_output(output: Folder, begun: bytes) -> None:
    """Refuse a folder that holds anything but the work of this same link."""
    if output.exists(LINK):
        if not output.holds(LINK, digest(begun)):
            raise BadInput(f"{output.uri} was linked from other releases, or by other rules. Give a new output.path.")
    elif not all(map(is_temporary, output.list())):
        raise BadInput(f"{output.uri} holds other files, and nothing is ever overwritten. Give a new output.path.")


def _finish(engine: Engine, job: Linking, linked: Linked, staging: Folder) -> None:
    """Link every pack, verify, and only then write the manifest."""
    output, persons = linked.folder, job.releases[0]
    packs = persons.pack_numbers()
    done = engine.map("Linking", partial(_link_once, job, output, staging), packs)
    files = {name: file for own, _ in done for name, file in own.items()}
    for name in persons.files:  # what is left of the geography lists blocks that have no units
        if name == LAYOUT or (name.startswith("public/geography/") and name not in files):
            files |= output.ensure(name, persons.read(name))
    tally = sum((own for _, own in done), Counter[str]())
    linked = linked.with_files(files)
    linked = linked.with_files(output.put(CERTIFICATE, certificate(linked, tally)))
    delete_temporaries(output)
    try:
        tally = verify_linked(engine, linked)
    except VerificationFailure:
        staging.delete(_RECEIPTS)  # so that the next attempt does not trust them
        raise
    output.ensure(MANIFEST, json_bytes(manifest_of(linked, tally)))


def _link_once(job: Linking, output: Folder, staging: Folder, pack: int) -> tuple[Digests, Counter[str]]:
    """Link a pack and write it, unless an earlier attempt left a receipt and its files are still as that lists them."""
    receipt = f"{_RECEIPTS}/{__version__}-{job.seed:x}-{pack}.json"
    with suppress(FileNotFoundError, ValueError):  # it was not finished, or its receipt is damaged
        files, tally = staging.read_json(receipt)
        if all(output.holds(name, expected) for name, expected in files.items()):
            return files, Counter(tally)
    made = link_pack(job, pack)
    made |= {name: job.releases[0].read(name) for name in (invariants_file(pack), geography_file(pack))}
    files = {}
    for name, data in made.items():
        files |= output.put(name, data)
    tally = tally_of(parquet_table(made[blocks_file(pack)]))
    staging.put(receipt, json_bytes([files, tally]))
    return files, tally
