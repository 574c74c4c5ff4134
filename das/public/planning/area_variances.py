"""The variance of one count in every kind of area, on a real spine, and how it falls with each level's precision.

The count is estimated as `das.public.estimate.gls` would estimate it. Going up, a geounit's estimate from its own
subtree has a variance s, and its children's add up to S. Going down, each child takes the share s / S of its parent's
error. So an area that has the weight w on each child has the weight W = sum(s w) / S on their parent, and gets the
variance sum(s w^2) - S W^2 from the family itself. An area that is a whole geounit gets nothing from the families
inside it, and one that cuts across families gets a little from each.

An only child is taken to be measured at its own level. That comes to the same as its parent's measuring it again with
the child's own queries, as `budget.only_children: own_queries` says.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.model.arrays import Bools, Floats, Ints, as_arrow, distinct_rows, numbered, sum_by
from das.model.product import Product
from das.model.us.spine import TRIBAL_SUFFIX

EXACT = 1e9  # the precision of a count that is known
PATHS = 2  # the usual paths from the root to a block, and then the tribal ones


@dataclass(frozen=True)
class _Layer:
    """The geounits of one level above the blocks, or the exact areas that some of those make up together."""

    level: int | None  # None for exact areas, which are not measured
    parents: Ints
    path: Ints  # 1 where it is tribal
    is_exact: bool  # whether its totals are invariants
    uses_children: Bools  # whether its estimate takes in its children's
    # Each overlap of an area with one of its geounits:
    kinds: Ints
    geounits: Ints
    above: Ints  # the same area's overlap with the geounit's parent


def on_tribal_paths(product: Product, spine: pa.Table) -> Bools:
    """Flag the blocks on tribal paths. `spine` has each block's GEOID, and its geocode at every level."""
    return pc.ends_with(spine[product.hierarchy.levels[1]], TRIBAL_SUFFIX).to_numpy()


