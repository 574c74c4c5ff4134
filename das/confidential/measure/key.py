"""The life of the run key: bound to one copy of the counts, paid for, and read by each task that draws noise.

The same key on different data would show the exact difference. So the key and the digests of what it is bound to
are created together, as one file, and measurement reads nothing that fails those digests. `work.destroy` ends it.
"""

import json
import secrets
from dataclasses import dataclass
from typing import Any

from das.confidential.measure.truth import TrueCounts
from das.confidential.measure.work import KEY, destroy
from das.confidential.noise import sampler
from das.confidential.noise.mechanism import address_fingerprint
from das.confidential.noise.stream import ADDRESS_VERSION, RunKey
from das.errors import BadInput, DasError, LedgerRefusal
from das.files.digests import Digest, digest, json_bytes
from das.files.folder import Folder
from das.model.accounting import headline
from das.model.plan import FORMAT_VERSION, check_version, plan_from
from das.progress import say
from das.store.ledger import Charge, Ledger

Account = dict[str, str | None]  # the ledger's path, the dataset and the revision that a key is charged to


@dataclass(frozen=True)
class Binding:
    """All that the key file says, except the key."""

    key_id: str  # random, so it may be shown
    output: str
    listing: str  # changes when the input's files do
    account: Account | None
    counts: TrueCounts
    key_file: Digest  # a task uses no key but this file's


def account_of(ledger: Ledger, revision: str | None) -> Account:
    """Name what a key is to be charged to."""
    return {"path": ledger.uri, "dataset": ledger.dataset, "revision": revision}


def bind(counts: TrueCounts, *, output: str, listing: str, account: Account | None, seed: int | None) -> Binding:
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
        "counts": counts.attempt + "/",
        "files": counts.digests,
    }
    data, work = json_bytes(document | {"sha256": _checksum(document)}), counts.work
    is_ours = work.create(KEY, data)
    if not work.holds(KEY, digest(data)):
        if not is_ours:
            raise _another_run(work)
        work.put(KEY, data)
    return Binding(key_id=key_id, output=output, listing=listing, account=account, counts=counts, key_file=digest(data))


def pay(ledger: Ledger, charge: Charge, binding: Binding, has_drawn: bool = False) -> None:
    """Charge the ledger for a key's noise. The key comes first, so no crash leaves a charge that no key can use."""
    try:
        ledger.charge(charge, binding.key_id)
    except LedgerRefusal:
        # A damaged ledger raises here too, and a key that may have been paid for is then kept.
        if not has_drawn and not ledger.history().charge_of(binding.key_id):
            destroy(binding.counts.work)
        raise
    cost = headline(charge.budget, charge.unit or "record")
    say(f"The ledger {ledger.uri} holds this run's charge to {ledger.dataset}: {cost}.")


def read_binding(work: Folder) -> Binding | None:
    """Read what the work folder's key is bound to, if it has one that this code may use."""
    if not work.exists(KEY):
        return None
    data = work.read_twice(KEY)
    document = _parsed(work, data)
    plan = plan_from(document["plan"], f"{work.uri}/{KEY}")
    counts = TrueCounts(plan, work, attempt=document["counts"].rstrip("/"), digests=document["files"])
    _check_same_noise(document, counts)
    return Binding(
        key_id=document["key_id"],
        output=document["output"],
        listing=document["listing"],
        account=document["account"],
        counts=counts,
        key_file=digest(data),
    )


def read_key(binding: Binding) -> RunKey:
    """Read the key, for a task that is about to draw. It is checked again, since a worker may run other code."""
    work = binding.counts.work
    data = work.read_twice(KEY)
    if digest(data) != binding.key_file:
        raise _another_run(work)
    document = json.loads(data)
    _check_same_noise(document, binding.counts)
    return RunKey(bytes.fromhex(document["key"]))


def _parsed(work: Folder, data: bytes) -> dict[str, Any]:
    """Parse a key file. A damaged one would draw new noise in place of what was paid for."""
    try:
        document = json.loads(data)
        is_whole = document.pop("sha256", None) in (None, _checksum(document))  # the earliest have no checksum
    except (ValueError, AttributeError, TypeError):
        is_whole = False
    if not is_whole:
        raise DasError(f"{work.uri}/{KEY} is damaged, so its run cannot be finished. Restore it, if there is a copy.")
    check_version(document, f"{work.uri}/{KEY}")
    return document


def _checksum(document: dict[str, Any]) -> str:
    return digest(json_bytes(document))["sha256"]


def _check_same_noise(document: dict[str, Any], counts: TrueCounts) -> None:
    """Refuse a key that was bound to another way of turning it into noise. The earliest name only their sampler."""
    fingerprint = address_fingerprint(counts.product)
    addresses = document.get("address_version", 1), document.get("address_sha256", fingerprint)
    if document["sampler_version"] != sampler.VERSION:
        change = "another version of the sampler"
    elif addresses != (ADDRESS_VERSION, fingerprint):
        change = "another way of giving answers their addresses"
    else:
        return
    raise BadInput(f"{counts.work.uri} was begun with {change}. Finish it with that version of das, on every machine.")


def _another_run(work: Folder) -> BadInput:
    return BadInput(f"{work.uri} now belongs to another run. Give each run its own work.path.")
