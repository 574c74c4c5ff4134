import pytest
from cluster import standalone
from helpers import ROOT, values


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
