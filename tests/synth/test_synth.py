"""The made-up nation against the real one. An easy nation would flatter every benchmark."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import PERSON, geoid, read, snapshot

from das import api
from das.synth.areas import lay_out_blocks, plan_nation
from das.synth.groups import CodeBook
from das.synth.people import populate

QUANTILES = [0.1, 0.5, 0.9]
NATION = plan_nation(1, 1, None)


@pytest.fixture(scope="module")
def sample():
    """Every sixtieth tract of the nation."""
    tracts = NATION.take(slice(None, None, 60))
    blocks = lay_out_blocks(tracts, 1, 0)
    persons, units = populate(tracts.leaning, blocks, CodeBook(("1",), ("2",), ("3",)), 1, 0)
    counts = persons.group_by(PERSON).aggregate([([], "count_all")]).rename_columns({"count_all": "count"})
    counts = counts.cast(pa.schema([*((name, pa.string()) for name in PERSON), ("count", pa.int64())])).to_pandas()
    return blocks.geography.to_pandas(), counts.assign(GEOID=geoid(counts)), units.select(PERSON[:4]).to_pandas()


def test_states_and_counties_fan_out_as_the_real_ones(real_data):
    counties, states = (pd.read_csv(real_data / f"national_2020/{name}.csv") for name in ("counties", "states"))
    tracts = pd.DataFrame({"state": NATION.state, "county": NATION.county}).value_counts()
    in_state = tracts.groupby("state").size()
    assert (len(in_state), len(tracts), tracts.sum()) == (len(states), len(counties), counties.TRACTS.sum())
    assert (in_state.max(), tracts.max()) == pytest.approx((states.COUNTIES.max(), counties.TRACTS.max()), abs=2)
    assert tracts.quantile([*QUANTILES, 0.99]).tolist() == pytest.approx(
        counties.TRACTS.quantile([*QUANTILES, 0.99]).tolist(), rel=0.15
    )
    assert in_state.quantile(QUANTILES).tolist() == pytest.approx(states.COUNTIES.quantile(QUANTILES), rel=0.15)


def test_its_sizes_are_the_real_ones(real_data, sample):
    geography, counts, units = sample
    groups, states = (
        read(real_data, "national_2020/block_groups.parquet"),
        pd.read_csv(real_data / "national_2020/states.csv"),
    )
    with_units = len(units.drop_duplicates(PERSON[:4]))
    sizes = counts["count"].sum(), geography.GEOID.str[:12].nunique(), len(geography), with_units, len(units)
    real = groups.POP.sum(), len(groups), states.BLOCKS.sum(), 5_900_000, states.HOUSING_UNITS.sum()
    assert 60 * np.array(sizes) == pytest.approx(real, rel=0.05)
    in_group = counts.groupby(counts.GEOID.str[:12])["count"].sum()
    assert in_group.quantile(QUANTILES).tolist() == pytest.approx(groups.POP.quantile(QUANTILES), rel=0.12)


def test_it_has_as_many_non_zero_cells_as_real_areas(real_data, sample):
    counts, real = sample[1], read(real_data, "rhode_island_2010/persons.parquet").drop_duplicates(PERSON)
    real = real.assign(GEOID=geoid(real))

    def cells(rows, digits):
        return (
            len(rows.assign(GEOID=rows.GEOID.str[:digits]).drop_duplicates(["GEOID", *PERSON[4:]]))
            / rows.GEOID.str[:digits].nunique()
        )

    for digits in (11, 12, 15):
        assert 1 <= cells(counts, digits) / cells(real, digits) < 1.6
    # The sample has 5.5 million persons, about as many as the median state.
    states = pd.read_csv(real_data / "national_2020/state_histograms.csv").query("COUNT > 0").groupby("STATE").size()
    assert len(counts.drop_duplicates(PERSON[5:])) == pytest.approx(states.median(), rel=0.1)


def test_synth_is_seeded(nation, tmp_path):
    for seed in (1, 2):
        api.synth(f"output.path={tmp_path}/{seed}", "scale=0.0001", f"seed={seed}")
    assert snapshot(tmp_path / "1") == snapshot(nation) != snapshot(tmp_path / "2")
    assert pd.read_parquet(nation / "geography.parquet").GEOID.str[:2].nunique() == 3
