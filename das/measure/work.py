"""The private work folder: the run key, and the one copy of the counts that the key may be used on.

The same key on different data would show the exact difference. So the key and the digests of what it is bound to
are created together, as one file, and measurement reads nothing that fails those digests.
"""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from das.errors import BadInput, DasError, LedgerRefusal
from das.ingest.diagnostics import DIAGNOSTICS
from das.interruption import interruption_deferred
from das.model.plan import FORMAT_VERSION, check_version, plan_from
from das.noise import sampler
from das.noise.mechanism import address_fingerprint
from das.noise.stream import ADDRESS_VERSION, RunKey
from das.store.files import Digest, Folder, bucket_of, digest, folder_at, is_s3, is_within, json_bytes, normal_uri
from das.store.ledger import Charge, Ledger
from das.store.lock import LOCK
from das.store.outputs import is_temporary
from das.store.release import PLAN, Release, check_not_in_a_release

KEY = "key.json"
COUNTS = "counts"
PENDING_SEAL = "seal.json"  # waits here while the key is destroyed
Account = dict[str, str | None]  # the ledger's path, the dataset and the revision that a key is charged to


@dataclass(frozen=True)
class Binding:
    """All that the key file says, except the key."""

    key_id: str  # random, so it may be shown
    output: str
    listing: str
    account: Account | None
    counts: Release
    key_file: Digest  # a task uses no key but this file's


def account_of(ledger: Ledger, revision: str | None) -> Account:
    return {"path": ledger.uri, "dataset": ledger.dataset, "revision": revision}


def work_folder(uri: str | None, output: str, source: str, ledger: str | None) -> Folder:
    output, source = normal_uri(output), normal_uri(source)
    if uri is None and is_s3(output):
        raise BadInput(
            "output.path is on S3, so work.path is required. Name a prefix in a private, unversioned bucket."
        )
    work = folder_at(uri or output + ".work", private=True)
    for other in (output, output + ".staging"):
        if is_within(work.uri, other) or is_within(other, work.uri):
            raise BadInput("work.path and output.path overlap, and the work folder is confidential. Keep them apart.")
    for key, other in (("input.path", source), *([("ledger.path", ledger)] if ledger else [])):
        if any(is_within(other, outer) for outer in (output, output + ".staging", work.uri)):
            raise BadInput(f"{key} is inside output.path or work.path. Keep it apart from both.")
    check_not_in_a_release(work.uri)
    if is_s3(work.uri):
        _check_bucket(work.uri, {"output.path": output, "input.path": source, "ledger.path": ledger or ""})
    for name in work.list():
        if name.split("/")[0] not in (KEY, COUNTS, PENDING_SEAL, DIAGNOSTICS, LOCK) and not is_temporary(name):
            raise BadInput(f"{work.uri} holds files that are not from das. Give an empty folder as work.path.")
    return work


def has_begun(output: str, work: str | None) -> bool:
    """Whether a run to this output has made its key."""
    for uri, name in ((work or normal_uri(output) + ".work", KEY), (output, PLAN)):
        with suppress(BadInput):  # it is not a folder
            if folder_at(uri).exists(name):
                return True
    return False


def _check_bucket(uri: str, others: dict[str, str]) -> None:
    from das.store.s3 import S3Folder

    for key, other in others.items():
        if bucket_of(other) == bucket_of(uri):
            raise BadInput(
                f"work.path is in the bucket of {key}, and it will hold the run key. Give it its own bucket."
            )
    if S3Folder(uri).is_versioned():
        raise BadInput(
            f"The bucket {bucket_of(uri)} keeps, or once kept, old versions, so deleting the run key would not "
            "destroy it. Give a work.path in a bucket that has never been versioned."
        )


@contextmanager
def counting(work: Folder) -> Iterator[None]:
    """Delete the true counts that the block leaves, however it ends, unless a key has been bound to them."""
    try:
        yield
    finally:
        with interruption_deferred():
            if not work.exists(KEY):
                destroy(work, keep_diagnostics=True)


