"""Write what one version of das writes, on made-up data, for later versions to be tested against.

Run it with that version installed: python tests/frozen/freeze.py EMPTY_FOLDER ARCHIVE.tar.xz
The folder's path is kept in the ledger and the run key's file, so choose one that says nothing about the machine.
"""

import inspect
import json
import os
import shutil
import sys
import tarfile
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

from helpers import village, write_input

from das import api
from das.commands import COMMANDS
from das.config import presets
from das.measure import stages
from das.spark import Cluster

ACCOUNT = "ledger.path=ledger", "dataset.id=village"
OWN_PRODUCT = """
name: own
geography: {columns: [REGION, TOWN], levels: {nation: 0, region: REGION, town: TOWN}}
attributes:
  use: {column: USE, codes: {Home: 0, Shop: 1}}
  age: {column: AGE, bins: [0, 18, 65, 120]}
exact_totals: nation
budget:
  mechanism: geometric
  epsilon: 2
  geolevels: {nation: 1/4, region: 1/4, town: 1/2}
  queries: {total: 1/4, detailed: 3/4}
"""


def write_inputs():
    tables = village()
    persons, units = tables["persons"], tables["units"]
    in_facility, is_occupied = persons.GQTYPE_PL != "0", units.HH_STATUS == "1"
    tables["persons"] = persons.assign(
        GQTYPE=in_facility.map({True: "301", False: "000"}),
        RELSHIP=in_facility.map({True: "37", False: "25"}),
        LIVE_ALONE=in_facility.map({True: "0", False: "2"}),
        QSEX="2",
        QAGE=persons.VOTING_AGE.map({"1": "9", "2": "44"}),
    )
    household = {"TEN": "3", "HHSIZE": "4", "HHT": "1", "HHSEX": "2", "THHLDRAGE": "3", "THHSPAN": "1", "THHRACE": "01"}
    tables["units"] = units.assign(
        GQTYPE=units.GQTYPE_PL.map({"0": "000", "3": "301"}),
        VACS=units.HH_STATUS.map({"0": "0", "1": "0", "2": "1"}),
        **{name: is_occupied.map({True: code, False: "0"}) for name, code in household.items()},
    )
    write_input("input", tables, "csv")
    Path("own_input").mkdir()
    Path("own_input/geography.csv").write_text("REGION,TOWN\nnorth,a\nnorth,b\nsouth,c\n")
    Path("own_input/persons.csv").write_text("REGION,TOWN,USE,AGE,COUNT\nnorth,a,0,30,40\nsouth,c,1,70,25\n")
    Path("own.yaml").write_text(OWN_PRODUCT)


def write_releases():
    api.ledger(*ACCOUNT, "ledger.cap_rho=100")
    for product, keys in {
        "pl94_persons": ["spine=bureau2020"],
        "pl94_units": ["given.release=pl94_persons"],
        "dhc_persons": ["given.release=pl94_persons"],
        "dhc_households": ["given.release=pl94_units"],
    }.items():
        api.run("input.path=input", f"output.path={product}", f"product={product}", *keys, *ACCOUNT)
    api.run("input.path=own_input", "output.path=own", "product=own.yaml", "noise.test_seed=1")
    api.special_tab("input.path=input", "geolevel=state", "budget.rho=1/100", "output.path=special.csv", *ACCOUNT)
    api.export("release=pl94_persons", "format=bureau_nmf", "output.path=exported")
    api.import_("source.format=bureau_nmf", "source.path=exported", "output.path=imported")
    api.estimate("release=imported")
    shutil.rmtree("exported")


def write_stopped_run():
    """`stopped` has only its lower levels measured. `finished` is what this version makes of it."""
    keys = "input.path=input", "output.path=stopped", "ledger.revision=second", *ACCOUNT
    real_map = Cluster.map

    def stop_above_the_packs(cluster, title, task, items, on_driver=False):
        if getattr(task, "func", None) is stages._measure_shard and not items[0].is_pack:
            raise OSError("stopped")
        return real_map(cluster, title, task, items, on_driver)

    with patch.object(Cluster, "map", stop_above_the_packs):
        try:
            api.run(*keys)
        except OSError:
            for name in ("stopped", "stopped.work"):
                shutil.copytree(name, f"kept.{name}")
    api.measure(*keys)
    os.rename("stopped", "finished")
    for name in ("stopped", "stopped.work"):
        os.rename(f"kept.{name}", name)


def interface():
    return {
        "plan_digests": {
            f"product={product} spine={spine}": api.budget(f"product={product}", f"spine={spine}")["plan_sha256"]
            for product in presets("product")
            for spine in presets("spine")
        },
        "keys": {name: list(command.keys) for name, command in COMMANDS.items()},
        "api": {
            name: str(inspect.signature(found))
            if inspect.isfunction(found := getattr(api, name))
            else found.exit_status
            for name in api.__all__
        },
    }


if __name__ == "__main__":
    folder, archive = (Path(name).resolve() for name in sys.argv[1:])
    os.chdir(folder)
    write_inputs()
    write_releases()
    write_stopped_run()
    archive.with_suffix("").with_suffix(".json").write_text(json.dumps(interface(), indent=1) + "\n")
    with tarfile.open(archive, "w:xz") as packed:
        for path in sorted(Path().iterdir()):
            packed.add(path)
