"""Forty district plans, scored in one call with margins of error, and a map of the best. It needs GeoPandas.

It writes the folder `district_plans` where it is run.
"""

from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import shapely

import das
import das.api

# A made-up city of 24 by 24 square blocks, in tracts of 6 by 6.
x, y = np.divmod(np.arange(24 * 24), 24)
tract, group, block = 1 + 4 * (x // 6) + y // 6, 1 + x % 6 // 3, 6 * (x % 3) + y % 6
geoids = [f"44007{t:04d}00{g}{b:03d}" for t, g, b in zip(tract, group, block)]
shapes = geopandas.GeoDataFrame({"GEOID": geoids}, geometry=shapely.box(x, y, x + 1, y + 1))

Path("district_plans").mkdir()
shapes[["GEOID"]].to_csv("district_plans/blocks.csv", index=False)
das.api.synth("geography.path=district_plans/blocks.csv", "output.path=district_plans/input", "engine=local")
das.protect(input="district_plans/input", output="district_plans/release", engine="local")

# An analyst starts here, with the published release. Each plan has six districts, around centres drawn at random.
release = das.open_release("district_plans/release")
rng = np.random.default_rng(1)
centres = rng.normal([[4, 12, 20, 4, 12, 20], [6, 6, 6, 18, 18, 18]], 2, (40, 2, 6))[..., None]
nearest = np.hypot(x - centres[:, 0], y - centres[:, 1]).argmin(axis=1)
plans = pd.DataFrame({"GEOID": geoids} | {f"plan {number}": 1 + own for number, own in enumerate(nearest, 1)})

totals = release.table("total", areas=plans).groupby("plan")["count"]
spread = (totals.max() - totals.min()) / totals.mean()
best = spread.idxmin()
print(f"The most even is {best}: its districts differ by {spread[best]:.0%} of their mean population.")

hispanic_adults = {"cells": "votingage=2; hispanic=Hispanic", "over": "votingage=2"}
shares = release.estimate(**hispanic_adults, areas=plans)
print(shares[shares.plan == best].to_string())

figure = release.map(**hispanic_adults, areas=plans, column=best, shapes=shapes, show=["estimate", "margin"])
figure.savefig("district_plans/map.png")
print("The map is district_plans/map.png.")
