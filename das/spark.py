"""Starting Spark quietly, and running a function over shards. Local mode and a cluster take the same path."""

import atexit
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from threadpoolctl import threadpool_limits

from das import progress
from das.errors import BadInput, DasError
from das.interruption import interruption_deferred

if TYPE_CHECKING:
    from pyspark import RDD, SparkContext

Item = TypeVar("Item")
Piece = TypeVar("Piece")
Result = TypeVar("Result")

_INSTALL_JAVA = (
    "Spark needs Java 17 or 21. Install it (Debian and Ubuntu: `sudo apt-get install openjdk-17-jre-headless`; "
    "macOS: `brew install openjdk@17`), and set JAVA_HOME if it is not the `java` on your PATH."
)
_SMALL_JVM = "-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Xmn64m"  # it only schedules tasks and passes bytes
_STOPPING_SECONDS = 30
_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


@dataclass(frozen=True)
class Cluster:
    """Where Spark runs. Under spark-submit, or in a program that already has a session, that one is used."""

    master: str = "local[*]"
    driver_memory: str = "3g"

    @property
    def context(self) -> "SparkContext":
        from pyspark import SparkContext

        if SparkContext._active_spark_context is None:
            with progress.stage("Starting Spark"), interruption_deferred():
                self._start()
        return SparkContext.getOrCreate()

    @property
    def is_running(self) -> bool:
        """Whether Spark has started already, so that using it costs no wait."""
        pyspark = sys.modules.get("pyspark")
        return pyspark is not None and pyspark.SparkContext._active_spark_context is not None

    def map(
        self, title: str, task: Callable[[Item], Result], items: Sequence[Item], on_driver: bool = False
    ) -> list[Result]:
        """`task` of each item, in order. A task may run more than once, so it must be safe to repeat."""
        if on_driver:
            with progress.stage(title), threadpool_limits(1):
                return [task(item) for item in items]
        return self._collect(title, self._spread(items).map(partial(_attempt, task)))

    def regroup(
        self,
        title: str,
        emit: Callable[[Item], Iterable[tuple[int, Piece]]],
        items: Sequence[Item],
        gather: Callable[[int, Iterable[Piece]], Result],
        keys: int,
    ) -> list[Result]:
        """`gather` of each key's pieces, from all that the items `emit`. Neither comes in any set order."""
        groups = (
            self._spread(items).flatMap(partial(_emitted, emit)).groupByKey(self._tasks(keys), lambda key: key or 0)
        )
        return self._collect(title, groups.map(partial(_gathered, gather)))

    def _tasks(self, items: int) -> int:
        """Few enough that Spark's cost for each is small, and enough to keep every core busy to the end."""
        return max(1, min(items, max(16 * self.context.defaultParallelism, items // 8)))

    def _spread(self, items: Sequence[Item]) -> "RDD[Item]":
        return self.context.parallelize(items, self._tasks(len(items)))

    def _collect(self, title: str, work: "RDD[Result | DasError]") -> list[Result]:
        from py4j.protocol import Py4JJavaError

        tracker = self.context.statusTracker()

        def fraction_done() -> float | None:
            jobs = filter(None, map(tracker.getJobInfo, tracker.getActiveJobsIds()))
            stages = [info for job in jobs for info in map(tracker.getStageInfo, job.stageIds) if info]
            return sum(s.numCompletedTasks / s.numTasks for s in stages) / len(stages) if stages else None

        with progress.stage(title, fraction_done), self._cancelled_if_interrupted():
            try:
                results = work.collect()
            except Py4JJavaError as error:
                raise DasError(
                    f"{title} failed: {_cause(str(error))}. Finished work is kept: remove the cause, then repeat the "
                    "same command."
                ) from None
            for result in results:
                if isinstance(result, DasError):
                    raise result
        return [result for result in results if not isinstance(result, DasError)]

    @contextmanager
    def _cancelled_if_interrupted(self) -> Iterator[None]:
        """On Ctrl-C, cancel the block's job, and wait for its tasks before the interruption is raised.

        Otherwise a task could write true counts after they are cleared. Another thread does the cancelling, since
        this one is in the middle of a call to the JVM.
        """
        has_ended = threading.Event()

        def watch() -> None:
            while not has_ended.wait(0.1):
                if is_interrupted.is_set():
                    self._stop_tasks()

        with interruption_deferred() as is_interrupted:
            watcher = threading.Thread(target=watch, daemon=True)
            watcher.start()
            try:
                yield
            finally:
                has_ended.set()
                watcher.join()

    def _stop_tasks(self) -> None:
        """Cancel what is running, and wait for it to end."""
        from py4j.protocol import Py4JError

        deadline = time.monotonic() + _STOPPING_SECONDS
        with suppress(Py4JError, OSError):  # the JVM may have been told to end too
            self.context.cancelAllJobs()
            tracker = self.context._jsc.sc().statusTracker()
            while time.monotonic() < deadline and any(each.numRunningTasks() for each in tracker.getExecutorInfos()):
                time.sleep(0.1)

    def _start(self) -> None:
        from pyspark import SparkConf, SparkContext
        from pyspark.java_gateway import launch_gateway

        settings = {
            "spark.app.name": "das",
            "spark.log.level": "OFF",
            "spark.python.daemon.module": "das.daemon",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            **{f"spark.executorEnv.{name}": "1" for name in _ONE_THREAD},
        }
        if "PYSPARK_GATEWAY_PORT" in os.environ:  # spark-submit has started the JVM and chosen the master
            SparkContext._ensure_initialized()
            conf = SparkConf()
            for key, value in settings.items():
                conf.setIfMissing(key, value)
            if conf.get("spark.master", "").startswith("local"):
                os.environ["PYSPARK_PYTHON"] = sys.executable
            SparkContext(conf=conf)
            return
        check_java()
        # Shuffle files hold confidential rows, and only this user can enter a folder from mkdtemp.
        scratch = tempfile.mkdtemp(prefix="das-spark-")
        atexit.register(shutil.rmtree, scratch, ignore_errors=True)
        settings |= {
            "spark.master": re.sub(r"^local\[([\d*]+)\]$", r"local[\1,4]", self.master),  # 4 tries, as on a cluster
            "spark.driver.memory": self.driver_memory,
            "spark.driver.extraJavaOptions": f"{_SMALL_JVM} -XX:ErrorFile={scratch}/crash.log",
            "spark.local.dir": scratch,
            "spark.sql.warehouse.dir": f"{scratch}/warehouse",
        }
        if self.master.startswith("local"):
            settings |= {"spark.driver.bindAddress": "127.0.0.1", "spark.driver.host": "127.0.0.1"}
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
            os.environ["PYSPARK_PYTHON"] = sys.executable
        conf = SparkConf(loadDefaults=False).setAll(list(settings.items()))
        log = Path(scratch, "spark.log")
        try:
            with log.open("wb") as stream:
                gateway = SparkContext._gateway or launch_gateway(conf, {"stdout": stream, "stderr": stream})
            context = SparkContext(conf=conf, gateway=gateway)
        except Exception as error:
            cause = " ".join((log.read_text()[-400:] + str(error)[:400]).split())
            raise BadInput(f"Spark did not start: {cause}. Check spark.master and spark.driver_memory.") from None
        _silence_the_jvms_end(context)


def _silence_the_jvms_end(context: "SparkContext") -> None:
    """Print no tracebacks if the JVM ends first, as when a terminal closes. A call that fails still raises."""
    context._accumulatorServer.handle_error = lambda *_: None  # type: ignore[method-assign]  # we use no accumulators
    logging.getLogger().addFilter(lambda record: Path(record.pathname).parent.name != "py4j")


def check_java() -> None:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(os.path.join(home, "bin", "java") if home else "java")
    said = subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    version = re.search(r'version "(\d+)', said)
    if not version or not 17 <= int(version[1]) <= 23:
        raise BadInput(f"{f'Java {version[1]}' if version else 'No Java'} was found. {_INSTALL_JAVA}")


def _attempt(task: Callable[[Item], Result], item: Item) -> Result | DasError:
    """An expected failure would only fail again, so it travels back as a result and is not retried."""
    try:
        return task(item)
    except DasError as error:
        return error


def _emitted(
    emit: Callable[[Item], Iterable[tuple[int, Piece]]], item: Item
) -> Iterator[tuple[int | None, Piece | DasError]]:
    try:
        yield from emit(item)
    except DasError as error:
        yield None, error


def _gathered(
    gather: Callable[[int, Iterable[Piece]], Result], group: tuple[int | None, Iterable[Any]]
) -> Result | DasError:
    key, pieces = group
    return next(iter(pieces)) if key is None else _attempt(partial(gather, key), pieces)


def _cause(java_error: str) -> str:
    raised = re.findall(r"^\w[\w.]*(?:Error|Exception): .*", java_error, re.MULTILINE)
    return raised[-1][:400] if raised else java_error.splitlines()[0]


if __name__ == "__main__":
    try:
        check_java()
    except BadInput as missing:
        sys.exit(str(missing))
