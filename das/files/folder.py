"""What a folder can do, wherever it is kept. A file appears whole or not at all."""

import errno
import io
import json
import os
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NoReturn

from das.files.digests import Data, Digest, Digests, digest, stream_digest

TEMPORARY = ".das-"  # begins the name of a file that is not yet in its place
TRIES = 3  # of a read or a write that comes out wrong


class Folder(ABC):
    """Files by name, wherever they are kept."""

    uri: str
    can_seek = True

    @abstractmethod
    def open(self, name: str) -> IO[bytes]:
        """Open a file as a stream, which can seek if the folder `can_seek`. Raises FileNotFoundError."""

    @abstractmethod
    def write(self, name: str, data: Data) -> None:
        """Write a file, in place of any that has its name."""

    @abstractmethod
    def create(self, name: str, data: Data) -> bool:
        """Write a file only if it does not exist, and say whether this call did."""

    @abstractmethod
    def exists(self, name: str) -> bool:
        """Say whether there is a file of this name."""

    @abstractmethod
    def stamp(self, name: str) -> str:
        """Give text that changes when the file does."""

    @abstractmethod
    def size(self, name: str) -> int:
        """Give a file's size in bytes."""

    @abstractmethod
    def modified(self, name: str) -> float:
        """Give the time of a file's last write, in seconds since 1970."""

    @abstractmethod
    def list(self, under: str = "") -> dict[str, int]:
        """Give the size of every file below the folder `under`, by name, in order."""

    @abstractmethod
    def delete(self, name: str = "") -> None:
        """Remove a file or a folder, if it is there."""

    @abstractmethod
    def upload(self, name: str, source: IO[bytes]) -> None:
        """Write a file from a stream."""

    @abstractmethod
    def make_folder(self, name: str) -> None:
        """Make a folder that exists though no file is in it."""

    def read(self, name: str) -> bytes:
        """Read a whole file."""
        with self.open(name) as stream:
            return stream.read()

    def read_twice(self, name: str) -> bytes:
        """Read a small file that no digest vouches for, until two reads agree."""
        data = self.read(name)
        for _ in range(TRIES):
            earlier, data = data, self.read(name)
            if data == earlier:
                return data
        raise OSError(errno.EIO, "The file is different each time that it is read", f"{self.uri}/{name}")

    def read_json(self, name: str) -> Any:
        """Read a small JSON file that no digest vouches for."""
        return json.loads(self.read_twice(name))

    def digest(self, name: str) -> Digest:
        """Take a file's digest."""
        with self.open(name) as stream:
            return stream_digest(stream)

    def holds(self, name: str, expected: Digest) -> bool:
        """Say whether the file is there, with this digest."""
        try:
            return self.digest(name) == expected
        except FileNotFoundError:
            return False

    def put(self, name: str, data: Data) -> Digests:
        """Write a file, and see that it reads back right."""
        expected = digest(data)
        for _ in range(TRIES):
            self.write(name, data)
            if self.holds(name, expected):
                return {name: expected}
        raise self.unfaithful(name)

    def ensure(self, name: str, data: Data) -> Digests:
        """See that a file holds these bytes. One that already does is not touched."""
        expected = digest(data)
        self.create(name, data)
        if self.holds(name, expected):
            return {name: expected}
        return self.put(name, data)

    @contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        """Give a stream for a file too large to hold in memory, and store it as `put` does when the block ends."""
        with tempfile.TemporaryFile() as stream:
            yield stream
            stream.seek(0)
            expected = stream_digest(stream)
            for _ in range(TRIES):
                with open(os.dup(stream.fileno()), "rb") as copy:  # an upload closes what it is given
                    copy.seek(0)
                    self.upload(name, copy)
                if self.holds(name, expected):
                    return
            self.delete(name)
            raise self.unfaithful(name)

    def unfaithful(self, name: str) -> OSError:
        """Make the error for storage that does not keep what it is given."""
        return OSError(errno.EIO, "The file does not read back as it was written", f"{self.uri}/{name}")


class ReadOnlyFolder(Folder):
    """A view of other files, which cannot be changed through it."""

    def _unsupported(self, *_: Any, **__: Any) -> NoReturn:
        raise io.UnsupportedOperation(f"{self.uri} can only be read")

    write = create = upload = make_folder = delete = stamp = modified = _unsupported


class NoFolder(ReadOnlyFolder):
    """Where a table in memory lies: a folder with no files."""

    uri = "memory"

    def open(self, name: str) -> IO[bytes]:
        """Fail, as for any file that is not there."""
        raise FileNotFoundError(name)

    def exists(self, name: str) -> bool:
        """Say no."""
        return False

    def size(self, name: str) -> int:
        """Fail, as for any file that is not there."""
        raise FileNotFoundError(name)

    def list(self, under: str = "") -> dict[str, int]:
        """List nothing."""
        return {}
