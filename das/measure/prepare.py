"""From the input to the work folder: each pack's counts, and the public files. No noise is drawn here."""

import secrets
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from das import progress
from das.errors import BadInput
from das.ingest.checks import Counted, count_pack
from das.ingest.count import count_into_packs, plan_packs
from das.ingest.decode import Tally
from das.ingest.diagnostics import Diagnostics, Faults
from das.ingest.source import Packing, Source
from das.measure.work import COUNTS
from das.model.arrays import as_arrow, as_texts, positions, sum_by
from das.model.codebook import codebook
from das.model.plan import FORMAT_VERSION, Plan
from das.model.product import Product
from das.model.spine import absent_columns, spine_columns
from das.model.tree import widest_family
from das.spark import Cluster
from das.store import release as names
from das.store.files import Digests, Folder, folder_at, json_bytes, parquet_bytes, parquet_table, part
from das.store.given import other_blocks, residents_of
from das.store.mdf import mdf_bytes
from das.store.release import Release

MAX_RECORDS = 2_000_000_000  # noisy answers are 32-bit
MAX_PACK_ANSWERS = 500_000_000
_PACK_ANSWERS = 14_000_000  # the aim, which keeps a task within a few hundred megabytes
_PACK_BLOCKS = 5000


@dataclass(frozen=True)
class PackReport:
    number: int
    files: Digests = field(default_factory=dict)
    tops: pa.Table | None = None  # None if no block is on the spine
    span: tuple[str, str] = ("", "")  # the first and last GEOID
    blocks: int = 0
    widest_family: int = 1
    totals: Counter[str] = field(default_factory=Counter)  # by area above the packs; confidential until summed


def truth_file(pack: int) -> str:
    return f"truth/{part(pack)}"


