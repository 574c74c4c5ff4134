"""`engine=local`: the same tasks as on Spark, on this machine's cores, with no Java."""

import os
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from das import progress
from das.engine.pool import Pool, start_early
from das.engine.tasks import TRIES, Engine, Item, Piece, Result, outcome_of, results_of, stage_failure

Place = tuple[str, int]  # where a piece waits to be gathered: a file in the scratch folder, and a byte in it

_pools: dict[int, Pool] = {}  # by size. Workers outlast a command, so that a notebook starts them once.


def usable_cores() -> int:
    """How many cores this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@dataclass(frozen=True)
class Local(Engine):
    """Runs tasks in a pool of processes. As on Spark, one that fails or whose worker dies is tried again."""

    processes: int = field(default_factory=usable_cores)

    @property
    def is_running(self) -> bool:
        """Whether the pool has started already."""
        return self.processes in _pools

    @property
    def workers(self) -> int:
        """The size of the pool."""
        return self.processes

    def get_ready(self) -> None:
        """Have the workers' libraries loaded on another core, while the driver loads its own."""
        start_early()

    def run_map(self, title: str, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Send each item to the next free worker."""
        with self._stage(title, phases=1) as stage:
            return stage.run(task, items)

    def run_regroup(
        self,
        title: str,
        emit: Callable[[Item], Iterable[tuple[int, Piece]]],
        items: Sequence[Item],
        gather: Callable[[int, Iterable[Piece]], Result],
        keys: int,
    ) -> list[Result]:
        """Pass the pieces through files, since a nation's do not fit in memory."""
        with self._stage(title, phases=2) as stage:
            places: dict[int, list[Place]] = {}
            for spilled in stage.run(partial(_spill, emit, stage.folder), items):
                for key, place in spilled:
                    places.setdefault(key, []).append(place)
            return stage.run(partial(_gather_spilled, gather), list(places.items()))

    @contextmanager
    def _stage(self, title: str, phases: int) -> Iterator["_Stage"]:
        """If the block fails or is interrupted, every task has stopped before the caller hears of it."""
        if not self.is_running:
            _pools[self.processes] = Pool(self.processes)
        pool = _pools[self.processes]
        with tempfile.TemporaryDirectory(dir=pool.scratch, ignore_cleanup_errors=True) as folder:
            stage = _Stage(title, pool, folder)
            try:
                with progress.stage(title, lambda: stage.phases_done / phases):
                    yield stage
            except BaseException:
                if not stage.is_idle:
                    _pools.pop(self.processes).stop()
                raise


@dataclass
class _Stage:
    title: str
    pool: Pool
    folder: str  # may hold confidential rows, and is deleted when the stage ends
    phases_done: float = 0
    is_idle: bool = True

    def run(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Run one phase to its end. The task can be large, so it reaches the workers once, as a file."""
        with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as file:
            pickle.dump(task, file, pickle.HIGHEST_PROTOCOL)
        outcomes: dict[int, Any] = {}
        self.is_idle = False
        deaths = 0  # of workers, since a task last finished
        while len(outcomes) < len(items):
            finished = len(outcomes)
            try:
                self._fill(outcomes, partial(_work, file.name), items)
            except BrokenProcessPool:
                deaths = 1 if len(outcomes) > finished else deaths + 1
                if deaths == TRIES:
                    cause = f"a worker was killed {TRIES} times. If memory ran out, give fewer local.workers"
                    raise stage_failure(self.title, cause) from None
                self.pool.replace_workers()
        self.is_idle = True
        return results_of(outcomes[number] for number in range(len(items)))

    def _fill(self, outcomes: dict[int, Any], work: Callable[[Item], Any], items: Sequence[Item]) -> None:
        """Get the outcome of each item that has none yet."""
        waiting = [number for number in range(len(items)) if number not in outcomes]
        futures: dict[Future[Any], int] = dict(zip(self.pool.submit(work, (items[n] for n in waiting)), waiting))
        for future in as_completed(futures):
            error = future.exception()
            if isinstance(error, BrokenProcessPool):
                raise error
            if error is not None:
                raise stage_failure(self.title, f"{type(error).__name__}: {error}")
            outcomes[futures[future]] = future.result()
            self.phases_done += 1 / len(items)


def _work(task_file: str, item: Any) -> Any:
    """What a worker does with one item."""
    task = _task_in(task_file)
    for _ in range(TRIES - 1):
        with suppress(Exception):
            return outcome_of(task, item)
    return outcome_of(task, item)


@lru_cache(maxsize=1)
def _task_in(file: str) -> Callable[[Any], Any]:
    return pickle.loads(Path(file).read_bytes())


def _spill(emit: Callable[[Item], Iterable[tuple[int, Piece]]], folder: str, item: Item) -> list[tuple[int, Place]]:
    """Write an item's pieces to a new file, so that those of a try that failed are never gathered."""
    places = []
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        for key, piece in emit(item):
            places.append((key, (file.name, file.tell())))
            pickle.dump(piece, file, pickle.HIGHEST_PROTOCOL)
    return places


def _gather_spilled(gather: Callable[[int, Iterable[Piece]], Result], group: tuple[int, list[Place]]) -> Result:
    key, places = group
    return gather(key, map(_piece_at, places))


def _piece_at(place: Place) -> Any:
    name, start = place
    with open(name, "rb") as file:
        file.seek(start)
        return pickle.load(file)
