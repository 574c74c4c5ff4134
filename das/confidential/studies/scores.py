"""Errors over a set of areas, kept as sums so that any number of tasks' scores add up to the whole's.

An error is a published count less the true one.
"""

from collections import Counter
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from das.confidential.studies.sizes import STEPS, step_of
from das.confidential.studies.views import Views, totals_in
from das.model.arrays import Floats, Histograms, Ints, Texts, entry_rows, sum_by

SHARES = (0, 0.5, 0.7, 0.9, 1)  # of an area's largest group: where each class of areas begins
_WORST = 5  # how many of the largest errors are listed
_OUTLIER = 0.1  # a larger relative error is an outlier
_LEAST_DISTRICT = 500  # persons: smaller areas are left out of the redistricting test
_SHARE_TOLERANCE = 0.05 + 1e-12  # in that test: five points, and a little for rounding


@dataclass(frozen=True)
class AreaAnswers:
    """Some areas' answers to the views, in the truth and in each subject."""

    names: Texts
    truth: Histograms
    published: list[Histograms]  # by subject
    unbiased: list[Floats | None]  # totals, by subject


@dataclass(frozen=True)
class _Sums:
    """A record whose fields are all sums, so that two records add up field by field."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, field.name) + getattr(other, field.name) for field in fields(self)))


@dataclass(frozen=True)
class CellErrors(_Sums):
    """Sums of the errors in every count of some areas. Each is by view."""

    signed: Floats
    absolute: Floats
    squared: Floats
    relative: Floats
    absolute_relative: Floats
    outliers: Floats


@dataclass(frozen=True)
class ErrorSources(_Sums):
    """Sums of the two terms of the error in a total.

    The noise is the unbiased total less the true one. The adjustment is the published total less the unbiased one.
    """

    noise: float
    squared_noise: float
    adjustment: float
    squared_adjustment: float
    noise_by_size: Floats
    squared_noise_by_size: Floats


@dataclass(frozen=True)
class Redistricting(_Sums):
    """How many areas took the Bureau's test of their largest group's share, and how many passed."""

    tested: int
    passed: int


@dataclass(frozen=True)
class Miss:
    """One area's true and published totals."""

    area: str
    true: int
    published: int


@dataclass
class Score:
    """One subject's errors on one set of areas."""

    areas: int
    cells: CellErrors
    by_size: list[Counter[int]]  # for each of the `STEPS` of size, how many areas have each error in their total
    by_homogeneity: list[Counter[int]]  # likewise, for each class of `SHARES`
    sources: ErrorSources | None  # None if the subject has no unbiased totals
    redistricting: Redistricting
    worst: list[Miss]

    def add(self, other: "Score") -> "Score":
        """Take in the same subject's score on other areas. Returns this score."""
        self.areas += other.areas
        self.cells += other.cells
        for ours, theirs in zip(self.by_size + self.by_homogeneity, other.by_size + other.by_homogeneity):
            ours.update(theirs)
        if self.sources and other.sources:
            self.sources += other.sources
        self.redistricting += other.redistricting
        self.worst = _worst(self.worst + other.worst)
        return self


@dataclass
class BlockScore:
    """One subject's errors of the kinds that only blocks are scored on."""

    blocks_by_size: Counter[int]  # by true total
    error_by_size: Counter[int]  # the sum of the errors in those blocks' totals
    enclaves: int  # blocks whose largest group is not that of the area around them
    enclave_error: int  # the sum of the errors in that group
    impossible: dict[str, Counter[str]]  # blocks, by what is wrong with them, then "truth" or "published"

    def add(self, other: "BlockScore") -> "BlockScore":
        """Take in the same subject's score on other blocks. Returns this score."""
        self.blocks_by_size.update(other.blocks_by_size)
        self.error_by_size.update(other.error_by_size)
        self.enclaves += other.enclaves
        self.enclave_error += other.enclave_error
        for fault, blocks in other.impossible.items():
            self.impossible[fault].update(blocks)
        return self


def score_areas(views: Views, areas: AreaAnswers, subject: int) -> Score:
    """Score one subject, by its number, on these areas."""
    truth, published = areas.truth, areas.published[subject]
    true_totals, published_totals = totals_in(truth), totals_in(published)
    errors = published_totals - true_totals

    size_class = step_of(true_totals)
    largest_share = views.aid("groups", truth).max(axis=1) / np.maximum(true_totals, 1)
    share_class = np.searchsorted(SHARES, largest_share, "right") - 1
    share_class[true_totals == 0] = -1  # an empty area is in no class

    misses = [
        Miss(areas.names[row], true=int(true_totals[row]), published=int(published_totals[row]))
        for row in np.argsort(-np.abs(errors), kind="stable")[:_WORST]
    ]
    return Score(
        areas=len(errors),
        cells=_cell_errors(views, truth, published),
        by_size=_errors_by_class(errors, size_class, classes=len(STEPS)),
        by_homogeneity=_errors_by_class(errors, share_class, classes=len(SHARES)),
        sources=_sources(true_totals, published_totals, areas.unbiased[subject], size_class),
        redistricting=_redistricting(views, truth, published),
        worst=_worst(misses),
    )


