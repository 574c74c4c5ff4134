"""The public Python API: one function for each command, taking the same `key=value` strings.

Each prints what its command prints, and raises `DasError`, or its subclass `BadInput` or `LedgerRefusal`.
"""

from das.api.auditing import audit
from das.api.comparing import baseline, evaluate
from das.api.inputs import import_, synth
from das.api.planning import budget, ledger, strategy
from das.api.publishing import export, query, tabulate
from das.api.releasing import check, estimate, measure, run, scheduled, verify
from das.api.special import special_tab
from das.api.sweeping import sweep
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
    "measure",
    "query",
    "run",
    "scheduled",
    "special_tab",
    "strategy",
    "sweep",
    "synth",
    "tabulate",
    "verify",
]
