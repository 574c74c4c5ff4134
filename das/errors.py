"""Expected failures. Each message gives the cause and the remedy, and never a value from confidential input."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Self


class DasError(Exception):
    """A failure that the user can act on."""

    exit_status = 1
    release: str | None = None  # where a run may be unfinished. Its status is then added to the message.
    work: str | None = None

    def about_run(self, release: str, work: str | None = None) -> Self:
        """Note that this may come of an unfinished run to `release`, with this work folder if it is known."""
        self.release, self.work = release, work
        return self


class BadInput(DasError):
    """Bad configuration or input, found before any noise is drawn."""

    exit_status = 2


class LedgerRefusal(DasError):
    """The budget ledger does not allow this noise."""

    exit_status = 3


class DasWarning(UserWarning):
    """Something without which a result of the Python API may be misread."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The remedy for a name that is not among `known`."""
    known = list(known)
    close = get_close_matches(word[:100], [name for name in known[:2000] if len(name) < 200], n=1, cutoff=0.75)
    if close:
        return f"Did you mean {close[0]}?"
    return f"Choose from: {', '.join(known[:40])}{', ...' if len(known) > 40 else ''}."
