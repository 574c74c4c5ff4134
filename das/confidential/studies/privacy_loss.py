"""A statistical lower bound on epsilon, from many runs of the real noise code on two tiny neighbouring inputs.

One made-up record changes both its value and its area, which moves every answer that it can. The likelihood ratio
tells the two inputs apart as well as anything can. Half the runs choose a threshold for it; on the other half, exact
binomial limits on the rates of true and false alarms bound epsilon (Jagielski, Ullman and Oprea 2020).
"""

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from scipy.stats import beta

from das.confidential.noise.mechanism import measure
from das.confidential.noise.stream import RunKey
from das.model.arrays import Floats, Ints, histograms, merge_cells, merge_rows
from das.model.budget import GAUSSIAN, Budget
from das.model.product import Product
from das.model.product_yaml import parse_product
from das.model.tree import Geounits

FALSE_ALARM = 0.001  # the chance that sound noise gives a bound above its claim
_RUNS_PER_KEY = 20_000  # each at its own addresses
_NEIGHBOURS = (np.array([[3, 1], [0, 2]]), np.array([[2, 1], [0, 3]]))  # by area, then value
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
    """`noise_scale` multiplies the noise's standard deviation, to show that too little noise is caught."""
    spend = {"mechanism": budget.mechanism, budget.unit: str(budget.total)}
    product = parse_product({**_PRODUCT, "budget": spend | _SHARES}, "the audit")
    spent = budget.total / noise_scale ** (2 if budget.mechanism == GAUSSIAN else 1)
    product = replace(product, budget=replace(product.budget, total=spent))
    claim, delta = budget.guarantee()
    batches = -(-runs // _RUNS_PER_KEY)
    ratios = [
        np.concatenate([_log_ratios(product, _key(seed, 2 * batch + side), side) for batch in range(batches)])[:runs]
        for side in (0, 1)
    ]
    trial, proof = zip(*(np.array_split(each, 2) for each in ratios))
    thresholds = np.unique(np.quantile(trial[0], 1 - np.geomspace(1, 1 / len(trial[0]), 200), method="lower"))
    threshold = thresholds[[_bounds(trial, thresholds, float(delta)).argmax()]]
    bound = float(_bounds(proof, threshold, float(delta))[0])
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


def _key(seed: int | None, number: int) -> RunKey:
    return RunKey.fresh() if seed is None else RunKey.for_testing(seed * 2**32 + number)


def _log_ratios(product: Product, key: RunKey, side: int) -> Floats:
    """For each run on one input: how much likelier its answers are under the first input than under the second."""
    power = 2 if product.budget.mechanism == GAUSSIAN else 1
    ratios = np.zeros(_RUNS_PER_KEY)
    for level, areas in enumerate((1, 2)):
        rows = np.arange(_RUNS_PER_KEY * areas)
        geounits = Geounits(level, rows, rows, rows, rows, np.ones_like(rows), rows, rows)
        truths = [_copies(counts, areas) for counts in _NEIGHBOURS]
        for answers in measure(key, product, geounits, truths[side]):
            query = product.schema.query(answers.query)
            first, second = (merge_cells(truth, product.answers(query), query.size).toarray() for truth in truths)
            nearer = np.abs(answers.values - second) ** power - np.abs(answers.values - first) ** power
            ratios += nearer.reshape(_RUNS_PER_KEY, -1).sum(1) / float(power * answers.noise.scale)
    return ratios.round(9)


def _copies(counts: Ints, areas: int) -> Any:
    rows, cells = np.divmod(np.arange(_RUNS_PER_KEY * counts.size), 2)
    by_area = histograms(rows, cells, np.tile(counts.ravel(), _RUNS_PER_KEY), (2 * _RUNS_PER_KEY, 2))
    return merge_rows(by_area, np.arange(2 * _RUNS_PER_KEY) * areas // 2, _RUNS_PER_KEY * areas)


def _bounds(runs: tuple[Floats, ...], thresholds: Floats, delta: float) -> Floats:
    first, second = runs
    hits, false_alarms = (len(ratios) - np.searchsorted(np.sort(ratios), thresholds) for ratios in (first, second))
    least = np.nan_to_num(beta.ppf(FALSE_ALARM / 2, hits, len(first) - hits + 1))
    most = np.nan_to_num(beta.ppf(1 - FALSE_ALARM / 2, false_alarms + 1, len(second) - false_alarms), nan=1)
    return np.log(np.maximum((least - delta) / most, 1))
