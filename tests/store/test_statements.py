"""What the ledger, the certificate and `das verify` say of units, given releases and approval."""

from fractions import Fraction

import pytest
from helpers import das, village, write_input

from das import api
from das.model.budget import epsilon_of

ACCOUNT = "ledger.path=ledger", "dataset.id=census"
PERSONS = "input.path=in", "output.path=persons", "budget.rho=1/2"
UNITS = "input.path=in", "output.path=units", "budget.rho=1/8", "product=pl94_units", "given.release=persons"


@pytest.fixture(autouse=True)
def census(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_input("in", village())
    api.ledger(*ACCOUNT, "ledger.cap_rho=10")


def approval(*keys):
    plan = [key for key in keys if key.startswith(("budget", "product"))]
    return "profile=production", f"plan.digest={api.budget(*plan)['plan_sha256']}"


def totals():
    return {unit: total["rho_exact"] for unit, total in api.ledger(*ACCOUNT)["units"].items()}


def test_the_ledger_gives_a_total_for_each_unit(tmp_path, capsys):
    api.run(*PERSONS, *ACCOUNT)
    assert totals() == {"person": "1/2"}
    manifest = api.run(*UNITS, *ACCOUNT)
    api.special_tab(
        "input.path=in", "product=pl94_units", "geolevel=state", "budget.rho=1/8", "output.path=t.csv", *ACCOUNT
    )
    assert totals() == {"person": "3/2", "housing unit": "1/4"}
    capsys.readouterr()
    found = api.ledger(*ACCOUNT)
    assert (found["spent_rho"], found["epsilon"]) == ("3/4", epsilon_of(Fraction(3, 2), Fraction(1, 10**10)))
    said = " ".join(capsys.readouterr().out.split())
    assert all(
        words in said for words in ("For one person: rho = 1.5,", "persons in each state", "units in each block")
    )
    assert [entry["unit"] for entry in found["entries"] if "unit" in entry] == [
        "person",
        "housing unit",
        "housing unit",
    ]
    page = (tmp_path / "units/certificate.html").read_text()
    assert (
        manifest["unit"] == "housing unit"
        and "one housing unit" in page
        and "one row of units, but not its block" in page
    )
    assert "For one person: rho = 1," in page and "NOT PAID" not in page
    assert "given release" not in (tmp_path / "persons/certificate.html").read_text()


def test_a_persons_move_can_cost_four_times_a_units_budget():
    """Both homes change alike, so two answers move by 2 where one row would move them by 1."""
    scales = (
        Fraction(level["queries"]["detailed"]["scale"]) for level in api.budget(*UNITS[2:4])["geolevels"].values()
    )
    api.run(*UNITS[:-1], *ACCOUNT)
    assert Fraction(totals()["person"]) == sum(2 * 2**2 / (2 * scale) for scale in scales)


@pytest.mark.parametrize("is_imported", [False, True])
def test_an_unpaid_given_release_is_named_and_refused_in_production_until_entered(tmp_path, capsys, is_imported):
    api.run(*PERSONS)
    if is_imported:
        api.export("release=persons", "format=bureau_nmf", "output.path=exported")
        (tmp_path / "persons").rename("first")
        api.import_("source.format=bureau_nmf", "source.path=exported", "output.path=persons")
        api.estimate("release=persons")
    production = *UNITS, *ACCOUNT, *approval(*UNITS), "output.path=approved", "ledger.revision=2"
    assert das("run", *production) == 3 and "ledger.enter=" in capsys.readouterr().err
    given = api.run(*UNITS, *ACCOUNT)["given_sha256"]
    page = (tmp_path / "units/certificate.html").read_text()
    assert "NOT PAID" in page and given in page
    capsys.readouterr()
    (unpaid,) = api.ledger(*ACCOUNT)["unpaid"]
    assert (unpaid["product"], unpaid["manifest_sha256"]) == (
        "pl94_persons",
        given,
    ) and "NOT PAID" in capsys.readouterr().out
    assert das("verify", *approval(*UNITS), release="units") == 1
    assert das("verify", *approval(*UNITS), *ACCOUNT, release="units") == 1
    spent = Fraction(api.verify("release=persons")["rho"])
    assert Fraction(totals()["person"]) == spent + 4 * Fraction(1, 8)

    for _ in range(2):
        found = api.ledger(*ACCOUNT, "ledger.enter=persons")
        assert (found["unpaid"], Fraction(found["spent_rho"])) == ([], spent + Fraction(1, 8))
    assert das("verify", *approval(*UNITS), *ACCOUNT, release="units") == 0
    assert das("verify", *ACCOUNT, release="persons") == 0
    assert das("run", *production) == 0


def test_an_unpaid_release_is_found_behind_a_paid_one(tmp_path):
    api.run(*PERSONS)
    api.run(*UNITS, *ACCOUNT)
    (tmp_path / "homes.yaml").write_text(
        "extends: pl94_units\nname: homes\ngiven: {product: pl94_units, agrees_on: h1}\n"
    )
    keys = "input.path=in", "output.path=homes", "product=homes.yaml", "given.release=units"
    assert das("check", *keys, *ACCOUNT, *approval(*keys)) == 3
    api.ledger(*ACCOUNT, "ledger.enter=persons")
    assert das("check", *keys, *ACCOUNT, *approval(*keys)) == 0


def test_entering_a_release_cannot_pass_the_cap():
    api.run(*PERSONS, "budget.rho=11")
    assert das("ledger", *ACCOUNT, ledger_enter="persons") == 3


def test_after_a_charge_that_is_not_private_the_ledger_claims_nothing(capsys):
    api.run(*PERSONS, *ACCOUNT, "noise.test_seed=1")
    api.run(*UNITS[:-1], *ACCOUNT)
    capsys.readouterr()
    found = api.ledger(*ACCOUNT)
    assert (found["private"], found["epsilon"], found["units"]) == (False, None, {})
    said = capsys.readouterr().out
    assert "has no guarantee" in said and "epsilon" not in said


def test_verify_in_production_needs_a_private_charged_release_of_the_approved_plan(capsys):
    approved = approval(*PERSONS)
    api.run(*PERSONS, *ACCOUNT)
    api.run(*PERSONS, "output.path=uncharged")
    seeded = api.run(*PERSONS, *ACCOUNT, "output.path=seeded", "noise.test_seed=1", "ledger.revision=2")
    assert das("verify", *approved, release="persons") == das("verify", *approved, *ACCOUNT, release="persons") == 0
    for release, keys, status, message in (
        ("persons", approval(), 1, "its plan has the digest"),
        ("persons", approval()[1:], 1, "its plan has the digest"),
        ("persons", approved[:1], 2, "requires plan.digest"),
        ("uncharged", approved, 1, "not charged"),
        ("uncharged", (*approved, *ACCOUNT), 1, "holds no charge"),
        ("seeded", (approved[0], f"plan.digest={seeded['plan_sha256']}"), 1, "NOT PRIVATE"),
    ):
        assert das("verify", *keys, release=release) == status
        assert message in capsys.readouterr().err
