"""The posterior of a family's entries of one type, under a prior that is learned from their own noisy estimates.

Clipping noise at zero inflates small counts and shrinks large ones. A prior that knows that most cells are empty, and
that a child resembles its parent, does not. A child's count in a cell is negative binomial:

    mean      the parent's count, shared out by the children's sizes, and scaled by what the child has in related cells
    variance  mean * (1 + clumping) + mean^2 * (spread + the doubt about that scaling)

Related cells are those of the whole type, and then those of the same group in ever finer partitions of it. Clumping
stands for households, which put several like people in one place, and keeps a rare group's few blocks from being
smoothed away. It, the spread, and the trust in the sizes and in the coarser groups are chosen by marginal likelihood.
Posteriors come from sweeps over the cells, with each cell's prior tilted so that the children near their parent's sum.

In the kernels, j is one of the m cells, i one of the n children, and d a depth of the related groups.
"""

from typing import NamedTuple

import numpy as np

from das.model.arrays import Floats, Ints
from das.model.kernels import kernel
from das.public.estimate.one_count import lay_out, log_likelihood, moments, new_scratch, quantile

# The ladders that marginal likelihood climbs, and the rungs that it starts from.
_LADDERS = np.array(
    [
        [0.05, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 64.0],  # clumping
        [0.0, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0],  # spread
        [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 64.0, 1024.0],  # trust in the sizes, as a number of clumps
        [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 64.0, 1024.0],  # trust that a group is like the coarser one around it
    ]
)
_CLUMPING, _SPREAD, _SIZE_TRUST, _GROUP_TRUST = range(4)
_START = np.array([3, 2, 4, 5])
_ROUGHER = np.array([1, 1, -1, -1])  # the way along each ladder in which children differ more
_COST_OF_RUNG = 0.5  # in log likelihood, so that where the noise hides everything, the weights stay where they start
_ALLOWED_DROP = 1.92  # in log likelihood, at the ends of a 95% interval
_ENTRIES_TO_LEARN_FROM = 20_000  # in a larger family, evenly spaced cells stand for the rest
_SWEEPS = 8
_LEARNING_SWEEPS = (2, 4)
_FURTHER_SWEEPS = 3  # in which a draw, or a nudge, spreads among the related cells
_NUDGE = 0.05
_TRIES = 30  # at a draw of one cell that adds up to the parent's. Failing that, the nearest is kept.


class Family(NamedTuple):
    """What is known of a family's cells of one type."""

    noisy: Floats  # each entry's own estimate, by cell and then child
    precision: Floats
    parent: Ints
    expected: Floats  # the parent's counts, shared out by the children's sizes
    groups: Ints  # each cell's related group, by depth and then cell, coarsest first. No two depths share a number.


class Posterior:
    """The posterior of a family's entries. With no related groups, those are independent, and one sweep is enough."""

    def __init__(self, family: Family) -> None:
        self.family = family
        self._state = _start(family)
        if not len(family.groups):
            _learn(family, self._state)
            _sweep(family, self._state, 0.0)
        else:
            _settle(family, self._state)
        self.mean, self.variance = self._state.counts.copy(), self._state.variance.copy()

    def total_variances(self) -> Floats:
        """Give the variance of each child's sum, with the covariances that its cells have through their related groups.

        A variance is the slope of the mean under an exponential tilt, so this tilts every entry a little.
        """
        state = self._copy_of_state()
        for _ in range(self._further_sweeps):
            _sweep(self.family, state, _NUDGE)
        return np.maximum((state.counts - self.mean).sum(axis=0) / _NUDGE, self.variance.sum(axis=0))

    def draw(self, rng: np.random.Generator) -> Floats:
        """Draw whole counts from the posterior, by Gibbs sampling.

        One family tells the prior's weights only roughly, and a draw under the best of them would flatter the estimator
        that uses them. So it is made under the roughest that the data allow. Most cells add up to the parent's, and the
        rest nearly do.
        """
        state = self._copy_of_state()
        _roughen(self.family, state)
        for _ in range(self._further_sweeps):
            _draw_sweep(self.family, state, rng)
        return state.counts

    @property
    def _further_sweeps(self) -> int:
        return _FURTHER_SWEEPS if len(self.family.groups) else 1

    def _copy_of_state(self) -> "_State":
        return _State(*(array.copy() for array in self._state))


