import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import PERSON, das, geoid, in_order, read, values

from das.model.product_yaml import parse_product
from das.model.spine import SpineRule, spine_columns
from das.store.products import product_document

PERSONS = parse_product(product_document("pl94_persons"), "pl94_persons")


def spine_of(rule, state="44", **columns):
    blocks = pd.DataFrame({"GEOID": [f"{state}007000100{1000 + 25 * i}" for i in range(64)], **columns})
    units = np.eye(8, dtype=int)[[0] * 64]
    units[5, 3] = 1
    return pa.table(spine_columns(rule, PERSONS, pa.table(blocks), units)).to_pandas()


def test_the_optimized_spine_follows_every_area():
    tribal = ["9999"] * 60 + ["8000", "0010", "0010R", "9400"]
    spine = spine_of(
        SpineRule("optimized", ("SLDL",)), AIANHH=tribal, PLACE=["1"] * 20 + ["2"] * 44, SLDL=["a", "b"] * 32
    )
    assert list(spine.state) == ["44"] * 61 + ["44-AIAN"] * 3
    assert list(spine.tract.unique()) == ["44007000100", "44007000100-AIAN"]
    assert spine.block_group[:60].value_counts(sort=False).tolist() == [10, 9, 1, 10, 10, 10, 10]
    assert list(spine.block_group[:2]) == ["44007000100-001", "44007000100-002"]


@pytest.mark.parametrize(("state", "sizes"), [("44", [21, 1, 21, 21]), ("48", [9, 1, 21, 21, 12])])
def test_the_bureaus_rule_follows_divisions_or_places_in_short_runs(state, sizes):
    spine = spine_of(SpineRule("bureau2020"), state, PLACE=["1"] * 10 + ["2"] * 54, COUSUB="1")
    assert spine.block_group.value_counts(sort=False).tolist() == sizes


def test_a_split_spine_is_repeatable_and_keeps_whole_states_exact(nation, tmp_path):
    keys = {"input": nation, "spine": "optimized", "noise_test_seed": 2, "estimator": "bayes"}
    assert das("run", output=tmp_path / "a", **keys) == 0
    assert das("run", output=tmp_path / "b", spark_blocks_per_task=100, **keys) == 0
    assert values(tmp_path / "a", "mdf") == values(tmp_path / "b", "mdf")
    found, truth = read(tmp_path, "a/microdata"), read(nation, "persons.parquet")
    assert found.TABBLKST.value_counts().to_dict() == truth.TABBLKST.value_counts().to_dict()
    assert set(geoid(found)) <= set(read(nation, "geography.parquet").GEOID)
    parts = read(tmp_path, "a/public/geounits.parquet").groupby("state").total.first()
    assert parts["01"] == parts["01-AIAN"] == (truth.TABBLKST == "01").sum()


def test_without_noise_bayes_on_the_bureaus_spine_gives_the_input(nation, tmp_path):
    assert das("run", input=nation, output=tmp_path / "a", spine="bureau2020", estimator="bayes", budget_rho=10**6) == 0
    assert in_order(read(tmp_path, "a/microdata"), PERSON).equals(in_order(read(nation, "persons.parquet"), PERSON))


@pytest.mark.parametrize(
    ("keys", "message"),
    [("spine.follow=SLDL", "Add spine=optimized"), ("spine=optimized spine.follow=[VTD]", "no column VTD")],
)
def test_a_spine_that_cannot_be_built_is_refused(nation, tmp_path, capsys, keys, message):
    assert das("run", *keys.split(), input=nation, output=tmp_path / "out") == 2
    assert message in capsys.readouterr().err
