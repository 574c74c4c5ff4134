"""A public table that fits in memory, read whole as text, from whatever form a mapping program saved it in."""

import io
import re
import struct
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from das.errors import BadInput
from das.files.archives import File, one_file_at, sibling, uri_of
from das.files.dialects import Dialect, cells_of, column_key, first_lines
from das.files.frames import Frame, arrow_table, has_shapes
from das.files.headings import SPACES, Clues, Heading, delimiter_of, heading_of
from das.files.parquet import parquet_table
from das.files.rows import csv_batches
from das.files.shapes import ONLY_BY_GEOPANDAS, is_geoparquet, read_shapes
from das.files.tables import as_codes, open_table
from das.files.text import UTF8, TextFile, encoding_of, text_file
from das.files.unreadable import UnreadableRow, reading

MAX_CELLS = 300_000_000
_HEADING_ROWS = 50
_ROW_NUMBERS = re.compile(r"unnamed: \d+|__index_level_\d+__", re.IGNORECASE)  # as pandas names a nameless column


@dataclass(frozen=True)
class Sheet:
    """A table's columns, as dictionary arrays of text that is never null."""

    uri: str  # or what to call a table in memory
    names: tuple[str, ...]  # blank for a column that has none
    columns: tuple[pa.DictionaryArray, ...]
    has_header: bool = True  # if not, the columns are named by their numbers, from 1
    has_shapes: bool = False  # each row also has a polygon

    def find(self, name: str) -> int | None:
        """Give the number of the column with this name, or else of the one that has it in another case."""
        found = [number for number, own in enumerate(self.names) if own == name]
        found = found or [number for number, own in enumerate(self.names) if column_key(own) == column_key(name)]
        if len(found) > 1:
            raise BadInput(f"{self.uri} has more than one column {name}. Keep one.")
        return found[0] if found else None


def sheet_of(frame: Frame, *, name: str) -> Sheet:
    """Take a table in memory."""
    table = arrow_table(frame, name=name)
    if has_shapes(frame) and not table.column_names:  # bare polygons, which are known by their index
        table = arrow_table(frame.rename_axis("polygons"), name=name)
    return replace(_sheet(name, table.column_names, [table.columns]), has_shapes=has_shapes(frame))


def read_sheet(uri: str, clues: Clues) -> Sheet:
    """Read text with any delimiter, Parquet, DBF, a workbook, or the attributes of shapes. Any may be in a zip."""
    file = one_file_at(uri)
    folder, name = file
    ending = name.rpartition(".")[2].lower()
    if not folder.exists(name) and ending != "parquet":
        raise BadInput(f"There is no file {uri_of(file)}. Check the path.")
    with reading(uri_of(file)):
        if ending in ("parquet", "geoparquet"):
            return _from_parquet(file)
        if ending in ONLY_BY_GEOPANDAS:
            return sheet_of(read_shapes(uri), name=uri_of(file))
        if ending == "shp":
            return replace(_from_dbf(_attributes_of(file)), has_shapes=True)
        if ending == "dbf":
            return _from_dbf(file)
        if ending in ("xlsx", "xlsm"):
            return _from_workbook(file, clues)
        if ending in ("kml", "kmz", "xls", "ods"):
            raise BadInput(f"{uri_of(file)} is in a form that das cannot read. Save it as CSV, .xlsx or GeoJSON.")
        return _from_text(text_file(folder, name), clues)


def _sheet(uri: str, names: Sequence[str], batches: Iterable[Sequence[pa.Array | pa.ChunkedArray]]) -> Sheet:
    """Gather batches of columns. Refuses a table with no row, and one that is past the limit."""
    pieces = []
    rows = 0
    for columns in batches:
        rows += len(columns[0]) if columns else 0
        if rows * len(names) > MAX_CELLS:
            raise BadInput(f"{uri} has over {MAX_CELLS:,} cells, which is the limit. Give fewer columns at a time.")
        pieces.append([as_codes(_whole(values)) for values in columns])
    if not rows:
        raise BadInput(f"{uri} has no rows. Give one for each area.")
    tidy_names = tuple("" if _ROW_NUMBERS.fullmatch(name) else name.strip(" \t\u00a0\ufeff") for name in names)
    return Sheet(uri, tidy_names, tuple(pa.concat_arrays(column) for column in zip(*pieces)))


