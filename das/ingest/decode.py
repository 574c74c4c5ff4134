"""Rows that Spark has counted by their raw text, turned into blocks and cells."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.ingest.source import COUNT, Packing
from das.model.arrays import Ints, as_arrow, positions
from das.model.codes import allowed_codes, level_reader, read_geoids, tidy
from das.model.product import Product
from das.model.schema import Attribute, canonical
from das.store.tables import column_key

JOINER = "\x1f"  # between the values of a row, so that Spark groups by two strings whatever the product
NO_PACK = -1
DECODED = "pack int, geoid string, cell int, kind int, count long, fault string"
_reader = lru_cache(maxsize=64)(level_reader)


def decode(
    product: Product,
    name: str,
    places: list[str],
    values: list[str],
    packing: Packing,
    batches: Iterator[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    """Rows of `DECODED`. `cell` is -1 for a row that is not a record, and `kind` for one that is not a unit.

    A faulty row goes to no pack. Its `fault` holds no data, and its `geoid` is its raw text.
    """
    hierarchy, areas = product.hierarchy, as_arrow(packing.areas)
    for batch in batches:
        place, row = (as_arrow(batch[column]).dictionary_encode() for column in ("place", "row"))
        geoids, place_faults = read_geoids(hierarchy, _split(place.dictionary, places))
        area = positions(hierarchy.geocodes(geoids, hierarchy.pack_level), areas)
        place_faults = pc.coalesce(place_faults, pc.if_else(area < 0, not_in_geography(product), None))
        cells, kinds, counts, row_faults = _read_values(product, name, _split(row.dictionary, values))
        at_place, at_row = place.indices.to_numpy(), row.indices.to_numpy()
        faults, geoids = pc.coalesce(place_faults.take(at_place), row_faults.take(at_row)), geoids.take(at_place)
        packs = packing.packs[area][at_place]
        if faults.null_count < len(faults):
            packs = np.where(faults.is_valid().to_numpy(zero_copy_only=False), NO_PACK, packs)
            raw = pc.binary_join_element_wise(as_arrow(batch["place"]), as_arrow(batch["row"]), JOINER)
            geoids = pc.if_else(faults.is_valid(), pc.replace_substring(raw, JOINER, " "), geoids)
            faults = pc.binary_join_element_wise(name, faults, ": ")
        yield pa.record_batch(
            [
                pa.array(packs, pa.int32()),
                geoids,
                pa.array(cells[at_row], pa.int32()),
                pa.array(kinds[at_row], pa.int32()),
                counts[at_row] * batch["count"].to_numpy(),
                faults,
            ],
            ["pack", "geoid", "cell", "kind", "count", "fault"],
        )


def not_in_geography(product: Product) -> str:
    block = product.hierarchy.levels[-1]
    return f"a row is in a {block} that the geography does not list. Add the {block} there, or correct the row."


def _split(joined: pa.Array, columns: list[str]) -> dict[str, pa.Array]:
    parts = pc.split_pattern(joined, JOINER, max_splits=len(columns) - 1)
    return {name: pc.list_element(parts, i) for i, name in enumerate(columns)}


def _read_values(product: Product, name: str, columns: dict[str, pa.Array]) -> tuple[Ints, Ints, Ints, pa.Array]:
    rows = len(next(iter(columns.values())))
    faults = np.full(rows, None, object)
    cells, kinds, counts = np.full(rows, -1), np.full(rows, -1), np.ones(rows, np.int64)
    is_record = np.full(rows, name == product.table)
    if product.units and name == "units":
        kinds = _levels(product.units.kinds, columns)
        faults[kinds < 0] = _unknown_code(product.units.kinds)
        is_record &= kinds == product.units.counted
    if name == product.table:
        cells[:] = 0
        for attribute in product.schema.attributes:
            levels = _levels(attribute, columns)
            faults[is_record & (levels < 0)] = _unknown_code(attribute)
            cells = cells * attribute.size + np.maximum(levels, 0)
        cells[~is_record] = -1
    if COUNT in columns:
        texts = map(canonical, tidy(columns[COUNT]).to_pylist())
        counts = np.array([int(text) if text.isascii() and text.isdigit() and len(text) < 10 else -1 for text in texts])
        faults[counts < 0] = f"{COUNT} is not a whole number from 0 to 999999999. Correct those rows."
    return cells, kinds, counts.astype(np.int64), pa.array(faults, pa.string())


def _levels(attribute: Attribute, columns: dict[str, pa.Array]) -> Ints:
    texts = [columns[column_key(name)] for name in attribute.columns]
    distinct = pc.binary_join_element_wise(*texts, JOINER).dictionary_encode()
    rows = zip(*(tidy(values).to_pylist() for values in _split(distinct.dictionary, list(attribute.columns)).values()))
    return np.array(list(map(_reader(attribute), rows)), np.int64)[distinct.indices.to_numpy()]


def _unknown_code(attribute: Attribute) -> str:
    return (
        f"{'/'.join(attribute.columns)} is blank or holds an unknown code. "
        f"Correct those rows: each must be {allowed_codes(attribute)}."
    )
