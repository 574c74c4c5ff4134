"""An install that nothing can be written beside."""

import os
import shutil
import subprocess
import sys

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
