"""The manifest, which is written last and turns a folder into a release."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from das import __version__
from das.errors import DasError
from das.files.checked import CheckedFiles
from das.model.neighbours import guarantee_of
from das.model.plan import FORMAT_VERSION, Plan
from das.public.release.method import Method
from das.store.earlier import builds_on, noise_id
from das.store.ledger import Ledger
from das.store.release import EMPTY_GROUPS, MANIFEST, SEAL, Release, read_document


def plan_claims(plan: Plan) -> dict[str, Any]:
    """Give the manifest's entries that follow from the plan."""
    budget = plan.product.budget
    epsilon, delta = budget.guarantee()
    if delta:
        epsilon = round(epsilon + 5e-7, 6)  # upward, so that it stays a bound
    return {
        "format_version": FORMAT_VERSION,
        "product": plan.product.name,
        "private": plan.private,
        "not_private_because": list(plan.not_private),
        "mechanism": budget.mechanism,
        "rho": str(budget.rho),
        "epsilon": epsilon,
        "delta": float(delta),
        "geolevels": list(plan.product.hierarchy.levels),
        "spine": plan.spine.name,
        "given_sha256": plan.given,
        "plan_sha256": plan.digest,
    }


def manifest_of(release: Release, method: Method, tally: Counter[str]) -> dict[str, Any]:
    """Make the manifest of a release whose files have been verified."""
    seal = read_document(release.folder, SEAL)
    return {
        **plan_claims(release.plan),
        **seal.get("guarantee", guarantee_of(release.product)),
        **asdict(method),
        "gls": method.gls(release.product),
        "families": tally["families"],
        "general_solver_families": tally["fallbacks"],
        "repaired_records": tally["repaired"],
        "blocks_outside_bounds": tally["outside"],
        **_suppression(seal),
        "ledger": seal["ledger"],
        "das_version": __version__,
        "files": dict(sorted(release.files.items())),
    }


def _suppression(seal: dict[str, Any]) -> dict[str, Any]:
    """Give the entry that only a product of groups has."""
    return {EMPTY_GROUPS: seal[EMPTY_GROUPS]} if EMPTY_GROUPS in seal else {}


def check_claims(release: Release, tally: Counter[str]) -> dict[str, Any]:
    """Fail unless the manifest says what the sealed plan does. Returns the manifest."""
    manifest = read_document(release.folder, MANIFEST)
    seal = read_document(release.folder, SEAL)
    # The guarantee's words are compared with the seal's, since a later version may put it in other words.
    claims = {**plan_claims(release.plan), **seal.get("guarantee", {}), **_suppression(seal), "ledger": seal["ledger"]}
    claims["blocks_outside_bounds"] = tally["outside"]
    wrong = [key for key, value in claims.items() if manifest.get(key) != value]
    if wrong:
        fault = f"{MANIFEST} disagrees with the sealed plan on {', '.join(wrong)}"
        raise failure(release, fault, "Restore it from a copy.")
    return manifest


def check_charged(release: Release, ledger: Ledger) -> None:
    """Fail unless the ledger holds a charge for this release's noise and plan."""
    charge = ledger.history().charge_of(noise_id(release))
    if charge is None or charge.plan_sha256 != release.plan.digest:
        raise failure(
            release,
            f"{ledger.uri} holds no charge to {ledger.dataset} for its noise",
            "Check ledger.path and dataset.id.",
        )


def check_plan(release: CheckedFiles, digest: str, approved: str) -> None:
    """Fail unless the digest of a release's plan is the approved one."""
    if approved.lower() != digest:
        raise failure(release, f"its plan has the digest {digest}", "Check plan.digest.")


def check_fit_to_publish(release: Release, ledger: Ledger | None) -> None:
    """Fail unless the release is private, and all that it shows was paid for: by the ledger, or else its seal."""
    if not release.plan.private:
        fault = f"it is NOT PRIVATE, as {'; '.join(release.plan.not_private)}"
        raise failure(release, fault, "Make a new release with profile=production.")
    if ledger is None and read_document(release.folder, SEAL)["ledger"] is None:
        raise failure(release, "its noise was not charged to a ledger", "If it has been entered in one, name that.")
    for earlier in builds_on(release):
        if ledger:
            history = ledger.history()
            is_paid = history.has_paid(history.identified(earlier, release.folder.uri))
        else:
            is_paid = earlier.paid is not False  # the first seals do not say, and the caller warns of that
        if not is_paid:
            raise failure(
                release,
                f"it shows the counts of a release of {earlier.product} that was not charged",
                "Enter that one with `das ledger ledger.enter=RELEASE`, and name the ledger here.",
            )


def failure(release: CheckedFiles, fault: str, remedy: str) -> DasError:
    """Make the error for a release that fails one check."""
    return DasError(f"{release.folder.uri} fails verification: {fault}. Do not publish it. {remedy}")
