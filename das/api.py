"""The public Python API: one function for each command, taking the same `key=value` strings.

Each prints what its command prints, and raises `DasError`, or its subclass `BadInput` or `LedgerRefusal`.
"""

from typing import Any

from das.cli import execute
from das.errors import BadInput, DasError, LedgerRefusal

__all__ = [
    "BadInput",
    "DasError",
    "LedgerRefusal",
    "audit",
    "baseline",
    "budget",
    "check",
    "estimate",
    "evaluate",
    "export",
    "import_",
    "ledger",
    "link",
    "measure",
    "query",
    "replicate",
    "run",
    "sample",
    "scheduled",
    "special_tab",
    "status",
    "strategy",
    "sweep",
    "synth",
    "tabulate",
    "verify",
]


def run(*overrides: str) -> dict[str, Any]:
    """Measure, estimate and verify. Returns the manifest."""
    return execute("run", overrides)


def check(*overrides: str) -> None:
    """Raise whatever `run` would raise before it draws noise."""
    execute("check", overrides)


def measure(*overrides: str) -> dict[str, Any]:
    """Write and seal the noisy measurements. Returns the seal."""
    return execute("measure", overrides)


def estimate(*overrides: str) -> dict[str, Any]:
    """Make a release from sealed measurements. Returns the manifest."""
    return execute("estimate", overrides)


def verify(*overrides: str) -> dict[str, Any]:
    """Raise unless the release is whole and keeps its invariants and budget. Returns the manifest."""
    return execute("verify", overrides)


def status(*overrides: str) -> dict[str, Any]:
    """Look at a run's folders. Returns its state, its charge, what remains of it, and the command that goes on."""
    return execute("status", overrides)


def scheduled(*overrides: str) -> list[dict[str, Any]]:
    """Make, in order, each of a schedule's releases that the newest complete delivery lacks. Returns the manifests."""
    return execute("scheduled", overrides)


def query(*overrides: str) -> int:
    """Write unbiased estimates with their standard errors and 90% intervals. Returns the number of rows."""
    return execute("query", overrides)


def replicate(*overrides: str) -> int:
    """Rerun a release on simulated counts, for the margins of `tabulate`. Returns the number of replicates."""
    return execute("replicate", overrides)


def link(*overrides: str) -> dict[str, Any]:
    """Make whole households from published releases. Returns the manifest."""
    return execute("link", overrides)


def sample(*overrides: str) -> dict[str, Any]:
    """Draw a public-use sample from a linked release. Returns how many households, persons and areas it has."""
    return execute("sample", overrides)


def tabulate(*overrides: str) -> list[str]:
    """Write tables as CSV and Parquet. Returns their paths in the output folder, without those endings."""
    return execute("tabulate", overrides)


def export(*overrides: str) -> list[str]:
    """Write releases in one of the Bureau's layouts. Returns the files' names."""
    return execute("export", overrides)


def budget(*overrides: str) -> dict[str, Any]:
    """Work out what a plan spends. Returns its every share, scale and epsilon."""
    return execute("budget", overrides)


def ledger(*overrides: str) -> dict[str, Any]:
    """Set a dataset's cap, or enter a release's loss, if asked. Returns what has been spent, and every entry."""
    return execute("ledger", overrides)


def strategy(*overrides: str) -> dict[str, Any]:
    """Choose queries and shares for a workload. Returns the new product, and each plan's expected errors."""
    return execute("strategy", overrides)


def synth(*overrides: str) -> dict[str, int]:
    """Write a made-up input folder. Returns how many persons, units and areas it has."""
    return execute("synth", overrides)


def import_(*overrides: str) -> list[str]:
    """Turn the field's files into an input folder, or into sealed measurements. Returns what had to be filled in."""
    return execute("import", overrides)


def special_tab(*overrides: str) -> dict[str, Any]:
    """Write one table with fresh noise. Returns its margin of error and, with `check.count`, the verdict."""
    return execute("special-tab", overrides)


def evaluate(*overrides: str) -> dict[str, Any]:
    """Write `report.html` and `metrics.json`. Returns the metrics."""
    return execute("evaluate", overrides)


def baseline(*overrides: str) -> dict[str, Any]:
    """Write an older method's microdata, for comparison only. Returns its `baseline.json`."""
    return execute("baseline", overrides)


def sweep(*overrides: str) -> dict[str, Any]:
    """Write the privacy-accuracy frontier. Returns its curves, and each one's smallest budget for the target."""
    return execute("sweep", overrides)


def audit(*overrides: str) -> dict[str, Any]:
    """Attack a release, and test the noise. Returns each test's figures, or raises if the real noise leaks too much."""
    return execute("audit", overrides)
