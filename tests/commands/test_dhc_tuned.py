"""The tuned detailed presets, made by a schedule and checked with pandas alone."""

import json
import re
import shutil
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import yaml
from bureau_rules import AGES
from helpers import PERSON, PLACE, UNIT, das, in_order, read, values, write_input
from schedules import example_schedule, fire
from tiny import PRODUCT, write_product

from das import api, open_release
from das.store.products import product_document

NAMESAKES = ("dhc_persons", "dhc_households")
LEVELS = ["us", "state", "county", "tract", "block_group", "block"]


def test_the_persons_collapse_to_the_given_release_in_every_block_and_keep_every_rule(nation, chain):
    persons, units = read(chain, "dhc_persons_tuned/microdata"), read(nation, "units.parquet")
    age, kind, role = (persons[name].astype(int) for name in ("QAGE", "GQTYPE", "RELSHIP"))
    collapsed = persons.assign(GQTYPE_PL=np.minimum(kind // 100, 7), VOTING_AGE=1 + (age >= 18))
    assert in_order(collapsed, PERSON).equals(in_order(read(chain, "pl94_persons_tuned/microdata"), PERSON))
    limits = np.array([AGES.get(code, (0, 115)) for code in kind.where(kind > 0, role)])
    assert ((limits[:, 0] <= age) & (age <= limits[:, 1])).all()
    assert ((role >= 37) == (kind > 0)).all() and (role[persons.LIVE_ALONE == "1"] == 20).all()
    residents, facilities = (
        rows[rows.GQTYPE != "000"].astype(str).value_counts([*PLACE, "GQTYPE"]).sort_index()
        for rows in (persons, units)
    )
    assert len(facilities) > 5 and residents.index.equals(facilities.index) and (residents >= facilities).all()


def test_the_households_collapse_to_the_given_release_in_every_block_and_keep_every_rule(chain):
    units = read(chain, "dhc_households_tuned/microdata")
    codes = units.drop(columns=PLACE).astype(int)
    status = np.select([codes.TEN > 0, codes.VACS > 0], [1, 2], default=0)
    assert in_order(units.assign(HH_STATUS=status), UNIT).equals(in_order(read(chain, "pl94_units/microdata"), UNIT))
    details = codes[["HHSIZE", "HHT", "HHSEX", "THHLDRAGE", "THHSPAN", "THHRACE"]]
    assert (details[status == 1] > 0).all(axis=None) and (details[status != 1] == 0).all(axis=None)
    assert (codes.VACS[status == 1] == 0).all() and ((codes.HHSIZE == 1) == codes.HHT.isin([4, 6])).all()
    assert (codes.HHSEX[codes.HHT.isin([2, 4, 5])] == 1).all() and (codes.HHSEX[codes.HHT.isin([3, 6, 7])] == 2).all()


def test_the_tables_are_near_the_truth_and_the_records_are_not_it(nation, chain):
    """A tract's answer has a standard deviation of about 2, and the bounds are over twice the usual errors."""
    truth, found = (
        rows.astype(str) for rows in (read(nation, "persons.parquet"), read(chain, "dhc_persons_tuned/microdata"))
    )

    def mean_error(area, columns):
        return truth.value_counts(area + columns).sub(found.value_counts(area + columns), fill_value=0).abs().mean()

    assert mean_error(PLACE[:3], ["RELSHIP"]) < 3 and mean_error(PLACE[:3], ["QSEX", "QAGE"]) < 3
    assert mean_error(PLACE, ["RELSHIP", "QSEX", "QAGE"]) > 0.5


def test_one_ledger_holds_all_four_and_every_path_spends_just_what_was_charged(chain):
    account = f"ledger.path={chain.parents[2]}/ledger", "dataset.id=census"
    assert float(Fraction(api.ledger(*account)["spent_rho"])) == pytest.approx(7.683, abs=5e-4)
    for name in NAMESAKES:
        release = chain / f"{name}_tuned"
        spent = {}
        for file in release.glob("nmf/*/*.parquet"):
            for row in pd.read_parquet(file, columns=["geocode", "scale"]).itertuples():
                geounit = file.parent.name.partition("=")[2], row.geocode
                spent[geounit] = spent.get(geounit, 0) + 1 / Fraction(row.scale)
        spine = read(release, "public/spine.parquet").to_dict("records")
        paths = {sum(spent.get((level, path[level]), 0) for level in LEVELS) for path in spine}
        assert paths == {Fraction(product_document(f"{name}_tuned")["budget"]["rho"])}


@pytest.mark.parametrize("name", NAMESAKES)
def test_they_have_their_namesakes_records_and_rules_at_half_the_rho_and_no_more_at_or_below_any_level(name):
    ours, theirs = product_document(f"{name}_tuned"), product_document(name)
    for section in theirs.keys() - {"name", "title", "budget", "tables", "recodes"}:
        assert ours[section] == theirs[section]
    assert theirs["recodes"].items() <= ours["recodes"].items()
    own, bureau = (
        np.cumsum([Fraction(budget["rho"]) * Fraction(budget["geolevels"][level]) for level in LEVELS[::-1]])
        for budget in (ours["budget"], theirs["budget"])
    )
    assert own[-1] <= bureau[-1] / 2 and (own <= bureau).all()


def test_which_answers_are_measured_owes_nothing_to_the_records(nation, chain, tmp_path):
    tables = {name: read(nation, f"{name}.parquet") for name in ("persons", "units", "geography")}
    other = write_input(tmp_path / "in", tables | {"persons": tables["persons"].assign(CENRACE="63", QSEX="1")})
    keys = {"product": "dhc_persons_tuned", "given_release": chain / "pl94_persons_tuned"}
    assert das("measure", input=other, output=tmp_path / "other", **keys) == 0
    ours, theirs = (
        [row[:4] + row[5:] for row in values(release, "nmf")]
        for release in (tmp_path / "other", chain / keys["product"])
    )
    assert sorted(ours) == sorted(theirs)


def test_a_task_above_the_packs_takes_fewer_families_where_their_histograms_are_large(chain):
    def aim(product):
        return json.loads((chain / product / "public/layout.json").read_text())["children_per_shard"]

    assert 5 * aim("dhc_persons_tuned") < aim("pl94_persons_tuned")


def test_check_foresees_the_size_of_the_release_from_public_facts(nation, chain, tmp_path, capsys):
    keys = {"product": "dhc_persons_tuned", "given_release": chain / "pl94_persons_tuned"}
    assert das("check", input=nation, output=tmp_path / "out", **keys) == 0
    said = capsys.readouterr().out
    foreseen = float(re.search(r"release would be about ([\d.]+) MB", said)[1])
    found = sum(file.stat().st_size for file in (chain / "dhc_persons_tuned").rglob("*") if file.is_file()) / 1e6
    assert found / 2 < foreseen < 2 * found and "seconds on one worker" in said and "WARNING" not in said


def test_check_warns_of_a_disk_that_may_be_too_small(tiny, monkeypatch, capsys):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(1000, 900, 100))
    assert tiny.das("check") == 0 and "WARNING: that disk has only" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("given", "message"), [(None, "must agree with one of pl94_units"), ("dhc_persons_tuned", "Give one of pl94_units")]
)
def test_a_last_run_with_the_wrong_given_is_refused_before_the_first(tmp_path, capsys, given, message):
    schedule = example_schedule(tmp_path)
    schedule["runs"][-1]["given"] = given
    assert fire(tmp_path, schedule) == 2 and message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("given", "detailed", "message"),
    [(None, ["1/2", 0, 0], "apart at the level region"), (["sex"], [0, "1/2", "1/2"], "apart at the level nation")],
)
def test_only_a_product_with_given_counts_may_leave_out_the_cells_and_only_below_the_root(
    tiny, capsys, given, detailed, message
):
    queries = {"age": [str(1 - Fraction(share)) for share in detailed], "detailed": detailed}
    sections = {"exact_totals": None, "given": given and {"product": "first", "agrees_on": given}}
    write_product(tiny.product, budget=PRODUCT["budget"] | {"queries": queries}, **sections)
    assert das("budget", product=tiny.product) == 2 and message in capsys.readouterr().err


