"""The spine as a tree of geounits, and its division into shards, the units of work.

A pack is a shard at the pack level: a run of whole tracts with everything below them. A shard at a higher level
is a run of that level's geounits, which sees their children but nothing lower.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.model.arrays import (
    Bools,
    Histograms,
    Ints,
    Texts,
    as_texts,
    consecutive_batches,
    merge_rows,
    run_starts,
    sum_by,
)
from das.model.budget import Budget, Noise
from das.model.product import Product
from das.model.us.spine import TRIBAL_SUFFIX


@dataclass(frozen=True)
class Geounits:
    """Some geounits of one geolevel. Siblings are adjacent, in the order of their parents."""

    level: int
    geocodes: Texts
    areas: Texts  # at the exact level, the tabulation area in which each lies; elsewhere, its geocode
    parents: Ints  # positions in the geounits above
    ordinals: Ints  # the rank of its first block in the geography: its address for noise
    reach: Ints  # how many levels' shares it spends: 0 for an only child, more than 1 for the parent of one
    is_tribal: Bools  # whether it spends the tribal shares; never, in a budget that has none
    totals: Ints  # the invariant total of its area; -1 below the exact level
    shards: Ints  # the number of the shard that holds it

    def __len__(self) -> int:
        return len(self.geocodes)

    def take(self, rows: Ints) -> "Geounits":
        """Take some of the geounits. Their `parents` are not renumbered."""
        return Geounits(self.level, *(getattr(self, field.name)[rows] for field in fields(self)[1:]))

    def by_noise(self, budget: Budget) -> Iterator[tuple[Ints, list[Noise | None]]]:
        """Yield the rows of each set of geounits that are measured alike, with its noise on each query."""
        queries = range(len(budget.query_shares[0]))
        for reach in np.unique(self.reach[self.reach > 0]).tolist():
            for is_tribal in (False, True):
                rows = np.flatnonzero((self.reach == reach) & (self.is_tribal == is_tribal))
                if len(rows):
                    yield rows, [budget.noise(self.level, reach, query, is_tribal=is_tribal) for query in queries]

    def area_groups(self) -> tuple[Ints, Ints]:
        """Give each geounit's area as a number from 0, and the first geounit of each area."""
        _, first, group = np.unique(self.areas, return_index=True, return_inverse=True)
        return group, first

    def family_starts(self, parents: int) -> Ints:
        """Give the row at which each of this many parents' children begin, and where the last one's end."""
        return np.searchsorted(self.parents, np.arange(parents + 1))


Tree = tuple[Geounits, ...]  # consecutive geolevels, highest first


@dataclass(frozen=True)
class Shard:
    """The geounits that one task works on."""

    number: int
    geounits: Geounits
    children: Geounits | None  # None in a pack, which finds its lower levels in its own file of blocks
    parent_shards: tuple[int, ...]  # the shards of the level above that hold its geounits' parents

    @property
    def level(self) -> int:
        """The level of its geounits."""
        return self.geounits.level

    @property
    def is_pack(self) -> bool:
        """Whether it reaches down to the blocks."""
        return self.children is None


