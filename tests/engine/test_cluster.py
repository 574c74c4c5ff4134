"""`spark-submit` to a standalone cluster."""

import pytest
from cluster import standalone
from crashes import TASKS_FILES, Trial
from helpers import ROOT, values

pytestmark = pytest.mark.spark


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with standalone(tmp_path_factory.mktemp("cluster")) as started:
        yield started


def submit_with_faults(cluster, trial, rules, conf=()):
    conf = [*conf, *(f"spark.executorEnv.{name}={value}" for name, value in trial.environment(*rules).items())]
    job = cluster.submit(ROOT / "jobs/run.py", *trial.keys, conf=conf, cwd=trial.folder)
    said, _ = job.communicate(timeout=300)
    assert job.returncode == 0, said


@pytest.mark.long
def test_the_release_is_the_same_though_tasks_fail_and_an_executor_is_killed(cluster, nation, release, tmp_path):
    """One job for all of these, since a job starts three JVMs."""
    trial, before = Trial(nation, tmp_path, blocks_per_task=150), set(cluster.archive.parent.glob("[ab]/app-*/*"))
    trial.keys.append("noise.test_seed=1")
    rules = [["/nmf/geolevel=block/", "kill executor"], *([place, "fail"] for place in TASKS_FILES)]
    submit_with_faults(cluster, trial, rules)
    executors = set(cluster.archive.parent.glob("[ab]/app-*/*")) - before
    assert len(executors) == 3
    assert all((executor / "environment/bin/python").exists() for executor in executors)
    assert len(list((trial.out / "microdata").iterdir())) > len(list((release / "microdata").iterdir()))
    assert values(trial.out, "nmf") == values(release, "nmf")
    assert values(trial.out, "mdf") == values(release, "mdf")
    trial.finish_and_check()


@pytest.mark.long
def test_stragglers_are_speculated(cluster, nation, tmp_path):
    trial, events = Trial(nation, tmp_path, blocks_per_task=150), tmp_path / "events"
    events.mkdir()
    conf = ["spark.speculation=true", "spark.speculation.quantile=0.2", "spark.speculation.multiplier=1"]
    conf += ["spark.eventLog.enabled=true", f"spark.eventLog.dir={events}", "spark.eventLog.compress=false"]
    conf += ["spark.eventLog.rolling.enabled=false"]  # one file, whichever Spark this is
    submit_with_faults(cluster, trial, [["/nmf/geolevel=block/", "stall"], ["/mdf/geolevel=block/", "stall"]], conf)
    assert sum(path.read_text().count('"Speculative":true') for path in events.glob("app-*")) >= 2
    trial.finish_and_check()
