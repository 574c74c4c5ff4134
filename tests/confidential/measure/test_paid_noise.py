"""Noise that has been paid for is never lost, and what can be known to fail fails before the charge."""

import errno
import json
import os
import shutil
from unittest.mock import Mock

import pandas as pd
import pytest
from helpers import das, snapshot, values, write_input
from tiny import PRODUCT, write_product

from das.confidential.measure import key, run
from das.confidential.noise import mechanism, sampler, stream
from das.errors import BadInput
from das.files.places import folder_at
from das.model import product_checks
from das.public.estimate import level
from das.public.planning import limits

NOISE = "nmf/geolevel=town/part-00000.parquet"


@pytest.fixture
def stopped(tiny, monkeypatch):
    """All its noise is written, and none is sealed."""
    with monkeypatch.context() as patch:
        patch.setattr(run, "damaged_files", Mock(side_effect=KeyboardInterrupt))
        assert tiny.das("run") == 1
    return tiny


def cut(path):
    path.write_bytes(path.read_bytes()[:40])


def changed_value(path):
    rows = pd.read_parquet(path)
    rows.assign(value=rows.value.map(lambda answers: answers + 1)).to_parquet(path)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        (NOISE, cut),
        (NOISE, changed_value),
        (NOISE, os.unlink),
        ("public/plan.json", cut),
        ("public/spine.parquet", cut),
    ],
)
def test_a_file_damaged_before_a_resume_is_drawn_again_from_the_same_key(stopped, name, damage):
    drawn = snapshot(stopped.out)
    damage(stopped.out / name)
    assert stopped.das("run") == 0
    assert drawn.items() <= snapshot(stopped.out).items() and len(stopped.charges()) == 1


@pytest.mark.parametrize(("times", "status"), [(1, 0), (99, 1)])
def test_every_file_is_read_back_before_the_key_is_destroyed(tiny, monkeypatch, times, status):
    real, drawn = run.measure_all, []

    def measure_then_damage(*arguments):
        seal = real(*arguments)
        drawn.append(values(tiny.out, "nmf"))
        if len(drawn) <= times:
            cut(tiny.out / NOISE)
        return seal

    with monkeypatch.context() as patch:
        patch.setattr(run, "measure_all", measure_then_damage)
        assert tiny.das("run") == status
    assert (tiny.work / "key.json").exists() == (status == 1) != (tiny.out / "nmf/_seal.json").exists()
    assert tiny.das("run") == 0
    assert values(tiny.out, "nmf") == drawn[0] and len(tiny.charges()) == 1


def test_a_run_stopped_between_its_key_and_its_charge_pays_when_it_resumes(tiny, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(run, "pay", Mock(side_effect=KeyboardInterrupt))
        assert tiny.das("run") == 1
    assert (tiny.work / "key.json").exists() and not tiny.charges()
    assert tiny.das("run") == 0 and len(tiny.charges()) == 1


def test_a_paid_key_outlasts_a_damaged_ledger(tiny, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(run, "measure_all", Mock(side_effect=KeyboardInterrupt))
        assert tiny.das("run") == 1
    entry = tiny.folder / "ledger/census/00000001.json"
    whole = entry.read_bytes()
    cut(entry)
    assert tiny.das("run") == 3 and (tiny.work / "key.json").exists()
    entry.write_bytes(whole)
    assert tiny.das("run") == 0 and len(tiny.charges()) == 1


def test_a_stray_file_is_not_sealed_in(stopped, capsys):
    (stopped.out / "nmf/notes.txt").write_text("mine")
    assert stopped.das("run") == 1 and (stopped.work / "key.json").exists()
    assert "notes.txt is not from this run" in capsys.readouterr().err
    (stopped.out / "nmf/notes.txt").unlink()
    assert stopped.das("run") == 0


def test_a_damaged_key_draws_nothing(stopped, capsys):
    file, before = stopped.work / "key.json", snapshot(stopped.out)
    file.write_text(file.read_text().replace(json.loads(file.read_text())["key"], "ab" * 32))
    assert stopped.das("run") == 1
    assert "key.json is damaged" in capsys.readouterr().err and snapshot(stopped.out) == before


def test_a_task_uses_no_key_but_the_one_that_was_bound(stopped):
    binding, file = key.read_binding(folder_at(str(stopped.work))), stopped.work / "key.json"
    file.write_text(file.read_text().replace(json.loads(file.read_text())["key"], "ab" * 32))
    with pytest.raises(BadInput, match="another run"):
        key.read_key(binding)


@pytest.mark.parametrize("change", ["version", "counter", "sampler"])
def test_a_key_is_not_used_with_other_addresses(stopped, monkeypatch, capsys, request, change):
    request.addfinalizer(mechanism.address_fingerprint.cache_clear)
    mechanism.address_fingerprint.cache_clear()
    if change == "version":
        monkeypatch.setattr(key, "ADDRESS_VERSION", 2)
    elif change == "sampler":
        monkeypatch.setattr(sampler, "VERSION", 2)
    else:  # a change that no one gave a new number
        monkeypatch.setattr(
            sampler, "random_blocks", lambda key, a, b, *rest: stream.random_blocks(key, a + 1, b, *rest)
        )
    before = snapshot(stopped.folder)
    assert stopped.das("run") == 2
    assert "was begun with another" in capsys.readouterr().err and snapshot(stopped.folder) == before


@pytest.mark.parametrize("name", ["mdf/geolevel=town/part-00000.parquet", "microdata/part-00000.parquet", "up", "done"])
def test_estimates_damaged_before_a_resume_are_made_again(tiny, monkeypatch, name):
    with monkeypatch.context() as patch:
        patch.setattr("das.public.release.finish.verify", Mock(side_effect=KeyboardInterrupt))
        assert tiny.das("run") == 1
    solved = snapshot(tiny.out)
    for path in [tiny.out / name] if "/" in name else (tiny.folder / "out.staging" / name).iterdir():
        cut(path)
    if name == "up":
        shutil.rmtree(tiny.folder / "out.staging/done")
    assert tiny.das("run") == 0 and solved.items() <= snapshot(tiny.out).items()


def test_an_output_that_is_a_mount_point_gets_its_release(tiny, monkeypatch):
    def within_one_device(move):
        def moving(source, target):
            if source.is_relative_to(tiny.out) != target.is_relative_to(tiny.out):
                raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
            move(source, target)

        return moving

    tiny.out.mkdir()
    (tiny.out / ".das-left-by-a-crash.tmp").write_text("half")
    for name in ("link", "replace"):
        monkeypatch.setattr(os, name, within_one_device(getattr(os, name)))
    assert tiny.das("run") == 0 and das("verify", release=tiny.out) == 0


@pytest.mark.parametrize("command", ["run", "check", "special-tab"])
def test_an_output_that_cannot_be_written_is_refused_before_the_charge(tiny, monkeypatch, capsys, command):
    real = os.link

    def link(source, target):
        if target.parent == tiny.out:
            raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))
        real(source, target)

    monkeypatch.setattr(os, "link", link)
    table = {"output": tiny.out / "t.csv", "geolevel": "town", "budget_rho": 1, "work": tiny.work}
    assert tiny.das(command, **(table if command == "special-tab" else {})) == 2 and tiny.is_untouched()
    assert "cannot be written" in capsys.readouterr().err


