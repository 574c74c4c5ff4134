"""The two engines side by side, from the start of the process to its end: `python -m benchmarks.engines [SCALE]`.

Without a scale, the input is Rhode Island. The engines take turns, so that a change in the machine's speed meets both.
"""

import shutil
import statistics
import sys
import tempfile

from benchmarks.common import real_input, report
from benchmarks.watch import Watched, watch
from das.engine.choice import ENGINES


def main(scale: str | None) -> None:
    runs: dict[str, list[Watched]] = {engine: [] for engine in ENGINES}
    with tempfile.TemporaryDirectory() as scratch:
        if scale:
            source, repeats = f"{scratch}/in", 1
            watch("synth", f"output.path={source}", f"scale={scale}")
        else:
            source, repeats = str(real_input("rhode_island_2010")), 5
        for _ in range(repeats):
            for engine in ENGINES:
                runs[engine].append(
                    watch("run", f"input.path={source}", f"output.path={scratch}/out", f"engine={engine}")
                )
                shutil.rmtree(f"{scratch}/out")
    rows = [
        {
            "engine": engine,
            "median seconds": statistics.median(run.seconds for run in found),
            "all processes, MB": max(run.megabytes["all"] for run in found),
        }
        for engine, found in runs.items()
    ]
    report(f"engines_{scale or 'rhode_island'}", rows)


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else None)
