"""The only functions through which confidential counts become publishable."""

from collections.abc import Iterator

import numpy as np

from das.model.arrays import Histograms, Ints, entry_rows
from das.model.budget import Noise
from das.model.product import Product
from das.model.tree import Geounits
from das.noise.sampler import draw
from das.noise.stream import RunKey
from das.store.nmf import NoisyAnswers


def measure(key: RunKey, product: Product, geounits: Geounits, truth: Histograms) -> Iterator[NoisyAnswers]:
    """Answer every query of the plan for these geounits, with noise on every answer, zero or not.

    Precondition: under this key, a geounit is only ever given one histogram. The work folder ensures that.
    Guarantee: each geounit spends `reach` levels' shares of the budget (see `das.model.budget`). Which rows come
    out, and their order, depend on the product and the spine alone.
    """
    for reach in np.unique(geounits.reach[geounits.reach > 0]).tolist():
        rows = np.flatnonzero(geounits.reach == reach)
        counts = truth[rows]
        owners, records = entry_rows(counts), counts.data.astype(np.int32)
        for number, query in enumerate(product.queries):
            noise = product.budget.noise(geounits.level, reach, number)
            if noise is not None:
                values = draw(key, noise, geounits.level, number, geounits.ordinals[rows], query.size)
                np.add.at(values.reshape(-1), owners * query.size + product.answers(query)[counts.indices], records)
                yield NoisyAnswers(geounits.geocodes[rows], query.name, noise, values)


def measure_table(key: RunKey, noise: Noise, counts: Ints) -> Ints:
    """A special tabulation, by area and cell. Precondition: no record counts twice, and the key meets only it."""
    return counts + draw(key, noise, 0, 0, np.arange(len(counts)), counts.shape[1])
