"""Checking a release of groups: that its measurements follow the plan's rules, and that its tables agree."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from das.engine.tasks import Engine
from das.files.parquet import parquet_table
from das.model.arrays import Ints, sorted_positions, sum_by
from das.model.groups.choices import NOT_LISTED, Listing, choose_details, to_keep, to_measure
from das.model.groups.grouping import FIRST_TOTAL, Table
from das.model.product import Product
from das.public.estimate.groups import Nesting, cells_within
from das.public.release.findings import Findings
from das.public.release.group_solving import WORK_FOR_A_BYTE, nestings_of, read_listings
from das.public.release.noise_size import Sample, sample_of
from das.store.group_areas import AreaShard, area_shards, read_areas
from das.store.group_nmf import by_noise, listing_rows, nmf_file, read_context, read_listing
from das.store.group_tables import FOLDERS, TABLES, Counts, groups_in_batch, level_files, read_counts, tables_file
from das.store.nmf import TEXT_COLUMNS, nmf_rows
from das.store.release import Release


def check_groups(engine: Engine, release: Release) -> list[Findings]:
    """Check each shard's measurements, and then each batch's tables."""
    size = WORK_FOR_A_BYTE * release.size("nmf/")
    shards = [shard for level in area_shards(release) for shard in level]
    findings = engine.map("Verifying the measurements", partial(_check_shard, release), shards, size=size)
    batches = max(len(level_files(release, level=0, folders=[TABLES])), 1)
    return findings + engine.map(
        "Verifying the tables", partial(_check_batch, release, batches), range(batches), size=size
    )


def _check_shard(release: Release, shard: AreaShard) -> Findings:
    """Check that a shard's file has the plan's scales, and the groups and tables that its own answers call for."""
    product, found = release.product, Findings()
    release, name = replace(release, remembered={}), nmf_file(product, shard.level, shard.number)
    with found.noting_failures(release, name):
        listing = read_listing(release, product, shard.level, [shard.number], shard.codes)
        if name in release.files:
            stored = parquet_table(found.checked(release, name))
            planned = nmf_rows(listing_rows(product, shard.level, shard.codes, listing))
            is_same = all(stored[column].equals(planned[column]) for column in TEXT_COLUMNS)
            is_same = is_same and pc.list_flatten(stored["answer"]).equals(pc.list_flatten(planned["answer"]))
            if not is_same or not np.allclose(stored["variance"], planned["variance"], rtol=1e-9, atol=0):
                found.faults.append(f"{name} has rows or scales that are not the plan's")
        if not _follows_the_choices(release, shard, listing):
            found.faults.append(f"{name} does not have the groups and the tables that its noisy totals call for")
        found.residuals = list(_between_stages(product, shard.level, listing))
    return found


def _follows_the_choices(release: Release, shard: AreaShard, listing: Listing) -> bool:
    """Make every choice again, taking the answers that were dropped to be too small to keep."""
    product, context = release.product, read_context(release, release, shard)
    is_measured, at = to_measure(product, shard.level, context), (listing.areas, listing.groups)
    first_totals, totals, listed = np.full((3, *is_measured.shape), NOT_LISTED)
    first_totals[at], listed[at] = listing.first_totals, listing.details
    totals[at] = listing.pooled_totals(product.grouping.levels[shard.level])
    details = choose_details(product, shard.level, context, is_measured, first_totals)
    is_kept = to_keep(product, shard.level, context, details, totals)
    return np.array_equal(np.where(is_kept, details, NOT_LISTED), listed)


def _between_stages(product: Product, level: int, listing: Listing) -> Iterator[Sample]:
    """Sample the gaps between the two stages' totals, where the second stage had no say in what was kept.

    The first chose the table, so a gap is taken as the second's noise plus any amount. That finds too little noise.
    """
    grouping = product.grouping
    for table in grouping.tables:
        if table.coarser is None and not grouping.levels[level].is_upper:
            continue
        rows = table.is_measured(listing.details)
        gaps = listing.answers[table.name].sum(axis=1) - listing.first_totals[rows]
        for noise, own in by_noise(product, level, table.name, listing.groups[rows]):
            what = f"the two stages of {table.name} at {grouping.levels[level].name}"
            yield sample_of(what, gaps[own], np.array(True), {noise: np.array(table.query.size)}, is_centred=False)


def _check_batch(release: Release, batches: int, batch: int) -> Findings:
    """Check the tables of some groups, at every level."""
    found = Findings()
    with found.noting_failures(release, f"a file of the tables of batch {batch}"):
        product, grouping, by_level = release.product, release.product.grouping, read_areas(release)
        listings = read_listings(release, by_level, wanted=groups_in_batch(grouping, batch, batches))
        nestings = nestings_of(grouping, by_level)
        published: list[list[Counts]] = []
        for number, level in enumerate(grouping.levels):
            files = [tables_file(folder, level.name, batch) for folder in FOLDERS]
            remembering = replace(release, remembered={})
            rows = sum(pq.read_metadata(pa.BufferReader(found.checked(remembering, name))).num_rows for name in files)
            tables = [read_counts(remembering, files, table, by_level[number].codes) for table in grouping.tables]
            chosen = [read_counts(remembering, files[:1], table, by_level[number].codes) for table in grouping.tables]
            published.append(tables)
            faults = list(_row_faults(product, number, listings[number], tables, chosen))
            if rows != sum(own.counts.size for own in tables):
                faults.append("has a row of an unknown area or table")
            if not faults:
                faults += _sum_faults(product, tables)
            if not faults and level.parent is not None:
                faults += _family_faults(product, nestings[number], listings[number], tables, published[level.parent])
                found.residuals += _between_levels(product, number, nestings[number], listings)
            found.faults += [f"{TABLES}/ at {level.name} {fault}" for fault in faults]
            found.tally["records"] += sum(own.counts.size for own in chosen)
    return found


def _counts_at(table: Counts, keys: Ints) -> Ints:
    """Look up some rows' counts. Those that the table lacks are all zero."""
    then_zeros = np.vstack([table.counts, np.zeros(table.counts.shape[1], np.int64)])
    return then_zeros[sorted_positions(keys, table.keys)]


