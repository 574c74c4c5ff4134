"""A run with a ledger and a real key, to be broken by `faults/` and then finished."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from cluster import wait_for
from helpers import BIN, ROOT, das, snapshot

from das import api


def killed_with_its_children(process):
    """The JVM and its workers end by themselves when the driver dies. This waits for that."""
    said = process.communicate(timeout=200)[0]

    def alive():
        found = []
        for other in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                found += [other] if os.getsid(other.pid) == process.pid and other.status() != "zombie" else []
        return found

    wait_for(lambda: not alive())
    return process.returncode == -signal.SIGKILL, said


@dataclass
class Trial:
    source: Path
    folder: Path

    def __post_init__(self):
        self.out, self.work, self.marks = self.folder / "out", self.folder / "out.work", self.folder / "marks"
        self.account = [f"ledger.path={self.folder}/ledger", "dataset.id=census"]
        self.keys = [f"input.path={self.source}", f"output.path={self.out}", "spark.blocks_per_task=150", *self.account]
        self.marks.mkdir()
        api.ledger(*self.account, "ledger.cap_rho=100")

    def environment(self, *rules):
        self.rules = rules
        return {
            "FAULTS": json.dumps({"marks": str(self.marks), "rules": rules}),
            "PYTHONPATH": f"{ROOT}/tests/support/faults",
        }

    def run_with(self, *rules, engine="local"):
        """Whether the driver was killed, its exit status, and what it said."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
        command = [BIN / "das", "run", *self.keys, f"engine={engine}"]
        process = subprocess.Popen(command, env=os.environ | self.environment(*rules), **options)
        killed, said = killed_with_its_children(process)
        return killed, process.returncode, said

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
