"""Maps colour each area by its own figure, and polygons become the plan that they show."""

import sys

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from helpers import das as command
from helpers import geoid, read

import das
from das import api
from das.public.publish import maps

pytestmark = pytest.mark.filterwarnings("ignore:.*more than one state")
ACROSS = 30


@pytest.fixture(scope="module")
def opened(release):
    return das.open_release(release)


@pytest.fixture(scope="module")
def shapes(opened):
    """Each block is a square of 100 metres, and each of three wards is ten columns of them."""
    blocks = opened.geography().GEOID
    y, x = np.divmod(np.arange(len(blocks)), ACROSS)
    squares = shapely.box(100 * x, 100 * y, 100 * x + 100, 100 * y + 100)
    return geopandas.GeoDataFrame({"GEOID20": blocks, "WARD": 1 + x // 10}, geometry=squares, crs=3857)


@pytest.fixture(scope="module")
def wards(shapes):
    """Their borders miss the blocks' by 30 metres, and they are in degrees."""
    top = shapes.total_bounds[3]
    boxes = [shapely.box(left, 0, right, top) for left, right in ((0, 1030), (1030, 1970), (1970, 3000))]
    return geopandas.GeoDataFrame({"WARD": [1, 2, 3]}, geometry=boxes, crs=3857).to_crs(4326)


def colours(figure):
    """The figure of each area in each panel, from west to east."""
    panels = [axes.collections[0] for axes in figure.axes if axes.get_title()]
    return [
        each.get_array()[np.argsort([path.vertices[:, 0].min() for path in each.get_paths()])].tolist()
        for each in panels
    ]


def test_a_map_shows_the_tables_figures_where_the_areas_are(opened, shapes):
    plan = pd.DataFrame({"GEOID": shapes.GEOID20, "WARD": 4 - shapes.WARD})
    counts = opened.table("hispanic", areas=plan)["count"].to_numpy().reshape(3, 2)
    figure = opened.map("hispanic", areas=plan, shapes=shapes)
    assert colours(figure) == counts[::-1].T.tolist()
    assert "NOT PRIVATE" in figure.get_supxlabel() and figure._repr_png_().startswith(b"\x89PNG")
    share = {"cells": "hispanic=Hispanic", "over": "all", "areas": plan}
    found = opened.estimate(**share)[::-1]
    shown = colours(opened.map(**share, shapes=shapes, show=["estimate", "margin"]))
    assert np.allclose(shown, [found.estimate, found.upper - found.estimate])


@pytest.mark.parametrize("ending", ["shp", "geojson", "parquet", "gpkg"])
def test_polygons_in_any_file_are_the_plan_of_the_blocks_that_lie_mostly_in_them(
    opened, shapes, wards, tmp_path, ending
):
    for name, frame in (("blocks", shapes), ("wards", wards)):
        (frame.to_parquet if ending == "parquet" else frame.to_file)(tmp_path / f"{name}.{ending}")
    found = opened.table(areas=tmp_path / f"wards.{ending}", shapes=tmp_path / f"blocks.{ending}")
    assert found.equals(opened.table(areas=shapes))


def test_shapes_that_cannot_serve_are_refused(opened, shapes, wards, monkeypatch):
    with pytest.raises(das.BadInput, match="give their shapes too"):
        opened.table(areas=wards)
    with pytest.raises(das.BadInput, match="overlap"):
        opened.table(areas=wards.set_geometry([wards.geometry[0]] * 3), shapes=shapes)
    with pytest.raises(das.BadInput, match="cover none"):
        opened.table(areas=wards.set_geometry(wards.translate(5, 5)), shapes=shapes)
    with pytest.warns(das.DasWarning, match="bare|in no area") as caught:
        opened.table(areas=wards, shapes=shapes[::2])
    assert "bare" in str(caught[0].message)
    tracts = shapes.assign(GEOID20=shapes.GEOID20.str[:11]).dissolve("GEOID20").reset_index()
    with pytest.raises(das.BadInput, match="cannot be drawn"):
        opened.map(geolevel="block", shapes=tracts[["GEOID20", "geometry"]])
    monkeypatch.setitem(sys.modules, "geopandas", None)
    with pytest.raises(das.BadInput, match="pip install geopandas"):
        opened.map(geolevel="tract", shapes="blocks.shp")


def test_the_commands_write_maps_beside_their_tables(release, shapes, tmp_path):
    shapes.to_parquet(tmp_path / "blocks.parquet")
    keys = {"release": release, "geolevel": "county", "query": "total", "shapes_path": tmp_path / "blocks.parquet"}
    assert command("tabulate", output=tmp_path / "tables", **keys) == 0
    assert command("query", output=tmp_path / "estimates.csv", **keys) == 0
    assert sorted(file.name for file in tmp_path.rglob("*.png")) == ["estimates.png", "pl94_persons.total.png"]


def test_a_report_maps_the_errors(nation, release, shapes, wards, tmp_path, monkeypatch):
    shapes.to_parquet(tmp_path / "blocks.parquet")
    wards.to_file(tmp_path / "wards.geojson")
    drawn, draw = [], maps.draw
    monkeypatch.setattr(maps, "draw", lambda panels, **more: drawn.extend(panels) or draw(panels[:1], **more))
    keys = f"areas.path={tmp_path}/wards.geojson", f"shapes.path={tmp_path}/blocks.parquet"
    api.evaluate(f"input.path={nation}", f"release={release}", f"output.path={tmp_path}/report", *keys)
    true, published = (
        geoid(rows).map(shapes.set_index("GEOID20").WARD).value_counts().sort_index()
        for rows in (read(nation, "persons.parquet"), read(release, "microdata"))
    )
    assert drawn[0].values.tolist() == (published - true).tolist()
    assert [panel.title for panel in drawn[:2]] == ["persons, by WARD", "persons, by block"]
    assert "data:image/png" in (tmp_path / "report/report.html").read_text()
