"""Compile Numba's kernels by using them, so that the processes of `make test` do not each compile their own."""

import io
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from tiny import PRODUCT, Tiny, write_product

from das import api
from das.engine import choice
from das.engine.tasks import IN_PROCESS
from das.public.estimate import basis

if __name__ == "__main__":
    choice._default = lambda *_: IN_PROCESS
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        tiny = Tiny(Path(folder))
        api.measure(f"product={tiny.product}", f"input.path={tiny.source}", f"output.path={tiny.out}")
        for estimator in ("topdown", "gls", "bayes"):
            api.estimate(f"release={tiny.out}", f"estimator={estimator}", f"output.path={folder}/{estimator}")
        api.replicate(f"release={folder}/gls", f"output.path={folder}/replicates", "count=2")
        possible = write_product(f"{folder}/possible.yaml", budget=PRODUCT["budget"] | {"answers": "possible"})
        api.run(f"product={possible}", f"input.path={tiny.source}", f"output.path={folder}/possible")
        basis.MAX_ENTRIES = 0  # so that even this product is taken one query at a time
        api.estimate(f"release={tiny.out}", f"output.path={folder}/by_query")
        api.query(f"release={tiny.out}", "geolevel=town", f"output.path={folder}/towns.csv")
