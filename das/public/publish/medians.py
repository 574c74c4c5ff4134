"""Medians by the Census Bureau's method: a level's records are spread evenly over it, and the result is rounded."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from das.model.arrays import Floats, Histograms, Ints, entry_rows, run_starts
from das.model.named_table import NamedTable

STEPS = 10  # in one unit: a median has one decimal
_NUDGE = 1e-9  # so that a half is rounded up, though floating point may put it just below


@dataclass(frozen=True, eq=False)
class Medians:
    """How a table's medians follow from its answers."""

    spans: Floats  # by level: where it begins, and where it ends
    distributions: Histograms  # by answer, then by cell and level together: 1 where the answer counts there

    def of(self, answers: Histograms) -> Floats:
        """Give the medians by area and then cell. That of nobody is NaN.

        Where just half the records lie below some empty levels, the median is in the middle of those.
        """
        levels = len(self.spans)
        cells = self.distributions.shape[1] // levels
        counts = answers @ self.distributions
        counts.eliminate_zeros()
        counts.sort_indices()
        # The entries of each area and cell are now one run, with their levels in order.
        cell, level = np.divmod(counts.indices, levels)
        figure = entry_rows(counts) * cells + cell
        starts = run_starts(figure)
        before = np.concatenate([[0], np.cumsum(counts.data)])
        halves = (before[starts] + before[np.append(starts, len(figure))[1:]]) / 2

        def reached_in(entry: Ints) -> Floats:
            begin, end = self.spans[level[entry]].T
            return begin + (end - begin) * (halves - before[entry]) / counts.data[entry]

        least = reached_in(np.searchsorted(before, halves, side="left") - 1)
        most = reached_in(np.searchsorted(before, halves, side="right") - 1)
        medians = np.full(answers.shape[0] * cells, np.nan)
        medians[figure[starts]] = np.floor(STEPS * (least + most) / 2 + 0.5 + _NUDGE) / STEPS
        return medians.reshape(-1, cells)


def medians_of(table: NamedTable) -> Medians | None:
    """Prepare a table's medians, if that is what it gives."""
    if not table.median:
        return None
    spans = np.array(table.median.spans, float)
    answer, cell = np.nonzero(table.sums)
    column = cell * len(spans) + table.level_of_answer[table.median.attribute][answer]
    shape = len(table.sums), len(table.cells) * len(spans)
    return Medians(spans, sparse.csr_array((np.ones(len(answer), np.int64), (answer, column)), shape=shape))
