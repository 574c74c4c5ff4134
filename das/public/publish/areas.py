"""Which area each block is in: by a geolevel, by a column of the release's geography, or by a user's own file."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.errors import BadInput, suggest
from das.files.dialects import column_key
from das.files.places import file_at
from das.files.tables import open_table
from das.model.arrays import Ints, Texts, as_arrow, as_texts, distinct_rows, positions
from das.model.hierarchy import Hierarchy
from das.progress import say
from das.store.geography import geography_batches, place_columns
from das.store.release import PublicFiles

# What the Bureau's files call a block's GEOID.
_BLOCK_COLUMNS = ("GEOID20", "GEOID10", "GEOID_20", "GEOID_10", "BLOCKID", "GEOCODE", "GEO_ID")


@dataclass(frozen=True)
class AreaChoice:
    """How the user named some areas: by a geolevel, or by a column of the geography or of the file at `path`."""

    geolevel: str | None = None
    path: str | None = None
    column: str | None = None
    within: str | None = None  # the geolevel inside which the column's codes are unique


@dataclass(frozen=True)
class Assignment:
    """The area that each block is in."""

    names: pa.Array  # of the areas, in order
    geoids: Texts  # as bytes, in order
    areas: Ints  # of each GEOID

    def areas_of(self, geoids: Texts) -> Ints:
        """Look up the number of each block's area, which is -1 for a block that is in none."""
        keys = _as_bytes(as_arrow(geoids))
        at = np.minimum(np.searchsorted(self.geoids, keys), len(self.geoids) - 1)
        return np.where(self.geoids[at] == keys, self.areas[at], -1)


def assign(release: PublicFiles, choice: AreaChoice) -> Assignment:
    """Find the area of each of a release's blocks."""
    hierarchy = release.product.hierarchy
    if choice.geolevel and not (choice.column or choice.path or choice.within):
        geoids = as_arrow(_geography(release, "GEOID")["GEOID"])
        return _assignment(geoids, hierarchy.geocodes(geoids, hierarchy.level(choice.geolevel)))
    if choice.geolevel or not choice.column:
        raise BadInput(
            f"Name the areas in one way: geolevel={hierarchy.levels[-2]}, or areas.column=NAME for a column of the "
            "release's geography, or areas.path=FILE areas.column=NAME for a block assignment file."
        )
    column = column_key(choice.column)
    rows = _from_file(release, choice.path, column) if choice.path else _geography(release, column)
    geoids, names = as_arrow(rows["GEOID"]), as_arrow(rows[column])
    listed = pc.not_equal(names, "")
    geoids, names = geoids.filter(listed), names.filter(listed)
    if not len(geoids):
        raise BadInput(f"The column {column} is blank in every row. Name the column that holds the areas.")
    if len(geoids) < len(rows):
        say(f"{len(rows) - len(geoids):,} rows have a blank {column}, and so are in no area.")
    if choice.within:
        enclosing = hierarchy.geocodes(geoids, hierarchy.level(choice.within))
        names = pc.binary_join_element_wise(enclosing, names, "-")
    else:
        _warn_of_shared_codes(hierarchy, geoids, names, column)
    return _assignment(geoids, names)


def _geography(release: PublicFiles, column: str) -> pa.Table:
    """Read GEOID and one column, which may be GEOID itself, from the release's geography."""
    columns = ["GEOID"] if column == "GEOID" else ["GEOID", column]
    tables = []
    for table in release.geography_tables():
        if column not in table.column_names:
            remedy = suggest(column, table.column_names)
            raise BadInput(f"The release's geography has no column {column}. {remedy} Or give areas.path.")
        tables.append(table.select(columns))
    return pa.concat_tables(tables)


def _from_file(release: PublicFiles, uri: str, column: str) -> pa.Table:
    """Read GEOID and one column from a block assignment file, and say where its blocks are not the release's."""
    hierarchy = release.product.hierarchy
    table = open_table(*file_at(uri), ["GEOID", *_BLOCK_COLUMNS, *map(column_key, hierarchy.columns), column])
    if hierarchy.widths and not set(place_columns(hierarchy, table)) <= set(table.columns):
        block_column = next((name for name in _BLOCK_COLUMNS if name in table.columns), "GEOID")
        table = table.renamed(block_column, "GEOID")
        table.require(["GEOID"])
    if column not in table.columns:
        raise BadInput(f"{table.uri} has no column {column}. {suggest(column, table.columns)}")
    batches = list(geography_batches(hierarchy, table, [column]))
    listed = sum(map(len, batches))
    geoids = _geography(release, "GEOID")["GEOID"]
    known = (positions(pa.concat_tables(batches)["GEOID"], geoids) >= 0).sum() if listed else 0
    block = hierarchy.levels[-1]
    if not known:
        raise BadInput(f"{table.uri} lists no {block} of this release. Give a file for the same place and census.")
    if known < listed:
        say(f"{listed - known:,} of the {listed:,} rows of {table.uri} are not in this release, and count as zero.")
    if known < len(geoids):
        say(f"{table.uri} leaves out {len(geoids) - known:,} of the release's {len(geoids):,} {block}s.")
    return pa.concat_tables(batches)


def _warn_of_shared_codes(hierarchy: Hierarchy, geoids: pa.Array, names: pa.Array, column: str) -> None:
    """Warn if a code recurs across the highest level that GEOIDs name, as a district's number does across states."""
    level = next(level for level, cut in enumerate(hierarchy.cuts) if cut)
    if level >= hierarchy.lowest:
        return
    rows = pa.table({"name": names, "in": hierarchy.geocodes(geoids, level)})
    pairs = rows.group_by(["name", "in"]).aggregate([])
    if len(pairs) > len(pairs["name"].unique()):
        name = hierarchy.levels[level]
        say(f"Some {column} codes occur in more than one {name}. To keep those apart, add areas.within={name}.")


def _assignment(geoids: pa.Array, names: pa.Array) -> Assignment:
    """Index rows of a block and its area. A row may be repeated, but a block may not have two areas."""
    distinct_names = names.unique().sort()
    keys, block = np.unique(_as_bytes(geoids), return_inverse=True)
    areas = positions(names, distinct_names)
    rows = distinct_rows(np.column_stack([block, areas]))[0]  # one for each pair, in the order of their blocks
    if len(rows) > len(keys):
        second_areas = rows[1:][np.diff(block[rows]) == 0]
        raise BadInput(f"{as_texts(geoids)[second_areas[0]]} is assigned to two areas. Keep one row for it.")
    return Assignment(names=distinct_names, geoids=keys, areas=areas[rows])


def _as_bytes(texts: pa.Array) -> Texts:
    return texts.cast(pa.binary()).to_numpy(zero_copy_only=False).astype(bytes)
