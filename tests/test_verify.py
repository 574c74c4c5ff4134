"""`das verify` finds damage, and also faults that a matching digest would hide."""

import hashlib
import json
import shutil

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from helpers import das

NMF = "nmf/geolevel=block/part-00000.parquet"
MDF = "mdf/geolevel=block/part-00000.parquet"
MICRODATA = "microdata/part-00000.parquet"


@pytest.fixture
def copy(release, tmp_path):
    return shutil.copytree(release, tmp_path / "copy")


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def edit_json(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def forge(release, name, change):
    """Change a table, and make the seal and the manifest vouch for it."""
    pq.write_table(change(pq.ParquetFile(release / name).read()), release / name)
    for listing, file in (("nmf/_seal.json", name), ("manifest.json", name), ("manifest.json", "nmf/_seal.json")):
        data = (release / file).read_bytes()
        entry = {file: {"sha256": hashlib.sha256(data).hexdigest(), "bytes": len(data)}}
        edit_json(release / listing, lambda d, f=file, e=entry: f in d["files"] and d["files"].update(e))


def with_column(table, name, values):
    return table.set_column(table.column_names.index(name), name, values)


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
    "repeats a row": lambda r: forge(r, NMF, lambda t: pa.concat_tables([t, t.slice(0, 1)])),
}


@pytest.mark.parametrize("fault", DAMAGE)
def test_damage_is_found(copy, capsys, fault):
    assert das("verify", release=copy) == 0
    DAMAGE[fault](copy)
    assert das("verify", release=copy) == 1
    assert fault in capsys.readouterr().err


def test_a_later_format_is_refused_by_name(copy, capsys):
    edit_json(copy / "manifest.json", lambda document: document.update(format_version=99))
    assert das("verify", release=copy) == 2
    assert "format version 99" in capsys.readouterr().err
