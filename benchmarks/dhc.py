"""The four releases of a made-up census, on one ledger: `python -m benchmarks.dhc [SCALE [PRODUCT ...]]`.

They are the tuned chain, and then any products that are named. Each run ends by verifying its release. With no
arguments, it is a state of a million persons, the Bureau's plans are run too, and `das check` foretells each run.
"""

import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.common import report
from benchmarks.watch import watch

TUNED = ["pl94_persons_tuned", "pl94_units", "dhc_persons_tuned", "dhc_households_tuned"]
GIVEN = {
    "pl94_units": "pl94_persons_tuned",
    "dhc_persons": "pl94_persons_tuned",
    "dhc_persons_tuned": "pl94_persons_tuned",
    "dhc_households": "pl94_units",
    "dhc_households_tuned": "pl94_units",
}


def megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def run_keys(folder: Path, product: str) -> list[str]:
    keys = [f"product={product}", f"input.path={folder}/in", f"output.path={folder / product}"]
    if product in GIVEN:
        keys.append(f"given.release={folder / GIVEN[product]}")
    if product == "pl94_units":
        keys.append("estimator=gls")
    return keys


def row_of(folder: Path, product: str, account: list[str], *, foretells: bool) -> dict[str, Any]:
    if foretells:
        print(product, *re.findall("It would take.*", watch("check", *run_keys(folder, product)).said), flush=True)
    run = watch("run", *run_keys(folder, product), *account)
    row = {
        "product": product,
        "seconds": run.seconds,
        **{f"{role}, MB": run.megabytes[role] for role in ("driver", "worker", "all")},
        "measurements, MB": megabytes(folder / product / "nmf"),
        "release, MB": megabytes(folder / product),
    }
    print(row, run.stages, run.summary, sep="\n", flush=True)
    return row


def main(size: list[str], others: list[str], *, foretells: bool) -> None:
    with tempfile.TemporaryDirectory() as name:
        small, folder = Path(name, "small"), Path(name, "census")
        watch("synth", f"output.path={small}/in", "scale=0.0001")
        for product in TUNED:  # which compiles the kernels, as happens once for each installation
            watch("run", *run_keys(small, product), "engine=local")
        print(watch("synth", f"output.path={folder}/in", *size).summary, flush=True)
        account = [f"ledger.path={folder}/ledger", "dataset.id=census"]
        watch("ledger", *account, "ledger.cap_rho=7.7")
        rows = [row_of(folder, product, account, foretells=foretells) for product in TUNED]
        for product in others:
            rows.append(row_of(folder, product, account=[], foretells=foretells))
            shutil.rmtree(folder / product)
    report(f"dhc_{size[0].removeprefix('scale=')}", rows)


if __name__ == "__main__":
    if sys.argv[1:]:
        main([f"scale={sys.argv[1]}"], others=sys.argv[2:], foretells=False)
    else:
        main(["scale=0.00305", "states=1"], others=["pl94_persons", "dhc_persons", "dhc_households"], foretells=True)
