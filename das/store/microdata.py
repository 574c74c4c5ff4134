"""Block histograms as records, in the input's own columns and codes."""

import numpy as np
import pyarrow as pa

from das.model.arrays import Histograms, Ints, Texts, as_arrow, entry_rows, positions
from das.model.product import Product
from das.model.schema import Attribute
from das.store.files import Data, parquet_table


def microdata_table(product: Product, geoids: Texts, counts: Histograms, units: Ints) -> pa.Table:
    """One row for each record, by block and then cell. Units that the product does not count are copied through."""
    blocks, repeats = entry_rows(counts), counts.data
    columns: dict[str, tuple[list[str], Ints]] = {}
    for attribute, levels in zip(product.schema.attributes, np.unravel_index(counts.indices, product.schema.shape)):
        columns |= {name: (values, levels) for name, values in _output_codes(attribute).items()}
    if product.units and product.units.counted is not None:
        others = units * (np.arange(units.shape[1]) != product.units.counted)
        block, kind = np.nonzero(others)
        kinds = _output_codes(product.units.kinds)
        counted = {name: (values, np.full(len(blocks), product.units.counted)) for name, values in kinds.items()}
        blank = [product.units.not_applicable] * units.shape[1]
        columns = {
            name: (
                values + kinds.get(name, [code.zfill(len(values[0])) if code else code for code in blank]),
                np.concatenate([levels, len(values) + kind]),
            )
            for name, (values, levels) in (counted | columns).items()
        }
        blocks = np.concatenate([blocks, block])
        repeats = np.concatenate([repeats, others[block, kind]])
    order = np.argsort(blocks, kind="stable")
    places = {name: (values, blocks) for name, values in product.hierarchy.split(as_arrow(geoids)).items()}
    return pa.table(
        {
            name: _repeated(as_arrow(values), at[order], repeats[order])
            for name, (values, at) in (places | columns).items()
        }
    )


def holds_records(data: Data, records: pa.Table) -> bool:
    """Whether a Parquet file holds exactly these rows. Dictionary positions compare far faster than text."""
    found = parquet_table(data, read_dictionary=records.column_names)
    if found.column_names != records.column_names or len(found) != len(records):
        return False
    for theirs, ours in zip(found.columns, records.columns):
        expected, start = ours.combine_chunks(), 0
        for chunk in theirs.chunks:
            at = positions(chunk.dictionary, expected.dictionary).astype(np.int32)[chunk.indices.to_numpy()]
            if not np.array_equal(at, expected.indices.to_numpy()[start : start + len(chunk)]):
                return False
            start += len(chunk)
    return True


def _output_codes(attribute: Attribute) -> dict[str, list[str]]:
    codes = {name: [rows[0][i] for rows in attribute.codes] for i, name in enumerate(attribute.columns)}
    return {name: list(values) for name, values in attribute.also} | codes


def _repeated(values: pa.Array, at: Ints, repeats: Ints) -> pa.DictionaryArray:
    distinct = values.dictionary_encode()
    return pa.DictionaryArray.from_arrays(np.repeat(distinct.indices.to_numpy()[at], repeats), distinct.dictionary)
