"""CSV for people, in which a name stays text when a spreadsheet opens it."""

from collections.abc import Iterable
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv


def as_plain_text(values: pa.Array) -> pa.Array:
    """Put an apostrophe before whatever a spreadsheet would run as a formula."""
    return pc.replace_substring_regex(values, r"^(\s*[=+\-@]|[\t\r])", r"'\1")


def beside(labels: dict[str, Any], ours: dict[str, Any]) -> dict[str, Any]:
    """Put our columns after those that the user named. Each of ours gains underscores until its name is free."""
    columns = dict(labels)
    for name, column in ours.items():
        while name.lower() in map(str.lower, columns):
            name += "_"
        columns[name] = column
    return columns


def write_csv(stream: IO[bytes], tables: Iterable[pa.Table], *, with_header: bool = True) -> int:
    """Write tables with the same columns one after another, and return the number of rows."""
    rows = 0
    for number, table in enumerate(tables):
        columns = [_guarded(column.combine_chunks()) for column in table.columns]
        names = as_plain_text(pa.array(table.column_names)).to_pylist()
        sink = pa.BufferOutputStream()
        options = arrow_csv.WriteOptions(include_header=with_header and number == 0)
        arrow_csv.write_csv(pa.table(columns, names), sink, options)
        stream.write(sink.getvalue())
        rows += len(table)
    return rows


def _guarded(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return as_plain_text(column.dictionary).take(column.indices)
    return as_plain_text(column) if pa.types.is_string(column.type) else column
