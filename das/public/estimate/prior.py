"""The evidence of `bayes`: a family's measurements, with a prior on each of its entries.

`posterior` gives each entry's mean and variance from its own noisy estimate. What that adds to the estimate becomes one
more squared term in the family's objective, so every other measurement, and every constraint, still has its say.
"""

from dataclasses import dataclass, replace

import numpy as np

from das.model.agreement import agreement_of
from das.model.arrays import Floats, Ints
from das.model.product import Product
from das.model.schema import Query
from das.model.tree import Geounits
from das.public.estimate.descent import coordinate_descent
from das.public.estimate.general import solve_general
from das.public.estimate.level import Evidence, cells_of
from das.public.estimate.neighbourhoods import Leans, divisions, with_drawn_leans
from das.public.estimate.posterior import Family, Posterior
from das.public.estimate.problem import Constraints, Fit, Objective, Weighted
from das.public.estimate.unshrinking import enclave_lifts, unshrunk_totals

PRIOR_VERSION = 2  # so that a run which was stopped under another prior is estimated afresh
_LEAST_VARIANCE = 0.1  # added to a posterior's, since weights that span many orders of magnitude stall the solver
_LEAST_PRECISION = 1e-12  # of an entry that was not measured: far less than any noise has
_NONE = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Neighbourhoods:
    """Some blocks' codes in the geography, and how much neighbours lean together."""

    codes: Ints  # by block, then column
    leans: Leans


@dataclass(frozen=True)
class Draw:
    """Asks for a draw from the posterior, which is as rough as the truth, in place of its mean."""

    seed: int
    neighbourhoods: Neighbourhoods | None = None  # of the geounits, if they are blocks
    keeps_exact_gls: bool = False  # to leave undrawn the levels for which it has estimates


class Priors:
    """What the priors of one level's families take from the product."""

    def __init__(self, product: Product, level: int) -> None:
        self.is_lowest = level == product.hierarchy.lowest
        self.is_given = agreement_of(product).repeats_counts
        self._has_units = bool(product.units and product.units.holds)
        size = product.schema.size
        # Related cells are those of one type, and then those of one group in each nested partition.
        related = np.vstack([np.zeros(size, np.int64), cells_of(product).nesting[::-1]])
        if self.is_given:  # the children's sizes are then known, and need not be learned from related cells
            related = related[:0]
        self._related = related + np.arange(len(related))[:, None] * size  # so that no two depths share a number

    def of_types(self, fit: Fit, present: Ints, constraints: Constraints) -> dict[int, Family]:
        """Gather what is known of each type that a family's parent has."""
        sizes, found = self._sizes(fit, constraints), {}
        for type_ in np.unique(constraints.types).tolist():
            cells = np.flatnonzero(constraints.types == type_)
            parent, related = constraints.parent[cells].astype(np.int64), self._related[:, present[cells]]
            found[type_] = Family(
                noisy=fit.entries.values[cells],
                precision=np.maximum(fit.entries.weights[cells], _LEAST_PRECISION),
                parent=parent,
                expected=np.outer(parent, sizes[type_] / sizes[type_].sum()),
                groups=np.unique(related, return_inverse=True)[1].reshape(related.shape),
            )
        return found

    def _sizes(self, fit: Fit, constraints: Constraints) -> Floats:
        """Give numbers in proportion to the records that each child is expected to have, by type and then child."""
        if self.is_given or (self.is_lowest and self._has_units and not len(constraints.totals)):
            # An upper bound is the given release's count, or is in proportion to the units that can hold the type.
            return constraints.upper.astype(float)
        x = _least_squares(fit.objective, constraints)
        sizes = constraints.type_sums(x) if self._has_units else x.sum(axis=0)
        return np.where(constraints.upper > 0, sizes + 0.5, 0)


class _Posteriors:
    """The posteriors of all of a family's types, with the measurements that they came from."""

    def __init__(self, fit: Fit, types: Ints, families: dict[int, Family]) -> None:
        self.fit, self._types = fit, types
        self.each = {type_: Posterior(family) for type_, family in families.items()}
        self.mean = self.gathered({type_: posterior.mean for type_, posterior in self.each.items()})
        self.variance = self.gathered({type_: posterior.variance for type_, posterior in self.each.items()})

    def gathered(self, of_types: dict[int, Floats]) -> Floats:
        """Put an array for each type together, by cell and then child."""
        whole = np.empty(self.fit.objective.b.shape)
        for type_, values in of_types.items():
            whole[self._types == type_] = values
        return whole

    def objective(self, centre: Floats, constraints: Constraints) -> Objective:
        """Give the objective in which each entry's own estimate is `centre`, and has the posterior's variance.

        The prior takes cells as independent, so it is too sure of their large sums, and would pull against a query that
        measures those well. Where there is such a query, the prior is first moved to where that pull would settle.
        """
        measured, own = self.fit.objective, self.fit.entries
        added = np.maximum(1 / (self.variance + _LEAST_VARIANCE) - own.weights, 0)
        b = measured.b + (own.weights + added) * centre - own.weights * own.values
        objective = measured._replace(b=b, diagonal=measured.diagonal + added, guess=centre, has_prior=True)
        if measured.coefficients.max(initial=0) * self.variance.sum(axis=0).max() < 1:
            return objective
        settled = _least_squares(objective, constraints)
        return objective._replace(b=b + added * (settled - centre), guess=settled)


