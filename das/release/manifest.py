"""The manifest, which is written last and turns a folder into a release."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from das import __version__
from das.errors import DasError
from das.model.plan import FORMAT_VERSION, Plan
from das.release.method import Method
from das.store.ledger import Ledger
from das.store.release import MANIFEST, SEAL, Release, read_document


def plan_claims(plan: Plan) -> dict[str, Any]:
    """The manifest's entries that follow from the plan."""
    budget = plan.product.budget
    epsilon, delta = budget.guarantee()
    return {
        "format_version": FORMAT_VERSION,
        "product": plan.product.name,
        "private": plan.private,
        "not_private_because": list(plan.not_private),
        "mechanism": budget.mechanism,
        "rho": str(budget.rho),
        "epsilon": round(epsilon + 5e-7, 6) if delta else epsilon,
        "delta": float(delta),
        "geolevels": list(plan.product.hierarchy.levels),
        "spine": plan.spine.name,
        "given_sha256": plan.given,
        "plan_sha256": plan.digest,
    }


def manifest_of(release: Release, method: Method, tally: Counter[str]) -> dict[str, Any]:
    return {
        **plan_claims(release.plan),
        **asdict(method),
        "families": tally["families"],
        "general_solver_families": tally["fallbacks"],
        "repaired_records": tally["repaired"],
        "blocks_outside_bounds": tally["outside"],
        "ledger": read_document(release.folder, SEAL)["ledger"],
        "das_version": __version__,
        "files": dict(sorted(release.files.items())),
    }


def check_claims(release: Release, tally: Counter[str]) -> dict[str, Any]:
    manifest = read_document(release.folder, MANIFEST)
    claims = {**plan_claims(release.plan), "ledger": read_document(release.folder, SEAL)["ledger"]}
    claims |= {"blocks_outside_bounds": tally["outside"]} if release.product.partition else {}
    wrong = [key for key, value in claims.items() if manifest.get(key) != value]
    if wrong:
        raise DasError(
            f"{release.folder.uri} fails verification: {MANIFEST} disagrees with the sealed plan on "
            f"{', '.join(wrong)}. Do not publish it. Restore it from a copy."
        )
    return manifest


def check_charged(release: Release, ledger: Ledger) -> None:
    charge = ledger.history().charge_of(read_document(release.folder, SEAL)["key_id"])
    if charge is None or charge["plan_sha256"] != release.plan.digest:
        raise DasError(
            f"{release.folder.uri} fails verification: {ledger.uri} holds no charge to {ledger.dataset} for its noise. "
            "Do not publish it. Check ledger.path and dataset.id."
        )
