"""One `das` command in a process of its own, with its time, its stages and its peak memory."""

import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Watched:
    seconds: float
    stages: dict[str, float]
    megabytes: Counter[str]  # peak resident memory of the driver, the JVM, any one worker, and all together
    said: str  # all that it printed

    @property
    def summary(self) -> str:
        return self.said.splitlines()[-1]


def watch(*arguments: str, cores: int | None = None) -> Watched:
    """With `cores`, the command and all that it starts are held to that many."""
    peak: Counter[str] = Counter()
    with tempfile.TemporaryFile("w+") as said:
        started = time.perf_counter()
        driver = psutil.Popen([sys.executable, "-m", "das", *arguments], stdout=said, stderr=subprocess.STDOUT)
        if cores:
            driver.cpu_affinity(driver.cpu_affinity()[:cores])
        while driver.poll() is None:
            with suppress(psutil.Error):
                sizes = [("driver", driver.memory_info().rss)]
                sizes += [
                    ("JVM" if p.name() == "java" else "worker", p.memory_info().rss) for p in driver.children(True)
                ]
                for role, size in [*sizes, ("all", sum(size for _, size in sizes))]:
                    peak[role] = max(peak[role], size >> 20)
            time.sleep(0.25)
        seconds = time.perf_counter() - started
        said.seek(0)
        text = said.read()
    if driver.returncode:
        raise SystemExit(text)
    stages = {title: float(took) for title, took in re.findall(r"^  (\S.*?) +([\d.]+) s *$", text, re.MULTILINE)}
    return Watched(seconds, stages, peak, text)
