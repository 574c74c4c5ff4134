"""The Noisy Measurement File: one row for each geounit and query."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from das.files.parquet import parquet_bytes
from das.model.arrays import Ints, Texts, as_arrow
from das.model.budget import Noise, variance

# Against dictionary encoding, deltas write half as fast again, for a seventh more space.
WRITE_OPTIONS: dict[str, Any] = {
    "compression": {"answer.list.element": "zstd"},  # those repeat, and noise does not
    "use_dictionary": ["geocode", "query", "variance", "mechanism", "scale"],
    "column_encoding": {"value.list.element": "DELTA_BINARY_PACKED", "answer.list.element": "DELTA_BINARY_PACKED"},
    "write_statistics": False,
    "row_group_size": 2**26,
}
TEXT_COLUMNS = ["geocode", "query", "mechanism", "scale"]


@dataclass(frozen=True)
class NoisyAnswers:
    """One query's answers for some geounits that share a noise scale. These may be published."""

    geocodes: Texts
    query: str
    noise: Noise
    values: Ints  # by geounit, then answer; or, with `measured`, end to end
    measured: tuple[Ints, Ints] | None = None  # where only some are: which they are, and where each geounit's begin


def nmf_rows(measured: Iterable[NoisyAnswers]) -> pa.Table:
    """Make the rows of one file of the NMF."""
    return pa.concat_tables(map(_rows, measured))


def nmf_bytes(rows: pa.Table, *, private: bool) -> pa.Buffer:
    """Encode rows as one file of the NMF."""
    return parquet_bytes(rows, private=private, **WRITE_OPTIONS)


def _rows(answers: NoisyAnswers) -> pa.Table:
    rows = len(answers.geocodes)
    if answers.measured:
        numbers, starts = answers.measured
    else:
        numbers, starts = None, np.arange(rows + 1) * answers.values.shape[1]
    offsets = pa.array(starts, pa.int32())
    columns = {
        "geocode": as_arrow(answers.geocodes),
        "query": pa.repeat(answers.query, rows),
        "variance": np.full(rows, variance(answers.noise)),
        "value": pa.ListArray.from_arrays(offsets, answers.values.ravel()),
        "mechanism": pa.repeat(answers.noise.mechanism, rows),
        "scale": pa.repeat(str(answers.noise.scale), rows),
    }
    if numbers is not None:
        columns["answer"] = pa.ListArray.from_arrays(offsets, numbers.ravel())
    return pa.table(columns)
