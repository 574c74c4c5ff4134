"""The example schedule, in folders of a test's own."""

import yaml
from helpers import ROOT, das

from das import api


def example_schedule(folder):
    schedule = yaml.safe_load((ROOT / "deploy/emr/schedule.example.yaml").read_text())
    for run in schedule["runs"]:
        run["plan.digest"] = api.budget(f"product={run['product']}")["plan_sha256"]
    return schedule | {name: f"{folder}/{name}" for name in ("inputs", "releases", "work", "ledger")}


def fire(folder, schedule):
    (folder / "schedule.yaml").write_text(yaml.safe_dump(schedule))
    return das("scheduled", schedule_path=folder / "schedule.yaml")
