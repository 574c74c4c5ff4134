"""The tuned redistricting preset, and the keys of a budget that it needs."""

import json
import shutil
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import yaml
from forging import forge, with_column
from helpers import das, geoid, read, values, village, write_input
from tiny import PRODUCT, write_product

from das import api
from das.store.products import product_document

TUNED = "pl94_persons_tuned"
LEVELS = ["us", "state", "county", "tract", "block_group", "block"]
SHAPE = {"hhgq": 8, "votingage": 2, "hispanic": 2, "cenrace": 63}


@pytest.fixture(scope="module")
def tuned(nation, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned") / "persons"
    api.run(f"product={TUNED}", f"input.path={nation}", f"output.path={folder}", "noise.test_seed=1")
    return folder


def costs(budget, shares):
    """A section's rho by query and level, from the YAML alone."""
    levels = [Fraction(budget["rho"]) * Fraction(share) for share in shares["geolevels"].values()]
    return {query: np.array([Fraction(share) for share in row]) * levels for query, row in shares["queries"].items()}


def splits(query, attribute):
    return query == "detailed" or attribute in query.replace("hhinstlevels", "hhgq").split("*")


def nmf(release):
    files = sorted(release.glob("nmf/*/*.parquet"))
    return pd.concat([pd.read_parquet(file).assign(level=file.parent.name.partition("=")[2]) for file in files])


def spent_on_paths(release):
    rows = nmf(release)
    spent = rows.assign(cost=[1 / Fraction(scale) for scale in rows.scale]).groupby(["level", "geocode"]).cost.sum()
    spine = read(release, "public/spine.parquet")
    return {sum(spent.get((level, path[level]), 0) for level in LEVELS) for path in spine.to_dict("records")}


def test_it_spends_half_and_no_more_at_or_below_any_level_or_on_any_attribute():
    ours, theirs = product_document(TUNED)["budget"], product_document("pl94_persons")["budget"]
    assert Fraction(ours["rho"]) <= Fraction(theirs["rho"]) / 2
    bureau = costs(theirs, theirs)
    for shares in (ours, ours["tribal"]):
        own = costs(ours, shares)
        assert all(
            set(query.split("*")) <= set(SHAPE) or query in ("total", "hhinstlevels", "detailed") for query in own
        )
        for level in range(len(LEVELS)):
            assert sum(own.values())[level:].sum() <= sum(bureau.values())[level:].sum()
        for attribute in SHAPE:
            mine, most = (
                sum(row.sum() for query, row in each.items() if splits(query, attribute)) for each in (own, bureau)
            )
            assert mine <= most


def test_every_path_spends_rho_and_tribal_parts_measure_their_totals_better(tuned):
    budget = product_document(TUNED)["budget"]
    assert spent_on_paths(tuned) == {Fraction(budget["rho"])}
    totals = nmf(tuned).query("level == 'state' and query == 'total'")
    tribal = totals[totals.geocode.str.endswith("-AIAN")]
    assert len(tribal) and max(map(Fraction, tribal.scale)) <= 1 / costs(budget, budget["tribal"])["total"][1]
    assert costs(budget, budget["tribal"])["total"][1] > costs(budget, budget)["total"][1]


@pytest.mark.parametrize("tribal_blocks", [[0], [0, 1, 2, 3], [0, 1, 2, 3, 4, 5]])
def test_paths_spend_rho_when_a_root_or_a_state_is_all_tribal(tmp_path, tribal_blocks):
    tables = village()
    geography = tables["geography"]
    geography["AIANHH"] = np.where(np.isin(range(len(geography)), tribal_blocks), "0010", "9999")
    if len(tribal_blocks) > 4:  # one state alone, so that the root spends its share
        tables = {
            name: rows[(rows.GEOID if "GEOID" in rows else geoid(rows)).str[:2] == "44"]
            for name, rows in tables.items()
        }
    assert das("run", product=TUNED, input=write_input(tmp_path / "in", tables), output=tmp_path / "out") == 0
    assert spent_on_paths(tmp_path / "out") == {Fraction(product_document(TUNED)["budget"]["rho"])}


def test_the_answers_that_are_measured_follow_from_the_units_alone(nation, tuned):
    units = read(nation, "units.parquet")
    spine = read(tuned, "public/spine.parquet").set_index("GEOID").loc[geoid(units)]
    hhgq, age, _, _ = np.unravel_index(np.arange(2016), tuple(SHAPE.values()))
    is_possible = ~((hhgq == 3) & (age == 0))
    for level, rows in nmf(tuned).query("query == 'detailed'").groupby("level"):
        types = units.GQTYPE_PL.astype(int).groupby(spine[level].to_numpy()).unique()
        for geocode, answers in zip(rows.geocode, rows.answer):
            assert np.array_equal(answers, np.flatnonzero(is_possible & np.isin(hhgq, types[geocode])))


def test_skipping_impossible_answers_changes_no_estimate(nation, tuned, tmp_path):
    document = product_document(TUNED)
    document["budget"]["answers"] = "all"
    (tmp_path / "all.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
    assert das("run", product=tmp_path / "all.yaml", input=nation, output=tmp_path / "all", noise_test_seed=1) == 0
    assert values(tmp_path / "all", "mdf") == values(tuned, "mdf")
    for release in (tuned, tmp_path / "all"):
        api.query(
            f"release={release}", "geolevel=tract", "query=hhgq*votingage", f"output.path={tmp_path}/{release.name}.csv"
        )
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "persons.csv"), pd.read_csv(tmp_path / "all.csv"))


