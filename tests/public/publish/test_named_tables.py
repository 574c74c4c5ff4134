"""Named tables: the Bureau's layouts, and tables of a user's own. `test_dhc.py` counts the Bureau's."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
import yaml
from by_labels import median
from helpers import das, read
from products import product_named
from scipy import sparse, stats
from tiny import Tiny, write_product

from das import BadInput, open_release
from das.public.publish import tabulate
from das.public.publish.catalog import Catalog
from das.public.publish.questions import ask
from das.store.tables import DETAILED, series_tables

pytestmark = pytest.mark.filterwarnings("ignore:With fewer than 10 replicates")
REPLICATES = 3
OWN = yaml.safe_load("""
P1:
  title: =Age
  iterations: {M: {title: Men, where: {sex: 1}}}
  cells:
    Infant: {age: 0}
    Older: {age: 1..2, cells: {'Aged {}': {age: 1..2}}}
middle:
  median: age
  total: ''
  cells: {Everyone: all, Women: {sex: 2}, Nobody: {sex: 1, cells: {At all: {sex: 2}}}}
""")


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A release of a product with tables of its own, and its replicates."""
    tiny = Tiny(tmp_path_factory.mktemp("named"))
    write_product(tiny.product, named_tables=OWN)
    assert tiny.das("run") == 0
    tiny.product.unlink()
    tiny.replicates = open_release(tiny.out).replicate(tiny.folder / "replicates", count=REPLICATES)
    tiny.persons = read(tiny.out, "microdata").astype({"AGE": int, "SEX": int, "REGION": str})
    return tiny


def definitions(folder, tables):
    (folder / "tables.yaml").write_text(f"named_tables: {tables}")
    return folder / "tables.yaml"


def test_the_detailed_tables_have_the_bureaus_sizes():
    """With the 33 tables of 376 cells that das cannot give, these are the 249 and 9,067 of the Bureau's API."""
    tables = {table.name: table for table in series_tables(DETAILED)}
    assert (len(tables), sum(len(table.cells) for table in tables.values())) == (249 - 33, 9067 - 376)
    cells = {name: label for table in tables.values() for name, label in zip(table.cell_names, table.labels)}
    assert cells["P12A_049N"] == "Total: Female: 85 years and over"
    assert cells["PCT12_107N"] == "Total: Female: Under 1 year"
    assert cells["P18_025N"].startswith("Total: Male: 65 years and over: Institutionalized")
    assert cells["H5_008N"] == "Total: Other vacant" and cells["H13_013N"].endswith("Householder 15 to 24 years")


