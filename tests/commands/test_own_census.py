"""An office's own census: records under their own name, made-up inputs, refusals that name the YAML, and its report."""

import json
import re

import pandas as pd
import pytest
from helpers import das as command
from helpers import read, snapshot, values
from products import product_named
from tiny import PRODUCT, tables, write_product

import das
from das import api
from das.model.words import a

HOUSEHOLDS = {"name": "homes", "records": {"table": "households"}}
RULES = {
    "attributes": PRODUCT["attributes"] | {"pay": {"column": "PAY", "bins": [0, 10, 100]}},
    "structural_zeros": [{"age": 0, "pay": "10"}, {"age": 2, "sex": 1}],
    "bounds_on": "sex",
    "units": {
        "flat": {"where": {"KIND": "F"}, "holds": 1, "max": 3},
        "empty": {"where": {"KIND": ""}, "holds": 1, "max": 0},
        "convent": {"where": {"KIND": "C"}, "holds": 2, "min": 5, "max": 6},
    },
}


def test_households_are_protected_as_persons_are_and_accounted_for_as_households(tiny):
    product = write_product(tiny.folder / "homes.yaml", **HOUSEHOLDS)
    for name, own in (("persons", tiny.product), ("households", product)):
        next(tiny.source.glob("[ph]*.csv")).rename(tiny.source / f"{name}.csv")
        assert command("run", product=own, input=tiny.source, output=tiny.folder / name, noise_test_seed=1) == 0
        assert tiny.das("run", product=own, output=tiny.folder / f"charged_{name}") == 0
    assert values(tiny.folder / "households", "nmf") == values(tiny.folder / "persons", "nmf")
    assert "for one household" in repr(das.open_release(tiny.folder / "households"))
    totals = api.ledger(*tiny.account)["units"]
    assert {unit: total["rho"] for unit, total in totals.items()} == {"person": 5, "household": 1}


@pytest.mark.parametrize(
    ("records", "noun"),
    [
        ({"table": "families"}, "family"),
        ({"table": "people"}, "person"),
        ({"table": "hogares", "unit": "hogar"}, "hogar"),
    ],
)
def test_what_a_record_is_called(tmp_path, records, noun):
    assert product_named(write_product(tmp_path / "p.yaml", records=records)).noun == noun


def test_articles():
    assert list(map(a, ["ea", "block_group", "area", "unit", "bg"])) == [
        "an EA",
        "a block group",
        "an area",
        "a unit",
        "a BG",
    ]


@pytest.mark.parametrize(
    ("sections", "key"),
    [
        (HOUSEHOLDS, "records.table"),
        ({"records": {"table": "geography"}}, "records.table"),
        ({"records": {"table": "persons", "unit": "household"}}, "records.unit"),
        ({"attributes": PRODUCT["attributes"] | {"age": {"column": "AGE", "codes": "0..1"}}}, "attributes.age"),
        ({"structural_zeros": [{"age": 1, "sex": 2}]}, "structural_zeros[0]"),
    ],
)
def test_a_refusal_names_the_part_of_the_yaml(tiny, capsys, sections, key):
    assert tiny.das("run", product=write_product(tiny.folder / "p.yaml", **sections)) == 2
    assert key in capsys.readouterr().err and tiny.is_untouched()


def test_only_the_zero_that_is_broken_is_named_and_so_is_what_rules_out_exact_gls(tiny, capsys):
    attributes = PRODUCT["attributes"] | {"age": {"column": "AGE", "codes": "0..400"}}
    zeros = [{"age": 7, "sex": 1}, {"age": 0, "sex": 2}]
    product = write_product(tiny.folder / "p.yaml", attributes=attributes, structural_zeros=zeros)
    assert tiny.das("run", product=product) == 2
    assert re.findall(r"structural_zeros\[\d\]", capsys.readouterr().err) == ["structural_zeros[1]"]
    product = write_product(tiny.folder / "kept.yaml", attributes=attributes, structural_zeros=zeros[:1])
    assert tiny.das("check", product=product, estimator="gls") == 0
    assert "structural_zeros (age, sex)" in " ".join(capsys.readouterr().out.split())


