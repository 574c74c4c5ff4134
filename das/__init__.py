"""A disclosure avoidance system for censuses.

`protect` makes a release, `open_release` opens one, and a `Release` gives tables, estimates and maps as pandas and
Matplotlib objects. `das.api` has a function for each command, which takes the command's own `key=value` strings.
"""

import importlib
from typing import TYPE_CHECKING, Any

from das.errors import BadInput, DasError, DasWarning, LedgerRefusal

if TYPE_CHECKING:
    from das.typed import Release, Status, open_release, protect, status

__version__ = "0.1.0"
__all__ = [
    "BadInput",
    "DasError",
    "DasWarning",
    "LedgerRefusal",
    "Release",
    "Status",
    "open_release",
    "protect",
    "status",
]


def __getattr__(name: str) -> Any:
    """Load the typed API on first use. Every command and every worker imports this package, and few need that."""
    if name not in __all__:
        raise AttributeError(f"module 'das' has no attribute {name!r}")
    return getattr(importlib.import_module("das.typed"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
