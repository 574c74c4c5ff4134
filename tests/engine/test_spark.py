"""Spark in local mode."""

import os
import subprocess
import sys

import pyspark
import pytest
from helpers import BIN, ROOT, read, values
from pyspark.sql import SparkSession

from das.engine.spark import Spark

pytestmark = pytest.mark.spark


def test_spark_is_the_version_that_was_asked_for():
    """`make test-oldest-spark` says which."""
    assert pyspark.__version__.startswith(os.environ.get("DAS_TEST_SPARK", "4."))


def test_the_jvms_end_prints_no_traceback():
    """A closed terminal ends the JVM too, at some moment of the driver's clean-up."""
    program = """
import time
from das.engine.spark import Spark
Spark().map("Working", abs, [1, 2])
jvm = Spark().context._gateway.proc
jvm.kill()
jvm.wait()
time.sleep(1)  # for PySpark's threads to notice
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr


def test_spark_reads_the_measurements_unaided(release):
    rows = (
        SparkSession(Spark().context)
        .read.parquet(str(release / "nmf"))
        .where("geolevel = 'state' and query = 'cenrace'")
    )
    ours = read(release, "nmf/geolevel=state").query("query == 'cenrace'")
    assert {row.geocode: row.value for row in rows.collect()} == dict(zip(ours.geocode, map(list, ours.value)))


@pytest.mark.long
def test_spark_submit_on_one_core_with_small_tasks_gives_the_same_values(nation, release, tmp_path):
    job = [ROOT / "jobs/run.py", f"input.path={nation}", "output.path=out", "noise.test_seed=1"]
    done = subprocess.run(
        [BIN / "spark-submit", "--master", "local[1]", *job, "spark.blocks_per_task=150"],
        env=os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert len(list((tmp_path / "out/microdata").iterdir())) > len(list((release / "microdata").iterdir()))
    assert values(tmp_path / "out", "nmf") == values(release, "nmf")
    assert values(tmp_path / "out", "mdf") == values(release, "mdf")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
