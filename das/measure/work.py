"""The private work folder: the run key, and the one copy of the counts that the key may be used on.

The same key on different data would show the exact difference. So the key and the digests of what it is bound to
are created together, as one file, and measurement reads nothing that fails those digests.
"""

import secrets
from dataclasses import dataclass
from typing import Any

from das.errors import BadInput, LedgerRefusal
from das.ingest.diagnostics import DIAGNOSTICS
from das.model.plan import FORMAT_VERSION, plan_from
from das.noise import sampler
from das.noise.stream import RunKey
from das.store.files import Folder, bucket_of, folder_at, is_s3, is_within, json_bytes, normal_uri
from das.store.ledger import Charge, Ledger
from das.store.lock import LOCK
from das.store.release import Release, check_not_in_a_release, read_document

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
        if name.split("/")[0] not in (KEY, COUNTS, PENDING_SEAL, DIAGNOSTICS, LOCK) and not name.startswith(".das-"):
            raise BadInput(f"{work.uri} holds files that are not from das. Give an empty folder as work.path.")
    return work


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


def bind(counts: Release, output: str, listing: str, account: Account | None, seed: int | None) -> Binding:
    """Make the run key for these counts."""
    key = RunKey.fresh() if seed is None else RunKey.for_testing(seed)
    key_id = secrets.token_hex(16)
    document = {
        "format_version": FORMAT_VERSION,
        "sampler_version": sampler.VERSION,
        "key_id": key_id,
        "key": key.secret.hex(),
        "output": output,
        "listing": listing,
        "account": account,
        "plan": counts.plan.document(),
        "counts": counts.prefix,
        "files": counts.files,
    }
    counts.folder.create(KEY, json_bytes(document))  # should another key be there, `read_key` refuses it
    return Binding(key_id, output, listing, account, counts)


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
    if not work.exists(KEY):
        return None
    document = _key_file(work)
    counts = Release(work, plan_from(document["plan"], f"{work.uri}/{KEY}"), document["files"], document["counts"])
    return Binding(document["key_id"], document["output"], document["listing"], document["account"], counts)


def read_key(binding: Binding) -> RunKey:
    document = _key_file(binding.counts.folder)
    if document["key_id"] != binding.key_id:
        raise BadInput(f"{binding.counts.folder.uri} now belongs to another run. Give each run its own work.path.")
    return RunKey(bytes.fromhex(document["key"]))


def destroy(work: Folder, keep_diagnostics: bool = False) -> None:
    """The key goes first, with any temporary copy that a crash left."""
    for name in (KEY, *(name for name in work.list() if name.startswith(".das-")), COUNTS):
        work.delete(name)
    if not keep_diagnostics:
        work.delete(DIAGNOSTICS)


def _key_file(work: Folder) -> dict[str, Any]:
    document = read_document(work, KEY)
    if document["sampler_version"] != sampler.VERSION:
        raise BadInput(f"{work.uri} was begun with another version of the sampler. Finish it with that version of das.")
    return document
