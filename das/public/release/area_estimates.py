"""The best linear unbiased estimates of any areas, with their covariances, from one reading of the measurements."""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from das.engine.tasks import IN_PROCESS
from das.model.arrays import Floats, Ints, Texts, distinct_rows, sum_by
from das.model.tree import Geounits, Shard, Tree
from das.public.estimate.basis import Basis
from das.public.estimate.gls import Estimates, Moments
from das.public.estimate.overlaps import (
    Overlaps,
    Step,
    bytes_of_overlap,
    carried_up,
    joined_overlaps,
    overlaps_of_pieces,
    pieces_of_blocks,
    renumbered,
    steps_to_parents,
)
from das.public.release.reading import climb_pack, pack_pools
from das.public.release.unbiased import Linear, climb_upper, read_pack, rows_of_packs, with_root_total

_BYTES_AT_A_TIME = 1 << 27  # of the overlaps of some plans in one pack, at the most


class Areas(Protocol):
    """Areas under one or more plans, numbered from 0."""

    def __len__(self) -> int: ...

    def areas_of(self, geoids: Texts) -> Ints:
        """Give the areas of some blocks, or -1, by plan and then block."""


@dataclass(frozen=True)
class _Tops:
    """What the task for a pack finds about its highest geounits."""

    estimates: Estimates
    blocks: Ints  # in each
    overlaps: Overlaps


def estimate_areas(linear: Linear, sums: Floats, areas: Areas) -> Moments:
    """Estimate some sums of dense cells in each area. An area with no units is exactly empty."""
    release, basis = linear.release, linear.basis
    task = partial(_sum_up_pack, linear, sums, areas)
    packs = IN_PROCESS.map("Summing up the measurements", task, release.shards()[-1], size=release.size("nmf/"))
    levels = climb_upper(linear, [pack.estimates for pack in packs])
    rows = rows_of_packs(release)
    blocks = np.concatenate([pack.blocks for pack in packs])[np.argsort(np.concatenate(rows))]
    overlaps = joined_overlaps([renumbered(pack.overlaps, own) for pack, own in zip(packs, rows)])
    del packs

    steps = _steps(basis, release.upper_tree(), levels, blocks)
    root = Step(np.zeros(1, np.int64), levels[0], with_root_total(linear, levels[0]), blocks.sum(keepdims=True))
    final = carried_up(basis, sums, overlaps, [*steps, root])
    return sum_by(final.mean, final.areas, len(areas)), sum_by(final.covariance, final.areas, len(areas))


def _steps(basis: Basis, tree: Tree, levels: list[Estimates], blocks: Ints) -> list[Step]:
    """List the steps from a tree's lowest level to its highest. `blocks` counts those of each lowest geounit."""
    steps: list[Step] = []
    for level in reversed(range(1, len(tree))):
        steps += steps_to_parents(basis, tree[level], levels[level], blocks, above=levels[level - 1])
        blocks = steps[-1].blocks
    return steps


def _sum_up_pack(linear: Linear, sums: Floats, areas: Areas, shard: Shard) -> _Tops:
    """Estimate a pack's highest geounits, and their overlaps with the areas, from their own subtrees."""
    basis = linear.basis
    pack, measured = read_pack(linear, shard)
    blocks = pack.tree[-1]
    pools = pack_pools(basis, pack, measured[-1])
    levels = climb_pack(basis, pack, measured, pools)
    of_block = areas.areas_of(blocks.geocodes)
    pieces, a_block, of_pools = pieces_of_blocks(basis, sums, blocks, pools, measured[-1], of_block)
    tree = (*pack.tree[:-1], pools.geounits)
    first, *later = steps = _steps(basis, tree, [*levels, of_pools], np.bincount(pools.of_block))

    eldest = eldest_siblings(pack.tree[0])
    plans_at_a_time = max(1, _BYTES_AT_A_TIME // (len(a_block) * bytes_of_overlap(basis, sums)))
    found = []
    for start in range(0, len(of_block), plans_at_a_time):
        overlaps = overlaps_of_pieces(pieces, of_block[start : start + plans_at_a_time, a_block], first.group)
        overlaps = carried_up(basis, sums, first.learn(basis, sums, overlaps), later)
        found.append(overlaps.moved_to(eldest))
    return _Tops(levels[0], steps[-1].blocks, joined_overlaps(found))


def eldest_siblings(tops: Geounits) -> Ints:
    """Give, for each geounit, the first of those that the next step adds it to. That one can hold their overlaps."""
    likeness = [tops.parents]
    if (tops.totals >= 0).any():  # each exact area is first added up alone
        likeness.append(tops.area_groups()[0])
    first, group = distinct_rows(np.column_stack(likeness))
    return first[group]
