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
    """A product's attributes, divided into dense and free ones, and the algebra of its histograms on that division."""

    product: Product
    dense: tuple[int, ...]
    free: tuple[int, ...]  # attributes that are in neither tuple are summed out

    @cached_property
    def free_shape(self) -> tuple[int, ...]:
        """The number of levels of each free attribute."""
        return tuple(self.product.schema.shape[a] for a in self.free)

    @cached_property
    def dense_shape(self) -> tuple[int, ...]:
        """The number of levels of each dense attribute."""
        return tuple(self.product.schema.shape[a] for a in self.dense)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of dense cells and of free cells."""
        return math.prod(self.dense_shape), math.prod(self.free_shape)

    @property
    def entries(self) -> int:
        """How many numbers the largest array holds for one geounit."""
        patterns = 2 ** len(self.free)
        covariance = patterns * self.shape[0] ** 2
        pattern_to_subset = patterns**2
        histogram = math.prod(self.shape)
        return max(covariance, pattern_to_subset, histogram)

    @property
    def obstacle(self) -> str | None:
        """Why GLS cannot work in this basis, if it cannot."""
        if agreement_of(self.product).repeats_counts:
            return "each of its geounits measures only the answers that an earlier release leaves possible"
        if self.entries > MAX_ENTRIES:
            size = f"it would hold {self.entries:,} numbers for each geounit, and the limit is {MAX_ENTRIES:,}"
            return f"{size}. {self._cause_of_size()}"
        return None

    def _cause_of_size(self) -> str:
        """Name the parts of the product that make this basis large."""
        product = self.product
        if math.prod(self.shape) == self.entries or not self.dense:
            return "The attributes have too many cells"
        causes = {
            "structural_zeros": {axis.attribute for zero in product.zeros for axis, _ in zero},
            "bounds_on": {axis.attribute for axis in product.types.axes},
            "the recodes in budget.queries": _recoded(axis for query in product.queries for axis in query.axes),
        }
        causes["the recodes asked for"] = set(self.dense).difference(*causes.values())
        names = [attribute.name for attribute in product.schema.attributes]
        ties = [f"{key} ({', '.join(names[a] for a in sorted(tied))})" for key, tied in causes.items() if tied]
        return f"That comes from the attributes that are tied together by {' and by '.join(ties)}"

    @cached_property
    def subsets(self) -> list[tuple[bool, ...]]:
        """Every subset of the free attributes, in order, as a flag for each. These are the patterns too."""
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
        """Numbers that the free cells share when they agree on a subset's attributes, by subset and then free cell."""
        cells = np.arange(self.shape[1]).reshape(self.free_shape)
        keys = []
        for subset in self.subsets:
            first_of_the_others = tuple(slice(None) if kept else slice(1) for kept in subset)
            keys.append(np.broadcast_to(cells[first_of_the_others], self.free_shape).ravel())
        return np.stack(keys)

    @cached_property
    def query_precisions(self) -> Floats:
        """The `precision` of each of the product's queries."""
        return np.array([self.precision(query) for query in self.product.queries])

    def precision(self, query: Query) -> Floats:
        """Give a query's Q'Q as a matrix for each pattern, for unit variance in each answer before any summing out."""
        answer, splits = self.dense_answers(query), self.free_subset(query)
        free_cells_in_answer = math.prod(size for size, split in zip(self.free_shape, splits) if not split)
        weight = free_cells_in_answer / self.summed_out(query)
        weights = np.zeros(len(self.subsets))
        for number, pattern in enumerate(self.subsets):
            if all(itertools.compress(splits, pattern)):  # a query sees a contrast only if it splits on the attribute
                weights[number] = weight
        return np.multiply.outer(weights, answer[:, None] == answer)

    def variance_weights(self, query: Query) -> Floats:
        """Give the weights on a covariance's entries with which they sum to the mean variance of a query's answers."""
        contrasts = [size - 1 for size in self.free_shape]
        ranks = [math.prod(itertools.compress(contrasts, pattern)) for pattern in self.subsets]
        return self.precision(query) * np.array(ranks)[:, None, None] / query.size

    @cached_property
    def _pattern_to_subset(self) -> Floats:
        # A mean is J / n and the contrasts are I - J / n, where J sums the attribute out and I keeps it.
        return reduce(np.kron, (np.array([[1 / n, -1 / n], [0, 1]]) for n in self.free_shape), np.ones((1, 1)))

    def dense_answers(self, query: Query) -> Ints:
        """Give the answer that each dense cell counts in, when the query keeps only its dense axes."""
        dense_query = Query(query.name, tuple(axis for axis in query.axes if axis.attribute in self.dense))
        return self.product.answers(dense_query)[self.cells[:, 0]]

    def free_subset(self, query: Query) -> tuple[bool, ...]:
        """Give the subset of the free attributes on which a query splits."""
        return tuple(any(axis.attribute == a for axis in query.axes) for a in self.free)

    def summed_out(self, query: Query) -> int:
        """Count how many of a query's answers fall together when attributes are summed out."""
        return math.prod(axis.size for axis in query.axes if axis.attribute not in self.dense + self.free)

    def open_cells(self, open_types: Bools) -> Bools:
        """Flag the dense cells that can hold a record, for geounits that can hold these types."""
        cells = self.cells[:, 0]
        return open_types[:, self.product.answers(self.product.types)[cells]] & self.product.possible_cells()[cells]

    def by_subset(self, matrices: Floats) -> Floats:
        """Rewrite operators that have a matrix for each pattern as one matrix on each subset's margin."""
        flat = matrices.reshape(*matrices.shape[:2], matrices.shape[2] * matrices.shape[3])
        return (self._pattern_to_subset @ flat).reshape(matrices.shape)

    def apply(self, matrices: Floats, x: Floats) -> Floats:
        """Multiply each geounit's histogram by its operator."""
        count, rows = len(matrices), matrices.shape[2]
        x = x.reshape(*x.shape[:2], *self.free_shape)
        result = np.zeros(())
        for subset, matrix in zip(self.subsets, self.by_subset(matrices).swapaxes(0, 1)):
            others = tuple(dimension for dimension, kept in enumerate(subset, start=2) if not kept)
            margin = x.sum(others, keepdims=True)
            flat = margin.reshape(*margin.shape[:2], math.prod(margin.shape[2:]))
            result = result + (matrix @ flat).reshape(count, rows, *margin.shape[2:])
        return result.reshape(count, rows, self.shape[1])


@lru_cache(maxsize=8)
def basis_of(product: Product) -> Basis:
    """Give the basis of a product's whole histogram, in which nothing is summed out."""
    return basis_for(product, product.schema.query("detailed").axes)


def basis_for(product: Product, wanted: Iterable[Axis]) -> Basis:
    """Give the smallest basis that can answer questions on these axes."""
    wanted = list(wanted)
    measured = [axis for query in product.queries for axis in query.axes]
    dense = _recoded(wanted + measured)
    dense |= {axis.attribute for axis in product.types.axes}
    dense |= {axis.attribute for zero in product.zeros for axis, _ in zero}
    free = {axis.attribute for axis in wanted} - dense
    return Basis(product, dense=tuple(sorted(dense)), free=tuple(sorted(free)))


def _recoded(axes: Iterable[Axis]) -> set[int]:
    """Find the attributes whose levels these axes do not treat alike, or that have no contrasts."""
    return {axis.attribute for axis in axes if not axis.is_whole_attribute or axis.size == 1}
