"""The input folder: finding its tables, and its public geography."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.errors import BadInput
from das.model.arrays import Ints, consecutive_batches
from das.model.hierarchy import Hierarchy
from das.model.product import Product
from das.store.dialects import column_key
from das.store.files import digest, folder_at
from das.store.geography import place_columns
from das.store.tables import Table, find_table

COUNT = "COUNT"  # an optional column: how many identical rows this one stands for
INCOMPLETE = "_INCOMPLETE"  # while an import is writing the folder
NOT_PRIVATE = "units.parquet/_not_private.txt"  # says why; it is inside the table so that it travels with it


@dataclass(frozen=True)
class Source:
    geography: Table
    tables: dict[str, Table]  # persons, units or both

    def listing(self) -> str:
        """Changes when a file is added, removed or written again. Confidential, as it follows from the data."""
        tables = (self.geography, *self.tables.values())
        files = [(table.name, table.folder.stamp(name)) for table in tables for name in table.files]
        return digest(repr(files).encode())["sha256"]

    def geography_digest(self) -> str:
        folder = self.geography.folder
        return digest(repr([folder.digest(name) for name in self.geography.files]).encode())["sha256"]


@dataclass(frozen=True)
class Packing:
    """Which pack takes each tabulation area of the pack level."""

    areas: pa.Array
    packs: Ints
    sizes: Ints  # each pack's blocks

    def first_ordinal(self, pack: int) -> int:
        return int(self.sizes[:pack].sum())


def value_columns(product: Product, name: str) -> list[str]:
    attributes = [
        *(product.schema.attributes if name == product.table else ()),
        *((product.units.kinds,) if product.units and name == "units" else ()),
    ]
    return list(dict.fromkeys(column_key(column) for attribute in attributes for column in attribute.columns))


def why_not_private(uri: str) -> list[str]:
    folder = folder_at(uri)
    return [folder.read(NOT_PRIVATE).decode()[:200]] if folder.exists(NOT_PRIVATE) else []


def open_source(uri: str, product: Product) -> Source:
    """Find the tables and check their columns. No row is read."""
    folder, hierarchy = folder_at(uri), product.hierarchy
    if folder.exists(INCOMPLETE):
        raise BadInput(f"{folder.uri} is from an import that did not finish. Repeat that `das import`.")
    places = ["GEOID", *map(column_key, hierarchy.columns)]
    tables = {}
    for name in dict.fromkeys([product.table, *(["units"] if product.units else [])]):
        table = tables[name] = find_table(folder, name, places + value_columns(product, name))
        table.require(place_columns(hierarchy, table) + value_columns(product, name))
    geography = find_table(folder, "geography", places)
    if hierarchy.widths and not set(places) & set(geography.columns):
        geography.require(["GEOID"])
    geography.require(place_columns(hierarchy, geography))
    return Source(geography, tables)


def blocks_by_area(hierarchy: Hierarchy, geoids: pa.Array) -> Counter[str]:
    counts = pc.value_counts(hierarchy.geocodes(geoids, hierarchy.pack_level))
    return Counter(dict(zip(counts.field(0).to_pylist(), counts.field(1).to_pylist())))


def pack_areas(hierarchy: Hierarchy, blocks: Counter[str], blocks_per_pack: int) -> Packing:
    # Free-text codes sort as their blocks do only with the separator that follows them.
    areas = sorted(blocks, key=lambda area: area if hierarchy.widths else area + "|")
    sizes = np.array([blocks[area] for area in areas])
    packs = consecutive_batches(sizes, blocks_per_pack)
    return Packing(pa.array(areas), packs, np.bincount(packs, sizes).astype(np.int64))
