"""The certificate: what a release spent, what it publishes exactly, and what made it."""

import platform
from collections import Counter
from contextlib import suppress
from importlib import metadata

from das import __version__
from das.files.pages import render
from das.model.accounting import statement
from das.model.agreement import agreement_of
from das.model.worst_case import SpineShape
from das.public.release.method import Method
from das.public.release.summary import account_text, repair_text
from das.store.earlier import builds_on
from das.store.release import SEAL, Release, read_document

_LIBRARIES = ("pyspark", "numpy", "scipy", "numba", "pyarrow", "ortools", "clarabel", "cryptography")


def certificate(release: Release, method: Method, tally: Counter[str], spine: SpineShape) -> bytes:
    """The page for a release whose other files are all written."""
    seal = read_document(release.folder, SEAL)
    versions = {
        "das, measurement": seal["das_version"],
        "sampler": seal["sampler_version"] or "another program's",
        "das, estimation": __version__,
        "Python": platform.python_version(),
    }
    for name in (*_LIBRARIES, *(["gurobipy"] if method.solver == "gurobi" else [])):
        with suppress(metadata.PackageNotFoundError):  # a cluster's own PySpark is not an installed package
            versions[name] = metadata.version(name)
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
        key_id=seal["key_id"],
        versions=versions,
        files=dict(sorted(release.files.items())),
    )
