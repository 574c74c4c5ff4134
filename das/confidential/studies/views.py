"""The counts that a product is judged on: its tables, and its racial and ethnic groups, side by side."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from das.model.arrays import Histograms, Ints, entry_rows, histograms
from das.model.product import Product
from das.model.schema import Axis, Query
from das.model.us.census import RACES

_MOST_DETAIL = 20_000  # cells; a larger histogram is judged on its tables alone
_MOST_GROUPS = 12
# The Bureau's test counts White and one other race with that other race.
_REDISTRICTING_RACES = np.array([0, 1, 2, 3, 4, 5, 1, 2, 3, 4, 5, *[6] * 52])


@dataclass(frozen=True)
class View:
    name: str
    kind: str  # table, group, or aid: needed for some other figure
    answers: Ints  # each cell's, or -1
    size: int


@dataclass(frozen=True)
class Views:
    each: tuple[View, ...]  # the total is first

    @property
    def starts(self) -> Ints:
        return np.cumsum([0, *(view.size for view in self.each)])

    def of(self, counts: Histograms) -> Histograms:
        """Every view's answers, end to end."""
        rows, entries = entry_rows(counts), []
        for view, start in zip(self.each, self.starts):
            answers = view.answers[counts.indices]
            entries.append((rows[answers >= 0], start + answers[answers >= 0], counts.data[answers >= 0]))
        row, answer, count = (np.concatenate(part) for part in zip(*entries))
        return histograms(row, answer, count, (counts.shape[0], self.starts[-1]))

    def has(self, aid: str) -> bool:
        return any((view.kind, view.name) == ("aid", aid) for view in self.each)

    def aid(self, name: str, answers: Histograms) -> Ints:
        at = [(view.kind, view.name) for view in self.each].index(("aid", name))
        return answers[:, self.starts[at] : self.starts[at + 1]].toarray()


def origin_axes(product: Product) -> tuple[Axis, ...]:
    """Race and Hispanic origin or, in a product without them, the last attribute."""
    attributes = product.schema.query("detailed").axes
    return tuple(axis for axis in attributes if _is_origin(axis)) or attributes[-1:]


def _is_origin(axis: Axis) -> bool:
    return "race" in axis.name.lower() or "hisp" in axis.name.lower()


def pyramid_query(product: Product) -> Query | None:
    sizes = {axis.name: axis.size for axis in product.schema.axes}
    return product.schema.query("sex*age") if sizes.get("sex") == 2 and "age" in sizes else None


@lru_cache(maxsize=2)
def views_of(product: Product) -> Views:
    schema, axes = product.schema, {axis.name: axis for axis in product.schema.axes}

    def view(kind: str, name: str, query: Query) -> View:
        return View(name, kind, product.answers(query), query.size)

    def levels(axis: Axis) -> Ints:
        return product.answers(Query(axis.name, (axis,)))

    def group(name: str, inside: Ints) -> View:
        return View(name, "group", inside.astype(np.int8) - 1, 1)

    tables = [schema.query("total"), *product.tables, *[schema.query("detailed")] * (schema.size <= _MOST_DETAIL)]
    found = [view("table", name, query) for name, query in {query.name: query for query in tables}.items()]
    for axis in filter(_is_origin, origin_axes(product)):
        if (axis.name, axis.size) == ("cenrace", 63):
            names = [*(f"{race} alone" for race in RACES), "Two or more races"]
            found += [group(name, np.minimum(levels(axis), 6) == level) for level, name in enumerate(names)]
        elif axis.size <= _MOST_GROUPS:
            found += [
                group(label if "Hispanic" in label else f"{axis.name}: {label}", levels(axis) == level)
                for level, label in enumerate(axis.labels)
            ]
    found.append(view("aid", "groups", Query("groups", origin_axes(product))))
    if [(axis.name, axis.size) for axis in origin_axes(product)] == [("hispanic", 2), ("cenrace", 63)]:
        answers = levels(axes["hispanic"]) * 7 + _REDISTRICTING_RACES[levels(axes["cenrace"])]
        found.append(View("redistricting", "aid", answers, 14))
    found += [view("aid", name, Query(name, (axes[name],))) for name in ("votingage", "hhgq", "h1") if name in axes]
    if pyramid := pyramid_query(product):
        found.append(view("aid", "pyramid", pyramid))
    return Views(tuple(found))
