"""How many records a plan leaves in no area. That comes from the official counts, so it may be published."""

import numpy as np

from das.model.words import in_words
from das.public.publish.assignment import Assignment
from das.public.publish.counts import block_counts
from das.store.linked import LinkedPart
from das.store.release import MANIFEST, PublicFiles, Release, open_release

_MOST_PLANS = 10  # that are described one by one


def left_out(release: Release, assignment: Assignment) -> list[str]:
    """Say, for each plan that leaves out a block with units, how many records are in no area."""
    if not release.folder.exists(MANIFEST):  # sealed measurements have no counts yet
        return blocks_left_out(release, assignment)
    blocks = _blocks(release, assignment)
    if not blocks.any():
        return []
    records, total = np.zeros(len(assignment.plans), np.int64), 0
    finished = release if isinstance(release, LinkedPart) else open_release(release.folder.uri)
    for geoids, counts in block_counts(finished):
        totals = counts.sum(axis=1)
        records += (assignment.areas_of(geoids) < 0) @ totals
        total += totals.sum()
    table, block = release.product.table, in_words(release.product.hierarchy.levels[-1])
    sentences = [
        f"{records[plan]:,} {table} ({records[plan] / max(total, 1):.1%}) are in no area of {assignment.plans[plan]}, "
        f"which leaves out {blocks[plan]:,} {block}s."
        for plan in np.flatnonzero(blocks)
    ]
    return _shortened(sentences)


def blocks_left_out(release: PublicFiles, assignment: Assignment) -> list[str]:
    """Say how many blocks with units each plan leaves out. That is public before any noise is drawn."""
    blocks, block = _blocks(release, assignment), in_words(release.product.hierarchy.levels[-1])
    return _shortened(
        [f"{blocks[plan]:,} {block}s are in no area of {assignment.plans[plan]}." for plan in np.flatnonzero(blocks)]
    )


def _blocks(release: PublicFiles, assignment: Assignment) -> np.ndarray:
    blocks = np.zeros(len(assignment.plans), np.int64)
    if (assignment.areas < 0).any():
        for pack in release.pack_numbers():
            blocks += (assignment.areas_of(release.pack_geoids(pack)) < 0).sum(axis=1)
    return blocks


def _shortened(sentences: list[str]) -> list[str]:
    if len(sentences) <= _MOST_PLANS:
        return sentences
    return [*sentences[:_MOST_PLANS], f"{len(sentences) - _MOST_PLANS:,} more plans leave some out too."]
