"""The only functions through which confidential counts become publishable."""

import hashlib
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache

import numpy as np

from das.confidential.noise.sampler import draw, draw_at
from das.confidential.noise.stream import LANES, RunKey
from das.model.agreement import agreement_of, nothing_given
from das.model.arrays import Bools, Histograms, Ints, entry_rows
from das.model.budget import GAUSSIAN, Noise
from das.model.groups.choices import CHOICE_VERSION, trial_choices
from das.model.groups.grouping import FIRST_TOTAL
from das.model.groups.shares import allowances_of
from das.model.kernels import kernel
from das.model.product import Product
from das.model.schema import Query
from das.model.tree import Geounits
from das.store.group_nmf import answer_numbers, by_noise
from das.store.nmf import NoisyAnswers

_TRIALS = 20_000  # of the rules that choose what a group measures


def measure(
    key: RunKey, product: Product, geounits: Geounits, truth: Histograms, given: Histograms | None = None
) -> Iterator[NoisyAnswers]:
    """Answer every query of the plan for these geounits, with noise on every answer, zero or not.

    Precondition: under this key, a geounit is only ever given one histogram. The work folder ensures that.
    Guarantee: each geounit spends `reach` levels' shares of the budget (see `das.model.budget`). Which rows and
    answers come out, and their order, depend only on the product, the spine and the public counts in `given`.
    """
    agreement = agreement_of(product)
    if given is None:
        given = nothing_given(len(geounits))
    for rows, noises in geounits.by_noise(product.budget):
        counts, own_given, ordinals = truth[rows], given[rows], geounits.ordinals[rows]
        owners, records = entry_rows(counts), counts.data.astype(np.int32)
        for number, (query, noise) in enumerate(zip(product.queries, noises)):
            if noise is None:
                continue
            counted_in = product.answers(query)[counts.indices]  # the answer of each cell that has records
            measured = agreement.measured_answers(query, own_given)
            if measured is None:
                values = draw(key, noise, geounits.level, number, ordinals, query.size)
                np.add.at(values.reshape(-1), owners * query.size + counted_in, records)
            else:
                answers, starts = measured
                values = draw_at(key, noise, geounits.level, number, ordinals, answers, starts)
                _add_records(values, answers, starts, owners, counted_in, records)
            yield NoisyAnswers(geounits.geocodes[rows], query.name, noise, values, measured)


@kernel()
def _add_records(values: Ints, answers: Ints, starts: Ints, owners: Ints, counted_in: Ints, records: Ints) -> None:
    """Add each cell's records to the answer that they count in, if their geounit measures it."""
    for cell in range(len(records)):
        start, stop = starts[owners[cell]], starts[owners[cell] + 1]
        at = start + np.searchsorted(answers[start:stop], counted_in[cell])
        if at < stop and answers[at] == counted_in[cell]:
            values[at] += records[cell]


def measure_groups(
    key: RunKey, product: Product, level: int, query: str, areas: Ints, groups: Ints, truth: Ints
) -> Ints:
    """Add noise to one query of some groups, zero or not. `truth` has a row for each pair of `areas` and `groups`.

    Precondition: under this key, an area and a group are only ever given one histogram, and one detail's tables.
    `areas` are places in the level, in order. Guarantee: each answer spends what `das.model.groups.shares` allows it.
    """
    number = [FIRST_TOTAL, *(table.name for table in product.grouping.tables)].index(query)
    noisy, size = truth.astype(np.int64), truth.shape[1]
    for noise, rows in by_noise(product, level, query, groups):
        ordinals, starts = np.unique(areas[rows], return_index=True)
        answers, starts = answer_numbers(groups[rows], size), np.append(starts, len(rows)) * size
        noisy[rows] += draw_at(key, noise, level, number, ordinals, answers, starts).reshape(-1, size)
    return noisy


def measure_simulation(
    seed: int, product: Product, geounits: Geounits, counts: Histograms, given: Histograms
) -> Iterator[NoisyAnswers]:
    """Add the plan's noise to simulated counts, under a key that anyone can work out from the seed.

    Precondition: the counts were made from published files alone. This protects nothing.
    """
    return measure(RunKey.for_testing(seed), product, geounits, counts, given)


@lru_cache(maxsize=4)
def address_fingerprint(product: Product) -> str:
    """A digest of how this code numbers the product's answers, and of the noise that it gives some addresses.

    It tells when a program or a library has changed either, even if no version number says so.
    """
    sha, key, noise = hashlib.sha256(), RunKey.for_testing(0), Noise(GAUSSIAN, Fraction(100))
    ordinals, answers = np.array([0, 1, 2**40]), np.array([0, 9, 2**20])
    for number, query in enumerate(product.queries):
        level = number % len(product.hierarchy.levels)
        drawn = (
            draw(key, noise, level, number, ordinals, 2 * LANES),
            draw_at(key, noise, level, number, ordinals, answers, starts=np.arange(len(ordinals) + 1)),
        )
        for numbers in (product.answers(query), *drawn):
            sha.update(numbers.astype("<i4").tobytes())
    if product.groups:
        for numbers in _noise_of_groups(key, product):
            sha.update(numbers.astype("<i4").tobytes())
    return sha.hexdigest()


def _noise_of_groups(key: RunKey, product: Product) -> Iterator[Ints | Bools]:
    """Give numbers that change with the addresses of a product's groups, with their scales, and with the choices."""
    yield np.array([CHOICE_VERSION])
    shape = 5, _TRIALS // len(product.grouping) + 1, len(product.grouping)
    dice = draw(key, Noise(GAUSSIAN, Fraction(10_000)), 0, 0, np.arange(shape[0] * shape[1]), shape[2]).reshape(shape)
    for level, allowances in enumerate(allowances_of(product)):
        yield from trial_choices(product, level, dice)
        yield from (allowances.of_group, allowances.least_totals)
        groups = np.array([np.flatnonzero(allowances.of_group == each)[-1] for each in range(len(allowances.distinct))])
        for query in (Query(FIRST_TOTAL, ()), *product.queries) if len(groups) else ():
            yield np.frombuffer(repr([each.noise(query.name) for each in allowances.distinct]).encode(), np.uint8)
            nobody = np.zeros((len(groups), query.size), np.int64)
            yield measure_groups(key, product, level, query.name, np.arange(len(groups)), groups, nobody)


def measure_table(key: RunKey, noise: Noise, counts: Ints) -> Ints:
    """Add noise to a special tabulation, by area and cell.

    Precondition: no record counts twice, and the key meets only this table.
    """
    return counts + draw(key, noise, 0, 0, np.arange(len(counts)), counts.shape[1])
