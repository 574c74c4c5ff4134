"""Certified bounds on the distribution function of the noise, at any precision, in integer arithmetic.

Each quantity is a pair of integers that encloses it, in units of 2^-precision. Lower ends are rounded down and
upper ends up, so the enclosure survives every step.
"""

import decimal
import itertools
from dataclasses import dataclass
from fractions import Fraction

from das.model.budget import GAUSSIAN, Noise

_GUARD_BITS = 96  # far more than rounding over the longest table can use up; too few would cost only speed


@dataclass(frozen=True)
class Cdf:
    """Bounds on a distribution function: lower[i] <= 2^bits * P(X <= first + i) <= upper[i]. Both lists rise."""

    first: int
    lower: list[int]
    upper: list[int]


def certified_cdf(noise: Noise, bits: int) -> Cdf:
    """Bound the distribution function at every value out to where the tail holds less than 2^-bits."""
    precision = bits + _GUARD_BITS
    low_weights, high_weights, beyond = _weights(noise, precision, bits)
    # tails[k] is the weight of all values above k.
    low_tails = list(itertools.accumulate(reversed(low_weights[1:]), initial=0))[::-1]
    high_tails = list(itertools.accumulate(reversed(high_weights[1:]), initial=beyond))[::-1]
    low_sum = low_weights[0] + 2 * low_tails[0]
    high_sum = high_weights[0] + 2 * high_tails[0]
    low = [(tail << bits) // high_sum for tail in low_tails]
    high = [-(-(tail << bits) // low_sum) for tail in high_tails]
    # By symmetry P(X <= -k - 1) = P(X > k), and P(X <= k) = 1 - P(X > k).
    one = 1 << bits
    return Cdf(-len(low), low[::-1] + [one - p for p in high], high[::-1] + [one - p for p in low])


def _weights(noise: Noise, precision: int, bits: int) -> tuple[list[int], list[int], int]:
    """Bounds on the unnormalised weights of 0, 1, 2, ..., and an upper bound on the sum of all the rest."""
    one = 1 << precision
    if noise.mechanism == GAUSSIAN:
        # weight(k + 1) / weight(k) = exp(-(2k + 1) / (2 sigma^2))
        ratio = _exp_minus(1 / (2 * noise.scale), precision)
        shrink = _exp_minus(1 / noise.scale, precision)
    else:
        ratio, shrink = _exp_minus(1 / noise.scale, precision), (one, one)
    low, high = [one], [one]
    while True:
        # Ratios never rise, so the rest is at most a geometric series.
        beyond = -(-high[-1] * ratio[1] // (one - ratio[1]))
        if beyond < one >> (bits + 2):
            return low, high, beyond
        low.append(low[-1] * ratio[0] >> precision)
        high.append(-(-high[-1] * ratio[1] >> precision))
        ratio = (ratio[0] * shrink[0] >> precision, -(-ratio[1] * shrink[1] >> precision))


def _exp_minus(x: Fraction, precision: int) -> tuple[int, int]:
    """Bounds on exp(-x). `decimal` rounds exp correctly, so the neighbours of its result enclose the true value."""
    if x > precision:
        return 0, 1
    down, up = (decimal.Context(precision // 3 + 20, mode) for mode in (decimal.ROUND_FLOOR, decimal.ROUND_CEILING))
    low = down.next_minus(down.exp(down.divide(-x.numerator, x.denominator)))
    high = up.next_plus(up.exp(up.divide(-x.numerator, x.denominator)))
    return Fraction(low) * 2**precision // 1, -(-Fraction(high) * 2**precision // 1)
