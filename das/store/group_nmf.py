"""The Noisy Measurement File of a product of groups, which holds only the answers that escape suppression.

It has the usual columns. An `answer` is the group's place in the plan's list, times the table's size, plus the cell.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.files.checked import CheckedFiles
from das.files.parquet import parquet_table, part
from das.model.arrays import Bools, Ints, Texts, coded_positions, positions, whole_rows
from das.model.budget import Noise
from das.model.groups.choices import NOT_LISTED, Context, Listing, context_of
from das.model.groups.grouping import FIRST_TOTAL
from das.model.groups.shares import allowances_of
from das.model.product import Product
from das.store.group_areas import AreaShard
from das.store.nmf import NoisyAnswers
from das.store.release import PublicFiles


def nmf_file(product: Product, level: int, shard: int) -> str:
    """Name a shard's file. One that keeps no answer has none."""
    return f"nmf/geolevel={product.grouping.levels[level].name}/{part(shard)}"


def given_totals_file(product: Product, level: int) -> str:
    """Name the file of a given release's totals at one level. Its columns are `area`, `group` and `count`."""
    return f"public/given/{product.grouping.levels[level].name}.parquet"


def by_noise(product: Product, level: int, query: str, groups: Ints) -> Iterator[tuple[Noise, Ints]]:
    """Give each noise that these groups have on a query, with the places of those that have it."""
    allowances = allowances_of(product)[level]
    for number, allowance in enumerate(allowances.distinct):
        if len(rows := np.flatnonzero(allowances.of_group[groups] == number)):
            yield allowance.noise(query), rows


def answer_numbers(groups: Ints, size: int) -> Ints:
    """Number all the answers of some groups' tables, end to end."""
    return (groups[:, None] * size + np.arange(size)).ravel().astype(np.int32)


def listing_rows(product: Product, level: int, codes: Texts, listing: Listing) -> Iterator[NoisyAnswers]:
    """Lay out a listing of the areas `codes`, with a row for each area, query and noise."""
    queries = [(FIRST_TOTAL, np.ones(len(listing), bool), listing.first_totals[:, None])]
    for table in product.grouping.tables:
        queries.append((table.name, table.is_measured(listing.details), listing.answers[table.name]))
    for query, is_measured, values in queries:
        areas, groups, size = listing.areas[is_measured], listing.groups[is_measured], values.shape[1]
        for noise, rows in by_noise(product, level, query, groups):
            used, starts = np.unique(areas[rows], return_index=True)
            measured = answer_numbers(groups[rows], size), np.append(starts, len(rows)) * size
            yield NoisyAnswers(codes[used], query, noise, values[rows].ravel().astype(np.int32), measured)


def read_listing(
    files: CheckedFiles, product: Product, level: int, shards: Iterable[int], codes: Texts, wanted: Bools | None = None
) -> Listing:
    """Read the answers of the areas `codes` from these shards' files, for the `wanted` groups or else for all.

    Raises ValueError if they do not make up one first total and one detail's tables for each area and group.
    """
    grouping = product.grouping
    sizes = {FIRST_TOTAL: 1, **{table.name: table.query.size for table in grouping.tables}}
    pieces: dict[str, list[Ints]] = {query: [np.zeros((2, 0), np.int64)] for query in sizes}
    for name in (nmf_file(product, level, shard) for shard in shards):
        if name in files.files:
            rows = parquet_table(files.read(name), ["geocode", "query", "answer", "value"])
            rows = rows.append_column("area", pa.array(positions(rows["geocode"], codes)))
            rows = rows.filter(pc.greater_equal(rows["area"], 0))
            for query, size in sizes.items():
                pieces[query].append(_entries(rows.filter(pc.equal(rows["query"], query)), len(grouping), size, wanted))
    keys, values = {}, {}
    for query, size in sizes.items():
        addresses, own = np.concatenate(pieces[query], axis=1)
        keys[query], entries = whole_rows(addresses, size)
        values[query] = own[entries]
    details = np.full(len(keys[FIRST_TOTAL]), NOT_LISTED)
    for table in grouping.tables:
        has_table = np.isin(keys[FIRST_TOTAL], keys[table.name])
        details[has_table] = np.maximum(details[has_table], table.least_detail)
    is_whole = (
        np.array_equal(keys[FIRST_TOTAL][each.is_measured(details)], keys[each.name]) for each in grouping.tables
    )
    if not all(is_whole) or (details == NOT_LISTED).any():
        raise ValueError("a group does not have the answers of just one detail")
    areas, groups = grouping.pairs(keys[FIRST_TOTAL])
    return Listing(areas, groups, details, first_totals=values.pop(FIRST_TOTAL)[:, 0], answers=values)


def _entries(rows: pa.Table, groups: int, size: int, wanted: Bools | None) -> Ints:
    """Give two lists for one query's rows: each answer's number among those of all the areas, and its value."""
    answers = pc.list_flatten(rows["answer"]).to_numpy().astype(np.int64)
    if len(answers) and not 0 <= answers.min() <= answers.max() < groups * size:
        raise ValueError("an answer is of no group")
    areas = np.repeat(rows["area"].to_numpy(), pc.list_value_length(rows["answer"]).to_numpy())
    entries = np.stack([areas * groups * size + answers, pc.list_flatten(rows["value"]).to_numpy()])
    return entries if wanted is None else entries[:, wanted[answers // size]]


def read_context(public: PublicFiles, measured: CheckedFiles, shard: AreaShard) -> Context:
    """Read what a shard's choices depend on. `measured` has the NMF of the level above."""
    product = public.product
    parent = product.grouping.levels[shard.level].parent
    above = given = None
    if parent is not None:
        above = read_listing(measured, product, parent, shard.parent_shards, shard.parent_codes)
    if public.plan.given:
        rows = parquet_table(public.read(given_totals_file(product, shard.level)), read_dictionary=["area"])
        given = np.full((len(shard.codes), len(product.grouping)), NOT_LISTED)
        for batch in rows.to_batches():
            areas = coded_positions(batch["area"], shard.codes)
            is_ours = areas >= 0
            given[areas[is_ours], batch["group"].to_numpy()[is_ours]] = batch["count"].to_numpy()[is_ours]
    return context_of(product, shard.level, shard.parents, above, given)
