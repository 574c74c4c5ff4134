"""The geography of a made-up input for any product: a user's own list of blocks, or one that is made up too."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.errors import BadInput
from das.files.dialects import column_key
from das.files.places import file_at
from das.files.tables import open_table
from das.model.arrays import Ints, as_arrow
from das.model.hierarchy import SEPARATOR, Hierarchy
from das.store.geography import area_columns, geography_batches, place_columns
from das.synth.areas import padded, ranks

MAX_BLOCKS = 20_000_000  # the driver holds them all


def read_geography(hierarchy: Hierarchy, uri: str) -> pa.Table:
    """Read a table of blocks, with its further columns, in order of GEOID."""
    table = open_table(*file_at(uri), ["GEOID", *map(column_key, hierarchy.columns)])
    table.require(place_columns(hierarchy, table))
    batches, blocks = [], 0
    for batch in geography_batches(hierarchy, table, area_columns(hierarchy, table)):
        batches.append(batch)
        blocks += len(batch)
        if blocks > MAX_BLOCKS:
            raise BadInput(f"{table.uri} has over {MAX_BLOCKS:,} rows, which is the limit. Give those of one region.")
    if not blocks:
        raise BadInput(f"{table.uri} has no rows. List every {hierarchy.levels[-1]} in it.")
    geography = pa.concat_tables(batches).sort_by("GEOID")
    geoids = as_arrow(geography["GEOID"])
    if len(repeated := geoids[1:].filter(pc.equal(geoids[1:], geoids[:-1]))):
        raise BadInput(f"{table.uri} lists {repeated[0]} more than once. Keep one row for each {hierarchy.levels[-1]}.")
    return geography


def make_up_geography(hierarchy: Hierarchy, blocks: int, seed: int) -> pa.Table:
    """Make up one root with roughly this many blocks, in families of uneven size."""
    rng = np.random.default_rng([seed, 3])
    geoids = _codes(hierarchy, np.ones(1, np.int64), start=0, stop=hierarchy.cuts[0])
    for level, (start, stop) in enumerate(pairwise(hierarchy.cuts)):
        usual = max(blocks / len(geoids), 1) ** (1 / (hierarchy.lowest - level))
        children = 1 + rng.poisson(usual - 1, len(geoids))
        if hierarchy.widths:
            children = np.minimum(children, 10 ** min(stop - start, 9) - 1)
        parent = np.repeat(np.arange(len(geoids)), children)
        own = _codes(hierarchy, 1 + ranks(parent), start=start, stop=stop)
        geoids = hierarchy.join([geoids.take(parent), own]) if start else own
    return pa.table({"GEOID": geoids}).sort_by("GEOID")


def _codes(hierarchy: Hierarchy, numbers: Ints, *, start: int, stop: int) -> pa.Array:
    """Write numbers as the part of a GEOID that lies between two cuts."""
    if hierarchy.widths:
        return padded(numbers, width=stop - start)
    return pa.array([SEPARATOR.join([f"{number:02d}"] * (stop - start)) for number in numbers.tolist()])


def area_numbers(hierarchy: Hierarchy, geoids: pa.Array, level: int) -> Ints:
    """Give the number of each block's area at a level. The blocks are in order, so an area's are adjacent."""
    return hierarchy.geocodes(geoids, level).dictionary_encode().indices.to_numpy().astype(np.int64)
