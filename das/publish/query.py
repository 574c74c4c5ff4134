"""Unbiased estimates with margins of error, for any areas, from the noisy measurements alone."""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np
import pyarrow as pa

from das import progress
from das.errors import BadInput
from das.estimate.basis import Basis
from das.estimate.gls import Estimates, from_children, joined, with_totals
from das.estimate.measurements import LEAST_LINEAR_VARIANCE
from das.estimate.parts import Moments, area_moments
from das.model.arrays import Floats, positions
from das.publish.areas import Assignment
from das.publish.questions import Question
from das.release.reading import pack_estimates, pack_measurements, read_measurements
from das.store.files import NOT_PRIVATE_MARK
from das.store.release import Release
from das.store.report_csv import beside

MAX_ROWS = 25_000_000
_Z = NormalDist().inv_cdf(0.95)
_ROWS_AT_A_TIME = 500_000


def estimate_areas(release: Release, basis: Basis, sums: Floats, assignment: Assignment) -> Moments:
    """One pass up the whole tree, a pack at a time."""
    product, tree, packs = release.product, release.upper_tree(), release.shards()[-1]
    pieces: list[Estimates] = []
    with progress.stage("Summing up the measurements", lambda: len(pieces) / len(packs)):
        for shard in packs:
            pack = release.pack(shard)
            measured = pack_measurements(release, shard, pack, LEAST_LINEAR_VARIANCE)
            pieces.append(
                pack_estimates(basis, pack, measured, 0, (assignment.areas_of(pack.tree[-1].geocodes), sums))[0]
            )
        rows = positions(np.concatenate([shard.geounits.geocodes for shard in packs]), tree[-1].geocodes)
        estimates = joined(pieces, rows)
        for parents, children in zip(tree[-2::-1], tree[:0:-1]):
            own = read_measurements(release, parents, parents.shards, LEAST_LINEAR_VARIANCE)
            estimates = from_children(basis, estimates, children, own)
    if product.exact_level >= 0:
        estimates = with_totals(estimates, tree[0].totals)
    assert estimates.parts is not None
    return area_moments(basis, estimates.parts, (estimates.mean, estimates.covariance), len(assignment.names))


def answer_rows(release: Release, question: Question, assignment: Assignment) -> Iterator[pa.Table]:
    labels = question.labels()
    cells, areas = max(map(len, labels.values()), default=1), len(assignment.names)
    if cells * areas > MAX_ROWS:
        raise BadInput(
            f"{areas:,} areas with {cells:,} cells each are over the limit of {MAX_ROWS:,} rows. "
            "Ask for a smaller table, or give an areas.path that lists fewer areas."
        )
    mean, covariance = estimate_areas(release, question.basis, question.sums, assignment)
    use = "for research, not the official count" + ("" if release.plan.private else f"; {NOT_PRIVATE_MARK}")
    step = max(1, _ROWS_AT_A_TIME // cells)
    for start in range(0, areas, step):
        values, variances = question.answer(mean[start : start + step], covariance[start : start + step])
        area, cell = np.divmod(np.arange(values.size, dtype=np.int32), cells)
        estimate, error = values.ravel(), np.sqrt(np.maximum(variances, 0)).ravel()
        error[error < 2e-5] = 0  # rounding error in the variance of an invariant
        figures = {
            "estimate": estimate,
            "std_error": error,
            "lower": estimate - _Z * error,
            "upper": estimate + _Z * error,
        }
        levels = {name: pa.DictionaryArray.from_arrays(cell, texts) for name, texts in labels.items()}
        ours = {name: pa.array(figure.round(6) + 0.0, from_pandas=True) for name, figure in figures.items()}
        ours["use"] = pa.DictionaryArray.from_arrays(np.zeros_like(cell), [use])
        yield pa.table({"area": assignment.names.take(start + area)} | beside(levels, ours))
