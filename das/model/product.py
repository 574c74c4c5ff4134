"""A product: everything that says what is counted, measured and held exact."""

from dataclasses import dataclass

import numpy as np

from das.model.arrays import Bools, Ints
from das.model.budget import Budget
from das.model.hierarchy import Hierarchy
from das.model.schema import Attribute, Query, Schema, Selection, answer_of_cell


@dataclass(frozen=True)
class Units:
    """The kinds of unit (housing unit, prison, ...) whose numbers in each block are invariants."""

    kinds: Attribute
    holds: tuple[int, ...]  # the type of record that each kind holds; empty when units bound nothing
    least: tuple[int, ...]  # records per unit
    most: tuple[int, ...]
    counted: int | None  # when the records are themselves units: their kind. Other kinds are copied through.


@dataclass(frozen=True)
class Occupancy:
    """Agreement with an earlier release: a block has occupied units if it has residents, and no more than those."""

    product: str
    residents: tuple[tuple[str, tuple[str, ...]], ...]  # a selection of the earlier product's cells
    occupied: int  # a type of this product


@dataclass(frozen=True)
class Product:
    name: str
    title: str
    table: str  # the input table whose rows are protected
    schema: Schema
    hierarchy: Hierarchy
    queries: tuple[Query, ...]
    budget: Budget
    units: Units | None
    types: Query  # the one partition of the cells that bounds apply to
    zeros: tuple[Selection, ...]
    exact_level: int  # totals are invariants at this level and above; -1 for none
    totals_first: tuple[int, ...]  # the levels whose totals are fixed in a pass of their own
    nesting: tuple[Query, ...]  # ever finer partitions of the types, whose sums rounding also keeps close
    given: Occupancy | None
    tables: tuple[Query, ...]  # what is tabulated and evaluated unless the user says otherwise

    def answers(self, query: Query) -> Ints:
        return answer_of_cell(self.schema.shape, query)

    def possible_cells(self) -> Bools:
        possible = np.ones(self.schema.size, bool)
        for selection in self.zeros:
            possible &= ~self.schema.cells_in(selection)
        return possible

    def invariants(self) -> list[str]:
        """In words, what is used and published without noise."""
        levels = self.hierarchy.levels
        found = [f"the list of areas, down to each {levels[-1]}"]
        if self.exact_level >= 0:
            found.append(f"the number of {self.table} in each {levels[self.exact_level]}")
        if self.units:
            found.append(
                f"the number of units of each kind in each {levels[-1]} ({'; '.join(self.units.kinds.labels)})"
            )
        return found
