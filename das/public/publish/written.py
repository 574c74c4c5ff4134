"""Writing a table for people as both CSV and Parquet, a batch at a time."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from das.files.folder import Folder
from das.files.parquet import NOT_PRIVATE_MARK, parquet_writer
from das.files.report_csv import beside, write_csv


@contextmanager
def table_writer(output: Folder, name: str, *, private: bool) -> Iterator[Callable[[pa.Table], None]]:
    """Give a function that adds rows to both files. Parquet has a place for the mark, and CSV needs a column for it."""
    with ExitStack() as stack:
        text = stack.enter_context(output.writing(f"{name}.csv"))
        stream = stack.enter_context(output.writing(f"{name}.parquet"))
        writer: pq.ParquetWriter | None = None

        def write(rows: pa.Table) -> None:
            nonlocal writer
            is_first = writer is None
            writer = writer or stack.enter_context(parquet_writer(stream, rows.schema, private=private))
            writer.write_table(rows)
            mark = {} if private else {"use": pa.repeat(NOT_PRIVATE_MARK, len(rows))}
            marked = pa.table(beside(dict(zip(rows.column_names, rows.columns)), mark))
            write_csv(text, [marked], with_header=is_first)

        yield write
