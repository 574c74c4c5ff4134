"""A family as tables: the parent's cells by part, and the answers of some tables that those cells count in.

Only the answers that the parent has are numbered, so a family's arrays are as long as its tables and never as long as
the product's cells.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from das.model.agreement import agreement_of
from das.model.arrays import Bools, Ints
from das.model.product import Product
from das.model.schema import Query, is_finer


@dataclass(frozen=True)
class Tables:
    """The tables that one level's families are fitted in: those that are informed, and then the rest.

    A table is informed if it, or a finer one, is measured at the level or below it. Smaller ones come first.
    """

    answers: Ints  # by cell, then table, with the tables' answers end to end
    firsts: Ints  # the first answer of each table, and where the last one's end
    queries: Ints  # each one's place among the product's queries, or -1
    is_finer: Bools  # whether each one's answers add up to each other's
    informed: int  # how many


class Numbering(NamedTuple):
    """Where a parent's cells count. They are in order of their parts, and both parts and answers are renumbered."""

    part_starts: Ints  # each part's first cell, and where the last one's end
    answers: Ints  # by cell, then table
    table_starts: Ints  # each table's first answer, and where the last one's end
    originals: Ints  # each answer's number in its own query
    a_cell: Ints  # one of each answer's cells


def fitted_queries(product: Product, level: int) -> list[tuple[Query, int]]:
    """List the queries that are measured at a level or below it, and the product's tables, smallest first.

    Each comes with its place among the product's queries, or -1. Those that the given release settles are left out.
    """
    budget, held = product.budget, agreement_of(product).held
    shares = np.array([path.queries[level:] for path in budget.all_shares], float)
    found: dict[tuple, tuple[Query, int]] = {table.axes: (table, -1) for table in product.tables}
    for number in np.flatnonzero(shares.any(axis=(0, 1))).tolist():
        found[product.queries[number].axes] = product.queries[number], number
    return sorted((each for each in found.values() if not is_finer(held, each[0])), key=lambda each: each[0].size)


@lru_cache(maxsize=16)
def tables_of(product: Product, level: int) -> Tables:
    """Give a level's `fitted_queries` as arrays."""
    fitted = fitted_queries(product, level)
    measured = [table for table, number in fitted if number >= 0]
    informed = [each for each in fitted if any(is_finer(table, each[0]) for table in measured)]
    kept = informed + [each for each in fitted if each not in informed]
    tables = tuple(table for table, _ in kept)
    finer = [is_finer(ours, theirs) for ours in tables for theirs in tables]
    return Tables(
        answers=_answers_by_cell(product, tables),
        firsts=np.cumsum([0, *(table.size for table in tables)]),
        queries=np.array([number for _, number in kept], np.int64),
        is_finer=np.array(finer, bool).reshape(len(tables), len(tables)),
        informed=len(informed),
    )


@lru_cache(maxsize=4)
def _answers_by_cell(product: Product, tables: tuple[Query, ...]) -> Ints:
    """Give each cell's answers side by side, since a family looks them up together. Several levels may share them."""
    answers, first = np.empty((product.schema.size, len(tables)), np.int32), 0
    for column, table in enumerate(tables):
        answers[:, column] = first + product.answers(table)
        first += table.size
    return answers


def numbering_of(tables: Tables, cells: Ints, part_starts: Ints) -> Numbering:
    """Number the answers that some cells count in. Each table's keep their order."""
    answers = tables.answers[cells]
    cell_of = np.full(tables.firsts[-1], -1, np.int32)
    cell_of[answers] = np.arange(len(cells), dtype=np.int32)[:, None]
    is_present = cell_of >= 0
    present = np.flatnonzero(is_present)
    table_starts = np.searchsorted(present, tables.firsts)
    return Numbering(
        part_starts=part_starts,
        answers=(np.cumsum(is_present, dtype=np.int32) - 1)[answers],
        table_starts=table_starts,
        originals=present - np.repeat(tables.firsts[:-1], np.diff(table_starts)),
        a_cell=cell_of[present],
    )
