"""Input files as they were at one moment.

Nothing vouches for an input, and tasks read it in many pieces. So it is read once for the checksum of each chunk, and
every later read is compared with those. A file that is replaced, cut short or damaged on the way is then refused.
"""

import io
import zlib
from dataclasses import dataclass
from functools import partial
from typing import IO

from das.errors import BadInput
from das.files.folder import TRIES, Folder, ReadOnlyFolder
from das.files.ranges import Ranges
from das.files.unreadable import reading

CHUNK_BYTES = 1 << 20
_CHUNKS_PER_TASK = 64


@dataclass(frozen=True)
class Extent:
    """The bytes of a file that one task takes the checksums of."""

    name: str
    start: int
    stop: int


@dataclass(frozen=True)
class PinnedFolder(ReadOnlyFolder):
    """Some files of `home`, which read as they did when their checksums were taken, or not at all."""

    uri: str
    home: Folder
    sizes: dict[str, int]
    checksums: dict[str, list[int]]

    def open(self, name: str) -> IO[bytes]:
        """Open a file as a stream whose every read is compared with the checksums."""
        if name not in self.sizes:
            raise FileNotFoundError(f"{self.uri}/{name}")
        return io.BufferedReader(Ranges(self.sizes[name], partial(_read_checked, self, name)), CHUNK_BYTES)

    def exists(self, name: str) -> bool:
        """Say whether this is one of the pinned files."""
        return name in self.sizes

    def size(self, name: str) -> int:
        """Give the size that a file had when it was pinned."""
        return self.sizes[name]

    def list(self, under: str = "") -> dict[str, int]:
        """Give the size of every pinned file below `under`, by name."""
        return {name: size for name, size in self.sizes.items() if not under or name.startswith(f"{under}/")}


def _read_checked(folder: PinnedFolder, name: str, start: int, stop: int) -> bytes:
    """Read the whole chunks around a range, and give the range if they are as they were."""
    first, last = start // CHUNK_BYTES, (stop - 1) // CHUNK_BYTES
    chunks = Extent(name, first * CHUNK_BYTES, min((last + 1) * CHUNK_BYTES, folder.sizes[name]))
    for _ in range(TRIES):
        data = _read(folder.home, chunks)
        if _checksums(data) == folder.checksums[name][first : last + 1]:
            return data[start - chunks.start : stop - chunks.start]
    raise changed(f"{folder.uri}/{name}")


def extents_of(sizes: dict[str, int]) -> list[Extent]:
    """Cut the files into pieces that tasks can read side by side."""
    step = _CHUNKS_PER_TASK * CHUNK_BYTES
    return [Extent(name, at, min(at + step, size)) for name, size in sizes.items() for at in range(0, size, step)]


def take_checksums(folder: Folder, extent: Extent) -> list[int]:
    """Take the checksum of each chunk of an extent."""
    return _checksums(_read(folder, extent))


def _read(folder: Folder, extent: Extent) -> bytes:
    for _ in range(TRIES):
        with reading(f"{folder.uri}/{extent.name}"), folder.open(extent.name) as stream:
            stream.seek(extent.start)
            data = stream.read(extent.stop - extent.start)
        if len(data) == extent.stop - extent.start:
            return data
    raise changed(f"{folder.uri}/{extent.name}")


def _checksums(data: bytes) -> list[int]:
    view = memoryview(data)
    return [zlib.crc32(view[at : at + CHUNK_BYTES]) for at in range(0, len(view), CHUNK_BYTES)]


def changed(uri: str) -> BadInput:
    """Make the refusal of an input that is not the same from one read to the next."""
    return BadInput(f"{uri} changed while it was being read. Nothing was spent: run this again once it is complete.")
