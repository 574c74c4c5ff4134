"""The search for the least budget that meets a target. Every draw is seeded, so none of these can fail by chance."""

import itertools
import tempfile
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import das, read, write_input

from das import api
from das.public.planning.allocation import PARTS, Cap, Choice, Limits, best_allocation, in_parts

PRODUCT = {
    "name": "survey",
    "geography": {"columns": ["R", "T", "S"], "levels": {"nation": 0, "region": "R", "town": "T", "street": "S"}},
    "attributes": {"age": {"column": "AGE", "codes": "0..5"}, "job": {"column": "JOB", "codes": "0..3"}},
    "structural_zeros": [{"age": 0, "job": "1..3"}],
    "exact_totals": "nation",
    "tables": ["age", "job"],
    "budget": {
        "rho": 1,
        "geolevels": dict.fromkeys(("nation", "region", "town", "street"), "1/4"),
        "queries": {"total": "1/10", "detailed": "9/10"},
    },
}
QUICK = "search.rounds=2", "search.draws=3"


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """A product whose plan asks for the wrong tables, and 96 streets in districts that cut across the towns."""
    folder, rng = tmp_path_factory.mktemp("survey"), np.random.default_rng(0)
    (folder / "survey.yaml").write_text(yaml.safe_dump(PRODUCT, sort_keys=False))
    streets = pd.DataFrame(itertools.product("abc", "defg", "hijklmno"), columns=["R", "T", "S"])
    persons = streets.sample(8000, replace=True, random_state=0).assign(AGE=rng.integers(6, size=8000))
    persons["JOB"] = rng.integers(4, size=8000) * (persons.AGE > 0)
    write_input(folder / "in", {"geography": streets.assign(WARD=np.arange(96) // 3), "persons": persons})
    return folder


def search(survey, *keys):
    return api.strategy(f"product={survey}/survey.yaml", f"input.path={survey}/in", "input.public=true", *QUICK, *keys)


def street_errors(survey, product, output):
    """Each table's absolute errors in the average street, over three real runs."""
    truth, errors = read(survey, "in/persons.parquet").astype(str), []
    for seed in range(3):
        assert das("run", product=product, input=survey / "in", output=output / str(seed), noise_test_seed=seed) == 0
        published = read(output / str(seed), "microdata")
        gaps = (
            published.value_counts(keys).sub(truth.value_counts(keys), fill_value=0)
            for keys in (["R", "T", "S", name] for name in ("AGE", "JOB"))
        )
        errors.append([gap.abs().sum() / 96 for gap in gaps])
    return np.mean(errors, axis=0)


def test_the_plan_runs_and_meets_the_original_at_a_smaller_rho(survey, tmp_path, capsys):
    found = search(survey, f"output.path={tmp_path}/plan.yaml", "areas.column=WARD")
    assert found["meets_target"] and found["budget"] < 0.85
    assert "It meets the target" in capsys.readouterr().out
    (errors,) = found["errors"].values()
    assert list(errors) == ["nation", "region", "town", "street", "WARD"]
    ours = street_errors(survey, tmp_path / "plan.yaml", tmp_path / "ours")
    assert (ours < 1.05 * street_errors(survey, survey / "survey.yaml", tmp_path / "theirs")).all()
    assert ours == pytest.approx([errors["street"][table]["chosen"] for table in ("age", "job")], rel=0.1)


@pytest.mark.parametrize(
    "budget", [{"rho": "1/10000"}, pytest.param({"mechanism": "geometric", "epsilon": 1}, marks=pytest.mark.long)]
)
def test_a_named_error_takes_what_theory_says(survey, tmp_path, budget):
    """Only a street's total matters, so it gets all of the budget but the least that `detailed` must have."""
    shares = {key: PRODUCT["budget"][key] for key in ("geolevels", "queries")}
    (tmp_path / "p.yaml").write_text(yaml.safe_dump(PRODUCT | {"budget": budget | shares}, sort_keys=False))
    keys = f"input.path={survey}/in", "input.public=true", "search.rounds=3", "target.errors=street/total:4"
    found = api.strategy(f"product={tmp_path}/p.yaml", *keys)
    if "rho" in budget:  # the mean absolute error is sqrt(2 / pi / rho)
        assert found["budget"] == pytest.approx(2 / np.pi / 4**2 / 0.95, rel=0.25)
    else:  # and here it is 2 / epsilon
        assert found["budget"] == pytest.approx(2 / 4 / 0.77, rel=0.25)
    assert found["meets_target"] and found["target_budget"] is None


def test_a_budget_that_is_too_small_is_spent_and_the_miss_is_told(survey, capsys):
    found = search(survey, "budget.rho=1/30", "search.rounds=1", "search.draws=2")
    assert not found["meets_target"] and Fraction(found["product"]["budget"]["rho"]) == Fraction(1, 30)
    assert "MISSES the target" in capsys.readouterr().out


def test_what_is_set_aside_for_a_level_goes_to_each_of_its_tables_though_no_target_needs_it(survey):
    keys = "budget.rho=1", "search.rounds=1", "search.draws=2", "workload.geolevels=street"
    budget = search(survey, *keys, "search.least_shares=nation:0.2,region:0.3,region/job:0.15")["product"]["budget"]

    def spent(level, query):
        return Fraction(list(budget["geolevels"].values())[level]) * Fraction(budget["queries"][query][level])

    assert [spent(0, query) for query in ("total", "age", "job")] == pytest.approx([0, 0.1, 0.1], abs=0.002)
    assert [spent(1, query) for query in ("total", "age", "job")] == pytest.approx([0.1, 0.1, 0.25], abs=0.002)


def test_it_makes_up_its_own_data_and_leaves_nothing_behind(survey, tmp_path, monkeypatch):
    assert das("measure", product=survey / "survey.yaml", input=survey / "in", output=survey / "nmf") == 0
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    keys = f"release={survey}/nmf", "budget.rho=1", "target.no_more_loss=true", "search.rounds=1", "search.draws=2"
    assert list(api.strategy(f"product={survey}/survey.yaml", *keys)["errors"]) == ["made-up data"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("input.public=false", "for public or synthetic data only"),
        ("target.errors=street:4", "names a kind of area, a table and an error"),
        ("target.errors=stret/total:4", "no kind of area stret"),
        ("target.errors=street/jobs:4", "no attribute or recode 'jobs'"),
        ("target.errors=nation/total:1", "None of these errors depends on the budget"),
        ("target.product=pl94_persons", "other attributes, geolevels or units"),
        ("search.least_shares=regon:0.1", "search.least_shares"),
        ("search.least_shares=region/jobs:0.1", "Did you mean job?"),
        ("search.least_shares=nation/total:0.1", "nation/total can take no share"),
        ("search.least_shares=region:5", "Give each level a smaller share"),
        ("workload.areas=1,3,12,96", "does not apply to a search"),
    ],
)
def test_refusals(survey, capsys, key, message):
    keys = {"input.public": "true"} | dict([key.split("=")])
    assert das("strategy", *map("=".join, keys.items()), product=survey / "survey.yaml", input=survey / "in") == 2
    assert message in capsys.readouterr().err


def test_the_best_allocation_of_separate_counts_is_the_closed_form():
    """Each of four costs buys the variance need / cost, on each path."""
    needs = np.array([[[0.1, 0.2], [0.3, 0.4]], [[0.1, 0.2], [0.6, 0.1]]])

    def shortfalls(costs):
        costs = np.maximum(costs, 1e-9)
        return (needs / costs).ravel(), np.diag((-needs / costs**2).ravel()).reshape(-1, *needs.shape)

    limits, start = Limits(shortfalls, weights=np.full(8, 1 / 8), give=np.ones(8)), np.ones(needs.shape)
    least = best_allocation(limits, Choice(total=None, has_tribal=True), start)
    assert least == pytest.approx(needs, rel=0.01)
    cap = Cap(counted=np.array([[True, True], [False, False]]), most=np.array([0.5, 0.5]))
    spent = best_allocation(limits, Choice(total=4, has_tribal=True, caps=[cap]), start)
    assert spent[1] == pytest.approx(np.array([[0.25, 0.25], [1.75, 1.75]]), rel=0.02)
    parts = in_parts(spent)
    assert (parts.sum(axis=(1, 2)) == PARTS).all() and 4 * parts[0, 0].sum() / PARTS <= 0.5


@pytest.mark.parametrize("are_soft", [False, True])
def test_a_limit_that_is_out_of_reach_takes_the_budget_from_the_rest_unless_they_are_soft(are_soft):
    """The first variance is mostly a floor, ten times its limit. A total of 0.8 would keep the other three."""
    floors, needs = np.array([10, 0, 0, 0]), np.array([0.2, 0.2, 0.3, 0.3])

    def shortfalls(costs):
        own = np.maximum(costs[0].ravel(), 1e-9)
        slopes = np.diag(-needs / own**2).reshape(4, 2, 2)
        return floors + needs / own, np.stack([slopes, 0 * slopes], axis=1)

    limits = Limits(shortfalls, weights=np.full(4, 1 / 4), give=np.ones(4), are_soft=are_soft)
    spent = best_allocation(limits, Choice(total=1, has_tribal=False), np.full((2, 2, 2), 1 / 4))
    assert (shortfalls(spent)[0][1:].max() < 1.15) == are_soft


@pytest.mark.long
def test_the_dhc_is_searched_with_a_made_up_redistricting_release(tmp_path):
    keys = "scale=0.0001", "search.rounds=2", "search.draws=2", f"output.path={tmp_path}/plan.yaml"
    found = api.strategy("product=dhc_persons", "estimator=gls", *keys)
    assert found["meets_target"] and found["budget"] < found["target_budget"]
    assert api.budget(f"product={tmp_path}/plan.yaml")["rho"] == found["budget"]
