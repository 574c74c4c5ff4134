"""A family with too many answers for one worker is solved through a level between."""

import itertools

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import das, in_order, read, write_input
from tiny import write_product

from das import api
from das.public.estimate import level
from das.public.release import between, stages

PLACE = ["REGION", "TOWN", "STREET", "HOUSE"]
COLUMNS = ["REGION", "TOWN", "AGE", "SEX"]


@pytest.fixture(scope="module")
def census(tmp_path_factory):
    """Regions of 23 towns, of 2 and of 1, and a first release that a second must agree with by sex."""
    folder, rng = tmp_path_factory.mktemp("between"), np.random.default_rng(1)
    towns = [(region, f"{town:02}") for region, size in {"a": 23, "b": 2, "c": 1}.items() for town in range(size)]
    houses = [(*town, street, "1") for number, town in enumerate(towns) for street in "12"[: 1 + number % 2]]
    inhabited = [house for house in houses if house[:2] != ("a", "22")]
    cells = pd.DataFrame([(*house, *cell) for house in inhabited for cell in itertools.product(range(3), (1, 2))])
    persons = cells.loc[cells.index.repeat(rng.poisson(rng.gamma(0.5, 8, len(cells))))]
    tables = {
        "persons": persons.set_axis([*PLACE, "AGE", "SEX"], axis=1),
        "geography": pd.DataFrame(houses, columns=PLACE),
    }
    write_input(folder / "in", tables)
    # Towns are the packs' level, so their families lie above it.
    levels = {"nation": 0, "region": "REGION", "town": "TOWN", "street": "STREET", "house": "HOUSE"}
    geography = {"columns": PLACE, "levels": levels}
    budget = {
        "rho": 1e7,
        "geolevels": dict.fromkeys(geography["levels"], "1/5"),
        "queries": {"age": 0.5, "detailed": 0.5},
    }
    first = write_product(folder / "first.yaml", geography=geography, budget=budget)
    given = {"product": "tiny", "agrees_on": ["sex"]}
    write_product(
        folder / "second.yaml", name="second", geography=geography, budget=budget, exact_totals=None, given=given
    )
    api.run(f"product={first}", f"input.path={folder}/in", f"output.path={folder}/first")
    return folder


def second(census, output, **keys):
    keys |= {"given_release": census / "first", "spark_blocks_per_task": 4, "noise_test_seed": 1}
    return das("run", product=census / "second.yaml", input=census / "in", output=output, **keys)


@pytest.mark.parametrize("estimator", ["topdown", "gls", "bayes"])
def test_without_noise_it_gives_the_input_and_never_reads_the_whole_family(census, tmp_path, monkeypatch, estimator):
    widths, read_measurements = [], stages.read_measurements

    def reading(release, geounits, shards):
        widths.append(len(geounits))
        return read_measurements(release, geounits, shards)

    monkeypatch.setattr(stages, "read_measurements", reading)
    monkeypatch.setattr(between, "MOST_ANSWERS", 120)  # a town has 9
    monkeypatch.setattr(level, "MAX_ENTRIES", 6 * 12)
    assert second(census, tmp_path / "out", estimator=estimator) == 0
    assert in_order(read(tmp_path, "out/microdata"), COLUMNS).equals(
        in_order(read(census, "in/persons.parquet"), COLUMNS)
    )
    assert 1 < max(widths) <= 5


def variant(census, folder, **budget):
    """The second product with another budget."""
    product = yaml.safe_load((census / "second.yaml").read_text())
    (folder / "other.yaml").write_text(
        yaml.safe_dump(product | {"budget": product["budget"] | budget}, sort_keys=False)
    )
    return {"product": folder / "other.yaml", "given_release": census / "first", "noise_test_seed": 1}


def test_a_query_that_only_some_siblings_measure_does_not_stand_for_their_group(census, tmp_path, monkeypatch):
    """The towns of one street are measured in its place, and so have its query too."""
    monkeypatch.setattr(between, "MOST_ANSWERS", 120)
    queries = {"age": [0, 0, 0, "1/2", 0], "detailed": [1, 1, 1, "1/2", 1]}
    keys = variant(census, tmp_path, queries=queries, only_children="own_queries")
    assert das("run", input=census / "in", output=tmp_path / "out", estimator="topdown", **keys) == 0
    found, truth = read(tmp_path, "out/microdata"), read(census, "in/persons.parquet")
    assert in_order(found, COLUMNS).equals(in_order(truth, COLUMNS))


def test_the_size_of_a_task_changes_no_value(census, tmp_path, monkeypatch):
    """With a block for each task, one task has no records at all."""
    monkeypatch.setattr(between, "MOST_ANSWERS", 120)
    keys = variant(census, tmp_path, rho=1) | {"input": census / "in", "estimator": "topdown"}
    for size in (1, 5000):
        assert das("run", output=tmp_path / str(size), spark_blocks_per_task=size, **keys) == 0
    small, large = (in_order(read(tmp_path / size, "microdata"), COLUMNS) for size in ("1", "5000"))
    assert small.equals(large)


def test_a_plan_of_tables_alone_is_refused_if_those_are_too_large(census, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(level, "MAX_ENTRIES", 3 * 22)
    keys = variant(census, tmp_path, queries={"age": ["1/2", 1, 1, 1, 1], "detailed": ["1/2", 0, 0, 0, 0]})
    assert das("run", input=census / "in", output=tmp_path / "out", **keys) == 2
    assert "23 children and may have 3 answers in its tables" in capsys.readouterr().err


def test_the_same_family_is_refused_without_it(census, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(level, "MAX_ENTRIES", 6 * 12)
    assert second(census, tmp_path / "out") == 2 and "has 23 children" in capsys.readouterr().err


def test_the_pass_up_is_the_same_through_it_and_the_noise_is_fitted_about_as_well(census, tmp_path, monkeypatch):
    assert second(census, tmp_path / "whole", estimator="gls", budget_rho="1/4") == 0
    monkeypatch.setattr(between, "MOST_ANSWERS", 120)
    assert second(census, tmp_path / "grouped", estimator="gls", budget_rho="1/4") == 0
    truth, whole, grouped = (
        rows.astype(str).value_counts(COLUMNS)
        for rows in (
            read(census, "in/persons.parquet"),
            *(read(tmp_path / name, "microdata") for name in ("whole", "grouped")),
        )
    )
    assert whole.groupby(["REGION", "AGE", "SEX"]).sum().equals(grouped.groupby(["REGION", "AGE", "SEX"]).sum())
    error, error_through_it = (found.sub(truth, fill_value=0).abs().sum() for found in (whole, grouped))
    assert 0 < error_through_it < 1.15 * error
