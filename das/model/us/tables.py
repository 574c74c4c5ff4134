"""The redistricting tables, P1 to P5 and H1, with the Bureau's cell names and labels."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from das.model.arrays import Bools, Ints
from das.model.schema import Query, Schema
from das.model.us.census import COMBINATIONS, RACES

_PEOPLE = (("votingage", 2), ("hispanic", 2), ("cenrace", 63))
_NUMBERS = ("one race", "two races", "three races", "four races", "five races", "six races")
_FACILITIES = (
    "Correctional facilities for adults",
    "Juvenile facilities",
    "Nursing facilities/Skilled-nursing facilities",
    "Other institutional facilities",
    "College/University student housing",
    "Military quarters",
    "Other noninstitutional facilities",
)
Cell = tuple[str, Bools]


@dataclass(frozen=True)
class PublishedTable:
    name: str
    title: str
    axes: tuple[tuple[str, int], ...]  # the attributes or recodes that it needs, with their sizes
    labels: tuple[str, ...]
    sums: Ints  # by combination of the axes' levels, then cell: 1 where the cell counts it

    @property
    def cells(self) -> list[str]:
        return [f"{self.name[0]}{int(self.name[1:]):03d}{n + 1:04d}" for n in range(len(self.labels))]

    def query(self, schema: Schema) -> Query | None:
        """None if the schema cannot give this table."""
        if not set(self.axes) <= {(axis.name, axis.size) for axis in schema.axes}:
            return None
        query = schema.query("*".join(name for name, _ in self.axes))
        return query if tuple((axis.name, axis.size) for axis in query.axes) == self.axes else None


@cache
def published_tables() -> dict[str, PublishedTable]:
    adult, hispanic, race = (levels.ravel() for levels in np.indices((2, 2, 63)))
    by_race = [(label, inside[race]) for label, inside in _race_cells()]
    by_origin = [by_race[0], ("Total: Hispanic or Latino", hispanic == 1)]
    by_origin += [(f"Total: Not Hispanic or Latino{label[5:]}", inside & (hispanic == 0)) for label, inside in by_race]
    origin = "Hispanic or Latino, and Not Hispanic or Latino by Race"
    adults = "for the Population 18 Years and Over"
    occupied = np.array([False, True])
    housing = [("Total", occupied | True), ("Total: Occupied", occupied), ("Total: Vacant", ~occupied)]
    tables = (
        ("P1", "Race", _PEOPLE, by_race),
        ("P2", origin, _PEOPLE, by_origin),
        ("P3", f"Race {adults}", _PEOPLE, [(label, inside & (adult == 1)) for label, inside in by_race]),
        ("P4", f"{origin} {adults}", _PEOPLE, [(label, inside & (adult == 1)) for label, inside in by_origin]),
        ("P5", "Group Quarters Population by Major Group Quarters Type", (("hhgq", 8),), _facility_cells()),
        ("H1", "Occupancy Status", (("h1", 2),), housing),
    )
    return {
        name: PublishedTable(name, title, axes, tuple(c[0] for c in cells), np.array([c[1] for c in cells], np.int64).T)
        for name, title, axes, cells in tables
    }


def _race_cells() -> list[Cell]:
    sizes = np.array([len(races) for races in COMBINATIONS])
    several = "Total: Population of two or more races"
    cells = [("Total", sizes > 0)]
    for size, number in enumerate(_NUMBERS, 1):
        heading = f"{'Total' if size == 1 else several}: Population of {number}"
        cells += [(several, sizes > 1)] * (size == 2) + [(heading, sizes == size)]
        for code in np.flatnonzero(sizes == size):
            races = "; ".join(RACES[race] for race in COMBINATIONS[code]) + " alone" * (size == 1)
            cells.append((f"{heading}: {races}", np.arange(63) == code))
    return cells


def _facility_cells() -> list[Cell]:
    hhgq = np.arange(8)
    cells = [("Total", hhgq > 0)]
    for heading, kinds in (("Institutionalized", [1, 2, 3, 4]), ("Noninstitutionalized", [5, 6, 7])):
        cells.append((f"Total: {heading} population", np.isin(hhgq, kinds)))
        cells += [(f"Total: {heading} population: {_FACILITIES[kind - 1]}", hhgq == kind) for kind in kinds]
    return cells
