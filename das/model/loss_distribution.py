"""Exact accounting: epsilon and an attacker's power, from the privacy loss distribution of a plan's discrete Gaussians.

Rho keeps one number about the noise, so its epsilon must hold for every mechanism with that rho. The distribution of
the privacy loss, ln(P(outcome) / Q(outcome)) between two neighbours, keeps everything. These figures are upper bounds:

1. A neighbour moves one record from a cell of one block to a cell of another. So each measured query of each geounit
   on the first block's path has one answer fall by 1, and on the second's, one answer rise by 1. The noise is
   independent and symmetric, so the pair's loss is a sum of independent losses, one for each of those shifts.
2. On a geounit of both paths, a fall and a rise may cancel. To count them anyway only overstates the loss, since an
   attacker may ignore an answer. We leave out just those that always cancel: a query with one answer, at the root,
   or at every level if a record cannot leave its block. The invariants earn no other credit.
3. One distribution dominates another if its delta is as high at every epsilon, and sums keep that order (Zhu, Dong and
   Wang 2022). Each approximation here replaces a distribution by one that dominates it: losses go onto a grid by
   "connect the dots" (Doroshenko and others 2022), and a high tail that is cut off counts as an infinite loss.
4. Round-off has no direction, so an allowance for it is taken out of delta.

`dp_accounting` adds up the losses and reads off the figures. It is slow to import and workers never need it, so it is
imported only where it is used.
"""

import itertools
import math
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from das.model.budget import GAUSSIAN, Budget, gaussian_chances
from das.model.neighbours import fixed_level
from das.model.plan import Plan
from das.model.worst_case import Path, SpineShape, possible_paths

if TYPE_CHECKING:
    from dp_accounting.pld.pld_pmf import DensePLDPmf

FALSE_ALARMS = 0.01  # how often the attacker whose power we state is wrongly convinced

_MOST_RHO = 100  # far past any useful guarantee. At a few times this, e^loss is too large for a float.
_MOST_PATHS, _MOST_PAIRS = 256, 5000  # more would take many seconds
_GRID_STEPS = 500  # in one standard deviation of a pair's loss
_DEVIATIONS = 9  # how far out the noise is followed
_TAIL = 1e-15  # the chance that each sum may cut from its tails, to keep its arrays short
_ROUND_OFF = 1e-15  # allowed in delta for each sum by FFT: over ten times its measured gap from direct convolution
_UPWARD = 1 + 1e-9  # for the round-off in reading off a figure


class Exposure(NamedTuple):
    """Upper bounds on what a release shows of one record."""

    epsilon: float  # at the budget's delta
    power: float  # how often a test between two neighbours is rightly convinced, at `FALSE_ALARMS`


@dataclass(frozen=True)
class _Measuring:
    """All that the loss on a path depends on. Plans that agree on it share their results."""

    budget: Budget
    answers: tuple[int, ...]  # how many each query has
    may_move: bool  # whether a record may leave its block

    @property
    def step(self) -> float:
        """The distance between the grid's losses. It grows with the budget, so that the arrays do not."""
        return math.sqrt(2 * self.budget.rho) / _GRID_STEPS

    @property
    def round_off(self) -> float:
        """The allowance in delta. Each of two paths has at most a sum for each query, and one more, at each level."""
        return _ROUND_OFF * 2 * len(self.budget.level_shares) * (len(self.answers) + 1)

    def scales(self, path: Path) -> tuple[tuple[Fraction, ...], ...]:
        """Give, for each measured geounit of a path, the sigma^2 of each answer that a neighbour may shift there."""
        return tuple(
            _shifted_scales(self, level, reach, is_tribal=path.is_tribal)
            for level, reach in enumerate(path.reaches)
            if reach > 0
        )


def exposure(plan: Plan, spine: SpineShape | None) -> Exposure:
    """Bound epsilon and the attacker's power for the worst pair of neighbours, by the tightest means that applies.

    Without the real `spine`, this is the worst on any. Neither figure is above that which the budget alone gives.
    """
    product, budget = plan.product, plan.product.budget
    loose = exposure_of_budget(budget)
    # Another program chose an imported plan's scales, and the geometric mechanism's epsilon is not a conversion.
    if plan.is_imported or budget.mechanism != GAUSSIAN or budget.rho > _MOST_RHO:
        return loose
    if product.households or product.groups:  # its records can be spread over the answers in too many ways to try
        return loose
    if spine is None:
        paths = frozenset(itertools.islice(possible_paths(budget), _MOST_PATHS + 1))
    else:
        paths = spine.paths
    measuring = _Measuring(
        budget,
        answers=tuple(query.size for query in product.queries),
        may_move=fixed_level(product) < product.hierarchy.lowest,
    )
    exact = _worst_exposure(measuring, paths)
    return Exposure(epsilon=min(exact.epsilon, loose.epsilon), power=min(exact.power, loose.power))


def exposure_of_budget(budget: Budget) -> Exposure:
    """Give the bounds that hold for any mechanism with this budget."""
    epsilon, delta = budget.guarantee()
    # With false alarms at the rate a, each order of Renyi divergence bounds the power. Under zCDP the best of them
    # gives exp(-(sqrt(ln 1/a) - sqrt(rho))^2).
    gap = max(math.sqrt(-math.log(FALSE_ALARMS)) - math.sqrt(budget.rho), 0)
    power = math.exp(-(gap**2))
    if delta == 0:  # under pure DP it is also at most a e^epsilon, which is far past 1 at an epsilon of 10
        power = min(power, math.exp(min(epsilon, 10)) * FALSE_ALARMS)
    return Exposure(epsilon, power)


