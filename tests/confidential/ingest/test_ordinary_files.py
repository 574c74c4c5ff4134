"""Input tables as other programs and other countries write them."""

import numpy as np
import pandas as pd
import pytest
from helpers import das as command
from helpers import read, values, write_input
from tiny import PRODUCT, tables, write_product

import das
from das.confidential.ingest.diagnostics import _without_partitions, withholding
from das.files.places import folder_at
from das.model.numbers import AMBIGUOUS, UNKNOWN, bins_of

EDGES = (0, 2, 1000, 2000, 10**7)


@pytest.mark.parametrize(
    ("texts", "delimiter", "bins"),
    [
        (["12,5", "2500,75", "1,5", "1"], ";", [1, 3, 0, 0]),
        (["12,5", "1,500"], "\t", [1, 0]),
        (["1.234,5", "1 234,5", "1,234.5", "1'234.5", "1.234.567", "1,5E3"], ";", [2, 2, 2, 2, 3, 2]),
        (["1,500"], ";", [0]),
        (["1.500"], ",", [0]),
        (["1.500"], None, [0]),
        (["1.500", "0.125"], ";", [0, 0]),
        (["1,500", "12.5"], ",", [2, 1]),
        (["1,500", "300"], ",", [AMBIGUOUS, 1]),
        (["1.500", "300"], ";", [AMBIGUOUS, 1]),
        (["1.500", "12,5"], ";", [AMBIGUOUS, 1]),
        (["1,500", "12.5"], ";", [AMBIGUOUS, 1]),
        (["1,2,3", "12,34.5", "", "nan", "-1", "1e7"], ";", [UNKNOWN] * 6),
    ],
)
def test_numbers_with_either_decimal_mark(texts, delimiter, bins):
    assert bins_of(EDGES, texts, delimiter=delimiter) == bins


@pytest.mark.parametrize("delimiter", [",", ";", "\t", None])
def test_other_rows_can_get_a_number_refused_and_never_move_it(delimiter):
    texts = ["1,500", "1.500", "12,5", "12.5", "1,234,567", "1.234.567", "7"]
    for text in texts:
        assert len({bins_of(EDGES, [text, other], delimiter=delimiter)[0] for other in texts} - {AMBIGUOUS}) <= 1


def protected(tmp_path, attribute, persons, **sections):
    product = write_product(tmp_path / "p.yaml", attributes={"x": {"column": "X", **attribute}}, **sections)
    if isinstance(persons, str):
        (tmp_path / "persons.csv").write_text(persons)
        persons = tmp_path / "persons.csv"
    given = {"persons": persons, "geography": tables()["geography"]}
    return das.protect(**given, product=product, output=tmp_path / "out", rho=10**6)


def test_decimal_commas_in_a_file(tmp_path):
    with pytest.raises(das.BadInput, match="for decimals or for thousands"):
        protected(tmp_path, {"bins": [0, 1000, 9000]}, "REGION;TOWN;X\nwest;e;12,5\nwest;e;2.500\n")
    release = protected(tmp_path, {"bins": [0, 1000, 9000]}, "REGION;TOWN;X\nwest;e;12,5\nwest;e;2500,75\nwest;e;3\n")
    assert release.table("x")["count"].tolist() == [2, 1]


@pytest.mark.parametrize(
    "attribute", [{"codes": {"Not asked": "", "Yes": 1}}, {"codes": {"Not asked": None, "Yes": 1}}, {"codes": ["", 1]}]
)
def test_blank_cells_and_nulls_are_the_blank_level(tmp_path, attribute):
    persons = pd.DataFrame({"REGION": "west", "TOWN": "e", "X": [1, None, np.nan, "", " ", "NA", "1.0"]})
    release = protected(tmp_path, attribute, persons, recodes={"asked": {"of": "x", "groups": {"no": "", "yes": 1}}})
    assert release.table("asked")["count"].tolist() == [5, 2]
    assert release.microdata().X.tolist() == [""] * 5 + ["1"] * 2


def test_a_code_that_looks_like_a_blank_keeps_its_own_level(tmp_path):
    release = protected(tmp_path, {"codes": ["NA", ""]}, "REGION,TOWN,X\nwest,e,NA\nwest,e,\nwest,e,\n")
    assert release.table("x")["count"].tolist() == [1, 2]


