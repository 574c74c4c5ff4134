"""Whatever stops a run, the same command finishes it with the noise already drawn and one charge."""

import json
import re
import shlex
import shutil
import signal
from unittest.mock import Mock

import pytest
from crashes import TASKS_FILES, Trial
from helpers import das, read, snapshot, values, village, write_input

from das import api
from das.confidential.measure import run
from das.files.folder import TEMPORARY
from das.files.lock import locked
from das.store.release import staging_of

STAGES = {
    "counting": r"/truth/part",
    "key made, not yet charged": r"/key\.json",
    "charged": r"/census/00000002\.json",
    "measuring blocks": r"/nmf/geolevel=block/",
    "measuring states": r"/nmf/geolevel=state/",
    "measured, key not yet destroyed": r"\.work/seal\.json",
    "sealed": r"/_seal\.json",
    "summing up": r"\.staging/up/",
    "solving": r"/mdf/geolevel=block_group/part-00001",
    "verifying": r"/certificate\.html",
    "released, not yet tidied": r"/manifest\.json",
}
# Workers are slow to start, so they run for one stage of each kind of task: counting, drawing noise and solving.
WITH_WORKERS = [
    ("counting", "local"),
    ("measuring blocks", "local"),
    ("solving", "local"),
    pytest.param("counting", "spark", marks=[pytest.mark.spark, pytest.mark.long]),
    pytest.param("measuring blocks", "spark", marks=pytest.mark.spark),
    pytest.param("solving", "spark", marks=[pytest.mark.spark, pytest.mark.long]),
]


@pytest.fixture
def trial(tmp_path):
    return Trial(write_input(tmp_path / "in", village()), tmp_path)


