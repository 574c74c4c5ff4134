"""A release's official counts, added up by area."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from scipy import sparse

from das import progress
from das.files.report_csv import beside
from das.model.arrays import Entries, Histograms, Ints, Texts, entry_rows, from_entries, merge_cells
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
    with progress.stage(f"Adding up {question.name}"[:_TITLE_WIDTH]):
        return _added_up(release, assignments, question)


def _added_up(release: Release, assignments: Sequence[Assignment], question: Question) -> list[Histograms]:
    pieces: list[list[Entries]] = [[] for _ in assignments]  # by assignment, then pack
    for geoids, counts in block_counts(release):
        answers = merge_cells(counts, question.answer_of_cell, question.answers)
        for assignment, found in zip(assignments, pieces):
            found.append(summed_by_area(answers, assignment.areas_of(geoids)))
    return [from_entries(found, (len(each), question.answers)) for each, found in zip(assignments, pieces)]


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
    heading = "share" if question.is_share else "count"
    for start, stop in batches_of_areas(len(assignment), question.figures, _ROWS_AT_A_TIME):
        figures = question.figures_of(counts[start:stop])
        columns = {heading: pa.array(figures.ravel(), from_pandas=True)}
        if margins:
            ends = margins.ends(start, stop, figures)
            columns |= {name: pa.array(end.ravel(), from_pandas=True) for name, end in ends.items()}
        yield labelled(question, assignment, np.arange(start, stop), columns, with_plan=with_plan)


def area_margins(
    replicates: Replicates, assignments: Sequence[Assignment], questions: Sequence[Question]
) -> list[list[Margins]]:
    """Find the margins by question, and then assignment. The questions must all add cells up into the same answers."""
    found = [[no_errors(question, len(assignment)) for assignment in assignments] for question in questions]
    with progress.stage("Adding up the replicates"):
        for number in range(1, len(replicates) + 1):
            starts = _added_up(replicates.counts(number, START), assignments, questions[0])
            reruns = _added_up(replicates.counts(number, RERUN), assignments, questions[0])
            for of_question in found:
                of_question[:] = map(Margins.with_replicate, of_question, starts, reruns)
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
