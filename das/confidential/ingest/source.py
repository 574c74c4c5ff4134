"""The input folder: finding its tables, and its public geography."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.confidential.ingest.handed import Handed
from das.errors import BadInput, suggest
from das.files.data_files import NOT_PRIVATE_PART
from das.files.dialects import column_key
from das.files.digests import digest
from das.files.folder import Folder
from das.files.marks import is_marked
from das.files.outputs import is_unfinished
from das.files.places import file_at, folder_at, normal_uri
from das.files.tables import COUNT, Table, find_table, table_files, table_names
from das.files.unreadable import reading
from das.model.arrays import Ints, as_arrow, consecutive_batches
from das.model.hierarchy import Hierarchy
from das.model.plan import Plan
from das.model.product import Product
from das.store.geography import area_columns, geography_batches, place_columns

NOT_PRIVATE = f"units.parquet/{NOT_PRIVATE_PART}"  # says why; it is inside the table so that it travels with it
MADE_FROM_MARKED = "it was made from files that are marked as not private"
Input = str | Handed  # an input folder, or its tables one by one


@dataclass(frozen=True)
class Source:
    """The tables of an input that a product reads."""

    geography: Table
    tables: dict[str, Table]  # the records, the units or both

    @property
    def each(self) -> list[Table]:
        """All the tables."""
        return [self.geography, *self.tables.values()]

    def changed(self, change: Callable[[str, Table], Table]) -> "Source":
        """Put `change(name, table)` in place of each table."""
        geography = change("geography", self.geography)
        return Source(geography, {name: change(name, table) for name, table in self.tables.items()})

    def listing(self) -> str:
        """Take a digest that changes when a file is added, removed or written again. It is confidential."""
        files = []
        for table in self.each:
            for name in table.files:
                with reading(f"{table.folder.uri}/{name}"):
                    files.append((table.name, table.folder.stamp(name)))
        return digest(repr(files).encode())["sha256"]

    def geography_digest(self) -> str:
        """Take the digest of the geography's files, which may be published only if all their columns are."""
        return digest(repr([self.geography.folder.digest(name) for name in self.geography.files]).encode())["sha256"]

    def blocks_digest(self, hierarchy: Hierarchy) -> str:
        """Take the digest of the geography's list of blocks, which follows from no other column and no order."""
        return blocks_digest(geography_batches(hierarchy, self.geography, []))

    def published_columns(self, product: Product, asked: Sequence[str] | None) -> list[str]:
        """List the geography's further columns that a release keeps: those asked for, or else all that it can use."""
        present = area_columns(product.hierarchy, self.geography)
        if product.groups:
            used = [name for name in present if name in product.groups.area_columns]
            if asked is None:
                return used
            if hidden := [name for name in used if name not in asked]:
                raise BadInput(
                    f"{product.name} is published for the areas of {hidden[0]}. Add that to geography.publish."
                )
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
    """List the columns of the table `name` that hold the product's attributes, a unit's kind, or a household's key."""
    columns: list[str] = []
    households = product.households
    if households and name == product.table:
        columns += [*households.own_columns(product.schema), *households.key]
    elif households and name == households.table:
        columns += [*households.takes, *households.key]
    elif name == product.table:
        columns += [column for attribute in product.schema.attributes for column in attribute.columns]
    if product.groups and name == product.table:
        columns += [*product.groups.columns, *(column for each in product.groups.left_out for column in each.columns)]
    if product.units and name == "units":
        columns += product.units.kinds.columns
    return list(dict.fromkeys(map(column_key, columns)))


def record_columns(product: Product, name: str, table: Table) -> list[str]:
    """List the columns of a confidential table that are read: the place, the values and any count."""
    columns = [*_needed_places(product, name, table), *value_columns(product, name)]
    if COUNT in table.columns:
        columns.append(COUNT)
    return list(dict.fromkeys(columns))


def _needed_places(product: Product, name: str, table: Table) -> list[str]:
    """List a table's columns of place. One that is only joined to need not have them."""
    places = place_columns(product.hierarchy, table)
    if name in counted_tables(product) or set(places) <= set(table.columns):
        return places
    return []


def is_counted(product: Product, name: str, columns: Sequence[str]) -> bool:
    """Say whether a column COUNT is there, and is not one that the product itself calls that."""
    own = [*map(column_key, product.hierarchy.of_input.columns), *value_columns(product, name)]
    return COUNT in columns and COUNT not in own


def blocks_digest(geography: Iterable[pa.Table]) -> str:
    """Take the digest of the GEOIDs in some rows, whatever their order, and however many rows each has."""
    geoids = as_arrow(pa.concat_tables(geography)["GEOID"]).unique()
    return digest("\n".join(geoids.sort().to_pylist()).encode())["sha256"]


