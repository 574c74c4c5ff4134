"""From the bound counts of a product of groups to its Noisy Measurement File, a level at a time from the top.

Each choice is made from noisy answers that the key draws, so a task that is repeated makes the same one.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from das.confidential.measure.group_counts import read_group_counts
from das.confidential.measure.key import Binding, read_key
from das.confidential.noise.mechanism import measure_groups
from das.confidential.noise.stream import RunKey
from das.engine.tasks import Engine
from das.files.checked import CheckedFiles
from das.files.digests import Digests
from das.files.folder import Folder
from das.model.arrays import Bools, Histograms, Ints, merge_cells
from das.model.groups.choices import Context, Listing, choose_details, pooled_totals, to_keep, to_measure
from das.model.groups.grouping import FIRST_TOTAL, TOTAL
from das.model.groups.statement import chances_of_showing
from das.model.product import Product
from das.model.schema import Query
from das.store.group_areas import AreaShard, area_shards
from das.store.group_nmf import listing_rows, nmf_file, read_context
from das.store.nmf import nmf_bytes, nmf_rows

_BYTES_FOR_A_GROUP = 100  # that a task handles, in each area


@dataclass(frozen=True)
class MeasuredGroups:
    """What measuring has written, and how many empty groups that is expected to hold at the most."""

    files: Digests
    empty_groups: dict[str, float]  # by level, below the upper ones


def measure_levels(engine: Engine, binding: Binding, output: Folder) -> MeasuredGroups:
    """See that every file of `nmf/` is as the key and the counts make it."""
    grouping = binding.counts.product.grouping
    files: Digests = {}
    empty_groups = {}
    for level, shards in zip(grouping.levels, area_shards(binding.counts.public)):
        task = partial(_measure_shard, binding, CheckedFiles(output, files))
        size = binding.counts.size + sum(len(shard.codes) for shard in shards) * len(grouping) * _BYTES_FOR_A_GROUP
        found = engine.map(f"Measuring {level.name}", task, shards, size=size) if shards else []
        files = files | {name: digest for written, _ in found for name, digest in written.items()}
        if not level.is_upper:
            empty_groups[level.name] = math.ceil(100 * sum(expected for _, expected in found)) / 100
    return MeasuredGroups(files, empty_groups)


def _measure_shard(binding: Binding, above: CheckedFiles, shard: AreaShard) -> tuple[Digests, float]:
    """Write a shard's file. Also gives how many groups it would be expected to keep if all were empty."""
    counts, product = binding.counts, binding.counts.product
    context = read_context(counts.public, above, shard)
    listing = measure_areas(read_key(binding), product, shard, context, read_group_counts(counts, shard))
    expected = float(to_measure(product, shard.level, context).sum(axis=0) @ chances_of_showing(product, shard.level))
    if not len(listing):
        return {}, expected
    data = nmf_bytes(nmf_rows(listing_rows(product, shard.level, shard.codes, listing)), private=counts.plan.private)
    return above.folder.ensure(nmf_file(product, shard.level, shard.number), data), expected


def measure_areas(key: RunKey, product: Product, shard: AreaShard, context: Context, truth: Histograms) -> Listing:
    """Take both stages' answers in some areas, and give those that are kept.

    `truth` has a row for each area and group. It goes nowhere but into `measure_groups`.
    """
    grouping, level = product.grouping, shard.level

    def noisy(query: Query, is_asked: Bools) -> Ints:
        areas, groups = np.nonzero(is_asked)
        answers = merge_cells(truth[np.flatnonzero(is_asked)], product.answers(query), query.size).toarray()
        return measure_groups(key, product, level, query.name, shard.first + areas, groups, answers)

    is_measured = to_measure(product, level, context)
    first_totals = np.zeros(is_measured.shape, np.int64)
    first_totals[is_measured] = noisy(Query(FIRST_TOTAL, ()), is_measured)[:, 0]

    details = choose_details(product, level, context, is_measured, first_totals)
    answers = {table.name: noisy(table.query, table.is_measured(details)) for table in grouping.tables}

    totals = pooled_totals(grouping.levels[level], details, first_totals, answers[TOTAL])
    is_kept = to_keep(product, level, context, details, totals)
    kept = {table.name: answers[table.name][is_kept[table.is_measured(details)]] for table in grouping.tables}
    areas, groups = np.nonzero(is_kept)
    return Listing(areas, groups, details=details[is_kept], first_totals=first_totals[is_kept], answers=kept)
