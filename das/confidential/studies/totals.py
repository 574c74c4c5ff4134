"""Each block's unbiased total, from a release's measurements. Its error is the noise's alone."""

from functools import partial

import numpy as np
import pyarrow as pa

from das.confidential.measure.truth import TrueCounts
from das.confidential.studies.subjects import Span, Subject, overlapping
from das.engine.tasks import Engine
from das.files.parquet import parquet_bytes, parquet_table, part
from das.model.arrays import Floats, Texts, as_arrow, positions
from das.public.estimate.basis import basis_for
from das.public.estimate.measurements import LEAST_LINEAR_VARIANCE
from das.public.release.reading import read_measurements
from das.public.release.unbiased import Linear, Top, solve_pack, solve_upper
from das.store.release import SEAL


def unbiased_totals(engine: Engine, truth: TrueCounts, subjects: list[Subject]) -> list[list[Span]]:
    """For each subject, files beside the true counts; none for a baseline, or a product that GLS cannot serve."""
    done: dict[str, list[Span]] = {}
    found: list[list[Span]] = []
    for subject in subjects:
        release, basis = subject.release, basis_for(subject.plan.product, [])
        if release is None or basis.obstacle:
            found.append([])
            continue
        seal = release.files[SEAL]["sha256"]
        if seal not in done:
            linear = Linear(release, basis, partial(read_measurements, release, least_variance=LEAST_LINEAR_VARIANCE))
            tops = solve_upper(engine, linear)[1]
            task = partial(_write, truth, linear, seal)
            done[seal] = engine.map("Passing estimates down", task, tops, size=release.size("nmf/"))
        found.append(done[seal])
    return found


def _write(truth: TrueCounts, linear: Linear, seal: str, top: Top) -> Span:
    pack, levels = solve_pack(linear, top)
    geoids = pack.tree[-1].geocodes
    name = f"unbiased/{seal}/{part(top[0].number)}"
    rows = pa.table({"GEOID": as_arrow(geoids), "total": levels[-1][0].sum((1, 2))})
    truth.subfolder.write(name, parquet_bytes(rows, private=False))
    return name, geoids.min(), geoids.max()


def read_totals(truth: TrueCounts, spans: list[Span], geoids: Texts) -> Floats | None:
    if not spans:
        return None
    names = overlapping(spans, geoids)
    rows = pa.concat_tables(parquet_table(truth.subfolder.read(name)) for name in names)
    return np.append(rows["total"].to_numpy(), 0)[positions(geoids, rows["GEOID"])]
