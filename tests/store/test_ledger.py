"""The ledger, and the production profile."""

import hashlib
import multiprocessing
import sys
from fractions import Fraction

import pytest
from helpers import das, village, write_input
from processes import FORKS, exit_status, forked
from products import product_named

from das import api
from das.errors import LedgerRefusal
from das.files import s3
from das.store.ledger import Charge, Ledger


def race(uri, statuses):
    """Fork eight racers from this process, which has loaded all that they need, and send their exit statuses."""
    context, allow = multiprocessing.get_context("fork"), Ledger._allow
    budget, barrier = product_named("pl94_persons").budget, context.Barrier(8)
    if uri.startswith("s3:"):
        s3.client()  # it has no connection yet, which the racers would share

    def allow_then_wait(*arguments):
        # Every racer has seen room in the budget before any writes.
        allow(*arguments)
        Ledger._allow = allow
        barrier.wait(120)

    def charge(name):
        try:
            Ledger(uri, "census").charge(Charge(name, None, budget, "", True, ""), name)
        except LedgerRefusal:
            sys.exit(3)

    Ledger._allow = allow_then_wait
    racers = [context.Process(target=charge, args=[f"product{i}"]) for i in range(8)]
    for racer in racers:
        racer.start()
    statuses.put(sorted(map(exit_status, racers)))


@pytest.fixture
def source(tmp_path):
    return write_input(tmp_path / "in", village())


@pytest.fixture
def account(tmp_path):
    keys = [f"ledger.path={tmp_path}/ledger", "dataset.id=census"]
    assert das("ledger", *keys, "ledger.cap_rho=1") == 0
    return keys


def kinds(account):
    return [entry["kind"] for entry in api.ledger(*account)["entries"]]


@pytest.mark.parametrize("place", ["disk", "s3"])
def test_of_eight_processes_racing_for_a_budget_that_fits_one_exactly_one_wins(request, tmp_path, place):
    uri = request.getfixturevalue("bucket")() if place == "s3" else str(tmp_path)
    account = [f"ledger.path={uri}", "dataset.id=census"]
    api.ledger(*account, "ledger.cap_rho=4")
    statuses = FORKS.SimpleQueue()
    assert exit_status(forked(race, uri, statuses)) == 0
    assert statuses.get() == [0] + [3] * 7
    assert kinds(account) == ["cap", "charge"]


def test_a_product_is_drawn_once_unless_a_revision_is_named(source, account, tmp_path, capsys):
    def measure(name, *more):
        return das("measure", *account, "budget.rho=2/5", *more, input=source, output=tmp_path / name)

    assert [measure("a"), measure("a"), measure("b")] == [0, 0, 3]
    assert "already charged pl94_persons" in capsys.readouterr().err
    assert [measure("b", "ledger.revision=2"), measure("c", "ledger.revision=2")] == [0, 3]
    assert measure("c", "ledger.revision=3") == 3
    assert "0.2 left of its cap of 1" in capsys.readouterr().err
    assert das("ledger", *account, "ledger.cap_rho=1/2") == 3
    assert das("ledger", *account, "ledger.cap_rho=6/5") == 0
    assert measure("c", "ledger.revision=3") == 0
    assert kinds(account) == ["cap", "read", "charge", "read", "charge", "cap", "read", "charge"]
    assert api.ledger(*account)["remaining_rho"] == "0"


def test_a_revision_is_drawn_once_however_much_budget_is_left(tiny):
    assert [tiny.das("measure", output=tiny.folder / name, ledger_revision=2) for name in "ab"] == [0, 3]


def test_pure_epsilon_composes_and_reads_are_free(source, account, tmp_path):
    keys = *account, f"input.path={source}"
    assert das("check", *keys, budget_rho=1, output=tmp_path / "a") == 0
    assert (
        das(
            "measure",
            *keys,
            product="pl94_units",
            budget_mechanism="geometric",
            budget_epsilon=1,
            output=tmp_path / "a",
        )
        == 0
    )
    assert das("measure", *keys, budget_rho="1/4", output=tmp_path / "b") == 0
    assert Fraction(api.ledger(*account)["spent_rho"]) == Fraction(1, 2) + Fraction(1, 4)
    assert kinds(account)[:2] == ["cap", "read"]


def test_a_run_that_loses_the_race_leaves_no_key_and_no_noise(source, account, tmp_path, monkeypatch):
    monkeypatch.setattr(Ledger, "check", lambda *_: None)  # as if the budget had gone while it was counting
    assert das("run", *account, input=source, output=tmp_path / "out") == 3
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "ledger"]


@pytest.mark.parametrize("damage", ["delete", "edit", "cut"])
def test_a_damaged_ledger_allows_nothing(source, account, tmp_path, capsys, damage):
    for cap in (5, 9):
        api.ledger(*account, f"ledger.cap_rho={cap}")
    entry = tmp_path / "ledger/census/00000001.json"
    entry.write_text(entry.read_text().replace('"5"', '"6"')[: 30 if damage == "cut" else None])
    if damage == "delete":
        entry.unlink()
    assert das("run", *account, input=source, output=tmp_path / "out") == 3
    assert "00000001.json" in capsys.readouterr().err


def test_a_run_without_a_ledger_says_so_and_cannot_pass_for_a_charged_one(source, account, tmp_path, capsys):
    assert das("run", input=source, output=tmp_path / "out") == 0
    assert "unaccounted" in capsys.readouterr().out
    assert "unaccounted" in (tmp_path / "out/certificate.html").read_text()
    assert das("run", *account, input=source, output=tmp_path / "out") == 2
    assert das("verify", *account, release=tmp_path / "out") == 1
    units = "product=pl94_units", "profile=production", f"plan.digest={api.budget('product=pl94_units')['plan_sha256']}"
    assert das("run", *account, *units, given_release=tmp_path / "out", input=source, output=tmp_path / "units") == 3
    assert das("run", account[0], "dataset.id=misspelt", input=source, output=tmp_path / "other") == 3


def test_production_runs_only_what_was_approved(source, account, tmp_path, capsys):
    assert das("budget", "budget.rho=0.5", output=tmp_path / "review") == 0
    digest = hashlib.sha256((tmp_path / "review/plan.json").read_bytes()).hexdigest()
    assert digest in (tmp_path / "review/plan.html").read_text()
    keys = "profile=production", f"input.path={source}", f"output.path={tmp_path}/out", "budget.rho=1/2"
    approved = f"plan.digest={digest}"
    for more, message in (
        ([approved], "requires a ledger"),
        (account, "requires plan.digest"),
        ([*account, approved, "noise.test_seed=1"], "test seed"),
        ([*account, approved, "budget.rho=1"], "not the one that was approved"),
        ([*account, approved, "spine=optimized"], "not the one that was approved"),
    ):
        assert das("run", *keys, *more) == 2
        assert message in capsys.readouterr().err
    assert kinds(account) == ["cap"]
    manifest = api.run(*keys, *account, approved)
    assert (manifest["plan_sha256"], manifest["ledger"]["dataset"]) == (digest, "census")
    page = (tmp_path / "out/certificate.html").read_text()
    assert all(file["sha256"] in page for name, file in manifest["files"].items() if name != "certificate.html")
    assert all(words in page for words in (digest, "exactly 1/2", "3945/4097", "persons in each state", "cenrace"))
