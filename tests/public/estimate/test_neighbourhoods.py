"""Leans: learned from families that were made with known ones, and drawn as a dense calculation says they should be.

The simulations are seeded, and each bound is at least 4 standard errors: a false alarm in under 1 of 1,000 runs.
"""

import numpy as np
import pytest

from das.public.estimate.neighbourhoods import Leans, divisions, equations_of, no_equations, with_drawn_leans
from das.public.estimate.posterior import Family

NOISE = 3
SIZE, DIVERSITY = 0, 1
HALVES, ALL_COLUMNS, DISTRICT, SCHOOL = 2, 3, 4, 5  # components of variance, after the noise and a child's own lean


def codes_of(children):
    """A district, a school district that cuts across it, and a column that groups nothing."""
    numbers = np.arange(children)
    return np.column_stack([numbers % 2, numbers % 3, numbers])


def made_up(rng, size=(0, 0), diversity=(0, 0), slopes=(0, 0), children=30):
    """A family with four minorities, whose two districts have blocks of different sizes and the given leans."""
    district = np.arange(children) % 2
    units = rng.uniform(20, 80, 2)[district]
    density = np.log(units / units.mean())
    sizes = units * np.exp(slopes[SIZE] * density + np.array(size)[district])
    minority = 0.04 * sizes * np.exp(slopes[DIVERSITY] * density + np.array(diversity)[district])
    truth = rng.poisson(np.vstack([sizes, *[minority] * 4]))
    parent = truth.sum(axis=1)
    return Family(
        noisy=truth + rng.normal(0, NOISE, truth.shape),
        precision=np.full(truth.shape, NOISE**-2),
        parent=parent,
        expected=np.outer(parent, units / units.sum()),
        groups=np.array([[0] * 5, np.arange(5) + 1]),
    )


def learned_from(families, children=30):
    parts = divisions(codes_of(children))
    return sum((equations_of(family, parts) for family in families), no_equations(len(parts))).solve()


def only(component=None, variance=0.0, slope=0.0):
    """Leans in size alone, known exactly."""
    variances, slopes = np.zeros((3, 7)), np.zeros((3, 2))
    variances[:, 0], slopes[SIZE, 1] = 1, slope
    if component:
        variances[SIZE, component] = variance
    return Leans(variances=variances, errors=0 * variances, slopes=slopes)


def drawn_gaps(family, leans, rng, draws=600):
    """Draw a family's leans, and give how much further its first child leans than its second."""
    parts = divisions(codes_of(family.noisy.shape[1]))
    moved = np.array([with_drawn_leans(family, parts, leans, rng).expected for _ in range(draws)])
    assert moved.sum(axis=2) == pytest.approx(np.tile(family.parent, (draws, 1)))
    ratios = moved.sum(axis=1) / family.expected.sum(axis=0)
    return ratios[:, 0] - ratios[:, 1]


@pytest.mark.parametrize(("kind", "name", "lean"), [(SIZE, "size", 0.1), (DIVERSITY, "diversity", 0.3)])
def test_a_lean_is_put_down_to_the_column_that_has_it(kind, name, lean):
    rng = np.random.default_rng(7)
    variances = learned_from(made_up(rng, **{name: lean * rng.normal(size=2)}) for _ in range(500)).variances
    assert variances[kind, DISTRICT] == pytest.approx(lean**2, rel=0.35)
    assert variances[kind, [HALVES, ALL_COLUMNS, SCHOOL]].max() < 0.25 * lean**2


@pytest.mark.parametrize("slopes", [(0, 0), (-0.1, 0), (0, 0.3)])
def test_trends_are_learned(slopes):
    rng = np.random.default_rng(8)
    learned = learned_from(made_up(rng, slopes=slopes) for _ in range(500))
    # Minorities are a part of a child's size, so that has a little of their trend.
    assert learned.slopes[SIZE, 1] == pytest.approx(slopes[SIZE], abs=0.025 + 0.1 * slopes[DIVERSITY])
    assert learned.slopes[DIVERSITY, 1] == pytest.approx(slopes[DIVERSITY], abs=0.12)


def test_a_column_that_parts_no_family_has_no_lean_and_a_wide_error():
    learned = learned_from([made_up(np.random.default_rng(9))])
    assert learned.variances[:, -1] == pytest.approx(0, abs=1e-9)
    assert learned.errors[:, -1] == pytest.approx(1) and learned.errors[SIZE, DISTRICT] < 0.1


def test_a_trend_is_drawn():
    rng = np.random.default_rng(10)
    family = made_up(rng)
    sizes = family.expected.sum(axis=0)
    gaps = drawn_gaps(family, only(slope=-0.1), rng, draws=2)
    assert gaps == pytest.approx(-0.1 * np.log((1 + sizes[0]) / (1 + sizes[1])), rel=0.02)


def test_a_columns_lean_is_a_draw_from_its_posterior_and_a_fresh_one():
    rng, variance = np.random.default_rng(11), 0.04**2
    family = made_up(rng, size=(0.1, -0.1))
    weights = family.expected / (NOISE**2 + 2 * family.expected)
    precisions = (weights * family.expected).sum(axis=0).reshape(-1, 2).sum(axis=0)  # of each district's lean
    shown = (weights * (family.noisy - family.expected)).sum(axis=0).reshape(-1, 2).sum(axis=0) / precisions
    trust = 2 * variance / (2 * variance + (1 / precisions).sum())

    gaps = drawn_gaps(family, only(DISTRICT, variance), rng)
    assert gaps.mean() == pytest.approx(trust * (shown[0] - shown[1]), abs=0.012)
    assert gaps.var() == pytest.approx(2 * variance * (1 - trust) + 2 * variance, rel=0.27)


@pytest.mark.parametrize(
    ("component", "children", "times"), [(ALL_COLUMNS, 30, 2), (DISTRICT, 30, 2), (DISTRICT, 400, 1)]
)
def test_fresh_leans_stand_for_hidden_ones_and_for_all_of_a_large_familys(component, children, times):
    rng, variance = np.random.default_rng(12), 0.04**2
    family = made_up(rng, children=children)
    unmeasured = family._replace(precision=np.full(family.precision.shape, 1e-9))
    assert drawn_gaps(unmeasured, only(component, variance), rng).var() == pytest.approx(2 * times * variance, rel=0.25)


@pytest.mark.parametrize("children", [2, 300, 301, 700])
def test_a_family_of_any_size_that_shows_no_lean_is_given_little(children):
    rng = np.random.default_rng(13)
    family = made_up(rng, children=children)
    learned = learned_from([family], children)
    assert learned.errors[SIZE, HALVES] < 0.3
    assert drawn_gaps(family, learned, rng, draws=30).std() < (1 if children == 2 else 0.25)
