"""Histograms as tables: one row for each geounit and non-zero cell."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from das.files.digests import Data
from das.files.parquet import parquet_batches, parquet_bytes
from das.model.arrays import Histograms, Texts, as_arrow, coded_positions, entry_rows, histograms
from das.model.schema import Schema

_ROWS_AT_A_TIME = 250_000  # so that reading a few geounits of a large file takes little memory


def mdf_bytes(schema: Schema, geocodes: Texts, counts: Histograms, *, private: bool) -> pa.Buffer:
    """Encode the histograms of `geocodes` as a Parquet file."""
    columns = {"geocode": pa.DictionaryArray.from_arrays(entry_rows(counts).astype(np.int32), as_arrow(geocodes))}
    # One attribute at a time, since `np.unravel_index` would hold them all as int64, for millions of entries.
    for number, attribute in enumerate(schema.attributes):
        columns[attribute.name] = schema.levels(counts.indices, number).astype(np.int32)
    columns["count"] = counts.data
    return parquet_bytes(pa.table(columns), private=private)


def read_mdf(schema: Schema, files: Iterable[Data], geocodes: Texts, others: bool = True) -> Histograms:
    """Read the histograms of `geocodes`. Rows of any other geounit are skipped if `others`, or else a ValueError."""
    empty = np.zeros(0, np.int64)
    rows, cells, counts = [empty], [empty], [empty]
    for data in files:
        for batch in parquet_batches(data, _ROWS_AT_A_TIME, read_dictionary=["geocode"]):
            row = coded_positions(batch["geocode"], geocodes)
            levels = [batch[attribute.name].to_numpy() for attribute in schema.attributes]
            cell = np.ravel_multi_index(levels, schema.shape)
            is_wanted = row >= 0
            if not others and not is_wanted.all():
                raise ValueError("a row names a geounit that does not belong in the file")
            rows.append(row[is_wanted])
            cells.append(cell[is_wanted])
            counts.append(batch["count"].to_numpy()[is_wanted])
    shape = len(geocodes), schema.size
    return histograms(np.concatenate(rows), np.concatenate(cells), np.concatenate(counts), shape)
