"""Noisy measurements, and the weighted least-squares objective that they give a family."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from das.model.arrays import Floats, Ints
from das.model.kernels import kernel
from das.public.estimate.problem import Objective, Weighted

# Below this, noise is as good as absent, and weights that span more orders of magnitude only hurt the solver.
LEAST_VARIANCE = 0.01
LEAST_LINEAR_VARIANCE = 1e-7  # for unbiased estimates, which need no solver: less would be lost in rounding error
_NONE = np.frombuffer(b"", np.int32)  # read-only, as Arrow's arrays are


class ChildSums(NamedTuple):
    """Second estimates of some answers of some geounits, each of which is the sum of the children's estimates."""

    starts: Ints  # where each geounit's begin; empty where nothing has been added up
    ends: Ints
    answers: Ints  # each one's number, with the queries end to end. A geounit's are in order.
    values: Floats
    weights: Floats  # 1 / variance

    def of(self, rows: slice | Ints) -> "ChildSums":
        """Take some of the geounits. Their sums are not copied."""
        return self._replace(starts=self.starts[rows], ends=self.ends[rows])


NO_SUMS = ChildSums(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0), np.zeros(0))


@dataclass(frozen=True)
class Measurements:
    """The noisy answers of some geounits."""

    values: Ints  # every answer, end to end
    offsets: Ints  # where each geounit's answers to each query begin: by geounit, then query
    weights: Floats  # 1 / variance, likewise; 0 where the query was not measured
    numbers: Ints = field(default_factory=lambda: _NONE)  # where only some answers are measured: which each value is
    ends: Ints = field(default_factory=lambda: np.zeros((0, 0), np.int64))  # and where those of `offsets` end
    below: ChildSums = NO_SUMS  # what their subtrees say of the same answers, with independent noise

    def of(self, rows: slice) -> "Measurements":
        """Take some of the geounits. Their answers are not copied."""
        own = {"offsets": self.offsets[rows], "weights": self.weights[rows], "ends": self.ends[rows]}
        return replace(self, **own, below=self.below.of(rows))

    @property
    def arrays(self) -> tuple:
        """The fields, as a kernel takes them."""
        return self.values, self.offsets, self.weights, self.numbers, self.ends, self.below


def only_sums(sums: ChildSums, geounits: int, queries: int) -> Measurements:
    """Give the measurements of some geounits that have none of their own."""
    shape = (geounits, queries)
    return Measurements(_NONE, offsets=np.zeros(shape, np.int64), weights=np.zeros(shape), below=sums)


def own_objective(
    measured: Measurements, answers: Ints, sizes: Ints, cells: Ints, skip: int = -1
) -> tuple[Objective, Weighted]:
    """Build the least-squares objective of a family's measurements: H = Q'WQ and b = Q'Wy, over `cells`.

    Also gives what was measured of each entry alone. `answers` gives the answer that each of the product's cells counts
    in, by query and then cell, and `sizes` each query's number of answers. The query numbered `skip` is left out.
    """
    firsts = np.cumsum(sizes) - sizes
    is_used = measured.weights.any(axis=0) | _has_sums(measured.below, firsts)
    if skip >= 0:
        is_used[skip] = False
    *fields, alone = _own_objective(measured.arrays, np.flatnonzero(is_used), answers, sizes, firsts, cells)
    objective = Objective(*fields)
    return objective, Weighted(values=alone, weights=objective.diagonal)


def _has_sums(below: ChildSums, firsts: Ints) -> Ints:
    """Flag the queries of which some geounit has a sum. `firsts` numbers the first answer of each."""
    found = np.zeros(len(firsts), bool)
    for start, end in zip(below.starts, below.ends):
        found |= np.diff(np.searchsorted(below.answers[start:end], firsts), append=end - start) > 0
    return found


def measured_totals(measured: Measurements, sizes: Ints, query: int) -> Weighted:
    """Give each geounit's estimate of the one answer of a query."""
    found = np.zeros((2, len(measured.weights)))
    _look_up(found[0], found[1], measured.arrays, query, sizes[:query].sum(), 0)
    return Weighted(values=found[0], weights=found[1])


def measured_answers(
    measured: Measurements, sizes: Ints, queries: Ints, starts: Ints, answers: Ints
) -> tuple[Floats, Floats]:
    """Give each geounit's estimates of some answers, and their variances, by answer and then geounit.

    The answers of each of `queries` begin at its entry of `starts`. A query of -1 is one that nobody measures.
    """
    firsts = np.cumsum(sizes) - sizes
    has_sums = bool((measured.below.ends > measured.below.starts).any())
    is_known = (measured.weights.max(axis=0) > 0) | has_sums
    values, weights = np.zeros((2, len(answers), len(measured.weights)))
    known = np.where((queries >= 0) & is_known[queries], queries, -1)
    _look_up_all(values, weights, measured.arrays, firsts, known, starts, answers)
    with np.errstate(divide="ignore"):
        return values, 1 / weights


