"""An input that is handed over table by table, as paths or as tables in memory.

Tasks read files, and a table may change or be computed differently each time that it is looked at. So a table in memory
is written once into the confidential folder, and from there on is checked and counted as any file is.
"""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from das import progress
from das.engine.spark_tables import is_spark_table, keep_on_executors
from das.errors import BadInput
from das.files.dialects import column_key
from das.files.folder import Folder, NoFolder
from das.files.frames import Frame, arrow_table, column_names, is_marked_frame
from das.files.parquet import parquet_bytes
from das.files.places import file_at, normal_uri
from das.files.tables import Table, open_table
from das.store.release import PLAN

SPOOL = "input"  # the subfolder of the tables that were in memory
_ROWS_IN_A_FILE = 1 << 21


@dataclass(frozen=True)
class Handed:
    """An input's tables by name, each a path or a pandas, Arrow or Spark table."""

    tables: Mapping[str, Frame]

    @property
    def paths(self) -> dict[str, str]:
        """Where the tables that are files lie."""
        return {name: normal_uri(table) for name, table in self.tables.items() if isinstance(table, str)}

    def __repr__(self) -> str:
        """Say where each table came from. A DataFrame's own text would show its rows."""
        return ", ".join(f"{name} from {self.paths.get(name, 'memory')}" for name in self.tables)

    def open(self, name: str, expected: Sequence[str]) -> Table:
        """Read one table's header, and no row."""
        if name not in self.tables:
            raise BadInput(f"This product needs a table called {name}. Add {name}=... to the call.")
        if name in self.paths:
            return open_table(*file_at(self.paths[name]), expected)
        frame, title = self.tables[name], f"The table {name}"
        header = tuple(frame.columns) if is_spark_table(frame) else column_names(frame, name=title)
        return Table(NoFolder(), name, files=(), first=name, header=header, dialect=None, frame=frame, title=title)

    def files_of(self, name: str) -> list[str]:
        """Name a table's path, or the first file that Spark reads for it, if it has any."""
        if is_spark_table(self.tables.get(name)):
            return sorted(self.tables[name].inputFiles())[:1]
        return [self.paths[name]] if name in self.paths else []

    def is_marked(self, name: str) -> bool:
        """Say whether a table in memory still has the mark of the file that it was read from."""
        return is_marked_frame(self.tables.get(name))


def spooled(table: Table, columns: Sequence[str] | None, attempt: Folder) -> Table:
    """Write these columns of a table in memory, or all of them, into the folder of an attempt at counting."""
    kept = [number for number, name in enumerate(table.columns) if columns is None or name in columns]
    header = tuple(table.header[number] for number in kept)
    name, title = f"{SPOOL}/{table.name}.parquet", f"Taking a copy of {table.name}"
    write = partial(_write, attempt, name, header)
    if is_spark_table(table.frame):
        files = keep_on_executors(title, table.frame, kept, write)
    else:
        with progress.stage(title):
            wanted = set(map(column_key, header))
            rows = arrow_table(table.frame, name=table.uri, keeps=lambda column: column_key(column) in wanted)
            files = write(iter(rows.to_batches(_ROWS_IN_A_FILE)))
    files = files or [_put(attempt, name, pa.table([pa.array([], pa.string())] * len(header), names=header))]
    return replace(table, folder=attempt, name=name, files=tuple(files), first=files[0], header=header, frame=None)


def delete_spool(attempt: Folder) -> None:
    """Delete the copies of the tables that were in memory."""
    attempt.delete(SPOOL)


def _write(attempt: Folder, name: str, header: Sequence[str], batches: Iterator[pa.RecordBatch]) -> list[str]:
    """Write rows as a few files, and name them."""
    files, waiting = [], []
    for batch in batches:
        waiting.append(batch)
        if sum(map(len, waiting)) >= _ROWS_IN_A_FILE:
            files.append(_put(attempt, name, pa.Table.from_batches(waiting).rename_columns(header)))
            waiting = []
    if waiting:
        files.append(_put(attempt, name, pa.Table.from_batches(waiting).rename_columns(header)))
    if not attempt.exists(PLAN):  # a straggler, whose run has been stopped and cleared meanwhile
        attempt.delete()
    return files


def _put(attempt: Folder, name: str, rows: pa.Table) -> str:
    file = f"{name}/{secrets.token_hex(8)}.parquet"  # no two attempts at a task may share a name
    attempt.put(file, parquet_bytes(rows.replace_schema_metadata(), private=True))
    return file
