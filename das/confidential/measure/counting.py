"""From the input to the true counts and the public files, in a confidential folder. No noise is drawn here."""

import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from das import progress
from das.confidential.ingest.checks import Counted, count_pack
from das.confidential.ingest.count import count_into_packs, plan_packs
from das.confidential.ingest.decode import Tally
from das.confidential.ingest.diagnostics import Diagnostics, Faults
from das.confidential.ingest.pinning import pinned_source
from das.confidential.ingest.source import Packing, Source, open_source
from das.confidential.measure.group_counts import with_given_totals, write_group_counts
from das.confidential.measure.same_records import check_same_records, surplus_records
from das.confidential.measure.truth import COUNTS, TrueCounts, truth_file
from das.confidential.measure.work import Custody, custody, destroy
from das.engine.tasks import Engine
from das.errors import BadInput
from das.files.digests import json_bytes
from das.files.folder import Folder
from das.files.parquet import parquet_bytes
from das.model.agreement import agreement_of
from das.model.arrays import Histograms, Ints, as_arrow, as_texts, sum_by
from das.model.plan import Plan
from das.model.product import MAX_RECORDS, Product, too_many_records
from das.model.spine import SpineRule, absent_columns, rule_columns, spine_columns
from das.store.geography import area_columns
from das.store.given import check_same_areas, given_counts, other_blocks
from das.store.group_areas import area_rows, write_areas
from das.store.mdf import mdf_bytes
from das.store.public import PackReport, pack_size, units_column, write_blocks, write_public
from das.store.release import PLAN, Release, geography_file, given_file

MAX_PACK_ANSWERS = 500_000_000


@dataclass(frozen=True)
class _Job:
    """What the task for each pack is given."""

    plan: Plan
    earlier: Release | None  # the given release
    folder: Folder
    packing: Packing
    published_columns: list[str]


@dataclass(frozen=True)
class _PackCount:
    """What that task tells the driver. Only `report` is public."""

    report: PackReport
    records: int = 0
    area_records: Counter[str] = field(default_factory=Counter)  # by exact area, where those are larger than packs
    surplus: Counter[str] = field(default_factory=Counter)  # see `surplus_records`
    areas: pa.Table | None = None  # in a product of groups; these are public too


@contextmanager
def counted(engine: Engine, plan: Plan, source: str, folder: Folder) -> Iterator[TrueCounts]:
    """Count an input for a study, on the standard spine. No key is made, so the counts go when the block ends."""
    plain = Plan(plan.product, plan.source, SpineRule(), given=None, not_private=("it holds true counts",))
    with custody(folder) as held:
        yield count_input(engine, plain, open_source(source, plan.product), held)


def count_input(
    engine: Engine,
    plan: Plan,
    source: Source,
    held: Custody,
    *,
    earlier: Release | None = None,
    blocks_per_pack: int | None = None,
    publish: Sequence[str] | None = None,
) -> TrueCounts:
    """Count and check the input. The folder must hold no key, since all that it does hold is deleted first.

    `earlier` is the given release. `publish` names the geography's further columns to keep, or is None for all.
    """
    product = plan.product
    blocks_per_pack = blocks_per_pack or pack_size(product)
    destroy(held.work)
    # Each attempt has its own subfolder, which a dead attempt's tasks cannot write to.
    counts = TrueCounts(plan, held.work, attempt=f"{COUNTS}/{secrets.token_hex(8)}", digests={})
    held.work.write(f"{counts.attempt}/{PLAN}", json_bytes(plan.document()))
    is_from_memory = source.geography.frame is not None
    with pinned_source(engine, source, product, counts.subfolder) as source:
        if absent := absent_columns(plan.spine, source.geography.columns):
            progress.say(f"The geography has no column {', '.join(absent)}, so the spine does not follow those areas.")
        present = area_columns(product.hierarchy, source.geography)
        published = source.published_columns(product, publish)
        for level in product.groups.levels if product.groups else ():
            if level.column and level.column not in published:
                progress.warn(
                    f"The geography has no column {level.column}, so the level {level.name} will have no tables. Its "
                    "share of the budget is still charged."
                )
        withheld = [name for name in present if name not in published]
        needed = [name for name in present if name in published or name in rule_columns(plan.spine)]
        packing = plan_packs(engine, product.hierarchy, source.geography, blocks_per_pack)
        take = partial(_take_pack, _Job(plan, earlier, counts.subfolder, packing, published))
        packs: list[_PackCount] = count_into_packs(
            engine, plan, source, needed, packing, Diagnostics(held.work), take, scratch=counts.subfolder
        )
        # A digest of the files would let anyone test a guess about a withheld column.
        if withheld or is_from_memory or product.hierarchy.finer:
            geography_sha256 = source.blocks_digest(product.hierarchy)
        else:
            geography_sha256 = source.geography_digest()
    records = sum(pack.records for pack in packs)
    if records > MAX_RECORDS:
        raise too_many_records(product.table)
    with progress.stage("Writing the spine"):
        written = write_public(
            plan,
            counts.subfolder,
            [pack.report for pack in packs],
            exact_totals=_added([pack.area_records for pack in packs]),  # whole areas' totals, which are invariants
            geography_sha256=geography_sha256,
            blocks_per_pack=blocks_per_pack,
            withheld=withheld,
        )
        if areas := [pack.areas for pack in packs if pack.areas is not None]:
            written |= write_areas(plan, counts.subfolder, areas)
    counts = counts.including(written)
    if earlier and product.groups:
        return with_given_totals(engine, counts, earlier)
    if earlier:
        check_same_areas(earlier, counts.public)
        check_same_records(earlier, product, records, surplus=_added([pack.surplus for pack in packs]))
    return counts


