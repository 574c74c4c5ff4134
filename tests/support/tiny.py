"""A product and an input so small that a whole run takes a fraction of a second without Spark."""

import json
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import yaml
from helpers import das, write_input

from das import api

PRODUCT = {
    "name": "tiny",
    "geography": {"columns": ["REGION", "TOWN"], "levels": {"nation": 0, "region": "REGION", "town": "TOWN"}},
    "attributes": {"age": {"column": "AGE", "codes": "0..2"}, "sex": {"column": "SEX", "codes": "1..2"}},
    "exact_totals": "nation",
    "budget": {
        "rho": 1,
        "geolevels": {"nation": "1/4", "region": "1/4", "town": "1/2"},
        "queries": {"total": "1/4", "detailed": "3/4"},
    },
}
GEOMETRIC = {"mechanism": "geometric", **{key: value for key, value in PRODUCT["budget"].items() if key != "rho"}}
TOWNS = [("north", "a"), ("north", "b"), ("south", "c"), ("south", "d"), ("west", "e")]
PERSONS = 150


def tables():
    """The towns have 10, 20, 30, 40 and 50 persons."""
    rows = [(*town, n % 3, 1 + (n % 5 == 0)) for size, town in enumerate(TOWNS, 1) for n in range(10 * size)]
    return {
        "persons": pd.DataFrame(rows, columns=["REGION", "TOWN", "AGE", "SEX"]),
        "geography": pd.DataFrame(TOWNS, columns=["REGION", "TOWN"]),
    }


def write_product(path, **sections):
    Path(path).write_text(yaml.safe_dump(PRODUCT | sections, sort_keys=False))
    return path


@dataclass
class Tiny:
    """The product, its input and a ledger, in one folder."""

    folder: Path

    def __post_init__(self):
        self.source, self.out, self.work = (self.folder / name for name in ("in", "out", "out.work"))
        self.account = [f"ledger.path={self.folder}/ledger", "dataset.id=census"]
        self.product = write_product(self.folder / "tiny.yaml")
        write_input(self.source, tables(), "csv")
        api.ledger(*self.account, "ledger.cap_rho=100")

    def das(self, command, *overrides, **keys):
        return das(
            command,
            *self.account,
            *overrides,
            **{"product": self.product, "input": self.source, "output": self.out} | keys,
        )

    def charges(self):
        entries = (json.loads(path.read_text()) for path in sorted(self.folder.glob("ledger/census/*.json")))
        return [entry for entry in entries if entry["kind"] == "charge"]

    def is_untouched(self):
        """Whether nothing was paid for or published, and no true counts are left."""
        left = [path for folder in (self.out, self.work / "counts") for path in folder.rglob("*") if path.is_file()]
        return not self.charges() and not left and not (self.work / "key.json").exists()
