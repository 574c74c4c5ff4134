"""A user's Spark DataFrame, handed to a function on its own executors. No row of it comes to the driver."""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from das.engine.spark import Spark
from das.engine.tasks import guarded
from das.errors import BadInput

Keep = Callable[[Iterator[pa.RecordBatch]], list[str]]  # writes the rows of a partition, and names the files


def is_spark_table(table: object) -> bool:
    """Say whether this is a Spark DataFrame, without loading PySpark to find out."""
    if type(table).__module__.startswith(("pyspark.sql.connect", "pyspark.pandas")):
        raise BadInput("That is not a DataFrame of a classic Spark session. Give one, or write it as Parquet first.")
    return "pyspark.sql" in sys.modules and isinstance(table, sys.modules["pyspark.sql"].DataFrame)


def keep_on_executors(title: str, table: Any, columns: Sequence[int], keep: Keep) -> list[str]:
    """Compute some columns of a DataFrame once, and `keep` each partition. Names the files of the attempts that count.

    A task that was retried, or run twice to hurry it, may leave other files too.
    """
    engine = Spark()
    python = engine.context.pythonExec  # this also settles which one the tasks below will run
    numbered = table.toDF(*(f"column_{number}" for number in range(len(table.columns))))  # whatever their names hold
    rows = numbered.select(*(f"column_{number}" for number in columns))
    names = rows.mapInArrow(partial(_kept, guarded(keep)), "name string")
    try:
        return sorted(row.name for row in engine.collect(title, names))
    except Exception as error:
        if "No module named 'das'" not in str(error):
            raise
        raise BadInput(
            f"Spark's executors run {python}, which lacks das. Install it there, or set PYSPARK_PYTHON to a Python "
            "that has it before the session starts."
        ) from None


def _kept(keep: Keep, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    yield pa.record_batch({"name": pa.array(keep(batches), pa.string())})
