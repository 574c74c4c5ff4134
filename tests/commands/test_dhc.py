"""The detailed products, on top of the redistricting releases."""

import re
import shutil
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from bureau_rules import AGES
from by_labels import differences
from forging import NMF, forge, with_column
from helpers import PERSON, PLACE, UNIT, das, geoid, in_order, read, write_input
from products import product_named

from das import api, open_release

GIVEN = {
    "pl94_persons": "",
    "pl94_units": "pl94_persons",
    "dhc_persons": "pl94_persons",
    "dhc_households": "pl94_units",
}
DETAILS = {
    "persons": [*PERSON, "RTYPE", "GQTYPE", "RELSHIP", "QSEX", "QAGE", "LIVE_ALONE"],
    "units": [*UNIT, "GQTYPE", "TEN", "VACS", "HHSIZE", "HHT", "THHLDRAGE", "THHSPAN", "THHRACE", "HHSEX"],
}


def all_four(source, folder, *keys):
    for product, given in GIVEN.items():
        earlier = [f"given.release={folder / given}"] * bool(given)
        api.run(f"input.path={source}", f"output.path={folder / product}", f"product={product}", *earlier, *keys)
    return folder


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    folder = tmp_path_factory.mktemp("state") / "in"
    api.synth(f"output.path={folder}", "scale=0.00004", "states=1")
    return folder


@pytest.fixture(scope="module")
def four(state):
    account = f"ledger.path={state.parent}/ledger", "dataset.id=state"
    api.ledger(*account, "ledger.cap_rho=16")
    return all_four(state, state.parent, *account, "spark.blocks_per_task=100")


def test_the_records_collapse_to_the_redistricting_release_and_keep_every_rule(state, four):
    persons, units = read(four, "dhc_persons/microdata"), read(state, "units.parquet")
    age, kind = persons.QAGE.astype(int), persons.GQTYPE.astype(int)
    collapsed = persons.assign(GQTYPE_PL=np.minimum(kind // 100, 7), VOTING_AGE=1 + (age >= 18))
    assert in_order(collapsed, PERSON).equals(in_order(read(four, "pl94_persons/microdata"), PERSON))
    limits = np.array([AGES.get(code, (0, 115)) for code in kind.where(kind > 0, persons.RELSHIP.astype(int))])
    assert ((limits[:, 0] <= age) & (age <= limits[:, 1])).all()
    residents, facilities = (rows[rows.GQTYPE != "000"].groupby([*PLACE, "GQTYPE"]).size() for rows in (persons, units))
    assert residents.index.equals(facilities.index) and (residents >= facilities).all()
    manifest = api.verify(f"release={four}/dhc_persons")
    assert manifest["repaired_records"] > 0 == manifest["blocks_outside_bounds"]
    assert "Local jail" in (four / "dhc_persons/certificate.html").read_text()
    assert not in_order(persons, DETAILS["persons"]).equals(
        in_order(read(state, "persons.parquet"), DETAILS["persons"])
    )


def test_the_preset_has_exactly_the_bureaus_age_rules():
    product = product_named("dhc_persons")
    possible = product.possible_cells().reshape(product.schema.shape)
    assert possible.size == 1_227_744 and (~possible.all(axis=(1, 2, 3, 4))).sum() == 32
    for level, ((relship, kind, _), *_) in enumerate(product.schema.attributes[0].codes):
        least, most = AGES.get(int(kind) or int(relship), (0, 115))
        assert np.flatnonzero(possible[level, 0, :, 0, 0]).tolist() == list(range(least, most + 1))


def test_households_agree_with_the_units_release_and_one_ledger_adds_up_all_four(four):
    homes = read(four, "dhc_households/microdata")
    assert in_order(homes, UNIT).equals(in_order(read(four, "pl94_units/microdata"), UNIT))
    assert ((homes.HHSIZE == "1") == homes.HHT.isin(["4", "6"])).all() and (
        (homes.TEN != "0") == (homes.HH_STATUS == "1")
    ).all()
    no_household = homes[homes.HH_STATUS != "1"]
    assert set(no_household.RTYPE) == {"2", "4"} and set(no_household.THHRACE) == {"00"}
    spent = api.ledger(f"ledger.path={four}/ledger", "dataset.id=state")["spent_rho"]
    assert float(Fraction(spent)) == pytest.approx(15.2939, abs=5e-5)


def test_without_noise_the_output_is_the_input(state, tmp_path):
    all_four(state, tmp_path, "budget.rho=1e7")
    for product, table in (("dhc_persons", "persons"), ("dhc_households", "units")):
        found, truth = read(tmp_path, f"{product}/microdata"), read(state, f"{table}.parquet")
        assert in_order(found, DETAILS[table]).equals(in_order(truth, DETAILS[table]))


def test_measured_answers_follow_from_the_given_release_and_count_every_true_record(state, four, tmp_path):
    keys = "product=dhc_persons", f"given.release={four}/pl94_persons", "budget.rho=1e7"
    tables = {name: read(state, f"{name}.parquet") for name in ("persons", "units", "geography")}
    # Other persons, of a race that the given release hardly has.
    other = write_input(tmp_path / "in", tables | {"persons": tables["persons"].assign(CENRACE="63")})
    assert das("measure", *keys, input=other, output=tmp_path / "nmf") == 0
    rows, usual = (
        read(folder, "nmf/geolevel=block").set_index(["query", "geocode"]).sort_index()
        for folder in (tmp_path / "nmf", four / "dhc_persons")
    )
    assert rows.answer.map(bytes).equals(usual.answer.map(bytes))
    given, truth = read(four, "pl94_persons/microdata"), tables["persons"]
    block = geoid(given).value_counts().index[0]
    here, detailed = given[geoid(given) == block], rows.loc["detailed", block]
    _, _, age, hispanic, race = np.unravel_index(detailed.answer, (42, 2, 116, 2, 63))
    assert set(zip(1 + (age >= 18), 1 + hispanic, 1 + race)) == set(map(tuple, here[PERSON[5:]].astype(int).to_numpy()))
    assert not detailed.value[race < 62].any()
    assert rows.loc["age_18_64_116*sex", block].value.sum() == (geoid(truth) == block).sum()


def test_verify_finds_answers_that_the_given_release_does_not_call_for(four, tmp_path, capsys):
    copy = shutil.copytree(four / "dhc_households", tmp_path / "copy")
    forge(
        copy,
        NMF,
        lambda t: with_column(t, "answer", pa.array([a[::-1] for a in t["answer"].to_pylist()], t["answer"].type)),
    )
    assert das("verify", release=copy) == 1
    assert "other answers" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ([], "Add given.release"),
        (["given.release={four}/pl94_units"], "Give one of pl94_persons"),
    ],
)
def test_what_cannot_be_served_is_refused_before_any_noise(state, four, tmp_path, capsys, keys, message):
    assert (
        das("run", *(key.format(four=four) for key in keys), product="dhc_persons", input=state, output=tmp_path / "o")
        == 2
    )
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


