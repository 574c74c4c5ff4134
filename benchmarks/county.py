"""The hardest family: one county of 2,500 tracts, under every estimator."""

import tempfile
from dataclasses import replace

import numpy as np

from benchmarks.common import quietly, report
from benchmarks.watch import watch
from das.engine.local import Local
from das.synth import write_tracts
from das.synth.areas import plan_nation


def main() -> None:
    nation = plan_nation(1, 1, None)
    last = int(nation.number.argmax())
    county = nation.take(slice(last - nation.number[last], last + 1))
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        with quietly():
            write_tracts(Local(), f"{scratch}/in", replace(county, position=np.arange(len(county.number))), 1)
        watch("measure", f"input.path={scratch}/in", f"output.path={scratch}/nmf")
        for estimator in ("topdown", "gls", "bayes"):
            run = watch(
                "estimate", f"release={scratch}/nmf", f"output.path={scratch}/{estimator}", f"estimator={estimator}"
            )
            figures = {"seconds": run.stages["Solving tract"], "worker, MB": run.megabytes["worker"]}
            rows.append(
                {"tracts": len(county.number), "estimator": estimator, **figures, "solver": run.summary.split("; ")[-1]}
            )
    report("county", rows)


if __name__ == "__main__":
    main()
