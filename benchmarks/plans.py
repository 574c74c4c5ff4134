"""A thousand plans of Rhode Island's blocks in one call: `python -m benchmarks.plans`.

Each call has a process of its own, so that its memory is its own. The times leave out making the plans.
"""

import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import pandas as pd

import das
from benchmarks.common import counted, real_input, report

PLANS, DISTRICTS = 1000, 38


def plans_of(geoids: pd.Series, kind: str) -> pd.DataFrame:
    """Draw plans whose districts are runs of blocks, as real ones roughly are, or are scattered, which is the worst."""
    rng = np.random.default_rng(1)
    if kind == "scattered":
        districts = rng.integers(DISTRICTS, size=(len(geoids), PLANS))
    else:
        cuts = np.sort(rng.integers(len(geoids), size=(PLANS, DISTRICTS - 1)))
        districts = np.column_stack([np.searchsorted(own, np.arange(len(geoids))) for own in cuts])
    return pd.DataFrame(districts + 1, index=geoids).add_prefix("plan").reset_index()


def call(folder: str, method: str, kind: str, file: str | None) -> tuple[pd.DataFrame, float, float]:
    release = das.open_release(folder)
    plans = file or plans_of(release.geography().GEOID, kind)
    started = time.perf_counter()
    rows = getattr(release, method)("total", areas=plans)
    return rows, time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def apart(*arguments: Any) -> tuple[pd.DataFrame, float, float]:
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(call, *arguments).result()


def largest_error(rows: pd.DataFrame, plans: pd.DataFrame, truth: pd.Series) -> float:
    weights = truth.reindex(plans.GEOID, fill_value=0).to_numpy()
    true = np.array([np.bincount(plans[name], weights, DISTRICTS + 1) for name in plans.columns[1:]])
    expected = true[rows.plan.str.removeprefix("plan").astype(int), rows.area.astype(int)]
    return float(np.abs(rows["count" if "count" in rows else "estimate"] - expected).max())


def main() -> None:
    source = real_input("rhode_island_2010")
    truth = counted(source / "persons.parquet").groupby("GEOID")["count"].sum()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        release = das.protect(input=source, output=f"{scratch}/usual", engine="local")
        exact = das.protect(input=source, output=f"{scratch}/exact", engine="local", rho=10**9)
        for kind, file in (("runs", None), ("scattered", None), ("scattered", f"{scratch}/plans.csv")):
            plans = plans_of(release.geography().GEOID, kind)
            if file:
                plans.to_csv(file, index=False)
            for method in ("table", "estimate"):
                _, seconds, megabytes = apart(release.path, method, kind, file)
                error = largest_error(apart(exact.path, method, kind, file)[0], plans, truth)
                row = {"districts": kind, "from": "CSV" if file else "DataFrame", "call": method, "seconds": seconds}
                rows.append(row | {"MB": megabytes, "largest error at rho = 1e9": error})
    report("plans", rows)


if __name__ == "__main__":
    main()
