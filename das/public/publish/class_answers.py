"""A question past exact GLS: the answers to estimate, each as a class of cells, and the figures that they give."""

from dataclasses import dataclass

import numpy as np

from das.model.arrays import Bools, Floats, Ints
from das.model.product import Product
from das.public.publish.linear_answers import share_of
from das.public.publish.questions import Question


@dataclass(frozen=True)
class ClassAnswers:
    """How to estimate a question's figures, one query at a time."""

    question: Question
    wanted: Ints  # the answer that each class is. The others are structural zeros, or count in no figure.

    @property
    def class_of_cell(self) -> Ints:
        """The class of each cell, or -1."""
        class_of_answer = np.full(self.question.answers, -1)
        class_of_answer[self.wanted] = np.arange(len(self.wanted))
        return class_of_answer[self.question.answer_of_cell]

    def figures(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats, Bools]:
        """Turn the classes' moments into estimates and variances, by area and figure.

        Also flags the figures that need a class of infinite variance. Those are NaN.
        """
        is_unknown = np.isinf(variance)
        variance = np.where(is_unknown, 0.0, variance)
        if self.question.weights is None:
            values, variances, is_blank = (self._by_answer(each) for each in (mean, variance, is_unknown))
        else:
            weights = self.question.weights[self.wanted].astype(float)
            values, variances = mean @ weights, variance @ weights**2
            is_blank = is_unknown @ np.abs(weights) > 0
            if self.question.is_share:
                values, variances = share_of(values, variances, between=variance @ weights.prod(axis=1))
                is_blank = is_blank.any(axis=1, keepdims=True)
        return np.where(is_blank, np.nan, values), np.where(is_blank, np.nan, variances), is_blank

    def _by_answer(self, by_class: Floats) -> Floats:
        """Give a column for every answer, with zeros in those that are not classes."""
        spread = np.zeros((len(by_class), self.question.answers), by_class.dtype)
        spread[:, self.wanted] = by_class
        return spread


def class_answers(product: Product, question: Question) -> ClassAnswers:
    """Choose the answers that must be estimated."""
    is_wanted = np.bincount(question.answer_of_cell[product.possible_cells()], minlength=question.answers) > 0
    if question.weights is not None:
        is_wanted &= question.weights.any(axis=1)
    return ClassAnswers(question, wanted=np.flatnonzero(is_wanted))
