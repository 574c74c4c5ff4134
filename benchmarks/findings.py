"""The known findings on Rhode Island, the README's plot, and `das strategy`'s predictions against simulation."""

import base64
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import RESULTS, counted, quietly, real_input, report
from das import api
from das.confidential.studies.report import plots

DRAWS = 10
_CELLS = {"total": lambda c: 0 * c, "cenrace": lambda c: c % 63, "hispanic*cenrace": lambda c: c % 126}


def frontier(source: Path, scratch: str) -> list[dict[str, Any]]:
    keys = "sweep.rho=0.1,0.5,2.56", "sweep.estimators=topdown,block_by_block", "input.public=true"
    api.sweep(f"input.path={source}", f"output.path={scratch}/sweep", *keys)
    rows = pd.read_csv(f"{scratch}/sweep/sweep.csv").query("table == 'total' and areas in ('county', 'tract', 'block')")
    return rows.pivot_table("mae", ["method", "rho"], "areas").reset_index().to_dict("records")


def biases(source: Path, scratch: str) -> list[dict[str, Any]]:
    api.run(f"input.path={source}", f"output.path={scratch}/topdown", "estimator=topdown", "noise.test_seed=1")
    api.estimate(f"release={scratch}/topdown", f"output.path={scratch}/bayes", "estimator=bayes")
    keys = f"release=[{scratch}/topdown,{scratch}/bayes]", f"output.path={scratch}/report", "input.public=true"
    found = api.evaluate(f"input.path={source}", *keys)["products"]["pl94_persons"]
    RESULTS.mkdir(parents=True, exist_ok=True)
    (RESULTS / "bias.svg").write_bytes(base64.b64decode(plots(found)["bias"].partition(",")[2]))
    return [
        {
            "persons in the block": size,
            "blocks": box["areas"],
            "topdown": box["bias"],
            "unbiased": box["unbiased_bias"],
            "its standard error": box["unbiased_rmse"] / box["areas"] ** 0.5,
        }
        for size, box in found["releases"]["topdown"]["areas"]["block"]["by_size"].items()
    ]


def predictions(source: Path, scratch: str) -> list[dict[str, Any]]:
    predicted = api.strategy(f"release={scratch}/topdown", f"output.path={scratch}/plan.yaml")["errors"]
    truth = counted(source / "persons.parquet")
    blocks = pd.read_parquet(f"{scratch}/topdown/public/spine.parquet")
    squares: dict[tuple[str, str], list[float]] = {}
    for draw in range(DRAWS):
        nmf = f"{scratch}/nmf{draw}"
        api.measure(
            f"product={scratch}/plan.yaml", f"input.path={source}", f"output.path={nmf}", f"noise.test_seed={draw}"
        )
        for table, answer in _CELLS.items():
            api.query(f"release={nmf}", "geolevel=block", f"query={table}", f"output.path={scratch}/q.csv")
            rows = pd.read_csv(f"{scratch}/q.csv", dtype={"area": str}, usecols=["area", "estimate"])
            Path(scratch, "q.csv").unlink()
            errors = rows[rows.area.isin(blocks.GEOID)].estimate.to_numpy().reshape(len(blocks), -1).copy()
            np.subtract.at(errors, (blocks.GEOID.searchsorted(truth.GEOID), answer(truth.cell)), truth["count"])
            for level in ("tract", "block_group", "block"):
                summed = pd.DataFrame(errors).groupby(blocks[level]).sum().to_numpy()
                squares.setdefault((level, table), []).append((summed**2).mean())
    return [
        {
            "areas": level,
            "table": table,
            "predicted": predicted[level][table]["chosen"],
            "simulated": np.mean(found) ** 0.5,
        }
        for (level, table), found in squares.items()
    ]


def main() -> None:
    source = real_input("rhode_island_2010")
    with tempfile.TemporaryDirectory() as scratch:
        for find in (frontier, biases, predictions):
            with quietly():
                rows = find(source, scratch)
            report(find.__name__, rows)


if __name__ == "__main__":
    main()
