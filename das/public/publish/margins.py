"""Margins of error for the official counts, from the errors that a release's replicates make in the same figures.

A figure's margin is Student's t times the root mean square of those errors. That is taken about zero, and not about
their mean, so it covers an estimator's bias as well as its noise.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from das.model.agreement import agreement_of
from das.model.arrays import Floats, Histograms, Ints
from das.model.product import MAX_RECORDS
from das.public.publish.questions import Question
from das.store.replicates import Replicates

COVERAGE = 0.9
_LEAST_REPLICATES = 2  # in which a share must exist, to have a margin


@dataclass(frozen=True)
class Margins:
    """The errors of one question's figures in some areas, over all the replicates."""

    question: Question
    squares: Histograms  # their sum of squares, by area and then figure
    replicates: Ints  # in how many each area has its figures: a share has none where its denominator is zero

    def with_replicate(self, start: Histograms, rerun: Histograms) -> "Margins":
        """Add one replicate's errors, from the areas' answers in its start and in its rerun."""
        question, has_figures = self.question, np.ones(start.shape[0], bool)
        if question.is_share:
            gaps = question.figures_of(rerun) - question.figures_of(start)
            has_figures = ~np.isnan(gaps[:, 0])
            errors = sparse.csr_array(np.nan_to_num(gaps))
        elif question.weights is not None:
            errors = (rerun - start) @ sparse.csr_array(question.weights)
        else:
            errors = rerun - start
        return Margins(question, self.squares + errors.astype(float).power(2), self.replicates + has_figures)

    def ends(self, start: int, stop: int, figures: Floats) -> dict[str, Floats]:
        """Give the `lower` and `upper` ends for some areas. Like `figures`, they are by area and then figure."""
        replicates = self.replicates[start:stop, None].astype(float)
        replicates[replicates < _LEAST_REPLICATES] = np.nan
        counts, which = np.unique(replicates, return_inverse=True)
        t = special.stdtrit(counts, (1 + COVERAGE) / 2)[which]
        margins = t * np.sqrt(self.squares[start:stop].toarray() / replicates)
        if not self.question.is_share:  # a whole count is within a margin only if it is within the margin's whole part
            margins = margins.astype(np.int64)
        least, most = _range_of(self.question)
        return {"lower": np.clip(figures - margins, least, most), "upper": np.clip(figures + margins, least, most)}


def no_errors(question: Question, areas: int) -> Margins:
    """Begin the margins of this many areas, before any replicate."""
    return Margins(question, sparse.csr_array((areas, question.figures)), replicates=np.zeros(areas, np.int64))


def _range_of(question: Question) -> tuple[int, int]:
    """Give the least and the most that a question's figures can be."""
    least = -MAX_RECORDS if question.is_difference else 0
    if question.is_share and question.weights is not None and (question.weights[:, 0] <= question.weights[:, 1]).all():
        return least, 1
    return least, MAX_RECORDS


def margin_notes(replicates: Replicates) -> list[str]:
    """Say what the margins are, and whether they leave out the noise of an earlier release."""
    release = replicates.release
    notes = [f"{release.product.name}: lower and upper are 90% intervals, from {len(replicates)} replicates."]
    return notes + left_out_of_margins(replicates)


def left_out_of_margins(replicates: Replicates) -> list[str]:
    """Give a sentence if the replicates take the counts of an earlier release as exact."""
    release = replicates.release
    if release.plan.given is None or replicates.index.given_replicates:
        return []
    earlier = agreement_of(release.product).earlier_product
    return [
        f"The margins of {release.product.name} leave out the noise in the {earlier} release that it agrees with, so "
        "they are too narrow. To take that in, make the replicates with given.release and given.replicates."
    ]
