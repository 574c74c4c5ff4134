"""Histograms as tables: one row for each geounit and non-zero cell."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from das.files.digests import Data
from das.files.parquet import parquet_bytes, parquet_table
from das.model.arrays import Histograms, Texts, as_arrow, entry_rows, histograms, positions
from das.model.schema import Schema


def mdf_bytes(schema: Schema, geocodes: Texts, counts: Histograms, *, private: bool) -> pa.Buffer:
    """The histograms of `geocodes` as a Parquet file."""
    levels = np.unravel_index(counts.indices, schema.shape)
    columns = {
        "geocode": pa.DictionaryArray.from_arrays(entry_rows(counts).astype(np.int32), as_arrow(geocodes)),
        **{attribute.name: level.astype(np.int32) for attribute, level in zip(schema.attributes, levels)},
        "count": counts.data,
    }
    return parquet_bytes(pa.table(columns), private=private)


def read_mdf(schema: Schema, files: Iterable[Data], geocodes: Texts, others: bool = True) -> Histograms:
    """The histograms of `geocodes`. Unless `others`, rows of any other geounit are a ValueError."""
    entries = [(np.zeros(0, np.int64),) * 3]
    for data in files:
        for batch in parquet_table(data, read_dictionary=["geocode"]).to_batches():
            rows = positions(batch["geocode"].dictionary, geocodes)[batch["geocode"].indices.to_numpy()]
            cells = np.ravel_multi_index([batch[a.name].to_numpy() for a in schema.attributes], schema.shape)
            if not others and (rows < 0).any():
                raise ValueError("a row names a geounit that does not belong in the file")
            entries.append((rows[rows >= 0], cells[rows >= 0], batch["count"].to_numpy()[rows >= 0]))
    rows, cells, counts = (np.concatenate(part) for part in zip(*entries))
    return histograms(rows, cells, counts, (len(geocodes), schema.size))
