"""What every importer is given, and the ways in which they all run tasks and write tables."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from das.confidential.ingest.decode import rows_by_key
from das.engine.tasks import Engine
from das.files.archives import File
from das.files.folder import Folder
from das.files.parquet import mark_for_pandas, parquet_writer, part
from das.model.arrays import as_arrow

Item = TypeVar("Item")
Result = TypeVar("Result")
Keyed = tuple[str, pa.Table]  # the side of a join, and rows with a column KEY of digits
_BUCKET = 1 << 27  # bytes of source for each task of a join
_PRIME = 1_000_003  # spreads keys that share a factor with the number of buckets


@dataclass(frozen=True)
class Output:
    """The input folder that an import writes."""

    folder: Folder
    private: bool = True  # whether a release of it can have a guarantee; if not, every file says so

    def has(self, table: str) -> bool:
        """Say whether any part of the table has been written."""
        return bool(self.folder.list(f"{table}.parquet"))


@dataclass(frozen=True)
class Import:
    """One import: its files, and where their records go."""

    engine: Engine
    files: list[File]
    geography: File | None
    infer_units: bool
    output: Output

    @property
    def size(self) -> int:
        """The bytes of all the files of records."""
        return sum(folder.size(name) for folder, name in self.files)

    def map(self, title: str, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Run a task for each item."""
        return self.engine.map(title, task, items, size=self.size)

    def join(
        self,
        title: str,
        emit: Callable[[Item], Iterable[Keyed]],
        items: Sequence[Item],
        gather: Callable[[int, dict[str, pa.Table]], Result],
    ) -> list[Result]:
        """Call `gather` on each bucket's rows, by side. All rows with one key are in one bucket."""
        buckets = 1 + self.size // _BUCKET
        scatter = partial(_scattered, emit, buckets)
        return self.engine.regroup(title, scatter, items, partial(_gathered, gather), buckets)


def write_part(output: Output, table: str, number: int, batches: Iterable[pa.Table]) -> None:
    """Write one part of a table, unless it has no rows."""
    batches = filter(len, batches)
    if (first := next(batches, None)) is not None:
        with (
            output.folder.writing(f"{table}.parquet/{part(number)}") as stream,
            parquet_writer(stream, first.schema, private=output.private) as writer,
        ):
            if not output.private:
                mark_for_pandas(writer)
            for batch in itertools.chain([first], batches):
                writer.write_table(batch)


def distinct(rows: pa.Table) -> pa.Table:
    """Keep the first of each set of equal rows."""
    return rows.group_by(rows.column_names, use_threads=False).aggregate([])


def _scattered(emit: Callable[[Item], Iterable[Keyed]], buckets: int, item: Item) -> Iterator[tuple[int, Keyed]]:
    for side, rows in emit(item):
        last_digits = pc.utf8_slice_codeunits(as_arrow(rows["KEY"]), start=-9).cast(pa.int64()).to_numpy()
        for bucket, own in rows_by_key(last_digits % _PRIME % buckets):
            yield bucket, (side, rows.take(own))


def _gathered(gather: Callable[[int, dict[str, pa.Table]], Result], bucket: int, pieces: Iterable[Keyed]) -> Result:
    sides: dict[str, list[pa.Table]] = {}
    for side, rows in pieces:
        sides.setdefault(side, []).append(rows)
    return gather(bucket, {side: pa.concat_tables(tables).sort_by("KEY") for side, tables in sides.items()})
