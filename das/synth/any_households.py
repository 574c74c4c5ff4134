"""Made-up records put into households, for a product that joins them or protects them whole."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from das.errors import BadInput
from das.model.arrays import as_arrow, distinct_rows, numbered
from das.model.product import Product

_CHANCE_OF_A_NEW_HOUSEHOLD = 0.4  # for each record, so that they have about 2.5 members
_KEYS_IN_A_PIECE = 10**9


def as_its_input_has_it(product: Product) -> Product:
    """Give the product whose microdata have the columns of this one's input, before any join."""
    households = product.households
    if households and (households.from_members or (households.table == "units" and product.units)):
        raise BadInput(
            f"das cannot make up the households of {product.name}, since it takes columns from their members or from "
            "its own units. Try it on a public input."
        )
    attributes = tuple(replace(attribute, is_written_as_labels=False) for attribute in product.schema.attributes)
    return replace(product, hierarchy=product.hierarchy.of_input, schema=replace(product.schema, attributes=attributes))


def in_households(product: Product, records: pa.Table, seed: int, piece: int) -> Iterator[tuple[str, pa.Table]]:
    """Give the table of records, and any of households. Those of one household agree on all that they take from it."""
    households, rng = product.households, np.random.default_rng([seed, 9, piece])
    assert households is not None
    columns = {name.upper(): as_arrow(records[name]) for name in records.column_names}
    of_home = [*map(str.upper, product.hierarchy.columns), *households.takes]
    _, alike = distinct_rows(np.column_stack([numbered(columns[name]) for name in of_home]))
    order = np.lexsort((rng.random(len(records)), alike))
    is_first = (np.diff(alike[order], prepend=-1) > 0) | (rng.random(len(records)) < _CHANCE_OF_A_NEW_HOUSEHOLD)
    keys = pa.array(piece * _KEYS_IN_A_PIECE + np.cumsum(is_first)).cast(pa.string())
    columns = {name: values.take(order) for name, values in columns.items()}
    columns |= {name: keys for name in households.key if name not in columns}
    columns |= {name: pa.repeat("", len(keys)) for name in households.rule_columns if name not in columns}
    rows = pa.table(columns)
    yield product.table, rows.drop_columns(list(households.takes))
    if households.table:
        yield households.table, rows.select(list(dict.fromkeys([*of_home, *households.key]))).filter(is_first)
