"""Noisy measurements, and the weighted least-squares objective that they give a family."""

from dataclasses import dataclass, field

import numpy as np

from das.model.arrays import Floats, Ints
from das.model.kernels import kernel
from das.public.estimate.problem import Objective

# Below this, noise is as good as absent, and weights that span more orders of magnitude only hurt the solver.
LEAST_VARIANCE = 0.01
LEAST_LINEAR_VARIANCE = 1e-7  # for unbiased estimates, which need no solver: less would be lost in rounding error
_NONE = np.frombuffer(b"", np.int32)  # read-only, as Arrow's arrays are


@dataclass(frozen=True)
class Measurements:
    """The noisy answers of some geounits."""

    values: Ints  # every answer, end to end
    offsets: Ints  # where each geounit's answers to each query begin: by geounit, then query
    weights: Floats  # 1 / variance, likewise; 0 where the query was not measured
    numbers: Ints = field(default_factory=lambda: _NONE)  # where only some answers are measured: which each value is
    ends: Ints = field(default_factory=lambda: np.zeros((0, 0), np.int64))  # and where those of `offsets` end

    def of(self, rows: slice) -> "Measurements":
        """Take some of the geounits. Their answers are not copied."""
        return Measurements(self.values, self.offsets[rows], self.weights[rows], self.numbers, self.ends[rows])


def own_objective(measured: Measurements, answers: Ints, sizes: Ints, cells: Ints, skip: int = -1) -> Objective:
    """Build the least-squares objective of a family's own measurements: H = Q'WQ and b = Q'Wy, over `cells`.

    `answers` gives the answer that each of the product's cells counts in, by query and then cell, and `sizes` each
    query's number of answers. The query numbered `skip` is left out.
    """
    weights = np.array(measured.weights.T, order="C")
    if skip >= 0:
        weights[skip] = 0
    stored = measured.values, measured.offsets, measured.numbers, measured.ends
    return Objective(*_own_objective(stored, weights, answers, sizes, cells))


@kernel()
def _own_objective(stored: tuple, weights: Floats, answers: Ints, sizes: Ints, cells: Ints) -> tuple:
    """Give the fields of the `Objective`. Here q is a query, j one of the m cells, and i one of the n children.

    Each answer that several of the cells count in is a marginal. M is diagonal, and holds the queries' weights.
    """
    values, offsets, numbers, ends = stored
    queries, n = weights.shape
    m = len(cells)
    b, diagonal, guess = np.zeros((m, n)), np.zeros((m, n)), np.zeros((m, n))
    marginal_of = np.full((m, queries), -1, np.int64)
    entries = np.empty(m * queries, np.int64)
    rows = 0
    for q in range(queries):
        if not weights[q].any():
            continue
        members = np.zeros(sizes[q], np.int32)  # how many of the cells count in each answer
        for j in range(m):
            members[answers[q, cells[j]]] += 1
        numbered = np.full(sizes[q], -1, np.int32)  # each answer's marginal, once it has one
        for j in range(m):
            answer = answers[q, cells[j]]
            for i in range(n):
                if weights[q, i] > 0:
                    at = offsets[i, q] + answer
                    if len(ends):  # only some answers were measured
                        at = offsets[i, q] + np.searchsorted(numbers[offsets[i, q] : ends[i, q]], answer)
                        if at == ends[i, q] or numbers[at] != answer:  # this child cannot have the cell
                            continue
                    value = values[at]
                    b[j, i] += weights[q, i] * value
                    if sizes[q] == answers.shape[1]:  # the query has an answer for each cell
                        guess[j, i] = value
            if members[answer] == 1:  # a marginal of one cell is that cell
                diagonal[j] += weights[q]
                continue
            if numbered[answer] < 0:
                numbered[answer] = rows
                entries[rows] = q
                rows += 1
            marginal_of[j, q] = numbered[answer]
    cell_starts = np.zeros(m + 1, np.int64)
    cell_starts[1:] = np.cumsum((marginal_of >= 0).sum(1))
    flat = marginal_of.ravel()
    marginals = flat[flat >= 0]
    row_starts = np.arange(rows + 1)
    columns = row_starts[:-1]
    return b, diagonal, guess, cell_starts, marginals, row_starts, columns, entries[:rows], weights
