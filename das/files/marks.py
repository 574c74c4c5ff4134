"""Finding the mark that says that a file comes from something with no guarantee of privacy."""

import posixpath

import pyarrow.parquet as pq

from das.files.folder import Folder
from das.files.parquet import NOT_PRIVATE_MARK, is_in_metadata
from das.files.text import file_of_codes, unpacked
from das.files.unreadable import reading

NOT_PRIVATE_NOTE = "NOT_PRIVATE.txt"  # beside tables and exports; it says why
_PIECE_BYTES = 1 << 16  # the mark is in every row or in the comments above them, so the first piece has it
_IN_TEXT = (NOT_PRIVATE_MARK.encode(), b"# NOT PRIVATE: ")
_OVERLAP = max(map(len, _IN_TEXT))  # of pieces, so that a mark is never split between two


def has_note(folder: Folder, name: str) -> bool:
    """Say whether the note lies beside a file. In the earliest exports, that is the only mark."""
    return folder.exists(posixpath.join(posixpath.dirname(name), NOT_PRIVATE_NOTE))


def is_marked(folder: Folder, name: str, *, throughout: bool = False) -> bool:
    """Say whether a Parquet or text file holds the mark. `throughout` finds it in rows that were added to others."""
    with reading(f"{folder.uri}/{name}"), unpacked(folder, name) as stream:
        if stream.read(4) == b"PAR1":
            return is_in_metadata(pq.read_metadata(stream).metadata)
    with file_of_codes(folder, name).open() as text:
        searched = b""
        while piece := text.read(_PIECE_BYTES):
            searched = searched[-_OVERLAP:] + piece
            if any(mark in searched for mark in _IN_TEXT):
                return True
            if not throughout:
                break
    return False
