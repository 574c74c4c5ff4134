"""Changing a release so that its own digests still vouch for it."""

import hashlib
import json

import pyarrow.parquet as pq

NMF = "nmf/geolevel=block/part-00000.parquet"
SEAL = "nmf/_seal.json"


def edit_json(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def vouch(release, listing, name):
    """Give a file its present digest in the seal or the manifest, if it is listed there."""
    data = (release / name).read_bytes()
    entry = {name: {"sha256": hashlib.sha256(data).hexdigest(), "bytes": len(data)}}
    edit_json(release / listing, lambda document: name in document["files"] and document["files"].update(entry))


def forge(release, name, change):
    """Change a table, and make the seal and the manifest vouch for it."""
    pq.write_table(change(pq.ParquetFile(release / name).read()), release / name)
    vouch(release, SEAL, name)
    vouch(release, "manifest.json", name)
    vouch(release, "manifest.json", SEAL)


def with_column(table, name, values):
    return table.set_column(table.column_names.index(name), name, values)
