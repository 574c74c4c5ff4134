"""Tables and the Bureau's layouts, out; and each export back in."""

import os
import shutil

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from helpers import PERSON, UNIT, das, das_process, geoid, in_order, read, values, village, write_input

from das import api


@pytest.fixture(scope="module")
def pair(nation, tmp_path_factory):
    """Persons and units, on a spine with tribal parts."""
    folder = tmp_path_factory.mktemp("pair")
    keys = f"input.path={nation}", "spine=optimized", "spark.blocks_per_task=300"
    api.run(*keys, f"output.path={folder}/persons")
    api.run(*keys, f"output.path={folder}/units", "product=pl94_units", f"given.release={folder}/persons")
    return folder


def both(pair):
    return f"[{pair}/persons,{pair}/units]"


@pytest.mark.parametrize(("written", "again"), [("mdf_text", "mdf"), ("ppmf", "ppmf"), ("pl94", "pl94")])
def test_an_export_reads_back_to_the_same_counts(pair, tmp_path, written, again):
    assert das("export", release=both(pair), format=written, output=tmp_path / "files") == 0
    assert das("import", source_format=again, source_path=tmp_path / "files", output=tmp_path / "in") == 0
    persons, units = read(tmp_path, "in/persons.parquet"), read(tmp_path, "in/units.parquet")
    ours, our_units = read(pair, "persons/microdata"), read(pair, "units/microdata")
    # Summary files do not cross group quarters with the rest, or count facilities; the MDF does not give their types.
    for columns in [PERSON[:5], PERSON[:4] + PERSON[5:]] if written == "pl94" else [PERSON]:
        assert in_order(persons, columns).equals(in_order(ours, columns))
    if written == "pl94":
        units, our_units = units[units.RTYPE == "2"], our_units[our_units.RTYPE == "2"]
    columns = UNIT if written == "ppmf" else [*UNIT[:5], "HH_STATUS"]
    assert in_order(units, columns).equals(in_order(our_units, columns))
    assert das("check", input=tmp_path / "in", output=tmp_path / "out") == 0


def test_the_legacy_files_have_the_layouts_fields(pair, tmp_path):
    api.export(f"release={both(pair)}", "format=pl94", f"output.path={tmp_path}")
    parts = [
        pd.read_csv(tmp_path / f"al{part}2020.pl", sep="|", header=None, dtype=str)
        for part in ("geo", "00001", "00002", "00003")
    ]
    assert [part.shape[1] for part in parts] == [97, 149, 152, 15]
    totals = parts[0][90].astype(int).groupby(parts[0][2]).sum()
    assert set(totals[["040", "050", "060", "140", "150", "620", "750"]]) == {
        (read(pair, "persons/microdata").TABBLKST == "01").sum()
    }