@lru_cache(maxsize=256)
def _worst_exposure(measuring: _Measuring, paths: frozenset[Path]) -> Exposure:
    """Give the highest epsilon and the highest power of any pair of paths. They may be those of different pairs."""
    pairs = _pairs(measuring, paths)
    if len(paths) > _MOST_PATHS or len(pairs) > _MOST_PAIRS:
        return Exposure(epsilon=math.inf, power=1.0)
    losses = {path: _path_loss(measuring.scales(path), measuring.step) for path in paths}
    delta = float(measuring.budget.delta) - measuring.round_off
    epsilon, power, threshold = 0.0, 0.0, 0.0
    for leaving, joining in pairs:
        loss = losses[leaving].compose(losses[joining])
        # It is far quicker to see that a pair is no worse than the worst so far than to find its own figures.
        if loss.get_delta_for_epsilon(epsilon) > delta:
            # This is infinite, and so gives way to rho's epsilon, if the allowance and the cut tails use up delta.
            epsilon = max(epsilon, loss.get_epsilon_for_delta(delta))
        if _power_bound(threshold, loss) > power:
            threshold = _best_threshold(loss)
            power = max(power, _power_bound(threshold, loss))
    return Exposure(epsilon=float(epsilon) * _UPWARD, power=(power + measuring.round_off) * _UPWARD)


def _pairs(measuring: _Measuring, paths: frozenset[Path]) -> list[tuple[Path, Path]]:
    """List the paths that a record may leave and join. The loss is the same either way, so one order is enough."""
    if not measuring.may_move:
        return [(path, path) for path in sorted(paths)]
    # A spine has one root, so two paths that reach differently from it are never on the same spine.
    pairs = itertools.combinations_with_replacement(sorted(paths), 2)
    return [(leaving, joining) for leaving, joining in pairs if leaving.reaches[0] == joining.reaches[0]]


@lru_cache(maxsize=256)
def _shifted_scales(measuring: _Measuring, level: int, reach: int, *, is_tribal: bool) -> tuple[Fraction, ...]:
    """Give the sigma^2 of each of a geounit's queries whose answers a neighbour may change."""
    keeps_its_total = level == 0 or not measuring.may_move
    scales = []
    for query, answers in enumerate(measuring.answers):
        if answers == 1 and keeps_its_total:
            continue
        noise = measuring.budget.noise(level, reach, query, is_tribal=is_tribal)
        if noise is not None:
            scales.append(noise.scale)
    return tuple(scales)


@lru_cache(maxsize=256)
def _path_loss(geounits: tuple[tuple[Fraction, ...], ...], step: float) -> "DensePLDPmf":
    """Add up the losses of a run of geounits, from their `scales`. Paths that begin alike share that work."""
    last = _geounit_loss(geounits[-1], step)
    if len(geounits) == 1:
        return last
    return _path_loss(geounits[:-1], step).compose(last, tail_mass_truncation=_TAIL)


@lru_cache(maxsize=256)
def _geounit_loss(scales: tuple[Fraction, ...], step: float) -> "DensePLDPmf":
    """Add up the losses from shifting one answer with each of these sigma^2."""
    from dp_accounting.pld.pld_pmf import DensePLDPmf

    loss = DensePLDPmf(step, lower_loss=0, probs=np.ones(1), infinity_mass=0, pessimistic_estimate=True)
    for scale in sorted(scales, reverse=True):  # the widest noise has the shortest array, so the sums stay short
        loss = loss.compose(_shift_loss(float(scale), step), tail_mass_truncation=_TAIL)
    return loss


def _shift_loss(scale: float, step: float) -> "DensePLDPmf":
    """Give the loss from shifting by 1 an answer whose noise is a discrete Gaussian with this sigma^2.

    The library's own `from_discrete_gaussian_mechanism` describes noise without tails, and loops over its values.
    """
    from dp_accounting.pld.pld_pmf import DensePLDPmf

    furthest = math.floor(_DEVIATIONS * math.sqrt(scale))
    noise, chances = gaussian_chances(scale, furthest=furthest)  # which overstates each, as a bound needs
    # At every sigma the noise is sub-Gaussian (Canonne, Kamath and Steinke 2020), which bounds both tails.
    beyond = 2 * math.exp(-((furthest + 1) ** 2) / (2 * scale))

    # Connect the dots: divide each loss between the two grid points around it, so as to keep its chance under both
    # neighbours. Merging the two again gives back the true outcome, so the attacker is no worse off.
    losses = (noise + 0.5) / scale
    below = np.floor(losses / step).astype(np.int64)
    share_above = np.clip(np.expm1(below * step - losses) / math.expm1(-step), 0, 1)
    lowest = int(below[0])
    on_grid = np.bincount(
        np.concatenate([below, below + 1]) - lowest,
        weights=np.concatenate([chances * (1 - share_above), chances * share_above]),
    )
    return DensePLDPmf(step, lower_loss=lowest, probs=on_grid, infinity_mass=beyond, pessimistic_estimate=True)


def _power_bound(threshold: float, loss: "DensePLDPmf") -> float:
    """Bound the power of any test between two neighbours with this loss, by its delta at the epsilon `threshold`."""
    return math.exp(threshold) * FALSE_ALARMS + float(loss.get_delta_for_epsilon(threshold))


def _best_threshold(loss: "DensePLDPmf") -> float:
    """Find where `_power_bound` is least. It holds everywhere, so an inexact search can only overstate the power."""
    from scipy.optimize import minimize_scalar  # slow to import, and workers never need it

    furthest = -math.log(FALSE_ALARMS)  # above this the bound is over 1, and below its negative, over 0.99
    best = minimize_scalar(_power_bound, args=(loss,), bounds=(-furthest, furthest), method="bounded")
    return float(best.x)