class AreaVariances:
    """A spine, and some kinds of area that are made of its blocks."""

    def __init__(self, product: Product, spine: pa.Table, kinds: Sequence[Ints], *, sums_up: bool) -> None:
        """Each of `kinds` numbers each block's area from 0, or has -1. Without `sums_up`, the estimator is TopDown."""
        self._lowest = product.hierarchy.lowest
        self._areas = np.array([areas.max() + 1 for areas in kinds])
        levels = _geounits_of_blocks(product, spine)
        family = levels[-1][1]
        self._blocks = np.bincount(family)

        # Sibling blocks are all alike, so an area's part of a family needs only their number.
        rows = np.concatenate([_overlaps(kind, areas, family) for kind, areas in enumerate(kinds)])
        first, overlap = distinct_rows(rows)
        overlaps, inside = rows[first], np.bincount(overlap)
        self._weights = inside / self._blocks[overlaps[:, 2]]
        self._within = np.zeros((len(kinds), len(self._blocks)))  # each family's variance, in blocks' variances
        np.add.at(self._within, (overlaps[:, 0], overlaps[:, 2]), inside * (1 - self._weights))

        is_tribal, children = on_tribal_paths(product, spine), self._blocks
        self._layers: list[_Layer] = []  # lowest first
        for at in reversed(range(len(levels))):
            level, geounit, is_exact = levels[at]
            _, a_block = np.unique(geounit, return_index=True)
            parents = levels[at - 1][1][a_block] if at else np.zeros(len(a_block), np.int64)
            of_parents = np.column_stack([overlaps[:, :2], parents[overlaps[:, 2]]])
            first, above = distinct_rows(of_parents)
            layer = _Layer(
                level=level,
                parents=parents,
                path=(np.bincount(geounit, ~is_tribal) == 0).astype(np.int64),
                is_exact=is_exact,
                uses_children=sums_up | (children == 1) | (level is None),
                kinds=overlaps[:, 0],
                geounits=overlaps[:, 2],
                above=above,
            )
            self._layers.append(layer)
            overlaps, children = of_parents[first], np.bincount(parents)

    def of(self, precision: Floats, is_total: Bools) -> tuple[Floats, Floats]:
        """Give the variance of some counts in the average area, by kind and count, and its slope in each precision.

        `precision` is 1 / variance of a geounit's own measurements, by path, level and count. `is_total` flags the
        counts that the invariant totals fix. The slopes are by kind, and then as `precision` is.
        """
        of_blocks = 1 / precision[self._layers[0].path, self._lowest]
        own, summed = self._subtree_variances(precision, is_total, self._blocks[:, None] * of_blocks)
        variances = self._within @ of_blocks
        weights = [np.broadcast_to(self._weights[:, None], (len(self._weights), len(is_total)))]
        for at, layer in enumerate(self._layers):
            weighted = own[at][layer.geounits] * weights[at]
            variances += sum_by(weighted * weights[at], layer.kinds, len(variances))
            if at + 1 < len(self._layers):
                parent = self._layers[at + 1]
                in_family = summed[at + 1][parent.geounits]
                weights.append(sum_by(weighted, layer.above, len(parent.kinds)) / in_family)
                variances -= sum_by(in_family * weights[-1] ** 2, parent.kinds, len(variances))
        slopes = self._slopes(precision, of_blocks, own, summed, weights)
        return variances / self._areas[:, None], slopes / self._areas[:, None, None, None]

    def _subtree_variances(
        self, precision: Floats, is_total: Bools, below: Floats
    ) -> tuple[list[Floats], list[Floats]]:
        """Give s and S for each layer, lowest first. `below` is the lowest layer's S."""
        own, summed = [], []
        for layer in self._layers:
            known = layer.uses_children[:, None] / below + EXACT * (is_total & layer.is_exact)
            if layer.level is not None:
                known += precision[layer.path, layer.level]
            own.append(1 / known)
            summed.append(below)
            below = sum_by(own[-1], layer.parents, layer.parents.max() + 1)
        return own, summed

    def _slopes(
        self, precision: Floats, of_blocks: Floats, own: list[Floats], summed: list[Floats], weights: list[Floats]
    ) -> Floats:
        """Apply the chain rule from the root down. A name such as `by_own` is the variance's slope in that."""
        kinds, counts = len(self._areas), precision.shape[2]
        slopes = np.zeros((kinds, *precision.shape))
        by_summed = np.zeros((kinds, 1, counts))  # of the layer above
        parent_weight = by_parent_weight = np.zeros((len(self._layers[-1].kinds), counts))
        for at in reversed(range(len(self._layers))):
            layer, weight = self._layers[at], weights[at]
            # How far a child's weight is from the one that would add no variance, once the parent's is counted.
            gap = weight - parent_weight[layer.above] + by_parent_weight[layer.above] / 2
            by_own = by_summed[:, layer.parents] + self._gathered(layer, weight * (2 * gap - weight))
            if layer.level is not None:
                slopes[:, :, layer.level] = -self._by_path(layer, by_own * own[at] ** 2)
            parent_weight = weight
            by_parent_weight = 2 * gap * (own[at] / summed[at])[layer.geounits]  # for each unit of S
            by_summed = by_own * layer.uses_children[:, None] * (own[at] / summed[at]) ** 2
            if at > 0:  # the lowest layer's weights are fixed, and its families' variances are in `_within`
                by_summed += self._gathered(layer, weight * (weight - by_parent_weight))
        by_block = by_summed * self._blocks[:, None] + self._within[:, :, None]
        slopes[:, :, self._lowest] = -self._by_path(self._layers[0], by_block * of_blocks**2)
        return slopes

    def _gathered(self, layer: _Layer, values: Floats) -> Floats:
        """Add up the values of a layer's overlaps, by kind and geounit."""
        shape = (len(self._areas), len(layer.parents))
        return sum_by(values, layer.kinds * shape[1] + layer.geounits, shape[0] * shape[1]).reshape(*shape, -1)

    @staticmethod
    def _by_path(layer: _Layer, values: Floats) -> Floats:
        """Add up values that are by kind and geounit, by kind and path."""
        return (np.arange(PATHS)[:, None] == layer.path).astype(float) @ values


def _geounits_of_blocks(product: Product, spine: pa.Table) -> list[tuple[int | None, Ints, bool]]:
    """Give each layer's level, each block's geounit there, and whether its totals are exact. The root is first."""
    hierarchy = product.hierarchy
    layers: list[tuple[int | None, Ints, bool]] = []
    for level, name in enumerate(hierarchy.levels[:-1]):
        geounit, is_exact = numbered(spine[name]), level == product.exact_level
        if is_exact:
            area = numbered(hierarchy.geocodes(as_arrow(spine["GEOID"]), level))
            if area.max() < geounit.max():  # some area is divided, and only the sum of its parts is exact
                layers.append((None, area, True))
                is_exact = False
        layers.append((level, geounit, is_exact))
    return layers


def _overlaps(kind: int, areas: Ints, family: Ints) -> Ints:
    """Give a row of the kind, the area and the family for each block that is in an area."""
    return np.column_stack([np.full(len(areas), kind), areas, family])[areas >= 0]
