"""`public/areas.parquet`: the areas of a product of groups, level by level, and their division into shards."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.errors import BadInput
from das.files.digests import Digests
from das.files.folder import Folder
from das.files.parquet import parquet_bytes, parquet_table
from das.model.arrays import Ints, Texts, as_arrow, as_texts, consecutive_batches, numbered, positions, run_starts
from das.model.codes import canonical_codes
from das.model.groups.grouping import Level
from das.model.hierarchy import SEPARATOR
from das.model.plan import Plan
from das.model.product import Product
from das.store.release import PublicFiles

AREAS = "public/areas.parquet"
_BLOCKS_IN_SHARD = 60_000  # the aim, since a task adds up the true counts of them all
_GROUPS_FOR_A_BLOCK = 15  # an area also costs its task as much as one more block for each so many groups


@dataclass(frozen=True)
class Areas:
    """The areas of one level, in order of their codes. An area's place here is its address for noise."""

    codes: Texts
    parents: Ints  # places in the level's parent; 0 at the root
    blocks: Ints
    shards: Ints

    def __len__(self) -> int:
        return len(self.codes)


@dataclass(frozen=True)
class AreaShard:
    """The consecutive areas of one level that one task measures."""

    level: int
    number: int
    first: int  # the place of its first area in the level
    codes: Texts
    packs: tuple[int, ...]  # that have their blocks
    parents: Ints  # places in `parent_codes`
    parent_codes: Texts
    parent_shards: tuple[int, ...]


def area_of_blocks(product: Product, level: Level, geography: pa.Table) -> pa.Array:
    """Give each block's area at a level, or null. A geography that lacks the level's column puts none in any."""
    hierarchy = product.hierarchy
    within = hierarchy.geocodes(as_arrow(geography["GEOID"]), level.geolevel)
    if level.column is None:
        return within
    if level.column not in geography.column_names:
        return pa.nulls(len(geography), pa.string())
    codes = as_arrow(geography[level.column])
    is_nowhere = pc.is_in(canonical_codes(codes), canonical_codes(pa.array(["", *level.nowhere])))
    if hierarchy.cuts[level.geolevel]:
        codes = pc.binary_join_element_wise(within, codes, "" if hierarchy.widths else SEPARATOR)
    return pc.if_else(is_nowhere, None, codes)


def area_rows(product: Product, pack: int, geography: pa.Table) -> pa.Table:
    """Make a pack's rows of `AREAS`: each area that it has blocks of, with its parent and how many."""
    levels = product.grouping.levels
    areas = [area_of_blocks(product, level, geography) for level in levels]
    tables = []
    for level, own in zip(levels, areas):
        parents = own if level.parent is None else areas[level.parent]
        rows = pa.table({"area": own, "parent": parents}).drop_null()
        rows = rows.group_by(["area", "parent"]).aggregate([([], "count_all")])
        columns = {"area": rows["area"], "parent": rows["parent"], "blocks": rows["count_all"]}
        tables.append(
            pa.table({"geolevel": pa.repeat(level.name, len(rows)), **columns, "pack": np.full(len(rows), pack)})
        )
    return pa.concat_tables(tables)


def write_areas(plan: Plan, folder: Folder, pieces: list[pa.Table]) -> Digests:
    """Write every pack's rows, with the shard of each area."""
    grouping, tables = plan.product.grouping, []
    for rows in _by_level(
        plan.product, pa.concat_tables(pieces).sort_by([("area", "ascending"), ("pack", "ascending")])
    ):
        area = numbered(rows["area"])
        blocks = np.bincount(area, rows["blocks"].to_numpy()).astype(np.int64)
        shards = consecutive_batches(blocks + len(grouping) // _GROUPS_FOR_A_BLOCK, _BLOCKS_IN_SHARD)
        tables.append(rows.append_column("shard", pa.array(shards[area])))
    return folder.put(AREAS, parquet_bytes(pa.concat_tables(tables), private=plan.private))


def read_areas(public: PublicFiles) -> list[Areas]:
    """Read the areas of each level."""
    return _areas_of(public.product, _read_rows(public))


def _read_rows(public: PublicFiles) -> list[pa.Table]:
    return _by_level(public.product, parquet_table(public.read(AREAS)))


def _areas_of(product: Product, rows_by_level: list[pa.Table]) -> list[Areas]:
    found: list[Areas] = []
    for level, rows in zip(product.grouping.levels, rows_by_level):
        starts = run_starts(as_texts(rows["area"]))
        blocks = np.add.reduceat(rows["blocks"].to_numpy(), starts) if len(starts) else starts
        parents = np.zeros(len(starts), np.int64)
        if level.parent is not None:
            parents = positions(rows["parent"].take(starts), found[level.parent].codes)
        shards = rows["shard"].to_numpy()[starts]
        found.append(Areas(as_texts(rows["area"].take(starts)), parents=parents, blocks=blocks, shards=shards))
    return found


def area_shards(public: PublicFiles) -> list[list[AreaShard]]:
    """List the shards of each level."""
    levels, rows_by_level = public.product.grouping.levels, _read_rows(public)
    by_level = _areas_of(public.product, rows_by_level)
    found = []
    for number, (areas, rows) in enumerate(zip(by_level, rows_by_level)):
        above = by_level[levels[number].parent or 0]
        shard_of_row, packs = rows["shard"].to_numpy(), rows["pack"].to_numpy()
        shards = []
        for own in np.split(np.arange(len(areas)), run_starts(areas.shards))[1:]:
            shard = int(areas.shards[own[0]])
            used, parents = np.unique(areas.parents[own], return_inverse=True)
            shards.append(
                AreaShard(
                    level=number,
                    number=shard,
                    first=int(own[0]),
                    codes=areas.codes[own],
                    packs=tuple(np.unique(packs[shard_of_row == shard]).tolist()),
                    parents=parents,
                    parent_codes=above.codes[used],
                    parent_shards=tuple(np.unique(above.shards[used]).tolist()),
                )
            )
        found.append(shards)
    return found


def check_same_group_areas(release: PublicFiles, counted: PublicFiles) -> None:
    """Refuse a release whose areas are not those of an input that has been counted."""
    for level, ours, theirs in zip(counted.product.grouping.levels, read_areas(counted), read_areas(release)):
        if differing := set(ours.codes) ^ set(theirs.codes):
            raise BadInput(
                f"Only one of {release.folder.uri} and this input has the {level.name} {min(differing)}. Give the "
                "release that was made with the same geography."
            )


def _by_level(product: Product, rows: pa.Table) -> list[pa.Table]:
    return [rows.filter(pc.equal(rows["geolevel"], level.name)) for level in product.grouping.levels]
