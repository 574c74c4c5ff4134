"""`das query` past exact GLS, against dense least squares over the blocks, for one class of cells at a time."""

import numpy as np
import pandas as pd
import pytest
from small_census import BLOCKS, CELLS, Census, answer_of_cell

from das import api
from das.errors import BadInput, DasWarning
from das.public.estimate import basis
from das.public.publish import query
from das.public.release import class_estimates, reading


@pytest.fixture(autouse=True)
def nothing_fits_gls(monkeypatch):
    monkeypatch.setattr(basis, "MAX_ENTRIES", 0)


@pytest.fixture(scope="module")
def partial(tmp_path_factory):
    return Census(tmp_path_factory.mktemp("partial"), exact=None, spine="standard", has_given=True)


@pytest.fixture(
    scope="module",
    params=[
        ("state", "optimized", False),
        ("block", "optimized", True),
        "partial",
        pytest.param((None, "standard", False), marks=pytest.mark.long),
        pytest.param(("all", "optimized", False), marks=pytest.mark.long),
        pytest.param(("tract", "standard", False), marks=pytest.mark.long),
    ],
    ids=str,
)
def census(request, tmp_path_factory):
    if request.param == "partial":
        return request.getfixturevalue("partial")
    return Census(tmp_path_factory.mktemp("census"), *request.param)


def assert_equal(found, estimates, variances):
    np.testing.assert_allclose(found.estimate, estimates, atol=1e-5)
    np.testing.assert_allclose(found.std_error, np.sqrt(variances), atol=1e-5)


# By the structural zeros, `housed*adult` tells the homes apart.
@pytest.mark.parametrize(
    "name", ["total", "race", "home", "housed*adult", pytest.param("detailed", marks=pytest.mark.long)]
)
def test_tables_on_and_off_the_spine_equal_dense_least_squares(census, name):
    assert_equal(census.ask(name), *census.table(name))


def test_exact_totals_have_no_error(census):
    found = census.ask("total").set_index("area")
    for area in census.exact_areas:
        total = census.truth[np.char.startswith(BLOCKS, area)].sum()
        assert found.loc[f"a{area}", ["estimate", "std_error"]].tolist() == [total, 0]


def test_sums_differences_and_shares_add_up_independent_classes(census):
    adult, housed = CELLS.adult.to_numpy(), (CELLS.home == 0).to_numpy()
    assert_equal(census.ask(cells="age=1..2"), *census.solve(adult))
    (plus, plus_variance), (minus, minus_variance) = census.solve(adult & ~housed), census.solve(housed & ~adult)
    assert_equal(census.ask(cells="age=1..2", minus="home=0"), plus - minus, plus_variance + minus_variance)

    both, both_variance = census.solve(adult & housed)
    top, bottom = both + plus, both + minus
    bottom[~(bottom > 4 * np.sqrt(both_variance + minus_variance) + 1e-6)] = np.nan
    share = top / bottom
    variance = (plus_variance + (1 - share) ** 2 * both_variance + share**2 * minus_variance) / bottom**2
    assert np.isfinite(share).any()
    assert_equal(census.ask(cells="age=1..2", over="home=0"), share, variance)


def test_a_root_that_is_not_measured_is_the_sum_of_its_children(census, monkeypatch):
    """Imported measurements of some states have such a root."""
    files = reading._nmf_files
    monkeypatch.setattr(reading, "_nmf_files", lambda *where: [name for name in files(*where) if "=all/" not in name])
    monkeypatch.setattr(census, "rows", census.rows[census.rows.geolevel != "all"])
    assert_equal(census.ask("race"), *census.table("race"))


def test_a_sum_of_structural_zeros_is_exactly_zero(partial):
    assert_equal(partial.ask(cells="home=2; age=0"), 0, 0)


def test_batches_of_areas_classes_and_plans_change_nothing(partial, monkeypatch):
    monkeypatch.setattr(query, "_MOST_BYTES_IN_A_PASS", 16 * 3 * 40)
    monkeypatch.setattr(query, "_ROWS_AT_A_TIME", 50)
    monkeypatch.setattr(class_estimates, "_BYTES_AT_A_TIME", 1)
    assert_equal(partial.ask("race"), *partial.table("race"))


def test_records_in_unmeasured_answers_leave_blanks_and_are_not_taken_for_zero(partial, tmp_path, capsys):
    with pytest.warns(DasWarning, match="the given release had nobody") as caught:
        found = partial.release.estimate("race*adult", geolevel="block")
    answer = answer_of_cell("race*adult")
    truth, is_blank = (partial.truth @ np.eye(6)[answer]).ravel(), found.estimate.isna()
    assert truth[is_blank].any() and not truth[found.std_error == 0].any()
    assert found[is_blank][["std_error", "lower", "upper"]].isna().all(axis=None)
    (note,) = found.attrs["notes"]
    assert len(caught) == 1 and note.startswith(f"{is_blank.sum()} of 78 figures are blank")
    assert "`das replicate`" in note and "given release (small)" in note

    api.query(f"release={partial.path}", "query=race*adult", "geolevel=block", f"output.path={tmp_path}/a.csv")
    assert "".join(capsys.readouterr()).count(note) == 1
    assert pd.read_csv(tmp_path / "a.csv").estimate.isna().equals(is_blank)


def test_a_table_of_too_much_work_is_refused_before_any_is_done(partial, monkeypatch):
    monkeypatch.setattr(query, "MAX_WORK", 13 * 3)
    assert len(partial.release.estimate("home")) == 3
    monkeypatch.setattr(query, "estimate_classes", None)
    with pytest.raises(BadInput, match="9 cells in each of 13 blocks is over the limit of 39"):
        partial.release.estimate("race*age")
    with pytest.raises(BadInput, match=r"of 17 plans, is over the limit.* fewer plans"):
        partial.ask("home")