def bind(counts: Release, output: str, listing: str, account: Account | None, seed: int | None) -> Binding:
    """Make the run key for these counts."""
    key = RunKey.fresh() if seed is None else RunKey.for_testing(seed)
    key_id = secrets.token_hex(16)
    document = {
        "format_version": FORMAT_VERSION,
        "sampler_version": sampler.VERSION,
        "address_version": ADDRESS_VERSION,
        "address_sha256": address_fingerprint(counts.product),
        "key_id": key_id,
        "key": key.secret.hex(),
        "output": output,
        "listing": listing,
        "account": account,
        "plan": counts.plan.document(),
        "counts": counts.prefix,
        "files": counts.files,
    }
    data, work = json_bytes(document | {"sha256": _checksum(document)}), counts.folder
    is_ours = work.create(KEY, data)
    if not work.holds(KEY, digest(data)):
        if not is_ours:
            raise _another_run(work)
        work.put(KEY, data)
    return Binding(key_id, output, listing, account, counts, digest(data))


def pay(ledger: Ledger, charge: Charge, binding: Binding, has_drawn: bool = False) -> None:
    """The key exists before its charge does, so no crash can leave a charge that no key can use."""
    try:
        ledger.charge(charge, binding.key_id)
    except LedgerRefusal:
        # A damaged ledger raises here too, and a key that may have been paid for is then kept.
        if not has_drawn and not ledger.history().charge_of(binding.key_id):
            destroy(binding.counts.folder)
        raise


def read_binding(work: Folder) -> Binding | None:
    """What the work folder's key is bound to, if it has one that this code may use."""
    if not work.exists(KEY):
        return None
    data = work.read_twice(KEY)
    document = _parsed(work, data)
    counts = Release(work, plan_from(document["plan"], f"{work.uri}/{KEY}"), document["files"], document["counts"])
    _check_same_noise(document, counts)
    return Binding(
        document["key_id"], document["output"], document["listing"], document["account"], counts, digest(data)
    )


def read_key(binding: Binding) -> RunKey:
    """The key, for a task that is about to draw. An executor may run other code than the driver."""
    work = binding.counts.folder
    data = work.read_twice(KEY)
    if digest(data) != binding.key_file:
        raise _another_run(work)
    document = json.loads(data)
    _check_same_noise(document, binding.counts)
    return RunKey(bytes.fromhex(document["key"]))


def destroy(work: Folder, keep_diagnostics: bool = False) -> None:
    """Delete the key, with any temporary copy that a crash left, and then the counts."""
    for name in (KEY, *(name for name in work.list() if is_temporary(name) and "/" not in name)):
        work.delete(name)
    # A task that is still counting looks for its attempt's plan when it ends, and clears up if that has gone.
    for name in work.list(COUNTS):
        if name.endswith(PLAN):
            work.delete(name)
    work.delete(COUNTS)
    if not keep_diagnostics:
        work.delete(DIAGNOSTICS)


def _parsed(work: Folder, data: bytes) -> dict[str, Any]:
    """A damaged key would draw new noise in place of what was paid for. The earliest key files have no checksum."""
    try:
        document = json.loads(data)
        is_whole = document.pop("sha256", None) in (None, _checksum(document))
    except (ValueError, AttributeError, TypeError):
        is_whole = False
    if not is_whole:
        raise DasError(f"{work.uri}/{KEY} is damaged, so its run cannot be finished. Restore it, if there is a copy.")
    check_version(document, f"{work.uri}/{KEY}")
    return document


def _checksum(document: dict[str, Any]) -> str:
    return digest(json_bytes(document))["sha256"]


def _check_same_noise(document: dict[str, Any], counts: Release) -> None:
    """Refuse a key that was bound to another way of turning it into noise. The earliest name only their sampler."""
    fingerprint = address_fingerprint(counts.product)
    if document["sampler_version"] != sampler.VERSION:
        change = "another version of the sampler"
    elif (document.get("address_version", 1), document.get("address_sha256", fingerprint)) != (
        ADDRESS_VERSION,
        fingerprint,
    ):
        change = "another way of giving answers their addresses"
    else:
        return
    raise BadInput(
        f"{counts.folder.uri} was begun with {change}. Finish it with that version of das, on every machine."
    )


def _another_run(work: Folder) -> BadInput:
    return BadInput(f"{work.uri} now belongs to another run. Give each run its own work.path.")
