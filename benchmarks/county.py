"""The hardest family, one county of 2,500 tracts: `python -m benchmarks.county [PRODUCT ...]`.

By default it is `pl94_persons` under every estimator, and then the tuned detailed products. Name `dhc_persons` or
`dhc_households` to run the Bureau's plans, each of which takes up to half an hour and several gigabytes of disk.
"""

import sys
import tempfile
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.common import quietly, report
from benchmarks.watch import Watched, watch
from das.engine.local import Local
from das.synth import write_tracts
from das.synth.areas import plan_nation


def write_county(folder: str) -> None:
    nation = plan_nation(1, 1, None)
    last = int(nation.number.argmax())
    county = nation.take(slice(last - nation.number[last], last + 1))
    with quietly():
        write_tracts(Local(), folder, replace(county, position=np.arange(len(county.number))), 1)


def row_of(product: str, run: Watched) -> dict[str, Any]:
    times = {"its tracts, s": run.stages["Solving tract"], "in all, s": run.seconds}
    return {"product": product, **times, "worker, MB": run.megabytes["worker"], "driver, MB": run.megabytes["driver"]}


def main(products: list[str]) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        write_county(f"{scratch}/in")
        source = f"input.path={scratch}/in"
        if not products:
            watch("measure", source, f"output.path={scratch}/nmf")
            for estimator in ("topdown", "gls", "bayes"):
                keys = f"release={scratch}/nmf", f"output.path={scratch}/{estimator}", f"estimator={estimator}"
                rows.append(row_of(f"pl94_persons, estimated by {estimator}", watch("estimate", *keys)))
        persons, units = f"{scratch}/persons", f"{scratch}/units"
        watch("run", source, f"output.path={persons}", "product=pl94_persons_tuned")
        watch("run", source, f"output.path={units}", "product=pl94_units", f"given.release={persons}")
        for product in products or ["dhc_persons_tuned", "dhc_households_tuned"]:
            given = persons if product.startswith("dhc_persons") else units
            keys = f"output.path={scratch}/{product}", f"product={product}", f"given.release={given}"
            rows.append(row_of(product, watch("run", source, *keys)))
    report("_".join(["county", *products]), rows)


if __name__ == "__main__":
    main(sys.argv[1:])
