"""Block histograms as records, in the input's own columns and codes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from das.files.digests import Data
from das.files.parquet import mark_for_pandas, parquet_writer
from das.model.arrays import Entries, Histograms, Ints, Texts, as_arrow, entry_rows, positions
from das.model.product import Product

_BATCH_VALUES = 1 << 24  # rows times columns in memory at once
_MAX_BATCH_ROWS = 1 << 20
_ENCODED_ROWS = 1 << 15  # at a time. Arrow goes through a column's whole dictionary for each such step.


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
        return min(_MAX_BATCH_ROWS, _BATCH_VALUES // self.runs.num_columns)

    def rows(self, start: int, stop: int) -> pa.Table:
        """Make the rows from `start` up to `stop`."""
        first, last = np.searchsorted(self.ends, [start, stop - 1], side="right")
        repeats = np.diff(np.minimum(self.ends[first : last + 1], stop), prepend=start)
        columns = (column.combine_chunks() for column in self.runs[first : last + 1].columns)
        repeated = [
            pa.DictionaryArray.from_arrays(np.repeat(column.indices.to_numpy(), repeats), column.dictionary, safe=False)
            for column in columns
        ]
        return pa.table(repeated, self.runs.column_names)

    def batches(self) -> Iterator[pa.Table]:
        """Make all the rows, in order."""
        for start in range(0, len(self), self.batch_rows):
            yield self.rows(start, min(start + self.batch_rows, len(self)))

    def as_parquet(self, *, private: bool) -> pa.Buffer:
        """Encode the rows as a Parquet file. It keeps a run as a run, so it is small however many rows it has."""
        sink = pa.BufferOutputStream()
        with parquet_writer(sink, self.runs.schema, private=private, write_batch_size=_ENCODED_ROWS) as writer:
            if not private:
                mark_for_pandas(writer)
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
            expected = self.rows(start, start + len(found))
            for theirs, ours in zip(found.columns, expected.columns):
                if not _is_same_column(theirs, ours.combine_chunks()):
                    return False
            start += len(found)
        return start == len(self)


@dataclass(frozen=True)
class _Column:
    """One column of some runs of equal rows."""

    codes: list[str] | pa.Array
    index: Ints  # of each run's code


def records_of(product: Product, geoids: Texts, counts: Histograms, units: Ints) -> Records:
    """Make one row for each record, by block and then cell. Units that the product does not count are copied."""
    uncounted = None
    if product.units and product.units.counted is not None:
        others = units.copy()
        others[:, product.units.counted] = 0
        block, kind = np.nonzero(others)
        uncounted = Entries(block, kind, others[block, kind])
    return listed_records(product, geoids, Entries(entry_rows(counts), counts.indices, counts.data), uncounted)


def listed_records(product: Product, geoids: Texts, counted: Entries, uncounted: Entries | None) -> Records:
    """Make rows from runs of records, and of the units that the product does not count, whose cells are their kinds.

    Each block has its records first. Otherwise the order is kept.
    """
    blocks, repeats = counted.rows, counted.counts
    columns: dict[str, _Column] = {}
    for attribute, levels in zip(product.schema.attributes, np.unravel_index(counted.cells, product.schema.shape)):
        for name, codes in attribute.output_codes().items():
            columns[name] = _Column(codes, levels)
    if uncounted is not None and product.units and product.units.counted is not None:
        columns = _with_uncounted_units(product, columns, counted_runs=len(blocks), kinds=uncounted.cells)
        blocks = np.concatenate([blocks, uncounted.rows])
        repeats = np.concatenate([repeats, uncounted.counts])
    places = {name: _Column(codes, blocks) for name, codes in product.hierarchy.split(as_arrow(geoids)).items()}
    order = np.argsort(blocks, kind="stable")
    runs = {
        name: as_arrow(column.codes).dictionary_encode().take(column.index[order])
        for name, column in (places | columns).items()
    }
    return Records(pa.table(runs), np.cumsum(repeats[order]))


def _with_uncounted_units(
    product: Product, columns: dict[str, _Column], counted_runs: int, kinds: Ints
) -> dict[str, _Column]:
    """Add the columns that say a unit's kind, and a run for each of `kinds`, to which no other column applies."""
    units = product.units
    assert units
    kind_codes = units.kinds.output_codes()
    kind_columns = {name: _Column(codes, np.full(counted_runs, units.counted)) for name, codes in kind_codes.items()}
    longer = {}
    for name, column in (kind_columns | columns).items():
        if name in kind_codes:
            added = kind_codes[name]
        elif units.not_applicable:
            added = [units.not_applicable.zfill(len(column.codes[0]))] * units.kinds.size
        else:
            added = [""] * units.kinds.size
        longer[name] = _Column(column.codes + added, np.concatenate([column.index, len(column.codes) + kinds]))
    return longer


def _is_same_column(theirs: pa.DictionaryArray, ours: pa.DictionaryArray) -> bool:
    our_index = positions(theirs.dictionary, ours.dictionary).astype(np.int32)
    return np.array_equal(our_index[theirs.indices.to_numpy()], ours.indices.to_numpy())
