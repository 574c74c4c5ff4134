"""Ctrl-C, or a stage that fails, leaves no true counts behind."""

import json
import os
import signal
import subprocess
import time
from functools import partial
from unittest.mock import Mock

import pytest
from crashes import PATH_WITH_FAULTS
from helpers import BIN
from processes import ended_with_its_children, wait_for

from das.confidential.measure import special

TABLE = {"geolevel": "town", "budget_rho": 1}


@pytest.mark.parametrize(
    ("command", "step"),
    [
        ("check", "das.confidential.measure.counting.write_public"),
        ("check", "das.confidential.measure.run.check_families"),
        ("check", "das.confidential.measure.run.spine_shape"),
        ("run", "das.confidential.measure.run.bind"),
        ("special-tab", "das.confidential.measure.counting.write_public"),
        ("special-tab", "das.confidential.measure.special.parquet_bytes"),
        ("special-tab", "das.confidential.measure.special.bind"),
    ],
)
def test_before_a_key_is_made(tiny, monkeypatch, command, step):
    monkeypatch.setattr(step, Mock(side_effect=KeyboardInterrupt))
    keys = TABLE | {"output": tiny.folder / "t.csv", "work": tiny.work} if command == "special-tab" else {}
    assert tiny.das(command, **keys) == 1
    assert tiny.is_untouched() and not tiny.work.exists()


def test_a_special_tabulation_that_has_its_key_is_finished_first(tiny, monkeypatch):
    real = special.pay

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        real(*arguments)

    monkeypatch.setattr(special, "pay", interrupted)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert tiny.das("special-tab", **TABLE, output=tiny.folder / "t.csv", work=tiny.work) == 1
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert len((tiny.folder / "t.csv").read_text().splitlines()) == 6
    assert len(tiny.charges()) == 1 and not tiny.work.exists()


ENGINES = ["local", pytest.param("spark", marks=pytest.mark.spark)]


def check_with_a_straggler(nation, folder, marks, engine, more_rules=(), **options):
    """Start `das check`, with a worker that writes true counts for as long as it lives.

    They are left behind if the driver clears up before that worker has gone.
    """
    keys = f"input.path={nation}", f"output.path={folder}/out", "spark.blocks_per_task=5", f"engine={engine}"
    faults = {"marks": str(marks), "rules": [["/truth/", "write until killed"], *more_rules]}
    return subprocess.Popen(
        [BIN / "das", "check", *keys, "spark.master=local[2]", "local.workers=2"],
        stderr=(marks / "said").open("w"),
        env=os.environ | {"FAULTS": json.dumps(faults), "PYTHONPATH": PATH_WITH_FAULTS},
        start_new_session=True,
        **options,
    )


@pytest.mark.parametrize(
    ("number", "engine"),
    [
        (signal.SIGINT, "local"),
        (signal.SIGHUP, "local"),
        pytest.param(signal.SIGINT, "spark", marks=[pytest.mark.spark, pytest.mark.long]),
        pytest.param(signal.SIGHUP, "spark", marks=[pytest.mark.spark, pytest.mark.long]),
    ],
)
def test_again_and_again_while_tasks_are_writing_counts(nation, tmp_path, tmp_path_factory, number, engine):
    """As a terminal does, this signals the driver's whole group of processes."""
    marks = tmp_path_factory.mktemp("marks")
    heed = partial(signal.signal, number, signal.SIG_DFL)
    process = check_with_a_straggler(nation, tmp_path, marks, engine, preexec_fn=heed)
    wait_for((marks / "fired-0").exists)
    for _ in range(2000):
        if process.poll() is None:
            os.killpg(process.pid, number)
            time.sleep(0.02)
    ended_with_its_children(process)
    said = (marks / "said").read_text()
    assert process.returncode == 1 and "interrupted" in said and "Traceback" not in said
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


@pytest.mark.parametrize("engine", ENGINES)
def test_a_task_fails_for_good_while_another_is_writing_counts(nation, tmp_path, tmp_path_factory, engine):
    marks = tmp_path_factory.mktemp("marks")
    process = check_with_a_straggler(nation, tmp_path, marks, engine, [["/truth/", "fail"]] * 100)
    ended_with_its_children(process)
    assert process.returncode == 1 and "Counting" in (marks / "said").read_text()
    assert list(tmp_path.glob("out.work/counts/**/*.*")) == []
