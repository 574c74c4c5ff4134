"""Tables that people hand in, as CSV or Parquet, read as batches of text with upper-case column names."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from das.errors import BadInput
from das.files.data_files import data_files
from das.files.dialects import Dialect, column_key, find_header
from das.files.folder import Folder
from das.files.frames import Frame, arrow_table
from das.files.lines import Span, spans_of
from das.files.rows import csv_batches
from das.files.text import text_file
from das.files.unreadable import reading
from das.model.arrays import consecutive_batches, run_starts

COUNT = "COUNT"  # an optional column: how many identical rows this one stands for
MAX_COUNT = 999_999_999
_LARGE_FILE = 1 << 23  # bytes; a smaller file is not split
_SPLIT_ROWS = 1 << 22
_BATCH_ROWS = 1 << 19
_NULL_IN_PATH = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Table:
    """A table's files and header, or a piece of them that one task reads."""

    folder: Folder
    name: str
    files: tuple[str, ...]
    first: str  # the file that gave the header
    header: tuple[str, ...]  # as written
    dialect: Dialect | None  # None for Parquet
    aliases: dict[str, str] = field(default_factory=dict)  # for a renamed column, its name in the files
    row_groups: tuple[int, ...] | None = None  # in a split that is a piece of one Parquet file
    span: Span | None = None  # or of one CSV file
    frame: Frame = field(default=None, compare=False, repr=False)  # a table in memory, which has no files
    title: str | None = None  # what messages call it, in place of its path

    @property
    def uri(self) -> str:
        """Where the table is."""
        return self.title or f"{self.folder.uri}/{self.name}"

    @property
    def columns(self) -> list[str]:
        """The names of the columns, in upper case and without padding."""
        return [column_key(name) for name in self.header]

    @property
    def delimiter(self) -> str | None:
        """What separates the columns, if the table is text."""
        return self.dialect.delimiter if self.dialect else None

    def renamed(self, old: str, new: str) -> "Table":
        """Give the same table with its column `old` called `new`."""
        header = tuple(new if column_key(name) == old else name for name in self.header)
        return replace(self, header=header, aliases={new: old})

    def require(self, columns: Sequence[str]) -> None:
        """Refuse the table unless it has each of these columns exactly once."""
        missing = [name for name in columns if name not in self.columns]
        if missing:
            raise BadInput(f"{self.uri} has no column {', '.join(missing)}. It needs the columns {', '.join(columns)}.")
        for name in columns:
            if self.columns.count(name) > 1:
                raise BadInput(f"{self.uri} has more than one column {name}. Keep one.")

    def splits(self) -> list["Table"]:
        """Cut the table into pieces that tasks can read side by side."""
        if self.dialect:
            return [replace(self, span=span) for span in spans_of(self.dialect.rows)]
        sizes = self.folder.list(self.name)
        pieces = []
        for name in self.files:
            whole = replace(self, files=(name,))
            if sizes.get(name, _LARGE_FILE) < _LARGE_FILE:
                pieces.append(whole)
            else:
                pieces += [replace(whole, row_groups=groups) for groups in self._row_group_runs(name)]
        return pieces

    def _row_group_runs(self, name: str) -> list[tuple[int, ...]]:
        """Share out the row groups of a Parquet file among tasks."""
        with reading(f"{self.folder.uri}/{name}"), self.folder.open(name) as stream:
            footer = pq.read_metadata(stream)
        rows = np.array([footer.row_group(group).num_rows for group in range(footer.num_row_groups)], np.int64)
        runs = np.split(np.arange(len(rows)), run_starts(consecutive_batches(rows, _SPLIT_ROWS)))[1:]
        return [tuple(run.tolist()) for run in runs]

    def batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Read these columns as text, which is never null."""
        return self._batches(columns, coded=False)

    def coded_batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Read these columns as dictionary arrays of text, which Parquet gives at far less cost."""
        return self._batches(columns, coded=True)

    def _batches(self, columns: Sequence[str], coded: bool) -> Iterator[pa.RecordBatch]:
        self.require(columns)
        convert = as_codes if coded else _as_text
        for batch in self._as_stored(columns, coded):
            with reading(self.uri):
                converted = pa.record_batch([convert(values) for values in batch.columns], list(columns))
            yield converted

    def _as_stored(self, columns: Sequence[str], coded: bool) -> Iterator[pa.RecordBatch]:
        if self.frame is not None:
            rows = arrow_table(self.frame, name=self.uri)
            yield from rows.select([self.columns.index(column) for column in columns]).to_batches()
        for name in self.files:
            with reading(f"{self.folder.uri}/{name}"):
                if self.dialect:
                    yield from csv_batches(self.dialect, [self.columns.index(column) for column in columns], self.span)
                else:
                    yield from self._parquet_batches(name, columns, coded)

    def _parquet_batches(self, name: str, columns: Sequence[str], coded: bool) -> Iterator[pa.RecordBatch]:
        with self.folder.open(name) as stream:
            footer = pq.read_metadata(stream)
            names = footer.schema.to_arrow_schema().names
            in_path = _partition(self.name, name, names)
            self._check_part(name, [*map(column_key, names), *in_path], columns)
            columns = list(map(self._in_files, columns))
            written = {column_key(column): column for column in names}
            found = [written[column] for column in columns if column in written]
            flat = [column for column in found if column in footer.schema.names]
            file = pq.ParquetFile(stream, metadata=footer, read_dictionary=flat if coded else None)
            for batch in file.iter_batches(_BATCH_ROWS, row_groups=self.row_groups, columns=found, use_threads=False):
                arrays = {column: batch[written[column]] for column in columns if column in written}
                arrays |= {column: pa.repeat(value, batch.num_rows) for column, value in in_path.items()}
                yield pa.record_batch([arrays[column] for column in columns], list(columns))

    def _in_files(self, column: str) -> str:
        return self.aliases.get(column, column)

    def _check_part(self, name: str, present: list[str], columns: Sequence[str]) -> None:
        """Refuse a part that differs from the first in a column that is read, or in COUNT, which changes every row."""
        for column in (*columns, COUNT):
            if present.count(self._in_files(column)) != self.columns.count(column):
                raise BadInput(
                    f"{self.folder.uri}/{self.first} and {self.folder.uri}/{name} differ in their columns: one has "
                    f"{column} where the other does not. Write all the parts of a table alike."
                )