def prepare(
    cluster: Cluster, plan: Plan, source: Source, given: Release | None, work: Folder, blocks_per_pack: int | None
) -> Release:
    """Count and check the input. Each attempt has its own subfolder, which a dead attempt's tasks cannot write to."""
    product, diagnostics = plan.product, Diagnostics(work)
    attempt = f"{COUNTS}/{secrets.token_hex(8)}"
    work.write(f"{attempt}/{names.PLAN}", json_bytes(plan.document()))
    folder = folder_at(f"{work.uri}/{attempt}", private=True)
    if absent := absent_columns(plan.spine, source.geography.columns):
        progress.say(f"The geography has no column {', '.join(absent)}, so the spine does not follow those areas.")
    answers = sum(query.size for query in product.queries)
    blocks_per_pack = blocks_per_pack or max(1, min(_PACK_BLOCKS, _PACK_ANSWERS // answers))
    packing = plan_packs(cluster, product.hierarchy, source.geography, blocks_per_pack)
    take = partial(_take_pack, plan, given, folder, packing)
    reports: list[PackReport] = count_into_packs(cluster, product, source, packing, diagnostics, take)
    packs = sorted((report for report in reports if report.tops is not None), key=lambda report: report.number)
    if not packs:
        raise BadInput(f"No {product.hierarchy.levels[-1]} has a unit, so there is nothing to publish. Check units.")
    layout = {
        "format_version": FORMAT_VERSION,
        "geography_sha256": source.geography_digest(),
        "children_per_shard": max(1, blocks_per_pack // 16),
        "blocks": sum(pack.blocks for pack in packs),
        "widest_family_in_packs": max(pack.widest_family for pack in packs),
        "packs": [{"number": pack.number, "first": pack.span[0], "last": pack.span[1]} for pack in packs],
    }
    if given and given.layout()["blocks"] != layout["blocks"]:
        raise other_blocks(given, f"it has {given.layout()['blocks']:,} blocks, and the input {layout['blocks']:,}")
    files = {name: digest for report in reports for name, digest in report.files.items()}
    with progress.stage("Writing the spine"), diagnostics.withholding():
        files |= folder.put(names.GEOUNITS, parquet_bytes(_geounits(product, packs)))
        files |= folder.put(names.LAYOUT, json_bytes(layout))
        files |= folder.put(names.CODEBOOK, json_bytes(codebook(product)))
        files |= _write_spine(product, folder, packs)
        files[names.PLAN] = folder.digest(names.PLAN)
    return Release(work, plan, files, attempt + "/")


def _take_pack(
    plan: Plan,
    given: Release | None,
    folder: Folder,
    packing: Packing,
    pack: int,
    places: pa.Table,
    tallies: list[Tally],
) -> PackReport | Faults:
    counted = count_pack(plan.product, places, tallies)
    return counted.faults or _write_pack(plan, given, folder, pack, packing.first_ordinal(pack), counted)


def _write_pack(
    plan: Plan, given: Release | None, folder: Folder, pack: int, first_ordinal: int, counted: Counted
) -> PackReport:
    product, hierarchy = plan.product, plan.product.hierarchy
    files = folder.put(names.geography_file(pack), parquet_bytes(counted.geography))
    # Which blocks are on the spine follows from the units, which are invariants, and never from the records.
    kept = np.flatnonzero(counted.units.any(1) | (product.units is None))
    if not len(kept):
        return PackReport(pack, files)
    if len(kept) * sum(query.size for query in product.queries) > MAX_PACK_ANSWERS:
        raise BadInput(
            f"One task would hold {len(kept):,} areas with {sum(query.size for query in product.queries):,} answers "
            f"each, and the limit is {MAX_PACK_ANSWERS:,} answers. Add a geolevel, or use a smaller histogram."
        )
    geography, truth, units = counted.geography.take(kept), counted.truth[kept], counted.units[kept]
    geoids, sizes = as_arrow(geography["GEOID"]), truth.sum(axis=1)
    areas = hierarchy.geocodes(geoids, max(product.exact_level, 0)).dictionary_encode()
    area = areas.indices.to_numpy()
    area_totals = sum_by(sizes, area, len(areas.dictionary))
    exact_here = product.exact_level >= hierarchy.pack_level
    blocks = pa.table(
        {
            "GEOID": geoids,
            **spine_columns(plan.spine, product, geography, units),
            "ordinal": first_ordinal + kept,
            "total": area_totals[area] if exact_here else np.full(len(kept), -1),
            "units": pa.ListArray.from_arrays(np.arange(len(kept) + 1, dtype=np.int32) * units.shape[1], units.ravel()),
        }
    )
    if given and product.given:
        residents = residents_of(given, product.given, as_texts(geoids))
        if len(homeless := np.flatnonzero((residents > 0) & (blocks["total"].to_numpy() == 0))):
            raise other_blocks(given, f"it has residents in {geoids[homeless[0]]}, which has no unit for them here")
        blocks = blocks.append_column("residents", pa.array(residents))
    blocks = blocks.sort_by([(level, "ascending") for level in hierarchy.levels])
    files |= folder.put(names.invariants_file(pack), parquet_bytes(blocks))
    files |= folder.put(truth_file(pack), mdf_bytes(product.schema, as_texts(geoids), truth))
    totals = Counter(dict(zip(areas.dictionary.to_pylist(), area_totals.tolist())))
    tree = names.pack_tree(product, blocks)
    return PackReport(
        pack,
        files,
        names.pack_tops(product, blocks, tree[0], pack),
        (geoids[0].as_py(), geoids[-1].as_py()),
        len(kept),
        widest_family(tree),
        Counter({"": totals.total()}) if exact_here else totals,
    )


def _geounits(product: Product, packs: list[PackReport]) -> pa.Table:
    """Every geounit of the pack level, in tree order. Of the true totals, only the invariants get in."""
    hierarchy = product.hierarchy
    rows = pa.concat_tables(pack.tops for pack in packs)
    rows = rows.sort_by([(level, "ascending") for level in hierarchy.levels[: hierarchy.pack_level + 1]])
    roots = rows[hierarchy.levels[0]].unique().to_pylist()
    if len(roots) > 1:
        raise BadInput(
            f"{product.name} has one {hierarchy.levels[0]} as its root, but the input has {len(roots)} "
            f"({', '.join(roots[:5])}). Run each alone, or use a product with a level above."
        )
    totals: Counter[str] = Counter()
    for pack in packs:
        totals.update(pack.totals)
    if totals.total() > MAX_RECORDS:
        raise BadInput(f"The input has more than {MAX_RECORDS:,} records, which is the limit. Publish it in parts.")
    if 0 <= product.exact_level < hierarchy.pack_level:
        area = positions(hierarchy.geocodes(as_arrow(rows["GEOID"]), product.exact_level), list(totals))
        rows = rows.set_column(
            rows.column_names.index("total"), "total", pa.array(np.array(list(totals.values()))[area])
        )
    return rows


def _write_spine(product: Product, folder: Folder, packs: list[PackReport]) -> Digests:
    columns = ["GEOID", *product.hierarchy.levels]
    schema = pa.schema([(name, pa.string()) for name in columns])
    with folder.writing(names.SPINE) as stream, pq.ParquetWriter(stream, schema, compression="zstd") as writer:
        for pack in packs:
            writer.write_table(parquet_table(folder.read(names.invariants_file(pack.number)), columns).sort_by("GEOID"))
    return {names.SPINE: folder.digest(names.SPINE)}