def test_a_disk_too_small_is_refused_before_the_charge(tiny, monkeypatch, capsys):
    monkeypatch.setattr(limits.shutil, "disk_usage", lambda _: Mock(free=3))
    assert tiny.das("run") == 2 and tiny.is_untouched()
    assert "Make room" in capsys.readouterr().err


@pytest.mark.parametrize(("limit", "status"), [(17, 2), (18, 0)])
@pytest.mark.parametrize("has_given", [False, True])
def test_a_family_too_large_is_refused_before_the_charge(tiny, monkeypatch, capsys, limit, status, has_given):
    """The nation has three regions and six cells."""
    keys = {}
    if has_given:
        keys = {"given_release": tiny.folder / "first"}
        assert das("run", product=tiny.product, input=tiny.source, output=keys["given_release"]) == 0
        write_product(tiny.product, name="second", exact_totals=None, given={"product": "tiny", "agrees_on": ["sex"]})
    monkeypatch.setattr(level, "MAX_ENTRIES", limit)
    assert tiny.das("run", **keys) == status and tiny.is_untouched() == (status == 2)
    assert ("nation ALL has 3 children and may have 6 cells" in capsys.readouterr().err) == (status == 2)


@pytest.mark.parametrize("blocks_per_task", [1, 100])
@pytest.mark.parametrize(("tribal_code", "status"), [("0010", 2), ("9999", 0)])
def test_an_area_named_as_a_tribal_part_is_refused_if_there_is_one(tiny, capsys, blocks_per_task, tribal_code, status):
    levels = {"nation": 0, "a": "A", "b": "B", "c": "C", "d": "D"}
    budget = PRODUCT["budget"] | {"geolevels": dict.fromkeys(levels, "1/5")}
    write_product(tiny.product, geography={"columns": list("ABCD"), "levels": levels}, budget=budget)
    geography = pd.DataFrame({"A": "s", "B": ["t", "t-AIAN"], "C": "g", "D": "h", "AIANHH": [tribal_code, "9999"]})
    write_input(tiny.source, {"geography": geography, "persons": geography.assign(AGE=1, SEX=1)}, "csv")
    assert tiny.das("run", spine="bureau2020", spark_blocks_per_task=blocks_per_task) == status
    assert ("t-AIAN has the name" in capsys.readouterr().err) == tiny.is_untouched() == (status == 2)


@pytest.mark.parametrize(
    ("command", "output", "folder"), [("run", "out", "out/manifest.json"), ("special-tab", "t.csv", "t.csv")]
)
def test_a_folder_in_the_place_of_a_file_is_refused_before_the_charge(tiny, capsys, command, output, folder):
    (tiny.folder / folder).mkdir(parents=True)
    keys = {"geolevel": "town"} if command == "special-tab" else {}
    assert tiny.das(command, output=tiny.folder / output, budget_rho=1, **keys) == 2 and tiny.is_untouched()
    assert "a folder" in capsys.readouterr().err


def test_a_run_that_was_paid_for_before_a_limit_was_set_is_finished(stopped, monkeypatch):
    monkeypatch.setattr(product_checks, "MAX_CODES", 2)
    assert stopped.das("run", output=stopped.folder / "other", ledger_revision=2) == 2
    assert stopped.das("run") == 0 and len(stopped.charges()) == 1
