"""Input, release, work folder and ledger on an S3 server on loopback."""

import io
import shlex
import signal
import subprocess
import time
from unittest.mock import Mock

import pandas as pd
import pytest
from helpers import BIN, das, village, write_input
from processes import ended_with_its_children, wait_for

from das import api
from das.errors import DasError
from das.files.lease import Lease
from das.files.lock import locked
from das.files.places import folder_at
from das.files.s3 import S3Folder


def test_a_release_is_written_to_resumed_on_and_verified_from_s3(bucket, tmp_path):
    source, out, work, ledger = (folder_at(f"{bucket()}/a b/{name}") for name in ("in", "out", "work", "ledger"))
    account = f"ledger.path={ledger.uri}", "dataset.id=census"
    keys = [f"input.path={source.uri}", f"output.path={out.uri}", f"work.path={work.uri}", *account]
    keys += ["spark.blocks_per_task=100", "lock.seconds=3"]
    api.synth(f"output.path={source.uri}", "scale=0.00003", "states=2")
    api.ledger(*account, "ledger.cap_rho=100")
    command = [BIN / "das", "run", *keys, "engine=local"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True)
    wait_for(lambda: out.list("nmf") or process.poll())
    process.kill()
    ended_with_its_children(process)
    assert process.returncode == -signal.SIGKILL
    drawn = {name: out.digest(name) for name in out.list("nmf")}
    assert drawn and work.exists("key.json") and work.exists("lock") and not out.exists("nmf/_seal.json")

    manifest = api.run(*keys)
    assert drawn.items() <= manifest["files"].items()
    assert das("verify", *account, release=out.uri) == 0
    assert [entry["kind"] for entry in api.ledger(*account)["entries"]].count("charge") == 1
    assert not work.list() and not folder_at(out.uri + ".staging").list()
    assert das("query", release=out.uri, geolevel="state", output=f"{out.uri}.csv") == 0
    totals = pd.read_csv(io.BytesIO(folder_at(out.uri.rpartition("/")[0]).read("out.csv")))
    persons = sum(len(pd.read_parquet(io.BytesIO(source.read(name)))) for name in source.list("persons.parquet"))
    assert round(totals.estimate.sum()) == persons
    out.write("nmf/stray", b"")
    assert das("verify", release=out.uri) == 1


def test_csv_is_read_from_s3(bucket, tmp_path):
    source = folder_at(bucket())
    for file in write_input(tmp_path / "in", village(), "csv").iterdir():
        source.write(file.name, file.read_bytes())
    assert das("run", input=source.uri, output=tmp_path / "out") == 0


def test_the_run_key_never_goes_where_it_could_outlive_its_deletion(s3, bucket, tmp_path, capsys):
    source, releases, versioned = write_input(tmp_path / "in", village()), bucket(), bucket()
    s3.put_bucket_versioning(Bucket=versioned[5:], VersioningConfiguration={"Status": "Suspended"})
    for work, message in (
        ("", "work.path is required"),
        (f"{releases}/work", "its own bucket"),
        (versioned, "never been versioned"),
        ("s3://not-there/work", "no bucket not-there"),
    ):
        assert das("run", input=source, output=f"{releases}/out", work=work) == 2
        assert message in capsys.readouterr().err
    assert not folder_at(releases).list()


def test_a_living_runs_lock_holds_past_its_lease(bucket):
    folder = folder_at(bucket())
    with locked(folder, "it", 4):
        time.sleep(5.5)
        with pytest.raises(DasError, match="Another run"):
            locked(folder, "it", 2)
    assert not folder.list()


def test_a_run_that_has_lost_its_lock_stops(bucket):
    folder, went_on = folder_at(bucket()), []
    with pytest.raises(DasError, match="another took over"), locked(folder, "it", 2):
        Lease(folder, "lock", 60)._write()
        time.sleep(30)
        went_on.append(True)
    assert folder.exists("lock") and not went_on


def test_a_role_need_not_see_above_its_own_prefix(bucket, monkeypatch):
    uri = f"{bucket()}/ledger"
    monkeypatch.setattr(S3Folder, "exists", Mock(side_effect=OSError("S3 answered 403")))
    assert das("ledger", ledger_path=uri, dataset_id="census", ledger_cap_rho=1) == 0


def test_the_status_of_a_run_on_s3_finds_its_work_folder_and_finishes_it(tiny, bucket, monkeypatch):
    out, work = f"{bucket()}/out", f"{bucket()}/work"
    with monkeypatch.context() as patch:
        patch.setattr("das.confidential.measure.run._seal", Mock(side_effect=KeyboardInterrupt))
        assert tiny.das("run", output=out, work=work) == 1
    found = api.status(f"release={out}")
    assert (found["state"], found["work"], found["charged"], found["key_remains"]) == ("stopped", work, True, True)
    assert das(*shlex.split(found["command"])[1:]) == 0
    assert api.status(f"release={out}")["state"] == "finished" and len(tiny.charges()) == 1
