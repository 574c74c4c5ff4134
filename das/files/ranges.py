"""Reading a file in ranges, as a stream that can seek."""

import io
from collections.abc import Callable
from typing import Any


class Ranges(io.RawIOBase):
    """A stream over anything of known size that can be fetched in ranges."""

    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        """`fetch(start, stop)` gives exactly those bytes, or raises."""
        self.size = size
        self.fetch = fetch
        self.position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def readall(self) -> bytes:
        return self.read(max(self.size - self.position, 0)) or b""

    def readinto(self, buffer: Any) -> int:
        stop = min(self.position + len(buffer), self.size)
        if stop <= self.position:
            return 0
        data = self.fetch(self.position, stop)
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)
