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
    basis: Basis
    query: Query

    @property
    def sums(self) -> Floats:
        """The sums of dense cells that the answers are made of."""
        answer = self.basis.dense_answers(self.query)
        return np.eye(answer.max() + 1)[:, answer]

    def labels(self) -> dict[str, pa.Array]:
        return cell_labels(self.query)

    def answer(self, mean: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        """Estimates and variances, by area and cell of the table."""
        basis, (_, rows, free_cells) = self.basis, mean.shape
        a_dense_cell = np.unique(basis.dense_answers(self.query), return_index=True)[1]
        order = np.argsort(basis.product.answers(self.query)[basis.cells[a_dense_cell]].ravel())
        variances = np.repeat(np.einsum("ntii->ni", basis.by_subset(covariance)), free_cells, axis=1)
        return mean.reshape(-1, rows * free_cells)[:, order], variances[:, order]


@dataclass(frozen=True)
class SumQuestion:
    basis: Basis
    title: str
    sums: Floats
    weights: Floats  # the numerator and any denominator, on the rows of `sums` and the free cells

    def labels(self) -> dict[str, pa.Array]:
        return {"cells": pa.array([self.title])}

    def answer(self, mean: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        values = np.einsum("nrf,krf->kn", mean, self.weights)
        moved = [self.basis.apply(covariance, weight[None]) for weight in self.weights]
        covariances = np.einsum("jnrf,krf->jkn", np.array(moved), self.weights)
        if len(values) == 1:
            return values.T, covariances[0].T
        (top, bottom), ((of_top, between), (_, of_bottom)) = values, covariances
        bottom = np.where(bottom > LEAST_DENOMINATOR * np.sqrt(np.abs(of_bottom)) + 1e-6, bottom, np.nan)
        share = top / bottom
        return share[:, None], ((of_top - 2 * share * between + share**2 * of_bottom) / bottom**2)[:, None]


Question = TableQuestion | SumQuestion


def ask(product: Product, query: str | None, added: str | None, minus: str | None, over: str | None) -> Question:
    schema = product.schema
    if not (added or minus or over):
        table = schema.query(query or "total")
        return TableQuestion(_basis(product, list(table.axes)), table)
    if query or not added:
        raise BadInput("Give either query, or cells.sum with any cells.minus and cells.over.")
    selections = [None if text is None else parse_cells(schema, text) for text in (added, minus, over)]
    basis = _basis(product, [axis for selection in selections for axis, _ in selection or ()])
    plus, less, base = (0.0 if s is None else schema.cells_in(s)[basis.cells].astype(float) for s in selections)
    weights = np.array([plus - less, *([base] if over else [])])
    # Dense cells that are weighted alike need only be followed as one sum.
    _, first, group = np.unique(np.hstack(list(weights)), axis=0, return_index=True, return_inverse=True)
    title = f"({added})" + (f" minus ({minus})" if minus else "") + (f", as a share of ({over})" if over else "")
    return SumQuestion(basis, title, np.eye(len(first))[:, group], weights[:, first])


def parse_cells(schema: Schema, text: str) -> Selection:
    """`all`, or conditions such as `votingage=2; cenrace=*Black*|Asian`, of which a cell must meet every one."""
    if text.strip().lower() == "all":
        return ()
    selection = []
    for condition in text.split(";"):
        parts = re.fullmatch(r"\s*(\w+)\s*[=:](.+)", condition)
        if not parts:
            raise BadInput(f"{condition!r} is not a condition. Write `all`, or such as 'name=code|label; name=*part*'.")
        axis = schema.axis(parts[1])
        selection.append(
            (axis, tuple(sorted({g for word in parts[2].split("|") for g in _select(axis, word.strip())})))
        )
    return tuple(selection)


def _select(axis: Axis, word: str) -> list[int]:
    matching = [i for i, label in enumerate(axis.labels) if "*" in word and fnmatchcase(label.lower(), word.lower())]
    return matching or axis.select(word)


def _basis(product: Product, axes: list[Axis]) -> Basis:
    basis = basis_for(product, axes)
    if basis.obstacle:
        raise BadInput(
            f"`das query` cannot answer this for {product.name}: {basis.obstacle}. Use `das tabulate`, or ask less."
        )
    return basis
