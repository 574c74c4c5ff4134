"""The posterior of one count, from a negative binomial prior and one measurement with Gaussian noise.

The prior has a `size` and `odds`: P(k + 1) / P(k) = odds * (k + size) / (k + 1). A posterior is laid out in a scratch
array, with some counts in its first row and their weights in its second.
"""

import math

import numpy as np

from das.model.arrays import Floats
from das.model.kernels import kernel

_DEVIATIONS = 5.0  # of noise, either side of a measurement, that a posterior is summed over
_POINTS = 48  # beyond this many counts, it is summed over a sample of them
_MOST_POINTS = 512  # a sample's steps grow by an eighth until they cut the range into `_POINTS`, so it has under 300


@kernel()
def new_scratch(posteriors: int) -> Floats:
    """Make room for this many posteriors."""
    return np.empty((posteriors, 2, _MOST_POINTS))


@kernel(error_model="numpy")
def lay_out(scratch: Floats, noisy: float, precision: float, size: float, odds: float, most: int) -> int:
    """Write the posterior of a count that is at most `most`. Returns how many counts it has."""
    width = _DEVIATIONS / math.sqrt(precision)
    centre = min(max(noisy, 0.0), most)
    low = int(max(centre - width, 0.0))
    high = min(int(max(noisy + width, centre + 0.4 * width)) + 1, most)
    if high - low > _POINTS:  # the prior may be the narrower of the two
        prior_high = int((size + 8 * math.sqrt(size) + 12) / (1 - odds))
        high = min(high, max(prior_high, low + _POINTS))

    used = 0
    cannot_overflow = precision < 4 and precision * (noisy - low) * (high - low) < 500
    if high - low <= _POINTS and cannot_overflow:  # take every count, and get each weight from the last
        weight, mass = 1.0, 0.0
        rise = odds * math.exp(precision * (noisy - low - 0.5))
        bend = math.exp(-precision)
        for count in range(low, high + 1):
            scratch[0, used], scratch[1, used] = count, weight
            used += 1
            mass += weight
            weight *= rise * (count + size) / (count + 1)
            rise *= bend
            if weight < 1e-6 * mass and count > noisy - width / 2:  # the measurement could raise it only 23 times
                break
        return used

    count = low  # take a sample of the counts, and work in logarithms so that no weight overflows
    while count <= high:
        stride = max(1, min((high - low) // _POINTS, count // 8))
        scratch[0, used] = count
        scratch[1, used] = _log_weight(count, noisy, precision, size, odds) + math.log(stride)
        used += 1
        count += stride
    largest = scratch[1, :used].max()
    for at in range(used):
        scratch[1, at] = math.exp(scratch[1, at] - largest)
    return used


@kernel(error_model="numpy", inline="always")
def moments(scratch: Floats, used: int) -> tuple[float, float]:
    """Give a posterior's mean and variance."""
    mass = first = second = 0.0
    for at in range(used):
        step = scratch[0, at] - scratch[0, 0]
        mass += scratch[1, at]
        first += scratch[1, at] * step
        second += scratch[1, at] * step * step
    return scratch[0, 0] + first / mass, max(second / mass - (first / mass) ** 2, 0.0)


@kernel(error_model="numpy")
def quantile(scratch: Floats, used: int, share: float) -> float:
    """Give the count below which this share of a posterior lies. For a uniform share, that is a draw."""
    left = share * scratch[1, :used].sum()
    for at in range(used):
        left -= scratch[1, at]
        if left < 0:
            break
    return scratch[0, at]


@kernel(error_model="numpy")
def log_likelihood(scratch: Floats, noisy: float, precision: float, size: float, odds: float) -> float:
    """Give the log of a measurement's likelihood under a prior, less the terms that all priors share."""
    used = lay_out(scratch, noisy, precision, size, odds, 2**31)
    peak = np.argmax(scratch[1, :used])  # its true weight gives the scale of all the others
    stride = scratch[0, peak + 1] - scratch[0, peak] if peak + 1 < used else 1.0
    at_peak = _log_weight(int(scratch[0, peak]), noisy, precision, size, odds)
    return at_peak + math.log(stride * scratch[1, :used].sum() / scratch[1, peak]) + size * math.log1p(-odds)


@kernel(error_model="numpy")
def _log_weight(count: int, noisy: float, precision: float, size: float, odds: float) -> float:
    """Give the log of a count's prior times its likelihood, less the terms that all counts share."""
    fit = -precision * (count - noisy) ** 2 / 2
    if count == 0:
        return fit
    return fit + math.lgamma(count + size) - math.lgamma(size) - math.lgamma(count + 1) + count * math.log(odds)
