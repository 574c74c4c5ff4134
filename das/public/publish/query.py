"""Unbiased estimates with margins of error, for any areas, from the noisy measurements alone."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from das.errors import BadInput
from das.files.parquet import NOT_PRIVATE_MARK
from das.files.report_csv import beside
from das.model.agreement import agreement_of
from das.model.arrays import Floats, Ints
from das.model.intervals import Z_90
from das.model.product import Product
from das.model.words import in_words
from das.progress import warn
from das.public.estimate.basis import basis_for
from das.public.estimate.measurements import LEAST_LINEAR_VARIANCE
from das.public.estimate.overlaps import bytes_of_overlap
from das.public.publish.assignment import Assignment
from das.public.publish.class_answers import ClassAnswers, class_answers
from das.public.publish.counts import batches_of_areas, labelled
from das.public.publish.linear_answers import LinearAnswers, linear_answers
from das.public.publish.questions import Question
from das.public.release.area_estimates import estimate_areas
from das.public.release.class_estimates import estimate_classes
from das.public.release.reading import read_measurements
from das.public.release.unbiased import Linear
from das.store.release import Release

MAX_ROWS = 25_000_000
MAX_WORK = 2_000_000_000  # one query at a time: cells x blocks x rounds of plans
_PLANS_IN_A_ROUND = 10  # a few plans add little to the work on the geounits themselves
_LEAST_ERROR = 2e-5  # a smaller one is rounding error in the variance of an invariant
_DECIMALS = 6
_ROWS_AT_A_TIME = 500_000
_BYTES_IN_A_PASS = 1 << 27
_MOST_BYTES_IN_A_PASS = 1 << 31  # one query at a time, for which a release can be far larger than memory
_BYTES_OF_MOMENTS = 16  # of one class in one area

_Batch = tuple[Ints, Floats, Floats]  # some areas, and their estimates and variances, by area and then figure


def check_rows(question: Question, assignment: Assignment) -> None:
    """Refuse a table that is too long to estimate, or to hold in memory."""
    if question.figures * len(assignment) > MAX_ROWS:
        raise BadInput(
            f"{len(assignment):,} areas with {question.figures:,} cells each are over the limit of {MAX_ROWS:,} rows. "
            "Ask for a smaller table, or for fewer areas."
        )


def estimate_rows(
    release: Release, question: Question, assignment: Assignment, *, with_plan: bool
) -> Iterator[pa.Table]:
    """Answer a question in batches, with a row for each area and figure: its estimate, standard error and interval.

    That is by exact GLS wherever it fits, and otherwise one query at a time.
    """
    if question.medians:
        raise BadInput(
            f"{question.name} has medians, of which there is no unbiased estimate. Take the official ones from "
            "`das tabulate` or `release.table`, with margins of error from `das replicate`."
        )
    check_rows(question, assignment)
    basis = basis_for(release.product, question.axes)
    if basis.obstacle:
        batches = _one_query_at_a_time(release, class_answers(release.product, question), assignment)
    else:
        batches = _by_gls(release, linear_answers(basis, question), assignment)
    for areas, values, variances in batches:
        columns = estimate_columns(values.ravel(), variances.ravel())
        yield labelled(question, assignment, areas, columns, with_plan=with_plan)


def _by_gls(release: Release, answers: LinearAnswers, assignment: Assignment) -> Iterator[_Batch]:
    """Give the best linear unbiased estimates."""
    linear = Linear(release, answers.basis, partial(read_measurements, release, least_variance=LEAST_LINEAR_VARIANCE))
    bytes_of_area = bytes_of_overlap(answers.basis, answers.sums)
    for first, last in batches_of_areas(len(assignment), bytes_of_area, _bytes_in_a_pass(release)):
        mean, covariance = estimate_areas(linear, answers.sums, assignment.between(first, last))
        for start, stop in batches_of_areas(last - first, answers.question.figures, _ROWS_AT_A_TIME):
            yield np.arange(first + start, first + stop), *answers.figures(mean[start:stop], covariance[start:stop])


def _one_query_at_a_time(release: Release, answers: ClassAnswers, assignment: Assignment) -> Iterator[_Batch]:
    """Estimate each of a question's answers alone. At the end, warn of any figures that have no estimate."""
    _check_work(release, classes=len(answers.wanted), plans=len(assignment.plans))
    most_bytes, blanks = min(_bytes_in_a_pass(release), _MOST_BYTES_IN_A_PASS), 0
    bytes_of_area = _BYTES_OF_MOMENTS * max(len(answers.wanted), 1)
    for first, last in batches_of_areas(len(assignment), bytes_of_area, most_bytes):
        areas = assignment.between(first, last)
        mean, variance = estimate_classes(
            release, answers.class_of_cell, areas, plans=len(areas.plans), most_bytes=most_bytes
        )
        for start, stop in batches_of_areas(last - first, answers.question.figures, _ROWS_AT_A_TIME):
            values, variances, is_blank = answers.figures(mean[start:stop], variance[start:stop])
            blanks += int(is_blank.sum())
            yield np.arange(first + start, first + stop), values, variances
    if blanks:
        warn(_about_blanks(release.product, blanks=blanks, figures=len(assignment) * answers.question.figures))


