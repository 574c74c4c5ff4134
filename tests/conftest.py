"""Every test that needs Spark shares the one local session that the first of them starts."""

from pathlib import Path

import pytest

from das import api

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA.is_dir():
        pytest.skip("the real census data is not beside the checkout")
    return REAL_DATA


@pytest.fixture(scope="session")
def nation(tmp_path_factory):
    """Three made-up states, with about 30,000 persons."""
    folder = tmp_path_factory.mktemp("nation") / "input"
    api.synth(f"output.path={folder}", "scale=0.0001")
    return folder


@pytest.fixture(scope="session")
def release(nation, tmp_path_factory):
    """Tests that change it work on a copy."""
    folder = tmp_path_factory.mktemp("release") / "persons"
    api.run(f"input.path={nation}", f"output.path={folder}", "noise.test_seed=1")
    return folder
