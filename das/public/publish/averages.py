"""Averages, such as persons per household: one table's figures divided by another's, which may be another release's.

Intervals come from the delta method, and take the two tables' errors to be independent.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.errors import BadInput
from das.model.arrays import Floats, Ints, as_arrow, positions
from das.public.publish.catalog import Catalog
from das.public.publish.linear_answers import share_of
from das.public.publish.query import estimate_columns
from das.public.publish.questions import Question, named_question
from das.store.release import Release

_FIGURES = ("count", "estimate", "std_error", "lower", "upper")
_DECIMALS = 4


@dataclass(frozen=True)
class Denominator:
    """The table that an average is per, and the release that gives it."""

    release: Release
    question: Question
    shares_noise: bool  # whether that release gives the numerator too


def denominator_of(
    question: Question, own: Release, others: Sequence[Release], definitions: str | None
) -> Denominator | None:
    """Find a question's denominator in its own release, or else another. Gives None if the question is no average."""
    if question.per is None:
        return None
    releases = [own, *others]
    try:
        listed = Catalog([release.product for release in releases], definitions).find(question.per)
    except BadInput as error:
        raise BadInput(
            f"{question.name} is an average per {question.per}. {error} List it after the first, or in Python give "
            "it as per=."
        ) from None
    if listed is None or listed.table.per or listed.table.median:
        raise BadInput(f"{question.name} is an average per {question.per}, which must be a named table of counts.")
    release = next(release for release in releases if release.product is listed.product)
    below = named_question(release.product, listed)
    if below.figures not in (1, question.figures):
        raise BadInput(f"{below.name} must have one cell, or as many as {question.name}, to be its denominator.")
    return Denominator(release, below, shares_noise=release is own)


def average_rows(
    question: Question, numerators: Iterable[pa.Table], per: Denominator, denominators: Iterable[pa.Table]
) -> pa.Table:
    """Divide rows of official counts, or of estimates, by those of the same areas. An average of nobody is blank."""
    top, bottom, below = pa.concat_tables(numerators), pa.concat_tables(denominators), per.question
    if per.shares_noise and "upper" in top.column_names:
        raise BadInput(
            f"{question.name} and {below.name} are of one release, so their errors go together. For an interval, ask "
            "for each cell as a sum of cells over another."
        )
    area = positions(_areas(top)[:: question.figures], _areas(bottom)[:: below.figures])
    if (area < 0).any():
        raise BadInput(f"{question.name} and {below.name} are of different areas. Give releases of one geography.")
    rows: Ints = np.add.outer(area * below.figures, np.arange(question.figures) % below.figures).ravel()
    divide = _of_estimates if "estimate" in top.column_names else _of_counts
    labels = {name: top[name] for name in top.column_names if name not in _FIGURES}
    return pa.table(labels | divide(top, bottom.take(rows)))


def _areas(rows: pa.Table) -> pa.Array:
    names = [as_arrow(rows[name]) for name in ("plan", "area") if name in rows.column_names]
    return pc.binary_join_element_wise(*names, "\n")


def _both(top: pa.Table, bottom: pa.Table, column: str) -> Floats:
    return np.column_stack([rows[column].to_numpy().astype(float) for rows in (top, bottom)])


def _of_estimates(top: pa.Table, bottom: pa.Table) -> dict[str, pa.Array]:
    values, errors = _both(top, bottom, "estimate"), _both(top, bottom, "std_error")
    averages, variances = share_of(values, errors**2, between=np.zeros(len(values)))
    return estimate_columns(averages.ravel(), variances.ravel())


def _of_counts(top: pa.Table, bottom: pa.Table) -> dict[str, pa.Array]:
    counts = _both(top, bottom, "count")
    divisors = np.where(counts[:, 1] > 0, counts[:, 1], np.nan)
    averages = counts[:, 0] / divisors
    columns = {"average": averages}
    if "upper" in top.column_names:
        above, below = (_both(top, bottom, "upper") - counts).T
        margins = np.hypot(above, averages * below) / divisors
        columns |= {"lower": np.maximum(averages - margins, 0), "upper": averages + margins}
    return {name: pa.array(values.round(_DECIMALS), from_pandas=True) for name, values in columns.items()}
