"""The local engine retries, stops and clears up as Spark does."""

import os
import signal
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import psutil
import pytest
import tasks_to_run as tasks
from processes import wait_for

from das import progress
from das.engine import choice, local
from das.engine.choice import _default as real_default
from das.engine.local import Local
from das.engine.pool import Pool
from das.engine.spark import Spark
from das.engine.tasks import TRIES, guarded_by
from das.errors import BadInput, DasError

ENGINE = Local(2)


def test_results_come_in_order():
    assert ENGINE.map("Squaring", tasks.square, range(50)) == [n * n for n in range(50)]
    assert ENGINE.map("Nothing", tasks.square, []) == []


def test_only_small_work_stays_on_the_driver():
    assert ENGINE.map("Small", tasks.process_id, [1], size=1000) == [os.getpid()]
    for size in (None, 10**9):
        assert ENGINE.map("Large", tasks.process_id, [1], size=size) != [os.getpid()]


def test_a_task_that_fails_is_tried_again(tmp_path):
    assert ENGINE.map("Trying", partial(tasks.fail_at_first, tmp_path, TRIES - 1), [1, 2]) == [1, 2]
    with pytest.raises(DasError, match="Trying failed: RuntimeError: not yet"):
        ENGINE.map("Trying", partial(tasks.fail_at_first, tmp_path, TRIES), [3])
    assert ENGINE.map("Afterwards", tasks.square, [3]) == [9]


def test_an_expected_failure_is_not_tried_again(tmp_path):
    with pytest.raises(BadInput, match="1 is refused"):
        ENGINE.map("Refusing", partial(tasks.refuse, tmp_path), [1, 2])
    assert (tmp_path / "1").read_text() == "x"


def test_a_killed_worker_is_replaced(tmp_path):
    assert ENGINE.map("Dying", partial(tasks.die_at_first, tmp_path, 2), range(8)) == list(range(8))
    with pytest.raises(DasError, match="a worker was killed"):
        ENGINE.map("Dying", partial(tasks.die_at_first, tmp_path, 100), range(8))


def test_the_death_of_the_worker_that_started_last_is_noticed(tmp_path):
    if 2 in local._pools:
        local._pools.pop(2).stop()
    assert Local(2).map("Dying", partial(tasks.die_beside_a_straggler, tmp_path), [0, 1]) == [0, 1]
    assert not (tmp_path / "outlasted").exists()


def test_many_workers_may_die_while_the_stage_goes_forward(tmp_path):
    assert Local(1).map("Dying", partial(tasks.die_once_each, tmp_path), range(TRIES + 1)) == list(range(TRIES + 1))


def test_rows_that_a_killed_pool_left_are_deleted_and_a_living_pools_are_not(tmp_path, monkeypatch):
    ENGINE.get_ready()  # or the forks' server would keep its socket in this test's folder
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    living = Pool(1)
    for folder in (Path(living.scratch, "stage"), tmp_path / "das-local-dead/stage"):
        folder.mkdir(parents=True)
    Pool(1).stop()
    assert list(map(str, tmp_path.glob("das-local-*"))) == [living.scratch]
    living.stop()


def test_regrouping_gathers_each_piece_once_whatever_fails(tmp_path):
    emit, gather = partial(tasks.emit_digits, tmp_path), partial(tasks.gather_or_die, tmp_path)
    found = ENGINE.regroup("Regrouping", emit, [12, 23, 31, 11], gather, 3)
    assert sorted(found) == [(1, [11, 11, 12, 31]), (2, [12, 23]), (3, [23, 31])]


def test_a_guard_reaches_the_workers(tmp_path):
    with pytest.raises(BadInput, match="masked"), guarded_by(tasks.masking):
        ENGINE.map("Guarded", partial(tasks.fail_at_first, tmp_path, TRIES), [1])
    with pytest.raises(BadInput, match="masked"), guarded_by(tasks.masking):
        ENGINE.regroup("Guarded", partial(tasks.emit_digits, tmp_path), [22], max, 1)


SCRIPT = """
import sys
from functools import partial
import tasks_to_run as tasks
from das.engine.local import Local
print("started", flush=True)  # with no test of __name__, as in many a user's script
try:
    Local(2).regroup("Writing", partial(tasks.emit_and_write_for_ever, sys.argv[1]), [1, 2, 3], max, 3)
except KeyboardInterrupt:
    import os, psutil
    print("workers left:", sum(psutil.pid_exists(int(name)) for name in os.listdir(sys.argv[1])))
"""


@pytest.mark.parametrize("ending", ["Ctrl-C", "killed"])
def test_no_worker_and_no_row_outlasts_the_driver(tmp_path, ending):
    marks, scratch, script = tmp_path / "marks", tmp_path / "t", tmp_path / "script.py"
    marks.mkdir()
    scratch.mkdir()
    script.write_text(SCRIPT)
    driver = subprocess.Popen(
        [sys.executable, script, marks],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parent), "TMPDIR": str(scratch)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for(lambda: len(list(marks.iterdir())) == 2)
    (rows,) = scratch.glob("das-local-*")
    assert rows.stat().st_mode & 0o777 == 0o700
    workers = [psutil.Process(int(mark.name)) for mark in marks.iterdir()]
    if ending == "Ctrl-C":
        os.killpg(driver.pid, signal.SIGINT)
        assert driver.communicate(timeout=60)[0] == "started\nworkers left: 0\n"
    else:
        driver.kill()
        assert driver.communicate(timeout=60)[0].count("started") == 1
    wait_for(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in workers))
    assert not rows.exists()


class Notices(progress.Listener, list):
    def notice(self, message):
        self.append(message)


@pytest.mark.parametrize(
    ("asked", "fault", "engine", "notices"),
    [
        ({}, None, Spark, 0),
        ({}, "No Java was found", Local, 1),
        ({"name": "local"}, None, Local, 0),
        ({"name": "spark"}, "No Java was found", Spark, 0),
        ({"spark_master": "yarn"}, "No Java was found", Spark, 0),
    ],
)
def test_the_default_is_spark_where_there_is_java(monkeypatch, asked, fault, engine, notices):
    monkeypatch.setattr(choice, "_default", real_default)
    monkeypatch.setattr(choice, "java_fault", lambda: fault)
    monkeypatch.setattr(choice, "has_session", lambda: False)
    with progress.reported_to(said := Notices()):
        assert isinstance(choice.choose_engine(choice.EngineChoice(**asked)), engine)
    assert len(said) == notices
