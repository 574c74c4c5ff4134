"""What the subtrees of a shard's geounits tell the level above, kept as arrays in the staging folder."""

import io
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from das.files.folder import Folder
from das.model.arrays import Bools, Floats, positions
from das.model.bounds import Bounds, ExactAreas
from das.model.tree import Geounits, Shard
from das.public.estimate.gls import Estimates

_Arrays = dict[str, NDArray[Any]]  # by name, all with the same rows


@dataclass(frozen=True)
class SubtreeReport:
    """The bounds and the estimates that follow, for some geounits, from their own subtrees."""

    bounds: Bounds
    estimates: Estimates | None  # None for TopDown


def _report_file(level: int, shard: int) -> str:
    return f"up/{level}-{shard}.npz"


def write_subtree_report(staging: Folder, shard: Shard, report: SubtreeReport) -> None:
    """Leave the report on a shard's geounits in the staging folder."""
    bounds, estimates = report.bounds, report.estimates
    arrays = {
        "geocodes": shard.geounits.geocodes.astype(str),
        "lower": bounds.lower,
        "upper": bounds.upper,
        "area_owners": bounds.exact_areas.owners,
        "area_lower": bounds.exact_areas.lower,
        "area_upper": bounds.exact_areas.upper,
        "area_totals": bounds.exact_areas.totals,
    }
    if estimates:  # most cells are closed, and are left out
        arrays |= {
            "open_cells": estimates.open_cells,
            "informed": estimates.informed,
            "mean": estimates.mean[estimates.open_cells],
            "covariance": np.moveaxis(estimates.covariance, 1, 3)[_pairs(estimates.open_cells)],
        }
    data = io.BytesIO()
    np.savez(data, allow_pickle=False, **arrays)
    staging.put(_report_file(shard.level, shard.number), data.getvalue())


def has_subtree_report(staging: Folder, shard: Shard) -> bool:
    """Say whether an earlier attempt left a shard's report, and it passes its own checksums."""
    try:
        data = staging.read(_report_file(shard.level, shard.number))
        return zipfile.ZipFile(io.BytesIO(data)).testzip() is None
    except (FileNotFoundError, zipfile.BadZipFile):
        return False


def read_subtree_report(staging: Folder, geounits: Geounits) -> SubtreeReport:
    """Gather the report on these geounits from the files of their shards."""
    geounit_pieces, area_pieces = [], []
    for shard in np.unique(geounits.shards).tolist():
        of_geounits, of_areas = _read_arrays(staging, geounits, shard)
        geounit_pieces.append(of_geounits)
        area_pieces.append(of_areas)
    arrays = _in_order(geounit_pieces, by="rows")
    areas = _in_order(area_pieces, by="owners")
    bounds = Bounds(lower=arrays["lower"], upper=arrays["upper"], exact_areas=ExactAreas(**areas))
    if "mean" not in arrays:
        return SubtreeReport(bounds, estimates=None)
    estimates = Estimates(
        mean=arrays["mean"],
        covariance=arrays["covariance"],
        open_cells=arrays["open_cells"],
        informed=arrays["informed"],
    )
    return SubtreeReport(bounds, estimates)


def _read_arrays(staging: Folder, geounits: Geounits, shard: int) -> tuple[_Arrays, _Arrays]:
    """Read what one shard's file has on these geounits, and on their exact areas.

    `rows` in the first, and `owners` in the second, are positions in `geounits`.
    """
    stored = np.load(io.BytesIO(staging.read_twice(_report_file(geounits.level, shard))))
    rows = positions(stored["geocodes"], geounits.geocodes)
    arrays = {"rows": rows, "lower": stored["lower"], "upper": stored["upper"]}
    if "mean" in stored.files:
        open_cells = stored["open_cells"]
        arrays |= {
            "open_cells": open_cells,
            "informed": stored["informed"],
            "mean": _unpacked(stored["mean"], open_cells),
            "covariance": np.moveaxis(_unpacked(stored["covariance"], _pairs(open_cells)), 3, 1),
        }
    owners = rows[stored["area_owners"]]
    areas = {
        "owners": owners,
        "lower": stored["area_lower"],
        "upper": stored["area_upper"],
        "totals": stored["area_totals"],
    }
    return _only(arrays, rows >= 0), _only(areas, owners >= 0)


def _only(arrays: _Arrays, is_kept: Bools) -> _Arrays:
    return {name: values[is_kept] for name, values in arrays.items()}


def _in_order(pieces: list[_Arrays], by: str) -> _Arrays:
    """Join the pieces of each array, with the rows sorted by one of them."""
    order = np.argsort(np.concatenate([piece[by] for piece in pieces]), kind="stable")
    return {name: np.ascontiguousarray(np.concatenate([piece[name] for piece in pieces])[order]) for name in pieces[0]}


def _pairs(open_cells: Bools) -> Bools:
    """Mark, for each geounit, the pairs of cells that are both open."""
    return open_cells[:, :, None] & open_cells[:, None, :]


def _unpacked(rows: Floats, where: Bools) -> Floats:
    """Put the stored rows back in their places, with zeros elsewhere."""
    values = np.zeros((*where.shape, rows.shape[1]))
    values[where] = rows
    return values
