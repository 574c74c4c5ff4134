"""A few lines on what a release, or sealed measurements, spent and wrote, and on what a run will take."""

from typing import Any

from das.model.accounting import product_headline
from das.model.neighbours import cap_note
from das.model.plan import Plan
from das.public.planning.needs import Needs
from das.public.release.certificate import account_text, empty_groups_text, repair_text
from das.public.release.method import BY_QUERY


def summary(uri: str, plan: Plan, document: dict[str, Any]) -> str:
    """Sum up a release from its manifest, or measurements from their seal."""
    product = plan.product
    is_release = "estimator" in document
    if is_release and product.groups:
        title, folders = "Release", ["nmf", "tables", "subtotals", "public"]
    elif is_release:
        title, folders = "Release", ["nmf", "mdf", "microdata", "public"]
    else:
        title, folders = "Measurements", ["nmf", "public"]
    shape = f"for {len(product.groups):,} groups" if product.groups else f"on the {plan.spine.name} spine"
    exact = [invariant.split(" (")[0] for invariant in product.invariants()[1:]]
    rows = {
        title: uri,
        "Product": f"{product.name}, {shape}",
        "Spent": product_headline(product),
        "Ledger": account_text(plan, document["ledger"]),
        "Exact": "; ".join(exact) or "the list of areas",
        "Written": ", ".join(f"{folder}/ {_bytes_in(folder, document) / 1e6:,.1f} MB" for folder in folders),
    }
    if product.households:
        rows["Cap"] = cap_note(product)
    if empty_groups := empty_groups_text(plan, document):
        rows["Suppression"] = empty_groups
    if not is_release:
        rows["Next"] = f"das estimate release={uri}"
    elif product.groups is None:
        estimator = document["estimator"]
        if document.get("gls") == BY_QUERY:
            estimator += " (one query at a time)"
        rows["Solved"] = (
            f"{document['families']:,} families by {estimator} with the {document['solver']} solver; "
            f"{document['general_solver_families']:,} went to the general solver"
        )
        if document.get("repaired_records") or document.get("blocks_outside_bounds"):
            rows["Repaired"] = repair_text(plan, document["repaired_records"], document["blocks_outside_bounds"])
    if not plan.private:
        rows["NOT PRIVATE"] = f"{'; '.join(plan.not_private)}. Do not publish it."
    return "\n".join(f"{label:<14}{text}" for label, text in rows.items())


def _bytes_in(folder: str, document: dict[str, Any]) -> int:
    return sum(digest["bytes"] for name, digest in document["files"].items() if name.split("/")[0] == folder)


def needs_text(needs: Needs, *, free_bytes: int | None) -> str:
    """Say what a run is likely to take, and warn if the disk may not hold it."""
    workers = "one worker" if needs.workers == 1 else f"{needs.workers:,} workers"
    text = (
        f"It would take about {_duration(needs.seconds)} on {workers}, and a worker may need "
        f"{_size(needs.worker_bytes)} of memory. The release would be about {_size(needs.release_bytes)}, with "
        f"{_size(needs.scratch_bytes)} more while it runs. These estimates may be out by a factor of two."
    )
    if free_bytes is not None and free_bytes < needs.release_bytes + needs.scratch_bytes:
        text += f"\nWARNING: that disk has only {_size(free_bytes)} free. Make room, or give another output.path."
    return text


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{_two_digits(seconds)} seconds"
    if seconds < 100 * 60:
        return f"{_two_digits(seconds / 60)} minutes"
    return f"{_two_digits(seconds / 3600)} hours"


def _size(size: float) -> str:
    if size < 1e9:
        return f"{_two_digits(max(size / 1e6, 0.1))} MB"
    return f"{_two_digits(size / 1e9)} GB"


def _two_digits(number: float) -> str:
    return f"{float(f'{number:.2g}'):,g}"
