"""Handing records down by their tables: against brute force, closed forms, and draws from the prior itself."""

import itertools

import numpy as np
import pytest

from das.public.estimate.aims import AnswerEstimates, aims_of, expected_answers
from das.public.estimate.halving import hand_out
from das.public.estimate.tables import Tables, numbering_of

NO_DRAW = np.zeros((0, 0))


def family(part_of, *tables, is_finer=None):
    """The numbering of some cells, from each one's part and its answer in each table. Every answer must have a cell."""
    firsts = np.cumsum([0, *(max(table) + 1 for table in tables)])
    answers = (np.array(tables).T + firsts[:-1]).astype(np.int32, order="C")
    is_finer = np.eye(len(tables), dtype=bool) if is_finer is None else np.array(is_finer, bool)
    starts = np.searchsorted(part_of, np.arange(max(part_of) + 2))
    return numbering_of(
        Tables(answers, firsts, np.arange(len(tables)), is_finer, len(tables)), np.arange(len(part_of)), starts
    )


def sums(groups, counts):
    return np.eye(np.max(groups) + 1)[groups].T @ counts


def tabulated(numbering, counts):
    found = np.zeros((numbering.table_starts[-1], counts.shape[1]))
    for table in numbering.answers.T:
        np.add.at(found, table, counts)
    return found


def handed_out(numbering, truth, part_of, aims, unraked=0):
    given, raked = sums(part_of, truth).astype(np.int64), numbering.answers.shape[1] - unraked
    child, cell, count = hand_out(numbering, truth.sum(axis=1), given, aims, raked)
    found = np.zeros_like(truth)
    np.add.at(found, (cell, child), count)
    assert (count > 0).all()
    return found


@pytest.mark.parametrize("seed", range(60))
def test_the_children_add_up_to_the_parent_and_have_their_given_counts_whatever_the_aims(seed):
    rng = np.random.default_rng(seed)
    cells, children, size = rng.integers(3, 60), rng.integers(2, 12), 10.0 ** rng.integers(-1, 7)
    part_of = np.sort(np.arange(cells) % rng.integers(1, 4))
    numbering = family(part_of, *(rng.permutation(cells) % groups for groups in range(1, seed % 3 + 2)))
    truth = rng.poisson(size * rng.gamma(0.3, size=(cells, children))) * (rng.random(children) < 0.8)
    truth[:, 0] += 1
    shape = (numbering.table_starts[-1], children)
    aims = AnswerEstimates(
        rng.normal(0, 5 * size, shape), 10.0 ** rng.uniform(-3, 6, shape) * (rng.random(shape) < 0.9)
    )
    found = handed_out(numbering, truth, part_of, aims)
    assert (found.sum(axis=1) == truth.sum(axis=1)).all()
    assert (sums(part_of, found) == sums(part_of, truth)).all()


def test_two_children_come_near_the_best_of_all_divisions():
    part_of, numbering = [0, 0, 0, 0, 1, 1], family([0, 0, 0, 0, 1, 1], [0, 1, 0, 1, 0, 1], [0, 0, 1, 2, 1, 2])
    ours = best = usual = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        truth = rng.integers(0, 3, (6, 2)) + [1, 0] * (rng.random((6, 1)) < 2)
        aims = AnswerEstimates(tabulated(numbering, truth) + rng.normal(0, 1, (5, 2)), np.ones((5, 2)))
        parent, due = truth.sum(axis=1), sums(part_of, truth[:, 0])
        firsts = np.array(list(itertools.product(*(range(count + 1) for count in parent)))).T
        firsts = firsts[:, (sums(part_of, firsts) == due[:, None]).all(axis=0)]
        halves = firsts, parent[:, None] - firsts
        misses = sum(((tabulated(numbering, half) - aims.values[:, [i]]) ** 2).sum(0) for i, half in enumerate(halves))
        ours += ((tabulated(numbering, handed_out(numbering, truth, part_of, aims)) - aims.values) ** 2).sum()
        best, usual = best + misses.min(), usual + misses.mean()
    assert best <= ours + 1e-9 < 1.03 * best and usual > 2 * best


