"""The prior of `bayes`: one count against the sum over every count, and families against the model that made them.

The simulations are seeded. On other seeds they raise a false alarm about once in 1,000 runs (1 of 800 did).
"""

import numpy as np
import pytest
from scipy import stats
from tiny import PRODUCT, tables, write_product

from das import protect
from das.public.estimate.one_count import lay_out, log_likelihood, moments, new_scratch, quantile
from das.public.estimate.posterior import Family, Posterior
from das.public.estimate.unshrinking import enclave_lifts, unshrunk_totals

NOISE = 3


@pytest.mark.parametrize("seed", range(40))
def test_a_cells_posterior_equals_the_sum_over_every_count(seed):
    rng = np.random.default_rng(seed)
    deviation, mean, excess = rng.choice([0.1, 1, 3, 40]), rng.choice([0.05, 2, 300]), rng.choice([0.25, 2, 16])
    prior = stats.nbinom(mean / excess, 1 / (1 + excess))
    noisy, counts = prior.rvs(random_state=rng) + rng.normal(0, deviation), np.arange(5000)
    weights = prior.pmf(counts) * np.exp(-(((counts - noisy) / deviation) ** 2) / 2)
    posterior = stats.rv_discrete(values=(counts, weights / weights.sum()))
    scratch, known = new_scratch(1)[0], (noisy, deviation**-2, mean / excess, excess / (1 + excess))
    used = lay_out(scratch, *known, 4999)
    found = moments(scratch, used)
    assert found[0] == pytest.approx(posterior.mean(), abs=0.01 + 0.05 * posterior.std())
    assert found[1] == pytest.approx(posterior.var(), rel=0.1, abs=0.01)
    assert quantile(scratch, used, 0.8) == pytest.approx(posterior.ppf(0.8), abs=0.3 * posterior.std())
    assert log_likelihood(scratch, *known) == pytest.approx(np.log(weights.sum()), abs=0.05)


def test_a_measurement_far_above_the_parents_count_gives_that_count():
    scratch = new_scratch(1)[0]
    assert moments(scratch, lay_out(scratch, 100.0, 3.9, 5.0, 0.5, 5)) == pytest.approx((5, 0), abs=1e-9)


@pytest.mark.long
def test_bayes_keeps_to_well_measured_sums_when_the_cells_are_hardly_measured(tmp_path):
    queries = {"age": "4999/10000", "sex": "1/2", "detailed": "1/10000"}
    product = write_product(tmp_path / "thin.yaml", budget=PRODUCT["budget"] | {"queries": queries})
    persons, geography = tables().values()
    inputs = {"persons": persons.assign(COUNT=3000), "geography": geography, "product": product}
    release = protect(**inputs, output=tmp_path / "out", estimator="bayes", test_seed=1)
    truth = 3000 * persons.groupby(["TOWN", "AGE"]).size().to_numpy()
    assert np.abs(release.table("age", geolevel="town")["count"] - truth).mean() < 5


def made_up(rng, clump=2, children=30):
    """A family of one common cell and seven rarer ones, whose records come in clumps, and its true counts."""
    units = rng.gamma(1.5, 15, children) + 1
    truth = clump * rng.poisson(np.outer([2, 0.4, 0.2, 0.1, 0.1, 0.05, 0.05, 0.05], units) / clump)
    truth = truth[truth.any(axis=1)]
    parent = truth.sum(axis=1)
    family = Family(
        noisy=truth + rng.normal(0, NOISE, truth.shape),
        precision=np.full(truth.shape, NOISE**-2),
        parent=parent,
        expected=np.outer(parent, units / units.sum()),
        groups=np.zeros((1, len(parent)), np.int64),
    )
    return family, truth


@pytest.mark.parametrize("clump", [1, 3, 12])
def test_the_learned_prior_beats_clipping_and_knows_its_own_error(clump):
    rng = np.random.default_rng(clump)
    errors = np.zeros(3)
    for _ in range(30):
        family, truth = made_up(rng, clump)
        posterior = Posterior(family)
        clipped = np.maximum(family.noisy, 0)
        errors += [((posterior.mean - truth) ** 2).sum(), posterior.variance.sum(), ((clipped - truth) ** 2).sum()]
    assert errors[0] < 0.85 * errors[2]
    assert 0.65 < errors[1] / errors[0] < 1.5


def test_draws_are_whole_near_the_parent_and_as_rough_as_the_truth():
    rng = np.random.default_rng(4)
    roughness, gaps = np.zeros(3), []
    for _ in range(30):
        family, truth = made_up(rng)
        posterior = Posterior(family)
        drawn = posterior.draw(rng)
        assert (drawn == drawn.round()).all() and drawn.min() >= 0
        gaps += list(np.abs(drawn.sum(axis=1) - family.parent))
        roughness += [((counts - family.expected)[1:] ** 2).sum() for counts in (truth, drawn, posterior.mean)]
    assert np.mean(gaps) < 1
    assert 0.8 < roughness[1] / roughness[0] < 1.5 and roughness[2] / roughness[0] < 0.6


def test_draws_give_a_large_child_its_share_of_rare_groups():
    """The bound is 5 standard errors. Without the nudges, the share is 0.47."""
    rng, cells, shares = np.random.default_rng(6), 40, np.array([0.5] + [0.025] * 20)
    parent = np.array([400] + [2] * cells)
    expected = np.outer(parent, shares)
    groups = np.array([np.zeros(cells + 1, int), np.arange(cells + 1) + 1])
    precision = np.full(expected.shape, 1e-12)
    precision[0] = 10.0
    posterior = Posterior(Family(expected, precision, parent, expected, groups))
    rare = np.array([posterior.draw(rng)[1:] for _ in range(400)])
    assert rare[:, :, 0].sum() / rare.sum() == pytest.approx(shares[0], abs=0.015)


def test_unshrinking_takes_much_of_the_bias_by_size_out_of_exact_posterior_means():
    rng = np.random.default_rng(5)
    counts, prior = np.arange(400), stats.nbinom(2, 1 / 16)
    truth = prior.rvs((400, 25), random_state=rng)
    weights = prior.pmf(counts) * np.exp(
        -(((counts - (truth + rng.normal(0, 8, truth.shape))[..., None]) / 8) ** 2) / 2
    )
    weights /= weights.sum(axis=2, keepdims=True)
    means = weights @ counts
    unshrunk = np.array([unshrunk_totals(*family) for family in zip(means, weights @ counts**2 - means**2)])
    assert unshrunk.sum(axis=1) == pytest.approx(means.sum(axis=1))
    before, after = ((each - truth)[truth < 10].mean() for each in (means, unshrunk))
    assert before > 3 and abs(after) < 0.7 * before


def test_lifts_take_much_of_the_undercount_out_of_enclaves_and_keep_the_sums():
    rng = np.random.default_rng(6)
    before, after = [], []
    for _ in range(150):
        family, truth = made_up(rng, clump=5)
        posterior = Posterior(family)
        lifts = enclave_lifts(posterior.mean, posterior.variance, family.noisy, family.parent, np.arange(len(truth)))
        assert np.abs(lifts.sum(axis=0)).max() < 0.1 and np.abs(lifts.sum(axis=1)).max() < 0.1
        largest = (truth.argmax(axis=0), np.arange(truth.shape[1]))
        before += list((posterior.mean - truth)[largest][largest[0] > 0])
        after += list((posterior.mean + lifts - truth)[largest][largest[0] > 0])
    assert np.mean(before) < -1.5 and np.mean(after) > np.mean(before) + 0.5
