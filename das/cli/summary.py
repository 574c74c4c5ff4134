"""A few lines on what a release, or sealed measurements, spent and wrote."""

from typing import Any

from das.model.accounting import product_headline
from das.model.plan import Plan
from das.public.release.certificate import account_text, repair_text
from das.public.release.method import BY_QUERY


def summary(uri: str, plan: Plan, document: dict[str, Any]) -> str:
    """Sum up a release from its manifest, or measurements from their seal."""
    product = plan.product
    is_release = "estimator" in document
    if is_release:
        title, folders = "Release", ["nmf", "mdf", "microdata", "public"]
    else:
        title, folders = "Measurements", ["nmf", "public"]
    exact = [invariant.split(" (")[0] for invariant in product.invariants()[1:]]
    rows = {
        title: uri,
        "Product": f"{product.name}, on the {plan.spine.name} spine",
        "Spent": product_headline(product),
        "Ledger": account_text(plan, document["ledger"]),
        "Exact": "; ".join(exact) or "the list of areas",
        "Written": ", ".join(f"{folder}/ {_bytes_in(folder, document) / 1e6:,.1f} MB" for folder in folders),
    }
    if is_release:
        estimator = document["estimator"]
        if document.get("gls") == BY_QUERY:
            estimator += " (one query at a time)"
        rows["Solved"] = (
            f"{document['families']:,} families by {estimator} with the {document['solver']} solver; "
            f"{document['general_solver_families']:,} went to the general solver"
        )
        if document.get("repaired_records") or document.get("blocks_outside_bounds"):
            rows["Repaired"] = repair_text(plan, document["repaired_records"], document["blocks_outside_bounds"])
    else:
        rows["Next"] = f"das estimate release={uri}"
    if not plan.private:
        rows["NOT PRIVATE"] = f"{'; '.join(plan.not_private)}. Do not publish it."
    return "\n".join(f"{label:<14}{text}" for label, text in rows.items())


def _bytes_in(folder: str, document: dict[str, Any]) -> int:
    return sum(digest["bytes"] for name, digest in document["files"].items() if name.split("/")[0] == folder)
