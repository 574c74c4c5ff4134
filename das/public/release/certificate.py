"""The certificate: what a release spent, what it publishes exactly, and what made it."""

import platform
from collections import Counter
from contextlib import suppress
from functools import cache
from importlib import metadata
from typing import Any

from das import __version__
from das.files.pages import render
from das.model.accounting import statement
from das.model.agreement import agreement_of
from das.model.figures import up
from das.model.plan import Plan
from das.model.worst_case import SpineShape
from das.public.release.method import Method
from das.store.earlier import builds_on
from das.store.release import EMPTY_GROUPS, SEAL, Release, read_document

_LIBRARIES = ("pyspark", "numpy", "scipy", "numba", "pyarrow", "ortools", "clarabel", "cryptography", "dp-accounting")
_installed_version = cache(metadata.version)


def certificate(release: Release, method: Method, tally: Counter[str], spine: SpineShape) -> bytes:
    """Make the certificate's page, for a release whose other files are all written."""
    seal = read_document(release.folder, SEAL)
    versions = {
        "das, measurement": seal["das_version"],
        "sampler": seal["sampler_version"] or "another program's",
        "das, estimation": __version__,
        "Python": platform.python_version(),
    }
    libraries = list(_LIBRARIES)
    if method.solver == "gurobi":
        libraries.append("gurobipy")
    for name in libraries:
        with suppress(metadata.PackageNotFoundError):  # a cluster's own PySpark is not an installed package
            versions[name] = _installed_version(name)
    return render(
        "certificate.html",
        plan=release.plan,
        spend=statement(release.plan, spine, builds_on(release)),
        columns=release.geography_columns(),
        in_spine=release.withheld_in_spine(),
        method=method,
        account=account_text(release.plan, seal["ledger"]),
        may_repair=agreement_of(release.product).repeats_counts,
        repairs=repair_text(release.plan, tally["repaired"], tally["outside"]),
        empty_groups=empty_groups_text(release.plan, seal),
        key_id=seal["key_id"],
        versions=versions,
        files=dict(sorted(release.files.items())),
    )


def account_text(plan: Plan, account: dict[str, Any] | None) -> str:
    """Say what the noise was charged to."""
    if plan.is_imported:
        return "none: the noise was drawn elsewhere, and its variances may differ from this plan's shares"
    if account is None:
        return "none: this release is unaccounted"
    if account["revision"]:
        return f"charged to {account['dataset']}, as revision {account['revision']}"
    return f"charged to {account['dataset']}"


def empty_groups_text(plan: Plan, document: dict[str, Any]) -> str:
    """Say from a seal or a manifest how many empty groups suppression may have let through, if there is any."""
    if not (by_level := document.get(EMPTY_GROUPS)):
        return ""
    listed = ", ".join(f"{level} {up(expected, decimals=1)}" for level, expected in by_level.items())
    besides = ", besides any that the given release shows" if plan.given else ""
    total = up(sum(by_level.values()), decimals=1)
    upper = plan.product.grouping.lowest_upper.name
    return f"at most {total} empty groups are expected to be shown in areas below the {upper} ({listed}){besides}"


def repair_text(plan: Plan, records: int, blocks: int) -> str:
    """Say how many records were repaired, and how many blocks could not be."""
    block = plan.product.hierarchy.levels[-1]
    return f"{records:,} records changed type to fit their {block}'s units; {blocks:,} {block}s still do not fit"
