"""A census of one's own: a product for households, tried on made-up records, with a report of its errors.

It writes the folder `own_census` where it is run.
"""

from pathlib import Path

import pandas as pd

import das
import das.api

PRODUCT = """
name: households
title: Census of households
records: {table: households}
geography:
  columns: [REGION, TOWN]
  levels: {nation: 0, region: REGION, town: TOWN}
attributes:
  size: {column: SIZE, codes: 1..6}
  family: {column: FAMILY, codes: {Living alone: A, Couple: C, Other: O}}
  tenure: {column: TENURE, codes: {Owned: 1, Rented: 2, Not stated: ''}}
structural_zeros:
  - {size: 1, family: [Couple, Other]}
  - {size: 2..6, family: Living alone}
exact_totals: nation
budget:
  rho: 1/2
  geolevels: {nation: 1/5, region: 3/10, town: 1/2}
  queries: {total: 1/4, tenure: 1/4, detailed: 1/2}
"""
folder = Path("own_census")
folder.mkdir()
(folder / "households.yaml").write_text(PRODUCT)

# A column such as REGION_NAME gives the names that tables and reports show beside the codes.
regions = {"N": "North", "C": "Centre", "S": "South"}
towns = [(region, name, f"{town:02d}") for region, name in regions.items() for town in range(1, 31)]
pd.DataFrame(towns, columns=["REGION", "REGION_NAME", "TOWN"]).to_csv(folder / "towns.csv", index=False)

# Try the product on made-up records, before any real ones.
das.api.synth(
    f"product={folder}/households.yaml",
    f"geography.path={folder}/towns.csv",
    "records=30000",
    f"output.path={folder}/input",
    "engine=local",
)
release = das.protect(
    households=pd.read_parquet(folder / "input/households.parquet"),
    geography=folder / "towns.csv",
    product=folder / "households.yaml",
    output=folder / "release",
    engine="local",
)
print(release.table("tenure", geolevel="region"))

das.api.evaluate(
    f"input.path={folder}/input",
    "input.public=true",
    f"release={release.path}",
    f"output.path={folder}/report",
    "engine=local",
)
