"""Fixed-width records, and joining persons to their units."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.confidential.ingest.formats.fields import Columns, refuse_unless
from das.files.lines import Span, spans_of
from das.files.rows import cut, line_batches
from das.files.text import TextFile
from das.model.arrays import as_arrow, positions


@dataclass(frozen=True)
class Piece:
    """The lines of a file that one task reads."""

    text: TextFile
    span: Span | None  # None for the whole file


@dataclass(frozen=True)
class Layout:
    """One kind of fixed-width record: how its lines are known, and where its fields are."""

    starts_with: str  # any of these characters
    length: int
    fields: dict[str, tuple[int, int]]  # the first and last character, counted from 1


def pieces_of(texts: list[TextFile]) -> list[Piece]:
    """Cut files into pieces that tasks can read side by side."""
    return [Piece(text, span) for text in texts for span in spans_of(text)]


def records(piece: Piece, layouts: dict[str, Layout]) -> Iterator[tuple[str, Columns]]:
    """Read a piece as batches of fields, each with the name of its layout. A line that fits none is refused."""
    expected = " or ".join(
        f"a {name} ({layout.length} characters, the first {' or '.join(layout.starts_with)})"
        for name, layout in layouts.items()
    )
    refusal = f"{piece.text.uri} has a line that is not {expected}. Check source.format, and that the file is whole."
    for lines in line_batches(piece.text, piece.span):
        fits = {name: _fits(layout, lines) for name, layout in layouts.items()}
        refuse_unless(reduce(pc.or_, fits.values()), lines, refusal)
        for name, layout in layouts.items():
            own = lines.filter(fits[name])
            if len(own):
                yield name, cut(piece.text, own, layout.fields)


def _fits(layout: Layout, lines: pa.Array) -> pa.Array:
    starts = pa.array(list(layout.starts_with), pa.binary())
    return pc.and_(pc.is_in(pc.binary_slice(lines, 0, 1), starts), pc.equal(pc.binary_length(lines), layout.length))


def owners(rows: pa.Table, among: pa.Table | None, key: str, what: str, owner: str) -> pa.Table:
    """Find, for each row, the one row of `among` that has its KEY. No row is ever dropped.

    `key`, `what` and `owner` are the words for the key, a row and its owner in a refusal.
    """
    ours, theirs = as_arrow(rows["KEY"]), as_arrow(among["KEY"] if among else [])
    is_first = pa.array(positions(theirs, theirs) == np.arange(len(theirs)))
    refuse_unless(is_first, theirs, f"More than one {owner} has the same {key}. Keep one.")
    at = positions(ours, theirs)
    refuse_unless(pa.array(at >= 0), ours, f"A {what}'s {key} matches no {owner}. Add the {owner}, or correct the row.")
    return (among or rows).take(at)


def columns_of(rows: pa.Table) -> Columns:
    """Give a table's columns as plain arrays, by name."""
    return {name: as_arrow(rows[name]) for name in rows.column_names}
