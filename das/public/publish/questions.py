"""What can be asked about each area, of the official counts and of the estimates alike."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from das.errors import BadInput
from das.model.arrays import Floats, Histograms, Ints
from das.model.product import Product
from das.model.schema import Axis, Query, Schema
from das.progress import say
from das.public.publish.catalog import Catalog, Listed, doubts_about
from das.public.publish.medians import Medians, medians_of
from das.public.publish.sums import parse_cells


@dataclass(frozen=True, eq=False)
class Question:
    """Some figures for each area. Cells are first added up into answers, and then the answers into the figures."""

    name: str
    axes: tuple[Axis, ...]  # all that tell its cells apart
    answer_of_cell: Ints
    labels: dict[str, pa.Array]  # the columns that say what each figure is. A total has none.
    weights: Ints | None = None  # by answer, then sum. Without them, each answer is a figure.
    is_share: bool = False  # the one figure is the first sum divided by the second
    medians: Medians | None = None  # each figure is the median of the records in a sum
    per: str | None = None  # the named table that the figures are then divided by: see `das.public.publish.averages`

    @property
    def kind(self) -> str:
        """What a figure is: a count, a share or a median."""
        if self.medians:
            return "median"
        return "share" if self.is_share else "count"

    @property
    def is_difference(self) -> bool:
        """Whether some cells are taken away, so that a figure may be negative."""
        return self.weights is not None and bool((self.weights < 0).any())

    @cached_property
    def answers(self) -> int:
        """The number of answers."""
        return int(self.answer_of_cell.max()) + 1

    @property
    def figures(self) -> int:
        """The number of figures for each area."""
        return max(map(len, self.labels.values()), default=1)

    def figures_of(self, answers: Histograms) -> Floats:
        """Give the figures that some areas' counts make, by area. A share or a median of nobody is NaN."""
        if self.medians:
            return self.medians.of(answers)
        if self.weights is None:
            return answers.toarray()
        sums = answers @ self.weights
        if not self.is_share:
            return sums
        top, bottom = sums[:, :1], sums[:, 1:]
        return np.where(bottom > 0, top / np.maximum(bottom, 1), np.nan)


def ask(
    product: Product,
    query: str | None = None,
    *,
    cells: str | None = None,
    minus: str | None = None,
    over: str | None = None,
    definitions: str | None = None,
) -> Question:
    """Parse a question: a table, by default the total; or a sum of `cells`, less `minus`, divided by `over`.

    `definitions` is a file of further named tables.
    """
    if not all(isinstance(text, str | None) for text in (query, cells, minus, over)):
        raise BadInput("Give a query or a sum of cells as text, such as 'votingage=2; hispanic=Hispanic'.")
    if cells or minus or over:
        if query or not cells:
            raise BadInput("Give either query, or cells.sum with any cells.minus and cells.over.")
        return _sum_question(product.schema, cells=cells, minus=minus, over=over)
    name = query or "total"
    if listed := Catalog([product], definitions).find(name):
        for sentence in doubts_about([listed]):
            say(sentence)
        return named_question(product, listed)
    return table_question(product, product.schema.query(name))


def table_question(product: Product, query: Query) -> Question:
    """Ask for every cell of a cross-tabulation."""
    return Question(query.name, query.axes, product.answers(query), cell_labels(query))


def named_question(product: Product, listed: Listed) -> Question:
    """Ask for every cell of a named table, which the product can give."""
    table, query = listed.table, listed.table.query(product.schema)
    labels = {"cell": pa.array(table.cell_names), "label": pa.array(table.labels)}
    answers, medians = product.answers(query), medians_of(table)
    return Question(listed.name, query.axes, answers, labels, weights=table.sums, medians=medians, per=table.per)


def cell_labels(query: Query) -> dict[str, pa.Array]:
    """Give each answer's label on each axis."""
    levels = np.indices(query.shape).reshape(len(query.axes), query.size)
    return {axis.name: pa.array(axis.labels).take(level) for axis, level in zip(query.axes, levels)}


def _sum_question(schema: Schema, *, cells: str, minus: str | None, over: str | None) -> Question:
    selections = {text: parse_cells(schema, text) for text in (cells, minus, over) if text}
    numerator, title = schema.cells_in(selections[cells]).astype(np.int64), f"({cells})"
    if minus:
        numerator -= schema.cells_in(selections[minus])
        title += f" minus ({minus})"
    sums = [numerator]
    if over:
        sums.append(schema.cells_in(selections[over]).astype(np.int64))
        title += f", as a share of ({over})"
    weights, answer_of_cell = np.unique(np.column_stack(sums), axis=0, return_inverse=True)
    return Question(
        name=title,
        axes=tuple(axis for selection in selections.values() for axis, _ in selection),
        answer_of_cell=answer_of_cell.ravel(),
        labels={"cells": pa.array([title])},
        weights=weights,
        is_share=bool(over),
    )