def test_a_population_column_is_not_published_with_households(tiny):
    given = {"households": tables()["persons"], "geography": tables()["geography"].assign(POP=[31, 47, 80, 99, 120])}
    with pytest.raises(das.BadInput, match="seems to count persons"):
        das.protect(**given, product=write_product(tiny.folder / "p.yaml", **HOUSEHOLDS), output=tiny.out)


def test_a_made_up_input_keeps_every_rule_fills_the_given_geography_and_follows_its_seed(tmp_path):
    product = write_product(tmp_path / "p.yaml", **RULES)
    geography = tables()["geography"].assign(NAME="Sør-Øst")
    geography.to_csv(tmp_path / "towns.csv", sep=";", index=False)
    keys = {"product": product, "geography_path": tmp_path / "towns.csv", "records": 5000}
    for name, seed in (("in", 1), ("same", 1), ("other", 2)):
        assert command("synth", output=tmp_path / name, seed=seed, **keys) == 0
    assert snapshot(tmp_path / "in") == snapshot(tmp_path / "same") != snapshot(tmp_path / "other")
    assert read(tmp_path / "in", "geography.parquet").equals(geography)
    persons = read(tmp_path / "in", "persons.parquet")
    assert 4000 < len(persons) < 6000 and len(persons[["AGE", "SEX", "PAY"]].drop_duplicates()) == 8
    assert set(read(tmp_path / "in", "units.parquet").KIND) == {"F", "", "C"}
    assert command("run", product=product, input=tmp_path / "in", output=tmp_path / "out") == 0


@pytest.mark.parametrize("name", ["e2e2018", "ipums1940", "own units"])
def test_any_product_gets_an_input_with_no_geography(tmp_path, name):
    if name == "own units":
        kinds = {"home": {"where": {"KIND": 1}}, "shop": {"where": {"KIND": 2}}}
        name = write_product(tmp_path / "p.yaml", records={"table": "units", "kind": "home"}, units=kinds)
    assert command("synth", product=name, output=tmp_path / "in", records=3000) == 0
    assert command("check", product=name, input=tmp_path / "in", output=tmp_path / "out") == 0


def test_the_census_products_share_one_input_on_real_blocks(nation, tmp_path):
    assert (
        command("synth", product="dhc_persons", geography_path=nation / "geography.parquet", output=tmp_path / "in")
        == 0
    )
    assert set(read(tmp_path / "in", "persons.parquet").MAFID) <= set(read(tmp_path / "in", "units.parquet").MAFID)
    assert command("check", product="pl94_units", input=tmp_path / "in", output=tmp_path / "out") == 0


def test_a_report_speaks_of_its_own_product_and_of_nothing_else(tmp_path):
    levels = {"columns": ["REGION", "EA"], "levels": {"nation": 0, "region": "REGION", "ea": "EA"}}
    budget = PRODUCT["budget"] | {"geolevels": dict.fromkeys(levels["levels"], "1/3")}
    attributes = {"terrace": {"column": "TERRACE", "codes": "0..1"}}
    product = write_product(tmp_path / "p.yaml", **HOUSEHOLDS, geography=levels, budget=budget, attributes=attributes)
    rows = [(region, f"Région {region}", ea) for region in "NSW" for ea in range(40)]
    pd.DataFrame(rows, columns=["REGION", "REGION_NAME", "EA"]).to_csv(tmp_path / "eas.csv", index=False)
    keys = {"product": product, "geography_path": tmp_path / "eas.csv", "records": 120_000}
    assert command("synth", output=tmp_path / "in", **keys) == 0
    assert command("run", product=product, input=tmp_path / "in", output=tmp_path / "out", noise_test_seed=1) == 0
    assert command("evaluate", input=tmp_path / "in", release=tmp_path / "out", output=tmp_path / "report") == 0

    page = re.sub(r'src="[^"]*"', "", (tmp_path / "report/report.html").read_text())
    assert "an EA&#39;s total is off by" in page and "households" in page and "Région " in page
    assert not re.findall(r"person|[Rr]acial|redistricting|homogeneity|under 10|Impossible", page)
    for table in re.findall(r"<table>.*?</table>", page, re.DOTALL):
        figures = re.findall(r'<td class="n">([^<]*)</td>', table)
        assert "" not in figures and (not figures or any(float(each.replace(",", "")) for each in figures))
    metrics = json.loads((tmp_path / "report/metrics.json").read_text())["products"]["homes"]["releases"]["out"]
    sizes = read(tmp_path / "in", "households.parquet").groupby(["REGION", "EA"], observed=True).size()
    classes = metrics["areas"]["ea"]["by_own_size"]
    starts = [int(label.split()[0].replace(",", "")) for label in classes]
    assert [box["areas"] for box in classes.values()] == pd.cut(sizes, [*starts, 10**9], right=False).value_counts(
        sort=False
    ).tolist()
    assert len(classes) >= 4 and min(box["areas"] for box in classes.values()) >= 8


