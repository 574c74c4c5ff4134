"""Progress by stage, on standard error. Messages hold public figures only."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_silent = ContextVar("silent", default=False)


@contextmanager
def silenced() -> Iterator[None]:
    """For a stage that is made of whole runs."""
    token = _silent.set(True)
    try:
        yield
    finally:
        _silent.reset(token)


def say(message: str) -> None:
    if not _silent.get():
        print(message, file=sys.stderr, flush=True)


@contextmanager
def stage(title: str, fraction_done: Callable[[], float | None] = lambda: None) -> Iterator[None]:
    if _silent.get():
        yield
        return
    started, ended, live = time.monotonic(), threading.Event(), sys.stderr.isatty()

    def show(note: str, end: str) -> None:
        print(f"  {title:<44}{time.monotonic() - started:7.1f} s  {note:<8}", end=end, file=sys.stderr, flush=True)

    def watch() -> None:
        while not ended.wait(1 if live else 60):
            done = fraction_done()
            show("..." if done is None else f"{done:.0%}", "\r" if live else "\n")

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    outcome = "stopped"
    try:
        yield
        outcome = ""
    finally:
        ended.set()
        watcher.join()
        show(outcome, "\n")
