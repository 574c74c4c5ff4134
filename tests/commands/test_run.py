"""Whole runs."""

import json
import shutil
import subprocess
import sys

import pytest
from helpers import PERSON, UNIT, das, geoid, in_order, read, snapshot, values, village, write_input

from das import api


def test_a_release_keeps_the_invariants_and_is_noisy(nation, release):
    truth, found, units = read(nation, "persons.parquet"), read(release, "microdata"), read(nation, "units.parquet")
    assert found.TABBLKST.value_counts().to_dict() == truth.TABBLKST.value_counts().to_dict()
    assert set(zip(geoid(found), found.GQTYPE_PL)) <= set(zip(geoid(units), units.GQTYPE_PL))
    assert not ((found.GQTYPE_PL == "3") & (found.VOTING_AGE == "1")).any()
    assert not in_order(found, PERSON).equals(in_order(truth, PERSON))
    assert json.loads((release / "manifest.json").read_text())["private"] is False
    assert [path.name for path in release.parent.iterdir()] == [release.name]


@pytest.mark.parametrize(
    ("product", "table", "columns"), [("pl94_persons", "persons", PERSON), ("pl94_units", "units", UNIT)]
)
def test_without_noise_the_output_is_the_input(nation, tmp_path, product, table, columns):
    assert das("run", input=nation, output=tmp_path / "out", product=product, budget_rho=1_000_000) == 0
    found = in_order(read(tmp_path, "out/microdata"), columns)
    assert found.equals(in_order(read(nation, f"{table}.parquet"), columns))


def test_estimation_needs_neither_the_input_nor_the_work_folder(tmp_path):
    source = write_input(tmp_path / "in", village(), "csv")
    for name in "ab":
        assert das("measure", input=source, output=tmp_path / name) == 0
    assert values(tmp_path / "a", "nmf") != values(tmp_path / "b", "nmf")
    shutil.rmtree(source)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]
    assert das("verify", release=tmp_path / "a") == 2
    assert api.estimate(f"release={tmp_path / 'a'}")["private"] is True
    assert das("estimate", release=tmp_path / "a", output=tmp_path / "c") == 0
    assert das("verify", release=tmp_path / "c") == 0
    assert values(tmp_path / "c", "mdf") == values(tmp_path / "a", "mdf")


def test_the_shape_of_the_measurements_does_not_depend_on_the_persons(tmp_path):
    shapes = []
    budget = "budget.mechanism=geometric", "budget.epsilon=200"  # the sampler's tables take longer as the noise grows
    tables = village()
    persons = tables["persons"]
    others = persons.assign(CENRACE="63", CENHISP="2", TABBLK=persons.TABBLK.replace("1001", "1000"))
    assert set(geoid(others)) != set(geoid(persons))  # a block is emptied, and a vacant one is filled
    for name, rows in (("a", persons), ("b", others)):
        source = write_input(tmp_path / f"in-{name}", tables | {"persons": rows})
        assert das("measure", *budget, input=source, output=tmp_path / name) == 0
        rows = read(tmp_path / name, "nmf")
        assert set(rows.mechanism) == {"geometric"}
        shapes.append((rows.assign(value=rows.value.map(len)).to_dict(), snapshot(tmp_path / name / "public")))
    assert shapes[0] == shapes[1]


def test_an_only_childs_budget_goes_to_its_parent(tmp_path):
    assert das("run", input=write_input(tmp_path / "in", village()), output=tmp_path / "out") == 0
    totals = read(tmp_path, "out/nmf").query("query == 'total'").set_index("geocode").scale
    assert totals["440010301002"] == "1930879772721/711732888020"
    assert [code for code in totals.index if code.startswith(("09", "440010301002"))] == ["440010301002", "09"]


def test_puerto_rico_is_its_own_root(tmp_path, capsys):
    tables = village()
    assert (
        das("run", input=write_input(tmp_path / "two", tables), output=tmp_path / "out", product="pl94_persons_pr") == 2
    )
    assert "has one state as its root" in capsys.readouterr().err
    one = {name: rows[rows.iloc[:, 0].str.startswith("44")] for name, rows in tables.items()}
    manifest = api.run(
        f"input.path={write_input(tmp_path / 'one', one)}", f"output.path={tmp_path}/out", "product=pl94_persons_pr"
    )
    assert manifest["geolevels"][0] == "state"
    assert len(read(tmp_path, "out/microdata")) == len(one["persons"])


def test_a_finished_plan_is_left_alone_and_another_is_refused(nation, release, capsys):
    before = snapshot(release)
    assert das("run", input=nation, output=release, noise_test_seed=1) == 0
    assert "already finished" in capsys.readouterr().out
    assert das("run", input=nation, output=release, noise_test_seed=1, budget_rho=1) == 2
    assert "another plan, which differs in: budget" in capsys.readouterr().err
    assert snapshot(release) == before


def test_a_small_gurobi_licence_is_refused_before_any_noise(nation, tmp_path, capsys):
    assert das("run", input=nation, output=tmp_path / "out", solver="gurobi") == 2
    assert "licence is too small" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
    source = write_input(tmp_path / "in", village())
    manifest = api.run(f"input.path={source}", f"output.path={tmp_path}/out", "product=pl94_units", "solver=gurobi")
    assert manifest["solver"] == "gurobi"


@pytest.mark.parametrize("area", ["providence_2018", "perry_al_2010ppmf"])
def test_real_data_passes_the_independent_check(real_data, tmp_path, area):
    assert das("run", input=real_data / area, output=tmp_path / "out", noise_test_seed=1) == 0
    check = [sys.executable, real_data.parent / "tools/check_release.py", real_data / area, tmp_path / "out"]
    assert subprocess.run(check, capture_output=True, text=True).stdout.endswith("all checks hold\n")
