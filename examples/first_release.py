"""A first release, from pandas DataFrames. It writes the folder `first_release` where it is run."""

import numpy as np
import pandas as pd

import das

rng = np.random.default_rng(1)

# The geography is public, and lists every block, whether or not anyone lives there.
blocks = [f"44007{tract:04d}00{group}{block:03d}" for tract in (1, 2, 3) for group in (1, 2) for block in range(20)]
geography = pd.DataFrame({"GEOID": blocks})

# The records are confidential. These are made up: 3,000 occupied homes, and 7,000 persons in their blocks.
units = pd.DataFrame({"GEOID": rng.choice(blocks, 3000), "RTYPE": 2, "GQTYPE_PL": 0, "HH_STATUS": 1})
persons = pd.DataFrame(
    {
        "GEOID": rng.choice(units.GEOID, 7000),
        "GQTYPE_PL": 0,  # in a household
        "VOTING_AGE": rng.choice([1, 2], 7000, p=[0.2, 0.8]),
        "CENHISP": rng.choice([1, 2], 7000, p=[0.7, 0.3]),
        "CENRACE": rng.choice([1, 2, 4, 7], 7000, p=[0.6, 0.25, 0.1, 0.05]),
    }
)

release = das.protect(
    persons=persons,
    units=units,
    geography=geography,
    output="first_release",
    product="pl94_persons",
    rho="1/2",
    engine="local",
)
print(release)

# Everything from here on reads only the release, so it may be published.
print(release.table("hispanic", geolevel="tract").to_string())
print(release.estimate(cells="hispanic=Hispanic", over="all", geolevel="tract").to_string())
