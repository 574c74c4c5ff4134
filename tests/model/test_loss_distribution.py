"""Exact accounting, against a brute force that knows only the NMF's scales and what each record is counted in."""

import itertools
import json
import math
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction
from functools import cache, reduce

import numpy as np
import pandas as pd
import pytest
from dp_accounting.pld.privacy_loss_distribution import from_discrete_gaussian_mechanism
from helpers import das, read, write_input
from scipy import signal
from scipy.optimize import brentq
from tiny import GEOMETRIC, PRODUCT, write_product

from das import api
from das.commands.plans import PlanChoice, plan_of
from das.model import loss_distribution
from das.model.figures import up
from das.model.loss_distribution import exposure, exposure_of_budget
from das.model.plan import IMPORTED
from das.model.spine import SpineRule
from das.model.worst_case import Path, SpineShape, possible_paths

LEVELS = ["nation", "state", "tract", "group", "block"]
CELLS = list(itertools.product(range(3), range(2)))
ANSWERS = {"total": lambda age, sex: 0, "sex": lambda age, sex: sex, "detailed": lambda age, sex: (age, sex)}
# State 3 has one block, tract 12 has one group, and group 112 has one block.
BLOCKS = ["1111", "1112", "1121", "1211", "1212", "2111", "2112", "2121", "2211", "3111"]
TRIBAL_BLOCKS = ["1112", "1211", "1212", "2211"]
SHARES = {
    "geolevels": dict(zip(LEVELS, ["2/8", "1/8", "2/8", "1/8", "2/8"])),
    "queries": {
        "total": ["2/4", "2/4", "1/4", "2/4", 0],
        "sex": "1/4",
        "detailed": ["1/4", "1/4", "2/4", "1/4", "3/4"],
    },
}
TRIBAL_SHARES = {
    "geolevels": dict(zip(LEVELS, ["2/8", "3/8", "1/8", "1/8", "1/8"])),
    "queries": {"total": ["2/4", 0, 0, 0, 0], "sex": ["1/4", 0, 0, 0, 0], "detailed": ["1/4", 1, 1, 1, 1]},
}
DELTA = 1e-10


def exact_loss(scales):
    """The values and chances of the loss from shifting by 1 an answer with each sigma^2, with no grid and no FFT."""
    unit = Fraction(1, math.lcm(*((1 / (2 * scale)).denominator for scale in scales)))  # divides every loss
    lowest, chances = 0, np.ones(1)
    for scale in scales:
        furthest = 2 + int(12 * math.sqrt(scale))
        noise = np.arange(-furthest, furthest + 1)
        weights = np.exp(-(noise**2) / float(2 * scale))
        units = (2 * noise + 1) * int(1 / (2 * scale) / unit)  # ln(P(noise) / P(noise + 1))
        chances = np.convolve(chances, np.bincount(units - units[0], weights / weights.sum()))
        lowest += units[0]
    return (lowest + np.arange(len(chances))) * float(unit), chances


def delta_at(epsilon, losses, chances):
    above = losses > epsilon
    return chances[above] @ -np.expm1(epsilon - losses[above])


@cache
def exact_figures(scales):
    """Epsilon, and the power of the Neyman-Pearson test, which is convinced by the highest losses."""
    losses, chances = exact_loss(scales)
    epsilon = brentq(lambda epsilon: delta_at(epsilon, losses, chances) - DELTA, 0, 500, xtol=1e-12)
    is_likely = (chances > 0) & (losses > -50)
    losses, chances = losses[is_likely][::-1], chances[is_likely][::-1]
    return epsilon, np.interp(0.01, np.cumsum(chances * np.exp(-losses)), np.cumsum(chances))


def brute_force(release, shared_digits):
    """The worst epsilon and power of any two records whose blocks begin with this many of the same digits."""
    spine = read(release, "public/spine.parquet").set_index("GEOID")
    scales = {(row.geolevel, row.geocode, row.query): Fraction(row.scale) for row in read(release, "nmf").itertuples()}
    counted_in = {
        (block, cell): {
            (level, path[level], query, answer(*cell)) for level in LEVELS for query, answer in ANSWERS.items()
        }
        for block, path in spine.iterrows()
        for cell in CELLS
    }
    shifts = {
        tuple(sorted(scales[at[:3]] for at in counted_in[a] ^ counted_in[b] if at[:3] in scales))
        for a, b in itertools.combinations(counted_in, 2)
        if a[0][:shared_digits] == b[0][:shared_digits]
    }
    return np.max([exact_figures(each) for each in shifts], axis=0)