def test_a_general_solver_is_refused_before_any_noise(nation, chain, tmp_path, capsys):
    keys = {"product": "dhc_households_tuned", "given_release": chain / "pl94_units", "solver": "gurobi"}
    assert das("run", input=nation, output=tmp_path / "out", **keys) == 2
    assert "need no general solver" in capsys.readouterr().err and not (tmp_path / "out/nmf").exists()


def test_a_further_recode_may_not_replace_one(tmp_path, capsys):
    more = {"owned": {"of": "tenure", "groups": {"All": "0..10"}}}
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump({"extends": "dhc_households", "more_recodes": more}))
    assert das("budget", product=tmp_path / "mine.yaml") == 2 and "already has this recode" in capsys.readouterr().err


@pytest.mark.parametrize("estimator", ["topdown", "gls"])
def test_the_other_estimators_serve_them_too(chain, tmp_path, estimator):
    assert das("estimate", release=chain / "dhc_households_tuned", output=tmp_path / "out", estimator=estimator) == 0
    assert values(tmp_path / "out", "mdf") != values(chain / "dhc_households_tuned", "mdf")


@pytest.mark.long
def test_margins_hold_the_truth(nation, chain, tmp_path):
    """Of some 400 intervals at 90%, under 78% would hold the truth far less than once in a million runs."""
    given, release = (open_release(chain / name) for name in ("pl94_persons_tuned", "dhc_persons_tuned"))
    replicates = release.replicate(tmp_path / "r", given=given, given_replicates=given.replicate(tmp_path / "given"))
    found = release.table("sex*age_groups", geolevel="tract", replicates=replicates)
    persons = read(nation, "persons.parquet").astype(str)
    starts = product_document("dhc_persons")["recodes"]["age_groups"]["starts"]
    bands = np.searchsorted(np.array(starts, int), persons.QAGE.astype(int), "right")
    truth = pd.crosstab([persons[PLACE[:3]].sum(axis=1), persons.QSEX], bands).to_numpy().ravel()
    assert ((found.lower <= truth) & (truth <= found.upper)).mean() > 0.78 and (found.upper - found.lower).mean() < 12
