"""Parquet files as bytes, with the mark on any that has no guarantee of privacy."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from das.files.digests import Data

NOT_PRIVATE_MARK = "das: NOT PRIVATE"  # inside every file that is made from something with no guarantee
_LISTS_AT_A_TIME = 512  # so that the work stays in the processor's cache


def parquet_writer(sink: Any, schema: pa.Schema, *, private: bool, **options: Any) -> pq.ParquetWriter:
    """Make a writer of plain Parquet, which marks the file unless it is `private`.

    Without Arrow's own schema, dictionary columns read back as ordinary strings.
    """
    writer = pq.ParquetWriter(sink, schema, **{"compression": "zstd", "store_schema": False, **options})
    if not private:
        writer.add_key_value_metadata({"use": NOT_PRIVATE_MARK})
    return writer


def mark_for_pandas(writer: pq.ParquetWriter) -> None:
    """Mark a file of records a second time. pandas drops all other metadata, and `das.protect` must see the mark."""
    writer.add_key_value_metadata({"PANDAS_ATTRS": json.dumps({"use": NOT_PRIVATE_MARK})})


def is_in_metadata(metadata: dict[bytes, bytes] | None) -> bool:
    """Say whether a file's or a table's metadata hold the mark, as we write it or among a DataFrame's `attrs`."""
    return any(NOT_PRIVATE_MARK.encode() in value for value in (metadata or {}).values())


def parquet_bytes(table: pa.Table, *, private: bool, row_group_size: int | None = None, **options: Any) -> pa.Buffer:
    """Write a table as one Parquet file."""
    sink = pa.BufferOutputStream()
    with parquet_writer(sink, table.schema, private=private, **options) as writer:
        writer.write_table(table, row_group_size)
    return sink.getvalue()


def parquet_table(data: Data, columns: list[str] | None = None, **options: Any) -> pa.Table:
    """Read a table from the bytes of a Parquet file."""
    return pq.ParquetFile(pa.BufferReader(data), **options).read(columns, use_threads=False)


def parquet_batches(
    data: Data, rows: int, columns: list[str] | None = None, **options: Any
) -> Iterator[pa.RecordBatch]:
    """Read the bytes of a Parquet file, so many rows at a time."""
    file, found = pq.ParquetFile(pa.BufferReader(data), **options), 0
    for batch in file.iter_batches(rows, columns=columns, use_threads=False):
        found += len(batch)
        yield batch
    if found != file.metadata.num_rows:  # Arrow stops without a word where a column is cut short
        raise ValueError("the file has fewer rows than it says")


def parquet_lists(data: Data, column: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """Read a column of lists of whole numbers. Returns the numbers end to end, and the length of each list."""
    pieces = [batch[column] for batch in parquet_batches(data, _LISTS_AT_A_TIME, columns=[column])]
    numbers = pa.concat_arrays([lists.flatten() for lists in pieces])
    lengths = [np.diff(lists.offsets.to_numpy()) for lists in pieces]
    return numbers.to_numpy(), np.concatenate(lengths, dtype=np.int64)


def part(number: int) -> str:
    """Name one of the numbered files of a table."""
    return f"part-{number:05d}.parquet"
