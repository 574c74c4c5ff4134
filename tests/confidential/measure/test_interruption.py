"""Ctrl-C leaves no true counts behind."""

import os
import signal
import subprocess
import time
from unittest.mock import Mock

import pytest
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


@pytest.mark.parametrize("engine", ["local", pytest.param("spark", marks=pytest.mark.spark)])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_again_and_again_while_tasks_are_writing_counts(nation, tmp_path, number, engine):
    """As a terminal does, this signals the workers and any JVM too. A JVM ignores one signal, and ends at the other."""
    keys = f"input.path={nation}", f"output.path={tmp_path}/out", "spark.blocks_per_task=5", f"engine={engine}"
    errors = tmp_path / "errors.txt"
    process = subprocess.Popen(
        [BIN / "das", "check", *keys],
        stderr=errors.open("w"),
        start_new_session=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    wait_for(lambda: list(tmp_path.glob("out.work/counts/*/truth/*")))
    for _ in range(2000):
        if process.poll() is None:
            os.killpg(process.pid, number)
            time.sleep(0.02)
    ended_with_its_children(process)
    said = errors.read_text()
    assert process.returncode == 1 and "interrupted" in said and "Traceback" not in said
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [errors]
