"""The one pass over the confidential records: Spark counts them, and hands each pack its geography and counts."""

import pickle
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa

from das.errors import BadInput
from das.ingest.decode import DECODED, JOINER, decode
from das.ingest.diagnostics import Diagnostics
from das.ingest.source import (
    COUNT,
    Packing,
    Source,
    blocks_by_area,
    pack_areas,
    value_columns,
)
from das.model.arrays import as_arrow, positions
from das.model.hierarchy import Hierarchy
from das.model.product import Product
from das.store.files import Folder, is_s3, parquet_bytes, parquet_table, part
from das.store.geography import area_columns, geography_batches, place_columns
from das.store.tables import Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

Report = TypeVar("Report")


@dataclass(frozen=True)
class StagedGeography:
    folder: Folder
    files: list[str]
    columns: list[str]
    packing: Packing


def stage_geography(hierarchy: Hierarchy, source: Source, scratch: Folder, blocks_per_pack: int) -> StagedGeography:
    """Check the geography and copy it, a batch at a time, to where executors can read it."""
    blocks: Counter[str] = Counter()
    files, areas = [], area_columns(hierarchy, source.geography)
    for number, batch in enumerate(geography_batches(hierarchy, source.geography, areas)):
        blocks += blocks_by_area(hierarchy, as_arrow(batch["GEOID"]))
        files.append(f"geography/{part(number)}")
        scratch.write(files[-1], parquet_bytes(batch))
    if not blocks:
        raise BadInput(f"{source.geography.uri} has no rows. List every {hierarchy.levels[-1]} in it.")
    return StagedGeography(scratch, files, ["GEOID", *areas], pack_areas(hierarchy, blocks, blocks_per_pack))


def count_into_packs(
    session: "SparkSession",
    product: Product,
    source: Source,
    geography: StagedGeography,
    diagnostics: Diagnostics,
    take: Callable[[int, pa.Table, pa.Table], Report],
) -> list[Report]:
    """Call `take(pack, geography rows, decoded rows)` on the executors, once for each pack and once for `NO_PACK`."""
    cores, packs = session.sparkContext.defaultParallelism, len(geography.packing.first_ordinals)
    tuning = {
        "spark.sql.shuffle.partitions": max(2 * cores, packs // 16),
        "spark.sql.adaptive.coalescePartitions.enabled": "false",
        "spark.sql.execution.arrow.maxRecordsPerBatch": 100_000,
    }
    for key, value in tuning.items():
        session.conf.set(key, str(value))
    decoded = [_decoded(session, product, name, table, geography, diagnostics) for name, table in source.tables.items()]
    read_blocks = partial(_geography_rows, product.hierarchy, geography)
    blocks = _from_files(session, geography.files, read_blocks, len(geography.columns), "pack int, ")

    def on_pack(key: tuple[pa.Scalar, ...], places: pa.Table, rows: pa.Table) -> pa.Table:
        with diagnostics.withholding():
            report = take(key[0].as_py(), places.drop_columns("pack").rename_columns(geography.columns), rows)
            return pa.table({"report": [pickle.dumps(report)]})

    grouped = blocks.groupBy("pack").cogroup(reduce(lambda a, b: a.union(b), decoded).groupBy("pack"))
    return [pickle.loads(row.report) for row in grouped.applyInArrow(on_pack, "report binary").collect()]


def _geography_rows(hierarchy: Hierarchy, geography: StagedGeography, name: str) -> Iterator[pa.RecordBatch]:
    for batch in parquet_table(geography.folder.read(name)).to_batches():
        area = positions(hierarchy.geocodes(batch["GEOID"], hierarchy.pack_level), geography.packing.areas)
        yield batch.add_column(0, "pack", pa.array(geography.packing.packs[area].astype(np.int32)))


def _decoded(
    session: "SparkSession",
    product: Product,
    name: str,
    table: Table,
    geography: StagedGeography,
    diagnostics: Diagnostics,
) -> "DataFrame":
    from pyspark.sql import functions as sql

    places, values = place_columns(product.hierarchy, table), value_columns(product, name)
    if COUNT in table.columns and COUNT not in places + values:
        values = [*values, COUNT]
    frame = _text_frame(session, table, places + values, geography.folder, diagnostics)
    texts = [frame[column] for column in frame.columns]
    keys = sql.concat_ws(JOINER, *texts[: len(places)]), sql.concat_ws(JOINER, *texts[len(places) :])

    def on_batches(batches: Any) -> Iterator[pa.RecordBatch]:
        with diagnostics.withholding():
            yield from decode(product, name, places, values, geography.packing, batches)

    return frame.groupBy(keys[0].alias("place"), keys[1].alias("row")).count().mapInArrow(on_batches, DECODED)


def _text_frame(
    session: "SparkSession", table: Table, columns: list[str], scratch: Folder, diagnostics: Diagnostics
) -> "DataFrame":
    """The columns as strings, never null. Nothing is cast to a number, as a failed cast would quote the value."""
    from pyspark.sql import functions as sql

    table.require(columns)
    if table.dialect:
        table = _as_parquet(table, columns, scratch)
    elif not is_s3(table.uri) or _has_s3_connector(session):
        prefix = "" if is_s3(table.uri) else "file://"
        # Spark takes a path as a pattern.
        paths = [prefix + "".join("\\" * (c in "[]{}*?\\") + c for c in f"{table.folder.uri}/{f}") for f in table.files]
        frame = session.read.parquet(*paths).toDF(*(f"c{i}" for i in range(len(table.header))))
        found = (frame[table.columns.index(name)] for name in columns)
        return frame.select(*(sql.coalesce(c.cast("string"), sql.lit("")).alias(f"t{i}") for i, c in enumerate(found)))

    def read(name: str) -> Iterator[pa.RecordBatch]:
        with diagnostics.withholding():
            yield from table.batches(columns, [name])

    return _from_files(session, list(table.files), read, len(columns))


def _as_parquet(table: Table, columns: list[str], scratch: Folder) -> Table:
    """One reader takes every dialect of CSV, so a CSV is copied to Parquet before Spark sees it."""
    files = []
    for number, batch in enumerate(table.batches(columns)):
        files.append(f"{table.name}/{part(number)}")
        scratch.write(files[-1], parquet_bytes(pa.table(batch)))
    return replace(table, folder=scratch, files=tuple(files), header=tuple(columns), dialect=None)


def _from_files(
    session: "SparkSession",
    files: list[str],
    read: Callable[[str], Iterator[pa.RecordBatch]],
    texts: int,
    lead: str = "",
) -> "DataFrame":
    """A frame from files that the tasks open themselves: the columns `lead`, then `texts` strings."""
    schema = lead + ", ".join(f"t{i} string" for i in range(texts))
    names = [field.split()[0] for field in schema.split(", ")]

    def on_numbers(batches: Any) -> Iterator[pa.RecordBatch]:
        for number in (number for batch in batches for number in batch["id"].to_pylist()):
            yield from (batch.rename_columns(names) for batch in read(files[number]))

    tasks = max(1, min(len(files), 4 * session.sparkContext.defaultParallelism))
    return session.range(len(files), numPartitions=tasks).mapInArrow(on_numbers, schema)


def _has_s3_connector(session: "SparkSession") -> bool:
    from py4j.protocol import Py4JJavaError

    context: Any = session.sparkContext
    try:
        context._jvm.org.apache.hadoop.fs.FileSystem.getFileSystemClass("s3", context._jsc.hadoopConfiguration())
    except Py4JJavaError:
        return False
    return True
