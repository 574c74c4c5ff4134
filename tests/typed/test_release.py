"""A release's tables and estimates as DataFrames, against pandas on its microdata and against the command line."""

import numpy as np
import pandas as pd
import pytest
from helpers import das as command
from helpers import geoid, read
from tiny import tables, write_product

import das

pytestmark = pytest.mark.filterwarnings("ignore:.*more than one state")
QUESTIONS = [
    {"query": "total"},
    {"query": "hispanic*cenrace"},
    {"query": "P3"},
    {"cells": "votingage=2; cenrace=*Black*"},
    {"cells": "hispanic=Hispanic", "minus": "votingage=1"},
    {"cells": "hispanic=Hispanic", "over": "all"},
]


@pytest.fixture(scope="module")
def opened(release):
    return das.open_release(release)


@pytest.fixture(scope="module")
def exact(nation, tmp_path_factory):
    return das.protect(input=nation, output=tmp_path_factory.mktemp("exact") / "out", rho=10**9)


@pytest.fixture(scope="module")
def plans(opened):
    blocks = opened.geography().GEOID
    drawn = np.random.default_rng(1).integers(1, 13, (len(blocks), 5))
    return pd.DataFrame(drawn, index=blocks).add_prefix("plan").reset_index()


def in_plans(persons, plans):
    rows = persons.assign(GEOID=geoid(persons)).merge(plans.melt("GEOID", var_name="plan", value_name="area"))
    return rows.groupby(["plan", "area"])


def test_a_table_by_geolevel_has_labels_and_areas_as_text(opened, release):
    found = opened.table("hispanic*votingage", geolevel="state")
    persons = read(release, "microdata")
    expected = persons.groupby(["TABBLKST", "VOTING_AGE", "CENHISP"], observed=True).size()
    assert list(found) == ["area", "votingage", "hispanic", "count"]
    assert found["count"].tolist() == expected.tolist()
    assert found.area.tolist() == [state for state, _, _ in expected.index]
    assert found.hispanic[:2].tolist() == ["Not Hispanic", "Hispanic"]
    assert "NOT PRIVATE" in found.attrs["use"]


def test_the_totals_and_shares_of_many_plans_are_those_of_the_microdata(opened, release, plans):
    expected = in_plans(read(release, "microdata"), plans)
    found = opened.table("total", areas=plans)
    assert list(found) == ["plan", "area", "count"]
    assert found.area[:12].tolist() == [str(number) for number in range(1, 13)]
    assert found["count"].tolist() == expected.size().tolist()
    shares = opened.table(cells="hispanic=Hispanic", over="all", areas=plans).share
    assert shares.tolist() == pytest.approx(expected.CENHISP.agg(lambda codes: (codes == "2").mean()).tolist())


def test_at_a_huge_rho_counts_and_estimates_are_the_truth(exact, nation, plans):
    truth = in_plans(read(nation, "persons.parquet"), plans).size().tolist()
    assert exact.table(areas=plans)["count"].tolist() == truth
    found = exact.estimate(areas=plans)
    assert list(found) == ["plan", "area", "estimate", "std_error", "lower", "upper"]
    assert found.estimate.tolist() == pytest.approx(truth, abs=1e-3)


@pytest.mark.parametrize("question", QUESTIONS, ids=str)
def test_a_question_works_alike_for_counts_and_estimates_in_python_and_as_a_command(exact, plans, tmp_path, question):
    counts, estimates = exact.table(**question, areas=plans), exact.estimate(**question, areas=plans)
    assert counts.iloc[:, :-1].equals(estimates.iloc[:, :-4])
    assert estimates.estimate.tolist() == pytest.approx(counts.iloc[:, -1].tolist(), abs=1e-3)

    plans.to_csv(tmp_path / "plans.csv", index=False)
    names = {"query": "query", "cells": "cells_sum", "minus": "cells_minus", "over": "cells_over"}
    keys = {names[name]: value for name, value in question.items()} | {"areas_path": tmp_path / "plans.csv"}
    assert command("query", release=exact.path, output=tmp_path / "estimates.csv", **keys) == 0
    assert pd.read_csv(tmp_path / "estimates.csv").estimate.tolist() == pytest.approx(estimates.estimate, abs=1e-5)
    assert command("tabulate", release=exact.path, output=tmp_path / "tables", **keys) == 0
    (file,) = (tmp_path / "tables").glob("plans/*.parquet")
    figures = pd.read_parquet(file).select_dtypes("number")
    assert figures.to_numpy().ravel().tolist() == pytest.approx(counts.iloc[:, -1].tolist())


def test_persons_in_no_area_are_counted_in_a_warning(opened, release, plans):
    persons = read(release, "microdata")
    missing = geoid(persons).isin(plans.GEOID[:50]).sum()
    with pytest.warns(das.DasWarning, match=f"{missing:,} persons .* are in no area of plan0"):
        found = opened.table(areas=plans[50:], column="plan0")
    assert found["count"].sum() == len(persons) - missing and missing > 0


def test_names_stand_beside_codes_and_a_notebook_shows_text_as_text(tmp_path):
    given = tables()
    given["geography"]["REGION_NAME"] = given["geography"].REGION.str.title()
    product = write_product(tmp_path / "tiny.yaml", title="<b>Tiny</b>")
    release = das.protect(**given, product=product, output=tmp_path / "out", rho=10**6)
    assert release.table(geolevel="region").values.tolist() == [
        ["north", "North", 30],
        ["south", "South", 70],
        ["west", "West", 50],
    ]
    assert release.estimate(geolevel="region").area_name.tolist() == ["North", "South", "West"]
    assert "&lt;b&gt;Tiny" in release._repr_html_() and "<b>" not in release._repr_html_()
    assert "nation, region, town" in repr(release)
