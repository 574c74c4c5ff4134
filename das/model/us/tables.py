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
Cell = tuple[str, Bools]  # a published cell's label, and the combinations of the axes' levels that it counts


@dataclass(frozen=True)
class PublishedTable:
    """One of the Bureau's tables, as sums of a query's answers."""

    name: str
    title: str
    axes: tuple[tuple[str, int], ...]  # the attributes or recodes that it needs, with their sizes
    labels: tuple[str, ...]
    sums: Ints  # by combination of the axes' levels, then cell: 1 where the cell counts it

    @property
    def cells(self) -> list[str]:
        """The Bureau's names for the cells, such as P0010001."""
        letter, number = self.name[0], int(self.name[1:])
        return [f"{letter}{number:03d}{cell:04d}" for cell in range(1, len(self.labels) + 1)]

    def query(self, schema: Schema) -> Query | None:
        """Give the query whose answers `sums` adds up, or None if the schema cannot give this table."""
        if not set(self.axes) <= {(axis.name, axis.size) for axis in schema.axes}:
            return None
        query = schema.query("*".join(name for name, _ in self.axes))
        if tuple((axis.name, axis.size) for axis in query.axes) != self.axes:  # they are in another order
            return None
        return query


@cache
def published_tables() -> dict[str, PublishedTable]:
    """Give the redistricting tables by name."""
    adult, hispanic, race = np.indices([size for _, size in _PEOPLE]).reshape(len(_PEOPLE), -1)
    by_race = [(label, inside[race]) for label, inside in _race_cells()]
    by_origin = [by_race[0], ("Total: Hispanic or Latino", hispanic == 1)]
    for label, inside in by_race:
        by_origin.append((f"Total: Not Hispanic or Latino{label.removeprefix('Total')}", inside & (hispanic == 0)))
    origin = "Hispanic or Latino, and Not Hispanic or Latino by Race"
    adults = "for the Population 18 Years and Over"
    occupied = np.array([False, True])
    housing = [("Total", np.ones(2, bool)), ("Total: Occupied", occupied), ("Total: Vacant", ~occupied)]
    tables = (
        _table("P1", "Race", _PEOPLE, by_race),
        _table("P2", origin, _PEOPLE, by_origin),
        _table("P3", f"Race {adults}", _PEOPLE, [(label, inside & (adult == 1)) for label, inside in by_race]),
        _table("P4", f"{origin} {adults}", _PEOPLE, [(label, inside & (adult == 1)) for label, inside in by_origin]),
        _table("P5", "Group Quarters Population by Major Group Quarters Type", (("hhgq", 8),), _facility_cells()),
        _table("H1", "Occupancy Status", (("h1", 2),), housing),
    )
    return {table.name: table for table in tables}


def _table(name: str, title: str, axes: tuple[tuple[str, int], ...], cells: list[Cell]) -> PublishedTable:
    labels = tuple(label for label, _ in cells)
    sums = np.array([inside for _, inside in cells], np.int64).T
    return PublishedTable(name, title, axes, labels, sums)


def _race_cells() -> list[Cell]:
    """List the cells of P1, over the levels of `cenrace`."""
    sizes = np.array([len(races) for races in COMBINATIONS])
    several = "Total: Population of two or more races"
    cells = [("Total", sizes > 0)]
    for size, number in enumerate(_NUMBERS, start=1):
        if size == 1:
            heading, ending = f"Total: Population of {number}", " alone"
        else:
            heading, ending = f"{several}: Population of {number}", ""
        if size == 2:
            cells.append((several, sizes > 1))
        cells.append((heading, sizes == size))
        for code in np.flatnonzero(sizes == size):
            races = "; ".join(RACES[race] for race in COMBINATIONS[code])
            cells.append((f"{heading}: {races}{ending}", np.arange(len(COMBINATIONS)) == code))
    return cells


def _facility_cells() -> list[Cell]:
    """List the cells of P5, over the levels of `hhgq`."""
    hhgq = np.arange(8)
    cells = [("Total", hhgq > 0)]
    for heading, kinds in (("Institutionalized", [1, 2, 3, 4]), ("Noninstitutionalized", [5, 6, 7])):
        cells.append((f"Total: {heading} population", np.isin(hhgq, kinds)))
        cells += [(f"Total: {heading} population: {_FACILITIES[kind - 1]}", hhgq == kind) for kind in kinds]
    return cells
