"""Units that agree with an earlier release of persons."""

import pytest
from helpers import das, geoid, read, village, write_input

from das import api


def impossible_blocks(persons, units):
    residents, occupied = geoid(persons[persons.GQTYPE_PL == "0"]), geoid(units[units.HH_STATUS == "1"])
    residents, occupied = residents.value_counts().align(occupied.value_counts(), fill_value=0)
    return (((residents > 0) & (occupied == 0)) | (occupied > residents)).sum()


@pytest.mark.parametrize("estimator", ["topdown", "gls", "bayes"])
def test_no_block_is_impossible(nation, release, tmp_path, estimator):
    keys = f"input.path={nation}", "product=pl94_units", f"estimator={estimator}", "spark.blocks_per_task=200"
    manifest = api.run(*keys, f"output.path={tmp_path}/with", f"given.release={release}", "spine=optimized")
    assert impossible_blocks(read(release, "microdata"), read(tmp_path, "with/microdata")) == 0
    assert impossible_blocks(read(release, "microdata"), read(nation, "units.parquet")) > 0
    assert manifest["not_private_because"] == ["it builds on a release that is not private"]


def test_the_wrong_release_is_refused(nation, release, tmp_path, capsys):
    other = write_input(tmp_path / "in", village())
    assert das("run", input=other, output=tmp_path / "a", product="pl94_units", given_release=release) == 2
    assert "made from other units" in capsys.readouterr().err
    assert das("run", input=nation, output=tmp_path / "b", given_release=release) == 2
    assert "cannot be made to agree" in capsys.readouterr().err
    assert das("run", input=nation, output=tmp_path / "c", product="pl94_units", given_release=nation) == 2
    assert "is not a release" in capsys.readouterr().err
