"""The privacy budget, its exact shares, and the noise that each share buys.

Take two neighbours that differ in the values of one record. Every query partitions the cells and every geolevel
partitions the blocks, so one answer of a query falls by 1 and one rises by 1: the L1 sensitivity and the squared
L2 sensitivity are both 2. The two answers may lie in different geounits, each of which then bears half the cost
of its own query. As every root-to-block path spends the whole budget, so does the pair of half-paths.
`das.model.sensitivity` takes that to neighbours that differ in more records, as households do, and
`das.model.groups.shares` to records that count in several overlapping groups.

Tribal paths may divide the budget in their own way. They leave the other paths at the root, and both kinds give the
root the same shares, so each geounit has one set of scales and each path still spends the whole.
"""

import itertools
import math
from bisect import bisect_left
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from das.errors import BadInput
from das.model.arrays import Floats, Ints
from das.model.intervals import COVERAGE

GAUSSIAN = "discrete_gaussian"
GEOMETRIC = "geometric"
MECHANISMS = (GAUSSIAN, GEOMETRIC)
MAX_DEVIATION = 50_000  # of any one noise distribution: the sampler's tables grow with it
_LEAST_TOTAL, _MOST_TOTAL = Fraction(1, 10**12), 10**12
_HUGE_SCALE = Fraction(10**24)  # far past MAX_DEVIATION, and still safe as a float


@dataclass(frozen=True)
class Noise:
    """A distribution of noise on the whole numbers.

    P(x) is proportional to exp(-x^2 / (2 scale)) for the discrete Gaussian, and to exp(-|x| / scale) for the geometric.
    """

    mechanism: str
    scale: Fraction

    def cost(self, records_changed: int) -> Fraction:
        """Give the privacy loss of one query with this noise, between neighbours that differ in so many records.

        It is rho for the discrete Gaussian (Canonne, Kamath and Steinke 2020), and epsilon for the geometric.
        """
        return _cost_times_scale(self.mechanism, records_changed) / self.scale

    @staticmethod
    def costing(mechanism: str, cost: Fraction, records_changed: int) -> "Noise":
        """Give the noise whose `cost` is exactly this."""
        return Noise(mechanism, scale=_cost_times_scale(mechanism, records_changed) / cost)


def sensitivity(mechanism: str, records_changed: int) -> int:
    """Give a query's squared L2 sensitivity for the discrete Gaussian, or its L1 sensitivity for the geometric."""
    if mechanism == GAUSSIAN:
        return 2 * records_changed**2
    return 2 * records_changed


def _cost_times_scale(mechanism: str, records_changed: int) -> Fraction:
    if mechanism == GAUSSIAN:
        return Fraction(sensitivity(mechanism, records_changed), 2)
    return Fraction(sensitivity(mechanism, records_changed))


@lru_cache(maxsize=4096)
def variance(noise: Noise) -> float:
    """Give the distribution's own variance, which is below sigma^2 for a narrow discrete Gaussian."""
    scale = float(noise.scale)
    if noise.mechanism == GEOMETRIC:
        return 2 * math.exp(-1 / scale) / math.expm1(-1 / scale) ** 2
    if scale > 4:  # the two then differ by less than 1e-30
        return scale
    weights = {k: math.exp(-k * k / (2 * scale)) for k in range(1, 40)}
    return 2 * sum(k * k * w for k, w in weights.items()) / (1 + 2 * sum(weights.values()))


def gaussian_chances(scale: float, *, furthest: int) -> tuple[Ints, Floats]:
    """Give the discrete Gaussian's values up to `furthest` from zero, and their chances. No private draw uses these.

    The chances sum to 1 without the tails, so each is a little too large.
    """
    values = np.arange(-furthest, furthest + 1)
    weights = np.exp(-(values**2) / (2 * scale))
    return values, weights / weights.sum()


def margin_of_error(noise: Noise, coverage: float = COVERAGE) -> int:
    """Give the least k for which the noise lies within k of zero with this probability."""
    scale = float(noise.scale)
    distances = range(1, 40 + int(25 * math.sqrt(variance(noise))))
    if noise.mechanism == GEOMETRIC:
        weights = [2 * math.exp(-k / scale) for k in distances]
    else:
        weights = [2 * math.exp(-k * k / (2 * scale)) for k in distances]
    within = list(itertools.accumulate(weights, initial=1.0))  # zero has the weight 1
    return bisect_left(within, coverage * within[-1])


def bound_on_sum(noise: Noise, draws: int, chance: float) -> float:
    """Give a distance from zero that the sum of this many draws passes with at most this chance."""
    scale, log_odds = float(noise.scale), math.log(2 / chance)
    if noise.mechanism == GAUSSIAN:  # it is sub-Gaussian (Canonne, Kamath and Steinke 2020)
        return math.sqrt(2 * draws * scale * log_odds)
    # Its tails are no heavier than the Laplace's, for whose sums see Chan, Shi and Song (2011).
    return scale * math.sqrt(8 * max(draws, log_odds) * log_odds)


def check_not_too_wide(noise: Noise, *, unit: str) -> None:
    """Refuse a budget's widest noise, if it is too wide to draw. `unit` is the budget's."""
    scale = min(noise.scale, _HUGE_SCALE)
    deviation = math.sqrt(variance(Noise(noise.mechanism, scale)))
    if deviation > MAX_DEVIATION:
        size = "over a trillion" if scale == _HUGE_SCALE else f"{deviation:,.0f}"
        raise BadInput(
            f"The smallest share of this budget gives noise with a standard deviation of {size}, and "
            f"the limit is {MAX_DEVIATION:,}. Raise budget.{unit}, or drop the smallest query."
        )


