"""The examples run as a user runs them, each in a folder of its own."""

import subprocess
import sys

import pytest
from helpers import ROOT

RESULTS = {
    "first_release": ("first_release/manifest.json", "std_error"),
    "district_plans": ("district_plans/map.png", "The most even is plan"),
    "own_census": ("own_census/report/report.html", "Not stated"),
}


@pytest.mark.parametrize("example", sorted(path.stem for path in (ROOT / "examples").glob("*.py")))
def test_an_example_runs(example, tmp_path):
    command = [sys.executable, ROOT / f"examples/{example}.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    file, words = RESULTS[example]
    assert done.returncode == 0, done.stderr
    assert (tmp_path / file).is_file() and words in done.stdout
