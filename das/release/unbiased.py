"""Every geounit's best linear unbiased estimate and its covariance: a pass up the tree, and a pass back down."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from das.estimate.basis import Basis
from das.estimate.gls import Estimates, from_blocks, from_children, from_parents, joined, with_totals
from das.estimate.measurements import Measurements
from das.estimate.parts import Moments
from das.model.arrays import Ints, positions
from das.model.bounds import block_bounds
from das.model.tree import Geounits, Shard, Tree
from das.release.reading import pack_estimates
from das.spark import Cluster
from das.store.release import Pack, Release

PACKS_WITHOUT_SPARK = 8
Top = tuple[Shard, Moments]  # a pack, and the final estimates of its highest geounits


@dataclass(frozen=True)
class Linear:
    release: Release
    basis: Basis
    measurements: Callable[[Geounits, Ints], Measurements]  # of these geounits, from these shards


def solve_upper(cluster: Cluster, linear: Linear) -> tuple[list[Moments], list[Top]]:
    """The levels from the root to the packs', and the last of those by pack."""
    tree, packs = linear.release.upper_tree(), linear.release.shards()[-1]
    pieces = cluster.map("Summing up the measurements", partial(_top, linear), packs, len(packs) <= PACKS_WITHOUT_SPARK)
    rows = [positions(shard.geounits.geocodes, tree[-1].geocodes) for shard in packs]
    below = [joined(pieces, np.concatenate(rows))]
    for parents, children in zip(tree[-2::-1], tree[:0:-1]):
        below.insert(0, from_children(linear.basis, below[0], children, linear.measurements(parents, parents.shards)))
    root = with_totals(below[0], tree[0].totals) if linear.basis.product.exact_level >= 0 else below[0]
    levels = _down(linear.basis, (root.mean, root.covariance), tree, below[1:])
    return levels, [(shard, (levels[-1][0][at], levels[-1][1][at])) for shard, at in zip(packs, rows)]


def solve_pack(linear: Linear, top: Top) -> tuple[Pack, list[Moments]]:
    """By level of the pack, highest first."""
    (shard, moments), basis = top, linear.basis
    pack, measured = _read(linear, shard)
    alone = replace(pack.tree[-1], parents=np.arange(len(pack.tree[-1])))  # so that no two blocks are pooled
    blocks = from_blocks(basis, alone, block_bounds(basis.product, pack.units).upper > 0, measured[-1])[0]
    return pack, _down(basis, moments, pack.tree, [*pack_estimates(basis, pack, measured, top=1), blocks])


def _read(linear: Linear, shard: Shard) -> tuple[Pack, list[Measurements]]:
    pack = linear.release.pack(shard)
    return pack, [linear.measurements(geounits, np.array([shard.number])) for geounits in pack.tree]


def _top(linear: Linear, shard: Shard) -> Estimates:
    return pack_estimates(linear.basis, *_read(linear, shard))[0]


def _down(basis: Basis, top: Moments, tree: Tree, below: list[Estimates]) -> list[Moments]:
    levels = [top]
    for children, estimates in zip(tree[1:], below):
        levels.append(from_parents(basis, levels[-1], children, estimates))
    return levels
