"""Unbiased estimates with margins of error, for any areas, from the noisy measurements alone."""

from collections.abc import Iterator
from functools import partial
from statistics import NormalDist

import numpy as np
import pyarrow as pa

from das.engine.tasks import IN_PROCESS
from das.errors import BadInput
from das.files.parquet import NOT_PRIVATE_MARK
from das.files.report_csv import beside
from das.model.arrays import Floats
from das.public.estimate.basis import Basis
from das.public.estimate.measurements import LEAST_LINEAR_VARIANCE
from das.public.estimate.overlaps import Moments, area_moments
from das.public.publish.areas import Assignment
from das.public.publish.questions import Question
from das.public.release.reading import read_measurements
from das.public.release.unbiased import Linear, sum_up
from das.store.release import Release

MAX_ROWS = 25_000_000
_Z = NormalDist().inv_cdf(0.95)  # for 90% intervals
_LEAST_ERROR = 2e-5  # a smaller one is rounding error in the variance of an invariant
_DECIMALS = 6
_ROWS_AT_A_TIME = 500_000


def estimate_areas(release: Release, basis: Basis, sums: Floats, assignment: Assignment) -> Moments:
    """Estimate some sums of cells in each area, with their covariances, from one pass up the whole tree."""
    linear = Linear(release, basis, partial(read_measurements, release, least_variance=LEAST_LINEAR_VARIANCE))
    estimates = sum_up(IN_PROCESS, linear, (assignment.areas_of, sums))[0]
    assert estimates.overlaps is not None
    return area_moments(basis, estimates.overlaps, (estimates.mean, estimates.covariance), len(assignment.names))


def answer_rows(release: Release, question: Question, assignment: Assignment) -> Iterator[pa.Table]:
    """Answer a question in batches, with a row for each area and cell: its estimate, standard error and interval."""
    labels = question.labels()
    cells = max(map(len, labels.values()), default=1)  # a total has no labels
    areas = len(assignment.names)
    if cells * areas > MAX_ROWS:
        raise BadInput(
            f"{areas:,} areas with {cells:,} cells each are over the limit of {MAX_ROWS:,} rows. "
            "Ask for a smaller table, or give an areas.path that lists fewer areas."
        )
    mean, covariance = estimate_areas(release, question.basis, question.sums, assignment)
    use = "for research, not the official count"
    if not release.plan.private:
        use += f"; {NOT_PRIVATE_MARK}"
    step = max(1, _ROWS_AT_A_TIME // cells)
    for start in range(0, areas, step):
        values, variances = question.answer(mean[start : start + step], covariance[start : start + step])
        area, cell = np.divmod(np.arange(values.size, dtype=np.int32), cells)
        levels = {name: pa.DictionaryArray.from_arrays(cell, texts) for name, texts in labels.items()}
        figures = _figures(values.ravel(), variances.ravel())
        figures["use"] = pa.DictionaryArray.from_arrays(np.zeros_like(cell), [use])
        yield pa.table({"area": assignment.names.take(start + area)} | beside(levels, figures))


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
