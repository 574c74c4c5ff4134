"""The samplers against their exact distributions.

Each fit is a chi-square test with a false-alarm rate of 1e-6. Keys are fixed, so a result never varies.
"""

import pickle
from fractions import Fraction
from functools import cache

import mpmath
import numpy as np
import pytest
from scipy import stats

from das.confidential.noise import sampler
from das.confidential.noise.distribution import certified_cdf
from das.confidential.noise.stream import RunKey, random_blocks
from das.model.budget import GAUSSIAN, GEOMETRIC, Noise, variance

FALSE_ALARM = 1e-6
KEY = RunKey.for_testing(7)
NOISES = [
    Noise(GAUSSIAN, Fraction(1, 3)),
    Noise(GAUSSIAN, Fraction(214437516707, 21246481300)),
    Noise(GAUSSIAN, Fraction(643312550121, 80785100)),
    Noise(GEOMETRIC, Fraction(1, 2)),
    Noise(GEOMETRIC, Fraction(40, 3)),
]
each_noise = pytest.mark.parametrize("noise", NOISES, ids=lambda noise: f"{noise.mechanism}-{float(noise.scale):.3g}")
mpmath.mp.prec = 900


@cache
def exact_pmf(noise):
    """From the definition, out to where the rest weighs less than 2^-850."""
    scale = mpmath.mpf(noise.scale.numerator) / noise.scale.denominator
    reach = int(36 * scale**0.5 + 2 if noise.mechanism == GAUSSIAN else 620 * scale)
    half = [mpmath.exp(-k * k / (2 * scale) if noise.mechanism == GAUSSIAN else -k / scale) for k in range(reach + 1)]
    weights = np.array(half[:0:-1] + half, object)
    return np.arange(-reach, reach + 1), weights / weights.sum()


def p_value(draws, support, pmf):
    """Values are pooled from each end inward until 50 draws are expected, so the tails have bins of their own."""
    expected = np.array(pmf / pmf.sum(), float) * draws.size
    observed = np.bincount(draws.ravel() - support[0], minlength=len(support))
    starts, pooled = [0], 0.0
    for i, (here, rest) in enumerate(zip(expected, expected.sum() - np.cumsum(expected))):
        pooled += here
        if pooled >= 50 and rest >= 50:
            starts, pooled = [*starts, i + 1], 0.0
    return stats.chisquare(np.add.reduceat(observed, starts), np.add.reduceat(expected, starts)).pvalue


def draws_of(noise):
    return sampler.draw(KEY, noise, 5, 10, np.arange(2000), 2016)


def starting_with(prefixes):
    """Real random bits, except that the first 16 of each draw are taken from `prefixes`."""

    def bits(round_, ordinals, numbers):
        words = random_blocks(KEY, 0, 0, round_, ordinals, numbers)
        if round_ == 0:
            words.view("<u2")[...] = np.random.default_rng(ordinals.ravel()[0]).choice(
                prefixes, words.view("<u2").shape
            )
        return words

    return bits


@each_noise
def test_draws_fit_the_exact_distribution(noise):
    assert p_value(draws_of(noise), *exact_pmf(noise)) > FALSE_ALARM


@each_noise
@pytest.mark.parametrize("factor", [Fraction(9, 10), Fraction(11, 10)])
def test_a_scale_ten_percent_off_is_rejected(noise, factor):
    assert p_value(draws_of(Noise(noise.mechanism, noise.scale * factor)), *exact_pmf(noise)) < FALSE_ALARM


@each_noise
@pytest.mark.parametrize("where", ["lower tail", "upper tail", "every boundary"])
def test_refined_draws_fit_their_conditional_distribution(noise, where):
    support, pmf = exact_pmf(noise)
    cdf = np.array(np.cumsum(pmf) * 2**16, float)
    boundaries = np.unique(np.minimum(cdf.astype(int), 2**16 - 1))
    prefixes = {"lower tail": [0], "upper tail": [2**16 - 1], "every boundary": boundaries}[where]
    overlaps = sum(np.diff(np.clip(cdf, prefix, prefix + 1), prepend=prefix) for prefix in prefixes)
    draws = sampler.draw_from(starting_with(prefixes), noise, np.arange(500), 2000)
    assert p_value(draws, support, overlaps) > FALSE_ALARM


@each_noise
@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize("where", ["centre", "far tail"])
def test_a_uniform_within_a_hair_of_a_step_falls_on_the_right_side(noise, side, where):
    """The tie lasts for 400 bits, and the far tail's step lies beyond anything that 63 bits can reach."""
    support, pmf = exact_pmf(noise)
    cdf = np.cumsum(pmf)
    at = len(cdf) // 2 if where == "centre" else next(i for i, p in enumerate(cdf) if p > mpmath.mpf(2) ** -200)
    digits = format(int((cdf[at] + side * mpmath.mpf(2) ** -400) * 2**703), "0703b")
    pieces = [digits[:16] * 8, digits[16:63].ljust(128, "0"), *(digits[i : i + 128] for i in range(63, 703, 128))]

    def bits(round_, ordinals, numbers):
        return np.array([[int(pieces[round_][:64], 2), int(pieces[round_][64:], 2)]], np.uint64)

    assert sampler.draw_from(bits, noise, np.arange(1), 1)[0, 0] == support[at] + (side > 0)


@each_noise
@pytest.mark.parametrize("bits", [63, 191])
def test_certified_bounds_enclose_the_distribution_function(noise, bits):
    support, pmf = exact_pmf(noise)
    found = certified_cdf(noise, bits)
    exact = (np.cumsum(pmf) * 2**bits)[found.first - support[0] :]
    assert all(low <= true <= high <= low + 2 for low, true, high in zip(found.lower, exact, found.upper))


@each_noise
def test_the_stated_variance_is_the_distributions_own(noise):
    support, pmf = exact_pmf(noise)
    assert variance(noise) == pytest.approx(float((pmf * support**2).sum()), rel=1e-12)


def test_noise_depends_on_the_address_and_not_on_the_batch():
    whole = sampler.draw(KEY, NOISES[2], 3, 4, np.arange(300), 1001)
    assert np.array_equal(sampler.draw(KEY, NOISES[2], 3, 4, np.array([299, 7]), 13), whole[[299, 7], :13])


def test_no_two_addresses_share_their_bits():
    edges = np.array([0, 1, 255, 256, 2**32 - 1])
    blocks = [
        random_blocks(key, level, query, round_, edges[:, None], edges).reshape(-1, 2)
        for key in (KEY, RunKey.fresh())
        for level in (0, 1, 255)
        for query in (0, 1, 255)
        for round_ in (0, 1, 256, 65535)
    ]
    assert len(np.unique(np.concatenate(blocks), axis=0)) == 25 * len(blocks)


def test_the_key_cannot_be_shipped_or_printed():
    assert repr(KEY) == "RunKey()"
    with pytest.raises(TypeError, match="never pickled"):
        pickle.dumps(KEY)


def test_noise_is_the_same_at_an_address_whichever_answers_are_measured():
    key, noise, ordinals = RunKey.for_testing(1), Noise("discrete_gaussian", Fraction(909)), np.array([5, 2**40])
    rows, answers = np.nonzero(np.random.default_rng(0).random((2, 100_001)) < 0.3)
    every = sampler.draw(key, noise, 3, 7, ordinals, 100_001)
    starts = np.searchsorted(rows, [0, 1, 2])
    assert (sampler.draw_at(key, noise, 3, 7, ordinals, answers, starts) == every[rows, answers]).all()
