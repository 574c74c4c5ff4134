"""Reading a file in ranges, as a stream that can seek."""

import io
from collections.abc import Callable
from typing import Any


class Ranges(io.RawIOBase):
    """A stream over anything of known size that can be fetched in ranges."""

    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        """Begin at the start. `fetch(start, stop)` gives exactly those bytes, or raises."""
        self.size = size
        self.fetch = fetch
        self.position = 0

    def readable(self) -> bool:
        """Say that the stream can be read."""
        return True

    def seekable(self) -> bool:
        """Say that the stream can seek."""
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Move to a position, and fetch nothing."""
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self.position, io.SEEK_END: self.size}
        self.position = origins[whence] + offset
        return self.position

    def readall(self) -> bytes:
        """Fetch all that is left, as one range."""
        return self.read(max(self.size - self.position, 0)) or b""

    def readinto(self, buffer: Any) -> int:
        """Fill a buffer from one range, and return the number of bytes."""
        stop = min(self.position + len(buffer), self.size)
        if stop <= self.position:
            return 0
        data = self.fetch(self.position, stop)
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)
