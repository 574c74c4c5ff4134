"""The true tables of `ddhc_a` and `ddhc_b`, by pandas alone, from the Bureau's definitions. No code of das is used."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import PLACE

RACE = [f"QRACE{number}" for number in range(1, 9)]
KEYS = ["geolevel", "area", "group", "table", "answer"]
_AGES = {
    "T02001": [0, 18, 45, 65],
    "T02002": [0, 5, 18, 25, 35, 45, 55, 65, 75],
    "T02003": [0, 5, 10, 15, 18, 20, 21, 22, 25, 30, 35, 40, 45, 50, 55, 60, 62, 65, 67, 70, 75, 80, 85],
}
_TYPES = {"T03002": [0, 0, 0, 1, 1, 1, 1], "T03003": [0, 1, 1, 2, 3, 2, 3], "T03004": [0, 1, 2, 3, 4, 3, 4]}  # by HHT


def _list(folder: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(folder / f"{name}.txt", sep="|", dtype=str, keep_default_na=False)


def groups_in(lists: Path) -> pd.DataFrame:
    """A row for each group that is published, by its code."""
    race = _list(lists, "race-characteristic-iterations")
    rows = pd.concat([race, _list(lists, "ethnicity-characteristic-iterations")]).set_index("ITERATION_CODE")
    rows = rows[rows.LEVEL != "0"]
    columns = {
        "tier": rows.LEVEL.map({"1": "regional", "2": "detailed"}),
        "form": rows.ALONE.map({"True": "alone", "False": "any"}).fillna("ethnicity"),
        "is_rare": rows.DETAILED_ONLY == "True",
    }
    return pd.DataFrame(columns).rename_axis("group")


def _members(records: pd.DataFrame, lists: Path) -> pd.DataFrame:
    """A row for each distinct set of codes, and each group that it is in."""
    pairs, forms = _list(lists, "race-and-ethnicity-code-to-iteration"), groups_in(lists).form.to_dict()
    pairs = pairs[pairs.ITERATION_CODE.isin(forms)]
    having = pairs.groupby("RACE_ETH_CODE").ITERATION_CODE.agg(set).to_dict()
    rows = []
    for codes, *races, ethnicity in records.drop_duplicates("codes")[["codes", *RACE, "QSPAN"]].fillna("").values:
        of_each = [having.get(code, set()) for code in races if code]
        own = [group for group in set.union(*of_each) if forms[group] == "any"]
        own += [group for group in set.intersection(*of_each) if forms[group] == "alone"]
        own += [group for group in having.get(ethnicity, ()) if forms[group] == "ethnicity"]
        rows += [(codes, group) for group in own]
    return pd.DataFrame(rows, columns=["codes", "group"]).astype({"group": "category"})


def true_counts(product: str, source: Path, lists: Path) -> pd.Series:
    """Every count that is not zero, of every table and level, whether or not it would be published."""
    records = pd.read_parquet(source / ("persons.parquet" if product == "ddhc_a" else "units.parquet"))
    if product == "ddhc_a":
        sex, age = records.QSEX.astype(int) - 1, records.QAGE.astype(int)
        cells = {name: sex * len(ages) + np.searchsorted(ages, age, "right") - 1 for name, ages in _AGES.items()}
        cells["sex"] = sex
    else:
        records = records[records.HH_STATUS == "1"]
        cells = {name: np.array(types)[records.HHT.astype(int) - 1] for name, types in _TYPES.items()}
        cells["T04002"] = np.minimum(records.TEN.astype(int), 3) - 1
    records = records.assign(codes=records.groupby([*RACE, "QSPAN"], dropna=False).ngroup(), total=0, **cells)
    if (source / "geography.csv").exists():
        blocks = pd.read_csv(source / "geography.csv", dtype=str)
    else:
        blocks = pd.read_parquet(source / "geography.parquet")
    geoids = records[PLACE[0]].str.cat(records[PLACE[1:]])
    place, tribal = (
        blocks.set_index("GEOID")[name].reindex(geoids).set_axis(records.index) for name in ("PLACE", "AIANHH")
    )
    areas = {"us": "US", "state": geoids.str[:2], "county": geoids.str[:5], "tract": geoids.str[:11]}
    areas |= {"place": (geoids.str[:2] + place).where(place != "99999"), "tribal_area": tribal.where(tribal != "9999")}
    rows = records.assign(**areas).astype(dict.fromkeys(areas, "category"))[["codes", "total", *cells, *areas]]
    rows = rows.merge(_members(records, lists))
    found = {
        (level, table): rows.groupby([level, "group", table], observed=True)
        .size()
        .rename_axis(["area", "group", "answer"])
        for level in areas
        for table in ("total", *cells)
    }
    counts = pd.concat({key: own.reset_index(name="true") for key, own in found.items()}, names=["geolevel", "table"])
    return counts.reset_index().astype({"area": str, "group": str}).set_index(KEYS).true
