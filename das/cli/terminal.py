"""Progress by stage, on standard error."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from das.progress import FractionDone, Listener


class Terminal(Listener):
    """Prints notices, and a line for each stage. On a screen that is kept up to date, and a log gets two."""

    def notice(self, message: str) -> None:
        """Print the notice."""
        print(message, file=sys.stderr, flush=True)

    @contextmanager
    def stage(self, title: str, fraction_done: FractionDone) -> Iterator[None]:
        """Show the stage's progress while it lasts, and then its time."""
        started, ended, live = time.monotonic(), threading.Event(), sys.stderr.isatty()

        def show(note: str, end: str) -> None:
            print(f"  {title:<44}{time.monotonic() - started:7.1f} s  {note:<8}", end=end, file=sys.stderr, flush=True)

        def watch() -> None:
            while not ended.wait(1 if live else 60):
                done = fraction_done()
                show("..." if done is None else f"{done:.0%}", "\r" if live else "\n")

        if not live:  # the log of a run that is killed must show how far it got
            print(f"  {title:<44}begun at {time.strftime('%H:%M:%S')}", file=sys.stderr, flush=True)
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
