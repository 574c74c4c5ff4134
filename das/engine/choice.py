"""Which engine a command runs on."""

from dataclasses import dataclass

from das import progress
from das.engine.local import Local, usable_cores
from das.engine.spark import Spark, has_session, java_fault
from das.engine.tasks import Engine

ENGINES = ("spark", "local")


@dataclass(frozen=True)
class EngineChoice:
    """What the user asked for. Whatever is None was left to the default."""

    name: str | None = None
    spark_master: str = "local[*]"
    spark_driver_memory: str = "3g"
    local_workers: int | None = None


def choose_engine(choice: EngineChoice) -> Engine:
    """Give the engine that was named. Otherwise give Spark, unless there is no Java to run it. Nothing starts yet."""
    spark = Spark(choice.spark_master, choice.spark_driver_memory)
    local = Local(choice.local_workers or usable_cores())
    if choice.name == "local":
        return local
    if choice.name == "spark":
        return spark
    return _default(spark, local)


def _default(spark: Spark, local: Local) -> Engine:
    # Someone who names a cluster must not get this machine in its place.
    if has_session() or not spark.master.startswith("local"):
        return spark
    if fault := java_fault():
        progress.say(f"{fault}, so this runs on this machine's cores, as with engine=local.")
        return local
    return spark
