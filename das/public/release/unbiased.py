"""Every geounit's best linear unbiased estimate and its covariance: a pass up the tree, and a pass back down."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from das.engine.tasks import Engine
from das.engine.walk import climb, descend
from das.model.arrays import Ints, positions
from das.model.tree import Geounits, Shard, Tree
from das.public.estimate.basis import Basis
from das.public.estimate.gls import Estimates, Moments, from_blocks, from_children, from_parents, joined, with_totals
from das.public.estimate.measurements import Measurements
from das.public.estimate.supports import open_types_of
from das.public.release.reading import pack_estimates
from das.store.release import Pack, Release


@dataclass(frozen=True)
class Top:
    """A pack, and the final estimates of its highest geounits."""

    shard: Shard
    moments: Moments


@dataclass(frozen=True)
class Linear:
    """What the linear estimates are made from."""

    release: Release
    basis: Basis
    measurements: Callable[[Geounits, Ints], Measurements]  # of these geounits, from these shards


def sum_up(engine: Engine, linear: Linear) -> list[Estimates]:
    """Give each geounit from the root to the packs' level its estimate from its own subtree. Highest first.

    The root's is final.
    """
    release = linear.release
    task = partial(_sum_up_pack, linear)
    tops = engine.map("Summing up the measurements", task, release.shards()[-1], size=release.size("nmf/"))
    root, *below = climb_upper(linear, tops)
    return [with_root_total(linear, root), *below]


def climb_upper(linear: Linear, tops: list[Estimates]) -> list[Estimates]:
    """Estimate the levels above the packs, from each pack's highest geounits. The root's total is not yet taken in."""

    def step(parents: Geounits, children: Geounits, below: Estimates) -> Estimates:
        return from_children(linear.basis, below, children, linear.measurements(parents, parents.shards))

    return climb(linear.release.upper_tree(), joined(tops, np.concatenate(rows_of_packs(linear.release))), step)


def rows_of_packs(release: Release) -> list[Ints]:
    """Find where each pack's highest geounits stand in their level."""
    packs = [shard.geounits.geocodes for shard in release.shards()[-1]]
    rows = positions(np.concatenate(packs), release.upper_tree()[-1].geocodes)
    return np.split(rows, np.cumsum([len(geocodes) for geocodes in packs])[:-1])


def with_root_total(linear: Linear, root: Estimates) -> Estimates:
    """Make the root's estimate final."""
    if linear.basis.product.exact_level < 0:
        return root
    return with_totals(root, linear.release.upper_tree()[0].totals)


def solve_upper(engine: Engine, linear: Linear) -> tuple[list[Moments], list[Top]]:
    """Give the final estimates of the levels from the root to the packs', and the last of those by pack."""
    tree = linear.release.upper_tree()
    root, *below = sum_up(engine, linear)
    levels = _down(linear.basis, (root.mean, root.covariance), tree, below)
    mean, covariance = levels[-1]
    packs = zip(linear.release.shards()[-1], rows_of_packs(linear.release))
    return levels, [Top(shard, moments=(mean[rows], covariance[rows])) for shard, rows in packs]


def solve_pack(linear: Linear, top: Top) -> tuple[Pack, list[Moments]]:
    """Give the final estimates of each level of a pack, highest first."""
    basis = linear.basis
    pack, measured = read_pack(linear, top.shard)
    alone = replace(pack.tree[-1], parents=np.arange(len(pack.tree[-1])))  # so that no two blocks are pooled
    open_types = open_types_of(basis.product, alone, pack.units)
    blocks = from_blocks(basis, alone, open_types, measured[-1]).estimates
    below = [*pack_estimates(basis, pack, measured, top=1), blocks]
    return pack, _down(basis, top.moments, pack.tree, below)


def read_pack(linear: Linear, shard: Shard) -> tuple[Pack, list[Measurements]]:
    """Read a pack, and the answers of each of its levels."""
    pack = linear.release.pack(shard)
    return pack, [linear.measurements(geounits, np.array([shard.number])) for geounits in pack.tree]


def _sum_up_pack(linear: Linear, shard: Shard) -> Estimates:
    """Estimate a pack's highest geounits from their own subtrees."""
    return pack_estimates(linear.basis, *read_pack(linear, shard))[0]


def _down(basis: Basis, top: Moments, tree: Tree, below: list[Estimates]) -> list[Moments]:
    """Pass final estimates down a tree. `below` has the subtree estimates of every level but its highest."""

    def step(parents: Geounits, children: Geounits, above: Moments) -> Moments:
        return from_parents(basis, above, children, below[parents.level - tree[0].level])

    return descend(tree, top, step)
