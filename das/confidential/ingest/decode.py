"""A batch of rows as counts by block and cell. Arrow counts equal rows first, so each distinct value is read once."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.confidential.ingest.diagnostics import Faults, rows_by_fault
from das.confidential.ingest.source import Packing, is_counted
from das.files.dialects import column_key
from das.files.tables import COUNT, MAX_COUNT, Table
from das.model.arrays import Ints, Texts, positions, run_starts
from das.model.codes import allowed_codes, levels_of, read_places, tidy
from das.model.groups.grouping import NO_CODE, Grouping
from das.model.numbers import AMBIGUOUS
from das.model.product import Product
from das.model.schema import Attribute, canonical
from das.model.words import a
from das.store.geography import place_columns


@dataclass(frozen=True)
class Tally:
    """Confidential counts of rows. A cell is -1 for a row that is no record, and a kind for one that is no unit."""

    geoids: pa.Array
    places: Ints  # each row's entry of `geoids`
    cells: Ints
    kinds: Ints
    counts: Ints
    codes: Ints | None = None  # in a product of groups: see `Grouping.members`


@dataclass(frozen=True)
class _Values:
    """What each of some rows says, apart from its place."""

    cells: Ints
    kinds: Ints
    counts: Ints
    codes: Ints | None
    faults: pa.Array  # null for a good row


def decode(
    product: Product, name: str, table: Table, packing: Packing, batch: pa.RecordBatch
) -> tuple[Iterator[tuple[int, Tally]], Faults]:
    """Tally the good rows by pack, and say what is wrong with the others. The columns are dictionary arrays."""
    places = place_columns(product.hierarchy, table)
    example, same = _distinct(batch)
    batch = batch.take(example)
    repeats = np.bincount(same)

    geoids, area, place_faults, place = _read_places(product, packing, batch.select(places))
    value_example, value = _distinct(batch.drop_columns(places))
    values = _read_values(product, name, batch.drop_columns(places).take(value_example), table.delimiter)

    faults: Faults = {}
    good = np.arange(len(batch))
    if place_faults.null_count < len(place_faults) or values.faults.null_count < len(values.faults):
        found = pc.coalesce(place_faults.take(place), values.faults.take(value))
        good = np.flatnonzero(found.is_null())
        faults = rows_by_fault(name, batch, found)

    def by_pack() -> Iterator[tuple[int, Tally]]:
        for pack, own in rows_by_key(packing.packs[area][place[good]]):
            rows = good[own]
            used, inverse = np.unique(place[rows], return_inverse=True)
            tally = Tally(
                geoids.take(used),
                places=inverse.astype(np.int32),
                cells=values.cells[value[rows]].astype(np.int32),
                kinds=values.kinds[value[rows]].astype(np.int32),
                counts=values.counts[value[rows]] * repeats[rows],
                codes=None if values.codes is None else values.codes[value[rows]],
            )
            yield pack, tally

    return by_pack(), faults


def rows_by_key(keys: Ints) -> Iterator[tuple[int, Ints]]:
    """Give each distinct key, in order, with the positions at which it is."""
    order = np.argsort(keys, kind="stable")
    for rows in np.split(order, run_starts(keys[order]))[1:]:
        yield int(keys[rows[0]]), rows


def decode_records(product: Product, table: Table, batch: pa.RecordBatch) -> tuple[pa.Array, Ints, Ints]:
    """Read each row's GEOID, cell and count, from a table that has already passed its checks."""
    places = place_columns(product.hierarchy, table)
    example, place = _distinct(batch.select(places))
    geoids, _ = read_places(product.hierarchy, _texts(batch.select(places).take(example)))
    values = _read_values(product, product.table, batch, table.delimiter)
    return pa.DictionaryArray.from_arrays(place, geoids), values.cells, values.counts


def places_in(product: Product, packing: Packing, places: pa.RecordBatch) -> tuple[pa.Array, pa.Array]:
    """Read each row's GEOID from its columns of place. Also gives each row's fault, or null."""
    geoids, _, faults, place = _read_places(product, packing, places)
    return geoids.take(place), faults.take(place)


def _read_places(product: Product, packing: Packing, places: pa.RecordBatch) -> tuple[pa.Array, Ints, pa.Array, Ints]:
    """Read the distinct places of some rows: their GEOIDs, areas in `packing` and faults. Then gives each row's."""
    hierarchy = product.hierarchy
    example, place = _distinct(places)
    geoids, faults = read_places(hierarchy, _texts(places.take(example)))
    area = positions(hierarchy.geocodes(geoids, hierarchy.pack_level), packing.areas)
    return geoids, area, pc.coalesce(faults, pc.if_else(area < 0, not_in_geography(product), None)), place


def not_in_geography(product: Product) -> str:
    """Word the fault of a row whose block the geography lacks."""
    block = product.hierarchy.levels[-1]
    return f"a row is in {a(block)} that the geography does not list. Add the {block} there, or correct the row."


def _distinct(batch: pa.RecordBatch) -> tuple[Ints, Ints]:
    """Find one example of each set of equal rows, and each row's set."""
    keys = np.zeros(len(batch), np.int64)
    bound = 1  # above every key
    for column in batch.columns:
        if bound * len(column.dictionary) >= 2**62:  # number the keys afresh before they overflow
            keys = pa.array(keys).dictionary_encode().indices.to_numpy().astype(np.int64)
            bound = len(batch)
        keys *= len(column.dictionary)
        keys += column.indices.to_numpy()
        bound *= len(column.dictionary)
    coded = pa.array(keys).dictionary_encode()
    same = coded.indices.to_numpy()
    example = np.empty(len(coded.dictionary), np.int64)
    example[same] = np.arange(len(batch))
    return example, same


