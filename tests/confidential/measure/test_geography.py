"""Which columns of the geography are published, and the refusal of those that repeat confidential counts."""

import pytest
from helpers import das, geoid, read, snapshot, village, write_input
from tiny import tables

from das import api
from das.confidential.measure import leaks


def with_columns(tiny, **columns):
    tables()["geography"].assign(**columns).to_csv(tiny.source / "geography.csv", index=False)


def test_the_columns_are_listed_and_can_be_chosen(tiny, capsys):
    with_columns(tiny, WARD=list("xxyyz"), NOTE="secret")
    assert tiny.das("check") == 0 and "GEOID, WARD, NOTE." in capsys.readouterr().out
    assert tiny.das("check", geography_publish="WORD") == 2 and "Did you mean WARD" in capsys.readouterr().err
    assert tiny.das("run", geography_publish="ward") == tiny.das("run", geography_publish="WARD") == 0
    assert list(read(tiny.out, "public/geography")) == ["GEOID", "WARD"]
    assert "as they came: GEOID, WARD." in (tiny.out / "certificate.html").read_text()
    assert tiny.das("run", geography_publish="none") == 2 and "other columns" in capsys.readouterr().err


@pytest.mark.parametrize("nothing", ["none", "", "[]"])
def test_nothing_of_a_withheld_column_is_in_the_release(tiny, nothing):
    found = []
    for name, counts in (("a", [10, 20, 30, 40, 50]), ("b", [11, 20, 30, 40, 49])):
        with_columns(tiny, POP=counts)
        keys = {"product": tiny.product, "input": tiny.source, "output": tiny.folder / name}
        assert das("run", geography_publish=nothing, **keys) == 0
        found.append(snapshot(tiny.folder / name / "public"))
    assert found[0] == found[1]


@pytest.mark.parametrize(
    "counts",
    [
        [10, 20, 30, 40, 50],
        ["10.0", " 20", "030", "40,0", ""],
        ["1.000000e+01", "2E1", "3.0e+01", "4e1", "5e+1"],
        [10, 20, 31, 40, 50],
        [30, 30, 70, 70, 50],  # the regions' totals
        [2, 4, 6, 8, 10],  # the women
        [6, 13, 20, 26, 33],  # all but the youngest
        [10, 50, 50, 90, 90],  # the wards' totals
    ],
)
def test_a_column_of_true_counts_is_refused_before_anything_is_written(tiny, capsys, counts):
    with_columns(tiny, WARD=list("xyyzz"), SIZE=counts)
    for keys in ({}, {"geography_publish": "SIZE,WARD"}):
        assert tiny.das("run", **keys) == 2 and tiny.is_untouched()
        assert "column SIZE repeats confidential counts" in capsys.readouterr().err
    assert tiny.das("special-tab", areas_column="SIZE", budget_rho=1, output=tiny.folder / "t.csv") == 2
    assert tiny.das("run", geography_publish="WARD") == 0


@pytest.mark.parametrize("numbers", [[150] * 5, [9, 22, 30, 37, 55], [1, 1, 2, 2, 3], [0] * 5, [2] * 5])
def test_an_invariant_or_other_numbers_are_not_taken_for_counts(tiny, numbers):
    with_columns(tiny, SIZE=numbers)
    assert tiny.das("check") == 0


@pytest.mark.parametrize(
    ("product", "counted", "digits", "message"),
    [
        ("pl94_persons", "adults, in an earlier edit", 15, "repeats confidential counts"),
        ("pl94_persons", "persons", 5, "repeats confidential counts"),
        ("pl94_persons", "adults", 2, "repeats confidential counts"),
        ("pl94_persons", "persons", 2, None),
        ("pl94_persons", "homes", 15, None),
        ("pl94_persons", "homes", 5, None),
        ("pl94_persons", "occupied homes", 15, "seems to count some of each area's units"),
        ("pl94_units", "homes", 15, None),
        ("pl94_units", "homes", 12, None),
        ("pl94_units", "occupied homes", 2, "repeats confidential counts"),
        ("pl94_units", "persons", 15, "seems to count persons"),
    ],
)
def test_counts_of_any_area_are_found_across_tasks_and_invariants_are_not(
    nation, tmp_path, monkeypatch, capsys, product, counted, digits, message
):
    monkeypatch.setattr(leaks, "_BLOCKS_AT_A_TIME", 1)  # so that every pack is a task
    source = {name: read(nation, f"{name}.parquet") for name in ("persons", "units", "geography")}
    persons, units, geography = source.values()
    rows = {
        "persons": persons,
        "adults": persons[persons.VOTING_AGE == "2"],
        "adults, in an earlier edit": persons[persons.VOTING_AGE == "2"][20:],
        "homes": units[units.RTYPE == "2"],
        "occupied homes": units[units.HH_STATUS == "1"],
    }[counted]
    counts = geoid(rows).str[:digits].value_counts().reindex(geography.GEOID.str[:digits], fill_value=0)
    write_input(tmp_path / "in", source | {"geography": geography.assign(N=counts.to_numpy())})
    keys = {"input": tmp_path / "in", "output": tmp_path / "out", "product": product, "spark_blocks_per_task": 40}
    assert das("check", **keys) == (2 if message else 0)
    if message:
        assert f"column N {message}" in capsys.readouterr().err
        assert das("check", **keys, geography_publish="N") == (0 if message.startswith("seems") else 2)


def test_a_few_small_codes_are_not_taken_for_one_of_many_cells(tmp_path):
    source = village()  # the two districts have 2 and 3 persons of one race
    source["geography"]["DISTRICT"] = ["3", "3", "3", "3", "2", "3"]
    source["persons"].loc[[0, 1, 4], "CENRACE"] = source["persons"].loc[[12, 13], "CENRACE"] = "07"
    assert das("check", input=write_input(tmp_path / "in", source), output=tmp_path / "out") == 0


@pytest.mark.parametrize(("name", "has_given"), [("POP2020", False), ("SIZE", True)])
def test_a_run_on_units_does_not_publish_the_persons_counts_by_default(tmp_path, capsys, name, has_given):
    source = village()
    source["geography"][name] = [0, 4, 7, 4, 4, 0]
    keys = {"input": write_input(tmp_path / "in", source), "output": tmp_path / "units", "product": "pl94_units"}
    if has_given:
        api.run(f"input.path={tmp_path}/in", f"output.path={tmp_path}/persons", "geography.publish=PLACE")
        keys["given_release"] = tmp_path / "persons"
    assert das("run", **keys) == 2 and f"column {name}" in capsys.readouterr().err
    assert das("run", **keys, geography_publish="PLACE") == 0


def test_the_spine_uses_its_columns_whether_or_not_they_are_kept(nation, tmp_path, capsys):
    keys = {"input": nation, "product": "pl94_units", "spine": "optimized"}
    assert das("measure", **keys, output=tmp_path / "all") == 0
    assert das("measure", **keys, output=tmp_path / "none", geography_publish="none") == 0
    assert read(tmp_path, "all/public/spine.parquet").equals(read(tmp_path, "none/public/spine.parquet"))
    assert das("run", **keys, output=tmp_path / "none", geography_publish="none") == 0
    assert das("check", **keys, output=tmp_path / "none", geography_publish="none") == 0
    for said in (capsys.readouterr().out, (tmp_path / "none/certificate.html").read_text()):
        assert "PLACE" in said.partition("shows which blocks share an area of")[2].partition(".")[0]
    assert das("check", **keys, output=tmp_path / "out", geography_publish="none", spine_follow="SLDL") == 2
