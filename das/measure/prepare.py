"""From the input to the work folder: each pack's counts, and the public files. No noise is drawn here."""

import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from das import progress
from das.errors import BadInput
from das.ingest.checks import Counted, count_pack
from das.ingest.count import count_into_packs, plan_packs
from das.ingest.decode import Tally
from das.ingest.diagnostics import Diagnostics, Faults
from das.ingest.pinning import pinned
from das.ingest.source import Packing, Source, source_in
from das.measure.work import COUNTS
from das.model.arrays import as_arrow, as_texts, sum_by
from das.model.partition import answers_by_part, given_schema
from das.model.plan import Plan
from das.model.spine import absent_columns, rule_columns, spine_columns
from das.spark import Cluster
from das.store import release as names
from das.store.files import Digests, Folder, folder_at, json_bytes, parquet_bytes, part
from das.store.geography import area_columns
from das.store.given import check_same_records, other_blocks, partition_counts, residents_of, surplus_records
from das.store.mdf import mdf_bytes
from das.store.public import PackReport, pack_size, units_column, write_blocks, write_public
from das.store.release import Release

MAX_PACK_ANSWERS = 500_000_000


def truth_file(pack: int) -> str:
    return f"truth/{part(pack)}"


def prepare(
    cluster: Cluster,
    plan: Plan,
    source: Source,
    work: Folder,
    *,
    given: Release | None = None,
    blocks_per_pack: int | None = None,
    publish: Sequence[str] | None = None,
) -> Release:
    """Count and check the input, into the work folder. The caller is `counting` there.

    `publish` names the geography's further columns to keep, or is None for all. Each attempt has its own subfolder,
    which a dead attempt's tasks cannot write to.
    """
    product, diagnostics = plan.product, Diagnostics(work)
    attempt = f"{COUNTS}/{secrets.token_hex(8)}"
    work.write(f"{attempt}/{names.PLAN}", json_bytes(plan.document()))
    folder = folder_at(f"{work.uri}/{attempt}", private=True)
    blocks_per_pack = blocks_per_pack or pack_size(product)
    with pinned(cluster, source.folder, source.names) as files:
        source = source_in(files, product)
        if absent := absent_columns(plan.spine, source.geography.columns):
            progress.say(f"The geography has no column {', '.join(absent)}, so the spine does not follow those areas.")
        present = area_columns(product.hierarchy, source.geography)
        kept = source.published_columns(product.hierarchy, publish)
        areas = [name for name in present if name in kept or name in rule_columns(plan.spine)]
        packing = plan_packs(cluster, product.hierarchy, source.geography, blocks_per_pack)
        take = partial(_take_pack, plan, given, folder, packing, kept)
        reports: list[PackReport] = count_into_packs(cluster, plan, source, areas, packing, diagnostics, take)
        withheld = [name for name in present if name not in kept]
        # A digest of the files would let anyone test a guess about a withheld column.
        geography_sha256 = source.blocks_digest(product.hierarchy) if withheld else source.geography_digest()
    if given:
        _check_given(given, plan, reports)
    with progress.stage("Writing the spine"), diagnostics.withholding():
        written = write_public(plan, folder, reports, geography_sha256, blocks_per_pack, withheld)
    return Release(work, plan, written, attempt + "/")


def _check_given(given: Release, plan: Plan, reports: list[PackReport]) -> None:
    blocks = sum(report.blocks for report in reports)
    if given.layout()["blocks"] != blocks:
        raise other_blocks(given, f"it has {given.layout()['blocks']:,} blocks, and the input {blocks:,}")
    if plan.product.partition:
        surplus: Counter[str] = Counter()
        for report in reports:
            surplus.update(report.surplus)
        check_same_records(given, plan.product, sum(report.totals.total() for report in reports), surplus)


def _take_pack(
    plan: Plan,
    given: Release | None,
    folder: Folder,
    packing: Packing,
    columns: list[str],
    pack: int,
    places: pa.Table,
    tallies: list[Tally],
) -> PackReport | Faults:
    counted = count_pack(plan.product, places, tallies)
    if counted.faults:
        return counted.faults
    geography = parquet_bytes(counted.geography.select(["GEOID", *columns]), private=plan.private)
    files = folder.put(names.geography_file(pack), geography)
    report = _write_pack(plan, given, folder, pack, packing.first_ordinal(pack), counted)
    if not folder.exists(names.PLAN):  # a straggler, whose run has been stopped and cleared meanwhile
        folder.delete()
    return replace(report, files=files | report.files)


def _write_pack(
    plan: Plan, given: Release | None, folder: Folder, pack: int, first_ordinal: int, counted: Counted
) -> PackReport:
    product, hierarchy = plan.product, plan.product.hierarchy
    # Which blocks are on the spine follows from the units, which are invariants, and never from the records.
    kept = np.flatnonzero(counted.units.any(1) | (product.units is None))
    if not len(kept):
        return PackReport(pack)
    geography = counted.geography.take(kept)
    truth = counted.truth[kept]
    units = counted.units[kept]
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
            "units": units_column(units),
        }
    )
    if given and product.given:
        residents = residents_of(given, product.given, as_texts(geoids))
        if len(homeless := np.flatnonzero((residents > 0) & (blocks["total"].to_numpy() == 0))):
            raise other_blocks(given, f"it has residents in {geoids[homeless[0]]}, which has no unit for them here")
        blocks = blocks.append_column("residents", pa.array(residents))
    answers = 0 if product.partition else len(kept) * sum(query.size for query in product.queries)
    files: Digests = {}
    surplus: Counter[str] = Counter()
    if given and product.partition:
        parts = partition_counts(given, product, as_texts(geoids))
        if product.exact_level == hierarchy.lowest and len(other := np.flatnonzero(parts.sum(axis=1) != sizes)):
            raise other_blocks(given, f"it has another number of {product.table} in {geoids[other[0]]}")
        surplus = surplus_records(given, as_texts(geoids), sizes - parts.sum(axis=1))
        data = mdf_bytes(given_schema(product), as_texts(geoids), parts, private=plan.private)
        files |= folder.put(names.given_file(pack), data)
        answers = answers_by_part(product)[parts.indices].sum()
    if answers > MAX_PACK_ANSWERS:
        raise BadInput(
            f"One task would hold {len(kept):,} areas with {answers:,} answers in all, and the limit is "
            f"{MAX_PACK_ANSWERS:,} answers. Add a geolevel, or use a smaller histogram."
        )
    files |= folder.put(truth_file(pack), mdf_bytes(product.schema, as_texts(geoids), truth, private=False))
    totals = Counter(dict(zip(areas.dictionary.to_pylist(), area_totals.tolist())))
    report = write_blocks(plan, folder, pack, blocks, Counter({"": totals.total()}) if exact_here else totals, files)
    return replace(report, surplus=surplus)