def _worst(misses: list[Miss]) -> list[Miss]:
    """Keep the largest misses, largest first."""
    in_order = sorted(misses, key=lambda miss: (-abs(miss.published - miss.true), miss.area, miss.true, miss.published))
    return in_order[:_WORST]


def _errors_by_class(errors: Ints, class_of: Ints, classes: int) -> list[Counter[int]]:
    return [Counter(errors[class_of == number].tolist()) for number in range(classes)]


def _cell_errors(views: Views, truth: Histograms, published: Histograms) -> CellErrors:
    """Add up the errors in each view. As in the Bureau's code, a true count of zero has no relative error."""
    differences = published - truth
    errors = differences.data.astype(float)
    true = truth[entry_rows(differences), differences.indices] if differences.nnz else np.zeros(0)
    relative = np.divide(errors, true, out=np.zeros_like(errors), where=true > 0)
    view = np.searchsorted(views.starts, differences.indices, "right") - 1

    def by_view(terms: Floats) -> Floats:
        return np.bincount(view, weights=terms, minlength=len(views.each))

    return CellErrors(
        signed=by_view(errors),
        absolute=by_view(abs(errors)),
        squared=by_view(errors * errors),
        relative=by_view(relative),
        absolute_relative=by_view(abs(relative)),
        outliers=by_view(abs(relative) > _OUTLIER),
    )


def _sources(true: Ints, published: Ints, unbiased: Floats | None, size_class: Ints) -> ErrorSources | None:
    """Split the errors in some totals into the noise and the adjustment."""
    if unbiased is None:
        return None
    noise = unbiased - true
    adjustment = published - unbiased
    return ErrorSources(
        noise=noise.sum(),
        squared_noise=noise @ noise,
        adjustment=adjustment.sum(),
        squared_adjustment=adjustment @ adjustment,
        noise_by_size=np.bincount(size_class, weights=noise, minlength=len(STEPS)),
        squared_noise_by_size=np.bincount(size_class, weights=noise**2, minlength=len(STEPS)),
    )


def _redistricting(views: Views, truth: Histograms, published: Histograms) -> Redistricting:
    """Test whether each area's largest group has nearly its true share. The published figures choose the group."""
    if not views.has("redistricting"):
        return Redistricting(tested=0, passed=0)
    is_tested = totals_in(truth) >= _LEAST_DISTRICT
    true_groups = views.aid("redistricting", truth)[is_tested]
    published_groups = views.aid("redistricting", published)[is_tested]
    largest = published_groups.argmax(axis=1)

    def share(groups: Ints) -> Floats:
        return groups[np.arange(len(groups)), largest] / np.maximum(groups.sum(axis=1), 1)

    is_near = abs(share(published_groups) - share(true_groups)) <= _SHARE_TOLERANCE
    passes = is_near & published_groups.any(axis=1)
    return Redistricting(tested=len(passes), passed=int(passes.sum()))


def score_blocks(views: Views, blocks: AreaAnswers, subject: int, parents: Ints, occupied: Ints | None) -> BlockScore:
    """Score one subject, by its number, on what only blocks are scored on.

    `parents` has each block's area at the level above, and `occupied` its occupied units in a release of units.
    """
    truth, published = blocks.truth, blocks.published[subject]
    true_groups = views.aid("groups", truth)
    errors = views.aid("groups", published) - true_groups
    totals = true_groups.sum(axis=1)
    sizes, size_of, counts = np.unique(totals, return_inverse=True, return_counts=True)
    error_by_size = sum_by(errors.sum(axis=1), size_of, len(sizes))

    largest = true_groups.argmax(axis=1)
    largest_around = sum_by(true_groups, parents, parents.max() + 1).argmax(axis=1)[parents]
    enclaves = np.flatnonzero((largest != largest_around) & (totals > 0))
    return BlockScore(
        blocks_by_size=Counter(dict(zip(sizes.tolist(), counts.tolist()))),
        error_by_size=Counter(dict(zip(sizes.tolist(), error_by_size.tolist()))),
        enclaves=len(enclaves),
        enclave_error=int(errors[enclaves, largest[enclaves]].sum()),
        impossible=_impossible_blocks(views, truth, published, occupied),
    )


def _impossible_blocks(
    views: Views, truth: Histograms, published: Histograms, occupied: Ints | None
) -> dict[str, Counter[str]]:
    """Count the blocks whose figures a reader would not believe."""
    impossible: dict[str, Counter[str]] = {}
    if views.has("votingage"):
        impossible["children and no adult"] = Counter(
            truth=_blocks_of_children(views, truth), published=_blocks_of_children(views, published)
        )
    if occupied is not None and views.has("hhgq"):
        residents = views.aid("hhgq", published)[:, 0]
        unhoused = (residents > 0) & (occupied == 0)
        impossible["household residents and no occupied unit"] = Counter(published=int(unhoused.sum()))
        impossible["more occupied units than residents"] = Counter(published=int((occupied > residents).sum()))
    return impossible


def _blocks_of_children(views: Views, answers: Histograms) -> int:
    ages = views.aid("votingage", answers)
    children, adults = ages[:, 0], ages[:, 1]
    return int(((children > 0) & (adults == 0)).sum())
