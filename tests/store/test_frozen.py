"""What format version 1 wrote still opens, and programs written against it still work. See `frozen/freeze.py`."""

import hashlib
import inspect
import json
import tarfile
from fractions import Fraction

import pandas as pd
import pytest
from helpers import PERSON, ROOT, das, in_order, read, snapshot, values

from das import api
from das.cli.declaring import keys_of
from das.cli.keys import COMMANDS

INTERFACE = json.loads((ROOT / "tests/frozen/version1.json").read_text())
ACCOUNT = "ledger.path=ledger", "dataset.id=village"
CHARGED = ("pl94_persons", "pl94_units", "dhc_persons", "dhc_households")


@pytest.fixture(autouse=True)
def frozen(tmp_path, monkeypatch):
    with tarfile.open(ROOT / "tests/frozen/version1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    key = tmp_path / "stopped.work/key.json"  # it names its output and its ledger, which have moved
    key.write_text(key.read_text().replace('"/census/', f'"{tmp_path.resolve()}/'))
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", [*CHARGED, "own", "imported"])
def test_a_release_verifies_and_is_tabulated_and_left_unchanged(name):
    before = snapshot(name)
    manifest = api.verify(f"release={name}", *(ACCOUNT if name in CHARGED else ()))
    root = manifest["geolevels"][0]
    (table,) = api.tabulate(f"release={name}", "query=total", f"geolevel={root}", "output.path=tables")
    records = {"pl94_units": 5, "dhc_households": 5, "own": 65}.get(name, 19)
    assert pd.read_csv(f"tables/{table}.csv")["count"].tolist() == [records]
    assert snapshot(name) == before


def test_a_release_gives_tables_that_came_after_it():
    api.tabulate("release=[dhc_persons,dhc_households]", "query=P12,H4", "geolevel=us", "output.path=tables")
    assert pd.read_csv("tables/us/P12.csv").P12_001N.tolist() == [19]
    assert pd.read_csv("tables/us/H4.csv").H4_001N.tolist() == [(read("dhc_households", "microdata").TEN != "0").sum()]


@pytest.mark.parametrize("name", ["pl94_persons", "own", "imported"])
def test_its_measurements_give_the_same_microdata_again(name):
    api.estimate(f"release={name}", "output.path=again")
    assert values("again", "mdf") == values(name, "mdf")


def test_a_finished_run_is_recognised(capsys):
    assert das("run", *ACCOUNT, spine="bureau2020", input="input", output="pl94_persons") == 0
    assert "no noise was drawn" in capsys.readouterr().out


def test_a_stopped_run_finishes_with_the_same_noise_and_no_new_charge():
    drawn, entries = snapshot("stopped"), api.ledger(*ACCOUNT)["entries"]
    api.run("input.path=input", "output.path=stopped", "ledger.revision=second", *ACCOUNT)
    assert values("stopped", "nmf") == values("finished", "nmf")
    assert drawn.keys() < snapshot("finished").keys()
    assert api.ledger(*ACCOUNT)["entries"] == entries
    assert das("verify", *ACCOUNT, release="stopped") == 0


def test_the_ledger_keeps_its_sum_and_its_refusals():
    rhos = [Fraction(api.budget(f"product={name}")["rho_exact"]) for name in (*CHARGED, "pl94_persons")]
    assert Fraction(api.ledger(*ACCOUNT)["spent_rho"]) == sum(rhos) + Fraction(1, 100)
    assert das("run", *ACCOUNT, input="input", output="third") == 3


@pytest.mark.parametrize(
    ("product", "given"),
    [("pl94_units", "pl94_persons"), ("dhc_persons", "pl94_persons"), ("dhc_households", "pl94_units")],
)
def test_a_release_serves_as_the_given_one_in_production(product, given):
    approved = "profile=production", "plan.digest=" + INTERFACE["plan_digests"][f"product={product} spine=standard"]
    keys = f"product={product}", f"given.release={given}", "ledger.revision=new", *approved, *ACCOUNT
    assert api.run("input.path=input", "output.path=new", *keys)["private"]
    if product == "dhc_persons":
        assert in_order(read("new", "microdata"), PERSON).equals(in_order(read(given, "microdata"), PERSON))


def test_the_presets_keep_their_plan_digests():
    found = {keys: api.budget(*keys.split())["plan_sha256"] for keys in INTERFACE["plan_digests"]}
    assert found == INTERFACE["plan_digests"]


def test_the_api_and_the_commands_keep_their_names():
    for name, expected in INTERFACE["api"].items():
        found = getattr(api, name)
        assert name in api.__all__
        assert (str(inspect.signature(found)) if inspect.isfunction(found) else found.exit_status) == expected
    for command, keys in INTERFACE["keys"].items():
        assert set(keys) <= set(keys_of(COMMANDS[command].config))


def test_a_given_release_is_known_by_its_manifest_and_not_by_its_product(tmp_path, capsys):
    """The first seals and entries do not name the noise that a release builds on."""
    approved = "profile=production", "plan.digest=" + INTERFACE["plan_digests"]["product=pl94_units spine=standard"]
    assert das("verify", *approved, *ACCOUNT, release="pl94_units") == 0
    assert das("verify", *approved, release="pl94_units") == 0
    said = capsys.readouterr().out
    assert "Name the ledger to check that" in said and "may be too low" in said
    (tmp_path / "pl94_persons").rename("elsewhere")
    (tmp_path / "imported").rename("pl94_persons")
    assert das("verify", *approved, *ACCOUNT, release="pl94_units") == 1
    before = api.ledger(*ACCOUNT)
    for _ in range(2):
        after = api.ledger(*ACCOUNT, "ledger.enter=elsewhere")
        assert (after["spent_rho"], len(after["entries"])) == (before["spent_rho"], len(before["entries"]) + 1)
    assert das("verify", *approved, *ACCOUNT, release="pl94_units") == 0


def test_the_ledger_finds_an_unpaid_release_behind_one_of_its_first_entries(tmp_path):
    charges = [entry for entry in api.ledger(*ACCOUNT)["entries"] if entry.get("product") in CHARGED]
    assert api.ledger(*ACCOUNT)["given_unknown"] == [entry["number"] for entry in charges]
    alone = "ledger.path=alone", "dataset.id=village"  # the charge for the units, in place, with none for the persons
    api.ledger(*alone, "ledger.cap_rho=10")
    previous = hashlib.sha256((tmp_path / "alone/village/00000000.json").read_bytes()).hexdigest()
    entry = charges[1] | {"number": 1, "previous": previous, "output": str(tmp_path / "pl94_units")}
    (tmp_path / "alone/village/00000001.json").write_text(json.dumps(entry))
    found = api.ledger(*alone)
    assert ([each["product"] for each in found["unpaid"]], found["epsilon"]) == (["pl94_persons"], None)
    found = api.ledger(*alone, "ledger.enter=pl94_persons")
    assert found["unpaid"] == found["given_unknown"] == [] and found["epsilon"] > 17.14
