"""Polygons with their attributes, read by GeoPandas, which is an optional extra."""

import io
import tempfile
from pathlib import Path
from types import ModuleType

import pyarrow as pa

from das.errors import BadInput
from das.files.archives import File, one_file_at, sibling, uri_of
from das.files.frames import Frame, has_shapes

ONLY_BY_GEOPANDAS = ("geojson", "json", "gpkg")  # endings of the files whose attributes nothing else here can read
_OF_A_SHAPEFILE = (".shp", ".shx", ".dbf", ".prj", ".cpg")
_FORMS = "a shapefile (perhaps in a zip), GeoJSON, GeoPackage, GeoParquet or a GeoDataFrame"


def geopandas() -> ModuleType:
    """Load GeoPandas, or say how to install it."""
    try:
        import geopandas
    except ImportError:
        raise BadInput("Maps and polygons need GeoPandas. Install it with `pip install geopandas`.") from None
    return geopandas


def is_geoparquet(schema: pa.Schema) -> bool:
    """Say whether a Parquet file with this schema holds shapes."""
    return b"geo" in (schema.metadata or {})


def read_shapes(source: str | Frame) -> Frame:
    """Give a GeoDataFrame, from one or from a file."""
    library = geopandas()
    if not isinstance(source, str):
        if not has_shapes(source):
            raise BadInput(f"That table has no shapes. Give {_FORMS}.")
        return source
    file = one_file_at(source)
    folder, name = file
    ending = name.rpartition(".")[2].lower()
    if not folder.exists(name):
        raise BadInput(f"There is no file {uri_of(file)}. Check the path.")
    if ending not in ("shp", "parquet", "geoparquet", *ONLY_BY_GEOPANDAS):
        raise BadInput(f"{uri_of(file)} holds no shapes that das can read. Give {_FORMS}.")
    try:
        if ending.endswith("parquet"):
            return library.read_parquet(io.BytesIO(folder.read(name)))
        with tempfile.TemporaryDirectory() as copy:  # so that GDAL itself opens nothing on S3 or in an archive
            return read_shapes(library.read_file(_copied(file, ending, Path(copy))))
    except (RuntimeError, ValueError):
        raise BadInput(f"{uri_of(file)} is damaged, lacks one of its files, or is not {_FORMS}.") from None


def _copied(file: File, ending: str, target: Path) -> Path:
    """Copy a file of shapes, with the others of its shapefile."""
    folder, name = file
    names: dict[str, str | None] = {f".{ending}": name}
    if ending == "shp":
        names = {part: sibling(file, part) for part in _OF_A_SHAPEFILE} | names
    for part, found in names.items():
        if found:
            (target / f"shapes{part}").write_bytes(folder.read(found))
    return target / f"shapes.{ending}"
