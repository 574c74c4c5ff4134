"""Tables in memory, from pandas, Arrow or any library that speaks Arrow's protocol, as Arrow tables."""

import sys
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from das.errors import BadInput
from das.files.parquet import NOT_PRIVATE_MARK, is_in_metadata

Frame = Any  # a table in memory. Its library need not be installed, so its type cannot be named.


def is_pandas(frame: Frame) -> bool:
    """Say whether this is a pandas DataFrame, without loading pandas to find out."""
    return "pandas" in sys.modules and isinstance(frame, sys.modules["pandas"].DataFrame)


def has_shapes(frame: Frame) -> bool:
    """Say whether this is a GeoDataFrame."""
    return is_pandas(frame) and any(kind.name == "geometry" for kind in frame.dtypes)


def is_marked_frame(frame: Frame) -> bool:
    """Say whether a table was read from a file that is marked as not private, as far as the table still shows it."""
    if is_pandas(frame):
        in_first_row = any(NOT_PRIVATE_MARK in str(cell) for row in frame.head(1).to_numpy() for cell in row)
        return in_first_row or frame.attrs.get("use") == NOT_PRIVATE_MARK
    if isinstance(frame, pa.Table | pa.RecordBatch):
        in_first_row = NOT_PRIVATE_MARK in str(frame.slice(0, 1).to_pylist())
        return in_first_row or is_in_metadata(frame.schema.metadata)
    return False


def column_names(frame: Frame, *, name: str) -> tuple[str, ...]:
    """List the columns that `arrow_table` would give, without converting them."""
    _check_is_table(frame, name)
    if is_pandas(frame):
        return tuple(column for column, _ in _columns_of(frame))
    return tuple(pa.table(frame).column_names)


def arrow_table(frame: Frame, *, name: str, keeps: Callable[[str], bool] = lambda column: True) -> pa.Table:
    """Convert the columns that `keeps` accepts. `name` is for errors, which quote nothing of the table."""
    _check_is_table(frame, name)
    try:
        if is_pandas(frame):
            kept = [(column, values) for column, values in _columns_of(frame) if keeps(column)]
            return pa.table([_column(values) for _, values in kept], names=[column for column, _ in kept])
        table = pa.table(frame)
        return table.select([number for number, column in enumerate(table.column_names) if keeps(column)])
    except (pa.ArrowException, UnicodeError, OverflowError):
        raise BadInput(f"{name} has a column that Arrow cannot hold. Convert it to text or numbers.") from None


def _check_is_table(frame: Frame, name: str) -> None:
    # A stream can be read only once, and would be empty the second time.
    is_table = hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "columns")
    if not is_pandas(frame) and not is_table:
        raise BadInput(f"{name} is a {type(frame).__name__}. Give a path, or a pandas, Arrow or Spark table.")


def _columns_of(frame: Frame) -> list[tuple[str, Any]]:
    """List a DataFrame's columns. An index with a name is one, as after `set_index`, and shapes are not."""
    index = [
        (name, frame.index.get_level_values(level))
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    return [(str(name), values) for name, values in [*index, *frame.items()] if values.dtype.name != "geometry"]


def _column(values: Any) -> pa.Array | pa.ChunkedArray:
    # Arrow refuses a column that mixes numbers and text, as `read_csv` and `concat` often make it.
    if values.dtype.name in ("object", "category"):
        values = values.astype(object).astype("string")
    return pa.array(values, from_pandas=True)