def places_of(given: Input) -> list[str]:
    """List the folders and files that an input is read from."""
    return list(given.paths.values()) if isinstance(given, Handed) else [normal_uri(given)]


def why_not_private(given: Input, product: Product) -> list[str]:
    """Say why no release of this input can have a guarantee. Counting refuses a mark in any later file of a table."""
    names = _record_tables(product)
    if isinstance(given, Handed):
        if any(map(given.is_marked, names)):
            return [MADE_FROM_MARKED]
        tables = [uri for name in names for uri in given.files_of(name)]
        notes = [f"{uri}/{NOT_PRIVATE_PART}" for uri in tables]
    else:
        folder = folder_at(given)
        tables = [f"{folder.uri}/{file}" for name in names for file in table_names(name)]
        notes = [f"{folder.uri}/{NOT_PRIVATE}"]
    for uri in notes:
        with suppress(BadInput):  # the table is one file
            folder, name = file_at(uri)
            if folder.exists(name):
                return [folder.read_twice(name).decode()[:200]]
    return [MADE_FROM_MARKED] if any(map(_begins_with_mark, tables)) else []


def _begins_with_mark(table: str) -> bool:
    with suppress(BadInput):  # counting will say what is wrong with the file
        folder, name = file_at(table)
        files = table_files(folder, name)
        return bool(files) and is_marked(folder, files[0])
    return False


def check_unmarked(plan: Plan, table: Table) -> None:
    """Refuse a piece of a table that is marked as not private, if the plan did not find that mark."""
    for file in table.files:
        if plan.private and is_marked(table.folder, file):
            raise BadInput(
                f"{table.folder.uri}/{file} is marked as not private, and its table's first file is not. Remove it."
            )


def counted_tables(product: Product) -> list[str]:
    """Name the tables whose rows are counted in each block: the records, and any units."""
    if product.units and product.table != "units":
        return [product.table, "units"]
    return [product.table]


def _record_tables(product: Product) -> list[str]:
    names = counted_tables(product)
    if product.households and product.households.table not in (None, *names):
        names.append(str(product.households.table))
    return names


def open_source(given: Input, product: Product) -> Source:
    """Find the tables of an input and check their columns. No row is read."""
    if isinstance(given, Handed):
        for name in given.tables.keys() - {"persons", "units", "geography", *_record_tables(product)}:
            known = [*_record_tables(product), "geography"]
            raise BadInput(f"{name} is no argument, and no table of {product.name}. {suggest(name, known)}")
        folders = [file_at(path)[0] for path in given.paths.values()]
        opener = given.open
    else:
        folders = [folder_at(given)]
        opener = partial(_find_table, folders[0], product)
    for folder in filter(is_unfinished, folders):
        raise BadInput(f"{folder.uri} is from a command that did not finish. Repeat that `das import` or `das synth`.")
    return source_from(opener, product)


def _find_table(folder: Folder, product: Product, name: str, expected: Sequence[str]) -> Table:
    remedy = ""
    if name == product.table:
        remedy = "If the records are in a table of another name, give that as records.table in the product."
    return find_table(folder, name, expected, remedy=remedy)


def source_from(opener: Callable[[str, Sequence[str]], Table], product: Product) -> Source:
    """Open each table by `opener(name, expected columns)`, and check that it has those that it needs."""
    hierarchy = product.hierarchy
    places = ["GEOID", *map(column_key, hierarchy.of_input.columns)]
    tables = {}
    for name in _record_tables(product):
        table = tables[name] = opener(name, places + value_columns(product, name))
        _require(table, _needed_places(product, name, table), key="geography.columns")
        _require(table, value_columns(product, name), key=_sections_naming(product, name))
    geography = opener("geography", places)
    if hierarchy.widths and not set(places) & set(geography.columns):
        geography.require(["GEOID"])
    _require(geography, place_columns(hierarchy, geography), key="geography.columns")
    return Source(geography, tables)


def _sections_naming(product: Product, name: str) -> str:
    """Say where a product names the `value_columns` of a table."""
    sections = []
    if name == product.table:
        sections.append("attributes")
    elif product.units and name == "units":
        sections.append("units")
    if product.households and name in (product.table, product.households.table):
        sections.append("households")
    if product.groups:
        sections.append("groups")
    return " and ".join(sections)


def _require(table: Table, columns: list[str], *, key: str) -> None:
    """Refuse a table that lacks one of the columns that the product names under `key`."""
    try:
        table.require(columns)
    except BadInput as error:
        raise BadInput(f"{error} The product names them under {key}.") from None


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