def with_prior(product: Product, geounits: Geounits, measured: Evidence, draw: Draw | None = None) -> Evidence:
    """Turn the evidence of some geounits' measurements into that of their posterior, or of a draw from it."""
    priors, enclaves = Priors(product, geounits.level), _enclave_groups(product)

    def evidence(rows: slice, present: Ints, constraints: Constraints) -> Fit:
        fit = measured(rows, present, constraints)
        if not len(constraints.parent):  # the root has no parent to resemble
            return fit
        of_types = priors.of_types(fit, present, constraints)
        if draw is not None:
            rng = np.random.default_rng([draw.seed, geounits.level, geounits.ordinals[rows.start]])
            if draw.neighbourhoods is not None:
                parts, leans = divisions(draw.neighbourhoods.codes[rows]), draw.neighbourhoods.leans
                of_types = {type_: with_drawn_leans(family, parts, leans, rng) for type_, family in of_types.items()}
            return _drawn(_Posteriors(fit, constraints.types, of_types), constraints, rng)
        posteriors = _Posteriors(fit, constraints.types, of_types)
        if priors.is_lowest and not priors.is_given:
            return _unshrunk(posteriors, constraints, np.unique(enclaves[present], return_inverse=True)[1])
        return replace(fit, objective=posteriors.objective(posteriors.mean, constraints))

    return evidence


def _least_squares(objective: Objective, constraints: Constraints) -> Floats:
    """Solve a family's L2 problem, on the way to its objective. That need not keep to any exact areas."""
    x = coordinate_descent(objective, constraints)
    if x is None:
        return solve_general(objective, constraints)
    return x


def _drawn(posteriors: _Posteriors, constraints: Constraints, rng: np.random.Generator) -> Fit:
    """Fit a family to a draw from its posterior."""
    drawn = {type_: posterior.draw(rng) for type_, posterior in posteriors.each.items()}
    return replace(posteriors.fit, objective=posteriors.objective(posteriors.gathered(drawn), constraints))


def _enclave_groups(product: Product) -> Ints:
    """Give each cell's group, of which an area may be an enclave: the finest nested partition, across the types."""
    axes = product.nesting[-1].axes if product.nesting else ()
    return product.answers(Query("enclaves", tuple(axis for axis in axes if axis not in product.types.axes)))


def _unshrunk(posteriors: _Posteriors, constraints: Constraints, groups: Ints) -> Fit:
    """Fit the lowest areas to their posterior means, with the pull toward their siblings undone."""
    fit, mean = posteriors.fit, posteriors.mean
    lifts = enclave_lifts(mean, posteriors.variance, fit.entries.values, constraints.parent, groups)
    objective = posteriors.objective(mean + lifts, constraints)
    if len(constraints.totals):
        return replace(fit, objective=objective, totals=None)

    # The parent lacks some cells that its children truly have, and has too many in others. Held to its cells, small
    # children would take as much of that error as large ones. So totals are found without it, and then scaled to it.
    alone = replace(constraints, parent=_NONE)
    sizes = _least_squares(posteriors.objective(mean, alone), alone).sum(axis=0)
    measured = _weights_on_totals(fit.objective)
    variances = np.sum([posterior.total_variances() for posterior in posteriors.each.values()], axis=0)
    totals = unshrunk_totals(sizes, variances / (1 + variances * measured))
    weights = np.maximum(1 / (np.maximum(totals, 0) + 1), measured)
    return replace(fit, objective=objective, totals=Weighted(totals, weights))


def _weights_on_totals(objective: Objective) -> Floats:
    """Give about how precisely the marginals of some geounits' own measurements tell each one's total.

    That is the objective's curvature when all the cells rise together.
    """
    shares = np.bincount(objective.marginals, minlength=len(objective.coefficients)) / len(objective.b)
    return shares**2 @ objective.coefficients
