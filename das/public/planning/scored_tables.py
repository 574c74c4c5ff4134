"""The tables that a plan is judged on, and their errors in some kinds of area."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from das.model.arrays import Bools, Floats, Histograms, Ints, merge_cells, merge_rows
from das.model.product import Product
from das.model.schema import Axis, Query
from das.model.us.redistricting import MARGINALS, WITHOUT_FIRST

TRIBAL_PARTS = "tribal_parts"  # as a kind of area: the tribal geounits just below the root


@dataclass(frozen=True)
class ScoredTable:
    """A query's answers, perhaps without some of them."""

    name: str
    query: Query
    without_first: Axis | None  # the axis whose first group is left out

    def kept(self) -> Bools:
        """Flag the query's answers that the table has."""
        kept = np.ones(self.query.shape, bool)
        if self.without_first is not None:
            np.moveaxis(kept, self.query.axes.index(self.without_first), 0)[0] = False
        return kept.ravel()


def scored_table(product: Product, name: str) -> ScoredTable:
    """Find the table that a user names: a query, or one of the redistricting tables."""
    query = product.schema.query(MARGINALS.get(name, name))
    without_first = product.schema.axis(WITHOUT_FIRST[name]) if name in WITHOUT_FIRST else None
    return ScoredTable(name, query, without_first)


def kind_and_table(name: str) -> tuple[str, str | None]:
    """Split a name such as "tract/total" into its kind of area and its table, which is None if there is no slash."""
    kind, slash, table = name.partition("/")
    return kind, table if slash else None


def in_areas(counts: Histograms, areas: Ints) -> Histograms:
    """Add up blocks' histograms by area. `areas` numbers each block's from 0, or has -1 for a block in none."""
    inside = np.flatnonzero(areas >= 0)
    return merge_rows(counts[inside], areas[inside], areas.max() + 1)


def table_errors(product: Product, misses: Histograms, kinds: Sequence[Ints], tables: Sequence[ScoredTable]) -> Floats:
    """Give, by kind of area and table, the absolute errors of the table's cells added up, for the average area.

    `misses` has the blocks' published histograms less their true ones.
    """
    errors = np.zeros((len(kinds), len(tables)))
    for kind, areas in enumerate(kinds):
        of_areas = in_areas(misses, areas)
        for number, table in enumerate(tables):
            answers = merge_cells(of_areas, product.answers(table.query), table.query.size)
            errors[kind, number] = np.abs(answers.data[table.kept()[answers.indices]]).sum() / answers.shape[0]
    return errors
