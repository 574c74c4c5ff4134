"""The estimators and the spines side by side on real data: the mean of three draws at the production budget."""

import tempfile
from collections import defaultdict
from pathlib import Path

import pandas as pd

from benchmarks.common import counted, quietly, real_input, report
from das import api

DRAWS = 3
INPUTS = {"Rhode Island": "rhode_island_2010", "Alaska": "alaska_2000", "Providence": "providence_2018"}
SPINES = {
    "standard": (),
    "bureau2020": ("spine=bureau2020",),
    "optimized": ("spine=optimized",),
    "optimized, following SLDL": ("spine=optimized", "spine.follow=SLDL"),
}
AREAS = {
    "Alaska": {"tribal areas": "AIANHH"},
    "Rhode Island": {"places": "PLACE", "block groups": "block group", "tracts": "tract", "house districts": "SLDL"},
}


def blocks_of(source: Path) -> pd.DataFrame:
    """The geography of the blocks that have units."""
    units = pd.read_parquet(source / "units.parquet")
    blocks = pd.read_csv(source / "geography.csv", dtype=str).set_index("GEOID", drop=False).rename_axis(None)
    blocks = blocks[blocks.index.isin(units.TABBLKST + units.TABBLKCOU + units.TABTRACTCE + units.TABBLK)]
    blocks = blocks.replace({"AIANHH": {"9999": None}, "PLACE": {"99999": None}})
    return blocks.assign(
        **{"tract": blocks.GEOID.str[:11], "block group": blocks.GEOID.str[:12], "block": blocks.GEOID}
    )


def mean_error(blocks: pd.DataFrame, gains: pd.DataFrame, column: str, by: tuple[str, ...] = ()) -> float:
    by_area = gains.groupby([gains.GEOID.map(blocks[column]), *by])["count"].sum()
    return by_area.abs().sum() / blocks[column].nunique()


def estimator_errors(blocks: pd.DataFrame, truth: pd.DataFrame, gains: pd.DataFrame) -> dict[str, float]:
    size, gain = (rows.groupby("GEOID")["count"].sum().reindex(blocks.index, fill_value=0) for rows in (truth, gains))
    groups = truth.groupby(["GEOID", "group"])["count"].sum()
    around = truth.groupby([truth.GEOID.str[:12], "group"])["count"].sum().groupby(level=0).idxmax().str[1]
    largest = groups.groupby(level=0).idxmax()
    enclaves = list(largest[largest.str[1] != largest.index.str[:12].map(around)])
    enclave_gain = gains.groupby(["GEOID", "group"])["count"].sum().loc[enclaves]
    return {
        "tract total": mean_error(blocks, gains, "tract"),
        "tract cells": mean_error(blocks, gains, "tract", ("cell",)),
        "block group cells": mean_error(blocks, gains, "block group", ("cell",)),
        "block total": mean_error(blocks, gains, "block"),
        "block cells": mean_error(blocks, gains, "block", ("cell",)),
        "bias: under 10": gain[size < 10].mean(),
        "bias: largest tenth": gain[size >= size.quantile(0.9)].mean(),
        "bias: enclaves": enclave_gain.mean(),
        "bias: enclaves of 10 or more": enclave_gain[groups.loc[enclaves] >= 10].mean(),
    }


def main() -> None:
    by_estimator: dict[tuple[str, str], list[dict[str, float]]] = defaultdict(list)
    by_spine: dict[str, list[dict[str, float]]] = defaultdict(list)
    for place, name in INPUTS.items():
        source = real_input(name)
        blocks, truth = blocks_of(source), counted(source / "persons.parquet")
        for seed in range(DRAWS):
            for spine, keys in SPINES.items() if place in AREAS else [("standard", ())]:
                with tempfile.TemporaryDirectory() as scratch, quietly():
                    api.measure(f"input.path={source}", f"output.path={scratch}/nmf", f"noise.test_seed={seed}", *keys)
                    for estimator in ("topdown", "gls", "bayes") if spine == "standard" else ("gls",):
                        api.estimate(
                            f"release={scratch}/nmf", f"output.path={scratch}/{estimator}", f"estimator={estimator}"
                        )
                        found = counted(Path(scratch, estimator, "microdata"))
                        gains = pd.concat([found, truth.assign(count=-truth["count"])], ignore_index=True)
                        if spine == "standard":
                            by_estimator[place, estimator].append(estimator_errors(blocks, truth, gains))
                        if estimator == "gls":
                            areas = AREAS.get(place, {}).items()
                            by_spine[spine].append({f"{place}'s {a}": mean_error(blocks, gains, c) for a, c in areas})
    means = {key: pd.DataFrame(draws).mean().to_dict() for key, draws in (by_estimator | by_spine).items()}
    report("estimators", [{"input": key[0], "estimator": key[1], **means[key]} for key in by_estimator])
    report("spines", [{"spine": key, **means[key]} for key in by_spine])


if __name__ == "__main__":
    main()
