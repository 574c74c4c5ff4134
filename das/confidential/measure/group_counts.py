"""The true counts of a product of groups. Each pack writes its own part of every level, and a shard adds those up."""

from functools import partial

import numpy as np
import pyarrow as pa
from scipy import sparse

from das.confidential.ingest.checks import Counted
from das.confidential.measure.truth import TrueCounts
from das.engine.tasks import Engine
from das.files.digests import Digests
from das.files.folder import Folder
from das.files.parquet import parquet_bytes, parquet_table, part
from das.model.arrays import Histograms, coded_positions, distinct_rows, entry_rows, histograms, merge_rows
from das.model.product import Product
from das.store.group_areas import AreaShard, area_of_blocks, check_same_group_areas, read_areas
from das.store.group_nmf import given_totals_file
from das.store.group_tables import TABLES, level_files, read_counts
from das.store.release import Release


def _counts_file(level: int, pack: int) -> str:
    return f"groups/{level}/{part(pack)}"


def write_group_counts(product: Product, folder: Folder, pack: int, counted: Counted) -> Digests:
    """Count a pack's records by area, group and cell, at each level."""
    grouping, cells, records = product.grouping, product.schema.size, counted.records
    assert records is not None
    by_level = [area_of_blocks(product, level, counted.geography).dictionary_encode() for level in grouping.levels]
    areas = np.column_stack([coded.indices.fill_null(-1).to_numpy() for coded in by_level])
    # Blocks that share all their areas are counted together, so each record is met only once.
    examples, piece = distinct_rows(areas)
    shape = len(examples) * cells, len(records.counts)
    in_cells = histograms(piece[records.blocks] * cells + records.cells, np.arange(shape[1]), records.counts, shape)
    found = in_cells @ grouping.members(records.codes)
    pieces, cell = np.divmod(entry_rows(found), cells)
    by_piece = histograms(pieces, found.indices * cells + cell, found.data, (len(examples), len(grouping) * cells))

    files: Digests = {}
    for level, coded in enumerate(by_level):
        area = areas[examples, level]
        if (area >= 0).any():
            sums = merge_rows(by_piece[area >= 0], area[area >= 0], len(coded.dictionary))
            codes = pa.DictionaryArray.from_arrays(entry_rows(sums).astype(np.int32), coded.dictionary)
            rows = pa.table({"area": codes, "column": sums.indices.astype(np.int32), "count": sums.data})
            files |= folder.put(_counts_file(level, pack), parquet_bytes(rows, private=False))
    return files


def read_group_counts(counts: TrueCounts, shard: AreaShard) -> Histograms:
    """Read a shard's true histograms, with a row for each area and, within it, each group."""
    groups, cells = len(counts.product.grouping), counts.product.schema.size
    found = sparse.csr_array((len(shard.codes) * groups, cells), dtype=np.int64)
    for pack in shard.packs:
        rows = parquet_table(counts.read_secret(_counts_file(shard.level, pack)), read_dictionary=["area"])
        for batch in rows.to_batches():
            area = coded_positions(batch["area"], shard.codes)
            is_ours = area >= 0
            group, cell = np.divmod(batch["column"].to_numpy()[is_ours], cells)
            found += histograms(
                counts.product.grouping.keys(area[is_ours], group),
                cell,
                batch["count"].to_numpy()[is_ours],
                found.shape,
            )
    return found


def with_given_totals(engine: Engine, counts: TrueCounts, earlier: Release) -> TrueCounts:
    """Put a given release's totals among the public files, so that the key is bound to them too."""
    levels = counts.product.grouping.levels
    check_same_group_areas(earlier, counts.public)
    task = partial(_write_given_totals, counts, earlier)
    for files in engine.map("Reading the given release", task, range(len(levels)), size=earlier.size(TABLES)):
        counts = counts.including(files)
    return counts


def _write_given_totals(counts: TrueCounts, earlier: Release, level: int) -> Digests:
    codes = read_areas(earlier)[level].codes
    totals = read_counts(earlier, level_files(earlier, level, [TABLES]), earlier.product.grouping.tables[0], codes)
    rows = pa.table(
        {"area": pa.array(codes[totals.areas], pa.string()), "group": totals.groups, "count": totals.counts[:, 0]}
    )
    data = parquet_bytes(rows, private=counts.plan.private)
    return counts.subfolder.put(given_totals_file(counts.product, level), data)
