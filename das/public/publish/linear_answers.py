"""A question in the coordinates of GLS: the sums of dense cells to follow, and the figures that their moments give."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from das.model.arrays import Floats, Ints, sum_by
from das.public.estimate.basis import Basis
from das.public.publish.questions import Question

# Nearer zero than this many standard errors, a denominator makes a ratio's error far from normal.
LEAST_DENOMINATOR = 4


@dataclass(frozen=True)
class LinearAnswers:
    """How to estimate a question's figures."""

    question: Question
    basis: Basis
    sums: Floats  # by sum, then dense cell
    answers: Ints  # the question's answer at each sum and free cell

    def figures(self, mean: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        """Turn the moments of `sums` into estimates and variances, by area and figure."""
        by_subset = self.basis.by_subset(covariance)
        if self.question.weights is None:
            order = np.argsort(self.answers.ravel())
            variances = np.repeat(np.einsum("ntii->ni", by_subset), self.basis.shape[1], axis=1)
            return mean.reshape(len(mean), -1)[:, order], variances[:, order]

        values = np.tensordot(mean, self._weights, axes=([1, 2], [1, 2]))
        variances = np.tensordot(by_subset, self._products(self._weights, self._weights), axes=([1, 2, 3], [1, 2, 3]))
        if not self.question.is_share:
            return values, variances
        between = np.tensordot(by_subset, self._products(self._weights[:1], self._weights[1:])[0], axes=3)
        return share_of(values, variances, between=between)

    @cached_property
    def _weights(self) -> Floats:
        """The question's weights, by its own sums, then those of dense cells, then free cell."""
        assert self.question.weights is not None
        return np.moveaxis(self.question.weights[self.answers], -1, 0).astype(float)

    def _products(self, left: Floats, right: Floats) -> Floats:
        """Give the weights on a covariance, by subset, with which it sums to that of each pair of weighted sums."""
        products = []
        for keys in self.basis.margin_keys:
            margin = np.unique(keys, return_inverse=True)[1]
            products.append(_summed(left, margin) @ _summed(right, margin).swapaxes(1, 2))
        return np.stack(products, axis=1)


def share_of(values: Floats, variances: Floats, *, between: Floats) -> tuple[Floats, Floats]:
    """Divide each area's first sum by its second, whose covariance is `between`. Near a zero denominator, give NaN."""
    (top, bottom), (top_variance, bottom_variance) = values.T, variances.T
    is_clear_of_zero = bottom > LEAST_DENOMINATOR * np.sqrt(np.abs(bottom_variance)) + 1e-6
    bottom = np.where(is_clear_of_zero, bottom, np.nan)
    share = top / bottom
    variance = (top_variance - 2 * share * between + share**2 * bottom_variance) / bottom**2  # the delta method
    return share[:, None], variance[:, None]


def _summed(weights: Floats, margin: Ints) -> Floats:
    """Add up the weights of the free cells that share a place in a margin."""
    return np.moveaxis(sum_by(np.moveaxis(weights, -1, 0), margin, margin.max() + 1), 0, -1)


def linear_answers(basis: Basis, question: Question) -> LinearAnswers:
    """Find the sums that answer a question, in a basis for its axes that has no obstacle."""
    # Dense cells that count in the same answers need only be followed as one sum.
    answers, group = np.unique(question.answer_of_cell[basis.cells], axis=0, return_inverse=True)
    return LinearAnswers(question, basis, sums=np.eye(len(answers))[:, group.ravel()], answers=answers)
