"""Spark in local mode. A JVM is slow to start, so most of these tests share one."""

import os
import subprocess
import sys
import traceback
from functools import partial

import pyspark
import pytest
import tasks_to_run as tasks
from helpers import BIN, ROOT, das, read, values, village, write_input
from pyspark.sql import SparkSession

from das import protect
from das.engine.spark import Spark
from das.engine.tasks import TRIES, guarded_by
from das.errors import BadInput, DasError

pytestmark = pytest.mark.spark


@pytest.fixture(scope="module")
def spark():
    engine = Spark("local[2]")
    engine.context.addPyFile(tasks.__file__)
    return engine


def test_spark_is_the_version_that_was_asked_for():
    """`make test-oldest-spark` says which."""
    assert pyspark.__version__.startswith(os.environ.get("DAS_TEST_SPARK", "4."))


def test_both_engines_make_the_same_release(spark, nation, release, tmp_path):
    for engine in ("spark", "local"):
        assert das("run", input=nation, output=tmp_path / engine, noise_test_seed=1, engine=engine) == 0
    for kind in ("nmf", "mdf"):
        assert values(tmp_path / "spark", kind) == values(tmp_path / "local", kind) == values(release, kind)


def test_spark_tables_give_the_folders_release_and_are_read_once_on_the_executors(spark, tmp_path, monkeypatch):
    source = write_input(tmp_path / "in", village())
    expected = protect(input=source, output=tmp_path / "expected", test_seed=1)
    session = SparkSession(spark.context)
    tables = {name: session.read.parquet(f"{source}/{name}.parquet") for name in village()}
    counting = partial(tasks.note_rows, tmp_path / "rows")
    tables["persons"] = tables["persons"].repartition(3).mapInArrow(counting, tables["persons"].schema)
    frame, collected = type(tables["persons"]), []
    collect = frame.collect
    monkeypatch.setattr(frame, "collect", lambda self: collected.append(self.columns) or collect(self))
    for method in ("toPandas", "toLocalIterator"):
        monkeypatch.setattr(frame, method, None)
    found = protect(**tables, output=tmp_path / "out", test_seed=1)
    for kind in ("nmf", "mdf"):
        assert values(found.path, kind) == values(expected.path, kind)
    assert (tmp_path / "rows").stat().st_size == len(village()["persons"])
    assert collected == [["name"]] * 3
    assert not (tmp_path / "out.work").exists()


def test_a_users_own_local_session_runs_the_python_that_has_das(spark, tmp_path, monkeypatch):
    source, session = write_input(tmp_path / "in", village()), SparkSession(spark.context)
    tables = village() | {"persons": session.read.parquet(f"{source}/persons.parquet")}
    monkeypatch.setattr(session.sparkContext, "pythonExec", "python3")  # as with no PYSPARK_PYTHON
    assert protect(**tables, output=tmp_path / "out").table()["count"].tolist() == [len(village()["persons"])]
    assert session.sparkContext.pythonExec == sys.executable


@pytest.mark.filterwarnings("ignore:This release is NOT PRIVATE")
def test_a_spark_table_that_fails_shows_no_value_and_one_from_marked_files_is_not_private(spark, tmp_path):
    source, session = write_input(tmp_path / "in", village()), SparkSession(spark.context)
    others = {"units": source / "units.parquet", "geography": source / "geography.parquet"}
    persons = session.read.parquet(f"{source}/persons.parquet")
    with pytest.raises(OSError, match="its text may quote the data") as failure:
        protect(persons=persons.selectExpr("*", "raise_error('SECRET') AS COUNT"), **others, output=tmp_path / "no")
    assert "SECRET" not in "".join(traceback.format_exception(failure.value)).replace("raise_error('SECRET')", "")
    assert not list(tmp_path.glob("no.work/counts/**/*.parquet"))
    seeded = protect(input=source, output=tmp_path / "seeded", test_seed=1)
    assert not protect(
        persons=session.read.parquet(f"{seeded.path}/microdata"), **others, output=tmp_path / "again"
    ).is_private


def test_a_task_that_fails_is_tried_again_unless_that_was_expected(spark, tmp_path):
    assert spark.map("Trying", partial(tasks.fail_at_first, tmp_path, TRIES - 1), [1, 2]) == [1, 2]
    with pytest.raises(DasError, match="Trying failed: RuntimeError: not yet"):
        spark.map("Trying", partial(tasks.fail_at_first, tmp_path, TRIES), [3])
    with pytest.raises(BadInput, match="4 is refused"):
        spark.map("Refusing", partial(tasks.refuse, tmp_path), [4])
    assert (tmp_path / "4").read_text() == "x"


def test_regrouping_gathers_each_piece_once_whatever_fails(spark, tmp_path):
    emit, gather = partial(tasks.emit_digits, tmp_path), partial(tasks.gather_or_die, tmp_path)
    found = spark.regroup("Regrouping", emit, [12, 23, 31, 11], gather, 3)
    assert sorted(found) == [(1, [11, 11, 12, 31]), (2, [12, 23]), (3, [23, 31])]


def test_a_guard_reaches_the_executors(spark, tmp_path):
    with pytest.raises(BadInput, match="masked"), guarded_by(tasks.masking):
        spark.map("Guarded", partial(tasks.fail_at_first, tmp_path, TRIES), [1])
    with pytest.raises(BadInput, match="masked"), guarded_by(tasks.masking):
        spark.regroup("Guarded", partial(tasks.emit_digits, tmp_path), [22], partial(tasks.gather_or_die, tmp_path), 1)


def test_spark_reads_the_measurements_unaided(spark, release):
    rows = (
        SparkSession(spark.context).read.parquet(str(release / "nmf")).where("geolevel = 'state' and query = 'cenrace'")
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


REFUSED_THEN_KILLED = """
import time
from das.cli import main
from das.engine.spark import Spark
print("status", main(["check", "input.path=in", "output.path=out", "engine=spark"]))
assert Spark().is_running
jvm = Spark().context._gateway.proc
jvm.kill()
jvm.wait()
time.sleep(1)  # for PySpark's threads to notice
"""


def test_neither_a_refusal_nor_the_jvms_end_prints_a_value_or_a_traceback(tmp_path):
    """In a process of its own, so that all that the JVM and the workers print is seen too.

    A shutdown ends the JVM, at some moment of the driver's clean-up.
    """
    tables = village()
    tables["persons"].loc[0, "CENRACE"] = "Wombat"
    write_input(tmp_path / "in", tables)
    command = [sys.executable, "-c", REFUSED_THEN_KILLED]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert "status 2" in done.stdout and str(tmp_path / "out.work/diagnostics") in done.stderr
    assert "Wombat" not in done.stdout + done.stderr
    assert "Wombat" in (tmp_path / "out.work/diagnostics/rows.csv").read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out.work"]
