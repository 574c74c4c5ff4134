"""`engine=spark`: starting Spark quietly, and running tasks on it. Local mode and a cluster take the same path."""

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
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from das import progress
from das.engine.tasks import (
    TRIES,
    WORKER_ENVIRONMENT,
    Engine,
    Item,
    Piece,
    Result,
    outcome_of,
    results_of,
    stage_failure,
)
from das.errors import BadInput, DasError
from das.interruption import interruption_deferred

if TYPE_CHECKING:
    from pyspark import RDD, SparkContext


_INSTALL_JAVA = (
    "Spark needs Java 17 or 21. Install it (Debian and Ubuntu: `sudo apt-get install openjdk-17-jre-headless`; "
    "macOS: `brew install openjdk@17`), and set JAVA_HOME if it is not the `java` on your PATH. Or add engine=local."
)
_SMALL_JVM = "-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Xmn64m"  # it only schedules tasks and passes bytes
_STOPPING_SECONDS = 30


@dataclass(frozen=True)
class Spark(Engine):
    """Runs tasks on Spark. Under spark-submit, or in a program that already has a session, that one is used."""

    master: str = "local[*]"
    driver_memory: str = "3g"

    @property
    def context(self) -> "SparkContext":
        """Spark's context, which is started on first use."""
        from pyspark import SparkContext

        if SparkContext._active_spark_context is None:
            with progress.stage("Starting Spark"), interruption_deferred():
                self._start()
        context = SparkContext.getOrCreate()
        # A notebook's own session runs the first python3 on the PATH, which need not be the one that has das.
        if context.pythonExec == "python3" and re.fullmatch(r"local(\[.*\])?", str(context.master)):
            context.pythonExec = sys.executable
        return context

    @property
    def is_running(self) -> bool:
        """Whether Spark has started already, so that using it costs no wait."""
        return _has_context()

    @property
    def workers(self) -> int:
        """The executors' cores."""
        return self.context.defaultParallelism

    def run_map(self, title: str, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Run the tasks as one Spark job."""
        return self._results(title, self._spread(items).map(partial(outcome_of, task)))

    def run_regroup(
        self,
        title: str,
        emit: Callable[[Item], Iterable[tuple[int, Piece]]],
        items: Sequence[Item],
        gather: Callable[[int, Iterable[Piece]], Result],
        keys: int,
    ) -> list[Result]:
        """Pass the pieces through Spark's shuffle."""
        pieces = self._spread(items).flatMap(partial(_emitted, emit))
        groups = pieces.groupByKey(self._tasks(keys), lambda key: key or 0)
        return self._results(title, groups.map(partial(_gathered, gather)))

    def _tasks(self, items: int) -> int:
        """Few enough that Spark's cost for each is small, and enough to keep every core busy to the end."""
        return max(1, min(items, max(16 * self.workers, items // 8)))

    def _spread(self, items: Sequence[Item]) -> "RDD[Item]":
        return self.context.parallelize(items, self._tasks(len(items)))

    def _results(self, title: str, work: "RDD[Result | DasError]") -> list[Result]:
        from py4j.protocol import Py4JJavaError

        try:
            return results_of(self.collect(title, work))
        except Py4JJavaError as error:
            raise stage_failure(title, _cause(str(error))) from None

    def collect(self, title: str, work: Any) -> list[Any]:
        """Compute an RDD or a DataFrame as a stage. If it fails, every task has stopped before the caller hears."""
        tracker = self.context.statusTracker()

        def fraction_done() -> float | None:
            jobs = filter(None, map(tracker.getJobInfo, tracker.getActiveJobsIds()))
            stages = [info for job in jobs for info in map(tracker.getStageInfo, job.stageIds) if info]
            return sum(s.numCompletedTasks / s.numTasks for s in stages) / len(stages) if stages else None

        with progress.stage(title, fraction_done), self._cancelled_if_interrupted():
            try:
                return work.collect()
            except Exception:
                self._wait_for_tasks()  # Spark reports a job's failure before its other tasks have ended
                raise

    @contextmanager
    def _cancelled_if_interrupted(self) -> Iterator[None]:
        """On Ctrl-C, make the block's job fail, and raise the interruption when the block has ended.

        Another thread does the cancelling, since this one is in the middle of a call to the JVM.
        """
        from py4j.protocol import Py4JError

        has_ended = threading.Event()

        def watch() -> None:
            while not has_ended.wait(0.1):
                if is_interrupted.is_set():
                    with suppress(Py4JError, OSError):  # the JVM may have been told to end too
                        self.context.cancelAllJobs()

        with interruption_deferred() as is_interrupted:
            watcher = threading.Thread(target=watch, daemon=True)
            watcher.start()
            try:
                yield
            finally:
                has_ended.set()
                watcher.join()

    def _wait_for_tasks(self) -> None:
        """Wait until no task is running. Otherwise one could write true counts after they have been cleared."""
        from py4j.protocol import Py4JError

        deadline = time.monotonic() + _STOPPING_SECONDS
        with suppress(Py4JError, OSError):  # the JVM may have been told to end too
            tracker = self.context._jsc.sc().statusTracker()
            while time.monotonic() < deadline and any(each.numRunningTasks() for each in tracker.getExecutorInfos()):
                time.sleep(0.1)

    def _start(self) -> None:
        from pyspark import SparkConf, SparkContext
        from pyspark.java_gateway import launch_gateway

        settings = {
            "spark.app.name": "das",
            "spark.log.level": "OFF",
            "spark.python.daemon.module": "das.engine.daemon",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            **{f"spark.executorEnv.{name}": value for name, value in WORKER_ENVIRONMENT.items()},
        }
        if _is_submitted():  # spark-submit has started the JVM and chosen the master
            SparkContext._ensure_initialized()
            conf = SparkConf()
            for key, value in settings.items():
                conf.setIfMissing(key, value)
            if conf.get("spark.master", "").startswith("local"):
                os.environ["PYSPARK_PYTHON"] = sys.executable
            SparkContext(conf=conf)
            return
        if fault := java_fault():
            raise BadInput(f"{fault}. {_INSTALL_JAVA}")
        # Shuffle files hold confidential rows, and only this user can enter a folder from mkdtemp.
        scratch = tempfile.mkdtemp(prefix="das-spark-")
        atexit.register(shutil.rmtree, scratch, ignore_errors=True)
        settings |= {
            "spark.master": re.sub(r"^local\[([\d*]+)\]$", rf"local[\1,{TRIES}]", self.master),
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
                # In a group of its own, the JVM outlives a closed terminal, and can tell us when its tasks have ended.
                options = {"stdout": stream, "stderr": stream, "process_group": 0}
                gateway = SparkContext._gateway or launch_gateway(conf, options)
            context = SparkContext(conf=conf, gateway=gateway)
        except Exception as error:
            cause = " ".join((log.read_text()[-400:] + str(error)[:400]).split())
            raise BadInput(f"Spark did not start: {cause}. Check spark.master and spark.driver_memory.") from None
        _silence_the_jvms_end(context)


def _silence_the_jvms_end(context: "SparkContext") -> None:
    """Print no tracebacks if the JVM ends first, as at a shutdown. A call that fails still raises."""
    context._accumulatorServer.handle_error = lambda *_: None  # type: ignore[method-assign]  # we use no accumulators
    logging.getLogger().addFilter(lambda record: Path(record.pathname).parent.name != "py4j")


def has_session() -> bool:
    """Whether this program was started by spark-submit, or has started Spark itself."""
    return _is_submitted() or _has_context()


def _is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def _has_context() -> bool:
    pyspark = sys.modules.get("pyspark")  # it is slow to import
    return pyspark is not None and pyspark.SparkContext._active_spark_context is not None


def java_fault() -> str | None:
    """Why Spark cannot start here, or None if there is a Java that it can use."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(os.path.join(home, "bin", "java") if home else "java")
    version = _major_version(java) if java else None
    if version is None:
        return "No Java was found"
    if not 17 <= version <= 23:
        return f"Spark cannot use the Java {version} that was found"
    return None


@cache
def _major_version(java: str) -> int | None:
    said = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    version = re.search(r'version "(\d+)', said)
    return int(version[1]) if version else None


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
    if key is None:  # these are the expected failures of emitting
        return next(iter(pieces))
    return outcome_of(partial(gather, key), pieces)


def _cause(java_error: str) -> str:
    raised = re.findall(r"^\w[\w.]*(?:Error|Exception): .*", java_error, re.MULTILINE)
    return raised[-1] if raised else java_error.splitlines()[0]