def release_of(folder, *, rho, exact_totals="nation", blocks=BLOCKS, tribal=False):
    product = write_product(
        folder / "product.yaml",
        geography={"columns": {"ID": 4}, "levels": {name: digits for digits, name in enumerate(LEVELS)}},
        attributes={"age": {"column": "AGE", "codes": "0..2"}, "sex": {"column": "SEX", "codes": "0..1"}},
        exact_totals=exact_totals,
        budget={"rho": rho, **SHARES, **({"tribal": TRIBAL_SHARES} if tribal else {})},
    )
    geography = pd.DataFrame({"ID": blocks, "AIANHH": np.where(np.isin(blocks, TRIBAL_BLOCKS), "0100", "9999")})
    source = write_input(folder / "in", {"geography": geography, "persons": geography.assign(AGE=1, SEX=0)}, "csv")
    plan = f"product={product}", f"spine={'optimized' if tribal else 'standard'}"
    api.run(*plan, f"input.path={source}", f"output.path={folder}/out")
    return folder / "out", plan


def tiny_plan(folder, **budget):
    return plan_of(PlanChoice(product=str(write_product(folder / "tiny.yaml", budget=PRODUCT["budget"] | budget))))


@pytest.mark.parametrize(
    "census",
    [
        {"rho": 1},
        {"rho": 8},  # the noise is so narrow that it is far from a continuous Gaussian
        {"rho": 4, "tribal": True},
        {"rho": 2, "exact_totals": "block"},
        {"rho": 2, "blocks": BLOCKS[:5]},  # the root has an only child
    ],
    ids=["plain", "narrow", "tribal", "no moves", "one state"],
)
def test_the_figures_are_those_of_the_worst_pair_of_neighbours(tmp_path, census):
    release, plan = release_of(tmp_path, **census)
    epsilon, power = brute_force(release, shared_digits=4 if census.get("exact_totals") == "block" else 0)
    stated, in_advance = api.budget(f"release={release}"), api.budget(*plan)
    assert epsilon <= stated["epsilon_exact"] < epsilon * 1.001
    assert power <= stated["attacker_power"] < power + 0.001
    assert stated["epsilon_exact"] <= in_advance["epsilon_exact"] < stated["epsilon"]
    page = (release / "certificate.html").read_text()
    assert f"<td>{up(stated['epsilon_exact'])} at the same delta" in page and "own spine. It is worked out" in page
    assert page.count("rightly convinced") == 1 and f"at most {up(100 * stated['attacker_power'], 1)}%" in page


def test_invariants_that_keep_a_record_in_its_state_earn_no_credit(tmp_path):
    release, _ = release_of(tmp_path, rho=1, exact_totals="state")
    stated = api.budget(f"release={release}")["epsilon_exact"]
    assert brute_force(release, shared_digits=1)[0] < brute_force(release, shared_digits=0)[0] <= stated


def test_the_production_plan(capsys):
    assert das("budget", format="json") == 0
    found = json.loads(capsys.readouterr().out)
    assert (up(found["epsilon"]), up(found["epsilon_exact"])) == ("17.15", "16.47")
    assert found["attacker_power"] == pytest.approx(0.474, abs=0.001)
    assert das("budget") == 0
    said = " ".join(capsys.readouterr().out.split())
    assert "Exact accounting gives epsilon = 16.47" in said and "at most 47.5% of the time" in said


def test_check_and_the_plan_page_give_the_figure(tiny, tmp_path, capsys):
    found = api.budget(f"product={tiny.product}", f"output.path={tmp_path}/plan.html")
    assert f"<td>{up(found['epsilon_exact'])} at the same delta" in (tmp_path / "plan.html").read_text()
    capsys.readouterr()
    assert tiny.das("check") == 0
    assert "Exact accounting gives epsilon" in capsys.readouterr().out


def test_without_a_spine_the_figures_are_the_worst_of_any_two_paths(tmp_path):
    plan = tiny_plan(tmp_path, rho=6)
    paths = list(possible_paths(plan.product.budget))
    assert {path.reaches for path in paths} == {(1, 1, 1), (1, 2, 0), (2, 0, 1), (3, 0, 0)}
    by_pair = []
    for pair in itertools.combinations_with_replacement(paths, 2):
        if pair[0].reaches[0] == pair[1].reaches[0]:
            noises = [
                plan.product.budget.noise(level, reach, query)
                for path in pair
                for level, reach in enumerate(path.reaches)
                for query in range(2)
                if (level, query) != (0, 0)
            ]
            by_pair.append(exact_figures(tuple(noise.scale for noise in noises if noise)))
    excess = np.array(exposure(plan, None)) - np.max(by_pair, axis=0)
    assert (excess >= 0).all() and (excess < 0.005).all()


