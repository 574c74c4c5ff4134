"""How often the 90% intervals of `das query` hold the truth, and its mean error, over repeated draws on real data."""

import tempfile
from collections import defaultdict

import numpy as np
import pandas as pd

from benchmarks.common import counted, quietly, real_input, report
from das import api

DRAWS = 24
AREAS = {"tracts": "geolevel=tract", "house districts": "areas.column=SLDL"}
SMALL = 5


def main() -> None:
    source = real_input("rhode_island_2010")
    truth = counted(source / "persons.parquet")
    geography = pd.read_csv(source / "geography.csv", dtype=str)
    geography = (
        geography.set_index("GEOID")
        .assign(tracts=lambda g: g.index.str[:11])
        .rename(columns={"SLDL": "house districts"})
    )
    draws: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    for seed in range(DRAWS):
        with tempfile.TemporaryDirectory() as scratch, quietly():
            api.measure(f"input.path={source}", f"output.path={scratch}/nmf", f"noise.test_seed={seed}")
            for areas, key in AREAS.items():
                table = truth.groupby([truth.GEOID.map(geography[areas]), "group"])["count"].sum().unstack(fill_value=0)
                table = table.reindex(index=sorted(set(geography[areas])), columns=range(126), fill_value=0).to_numpy()
                for query, true in (("total", table.sum(1)), ("hispanic*cenrace", table.ravel())):
                    api.query(f"release={scratch}/nmf", f"query={query}", key, f"output.path={scratch}/{areas}{query}")
                    found = pd.read_csv(f"{scratch}/{areas}{query}").assign(true=true)
                    kept = found[found.std_error > 0] if query == "total" else found[found.true < SMALL]
                    # Totals add up to an invariant, so only a subset's mean error can show a bias.
                    small = kept[kept.true <= kept.true.median()] if query == "total" else kept
                    covered = kept.true.between(kept.lower, kept.upper).mean()
                    what = "totals" if query == "total" else f"Hispanic-by-race cells under {SMALL}"
                    draws[areas, what].append((covered, (small.estimate - small.true).mean()))
    rows = []
    for (areas, what), figures in draws.items():
        (covered, bias) = np.mean(figures, axis=0)
        (_, doubt) = np.std(figures, axis=0, ddof=1) / DRAWS**0.5
        rows.append(
            {"areas": areas, "counts": what, "covered, %": 100 * covered, "mean error": f"{bias:.3f} ± {doubt:.3f}"}
        )
    report("coverage", rows)


if __name__ == "__main__":
    main()
