"""Folders named by URI. A file appears whole or not at all."""

import errno
import hashlib
import io
import json
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NoReturn, TypeAlias, TypedDict
from urllib.parse import unquote, urlparse

import pyarrow as pa
import pyarrow.parquet as pq

from das.errors import BadInput

Data: TypeAlias = bytes | pa.Buffer
TEMPORARY = ".das-"  # begins the name of a file that is not yet in its place
NOT_PRIVATE_MARK = "das: NOT PRIVATE"  # inside every file that is made from something with no guarantee
TRIES = 3  # of a read or a write that comes out wrong


class Digest(TypedDict):
    sha256: str
    bytes: int


Digests = dict[str, Digest]


def digest(data: Data) -> Digest:
    return {"sha256": hashlib.sha256(data).hexdigest(), "bytes": len(data)}


def json_bytes(document: Any) -> bytes:
    return (json.dumps(document, indent=1) + "\n").encode()


def stream_digest(stream: IO[bytes]) -> Digest:
    """The digest of all that is left in a stream."""
    sha, size = hashlib.sha256(), 0
    while chunk := stream.read(1 << 22):
        sha.update(chunk)
        size += len(chunk)
    return {"sha256": sha.hexdigest(), "bytes": size}


def parquet_writer(sink: Any, schema: pa.Schema, *, private: bool, **options: Any) -> pq.ParquetWriter:
    """A writer of plain Parquet, which marks the file unless it is `private`.

    Without Arrow's own schema, dictionary columns read back as ordinary strings.
    """
    writer = pq.ParquetWriter(sink, schema, **{"compression": "zstd", "store_schema": False, **options})
    if not private:
        writer.add_key_value_metadata({"use": NOT_PRIVATE_MARK})
    return writer


def parquet_bytes(table: pa.Table, *, private: bool, row_group_size: int | None = None, **options: Any) -> pa.Buffer:
    """A table as one Parquet file."""
    sink = pa.BufferOutputStream()
    with parquet_writer(sink, table.schema, private=private, **options) as writer:
        writer.write_table(table, row_group_size)
    return sink.getvalue()


def parquet_table(data: Data, columns: list[str] | None = None, **options: Any) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(data), **options).read(columns, use_threads=False)


def part(number: int) -> str:
    return f"part-{number:05d}.parquet"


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


@dataclass(frozen=True)
class LocalFolder(Folder):
    """A folder on a disk."""

    uri: str
    scratch: str  # where a file is written before it moves in
    private: bool = False

    def open(self, name: str) -> IO[bytes]:
        return Path(self.uri, name).open("rb")

    def write(self, name: str, data: Data) -> None:
        self._place(name, pa.BufferReader(data), os.replace)

    def upload(self, name: str, source: IO[bytes]) -> None:
        self._place(name, source, os.replace)

    def create(self, name: str, data: Data) -> bool:
        try:
            self._place(name, pa.BufferReader(data), os.link)
        except FileExistsError:
            if not self.exists(name):
                raise
            return False
        return True

    def make_folder(self, name: str) -> None:
        Path(self.uri, name).mkdir(parents=True, exist_ok=True)

    def exists(self, name: str) -> bool:
        return Path(self.uri, name).is_file()

    def stamp(self, name: str) -> str:
        status = Path(self.uri, name).stat()
        return f"{status.st_size} {status.st_mtime_ns}"

    def size(self, name: str) -> int:
        return Path(self.uri, name).stat().st_size

    def modified(self, name: str) -> float:
        return Path(self.uri, name).stat().st_mtime

    def list(self, under: str = "") -> dict[str, int]:
        sizes = {}
        for path in sorted(_files_below(Path(self.uri, under))):
            with suppress(FileNotFoundError):  # another process's temporary file
                # A link to nothing is listed, so that whoever needs it fails and does not do without.
                status = path.stat() if path.exists() else path.lstat()
                sizes[path.relative_to(self.uri).as_posix()] = status.st_size
        return sizes

    def delete(self, name: str = "") -> None:
        path = Path(self.uri, name)
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)  # a task that was stopped may be deleting its own files too
            if path.exists():
                shutil.rmtree(path)
        else:
            with suppress(FileNotFoundError):
                path.unlink()
                _sync(path.parent)

    def _place(self, name: str, source: IO[bytes], move: Callable[[Path, Path], None]) -> None:
        """Write a temporary file, and then give it its name."""
        if self.private:
            Path(self.uri).mkdir(0o700, parents=True, exist_ok=True)
            os.chmod(self.uri, 0o700)
        target = Path(self.uri, name)
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with self._temporary(name, source, Path(self.scratch)) as temporary:
                move(temporary, target)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            # The folder is a mount point, and no file can move into one.
            with self._temporary(name, source, target.parent) as temporary:
                move(temporary, target)
        _sync(target.parent)

    @contextmanager
    def _temporary(self, name: str, source: IO[bytes], folder: Path) -> Iterator[Path]:
        """A copy of `source` that is on the disk and reads back right. A ledger's entry gets no second chance."""
        path = folder / f"{TEMPORARY}{os.urandom(12).hex()}.tmp"
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600 if self.private else 0o666), "w+b") as stream:
                source.seek(0)
                shutil.copyfileobj(source, stream, 1 << 20)
                stream.flush()
                os.fsync(stream.fileno())
                if not _is_same(source, stream):
                    raise self.unfaithful(name)
            yield path
        finally:
            path.unlink(missing_ok=True)