def test_without_a_spine_tribal_paths_are_counted_too():
    budget = plan_of().product.budget
    paths = set(possible_paths(replace(budget, tribal=budget.shares(is_tribal=False))))
    assert len(paths) == 64 and sum(path.is_tribal for path in paths) == 32


@pytest.mark.parametrize("scale", ["1/100", "1/81", "1/20", "1/2", "7", "400"])
def test_one_shift_is_never_understated_however_narrow_the_noise(scale):
    scale = Fraction(scale)
    step = math.sqrt(2 / scale) / 500
    ours, exact = loss_distribution._shift_loss(float(scale), step), exact_loss([scale])
    for epsilon in np.linspace(-1000, 9000, 101) * step:
        assert delta_at(epsilon, *exact) <= ours.get_delta_for_epsilon(epsilon) * (1 + 1e-12)
    theirs = from_discrete_gaussian_mechanism(
        math.sqrt(scale), value_discretization_interval=step, use_connect_dots=True
    )
    assert ours.get_epsilon_for_delta(DELTA) == pytest.approx(theirs.get_epsilon_for_delta(DELTA), rel=1e-6)


def test_the_allowance_is_over_ten_times_the_round_off(monkeypatch):
    product = plan_of().product
    measuring = loss_distribution._Measuring(product.budget, tuple(q.size for q in product.queries), may_move=True)
    scales = itertools.chain(*measuring.scales(Path((1, 1, 1, 1, 1, 1), is_tribal=False)))
    shifts = [loss_distribution._shift_loss(float(scale), measuring.step) for scale in scales]

    def deltas():
        path = reduce(lambda loss, shift: loss.compose(shift), shifts)
        pair = path.compose(path)
        return np.array([pair.get_delta_for_epsilon(epsilon) for epsilon in range(25)])

    by_fft = deltas()
    monkeypatch.setattr(signal, "fftconvolve", np.convolve)  # sums of positive terms lose no small value
    assert 0 < np.abs(by_fft - deltas()).max() < measuring.round_off / 10


@pytest.mark.parametrize("rho", ["1e-8", "1e-3", "1", "30", "100"])
@pytest.mark.parametrize("delta", ["1e-5", "1e-10", "1e-12"])
def test_neither_figure_is_above_that_of_rho(tmp_path, rho, delta):
    plan = tiny_plan(tmp_path, rho=rho, delta=delta)
    exact, loose = exposure(plan, None), exposure_of_budget(plan.product.budget)
    assert 0 <= exact.epsilon < loose.epsilon and 0.01 < exact.power <= loose.power


def test_a_delta_within_the_round_off_keeps_rhos_epsilon(tmp_path):
    plan = tiny_plan(tmp_path, delta="1e-15")
    exact, loose = exposure(plan, None), exposure_of_budget(plan.product.budget)
    assert exact.epsilon == loose.epsilon and exact.power < loose.power


def test_plans_that_cannot_be_accounted_exactly_keep_the_figures_of_their_budget(tmp_path, monkeypatch):
    gaussian = tiny_plan(tmp_path, rho="17/19")
    geometric = plan_of(
        PlanChoice(product=str(write_product(tmp_path / "pure.yaml", budget=GEOMETRIC | {"epsilon": 1})))
    )
    for plan in (geometric, tiny_plan(tmp_path, rho="1e9"), replace(plan_of(), spine=SpineRule(IMPORTED))):
        assert exposure(plan, None) == exposure_of_budget(plan.product.budget)
    found = api.budget(f"product={tmp_path}/pure.yaml")
    assert (found["epsilon_exact"], found["epsilon_exact_note"]) == (1, "")

    monkeypatch.setattr(loss_distribution, "_MOST_PATHS", 2)
    assert exposure(gaussian, None) == exposure_of_budget(gaussian.product.budget)
    few = SpineShape(frozenset({Path((1, 1, 1), is_tribal=False)}), forks={})
    assert exposure(gaussian, few) < exposure_of_budget(gaussian.product.budget)


def test_a_worker_does_not_import_the_accountant():
    program = "import sys, das.model.accounting; sys.exit('dp_accounting' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
