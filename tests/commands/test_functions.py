"""The commands as typed functions: each returns its values, and none prints."""

from dataclasses import replace
from fractions import Fraction

import pytest
from helpers import village, write_input
from tiny import PERSONS

from das import progress
from das.commands import auditing, comparing, inputs, planning, publishing, releasing, schedule, special, sweeping
from das.commands.arguments import LedgerChoice
from das.commands.plans import BudgetChoice, PlanChoice
from das.commands.releasing import RunOptions
from das.errors import BadInput
from das.public.publish.areas import AreaChoice


@pytest.fixture(autouse=True)
def silent(tiny, capfd, monkeypatch):
    monkeypatch.chdir(tiny.folder)
    capfd.readouterr()
    yield
    assert tuple(capfd.readouterr()) == ("", "")


PLAN = PlanChoice(product="tiny.yaml")
LEDGER = LedgerChoice("ledger", "census")
OPTIONS = RunOptions(plan=PLAN, ledger=LEDGER)


def test_making_and_checking_a_release(tiny):
    assert releasing.check("in", "out", OPTIONS).plan.product.name == "tiny"
    assert "estimator" not in releasing.measure("in", "out", OPTIONS).document
    made = releasing.estimate("out", estimator="topdown")
    assert (made.uri, made.document["estimator"], made.was_there) == (str(tiny.out), "topdown", False)
    again = releasing.run("in", "out", OPTIONS)
    assert again.was_there and again.document == made.document
    verified = releasing.verify("out", production=True, approved_digest=made.plan.digest, ledger=LEDGER)
    assert (verified.records, verified.manifest) == (PERSONS, made.document)
    assert planning.ledger(LEDGER)["spent_rho"] == planning.budget_of_release("out").statement["rho_exact"] == "1"


def test_publishing_and_importing():
    write_input("village", village())
    releasing.run("village", "persons", RunOptions(test_seed=1))
    states = AreaChoice(geolevel="state")
    assert publishing.query("persons", "totals.csv", areas=states).rows == 2
    tables = publishing.tabulate(["persons"], "tables", tables=["P1"], areas=states)
    assert tables.tables == ["P1"] and "NOT PRIVATE" in tables.warnings[0]
    assert "README.txt" in publishing.export(["persons"], "exported", layout="bureau_nmf").files
    assert inputs.import_("exported", "imported", layout="bureau_nmf").plan.is_imported
    assert inputs.synth("nation", scale=Fraction(1, 100_000), states=2)["states"] == 2


def test_planning():
    spending = planning.budget(replace(PLAN, budget=BudgetChoice(rho=Fraction(1, 3))), output="review")
    assert (spending.statement["rho_exact"], spending.review.names) == ("1/3", ["plan.json", "plan.html"])
    chosen = planning.strategy(PLAN, tables={"age": 2}, areas=[1, 3, 5], output="chosen.yaml")
    assert planning.budget(PlanChoice(product=chosen.saved_at)).statement["rho_exact"] == "1"


def test_studies():
    releasing.run("in", "out", OPTIONS)
    older = comparing.baseline("in", "older", method="block_by_block", plan=PLAN)
    assert older.document["method"] == "block_by_block"
    evaluated = comparing.evaluate("in", ["out", older.uri], "report")
    assert evaluated.metrics["confidential"] and not evaluated.findings
    frontier = sweeping.sweep("in", "sweep", is_public=True, rhos=[Fraction(1)], plan=PLAN, repeats=1, target=1000)
    assert frontier.figures["smallest_budget"] == {"gls": 1}
    attack = auditing.Reconstruction(source="in", releases=["out"], known=["sex"], secret=["age"])
    audited = auditing.audit(reconstruction=attack, output="audit", runs=1000, test_seed=1)
    assert audited.figures.keys() >= set(auditing.TESTS)


def test_a_special_tabulation():
    table = special.special_tab(
        "in",
        "count.csv",
        product="tiny.yaml",
        budget=BudgetChoice(rho=Fraction(1)),
        ledger=LEDGER,
        areas=AreaChoice(geolevel="nation"),
        claimed_count=PERSONS + 100,
    )
    assert abs(table.verdict.estimate - PERSONS) < 20 and not table.verdict.agrees


def test_a_schedule(tiny):
    options = RunOptions(plan=PLAN, approved_digest=planning.budget(PLAN).plan.digest)
    runs = (schedule.ScheduledRun("persons", options),)
    nightly = schedule.Schedule(inputs="inputs", releases="releases", work="work", ledger="ledger", runs=runs)
    assert schedule.scheduled(nightly).delivery is None
    (tiny.folder / "inputs/census").mkdir(parents=True)
    (tiny.source.rename("inputs/census/first") / schedule.COMPLETE).touch()
    firing = schedule.scheduled(nightly)
    assert firing.delivery == "census/first" and firing.releases[0].document["ledger"]["dataset"] == "census"


def test_notices_go_to_a_listener():
    notices = []
    listener = progress.Listener()
    listener.notice = notices.append
    with progress.reported_to(listener):
        releasing.measure("in", "out", RunOptions(plan=PLAN))
    assert any("unaccounted" in notice for notice in notices)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"plan": replace(PLAN, budget=BudgetChoice(rho=Fraction(0)))}, "budget.rho: 0 is not allowed"),
        ({"plan": replace(PLAN, spine="optimised")}, "Did you mean optimized"),
        ({"estimator": "bays"}, "Did you mean bayes"),
        ({"production": True}, "requires plan.digest"),
        ({"production": True, "ledger": None}, "requires a ledger"),
        ({"production": True, "test_seed": 0}, "comes from a test seed"),
    ],
)
def test_bad_options_are_refused_before_anything_is_spent(tiny, change, message):
    with pytest.raises(BadInput, match=message):
        releasing.run("in", "out", replace(OPTIONS, **change))
    assert tiny.is_untouched()