class Shares(NamedTuple):
    """How a path from the root to a block divides the budget."""

    levels: tuple[Fraction, ...]
    queries: tuple[tuple[Fraction, ...], ...]  # by level, then query; 0 where a query is not measured


@dataclass(frozen=True)
class Budget:
    """A total, and its exact shares by geolevel and query."""

    mechanism: str
    total: Fraction  # rho, or epsilon for the geometric mechanism
    delta: Fraction
    level_shares: tuple[Fraction, ...]
    query_shares: tuple[tuple[Fraction, ...], ...]  # by level, then query; 0 where a query is not measured
    tribal: Shares | None = None  # in place of those two, on the paths to tribal blocks
    keeps_child_queries: bool = False  # whether a parent spends an only child's share on the child's own queries
    records_changed: int = 1  # between two neighbours, at the most: see `das.model.sensitivity`

    def __post_init__(self) -> None:
        for path in self.all_shares:
            for shares in (path.levels, *path.queries):
                if sum(shares) != 1 or min(shares) < 0:
                    raise BadInput(f"Budget shares sum to {sum(shares)}. Make them sum to exactly 1.")
            if (path.levels[0], path.queries[0]) != (self.level_shares[0], self.query_shares[0]):
                raise BadInput("Every path begins at the root. Give it the same shares in budget.tribal as in budget.")
        if not _LEAST_TOTAL <= self.total <= _MOST_TOTAL:
            raise BadInput(f"budget.{self.unit} is out of range. Give a number from 1e-12 to 1e12.")
        self._check_widest_noise()

    def _check_widest_noise(self) -> None:
        """Refuse a budget whose smallest share buys noise that is too wide to draw."""
        smallest = min(
            level_share * query_share
            for path in self.all_shares
            for level_share, query_shares in zip(path.levels, path.queries)
            for query_share in query_shares
            if query_share > 0
        )
        check_not_too_wide(self.noise_for(smallest), unit=self.unit)

    @property
    def unit(self) -> str:
        """The name of what `total` measures, as the key under `budget` has it."""
        return "rho" if self.mechanism == GAUSSIAN else "epsilon"

    @property
    def rho(self) -> Fraction:
        """The whole budget in zCDP."""
        return self.rho_of(Fraction(1))

    def rho_of(self, share: Fraction) -> Fraction:
        """Give a share of the budget in zCDP."""
        total = self.total * share
        if self.mechanism == GAUSSIAN:
            return total
        return total**2 / 2  # pure epsilon-DP implies this much zCDP (Bun and Steinke 2016)

    def guarantee(self, share: Fraction = Fraction(1)) -> tuple[float, Fraction]:
        """Give the (epsilon, delta) of a share of the budget."""
        if self.mechanism == GEOMETRIC:
            return float(self.total * share), Fraction(0)
        return epsilon_of(self.total * share, self.delta), self.delta

    def shares(self, *, is_tribal: bool) -> Shares:
        """Give the shares of the paths to tribal blocks, or of the others."""
        if is_tribal and self.tribal:
            return self.tribal
        return Shares(self.level_shares, self.query_shares)

    @property
    def all_shares(self) -> tuple[Shares, ...]:
        """The usual shares, and then the tribal paths' if they have their own."""
        usual = self.shares(is_tribal=False)
        return (usual, self.tribal) if self.tribal else (usual,)

    def share(self, level: int, reach: int, query: int, *, is_tribal: bool = False) -> Fraction:
        """Give the share of the budget for one query of a geounit that spends `reach` levels', from its own down."""
        shares = self.shares(is_tribal=is_tribal)
        share = Fraction(0)
        for spent in range(level, level + reach):
            divided_as = spent if self.keeps_child_queries else level
            share += shares.levels[spent] * shares.queries[divided_as][query]
        return share

    def noise(self, level: int, reach: int, query: int, *, is_tribal: bool = False) -> Noise | None:
        """Give the noise that such a `share` buys, or None if the query is not measured there."""
        share = self.share(level, reach, query, is_tribal=is_tribal)
        if share == 0:
            return None
        return self.noise_for(share)

    def noise_for(self, share: Fraction) -> Noise:
        """Give the noise that a share of the whole budget buys for one query."""
        return Noise.costing(self.mechanism, self.total * share, self.records_changed)


def epsilon_of(rho: Fraction, delta: Fraction) -> float:
    """Convert rho to epsilon at this delta, by the tight bound of Canonne, Kamath and Steinke (2020).

    Every order alpha gives a valid epsilon, so an inexact search can only overstate it. The result is rounded up.
    """
    from scipy.optimize import minimize_scalar  # slow to import, and workers never need it

    if rho == 0:
        return 0.0
    log_inverse_delta = math.log(delta.denominator) - math.log(delta.numerator)

    def bound(log_excess: float) -> float:
        excess = math.exp(log_excess)  # alpha - 1
        return (1 + excess) * float(rho) + (log_inverse_delta - math.log1p(excess)) / excess - math.log1p(1 / excess)

    best = minimize_scalar(bound, bounds=(-30, 40), method="bounded", options={"xatol": 1e-10})
    return max(0.0, float(best.fun)) * (1 + 1e-12)
