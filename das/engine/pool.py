"""This machine's worker processes: the standard library's pool, made to end with the driver however that ends."""

import atexit
import fcntl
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
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import Any

from das.engine.tasks import WORKER_ENVIRONMENT
from das.interruption import interruption_deferred

# Workers are never forked from the driver, whose locks and connections they would inherit. On macOS no fork is safe.
_CONTEXT = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
_SCRATCH = "das-local-"


class Pool:
    """Worker processes, and a scratch folder that only this user can enter.

    Each worker holds one end of a pipe, the lifeline, and nothing is ever sent down it. When the driver closes its end
    or dies, every worker deletes the scratch folder and exits, so none goes on writing true counts.
    """

    def __init__(self, workers: int) -> None:
        self.workers = workers
        _delete_abandoned_scratch()
        self.scratch = tempfile.mkdtemp(prefix=_SCRATCH)
        self._in_use = os.open(self.scratch, os.O_RDONLY)
        fcntl.flock(self._in_use, fcntl.LOCK_EX)
        self._workers_end, self._drivers_end = multiprocessing.Pipe(duplex=False)
        self._executor = self._new_executor()
        atexit.register(self.stop)

    def submit(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Future[Any]]:
        """Queue a call for each item. The first call starts the workers."""
        # A worker that was interrupted as it started would be one that `stop` does not know of.
        with interruption_deferred(), _starting_processes():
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
            os.close(self._in_use)
            atexit.unregister(self.stop)

    def _new_executor(self) -> ProcessPoolExecutor:
        start_early()
        with _starting_processes():
            executor = ProcessPoolExecutor(self.workers, _CONTEXT, _begin_worker, (self._workers_end, self.scratch))
        # This starts every worker before any task. One that is started later is not watched at first, and if another
        # dies meanwhile, the pool waits for it for ever. There is no public way to ask for this.
        executor._safe_to_dynamically_spawn_children = False  # type: ignore[attr-defined]
        return executor


def _delete_abandoned_scratch() -> None:
    """Delete what a pool left when all its processes were killed at once. A living pool has its folder locked."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_SCRATCH}*"):
        with suppress(OSError):  # it is another user's, or is in use
            if not any(folder.iterdir()):  # it may be new, and about to be locked
                continue
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder)
            finally:
                os.close(descriptor)


def start_early() -> None:
    """Start the process that workers are forked from, and do not wait for it. It loads the libraries meanwhile."""
    if _CONTEXT.get_start_method() != "forkserver":
        return
    _CONTEXT.set_forkserver_preload(["das.engine.preload"])
    for helper in (resource_tracker, forkserver):  # apart, since starting the first undoes the mask on signals
        with _starting_processes():
            helper.ensure_running()


@contextmanager
def _starting_processes() -> Iterator[None]:
    """Set what a new process inherits, and put it all back afterwards."""
    # A terminal signals the workers too. They must leave it to the driver to stop them and to clear up.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGHUP))
    # A new process runs the main script again, and a user's script need not be written for that.
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    # It must import the driver's own das, and not one that lies in the working directory.
    wanted = WORKER_ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "PYTHONSAFEPATH": "1"}
    replaced = {name: os.environ[name] for name in wanted if name in os.environ}
    os.environ.update(wanted)
    try:
        yield
    finally:
        for name in wanted:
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
