"""Block histograms as records, in the input's own columns and codes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from das.files.digests import Data
from das.files.parquet import parquet_writer
from das.model.arrays import Histograms, Ints, Texts, as_arrow, entry_rows, positions
from das.model.product import Product
from das.model.schema import Attribute

_BATCH_VALUES = 1 << 24  # rows times columns in memory at once


@dataclass(frozen=True)
class Records:
    """Microdata as runs of equal rows. A pack can hold more rows than memory can, so they are made in batches."""

    runs: pa.Table  # of dictionary columns
    ends: Ints  # how many rows there are up to the end of each run

    def __len__(self) -> int:
        return int(self.ends[-1]) if len(self.ends) else 0

    @property
    def batch_rows(self) -> int:
        """How many rows to hold in memory at once."""
        return min(1 << 20, _BATCH_VALUES // self.runs.num_columns)

    def rows(self, start: int, stop: int) -> pa.Table:
        """The rows from `start` up to `stop`."""
        first, last = np.searchsorted(self.ends, [start, stop - 1], side="right")
        repeats = np.diff(np.minimum(self.ends[first : last + 1], stop), prepend=start)
        columns = (column.combine_chunks() for column in self.runs[first : last + 1].columns)
        repeated = [
            pa.DictionaryArray.from_arrays(np.repeat(column.indices.to_numpy(), repeats), column.dictionary, safe=False)
            for column in columns
        ]
        return pa.table(repeated, self.runs.column_names)

    def batches(self) -> Iterator[pa.Table]:
        """All the rows, in order."""
        for start in range(0, len(self), self.batch_rows):
            yield self.rows(start, min(start + self.batch_rows, len(self)))

    def as_parquet(self, *, private: bool) -> pa.Buffer:
        """Parquet keeps a run as a run, so the file is small however many rows it has."""
        sink = pa.BufferOutputStream()
        with parquet_writer(sink, self.runs.schema, private=private) as writer:
            for rows in self.batches():
                writer.write_table(rows)
        return sink.getvalue()

    def are_in(self, data: Data) -> bool:
        """Whether a Parquet file holds exactly these rows. Dictionary positions compare far faster than text."""
        file = pq.ParquetFile(pa.BufferReader(data), read_dictionary=self.runs.column_names)
        if file.schema_arrow.names != self.runs.column_names or file.metadata.num_rows != len(self):
            return False
        start = 0
        for found in filter(len, file.iter_batches(self.batch_rows, use_threads=False)):
            for theirs, ours in zip(found.columns, self.rows(start, start + len(found)).columns):
                expected = ours.combine_chunks()
                at = positions(theirs.dictionary, expected.dictionary).astype(np.int32)[theirs.indices.to_numpy()]
                if not np.array_equal(at, expected.indices.to_numpy()):
                    return False
            start += len(found)
        return start == len(self)


def records_of(product: Product, geoids: Texts, counts: Histograms, units: Ints) -> Records:
    """One row for each record, by block and then cell. Units that the product does not count are copied through."""
    blocks, repeats = entry_rows(counts), counts.data
    columns: dict[str, tuple[list[str], Ints]] = {}
    for attribute, levels in zip(product.schema.attributes, np.unravel_index(counts.indices, product.schema.shape)):
        columns |= {name: (values, levels) for name, values in _output_codes(attribute).items()}
    if product.units and product.units.counted is not None:
        others = units * (np.arange(units.shape[1]) != product.units.counted)
        block, kind = np.nonzero(others)
        kinds = _output_codes(product.units.kinds)
        counted = {name: (values, np.full(len(blocks), product.units.counted)) for name, values in kinds.items()}
        blank = [product.units.not_applicable] * units.shape[1]
        columns = {
            name: (
                values + kinds.get(name, [code.zfill(len(values[0])) if code else code for code in blank]),
                np.concatenate([levels, len(values) + kind]),
            )
            for name, (values, levels) in (counted | columns).items()
        }
        blocks = np.concatenate([blocks, block])
        repeats = np.concatenate([repeats, others[block, kind]])
    order = np.argsort(blocks, kind="stable")
    places = {name: (values, blocks) for name, values in product.hierarchy.split(as_arrow(geoids)).items()}
    runs = {
        name: as_arrow(values).dictionary_encode().take(at[order]) for name, (values, at) in (places | columns).items()
    }
    return Records(pa.table(runs), np.cumsum(repeats[order]))


def _output_codes(attribute: Attribute) -> dict[str, list[str]]:
    codes = {name: [rows[0][i] for rows in attribute.codes] for i, name in enumerate(attribute.columns)}
    return {name: list(values) for name, values in attribute.also} | codes
