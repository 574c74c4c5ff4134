"""Fixed-width records, and joining persons to their units."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.confidential.ingest.formats.fields import Columns, refuse_unless
from das.files.archives import File
from das.files.dialects import reading
from das.files.lines import Span, line_runs, spans_of
from das.model.arrays import as_arrow, positions

Piece = tuple[File, Span | None]


@dataclass(frozen=True)
class Layout:
    starts_with: str  # any of these characters
    length: int
    fields: dict[str, tuple[int, int]]  # the first and last character, counted from 1


def pieces_of(files: list[File]) -> list[Piece]:
    return [(file, span) for file in files for span in spans_of(*file)]


def uri_of(file: File) -> str:
    return f"{file[0].uri}/{file[1]}"


def lines_of(piece: Piece) -> Iterator[pa.Array]:
    """As bytes, without line ends or blank lines."""
    file, span = piece
    with reading(uri_of(file)):
        for run in line_runs(*file, span):
            text = run.removeprefix(b"\xef\xbb\xbf").replace(b"\r", b"").rstrip(b"\x1a")
            lines = pc.split_pattern(pa.array([text], pa.large_binary()), b"\n").flatten().cast(pa.binary())
            yield lines.filter(pc.invert(pc.match_substring_regex(lines, r"^\s*$")))


def cut(lines: pa.Array, fields: dict[str, tuple[int, int]]) -> Columns:
    return {name: pc.binary_slice(lines, first - 1, last).cast(pa.string()) for name, (first, last) in fields.items()}


def records(piece: Piece, layouts: dict[str, Layout]) -> Iterator[tuple[str, Columns]]:
    """Each layout's fields. A line that fits none is refused."""
    expected = " or ".join(
        f"a {name} ({layout.length} characters, the first {' or '.join(layout.starts_with)})"
        for name, layout in layouts.items()
    )
    for lines in lines_of(piece):
        first = pc.binary_slice(lines, 0, 1)
        lengths = pc.binary_length(lines)
        known = np.zeros(len(lines), bool)
        found = {}
        for name, layout in layouts.items():
            starts = pa.array([character.encode() for character in layout.starts_with])
            fits = pc.and_(pc.is_in(first, starts), pc.equal(lengths, layout.length))
            known |= fits.to_numpy(zero_copy_only=False)
            found[name] = lines.filter(fits)
        remedy = "Check source.format, and that the file is whole."
        refuse_unless(pa.array(known), lines, f"{uri_of(piece[0])} has a line that is not {expected}. {remedy}")
        with reading(uri_of(piece[0])):
            cuts = {name: cut(rows, layouts[name].fields) for name, rows in found.items() if len(rows)}
        yield from cuts.items()


def owners(rows: pa.Table, among: pa.Table | None, key: str, what: str, owner: str) -> pa.Table:
    """For each row, the one row of `among` that has its KEY. No row is ever dropped."""
    ours, theirs = as_arrow(rows["KEY"]), as_arrow(among["KEY"] if among else [])
    is_first = pa.array(positions(theirs, theirs) == np.arange(len(theirs)))
    refuse_unless(is_first, theirs, f"More than one {owner} has the same {key}. Keep one.")
    at = positions(ours, theirs)
    refuse_unless(pa.array(at >= 0), ours, f"A {what}'s {key} matches no {owner}. Add the {owner}, or correct the row.")
    return (among or rows).take(at)


def columns_of(rows: pa.Table) -> Columns:
    return {name: as_arrow(rows[name]) for name in rows.column_names}
