"""A release's official counts, added up by area."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from das import progress
from das.model.arrays import Histograms, Ints, Texts, entry_rows, histograms
from das.model.schema import Query
from das.public.publish.areas import Assignment
from das.store.release import Release

_TITLE_WIDTH = 43  # of a stage in the progress display


@dataclass(frozen=True)
class _Entries:
    """Non-zero counts, each with its area and its answer."""

    areas: Ints
    answers: Ints
    counts: Ints


def block_counts(release: Release) -> Iterator[tuple[Texts, Histograms]]:
    """Read each pack's blocks, and their histograms."""
    for pack in release.pack_numbers():
        geoids = release.pack_geoids(pack)
        yield geoids, release.histograms(release.product.hierarchy.lowest, (pack,), geoids)


def area_counts(release: Release, assignments: Sequence[Assignment], query: Query) -> list[Histograms]:
    """Add up a query's answers by area, for each assignment, in one reading of the release."""
    answer_of_cell = release.product.answers(query)
    pieces: list[list[_Entries]] = [[] for _ in assignments]  # by assignment, then pack
    with progress.stage(f"Adding up {query.name}"[:_TITLE_WIDTH]):
        for geoids, counts in block_counts(release):
            blocks, answers = entry_rows(counts), answer_of_cell[counts.indices]
            for assignment, found in zip(assignments, pieces):
                by_block = _Entries(areas=assignment.areas_of(geoids)[blocks], answers=answers, counts=counts.data)
                found.append(_summed(by_block, query))
    return [_joined(found, (len(assignment.names), query.size)) for assignment, found in zip(assignments, pieces)]


def _summed(entries: _Entries, query: Query) -> _Entries:
    """Add up the entries that share an area and an answer, and drop those in no area."""
    kept = entries.areas >= 0
    # A row for each of the pack's own areas, and not for each of the nation's, keeps this quick.
    used, rows = np.unique(entries.areas[kept], return_inverse=True)
    summed = histograms(rows, entries.answers[kept], entries.counts[kept], (len(used), query.size))
    return _Entries(areas=used[entry_rows(summed)], answers=summed.indices, counts=summed.data)


def _joined(pieces: list[_Entries], shape: tuple[int, int]) -> Histograms:
    areas = np.concatenate([piece.areas for piece in pieces])
    answers = np.concatenate([piece.answers for piece in pieces])
    counts = np.concatenate([piece.counts for piece in pieces])
    return histograms(areas, answers, counts, shape)


def cell_labels(query: Query) -> dict[str, pa.Array]:
    """Give each answer's label on each axis."""
    levels = np.indices(query.shape).reshape(len(query.axes), query.size)
    return {axis.name: pa.array(axis.labels).take(level) for axis, level in zip(query.axes, levels)}
