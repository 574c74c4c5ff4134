"""How a command tells what it is doing. Nothing is shown unless the caller gives a `Listener`.

Titles and notices hold public figures only.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

FractionDone = Callable[[], float | None]  # None while it is unknown


class Listener:
    """Is told of stages and notices. This one ignores them all, and the command line's prints them."""

    def notice(self, message: str) -> None:
        """Take something that the user should know, and that does not stop the command."""

    def warning(self, message: str) -> None:
        """Take a notice without which the user may misread a result."""
        self.notice(message)

    def stage(self, title: str, fraction_done: FractionDone) -> AbstractContextManager[None]:
        """Give a context that is entered when a stage begins, and left when it ends."""
        return nullcontext()


_NO_ONE = Listener()
_listener = ContextVar("listener", default=_NO_ONE)


@contextmanager
def reported_to(listener: Listener) -> Iterator[None]:
    """Send the block's stages and notices to this listener."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def silenced() -> AbstractContextManager[None]:
    """Report nothing from the block. This is for a stage that is made of whole runs."""
    return reported_to(_NO_ONE)


def say(message: str) -> None:
    """Give the listener a notice."""
    _listener.get().notice(message)


def warn(message: str) -> None:
    """Give the listener a warning."""
    _listener.get().warning(message)


def stage(title: str, fraction_done: FractionDone = lambda: None) -> AbstractContextManager[None]:
    """Tell the listener when the block begins and ends."""
    return _listener.get().stage(title, fraction_done)