class _State(NamedTuple):
    """Where the sweeps have got to."""

    rungs: Ints
    counts: Floats  # each entry's posterior mean, or a draw
    variance: Floats
    tilts: Floats  # of each cell
    due: Floats  # by related group, then child: the sum of `expected`
    held: Floats  # and of `counts`
    rest: Floats  # by depth, then cell: the share of the parent's coarser group that lies outside the cell's group


@kernel(error_model="numpy")
def _start(family: Family) -> _State:
    """Begin from the noisy estimates."""
    (m, n), groups = family.noisy.shape, family.groups
    counts = np.maximum(family.noisy, 0.0) * (family.expected > 0)
    group_count = groups.max() + 1 if len(groups) else 0
    due, held = np.zeros((group_count, n)), np.zeros((group_count, n))
    for j in range(m):
        for group in groups[:, j]:
            due[group] += family.expected[j]
            held[group] += counts[j]
    in_parent, rest = due.sum(axis=1), np.ones(groups.shape)
    for d in range(1, len(groups)):
        rest[d] = np.maximum(1 - in_parent[groups[d]] / in_parent[groups[d - 1]], 1e-9)
    return _State(_START.copy(), counts, np.zeros((m, n)), np.zeros(m), due, held, rest)


@kernel(error_model="numpy", nogil=True)
def _settle(family: Family, state: _State) -> None:
    """Sweep until the means have settled, and learn the prior's weights on the way."""
    # The parent's counts hold noise too, so each is taken as no surer than a child's own estimate.
    doubts = (1 / family.precision).sum(axis=1) / family.precision.shape[1]
    for sweep in range(_SWEEPS):
        if sweep > 0:
            gaps = family.parent - state.counts.sum(axis=1) - doubts * state.tilts
            newton_steps = gaps / (state.variance.sum(axis=1) + doubts)
            state.tilts[:] += np.clip(newton_steps, -1.0, 1.0)
        if sweep in _LEARNING_SWEEPS:
            _learn(family, state)
        _sweep(family, state, 0.0)


@kernel(error_model="numpy", nogil=True)
def _sweep(family: Family, state: _State, nudge: float) -> None:
    """Move each entry in turn to its posterior mean, given the others. `nudge` tilts them all."""
    m, n = family.noisy.shape
    scratch = new_scratch(1)[0]
    for j in range(m):
        for i in range(n):
            if family.expected[j, i] > 0:
                size, odds = _prior(family, state, j, i)
                used = _lay_out_entry(scratch, family, j, i, size, odds, state.tilts[j] + nudge)
                mean, state.variance[j, i] = moments(scratch, used)
                _set(family, state, j, i, mean)


@kernel(error_model="numpy", nogil=True)
def _draw_sweep(family: Family, state: _State, rng: np.random.Generator) -> None:
    """Draw each cell in turn, given the others, and again until the children add up to the parent.

    To mend the sum afterwards would spread the missing records evenly, and leave a rare group less clumped than it is.
    """
    m, n = family.noisy.shape
    scratch, used = new_scratch(n), np.zeros(n, np.int64)
    drawn, best = np.zeros(n), np.zeros(n)
    for j in range(m):
        children = np.flatnonzero(family.expected[j] > 0)
        sizes, odds = np.zeros(n), np.zeros(n)
        for i in children:
            sizes[i], odds[i] = _prior(family, state, j, i)
        tilts = state.tilts[j] + _share_keeping_nudges(sizes, odds, family.parent[j])
        for i in children:
            used[i] = _lay_out_entry(scratch[i], family, j, i, sizes[i], odds[i], tilts[i])
        least_gap = np.inf
        for _ in range(_TRIES):
            gap = float(family.parent[j])
            for i in children:
                drawn[i] = quantile(scratch[i], used[i], rng.random())
                gap -= drawn[i]
            if abs(gap) < least_gap:
                best[:], least_gap = drawn, abs(gap)
            if gap == 0:
                break
        for i in children:
            _set(family, state, j, i, best[i])


@kernel(error_model="numpy")
def _share_keeping_nudges(sizes: Floats, odds: Floats, parent: int) -> Floats:
    """Give the nudges under which each child keeps its prior share of a cell, in draws that add up to the parent's.

    Large children's priors have long tails, which the parent's count cuts off, so they would get too few of a rare
    group. The remedy is exact for a parent's count of one, and right to first order for the others.
    """
    excesses = odds / (1 - odds)  # a variance is mean * (1 + excess)
    means = sizes * excesses
    usual = (means * excesses).sum() / means.sum()
    return np.log1p((excesses - usual) / (parent * (1 + usual)))