@pytest.mark.parametrize("size", [0.3, 3, 3000])
def test_tables_that_cross_are_all_met_when_the_aims_are_the_truth(size):
    """The children differ from each other far more than by chance."""
    rng = np.random.default_rng(1)
    part, age, sex, role = np.indices((3, 20, 2, 5)).reshape(4, -1)
    numbering = family(part, sex, role, age // 5, age)
    leans = rng.gamma(2, size=(20, 9))[age] * rng.gamma(2, size=(5, 9))[role] / 4
    truth = rng.poisson(size * leans) + (np.arange(9) == 0)
    exact = tabulated(numbering, truth)
    found = handed_out(numbering, truth, part, AnswerEstimates(exact, np.full(exact.shape, 0.1)))
    assert np.abs(tabulated(numbering, found) - exact).mean() < 0.4


def test_a_nation_is_divided_as_finely_as_its_noise_allows_though_its_sparsest_table_is_mostly_noise():
    """With counts of millions, a miss of a hundredth is a thousand times the noise."""
    rng = np.random.default_rng(1)
    part, age, sex, role = np.indices((3, 40, 2, 12)).reshape(4, -1)
    numbering = family(part, sex, role, age, np.arange(len(part)))
    leans = rng.gamma(20, size=(40, 4))[age] * rng.gamma(20, size=(12, 4))[role] / 400
    truth = rng.poisson(1e6 * rng.gamma(0.05, size=(len(part), 1)) * leans) + (np.arange(4) == 0)
    exact, coarse = tabulated(numbering, truth), numbering.table_starts[-2]
    aims = AnswerEstimates(exact + rng.normal(0, 10, exact.shape), np.full(exact.shape, 100.0))
    misses = tabulated(numbering, handed_out(numbering, truth, part, aims)) - exact
    assert truth.sum() > 1e8 and np.sqrt(np.mean(misses[:coarse] ** 2)) < 20


def test_large_counts_err_less_than_their_noisy_tables_do_though_many_cells_are_empty():
    """Tables that overlap inform each other. Raking loses that, so many exchanges must win it back."""
    tenure, age, size, kind, race = axes = np.indices((4, 9, 7, 7, 7)).reshape(5, -1)
    crosses = [9 * tenure + age, 7 * tenure + race, 7 * size + kind, 7 * age + kind, 7 * race + size]
    finer = [63 * tenure + 7 * age + race, 49 * tenure + 7 * size + kind, np.arange(len(age))]
    part_of, squares = [0] * len(age), []
    numbering = family(part_of, tenure, size, *crosses, *finer)
    for seed in range(1, 5):
        rng = np.random.default_rng(seed)
        usual = np.prod([rng.gamma(0.4, size=9)[axis] for axis in axes], axis=0)
        leans = np.prod([rng.gamma(5, 0.2, size=(9, 2))[axis] for axis in axes], axis=0)
        truth = rng.poisson(1e6 * (usual / usual.mean())[:, None] * leans) + np.array([1, 0])
        exact = tabulated(numbering, truth)
        aims = AnswerEstimates(rng.normal(exact, 6), np.full(exact.shape, 36.0))
        errors = tabulated(numbering, handed_out(numbering, truth, part_of, aims)) - exact
        squares.append(np.mean(errors[: numbering.table_starts[-4]] ** 2))
    pooled = 36 / 2  # the variance of the mean of the two children's views of an answer
    assert np.mean(squares) < 0.85 * pooled


def test_a_table_that_is_not_raked_cannot_pull_the_others_off_their_aims():
    rng = np.random.default_rng(1)
    race, kind = np.indices((6, 7)).reshape(2, -1)
    numbering = family([0] * 42, race, np.arange(42))
    truth = rng.poisson(20 * rng.gamma(0.5, size=(6, 8))[race]) + (kind == 0)[:, None]
    values = tabulated(numbering, truth)
    values[6:] = truth.sum(axis=1, keepdims=True) * truth.sum(axis=0) / truth.sum()  # as if all the children were alike
    found = handed_out(numbering, truth, [0] * 42, AnswerEstimates(values, np.ones(values.shape)), unraked=1)
    assert np.abs(sums(race, found - truth)).max() <= 2


def test_what_no_table_shows_stays_as_the_parent_has_it():
    age, role = np.indices((2, 2)).reshape(2, -1)
    truth = np.array([[9000, 1000], [900, 100], [100, 900], [1000, 9000]])  # the young are mostly in the first role
    numbering = family([0] * 4, age)
    found = handed_out(numbering, truth, [0] * 4, AnswerEstimates(tabulated(numbering, truth), np.ones((2, 2))))
    assert np.abs(found - truth).max() <= 2 and (sums(role, found)[:, 0] > 1000).all()


def test_a_child_expects_its_share_of_each_part():
    numbering, shares = family([0, 0, 1, 1], [0, 1, 0, 1]), np.array([[0.25, 0.75], [1.0, 0.0]])
    assert expected_answers(numbering, np.array([8, 4, 1, 2]), shares).tolist() == [[3, 6], [3, 3]]


def test_without_a_prior_a_table_is_pooled_with_the_sums_of_a_finer_one():
    is_finer = np.array([[True, False], [True, True]])
    numbering = family([0] * 4, [0, 0, 1, 1], [0, 1, 2, 3], is_finer=is_finer)
    values, variances = np.array([[10.0, 20, 3, 4, 9, 0]]).T, np.array([[2.0, 2, 3, 3, 3, np.inf]]).T
    found = aims_of(numbering, is_finer, np.full((6, 1), 5.0), AnswerEstimates(values, variances), False, NO_DRAW)
    # The second sum lacks an answer, so it does not count, and that answer is expected to be half of the coarse one.
    assert found.values.ravel() == pytest.approx([(10 / 2 + 7 / 6) / (1 / 2 + 1 / 6), 20, 3, 4, 9, 10])
    assert found.variances.ravel()[:3] == pytest.approx([1.5, 2, 3])


@pytest.mark.parametrize(("clumping", "spread"), [(0.2, 0), (1, 0.03), (8, 0.3)])
def test_the_prior_learns_how_far_children_stray_and_does_nearly_as_well_as_one_that_knew(clumping, spread):
    """With 4,000 answers, each mean square has a standard error of about 3%, and the draws are seeded."""
    rng = np.random.default_rng(1)
    numbering, expected = family([0] * 100, range(100)), rng.gamma(2, 5, (100, 40))
    prior, noise = expected * (clumping + spread * expected), np.full(expected.shape, 12.0)
    truth = rng.normal(expected, np.sqrt(prior))
    noisy, alone = AnswerEstimates(rng.normal(truth, np.sqrt(noise)), noise), np.ones((1, 1), bool)
    least = np.mean(prior * noise / (prior + noise))
    found = aims_of(numbering, alone, expected.copy(), noisy, True, NO_DRAW)
    assert np.mean((found.values - truth) ** 2) < 1.12 * least
    drawn = aims_of(numbering, alone, expected.copy(), noisy, True, rng.standard_normal(expected.shape))
    assert np.mean((drawn.values - found.values) ** 2) == pytest.approx(least, rel=0.25)


def test_one_child_that_is_unlike_the_rest_is_believed():
    numbering, expected = family([0] * 50, range(50)), np.full((50, 80), 20.0)
    values = np.random.default_rng(1).normal(expected, 5)
    values[7, 3] = 400
    found = aims_of(
        numbering, np.ones((1, 1), bool), expected, AnswerEstimates(values, np.full((50, 80), 25.0)), True, NO_DRAW
    )
    assert found.values[7, 3] > 395
