"""Every geounit's best linear unbiased estimate and its covariance: a pass up the tree, and a pass back down."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from das.engine.tasks import Engine
from das.engine.walk import climb, descend
from das.model.arrays import Floats, Ints, Texts, positions
from das.model.bounds import block_bounds
from das.model.tree import Geounits, Shard, Tree
from das.public.estimate.basis import Basis
from das.public.estimate.gls import Estimates, from_blocks, from_children, from_parents, joined, with_totals
from das.public.estimate.measurements import Measurements
from das.public.estimate.overlaps import Moments
from das.public.release.reading import pack_estimates
from das.store.release import Pack, Release

AreaSums = tuple[Callable[[Texts], Ints], Floats]  # each block's area, or -1; and the sums of cells that are wanted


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


def sum_up(engine: Engine, linear: Linear, areas: AreaSums | None = None) -> list[Estimates]:
    """Give each geounit from the root to the packs' level its estimate from its own subtree. Highest first.

    The root's is final. With `areas`, it also carries what is needed to estimate those.
    """
    release, basis = linear.release, linear.basis
    tree, packs = release.upper_tree(), release.shards()[-1]
    task = partial(_sum_up_pack, linear, areas)
    pieces = engine.map("Summing up the measurements", task, packs, size=release.size("nmf/"))
    rows = positions(np.concatenate([shard.geounits.geocodes for shard in packs]), tree[-1].geocodes)

    def step(parents: Geounits, children: Geounits, below: Estimates) -> Estimates:
        return from_children(basis, below, children, linear.measurements(parents, parents.shards))

    levels = climb(tree, joined(pieces, rows), step)
    if basis.product.exact_level >= 0:
        levels[0] = with_totals(levels[0], tree[0].totals)
    return levels


def solve_upper(engine: Engine, linear: Linear) -> tuple[list[Moments], list[Top]]:
    """Give the final estimates of the levels from the root to the packs', and the last of those by pack."""
    tree = linear.release.upper_tree()
    root, *below = sum_up(engine, linear)
    levels = _down(linear.basis, (root.mean, root.covariance), tree, below)
    mean, covariance = levels[-1]
    tops = []
    for shard in linear.release.shards()[-1]:
        rows = positions(shard.geounits.geocodes, tree[-1].geocodes)
        tops.append(Top(shard, moments=(mean[rows], covariance[rows])))
    return levels, tops


def solve_pack(linear: Linear, top: Top) -> tuple[Pack, list[Moments]]:
    """Give the final estimates of each level of a pack, highest first."""
    basis = linear.basis
    pack, measured = _read_pack(linear, top.shard)
    alone = replace(pack.tree[-1], parents=np.arange(len(pack.tree[-1])))  # so that no two blocks are pooled
    open_types = block_bounds(basis.product, pack.units).upper > 0
    blocks, _ = from_blocks(basis, alone, open_types, measured[-1])
    below = [*pack_estimates(basis, pack, measured, top=1), blocks]
    return pack, _down(basis, top.moments, pack.tree, below)


def _read_pack(linear: Linear, shard: Shard) -> tuple[Pack, list[Measurements]]:
    pack = linear.release.pack(shard)
    return pack, [linear.measurements(geounits, np.array([shard.number])) for geounits in pack.tree]


def _sum_up_pack(linear: Linear, areas: AreaSums | None, shard: Shard) -> Estimates:
    """Estimate a pack's highest geounits from their own subtrees."""
    pack, measured = _read_pack(linear, shard)
    if areas is None:
        return pack_estimates(linear.basis, pack, measured)[0]
    areas_of, sums = areas
    return pack_estimates(linear.basis, pack, measured, areas=(areas_of(pack.tree[-1].geocodes), sums))[0]


def _down(basis: Basis, top: Moments, tree: Tree, below: list[Estimates]) -> list[Moments]:
    """Pass final estimates down a tree. `below` has the subtree estimates of every level but its highest."""

    def step(parents: Geounits, children: Geounits, above: Moments) -> Moments:
        return from_parents(basis, above, children, below[parents.level - tree[0].level])

    return descend(tree, top, step)
