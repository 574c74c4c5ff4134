"""Censuses that das has never seen."""

import itertools
import re
import shlex

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import ROOT, das, read, write_input

from das import api


def test_the_tutorial(real_data, tmp_path, monkeypatch):
    page, survey = (ROOT / "docs/tutorial.md").read_text(), real_data / "acs_nist_2019"
    persons, areas = read(survey, "persons.parquet"), pd.read_csv(survey / "geography.csv", dtype=str)
    monkeypatch.chdir(tmp_path)
    write_input(tmp_path / "survey", {"persons": persons, "geography": areas}, "csv")
    (tmp_path / "survey.yaml").write_text(re.search(r"```yaml survey.yaml\n(.*?)```", page, re.DOTALL)[1])
    for line in re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].splitlines():
        assert das(*shlex.split(line)[1:]) == 0, line
    found = read(tmp_path, "release/microdata")
    assert found.ST.value_counts().to_dict() == persons.ST.value_counts().to_dict()
    errors = api.strategy("product=survey.yaml", "release=release")["overall"]
    assert errors["chosen"] < 0.7 * errors["current"]  # though many of its states have an only child
    by_age = found.AGEP.value_counts().sub(persons.AGEP.value_counts(), fill_value=0).abs()
    assert 0 < by_age.mean() < 10  # the nation's own measurement of an age has a standard deviation of 6


def random_census(rng):
    """A product, an input that obeys it, and the columns of its exact level."""
    depth, sizes = rng.integers(1, 5), rng.integers(1, 5, rng.integers(1, 4))
    sizes[0] += 1
    columns, names = [f"G{i}" for i in range(depth)], [f"a{i}" for i in range(len(sizes))]
    levels, areas = ["root", *(f"level{i}" for i in range(depth))], [()]
    for _ in columns:
        areas = [(*area, f"é {i}") for area in areas for i in range(rng.integers(1, 4))]
    queries = ["detailed", *(query for query in ("total", *names, "coarse") if rng.random() < 0.5)]
    exact = rng.integers(-1, depth + 1) if rng.random() < 0.7 else depth
    product = {
        "name": "random",
        "geography": {"columns": columns, "levels": dict(zip(levels, [0, *columns]))},
        "attributes": {name: {"column": name.upper(), "codes": f"0..{size - 1}"} for name, size in zip(names, sizes)},
        "recodes": {"coarse": {"of": "a0", "groups": {"first": 0, "rest": f"1..{sizes[0] - 1}"}}},
        "exact_totals": levels[exact] if exact >= 0 else None,
        "budget": {
            **({"rho": "0.002"} if rng.random() < 0.6 else {"mechanism": "geometric", "epsilon": "0.1"}),
            "geolevels": {level: f"1/{len(levels)}" for level in levels},
            "queries": {query: f"1/{len(queries)}" for query in queries},
        },
        "estimation": {"totals_first": [level for level in levels if rng.random() < 0.5], "rounding": names[1:2]},
    }
    cells = list(itertools.product(*map(range, sizes)))
    if len(sizes) > 1 and sizes[1] > 1 and rng.random() < 0.6:
        product["structural_zeros"] = [{"a0": 1, "a1": 0}]
        cells = [cell for cell in cells if cell[:2] != (1, 0)]
    bounded = rng.choice(["a0", "coarse", "total"])
    type_of = {"a0": lambda cell: cell[0], "coarse": lambda cell: min(cell[0], 1), "total": lambda cell: 0}[bounded]
    limits = [sorted(rng.integers(0, 6, 2).tolist()) for _ in {type_of(cell) for cell in cells}]
    units = [(*area, kind) for area in areas for kind in range(len(limits)) for _ in range(rng.integers(3))]
    units, persons = units or [(*areas[0], 0)], []
    for *area, kind in units:
        allowed = [cell for cell in cells if type_of(cell) == kind]
        persons += [
            (*area, *allowed[i])
            for i in rng.integers(len(allowed), size=rng.integers(limits[kind][0], limits[kind][1] + 1))
        ]
    if rng.random() < 0.75:
        product["bounds_on"] = None if bounded == "total" else str(bounded)
        product["units"] = {
            f"kind{kind}": {
                "where": {"KIND": kind},
                "holds": None if bounded == "total" else kind,
                "min": low,
                "max": high,
            }
            for kind, (low, high) in enumerate(limits)
        }
    tables = {
        "persons": pd.DataFrame(persons, columns=[*columns, *map(str.upper, names)]),
        "units": pd.DataFrame(units, columns=[*columns, "KIND"]),
        "geography": pd.DataFrame(areas, columns=columns),
    }
    can_rebuild = depth >= 3 and exact in (-1, 0, 1, depth) and rng.random() < 0.5
    return product, tables, columns[:exact] if exact >= 0 else None, "optimized" if can_rebuild else "standard"


@pytest.mark.parametrize("seed", range(24))
def test_any_small_census_under_heavy_noise_ends_in_a_release_that_verifies(tmp_path, seed):
    product, tables, exact, spine = random_census(np.random.default_rng(seed))
    (tmp_path / "product.yaml").write_text(yaml.safe_dump(product, sort_keys=False))
    keys = f"product={tmp_path}/product.yaml", f"noise.test_seed={seed}", f"spine={spine}"
    api.measure(*keys, f"input.path={write_input(tmp_path / 'in', tables, 'csv')}", f"output.path={tmp_path}/nmf")
    for estimator in ("topdown", "gls", "bayes"):
        api.estimate(f"release={tmp_path}/nmf", f"estimator={estimator}", f"output.path={tmp_path}/{estimator}")
        found = read(tmp_path, f"{estimator}/microdata")
        if exact is not None:
            totals = (sorted(map(tuple, rows[exact].to_numpy())) for rows in (found, tables["persons"]))
            assert next(totals) == next(totals)


def test_a_histogram_too_large_is_refused_with_its_size(tmp_path, capsys):
    attributes = {name: {"column": name, "codes": "0..199"} for name in "abc"}
    (tmp_path / "big.yaml").write_text(yaml.safe_dump({"extends": "pl94_persons", "attributes": attributes}))
    assert das("budget", product=tmp_path / "big.yaml") == 2
    assert re.search("attributes: .*8,000,000 cells.*limit is 2,000,000", capsys.readouterr().err)
