"""What linking aims at: the releases' own tables in each block and in the areas above it, and how much each counts.

The weights are in nats for a miss of one. They were chosen by trials on made-up households, mostly Rhode Island's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from das.errors import BadInput
from das.model.arrays import Floats, Histograms, Ints, merge_cells, merge_rows, sum_by
from das.model.budget import variance
from das.model.product import Product
from das.model.schema import Query, is_finer
from das.public.linking.views import View

MAX_ANSWERS = 60_000  # in all the tables
PERSONS, HOUSEHOLDS = 0, 1  # the places of the linked releases among the evidence. Any further ones follow.
_SMALL_TABLE = 16  # answers. Those of a larger one count for less, since one move cannot suit very many.
_IN_AREAS = 2.0  # for a linked release's tables above the blocks
# In blocks, households are the better guide: there, the persons' roles take no account of the number of households.
_IN_BLOCKS = {PERSONS: 1.5, HOUSEHOLDS: 16.0}
_IN_ROUGH_BLOCKS = 0.1
_TRUST = 30  # times the precision of a table's own noise, if that gives more
_MOST_TRUSTED = 2.0
_LEAST_WEIGHT = 1e-6
_CARRIED = 0.5  # the weight of the misses of all the pack's areas so far, as a share of one area's
# A noisy release counts for more in that sum: it also measured the larger areas, so its errors cancel inside them.
_SURER_IN_SUMS = 16
_FROM_ABOVE = 0.5  # of a block's target for households: the published one is only one way to round its share


class Evidence(NamedTuple):
    """A release's counts in the areas of the lowest level that it has, in one pack."""

    product: Product
    counts: Histograms
    is_rough: bool = False  # whether it fitted those to their own noise, with no prior to steady them
    cap: int | None = None  # the most members of one household that they count


@dataclass(frozen=True)
class Aims:
    """The answers of all the views' tables that some person can count in. They are numbered from 1."""

    answers: Ints  # by entry and table. The views' entries lie end to end, after an entry 0 that counts in answer 0.
    published: list[Histograms]  # by level from the pack's, then area and answer
    weights: Floats  # by level and answer. A last level is for the sum of the pack's areas so far.
    from_above: Floats  # by answer: how much of a block's target is its share of its parent's
    households: Ints  # published in each block

    def targets(self, areas: Ints) -> list[Floats]:
        """Give each level's targets, by area and answer, for some consecutive blocks with these areas by level."""
        *upper, blocks = (counts[own[0] : own[-1] + 1].toarray() for counts, own in zip(self.published, areas.T))
        parents, households = areas[:, -2] - areas[0, -2], self.households[areas[:, -1]]
        shares = households / np.maximum(sum_by(households, parents, len(upper[-1])), 1)[parents]
        return [*upper, blocks + self.from_above * (shares[:, None] * upper[-1][parents] - blocks)]


def aims_of(views: Sequence[View], evidence: Sequence[Evidence], areas: Sequence[Ints], top: int) -> Aims:
    """Gather the views' tables. `areas` has each block's area at each level from `top`, the pack's, downward."""
    answers = np.zeros((1 + sum(len(view.answers) for view in views), max(len(v.tables) for v in views)), np.int64)
    published = [[_nothing(level, answers=1) for level in areas]]
    weights, from_above = [np.zeros((len(areas) + 1, 1))], [np.zeros(1)]
    entry, count = 1, 1
    for place, (view, own) in enumerate(zip(views, evidence)):
        for number, table in enumerate(view.tables):
            used = np.setdiff1d(view.answers[:, number], -1)
            renumbered = np.zeros(table.size + 1, np.int64)  # the last is for -1
            renumbered[used] = count + np.arange(len(used))
            answers[entry : entry + len(view.answers), number] = renumbered[view.answers[:, number]]
            count += len(used)
            lowest = merge_cells(own.counts, own.product.answers(table), table.size)[:, used]
            published.append(_by_level(lowest, areas, own.product.hierarchy.lowest - top))
            by_level = _weights_by_level(own, place, table, levels=range(top, top + len(areas)))
            weights.append(np.outer(by_level * np.cbrt(min(1, _SMALL_TABLE / len(used))), np.ones(len(used))))
            is_smoothed = place == HOUSEHOLDS and _trusted(own.product, table, top + len(areas) - 1) < _MOST_TRUSTED
            from_above.append(np.full(len(used), _FROM_ABOVE if is_smoothed else 0))
        entry += len(view.answers)
    if count > MAX_ANSWERS:
        raise BadInput(f"The releases' tables have {count:,} cells, and the limit is {MAX_ANSWERS:,}. Give fewer.")
    return Aims(
        answers=answers,
        published=[sparse.hstack(tables, format="csr") for tables in zip(*published)],
        weights=np.hstack(weights),
        from_above=np.hstack(from_above),
        households=evidence[HOUSEHOLDS].counts.sum(axis=1),
    )


def _nothing(areas: Ints, *, answers: int) -> Histograms:
    return sparse.csr_array((areas[-1] + 1, answers), dtype=np.int64)


def _by_level(counts: Histograms, areas: Sequence[Ints], own: int) -> list[Histograms]:
    """Add up the counts of the level `own` to each level above it. Those below it are left empty."""
    _, a_block = np.unique(areas[own], return_index=True)
    above = [merge_rows(counts, level[a_block], level[-1] + 1) for level in areas[: own + 1]]
    return above + [_nothing(level, answers=counts.shape[1]) for level in areas[own + 1 :]]


def _weights_by_level(evidence: Evidence, place: int, table: Query, *, levels: range) -> Floats:
    """Give the weight of a small table's answers at each level, and then in the sum of the pack's areas so far."""
    by_level = [_weight(evidence, place, table, level) for level in levels]
    in_sums = min(_SURER_IN_SUMS * by_level[0], _MOST_TRUSTED)
    return np.array([*by_level, _CARRIED * in_sums])


def _weight(evidence: Evidence, place: int, table: Query, level: int) -> float:
    """Give the weight of a small table's answers at one level. `place` is its release's among the evidence."""
    lowest = evidence.product.hierarchy.lowest
    if level > lowest:
        return 0.0
    trusted = _trusted(evidence.product, table, level)
    if place not in (PERSONS, HOUSEHOLDS):
        return trusted
    if level < lowest:
        return max(trusted, _IN_AREAS)
    return max(trusted, _IN_ROUGH_BLOCKS if evidence.is_rough else _IN_BLOCKS[place])


def _trusted(product: Product, table: Query, level: int) -> float:
    """Give the weight that follows from the noise of one level's queries, of those that a table is a sum of."""
    precision = 0.0
    for number, query in enumerate(product.queries):
        noise = product.budget.noise(level, reach=1, query=number)
        if noise and is_finer(query, table):
            precision += table.size / query.size / max(variance(noise), _LEAST_WEIGHT)
    return float(np.clip(_TRUST * precision, _LEAST_WEIGHT, _MOST_TRUSTED))
