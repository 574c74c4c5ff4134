"""What a shard tells the level above about its geounits, kept as arrays in the staging folder."""

import io
from collections.abc import Iterator

import numpy as np

from das.model.arrays import Ints, Texts, positions
from das.model.bounds import Areas, Bounds
from das.model.tree import Geounits
from das.store.files import Folder


def summary_file(level: int, shard: int) -> str:
    return f"up/{level}-{shard}.npz"


def write_summary(staging: Folder, level: int, shard: int, geocodes: Texts, bounds: Bounds) -> None:
    arrays = {"geocodes": geocodes.astype(str), "lower": bounds.lower, "upper": bounds.upper}
    arrays |= {f"area_{name}": values for name, values in vars(bounds.areas).items()}
    data = io.BytesIO()
    np.savez(data, allow_pickle=False, **arrays)
    staging.write(summary_file(level, shard), data.getvalue())


def _summaries(staging: Folder, geounits: Geounits) -> Iterator[tuple[np.lib.npyio.NpzFile, Ints]]:
    """Each file that holds some of `geounits`, and where its rows stand among them, or -1."""
    for shard in np.unique(geounits.shards).tolist():
        summary = np.load(io.BytesIO(staging.read(summary_file(geounits.level, shard))))
        yield summary, positions(summary["geocodes"], geounits.geocodes)


def read_summaries(staging: Folder, geounits: Geounits) -> Bounds:
    rows: dict[str, list[Ints]] = {}
    for summary, at in _summaries(staging, geounits):
        owners = at[summary["area_owners"]]
        for name in set(summary.files) - {"geocodes", "area_owners"}:
            rows.setdefault(name, []).append(summary[name][(owners if name.startswith("area_") else at) >= 0])
        rows.setdefault("at", []).append(at[at >= 0])
        rows.setdefault("area_owners", []).append(owners[owners >= 0])
    joined = {name: np.concatenate(parts) for name, parts in rows.items()}
    order, area_order = (np.argsort(joined[name], kind="stable") for name in ("at", "area_owners"))
    areas = Areas(*(joined[f"area_{name}"][area_order] for name in ("owners", "lower", "upper", "totals")))
    return Bounds(joined["lower"][order], joined["upper"][order], areas)