def test_truth_values_count_in_any_capitals(tmp_path):
    persons = pd.DataFrame({"REGION": "west", "TOWN": "e", "X": [True, False, False]})
    assert protected(tmp_path, {"codes": ["True", "FALSE"]}, persons).table("x")["count"].tolist() == [1, 2]


@pytest.mark.parametrize("folders", ["AGE=112", "HH INCOME=112", "wave1/AGE=112", "AGE=112/wave1/SEX=112"])
def test_no_partition_is_named(folders):
    part = f"/in/persons.parquet/{folders}/part-0.parquet"
    hidden = "/in/persons.parquet/.../part-0.parquet"
    assert _without_partitions(f"{part} and {part} differ.") == f"{hidden} and {hidden} differ."


def test_a_fault_of_s3_names_no_partition(tmp_path):
    said = "S3 could not be used for s3://in/persons.parquet/AGE=112/p: http://h/in/persons.parquet/AGE%3D112/p"
    with pytest.raises(OSError, match="S3 could not be used") as failure, withholding(folder_at(str(tmp_path))):
        raise OSError(said)
    assert "112" not in str(failure.value)


def test_a_zero_that_would_forbid_nothing_is_refused(tmp_path):
    with pytest.raises(das.BadInput, match=r"structural_zeros\[0\]\.x: no level is named"):
        protected(tmp_path, {"codes": ["", 1]}, "REGION,TOWN,X\n", structural_zeros=[{"x": ""}])


def test_a_table_that_spark_partitioned_gives_the_same_release_and_no_message_names_a_part(tmp_path, capsys):
    product, keys = write_product(tmp_path / "p.yaml"), {"noise_test_seed": 1}
    source = write_input(tmp_path / "one", tables())
    assert command("run", product=product, input=source, output=tmp_path / "expected", **keys) == 0
    (source / "persons.parquet").unlink()
    tables()["persons"].to_parquet(source / "persons.parquet", partition_cols=["REGION", "AGE"])
    assert command("run", product=product, input=source, output=tmp_path / "out", **keys) == 0
    assert values(tmp_path / "out", "nmf") == values(tmp_path / "expected", "nmf")
    next(source.glob("persons.parquet/REGION=west/AGE=2/*")).write_text("damaged")
    assert command("run", product=product, input=source, output=tmp_path / "refused") == 2
    assert "AGE=2" not in capsys.readouterr().err


def test_the_layout_of_2000_is_named(tmp_path, capsys):
    (tmp_path / "source").mkdir()
    for name in ("rigeo.upl", "ri00001.upl", "ri00002.upl"):
        (tmp_path / "source" / name).write_text("uPL,RI,000,01,0000001,0\n")
    assert command("import", source_format="pl94", source_path=tmp_path / "source", output=tmp_path / "in") == 2
    assert "layout of the 2000 census" in capsys.readouterr().err


@pytest.mark.parametrize("link", ["SERIALNO", "HHID"])
def test_whole_households_are_swapped_in_a_product_of_one_state(tmp_path, link):
    geography = PRODUCT["geography"] | {"levels": {"region": "REGION", "town": "TOWN"}}
    budget = PRODUCT["budget"] | {"geolevels": {"region": "1/2", "town": "1/2"}}
    product = write_product(tmp_path / "p.yaml", geography=geography, budget=budget, exact_totals="region")
    rows = [("north", "ab"[home % 2], home % 2, sex, f"H{home}") for home in range(200) for sex in (1, 2)]
    persons = pd.DataFrame(rows, columns=["REGION", "TOWN", "AGE", "SEX", link])
    source = write_input(tmp_path / "in", {"persons": persons, "geography": tables()["geography"][:2]})
    keys = {"method": "swap", "swap_rate": 0.5, "noise_test_seed": 1}
    assert command("baseline", product=product, input=source, output=tmp_path / "out", **keys) == 0
    moved = read(tmp_path / "out", "microdata").query("TOWN == 'a' and AGE == '1'")
    assert (moved.SEX == "1").sum() == (moved.SEX == "2").sum() > 10
