"""`das scheduled`."""

import json
import os

import yaml
from helpers import das, snapshot, village, write_input

from das import api


def test_a_schedule_fires_any_number_of_times_and_pays_once(tmp_path, capsys):
    account = f"ledger.path={tmp_path}/ledger", "dataset.id=census"
    api.ledger(*account, "ledger.cap_rho=1")
    api.ledger(*account, "ledger.cap_rho=10")
    digests = [api.budget(f"product={name}")["plan_sha256"] for name in ("pl94_persons", "pl94_units")]
    runs = [
        {"product": "pl94_persons", "plan.digest": digests[0]},
        {"product": "pl94_units", "given": "pl94_persons", "plan.digest": digests[0]},
    ]

    def fire():
        places = {name: f"{tmp_path}/{name}" for name in ("inputs", "releases", "work", "ledger")}
        (tmp_path / "schedule.yaml").write_text(yaml.safe_dump(places | {"runs": runs}))
        return das("scheduled", schedule_path=tmp_path / "schedule.yaml")

    def deliver(name, time):
        marker = write_input(tmp_path / "inputs/census" / name, village()) / "_COMPLETE"
        if time:
            marker.touch()
            os.utime(marker, (time, time))

    assert fire() == 2
    runs[1]["plan.digest"] = digests[1]
    deliver("unfinished", None)
    assert fire() == 0 and "Nothing to do" in capsys.readouterr().out
    deliver("v9", 1000)
    deliver("v10", 2000)
    assert fire() == 0
    assert json.loads((tmp_path / "releases/census/v10/pl94_units/manifest.json").read_text())["given_sha256"]
    before = snapshot(tmp_path)
    assert fire() == 0 and snapshot(tmp_path) == before
    deliver("corrected", 3000)
    assert fire() == 3
    assert [entry["kind"] for entry in api.ledger(*account)["entries"]].count("charge") == 2
