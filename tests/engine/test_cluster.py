import pytest
from cluster import standalone
from crashes import Trial
from helpers import ROOT, values

pytestmark = pytest.mark.spark


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with standalone(tmp_path_factory.mktemp("cluster")) as started:
        yield started


def test_a_cluster_makes_the_same_release_as_local_mode(cluster, nation, release, tmp_path):
    keys = f"input.path={nation}", f"output.path={tmp_path}/out", "noise.test_seed=1", "spark.blocks_per_task=150"
    job = cluster.submit(ROOT / "jobs/run.py", *keys, cwd=tmp_path)
    said, _ = job.communicate(timeout=300)
    assert job.returncode == 0, said
    assert len(list((tmp_path / "out/microdata").iterdir())) > len(list((release / "microdata").iterdir()))
    assert values(tmp_path / "out", "nmf") == values(release, "nmf")
    assert values(tmp_path / "out", "mdf") == values(release, "mdf")
    assert len(list(cluster.archive.parent.glob("[ab]/app-*/*/environment/bin/python"))) == 2


def submit_with_faults(cluster, trial, rules, conf=()):
    conf = [*conf, *(f"spark.executorEnv.{name}={value}" for name, value in trial.environment(*rules).items())]
    job = cluster.submit(ROOT / "jobs/run.py", *trial.keys, conf=conf, cwd=trial.folder)
    said, _ = job.communicate(timeout=300)
    assert job.returncode == 0, said


def test_an_executor_is_killed(cluster, nation, tmp_path):
    trial, before = Trial(nation, tmp_path), set(cluster.archive.parent.glob("[ab]/app-*/*"))
    submit_with_faults(cluster, trial, [["/nmf/geolevel=block/", "kill executor"]])
    assert len(set(cluster.archive.parent.glob("[ab]/app-*/*")) - before) == 3
    trial.finish_and_check()


@pytest.mark.long
def test_stragglers_are_speculated(cluster, nation, tmp_path):
    trial, events = Trial(nation, tmp_path), tmp_path / "events"
    events.mkdir()
    conf = ["spark.speculation=true", "spark.speculation.quantile=0.2", "spark.speculation.multiplier=1"]
    conf += ["spark.eventLog.enabled=true", f"spark.eventLog.dir={events}", "spark.eventLog.compress=false"]
    conf += ["spark.eventLog.rolling.enabled=false"]  # one file, whichever Spark this is
    submit_with_faults(cluster, trial, [["/nmf/geolevel=block/", "stall"], ["/mdf/geolevel=block/", "stall"]], conf)
    assert sum(path.read_text().count('"Speculative":true') for path in events.glob("app-*")) >= 2
    trial.finish_and_check()
