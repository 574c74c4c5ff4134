"""Unbiased estimates of classes of cells in any areas, for any product, taking one query at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from das.engine.tasks import IN_PROCESS
from das.engine.walk import climb
from das.model.arrays import Bools, Ints
from das.model.tree import Geounits, Shard, Tree
from das.public.estimate.class_overlaps import ClassOverlaps, carried_through, learned, of_areas, whole_blocks
from das.public.estimate.class_subtrees import (
    ClassEstimates,
    ClassStep,
    joined_estimates,
    observed,
    of_blocks,
    to_exact_areas,
    towards_parents,
)
from das.public.estimate.classes import Classes, OwnAnswers, classes_of
from das.public.estimate.gls import Moments
from das.public.estimate.measurements import LEAST_LINEAR_VARIANCE
from das.public.estimate.overlaps import joined_overlaps, overlaps_of_pieces, renumbered
from das.public.estimate.supports import open_types_of
from das.public.release.area_estimates import Areas, eldest_siblings
from das.public.release.reading import read_measurements
from das.public.release.unbiased import rows_of_packs
from das.store.release import Release

_BYTES_OF_ONE = 128  # for one class in one geounit or overlap, with the copies that a step makes
_BYTES_AT_A_TIME = 1 << 27  # of the overlaps of some plans in one pack, at the most


@dataclass(frozen=True)
class _Tops:
    """What the task for a pack finds about its highest geounits."""

    estimates: ClassEstimates
    overlaps: ClassOverlaps


def estimate_classes(release: Release, class_of_cell: Ints, areas: Areas, *, plans: int, most_bytes: int) -> Moments:
    """Give each area's estimate of each class, and its variance, which is infinite if there is no unbiased estimate.

    A cell that is in no class has -1. The measurements are read once for each batch of classes, of `most_bytes`.
    """
    count = int(class_of_cell.max()) + 1
    mean, variance = np.zeros((len(areas), count)), np.zeros((len(areas), count))
    at_a_time = max(1, most_bytes // (_BYTES_OF_ONE * _rows_held(release, areas=len(areas), plans=plans)))
    for start in range(0, count, at_a_time):
        stop = min(start + at_a_time, count)
        in_batch = np.where((start <= class_of_cell) & (class_of_cell < stop), class_of_cell - start, -1)
        classes = classes_of(release.product, in_batch, stop - start)
        mean[:, start:stop], variance[:, start:stop] = _one_pass(release, classes, areas)
    return mean, variance


def _rows_held(release: Release, *, areas: int, plans: int) -> int:
    """Count about how many geounits and overlaps a pass holds at once."""
    layout, tops = release.layout(), release.upper_tree()[-1]
    in_a_pack = max(layout.blocks // len(layout.packs), layout.widest_family_in_packs)
    families = len(layout.packs) + len(np.unique(tops.parents))  # a pack's overlaps are added up by family
    return in_a_pack + len(tops) + areas + plans * families


def _one_pass(release: Release, classes: Classes, areas: Areas) -> Moments:
    """Estimate some classes in each area, from one reading of the measurements."""
    task = partial(_sum_up_pack, release, classes, areas)
    packs = IN_PROCESS.map("Summing up the measurements", task, release.shards()[-1])
    tree, rows = release.upper_tree(), rows_of_packs(release)
    tops = joined_estimates([pack.estimates for pack in packs], np.concatenate(rows))
    overlaps = joined_overlaps([renumbered(pack.overlaps, own) for pack, own in zip(packs, rows)])
    del packs

    root, steps = _climbed(classes, tree, tops, partial(_upper_evidence, release, classes))
    return of_areas(carried_through([*steps, to_exact_areas(classes, tree[0], root)], overlaps), len(areas))


def _sum_up_pack(release: Release, classes: Classes, areas: Areas, shard: Shard) -> _Tops:
    """Estimate a pack's highest geounits, and their overlaps with the areas, from their own subtrees."""
    pack = release.pack(shard)
    evidence = partial(_evidence, release, classes, shard.number)
    open_types = open_types_of(release.product, pack.tree[-1], pack.units)
    blocks = of_blocks(classes, open_types, evidence(pack.tree[-1], open_types))
    tops, (first, *later) = _climbed(classes, pack.tree, blocks, evidence)

    pieces, eldest = whole_blocks(blocks), eldest_siblings(pack.tree[0])
    of_block = areas.areas_of(pack.tree[-1].geocodes)
    plans_at_a_time = max(1, _BYTES_AT_A_TIME // (_BYTES_OF_ONE * blocks.mean.size))
    found = []
    for start in range(0, len(of_block), plans_at_a_time):
        overlaps = overlaps_of_pieces(pieces, of_block[start : start + plans_at_a_time], first.before.group)
        found.append(carried_through(later, learned(first, overlaps)).moved_to(eldest))
    return _Tops(tops, joined_overlaps(found))


def _climbed(
    classes: Classes, tree: Tree, lowest: ClassEstimates, evidence: Callable[[Geounits, Bools], OwnAnswers]
) -> tuple[ClassEstimates, list[ClassStep]]:
    """Estimate a tree's highest geounits, and list the steps that lead to them from its lowest.

    `evidence(geounits, their open types)` gives what their own answers say.
    """
    steps: list[ClassStep] = []

    def step(parents: Geounits, children: Geounits, below: ClassEstimates) -> ClassEstimates:
        exact, sums = towards_parents(classes, children, below, len(parents))
        above = observed(sums.whole, evidence(parents, sums.known.open_types))
        steps.extend([*exact, ClassStep(before=sums, after=above)])
        return above

    return climb(tree, lowest, step)[0], steps


def _evidence(release: Release, classes: Classes, shard: int, geounits: Geounits, open_types: Bools) -> OwnAnswers:
    """Read what the answers in one shard's file say of its geounits."""
    measured = read_measurements(release, geounits, [shard], least_variance=LEAST_LINEAR_VARIANCE)
    return classes.evidence(open_types, measured)


def _upper_evidence(release: Release, classes: Classes, geounits: Geounits, open_types: Bools) -> OwnAnswers:
    """Read what the answers of a level above the packs say, a shard at a time."""
    shape = (len(geounits), len(classes))
    found = OwnAnswers(precision=np.zeros(shape), weighted=np.zeros(shape))
    for shard in np.unique(geounits.shards).tolist():
        rows = np.flatnonzero(geounits.shards == shard)
        own = _evidence(release, classes, shard, geounits.take(rows), open_types[rows])
        found.precision[rows], found.weighted[rows] = own.precision, own.weighted
    return found
