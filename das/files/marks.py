"""Finding the mark that says that a file comes from something with no guarantee of privacy."""

import posixpath

import pyarrow.parquet as pq

from das.files.dialects import reading
from das.files.folder import Folder
from das.files.lines import unpacked
from das.files.parquet import NOT_PRIVATE_MARK

NOT_PRIVATE_NOTE = "NOT_PRIVATE.txt"  # beside tables and exports; it says why
_PIECE_BYTES = 1 << 16  # the mark is in every row or in the comments above them, so the first piece has it
_IN_TEXT = (NOT_PRIVATE_MARK.encode(), b"# NOT PRIVATE: ")


def has_note(folder: Folder, name: str) -> bool:
    """Whether the note lies beside a file. In the earliest exports, that is the only mark."""
    return folder.exists(posixpath.join(posixpath.dirname(name), NOT_PRIVATE_NOTE))


def is_marked(folder: Folder, name: str, *, throughout: bool = False) -> bool:
    """Whether a Parquet or text file holds the mark. `throughout` finds it in rows that were added to other rows."""
    with reading(f"{folder.uri}/{name}"), unpacked(folder, name) as stream:
        text = stream.read(_PIECE_BYTES)
        if text.startswith(b"PAR1"):
            return NOT_PRIVATE_MARK.encode() in (pq.read_metadata(stream).metadata or {}).values()
        while not _has_mark(text):
            if not (throughout and (more := stream.read(_PIECE_BYTES))):
                return False
            text = text[-2 * len(NOT_PRIVATE_MARK) :] + more
    return True


def _has_mark(text: bytes) -> bool:
    plain = text.replace(b"\0", b"")  # without its zeros, UTF-16 is ASCII
    return any(mark in plain for mark in _IN_TEXT)
