"""Records joined to their households: what is counted, what is refused, and what the ledger then says."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import das, read, write_input
from homes import PLACE, census_of_homes

import das as library
from das import api
from das.confidential.ingest import join
from das.errors import BadInput
from das.model.neighbours import Loss, totals_by_unit

PRODUCT = {
    "name": "members",
    "geography": {"columns": PLACE, "levels": {"nation": 0, "region": "REG", "province": "PROV"}},
    "households": {"key": "HHID", "cap": 3, "table": "households", "takes": "TENURE"},
    "attributes": {
        "age": {"column": "AGE", "codes": {"Child": "0..17", "Adult": "18..110"}, "publish": "labels"},
        "tenure": {"column": "TENURE", "codes": ["OWN", "RENT", "OTH"]},
    },
    "budget": {"rho": "1e9", "geolevels": dict.fromkeys(("nation", "region", "province"), "1/3")},
}
PRODUCT["budget"]["queries"] = {"detailed": 1}


@pytest.fixture(scope="module")
def census():
    return census_of_homes()


def product_in(folder, households=(), **sections):
    document = PRODUCT | {"households": PRODUCT["households"] | dict(households)} | sections
    (folder / "product.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
    return folder / "product.yaml"


def counts(folder, tables, name="out", form="parquet", **changes):
    source, product = write_input(folder / f"{name}-in", tables, form), product_in(folder, **changes)
    api.run(f"product={product}", f"input.path={source}", f"output.path={folder / name}", "noise.test_seed=1")
    return read(folder / name, "microdata").astype(str).value_counts().sort_index()


def test_without_noise_a_join_is_a_merge_and_the_cap_keeps_so_many_of_each_household(census, tmp_path):
    joined = census["persons"].merge(census["households"][["HHID", "TENURE"]])
    joined["age"] = np.where(joined.AGE.astype(int) < 18, "Child", "Adult")
    whole = counts(tmp_path, census, households={"cap": 20})
    assert whole.equals(joined.value_counts(["REG", "PROV", "age", "TENURE"]).sort_index())
    assert counts(tmp_path, census, households={"cap": 20}).equals(whole)  # a finished run may be repeated
    capped, by = counts(tmp_path, census, "capped"), ["PROV", "TENURE"]
    assert capped.sum() < whole.sum()
    assert capped.groupby(by).sum().equals(joined.groupby("HHID").head(3).value_counts(by).sort_index())


def test_the_rows_order_their_file_and_the_number_of_tasks_make_no_difference(census, tmp_path, monkeypatch):
    expected = counts(tmp_path, census)
    tables = {name: rows.sample(frac=1, random_state=1) for name, rows in census.items()}
    tables["households"] = tables["households"].drop(columns=PLACE).astype({"HHID": int})  # which drops its zeros
    tables["persons"] = tables["persons"].drop(columns=["REL", "SEX"]).value_counts().reset_index(name="COUNT")
    monkeypatch.setattr(join, "_BYTES_IN_A_GROUP", 20_000)
    assert counts(tmp_path, tables, "other", form="csv").equals(expected)


def test_the_cap_favours_no_kind_of_member(tmp_path):
    """Of 2,000 pairs of an adult and a child, one is kept. This fails by chance once in a million."""
    keys = np.arange(2000).astype(str)
    place = dict.fromkeys(PLACE, "A")
    persons = pd.DataFrame({"HHID": np.repeat(keys, 2), "AGE": ["40", "4"] * 2000, **place})
    tables = {"persons": persons, "households": pd.DataFrame({"HHID": keys, "TENURE": "OWN"})}
    kept = counts(tmp_path, tables | {"geography": pd.DataFrame([place])}, households={"cap": 1})
    assert kept.sum() == 2000 and abs(kept.iloc[0] - 1000) < 110


def test_those_who_are_left_out_take_no_place_under_the_cap_and_still_say_what_their_household_is(census, tmp_path):
    rules = {"cap": 1, "leave_out": [{"AGE": "18..110"}], "from_members": {"COUPLE": {"REL": "PARTNER"}}}
    couple = {"couple": {"column": "COUPLE", "codes": {"Yes": "PARTNER", "No": ""}}}
    found = counts(tmp_path, census, households=rules, attributes=PRODUCT["attributes"] | couple)
    persons = census["persons"]
    homes = persons[persons.AGE.astype(int) < 18].HHID.drop_duplicates()
    assert found.sum() == len(homes)
    assert found.xs("PARTNER", level="COUPLE").sum() == homes.isin(persons[persons.REL == "PARTNER"].HHID).sum()


def changed(table, column, value):
    return lambda tables: tables[table].assign(**{column: [value, *tables[table][column][1:]]})


@pytest.mark.parametrize(
    ("table", "change", "words"),
    [
        ("persons", changed("persons", "HHID", "77777"), "that no row of households has"),
        ("persons", changed("persons", "HHID", "NA"), "a person has no HHID"),
        ("households", changed("households", "HHID", "1"), "two rows have the same HHID"),
        ("households", changed("households", "TENURE", "77777"), "TENURE is blank or holds an unknown code"),
        ("households", lambda tables: tables["households"].assign(REG="N", PROV="NA"), "is in another province"),
        ("persons", lambda tables: tables["persons"].assign(HHID="7.7777E+14"), "saved in scientific notation"),
        ("households", lambda tables: tables["households"].drop(columns="TENURE"), "has no column TENURE"),
    ],
)
def test_a_bad_join_is_refused_before_any_charge_and_names_no_row(census, tmp_path, capsys, table, change, words):
    source = write_input(tmp_path / "in", census | {table: change(census)})
    account = {"ledger_path": tmp_path / "ledger", "dataset_id": "d"}
    assert das("ledger", **account, ledger_cap_rho="1e10") == 0
    assert das("run", product=product_in(tmp_path), input=source, output=tmp_path / "out", **account) == 2
    said = capsys.readouterr().err
    assert words in said and "77777" not in said
    assert api.ledger(f"ledger.path={tmp_path}/ledger", "dataset.id=d")["spent_rho"] == "0"
    assert not list(tmp_path.glob("out*/**/*.parquet"))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"households": {"cap": 0}}, "households.cap"),
        ({"households": {"takes": ["TENURE", "DWELL"]}}, "no attribute uses the column DWELL"),
        ({"households": {"takes": [], "table": None}}, "the cap would only add noise"),
        ({"households": {"leave_out": [{"TENURE": "OTH"}]}}, "TENURE comes from the household"),
        ({"households": {"leave_out": [{"AGE": "18..110"}]}, "exact_totals": "region"}, "the size of a group exactly"),
        ({"given": {"product": "other", "agrees_on": "age"}}, "cannot repeat another release's"),
    ],
)
def test_a_product_whose_join_is_unsound_is_refused(tmp_path, changes, words):
    with pytest.raises(BadInput, match=words):
        api.budget(f"product={product_in(tmp_path, **changes)}")


def test_the_certificate_and_the_ledger_name_the_unit_and_add_up_each_ones_loss(census, tmp_path):
    source, account = write_input(tmp_path / "in", census), (f"ledger.path={tmp_path}/ledger", "dataset.id=d")
    api.ledger(*account, "ledger.cap_rho=10")
    for name, rho, unit in (("record", 1, "person"), ("household", 2, "whole household")):
        keys = f"product={product_in(tmp_path, name=name, neighbours=name)}", f"input.path={source}"
        assert api.run(*keys, *account, f"output.path={tmp_path / name}", f"budget.rho={rho}")["unit"] == unit
        assert f"<td>one {unit}</td>" in (tmp_path / name / "certificate.html").read_text()
    scales = read(tmp_path / "record", "nmf/geolevel=province").scale
    assert set(map(Fraction, scales)) == {Fraction(8 * 3**2) / (2 * Fraction(1, 3))}
    special = ("query=tenure", "geolevel=nation", "budget.rho=1/2", f"output.path={tmp_path}/special.csv")
    assert api.special_tab(*keys, *account, *special)["margin_of_error"] == 7  # sigma^2 = 2 x 3^2

    totals = api.ledger(*account)["units"]
    assert {unit: total["rho_exact"] for unit, total in totals.items()} == {"person": "11", "whole household": "11/4"}
    for unit in (None, "person", "resident"):  # with no cap, a household may have any number of those
        losses = [Loss(Fraction(1), unit, ()), Loss(Fraction(1), "whole household", ())]
        assert "whole household" not in [total.unit for total in totals_by_unit(losses)]


def test_keys_may_start_again_in_each_area(census, tmp_path):
    """One province's code is NA."""
    numbers = census["households"].set_index("HHID").groupby("PROV").cumcount().astype(str)
    keyed = {name: census[name].assign(HHID=census[name].HHID.map(numbers)) for name in ("persons", "households")}
    found = counts(tmp_path, census | keyed, households={"key": ["PROV", "HHID"], "cap": 20})
    assert found.equals(counts(tmp_path, census, "plain", households={"cap": 20}))


def test_a_capped_product_publishes_no_column_of_the_geography_unless_it_is_named(census, tmp_path):
    geography = census["persons"].value_counts(PLACE).reset_index(name="SOULS")
    levels = {"columns": PLACE, "levels": {"nation": 0, "region": "REG", "province": "EA"}}
    keys = f"product={product_in(tmp_path, geography=levels)}", f"output.path={tmp_path}/out"
    keys += (f"input.path={write_input(tmp_path / 'in', census | {'geography': geography})}",)
    with pytest.raises(BadInput, match="SOULS cannot be compared with the population"):
        api.check(*keys)
    api.check(*keys, "geography.publish=none")


def test_a_joined_product_takes_tables_in_memory_and_has_made_up_inputs(census, tmp_path):
    product = product_in(tmp_path)
    release = library.protect(**census, product=product, output=tmp_path / "memory")
    assert release.table("total")["count"].sum() == len(census["persons"].groupby("HHID").head(3))
    made = api.synth(f"product={product}", "records=800", f"output.path={tmp_path}/made")
    assert 1.5 < made["persons"] / made["households"] < 3
    api.check(f"product={product}", f"input.path={tmp_path}/made", f"output.path={tmp_path}/out")
