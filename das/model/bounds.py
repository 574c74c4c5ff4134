"""Bounds on each geounit's records by type, with all that they imply further up the tree.

A parent's bounds are the sums of its children's, but that is not enough above the exact level: each exact area
must also be able to reach its total within its own bounds. So a geounit up there carries its exact areas, and
whatever it is given must be divisible among them. A family below is then always feasible.
"""

from dataclasses import dataclass

import numpy as np

from das.model.arrays import Ints, sum_by
from das.model.product import Product
from das.model.tree import Geounits

UNBOUNDED = 2**31 - 1  # no count can be larger


@dataclass(frozen=True)
class ExactAreas:
    """Exact areas, or sums of them. Those of one owner are adjacent."""

    owners: Ints
    lower: Ints  # by area, then type
    upper: Ints
    totals: Ints

    def binding(self, start: int, stop: int) -> "ExactAreas":
        """Those of the owners from `start` to `stop`, less any owner's only area, which its own bounds describe."""
        if not len(self.owners):
            return self
        rows = np.arange(*np.searchsorted(self.owners, [start, stop]))
        owners = self.owners[rows] - start
        several = np.bincount(owners)[owners] > 1
        rows = rows[several]
        return ExactAreas(owners[several], self.lower[rows], self.upper[rows], self.totals[rows])


@dataclass(frozen=True)
class Bounds:
    lower: Ints  # by geounit, then type
    upper: Ints
    exact_areas: ExactAreas  # empty at and below the exact level


def no_exact_areas(types: int) -> ExactAreas:
    none, no_rows = np.zeros(0, np.int64), np.zeros((0, types), np.int64)
    return ExactAreas(none, no_rows, no_rows, none)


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
    if children.level > exact_level:
        upper = np.minimum(sum_by(bounds.upper, children.parents, parents), UNBOUNDED)
        return Bounds(sum_by(bounds.lower, children.parents, parents), upper, bounds.exact_areas)
    if children.level == exact_level:
        group, first = children.area_groups()
        lower, upper = (sum_by(side, group, len(first)) for side in (bounds.lower, bounds.upper))
        areas = ExactAreas(children.parents[first], lower, upper, children.totals[first])
    else:
        areas = ExactAreas(
            children.parents[bounds.exact_areas.owners],
            bounds.exact_areas.lower,
            bounds.exact_areas.upper,
            bounds.exact_areas.totals,
        )
    areas = _merged(areas)
    return Bounds(sum_by(areas.lower, areas.owners, parents), sum_by(areas.upper, areas.owners, parents), areas)


def _merged(areas: ExactAreas) -> ExactAreas:
    """Tighten each area's bounds by its total, and add up the areas for which adding loses nothing.

    With up to three types every set of types is one type or all but one, so tight bounds say everything. With more,
    an area whose upper bounds never bind is a simplex on its open types, and like simplices add up to a simplex.
    """
    totals = areas.totals[:, None]
    lower = np.maximum(areas.lower, totals - (areas.upper.sum(1, keepdims=True) - areas.upper))
    spare = totals - lower.sum(1, keepdims=True)
    room = np.minimum(areas.upper - lower, spare)
    key = areas.owners[:, None]
    if lower.shape[1] > 3:
        simplex = ((room == spare) | (room == 0)).all(1, keepdims=True)
        key = np.hstack([key, np.where(simplex, 0, spare), np.where(simplex, room > 0, room)])
    keys, group = np.unique(key, axis=0, return_inverse=True)
    return ExactAreas(keys[:, 0], *(sum_by(part, group, len(keys)) for part in (lower, lower + room, areas.totals)))
