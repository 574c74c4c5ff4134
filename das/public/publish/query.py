"""Unbiased estimates with margins of error, for any areas, from the noisy measurements alone."""

from collections.abc import Iterator
from functools import partial
from statistics import NormalDist

import numpy as np
import pyarrow as pa

from das.errors import BadInput
from das.files.parquet import NOT_PRIVATE_MARK
from das.files.report_csv import beside
from das.model.arrays import Floats
from das.public.estimate.measurements import LEAST_LINEAR_VARIANCE
from das.public.estimate.overlaps import bytes_of_overlap
from das.public.publish.assignment import Assignment
from das.public.publish.counts import batches_of_areas, labelled
from das.public.publish.linear_answers import LinearAnswers
from das.public.publish.questions import Question
from das.public.release.area_estimates import estimate_areas
from das.public.release.reading import read_measurements
from das.public.release.unbiased import Linear
from das.store.release import Release

MAX_ROWS = 25_000_000
_Z = NormalDist().inv_cdf(0.95)  # for 90% intervals
_LEAST_ERROR = 2e-5  # a smaller one is rounding error in the variance of an invariant
_DECIMALS = 6
_ROWS_AT_A_TIME = 500_000
_BYTES_IN_A_PASS = 1 << 27


def check_rows(question: Question, assignment: Assignment) -> None:
    """Refuse a table that is too long to estimate, or to hold in memory."""
    if question.figures * len(assignment) > MAX_ROWS:
        raise BadInput(
            f"{len(assignment):,} areas with {question.figures:,} cells each are over the limit of {MAX_ROWS:,} rows. "
            "Ask for a smaller table, or for fewer areas."
        )


def estimate_rows(
    release: Release, answers: LinearAnswers, assignment: Assignment, *, with_plan: bool
) -> Iterator[pa.Table]:
    """Answer a question in batches, with a row for each area and figure: its estimate, standard error and interval."""
    question = answers.question
    check_rows(question, assignment)
    linear = Linear(release, answers.basis, partial(read_measurements, release, least_variance=LEAST_LINEAR_VARIANCE))
    # Each pass reads every measurement, so a large release is worth more memory.
    most_bytes = max(_BYTES_IN_A_PASS, release.size("nmf/"))
    for first, last in batches_of_areas(len(assignment), bytes_of_overlap(answers.basis, answers.sums), most_bytes):
        mean, covariance = estimate_areas(linear, answers.sums, assignment.between(first, last))
        for start, stop in batches_of_areas(last - first, question.figures, _ROWS_AT_A_TIME):
            values, variances = answers.figures(mean[start:stop], covariance[start:stop])
            figures = _figures(values.ravel(), variances.ravel())
            yield labelled(question, assignment, np.arange(first + start, first + stop), figures, with_plan=with_plan)


def marked_for_research(release: Release, rows: pa.Table) -> pa.Table:
    """Add the column that says, in a file that may be passed on, what its estimates are for."""
    use = "for research, not the official count"
    if not release.plan.private:
        use += f"; {NOT_PRIVATE_MARK}"
    mark = pa.DictionaryArray.from_arrays(np.zeros(len(rows), np.int32), [use])
    return pa.table(beside(dict(zip(rows.column_names, rows.columns)), {"use": mark}))


def _figures(estimate: Floats, variance: Floats) -> dict[str, pa.Array]:
    """Make the columns of numbers. A NaN, for a share that cannot be estimated, becomes a blank."""
    error = np.sqrt(np.maximum(variance, 0))
    error[error < _LEAST_ERROR] = 0
    figures = {
        "estimate": estimate,
        "std_error": error,
        "lower": estimate - _Z * error,
        "upper": estimate + _Z * error,
    }
    # Adding zero turns -0.0 into 0.0.
    return {name: pa.array(figure.round(_DECIMALS) + 0.0, from_pandas=True) for name, figure in figures.items()}
