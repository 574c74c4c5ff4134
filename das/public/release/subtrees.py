"""What the subtrees of a shard's geounits tell the level above, kept as arrays in the staging folder."""

import io
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from das.files.folder import Folder
from das.model.arrays import Bools, Entries, Floats, Ints, entry_rows, from_entries, positions
from das.model.bounds import Bounds, ExactAreas, GivenCounts, Held
from das.model.tree import Geounits, Shard
from das.public.estimate.by_query import Subtrees, joined_sums
from das.public.estimate.gls import Estimates
from das.public.estimate.measurements import ChildSums

_Arrays = dict[str, NDArray[Any]]  # by name, all with the same rows


@dataclass(frozen=True)
class SubtreeReport:
    """The bounds and the estimates that follow, for some geounits, from their own subtrees."""

    bounds: Held
    known: Estimates | Subtrees | None  # by exact GLS, one query at a time, or nothing for TopDown


def _report_file(level: int, shard: int) -> str:
    return f"up/{level}-{shard}.npz"


def write_subtree_report(staging: Folder, shard: Shard, report: SubtreeReport) -> None:
    """Leave the report on a shard's geounits in the staging folder."""
    bounds, known = report.bounds, report.known
    arrays = {"geocodes": shard.geounits.geocodes.astype(str)}
    if isinstance(bounds, GivenCounts):
        given = bounds.counts
        arrays |= {
            "given_rows": entry_rows(given),
            "given_parts": given.indices,
            "given_counts": given.data,
            "given_shape": np.array(given.shape),
        }
    else:
        arrays |= {
            "lower": bounds.lower,
            "upper": bounds.upper,
            "area_owners": bounds.exact_areas.owners,
            "area_lower": bounds.exact_areas.lower,
            "area_upper": bounds.exact_areas.upper,
            "area_totals": bounds.exact_areas.totals,
        }
    if isinstance(known, Estimates):  # most cells are closed, and are left out
        arrays |= {
            "open_cells": known.open_cells,
            "informed": known.informed,
            "mean": known.mean[known.open_cells],
            "covariance": np.moveaxis(known.covariance, 1, 3)[_pairs(known.open_cells)],
        }
    if isinstance(known, Subtrees):
        arrays |= {"open_types": known.open_types, **known.sums._asdict()}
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


def _stored(staging: Folder, geounits: Geounits) -> Iterator[tuple[Mapping[str, NDArray[Any]], Ints]]:
    """Yield the file of each of these geounits' shards, and where each of its own geounits is wanted, or -1."""
    for shard in np.unique(geounits.shards).tolist():
        stored = np.load(io.BytesIO(staging.read_twice(_report_file(geounits.level, shard))))
        yield stored, positions(stored["geocodes"], geounits.geocodes)


def read_given_counts(staging: Folder, geounits: Geounits) -> GivenCounts:
    """Gather just the given counts of these geounits, in a product that repeats some."""
    pieces, parts = [], 0
    for stored, rows in _stored(staging, geounits):
        owners, parts = rows[stored["given_rows"]], stored["given_shape"][1]
        is_wanted = owners >= 0
        pieces.append(Entries(owners[is_wanted], stored["given_parts"][is_wanted], stored["given_counts"][is_wanted]))
    return GivenCounts(from_entries(pieces, shape=(len(geounits), parts)))


def read_subtree_report(staging: Folder, geounits: Geounits) -> SubtreeReport:
    """Gather the report on these geounits from the files of their shards."""
    geounit_pieces, area_pieces, sum_pieces = [], [], []
    for stored, rows in _stored(staging, geounits):
        geounit_pieces.append(_only(_of_geounits(stored, rows), rows >= 0))
        if "area_owners" in stored:
            area_pieces.append(_of_areas(stored, rows))
        if "open_types" in stored:
            sum_pieces.append(ChildSums(*(stored[name] for name in ChildSums._fields)).of(np.flatnonzero(rows >= 0)))
    arrays = _in_order(geounit_pieces, by="rows")
    bounds: Held
    if area_pieces:
        areas = ExactAreas(**_in_order(area_pieces, by="owners"))
        bounds = Bounds(lower=arrays["lower"], upper=arrays["upper"], exact_areas=areas)
    else:
        bounds = read_given_counts(staging, geounits)
    if sum_pieces:
        order = np.argsort(np.concatenate([piece["rows"] for piece in geounit_pieces]))
        return SubtreeReport(bounds, Subtrees(joined_sums(sum_pieces).of(order), arrays["open_types"]))
    if "mean" not in arrays:
        return SubtreeReport(bounds, known=None)
    estimates = Estimates(
        mean=arrays["mean"],
        covariance=arrays["covariance"],
        open_cells=arrays["open_cells"],
        informed=arrays["informed"],
    )
    return SubtreeReport(bounds, estimates)


def _of_geounits(stored: Mapping[str, NDArray[Any]], rows: Ints) -> _Arrays:
    """Give the arrays of one file that have a row for each geounit. `rows` says where each is wanted, or is -1."""
    arrays = {"rows": rows} | {name: stored[name] for name in ("lower", "upper", "open_types") if name in stored}
    if "mean" in stored:
        open_cells = stored["open_cells"]
        arrays |= {
            "open_cells": open_cells,
            "informed": stored["informed"],
            "mean": _unpacked(stored["mean"], open_cells),
            "covariance": np.moveaxis(_unpacked(stored["covariance"], _pairs(open_cells)), 3, 1),
        }
    return arrays


def _of_areas(stored: Mapping[str, NDArray[Any]], rows: Ints) -> _Arrays:
    """Give the arrays of one file that have a row for each exact area, for the owners that are wanted."""
    owners = rows[stored["area_owners"]]
    areas = {
        "owners": owners,
        "lower": stored["area_lower"],
        "upper": stored["area_upper"],
        "totals": stored["area_totals"],
    }
    return _only(areas, owners >= 0)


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
