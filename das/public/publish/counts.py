"""A release's official counts, added up by area."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from scipy import sparse

from das import progress
from das.files.report_csv import beside
from das.model.arrays import Entries, Histograms, Ints, Texts, entry_rows, merge_cells
from das.public.publish.assignment import Assignment
from das.public.publish.margins import Margins, no_errors
from das.public.publish.questions import Question
from das.store.release import Release
from das.store.replicates import RERUN, START, Replicates

_TITLE_WIDTH = 43  # of a stage in the progress display
_ROWS_AT_A_TIME = 2_000_000


def block_counts(release: Release) -> Iterator[tuple[Texts, Histograms]]:
    """Read each pack's blocks, and their histograms."""
    for pack in release.pack_numbers():
        geoids = release.pack_geoids(pack)
        yield geoids, release.histograms(release.product.hierarchy.lowest, (pack,), geoids)


def area_counts(release: Release, assignments: Sequence[Assignment], question: Question) -> list[Histograms]:
    """Add up a question's answers by area, for each assignment, in one reading of the release."""
    return counts_of_each(release, assignments, [question])[0]


def counts_of_each(
    release: Release, assignments: Sequence[Assignment], questions: Sequence[Question]
) -> list[list[Histograms]]:
    """Add up the answers by question, and then assignment, in one reading of the release."""
    title = f"Adding up {questions[0].name}"
    if len(questions) > 1:
        title += f" and {len(questions) - 1} more"
    with progress.stage(title[:_TITLE_WIDTH]):
        return _added_up(release, assignments, questions)


def _added_up(
    release: Release, assignments: Sequence[Assignment], questions: Sequence[Question]
) -> list[list[Histograms]]:
    """Read a pack at a time. Questions that add cells up into the same answers share their counts."""
    alike = first_alike(questions)
    pieces: dict[int, list[list[Entries]]] = {number: [[] for _ in assignments] for number in alike}
    for geoids, counts in block_counts(release):
        areas = [assignment.areas_of(geoids) for assignment in assignments]
        for number, by_assignment in pieces.items():
            answers = merge_cells(counts, questions[number].answer_of_cell, questions[number].answers)
            for own_areas, found in zip(areas, by_assignment):
                found.append(_narrowed(summed_by_area(answers, own_areas)))
    joined = {
        number: [_joined(found, (len(each), questions[number].answers)) for each, found in zip(assignments, by_each)]
        for number, by_each in pieces.items()
    }
    return [joined[number] for number in alike]


def first_alike(questions: Sequence[Question]) -> list[int]:
    """Give, for each question, the number of the first that adds cells up into the same answers."""
    first: dict[bytes, int] = {}
    digests = (hashlib.sha256(question.answer_of_cell.tobytes()).digest() for question in questions)
    return [first.setdefault(digest, number) for number, digest in enumerate(digests)]


def _narrowed(entries: Entries) -> Entries:
    """Keep entries in 32 bits, which hold any count. A nation's blocks have over a hundred million of them."""
    return Entries(*(column.astype(np.int32) for column in entries))


def _joined(pieces: list[Entries], shape: tuple[int, int]) -> Histograms:
    """Build histograms from `_narrowed` pieces, and empty the list, so that no entry is held more than twice."""
    rows, cells, counts = (np.concatenate(columns) for columns in zip(*pieces))
    pieces.clear()
    joined = sparse.csr_array((counts, (rows, cells)), shape=shape)
    del rows, cells, counts
    joined.data = joined.data.astype(np.int64)
    return joined


def summed_by_area(answers: Histograms, areas: Ints) -> Entries:
    """Add up some blocks' answers in their areas, which are given by plan and then block."""
    is_listed = areas.T >= 0
    listed = areas.T[is_listed]
    # A column for each of these blocks' own areas, and not for each of the nation's, keeps this quick.
    first, last = (listed.min(), listed.max()) if len(listed) else (0, 0)
    ends = np.concatenate([[0], is_listed.sum(axis=1).cumsum()])
    membership = sparse.csr_array(
        (np.ones(len(listed), np.int64), listed - first, ends), (len(is_listed), last - first + 1)
    )
    sums = answers.T.tocsr() @ membership
    return Entries(rows=sums.indices + first, cells=entry_rows(sums), counts=sums.data)


def count_rows(
    question: Question, assignment: Assignment, counts: Histograms, *, with_plan: bool, margins: Margins | None = None
) -> Iterator[pa.Table]:
    """Lay out the counts of a question's answers in batches, with a row for each area and figure."""
    for start, stop in batches_of_areas(len(assignment), question.figures, _ROWS_AT_A_TIME):
        figures = question.figures_of(counts[start:stop])
        columns = {question.kind: pa.array(figures.ravel(), from_pandas=True)}
        if margins:
            ends = margins.ends(start, stop, figures)
            columns |= {name: pa.array(end.ravel(), from_pandas=True) for name, end in ends.items()}
        yield labelled(question, assignment, np.arange(start, stop), columns, with_plan=with_plan)


def official_rows(
    release: Release, question: Question, assignment: Assignment, *, with_plan: bool, replicates: Replicates | None
) -> Iterator[pa.Table]:
    """Count one question in some areas, as `count_rows` lays it out. With `replicates`, it has margins."""
    (counts,) = area_counts(release, [assignment], question)
    margins = area_margins(replicates, [assignment], [question])[0][0] if replicates is not None else None
    return count_rows(question, assignment, counts, with_plan=with_plan, margins=margins)


def area_margins(
    replicates: Replicates, assignments: Sequence[Assignment], questions: Sequence[Question]
) -> list[list[Margins]]:
    """Find the margins by question, and then assignment."""
    found = [[no_errors(question, len(assignment)) for assignment in assignments] for question in questions]
    with progress.stage("Adding up the replicates"):
        for number in range(1, len(replicates) + 1):
            starts = _added_up(replicates.counts(number, START), assignments, questions)
            reruns = _added_up(replicates.counts(number, RERUN), assignments, questions)
            for of_question, own_starts, own_reruns in zip(found, starts, reruns):
                of_question[:] = map(Margins.with_replicate, of_question, own_starts, own_reruns)
    return found


def batches_of_areas(areas: int, size_of_each: int, size_at_a_time: int) -> list[tuple[int, int]]:
    """Cut a number of areas into runs, each with its start and its stop."""
    step = max(1, size_at_a_time // size_of_each)
    return [(start, min(start + step, areas)) for start in range(0, areas, step)]


def labelled(question: Question, assignment: Assignment, areas: Ints, figures: dict, *, with_plan: bool) -> pa.Table:
    """Put the columns that say which area and which figure before some columns with a row for each such pair."""
    figure = np.tile(np.arange(question.figures, dtype=np.int32), len(areas))
    labels = {name: texts.dictionary_encode().take(figure) for name, texts in question.labels.items()}
    where = assignment.labels(np.repeat(areas, question.figures), with_plan=with_plan)
    columns = list(beside(labels, where | figures).items())
    ours = columns[len(labels) :]
    return pa.table(dict([*ours[: len(where)], *labels.items(), *ours[len(where) :]]))
