"""Which answers are measured when an earlier release fixes a partition of the cells.

That release is public. Where it has no record in a part, every cell of the part is impossible, and an answer whose
cells are all impossible could tell the estimate nothing. So it is left out, whatever the truth holds there.
"""

from functools import lru_cache

import numpy as np
from scipy import sparse

from das.model.arrays import Histograms, Ints
from das.model.product import Product
from das.model.schema import Attribute, Query, Schema


def given_schema(product: Product) -> Schema:
    """For storing counts on the partition as histograms."""
    return Schema(tuple(Attribute(a.name, (), ((),) * a.size, a.labels) for a in product.held.axes), ())


@lru_cache(maxsize=32)
def _reached(product: Product, query: Query) -> Histograms:
    """By part, then answer: whether they share a cell that is no structural zero."""
    cells = np.flatnonzero(product.possible_cells())
    pairs = product.answers(product.held)[cells], product.answers(query)[cells]
    return sparse.csr_array((np.ones(len(cells), bool), pairs), shape=(product.held.size, query.size))


def measured_answers(product: Product, query: Query, given: Histograms) -> tuple[Ints, Ints]:
    """The answers of all these geounits end to end, each geounit's in order; and where each geounit's begin."""
    found = (given > 0) @ _reached(product, query)
    found.sort_indices()
    return found.indices.astype(np.int32, copy=False), found.indptr


def answers_by_part(product: Product) -> Ints:
    """At most how many answers each part adds to a geounit that has records in it."""
    return np.sum([np.diff(_reached(product, query).indptr) for query in product.queries], axis=0)
