"""`ddhc_a` and `ddhc_b` beside `pl94_persons`: `python -m benchmarks.groups_speed [SCALE [PRODUCT ...]]`."""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.common import real_input, report
from benchmarks.watch import watch

PRODUCTS = ("pl94_persons", "ddhc_a", "ddhc_b")


def main(scale: str, products: Sequence[str]) -> None:
    lists = f"groups.path={real_input('race_ethnicity_2020')}"
    with tempfile.TemporaryDirectory() as name:
        for size in ("0.0001", scale):  # the first compiles the kernels, which happens once for each installation
            source, rows = Path(name, size), []
            watch("synth", f"output.path={source}", f"scale={size}", lists)
            print(f"The input has {sum(file.stat().st_size for file in source.glob('*/*')) / 1e9:.1f} GB.", flush=True)
            keys = {"pl94_persons": [], "ddhc_a": [lists], "ddhc_b": [lists, f"given.release={source}-ddhc_a"]}
            for product in products:
                output = Path(f"{source}-{product}")
                run = watch(
                    "run", f"product={product}", f"input.path={source}", f"output.path={output}", *keys[product]
                )
                written = sum(file.stat().st_size for file in output.rglob("*") if file.is_file())
                memory = {f"{role}, MB": run.megabytes[role] for role in ("driver", "JVM", "worker", "all")}
                rows.append({"product": product, "seconds": run.seconds, **memory, "release, MB": written >> 20})
                if size == scale:
                    print(product, run.stages, run.summary, sep="\n", flush=True)
    report(f"groups_speed_{scale}", rows)


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "0.1", sys.argv[2:] or PRODUCTS)
