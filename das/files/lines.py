"""Text files as spans of whole lines, so that many tasks can read one large file."""

from dataclasses import dataclass

from das.files.text import TextFile, is_gzip

SPAN_BYTES = 1 << 26
_LONGEST_LINE = 1 << 20


@dataclass(frozen=True)
class Span:
    """The lines of a file that begin at the bytes from `start` up to `stop`."""

    start: int
    stop: int


def spans_of(text: TextFile) -> list[Span | None]:
    """Cut a file into spans. Gives just None, for the whole, if it is small or can only be read from its start."""
    folder, name = text.folder, text.name
    size = folder.size(name)
    if size <= SPAN_BYTES or text.is_wide or not folder.can_seek or is_gzip(folder, name):
        return [None]
    first = _first_byte(text)
    with folder.open(name) as stream:
        stream.seek(first)
        if not stream.readline(_LONGEST_LINE).endswith(b"\n"):
            return [None]
    return [Span(start, min(start + SPAN_BYTES, size)) for start in range(first, size, SPAN_BYTES)]


def read_span(text: TextFile, span: Span) -> bytes:
    """Read the bytes of a span's lines."""
    with text.folder.open(text.name) as stream:
        if span.start == _first_byte(text):
            stream.seek(span.start)
        else:
            stream.seek(span.start - 1)
            stream.readline()  # the end of a line that began in an earlier span
        data = stream.read(max(span.stop - stream.tell(), 0))
        if data and not data.endswith(b"\n"):
            data += stream.readline()
        return data


def _first_byte(text: TextFile) -> int:
    return len(text.skipped.encode(text.encoding))
