"""The example schedule, in folders of a test's own."""

import yaml
from helpers import ROOT, das

from das import api


def example_schedule(folder, lists=None):
    """Its first four runs or, with a folder of code lists, all of them."""
    schedule = yaml.safe_load((ROOT / "deploy/emr/schedule.example.yaml").read_text())
    if lists is None:
        del schedule["runs"][4:]
    for run in schedule["runs"]:
        if "groups.path" in run:
            run["groups.path"] = str(lists)
        keys = [f"{key}={run[key]}" for key in ("product", "groups.path") if key in run]
        run["plan.digest"] = api.budget(*keys)["plan_sha256"]
    return schedule | {name: f"{folder}/{name}" for name in ("inputs", "releases", "work", "ledger")}


def fire(folder, schedule):
    (folder / "schedule.yaml").write_text(yaml.safe_dump(schedule))
    return das("scheduled", schedule_path=folder / "schedule.yaml")
