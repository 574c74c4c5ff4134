"""Text files as runs of whole lines, so that many tasks can read one large file."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from das.files.folder import Folder

Span = tuple[int, int]  # the lines that begin at these bytes, from the first up to the second
SPAN_BYTES = 1 << 26


@contextmanager
def unpacked(folder: Folder, name: str) -> Iterator[IO[bytes] | gzip.GzipFile]:
    is_packed = _is_gzip(folder, name)
    with folder.open(name) as stream:
        yield gzip.GzipFile(fileobj=stream) if is_packed else stream


def _is_gzip(folder: Folder, name: str) -> bool:
    with folder.open(name) as stream:
        return stream.read(2) == b"\x1f\x8b"


def spans_of(folder: Folder, name: str, start: int = 0) -> list[Span | None]:
    """Just None, for the whole, if the file is small or can only be read from its start."""
    size = folder.size(name)
    if size <= SPAN_BYTES or not folder.can_seek or _is_gzip(folder, name):
        return [None]
    with folder.open(name) as stream:
        stream.seek(start)
        has_lines = stream.readline(1 << 20).endswith(b"\n")
    return [(at, min(at + SPAN_BYTES, size)) for at in range(start, size, SPAN_BYTES)] if has_lines else [None]


def read_span(folder: Folder, name: str, span: Span) -> bytes:
    start, stop = span
    with folder.open(name) as stream:
        if start:
            stream.seek(start - 1)
            stream.readline()
        data = stream.read(max(stop - stream.tell(), 0))
        return data if not data or data.endswith(b"\n") else data + stream.readline()


def line_runs(folder: Folder, name: str, span: Span | None) -> Iterator[bytes]:
    if span:
        yield read_span(folder, name, span)
        return
    with unpacked(folder, name) as stream:
        rest = b""
        while chunk := stream.read(SPAN_BYTES):
            whole, _, rest = (rest + chunk).rpartition(b"\n")
            if len(rest) > SPAN_BYTES:
                raise EOFError("the file has no line breaks")
            yield whole
        yield rest
