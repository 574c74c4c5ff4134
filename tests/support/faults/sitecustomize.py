"""Faults for the crash tests. Python loads this in every process that has this folder on its path.

FAULTS is JSON: `marks`, a folder, and `rules`, a list of [pattern, action]. Each rule fires once, in whichever
process first moves a file with a matching path into place, just after it has done so.
"""

import errno
import json
import os
import re
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path


def act(action, marks, target):
    if action == "kill driver":
        os.kill(int((marks / "driver").read_text()), signal.SIGKILL)
    elif action == "kill executor":
        import psutil

        next(process for process in psutil.Process().parents() if process.name() == "java").kill()
        os._exit(1)
    elif action == "fail":
        raise RuntimeError("a fault after writing")
    elif action == "write until killed":
        written = target.read_bytes()
        while True:
            with suppress(OSError):
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(written)
            time.sleep(0.001)
    elif action == "stall":
        time.sleep(60)
    elif action == "fill disk":
        (marks / "full").touch()


def watched(move, marks, rules):
    def moving(source, target, **options):
        if ".das-" in str(source) and (marks / "full").exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        move(source, target, **options)
        for number, (pattern, action) in enumerate(rules):
            if re.search(pattern, str(target)):
                try:
                    (marks / f"fired-{number}").touch(exist_ok=False)
                except FileExistsError:
                    continue
                act(action, marks, Path(target))

    return moving


if "FAULTS" in os.environ:
    faults = json.loads(os.environ["FAULTS"])
    if os.path.basename(sys.orig_argv[1]) == "das":
        Path(faults["marks"], "driver").write_text(str(os.getpid()))
    os.link, os.replace = (watched(move, Path(faults["marks"]), faults["rules"]) for move in (os.link, os.replace))
