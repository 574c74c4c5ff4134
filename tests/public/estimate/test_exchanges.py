"""Exchanges after rounding: they keep every constraint, and bring tables that cross the nesting nearer."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from families import random_family, violation

from das.public.estimate.exchanges import exchange
from das.public.estimate.family import NATIVE, solve_family
from das.public.estimate.rounding import round_family


def misses(whole, x, tables):
    """The sum of the squared misses of the entries and of the tables."""
    gaps = whole - x
    return (gaps**2).sum() + sum(((np.eye(table.max() + 1)[table].T @ gaps) ** 2).sum() for table in tables)


@pytest.mark.parametrize("seed", range(40))
def test_exchanges_keep_the_constraints_and_leave_no_good_one_undone(seed):
    family = random_family(seed, max_children=4, with_areas=seed % 4 == 0)
    c = family.constraints
    x, _ = NATIVE.least_squares(family.objective, c)
    tables = np.random.default_rng(seed).integers(0, 2, (3, len(x)))
    before = round_family(x, c, family.nesting)
    whole = before.copy()
    exchange(whole, x, c.types, tables)
    assert violation(c, whole) <= 0 and (np.abs(whole - x) < 1.001).all()
    assert (c.type_sums(whole) == c.type_sums(before)).all()
    least = misses(whole, x, tables)
    assert least <= misses(before, x, tables)
    for (j, k), (a, b) in itertools.product(*(itertools.permutations(range(size), 2) for size in x.shape)):
        other = whole.copy()
        other[[j, k, j, k], [a, b, b, a]] += [-1, -1, 1, 1]
        if c.types[j] == c.types[k] and (np.abs(other - x) < 1 - 1e-5).all():
            assert misses(other, x, tables) > least - 0.03


def test_a_root_keeps_its_tables_near_too():
    plain, exchanged = 0, 0
    for seed in range(40):
        family = random_family(seed, max_children=2, with_areas=seed % 4 == 0)
        c = replace(family.constraints, parent=np.zeros(0, np.int64))
        x, _ = NATIVE.least_squares(family.objective, c)
        tables = np.random.default_rng(seed).integers(0, 2, (3, len(x)))
        before, whole = (solve_family(NATIVE, family.objective, c, family.nesting, None, t)[0] for t in (None, tables))
        assert violation(c, whole) <= 0 and (np.abs(whole - x) < 1.001).all()
        assert (c.type_sums(whole) == c.type_sums(before)).all()
        plain, exchanged = plain + misses(before, x, tables), exchanged + misses(whole, x, tables)
    assert exchanged < 0.95 * plain


def test_a_table_that_drifts_under_many_small_fractions_is_brought_back():
    rng = np.random.default_rng(1)
    cells, children = np.arange(400), 8
    table = cells % 4
    # Each child leans a little to one group of the table, so the nearest whole numbers give it that group alone.
    x = 1 + 0.2 * (table[:, None] == np.arange(children) % 4) + 0.01 * rng.random((len(cells), children))
    x /= x.sum(axis=1, keepdims=True)
    whole = np.eye(children, dtype=np.int64)[x.argmax(axis=1)]
    drift = np.abs(np.eye(4)[table].T @ (whole - x)).mean()
    exchange(whole, x, np.zeros(len(cells), np.int64), table[None])
    assert drift > 15 and np.abs(np.eye(4)[table].T @ (whole - x)).mean() < 1.5
