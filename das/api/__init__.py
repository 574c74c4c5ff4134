"""The public Python API: one function for each command, taking the same `key=value` strings.

Each prints what its command prints, and raises `DasError`, or its subclass `BadInput` or `LedgerRefusal`.
"""

from functools import wraps
from typing import Any

from das.api.auditing import audit
from das.api.comparing import baseline, evaluate
from das.api.inputs import import_, synth
from das.api.planning import budget, ledger, strategy
from das.api.publishing import export, query, tabulate
from das.api.releasing import check, estimate, measure, run, scheduled, verify
from das.api.special import special_tab
from das.api.sweeping import sweep
from das.errors import BadInput, DasError, LedgerRefusal
from das.progress import reported_to
from das.terminal import Terminal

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


def _printing(command: Any) -> Any:
    @wraps(command)
    def printing(*overrides: str) -> Any:
        with reported_to(Terminal()):
            return command(*overrides)

    return printing


globals().update({name: _printing(globals()[name]) for name in __all__ if name.islower()})