@kernel(error_model="numpy", inline="always")
def _lay_out_entry(scratch: Floats, family: Family, j: int, i: int, size: float, odds: float, tilt: float) -> int:
    """Write one entry's posterior, under a tilted prior. Returns how many counts it has."""
    precision = family.precision[j, i]
    return lay_out(scratch, family.noisy[j, i] + tilt / precision, precision, size, odds, family.parent[j])


@kernel(inline="always")
def _set(family: Family, state: _State, j: int, i: int, count: float) -> None:
    """Change one entry, and the sums of its related groups."""
    for d in range(len(family.groups)):
        state.held[family.groups[d, j], i] += count - state.counts[j, i]
    state.counts[j, i] = count


@kernel(error_model="numpy", inline="always")
def _prior(family: Family, state: _State, j: int, i: int) -> tuple[float, float]:
    """Give the size and the odds of one entry's negative binomial, from the child's other cells."""
    expected, groups = family.expected[j, i], family.groups
    clumping = _LADDERS[_CLUMPING, state.rungs[_CLUMPING]]
    if len(groups):  # a clump is no larger than the child that holds it, or small children would seem empty
        clumping = min(clumping, max(state.due[groups[0, j], i], state.held[groups[0, j], i]))
    scale, doubt = 1.0, 0.0  # a gamma variable's mean and its relative variance, which each depth updates
    for d in range(len(groups)):
        ladder = _GROUP_TRUST if d > 0 else _SIZE_TRUST
        # A group that is nearly all of the coarser one can hardly differ from it.
        trust = _LADDERS[ladder, state.rungs[ladder]] * (1 + clumping) / state.rest[d, j]
        held = max(state.held[groups[d, j], i] - state.counts[j, i], 0.0)
        due = scale * max(state.due[groups[d, j], i] - expected, 0.0)
        scale *= (trust + held) / (trust + due)
        doubt = doubt * (trust / (trust + due)) ** 2 + (1 + clumping) / (trust + held)
    mean = expected * scale
    excess = clumping + mean * (_LADDERS[_SPREAD, state.rungs[_SPREAD]] + doubt)
    return mean / excess, excess / (1 + excess)


@kernel(error_model="numpy", nogil=True)
def _learn(family: Family, state: _State) -> None:
    """Move along each ladder in turn while the likelihood of the noisy estimates rises."""
    rungs, best = state.rungs, _likelihood(family, state)
    for ladder in range(_ladders_to_learn(family)):
        start = rungs[ladder]
        for step in (1, -1):
            while 0 <= rungs[ladder] + step < _LADDERS.shape[1]:
                rungs[ladder] += step
                found = _likelihood(family, state)
                if not found > best:
                    rungs[ladder] -= step
                    break
                best = found
            if rungs[ladder] != start:
                break


@kernel(error_model="numpy", nogil=True)
def _roughen(family: Family, state: _State) -> None:
    """Move along each ladder in turn to the roughest prior that the noisy estimates allow."""
    rungs = state.rungs
    for ladder in range(_ladders_to_learn(family)):
        least = _likelihood(family, state) - _ALLOWED_DROP
        while 0 <= rungs[ladder] + _ROUGHER[ladder] < _LADDERS.shape[1]:
            rungs[ladder] += _ROUGHER[ladder]
            if not _likelihood(family, state) > least:
                rungs[ladder] -= _ROUGHER[ladder]
                break


@kernel(error_model="numpy")
def _ladders_to_learn(family: Family) -> int:
    """Count the ladders, from the first, that bear on a family. None does if the noise hides any difference."""
    if (family.expected * family.precision).max() * family.expected.size**0.5 < 1:
        return 0
    return min(len(_LADDERS), _SIZE_TRUST + len(family.groups))


@kernel(error_model="numpy")
def _likelihood(family: Family, state: _State) -> float:
    """Give the log likelihood of the noisy estimates, each given the other entries, less the cost of the rungs."""
    m, n = family.noisy.shape
    scratch = new_scratch(1)[0]
    total = -_COST_OF_RUNG * np.abs(state.rungs - _START).sum()
    for j in range(0, m, 1 + m * n // _ENTRIES_TO_LEARN_FROM):
        for i in range(n):
            if family.expected[j, i] > 0:
                size, odds = _prior(family, state, j, i)
                # The parent's count has the child's own in it, which draws the two together. This undoes that.
                expected = family.expected[j, i]
                freedom = max(1 - expected / family.parent[j], 0.25)
                noisy = expected + (family.noisy[j, i] - expected) / np.sqrt(freedom)
                total += log_likelihood(scratch, noisy, family.precision[j, i], size, odds)
    return total
