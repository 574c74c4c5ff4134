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
    """Write each subject's unbiased totals beside the true counts, and give their files.

    A baseline has none, nor has a product that exact GLS cannot serve.
    """
    by_seal: dict[str, list[Span]] = {}  # releases of the same measurements have the same totals
    by_subject: list[list[Span]] = []
    for subject in subjects:
        release, basis = subject.release, basis_for(subject.plan.product, [])
        if release is None or basis.obstacle:
            by_subject.append([])
            continue
        seal = release.files[SEAL]["sha256"]
        if seal not in by_seal:
            linear = Linear(release, basis, partial(read_measurements, release, least_variance=LEAST_LINEAR_VARIANCE))
            _, tops = solve_upper(engine, linear)
            task = partial(_write_totals, truth, linear, seal)
            by_seal[seal] = engine.map("Passing estimates down", task, tops, size=release.size("nmf/"))
        by_subject.append(by_seal[seal])
    return by_subject


def _write_totals(truth: TrueCounts, linear: Linear, seal: str, top: Top) -> Span:
    pack, levels = solve_pack(linear, top)
    geoids = pack.tree[-1].geocodes
    means, _ = levels[-1]
    name = f"unbiased/{seal}/{part(top.shard.number)}"
    rows = pa.table({"GEOID": as_arrow(geoids), "total": means.sum(axis=(1, 2))})
    truth.subfolder.write(name, parquet_bytes(rows, private=False))
    return Span(name, first=geoids.min(), last=geoids.max())


def read_totals(truth: TrueCounts, spans: list[Span], geoids: Texts) -> Floats | None:
    """Read these blocks' unbiased totals from one subject's files, if it has any."""
    if not spans:
        return None
    names = overlapping(spans, geoids)
    rows = pa.concat_tables(parquet_table(truth.subfolder.read(name)) for name in names)
    totals = np.append(rows["total"].to_numpy(), 0)  # a block that the release lacks is at -1, and so gets 0
    return totals[positions(geoids, rows["GEOID"])]
