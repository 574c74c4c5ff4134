"""The counts that a product is judged on: its tables, and its racial and ethnic groups, side by side."""

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from das.model.arrays import Bools, Histograms, Ints, entry_rows, histograms
from das.model.product import Product
from das.model.schema import Axis, Query
from das.model.us.census import RACES
from das.model.us.redistricting import CENRACE, HISPANIC, RACE_GROUPS, REDISTRICTING_RACES

_MOST_DETAIL = 20_000  # cells; a larger histogram is judged on its tables alone
_MOST_GROUPS = 12  # an attribute with more levels is not shown level by level
_ORIGIN = re.compile(r"(?<!ter)race|hisp")  # in the name of an attribute, which a terrace is not


@dataclass(frozen=True)
class View:
    """Some counts that are sums of cells."""

    name: str
    kind: str  # table, group, or aid: needed for some other figure
    answers: Ints  # each cell's, or -1
    size: int


@dataclass(frozen=True)
class Views:
    """All of a product's views, whose answers lie end to end in one row for each area."""

    each: tuple[View, ...]  # the total is first

    @property
    def starts(self) -> Ints:
        """The column at which each view's answers begin, and then the number of columns."""
        return np.cumsum([0, *(view.size for view in self.each)])

    def of(self, counts: Histograms) -> Histograms:
        """Answer every view from some areas' histograms."""
        row_of_entry = entry_rows(counts)
        rows, columns, values = [], [], []
        for view, start in zip(self.each, self.starts):
            answers = view.answers[counts.indices]
            is_counted = answers >= 0
            rows.append(row_of_entry[is_counted])
            columns.append(start + answers[is_counted])
            values.append(counts.data[is_counted])
        shape = (counts.shape[0], self.starts[-1])
        return histograms(np.concatenate(rows), np.concatenate(columns), np.concatenate(values), shape)

    def has(self, aid: str) -> bool:
        """Say whether the product has an aid of this name."""
        return aid in self._aids()

    def aid(self, name: str, answers: Histograms) -> Ints:
        """Take one aid's columns out of the answers to all the views."""
        number = self._aids()[name]
        return answers[:, self.starts[number] : self.starts[number + 1]].toarray()

    def _aids(self) -> dict[str, int]:
        return {view.name: number for number, view in enumerate(self.each) if view.kind == "aid"}


def totals_in(answers: Histograms) -> Ints:
    """Take each area's total out of its answers to all the views."""
    return answers[:, [0]].toarray()[:, 0]


def origin_axes(product: Product) -> tuple[Axis, ...]:
    """Give the attributes of race and Hispanic origin or, in a product without them, the last attribute."""
    attributes = product.schema.query("detailed").axes
    return tuple(axis for axis in attributes if _is_origin(axis)) or attributes[-1:]


def _is_origin(axis: Axis) -> bool:
    return bool(_ORIGIN.search(axis.name.lower()))


def pyramid_query(product: Product) -> Query | None:
    """Give the query of sex by age, if the product has both."""
    sizes = {axis.name: axis.size for axis in product.schema.axes}
    if sizes.get("sex") == 2 and "age" in sizes:
        return product.schema.query("sex*age")
    return None


@lru_cache(maxsize=2)
def views_of(product: Product) -> Views:
    """Choose the views that a product is judged on."""
    return Views((*_tables(product), *_groups(product), *_aids(product)))


def _tables(product: Product) -> list[View]:
    queries = [product.schema.query("total"), *product.tables]
    if product.schema.size <= _MOST_DETAIL:
        queries.append(product.schema.query("detailed"))
    distinct = {query.name: query for query in queries}
    return [View(name, "table", product.answers(query), query.size) for name, query in distinct.items()]


def _groups(product: Product) -> list[View]:
    """Make a view of one count for each racial or ethnic group."""
    groups = []
    for axis in filter(_is_origin, origin_axes(product)):
        levels = _levels(product, axis)
        if (axis.name, axis.size) == CENRACE:
            races = np.minimum(levels, len(RACES))  # every combination of races comes after the single ones
            groups += [_group(name, races == race) for race, name in enumerate(RACE_GROUPS)]
        elif axis.size <= _MOST_GROUPS:
            for level, label in enumerate(axis.labels):
                name = label if "Hispanic" in label else f"{axis.name}: {label}"
                groups.append(_group(name, levels == level))
    return groups


def _group(name: str, is_inside: Bools) -> View:
    return View(name, "group", np.where(is_inside, 0, -1).astype(np.int8), size=1)


def _aids(product: Product) -> list[View]:
    """Make the views that are not reported, but that other figures are worked out from."""
    axes = {axis.name: axis for axis in product.schema.axes}
    origins = origin_axes(product)

    def aid(name: str, query: Query) -> View:
        return View(name, "aid", product.answers(query), query.size)

    aids = [aid("groups", Query("groups", origins))]
    if [(axis.name, axis.size) for axis in origins] == [HISPANIC, CENRACE]:
        hispanic = _levels(product, axes["hispanic"])
        race = REDISTRICTING_RACES[_levels(product, axes["cenrace"])]
        aids.append(View("redistricting", "aid", hispanic * len(RACE_GROUPS) + race, size=2 * len(RACE_GROUPS)))
    for name in ("votingage", "hhgq", "h1"):
        if name in axes:
            aids.append(aid(name, Query(name, (axes[name],))))
    if pyramid := pyramid_query(product):
        aids.append(aid("pyramid", pyramid))
    return aids


def _levels(product: Product, axis: Axis) -> Ints:
    """Give each cell's level of an attribute."""
    return product.answers(Query(axis.name, (axis,)))
