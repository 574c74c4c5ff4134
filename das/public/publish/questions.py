"""What `das query` can be asked about each area: a table, or a sum of cells with a difference or a share."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
import pyarrow as pa

from das.errors import BadInput
from das.model.arrays import Floats
from das.model.product import Product
from das.model.schema import Axis, Query, Schema, Selection
from das.public.estimate.basis import Basis, basis_for
from das.public.publish.counts import cell_labels

# Nearer zero than this many standard errors, a denominator makes a ratio's error far from normal.
LEAST_DENOMINATOR = 4


@dataclass(frozen=True)
class TableQuestion:
    """A request for every cell of a table."""

    basis: Basis
    query: Query

    @property
    def sums(self) -> Floats:
        """The sums of dense cells that the answers are made of."""
        answer = self.basis.dense_answers(self.query)
        return np.eye(answer.max() + 1)[:, answer]

    def labels(self) -> dict[str, pa.Array]:
        """Give each cell's label on each of the table's axes."""
        return cell_labels(self.query)

    def answer(self, mean: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        """Turn the moments of `sums` into estimates and variances, by area and cell of the table."""
        basis = self.basis
        _, rows, free_cells = mean.shape
        # Any one of a row's dense cells tells which of the table's cells that row holds.
        _, a_dense_cell = np.unique(basis.dense_answers(self.query), return_index=True)
        table_cells = basis.product.answers(self.query)[basis.cells[a_dense_cell]]
        order = np.argsort(table_cells.ravel())
        variances = np.repeat(np.einsum("ntii->ni", basis.by_subset(covariance)), free_cells, axis=1)
        return mean.reshape(-1, rows * free_cells)[:, order], variances[:, order]


@dataclass(frozen=True)
class SumQuestion:
    """A request for one figure: a weighted sum of cells, or its share of another."""

    basis: Basis
    title: str
    sums: Floats
    weights: Floats  # the numerator and any denominator, on the rows of `sums` and the free cells

    def labels(self) -> dict[str, pa.Array]:
        """Give the label of the one figure."""
        return {"cells": pa.array([self.title])}

    def answer(self, mean: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        """Turn the moments of `sums` into a column of estimates and one of variances, with a row for each area."""
        values = np.einsum("nrf,krf->kn", mean, self.weights)
        moved = [self.basis.apply(covariance, weight[None]) for weight in self.weights]
        covariances = np.einsum("jnrf,krf->jkn", np.array(moved), self.weights)
        if len(values) == 1:
            return values.T, covariances[0].T
        top, bottom = values
        top_variance, between, bottom_variance = covariances[0, 0], covariances[0, 1], covariances[1, 1]
        is_clear_of_zero = bottom > LEAST_DENOMINATOR * np.sqrt(np.abs(bottom_variance)) + 1e-6
        bottom = np.where(is_clear_of_zero, bottom, np.nan)
        share = top / bottom
        variance = (top_variance - 2 * share * between + share**2 * bottom_variance) / bottom**2  # the delta method
        return share[:, None], variance[:, None]


Question = TableQuestion | SumQuestion


def ask(product: Product, query: str | None, added: str | None, minus: str | None, over: str | None) -> Question:
    """Parse a question: a table's `query`, or the cells that are `added`, with any taken away and any to divide by."""
    if not (added or minus or over):
        table = product.schema.query(query or "total")
        return TableQuestion(_basis(product, list(table.axes)), table)
    if query or not added:
        raise BadInput("Give either query, or cells.sum with any cells.minus and cells.over.")
    return _sum_question(product, added=added, minus=minus, over=over)


def _sum_question(product: Product, *, added: str, minus: str | None, over: str | None) -> SumQuestion:
    schema = product.schema
    selections = {text: parse_cells(schema, text) for text in (added, minus, over) if text is not None}
    basis = _basis(product, [axis for selection in selections.values() for axis, _ in selection])

    def indicator(text: str) -> Floats:
        return schema.cells_in(selections[text])[basis.cells].astype(float)

    numerator, title = indicator(added), f"({added})"
    if minus:
        numerator -= indicator(minus)
        title += f" minus ({minus})"
    terms = [numerator]
    if over:
        terms.append(indicator(over))
        title += f", as a share of ({over})"
    # Dense cells that are weighted alike need only be followed as one sum.
    _, first, group = np.unique(np.hstack(terms), axis=0, return_index=True, return_inverse=True)
    return SumQuestion(basis, title, sums=np.eye(len(first))[:, group], weights=np.array(terms)[:, first])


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


def _basis(product: Product, axes: list[Axis]) -> Basis:
    basis = basis_for(product, axes)
    if basis.obstacle:
        raise BadInput(
            f"`das query` cannot answer this for {product.name}: {basis.obstacle}. Use `das tabulate`, or ask less."
        )
    return basis