def _texts(batch: pa.RecordBatch) -> dict[str, pa.Array]:
    return {name: batch[name].dictionary_decode() for name in batch.column_names}


def _read_values(product: Product, name: str, batch: pa.RecordBatch, delimiter: str | None) -> _Values:
    rows, delimiters = len(batch), dict.fromkeys(batch.column_names, delimiter)
    faults = np.full(rows, None, object)
    cells = np.full(rows, -1)
    kinds = np.full(rows, -1)
    is_record = np.full(rows, name == product.table)
    if product.units and name == "units":
        kinds = levels_in(product.units.kinds, batch, delimiters)
        faults[kinds < 0] = _unknown_code(product.units.kinds, key="units")
        is_record &= kinds == product.units.counted
    for left_out in product.groups.left_out if product.groups else ():
        is_record &= levels_in(left_out, batch, delimiters) < 0
    if name == product.table:
        found, cell_faults = read_cells(product, batch, delimiters)
        cells[is_record], faults[is_record] = found[is_record], cell_faults[is_record]
    codes = None
    if product.groups:
        codes, code_faults = _read_codes(product.groups, batch, delimiters)
        is_faulty = is_record & code_faults.astype(bool)
        faults[is_faulty] = code_faults[is_faulty]
    counts, count_faults = counts_in(product, name, batch)
    faults[counts < 0] = count_faults[counts < 0]
    return _Values(cells=cells, kinds=kinds, counts=counts, codes=codes, faults=pa.array(faults, pa.string()))


def read_cells(product: Product, batch: pa.RecordBatch, delimiters: Mapping[str, str | None]) -> tuple[Ints, Texts]:
    """Read each row's cell, and its fault or None. `delimiters` has that of the table that each column is from."""
    cells, faults = np.zeros(len(batch), np.int64), np.full(len(batch), None, object)
    for attribute in product.schema.attributes:
        levels = levels_in(attribute, batch, delimiters)
        faults[levels < 0] = _unknown_code(attribute, key=f"attributes.{attribute.name}")
        faults[levels == AMBIGUOUS] = _ambiguous_number(attribute)
        cells = cells * attribute.size + np.maximum(levels, 0)
    return cells, faults


def _read_codes(grouping: Grouping, batch: pa.RecordBatch, delimiters: Mapping[str, str | None]) -> tuple[Ints, Texts]:
    """Read each row's codes of every trait, and its fault or None."""
    listed = ("", *grouping.codes)  # a blank is the first level, which leaves `NO_CODE` when 1 is taken from it
    codes, faults = [], np.full(len(batch), None, object)
    for trait in grouping.traits:
        columns = [
            Attribute(trait.name, (name,), tuple(((code,),) for code in listed), listed) for name in trait.columns
        ]
        levels = np.column_stack([levels_in(column, batch, delimiters).astype(np.int16) for column in columns])
        named = " to ".join(dict.fromkeys([trait.columns[0], trait.columns[-1]]))
        if not grouping.may_lack_codes:
            faults[(levels == 0).all(axis=1)] = (
                f"a row has no code of {trait.name}, in {named}. Give each at least one."
            )
        faults[(levels < 0).any(axis=1)] = (
            f"{named} holds a code that the lists of groups do not have. Correct those rows, or give the lists that "
            "the records were coded by."
        )
        codes.append(np.maximum(levels, 0) + np.int16(NO_CODE))
    return np.hstack(codes), faults


def counts_in(product: Product, name: str, batch: pa.RecordBatch) -> tuple[Ints, Texts]:
    """Read how many rows each row stands for, or -1. Also gives its fault or None."""
    counts, faults = np.ones(len(batch), np.int64), np.full(len(batch), None, object)
    if is_counted(product, name, batch.column_names):
        known = [_count(canonical(text)) for text in tidy(batch[COUNT].dictionary).to_pylist()]
        counts = np.array(known, np.int64)[batch[COUNT].indices.to_numpy()]
        faults[counts < 0] = f"{COUNT} is not a whole number from 0 to {MAX_COUNT}. Correct those rows."
    return counts, faults


def _count(text: str) -> int:
    """Read a COUNT, or give -1."""
    if text.isascii() and text.isdigit() and len(text) <= len(str(MAX_COUNT)):
        return int(text)
    return -1


def levels_in(attribute: Attribute, batch: pa.RecordBatch, delimiters: Mapping[str, str | None]) -> Ints:
    """Read each row's level of an attribute. It is negative where there is none."""
    batch = batch.select([column_key(name) for name in attribute.columns])
    example, same = _distinct(batch)
    rows = list(zip(*(tidy(values).to_pylist() for values in _texts(batch.take(example)).values())))
    return np.array(levels_of(attribute, rows, delimiter=delimiters.get(batch.column_names[0])), np.int64)[same]


def _unknown_code(attribute: Attribute, *, key: str) -> str:
    """Word the fault of a value that the product does not list under `key`."""
    may_be_blank = any("" in row for rows in attribute.codes for row in rows)
    fault = "holds an unknown code" if may_be_blank else "is blank or holds an unknown code"
    return (
        f"{'/'.join(attribute.columns)} {fault}. Correct those rows: each must be {allowed_codes(attribute)}. "
        f"Or change {key} in the product."
    )


def _ambiguous_number(attribute: Attribute) -> str:
    return (
        f"{attribute.columns[0]} has numbers like 1,500 or 1.500, whose mark may be for decimals or for thousands. "
        "Save the column with no marks for thousands, and with a decimal point if the file has commas between its "
        "columns, or a decimal comma if it has semicolons."
    )
