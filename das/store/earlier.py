"""The earlier releases whose counts a release shows, and whose loss is therefore part of what it reveals."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from das.errors import DasError
from das.files.digests import digest
from das.model.accounting import invariant_level
from das.model.agreement import agreement_of
from das.model.neighbours import Earlier, loss_of
from das.store.release import MANIFEST, SEAL, Release, open_sealed, read_document


def noise_id(release: Release) -> str:
    """Give what a ledger knows a release's noise by: its run key's id or, if it was imported, its seal's digest."""
    if key_id := read_document(release.folder, SEAL)["key_id"]:
        return key_id
    return digest(release.folder.read_twice(SEAL))["sha256"]


def manifest_digest(release: Release) -> str | None:
    """Give the digest that a later release knows this one by. There is none until it is finished."""
    if not release.folder.exists(MANIFEST):
        return None
    return digest(release.folder.read_twice(MANIFEST))["sha256"]


def release_at(uri: str) -> Release | None:
    """Open the release or sealed measurements at a place, or give None if there are none now."""
    with suppress(DasError, OSError):
        return open_sealed(uri)
    return None


def builds_on(release: Release) -> list[Earlier]:
    """List the release that this one was given, then the one that that was given, and so on."""
    seal = read_document(release.folder, SEAL)
    if "builds_on" in seal:
        return from_records(seal["builds_on"])
    earlier_product = agreement_of(release.product).earlier_product
    if earlier_product and release.plan.given:  # the first seals say no more than the plan does
        return [Earlier(earlier_product, release.plan.given)]
    return []


def with_earlier(release: Release) -> list[Earlier]:
    """List what a later release builds on if it is given this one."""
    product, earlier = release.product, builds_on(release)
    loss, exact = loss_of(product), invariant_level(product, earlier)
    own = Earlier(
        product=product.namesake,
        manifest_sha256=manifest_digest(release),
        noise_id=noise_id(release),
        rho=str(loss.rho),
        unit=loss.unit,
        invariants=loss.invariants,
        exact_totals=product.hierarchy.levels[exact] if exact >= 0 else None,
        covers_two_households=loss.covers_two_households,
        is_tuned=product.name != product.namesake,
    )
    return [own, *earlier]


def as_records(earlier: Sequence[Earlier]) -> list[dict[str, Any]]:
    """Give earlier releases as JSON, for a seal or a ledger's entry."""
    return [asdict(each) for each in earlier]


def from_records(records: list[dict[str, Any]]) -> list[Earlier]:
    """Parse the earlier releases of a seal or a ledger's entry."""
    return [replace(Earlier(**record), invariants=tuple(record["invariants"])) for record in records]