def _partition(table: str, file: str, columns: Sequence[str]) -> dict[str, str]:
    """Read the columns that Spark's `partitionBy` keeps in a part's path, as in STATE=44/part-0.parquet."""
    folders = (folder.partition("=") for folder in file.removeprefix(table).split("/")[:-1])
    in_path = {column_key(unquote(name)): unquote(value) for name, equals, value in folders if equals}
    in_file = set(map(column_key, columns))
    return {name: "" if value == _NULL_IN_PATH else value for name, value in in_path.items() if name not in in_file}


def table_names(name: str) -> list[str]:
    """List what the table `name` of an input folder may be called there."""
    return [f"{name}.parquet", f"{name}.csv", f"{name}.csv.gz"]


def table_files(folder: Folder, name: str) -> tuple[str, ...]:
    """List the file `name`, or else the files in the folder `name`, without hidden ones and a writer's own."""
    if folder.exists(name):
        return (name,)
    parts = data_files(f"{folder.uri}/{name}", (file.removeprefix(f"{name}/") for file in folder.list(name)))
    return tuple(f"{name}/{part}" for part in parts)


def find_table(folder: Folder, name: str, expected: Sequence[str], *, remedy: str = "") -> Table:
    """Open the table `name` of an input folder, whichever form it has there. `remedy` is for a missing one."""
    options = table_names(name)
    found = [option for option in options if folder.exists(option) or folder.list(option)]
    if not found:
        missing = f"{folder.uri} has no {name} table. Check input.path, or add one of {', '.join(options)}."
        raise BadInput(f"{missing} {remedy}".rstrip())
    if len(found) > 1:
        raise BadInput(f"{folder.uri} has both {' and '.join(found)}. Keep one.")
    return open_table(folder, found[0], expected)


def open_table(folder: Folder, name: str, expected: Sequence[str]) -> Table:
    """Read a table's header, and no row. `expected` columns help to tell a CSV's header from a title above it."""
    with reading(f"{folder.uri}/{name}"):
        if not name.lower().endswith(".parquet"):
            if not folder.exists(name):
                raise BadInput(f"There is no file {folder.uri}/{name}. Check the path; a CSV table is one file.")
            header, dialect = find_header(text_file(folder, name), expected)
            return Table(folder, name, files=(name,), first=name, header=header, dialect=dialect)
        files = table_files(folder, name)
        if not files:
            raise BadInput(f"There is no Parquet file at {folder.uri}/{name}. Check the path.")
        with folder.open(files[0]) as stream:
            header = tuple(pq.read_schema(stream).names)
        header += tuple(_partition(name, files[0], header))
        return Table(folder, name, files, first=files[0], header=header, dialect=None)


def _as_text(values: pa.Array) -> pa.Array:
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)  # as pandas and Spark write a blank among numbers
        if pc.all(pc.equal(pc.floor(values), values)).as_py():
            values = values.cast(pa.int64())  # or a GEOID would be written with an exponent
    if pa.types.is_nested(values.type):
        return pa.array([str(value) for value in values.to_pylist()], pa.string())
    return values.cast(pa.string()).fill_null("")


def as_codes(values: pa.Array) -> pa.DictionaryArray:
    """Turn a column of any type into a dictionary array of text, which is never null."""
    if pa.types.is_nested(values.type) or pa.types.is_null(values.type) or values.null_count:
        values = _as_text(values)
    coded = values.dictionary_encode()
    return pa.DictionaryArray.from_arrays(coded.indices, _as_text(coded.dictionary), safe=False)