def _is_same(one: IO[bytes], other: IO[bytes]) -> bool:
    one.seek(0)
    other.seek(0)
    while (chunk := one.read(1 << 20)) == other.read(1 << 20):
        if not chunk:
            return True
    return False


def _files_below(top: Path) -> Iterator[Path]:
    """Links to folders are followed last, so that each real folder is listed once, by its own name if it has one."""
    seen: set[Path] = set()
    waiting = deque([top])
    while waiting:
        folder = waiting.popleft()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except (FileNotFoundError, NotADirectoryError):
            continue
        if folder.resolve() in seen:
            continue
        seen.add(folder.resolve())
        for entry in entries:
            if not entry.is_dir():
                yield Path(entry)
            elif entry.is_symlink():
                waiting.append(Path(entry))
            elif entry.name != "lost+found":  # a file system's own, which only root may read
                waiting.appendleft(Path(entry))


def _sync(folder: Path) -> None:
    """A key, its deletion or a charge must outlast a power cut if what follows it does."""
    directory = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)


def is_s3(uri: str) -> bool:
    return uri.startswith("s3://")


def bucket_of(uri: str) -> str | None:
    return uri.split("/")[2] if is_s3(uri) else None


def normal_uri(uri: str) -> str:
    """An absolute local path, or s3://bucket/prefix, with no slash at the end."""
    if uri.startswith("file://"):
        uri = unquote(urlparse(uri).path)
    if "://" not in uri:
        return str(Path(uri).expanduser().resolve())
    if not is_s3(uri) or not urlparse(uri).netloc:
        raise BadInput(f"{uri} is not a place that das can use. Give a local path or s3://bucket/prefix.")
    return uri.rstrip("/")


def folder_at(uri: str, scratch: str | None = None, private: bool = False) -> Folder:
    uri = normal_uri(uri)
    if is_s3(uri):
        from das.store.s3 import S3Folder  # boto3 is slow to import

        return S3Folder(uri)
    for path in (Path(uri), *Path(uri).parents):
        if path.exists() and not path.is_dir():
            raise BadInput(f"{path} is a file, and a folder is needed there. Give another path.")
    return LocalFolder(uri, scratch or uri, private)


def file_at(uri: str) -> tuple[Folder, str]:
    parent, _, name = normal_uri(uri).rpartition("/")
    return folder_at(parent or "/"), name


def read_file(uri: str, key: str, most_bytes: int) -> bytes:
    """A small file that the user named with `key`."""
    folder, name = file_at(uri)
    if not folder.exists(name):
        raise BadInput(f"{key}: there is no file {uri}. Check the path.")
    if folder.size(name) > most_bytes:
        raise BadInput(f"{key}: {uri} is over the limit of {most_bytes:,} bytes. Check the path, or shorten the file.")
    return folder.read_twice(name)


def is_within(inner: str, outer: str) -> bool:
    return (inner + "/").startswith(outer.rstrip("/") + "/")
