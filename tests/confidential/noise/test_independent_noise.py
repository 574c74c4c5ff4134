"""No two measurements share their noise, within a release or between two. Shared noise would cancel in a difference."""

import numpy as np
import pandas as pd
import pytest
from tiny import PRODUCT, write_product

AGES = 500
EMPTY = slice(6, AGES)  # no one has these answers to either query, so they are pure noise


@pytest.fixture
def wide(tiny):
    write_product(
        tiny.product,
        attributes=PRODUCT["attributes"] | {"age": {"column": "AGE", "codes": f"0..{AGES - 1}"}},
        budget=PRODUCT["budget"] | {"queries": {"age": "1/2", "detailed": "1/2"}},
    )
    return tiny


def noise_of(release):
    """A row for each geounit and query."""
    return np.array([answers[EMPTY] for answers in pd.read_parquet(release / "nmf").value])


def largest_correlation(rows):
    """For independent noise, the chance that this passes 0.4 is under 1e-12."""
    return np.abs(np.triu(np.corrcoef(rows), 1)).max()


@pytest.mark.parametrize("blocks_per_task", [1, 100])
def test_each_geounit_and_query_has_its_own_noise(wide, blocks_per_task):
    assert wide.das("measure", spark_blocks_per_task=blocks_per_task) == 0
    noise = noise_of(wide.out)
    assert len(noise) >= 16 and largest_correlation(noise) < 0.4


def test_each_run_has_its_own_noise(wide):
    for name in "ab":
        assert wide.das("measure", output=wide.folder / name, ledger_revision=name) == 0
    assert largest_correlation(np.vstack([noise_of(wide.folder / name) for name in "ab"])) < 0.4
