"""Which answers are surely zero in a geounit, because the structural zeros and its units leave them no cell.

An answer's support is the set of types that it has a possible cell in. A query has few distinct supports, however
many answers it has, so a geounit's units are compared with those. An earlier release has no say here: its counts hold
noise, so a record may lie where it has none.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from das.model.arrays import Bools, Ints, distinct_rows
from das.model.bounds import block_bounds
from das.model.product import Product
from das.model.schema import Query
from das.model.tree import Geounits


@dataclass(frozen=True)
class Supports:
    """The distinct supports of a query's answers."""

    of_answer: Ints  # each answer's support
    types: Bools  # by support, then type

    def open_in(self, open_types: Bools) -> Bools:
        """Flag the supports whose answers can be above zero, by geounit and then support."""
        return open_types @ self.types.T


@lru_cache(maxsize=64)
def supports_of(product: Product, query: Query) -> Supports:
    """Find the supports of a query's answers."""
    cells = np.flatnonzero(product.possible_cells())
    answers = product.answers(query)[cells]
    if not (product.units and product.units.holds):  # every type is then open wherever any is
        is_possible = np.bincount(answers, minlength=query.size) > 0
        return Supports(is_possible.astype(np.int64), types=np.repeat([[False], [True]], product.types.size, axis=1))
    has_type = np.zeros((query.size, product.types.size), bool)
    has_type[answers, product.answers(product.types)[cells]] = True
    first, of_answer = distinct_rows(np.packbits(has_type, axis=1))
    return Supports(of_answer, types=has_type[first])


def open_types_of(product: Product, blocks: Geounits, units: Ints) -> Bools:
    """Flag the types that each block can truly hold, going by its units and any exact total."""
    return (block_bounds(product, units).upper > 0) & (blocks.totals != 0)[:, None]
