"""Coordinates in which every covariance of a histogram is a few small matrices.

Attributes that recodes, bounds or structural zeros touch are dense. The others are free: all their levels are
treated alike, so each splits into its mean and its contrasts. A pattern says which free attributes are in contrast,
and a covariance is one matrix over the dense cells for each pattern. For the redistricting product that is four
16 x 16 matrices in place of one of 2,016 x 2,016.

Histograms here are arrays by geounit, dense cell and free cell. Matrices are by geounit, pattern, row and column.
Patterns and subsets of the free attributes are both numbered with one bit for each attribute, the first highest.
"""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce

import numpy as np

from das.model.agreement import agreement_of
from das.model.arrays import Bools, Floats, Ints
from das.model.product import Product
from das.model.schema import Axis, Query

MAX_ENTRIES = 2**17  # in one geounit's covariance, or in its histogram


@dataclass(frozen=True)
class Basis:
    product: Product
    dense: tuple[int, ...]
    free: tuple[int, ...]  # attributes that are in neither tuple are summed out

    @cached_property
    def free_shape(self) -> tuple[int, ...]:
        return tuple(self.product.schema.shape[a] for a in self.free)

    @cached_property
    def dense_shape(self) -> tuple[int, ...]:
        return tuple(self.product.schema.shape[a] for a in self.dense)

    @property
    def shape(self) -> tuple[int, int]:
        return math.prod(self.dense_shape), math.prod(self.free_shape)

    @property
    def entries(self) -> int:
        return max(2 ** len(self.free) * self.shape[0] ** 2, 4 ** len(self.free), math.prod(self.shape))

    @property
    def obstacle(self) -> str | None:
        """Why GLS cannot work in this basis, if it cannot."""
        if not agreement_of(self.product).measures_all:
            return "each of its geounits measures only the answers that an earlier release leaves possible"
        if self.entries > MAX_ENTRIES:
            return f"it would hold {self.entries:,} numbers for each geounit, and the limit is {MAX_ENTRIES:,}"
        return None

    @cached_property
    def subsets(self) -> list[tuple[bool, ...]]:
        return list(itertools.product((False, True), repeat=len(self.free)))

    @cached_property
    def cells(self) -> Ints:
        """The product's cell at each dense and free cell, with summed-out attributes at their first level."""
        schema = self.product.schema
        rest = [a for a in range(len(schema.shape)) if a not in self.dense + self.free]
        cells = np.arange(schema.size).reshape(schema.shape).transpose(*self.dense, *self.free, *rest)
        return cells.reshape(*self.shape, -1)[:, :, 0]

    @cached_property
    def places(self) -> tuple[Ints, Ints]:
        """The dense cell and the free cell of each of the product's cells, when nothing is summed out."""
        return np.divmod(np.argsort(self.cells.ravel()), self.shape[1])

    @cached_property
    def margin_keys(self) -> Ints:
        """By subset and free cell: a number shared by the cells that agree on the subset's attributes."""
        cells = np.arange(self.shape[1]).reshape(self.free_shape)
        firsts = (cells[tuple(slice(None if kept else 1) for kept in subset)] for subset in self.subsets)
        return np.stack([np.broadcast_to(first, self.free_shape).ravel() for first in firsts])

    @cached_property
    def query_precisions(self) -> Floats:
        return np.array([self.precision(query) for query in self.product.queries])

    def precision(self, query: Query) -> Floats:
        """Q'Q as matrices, for unit variance in each answer before anything is summed out."""
        answer, split = self.dense_answers(query), self.free_subset(query)
        pooled = math.prod(size for size, kept in zip(self.free_shape, split) if not kept) / self.summed_out(query)
        seen = [pooled * all(kept or not bit for bit, kept in zip(pattern, split)) for pattern in self.subsets]
        return np.multiply.outer(seen, answer[:, None] == answer)

    def variance_weights(self, query: Query) -> Floats:
        """Times a covariance, entry by entry, these sum to the mean variance of the query's answers."""
        ranks = [math.prod(n - 1 for n, bit in zip(self.free_shape, pattern) if bit) for pattern in self.subsets]
        return self.precision(query) * np.array(ranks)[:, None, None] / query.size

    @cached_property
    def _pattern_to_subset(self) -> Floats:
        # A mean is J / n and the contrasts are I - J / n, where J sums the attribute out and I keeps it.
        return reduce(np.kron, (np.array([[1 / n, -1 / n], [0, 1]]) for n in self.free_shape), np.ones((1, 1)))

    def dense_answers(self, query: Query) -> Ints:
        """Each dense cell's answer in the dense part of a query."""
        part = Query(query.name, tuple(axis for axis in query.axes if axis.attribute in self.dense))
        return self.product.answers(part)[self.cells[:, 0]]

    def free_subset(self, query: Query) -> tuple[bool, ...]:
        return tuple(any(axis.attribute == a for axis in query.axes) for a in self.free)

    def summed_out(self, query: Query) -> int:
        """How many of a query's answers fall together here."""
        return math.prod(axis.size for axis in query.axes if axis.attribute not in self.dense + self.free)

    def open_cells(self, open_types: Bools) -> Bools:
        """The dense cells that can hold a record, for geounits that can hold these types."""
        cells = self.cells[:, 0]
        return open_types[:, self.product.answers(self.product.types)[cells]] & self.product.possible_cells()[cells]

    def by_subset(self, matrices: Floats) -> Floats:
        """The same operator as one matrix on each subset's margin."""
        flat = matrices.reshape(*matrices.shape[:2], matrices.shape[2] * matrices.shape[3])
        return (self._pattern_to_subset @ flat).reshape(matrices.shape)

    def apply(self, matrices: Floats, x: Floats) -> Floats:
        """Each geounit's operator times its histogram."""
        count, rows = len(matrices), matrices.shape[2]
        x, result = x.reshape(*x.shape[:2], *self.free_shape), np.zeros(())
        for subset, matrix in zip(self.subsets, self.by_subset(matrices).swapaxes(0, 1)):
            margin = x.sum(tuple(2 + f for f, kept in enumerate(subset) if not kept), keepdims=True)
            flat = margin.reshape(*margin.shape[:2], math.prod(margin.shape[2:]))
            result = result + (matrix @ flat).reshape(count, rows, *margin.shape[2:])
        return result.reshape(count, rows, self.shape[1])


@lru_cache(maxsize=8)
def basis_of(product: Product) -> Basis:
    return basis_for(product, product.schema.query("detailed").axes)


def basis_for(product: Product, wanted: Iterable[Axis]) -> Basis:
    """The smallest basis that can answer questions on these axes."""
    wanted = list(wanted)
    used = (*wanted, *(axis for query in product.queries for axis in query.axes))
    dense = {axis.attribute for axis in used if not axis.is_whole_attribute or axis.size == 1}
    dense |= {axis.attribute for axis in (*product.types.axes, *(axis for zero in product.zeros for axis, _ in zero))}
    return Basis(product, tuple(sorted(dense)), tuple(sorted({axis.attribute for axis in wanted} - dense)))