def grow(product: Product, rows: pa.Table, first: int, last: int) -> Tree:
    """Build the levels `first` to `last` of the tree over `rows`, the geounits of level `last` in tree order.

    `rows` has a geocode column for each level, and GEOID (any block inside), ordinal, reach and total. A total is
    that of the exact area around the row, or the row's own if it is above the exact level. The top level's reach
    comes out as if no geounit there were an only child.
    """
    hierarchy, exact_level = product.hierarchy, product.exact_level
    layers: list[Geounits] = []
    parent_starts = np.zeros(1, np.int64)
    is_tribal = _tribal_rows(product, rows)
    for level in range(first, last + 1):
        codes = as_texts(rows[hierarchy.levels[level]])
        starts = run_starts(codes)
        areas = codes[starts]
        if level == exact_level:
            areas = as_texts(hierarchy.geocodes(rows["GEOID"].take(starts).combine_chunks(), level))
        totals = np.full(len(starts), -1)
        if level <= exact_level:
            totals = rows["total"].to_numpy()[starts]
        layers.append(
            Geounits(
                level=level,
                geocodes=codes[starts],
                areas=areas,
                parents=np.searchsorted(parent_starts, starts, side="right") - 1,
                ordinals=np.minimum.reduceat(rows["ordinal"].to_numpy(), starts),
                reach=rows["reach"].to_numpy()[starts],
                # A root above nothing but tribal geounits is one too, since it may spend their shares.
                is_tribal=np.logical_and.reduceat(is_tribal, starts),
                totals=totals,
                shards=np.zeros_like(starts),
            )
        )
        parent_starts = starts
    for below in reversed(range(1, len(layers))):
        layers[below - 1], layers[below] = _settle(layers[below - 1], layers[below], exact_level)
    return tuple(layers)


def _tribal_rows(product: Product, rows: pa.Table) -> Bools:
    """Flag the rows whose paths spend the tribal shares. That is settled just below the root, for the whole path."""
    if product.budget.tribal is None:
        return np.zeros(len(rows), bool)
    return pc.ends_with(rows[product.hierarchy.levels[1]], TRIBAL_SUFFIX).to_numpy()


def _settle(parents: Geounits, children: Geounits, exact_level: int) -> tuple[Geounits, Geounits]:
    """Give each only child's budget to its parent, and sum exact totals upward."""
    is_only_child = (np.bincount(children.parents) == 1)[children.parents]
    passed_up = np.where(is_only_child, children.reach, 0)
    reach = 1 + sum_by(passed_up, children.parents, len(parents))
    totals = parents.totals
    if children.level <= exact_level:
        _, first = children.area_groups()
        totals = sum_by(children.totals[first], children.parents[first], len(parents))
    return replace(parents, reach=reach, totals=totals), replace(children, reach=children.reach - passed_up)


def add_up(parents: Geounits, children: Geounits, counts: Histograms) -> Histograms:
    """Give each parent the sum of its children's histograms."""
    return merge_rows(counts, children.parents, len(parents))


def widest_family(tree: Tree) -> int:
    """Count the children in the tree's largest family."""
    return max((int(np.bincount(layer.parents).max()) for layer in tree[1:]), default=1)


def assign_shards(tree: Tree, packs: Ints, children_per_shard: int) -> Tree:
    """Divide the levels above the packs into shards of whole families."""
    layers = [
        replace(parents, shards=consecutive_batches(np.bincount(children.parents), children_per_shard))
        for parents, children in itertools.pairwise(tree)
    ]
    return (*layers, replace(tree[-1], shards=packs))


def lineage(tree: Tree, shard: Shard) -> Tree:
    """Cut the upper tree down to a shard's geounits and their ancestors."""
    layers = [shard.geounits]
    for above in reversed(tree[: shard.level]):
        rows, parents = np.unique(layers[0].parents, return_inverse=True)
        layers[0] = replace(layers[0], parents=parents)
        layers.insert(0, above.take(rows))
    return tuple(layers)


def shards_at(tree: Tree, level: int) -> list[Shard]:
    """List the shards of one level of the upper tree, which runs from the root to the pack level."""
    layer = tree[level]
    order = np.argsort(layer.shards, kind="stable")
    shards = []
    for rows in np.split(order, run_starts(layer.shards[order])[1:]):
        children = None
        if level + 1 < len(tree):
            below = tree[level + 1]
            start, stop = np.searchsorted(below.parents, [rows[0], rows[-1] + 1])
            children = below.take(np.arange(start, stop))
            children = replace(children, parents=children.parents - rows[0])
        parent_shards = []
        if level > 0:
            parent_shards = np.unique(tree[level - 1].shards[layer.parents[rows]]).tolist()
        number = int(layer.shards[rows[0]])
        shards.append(Shard(number, geounits=layer.take(rows), children=children, parent_shards=tuple(parent_shards)))
    return shards
