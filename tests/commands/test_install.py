"""The package as it is installed: from a wheel, and where nothing can be written beside it."""

import os
import shutil
import subprocess
import sys
import zipfile

from helpers import ROOT

KERNEL = """
import numpy as np
from das import api
from das.confidential.noise import sampler
draws = np.zeros((1, 1), np.int32)
unsettled = sampler._look_up(np.array([7], np.int32), np.zeros((1, 1), np.uint16), draws)
print(sampler.__file__, unsettled.size, draws.item())
"""


def test_kernels_run_with_no_folder_for_their_cache(tmp_path):
    """A file stands where each folder would have to be made, which stops root too."""
    shutil.copytree(ROOT / "das", tmp_path / "das", ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [path for path in tmp_path.rglob("*") if path.is_dir()]:
        (folder / "__pycache__").touch()
    env = {"PATH": os.defpath, "HOME": os.devnull}
    done = subprocess.run([sys.executable, "-c", KERNEL], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.stdout.split() == [str(tmp_path / "das/confidential/noise/sampler.py"), "0", "7"], done.stderr


def test_a_wheel_holds_every_file_of_the_package(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    for name in ("das", "conf"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=ignored)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    sources = [path.relative_to(tmp_path) for path in tmp_path.glob("*/**/*") if path.is_file()]
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert {f"das/{str(path).removeprefix('das/')}" for path in sources} <= set(wheel.namelist())
