"""What a shard tells the level above about its geounits, kept as arrays in the staging folder."""

import io
import zipfile
from dataclasses import dataclass

import numpy as np

from das.files.folder import Folder
from das.model.arrays import Bools, Floats, Ints, Texts, positions
from das.model.bounds import Bounds, ExactAreas
from das.model.tree import Geounits
from das.public.estimate.gls import Estimates

_AREA_FIELDS = ("owners", "lower", "upper", "totals")


@dataclass(frozen=True)
class Summary:
    bounds: Bounds
    estimates: Estimates | None  # None for TopDown


def summary_file(level: int, shard: int) -> str:
    return f"up/{level}-{shard}.npz"


def write_summary(staging: Folder, level: int, shard: int, geocodes: Texts, summary: Summary) -> None:
    bounds, estimates = summary.bounds, summary.estimates
    arrays = {"geocodes": geocodes.astype(str), "lower": bounds.lower, "upper": bounds.upper}
    arrays |= {f"area_{name}": getattr(bounds.exact_areas, name) for name in _AREA_FIELDS}
    if estimates:  # most cells are closed, and are left out
        arrays |= {
            "open_cells": estimates.open_cells,
            "informed": estimates.informed,
            "mean": estimates.mean[estimates.open_cells],
            "covariance": np.moveaxis(estimates.covariance, 1, 3)[_pairs(estimates.open_cells)],
        }
    data = io.BytesIO()
    np.savez(data, allow_pickle=False, **arrays)
    staging.put(summary_file(level, shard), data.getvalue())


def has_summary(staging: Folder, level: int, shard: int) -> bool:
    """Whether an earlier attempt left this summary, and it passes its own checksums."""
    try:
        return zipfile.ZipFile(io.BytesIO(staging.read(summary_file(level, shard)))).testzip() is None
    except (FileNotFoundError, zipfile.BadZipFile):
        return False


def read_summaries(staging: Folder, geounits: Geounits) -> Summary:
    pieces: dict[str, list[Ints]] = {}
    for shard in np.unique(geounits.shards).tolist():
        arrays = dict(np.load(io.BytesIO(staging.read_twice(summary_file(geounits.level, shard)))))
        arrays["at"] = at = positions(arrays.pop("geocodes"), geounits.geocodes)
        arrays["area_owners"] = owners = at[arrays["area_owners"]]
        if "mean" in arrays:
            arrays["mean"] = _unpacked(arrays["mean"], arrays["open_cells"])
            arrays["covariance"] = np.moveaxis(_unpacked(arrays["covariance"], _pairs(arrays["open_cells"])), 3, 1)
        for name, values in arrays.items():
            pieces.setdefault(name, []).append(values[(owners if name.startswith("area_") else at) >= 0])
    order, area_order = (np.argsort(np.concatenate(pieces[name]), kind="stable") for name in ("at", "area_owners"))

    def column(name: str) -> Floats:
        return np.ascontiguousarray(np.concatenate(pieces[name])[area_order if name.startswith("area_") else order])

    bounds = Bounds(column("lower"), column("upper"), ExactAreas(*(column(f"area_{name}") for name in _AREA_FIELDS)))
    if "mean" not in pieces:
        return Summary(bounds, None)
    return Summary(bounds, Estimates(column("mean"), column("covariance"), column("open_cells"), column("informed")))


def _pairs(open_cells: Bools) -> Bools:
    return open_cells[:, :, None] & open_cells[:, None, :]


def _unpacked(rows: Floats, where: Bools) -> Floats:
    values = np.zeros((*where.shape, rows.shape[1]))
    values[where] = rows
    return values
