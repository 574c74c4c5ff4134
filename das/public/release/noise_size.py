"""A test of whether sums of noise have their stated size, with a false-alarm rate that holds at every scale.

A residual r is a sum of independent draws. For any t, cos(t r) lies in [-1, 1], and its mean is the product of the
draws' characteristic functions. With t = 1.5 / (the standard deviation of r), too little noise raises the mean of the
cosines and too much lowers it. Hoeffding's (1963) bound for independent variables in an interval then gives the
chance of so large a gap, with no appeal to a normal law. The share of residuals that are exactly zero is tested in the
same way, which finds a lack of all noise from far fewer of them.
"""

import math
import operator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from das.model.arrays import Bools, Floats, Ints
from das.model.budget import GEOMETRIC, Noise, variance

FALSE_ALARMS = 1e-9  # the most chance that a right release fails, over all the tests together
_FREQUENCY = 1.5  # near where the mean of the cosines changes most with the variance
_SLACK = 1e-9  # for rounding in the expected means


@dataclass(frozen=True)
class Sample:
    """Sums over some independent residuals. Samples with one `group` are independent of each other too."""

    group: str  # in words, what was compared
    is_centred: bool  # if not, a residual may also hold records, which only ever makes it look larger
    count: int
    cosines: float
    expected_cosines: float
    zeros: int
    most_zeros: float  # an upper bound on the expected number

    def __add__(self, other: "Sample") -> "Sample":
        return replace(
            self,
            count=self.count + other.count,
            cosines=self.cosines + other.cosines,
            expected_cosines=self.expected_cosines + other.expected_cosines,
            zeros=self.zeros + other.zeros,
            most_zeros=self.most_zeros + other.most_zeros,
        )


def sample_of(group: str, residuals: Ints, used: Bools, draws: dict[Noise, Ints], is_centred: bool) -> Sample:
    """Sum up the residuals that are `used`. `draws` says how many of each noise are in each. All broadcast together."""
    spread = np.sqrt(sum(variance(noise) * count for noise, count in draws.items()))
    t = _FREQUENCY / np.maximum(spread, _FREQUENCY / math.pi)
    expected = math.prod(characteristic(noise, t) ** count for noise, count in draws.items())
    # A sum is no more likely to take any one value than its least concentrated draw is to be zero.
    chances = [np.where(count > 0, chance_of_zero(noise), 1) for noise, count in draws.items()]
    used = np.broadcast_to(used, residuals.shape)
    return Sample(
        group=group,
        is_centred=is_centred,
        count=int(used.sum()),
        cosines=float((np.cos(t * residuals) * used).sum()),
        expected_cosines=float((expected * used).sum()),
        zeros=int(((residuals == 0) & used).sum()),
        most_zeros=float((np.min(np.broadcast_arrays(*chances), axis=0) * used).sum()),
    )


def noise_faults(samples: list[Sample]) -> list[str]:
    """Name the groups whose noise is not of the stated size, in any one sample or in all together."""
    tests = _with_pooled(samples)
    threshold = _threshold(tests)
    faults = [_fault(sample, threshold) for sample in tests]
    return list(dict.fromkeys(fault for fault in faults if fault))


def would_find_no_noise(samples: list[Sample]) -> bool:
    """Say whether there are enough residuals that measurements with no noise at all would fail."""
    noiseless = [replace(sample, cosines=sample.count, zeros=sample.count) for sample in samples]
    return bool(noise_faults(noiseless))


def _with_pooled(samples: list[Sample]) -> list[Sample]:
    """Give the samples that are not empty, and then the sum of each group that has several."""
    samples = [sample for sample in samples if sample.count]
    groups: dict[str, list[Sample]] = {}
    for sample in samples:
        groups.setdefault(sample.group, []).append(sample)
    return samples + [reduce(operator.add, group) for group in groups.values() if len(group) > 1]


def _threshold(tests: list[Sample]) -> float:
    """Give the evidence that each of a sample's three tests must pass, by the union bound."""
    return math.log(3 * max(len(tests), 1) / FALSE_ALARMS)


def _fault(sample: Sample, threshold: float) -> str | None:
    count = sample.count
    found = (1 + sample.cosines / count) / 2  # the mean of the cosines, moved into [0, 1]
    expected = (1 + sample.expected_cosines / count) / 2
    too_little = max(_excess(found, expected), _excess(sample.zeros / count, sample.most_zeros / count))
    if count * too_little > threshold:
        return f"the NMF has less noise than its scales state, in {sample.group}"
    if sample.is_centred and count * _excess(1 - found, 1 - expected) > threshold:
        return f"the NMF is further from the public facts than its noise can explain, in {sample.group}"
    return None


def _excess(found: float, expected: float) -> float:
    """Measure how far a mean of variables in [0, 1] is above its expectation.

    A mean of n of them is so far above with a chance of at most exp(-n x this).
    """
    expected += _SLACK
    if found <= expected:
        return 0.0
    rest = (1 - found) * math.log((1 - found) / (1 - expected)) if found < 1 else 0.0
    return found * math.log(found / expected) + rest


def characteristic(noise: Noise, t: Floats) -> Floats:
    """Give the mean of cos(t x) over the noise x, for t from 0 to pi. It is never negative."""
    scale = float(noise.scale)
    if noise.mechanism == GEOMETRIC:
        return 1 / (1 + 2 * variance(noise) * np.sin(t / 2) ** 2)
    if scale > 4:  # the other terms of the sum below are then under 1e-34
        return np.exp(-scale * t**2 / 2) + np.exp(-scale * (t - 2 * math.pi) ** 2 / 2)
    if scale > 0.25:  # by Poisson's summation formula
        turns = [2 * math.pi * k for k in range(-3, 4)]
        terms = [np.exp(-scale * (t - turn) ** 2 / 2) for turn in turns]
        return np.sum(terms, axis=0) / sum(math.exp(-scale * turn**2 / 2) for turn in turns)
    terms = [math.exp(-k * k / (2 * scale)) * np.cos(t * k) for k in range(-5, 6)]
    return chance_of_zero(noise) * np.sum(terms, axis=0)


def chance_of_zero(noise: Noise) -> float:
    """Give the probability of the noise's likeliest value."""
    scale = float(noise.scale)
    if noise.mechanism == GEOMETRIC:
        return math.tanh(1 / (2 * scale))
    if scale > 4:
        return 1 / math.sqrt(2 * math.pi * scale)
    return 1 / sum(math.exp(-k * k / (2 * scale)) for k in range(-40, 41))
