import numpy as np
import pytest
from scipy import stats

from das.public.estimate.prior import _moments


@pytest.mark.parametrize("seed", range(40))
def test_a_cells_posterior_equals_the_sum_over_every_count(seed):
    rng = np.random.default_rng(seed)
    deviation, mean, excess = rng.choice([0.1, 1, 3, 40]), rng.choice([0.05, 2, 300]), rng.choice([0.25, 2, 16])
    prior = stats.nbinom(mean / excess, 1 / (1 + excess))
    noisy, counts = prior.rvs(random_state=rng) + rng.normal(0, deviation), np.arange(5000)
    weights = prior.pmf(counts) * np.exp(-(((counts - noisy) / deviation) ** 2) / 2)
    posterior = stats.rv_discrete(values=(counts, weights / weights.sum()))
    found = _moments(noisy, deviation**-2, mean / excess, excess / (1 + excess), 0.0, 4999, True)
    assert found[0] == pytest.approx(posterior.mean(), abs=0.01 + 0.05 * posterior.std())
    assert found[1] == pytest.approx(posterior.var(), rel=0.1, abs=0.01)
    assert found[2] == pytest.approx(np.log(weights.sum()), abs=0.05)
