"""Made-up records and units that keep any product's rules: its codes, its structural zeros and its bounds.

The records are a mixture of a few kinds of neighbourhood, in shares that differ from place to place. So the attributes
are uneven, related to each other and alike in nearby blocks, as real ones are. They mean nothing more than that.
"""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from scipy.ndimage import gaussian_filter1d

from das.model.arrays import Floats, Histograms, Ints, as_texts, histograms
from das.model.product import Product, Units
from das.store.microdata import records_of
from das.synth.any_geography import area_numbers
from das.synth.any_households import in_households
from das.synth.areas import lognormal
from das.synth.groups import with_codes

_NEIGHBOURHOODS = 4
_LEAST_ORDERED = 12  # an attribute with more levels is taken to be a scale, such as age, whose neighbours are alike
_RARE_KINDS = 0.1  # the share of all the kinds of unit but the first
_USUAL_SIZE, _RARE_SIZE = 2.4, 15  # the mean records in a unit of the first kind, and of another, where bounds allow


def make_up_tables(
    product: Product, geoids: pa.Array, expected: Floats, seed: int, piece: int
) -> Iterator[tuple[str, pa.Table]]:
    """Make up the product's tables for some blocks, with about `expected` records in each."""
    rng = np.random.default_rng([seed, 4, piece])
    units = product.units
    if units is None:
        unit_counts, totals = np.zeros((len(geoids), 1), np.int64), rng.poisson(expected)[:, None]
    elif units.counted is None:
        unit_counts, totals = _units_and_residents(rng, product, units, expected)
        yield "units", _unit_rows(product, units, geoids, unit_counts)
    else:
        shares = np.full(units.kinds.size, _RARE_KINDS / units.kinds.size**2)
        shares[units.counted] = 1
        unit_counts = rng.poisson(expected[:, None] * shares)
        totals = unit_counts[:, [units.counted]]
    counts = _histograms(rng, product, geoids, totals, seed)
    records = records_of(product, as_texts(geoids), counts, unit_counts)
    rows = pa.concat_tables([records.runs[:0], *records.batches()])
    if product.groups:
        blocks = np.repeat(np.arange(len(geoids)), counts.sum(axis=1))
        rows = with_codes(rng, product.groups, rows, neighbourhood=blocks)
    if product.households:
        yield from in_households(product, rows, seed, piece)
    else:
        yield product.table, rows


def _units_and_residents(
    rng: np.random.Generator, product: Product, units: Units, expected: Floats
) -> tuple[Ints, Ints]:
    """Draw each block's units by kind, and its records by type."""
    least, most = np.array(units.least), np.array(units.most)
    is_usual = np.arange(len(most)) == np.argmax(most > 0)
    sizes = np.clip(np.where(is_usual, _USUAL_SIZE, _RARE_SIZE), least, (least + most) / 2)
    shares = np.where(is_usual, 1, _RARE_KINDS / len(most))
    counts = rng.poisson(expected[:, None] * shares / shares.sum() / np.maximum(sizes, 1 / 2))
    residents = np.minimum(counts * least + rng.poisson(counts * (sizes - least)), counts * most)
    return counts, residents @ np.eye(product.types.size, dtype=np.int64)[list(units.holds)]


def _unit_rows(product: Product, units: Units, geoids: pa.Array, counts: Ints) -> pa.Table:
    block, kind = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1])
    columns = {name: codes.take(block) for name, codes in product.hierarchy.split(geoids).items()}
    for position, name in enumerate(units.kinds.columns):
        columns[name] = pa.array([rows[0][position] for rows in units.kinds.codes]).take(kind)
    return pa.table(columns)


def _histograms(rng: np.random.Generator, product: Product, geoids: pa.Array, totals: Ints, seed: int) -> Histograms:
    """Draw the cells of each block's records. `totals` is by block and type, or has one column if types are free."""
    parent = area_numbers(product.hierarchy, geoids, product.hierarchy.lowest - 1)
    mixture = rng.dirichlet(np.ones(_NEIGHBOURHOODS), parent.max() + 1)[parent]
    by_neighbourhood = rng.multinomial(totals, mixture[:, None, :])
    type_of_cell = product.answers(product.types) if totals.shape[1] > 1 else np.zeros(product.schema.size, np.int64)
    blocks, cells = [], []
    for neighbourhood in range(_NEIGHBOURHOODS):
        chances = _chances(product, seed, neighbourhood)
        for type_, counts in enumerate(by_neighbourhood[:, :, neighbourhood].T):
            own = np.flatnonzero(type_of_cell == type_)
            blocks.append(np.repeat(np.arange(len(geoids)), counts))
            cells.append(rng.choice(own, counts.sum(), p=chances[own] / chances[own].sum()))
    block, cell = np.concatenate(blocks), np.concatenate(cells)
    return histograms(block, cell, np.ones_like(block), (len(geoids), product.schema.size))


def _chances(product: Product, seed: int, neighbourhood: int) -> Floats:
    """Give each cell's chance in one kind of neighbourhood.

    Each attribute is drawn in turn, among the levels that the earlier ones leave possible. Merely striking out the
    impossible cells would leave few children, since most rules are about them.
    """
    everywhere, here = np.random.default_rng([seed, 5]), np.random.default_rng([seed, 6, neighbourhood])
    shape = product.schema.shape
    possible = product.possible_cells()
    chances = np.ones(1)
    for attribute, size in enumerate(shape):
        weights = lognormal(everywhere, spread=0.5, size=size) * lognormal(here, spread=0.6, size=size)
        if size > _LEAST_ORDERED:
            weights = gaussian_filter1d(weights, min(size / 15, 50)) * np.linspace(1, 0.05, size)
        else:
            weights /= 1 + np.arange(size)  # the usual levels tend to be listed first
        is_open = possible.reshape(len(chances), size, math.prod(shape[attribute + 1 :])).any(axis=2)
        weights = weights * is_open
        sums = weights.sum(axis=1, keepdims=True)
        chances = (chances[:, None] * weights / np.where(sums > 0, sums, 1)).ravel()
    return chances
