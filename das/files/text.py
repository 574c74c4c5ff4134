"""The one place where a file's bytes become text: gzip is unpacked, and the encoding is found and decoded."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO

import chardet
import pyarrow as pa

from das.errors import BadInput
from das.files.folder import Folder
from das.files.unreadable import reading

UTF8 = "utf-8"
ONE_BYTE_ENCODINGS = ("cp1252", "iso8859-1")
_KINDS_OF_UTF8 = (UTF8, "utf-8-sig", "ascii")
_ENCODINGS = (*_KINDS_OF_UTF8, *ONE_BYTE_ENCODINGS, "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_PIECE_BYTES = 1 << 14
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
        start = stream.read(searched_bytes + 1)  # one more, so that the library knows if the file goes on
    if start.startswith(_WORKBOOK_OR_PARQUET):
        raise BadInput(f"{uri} is a workbook, an archive or Parquet, not CSV. Save it as CSV.")
    start = start.removesuffix(b"\n\x1a")  # DOS's end of file, by which a short text would be taken for binary
    encoding = encoding_of(start, searched_bytes)
    if encoding is None or encoding in _KINDS_OF_UTF8:  # pyarrow reads this as it is, and refuses what is not valid
        return TextFile(folder, name, UTF8, skipped="\ufeff" if encoding == "utf-8-sig" else "")
    return TextFile(folder, name, encoding, skipped="")


def encoding_of(data: bytes, searched_bytes: int = _SEARCHED_BYTES) -> str | None:
    """Name the encoding of some text, if it is one that das reads."""
    return chardet.detect(
        data, max_bytes=searched_bytes, include_encodings=_ENCODINGS, compat_names=False, no_match_encoding=None
    )["encoding"]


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
