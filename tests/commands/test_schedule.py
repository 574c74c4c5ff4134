"""`das scheduled`."""

import json
import os

import pytest
import yaml
from helpers import das, snapshot, village, write_input
from schedules import example_schedule
from schedules import fire as fire_schedule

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


def test_one_schedule_publishes_the_whole_2020_line_for_a_state_and_the_ledger_totals_each_unit(tmp_path, capsys):
    delivery = tmp_path / "inputs/census/first"
    api.synth(f"output.path={delivery}", "scale=0.00002", "states=1")
    (delivery / "_COMPLETE").touch()
    account = f"ledger.path={tmp_path}/ledger", "dataset.id=census"
    api.ledger(*account, "ledger.cap_rho=38")
    schedule = example_schedule(tmp_path, lists=delivery / "groups")
    assert fire_schedule(tmp_path, schedule) == 0
    for run in schedule["runs"]:
        release = tmp_path / "releases/census/first" / run["product"]
        assert das("verify", *account, release=release, profile="production", plan_digest=run["plan.digest"]) == 0

    found = api.ledger(*account)
    of_persons, joined, of_units = 1.278 + 2.48 + 9.888, 1.13 + 1.385, 0.075 + 3.85 + 17.79
    assert len(schedule["runs"]) == 8 and not found["unpaid"]
    assert {unit: total["rho"] for unit, total in found["units"].items()} == {
        "person": pytest.approx(of_persons + joined + 4 * of_units, abs=0.001),
        "housing unit": pytest.approx(of_units + joined / 4, abs=0.001),
    }
    assert "For one housing unit: rho = 22.34" in capsys.readouterr().out
