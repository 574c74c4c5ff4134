"""Where the records of a text file begin, when its header may have any names or be missing."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

from das.files.dialects import cells_of, column_key

SPACES = " "  # as a delimiter, any run of spaces
_DELIMITERS = ("\t", "|", ";", ",")  # the rarer in a cell, the earlier

Rows = list[list[str]]


@dataclass(frozen=True)
class Clues:
    """What the caller knows of a table, by which its header is told from its titles and its records."""

    names: Collection[str]  # that a header may have, as `column_key` gives them
    first_record: Callable[[Rows], int | None]  # finds the first of some rows that is surely a record


@dataclass(frozen=True)
class Heading:
    """What stands above a table's records."""

    header: list[str] | None
    width: int  # of a record
    lines: int  # titles, header and labels together


def delimiter_of(lines: list[str]) -> str:
    """Find the delimiter that splits the most lines into one number of cells."""
    lines = [line for line in lines if line.strip() and not line.startswith("#")]
    agreeing = {}
    for delimiter in _DELIMITERS:
        width, count = _usual_width([cells_of(line, delimiter) for line in lines])
        if width > 1:
            agreeing[delimiter] = count
    return max(agreeing, key=agreeing.__getitem__, default=SPACES)


def heading_of(rows: Rows, clues: Clues) -> Heading:
    """Find the header among a table's first rows, which are not all blank. Only rows of labels below it are skipped."""
    first = clues.first_record(rows)
    if first is None:
        width, _ = _usual_width([row for row in rows if _is_filled(row)])
        # The first such row, and not the one with the most names: districts may be called as columns are.
        header = max(range(len(rows)), key=lambda at: (_named(rows[at], clues) > 0, _fits(rows[at], width)))
        return Heading(rows[header], len(rows[header]), lines=header + 1)

    width = len(rows[first])
    above = [at for at in range(first) if _fits(rows[at], width) or _named(rows[at], clues)]
    if not above:
        return Heading(None, width, lines=first)
    header = max(above, key=lambda at: (_named(rows[at], clues), at))
    names = rows[header]
    if len(names) == width - 1 and rows[first][0].strip() == "1":  # R numbers the rows, and gives that no name
        names = ["", *names]
    has_records_between = any(cell.strip().isdigit() for row in rows[header + 1 : first] for cell in row)
    return Heading(names, len(names), lines=header + 1 if has_records_between else first)


def _usual_width(rows: Rows) -> tuple[int, int]:
    """Give the number of cells that the most rows have, and how many have it. Titles come first, so lose a tie."""
    widths = Counter(map(len, reversed(rows))).most_common(1)
    return widths[0] if widths else (0, 0)


def _is_filled(row: list[str]) -> bool:
    return any(cell.strip() for cell in row)


def _fits(row: list[str], width: int) -> bool:
    """Say whether a row could be a header. A title that a spreadsheet has padded fills only its first cell."""
    return len(row) == width and _is_filled(row[1:] or row) and not row[0].startswith("#")


def _named(row: list[str], clues: Clues) -> int:
    return len({column_key(cell) for cell in row} & set(clues.names))