@kernel()
def _look_up_all(
    values: Floats, weights: Floats, stored: tuple, firsts: Ints, queries: Ints, starts: Ints, answers: Ints
) -> None:
    for t, q in enumerate(queries):
        if q >= 0:
            for a in range(starts[t], starts[t + 1]):
                _look_up(values[a], weights[a], stored, q, firsts[q], answers[a])


@kernel(inline="always")
def _look_up(found: Floats, found_weights: Floats, stored: tuple, q: int, first: int, answer: int) -> None:
    """Write each geounit's estimate of one answer of the query q, and its weight. `first` numbers q's first answer.

    An estimate is the inverse-variance mean of the geounit's own measurement and its children's sum.
    """
    values, offsets, weights, numbers, ends, below = stored
    for i in range(len(found)):
        value, weight = 0.0, weights[i, q]
        if weight > 0 and not len(ends):
            value = values[offsets[i, q] + answer]
        elif weight > 0:  # only some answers were measured
            at = offsets[i, q] + answer  # which is its place if none before it was left out
            if at >= ends[i, q] or numbers[at] != answer:
                at = offsets[i, q] + np.searchsorted(numbers[offsets[i, q] : ends[i, q]], answer)
            if at < ends[i, q] and numbers[at] == answer:
                value = values[at]
            else:
                weight = 0.0
        if len(below.starts):
            at = below.starts[i] + np.searchsorted(below.answers[below.starts[i] : below.ends[i]], first + answer)
            if at < below.ends[i] and below.answers[at] == first + answer:
                weight += below.weights[at]
                value += (below.values[at] - value) * below.weights[at] / weight
        found[i], found_weights[i] = value, weight


@kernel()
def _own_objective(stored: tuple, queries: Ints, answers: Ints, sizes: Ints, firsts: Ints, cells: Ints) -> tuple:
    """Give the fields of the `Objective`, and the mean of the answers that each entry alone counts in.

    Here q is a query, j one of the m cells, and i one of the n children. Each answer that several of the cells count
    in is a marginal. M is diagonal, and holds the marginals' weights.
    """
    m, n = len(cells), len(stored[1])
    marginal_of, rows = _marginals(queries, answers, sizes, cells)
    b, diagonal, guess, alone = np.zeros((m, n)), np.zeros((m, n)), np.zeros((m, n)), np.zeros((m, n))
    sums, coefficients = np.empty((rows, n)), np.empty((rows, n))
    value, weight = np.empty(n), np.empty(n)
    looked_up = 0  # marginals are numbered in the order in which they are met
    for column, q in enumerate(queries):
        for j in range(m):
            r = marginal_of[j, column]
            if r == looked_up:
                _look_up(sums[r], coefficients[r], stored, q, firsts[q], answers[q, cells[j]])
                looked_up += 1
            if r >= 0:
                for i in range(n):
                    b[j, i] += coefficients[r, i] * sums[r, i]
                continue
            _look_up(value, weight, stored, q, firsts[q], answers[q, cells[j]])
            for i in range(n):
                b[j, i] += weight[i] * value[i]
                diagonal[j, i] += weight[i]
                if weight[i] > 0:
                    alone[j, i] += (value[i] - alone[j, i]) * weight[i] / diagonal[j, i]
                    if sizes[q] == answers.shape[1]:  # the query has an answer for each cell
                        guess[j, i] = value[i]
    cell_starts = np.zeros(m + 1, np.int64)
    cell_starts[1:] = np.cumsum((marginal_of >= 0).sum(1))
    flat = marginal_of.ravel()
    row_starts = np.arange(rows + 1)
    each_row = row_starts[:-1]
    return b, diagonal, guess, cell_starts, flat[flat >= 0], row_starts, each_row, each_row, coefficients, alone


@kernel()
def _marginals(queries: Ints, answers: Ints, sizes: Ints, cells: Ints) -> tuple[Ints, int]:
    """Number the answers that several of the cells count in. Returns each cell's, or -1, by query; and how many."""
    marginal_of = np.full((len(cells), len(queries)), -1, np.int64)
    rows = 0
    for column, q in enumerate(queries):
        members = np.zeros(sizes[q], np.int32)  # how many of the cells count in each answer
        for cell in cells:
            members[answers[q, cell]] += 1
        numbered = np.full(sizes[q], -1, np.int32)  # each answer's marginal, once it has one
        for j, cell in enumerate(cells):
            answer = answers[q, cell]
            if members[answer] > 1 and numbered[answer] < 0:
                numbered[answer] = rows
                rows += 1
            marginal_of[j, column] = numbered[answer]
    return marginal_of, rows
