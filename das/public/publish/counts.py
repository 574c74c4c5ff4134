"""A release's official counts, added up by area."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from das import progress
from das.files.parquet import parquet_table
from das.model.arrays import Histograms, Ints, Texts, as_texts, entry_rows, histograms
from das.model.schema import Query
from das.public.publish.areas import Assignment
from das.store.release import Release, invariants_file


def block_counts(release: Release) -> Iterator[tuple[Texts, Histograms]]:
    """Each pack's blocks, and their histograms."""
    for pack in release.pack_numbers():
        geoids = as_texts(parquet_table(release.read(invariants_file(pack)), ["GEOID"])["GEOID"])
        yield geoids, release.histograms(release.product.hierarchy.lowest, (pack,), geoids)


def area_counts(release: Release, assignments: Sequence[Assignment], query: Query) -> list[Histograms]:
    """For each assignment, the query's answers by area."""
    answers = release.product.answers(query)
    shapes = [(len(each.names), query.size) for each in assignments]
    entries: list[list[tuple[Ints, Ints, Ints]]] = [[] for _ in assignments]
    with progress.stage(f"Adding up {query.name}"[:43]):
        for geoids, counts in block_counts(release):
            for assignment, shape, found in zip(assignments, shapes, entries):
                area = assignment.areas_of(geoids)[entry_rows(counts)]
                used, area, kept = *np.unique(area[area >= 0], return_inverse=True), area >= 0
                summed = histograms(area, answers[counts.indices[kept]], counts.data[kept], (len(used), shape[1]))
                found.append((used[entry_rows(summed)], summed.indices, summed.data))
    joined = ([np.concatenate(part) for part in zip(*found)] for found in entries)
    return [histograms(area, answer, count, shape) for (area, answer, count), shape in zip(joined, shapes)]


def cell_labels(query: Query) -> dict[str, pa.Array]:
    """Each answer's label on each axis."""
    levels = np.indices(query.shape).reshape(len(query.axes), query.size)
    return {axis.name: pa.array(axis.labels).take(level) for axis, level in zip(query.axes, levels)}
