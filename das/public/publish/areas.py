"""Which area each block is in: by a geolevel, by a column of the release's geography, or by a user's own file."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.errors import BadInput, suggest
from das.files.dialects import column_key
from das.files.parquet import parquet_table
from das.files.places import file_at
from das.files.tables import open_table
from das.model.arrays import Ints, Texts, as_arrow, as_texts, distinct_rows, positions
from das.model.hierarchy import Hierarchy
from das.progress import say
from das.store.geography import geography_batches, place_columns
from das.store.release import PublicFiles

_BLOCK_COLUMNS = (
    "GEOID20",
    "GEOID10",
    "GEOID_20",
    "GEOID_10",
    "BLOCKID",
    "GEOCODE",
    "GEO_ID",
)  # as the Bureau's files have


@dataclass(frozen=True)
class AreaChoice:
    geolevel: str | None = None
    path: str | None = None
    column: str | None = None
    within: str | None = None  # the geolevel inside which the column's codes are unique


@dataclass(frozen=True)
class Assignment:
    names: pa.Array  # of the areas, in order
    geoids: Texts  # as bytes, in order
    areas: Ints  # of each GEOID

    def areas_of(self, geoids: Texts) -> Ints:
        """-1 for a block that is in no area."""
        keys = _as_bytes(as_arrow(geoids))
        at = np.minimum(np.searchsorted(self.geoids, keys), len(self.geoids) - 1)
        return np.where(self.geoids[at] == keys, self.areas[at], -1)


def assign(release: PublicFiles, choice: AreaChoice) -> Assignment:
    hierarchy = release.product.hierarchy
    if bool(choice.geolevel) == bool(choice.column) or (choice.geolevel and (choice.path or choice.within)):
        raise BadInput(
            f"Name the areas in one way: geolevel={hierarchy.levels[-2]}, or areas.column=NAME for a column of the "
            "release's geography, or areas.path=FILE areas.column=NAME for a block assignment file."
        )
    if choice.geolevel:
        geoids = as_arrow(pa.concat_tables(_geography(release, ["GEOID"]))["GEOID"])
        return _assignment(geoids, hierarchy.geocodes(geoids, hierarchy.level(choice.geolevel)))
    column = column_key(choice.column or "")
    rows = pa.concat_tables(
        _from_file(release, choice.path, column) if choice.path else _geography(release, ["GEOID", column])
    )
    geoids, names = as_arrow(rows["GEOID"]), as_arrow(rows[column])
    listed = pc.not_equal(names, "")
    geoids, names = geoids.filter(listed), names.filter(listed)
    if not len(geoids):
        raise BadInput(f"The column {column} is blank in every row. Name the column that holds the areas.")
    if len(geoids) < len(rows):
        say(f"{len(rows) - len(geoids):,} rows have a blank {column}, and so are in no area.")
    if choice.within:
        names = pc.binary_join_element_wise(hierarchy.geocodes(geoids, hierarchy.level(choice.within)), names, "-")
    else:
        _warn_of_shared_codes(hierarchy, geoids, names, column)
    return _assignment(geoids, names)


def _geography(release: PublicFiles, columns: list[str]) -> Iterator[pa.Table]:
    for name in release.files:
        if name.startswith("public/geography/"):
            table = parquet_table(release.read(name))
            if columns[-1] not in table.column_names:
                remedy = suggest(columns[-1], table.column_names)
                raise BadInput(f"The release's geography has no column {columns[-1]}. {remedy} Or give areas.path.")
            yield table.select(list(dict.fromkeys(columns)))


def _from_file(release: PublicFiles, uri: str, column: str) -> list[pa.Table]:
    hierarchy = release.product.hierarchy
    table = open_table(*file_at(uri), ["GEOID", *_BLOCK_COLUMNS, *map(column_key, hierarchy.columns), column])
    if hierarchy.widths and not set(place_columns(hierarchy, table)) <= set(table.columns):
        table = table.renamed(next((name for name in _BLOCK_COLUMNS if name in table.columns), "GEOID"), "GEOID")
        table.require(["GEOID"])
    if column not in table.columns:
        raise BadInput(f"{table.uri} has no column {column}. {suggest(column, table.columns)}")
    batches = list(geography_batches(hierarchy, table, [column]))
    listed = sum(map(len, batches))
    geoids = pa.concat_tables(_geography(release, ["GEOID"]))["GEOID"]
    known = (positions(pa.concat_tables(batches)["GEOID"], geoids) >= 0).sum() if listed else 0
    block = hierarchy.levels[-1]
    if not known:
        raise BadInput(f"{table.uri} lists no {block} of this release. Give a file for the same place and census.")
    if known < listed:
        say(f"{listed - known:,} of the {listed:,} rows of {table.uri} are not in this release, and count as zero.")
    if known < len(geoids):
        say(f"{table.uri} leaves out {len(geoids) - known:,} of the release's {len(geoids):,} {block}s.")
    return batches


def _warn_of_shared_codes(hierarchy: Hierarchy, geoids: pa.Array, names: pa.Array, column: str) -> None:
    level = next(level for level, cut in enumerate(hierarchy.cuts) if cut)
    if level < hierarchy.lowest:
        pairs = (
            pa.table({"name": names, "in": hierarchy.geocodes(geoids, level)}).group_by(["name", "in"]).aggregate([])
        )
        if len(pairs) > len(pairs["name"].unique()):
            name = hierarchy.levels[level]
            say(f"Some {column} codes occur in more than one {name}. To keep those apart, add areas.within={name}.")


def _assignment(geoids: pa.Array, names: pa.Array) -> Assignment:
    distinct = names.unique().sort()
    keys, block = np.unique(_as_bytes(geoids), return_inverse=True)
    areas = positions(names, distinct)
    first = distinct_rows(np.column_stack([block, areas]))[0]
    if len(first) > len(keys):
        twice = as_texts(geoids)[first[1:][np.diff(block[first]) == 0][0]]
        raise BadInput(f"{twice} is assigned to two areas. Keep one row for it.")
    return Assignment(distinct, keys, areas[first])


def _as_bytes(texts: pa.Array) -> Texts:
    return texts.cast(pa.binary()).to_numpy(zero_copy_only=False).astype(bytes)
