"""A prior for blocks, learned for each family from its noisy measurements and public invariants.

Clipping noise at zero inflates small blocks and shrinks large ones. A prior that knows that most cells are empty,
and that people live where the units are, does not. For each type of record, a cell of a block is negative binomial:

    mean      the parent's count, shared out by units, times the block's size as its other cells show it
    variance  mean * (1 + clumping) + mean^2 * spread

Clumping stands for households, which put several like people in one block, and keeps a rare group's few blocks from
being smoothed away. It, the spread, and the trust in the units are chosen by marginal likelihood. Posterior means
come from mean-field sweeps, with each cell's prior tilted until the children add up to the parent.

In the kernels, j is one of the m cells, i one of the n children, and k a type.
"""

import math

import numpy as np

from das.model.arrays import Floats, Ints
from das.model.kernels import kernel
from das.public.estimate.descent import coordinate_descent, curvatures, gradient_into, update_field
from das.public.estimate.level import Evidence
from das.public.estimate.problem import Constraints, Fit, Objective, Weighted

_RESTORED = 1.25  # of the first-order estimate of how far the prior has shrunk a cell
_CONTRAST = 0.15  # of how far an uncertain cell stands above its parent's make-up
_SWEEPS = 8
_LEARNING_SWEEPS = (2, 4)
# The ladders that marginal likelihood climbs, and the rungs that it starts from.
_LADDERS = np.array(
    [
        [0.05, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 64.0],  # clumping
        [0.0, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0],  # spread
        [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 64.0, 256.0],  # trust in the units, as a number of clumps
    ]
)
_CLUMPING, _SPREAD, _TRUST = range(3)
_START = np.array([3, 3, 4])
_DEVIATIONS = 5.0  # of noise, either side of a measurement, that a posterior is summed over
_POINTS = 48  # beyond this many counts, it is summed over a sample of them


def with_prior(measurements: Evidence) -> Evidence:
    """Turn the evidence of blocks' measurements into that of their posterior under the prior."""

    def evidence(rows: slice, present: Ints, constraints: Constraints) -> Fit:
        fit = measurements(rows, present, constraints)
        objective = fit.objective
        parent = constraints.parent
        # Where the noise is slight, sweeps cannot move far, so they start from the least-squares solution.
        mean = coordinate_descent(objective, constraints)
        if mean is None:
            mean = np.maximum(objective.guess, 0)
        variance, noisy, curvature = _posterior(objective, parent, constraints.types, _units(constraints), mean)
        sizes, uncertainty = mean.sum(0), variance.sum(0)
        # A small block's total is skewed, and its mean would inflate it. This is between its median and its mode.
        totals = Weighted(values=sizes - uncertainty / (2 * sizes + 4), weights=1 / (uncertainty + 0.1))
        # Posterior means make blocks look like their parent, and so blur enclaves. Two terms lean the other way.
        response = variance * curvature  # the slope of the posterior mean in the measurement
        standing = np.maximum(mean - np.outer(parent / parent.sum(), sizes), 0)
        target = mean + _RESTORED * response * (noisy - mean) + _CONTRAST * np.minimum(response, 1) * standing
        return Fit(objective._replace(b=objective.b + curvature * (target - noisy), guess=mean), fit.entries, totals)

    return evidence


def _units(constraints: Constraints) -> Floats:
    """Give numbers in proportion to each child's units, by type and child."""
    if len(constraints.totals):
        exact_totals = constraints.totals[constraints.groups]
        return np.where(constraints.upper > 0, exact_totals, 0).astype(float)
    return constraints.upper.astype(float)  # a type's upper bound is in proportion to the units that can hold it


@kernel(error_model="numpy")
def _posterior(objective: Objective, parent: Ints, types: Ints, units: Floats, mean: Floats) -> tuple[Floats, ...]:
    """Move `mean` to each entry's posterior mean. Returns its variance, and its likelihood's mean and precision."""
    m, n = objective.b.shape
    curvature = curvatures(objective)
    expected = np.zeros((m, n))
    for j in range(m):
        expected[j] = parent[j] * units[types[j]] / units[types[j]].sum()
    variance, noisy = np.zeros((m, n)), np.zeros((m, n))
    field = np.zeros((len(objective.row_starts) - 1, n))
    row = np.empty(n)  # one cell's gradient, and then its change
    tilts = np.zeros(m)
    for j in range(m):
        mean[j] *= expected[j] > 0
        update_field(mean[j], objective, field, j)

    for k in range(len(units)):
        cells: Ints = np.flatnonzero(types == k)
        if np.count_nonzero(units[k]) < 2:
            continue
        rungs = _START.copy()
        due = expected[cells].sum(0)  # each child's records of this type, going by its units
        held = mean[cells].sum(0)  # and going by the posterior so far
        for sweep in range(_SWEEPS):
            if sweep in _LEARNING_SWEEPS:
                _learn(rungs, cells, parent, expected, mean, noisy, curvature, due, held)
            for j in cells:
                gradient_into(row, objective, field, mean, j)
                for i in range(n):
                    noisy[j, i] = mean[j, i] - row[i] / curvature[j, i]
                    row[i] = 0.0
                    if expected[j, i] > 0:
                        size, odds = _prior(rungs, expected[j, i], due[i], held[i] - mean[j, i])
                        new_mean, new_variance, _ = _moments(
                            noisy[j, i], curvature[j, i], size, odds, tilts[j], most=parent[j], with_likelihood=False
                        )
                        row[i] = new_mean - mean[j, i]
                        mean[j, i] = new_mean
                        variance[j, i] = new_variance
                        held[i] += row[i]
                update_field(row, objective, field, j)
                newton_step = (parent[j] - mean[j].sum()) / (variance[j].sum() + 1e-3)
                tilts[j] += min(max(newton_step, -1.0), 1.0)
    return variance, noisy, curvature


