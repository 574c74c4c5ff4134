"""A few lines on what was spent and written."""

from typing import Any

from das.model.accounting import product_headline
from das.model.plan import Plan


def account_text(plan: Plan, account: dict[str, Any] | None) -> str:
    if plan.is_imported:
        return "none: the noise was drawn elsewhere, and its variances may differ from this plan's shares"
    if account is None:
        return "none: this release is unaccounted"
    return f"charged to {account['dataset']}" + (f", as revision {account['revision']}" if account["revision"] else "")


def repair_text(plan: Plan, records: int, blocks: int) -> str:
    block = plan.product.hierarchy.levels[-1]
    return f"{records:,} records changed type to fit their {block}'s units; {blocks:,} {block}s still do not fit"


def summary(uri: str, plan: Plan, document: dict[str, Any]) -> str:
    """`document` is a manifest or a seal."""
    product, is_release = plan.product, "estimator" in document
    sizes = dict.fromkeys(("nmf", "mdf", "microdata", "public") if is_release else ("nmf", "public"), 0)
    for name, found in document["files"].items():
        if name.split("/")[0] in sizes:
            sizes[name.split("/")[0]] += found["bytes"]
    rows = {
        "Release" if is_release else "Measurements": uri,
        "Product": f"{product.name}, on the {plan.spine.name} spine",
        "Spent": product_headline(product),
        "Ledger": account_text(plan, document["ledger"]),
        "Exact": "; ".join(invariant.split(" (")[0] for invariant in product.invariants()[1:]) or "the list of areas",
        "Written": ", ".join(f"{name}/ {size / 1e6:,.1f} MB" for name, size in sizes.items()),
    }
    if is_release:
        rows["Solved"] = (
            f"{document['families']:,} families by {document['estimator']} with the {document['solver']} solver; "
            f"{document['general_solver_families']:,} went to the general solver"
        )
        if document.get("repaired_records") or document.get("blocks_outside_bounds"):
            rows["Repaired"] = repair_text(plan, document["repaired_records"], document["blocks_outside_bounds"])
    else:
        rows["Next"] = f"das estimate release={uri}"
    if not plan.private:
        rows["NOT PRIVATE"] = f"{'; '.join(plan.not_private)}. Do not publish it."
    return "\n".join(f"{label:<14}{text}" for label, text in rows.items())