def test_the_ledger_lists_its_datasets(tiny, capsys):
    api.ledger(tiny.account[0], "dataset.id=survey", "ledger.cap_rho=3")
    assert tiny.das("run") == 0
    capsys.readouterr()
    listed = api.ledger(tiny.account[0])["datasets"]
    assert [(each["dataset"], each["spent_rho"]) for each in listed] == [("census", "1"), ("survey", "0")]
    assert re.search(r"census.*\n.*survey", capsys.readouterr().out)


@pytest.mark.parametrize("header", ["REGION;TOWN;Z\n", "zone;place;Z\n", ""])
def test_a_plan_of_ones_own_areas_under_any_header(tiny, header):
    towns = pd.DataFrame({"REGION": ["north", "north", "south"], "TOWN": ["a", "b", "a"]})
    persons = towns.assign(AGE=0, SEX=1, COUNT=[1, 2, 4])
    release = das.protect(persons=persons, geography=towns, product=tiny.product, output=tiny.out, rho=10**6)
    (tiny.folder / "plan.csv").write_text(f"{header}north;a;1\nnorth;b;2\nsouth;a;2\n")
    assert release.table(areas=tiny.folder / "plan.csv")["count"].tolist() == [1, 6]
    assert release.table(areas="region")["count"].tolist() == release.table(areas="REGION")["count"].tolist() == [3, 4]


def test_numbers_on_recodes_and_bins_are_never_taken_in_silence(tiny):
    attributes = {"age": {"column": "AGE", "codes": "0..9"}, "pay": {"column": "PAY", "bins": [0, 30.5, 60, 100]}}
    recodes = {"band": {"of": "age", "starts": [0, 5]}, "few": {"of": "age", "groups": {1: "0..1", "more": "2..9"}}}
    product = write_product(tiny.folder / "p.yaml", attributes=attributes, recodes=recodes)
    persons = pd.DataFrame({"REGION": "west", "TOWN": "e", "AGE": [1, 7], "PAY": [40, 70], "COUNT": [1, 2]})
    release = das.protect(persons=persons, geography=tables()["geography"], product=product, output=tiny.out, rho=10**6)
    assert release.table(cells="few=1")["count"].item() == 1
    for cells, words, count in (("band=1", "5 to 9", 2), ("pay=0..59", "30.5 to", 1), ("age=1; age=7", "No cell", 0)):
        with pytest.warns(das.DasWarning, match=words):
            assert release.table(cells=cells)["count"].item() == count
    with pytest.raises(das.BadInput, match=r"age=0\.\.4"):
        release.table(cells="band=0..4")


def test_a_special_tabulation_takes_no_plan_by_a_column_of_true_counts(tiny, capsys):
    tables()["geography"].assign(N=[10, 20, 30, 40, 50]).to_csv(tiny.source / "geography.csv", index=False)
    (tiny.folder / "plan.csv").write_text("N,plan\n10,small\n99,large\n")
    keys = {"output": tiny.folder / "t.csv", "query": "total", "budget_rho": 1}
    assert tiny.das("special-tab", areas_path=tiny.folder / "plan.csv", **keys) == 2
    assert "repeats confidential counts" in capsys.readouterr().err and not tiny.charges()
    assert tiny.das("special-tab", areas_column="REGION", **keys) == 0