@pytest.mark.parametrize(("written", "again"), [("mdf_text", "mdf"), ("ppmf", "ppmf")])
def test_both_products_are_exported_and_read_back(four, tmp_path, written, again):
    assert (
        das("export", release=f"[{four}/dhc_persons,{four}/dhc_households]", format=written, output=tmp_path / "f") == 0
    )
    assert das("import", source_format=again, source_path=tmp_path / "f", output=tmp_path / "in") == 0
    for product, table in (("dhc_persons", "persons"), ("dhc_households", "units")):
        ours = in_order(read(four, f"{product}/microdata"), DETAILS[table])
        assert in_order(read(tmp_path, f"in/{table}.parquet"), DETAILS[table]).equals(ours)


def test_both_products_are_tabulated_and_evaluated(state, four, tmp_path):
    both, persons = f"release=[{four}/dhc_persons,{four}/dhc_households]", read(four, "dhc_persons/microdata")
    written = api.tabulate(both, "geolevel=state", f"output.path={tmp_path}/t")
    assert {"state/P1", "state/H1", "state/dhc_households.tenure", "state/dhc_households.size"} <= set(written)
    ages = pd.read_csv(tmp_path / "t/state/dhc_persons.sex_by_age_groups.csv", index_col=["sex", "age_groups"])["count"]
    assert ages["Female", "5 to 9"] == ((persons.QSEX == "2") & persons.QAGE.astype(int).between(5, 9)).sum()
    found = api.evaluate(both, f"input.path={state}", f"output.path={tmp_path}/r")["products"]
    assert (
        np.sum(found["dhc_persons"]["pyramids"][0]["true"])
        == read(state, "persons.parquet").TABBLKCOU.value_counts().max()
    )
    assert das("query", release=four / "dhc_persons", geolevel="state", output=tmp_path / "q.csv") == 0
    (total,) = pd.read_csv(tmp_path / "q.csv").itertuples()
    assert abs(total.estimate - len(read(state, "persons.parquet"))) < 6 * total.std_error < 20


def test_the_bureaus_tables_are_what_their_labels_say_of_the_microdata(four, tmp_path):
    """Every layout, and every group that a table is iterated by, at least once."""
    paths = [four / "dhc_persons", four / "dhc_households"]
    layouts = [name for path in paths for name in open_release(path).tables if re.fullmatch(r"[^_]*\d", name)]
    names = [*layouts[5:], "P12*", "H4*", "P13H", "PCT17A", "PCT18A"]  # without the redistricting tables
    query = ",".join(name for name in names if name != "H1")
    api.tabulate(f"release=[{paths[0]},{paths[1]}]", f"query={query}", "geolevel=county", f"output.path={tmp_path}/t")
    assert len(list(tmp_path.glob("t/county/*.csv"))) == 110
    assert differences(tmp_path / "t", *(read(path, "microdata") for path in paths)) == []


def test_the_2010_demonstration_preset_runs(state, tmp_path):
    tables = {name: read(state, f"{name}.parquet") for name in ("persons", "units")}
    blocks = sorted(set(geoid(tables["persons"])))[:3]
    tables = {name: rows[geoid(rows).isin(blocks)] for name, rows in tables.items()}
    source = write_input(tmp_path / "in", tables | {"geography": pd.DataFrame({"GEOID": blocks})})
    manifest = api.run("product=demo2010_persons", f"input.path={source}", f"output.path={tmp_path}/out")
    assert (manifest["epsilon"], manifest["estimator"], len(manifest["geolevels"])) == (4, "topdown", 7)
    assert len(read(tmp_path, "out/microdata")) == len(tables["persons"])


@pytest.mark.long
def test_households_get_bayes_and_margins_that_take_in_both_earlier_releases(four, tmp_path):
    earlier = replicates = None
    assert das("estimate", release=four / "dhc_households", output=tmp_path / "bayes", estimator="bayes") == 0
    for path in (four / "pl94_persons", four / "pl94_units", tmp_path / "bayes"):
        release = open_release(path)
        replicates = release.replicate(tmp_path / f"{path.name}.r", given=earlier, given_replicates=replicates)
        earlier = release
    found = release.table("h1", geolevel="tract", replicates=replicates)
    units = open_release(four / "pl94_units").table("h1", geolevel="tract", replicates=tmp_path / "pl94_units.r")
    assert found.equals(units) and not found.attrs["notes"] and (found.lower < found.upper).any()
