"""Tables in memory, from pandas, Arrow or any library that speaks Arrow's protocol, as Arrow tables."""

import sys
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from das.errors import BadInput

Frame = Any  # a table in memory. Its library need not be installed, so its type cannot be named.


def is_pandas(frame: Frame) -> bool:
    """Say whether this is a pandas DataFrame, without loading pandas to find out."""
    return "pandas" in sys.modules and isinstance(frame, sys.modules["pandas"].DataFrame)


def has_shapes(frame: Frame) -> bool:
    """Say whether this is a GeoDataFrame."""
    return is_pandas(frame) and any(kind.name == "geometry" for kind in frame.dtypes)


def arrow_table(frame: Frame, *, name: str, keeps: Callable[[str], bool] = lambda column: True) -> pa.Table:
    """Convert the columns that `keeps` accepts. `name` is for errors, which quote nothing of the table."""
    if not is_pandas(frame) and not hasattr(frame, "__arrow_c_stream__"):
        raise BadInput(f"{name} is a {type(frame).__name__}. Give a path, or a pandas, Arrow or Spark table.")
    try:
        if is_pandas(frame):
            return _from_pandas(frame, keeps)
        table = pa.table(frame)
        return table.select([number for number, column in enumerate(table.column_names) if keeps(column)])
    except (pa.ArrowException, UnicodeError, OverflowError):
        raise BadInput(f"{name} has a column that Arrow cannot hold. Convert it to text or numbers.") from None


def _from_pandas(frame: Frame, keeps: Callable[[str], bool]) -> pa.Table:
    """Convert a DataFrame. An index with a name is a column, as after `set_index`, and shapes are left out."""
    index = [
        (name, frame.index.get_level_values(level))
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    columns = [(str(name), values) for name, values in [*index, *frame.items()] if values.dtype.name != "geometry"]
    kept = [(name, values) for name, values in columns if keeps(name)]
    return pa.table([_column(values) for _, values in kept], names=[name for name, _ in kept])


def _column(values: Any) -> pa.Array | pa.ChunkedArray:
    # Arrow refuses a column that mixes numbers and text, as `read_csv` and `concat` often make it.
    if values.dtype.name in ("object", "category"):
        values = values.astype(object).astype("string")
    return pa.array(values, from_pandas=True)
