"""Finding the header and the separator of CSV as people save it, with titles, comments and blank rows above it."""

import csv
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from das.errors import BadInput
from das.files.text import TextFile
from das.files.unreadable import unknown_encoding

_HEAD_BYTES = 1 << 20
_HEADER_LINES = 50  # how far down a header is looked for, past any comments
_DELIMITERS = ",;\t|"
_LINE = re.compile(r"[^\r\n]*(?:\r+\n|\r|\n)|[^\r\n]+")  # with its end
_MISREAD_MARKS = ("ï»¿", "ÿþ", "þÿ")  # byte-order marks as Latin-1: the rest of the file is not what they say


@dataclass(frozen=True)
class Dialect:
    """How the rows of one CSV file are written."""

    rows: TextFile  # what follows the header
    delimiter: str
    columns: int


@dataclass(frozen=True)
class _Candidate:
    """A line that may be the header, as one separator splits it."""

    line: int
    delimiter: str
    cells: list[str]


def column_key(name: str) -> str:
    """Give the form in which the names of columns are compared: in upper case, and without padding."""
    return name.strip(" \t\u00a0\ufeff").upper()


def find_header(text: TextFile, expected: Sequence[str]) -> tuple[tuple[str, ...], Dialect]:
    """Find a file's header and dialect. The header is the first of the lines that name the most `expected` columns."""
    lines = first_lines(text)
    candidates = [
        _Candidate(number, delimiter, cells)
        for number, line in enumerate(lines)
        for delimiter in _DELIMITERS
        if (cells := cells_of(line, delimiter))
    ]
    if not candidates:
        raise BadInput(f"{text.uri} is empty. It needs a header row with the columns {', '.join(expected)}.")
    header = max(candidates, key=lambda candidate: _likeness(candidate, expected))
    titles = csv.reader(lines[: header.line], delimiter=header.delimiter, skipinitialspace=True)
    if any(_is_record(cells, header.cells, expected) for cells in titles):
        raise BadInput(f"{text.uri} seems to have records above its header. Move the header to the top.")
    heading = "".join(lines[: header.line + 1])
    return tuple(header.cells), Dialect(text.after(heading), header.delimiter, columns=len(header.cells))


def first_lines(text: TextFile) -> list[str]:
    """Read the lines among which the header must be."""
    head = text.head(_HEAD_BYTES)
    if head.startswith(_MISREAD_MARKS):
        raise unknown_encoding(text.uri)
    lines = _LINE.findall(head)
    comments = list(itertools.takewhile(lambda line: line.startswith("#"), lines))
    return lines[: len(comments) + _HEADER_LINES]


def cells_of(line: str, delimiter: str) -> list[str]:
    """Split one line into its cells."""
    return next(csv.reader([line.rstrip("\r\n")], delimiter=delimiter, skipinitialspace=True), [])


def _likeness(candidate: _Candidate, expected: Sequence[str]) -> tuple[int, bool]:
    """Score a line as a header: by the expected columns that it names, and then by whether it is split at all."""
    named = set(map(column_key, candidate.cells)) & set(expected)
    return len(named), len(candidate.cells) > 1


def _is_record(cells: list[str], header: list[str], expected: Sequence[str]) -> bool:
    """Say whether a row fills every column that is read, with a number in one. A title or a row of labels does not."""
    if len(cells) != len(header) or cells[0].startswith("#"):
        return False
    read = [cell.strip() for cell, name in zip(cells, header) if column_key(name) in expected]
    return all(read) and any(cell.isdigit() for cell in read)
