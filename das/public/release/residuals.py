"""Sums of the NMF's noise that anyone can work out, because public facts say what the true answers add up to.

A parent's answer is the sum of its children's. An impossible cell is zero. An exact total is the sum of a query's
answers. In a large file, evenly spaced answers stand for the rest.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from das.model.agreement import agreement_of
from das.model.arrays import Bools, Ints, sum_by
from das.model.budget import Noise
from das.model.kernels import kernel
from das.model.tree import Geounits, Tree
from das.public.estimate.measurements import Measurements
from das.public.release.noise_size import Sample, sample_of
from das.public.release.reading import read_measurements, read_noises
from das.store.release import Release

_VALUES_PER_QUERY = 40_000  # in one shard and level: enough to see a tenth too little variance in a few shards
_LEAST_ANSWERS = 8  # for each geounit and query
_VALUES_IN_TOTALS = 50 * _VALUES_PER_QUERY  # more, since all of a query's answers make just one residual


@dataclass(frozen=True)
class Level:
    """The noisy answers of some geounits of one geolevel."""

    geounits: Geounits
    measured: Measurements
    noises: list[Noise]
    which: Ints  # by geounit, then query: its entry of `noises`, or -1 if it is not measured
    is_partial: bool  # whether a row may hold only some of its query's answers

    def spaced_answers(self, rows: Ints, query: int, size: int, most: int) -> tuple[Ints, Bools]:
        """Choose up to `most` evenly spaced answers among those measured, for each of these geounits.

        Returns the answers' numbers, and which of them are real: a geounit that has fewer is padded.
        """
        steps = np.arange(min(most, size))
        if not self.is_partial:
            answers = steps * size // len(steps)
            return np.broadcast_to(answers, (len(rows), len(answers))), self.which[rows, query, None] >= 0
        starts = self.measured.offsets[rows, query, None]
        lengths = self.measured.ends[rows, query, None] - starts
        is_real = steps < lengths
        at = starts + steps * lengths // np.clip(lengths, 1, len(steps))
        return _taken(self.measured.numbers, at, where=is_real), is_real

    def values_at(self, rows: Ints, query: int, answers: Ints) -> tuple[Ints, dict[Noise, Bools]]:
        """Give these answers of these geounits, with 0 for one that is not measured; and where each noise was used."""
        which = self.which[rows, query, None]
        if self.is_partial:
            at, is_measured = self._search(rows, query, answers)
        else:
            at = self.measured.offsets[rows, query, None] + answers
            is_measured = which >= 0
        values = _taken(self.measured.values, at, where=is_measured)
        used = np.unique(which[which >= 0]).tolist()
        return values, {self.noises[noise]: (which == noise) & is_measured for noise in used}

    def _search(self, rows: Ints, query: int, answers: Ints) -> tuple[Ints, Bools]:
        """Find where these answers are among the values, and which are there at all."""
        spans = self.measured.offsets[rows, query], self.measured.ends[rows, query]
        wanted = np.array(np.broadcast_to(answers, (len(rows), answers.shape[1])), np.int64, order="C")
        at = _places(self.measured.numbers, *spans, wanted)
        return at, at >= 0

    def count_answers(self, rows: Ints, query: int, size: int) -> Ints:
        """Count the answers to a query that each of these geounits has, as a column."""
        if not self.is_partial:
            return np.full((len(rows), 1), size)
        return self.measured.ends[rows, query, None] - self.measured.offsets[rows, query, None]


def _taken(values: Ints, at: Ints, *, where: Bools) -> Ints:
    """Give the values at some places, and 0 outside `where`. Geounits that are all empty have no values at all."""
    if not len(values):
        return np.zeros(np.broadcast_shapes(at.shape, where.shape), values.dtype)
    return np.where(where, values.take(at, mode="clip"), 0)


@kernel()
def _places(numbers: Ints, starts: Ints, ends: Ints, wanted: Ints) -> Ints:
    """Find each geounit's `wanted` answers in its span of `numbers`, or -1."""
    places = np.full(wanted.shape, -1)
    for i in range(len(wanted)):
        for j, answer in enumerate(wanted[i]):
            at = starts[i] + np.searchsorted(numbers[starts[i] : ends[i]], answer)
            if at < ends[i] and numbers[at] == answer:
                places[i, j] = at
    return places


def read_level(release: Release, geounits: Geounits) -> Level:
    """Read the noisy answers of some geounits, from the files of their shards."""
    measured = read_measurements(release, geounits, geounits.shards)
    noises, which = read_noises(release, geounits, geounits.shards)
    return Level(geounits, measured, noises, which, is_partial=not agreement_of(release.product).measures_all)


def residual_samples(
    release: Release, tree: Tree, own: range, level: Callable[[int], Level], open_types: Bools | None
) -> list[Sample]:
    """Sample the residuals of the levels `own` of a tree that runs down from the root, and of the families below them.

    `level` reads a level's answers. `open_types` has the types that each geounit of the lowest can hold, if known.
    """
    agreement = agreement_of(release.product)
    samples: list[Sample] = []
    for number in own:
        if agreement.measures_all:
            is_lowest = number == len(tree) - 1
            samples += _impossible_cells(release, level(number), open_types if is_lowest else None)
        if not agreement.repeats_counts:  # or else the answers that are not measured may hold records
            samples += _exact_totals(release, level(number))
        if number + 1 < len(tree):
            for top, families, stand_ins in _stand_ins(tree, number):
                pieces = [level(number + 1)] if number + 1 in own else _by_file(release, tree[number + 1])
                samples += _families(release, level(top), stand_ins, families, tree[number + 1], pieces)
    return samples


