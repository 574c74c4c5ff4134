"""The redistricting tables and the groups of races in them, as plans and releases are judged on them."""

import numpy as np

from das.model.us.census import RACES

# The redistricting tables stand for their cross-tabulations, without subtotals.
MARGINALS = {
    "P1": "cenrace",
    "P2": "hispanic*cenrace",
    "P3": "votingage*cenrace",
    "P4": "votingage*hispanic*cenrace",
    "P5": "hhgq",
    "H1": "h1",
}
# These leave out the first level of an attribute: children, or persons in households.
WITHOUT_FIRST = {"P3": "votingage", "P4": "votingage", "P5": "hhgq"}

HISPANIC = ("hispanic", 2)  # the census's attributes, by name and size
CENRACE = ("cenrace", 63)
RACE_GROUPS = (*(f"{race} alone" for race in RACES), "Two or more races")
# The Bureau's test counts White and one other race with that other race.
REDISTRICTING_RACES = np.array([0, 1, 2, 3, 4, 5, 1, 2, 3, 4, 5, *[6] * 52])
