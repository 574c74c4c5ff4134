"""From the sealed measurements of a product of groups to its tables. Each task takes some groups, in every area."""

from collections import Counter
from functools import partial

import numpy as np

from das.engine.tasks import Engine
from das.files.digests import Digests
from das.model.arrays import Bools, sum_by
from das.model.groups.choices import Listing
from das.model.groups.grouping import Grouping
from das.public.estimate.groups import Nesting, fit_groups
from das.public.release.stages import Solved
from das.store.group_areas import Areas, read_areas
from das.store.group_nmf import read_listing
from das.store.group_tables import SUBTOTALS, TABLES, Counts, groups_in_batch, write_counts
from das.store.release import Release

_NMF_BYTES_IN_BATCH = 2_000_000  # the aim, for which a task holds about a million counts
WORK_FOR_A_BYTE = 100  # bytes that a task handles for each byte of the NMF, which is tightly packed


def solve_groups(engine: Engine, sealed: Release) -> Solved:
    """Write `tables/` and `subtotals/`."""
    batches = 1 + sealed.size("nmf/") // _NMF_BYTES_IN_BATCH
    size = WORK_FOR_A_BYTE * sealed.size("nmf/")
    found = engine.map("Estimating the tables", partial(_solve_batch, sealed, batches), range(batches), size=size)
    return Solved({name: digest for files in found for name, digest in files.items()}, Counter())


def read_listings(sealed: Release, by_level: list[Areas], wanted: Bools) -> list[Listing]:
    """Read some groups' answers at every level."""
    return [
        read_listing(sealed, sealed.product, level, np.unique(areas.shards).tolist(), areas.codes, wanted)
        for level, areas in enumerate(by_level)
    ]


def nestings_of(grouping: Grouping, by_level: list[Areas]) -> list[Nesting]:
    """Find how each level lies in its parent. The root lies in itself."""
    nestings = []
    for level, areas in zip(grouping.levels, by_level):
        above = by_level[level.parent or 0]
        is_covered = sum_by(areas.blocks, areas.parents, len(above)) == above.blocks
        children = np.bincount(areas.parents, minlength=len(above))
        nestings.append(Nesting(areas.parents, children=np.where(is_covered, children, -1)))
    return nestings


def _solve_batch(sealed: Release, batches: int, batch: int) -> Digests:
    grouping, by_level = sealed.product.grouping, read_areas(sealed)
    listings = read_listings(sealed, by_level, wanted=groups_in_batch(grouping, batch, batches))
    fitted = fit_groups(sealed.product, listings, nestings_of(grouping, by_level))
    files: Digests = {}
    for number, (level, listing, tables) in enumerate(zip(grouping.levels, listings, fitted)):
        # Below the upper levels, the area above may turn out to have no room for a group at all.
        is_shown = level.is_upper | (tables[0].counts[:, 0] > 0)
        chosen, coarser = {}, {}
        for table, own in zip(grouping.tables, tables):
            counts = Counts(own.keys, *grouping.pairs(own.keys), counts=own.counts, errors=own.errors)
            rows = tables[0].rows_of(own.keys)
            is_chosen = table.is_measured(listing.details[rows]) | (table.coarser is None)
            chosen[table] = counts.take(is_shown[rows] & is_chosen)
            coarser[table] = counts.take(is_shown[rows] & ~is_chosen)
        for folder, by_table in ((TABLES, chosen), (SUBTOTALS, coarser)):
            files |= write_counts(sealed, folder, number, batch, by_level[number].codes, by_table)
    return files
