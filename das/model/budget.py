"""The privacy budget, its exact shares, and the noise that each share buys.

Neighbouring inputs differ in the values of one record. Every query partitions the cells and every geolevel
partitions the blocks, so one answer of a query falls by 1 and one rises by 1: the L1 sensitivity and the squared
L2 sensitivity are both 2. The two answers may lie in different geounits, each of which then bears half the cost
of its own query. As every root-to-block path spends the whole budget, so does the pair of half-paths.
"""

import itertools
import math
from bisect import bisect_left
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

from das.errors import BadInput

GAUSSIAN = "discrete_gaussian"
GEOMETRIC = "geometric"
MECHANISMS = (GAUSSIAN, GEOMETRIC)
SENSITIVITY = 2
MAX_DEVIATION = 50_000  # of any one noise distribution: the sampler's tables grow with it
_HUGE_SCALE = Fraction(10**24)  # far past that limit, and still safe as a float


@dataclass(frozen=True)
class Noise:
    """P(x) is proportional to exp(-x^2 / (2 scale)) for the discrete Gaussian, exp(-|x| / scale) for the geometric."""

    mechanism: str
    scale: Fraction

    @property
    def cost(self) -> Fraction:
        """Rho for the discrete Gaussian (Canonne, Kamath and Steinke 2020), epsilon for the geometric."""
        return SENSITIVITY / (2 * self.scale) if self.mechanism == GAUSSIAN else SENSITIVITY / self.scale

    @staticmethod
    def costing(mechanism: str, cost: Fraction) -> "Noise":
        return Noise(mechanism, SENSITIVITY / (2 * cost) if mechanism == GAUSSIAN else SENSITIVITY / cost)


@lru_cache(maxsize=4096)
def variance(noise: Noise) -> float:
    """The distribution's own variance, which is below sigma^2 for a narrow discrete Gaussian."""
    scale = float(noise.scale)
    if noise.mechanism == GEOMETRIC:
        return 2 * math.exp(-1 / scale) / math.expm1(-1 / scale) ** 2
    if scale > 4:  # the two then differ by less than 1e-30
        return scale
    weights = {k: math.exp(-k * k / (2 * scale)) for k in range(1, 40)}
    return 2 * sum(k * k * w for k, w in weights.items()) / (1 + 2 * sum(weights.values()))


def margin_of_error(noise: Noise, coverage: float = 0.9) -> int:
    """The least k for which the noise lies within k of zero with this probability."""
    scale, reach = float(noise.scale), range(1, 40 + int(25 * math.sqrt(variance(noise))))
    weights = [2 * math.exp(-k / scale if noise.mechanism == GEOMETRIC else -k * k / (2 * scale)) for k in reach]
    within = list(itertools.accumulate(weights, initial=1.0))
    return bisect_left(within, coverage * within[-1])


def reach_of_sum(noise: Noise, draws: int, chance: float) -> float:
    """A distance from zero that the sum of this many draws passes with at most this chance."""
    scale, log_odds = float(noise.scale), math.log(2 / chance)
    if noise.mechanism == GAUSSIAN:  # it is sub-Gaussian (Canonne, Kamath and Steinke 2020)
        return math.sqrt(2 * draws * scale * log_odds)
    # Its tails are no heavier than the Laplace's, for whose sums see Chan, Shi and Song (2011).
    return scale * math.sqrt(8 * max(draws, log_odds) * log_odds)


@dataclass(frozen=True)
class Budget:
    """A total, and its exact shares by geolevel and query."""

    mechanism: str
    total: Fraction  # rho, or epsilon for the geometric mechanism
    delta: Fraction
    level_shares: tuple[Fraction, ...]
    query_shares: tuple[tuple[Fraction, ...], ...]  # by level, then query; 0 where a query is not measured

    def __post_init__(self) -> None:
        for shares in (self.level_shares, *self.query_shares):
            if sum(shares) != 1 or min(shares) < 0:
                raise BadInput(f"Budget shares sum to {sum(shares)}. Make them sum to exactly 1.")
        if not Fraction(1, 10**12) <= self.total <= 10**12:
            raise BadInput(f"budget.{self.unit} is out of range. Give a number from 1e-12 to 1e12.")
        smallest = min(g * q for g, shares in zip(self.level_shares, self.query_shares) for q in shares if q)
        scale = min(Noise.costing(self.mechanism, self.total * smallest).scale, _HUGE_SCALE)
        deviation = math.sqrt(variance(Noise(self.mechanism, scale)))
        if deviation > MAX_DEVIATION:
            size = "over a trillion" if scale == _HUGE_SCALE else f"{deviation:,.0f}"
            raise BadInput(
                f"The smallest share of this budget gives noise with a standard deviation of {size}, and "
                f"the limit is {MAX_DEVIATION:,}. Raise budget.{self.unit}, or drop the smallest query."
            )

    @property
    def unit(self) -> str:
        return "rho" if self.mechanism == GAUSSIAN else "epsilon"

    @property
    def rho(self) -> Fraction:
        """Pure epsilon-DP implies (epsilon^2 / 2)-zCDP (Bun and Steinke 2016)."""
        return self.total if self.mechanism == GAUSSIAN else self.total**2 / 2

    def guarantee(self, share: Fraction = Fraction(1)) -> tuple[float, Fraction]:
        """The (epsilon, delta) of a share of the budget."""
        if self.mechanism == GEOMETRIC:
            return float(self.total * share), Fraction(0)
        return epsilon_of(self.total * share, self.delta), self.delta

    def noise(self, level: int, reach: int, query: int) -> Noise | None:
        """The noise on a query of a geounit that spends the shares of `reach` levels, from its own down."""
        share = sum(self.level_shares[level : level + reach]) * self.query_shares[level][query]
        return Noise.costing(self.mechanism, self.total * share) if share else None


def epsilon_of(rho: Fraction, delta: Fraction) -> float:
    """The tight conversion of Canonne, Kamath and Steinke (2020), rounded up.

    Every order alpha gives a valid epsilon, so an inexact search can only overstate it.
    """
    from scipy.optimize import minimize_scalar  # slow to import, and executors never need it

    if rho == 0:
        return 0.0
    log_inverse_delta = math.log(delta.denominator) - math.log(delta.numerator)

    def bound(log_excess: float) -> float:
        excess = math.exp(log_excess)  # alpha - 1
        return (1 + excess) * float(rho) + (log_inverse_delta - math.log1p(excess)) / excess - math.log1p(1 / excess)

    best = minimize_scalar(bound, bounds=(-30, 40), method="bounded", options={"xatol": 1e-10})
    return max(0.0, float(best.fun)) * (1 + 1e-12)
