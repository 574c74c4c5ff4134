"""Each block's unbiased total, from a release's measurements. Its error is the noise's alone."""

from functools import partial

import numpy as np
import pyarrow as pa

from das.analysis.subjects import Span, Subject, overlapping
from das.estimate.basis import basis_for
from das.estimate.measurements import LEAST_LINEAR_VARIANCE
from das.measure.truth import Truth
from das.model.arrays import Floats, Texts, as_arrow, positions
from das.release.reading import read_measurements
from das.release.unbiased import PACKS_WITHOUT_SPARK, Linear, Top, solve_pack, solve_upper
from das.spark import Cluster
from das.store.files import parquet_bytes, parquet_table, part
from das.store.release import SEAL


def unbiased_totals(cluster: Cluster, truth: Truth, subjects: list[Subject]) -> list[list[Span]]:
    """For each subject, files beside the true counts; none for a baseline, or a product that GLS cannot serve."""
    done: dict[str, list[Span]] = {"": []}
    found = []
    for subject in subjects:
        release, basis = subject.files, basis_for(subject.plan.product, [])
        seal = release.files[SEAL]["sha256"] if subject.is_release and not basis.obstacle else ""
        if seal not in done:
            linear = Linear(release, basis, partial(read_measurements, release, least_variance=LEAST_LINEAR_VARIANCE))
            tops = solve_upper(cluster, linear)[1]
            task = partial(_write, truth, linear, seal)
            done[seal] = cluster.map("Passing estimates down", task, tops, len(tops) <= PACKS_WITHOUT_SPARK)
        found.append(done[seal])
    return found


def _write(truth: Truth, linear: Linear, seal: str, top: Top) -> Span:
    pack, levels = solve_pack(linear, top)
    geoids = pack.tree[-1].geocodes
    name = f"{truth.counted.prefix}unbiased/{seal}/{part(top[0].number)}"
    rows = pa.table({"GEOID": as_arrow(geoids), "total": levels[-1][0].sum((1, 2))})
    truth.counted.folder.write(name, parquet_bytes(rows, private=False))
    return name, geoids.min(), geoids.max()


def read_totals(truth: Truth, spans: list[Span], geoids: Texts) -> Floats | None:
    if not spans:
        return None
    names = overlapping(spans, geoids)
    rows = pa.concat_tables(parquet_table(truth.counted.folder.read(name)) for name in names)
    return np.append(rows["total"].to_numpy(), 0)[positions(geoids, rows["GEOID"])]
