"""This machine's worker processes: the standard library's pool, made to end with the driver however that ends."""

import atexit
import gc
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any

from das.engine.tasks import ONE_THREAD
from das.interruption import interruption_deferred


class Pool:
    """Worker processes, and a scratch folder that only this user can enter.

    Each worker holds one end of a pipe, the lifeline, and nothing is ever sent down it. When the driver closes its end
    or dies, every worker deletes the scratch folder and exits, so none goes on writing true counts.
    """

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self.scratch = tempfile.mkdtemp(prefix="das-local-")
        self._workers_end, self._drivers_end = multiprocessing.Pipe(duplex=False)
        self._executor = self._new_executor()
        atexit.register(self.stop)

    def submit(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Future[Any]]:
        """Queue a call for each item. Workers are started as they are needed."""
        with _starting_processes():
            return [self._executor.submit(function, item) for item in items]

    def replace_workers(self) -> None:
        """Start afresh once a worker has died, since the standard pool then gives up. The scratch folder stays."""
        self._executor.shutdown()
        self._executor = self._new_executor()

    def stop(self) -> None:
        """End every worker, in the middle of its task if need be, and wait until all have gone."""
        with interruption_deferred():
            self._drivers_end.close()
            self._executor.shutdown()
            shutil.rmtree(self.scratch, ignore_errors=True)

    def _new_executor(self) -> ProcessPoolExecutor:
        # A forked worker would inherit the driver's locks and its connections to S3.
        context = multiprocessing.get_context("spawn")
        with _starting_processes():
            return ProcessPoolExecutor(self.workers, context, _begin_worker, (self._workers_end, self.scratch))


@contextmanager
def _starting_processes() -> Iterator[None]:
    """Set what a new process inherits, and put it all back afterwards."""
    # A terminal signals the workers too. They must leave it to the driver to stop them and to clear up.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGHUP))
    # A spawned process runs the main script again, and a user's script need not be written for that.
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    added = {name: value for name, value in ONE_THREAD.items() if os.environ.get(name) != value}
    replaced = {name: os.environ[name] for name in added if name in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]
        os.environ.update(replaced)
        sys.modules["__main__"] = main
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _begin_worker(lifeline: Connection, scratch: str) -> None:
    def end_with_the_driver() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=end_with_the_driver, daemon=True).start()
    gc.set_threshold(50_000)  # importing the libraries makes many objects, and no garbage
