"""A small census of whole households, with the columns that examples/linking reads."""

import numpy as np
import pandas as pd
from helpers import ROOT

EXAMPLE = ROOT / "examples/linking"
PLACE = ["REG", "PROV", "MUN", "EA"]
TYPES = {(0, 0, 0): "single", (1, 0, 0): "couple", (1, 1, 0): "couple_kids", (0, 1, 0): "lone_parent"}


def type_of(roles):
    roles = set(roles)
    return TYPES.get(tuple(int(role in roles) for role in ("PARTNER", "CHILD", "OTHER")), "other")


def census_of_homes(count=900, seed=0):
    rng = np.random.default_rng(seed)
    areas = [(r, f"{r}{p}", f"{r}{p}-{m}", f"E{e}") for r in "NS" for p in "AB" for m in range(2) for e in range(2)]
    persons, households = [], []
    for number in range(count):
        age, sex = rng.integers(20, 85), rng.integers(2)
        members = [("HEAD", age, sex)]
        members += [("PARTNER", age + rng.integers(-4, 5), 1 - sex)] * (rng.random() < 0.55)
        members += [("CHILD", max(age - rng.integers(20, 38), 0), rng.integers(2)) for _ in range(rng.poisson(0.7))]
        members += [("OTHER", rng.integers(90), rng.integers(2))] * (rng.random() < 0.08)
        home = dict(zip(PLACE, areas[rng.integers(len(areas))]))
        home |= {"HHID": f"{number:05d}", "HHTYPE": type_of(role for role, *_ in members)}
        tenure = rng.choice(["OWN", "RENT", "OTH"], p=[0.6, 0.35, 0.05])
        households.append(home | {"TENURE": tenure, "DWELL": "HOUSE", "HHSIZE": min(len(members), 8)})
        persons += [home | {"REL": role, "AGE": age, "SEX": "MF"[sex], "CIT": "NAT"} for role, age, sex in members]
    tables = {"persons": persons, "households": households, "geography": [dict(zip(PLACE, area)) for area in areas]}
    return {name: pd.DataFrame(rows).astype(str) for name, rows in tables.items()}
