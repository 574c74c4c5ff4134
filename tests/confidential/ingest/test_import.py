"""The field's files, in."""

import gzip
import json
import zipfile

import pandas as pd
import pytest
from helpers import PERSON, UNIT, das, geoid, in_order, read, village, write_input
from layouts import cef_control, cef_files, cef_person, cef_unit, ipums_household, ipums_person

from das import api
from das.confidential.ingest.formats import job
from das.files import lines


def imported(form, source, output, *more):
    return das("import", *more, source_format=form, source_path=source, output=output)


def raw_blocks(raw):
    """Every block's cells, read from the Bureau's files with pandas."""
    if raw.name == "ri2010.pl.zip":
        with zipfile.ZipFile(raw) as files:
            text = files.read("rigeo2010.pl").decode("latin-1").splitlines()
            blocks = {int(t[18:25]): t[27:32] + t[54:60] + t[61:65] for t in text if t[8:11] == "750"}
            segments = [pd.read_csv(files.open(f"ri0000{n}2010.pl"), header=None, index_col=4) for n in (1, 2)]
    else:
        geo = pd.read_csv(next(raw.glob("rigeo*")), sep="|", header=None, dtype=str)
        blocks = {int(row[7]): row[9] for row in geo[geo[2] == "750"].to_numpy()}
        segments = [pd.read_csv(file, sep="|", header=None, index_col=4) for file in sorted(raw.glob("ri0*"))]
    cells = pd.concat([segment.iloc[:, 4:] for segment in segments], axis=1).loc[list(blocks)]
    return cells.rename(index=blocks).sort_index()


@pytest.mark.parametrize(
    "raw", ["providence_2018/raw", pytest.param("rhode_island_2010/raw/ri2010.pl.zip", marks=pytest.mark.long)]
)
def test_summary_files_come_back_cell_for_cell(real_data, tmp_path, raw):
    assert imported("pl94", real_data / raw, tmp_path / "in") == 0
    assert "Filled in" in (tmp_path / "in/README.txt").read_text()
    for table in ("persons", "units"):
        keys = f"product=pl94_{table}", "budget.rho=1e6", "estimator=topdown"
        assert das("run", *keys, input=tmp_path / "in", output=tmp_path / table) == 0
    assert (
        das("tabulate", release=f"[{tmp_path}/persons,{tmp_path}/units]", geolevel="block", output=tmp_path / "t") == 0
    )
    expected, names = raw_blocks(real_data / raw), ["P1", "P2", "P3", "P4", "H1", "P5"]
    found = pd.concat([read(tmp_path, f"t/block/{name}.parquet").set_index("area") for name in names], axis=1)
    assert list(found.index) == list(expected.index)
    assert (found.to_numpy()[:, : expected.shape[1]] == expected.to_numpy()).all()
    theirs = pd.read_csv(real_data / raw.split("/")[0] / "geography.csv", dtype=str, keep_default_na=False)
    shared = [name for name in read(tmp_path, "in/geography.parquet") if name in theirs]
    assert len(shared) >= 8 and in_order(read(tmp_path, "in/geography.parquet"), shared).equals(
        in_order(theirs, shared)
    )


def test_units_are_inferred_only_when_asked_and_then_nothing_is_private(real_data, tmp_path, capsys):
    perry = real_data / "perry_al_2010ppmf"
    assert imported("ppmf", perry / "raw/ppmf.csv", tmp_path / "in") == 2
    assert "source.infer_units=true" in capsys.readouterr().err
    assert imported("ppmf", perry / "raw/ppmf.csv", tmp_path / "in", "source.infer_units=true") == 0
    assert in_order(read(tmp_path, "in/persons.parquet"), PERSON).equals(
        in_order(read(perry, "persons.parquet"), PERSON)
    )
    assert api.run(f"input.path={tmp_path}/in", f"output.path={tmp_path}/out")["private"] is False
    assert das("tabulate", release=tmp_path / "out", geolevel="tract", output=tmp_path / "tables") == 0
    assert "inferred" in (tmp_path / "tables/NOT_PRIVATE.txt").read_text()