@kernel(error_model="numpy")
def _prior(rungs: Ints, expected: float, due: float, held_elsewhere: float) -> tuple[float, float]:
    """Give the size and odds of one entry's negative binomial: P(k + 1) / P(k) = odds * (k + size) / (k + 1)."""
    clumping = _LADDERS[_CLUMPING, rungs[_CLUMPING]]
    spread = _LADDERS[_SPREAD, rungs[_SPREAD]]
    trust = _LADDERS[_TRUST, rungs[_TRUST]] * (1 + clumping)
    held = max(held_elsewhere, 0.0)
    mean = expected * (trust + held) / (trust + max(due - expected, 0.0))
    excess = clumping + mean * (spread + (1 + clumping) / (trust + held))
    return mean / excess, excess / (1 + excess)


@kernel(error_model="numpy")
def _learn(
    rungs: Ints, cells: Ints, parent: Ints, expected: Floats, mean: Floats, noisy: Floats, curvature: Floats,
    due: Floats, held: Floats,
) -> None:  # fmt: skip
    """Move along each ladder in turn while the likelihood of the noisy counts rises."""

    def likelihood() -> float:
        total = 0.0
        for j in cells:
            for i in range(len(due)):
                if expected[j, i] > 0:
                    size, odds = _prior(rungs, expected[j, i], due[i], held[i] - mean[j, i])
                    _, _, log_likelihood = _moments(
                        noisy[j, i], curvature[j, i], size, odds, tilt=0.0, most=2**31, with_likelihood=True
                    )
                    total += log_likelihood
        return total

    best = likelihood()
    for ladder in range(len(rungs)):
        start = rungs[ladder]
        for step in (1, -1):
            while 0 <= rungs[ladder] + step < _LADDERS.shape[1]:
                rungs[ladder] += step
                found = likelihood()
                if not found > best:
                    rungs[ladder] -= step
                    break
                best = found
            if rungs[ladder] != start:
                break


@kernel(error_model="numpy")
def _moments(
    noisy: float, precision: float, size: float, odds: float, tilt: float, most: int, with_likelihood: bool
) -> tuple[float, float, float]:
    """Give the posterior mean and variance of a count up to `most`, and if asked, its measurement's log likelihood."""
    noisy += tilt / precision
    width = _DEVIATIONS / math.sqrt(precision)
    centre = min(max(noisy, 0.0), most)
    low = int(max(centre - width, 0.0))
    high = min(int(max(noisy + width, centre + 0.4 * width)) + 1, most)
    if high - low > _POINTS:  # the prior may be the narrower of the two
        prior_high = int((size + 8 * math.sqrt(size) + 12) / (1 - odds))
        high = min(high, max(prior_high, low + _POINTS))

    # The sums of the weights, and of their first and second moments about `low`, all divided by exp(scale).
    mass = first = second = 0.0
    if high - low <= _POINTS and precision < 4:  # take every count, and get each weight from the last
        weight = 1.0
        scale = _log_weight(low, noisy, precision, size, odds) if with_likelihood else 0.0
        rise = odds * math.exp(precision * (noisy - low - 0.5))
        bend = math.exp(-precision)
        for step in range(high - low + 1):
            mass = mass + weight
            first = first + weight * step
            second = second + weight * step * step
            weight *= rise * (low + step + size) / (low + step + 1)
            rise *= bend
            if weight < 1e-5 * mass and low + step > noisy:
                break
    else:  # take a sample of the counts, and work in logarithms so that no weight overflows
        count = low
        scale = -np.inf
        while count <= high:
            stride = max(1, min((high - low) // _POINTS, count // 8))
            logged = _log_weight(count, noisy, precision, size, odds)
            shrink = math.exp(min(scale - logged, 0.0))
            scale = max(scale, logged)
            weight = stride * math.exp(logged - scale)
            step = count - low
            mass = mass * shrink + weight
            first = first * shrink + weight * step
            second = second * shrink + weight * step * step
            count += stride

    likelihood = 0.0
    if with_likelihood:
        likelihood = scale + math.log(mass) + size * math.log1p(-odds)
    return low + first / mass, max(second / mass - (first / mass) ** 2, 0.0), likelihood


@kernel(error_model="numpy")
def _log_weight(count: int, noisy: float, precision: float, size: float, odds: float) -> float:
    """Give the log of a count's prior times its likelihood, less the terms that all counts share."""
    fit = -precision * (count - noisy) ** 2 / 2
    if count == 0:
        return fit
    return fit + math.lgamma(count + size) - math.lgamma(size) - math.lgamma(count + 1) + count * math.log(odds)
