"""The confidential work folder: where it may be, and the one owner of deleting what it holds."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from das.confidential.ingest.diagnostics import DIAGNOSTICS, withholding
from das.confidential.ingest.source import Input, places_of
from das.confidential.measure.truth import COUNTS
from das.errors import BadInput
from das.files.folder import Folder
from das.files.lock import LOCK
from das.files.outputs import is_temporary
from das.files.places import bucket_of, folder_at, is_s3, is_within, normal_uri
from das.interruption import interruption_deferred
from das.store.release import PLAN, check_not_in_a_release

KEY = "key.json"
PENDING_SEAL = "seal.json"  # waits here while the key is destroyed


@dataclass(frozen=True)
class Custody:
    """A confidential folder that is being looked after. Counting asks for one, so it cannot be done without."""

    work: Folder


@contextmanager
def custody(work: Folder) -> Iterator[Custody]:
    """Look after a folder while the block handles true counts in it. All work on true counts is inside such a block.

    The text of unforeseen errors is withheld, in the block and in its tasks. However the block ends, the counts are
    deleted, unless a key has been bound to them: they are then needed to finish what has been paid for.
    """
    try:
        with withholding(work):
            yield Custody(work)
    finally:
        with interruption_deferred():
            if not work.exists(KEY):
                destroy(work, keep_diagnostics=True)


def usual_work_folder(output: str) -> str:
    """Name the work folder of a run that is given none."""
    return f"{normal_uri(output)}.work"


def work_folder(uri: str | None, *, output: str, source: Input, ledger: str | None) -> Folder:
    """Open the work folder, which is beside the output unless `uri` names it. Refuses a place that is not safe."""
    output = normal_uri(output)
    others = [*(("input.path", place) for place in places_of(source)), ("ledger.path", ledger or "")]
    if uri is None and is_s3(output):
        raise BadInput(
            "output.path is on S3, so work.path is required. Name a prefix in a confidential, unversioned bucket."
        )
    work = folder_at(uri or usual_work_folder(output), confidential=True)
    for other in (output, output + ".staging"):
        if is_within(work.uri, other) or is_within(other, work.uri):
            raise BadInput("work.path and output.path overlap, and the work folder is confidential. Keep them apart.")
    for key, place in others:
        if place and any(is_within(place, outer) for outer in (output, output + ".staging", work.uri)):
            raise BadInput(f"{key} is inside output.path or work.path. Keep it apart from both.")
    check_not_in_a_release(work.uri)
    if is_s3(work.uri):
        _check_bucket(work.uri, [("output.path", output), *others])
    for name in work.list():
        if name.split("/")[0] not in (KEY, COUNTS, PENDING_SEAL, DIAGNOSTICS, LOCK) and not is_temporary(name):
            raise BadInput(f"{work.uri} holds files that are not from das. Give an empty folder as work.path.")
    return work


def has_begun(output: str, work: str | None) -> bool:
    """Whether a run to this output has made its key."""
    for uri, name in ((work or usual_work_folder(output), KEY), (output, PLAN)):
        with suppress(BadInput):  # it is not a folder
            if folder_at(uri).exists(name):
                return True
    return False


def _check_bucket(uri: str, others: list[tuple[str, str]]) -> None:
    from das.files.s3 import S3Folder

    for key, other in others:
        if bucket_of(other) == bucket_of(uri):
            raise BadInput(
                f"work.path is in the bucket of {key}, and it will hold the run key. Give it its own bucket."
            )
    if S3Folder(uri).is_versioned():
        raise BadInput(
            f"The bucket {bucket_of(uri)} keeps, or once kept, old versions, so deleting the run key would not "
            "destroy it. Give a work.path in a bucket that has never been versioned."
        )


def may_be_a_copy_of_the_key(name: str) -> bool:
    """Say whether a file of a work folder is one that a kill left half-written, where the key is written."""
    return is_temporary(name) and "/" not in name


def destroy(work: Folder, keep_diagnostics: bool = False) -> None:
    """Delete the key, with any temporary copy that a crash left, and then the counts."""
    for name in (KEY, *filter(may_be_a_copy_of_the_key, work.list())):
        work.delete(name)
    # A task that is still counting looks for its attempt's plan when it ends, and clears up if that has gone.
    for name in work.list(COUNTS):
        if name.endswith(PLAN):
            work.delete(name)
    work.delete(COUNTS)
    if not keep_diagnostics:
        work.delete(DIAGNOSTICS)
