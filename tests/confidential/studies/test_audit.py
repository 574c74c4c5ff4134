"""Audits and special tabulations."""

from unittest.mock import Mock

import pandas as pd
import pytest
from helpers import das, geoid, read, village, write_input

from das import api
from das.confidential.measure import special
from das.confidential.studies import example
from das.model.budget import Noise


@pytest.mark.parametrize(("scale", "exceeds"), [("1", False), ("1/4", True)])
def test_the_lower_bound_stays_under_the_claim_until_the_noise_is_cut(scale, exceeds):
    """Seeded. With fresh keys, a false alarm would have a chance of at most 0.001."""
    keys = "audit.tests=privacy_loss", "budget.epsilon=1", "audit.runs=100000", "noise.test_seed=1"
    loss = api.audit(*keys, f"audit.noise_scale={scale}")["privacy_loss"]
    assert loss["lower_bound"] > 0.6 and (loss["lower_bound"] > 1) == loss["exceeds_claim"] == exceeds


def test_the_audit_catches_a_wrong_sensitivity(monkeypatch):
    monkeypatch.setattr(Noise, "costing", staticmethod(lambda mechanism, cost, _: Noise(mechanism, 1 / cost)))
    assert das("audit", "audit.tests=privacy_loss", "audit.runs=40000", "noise.test_seed=1") == 1


def test_seven_persons_are_rebuilt_from_their_statistics_and_not_from_fewer():
    table = example.published(example.BLOCK)
    assert example.rebuild(table) == {example.BLOCK}
    others = example.rebuild(table[:5], most=5)
    assert len(others) == 5 and all(example.published(block)[:5] == table[:5] for block in others)


def test_protection_lowers_what_is_recovered(nation, release, tmp_path, capsys):
    found = api.audit(
        "audit.tests=reconstruction", f"input.path={nation}", f"release={release}", f"output.path={tmp_path}"
    )
    sources, persons = found["reconstruction"]["sources"], read(nation, "persons.parquet")
    truth, swapped, private = (sources[name] for name in ("unprotected tables", "swapped", "persons"))
    assert len(persons) == truth["rebuilt"] > swapped["rebuilt"] > private["rebuilt"]
    assert truth["recovered"]["unique_in_block"] > 1.5 * private["recovered"]["unique_in_block"]
    # A random pairing within a block and age gets each person right in proportion to their group there.
    known = persons.groupby([geoid(persons), "VOTING_AGE"]).CENRACE.transform("size")
    alike = persons.groupby([geoid(persons), "VOTING_AGE", "CENHISP", "CENRACE"]).CENRACE.transform("size")
    assert truth["recovered"]["everyone"] == pytest.approx((alike / known).sum(), rel=0.02)
    largest = persons.groupby([geoid(persons).str[:12], "CENHISP", "CENRACE"]).size().groupby(level=0).max().sum()
    assert sources["guess the wider area's largest group"]["recovered"]["everyone"] == largest
    assert "CONFIDENTIAL" in (tmp_path / "report.html").read_text()
    assert f"{len(persons):,}" not in capsys.readouterr().out


@pytest.fixture
def keys(tmp_path):
    account = [f"ledger.path={tmp_path}/ledger", "dataset.id=census"]
    api.ledger(*account, "ledger.cap_rho=1000")
    return [*account, f"input.path={write_input(tmp_path / 'in', village())}"]


def test_a_special_tabulation_is_noisy_paid_for_once_and_covers_empty_areas(keys, tmp_path, monkeypatch):
    """Coverage rests on 1,512 draws: seeded, and within 4.5 standard errors."""
    asked = "query=votingage*hispanic*cenrace", "geolevel=block", "budget.rho=1/50", "noise.test_seed=2"
    assert das("special-tab", keys[2], *asked, output=tmp_path / "t.csv") == 2
    with monkeypatch.context() as patch:
        patch.setattr(special, "write_csv", Mock(side_effect=OSError("after the charge")))
        assert das("special-tab", *keys, *asked, output=tmp_path / "t.csv") == 1
    assert das("special-tab", *keys, *asked, "budget.rho=1", output=tmp_path / "t.csv") == 2
    assert [das("special-tab", *keys, *asked, output=tmp_path / name) for name in ("t.csv", "t.csv", "u.csv")] == [
        0,
        0,
        3,
    ]
    assert das("special-tab", *keys, *asked, query="detailed", output=tmp_path / "t.txt") == 2
    assert das("special-tab", *keys, *asked, query="cenrace*hispanic*votingage", output=tmp_path / "u.csv") == 3
    assert api.ledger(*keys[:2])["spent_rho"] == "1/50" and not (tmp_path / "t.csv.work").exists()
    rows = pd.read_csv(tmp_path / "t.csv")
    assert len(rows) == 6 * 252 and rows.std_error[0] == pytest.approx(50**0.5)
    assert ((rows.lower <= 0) & (rows.upper >= 0)).mean() == pytest.approx(0.92, abs=0.035)


@pytest.mark.parametrize(("count", "agrees"), [(6, True), (7, False)])
def test_an_analysts_count_is_checked(keys, tmp_path, count, agrees):
    asked = "cells.sum=votingage=2; hispanic=1", "areas.column=PLACE", "areas.name=00200", "budget.rho=100"
    found = api.special_tab(*keys, *asked, f"check.count={count}", f"output.path={tmp_path}/t.csv")
    assert (found["estimate"], found["agrees"]) == (6, agrees)