def _bytes_in_a_pass(release: Release) -> int:
    """Choose how much to hold at once. Each pass reads every measurement, so a large release is worth more memory."""
    return max(_BYTES_IN_A_PASS, release.size("nmf/"))


def _check_work(release: Release, *, classes: int, plans: int) -> None:
    """Refuse a table that would take too long one query at a time, as every cell is followed in every block."""
    blocks, block = release.layout().blocks, in_words(release.product.hierarchy.levels[-1])
    rounds = math.ceil(plans / _PLANS_IN_A_ROUND)
    if classes * blocks * rounds > MAX_WORK:
        again, remedy = "", "a smaller table or a sum of cells"
        if rounds > 1:
            again, remedy = f", for every {_PLANS_IN_A_ROUND} of {plans:,} plans,", f"fewer plans, {remedy}"
        raise BadInput(
            f"Estimating {classes:,} cells in each of {blocks:,} {block}s{again} is over the limit of {MAX_WORK:,} in "
            f"all. Ask for {remedy}, or for the official counts, with `das tabulate` or `release.table`."
        )


def _about_blanks(product: Product, *, blanks: int, figures: int) -> str:
    """Say how many figures have no unbiased estimate, why, and what to do."""
    agreement = agreement_of(product)
    nobody_there = "the given release had nobody in some of their cells there, so those were not measured"
    ask_broader = "Ask for broader cells, larger areas or areas on the spine"
    ask_given = f"ask the given release ({agreement.earlier_product})"
    if not product.measures_cells:
        cause = f"the plan does not measure that table at every level, or {nobody_there}"
        remedies = f"Ask for a table and a geolevel that `das budget` lists, {ask_given} for totals"
    elif agreement.repeats_counts:
        cause, remedies = nobody_there, f"{ask_broader}, {ask_given}"
    else:
        cause, remedies = "some of their cells were not measured there", ask_broader
    return (
        f"{blanks:,} of {figures:,} figures are blank. They have no unbiased estimate: {cause}. {remedies}, or take "
        "the official counts, with margins of error from `das replicate`."
    )


def marked_for_research(release: Release, rows: pa.Table) -> pa.Table:
    """Add the column that says, in a file that may be passed on, what its estimates are for."""
    use = "for research, not the official count"
    if not release.plan.private:
        use += f"; {NOT_PRIVATE_MARK}"
    mark = pa.DictionaryArray.from_arrays(np.zeros(len(rows), np.int32), [use])
    return pa.table(beside(dict(zip(rows.column_names, rows.columns)), {"use": mark}))


def estimate_columns(estimate: Floats, variance: Floats) -> dict[str, pa.Array]:
    """Make the columns of numbers. A NaN, for a share that cannot be estimated, becomes a blank."""
    error = np.sqrt(np.maximum(variance, 0))
    error[error < _LEAST_ERROR] = 0
    figures = {
        "estimate": estimate,
        "std_error": error,
        "lower": estimate - Z_90 * error,
        "upper": estimate + Z_90 * error,
    }
    # Adding zero turns -0.0 into 0.0.
    return {name: pa.array(figure.round(_DECIMALS) + 0.0, from_pandas=True) for name, figure in figures.items()}
