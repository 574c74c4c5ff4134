"""The input folder: finding its tables, and its public geography."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.errors import BadInput, suggest
from das.files.data_files import NOT_PRIVATE_PART
from das.files.dialects import column_key
from das.files.digests import digest
from das.files.folder import Folder
from das.files.marks import is_marked
from das.files.outputs import is_unfinished
from das.files.places import folder_at
from das.files.tables import COUNT, Table, find_table, table_files, table_names
from das.files.unreadable import reading
from das.model.arrays import Ints, as_arrow, consecutive_batches
from das.model.hierarchy import Hierarchy
from das.model.product import Product
from das.model.schema import Attribute
from das.store.geography import area_columns, geography_batches, place_columns

NOT_PRIVATE = f"units.parquet/{NOT_PRIVATE_PART}"  # says why; it is inside the table so that it travels with it
MADE_FROM_MARKED = "it was made from files that are marked as not private"


@dataclass(frozen=True)
class Source:
    """The tables of an input folder that a product reads."""

    geography: Table
    tables: dict[str, Table]  # persons, units or both

    @property
    def folder(self) -> Folder:
        """The folder that holds all the tables."""
        return self.geography.folder

    @property
    def names(self) -> list[str]:
        """What the tables are called in the folder."""
        return [table.name for table in (self.geography, *self.tables.values())]

    def listing(self) -> str:
        """Take a digest that changes when a file is added, removed or written again. It is confidential."""
        files = []
        for table in (self.geography, *self.tables.values()):
            for name in table.files:
                with reading(f"{self.folder.uri}/{name}"):
                    files.append((table.name, self.folder.stamp(name)))
        return digest(repr(files).encode())["sha256"]

    def geography_digest(self) -> str:
        """Take the digest of the geography's files, which may be published only if all their columns are."""
        return digest(repr([self.folder.digest(name) for name in self.geography.files]).encode())["sha256"]

    def blocks_digest(self, hierarchy: Hierarchy) -> str:
        """Take the digest of the geography's list of blocks, which follows from no other column and no order."""
        geoids = pa.concat_tables(geography_batches(hierarchy, self.geography, []))["GEOID"]
        return digest("\n".join(as_arrow(geoids).sort().to_pylist()).encode())["sha256"]

    def published_columns(self, hierarchy: Hierarchy, asked: Sequence[str] | None) -> list[str]:
        """List the geography's further columns that a release keeps: those asked for, or else all."""
        present = area_columns(hierarchy, self.geography)
        for name in asked or ():
            if name not in self.geography.columns:
                raise BadInput(f"geography.publish: the geography has no column {name}. {suggest(name, present)}")
        return [name for name in present if asked is None or name in asked]


@dataclass(frozen=True)
class Packing:
    """Which pack takes each tabulation area of the pack level."""

    areas: pa.Array
    packs: Ints
    sizes: Ints  # each pack's blocks

    def first_ordinal(self, pack: int) -> int:
        """Give the rank, among all blocks, of a pack's first."""
        return int(self.sizes[:pack].sum())


def value_columns(product: Product, name: str) -> list[str]:
    """List the columns of the table `name` that hold the product's attributes, or a unit's kind."""
    attributes: list[Attribute] = []
    if name == product.table:
        attributes += product.schema.attributes
    if product.units and name == "units":
        attributes.append(product.units.kinds)
    return list(dict.fromkeys(column_key(column) for attribute in attributes for column in attribute.columns))


def record_columns(product: Product, name: str, table: Table) -> list[str]:
    """List the columns of persons or units that are read: the place, the values and any count."""
    columns = [*place_columns(product.hierarchy, table), *value_columns(product, name)]
    if COUNT in table.columns:
        columns.append(COUNT)
    return list(dict.fromkeys(columns))


def is_counted(product: Product, name: str, columns: Sequence[str]) -> bool:
    """Say whether a column COUNT is there, and is not one that the product itself calls that."""
    own = [*map(column_key, product.hierarchy.columns), *value_columns(product, name)]
    return COUNT in columns and COUNT not in own


def why_not_private(uri: str, product: Product) -> list[str]:
    """Say why no release of this input can have a guarantee. Counting refuses a mark in any later file of a table."""
    folder = folder_at(uri)
    if folder.exists(NOT_PRIVATE):
        return [folder.read_twice(NOT_PRIVATE).decode()[:200]]
    for table in _record_tables(product):
        for name in table_names(table):
            with suppress(BadInput):  # counting will say what is wrong with the file
                files = table_files(folder, name)
                if files and is_marked(folder, files[0]):
                    return [MADE_FROM_MARKED]
    return []


def _record_tables(product: Product) -> list[str]:
    if product.units and product.table != "units":
        return [product.table, "units"]
    return [product.table]


def open_source(uri: str, product: Product) -> Source:
    """Find the tables of an input folder and check their columns. No row is read."""
    folder = folder_at(uri)
    if is_unfinished(folder):
        raise BadInput(f"{folder.uri} is from a command that did not finish. Repeat that `das import` or `das synth`.")
    return source_in(folder, product)


def source_in(folder: Folder, product: Product) -> Source:
    """Find the tables of a folder that is known to be complete, and check their columns."""
    hierarchy = product.hierarchy
    places = ["GEOID", *map(column_key, hierarchy.columns)]
    tables = {}
    for name in _record_tables(product):
        table = tables[name] = find_table(folder, name, places + value_columns(product, name))
        table.require(place_columns(hierarchy, table) + value_columns(product, name))
    geography = find_table(folder, "geography", places)
    if hierarchy.widths and not set(places) & set(geography.columns):
        geography.require(["GEOID"])
    geography.require(place_columns(hierarchy, geography))
    return Source(geography, tables)


def blocks_by_area(hierarchy: Hierarchy, geoids: pa.Array) -> Counter[str]:
    """Count these blocks in each area of the pack level."""
    counts = pc.value_counts(hierarchy.geocodes(geoids, hierarchy.pack_level))
    return Counter(dict(zip(counts.field("values").to_pylist(), counts.field("counts").to_pylist())))


def pack_areas(hierarchy: Hierarchy, blocks: Counter[str], blocks_per_pack: int) -> Packing:
    """Put consecutive areas in packs of about `blocks_per_pack` blocks."""
    # Free-text codes sort as their blocks do only with the separator that follows them.
    ending = "" if hierarchy.widths else "|"
    areas = sorted(blocks, key=lambda area: area + ending)
    sizes = np.array([blocks[area] for area in areas])
    packs = consecutive_batches(sizes, blocks_per_pack)
    return Packing(pa.array(areas), packs=packs, sizes=np.bincount(packs, weights=sizes).astype(np.int64))