@pytest.mark.parametrize(("stage", "engine"), [(stage, None) for stage in STAGES] + WITH_WORKERS)
def test_the_driver_is_killed(trial, tmp_path, stage, engine):
    status, said = trial.run_with([STAGES[stage], "kill driver"], engine=engine)
    assert status == -signal.SIGKILL, said
    assert das("verify", release=trial.out) == (0 if stage.startswith("released") else 2)
    key = json.loads((trial.work / "key.json").read_text())["key"] if (trial.work / "key.json").exists() else None
    assert (key is not None) == (1 <= list(STAGES).index(stage) <= 5)
    trial.finish_and_check()
    if key:
        assert key not in said
        assert not any(key.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.parametrize("stage", STAGES)
def test_the_status_after_a_kill_is_true_and_its_command_finishes_the_release(trial, stage, monkeypatch, capsys):
    assert trial.run_with([STAGES[stage], "kill driver"], engine=None)[0] == -signal.SIGKILL
    before = snapshot(trial.folder)
    found = api.status(f"release={trial.out}")
    assert snapshot(trial.folder) == before
    assert found["state"] == ("finished" if stage.startswith("released") else "stopped")
    assert found["charged"] == bool(trial.charges()) == (list(STAGES).index(stage) >= 2)
    assert found["key_remains"] == (trial.work / "key.json").exists()
    assert found["counts_remain"] == any(trial.work.glob("counts/**/*.parquet"))
    assert ("sealed" in found["done"].replace("not yet sealed", "")) == (6 <= list(STAGES).index(stage) <= 9)
    assert found["command"] in capsys.readouterr().out
    if found["state"] == "stopped":
        for command, keys in (("verify", {}), ("tabulate", {"geolevel": "us", "output": trial.folder / "tables"})):
            assert das(command, release=trial.out, **keys) == 2
            assert found["command"] in capsys.readouterr().err

    monkeypatch.chdir(trial.marks)
    program, *arguments = shlex.split(found["command"])
    assert program == "das" and das(*arguments) == 0
    assert das("verify", *trial.account, release=trial.out) == 0 and len(trial.charges()) == 1
    found = api.status(f"release={trial.out}")
    assert (found["state"], found["charged"], found["command"]) == ("finished", True, None)
    assert not (found["key_remains"] or found["counts_remain"] or trial.work.exists())


def test_the_status_tells_a_living_run_from_a_dead_one_and_from_none(begun, capsys):
    with locked(staging_of(str(begun.out)), "out", 60):
        found = api.status(f"release={begun.out}")
        assert (found["state"], found["command"]) == ("running", None)
    assert api.status(f"release={begun.out}")["state"] == "stopped"
    assert das("status", release=begun.folder / "other") == 2
    assert "no trace of a run" in capsys.readouterr().err


def test_the_status_of_a_run_whose_folders_have_moved_never_leads_to_a_second_draw(trial):
    trial.run_with([STAGES["charged"], "kill driver"], engine=None)
    moved = trial.work.rename(trial.folder / "moved")
    assert das("run", *trial.keys) == 3  # which must not erase what is known of the first
    found = api.status(f"release={trial.out}")
    assert (found["charged"], found["command"]) == (True, None) and "work.path=FOLDER" in found["advice"]
    ledger = (trial.folder / "ledger").rename(trial.folder / "away")
    assert api.status(f"release={trial.out}")["charged"] is None
    ledger.rename(trial.folder / "ledger")
    assert das(*shlex.split(api.status(f"release={trial.out}", f"work.path={moved}")["command"])[1:]) == 0
    assert len(trial.charges()) == 1 and not moved.exists()


def test_the_status_of_sealed_measurements_that_have_moved_gives_no_command(trial):
    trial.run_with([STAGES["solving"], "kill driver"], engine=None)
    trial.out.rename(trial.folder / "kept")
    found = api.status(f"release={trial.out}")
    assert (found["charged"], found["command"]) == (True, None) and found["done"].startswith("unknown")


def test_the_status_of_measurements_that_moved_before_their_seal_gives_no_command(trial):
    trial.run_with([STAGES["measured, key not yet destroyed"], "kill driver"], engine=None)
    (trial.work / "key.json").unlink()  # as the next step of sealing does
    trial.out.rename(trial.folder / "kept")
    found = api.status(f"release={trial.out}")
    assert (found["charged"], found["command"]) == (True, None) and found["done"].startswith("unknown")


def test_a_run_that_recorded_no_command_gets_one_from_its_plan(begun):
    shutil.rmtree(begun.folder / "out.staging")
    assert das(*shlex.split(api.status(f"release={begun.out}")["command"])[1:]) == 0
    assert das("verify", *begun.account, release=begun.out) == 0


def test_a_redirected_log_shows_the_charge_and_each_stage_as_it_begins(trial):
    _, said = trial.run_with([STAGES["measuring blocks"], "kill driver"], engine=None)
    assert re.search(r"Counting.* s *\n(?s:.*)charge to census(?s:.*)Measuring tract to block +begun at", said)


def test_tasks_fail_after_they_wrote(nation, tmp_path):
    """The cluster's test does the same to Spark's."""
    trial = Trial(nation, tmp_path, blocks_per_task=150)
    status, said = trial.run_with(*([place, "fail"] for place in TASKS_FILES), engine="local")
    assert status == 0, said
    trial.finish_and_check()


def test_a_task_that_the_driver_does_itself_fails_after_it_wrote(trial):
    status, said = trial.run_with(["/nmf/geolevel=county/", "fail"], engine=None)
    assert status == 1 and "repeat the same command" in said
    trial.finish_and_check()


@pytest.mark.parametrize(
    "place", ["/nmf/geolevel=block/", pytest.param("/mdf/geolevel=tract/", marks=pytest.mark.long)]
)
def test_the_disk_fills(trial, place):
    status, said = trial.run_with([place, "fill disk"], engine="local")
    assert status == 1 and "No space left on device" in said and "Traceback" not in said
    trial.finish_and_check()


@pytest.fixture
def begun(tmp_path, monkeypatch):
    """A seeded run that stopped when all its noise was written and none sealed."""
    trial = Trial(write_input(tmp_path / "in", village()), tmp_path, blocks_per_task=150)
    trial.keys.append("noise.test_seed=5")
    with monkeypatch.context() as patch:
        patch.setattr(run, "_seal", Mock(side_effect=KeyboardInterrupt))
        assert das("run", *trial.keys) == 1
    return trial


def test_changed_input_is_never_measured_under_the_old_key(begun, capsys):
    drawn, tables = values(begun.out, "nmf"), village()
    shutil.rmtree(begun.out / "nmf")
    write_input(begun.source, tables | {"persons": tables["persons"].assign(CENRACE="63")})
    assert das("run", *begun.keys) == 0
    assert "The input has changed" in capsys.readouterr().err
    assert values(begun.out, "nmf") == drawn


@pytest.mark.parametrize(
    ("change", "message"),
    [("budget.rho=1", "another plan"), ("dataset.id=other", "began with"), ("ledger.revision=2", "began with")],
)
def test_a_resume_with_other_settings_is_refused(begun, capsys, change, message):
    before = snapshot(begun.folder)
    assert das("run", *begun.keys, change) == 2
    assert message in capsys.readouterr().err
    assert snapshot(begun.folder) == before


def test_altered_counts_are_never_measured(begun, capsys):
    shutil.rmtree(begun.out / "nmf")
    file = next(begun.work.glob("counts/*/truth/*.parquet"))
    read(file.parent, file.name).assign(count=9).to_parquet(file)
    assert das("run", *begun.keys) == 1
    assert "has been altered" in capsys.readouterr().err
    assert not (begun.out / "nmf").exists()


def test_losing_the_work_folder_buys_no_second_draw(begun):
    shutil.rmtree(begun.work)
    assert das("run", *begun.keys) == 3
    shutil.rmtree(begun.out)
    assert das("run", *begun.keys) == 3
    assert len(begun.charges()) == 1 and not begun.out.exists()


def test_a_run_that_stopped_between_destroying_its_key_and_sealing_is_finished(begun):
    drawn = values(begun.out, "nmf")
    (begun.work / "key.json").unlink()
    assert das("run", *begun.keys) == 0
    assert values(begun.out, "nmf") == drawn and not begun.work.exists()


@pytest.mark.parametrize("place", ["out", "out.staging", "out.staging/tmp", "out.work"])
def test_what_a_killed_write_left_is_cleared_away(begun, place):
    left = begun.folder / place / f"{TEMPORARY}0123.tmp"
    left.parent.mkdir(parents=True, exist_ok=True)
    left.write_text("half a file")
    assert das("run", *begun.keys) == 0
    assert not left.exists()
    assert [path.name for path in begun.folder.glob("out*")] == ["out"]


def test_a_second_run_on_one_output_stops(begun, capsys):
    with locked(staging_of(str(begun.out)), "it", 60):
        assert das("run", *begun.keys, work=begun.folder / "another") == 1
    assert "Another run is using" in capsys.readouterr().err
