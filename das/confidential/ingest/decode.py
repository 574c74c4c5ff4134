"""A batch of rows as counts by block and cell. Arrow counts equal rows first, so each distinct value is read once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.confidential.ingest.diagnostics import MAX_ROWS, Faults
from das.confidential.ingest.source import Packing, is_counted
from das.files.dialects import column_key
from das.files.tables import COUNT, MAX_COUNT
from das.model.arrays import Ints, positions, run_starts
from das.model.codes import allowed_codes, level_reader, read_geoids, tidy
from das.model.product import Product
from das.model.schema import Attribute, canonical

_reader = lru_cache(maxsize=64)(level_reader)


@dataclass(frozen=True)
class Tally:
    """Confidential counts. A cell is -1 for a row that is not a record, and a kind for one that is not a unit."""

    geoids: pa.Array
    places: Ints  # each row's entry of `geoids`
    cells: Ints
    kinds: Ints
    counts: Ints


def decode(
    product: Product, name: str, places: list[str], packing: Packing, batch: pa.RecordBatch
) -> tuple[Iterator[tuple[int, Tally]], Faults]:
    """The good rows by pack, and what is wrong with the others. The batch's columns are dictionary arrays."""
    hierarchy = product.hierarchy
    example, same = _distinct(batch)
    batch, repeats = batch.take(example), np.bincount(same)
    place_example, place = _distinct(batch.select(places))
    geoids, place_faults = read_geoids(hierarchy, _texts(batch.select(places).take(place_example)))
    area = positions(hierarchy.geocodes(geoids, hierarchy.pack_level), packing.areas)
    place_faults = pc.coalesce(place_faults, pc.if_else(area < 0, not_in_geography(product), None))
    row_example, row = _distinct(batch.drop_columns(places))
    cells, kinds, counts, row_faults = _read_values(product, name, batch.drop_columns(places).take(row_example))

    faults: Faults = {}
    good = np.arange(len(batch))
    if place_faults.null_count < len(place_faults) or row_faults.null_count < len(row_faults):
        found = pc.coalesce(place_faults.take(place), row_faults.take(row))
        good = np.flatnonzero(found.is_null())
        for fault in found.drop_null().unique().to_pylist():
            rows = batch.filter(pc.equal(found, fault))[:MAX_ROWS].to_pylist()
            faults[f"{name}: {fault}"] = [" ".join(values.values()) for values in rows]

    def by_pack() -> Iterator[tuple[int, Tally]]:
        packs = packing.packs[area][place]
        order = good[np.argsort(packs[good], kind="stable")]
        for rows in np.split(order, run_starts(packs[order]))[1:]:
            used, inverse = np.unique(place[rows], return_inverse=True)
            at, cell, kind = (values.astype(np.int32) for values in (inverse, cells[row[rows]], kinds[row[rows]]))
            yield int(packs[rows[0]]), Tally(geoids.take(used), at, cell, kind, counts[row[rows]] * repeats[rows])

    return by_pack(), faults


def decode_records(product: Product, places: list[str], batch: pa.RecordBatch) -> tuple[pa.Array, Ints, Ints]:
    """Each row's GEOID, cell and count, for a table that has already passed its checks."""
    example, place = _distinct(batch.select(places))
    geoids = read_geoids(product.hierarchy, _texts(batch.select(places).take(example)))[0]
    cells, _, counts, _ = _read_values(product, product.table, batch)
    return pa.DictionaryArray.from_arrays(place, geoids), cells, counts


def not_in_geography(product: Product) -> str:
    block = product.hierarchy.levels[-1]
    return f"a row is in a {block} that the geography does not list. Add the {block} there, or correct the row."


def _distinct(batch: pa.RecordBatch) -> tuple[Ints, Ints]:
    """One of each set of equal rows, and each row's set."""
    keys, bound = np.zeros(len(batch), np.int64), 1
    for column in batch.columns:
        if bound * len(column.dictionary) >= 2**62:
            keys = pa.array(keys).dictionary_encode().indices.to_numpy().astype(np.int64)
            bound = len(batch)
        keys *= len(column.dictionary)
        keys += column.indices.to_numpy()
        bound *= len(column.dictionary)
    coded = pa.array(keys).dictionary_encode()
    same, example = coded.indices.to_numpy(), np.empty(len(coded.dictionary), np.int64)
    example[same] = np.arange(len(batch))
    return example, same


def _texts(batch: pa.RecordBatch) -> dict[str, pa.Array]:
    return {name: batch[name].dictionary_decode() for name in batch.column_names}


def _read_values(product: Product, name: str, batch: pa.RecordBatch) -> tuple[Ints, Ints, Ints, pa.Array]:
    rows = len(batch)
    faults = np.full(rows, None, object)
    cells, kinds, counts = np.full(rows, -1), np.full(rows, -1), np.ones(rows, np.int64)
    is_record = np.full(rows, name == product.table)
    if product.units and name == "units":
        kinds = _levels(product.units.kinds, batch)
        faults[kinds < 0] = _unknown_code(product.units.kinds)
        is_record &= kinds == product.units.counted
    if name == product.table:
        cells[:] = 0
        for attribute in product.schema.attributes:
            levels = _levels(attribute, batch)
            faults[is_record & (levels < 0)] = _unknown_code(attribute)
            cells = cells * attribute.size + np.maximum(levels, 0)
        cells[~is_record] = -1
    if is_counted(product, name, batch.column_names):
        texts = map(canonical, tidy(batch[COUNT].dictionary).to_pylist())
        known = [
            int(text) if text.isascii() and text.isdigit() and len(text) <= len(str(MAX_COUNT)) else -1
            for text in texts
        ]
        counts = np.array(known, np.int64)[batch[COUNT].indices.to_numpy()]
        faults[counts < 0] = f"{COUNT} is not a whole number from 0 to {MAX_COUNT}. Correct those rows."
    return cells, kinds, counts, pa.array(faults, pa.string())


def _levels(attribute: Attribute, batch: pa.RecordBatch) -> Ints:
    batch = batch.select([column_key(name) for name in attribute.columns])
    example, same = _distinct(batch)
    rows = zip(*(tidy(values).to_pylist() for values in _texts(batch.take(example)).values()))
    return np.array(list(map(_reader(attribute), rows)), np.int64)[same]


def _unknown_code(attribute: Attribute) -> str:
    return (
        f"{'/'.join(attribute.columns)} is blank or holds an unknown code. "
        f"Correct those rows: each must be {allowed_codes(attribute)}."
    )
