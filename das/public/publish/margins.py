"""Margins of error for the official counts, from the errors that a release's replicates make in the same figures.

A figure's margin is Student's t times the root mean square of those errors. That is taken about zero, and not about
their mean, so it covers an estimator's bias as well as its noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from das.model.arrays import Floats, Histograms, Ints
from das.model.intervals import COVERAGE
from das.model.product import MAX_RECORDS, Product
from das.public.publish.medians import STEPS
from das.public.publish.questions import Question
from das.public.release.method import BY_QUERY, gls_form
from das.store.release import MANIFEST, read_document
from das.store.replicates import Replicates

_STEADY_REPLICATES = 10
_MOST_NAMED_APART = 5  # tables that have the same caveat
_LEAST_REPLICATES = 2  # in which a share or a median must exist, to have a margin


@dataclass(frozen=True)
class Margins:
    """The errors of one question's figures in some areas, over all the replicates."""

    question: Question
    squares: Histograms  # their sum of squares, by area and then figure
    replicates: Ints  # in how many a figure exists, by area, and for medians then by figure: nobody has no share

    def with_replicate(self, start: Histograms, rerun: Histograms) -> "Margins":
        """Add one replicate's errors, from the areas' answers in its start and in its rerun."""
        question, has_figures = self.question, np.ones((start.shape[0], 1), bool)
        if question.kind != "count":
            gaps = question.figures_of(rerun) - question.figures_of(start)
            has_figures = ~np.isnan(gaps)
            errors = sparse.csr_array(np.nan_to_num(gaps))
        elif question.weights is not None:
            errors = (rerun - start) @ sparse.csr_array(question.weights)
        else:
            errors = rerun - start
        return Margins(question, self.squares + errors.astype(float).power(2), self.replicates + has_figures)

    def ends(self, start: int, stop: int, figures: Floats) -> dict[str, Floats]:
        """Give the `lower` and `upper` ends for some areas. Like `figures`, they are by area and then figure."""
        replicates = self.replicates[start:stop].astype(float)
        replicates[replicates < _LEAST_REPLICATES] = np.nan
        counts, which = np.unique(replicates, return_inverse=True)
        t = special.stdtrit(counts, (1 + COVERAGE) / 2)[which]
        margins = t * np.sqrt(self.squares[start:stop].toarray() / replicates)
        # A whole count is within a margin only if it is within the margin's whole part. So with a median's tenths.
        if self.question.kind == "count":
            margins = margins.astype(np.int64)
        lower, upper = figures - margins, figures + margins
        if self.question.kind == "median":
            steps, reach = np.rint(figures * STEPS), np.floor(margins * STEPS)
            lower, upper = (steps - reach) / STEPS, (steps + reach) / STEPS
        least, most = _range_of(self.question)
        return {"lower": np.clip(lower, least, most), "upper": np.clip(upper, least, most)}


def no_errors(question: Question, areas: int) -> Margins:
    """Begin the margins of this many areas, before any replicate."""
    return Margins(question, sparse.csr_array((areas, question.figures)), replicates=np.zeros((areas, 1), np.int64))


def _range_of(question: Question) -> tuple[float, float]:
    """Give the least and the most that a question's figures can be."""
    if question.medians:
        return question.medians.spans.min(), question.medians.spans.max()
    most = MAX_RECORDS
    if question.is_share and question.weights is not None:
        top, bottom = question.weights.T
        if (np.abs(top) <= bottom).all():
            most = 1
    return (-most if question.is_difference else 0), most


def margin_notes(replicates: Replicates, questions: Sequence[Question]) -> list[str]:
    """Say what the margins of these questions are, and give their `caveats`."""
    note = (
        f"{replicates.release.product.name}: lower and upper are 90% intervals, from {len(replicates)} replicates. "
        "Where they are equal, no replicate erred, which does not make the figure exact."
    )
    if any(question.is_share for question in questions):
        note += f" A share has none if its denominator is above zero in fewer than {_LEAST_REPLICATES} replicates."
    if any(question.medians for question in questions):
        note += f" A median has none if it is of somebody in fewer than {_LEAST_REPLICATES} replicates."
    return [note, *caveats(replicates, questions)]


def caveats(replicates: Replicates, questions: Sequence[Question] = ()) -> list[str]:
    """Give a sentence for each reason why the margins, of these questions or of any, may be too narrow."""
    release, product = replicates.release, replicates.release.product
    manifest, found = read_document(release.folder, MANIFEST), []
    if earlier := replicates.index.taken_as_exact:
        found.append(
            f"The margins of {product.name} leave out the noise in the {earlier} release that it builds on, so they "
            "are too narrow. To take that in, make each release's replicates with given.release and given.replicates."
        )
    if manifest["estimator"] == "bayes" and "gls" not in manifest:
        found.append(
            f"{release.folder.uri} was made under the first version's prior, and its replicates use today's. The "
            "margins leave out the first prior's greater bias in small blocks and enclaves."
        )
    if len(replicates) < _STEADY_REPLICATES:
        found.append(
            f"With fewer than {_STEADY_REPLICATES} replicates, margins are rough, and many are zero by chance."
        )
    if gls_form(product) == BY_QUERY:
        names = [question.name for question in questions if _is_measured_only_in_detail(product, question)]
        if len(names) > _MOST_NAMED_APART:
            names = [f"any of {', '.join(names)}"]
        found += [
            f"No query but the most detailed measures {name}, so its margins can be far too narrow in large "
            "areas. For those, use `das query` or `release.estimate`."
            for name in names
        ]
    return found


def _is_measured_only_in_detail(product: Product, question: Question) -> bool:
    """Say whether a question crosses attributes that no smaller query does.

    The stand-ins then know little of how those go together, so replicates miss the release's bias in that.
    """
    wanted = {axis.attribute for axis in question.axes}
    smaller = [query for query in product.queries if query.size < product.schema.size]
    return not any(wanted <= {axis.attribute for axis in query.axes} for query in smaller) and bool(wanted)