@pytest.fixture(scope="module")
def bureau(pair, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bureau")
    api.export(f"release={both(pair)}", "format=bureau_nmf", f"output.path={folder}")
    return folder


def test_the_bureaus_measurements_are_laid_out_as_its_readers_need(bureau):
    run, above = bureau / "US_Person_PL_PROD", {""}
    assert all(len(files) <= (0 if folders else 1) for _, folders, files in os.walk(run))
    assert all(pq.read_metadata(file).num_rows for file in run.rglob("part-*"))
    bypassed = [folder for folder in run.glob("*/DPQuery/State=*") if not list(folder.iterdir())]
    assert bypassed and all(list((folder.parents[1] / "Constraint" / folder.name).iterdir()) for folder in bypassed)
    for level, length in {"US": 0, "State": 3, "County": 9, "Tract": 13, "Block_Group": 15, "Block": 31}.items():
        limits, answers = (read(run, f"{level}.parquet/{kind}") for kind in ("Constraint", "DPQuery"))
        codes = set(limits.geocode)
        assert {len(code) for code in codes} == {length} and set(answers.geocode) <= codes
        assert {code[: len(min(above))] for code in codes} == above
        assert all(set(limits.geocode[limits.query_name == f"hhgq_total_{side}_con"]) == codes for side in ("lb", "ub"))
        assert (answers.query_shape.map(np.prod) == answers.value.map(len)).all()
        above = codes
    assert "votingage * hispanic_dpq" in set(answers.query_name) and any(code[0] == "1" for code in codes)


@pytest.mark.parametrize(("run", "name"), [("US_Person_PL_PROD", "persons"), ("US_Unit_PL_PROD", "units")])
def test_the_bureaus_measurements_read_back_to_the_same_estimates(pair, bureau, tmp_path, run, name):
    assert das("import", source_format="bureau_nmf", source_path=bureau / run, output=tmp_path / "nmf") == 0
    assert values(tmp_path / "nmf", "nmf") == values(pair / name, "nmf")
    manifest = api.estimate(f"release={tmp_path}/nmf")
    assert manifest["rho"] == api.verify(f"release={pair / name}")["rho"]
    if name == "persons":
        assert values(tmp_path / "nmf", "mdf") == values(pair / name, "mdf")


def test_chosen_states_of_the_bureaus_measurements(pair, bureau, tmp_path, capsys):
    run = shutil.copytree(bureau / "US_Person_PL_PROD", tmp_path / "run")
    keys = "source.format=bureau_nmf", f"source.path={run}", "source.states=1,04", f"output.path={tmp_path}/nmf"
    assert das("import", *keys) == 2
    assert "source.totals" in capsys.readouterr().err
    assert das("import", *keys, source_totals=bureau / "state_totals.csv") == 0
    expected = read(pair, "persons/microdata").TABBLKST.value_counts()[["01", "04"]].to_dict()
    for estimator in ("topdown", "gls"):
        assert das("estimate", release=tmp_path / "nmf", estimator=estimator, output=tmp_path / estimator) == 0
        assert read(tmp_path, f"{estimator}/microdata").TABBLKST.value_counts().to_dict() == expected
    assert das("query", release=tmp_path / "nmf", geolevel="state", output=tmp_path / "q.csv") == 0
    assert pd.read_csv(tmp_path / "q.csv").estimate.round().tolist() == list(expected.values())
    (tmp_path / "wrong.csv").write_text(f"STATE,POP\n01,{expected['01']}\n04,{expected['04'] + 100}\n")
    assert das("import", *keys, source_totals=tmp_path / "wrong.csv", output=tmp_path / "wrong") == 2
    assert "State 04 is measured at" in capsys.readouterr().err
    shutil.rmtree(run / "Block.parquet/DPQuery/State=004")
    assert das("import", *keys, source_totals=bureau / "state_totals.csv", output=tmp_path / "holed") == 2
    assert "no measurements for 04" in capsys.readouterr().err


def test_tables_need_no_java_and_match_the_microdata(pair, nation, tmp_path):
    keys = f"release={both(pair)}", "areas.column=SLDL", "areas.within=state", "query=P2,H1,hhinstlevels*votingage"
    done = das_process("tabulate", *keys, f"output.path={tmp_path}", env=os.environ | {"JAVA_HOME": "/nowhere"})
    assert done.returncode == 0, done.stderr
    persons, geography = read(pair, "persons/microdata"), read(nation, "geography.parquet").set_index("GEOID")
    persons["area"] = persons.TABBLKST + "-" + geography.SLDL[geoid(persons)].to_numpy()
    table = pd.read_csv(tmp_path / "SLDL/P2.csv", index_col="area")
    assert (
        table.P0020006.to_dict()
        == ((persons.CENHISP == "1") & (persons.CENRACE == "02")).groupby(persons.area).sum().to_dict()
    )
    label = pd.read_csv(tmp_path / "labels.csv", index_col="cell").label["P0020006"]
    assert label == "Total: Not Hispanic or Latino: Population of one race: Black or African American alone"
    crossed = read(tmp_path, "SLDL/pl94_persons.hhinstlevels_by_votingage.parquet")
    found = crossed.query("hhinstlevels == 'Household' and votingage == 'Under 18'").set_index("area")["count"]
    assert (
        found.to_dict()
        == ((persons.GQTYPE_PL == "0") & (persons.VOTING_AGE == "1")).groupby(persons.area).sum().to_dict()
    )


def test_an_area_named_like_a_formula_stays_text(tmp_path):
    tables = village()
    tables["geography"]["PLACE"] = ["=1+1", "@SUM(A1)"] * 3
    assert das("run", input=write_input(tmp_path / "in", tables), output=tmp_path / "out") == 0
    assert das("tabulate", release=tmp_path / "out", areas_column="PLACE", output=tmp_path / "t") == 0
    assert pd.read_csv(tmp_path / "t/PLACE/P1.csv").area.tolist() == ["'=1+1", "'@SUM(A1)"]
    assert read(tmp_path, "t/PLACE/P1.parquet").area.tolist() == ["=1+1", "@SUM(A1)"]
    (tmp_path / "out/manifest.json").unlink()
    assert das("export", release=tmp_path / "out", format="ppmf", output=tmp_path / "e") == 2
