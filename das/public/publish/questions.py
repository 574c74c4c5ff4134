"""What can be asked about each area, of the official counts and of the estimates alike."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
import pyarrow as pa

from das.errors import BadInput
from das.model.arrays import Ints
from das.model.product import Product
from das.model.schema import Axis, Query, Schema, Selection
from das.model.us.tables import PublishedTable, published_tables


@dataclass(frozen=True, eq=False)
class Question:
    """Some figures for each area. Cells are first added up into answers, and then the answers into the figures."""

    name: str
    axes: tuple[Axis, ...]  # all that tell its cells apart
    answer_of_cell: Ints
    labels: dict[str, pa.Array]  # the columns that say what each figure is. A total has none.
    weights: Ints | None = None  # by answer, then sum. Without them, each answer is a figure.
    is_share: bool = False  # the one figure is the first sum divided by the second

    @property
    def answers(self) -> int:
        """The number of answers."""
        return int(self.answer_of_cell.max()) + 1

    @property
    def figures(self) -> int:
        """The number of figures for each area."""
        return max(map(len, self.labels.values()), default=1)


def ask(
    product: Product,
    query: str | None = None,
    *,
    cells: str | None = None,
    minus: str | None = None,
    over: str | None = None,
) -> Question:
    """Parse a question: a table, by default the total; or a sum of `cells`, less `minus`, divided by `over`."""
    if cells or minus or over:
        if query or not cells:
            raise BadInput("Give either query, or cells.sum with any cells.minus and cells.over.")
        return _sum_question(product.schema, cells=cells, minus=minus, over=over)
    name = query or "total"
    is_own = any(axis.name == name for axis in product.schema.axes)
    if (table := published_tables().get(name.upper())) and (crossed := table.query(product.schema)):
        return published_question(product, table, crossed)
    if table and not is_own:
        raise lacks_axes_of(table)
    return table_question(product, product.schema.query(name))


def lacks_axes_of(table: PublishedTable) -> BadInput:
    """Make the refusal of a published table that no release at hand can give."""
    return BadInput(f"{table.name} needs a release with {', '.join(axis for axis, _ in table.axes)}. Give one.")


def table_question(product: Product, query: Query) -> Question:
    """Ask for every cell of a cross-tabulation."""
    return Question(query.name, query.axes, product.answers(query), cell_labels(query))


def published_question(product: Product, table: PublishedTable, query: Query) -> Question:
    """Ask for every cell of one of the Bureau's tables, which adds up the answers of `query`."""
    labels = {"cell": pa.array(table.cells), "label": pa.array(table.labels)}
    return Question(table.name, query.axes, product.answers(query), labels, weights=table.sums)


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


def parse_cells(schema: Schema, text: str) -> Selection:
    """Parse `all`, or conditions such as `votingage=2; cenrace=*Black*|Asian`, of which a cell must meet every one."""
    if text.strip().lower() == "all":
        return ()
    selection = []
    for condition in text.split(";"):
        match = re.fullmatch(r"\s*(\w+)\s*[=:](.+)", condition)
        if not match:
            raise BadInput(f"{condition!r} is not a condition. Write `all`, or such as 'name=code|label; name=*part*'.")
        name, words = match.groups()
        axis = schema.axis(name)
        groups = {group for word in words.split("|") for group in _select(axis, word.strip())}
        selection.append((axis, tuple(sorted(groups))))
    return tuple(selection)


def _select(axis: Axis, word: str) -> list[int]:
    """Find the groups of an axis that a word names: by a pattern with `*` if any label fits it, or else as usual."""
    if "*" in word:
        matching = [group for group, label in enumerate(axis.labels) if fnmatchcase(label.lower(), word.lower())]
        if matching:
            return matching
    return axis.select(word)
