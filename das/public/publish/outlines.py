"""A user's shapes, matched to a release's blocks: to draw areas, and to turn polygons into plans."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from das.errors import BadInput
from das.files.frames import Frame
from das.files.shapes import geopandas, read_shapes
from das.files.sheets import sheet_of
from das.model.arrays import Floats, Ints, distinct_rows, positions
from das.progress import say, warn
from das.public.publish.area_files import check_same_census
from das.public.publish.area_keys import find_key
from das.public.publish.assignment import Assignment
from das.public.publish.blocks import Blocks

MAX_SHAPES = 1_000_000
_LEAST_COVERED = 0.5  # of a block's surface, by all the polygons together, for it to be in any
_SLIVER = 0.01  # of a polygon's surface; boundaries that are drawn apart overlap by less


@dataclass(frozen=True)
class Outlines:
    """The shapes of a release's blocks, or of some larger areas that are made of them."""

    uri: str
    unit: str  # what each is the shape of
    shapes: Any  # a GeoSeries, in a plane
    of_block: Ints  # the shape that holds each of the release's blocks, or -1
    is_partial: bool  # some block with units has none

    def can_draw(self, plan: Assignment) -> bool:
        """Say whether some of one plan's areas have shapes, and none of them divides a shape."""
        shapes, areas = self._pairs(plan)
        return bool((areas >= 0).any()) and len(np.unique(shapes)) == len(shapes)

    def shows_in_part(self, plan: Assignment) -> bool:
        """Say whether one of a plan's areas that have shapes also has a block that lacks one."""
        areas = plan.areas[0]
        drawn, undrawn = areas[(self.of_block >= 0) & (areas >= 0)], areas[self.of_block < 0]
        return self.is_partial and bool(np.isin(undrawn, drawn).any())

    def of_areas(self, plan: Assignment) -> tuple[Ints, Any]:
        """Join the shapes into one plan's areas. Returns the areas that have any, and theirs by their codes."""
        if not self.can_draw(plan):
            raise BadInput(
                f"The areas of {plan.plans[0]} cannot be drawn from {self.uri}, which has a shape for each "
                f"{self.unit}. Give the shapes of the blocks that they are made of."
            )
        shapes, areas = self._pairs(plan)
        pieces = self.shapes.iloc[shapes[areas >= 0]].set_axis(areas[areas >= 0])
        joined = _joined(pieces[~pieces.is_empty])
        drawn = joined.index.to_numpy()
        return drawn, joined.set_axis(plan.codes.take(drawn).to_pylist())

    def _pairs(self, plan: Assignment) -> tuple[Ints, Ints]:
        """List each distinct pair of a shape and an area, or -1, that share a block."""
        pairs = np.column_stack([self.of_block, plan.areas[0]])[self.of_block >= 0]
        shapes, areas = pairs[distinct_rows(pairs)[0]].T
        return shapes, areas


def _joined(shapes: Any) -> Any:
    """Join the shapes that have the same index."""
    if not shapes.index.has_duplicates:
        return shapes
    return geopandas().GeoDataFrame(geometry=shapes).dissolve(level=0).geometry


def outlines_of(blocks: Blocks, source: str | Frame) -> Outlines:
    """Read shapes, and find which blocks each covers by its codes, as for any area file."""
    frame = read_shapes(source)
    sheet = sheet_of(frame, name=source if isinstance(source, str) else "the table of shapes")
    key = find_key(sheet, blocks, named=None)
    if key is None:
        raise BadInput(
            f"{sheet.uri} has no column that says which of the release's areas each shape is. Give each its GEOID, "
            f"or the columns {', '.join(blocks.hierarchy.columns)}."
        )
    check_same_census(sheet, blocks, key)
    rows = positions(key.of_row, key.of_row)
    is_used = np.isin(rows, key.rows_of_blocks)
    if is_used.sum() > MAX_SHAPES:
        raise BadInput(f"{sheet.uri} has over {MAX_SHAPES:,} shapes, which is the limit. Give those of one region.")
    shapes = _joined(_valid(_in_a_plane(frame.geometry.set_axis(rows)[is_used])))
    if not shapes.area.any():
        raise BadInput(f"{sheet.uri} holds points or lines. Give polygons.")
    of_block = shapes.index.get_indexer(key.rows_of_blocks)
    is_partial = bool(((of_block < 0) & blocks.has_units).any())
    return Outlines(sheet.uri, key.unit, shapes.reset_index(drop=True), of_block, is_partial)


def _valid(shapes: Any) -> Any:
    from shapely import Polygon

    return shapes.fillna(Polygon()).make_valid()


def _in_a_plane(shapes: Any) -> Any:
    """Project longitudes and latitudes about their own middle, keeping areas true. Alaska crosses the date line."""
    if shapes.crs is None or not shapes.crs.is_geographic:
        return shapes
    longitude, latitude = shapes.bounds[["minx", "miny"]].median()
    return shapes.to_crs(f"+proj=laea +lon_0={longitude} +lat_0={latitude} +ellps=GRS80")


def polygon_of_blocks(outlines: Outlines, polygons: Frame, *, name: str) -> Ints:
    """Give each block the row of the polygon that covers the most of it, or -1 if half of it is in none."""
    shapes, districts = outlines.shapes, _valid(polygons.geometry.reset_index(drop=True))
    if (shapes.crs is None) != (districts.crs is None):
        raise BadInput(f"Only one of {name} and {outlines.uri} says what its coordinates are. Save both with a CRS.")
    if shapes.crs is not None:
        districts = districts.to_crs(shapes.crs).make_valid()
    _check_apart(districts, name)

    shape, district, covered = _overlaps(shapes, districts)
    polygon = np.full(len(shapes) + 1, -1)  # the last is for the blocks with no shape
    by_size = np.argsort(covered, kind="stable")
    polygon[shape[by_size]] = district[by_size]  # the largest is written last
    surfaces = shapes.area.to_numpy()
    polygon[:-1][np.bincount(shape, covered, len(shapes)) < _LEAST_COVERED * surfaces] = -1
    if (polygon < 0).all():
        raise BadInput(f"The polygons of {name} cover none of {outlines.uri}. Check that both are of one place.")
    filled = np.bincount(district, covered, len(districts))
    if outlines.is_partial and (filled < (1 - 10 * _SLIVER) * districts.area.to_numpy()).any():
        warn(f"{outlines.uri} leaves part of a polygon of {name} bare. If blocks lie there, its total lacks them.")
    is_well_inside = covered >= (1 - 10 * _SLIVER) * surfaces[shape]
    if split := len(np.setdiff1d(np.flatnonzero(polygon >= 0), shape[is_well_inside])):
        say(f"The polygons of {name} cut through {split:,} {outlines.unit}s. Each goes where the most of it lies.")
    return polygon[outlines.of_block]


def _overlaps(shapes: Any, others: Any) -> tuple[Ints, Ints, Floats]:
    """List the pairs of one of `shapes` and one of `others` that meet, with the surface that they share."""
    other, shape = shapes.sindex.query(others, predicate="intersects")
    return shape, other, shapes.iloc[shape].intersection(others.iloc[other], align=False).area.to_numpy()


def _check_apart(districts: Any, name: str) -> None:
    first, second, shared = _overlaps(districts, districts)
    overlapping = np.flatnonzero((first != second) & (shared > _SLIVER * districts.area.to_numpy()[first]))
    if len(overlapping):
        rows = sorted([first[overlapping[0]] + 1, second[overlapping[0]] + 1])
        raise BadInput(f"Polygons {rows[0]} and {rows[1]} of {name} overlap. Give one plan, whose areas lie apart.")
