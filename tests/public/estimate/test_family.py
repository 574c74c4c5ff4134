"""The family solvers against PIQP, branch and bound, and Gurobi, on seeded random families."""

import numpy as np
import pytest
from families import l1_distance, l1_optimum, l2_optimum, random_family, violation

from das.public.estimate import descent
from das.public.estimate.family import NATIVE, solve_family
from das.public.estimate.general import programme, solve_general
from das.public.estimate.gurobi import gurobi_solver
from das.public.estimate.problem import Weighted
from das.public.estimate.rounding import round_family

CLOSE = 5e-3  # records


@pytest.mark.parametrize("seed", range(60))
def test_the_native_solver_reaches_both_optima(seed):
    family = random_family(seed)
    x = descent.coordinate_descent(family.objective, family.constraints)
    assert np.abs(x - l2_optimum(family)).max() < CLOSE
    whole = round_family(x, family.constraints, family.nesting)
    assert violation(family.constraints, whole) <= 0
    assert l1_distance(family, x, whole) == pytest.approx(l1_optimum(family, x), abs=CLOSE)


@pytest.mark.parametrize("seed", range(25))
def test_exact_areas_imply_every_set_constraint(seed):
    family = random_family(seed, max_children=3, with_areas=True)
    x, _ = NATIVE.least_squares(family.objective, family.constraints)
    assert np.abs(x - l2_optimum(family)).max() < 4 * CLOSE
    assert violation(family.constraints, round_family(x, family.constraints, family.nesting)) <= 0


def test_gurobi_reaches_the_same_optima():
    families = (random_family(seed, max_children=4) for seed in range(30))
    licensed = [family for family in families if len(programme(family.objective, family.constraints).q) <= 200]
    assert len(licensed) > 20
    with gurobi_solver() as gurobi:
        for family in licensed:
            x = descent.coordinate_descent(family.objective, family.constraints)
            assert np.abs(gurobi.least_squares(family.objective, family.constraints)[0] - x).max() < CLOSE
            ours, theirs = (round_family(x, family.constraints, family.nesting, s.flow) for s in (NATIVE, gurobi))
            assert l1_distance(family, x, ours) == pytest.approx(l1_distance(family, x, theirs), abs=CLOSE)


def test_a_family_that_does_not_converge_goes_to_the_general_solver(monkeypatch):
    family = random_family(3)
    monkeypatch.setattr(descent, "MAX_SWEEPS", 2)
    x, fell_back = NATIVE.least_squares(family.objective, family.constraints)
    assert fell_back
    assert np.array_equal(x, solve_general(family.objective, family.constraints))
    assert np.abs(x - l2_optimum(family)).max() < CLOSE


@pytest.mark.parametrize("seed", range(20))
def test_constraints_hold_however_wrong_the_totals_or_the_fit(seed):
    family, rng = random_family(seed, with_areas=seed % 4 == 0), np.random.default_rng(seed)
    c = family.constraints
    totals = Weighted(rng.normal(0, 300, c.shape[1]), rng.uniform(0.1, 2, c.shape[1]))
    assert violation(c, solve_family(NATIVE, family.objective, c, family.nesting, totals)[0]) <= 0
    assert violation(c, round_family(rng.uniform(0, 9, c.shape) * c.open_entries(), c, family.nesting)) <= 0