def test_a_product_gives_the_tables_that_its_attributes_fit_whatever_its_name(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: dhc_persons\nname: mine")
    mine = Catalog([product_named(tmp_path / "mine.yaml")])
    assert [listed.name for listed in mine.usual] == ["P1", "P2", "P3", "P4", "P5"]
    assert [mine.find(name).name for name in ("p3", "pl94.P3", "DHC.p3", "dhc.P12")] == ["P3", "P3", "dhc.P3", "P12"]
    assert [listed.name for listed in mine.beginning_with("p13")] == ["P13", *(f"P13{each}" for each in "ABCDEFGHI")]
    for name, message in (("H4", "H4 needs a release with tenure"), ("P20", "those that das cannot give")):
        with pytest.raises(BadInput, match=message):
            mine.find(name)
    assert len(Catalog([product_named("pl94_persons_tuned")]).offered) == 5
    offered = Catalog([product_named(f"dhc_{each}_tuned") for each in ("persons", "households")]).offered
    assert Counter(listed.series for listed in offered) == {"pl94": 6, "dhc": 216, "sdhc": 30}


@pytest.mark.parametrize(
    ("ages", "expected"),
    [([], np.nan), ([30], 30.5), ([30, 40], 35.5), ([30, 31], 31), ([0] * 8 + [1] * 2, 0.6), ([7] * 4 + [9] * 2, 7.8)],
)
def test_a_median_is_interpolated_within_its_year(ages, expected):
    question = ask(product_named("dhc_persons"), "P13")
    men = sparse.csr_array(np.bincount(np.array(ages, int), minlength=question.answers)[None])
    assert np.array_equal(question.figures_of(men), [[expected, expected, np.nan]], equal_nan=True)


def test_a_products_own_tables_are_written_by_default(own, tmp_path, monkeypatch):
    monkeypatch.setattr(tabulate, "_ANSWERS_IN_A_READING", 1)
    assert das("tabulate", release=own.out, geolevel="region", output=tmp_path / "t") == 0
    labels = pd.read_csv(tmp_path / "t/labels.csv").set_index("cell")
    assert labels.loc["P1M_005N"].tolist() == ["P1M", "'=Age (Men)", "Total: Older: Aged 2"]
    for name, rows in (("P1", own.persons), ("P1M", own.persons[own.persons.SEX == 1])):
        ages = pd.crosstab(rows.REGION, rows.AGE)
        expected = np.column_stack([ages.sum(axis=1), ages[0], ages[1] + ages[2], ages[1], ages[2]])
        assert pd.read_csv(tmp_path / f"t/region/{name}.csv", index_col="area").values.tolist() == expected.tolist()
    medians = read(tmp_path, "t/region/middle.parquet").set_index("area")
    assert medians.middle_001N.to_dict() == own.persons.groupby("REGION").AGE.agg(median).to_dict()
    assert medians.middle_004N.isna().all() and "nan" not in (tmp_path / "t/region/middle.csv").read_text()


def test_a_medians_margin_comes_from_its_errors_in_the_replicates(own, tmp_path):
    def medians(number, kind):
        rows = read(own.replicates, f"replicate-{number:03d}/{kind}").astype({"geocode": str})
        return rows.loc[rows.index.repeat(rows["count"])].groupby("geocode").age.agg(median)

    gaps = pd.concat([medians(n, "rerun") - medians(n, "start") for n in range(1, REPLICATES + 1)], axis=1)
    margins = np.floor(10 * stats.t.ppf(0.95, gaps.count(axis=1)) * np.sqrt((gaps**2).mean(axis=1)).to_numpy()) / 10
    found = open_release(own.out).table("middle", geolevel="town", replicates=own.replicates)
    everyone = found[found.label == "Everyone"]
    assert margins.any() and found[found.label == "Nobody: At all"][["median", "lower", "upper"]].isna().all(axis=None)
    assert np.allclose(everyone.lower, np.maximum(everyone["median"] - margins, 0), equal_nan=True)
    assert np.allclose(everyone.upper, np.minimum(everyone["median"] + margins, 3), equal_nan=True)
    keys = {"query": "middle,P1", "geolevel": "town", "replicates": own.replicates}
    assert das("tabulate", release=own.out, output=tmp_path / "t", **keys) == 0
    wide = pd.read_csv(tmp_path / "t/town/middle.csv")
    assert np.array_equal(wide.middle_001N_upper, everyone.upper, equal_nan=True)


def test_a_file_gives_a_finished_release_more_tables(own, tmp_path):
    path = definitions(tmp_path, "{P1: {tally: true, cells: {Men: {sex: 1}, Infants: {age: 0}}}}")
    plans = {"REGION": ["north", "south", "west"], "plan": ["x", "y", "x"]}
    release, in_x = open_release(own.out), own.persons[own.persons.REGION != "south"]
    found = release.table("P1", definitions=path, areas=pd.DataFrame(plans))
    men, infants = (in_x.SEX == 1).sum(), (in_x.AGE == 0).sum()
    assert found["count"][found.area == "x"].tolist() == [men + infants, men, infants]
    assert release.table("tiny.P1", definitions=path).equals(release.table("P1"))
    assert das("tabulate", release=own.out, definitions_path=path, geolevel="nation", output=tmp_path / "t") == 0
    assert [file.name for file in (tmp_path / "t/nation").glob("*.csv")] == ["P1.csv"]


def test_counts_are_estimated_and_medians_are_not(own):
    release = open_release(own.out)
    table, alone = release.estimate("P1M"), release.estimate(cells="sex=1; age=1..2")
    assert np.allclose(table[["estimate", "std_error"]].iloc[2], alone[["estimate", "std_error"]].iloc[0])
    with pytest.raises(BadInput, match="no unbiased estimate"):
        release.estimate("middle")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("{cels: {}}", "named_tables.T.cels: unknown key. Did you mean cells?"),
        ("{cells: {Men: {sx: 1}}}", "named_tables.T.cells.Men.sx: There is no attribute or recode 'sx'"),
        ("{cells: {Old: {age: 7}}}", "named_tables.T.cells.Old.age: age has no code or label '7'"),
        ("{cells: {Men: }}", "named_tables.T.cells.Men: say what the cell counts"),
        ("{cells: {Men: {sex: }}}", "no level is named"),
        ("{cells: U}", "there is no earlier table 'U'"),
        ("{cells: P12}", "named_tables.T.cells.Male.sex: sex has no code or label 'Male'"),
        ("{of: age, where: {sex: 1}}", "it uses sex, which is not in `of`"),
        ("{total: ''}", "the table has no cell"),
        ("{iterations: {A: {where: {sex: 1}}, a: {where: {sex: 2}}}}", "two tables are named Ta"),
        ("{iterations: {/A: {where: {sex: 1}}}}", "'T/A' cannot be a name"),
        ("{cells: " + "{'{}': {age: 0..2, cells: " * 7 + "{x: all}" + "}}" * 7 + "}", "over 2,000 cells"),
    ],
)
def test_a_mistake_in_a_table_is_named_by_its_key(own, tmp_path, table, message):
    with pytest.raises(BadInput) as refusal:
        open_release(own.out).table("T", definitions=definitions(tmp_path, f"{{T: {table}}}"))
    assert message in str(refusal.value)


def test_a_mistake_in_a_products_table_is_found_before_any_noise(tiny, capsys):
    attributes = {"age": {"column": "AGE", "codes": "0..2"}, "sex": {"column": "SEX", "codes": {"M": 1, "F": 2}}}
    write_product(tiny.product, attributes=attributes, named_tables={"T": {"median": "sex"}})
    assert tiny.das("run") == 2 and tiny.is_untouched()
    assert "named_tables.T.median: sex is no quantity" in capsys.readouterr().err


def test_a_median_of_bins_is_interpolated_within_its_bin(tmp_path):
    attributes = {"age": {"column": "AGE", "bins": [0, 20, 25, 100]}}
    path = write_product(tmp_path / "p.yaml", attributes=attributes, named_tables={"T": {"median": "age"}})
    counts = sparse.csr_array([[1, 4, 1], [1, 0, 3]])
    assert ask(product_named(path), "T").figures_of(counts).tolist() == [[22.5], [50]]


def test_a_redistricting_table_takes_a_products_levels_in_their_order(tmp_path):
    attributes = {"h1": {"column": "USE", "codes": {"Empty": "E", "Lived in": "L"}}}
    question = ask(product_named(write_product(tmp_path / "p.yaml", attributes=attributes)), "h1")
    assert question.figures_of(sparse.csr_array([[2, 5]])).tolist() == [[7, 5, 2]]
