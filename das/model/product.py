"""A product: everything that says what is counted, measured and held exact."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np

from das.errors import BadInput
from das.model.arrays import Bools, Ints
from das.model.budget import Budget
from das.model.groups.grouping import Grouping
from das.model.hierarchy import Hierarchy
from das.model.households import Households
from das.model.named_table import NamedTable
from das.model.schema import Attribute, Query, Schema, Selection, answer_of_cell

MAX_RECORDS = 2_000_000_000  # noisy answers are 32-bit
ESTIMATORS = ("gls", "topdown", "bayes")


def too_many_records(table: str) -> BadInput:
    """Make the error that refuses a table that is past the limit."""
    return BadInput(f"{table} has more than {MAX_RECORDS:,} records, which is the limit. Publish it in parts.")


@dataclass(frozen=True)
class Units:
    """The kinds of unit (housing unit, prison, ...) whose numbers in each block are invariants."""

    kinds: Attribute
    holds: tuple[int, ...]  # the type of record that each kind holds; empty when units bound nothing
    least: tuple[int, ...]  # records per unit
    most: tuple[int, ...]
    counted: int | None  # when the records are themselves units: their kind. Other kinds are copied through.
    not_applicable: str = ""  # what those have in the columns that describe a record


@dataclass(frozen=True)
class OccupancyRule:
    """A product's `given` section that names residents. `das.model.agreement.Occupancy` carries it out."""

    product: str
    residents: tuple[tuple[str, tuple[str, ...]], ...]  # a selection of the earlier product's cells
    occupied: int  # a type of this product


@dataclass(frozen=True)
class PartitionRule:
    """A product's `given` section that has `agrees_on`. `das.model.agreement.Partition` carries it out."""

    product: str
    query: Query  # its axes are also the earlier product's, by name


@dataclass(frozen=True)
class TotalsRule:
    """A product's `given` section that has `totals_of`. `das.model.agreement.SameTotals` carries it out."""

    product: str
    cells: tuple[tuple[str, tuple[str, ...]], ...]  # a selection of the earlier product's


@dataclass(frozen=True)
class DetailRule:
    """The `given` section of a product of groups. `das.model.agreement.SameGroups` carries it out."""

    product: str


@dataclass(frozen=True, eq=False)
class Product:
    """A data product, as its YAML describes it. `das.model.product_yaml.parse_product` makes one."""

    name: str
    namesake: str  # the product that this one stands for in ledgers, agreements and exports; by default, itself
    title: str
    table: str  # the input table whose rows are protected
    noun: str  # what one of those rows is, such as "person" or "household"
    schema: Schema
    hierarchy: Hierarchy
    queries: tuple[Query, ...]
    budget: Budget
    skips_impossible: bool  # whether answers that the units or the structural zeros rule out are left unmeasured
    units: Units | None
    types: Query  # the one partition of the cells that bounds apply to
    zeros: tuple[Selection, ...]  # the structural zeros: cells that no record can be in
    exact_level: int  # totals are invariants at this level and above; -1 for none
    totals_first: tuple[int, ...]  # the levels whose totals are fixed in a pass of their own
    nesting: tuple[Query, ...]  # ever finer partitions of the agreement's `held`, whose sums rounding also keeps close
    given: OccupancyRule | PartitionRule | TotalsRule | DetailRule | None  # the engine asks `agreement_of` instead
    households: Households | None
    groups: Grouping | None  # with these it publishes their tables, and its budget is not divided by geolevel and query
    tables: tuple[Query, ...]  # what is tabulated and evaluated unless the user says otherwise
    named_tables: tuple[NamedTable, ...] = field(repr=False)  # no part of what makes two products equal
    default_spine: str | None
    default_estimator: str | None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Product) and self._fingerprint == other._fingerprint

    def __hash__(self) -> int:
        return hash(self._fingerprint)

    @cached_property
    def _fingerprint(self) -> bytes:
        """A digest of every field. Many caches have a product as their key, and its fractions are slow to compare."""
        return hashlib.sha256(repr(self).encode()).digest()

    @property
    def grouping(self) -> Grouping:
        """The groups of a product that is known to have them."""
        assert self.groups is not None, f"{self.name} has no groups"
        return self.groups

    def answers(self, query: Query) -> Ints:
        """Give the answer of a query that each cell counts in."""
        return answer_of_cell(self.schema.shape, query)

    def queries_at(self, level: int) -> tuple[Query, ...]:
        """List the queries that have a share of a level, on any path."""
        by_path = [shares.queries[level] for shares in self.budget.all_shares]
        return tuple(query for query, *shares in zip(self.queries, *by_path) if any(shares))

    @cached_property
    def measures_cells(self) -> bool:
        """Whether every level tells all the cells apart. If not, every family is solved by its tables."""
        return all(
            any(share and query.size == self.schema.size for query, share in zip(self.queries, shares))
            for path in self.budget.all_shares
            for shares in path.queries
        )

    def possible_cells(self) -> Bools:
        """Flag the cells that are not structural zeros. The array is shared, and read-only."""
        return _possible_cells(self.schema, self.zeros)

    def invariants(self) -> list[str]:
        """List, in words, what is used and published without noise."""
        levels = self.hierarchy.levels
        found = [f"the list of areas, down to each {levels[-1]}"]
        if self.exact_level >= 0:
            counted = " that count under the cap" if self.households else ""
            found.append(f"the number of {self.table}{counted} in each {levels[self.exact_level]}")
        if self.units:
            found.append(
                f"the number of units of each kind in each {levels[-1]} ({'; '.join(self.units.kinds.labels)})"
            )
        if isinstance(self.given, PartitionRule):
            found.append(f"those of the {self.given.product} release, whose counts this one repeats")
        return found


def refuse_groups(name: str, *, cannot: str) -> BadInput:
    """Make the error for asking a product of groups for what only microdata can give."""
    return BadInput(
        f"{name} has tables of groups and no microdata, so it cannot {cannot}. Its counts come with their standard "
        "errors: read them with `das tabulate`, or with `table` in Python."
    )


@lru_cache(maxsize=8)
def _possible_cells(schema: Schema, zeros: tuple[Selection, ...]) -> Bools:
    possible = np.ones(schema.size, bool)
    for selection in zeros:
        possible &= ~schema.cells_in(selection)
    possible.flags.writeable = False
    return possible