def test_the_2020_ppmf_from_a_zip(tmp_path):
    place = "TABBLKST,TABBLKCOU,TABTRACTCE,TABBLK,TABBLKGRPCE,PLACEFP"
    with zipfile.ZipFile(tmp_path / "ppmf.zip", "w", zipfile.ZIP_DEFLATED) as files:
        for state in ("09", "44"):
            at = f"{state},001,030100,1000,1,00460"
            rows = f"0,3,000,17,1,1,{at}\n1,5,997,18,2,63,{at}\n"
            files.writestr(f"by/person_{state}.csv", f"EPNUM,RTYPE,GQTYPE,QAGE,CENHISP,CENRACE,{place}\n{rows}")
            files.writestr(
                f"by/unit_{state}.csv", f"RTYPE,GQTYPE,VACS,{place}\n2,000,0,{at}\n2,000,5,{at}\n4,997,0,{at}\n"
            )
    assert imported("ppmf", tmp_path / "ppmf.zip", tmp_path / "in") == 0
    persons, units = read(tmp_path, "in/persons.parquet"), read(tmp_path, "in/units.parquet")
    assert persons[PERSON[4:]].to_numpy().tolist() == [["0", "1", "1", "01"], ["7", "2", "2", "63"]] * 2
    assert units[UNIT[4:]].to_numpy().tolist() == [["2", "0", "1"], ["2", "0", "2"], ["4", "7", "0"]] * 2
    assert read(tmp_path, "in/geography.parquet").PLACE.tolist() == ["00460"] * 2
    assert api.run(f"input.path={tmp_path}/in", f"output.path={tmp_path}/out")["private"] is True


def test_the_cef_covers_two_households_through_its_geography_file(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "SPAN_BYTES", 100)
    monkeypatch.setattr(job, "_BUCKET", 300)
    assert imported("cef", cef_files(tmp_path / "cef"), tmp_path / "in") == 0
    persons = read(tmp_path, "in/persons.parquet").sort_values("QAGE")
    assert persons[["TABBLK", "GQTYPE_PL", "VOTING_AGE", "CENRACE", "LIVE_ALONE"]].to_numpy().tolist() == [
        ["1001", "0", "1", "07", "2"],
        ["1002", "0", "2", "01", "1"],
        ["1001", "0", "2", "01", "2"],
        ["1002", "7", "2", "01", "0"],
    ]
    units = read(tmp_path, "in/units.parquet").sort_values("MAFID")
    assert units.HH_STATUS.tolist() == ["1", "1", "2", "0"]
    assert units[["HHSIZE", "THHLDRAGE", "THHRACE", "TEN"]].to_numpy().tolist()[::2] == [
        ["2", "3", "07", "3"],
        ["0", "0", "00", "0"],
    ]
    assert len(read(tmp_path, "in/geography.parquet")) == 3
    assert das("check", input=tmp_path / "in", output=tmp_path / "out") == 0


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"persons": [cef_person(777123, 30)]}, "matches no unit"),
        ({"units": [cef_unit(5, 777123, 0)]}, "matches no block"),
        ({"units": [cef_unit(777123, 501, 0)] * 2}, "More than one unit"),
        ({"persons": [cef_person(777123, 30)[:50]]}, "is not a person"),
    ],
)
def test_no_cef_record_is_dropped_or_shown(tmp_path, capsys, more, message):
    assert imported("cef", cef_files(tmp_path / "cef", **more), tmp_path / "in") == 2
    said = "".join(capsys.readouterr())
    assert message in said and "777123" not in said
    assert "777123" in (tmp_path / "in/diagnostics/unreadable.csv").read_text()
    assert das("run", input=tmp_path / "in", output=tmp_path / "out") == 2
    assert imported("cef", cef_files(tmp_path / "mended"), tmp_path / "in") == 0


@pytest.mark.parametrize(("field", "code"), [("age", "014"), ("age", "116"), ("race", "64")])
def test_a_householders_code_that_the_cef_does_not_have_is_refused(tmp_path, capsys, field, code):
    source = cef_files(tmp_path / "cef", units=[cef_unit(5, 501, 2, **{field: code})])
    assert imported("cef", source, tmp_path / "in") == 2
    assert {"age": "HHLDRAGE", "race": "HHRACE"}[field] + " is blank or holds" in capsys.readouterr().err


def test_a_vacant_unit_with_people_keeps_its_household_and_so_cannot_pass_for_empty(tmp_path):
    source = cef_files(tmp_path / "cef", units=[cef_unit(5, 501, 2, age="115", race="63", vacancy="1")])
    assert imported("cef", source, tmp_path / "in") == 0
    unit = read(tmp_path, "in/units.parquet").set_index("MAFID").loc["5"]
    assert unit[["HH_STATUS", "VACS", "TEN", "HHSIZE", "THHLDRAGE", "THHRACE"]].tolist() == [
        "2",
        "1",
        "3",
        "2",
        "9",
        "07",
    ]


def cef_zip(folder, control):
    """As a state is delivered: the persons, the units and the control file in a zip, and the geography beside it."""
    cef_files(folder)
    with zipfile.ZipFile(folder / "CEF20_44.zip", "w") as archive:
        archive.writestr("CEF20_CNT_44.txt", control)
        for file in folder.glob("CEF20_*.txt"):
            archive.write(file, file.name)
            file.unlink()
    return folder


def test_a_cef_zip_is_read_with_its_control_file(tmp_path):
    source = cef_zip(tmp_path / "cef", cef_control("44", 4, 3, 1, 4, 3, 1))
    assert api.import_("source.format=cef", f"source.path={source}", f"output.path={tmp_path}/in") == []
    assert len(read(tmp_path, "in/persons.parquet")) == 4