@pytest.mark.parametrize("level", ["county", "block"])
def test_verify_finds_a_row_that_lacks_a_possible_answer(tuned, tmp_path, level, capsys):
    release = shutil.copytree(tuned, tmp_path / "copy")

    def without_an_answer(table):
        row = table["query"].to_pylist().index("detailed")
        for name in ("value", "answer"):
            lists = table[name].to_pylist()
            lists[row] = lists[row][1:]
            table = with_column(table, name, pa.array(lists, table[name].type))
        return table

    forge(release, f"nmf/geolevel={level}/part-00000.parquet", without_an_answer)
    assert das("verify", release=release) != 0
    assert "has other answers to detailed than the plan calls for" in capsys.readouterr().err


def test_it_has_its_own_default_spine_and_the_user_may_choose_another(tuned):
    manifest = json.loads((tuned / "manifest.json").read_text())
    assert (manifest["product"], manifest["estimator"]) == (TUNED, "gls")
    digests = [
        api.budget(f"product={TUNED}", *keys)["plan_sha256"] for keys in ([], ["spine=optimized"], ["spine=standard"])
    ]
    assert digests[0] == digests[1] != digests[2]
    assert json.loads((tuned / "public/plan.json").read_text())["spine"]["name"] == "optimized"


def test_the_statement_and_the_certificate_have_the_tribal_shares(tuned, capsys):
    shares = product_document(TUNED)["budget"]["tribal"]["geolevels"]
    stated = api.budget(f"product={TUNED}")["tribal_geolevels"]
    assert {level: row["share"] for level, row in stated.items()} == {
        level: str(Fraction(share)) for level, share in shares.items()
    }
    scale = stated["state"]["queries"]["total"]["scale"]
    assert scale in capsys.readouterr().out and scale in (tuned / "certificate.html").read_text()


def test_it_serves_wherever_its_namesake_does(tmp_path, capsys):
    source = write_input(tmp_path / "in", village())
    keys = {"input": source, "ledger_path": tmp_path / "ledger", "dataset_id": "census"}
    assert das("ledger", ledger_path=tmp_path / "ledger", dataset_id="census", ledger_cap_rho=100) == 0
    assert das("run", product=TUNED, output=tmp_path / "persons", **keys) == 0
    assert das("run", product="pl94_persons", output=tmp_path / "again", **keys) != 0
    assert "has already charged pl94_persons" in capsys.readouterr().err
    assert das("run", product="pl94_units", given_release=tmp_path / "persons", output=tmp_path / "units", **keys) == 0
    for layout in ("pl94", "ppmf"):
        assert (
            das("export", release=f"[{tmp_path}/persons,{tmp_path}/units]", format=layout, output=tmp_path / layout)
            == 0
        )


def test_its_measurements_go_through_the_bureaus_layout(tuned, tmp_path):
    assert das("export", release=tuned, format="bureau_nmf", output=tmp_path / "bureau") == 0
    run = tmp_path / "bureau/US_Person_PL_PROD"
    assert das("import", source_format="bureau_nmf", source_path=run, output=tmp_path / "nmf") == 0
    assert das("estimate", release=tmp_path / "nmf") == 0  # which tests the size of the noise too
    for name, release in (("ours", tuned), ("theirs", tmp_path / "nmf")):
        api.query(f"release={release}", "geolevel=county", "query=hhgq*hispanic", f"output.path={tmp_path}/{name}.csv")
    ours, theirs = (pd.read_csv(tmp_path / f"{name}.csv")[["estimate", "std_error"]] for name in ("ours", "theirs"))
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-4)


def test_a_renamed_product_stands_for_itself(tmp_path):
    (tmp_path / "same.yaml").write_text(f"extends: {TUNED}\ntitle: Ours\n")
    (tmp_path / "other.yaml").write_text(f"extends: {TUNED}\nname: ours\n")
    assert product_document(f"{tmp_path}/same.yaml")["stands_for"] == "pl94_persons"
    assert "stands_for" not in product_document(f"{tmp_path}/other.yaml")


def test_a_parent_may_spend_an_only_childs_share_on_the_childs_own_queries(tiny):
    queries = {"total": ["0", "1/2", "0"], "detailed": ["1", "1/2", "1"]}
    write_product(tiny.product, budget=PRODUCT["budget"] | {"queries": queries, "only_children": "own_queries"})
    assert tiny.das("measure") == 0
    west = nmf(tiny.out).query("geocode == 'west'")  # which has one town
    assert dict(zip(west["query"], west.scale)) == {"total": "8", "detailed": "8/5"}


@pytest.mark.parametrize(
    ("tribal", "message"),
    [
        ({"geolevels": {"nation": "1/2", "region": "1/4", "town": "1/4"}}, "Give it the same shares in budget.tribal"),
        (
            {"geolevels": {"nation": "1/4", "region": "1/2", "town": "1/2"}},
            "budget.tribal.geolevels: the shares sum to 5/4",
        ),
        ({"queries": {"total": "1/4", "age": "1/4", "detailed": "1/2"}}, "budget.tribal.queries"),
        ({}, "only a spine of four or more geolevels has tribal paths"),
    ],
)
def test_tribal_shares_that_could_overspend_are_refused(tiny, capsys, tribal, message):
    usual = {key: PRODUCT["budget"][key] for key in ("geolevels", "queries")}
    write_product(tiny.product, budget=PRODUCT["budget"] | {"tribal": usual | tribal})
    assert tiny.das("run") == 2
    assert message in capsys.readouterr().err and tiny.is_untouched()


def test_a_product_cannot_stand_for_a_preset_of_other_records(tiny, capsys):
    write_product(tiny.product, stands_for="pl94_persons")
    assert tiny.das("run") == 2
    assert "pl94_persons has other records" in capsys.readouterr().err and tiny.is_untouched()
