"""The one place where a file's bytes become text: gzip is unpacked, and the encoding is found and decoded."""

import gzip
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO

import charset_normalizer
import pyarrow as pa

from das.errors import BadInput
from das.files.folder import Folder
from das.files.unreadable import reading, unknown_encoding

UTF8 = "utf_8"
ONE_BYTE_ENCODINGS = ("cp1252", "latin_1")
_ENCODINGS = [UTF8, *ONE_BYTE_ENCODINGS, "utf_16", "utf_32", "utf_16_le", "utf_16_be"]  # the likeliest first
_PIECE_BYTES = 1 << 14
_SAMPLE_BYTES = 1 << 23
_SEARCHED_BYTES = 1 << 28  # for letters that show the encoding; a later surprise is an error
_WORKBOOK_OR_PARQUET = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1")

Stream = IO[bytes] | gzip.GzipFile


@dataclass(frozen=True)
class TextFile:
    """A file whose encoding is known."""

    folder: Folder
    name: str
    encoding: str
    skipped: str  # the text at its start that is not read: a byte-order mark, and then any titles and header

    @property
    def uri(self) -> str:
        """Where the file is."""
        return f"{self.folder.uri}/{self.name}"

    @property
    def is_wide(self) -> bool:
        """Whether even a digit or a line break takes several bytes."""
        return self.encoding not in (UTF8, *ONE_BYTE_ENCODINGS)

    def after(self, heading: str) -> "TextFile":
        """Give the same file without `heading`, with which it begins."""
        return replace(self, skipped=self.skipped + heading)

    def decoded(self, stream: Stream) -> pa.NativeFile:
        """Turn a stream of some of this file's bytes into UTF-8."""
        return pa.transcoding_input_stream(pa.PythonFile(stream, mode="r"), self.encoding, UTF8)

    @contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        """Open the text as a stream of UTF-8."""
        with reading(self.uri), unpacked(self.folder, self.name) as raw:
            stream = self.decoded(raw)
            stream.read(len(self.skipped.encode()))
            yield stream

    def head(self, size: int = _PIECE_BYTES) -> str:
        """Read the first `size` bytes of the text, which may end inside a line or a character."""
        with self.open() as stream:
            return stream.read(size).decode(errors="replace")

    def first_line(self) -> str:
        """Read the first line that is not empty, without its end."""
        return next(filter(None, self.head().replace("\r", "\n").split("\n")), "").rstrip("\x1a")


def text_file(folder: Folder, name: str) -> TextFile:
    """Find the encoding of a file of text."""
    return _text_file(folder, name, searched_bytes=_SEARCHED_BYTES)


def file_of_codes(folder: Folder, name: str) -> TextFile:
    """Find the encoding of a file from which only ASCII is taken, such as the codes of a fixed layout.

    ASCII is the same in UTF-8 and Latin-1, so the file's start tells enough, and its bytes are passed on as they are.
    An accented name then moves no field, and is never decoded.
    """
    text = _text_file(folder, name, searched_bytes=_PIECE_BYTES)
    return text if text.is_wide else replace(text, encoding=UTF8)


def _text_file(folder: Folder, name: str, searched_bytes: int) -> TextFile:
    uri = f"{folder.uri}/{name}"
    with reading(uri), unpacked(folder, name) as stream:
        sample = _sample(stream, searched_bytes)
    if sample.startswith(_WORKBOOK_OR_PARQUET):
        raise BadInput(f"{uri} is a workbook, an archive or Parquet, not CSV. Save it as CSV.")
    # The library's test of what looks like prose is off: it turns down valid UTF-8, and takes some codes for Chinese.
    readings = charset_normalizer.from_bytes(
        sample, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    if not readings:
        raise unknown_encoding(uri)
    match = min(readings, key=_line_length)
    keeps_mark = match.bom and match.encoding == UTF8  # the other decoders drop it themselves
    return TextFile(folder, name, match.encoding, skipped="\ufeff" if keeps_mark else "")


def _line_length(match: charset_normalizer.CharsetMatch) -> tuple[float, int]:
    """Rank a reading by the mean length of its lines. A wrong one makes two characters of one, or loses the breaks."""
    text = str(match)
    breaks = text.count("\n") + text.count("\r")
    return len(text) / breaks if breaks else math.inf, _ENCODINGS.index(match.encoding)


def _sample(stream: Stream, searched_bytes: int) -> bytearray:
    """Gather a file's first piece, and the later ones that hold more than ASCII, which alone can show an encoding."""
    sample = bytearray()
    for _ in range(searched_bytes // _PIECE_BYTES):
        piece = stream.read(_PIECE_BYTES)
        if not sample or not piece.isascii():
            sample += piece
        if len(piece) < _PIECE_BYTES:
            return sample
        if len(sample) >= _SAMPLE_BYTES:
            break
    if piece.isascii():
        return sample
    # The piece may end inside a character. A line does not, once a break in UTF-16 or UTF-32 is given its zeros.
    sample += stream.readline(_SAMPLE_BYTES)
    return sample + bytes(-len(sample) % 4)


@contextmanager
def unpacked(folder: Folder, name: str) -> Iterator[Stream]:
    """Open a file's bytes, or those inside it if it is gzip."""
    is_packed = is_gzip(folder, name)
    with folder.open(name) as stream:
        yield gzip.GzipFile(fileobj=stream) if is_packed else stream


def is_gzip(folder: Folder, name: str) -> bool:
    """Say whether a file is gzip, whatever its name."""
    with folder.open(name) as stream:
        return stream.read(2) == b"\x1f\x8b"