def _by_file(release: Release, geounits: Geounits) -> Iterator[Level]:
    """Read some geounits' answers a shard at a time, since those of a wide family may not fit in memory together."""
    for shard in np.unique(geounits.shards).tolist():
        yield read_level(release, geounits.take(np.flatnonzero(geounits.shards == shard)))


def _stand_ins(tree: Tree, level: int) -> Iterator[tuple[int, Ints, Ints]]:
    """Yield each level that measures some parents of several children at `level`, those parents, and their rows there.

    An only child has the same records as its parent, which is measured in its place.
    """
    families = np.flatnonzero(np.bincount(tree[level + 1].parents) > 1)
    rows = families  # of their ancestors at `top`
    for top in range(level, -1, -1):
        is_measured = tree[top].reach[rows] > 0
        if is_measured.any():
            yield top, families[is_measured], rows[is_measured]
        families = families[~is_measured]
        rows = tree[top].parents[rows[~is_measured]]


@dataclass
class _Residuals:
    """Some parents' answers to one query, less those of the children that have been read so far."""

    answers: Ints  # by family
    is_used: Bools
    values: Ints
    draws: dict[Noise, Ints]


def _families(
    release: Release, above: Level, stand_ins: Ints, families: Ints, children: Geounits, pieces: Iterable[Level]
) -> Iterator[Sample]:
    """Sample each parent's answers less the sum of its children's. `pieces` has each of the children once."""
    most = _most_answers(np.isin(children.parents, families).sum())
    of_queries: dict[int, _Residuals] = {}
    for number, query in enumerate(release.product.queries):
        if (above.which[stand_ins, number] >= 0).any():
            answers, is_real = above.spaced_answers(stand_ins, number, query.size, most)
            values, noises = above.values_at(stand_ins, number, answers)
            draws = {noise: where.astype(np.int64) for noise, where in noises.items()}
            of_queries[number] = _Residuals(answers, is_real, values.astype(np.int64), draws)
    for below in pieces:
        rows = np.flatnonzero(np.isin(below.geounits.parents, families))
        family = np.searchsorted(families, below.geounits.parents[rows])
        by_family = partial(sum_by, group=family, groups=len(families))
        for number, residuals in of_queries.items():
            is_unmeasured = below.which[rows, number] < 0
            residuals.is_used = residuals.is_used & (by_family(is_unmeasured.astype(np.int64)) == 0)[:, None]
            if is_unmeasured.all():
                continue
            values, noises = below.values_at(rows, number, residuals.answers[family])
            residuals.values -= by_family(values.astype(np.int64))
            for noise, where in noises.items():
                residuals.draws[noise] = residuals.draws.get(noise, 0) + by_family(where.astype(np.int64))
    group = f"each {release.product.hierarchy.levels[children.level]} summed to its parent"
    for residuals in of_queries.values():
        if residuals.is_used.any():
            yield sample_of(group, residuals.values, residuals.is_used, residuals.draws, _is_centred(release))


def _impossible_cells(release: Release, level: Level, open_types: Bools | None) -> Iterator[Sample]:
    """Sample the answers for single cells that a structural zero or a lack of units rules out."""
    product, rows = release.product, np.arange(len(level.geounits))
    types, possible = product.answers(product.types), product.possible_cells()
    if open_types is None:
        open_types = np.ones((len(rows), product.types.size), bool)
    cells = np.flatnonzero(~possible | np.any(~open_types, axis=0).take(types))
    most = min(_most_answers(len(rows)), len(cells))
    cells = cells[np.arange(most) * len(cells) // max(most, 1)]  # evenly spaced
    is_zero = ~possible[cells] | ~open_types[:, types[cells]]
    for number, query in enumerate(product.queries):
        is_measured = level.which[:, number, None] >= 0
        if query.size == product.schema.size and (is_zero & is_measured).any():
            values, draws = level.values_at(rows, number, product.answers(query)[cells][None])
            group = f"the impossible cells of each {_name(release, level)}"
            yield sample_of(group, values, is_zero & is_measured, draws, _is_centred(release))


def _exact_totals(release: Release, level: Level) -> Iterator[Sample]:
    """Sample the sum of a query's answers less the invariant total, where a geounit is the whole of its area."""
    product, geounits = release.product, level.geounits
    may_be_divided = release.plan.spine.name != "standard" and 0 < geounits.level < product.hierarchy.lowest
    if geounits.level > product.exact_level or (geounits.level == product.exact_level and may_be_divided):
        return
    for number, query in enumerate(product.queries):
        rows = np.flatnonzero(level.which[:, number] >= 0)[: max(1, _VALUES_IN_TOTALS // query.size)]
        if len(rows):
            values, noises = level.values_at(rows, number, np.arange(query.size)[None])
            residuals = values.sum(axis=1, dtype=np.int64, keepdims=True) - geounits.totals[rows, None]
            answers = level.count_answers(rows, number, query.size)
            draws = {noise: np.where(where.any(axis=1, keepdims=True), answers, 0) for noise, where in noises.items()}
            group = f"the exact total of each {_name(release, level)}"
            yield sample_of(group, residuals, used=np.ones(1, bool), draws=draws, is_centred=_is_centred(release))


def _most_answers(geounits: int) -> int:
    return max(_LEAST_ANSWERS, _VALUES_PER_QUERY // geounits)


def _is_centred(release: Release) -> bool:
    """Say whether the true answers surely cancel. Another program's may not, nor those under a given release."""
    return not release.plan.is_imported and not agreement_of(release.product).repeats_counts


def _name(release: Release, level: Level) -> str:
    return release.product.hierarchy.levels[level.geounits.level]
