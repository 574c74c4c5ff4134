"""How often the 90% intervals on two named tables of the tuned detailed plans hold the truth, in Rhode Island."""

import tempfile

import numpy as np
import pandas as pd

import das
from benchmarks.common import real_input, report
from benchmarks.dhc import GIVEN, TUNED

REPLICATES = 5
LEVELS = {"county": 5, "tract": 11, "block_group": 12, "block": 15}
# Typed from the Bureau's layout, so that the truth does not go through the recode that is being measured.
P12_STARTS = [5, 10, 15, 18, 20, 21, 22, 25, 30, 35, 40, 45, 50, 55, 60, 62, 65, 67, 70, 75, 80, 85]


def true_cells(source: str) -> dict[str, pd.DataFrame]:
    """Each record's block, and the number of its finest cell in P12 or in H9."""
    persons, units = (pd.read_parquet(f"{source}/{name}.parquet") for name in ("persons", "units"))
    homes = units[units.HHSIZE.astype(int) > 0]
    bands = np.searchsorted(P12_STARTS, persons.QAGE.astype(int), "right")
    numbers = {
        "P12": (persons, 24 * persons.QSEX.astype(int) - 21 + bands),
        "H9": (homes, homes.HHSIZE.astype(int) + 1),
    }
    return {
        name: pd.DataFrame({"block": rows.TABBLKST + rows.TABBLKCOU + rows.TABTRACTCE + rows.TABBLK, "cell": cells})
        for name, (rows, cells) in numbers.items()
    }


def coverage(found: pd.DataFrame, truth: pd.DataFrame, width: int) -> str:
    """The share of the intervals that hold the truth, and their mean half-width."""
    counts = truth.groupby([truth.block.str[:width], "cell"]).size()
    found = found.assign(cell=found.cell.astype(str).str[-4:-1].astype(int), area=found.area.astype(str))
    found = found[found.cell.isin(truth.cell) & found.area.isin(counts.index.levels[0])]
    true = counts.reindex(pd.MultiIndex.from_frame(found[["area", "cell"]]), fill_value=0).to_numpy()
    return f"{((found.lower <= true) & (true <= found.upper)).mean():.0%}, {(found.upper - found.lower).mean() / 2:.1f}"


def main() -> None:
    source = str(real_input("rhode_island_households"))
    releases: dict[str | None, das.Release] = {}
    replicates: dict[str | None, str] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for product in TUNED:
            earlier = GIVEN.get(product)
            given, output = releases.get(earlier), f"{scratch}/{product}"
            releases[product] = das.protect(
                input=source, output=output, product=product, given=given, test_seed=300, engine="local"
            )
            replicates[product] = releases[product].replicate(
                f"{output}-replicates",
                count=REPLICATES,
                given=given,
                given_replicates=replicates.get(earlier),
                engine="local",
            )
        rows = []
        for (name, truth), product in zip(true_cells(source).items(), ("dhc_persons_tuned", "dhc_households_tuned")):
            row = {"table": name}
            for level, width in LEVELS.items():
                found = releases[product].table(name, geolevel=level, replicates=replicates[product])
                row[level] = coverage(found, truth, width)
            rows.append(row)
    report("dhc_margins", rows)


if __name__ == "__main__":
    main()
