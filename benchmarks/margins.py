"""How often the 90% intervals on the official counts hold the truth, and how wide they are, on real data.

Name some estimators as arguments to run only those.
"""

import sys
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

import das
from benchmarks.common import counted, real_input, report

SEEDS = range(300, 308)  # none of which was used in developing the stand-in
INPUTS = {"Rhode Island": "rhode_island_2010", "Alaska": "alaska_2000"}
ESTIMATORS = ("gls", "bayes")
LEVELS = {"blocks": 15, "block groups": 12, "tracts": 11}
COLUMNS = {"places": "PLACE", "house districts": "SLDL"}
ASKED = {
    "total": {},
    "Hispanic": {"cells": "hispanic=Hispanic"},
    "Hispanic share": {"cells": "hispanic=Hispanic", "over": "all"},
}


def plans_of(source: Path) -> pd.DataFrame:
    """Each kind of area as a plan over the blocks that have units. The other blocks are known to be empty."""
    units = pd.read_parquet(source / "units.parquet")
    blocks = pd.read_csv(source / "geography.csv", dtype=str).set_index("GEOID").replace({"PLACE": {"99999": None}})
    plans = pd.DataFrame({name: blocks.index.str[:width] for name, width in LEVELS.items()}, index=blocks.index)
    for name, column in COLUMNS.items():
        if column in blocks and blocks[column].nunique() > 1:
            plans[name] = blocks[column]
    has_units = plans.index.isin(units.TABBLKST + units.TABBLKCOU + units.TABTRACTCE + units.TABBLK)
    return plans.where(pd.Series(has_units, plans.index), axis=0)


def true_figures(source: Path, plans: pd.DataFrame) -> pd.DataFrame:
    """The true figures, by plan and area."""
    rows = counted(source / "persons.parquet")
    blocks = rows.assign(total=rows["count"], Hispanic=rows["count"] * (rows.group >= 63)).groupby("GEOID")
    blocks = blocks[["total", "Hispanic"]].sum().reindex(plans.index, fill_value=0)
    sums = pd.concat({plan: blocks.groupby(plans[plan]).sum() for plan in plans}, names=["plan", "area"])
    return sums.assign(**{"Hispanic share": sums.Hispanic / sums.total})


def intervals(release: das.Release, replicates: str, plans: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """Each figure's error, the half-width of its interval, and whether that holds the truth."""
    found = []
    for name, question in ASKED.items():
        blocks = release.table(**question, geolevel="block", replicates=replicates).assign(plan="blocks")
        others = release.table(**question, areas=plans.drop(columns="blocks").reset_index(), replicates=replicates)
        rows = pd.concat([blocks, others])
        rows = rows.rename(columns={"share": "count"}).join(truth[name].rename("true"), on=["plan", "area"])
        rows = rows.dropna(subset=["count", "true", "lower"])
        half_widths = (rows.upper - rows.lower) / 2
        covered = rows.true.between(rows.lower, rows.upper)
        errors = (rows["count"] - rows.true).abs()
        found.append(
            pd.DataFrame({"figure": name, "areas": rows.plan, "covered": covered, "half": half_widths, "error": errors})
        )
    return pd.concat(found)


def main() -> None:
    warnings.filterwarnings("ignore", ".* in no area of places", das.DasWarning)
    draws: dict[tuple[str, str], list[pd.DataFrame]] = defaultdict(list)
    for place, name in INPUTS.items():
        source = real_input(name)
        plans = plans_of(source)
        truth = true_figures(source, plans)
        for estimator in sys.argv[1:] or ESTIMATORS:
            for seed in SEEDS:
                with tempfile.TemporaryDirectory() as scratch:
                    output = Path(scratch, "release")
                    release = das.protect(
                        input=source, output=output, estimator=estimator, test_seed=seed, engine="local"
                    )
                    replicates = release.replicate(Path(scratch, "replicates"), engine="local")
                    draws[place, estimator].append(intervals(release, replicates, plans, truth))
    rows = []
    for (place, estimator), found in draws.items():
        for figure, of_figure in pd.concat(found).groupby("figure", sort=False):
            shown = {
                areas: f"{each.covered.mean():.1%}, {each.half.mean() / np.quantile(each.error, 0.9):.2f}"
                for areas, each in of_figure.groupby("areas", sort=False)
            }
            rows.append({"input": place, "estimator": estimator, "figure": figure, **shown})
    report("margins", rows)


if __name__ == "__main__":
    main()
