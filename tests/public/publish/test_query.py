"""`das query` against dense generalised least squares over every cell of every block."""

import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import das, das_process, read, write_input
from scipy import linalg

from das import api
from das.public.estimate.basis import basis_of
from das.public.estimate.subtree import subtree_evidence
from das.public.release.reading import pack_estimates, pack_measurements
from das.store.release import open_sealed

PRODUCT = """
name: small
geography: {columns: {A: 1, B: 1, C: 1, D: 1}, levels: {all: 0, state: 1, tract: 2, group: 3, block: 4}}
attributes:
  race: {column: RACE, codes: {Red: 0, Green: 1, Red+Green: 2}}
  home: {column: HOME, codes: 0..2}
  sex: {column: SEX, codes: 0..1}
  age: {column: AGE, codes: 0..1}
recodes: {housed: {of: home, groups: {house: 0, other: 1..2}}, mixed: {of: race, groups: {one: 0..1, two: 2}}}
bounds_on: home
units: {house: {where: {KIND: 0}, holds: 0}, dorm: {where: {KIND: 1}, holds: 1}, care: {where: {KIND: 2}, holds: 2}}
structural_zeros: [{home: 2, age: 0}]
exact_totals: EXACT
budget:
  rho: 1
  geolevels: {all: 1/10, state: 1/5, tract: 1/5, group: 3/10, block: 1/5}
  queries: {total: [0, 1/2, 1/2, 1/4, 1/8], housed*sex: 1/8, race*age: 1/8, detailed: [3/4, 1/4, 1/4, 1/2, 5/8]}
estimation: {totals_first: [tract, group]}
"""
BLOCKS = ["1111", "1112", "1113", "1121", "1211", "1212", "2111", "2121", "2122", "3111"]
AREAS = ["north", "south", "north", "north", "south", "=east", "south", "=east", "", "north"]
CELLS = pd.DataFrame(itertools.product(range(3), range(3), range(2), range(2)), columns=["race", "home", "sex", "age"])
CELLS = CELLS.assign(housed=np.minimum(CELLS.home, 1), mixed=CELLS.race // 2, total=0, detailed=CELLS.index)


def summing(query):
    answer = CELLS.groupby(query.split("*")).ngroup().to_numpy()
    return np.eye(answer.max() + 1)[:, answer]


class Census:
    """A sealed release, and the dense solution of its measurements."""

    def __init__(self, folder, exact, spine):
        rng = np.random.default_rng(5)
        kinds = rng.random((len(BLOCKS), 3)) < [0.8, 0.3, 0.3]
        kinds[:, 0] |= ~kinds.any(1)
        self.open = (kinds[:, CELLS.home] & ~((CELLS.home == 2) & (CELLS.age == 0)).to_numpy()).ravel()
        self.truth = rng.poisson(6, self.open.size) * self.open
        persons = pd.DataFrame({"GEOID": BLOCKS}).merge(CELLS.iloc[:, :4], how="cross").assign(COUNT=self.truth)
        units = pd.DataFrame([(BLOCKS[b], k) for b, k in zip(*np.nonzero(kinds))], columns=["GEOID", "KIND"])
        tribal = ["0010" if block in ("1112", "1212", "2121") else "9999" for block in [*BLOCKS, "3211"]]
        geography = pd.DataFrame({"GEOID": [*BLOCKS, "3211"], "AREA": [*AREAS, "empty"], "AIANHH": tribal})
        self.input = write_input(folder / "in", {"persons": persons, "units": units, "geography": geography}, "csv")
        (folder / "small.yaml").write_text(PRODUCT.replace("EXACT", exact))
        self.release = folder / "out"
        keys = {"product": folder / "small.yaml", "spine": spine, "spark_blocks_per_task": 3, "noise_test_seed": 1}
        assert das("measure", input=self.input, output=self.release, **keys) == 0
        self.spine = read(self.release, "public/spine.parquet").set_index("GEOID").loc[BLOCKS]
        cut = {"all": 0, "state": 1, "block": 4}.get(exact)
        self.exact_areas = [] if cut is None else sorted({block[:cut] for block in BLOCKS})
        self.mean, self.covariance = self.solve(read(self.release, "nmf"), self.exact_areas)

    def solve(self, rows, exact_areas, blocks=BLOCKS):
        used = self.open & np.repeat(np.isin(BLOCKS, blocks), len(CELLS))
        designs = [np.kron(self.spine[row.geolevel] == row.geocode, summing(row.query)) for row in rows.itertuples()]
        weights = np.repeat(rows.variance.to_numpy() ** -0.5, rows.value.map(len))
        A, y = np.vstack(designs)[:, used] * weights[:, None], np.concatenate(list(rows.value)) * weights
        E = np.array([np.repeat([b.startswith(area) for b in BLOCKS], len(CELLS)) for area in exact_areas], float)
        free = linalg.null_space(E[:, used]) if len(E) else np.eye(used.sum())
        start = np.linalg.pinv(E[:, used]) @ E @ self.truth if len(E) else np.zeros(used.sum())
        covariance, place = free @ np.linalg.inv(free.T @ A.T @ A @ free) @ free.T, np.eye(len(used))[:, used]
        return place @ (start + covariance @ A.T @ (y - A @ start)), place @ covariance @ place.T

    def ask(self, tmp_path, *keys):
        api.query(f"release={self.release}", f"output.path={tmp_path}/answer.csv", *keys)
        return pd.read_csv(tmp_path / "answer.csv", dtype={"area": str})

    def sums(self, areas, weights):
        return np.kron([[area == own for own in areas] for area in sorted({*areas, "empty"} - {""})], weights)


@pytest.fixture(scope="module", params=["state standard", "state optimized", "block optimized", "null standard"])
def census(request, tmp_path_factory):
    return Census(tmp_path_factory.mktemp("census"), *request.param.split())


@pytest.mark.parametrize("query", ["total", "race*age", "mixed*housed", "sex", "detailed"])
def test_areas_off_the_spine_equal_dense_gls(census, tmp_path, query):
    found = census.ask(tmp_path, f"query={query}", f"areas.path={census.input}/geography.csv", "areas.column=area")
    sums = census.sums(AREAS, summing(query))
    assert list(found.area.unique()) == ["'=east", "empty", "north", "south"]
    assert found.estimate.to_numpy() == pytest.approx(sums @ census.mean, abs=1e-5)
    assert found.std_error.to_numpy() ** 2 == pytest.approx(np.diag(sums @ census.covariance @ sums.T), abs=1e-4)
    assert (found.upper - found.lower).to_numpy() == pytest.approx(3.2897 * found.std_error, rel=1e-4)


@pytest.mark.parametrize(("level", "cut"), [("state", 1), ("tract", 2), ("block", 4)])
def test_geolevels_equal_dense_gls_and_invariants_are_exact(census, tmp_path, level, cut):
    found = census.ask(tmp_path, f"geolevel={level}").set_index("area")
    sums = np.kron([[block.startswith(area) for block in BLOCKS] for area in found.index], summing("total"))
    assert found.estimate.to_numpy() == pytest.approx(sums @ census.mean, abs=1e-5)
    assert found.std_error.to_numpy() ** 2 == pytest.approx(np.diag(sums @ census.covariance @ sums.T), abs=1e-4)
    if census.exact_areas and cut <= len(census.exact_areas[0]):
        assert (found.std_error == 0).all()
        assert (found.estimate == sums @ census.truth).all()


def test_differences_and_shares_use_the_covariance_of_their_sums(census, tmp_path):
    keys = "cells.sum=age=1; race=*Green*", "cells.minus=race=Red;home=0|1", "areas.column=AREA"
    top = census.sums(AREAS, 1.0 * ((CELLS.age == 1) & (CELLS.race > 0)) - ((CELLS.race == 0) & (CELLS.home < 2)))
    found = census.ask(tmp_path / "difference", *keys)
    assert found.estimate.to_numpy() == pytest.approx(top @ census.mean, abs=1e-5)
    assert found.std_error.to_numpy() ** 2 == pytest.approx(np.diag(top @ census.covariance @ top.T), abs=1e-4)
    found = census.ask(tmp_path / "share", *keys, "cells.over=sex=1")
    assert found.estimate.isna().tolist() == [False, True, False, False]
    top, bottom = top[[0, 2, 3]], census.sums(AREAS, CELLS.sex)[[0, 2, 3]]
    share = top @ census.mean / (bottom @ census.mean)
    slope = (top - share[:, None] * bottom) / (bottom @ census.mean)[:, None]
    assert found.dropna().estimate.to_numpy() == pytest.approx(share, abs=1e-5)
    assert found.dropna().std_error.to_numpy() == pytest.approx(
        np.diag(slope @ census.covariance @ slope.T) ** 0.5, abs=1e-5
    )


@pytest.mark.parametrize("query", ["total", "mixed*housed"])
def test_many_plans_in_one_call_each_equal_dense_gls(census, tmp_path, query):
    drawn = np.random.default_rng(2).choice(["a", "b", "c", ""], (30, len(BLOCKS)))
    plans = {f"plan{number}": [*areas, "empty"] for number, areas in enumerate(drawn)}
    pd.DataFrame({"GEOID": [*BLOCKS, "3211"], **plans}).to_csv(tmp_path / "plans.csv", index=False)
    found = census.ask(tmp_path, f"query={query}", f"areas.path={tmp_path}/plans.csv")
    sums = np.vstack([census.sums(areas, summing(query)) for areas in drawn])
    assert list(found.plan.unique()) == list(plans)
    assert found.estimate.to_numpy() == pytest.approx(sums @ census.mean, abs=1e-5)
    assert found.std_error.to_numpy() ** 2 == pytest.approx(np.diag(sums @ census.covariance @ sums.T), abs=1e-4)


def test_a_familys_objective_is_each_childs_subtree_gls(census):
    release = open_sealed(str(census.release))
    shard, basis, rows = release.shards()[-1][0], basis_of(release.product), read(census.release, "nmf")
    pack = release.pack(shard)
    estimates = pack_estimates(basis, pack, pack_measurements(release, shard, pack))[0]
    blocks = census.spine[census.spine.tract == shard.geounits.geocodes[0]]
    rows = rows[rows.geocode.isin(blocks[["tract", "group", "block"]].to_numpy().ravel())]
    mean, covariance = census.solve(rows, [a for a in census.exact_areas if a in blocks.index], blocks.index)
    sums = np.kron(np.isin(BLOCKS, blocks.index), np.eye(len(CELLS)))
    present = np.flatnonzero(sums @ census.open)
    o = subtree_evidence(basis, 2, estimates)(slice(0, 1), present, None).objective
    A, M = np.zeros((len(o.row_starts) - 1, len(present))), np.zeros((len(o.row_starts) - 1,) * 2)
    A[o.marginals, np.repeat(np.arange(len(present)), np.diff(o.cell_starts))] = 1
    M[np.repeat(np.arange(len(M)), np.diff(o.row_starts)), o.columns] = o.coefficients[o.entries, 0]
    H, sums = A.T @ M @ A, sums[present]
    level = np.eye(len(H)) - 1 / len(H)  # the total is fixed in the solve, so H matters only across cells
    assert np.linalg.solve(H, o.b[:, 0]) == pytest.approx(sums @ mean, abs=1e-6)
    assert level @ H @ level == pytest.approx(
        level @ np.linalg.pinv(sums @ covariance @ sums.T, 1e-9) @ level, abs=1e-6
    )


@pytest.mark.parametrize("estimator", ["gls", "bayes"])
def test_every_estimator_makes_a_release_of_it(census, tmp_path, estimator):
    assert das("estimate", release=census.release, output=tmp_path / "out", estimator=estimator) == 0
    assert das("verify", release=tmp_path / "out") == 0


def test_query_needs_no_java_and_says_what_it_is_for(release, tmp_path):
    keys = f"release={release}", "areas.column=SLDL", "areas.within=state", "query=hispanic", "output.path=a.csv"
    done = das_process("query", *keys, cwd=tmp_path, env={"PATH": ""})
    assert "not the official counts" in done.stdout, done.stderr
    found = pd.read_csv(tmp_path / "a.csv")
    assert list(found.columns[:6]) == ["area", "hispanic", "estimate", "std_error", "lower", "upper"]
    assert list(found.area[:3] + " " + found.hispanic[:3]) == [
        "01-001 Not Hispanic",
        "01-001 Hispanic",
        "02-001 Not Hispanic",
    ]
    assert found.use[0].endswith("NOT PRIVATE")


@pytest.mark.parametrize(
    ("keys", "areas", "message"),
    [
        ("geolevel=trakt", "", "Did you mean tract?"),
        ("geolevel=tract query=hispanic*sex", "", "no attribute or recode 'sex'"),
        ("geolevel=tract cells.sum=cenrace=Martian", "", "no code or label"),
        ("query=total", "", "Name the areas"),
        ("areas.column=SLDX", "", "no column SLDX"),
        ("areas.column=D", "GEOID,D\n990010001001000,1\n", "lists no block of this release"),
        ("areas.column=D", "GEOID20,D\n010010001001000,1\n10010001001000,2\n", "assigned to two areas"),
        ("areas.column=D", "GEOID,D\n1.001E+13,1\n", "scientific notation"),
    ],
)
def test_a_bad_question_is_refused(release, tmp_path, capsys, keys, areas, message):
    (tmp_path / "areas.csv").write_text(areas)
    path = [f"areas.path={tmp_path}/areas.csv"] if areas else []
    assert das("query", *keys.split(), *path, release=release, output=tmp_path / "a.csv") == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "a.csv").exists()
