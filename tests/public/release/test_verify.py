"""`das verify` finds damage, and also faults that a matching digest would hide."""

import shutil
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from forging import NMF, SEAL, edit_json, forge, vouch, with_column
from helpers import das

from das.model.budget import Budget

MDF = "mdf/geolevel=block/part-00000.parquet"
STATES = "mdf/geolevel=state/part-00000.parquet"
MICRODATA = "microdata/part-00000.parquet"


@pytest.fixture
def copy(release, tmp_path):
    return shutil.copytree(release, tmp_path / "copy")


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def forge_the_seal(release):
    edit_json(release / SEAL, lambda seal: seal["files"][NMF].update(sha256="0" * 64))
    vouch(release, "manifest.json", SEAL)


def a_child_in_a_nursing_facility(table):
    rows = table.to_pandas()
    rows.loc[0, ["hhgq", "votingage"]] = 3, 0
    return pa.Table.from_pandas(rows, table.schema)


DAMAGE = {
    "is missing": lambda r: (r / MDF).unlink(),
    "is an extra file": lambda r: (r / "microdata/more.parquet").write_bytes(b""),
    "has been truncated": lambda r: (r / NMF).write_bytes((r / NMF).read_bytes()[:-1]),
    f"{NMF} has been altered": lambda r: flip_a_byte(r / NMF),
    "spine.parquet has been altered": lambda r: flip_a_byte(r / "public/spine.parquet"),
    "disagrees with the sealed plan on private": lambda r: edit_json(
        r / "manifest.json", lambda d: d.update(private=True)
    ),
    "disagrees with the sealed plan on unit, invariants": lambda r: edit_json(
        r / "manifest.json", lambda d: d.update(unit="household", invariants=[])
    ),
    "not the sum of the level below": lambda r: forge(r, MDF, lambda t: with_column(t, "count", pc.add(t["count"], 1))),
    "not the MDF's lowest level": lambda r: forge(r, MICRODATA, lambda t: t.slice(1)),
    "scales that are not the plan's": lambda r: forge(
        r, NMF, lambda t: with_column(t, "scale", pa.repeat("1", len(t)))
    ),
    "is not its invariant": lambda r: forge(r, STATES, lambda t: with_column(t, "count", pc.add(t["count"], 1))),
    "breaks the bounds": lambda r: forge(r, MDF, a_child_in_a_nursing_facility),
    "structural zero": lambda r: forge(r, MDF, a_child_in_a_nursing_facility),
    "is not as it was sealed": forge_the_seal,
    "a variance that does not follow": lambda r: forge(
        r, NMF, lambda t: with_column(t, "variance", pc.multiply(t["variance"], 2))
    ),
    "repeats a row": lambda r: forge(r, NMF, lambda t: pa.concat_tables([t, t.slice(0, 1)])),
}


@pytest.mark.parametrize("fault", DAMAGE)
def test_damage_is_found(copy, capsys, fault):
    assert das("verify", release=copy) == 0
    DAMAGE[fault](copy)
    assert das("verify", release=copy) == 1
    assert fault in capsys.readouterr().err


def test_a_plan_whose_scales_overspend_gives_no_release(tiny, monkeypatch, capsys):
    """The scales are then the plan's own, so only adding them up can tell."""
    real = Budget.noise

    def halved(*arguments, **named):
        noise = real(*arguments, **named)
        return noise and replace(noise, scale=noise.scale / 2)

    monkeypatch.setattr(Budget, "noise", halved)
    assert tiny.das("run") == 1 and not (tiny.out / "manifest.json").exists()
    assert "spend rho from 2 to 2, and the plan says 1" in capsys.readouterr().err


def test_a_charge_for_another_plan_does_not_pay_for_a_release(tiny, capsys):
    assert tiny.das("run") == 0 and das("verify", *tiny.account, release=tiny.out) == 0
    edit_json(max(tiny.folder.glob("ledger/census/*.json")), lambda charge: charge.update(plan_sha256="0" * 64))
    assert das("verify", *tiny.account, release=tiny.out) == 1
    assert "holds no charge" in capsys.readouterr().err


def test_a_later_format_is_refused_by_name(copy, capsys):
    edit_json(copy / "manifest.json", lambda document: document.update(format_version=99))
    assert das("verify", release=copy) == 2
    assert "format version 99" in capsys.readouterr().err