def _added(counters: list[Counter[str]]) -> Counter[str]:
    """Add up counters. Unlike `+`, this keeps zero and negative sums."""
    total: Counter[str] = Counter()
    for counter in counters:
        total.update(counter)
    return total


def _take_pack(job: _Job, pack: int, geography: pa.Table, tallies: list[Tally]) -> _PackCount | Faults:
    """Check one pack's records, and write its files if they pass."""
    counted = count_pack(job.plan.product, geography, tallies)
    if counted.faults:
        return counted.faults
    published = counted.geography.select(["GEOID", *job.published_columns])
    files = job.folder.put(geography_file(pack), parquet_bytes(published, private=job.plan.private))
    found = _write_pack(job, pack, counted)
    if job.plan.product.groups:
        files |= write_group_counts(job.plan.product, job.folder, pack, counted)
        found = replace(found, areas=area_rows(job.plan.product, pack, counted.geography))
    if not job.folder.exists(PLAN):  # a straggler, whose run has been stopped and cleared meanwhile
        job.folder.delete()
    return replace(found, report=replace(found.report, files=files | found.report.files))


def _write_pack(job: _Job, pack: int, counted: Counted) -> _PackCount:
    """Write the true histograms, the invariants and the given counts of a pack's blocks on the spine."""
    plan, product = job.plan, job.plan.product
    agreement = agreement_of(product)
    # Which blocks are on the spine follows from the units, which are invariants, and never from the records.
    on_spine = np.flatnonzero(counted.units.any(1) | (product.units is None))
    if not len(on_spine):
        return _PackCount(PackReport(pack))
    geography, truth, units = counted.geography.take(on_spine), counted.truth[on_spine], counted.units[on_spine]
    geoids, records = as_texts(geography["GEOID"]), truth.sum(axis=1)
    exact_totals, area_records = _invariant_totals(product, as_arrow(geography["GEOID"]), records)

    given, surplus = agreement.given_by_units(units), Counter[str]()
    if product.groups is None:  # groups are not measured by block, and take nothing by block from a given release
        if job.earlier:
            given = given_counts(job.earlier, product, geoids)
            if fault := agreement.mismatch(given, exact_totals, geoids):
                raise other_blocks(job.earlier, fault)
            surplus = surplus_records(job.earlier, product, geoids, records - given.sum(axis=1))
        _check_answers(product, given)

    files = job.folder.put(truth_file(pack), mdf_bytes(product.schema, geoids, truth, private=False))
    if job.earlier and (schema := agreement.given_schema):
        files |= job.folder.put(given_file(pack), mdf_bytes(schema, geoids, given, private=plan.private))
    blocks = {
        "GEOID": as_arrow(geography["GEOID"]),
        **spine_columns(plan.spine, product, geography, units),
        "ordinal": job.packing.first_ordinal(pack) + on_spine,
        "total": exact_totals,
        "units": units_column(units),
        **agreement.given_columns(given),
    }
    report = write_blocks(plan, job.folder, pack, pa.table(blocks), files)
    return _PackCount(report, int(records.sum()), area_records, surplus)


def _invariant_totals(product: Product, geoids: pa.Array, records: Ints) -> tuple[Ints, Counter[str]]:
    """Add blocks' true totals up to the exact level. No total below it may be published.

    If its areas lie inside the pack, gives each block the total of its area. Otherwise gives each block -1, and gives
    the pack's share of each area, which is confidential until every pack's has been added to it.
    """
    unknown = np.full(len(geoids), -1)
    if product.exact_level < 0:
        return unknown, Counter()
    areas = product.hierarchy.geocodes(geoids, product.exact_level).dictionary_encode()
    area = areas.indices.to_numpy()
    totals = sum_by(records, area, len(areas.dictionary))
    if product.exact_level >= product.hierarchy.pack_level:
        return totals[area], Counter()
    return unknown, Counter(dict(zip(areas.dictionary.to_pylist(), totals.tolist())))


def _check_answers(product: Product, given: Histograms) -> None:
    answers = agreement_of(product).most_answers(given, product.hierarchy.lowest).sum()
    if answers > MAX_PACK_ANSWERS:
        raise BadInput(
            f"One task would hold {given.shape[0]:,} areas with {answers:,} answers in all, and the limit is "
            f"{MAX_PACK_ANSWERS:,} answers. Add a geolevel to geography.levels, or give the attributes fewer levels."
        )