@pytest.mark.parametrize(
    ("control", "message"),
    [
        (cef_control("44", 777123, 3, 1, 4, 3, 1), "State 44 differs from its control record in its units."),
        (cef_control("44", 4, 4, 0, 4, 3, 1), "in its housing units, group quarters."),
        (cef_control("44", 4, 3, 1, 777123, 777122, 1), "in its persons, persons in housing units."),
        (cef_control("44", 4, 3, 1, 4, 3, 777123), "in its persons in group quarters."),
        (cef_control("44", 4, 3, 1, 4, 3, 1) + cef_control("09", 1, 1, 0, 1, 1, 0), "State 09 differs"),
        (cef_control("44", 4, 3, 1, 4, 3, 1) * 2, "a second control record"),
        (cef_control("44", 777123, 3, 1, 4, 3), "is not a control record"),
    ],
)
def test_a_state_that_differs_from_its_control_file_is_refused(tmp_path, capsys, control, message):
    assert imported("cef", cef_zip(tmp_path / "cef", control), tmp_path / "in") == 2
    said = "".join(capsys.readouterr())
    assert message in said and "777123" not in said
    assert not list((tmp_path / "in").rglob("*.parquet"))


@pytest.mark.parametrize("units", [None, "RTYPE,HH_STATUS,COUNT\n{0},2,1,120000000\n{0},4,0,3\n"])
def test_a_count_is_imported_as_a_count(tmp_path, units):
    (tmp_path / "files").mkdir()
    at = "440070001011000"
    rows = f"{at},0,2,1,01,300000000\n{at},3,2,1,01,40\n{at},5,2,1,01,0\n"
    (tmp_path / "files/persons.csv").write_text(f"GEOID,GQTYPE_PL,VOTING_AGE,CENHISP,CENRACE,COUNT\n{rows}")
    if units:
        (tmp_path / "files/units.csv").write_text("GEOID," + units.format(at))
    assert imported("ppmf", tmp_path / "files", tmp_path / "in", "source.infer_units=true") == 0
    assert read(tmp_path, "in/persons.parquet").COUNT.tolist() == ["300000000", "40", "0"]
    found = read(tmp_path, "in/units.parquet").astype({"COUNT": int}).groupby("GQTYPE_PL").COUNT.sum()
    assert found.to_dict() == {"0": 120_000_000, "3": 3 if units else 1}
    assert das("check", input=tmp_path / "in", output=tmp_path / "out") == 0


def test_1940_imports_and_runs(tmp_path):
    text = ipums_household(1, 2, 10, gq=0)
    for serial in range(2, 30):
        text += ipums_household(serial, 2 + serial % 2, 10 * (serial % 3), gqtype=8 * (serial == 9))
        text += ipums_person(serial, 40, hispanic=serial % 5) + ipums_person(serial, serial, race=1 + serial % 6)
    (tmp_path / "EXT1940USCB.dat.gz").write_bytes(gzip.compress(text.encode()))
    assert imported("ipums1940", tmp_path / "EXT1940USCB.dat.gz", tmp_path / "in") == 0
    assert read(tmp_path, "in/units.parquet").HH_STATUS.value_counts().to_dict() == {"1": 27, "2": 1, "0": 1}
    assert das("run", product="ipums1940", budget_epsilon=10_000, input=tmp_path / "in", output=tmp_path / "out") == 0
    found = read(tmp_path, "out/microdata")
    assert (len(found), (found.AGE == "0").sum(), (found.GQTYPE == "8").sum(), (found.HISPAN == "1").sum()) == (
        56,
        16,
        2,
        23,
    )


def test_the_2018_test_keeps_its_county_total_and_occupied_units(real_data, tmp_path):
    source = real_data / "providence_2018"
    assert das("run", product="e2e2018", input=source, output=tmp_path / "out") == 0
    found, units = read(tmp_path, "out/microdata"), read(source, "units.parquet")
    occupied = geoid(units[units.HH_STATUS == "1"]).value_counts()
    assert len(found) == 29_225 and (geoid(found[found.GQTYPE_PL == "0"]).value_counts() - occupied >= 0).all()
    assert json.loads((tmp_path / "out/manifest.json").read_text())["epsilon"] == 0.2499


def test_a_large_csv_is_read_in_pieces_with_no_row_lost(tmp_path, monkeypatch):
    tables = village()
    source = write_input(tmp_path / "in", tables, "csv")
    for size in (7, 26, 100):
        monkeypatch.setattr(lines, "SPAN_BYTES", size)
        assert das("run", budget_rho=10**6, input=source, output=tmp_path / str(size)) == 0
        assert in_order(read(tmp_path, f"{size}/microdata"), PERSON).equals(in_order(tables["persons"], PERSON))
