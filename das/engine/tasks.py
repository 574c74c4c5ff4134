"""What every engine does: run a function over items, or regroup what it emits by key.

A task reads and writes its own files, and returns only digests and small reports. It may run more than once, on any
worker, so it must be safe to repeat.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from das import progress
from das.errors import DasError

Item = TypeVar("Item")
Piece = TypeVar("Piece")
Result = TypeVar("Result")
Guard = Callable[[], AbstractContextManager[None]]

TRIES = 4  # of a task that fails for a reason that may pass, as on a Spark cluster
# The driver gets through this many bytes in less time than it takes to start the workers, or to hand them a stage.
_WORTH_STARTING_WORKERS = 1 << 26
_WORTH_USING_WORKERS = 1 << 22
_READ_FASTER = 16  # how many times faster bytes are just read or copied than worked on
WORKER_ENVIRONMENT = {
    # Each worker has one core, so the libraries must not start threads of their own.
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"),
    # Linux's C library would give each freed array back to the system, and fetch its pages again for the next one.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),  # it may keep arrays of up to this many bytes,
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),  # and this many free bytes at the end of its heap
}

_guard: ContextVar[Guard] = ContextVar("guard", default=nullcontext)


@contextmanager
def guarded_by(guard: Guard) -> Iterator[None]:
    """Run the block inside `guard()`, and every task that the block starts too, on whichever worker."""
    token = _guard.set(guard)
    try:
        with guard():
            yield
    finally:
        _guard.reset(token)


def guarded(task: Callable[[Item], Result]) -> Callable[[Item], Result]:
    """Put the guard of the block that is running on a task, so that it goes wherever the task does."""
    return partial(_guarded, _guard.get(), task)


class Engine(ABC):
    """Runs tasks. The driver is the process that runs the command, and the workers are those that it sends tasks to."""

    @property
    @abstractmethod
    def is_running(self) -> bool:
        """Whether the workers have started already."""

    @property
    @abstractmethod
    def workers(self) -> int:
        """How many tasks can run at once."""

    def get_ready(self) -> None:  # noqa: B027  (most engines have nothing to do)
        """Hear that the workers will surely be needed. A command says so as early as it can, and does not wait."""

    def map(
        self, title: str, task: Callable[[Item], Result], items: Sequence[Item], *, size: int | None = None
    ) -> list[Result]:
        """Give `task` of each item, in order.

        `size` is about how many bytes the tasks handle in all. If that is little, the driver does them itself. Without
        it, they go to the workers.
        """
        task = guarded(task)
        if size is not None and size < (_WORTH_USING_WORKERS if self.is_running else _WORTH_STARTING_WORKERS):
            return IN_PROCESS.run_map(title, task, items)
        return self.run_map(title, task, items)

    def regroup(
        self,
        title: str,
        emit: Callable[[Item], Iterable[tuple[int, Piece]]],
        items: Sequence[Item],
        gather: Callable[[int, Iterable[Piece]], Result],
        keys: int,
    ) -> list[Result]:
        """Give `gather` of each key's pieces, from all that the items `emit`. Neither comes in any set order.

        `keys` is about how many different keys there are.
        """
        guard = _guard.get()
        return self.run_regroup(
            title, partial(_guarded_stream, guard, emit), items, partial(_guarded, guard, gather), keys
        )

    @abstractmethod
    def run_map(self, title: str, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Carry out a `map` on the workers. Only `map` calls this, once it has put the guard on the task."""

    @abstractmethod
    def run_regroup(
        self,
        title: str,
        emit: Callable[[Item], Iterable[tuple[int, Piece]]],
        items: Sequence[Item],
        gather: Callable[[int, Iterable[Piece]], Result],
        keys: int,
    ) -> list[Result]:
        """Carry out a `regroup` on the workers. Only `regroup` calls this, once it has put the guard on the tasks."""


class InProcess(Engine):
    """The driver as its own only worker. It tries each task once, and regroups in memory."""

    is_running = True
    workers = 1

    def run_map(self, title: str, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Run the tasks one after another."""
        results: list[Result] = []
        # With one thread, as in a worker, floating-point sums come out the same wherever a task runs.
        with progress.stage(title, lambda: len(results) / max(len(items), 1)), _one_thread():
            for item in items:
                results.append(task(item))
        return results

    def run_regroup(
        self,
        title: str,
        emit: Callable[[Item], Iterable[tuple[int, Piece]]],
        items: Sequence[Item],
        gather: Callable[[int, Iterable[Piece]], Result],
        keys: int,
    ) -> list[Result]:
        """Hold every piece until all are emitted, and then gather them."""
        groups: dict[int, list[Piece]] = {}
        with progress.stage(title), _one_thread():
            for item in items:
                for key, piece in emit(item):
                    groups.setdefault(key, []).append(piece)
            return [gather(key, pieces) for key, pieces in groups.items()]


IN_PROCESS = InProcess()


def only_read(size: int) -> int:
    """The `size` to give `Engine.map` for tasks that do no more with this many bytes than digest or copy them."""
    return size // _READ_FASTER


def outcome_of(task: Callable[[Item], Result], item: Item) -> Result | DasError:
    """Run a task on a worker. An expected failure would only fail again, so it is returned and not raised."""
    try:
        return task(item)
    except DasError as error:
        return error


def results_of(outcomes: Iterable[Result | DasError]) -> list[Result]:
    """Take the workers' outcomes on the driver, and raise the first expected failure among them."""
    results = []
    for outcome in outcomes:
        if isinstance(outcome, DasError):
            raise outcome
        results.append(outcome)
    return results


def stage_failure(title: str, cause: str) -> DasError:
    """The error for a stage in which some task failed every time that it was tried."""
    return DasError(
        f"{title} failed: {cause[:400]}. Finished work is kept: remove the cause, then repeat the same command."
    )


def _one_thread() -> AbstractContextManager[object]:
    return _thread_pools(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _thread_pools(modules_imported: int) -> ThreadpoolController:
    """Find the libraries' thread pools. That is slow, so it is done again only when more has been imported."""
    return ThreadpoolController()


def _guarded(guard: Guard, task: Callable[..., Result], *arguments: object) -> Result:
    with guard():
        return task(*arguments)


def _guarded_stream(guard: Guard, emit: Callable[[Item], Iterable[Piece]], item: Item) -> Iterator[Piece]:
    with guard():
        yield from emit(item)