def _whole(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _under(heading: Heading, uri: str, batches: Iterable[Sequence[pa.Array]]) -> Sheet:
    """Name the columns by the header, or by their numbers if there is none."""
    if heading.header is None:
        numbers = [str(number + 1) for number in range(heading.width)]
        return replace(_sheet(uri, numbers, batches), has_header=False)
    return _sheet(uri, heading.header, batches)


def _from_parquet(file: File) -> Sheet:
    folder, name = file
    if not folder.exists(name):  # a folder of parts
        parts = open_table(folder, name, expected=[])
        return _sheet(parts.uri, parts.header, (batch.columns for batch in parts.coded_batches(parts.columns)))
    table = parquet_table(folder.read(name))
    if is_geoparquet(table.schema):
        table = table.drop_columns([field.name for field in table.schema if pa.types.is_binary(field.type)])
    sheet = _sheet(uri_of(file), table.column_names, [table.columns])
    return replace(sheet, has_shapes=is_geoparquet(table.schema))


def _attributes_of(shapes: File) -> File:
    name = sibling(shapes, ".dbf")
    if name is None:
        raise BadInput(f"{uri_of(shapes)} has no .dbf beside it. Keep a shapefile's files together.")
    return shapes[0], name


def _from_dbf(file: File) -> Sheet:
    import shapefile

    folder, name = file
    data = folder.read(name)
    try:
        (heading_bytes,) = struct.unpack_from("<H", data, offset=8)  # the records that follow are plain text
        encoding = encoding_of(data[heading_bytes:].replace(b"\0", b" ").rstrip(b"\x1a")) or UTF8
        table = shapefile.Reader(dbf=io.BytesIO(data), encoding=encoding)
        names = [field[0] for field in table.fields[1:]]  # the first marks a deleted record
        records = [list(record) for record in table.iterRecords()]
    except (shapefile.ShapefileException, struct.error, ValueError, KeyError):
        raise BadInput(f"{uri_of(file)} is damaged, cut short, or not a DBF file. Export it again.") from None
    return _sheet(uri_of(file), names, [_columns(records)])


def _from_workbook(file: File, clues: Clues) -> Sheet:
    import openpyxl

    folder, name = file
    try:
        book = openpyxl.load_workbook(io.BytesIO(folder.read(name)), data_only=True)
    except (zipfile.BadZipFile, KeyError):
        raise BadInput(f"{uri_of(file)} is damaged, or is not a workbook. Save it again, or as CSV.") from None
    for page in book.worksheets:
        _fill_merged(page)
    pages = [[row for row in page.values if any(cell is not None for cell in row)] for page in book.worksheets]
    pages = [page for page in pages if page]
    if len(pages) != 1:
        raise BadInput(f"{uri_of(file)} has {len(pages)} sheets that hold anything. Save the one that you mean alone.")
    width = max(map(len, pages[0]))
    rows = [[_text(cell) for cell in row] + [""] * (width - len(row)) for row in pages[0]]
    heading = heading_of(rows[:_HEADING_ROWS], clues)
    return _under(heading, uri_of(file), [_columns(rows[heading.lines :])])


def _fill_merged(page: Any) -> None:
    """Give every row its value from a cell that is merged down a column. Only the first row holds it."""
    for cells in [cells for cells in page.merged_cells.ranges if cells.min_col == cells.max_col]:
        page.unmerge_cells(cells.coord)
        for row in range(cells.min_row + 1, cells.max_row + 1):
            page.cell(row, cells.min_col, page.cell(cells.min_row, cells.min_col).value)


def _columns(rows: Sequence[Sequence[Any]]) -> list[pa.Array]:
    return [pa.array(map(_text, column), pa.string()) for column in zip(*rows)]


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell)


def _from_text(text: TextFile, clues: Clues) -> Sheet:
    lines = first_lines(text)
    if not "".join(lines).strip():
        raise BadInput(f"{text.uri} is empty. Give a row for each area.")
    delimiter = delimiter_of(lines)
    rows = [cells_of(line.strip() if delimiter == SPACES else line, delimiter) for line in lines]
    heading = heading_of(rows, clues)
    body = text.after("".join(lines[: heading.lines]))
    if delimiter == SPACES:
        return _under(heading, text.uri, [_split_at_spaces(body, heading.width)])
    batches = csv_batches(Dialect(body, delimiter, heading.width), list(range(heading.width)), span=None)
    try:
        return _under(heading, text.uri, (batch.columns for batch in batches))
    except UnreadableRow as error:  # the row may hold a column that is not to be published, so say only where it is
        raise error.without_the_row() from None


def _split_at_spaces(body: TextFile, width: int) -> list[pa.Array]:
    """Read columns that are lined up with spaces. A blank cell shows only where it is the second of two."""
    with body.open() as stream:
        lines = [line.strip() for line in stream.read().decode().rstrip("\x1a").splitlines()]
    rows = [cells_of(line, SPACES) for line in lines if line]
    for number, row in enumerate(rows, start=1):
        if len(row) == 1 and width == 2:
            row.append("")
        if len(row) != width:
            raise BadInput(
                f"{body.uri} has spaces between its columns, and record {number:,} has {len(row)} cells where "
                f"{width} are expected. Save it as CSV."
            )
    return _columns(rows)
