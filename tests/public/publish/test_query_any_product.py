"""`das query` past exact GLS, against dense least squares over the blocks, for one class of cells at a time."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import das, read, write_input
from scipy import linalg

from das import api, open_release
from das.errors import BadInput, DasWarning
from das.public.estimate import basis
from das.public.publish import query
from das.public.release import class_estimates, reading

PRODUCT = yaml.safe_load("""
name: small
geography: {columns: {A: 1, B: 1, C: 1, D: 1}, levels: {all: 0, state: 1, tract: 2, group: 3, block: 4}}
attributes:
  race: {column: RACE, codes: 0..2}
  home: {column: HOME, codes: 0..2}
  age: {column: AGE, codes: 0..2}
recodes: {housed: {of: home, groups: {house: 0, other: 1..2}}, adult: {of: age, groups: {child: 0, adult: 1..2}}}
bounds_on: home
units:
  house: {where: {KIND: 0}, holds: 0, min: 0}
  dorm: {where: {KIND: 1}, holds: 1, min: 0}
  care: {where: {KIND: 2}, holds: 2, min: 0}
structural_zeros: [{home: 2, age: 0}, {home: 1, age: 1..2}]
budget:
  rho: 1
  geolevels: {all: 1/10, state: 1/5, tract: 1/5, group: 3/10, block: 1/5}
  queries:
    total: [0, 1/4, 1/2, 1/4, 0]
    housed*adult: [1/8, 0, 1/8, 1/8, 1/4]
    race*age: [1/8, 1/4, 1/8, 0, 1/8]
    detailed: [3/4, 1/2, 1/4, 5/8, 5/8]
""")
BLOCKS = ["1111", "1112", "1113", "1114", "1121", "1211", "1212", "1221", "1222", "2111", "2121", "2122", "3111"]
TRIBAL = ["1112", "1212", "2121"]
CELLS = pd.DataFrame(itertools.product(range(3), repeat=3), columns=["race", "home", "age"])
CELLS = CELLS.assign(housed=CELLS.home > 0, adult=CELLS.age > 0, total=0, detailed=CELLS.index)
POSSIBLE = ~(((CELLS.home == 2) & (CELLS.age == 0)) | ((CELLS.home == 1) & (CELLS.age > 0))).to_numpy()
PLANS = {f"level{cut}": [f"a{block[:cut]}" for block in BLOCKS] for cut in range(5)}
PLANS |= {f"drawn{n}": list(np.random.default_rng(n).choice(["x", "y", "z", ""], len(BLOCKS))) for n in range(12)}
AREAS = np.array([np.equal(plan, area) for plan in PLANS.values() for area in sorted(set(plan) - {""})], float)


def answer_of_cell(name):
    return CELLS.groupby(name.split("*")).ngroup().to_numpy()


class Census:
    """A release, and the dense solution for any class of its cells."""

    def __init__(self, folder, exact, spine, has_given):
        rng = np.random.default_rng(5)
        kinds = rng.random((len(BLOCKS), 3)) < [0.8, 0.3, 0.3]
        kinds[:, 0] |= ~kinds.any(1)
        self.open = kinds[:, CELLS.home] & POSSIBLE
        sizes = rng.choice([0, 0.1, 0.3, 9] if has_given else [6], (len(BLOCKS), 3))  # by block and race
        self.truth = rng.poisson(sizes[:, CELLS.race]) * self.open
        self.truth[1] = 0
        if exact == "block":
            self.open &= self.truth.any(axis=1, keepdims=True)
        persons = pd.DataFrame({"GEOID": BLOCKS}).merge(CELLS.iloc[:, :3], how="cross").assign(COUNT=self.truth.ravel())
        units = pd.DataFrame([(BLOCKS[b], k) for b, k in zip(*np.nonzero(kinds))], columns=["GEOID", "KIND"])
        geography = pd.DataFrame({"GEOID": BLOCKS, "AIANHH": np.where(np.isin(BLOCKS, TRIBAL), "0010", "9999")})
        source = write_input(folder / "in", {"persons": persons, "units": units, "geography": geography}, "csv")

        def run(name, sections, **keys):
            (folder / f"{name}.yaml").write_text(yaml.safe_dump(PRODUCT | sections, sort_keys=False))
            keys |= {"spine": spine, "spark_blocks_per_task": 3, "noise_test_seed": 1, "estimator": "topdown"}
            assert das("run", product=folder / f"{name}.yaml", input=source, output=folder / name, **keys) == 0
            return folder / name

        if has_given:
            earlier = run("earlier", {"exact_totals": exact or "all"}, budget_rho="1/20")
            given = {"product": "small", "agrees_on": ["race", "adult"]}
            self.path = run("out", {"name": "later", "exact_totals": exact, "given": given}, given_release=earlier)
        else:
            self.path = run("out", {"exact_totals": exact})
        self.release, self.rows = open_release(self.path), read(self.path, "nmf")
        self.spine = read(self.path, "public/spine.parquet").set_index("GEOID").loc[BLOCKS]
        cut = {"all": 0, "state": 1, "tract": 2, "block": 4}.get(exact)
        self.exact_areas = [] if cut is None else sorted({block[:cut] for block in BLOCKS})

    def usable_sums(self, cells):
        """Yield each noisy sum that counts these cells and no others: its blocks, value and variance."""
        for row in self.rows.itertuples():
            answer, blocks = answer_of_cell(row.query), (self.spine[row.geolevel] == row.geocode).to_numpy()
            if set(answer[cells & POSSIBLE]) & set(answer[~cells & POSSIBLE]):
                continue
            numbers = getattr(row, "answer", None)
            values = dict(enumerate(row.value) if numbers is None else zip(numbers, row.value))
            needed = set(answer[cells & self.open[blocks].any(axis=0)])
            if needed and needed <= set(values):
                yield blocks, sum(values[each] for each in needed), len(needed) * row.variance

    def solve(self, cells):
        """Give the estimate and variance of one class in each of `AREAS`, or NaN where it has none."""
        count = len(BLOCKS)
        fixed = list(np.eye(count)[~self.open[:, cells].any(axis=1)])
        if cells[POSSIBLE].all():
            fixed += [np.char.startswith(BLOCKS, area) for area in self.exact_areas]
        E = np.array([np.zeros(count), *fixed], float)
        start, free = np.linalg.pinv(E) @ E @ self.truth[:, cells].sum(axis=1), linalg.null_space(E)
        sums = [np.append(blocks, value) / variance**0.5 for blocks, value, variance in self.usable_sums(cells)]
        A, y = np.hsplit(np.array([np.zeros(count + 1), *sums]), [count])
        design = A @ free
        inverse = linalg.pinv(design, atol=1e-9)
        gain = AREAS @ free @ inverse
        is_unbiased = np.abs(gain @ design - AREAS @ free).sum(axis=1) < 1e-8
        return np.where(is_unbiased, [AREAS @ start + gain @ (y[:, 0] - A @ start), (gain**2).sum(axis=1)], np.nan)

    def table(self, name):
        answer = answer_of_cell(name)
        return np.stack([self.solve(answer == each) for each in range(answer.max() + 1)], axis=2).reshape(2, -1)

    def ask(self, *question, **sums):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DasWarning)
            return self.release.estimate(*question, **sums, areas=pd.DataFrame({"GEOID": BLOCKS, **PLANS}))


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
