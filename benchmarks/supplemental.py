"""The Supplemental DHC on Rhode Island: its margins, how often they hold the truth, and what the caps leave out."""

import tempfile
from pathlib import Path

import pandas as pd

import das
from benchmarks.common import quietly, real_input, report
from das import api

DRAWS = 20
LEVELS = ("state", "county", "tract")
COUNTS = {"sdhc_persons": ("num_PH1", "PH2", "PH4", "PH7"), "sdhc_children": ("PH3", "PH6")}
AVERAGES = ("PH1", "PH5", "PH8")
SOME_ITERATIONS = ("", "A", "B", "H")


def names(tables: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(table, table + end) for table in tables for end in SOME_ITERATIONS if not end or table[-1] not in "26"]


def run(command: str, source: Path, output: Path, product: str, *keys: str) -> str:
    getattr(api, command)(f"product={product}", f"input.path={source}", f"output.path={output}", "engine=local", *keys)
    return str(output)


def queried(releases: str, name: str, level: str, scratch: Path) -> pd.DataFrame:
    output = scratch / "answers.csv"
    output.unlink(missing_ok=True)
    api.query(f"release=[{releases}]", f"query={name}", f"geolevel={level}", f"output.path={output}")
    return pd.read_csv(output)


def measured(source: Path, scratch: Path) -> list[dict[str, str]]:
    """Give the median margin of each table for everyone, and the coverage of it and some of its iterations."""
    exact = "budget.rho=1e9", "noise.test_seed=0"
    truth = {product: das.open_release(run("run", source, scratch / product, product, *exact)) for product in COUNTS}
    units = "given.release=" + run("run", source, scratch / "units", "pl94_units", *exact)
    households = run("run", source, scratch / "households", "dhc_households", units, *exact)
    units = "given.release=" + run("run", source, scratch / "noisy_units", "pl94_units", "noise.test_seed=0")
    true = {
        (name, level): truth[product].table(name, geolevel=level)["count"]
        for product, tables in COUNTS.items()
        for _, name in names(tables)
        for level in LEVELS
    }
    for _, name in names(AVERAGES):
        for level in LEVELS:
            true[name, level] = truth["sdhc_persons"].table(name, geolevel=level, per=households)["average"]

    found = []
    for draw in range(1, DRAWS + 1):
        # Products that shared a seed would share their noise.
        seeds = (f"noise.test_seed={10 * draw + number}" for number in range(3))
        noisy = {
            product: run("measure", source, scratch / f"{product}{draw}", product, next(seeds)) for product in COUNTS
        }
        per = run("measure", source, scratch / f"households{draw}", "dhc_households_tuned", units, next(seeds))
        asked = [(noisy[product], *each) for product, tables in COUNTS.items() for each in names(tables)]
        asked += [(f"{noisy['sdhc_persons']},{per}", *each) for each in names(AVERAGES)]
        for releases, title, name in asked:
            for level in LEVELS:
                rows = queried(releases, name, level, scratch).assign(truth=true[name, level]).dropna()
                covers = rows.truth.between(rows.lower, rows.upper)
                margin = (rows.upper - rows.estimate).median()
                found.append((title, name == title, level, covers.sum(), len(rows), margin))
    results = pd.DataFrame(found, columns=["table", "is_everyone", "level", "covered", "figures", "margin"])
    sums = results.groupby(["table", "level"], sort=False)[["covered", "figures"]].sum()
    margins = results[results.is_everyone].groupby(["table", "level"], sort=False).margin.median()
    shown = margins.map("{:.3g}".format) + (100 * sums.covered / sums.figures).map(", {:.0f}%".format)
    table = shown.unstack()[list(LEVELS)].reset_index().to_dict("records")

    persons = pd.read_parquet(source / "persons.parquet", columns=["RELSHIP", "VOTING_AGE"]).query("RELSHIP < '37'")
    for product, everyone in zip(COUNTS, (len(persons), (persons.VOTING_AGE == "1").sum())):
        dropped = everyone - truth[product].table("total")["count"].sum()
        table.append({"table": f"dropped by {product}", "state": f"{dropped:,} of {everyone:,}"})
    return table


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary, quietly():
        rows = measured(real_input("rhode_island_households"), Path(temporary))
    report("supplemental", rows)
