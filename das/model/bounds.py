"""Bounds on each geounit's records by type, with all that they imply further up the tree.

A parent's bounds are the sums of its children's, but that is not enough above the exact level: each exact area
must also be able to reach its total within its own bounds. So a geounit up there carries its exact areas, and
whatever it is given must be divisible among them. A family below is then always feasible.
"""

from dataclasses import dataclass, replace

import numpy as np

from das.model.arrays import Histograms, Ints, sum_by
from das.model.product import Product
from das.model.tree import Geounits

UNBOUNDED = 2**31 - 1  # no count can be larger
_FEW_TYPES = 3  # see `_merged`


@dataclass(frozen=True)
class ExactAreas:
    """Areas whose totals are invariants, or sums of them, with their bounds. Those of one owner are adjacent."""

    owners: Ints  # the geounit that holds each
    lower: Ints  # by area, then type
    upper: Ints
    totals: Ints

    def binding(self, start: int, stop: int) -> "ExactAreas":
        """Take those of the owners from `start` to `stop`, and number those owners from 0.

        An owner's only area is left out, as the owner's own bounds describe it.
        """
        if not len(self.owners):
            return self
        rows = np.arange(*np.searchsorted(self.owners, [start, stop]))
        owners = self.owners[rows] - start
        several = np.bincount(owners)[owners] > 1
        rows = rows[several]
        return ExactAreas(owners[several], self.lower[rows], self.upper[rows], self.totals[rows])


@dataclass(frozen=True)
class Bounds:
    """The least and the most records of each type that some geounits may have."""

    lower: Ints  # by geounit, then type
    upper: Ints
    exact_areas: ExactAreas  # empty at and below the exact level


@dataclass(frozen=True)
class GivenCounts:
    """The records that some geounits must have in each part of a given release. Most parts have none."""

    counts: Histograms


Held = Bounds | GivenCounts  # what a solver keeps to, besides the parent's cells


def no_exact_areas(types: int) -> ExactAreas:
    """Give an empty set of exact areas, for this many types."""
    none, no_rows = np.zeros(0, np.int64), np.zeros((0, types), np.int64)
    return ExactAreas(owners=none, lower=no_rows, upper=no_rows, totals=none)


def block_bounds(product: Product, units: Ints) -> Bounds:
    """Give the bounds that each block's units set, from their numbers by kind."""
    types = product.types.size
    lower: Ints = np.zeros((len(units), types), np.int64)
    upper: Ints = np.full((len(units), types), UNBOUNDED)
    if product.units and product.units.holds:
        holds = np.eye(types, dtype=np.int64)[list(product.units.holds)]
        lower = (units * product.units.least) @ holds
        upper = np.minimum((units * product.units.most) @ holds, UNBOUNDED)
    return Bounds(lower, upper, no_exact_areas(types))


def parent_bounds(bounds: Bounds, children: Geounits, parents: int, exact_level: int) -> Bounds:
    """Give the bounds of this many parents, from those of their children."""
    if children.level > exact_level:
        lower = sum_by(bounds.lower, children.parents, parents)
        upper = np.minimum(sum_by(bounds.upper, children.parents, parents), UNBOUNDED)
        return Bounds(lower, upper, bounds.exact_areas)
    if children.level == exact_level:
        area, first = children.area_groups()
        areas = ExactAreas(
            owners=children.parents[first],
            lower=sum_by(bounds.lower, area, len(first)),
            upper=sum_by(bounds.upper, area, len(first)),
            totals=children.totals[first],
        )
    else:
        areas = replace(bounds.exact_areas, owners=children.parents[bounds.exact_areas.owners])
    areas = _merged(areas)
    return Bounds(
        lower=sum_by(areas.lower, areas.owners, parents),
        upper=sum_by(areas.upper, areas.owners, parents),
        exact_areas=areas,
    )


def _merged(areas: ExactAreas) -> ExactAreas:
    """Tighten each area's bounds by its total, and add up the areas for which adding loses nothing.

    With up to three types every set of types is one type or all but one, so tight bounds say everything. With more,
    an area whose upper bounds never bind is a simplex on its open types, and like simplices add up to a simplex.
    """
    totals = areas.totals[:, None]
    most_of_other_types = areas.upper.sum(1, keepdims=True) - areas.upper
    lower = np.maximum(areas.lower, totals - most_of_other_types)
    spare = totals - lower.sum(1, keepdims=True)
    room = np.minimum(areas.upper - lower, spare)
    key = areas.owners[:, None]  # areas with the same key are added up
    if lower.shape[1] > _FEW_TYPES:
        is_simplex = ((room == spare) | (room == 0)).all(1, keepdims=True)
        key = np.hstack([key, np.where(is_simplex, 0, spare), np.where(is_simplex, room > 0, room)])
    keys, group = np.unique(key, axis=0, return_inverse=True)
    return ExactAreas(
        owners=keys[:, 0],
        lower=sum_by(lower, group, len(keys)),
        upper=sum_by(lower + room, group, len(keys)),
        totals=sum_by(areas.totals, group, len(keys)),
    )
