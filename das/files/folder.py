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
        """A stream from the file's start, which can seek if the folder `can_seek`. Raises FileNotFoundError."""

    @abstractmethod
    def write(self, name: str, data: Data) -> None: ...

    @abstractmethod
    def create(self, name: str, data: Data) -> bool:
        """Write the file only if it does not exist, and say whether this call did."""

    @abstractmethod
    def exists(self, name: str) -> bool: ...

    @abstractmethod
    def stamp(self, name: str) -> str:
        """Text that changes when the file does."""

    @abstractmethod
    def size(self, name: str) -> int: ...

    @abstractmethod
    def modified(self, name: str) -> float:
        """When the file was last written, in seconds since 1970."""

    @abstractmethod
    def list(self, under: str = "") -> dict[str, int]:
        """The size of every file below the folder `under`, by name, in order."""

    @abstractmethod
    def delete(self, name: str = "") -> None:
        """Remove a file or a folder, if it is there."""

    @abstractmethod
    def upload(self, name: str, source: IO[bytes]) -> None: ...

    @abstractmethod
    def make_folder(self, name: str) -> None:
        """Make a folder that exists though no file is in it."""

    def read(self, name: str) -> bytes:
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
        return json.loads(self.read_twice(name))

    def digest(self, name: str) -> Digest:
        with self.open(name) as stream:
            return stream_digest(stream)

    def holds(self, name: str, expected: Digest) -> bool:
        """Whether the file is there, with this digest."""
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
        return {name: expected} if self.holds(name, expected) else self.put(name, data)

    @contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        """`put`, for a file too large to hold in memory."""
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
        """The error for storage that does not keep what it is given."""
        return OSError(errno.EIO, "The file does not read back as it was written", f"{self.uri}/{name}")


class ReadOnlyFolder(Folder):
    """A view of other files, which cannot be changed through it."""

    def _unsupported(self, *_: Any, **__: Any) -> NoReturn:
        raise io.UnsupportedOperation(f"{self.uri} can only be read")

    write = create = upload = make_folder = delete = stamp = modified = _unsupported
