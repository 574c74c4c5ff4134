"""Disjoint classes of cells, and what a geounit's own noisy answers say of each, taking one query at a time.

A query serves a class if none of its answers has possible cells both inside the class and outside it. The sum of its
answers in the class is then an unbiased count of it. No answer serves two classes, so their errors are independent.
"""

from dataclasses import dataclass

import numpy as np

from das.model.arrays import Bools, Floats, Histograms, Ints, distinct_rows, histograms
from das.model.kernels import kernel
from das.model.product import Product
from das.public.estimate.measurements import Measurements
from das.public.estimate.supports import Supports, supports_of


@dataclass(frozen=True)
class Serving:
    """How one of the product's queries serves some of the classes."""

    query: int
    class_of_answer: Ints  # -1 for an answer that is in no class that the query serves
    supports: Supports
    answers: Histograms  # how many there are, by support and then class


@dataclass(frozen=True)
class OwnAnswers:
    """What some geounits' own answers say, by geounit and then class. Both fields are zero where they say nothing."""

    precision: Floats  # the sum, over the queries, of 1 / variance
    weighted: Floats  # and of estimate / variance


@dataclass(frozen=True)
class Classes:
    """Some disjoint classes of a product's cells. `classes_of` makes them."""

    product: Product
    servings: tuple[Serving, ...]
    cells: Histograms  # how many are possible, by type and then class

    def __len__(self) -> int:
        return self.cells.shape[1]

    @property
    def is_total(self) -> Bools:
        """Flag any class that holds every possible cell."""
        return self.cells.sum(axis=0) == self.product.possible_cells().sum()

    def open_in(self, open_types: Bools) -> Bools:
        """Flag the classes that can hold a record, by geounit and then class."""
        return open_types @ self.cells > 0

    def evidence(self, open_types: Bools, measured: Measurements) -> OwnAnswers:
        """Pool the queries' estimates of each class, by inverse variance, for geounits that can hold these types.

        Answers that are surely zero are left out. A query says nothing of a class if any other is not measured.
        """
        shape = (len(open_types), len(self))
        found = OwnAnswers(precision=np.zeros(shape), weighted=np.zeros(shape))
        first, pattern = distinct_rows(open_types)
        stored = measured.values, measured.offsets, measured.weights, measured.numbers, measured.ends
        for serving in self.servings:
            is_open = serving.supports.open_in(open_types[first])
            needed = np.ascontiguousarray(is_open @ serving.answers)
            of_answer = serving.class_of_answer, serving.supports.of_answer
            _take_in(stored, serving.query, of_answer, pattern, is_open, needed, found.precision, found.weighted)
        return found


def classes_of(product: Product, class_of_cell: Ints, count: int) -> Classes:
    """Find the queries that serve each of `count` classes. A cell that is in none has the class -1."""
    cells = np.flatnonzero(product.possible_cells())
    servings = []
    for number, query in enumerate(product.queries):
        class_of_answer = _served(product.answers(query)[cells], query.size, class_of_cell[cells])
        if (class_of_answer >= 0).any():
            supports = supports_of(product, query)
            answers = _counted(supports.of_answer, class_of_answer, shape=(len(supports.types), count))
            servings.append(Serving(number, class_of_answer, supports=supports, answers=answers))
    by_type = _counted(product.answers(product.types)[cells], class_of_cell[cells], shape=(product.types.size, count))
    return Classes(product, servings=tuple(servings), cells=by_type)


def _served(answers: Ints, size: int, classes: Ints) -> Ints:
    """Give the class of each of a query's answers, or -1, from the answer and the class of each possible cell."""
    class_of_answer = np.full(size, -1, np.int32)
    class_of_answer[answers] = classes
    is_mixed = np.zeros(size, bool)
    is_mixed[answers[class_of_answer[answers] != classes]] = True
    class_of_answer[np.isin(class_of_answer, classes[is_mixed[answers]])] = -1
    return class_of_answer


def _counted(rows: Ints, classes: Ints, shape: tuple[int, int]) -> Histograms:
    """Count the pairs of a row and a class, leaving out those in no class."""
    is_kept = classes >= 0
    return histograms(rows[is_kept], classes[is_kept], np.ones(is_kept.sum()), shape)


@kernel()
def _take_in(
    stored: tuple,
    q: int,
    of_answer: tuple,
    pattern: Ints,
    is_open: Bools,
    needed: Ints,
    precision: Floats,
    weighted: Floats,
) -> None:
    """Add the evidence of query q to `precision` and `weighted`. Here i is a geounit, and k a class.

    Geounits with the same open types have one `pattern`. For each of those, `is_open` flags the supports, and `needed`
    counts the open answers in each class.
    """
    values, offsets, weights, numbers, ends = stored
    class_of_answer, support_of_answer = of_answer
    is_partial = len(ends) > 0
    classes = needed.shape[1]
    sums, found = np.zeros(classes, np.int64), np.zeros(classes, np.int64)
    for i in range(len(pattern)):
        if weights[i, q] == 0:
            continue
        sums[:] = 0
        found[:] = 0
        start = offsets[i, q]
        stop = ends[i, q] if is_partial else start + len(class_of_answer)
        for at in range(start, stop):
            answer = numbers[at] if is_partial else at - start
            k = class_of_answer[answer]
            if k >= 0 and is_open[pattern[i], support_of_answer[answer]]:
                sums[k] += values[at]
                found[k] += 1
        for k in range(classes):
            if found[k] > 0 and found[k] == needed[pattern[i], k]:
                weight = weights[i, q] / found[k]
                precision[i, k] += weight
                weighted[i, k] += weight * sums[k]
