"""Finding the mark that says that a file comes from something with no guarantee of privacy."""

import posixpath
import re

import pyarrow.parquet as pq

from das.store.dialects import reading
from das.store.files import NOT_PRIVATE_MARK, Folder
from das.store.lines import unpacked

NOT_PRIVATE_NOTE = "NOT_PRIVATE.txt"  # beside tables and exports; it says why
_HEAD_BYTES = 1 << 16  # in text, the mark is in every row or in the comments above them
_IN_TEXT = re.compile(re.escape(NOT_PRIVATE_MARK).encode() + rb"|# NOT PRIVATE: ")


def has_note(folder: Folder, name: str) -> bool:
    """Whether the note lies beside a file. In the earliest exports, that is the only mark."""
    return folder.exists(posixpath.join(posixpath.dirname(name), NOT_PRIVATE_NOTE))


def is_marked(folder: Folder, name: str) -> bool:
    """Whether a Parquet or text file holds the mark."""
    with reading(f"{folder.uri}/{name}"), unpacked(folder, name) as stream:
        head = stream.read(_HEAD_BYTES)
        if head.startswith(b"PAR1"):
            return NOT_PRIVATE_MARK.encode() in (pq.read_metadata(stream).metadata or {}).values()
    return bool(_IN_TEXT.search(head.replace(b"\0", b"")))  # without its zeros, UTF-16 is ASCII
