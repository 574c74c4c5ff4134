"""A statistical lower bound on epsilon, from many runs of the real noise code on two tiny neighbouring inputs.

One made-up record changes both its value and its area, which moves every answer that it can. The likelihood ratio
tells the two inputs apart as well as anything can. Half the runs choose a threshold for it; on the other half, exact
binomial limits on the rates of true and false alarms bound epsilon (Jagielski, Ullman and Oprea 2020).
"""

import math
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from scipy.stats import beta

from das.confidential.noise.mechanism import measure
from das.confidential.noise.stream import RunKey
from das.confidential.studies.unrelated import unrelated_geounits
from das.model.arrays import Floats, Histograms, Ints, histograms, merge_cells, merge_rows
from das.model.budget import GAUSSIAN, Budget
from das.model.figures import digits_up
from das.model.product import Product
from das.model.product_yaml import parse_product

FALSE_ALARM = 0.001  # the chance that sound noise gives a bound above its claim
_RUNS_PER_KEY = 20_000  # each at its own addresses
_THRESHOLDS = 200  # how many are tried
_NEIGHBOURS = (np.array([[3, 1], [0, 2]]), np.array([[2, 1], [0, 3]]))  # by district, then value
_AREAS_BY_LEVEL = (1, 2)  # the root, and its districts
_PRODUCT = {
    "name": "audit",
    "geography": {"columns": ["AREA"], "levels": {"root": "0", "district": "AREA"}},
    "attributes": {"value": {"column": "VALUE", "codes": "0..1"}},
}
_SHARES = {
    "geolevels": {"root": "1/2", "district": "1/2"},
    "queries": {"total": ["0", "1/2"], "detailed": ["1", "1/2"]},
}


def audit_noise(budget: Budget, noise_scale: Fraction, runs: int, seed: int | None) -> dict[str, Any]:
    """Bound epsilon from below, by `runs` runs on each input, and compare that with the budget's claim.

    `noise_scale` multiplies the noise's standard deviation, to show that too little noise is caught.
    """
    product = _tiny_product(budget, noise_scale)
    claim, delta = budget.guarantee()
    first_trial, first_proof = np.array_split(_many_log_ratios(product, runs, seed, side=0), 2)
    second_trial, second_proof = np.array_split(_many_log_ratios(product, runs, seed, side=1), 2)

    tails = np.geomspace(1, 1 / len(first_trial), _THRESHOLDS)
    thresholds = np.unique(np.quantile(first_trial, 1 - tails, method="lower"))
    best = _epsilon_bounds(first_trial, second_trial, thresholds, float(delta)).argmax()
    bound = float(_epsilon_bounds(first_proof, second_proof, thresholds[[best]], float(delta))[0])
    return {
        "mechanism": budget.mechanism,
        "claimed_epsilon": claim,
        "delta": float(delta),
        "noise_scale": str(noise_scale),
        "runs": runs,
        "confidence": 1 - FALSE_ALARM,
        "lower_bound": bound,
        "exceeds_claim": bound > claim,
    }


def loss_sentence(loss: dict[str, Any]) -> str:
    """Give the verdict on the figures of `audit_noise`."""
    scaled = "" if loss["noise_scale"] == "1" else f", with its scale multiplied by {loss['noise_scale']},"
    verdict = "ABOVE" if loss["exceeds_claim"] else "within"
    return (
        f"Over {loss['runs']:,} runs on each of two neighbouring inputs, the {loss['mechanism']} noise{scaled} showed "
        f"an epsilon of at least {loss['lower_bound']:.3f}, with {loss['confidence']:.1%} confidence. "
        f"That is {verdict} the claim of {digits_up(loss['claimed_epsilon'])}."
    )


def _tiny_product(budget: Budget, noise_scale: Fraction) -> Product:
    """Make the product of the two inputs, with the budget that gives `noise_scale` times the noise of this one."""
    spend = {"mechanism": budget.mechanism, budget.unit: str(budget.total)}
    product = parse_product({**_PRODUCT, "budget": spend | _SHARES}, "the audit")
    spent = budget.total / noise_scale ** _power(budget)
    return replace(product, budget=replace(product.budget, total=spent))


def _power(budget: Budget) -> int:
    """Give the power of |x| in the logarithm of the chance of noise x."""
    return 2 if budget.mechanism == GAUSSIAN else 1


def _many_log_ratios(product: Product, runs: int, seed: int | None, side: int) -> Floats:
    """Give the log ratios of any number of runs, with a key for each batch of them."""
    batches = []
    for batch in range(math.ceil(runs / _RUNS_PER_KEY)):
        key = RunKey.fresh() if seed is None else RunKey.for_testing(seed * 2**32 + 2 * batch + side)
        batches.append(_log_ratios(product, key, side))
    return np.concatenate(batches)[:runs]


def _log_ratios(product: Product, key: RunKey, side: int) -> Floats:
    """Measure the input `side` many times, and say how much likelier each run is under the first than the second."""
    power = _power(product.budget)
    ratios = np.zeros(_RUNS_PER_KEY)
    for level, areas in enumerate(_AREAS_BY_LEVEL):
        geounits = unrelated_geounits(level, ordinals=np.arange(_RUNS_PER_KEY * areas))
        truths = [_copies(counts, areas) for counts in _NEIGHBOURS]
        for answers in measure(key, product, geounits, truths[side]):
            query = product.schema.query(answers.query)
            first = merge_cells(truths[0], product.answers(query), query.size).toarray()
            second = merge_cells(truths[1], product.answers(query), query.size).toarray()
            nearer = np.abs(answers.values - second) ** power - np.abs(answers.values - first) ** power
            ratios += nearer.reshape(_RUNS_PER_KEY, -1).sum(axis=1) / float(power * answers.noise.scale)
    return ratios.round(9)


def _copies(counts: Ints, areas: int) -> Histograms:
    """Repeat one input for each run, as the histograms of a level with this many areas."""
    districts, values = counts.shape
    rows = _RUNS_PER_KEY * districts
    row, cell = np.divmod(np.arange(rows * values), values)
    by_district = histograms(row, cell, np.tile(counts.ravel(), _RUNS_PER_KEY), (rows, values))
    return merge_rows(by_district, np.arange(rows) * areas // districts, _RUNS_PER_KEY * areas)


def _epsilon_bounds(first: Floats, second: Floats, thresholds: Floats, delta: float) -> Floats:
    """Bound epsilon at each threshold, from how often the log ratios of the runs on each input reach it."""
    hits = _reaching(first, thresholds)
    false_alarms = _reaching(second, thresholds)
    least_hit_rate = np.nan_to_num(beta.ppf(FALSE_ALARM / 2, hits, len(first) - hits + 1))
    most_false_rate = np.nan_to_num(beta.ppf(1 - FALSE_ALARM / 2, false_alarms + 1, len(second) - false_alarms), nan=1)
    return np.log(np.maximum((least_hit_rate - delta) / most_false_rate, 1))


def _reaching(ratios: Floats, thresholds: Floats) -> Ints:
    return len(ratios) - np.searchsorted(np.sort(ratios), thresholds)
