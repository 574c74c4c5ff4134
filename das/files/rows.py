"""Text as rows, by pyarrow's reader: CSV below a header, numbered fields with no header, and fixed-width lines."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from das.errors import BadInput
from das.files.dialects import Dialect
from das.files.lines import Span, read_span
from das.files.text import ONE_BYTE_ENCODINGS, TextFile
from das.files.unreadable import UnreadableRow, reading, unknown_encoding

_BATCH_BYTES = 1 << 23
_DETAIL_LENGTH = 200
_END_OF_FILE = "\x1a"  # as DOS marked it
_NO_DELIMITER = "\x1f"  # is in no text, so that a whole line is one field
# Any bytes can be read as Latin-1. These are in no name, and show that they were something else.
_GARBLED = "|".join(
    [
        r"[\x{80}-\x{9f}]",  # control characters
        r"[ÂÃ][\x{a0}-\x{bf}‰šœ]|â€",  # UTF-8
        r"\pL[‚ƒ„†‡ˆ‰¡¢£¤]\p{Ll}|\p{Ll}[ŽŸ]",  # the accents of DOS and the old Macintosh  # noqa: RUF001
        r"[À-ÿ]{5}",  # another alphabet
    ]
)


def csv_batches(dialect: Dialect, columns: list[int], span: Span | None) -> Iterator[pa.RecordBatch]:
    """Read some columns, counted from 0, of the rows below a header. Only blank rows are left out."""
    text = dialect.rows
    ragged: list[arrow_csv.InvalidRow] = []

    def on_ragged_row(row: arrow_csv.InvalidRow) -> str:
        if not row.text.strip(f' \t"{_END_OF_FILE}{dialect.delimiter}'):
            return "skip"
        ragged.append(row)
        return "error"

    options = arrow_csv.ParseOptions(
        delimiter=dialect.delimiter, newlines_in_values=True, invalid_row_handler=on_ragged_row
    )
    types = dict.fromkeys(range(dialect.columns), pa.string())
    with _opened(text, span, check=_check_quotes_are_paired) as stream:
        try:
            for batch in _parse(stream, options, dialect.columns, types):
                _check_no_rows_in_a_cell(dialect, batch)
                rows = _without_blank_rows(batch).select(columns)
                _check_not_garbled(text, rows)
                yield rows
        except pa.ArrowInvalid as error:
            if ragged:
                raise _ragged(text, span, ragged[0]) from None
            if "invalid UTF8" in str(error):
                raise unknown_encoding(text.uri) from None
            raise
        except UnicodeError:
            raise unknown_encoding(text.uri) from None


def field_batches(
    text: TextFile, delimiter: str, width: int, types: dict[int, pa.DataType]
) -> Iterator[pa.RecordBatch]:
    """Read some of the `width` fields of a file that has no header and no quoting. `types` counts them from 1."""
    options = arrow_csv.ParseOptions(delimiter=delimiter, quote_char=False)
    with text.open() as stream:
        yield from _parse(stream, options, width, {number - 1: kind for number, kind in types.items()})


def line_batches(text: TextFile, span: Span | None = None) -> Iterator[pa.Array]:
    """Read the lines that are not blank, without their ends. They are bytes, by which `cut` counts."""
    options = arrow_csv.ParseOptions(delimiter=_NO_DELIMITER, quote_char=False)
    with _opened(text, span) as stream:
        for batch in _parse(stream, options, width=1, types={0: pa.binary()}):
            lines = batch.column(0)
            if pc.any(pc.ends_with(lines, _END_OF_FILE)).as_py():
                lines = pc.replace_substring_regex(lines, f"{_END_OF_FILE}+$", "")
            yield lines.filter(pc.invert(pc.match_substring_regex(lines, r"^\s*$")))


def cut(text: TextFile, lines: pa.Array, fields: dict[str, tuple[int, int]]) -> dict[str, pa.Array]:
    """Cut fields of text from a file's fixed-width lines. Each has its first and last position, counted from 1."""
    with reading(text.uri):
        return {
            name: pc.binary_slice(lines, first - 1, last).cast(pa.string()) for name, (first, last) in fields.items()
        }


@contextmanager
def _opened(
    text: TextFile, span: Span | None, check: Callable[[TextFile, bytes], None] | None = None
) -> Iterator[pa.NativeFile]:
    """Open the whole text, or one span of it whose bytes pass `check`."""
    if span is None:
        with text.open() as stream:
            yield stream
        return
    with reading(text.uri):
        data = read_span(text, span)
        if check:
            check(text, data)
        yield text.decoded(io.BytesIO(data))


def _parse(
    stream: pa.NativeFile, options: arrow_csv.ParseOptions, width: int, types: dict[int, pa.DataType]
) -> Iterator[pa.RecordBatch]:
    """Parse rows of `width` fields, and keep those that have a type, which are counted from 0."""
    names = [str(number) for number in range(width)]
    kept = {names[number]: kind for number, kind in types.items()}
    try:
        yield from arrow_csv.open_csv(
            stream,
            arrow_csv.ReadOptions(use_threads=False, block_size=_BATCH_BYTES, column_names=names),
            options,
            arrow_csv.ConvertOptions(column_types=kept, include_columns=list(kept), null_values=[]),
        )
    except pa.ArrowInvalid as error:
        if "Empty CSV" not in str(error):
            raise


def _without_blank_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    filled = (pc.not_equal(pc.utf8_trim_whitespace(values), "") for values in batch.columns)
    return batch.filter(reduce(pc.or_, filled))


def _ragged(text: TextFile, span: Span | None, row: arrow_csv.InvalidRow) -> UnreadableRow:
    counted_from = f"byte {span.start}" if span else "the header"
    return UnreadableRow(
        f"{text.uri} has a row with more or fewer cells than its header. No row is ever dropped: "
        "correct it, or remove it if it is a note.",
        f"row {row.number} after {counted_from}: {row.text[:_DETAIL_LENGTH]}",
    )


def _check_quotes_are_paired(text: TextFile, data: bytes) -> None:
    if data.count(b'"') % 2:
        raise BadInput(
            f"{text.uri} is read in pieces, and one ends inside quotation marks. Remove the stray mark, or, "
            "if cells hold line breaks, compress the file with gzip, so that one task reads it."
        )


def _check_no_rows_in_a_cell(dialect: Dialect, batch: pa.RecordBatch) -> None:
    """Refuse a quote that is never closed. It swallows later rows into one cell, perhaps one that is not read."""
    whole_row = rf"[\r\n]([^\r\n]*\{dialect.delimiter}){{{dialect.columns - 1}}}"
    for values in batch.columns:
        has_break = pc.or_(pc.match_substring(values, "\n"), pc.match_substring(values, "\r"))
        if not pc.any(has_break).as_py():
            continue
        swallowed = values.filter(pc.match_substring_regex(values, whole_row))
        if len(swallowed):
            raise UnreadableRow(
                f"{dialect.rows.uri} has a quotation mark that is not closed, so whole rows fall inside one cell. "
                "Remove it.",
                swallowed[0].as_py()[:_DETAIL_LENGTH],
            )


def _check_not_garbled(text: TextFile, rows: pa.RecordBatch) -> None:
    if text.encoding not in ONE_BYTE_ENCODINGS:
        return
    for values in rows.columns:
        accented = values.filter(pc.invert(pc.string_is_ascii(values))).unique()
        if pc.any(pc.match_substring_regex(accented, _GARBLED)).as_py():
            raise unknown_encoding(text.uri)
