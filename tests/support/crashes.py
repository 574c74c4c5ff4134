"""A run with a ledger and a real key, to be broken by `faults/` and then finished."""

import json
import os
import runpy
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from helpers import BIN, das, snapshot
from processes import ended_with_its_children, exit_status, forked

from das import api
from das.engine import choice
from das.engine.tasks import IN_PROCESS

FAULTS = Path(__file__).with_name("faults")
# The rest of the path is kept, since it may choose the version of Spark.
PATH_WITH_FAULTS = os.pathsep.join(filter(None, [str(FAULTS), os.environ.get("PYTHONPATH")]))
# Each kind of file that a worker writes. The driver does the levels above the tract itself, as they are small.
TASKS_FILES = ("/truth/part", "/nmf/geolevel=block/", "/nmf/geolevel=tract/", "/mdf/geolevel=block/", "/microdata/")


def _run_alone(keys, environment, marks):
    """Be a driver that does its own tasks."""
    os.environ.update(environment)
    runpy.run_path(FAULTS / "sitecustomize.py")
    (marks / "driver").write_text(str(os.getpid()))
    choice._default = lambda *_: IN_PROCESS
    with (marks / "said").open("w", buffering=1) as said, redirect_stdout(said), redirect_stderr(said):
        sys.exit(das("run", *keys))


@dataclass
class Trial:
    source: Path
    folder: Path
    blocks_per_task: int = 1

    def __post_init__(self):
        self.out, self.work, self.marks = self.folder / "out", self.folder / "out.work", self.folder / "marks"
        self.account = [f"ledger.path={self.folder}/ledger", "dataset.id=census"]
        self.keys = [f"input.path={self.source}", f"output.path={self.out}", *self.account]
        self.keys.append(f"spark.blocks_per_task={self.blocks_per_task}")
        self.marks.mkdir()
        api.ledger(*self.account, "ledger.cap_rho=100")

    def environment(self, *rules):
        self.rules = rules
        return {
            "FAULTS": json.dumps({"marks": str(self.marks), "rules": rules}),
            "PYTHONPATH": PATH_WITH_FAULTS,
        }

    def run_with(self, *rules, engine):
        """Give the driver's exit status, and what it said. With no engine, it has no workers."""
        environment = self.environment(*rules)
        if engine is None:
            status = exit_status(forked(_run_alone, self.keys, environment, self.marks))
            return status, (self.marks / "said").read_text()
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
        command = [BIN / "das", "run", *self.keys, f"engine={engine}"]
        driver = subprocess.Popen(command, env=os.environ | environment, **options)
        said = ended_with_its_children(driver)
        return driver.returncode, said

    def charges(self):
        return [entry for entry in api.ledger(*self.account)["entries"] if entry["kind"] == "charge"]

    def finish_and_check(self):
        assert len(list(self.marks.glob("fired-*"))) == len(self.rules)
        before = snapshot(self.out)
        written = {name: (self.out / name).stat().st_mtime_ns for name in before if name.endswith(".parquet")}
        assert das("run", *self.keys) == 0
        assert das("verify", *self.account, release=self.out) == 0
        assert before.items() <= snapshot(self.out).items()
        assert written == {name: (self.out / name).stat().st_mtime_ns for name in written}
        assert len(self.charges()) == 1
        assert not self.work.exists() and not (self.folder / "out.staging").exists()
