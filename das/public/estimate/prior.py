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
from das.public.estimate.level import Evidence, cells_of
from das.public.estimate.posterior import Family, Posterior
from das.public.estimate.problem import Constraints, Fit, Objective, Weighted
from das.public.estimate.unshrinking import enclave_lifts, unshrunk_totals

_LEAST_VARIANCE = 0.1  # added to a posterior's, since weights that span many orders of magnitude stall the solver
_LEAST_PRECISION = 1e-6  # of an entry that was not measured
_NONE = np.zeros(0, np.int64)


@dataclass(frozen=True)
class _Posteriors:
    """The posteriors of all of a family's types, with the measurements that they came from."""

    fit: Fit
    cells: list[Ints]  # of each type
    each: list[Posterior]

    def gathered(self, pieces: list[Floats]) -> Floats:
        """Put an array for each type together, by cell and then child."""
        whole = np.empty(self.fit.objective.b.shape)
        whole[np.concatenate(self.cells)] = np.concatenate(pieces)
        return whole

    @property
    def mean(self) -> Floats:
        return self.gathered([posterior.mean for posterior in self.each])

    @property
    def variance(self) -> Floats:
        return self.gathered([posterior.variance for posterior in self.each])

    def objective(self, centre: Floats) -> Objective:
        """Give the objective in which each entry's own estimate is `centre`, and has the posterior's variance."""
        objective, own = self.fit.objective, self.fit.entries
        added = np.maximum(1 / (self.variance + _LEAST_VARIANCE) - own.weights, 0)
        b = objective.b + (own.weights + added) * centre - own.weights * own.values
        return objective._replace(b=b, diagonal=objective.diagonal + added, guess=centre, has_prior=True)


def with_prior(product: Product, geounits: Geounits, measured: Evidence, draw: int | None = None) -> Evidence:
    """Turn the evidence of some geounits' measurements into that of their posterior under the prior.

    With the seed `draw`, families are fitted to a draw from the posterior, which is as rough as the truth.
    """
    is_lowest = geounits.level == product.hierarchy.lowest
    is_given = agreement_of(product).repeats_counts
    related, enclaves = _related_groups(product), _enclave_groups(product)

    def evidence(rows: slice, present: Ints, constraints: Constraints) -> Fit:
        fit = measured(rows, present, constraints)
        if not len(constraints.parent):  # the root has no parent to resemble
            return fit
        posteriors = _posteriors(fit, constraints, _sizes(product, is_lowest, fit, constraints), related[:, present])
        if draw is not None:
            rng = np.random.default_rng([draw, geounits.level, geounits.ordinals[rows.start]])
            drawn = posteriors.gathered([posterior.draw(rng) for posterior in posteriors.each])
            return replace(fit, objective=posteriors.objective(drawn))
        if is_lowest and not is_given:
            return _unshrunk(posteriors, constraints, np.unique(enclaves[present], return_inverse=True)[1])
        return replace(fit, objective=posteriors.objective(posteriors.mean))

    return evidence


def _sizes(product: Product, is_lowest: bool, fit: Fit, constraints: Constraints) -> Floats:
    """Give numbers in proportion to the records that each child is expected to have, by type and then child."""
    has_units = bool(product.units and product.units.holds)
    if agreement_of(product).repeats_counts or (is_lowest and has_units and not len(constraints.totals)):
        # An upper bound is the given release's count, or is in proportion to the units that can hold the type.
        return constraints.upper.astype(float)
    x = _least_squares(fit.objective, constraints)
    sizes = constraints.type_sums(x) if has_units else x.sum(axis=0)
    return np.where(constraints.upper > 0, sizes + 0.5, 0)


def _least_squares(objective: Objective, constraints: Constraints) -> Floats:
    """Solve a family roughly. Only a prior is made from the result, so a guess will do if the solver fails."""
    x = coordinate_descent(objective, constraints)
    if x is None:
        return np.maximum(objective.guess, 0)
    return x


def _posteriors(fit: Fit, constraints: Constraints, sizes: Floats, related: Ints) -> _Posteriors:
    """Find the posterior of each type that the parent has."""
    types = np.unique(constraints.types)
    of_types = [np.flatnonzero(constraints.types == type_) for type_ in types]
    each = []
    for type_, cells in zip(types, of_types):
        parent = constraints.parent[cells].astype(np.int64)
        family = Family(
            noisy=fit.entries.values[cells],
            precision=np.maximum(fit.entries.weights[cells], _LEAST_PRECISION),
            parent=parent,
            expected=np.outer(parent, sizes[type_] / sizes[type_].sum()),
            groups=np.unique(related[:, cells], return_inverse=True)[1].reshape(len(related), len(cells)),
        )
        each.append(Posterior(family))
    return _Posteriors(fit, of_types, each)


def _related_groups(product: Product) -> Ints:
    """Group the cells of any one type, by depth and then cell: all together, and then by each nested partition."""
    size = product.schema.size
    if agreement_of(product).repeats_counts:  # the children's sizes are then known, and need not be learned
        return np.zeros((0, size), np.int64)
    groups = np.vstack([np.zeros(size, np.int64), cells_of(product).nesting[::-1]])
    return groups + np.arange(len(groups))[:, None] * size  # so that no two depths share a number


def _enclave_groups(product: Product) -> Ints:
    """Give each cell's group, of which an area may be an enclave: the finest nested partition, across the types."""
    axes = product.nesting[-1].axes if product.nesting else ()
    return product.answers(Query("enclaves", tuple(axis for axis in axes if axis not in product.types.axes)))


def _unshrunk(posteriors: _Posteriors, constraints: Constraints, groups: Ints) -> Fit:
    """Fit the lowest areas to their posterior means, with the pull toward their siblings undone."""
    fit, mean = posteriors.fit, posteriors.mean
    lifts = enclave_lifts(mean, posteriors.variance, fit.entries.values, constraints.parent, groups)
    objective = posteriors.objective(mean + lifts)
    if len(constraints.totals):
        return replace(fit, objective=objective, totals=None)

    # The parent lacks some cells that its children truly have, and has too many in others. Held to its cells, small
    # children would take as much of that error as large ones. So totals are found without it, and then scaled to it.
    sizes = _least_squares(posteriors.objective(mean), replace(constraints, parent=_NONE)).sum(axis=0)
    variances = np.sum([posterior.total_variances() for posterior in posteriors.each], axis=0)
    totals = unshrunk_totals(sizes, variances / (1 + variances * _weights_on_totals(fit.objective)))
    return replace(fit, objective=objective, totals=Weighted(totals, weights=1 / (np.maximum(totals, 0) + 1)))


def _weights_on_totals(objective: Objective) -> Floats:
    """Give the precision with which the marginals of some measurements, all together, tell each child's total.

    A query whose marginals have the weight w, and that has r of them, adds w / r. Each cell counts in one of them.
    """
    members = np.bincount(objective.marginals, minlength=len(objective.coefficients))
    shares = members / len(objective.b)  # of the cells, and so about 1 / r
    return shares**2 @ objective.coefficients
