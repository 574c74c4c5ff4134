"""What linking does to the errors of the detailed releases, and how long it takes.

python -m benchmarks.link                  the errors on Rhode Island, after the tuned plans and after the Bureau's
python -m benchmarks.link SCALE [FOLDER]   the time on a made-up nation. FOLDER keeps its releases for another run.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd
import psutil

import das
from benchmarks.common import PLACE, quietly, real_input, report
from benchmarks.watch import watch
from das import api

LEVELS = {"county": 5, "tract": 11, "block group": 12, "block": 15}
TABLES = {
    "relationship": ("persons", ["RELSHIP"]),
    "size": ("households", ["HHSIZE"]),
    "type": ("households", ["HHT"]),
    "tenure by age": ("households", ["TEN", "THHLDRAGE"]),
    "tenure by race": ("households", ["TEN", "THHSPAN", "THHRACE"]),
    "persons by tenure": ("members", ["TEN"]),
    "children by type": ("children", ["HHT"]),
}


def publish(
    source: Path, folder: Path, *, ending: str, further: tuple[str, ...], units_by: str | None = None
) -> dict[str, Path]:
    """Make the releases that linking needs, by the plans whose names have this ending, and some further ones."""
    products = {
        "redistricting": (f"pl94_persons{ending}", None),
        "units": ("pl94_units", "redistricting"),
        "persons": (f"dhc_persons{ending}", "redistricting"),
        "households": (f"dhc_households{ending}", "units"),
        **{name: (name, "redistricting") for name in further},
    }
    for seed, (name, (product, given)) in enumerate(products.items(), start=100):
        keys = [f"product={product}", f"input.path={source}", f"output.path={folder / name}", f"noise.test_seed={seed}"]
        if given:
            keys.append(f"given.release={folder / given}")
        if name == "units" and units_by:
            keys.append(f"estimator={units_by}")
        watch("run", *keys, "engine=local")
    return {name: folder / name for name in products}


def universes(persons_path: Path, units_path: Path) -> dict[str, pd.DataFrame]:
    persons, units = (pd.read_parquet(path).astype(str) for path in (persons_path, units_path))
    for rows in (persons, units):
        rows["GEOID"] = rows[PLACE[0]].str.cat(rows[PLACE[1:]])
    found = {"persons": persons, "households": units[units.HHSIZE != "0"]}
    if "MAFID" in persons:
        members = persons.merge(found["households"][["MAFID", "TEN", "HHT"]], on="MAFID")
        found |= {"members": members, "children": members[members.VOTING_AGE == "1"]}
    return found


def errors(truth: dict[str, pd.DataFrame], found: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Give the absolute error of each table's cells, added up, in the average inhabited area."""
    result: dict[str, dict[str, float]] = {level: {} for level in LEVELS}
    for name, (universe, columns) in TABLES.items():
        if universe not in found:
            continue
        true, published = (side[universe].value_counts(["GEOID", *columns]) for side in (truth, found))
        gaps = true.sub(published, fill_value=0).reset_index(name="gap")
        for level, width in LEVELS.items():
            summed = gaps.groupby([gaps.GEOID.str[:width], *columns]).gap.sum()
            result[level][name] = summed.abs().sum() / truth["persons"].GEOID.str[:width].nunique()
    return pd.DataFrame(result)


def accuracy(source: Path, scratch: Path) -> None:
    truth = universes(source / "persons.parquet", source / "units.parquet")
    evidence = "sdhc_persons", "sdhc_children"
    for case, ending, units_by in (("tuned", "_tuned", None), ("bureau", "", None), ("bureau_bayes", "", "bayes")):
        folder = scratch / f"plans{ending}"
        for name in ("units", "households"):  # the persons' releases serve again
            shutil.rmtree(folder / name, ignore_errors=True)
        releases = publish(source, folder, ending=ending, further=evidence, units_by=units_by)
        before = errors(truth, universes(releases["persons"] / "microdata", releases["households"] / "microdata"))
        for further in ((), evidence) if case == "tuned" else (evidence,):
            name = case if further else f"{case}_alone"
            listed = ",".join(str(releases[each]) for each in ("persons", "households", *further))
            with quietly():
                manifest = api.link(f"release=[{listed}]", f"output.path={folder / name}", "engine=local")
            after = errors(truth, universes(folder / name / "persons.parquet", folder / name / "units.parquet"))
            shown = before.reindex(after.index).map("{:,.2f}".format) + ", " + after.map("{:,.2f}".format)
            report(f"link_{name}", shown.reset_index(names="unlinked, linked").to_dict("records"))
            print({key: value for key, value in manifest.items() if key.endswith("_changed")})


def speed(scale: str, folder: Path) -> None:
    if not (folder / "input").exists():
        watch("synth", f"scale={scale}", f"output.path={folder}/input", "engine=local")
    releases = publish(folder / "input", folder, ending="_tuned", further=("sdhc_children",))
    listed = ",".join(str(releases[name]) for name in ("persons", "households", "sdhc_children"))
    shutil.rmtree(folder / "linked", ignore_errors=True)
    before = psutil.cpu_times()  # of the whole machine, since the workers are not this process's children
    watched = watch("link", f"release=[{listed}]", f"output.path={folder}/linked", "engine=local")
    after = psutil.cpu_times()
    persons = das.open_release(releases["redistricting"]).table("total")["count"].sum()
    busy = after.user + after.system - before.user - before.system
    row = {"scale": scale, "persons": f"{persons:,}", "seconds": watched.seconds, "of all cores": busy}
    row |= {"microseconds a person": 1e6 * busy / persons, "one worker, MB": watched.megabytes["worker"]}
    report(f"link_speed_{scale}", [row])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        if sys.argv[1:]:
            speed(sys.argv[1], Path(sys.argv[2] if sys.argv[2:] else temporary))
        else:
            accuracy(real_input("rhode_island_households"), Path(temporary))
