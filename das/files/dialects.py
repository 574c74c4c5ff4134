"""CSV as people save it: any common encoding and separator, with titles, blank rows and padding."""

import codecs
import csv
import gzip
import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from das.errors import BadInput
from das.files.folder import Folder
from das.files.lines import Span, read_span, unpacked

_HEAD_BYTES = 1 << 20
_HEADER_LINES = 50  # how far down a header is looked for, past any comments
_SNIFFED_BYTES = 1 << 28  # that decide between UTF-8 and Latin-1; a later surprise is an error
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


class UnreadableRow(BadInput):
    """`detail` quotes the row, so the message leaves it out: the caller knows whether it may be shown."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail


@dataclass(frozen=True)
class Dialect:
    encoding: str
    delimiter: str
    start: int  # the first byte after the header
    columns: int


def column_key(name: str) -> str:
    return name.strip(" \t\u00a0\ufeff").upper()


@contextmanager
def reading(uri: str) -> Iterator[None]:
    """The libraries' own messages quote the data, so they are kept apart."""
    try:
        yield
    except FileNotFoundError:
        raise BadInput(f"{uri} is gone, or is a link to nothing. Restore it.") from None
    except (
        pa.ArrowException,
        UnicodeError,
        EOFError,
        zlib.error,
        gzip.BadGzipFile,
        zipfile.BadZipFile,
        csv.Error,
    ) as error:
        message = f"{uri} is damaged, cut short, or not the kind of file that its name says. Write it again."
        raise UnreadableRow(message, str(error)) from None


def find_header(folder: Folder, name: str, expected: Sequence[str]) -> tuple[tuple[str, ...], Dialect]:
    with unpacked(folder, name) as stream:
        head = stream.read(_HEAD_BYTES)
        if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1")):
            raise BadInput(f"{folder.uri}/{name} is a workbook, an archive or Parquet, not CSV. Save it as CSV.")
        mark, encoding = _encoding(head, stream)
    text = codecs.getincrementaldecoder(encoding)().decode(head[len(mark) :])
    lines = re.findall(r"[^\r\n]*(?:\r+\n|\r|\n)|[^\r\n]+", text)
    lines = lines[: _HEADER_LINES + len(list(itertools.takewhile(lambda line: line.startswith("#"), lines)))]
    candidates = [
        (len(set(map(column_key, cells)) & set(expected)), len(cells) > 1, -number, delimiter, cells)
        for number, line in enumerate(lines)
        for delimiter in ",;\t|"
        if (cells := next(csv.reader([line.rstrip("\r\n")], delimiter=delimiter, skipinitialspace=True), []))
    ]
    if not candidates:
        raise BadInput(f"{folder.uri}/{name} is empty. It needs a header row with the columns {', '.join(expected)}.")
    *_, number, delimiter, header = max(candidates, key=lambda candidate: candidate[:3])
    titles = csv.reader(lines[:-number], delimiter=delimiter, skipinitialspace=True)
    if any(_is_record(cells, header, expected) for cells in titles):
        raise BadInput(f"{folder.uri}/{name} seems to have records above its header. Move the header to the top.")
    start = len(mark) + len("".join(lines[: 1 - number]).encode(encoding))
    return tuple(header), Dialect(encoding, delimiter, start, len(header))


def _is_record(cells: list[str], header: list[str], expected: Sequence[str]) -> bool:
    """Whether a row fills every column that is read, with a number in one. A title or a row of labels does not."""
    if len(cells) != len(header) or cells[0].startswith("#"):
        return False
    read = [cell.strip() for cell, name in zip(cells, header) if column_key(name) in expected]
    return all(read) and any(cell.isdigit() for cell in read)


def _encoding(head: bytes, rest: IO[bytes] | gzip.GzipFile) -> tuple[bytes, str]:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if head.startswith(mark):
            return mark, encoding
    if head[:200].count(0) > len(head[:200]) // 4:
        return b"", "utf-16-le" if head[1:200:2].count(0) > head[:200:2].count(0) else "utf-16-be"
    decoder = codecs.getincrementaldecoder("utf-8")()
    chunk = head
    is_utf8 = True
    is_windows = True
    for _ in range(_SNIFFED_BYTES // _HEAD_BYTES):
        if not chunk:
            break
        if not chunk.isascii() or decoder.getstate()[0]:
            is_windows = is_windows and not re.search(b"[\x81\x8d\x8f\x90\x9d]", chunk)
            try:
                decoder.decode(chunk)
            except UnicodeDecodeError:
                is_utf8 = False
        chunk = rest.read(_HEAD_BYTES)
    return b"", "utf-8" if is_utf8 else "cp1252" if is_windows else "latin-1"


@contextmanager
def _rows(folder: Folder, name: str, dialect: Dialect, span: Span | None) -> Iterator[IO[bytes] | gzip.GzipFile]:
    if span is None:
        with unpacked(folder, name) as stream:
            stream.read(dialect.start)
            yield stream
        return
    data = read_span(folder, name, span)
    if data.count(b'"') % 2:
        raise BadInput(
            f"{folder.uri}/{name} is read in pieces, and one ends inside quotation marks. Remove the stray mark, or, "
            "if cells hold line breaks, compress the file with gzip, so that one task reads it."
        )
    yield io.BytesIO(data)


def csv_batches(
    folder: Folder, name: str, dialect: Dialect, columns: list[int], span: Span | None
) -> Iterator[pa.RecordBatch]:
    uri = f"{folder.uri}/{name}"
    ragged: list[str] = []

    def on_ragged_row(row: arrow_csv.InvalidRow) -> str:
        if not row.text.strip(f' \t"\x1a{dialect.delimiter}'):
            return "skip"
        ragged.append(f"row {row.number} after {f'byte {span[0]}' if span else 'the header'}: {row.text[:200]}")
        return "error"

    names = [str(i) for i in range(dialect.columns)]
    with _rows(folder, name, dialect, span) as stream:
        try:
            reader = arrow_csv.open_csv(
                stream,
                arrow_csv.ReadOptions(
                    use_threads=False, block_size=1 << 23, column_names=names, encoding=dialect.encoding
                ),
                arrow_csv.ParseOptions(
                    delimiter=dialect.delimiter, newlines_in_values=True, invalid_row_handler=on_ragged_row
                ),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
            for batch in reader:
                yield _without_blank_rows(uri, dialect, batch).select(columns)
        except pa.ArrowInvalid as error:
            if ragged:
                raise UnreadableRow(
                    f"{uri} has a row with more or fewer cells than its header. No row is ever dropped: "
                    "correct it, or remove it if it is a note.",
                    ragged[0],
                ) from None
            if "Empty CSV" not in str(error):
                raise


def _without_blank_rows(uri: str, dialect: Dialect, batch: pa.RecordBatch) -> pa.RecordBatch:
    filled = None
    for values in batch.columns:
        here = pc.not_equal(pc.utf8_trim_whitespace(values), "")
        filled = here if filled is None else pc.or_(filled, here)
    # A quote that is never closed swallows the rows after it into one cell, which may be in a column we ignore.
    many_cells = rf"[\r\n]([^\r\n]*\{dialect.delimiter}){{{dialect.columns - 1}}}"
    for values in batch.columns:
        broken = pc.or_(pc.match_substring(values, "\n"), pc.match_substring(values, "\r"))
        if pc.any(broken).as_py() and (swallowed := values.filter(pc.match_substring_regex(values, many_cells))):
            raise UnreadableRow(
                f"{uri} has a quotation mark that is not closed, so whole rows fall inside one cell. Remove it.",
                swallowed[0].as_py()[:200],
            )
    return batch.filter(filled)
