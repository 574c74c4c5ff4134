"""The errors of `ddhc_a` and `ddhc_b` beside the Bureau's: `python -m benchmarks.groups [SCALE]`.

It takes Rhode Island, or else a made-up nation of that scale. The Bureau's error in each count that we show is worked
out from its published budgets. Errors are for groups whose true total is at least 60, since nearer to suppression both
systems show only those whose noise was upward. The spread is for every count of a group that has members.
"""

import math
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import quietly, real_input, report
from benchmarks.group_truth import KEYS, groups_in, true_counts
from das import api

DRAWS = 10
_LEAST_TRUE, _LEAST_COUNTS = 60, 300
# The Bureau's add/remove rho for detailed groups in the nation and states, for those below, and for regional groups.
_RHO = {"ddhc_a": (2.134, 0.159, 0.008), "ddhc_b": (1.9208, 0.142869, 0.006915)}


def bureau_variance(product: str, rows: pd.DataFrame) -> pd.Series:
    """Its totals are sums of cells. A household total is taken from whichever of its two tables has fewer."""
    upper, lower, regional = _RHO[product]
    rho = np.where(rows.tier == "regional", regional, np.where(rows.geolevel.isin(["us", "state"]), upper, lower))
    if product == "ddhc_a":
        rho = rho * np.where(rows.is_rare, 1, 0.9)
    sizes = rows[rows.table != "total"].groupby(["draw", *KEYS[:4]]).size().groupby(["draw", *KEYS[:3]]).min()
    cells = sizes.reindex(pd.MultiIndex.from_frame(rows[["draw", *KEYS[:3]]])).fillna(1).to_numpy()
    return pd.Series(9 / (2 * rho) * np.where(rows.table == "total", cells, 1), rows.index)


def compared(product: str, releases: list[Path], truth: pd.Series, lists: Path) -> pd.DataFrame:
    """Put each published count beside its truth, and the Bureau's variance."""
    rows = pd.concat([pd.read_parquet(each / "tables").assign(draw=draw) for draw, each in enumerate(releases)])
    rows = rows.reset_index(drop=True).join(truth, on=KEYS).join(groups_in(lists), on="group").fillna({"true": 0})
    totals = truth.xs("total", level="table").droplevel("answer").rename("true_total")
    rows = rows.join(totals, on=KEYS[:3]).fillna({"true_total": 0})
    error, bureau = rows["count"] - rows.true, bureau_variance(product, rows)
    has_table = rows.duplicated(["draw", *KEYS[:3]], keep=False)
    what = np.where(rows.table != "total", "cell", np.where(has_table, "total of a table", "total"))
    return rows.assign(what=what, square=error**2, bureau=bureau, standardised=(error / rows.std_error) ** 2)


def figures(rows: pd.DataFrame) -> dict[str, float]:
    large = rows[rows.true_total >= _LEAST_TRUE]
    ours, theirs = math.sqrt(large.square.mean()), math.sqrt(large.bureau.mean())
    spread = math.sqrt(rows[rows.true_total > 0].standardised.mean())
    return {"counts": len(large), "RMSE": ours, "the Bureau's": theirs, "ratio": ours / theirs, "spread": spread}


def describe(name: str, rows: pd.DataFrame, expected: float) -> None:
    kinds = ["geolevel", "tier", "form", "what"]
    found = [dict(zip(kinds, kind)) | figures(own) for kind, own in rows.groupby(kinds)]
    report(f"groups_{name}", [row for row in found if row["counts"] >= _LEAST_COUNTS])
    totals = rows[rows.table == "total"]
    lower = totals[~totals.geolevel.isin(["us", "state"])]
    tracts = totals.query("geolevel == 'tract' and tier == 'detailed' and form == 'alone' and 60 <= true <= 900")
    print(f"Tract totals of detailed groups alone, of 60 to 900: {figures(tracts)}")
    print(f"The spread of all counts: {rows.standardised.mean() ** 0.5:.2f}")
    print(f"Empty groups shown in a draw: {(lower.true == 0).sum() / DRAWS:.1f}; stated, at most {expected:.1f}")


def main(scale: str | None) -> None:
    lists = real_input("race_ethnicity_2020")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        source = scratch / "input" if scale else real_input("rhode_island_households")
        if scale:
            api.synth(f"output.path={source}", f"scale={scale}", "states=20", f"groups.path={lists}", "engine=local")
        for run, product in (("a", "ddhc_a"), ("b", "ddhc_b"), ("b_given_a", "ddhc_b")):
            releases, expected = [scratch / f"{run}{draw}" for draw in range(DRAWS)], 0.0
            for draw, output in enumerate(releases):
                keys = [f"product={product}", f"groups.path={lists}", f"input.path={source}", f"output.path={output}"]
                given = [f"given.release={scratch}/a{draw}"] if run == "b_given_a" else []
                with quietly():
                    # The two products' seeds differ, as their keys would.
                    manifest = api.run(*keys, *given, f"noise.test_seed={draw + DRAWS * (run != 'a')}", "engine=local")
                expected += sum(manifest["expected_empty_groups"].values()) / DRAWS
            describe(run, compared(product, releases, true_counts(product, source, lists), lists), expected)


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else None)