def _row_faults(
    product: Product, level: int, listing: Listing, tables: list[Counts], chosen: list[Counts]
) -> Iterator[str]:
    """Find rows that the measurements do not call for, and figures that cannot be."""
    listed = product.grouping.keys(listing.areas, listing.groups)
    is_shown = np.isin(listed, tables[0].keys) | product.grouping.levels[level].is_upper
    for table, own, in_tables in zip(product.grouping.tables, tables, chosen):
        is_chosen = table.is_measured(listing.details) | (table.coarser is None)
        is_known = listing.details >= table.least_detail
        for rows, expected in ((own, is_known), (in_tables, is_chosen)):
            if not np.array_equal(rows.keys, listed[is_shown & expected]):
                yield f"does not have {table.name} for just the groups that were measured for it"
        if (own.counts < 0).any() or not (np.isfinite(own.errors) & (own.errors >= 0)).all():
            yield f"has a negative count, or no standard error, in {table.name}"


def _sum_faults(product: Product, tables: list[Counts]) -> Iterator[str]:
    """Find a table that does not add up to the coarser one, and a group that is larger alone than its twin."""
    grouping = product.grouping
    twin = np.full(len(grouping), -1)
    twin[grouping.twins[0]] = grouping.twins[1]
    for table, own in zip(grouping.tables, tables):
        has_twin = twin[own.groups] >= 0
        if (own.counts > _counts_at(own, grouping.keys(own.areas, twin[own.groups])))[has_twin].any():
            yield f"has a group that is larger alone than in any combination, in {table.name}"
        if table.coarser is not None:
            coarser = grouping.tables[table.coarser]
            if (_summed(product, own, table, coarser) != _counts_at(tables[table.coarser], own.keys)).any():
                yield f"has a {table.name} that does not add up to its {coarser.name}"


def _summed(product: Product, own: Counts, table: Table, coarser: Table) -> Ints:
    return own.counts @ np.eye(coarser.query.size, dtype=np.int64)[cells_within(product, table, coarser)]


def _family_faults(
    product: Product, nesting: Nesting, listing: Listing, tables: list[Counts], above: list[Counts]
) -> Iterator[str]:
    """Find children that have more than their parent, or less although they are all listed and cover it."""
    grouping = product.grouping
    for table, own, parents in zip(grouping.tables, tables, above):
        is_known = listing.details >= table.least_detail
        areas, groups = listing.areas[is_known], listing.groups[is_known]
        keys, family = np.unique(grouping.keys(nesting.parents[areas], groups), return_inverse=True)
        rest = _counts_at(parents, keys) - sum_by(_counts_at(own, grouping.keys(areas, groups)), family, len(keys))
        areas_above, _ = grouping.pairs(keys)
        if (rest < 0).any() or rest[np.bincount(family) == nesting.children[areas_above]].any():
            yield f"does not add up to the level above, in {table.name}"


def _between_levels(product: Product, level: int, nesting: Nesting, listings: list[Listing]) -> list[Sample]:
    """Sample the first totals of the root less those of its children, if all of them were kept. That is pure noise."""
    grouping, own, root = product.grouping, listings[level], listings[0]
    if grouping.levels[level].parent != 0 or not grouping.levels[level].is_upper:
        return []
    sums = sum_by(own.first_totals, own.groups, len(grouping))
    what, samples = f"the first totals of {grouping.levels[0].name} and of {grouping.levels[level].name}", []
    for noise, rows in by_noise(product, 0, FIRST_TOTAL, root.groups):
        for below, alike in by_noise(product, level, FIRST_TOTAL, root.groups[rows]):
            draws = {below: np.array(nesting.children[0])}
            draws[noise] = draws.get(noise, np.array(0)) + 1
            gaps = root.first_totals[rows[alike]] - sums[root.groups[rows[alike]]]
            samples.append(sample_of(what, gaps, np.array(True), draws, is_centred=True))
    return samples
