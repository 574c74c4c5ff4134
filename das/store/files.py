"""Folders named by URI. A file appears whole or not at all."""

import hashlib
import json
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias, TypedDict
from urllib.parse import unquote, urlparse

import pyarrow as pa
import pyarrow.parquet as pq

from das.errors import BadInput

Data: TypeAlias = bytes | pa.Buffer


class Digest(TypedDict):
    sha256: str
    bytes: int


Digests = dict[str, Digest]


def digest(data: Data) -> Digest:
    return {"sha256": hashlib.sha256(data).hexdigest(), "bytes": len(data)}


def json_bytes(document: Any) -> bytes:
    return (json.dumps(document, indent=1) + "\n").encode()


def parquet_bytes(table: pa.Table, **options: Any) -> pa.Buffer:
    """Plain Parquet: without Arrow's own schema, dictionary columns read back as ordinary strings."""
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, **{"compression": "zstd", "store_schema": False, **options})
    return sink.getvalue()


def parquet_table(data: Data, columns: list[str] | None = None, **options: Any) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(data), **options).read(columns, use_threads=False)


def part(number: int) -> str:
    return f"part-{number:05d}.parquet"


class Folder(ABC):
    uri: str
    can_seek = True

    @abstractmethod
    def open(self, name: str) -> IO[bytes]:
        """A stream from the file's start. Raises FileNotFoundError."""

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

    def open_seekable(self, name: str) -> IO[bytes]:
        return self.open(name)

    def read(self, name: str) -> bytes:
        with self.open(name) as stream:
            return stream.read()

    def read_json(self, name: str) -> Any:
        return json.loads(self.read(name))

    def put(self, name: str, data: Data) -> Digests:
        self.write(name, data)
        return {name: digest(data)}

    def digest(self, name: str) -> Digest:
        sha, size = hashlib.sha256(), 0
        with self.open(name) as stream:
            while chunk := stream.read(1 << 22):
                sha.update(chunk)
                size += len(chunk)
        return {"sha256": sha.hexdigest(), "bytes": size}

    @contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        """For a file too large to hold in memory."""
        with tempfile.TemporaryFile() as stream:
            yield stream
            stream.seek(0)
            self.upload(name, stream)


@dataclass(frozen=True)
class LocalFolder(Folder):
    uri: str
    scratch: str  # where a file is written before it moves in
    private: bool = False

    def open(self, name: str) -> IO[bytes]:
        return Path(self.uri, name).open("rb")

    def write(self, name: str, data: Data) -> None:
        with self._staged(name, replace=True) as stream:
            stream.write(data)

    def upload(self, name: str, source: IO[bytes]) -> None:
        with self._staged(name, replace=True) as stream:
            shutil.copyfileobj(source, stream)

    def create(self, name: str, data: Data) -> bool:
        try:
            with self._staged(name, replace=False) as stream:
                stream.write(data)
        except FileExistsError:
            if not self.exists(name):
                raise
            return False
        return True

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
        paths = (Path(top, name) for top, _, names in os.walk(Path(self.uri, under)) for name in names)
        sizes = {}
        for path in sorted(paths):
            with suppress(FileNotFoundError):  # another process's temporary file
                sizes[path.relative_to(self.uri).as_posix()] = path.lstat().st_size
        return sizes

    def delete(self, name: str = "") -> None:
        path = Path(self.uri, name)
        if path.is_dir():
            shutil.rmtree(path)
        else:
            with suppress(FileNotFoundError):
                path.unlink()
                _sync(path.parent)

    @contextmanager
    def _staged(self, name: str, replace: bool) -> Iterator[IO[bytes]]:
        if self.private:
            Path(self.uri).mkdir(0o700, parents=True, exist_ok=True)
            os.chmod(self.uri, 0o700)
        target = Path(self.uri, name)
        temporary = Path(self.scratch, f".das-{os.urandom(12).hex()}.tmp")
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(os.open(temporary, os.O_WRONLY | os.O_CREAT, 0o600 if self.private else 0o666), "wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            (os.replace if replace else os.link)(temporary, target)
            _sync(target.parent)
        finally:
            temporary.unlink(missing_ok=True)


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


def read_file(uri: str, key: str) -> bytes:
    folder, name = file_at(uri)
    if not folder.exists(name):
        raise BadInput(f"{key}: there is no file {uri}. Check the path.")
    return folder.read(name)


def empty_folder_at(uri: str, private: bool = False) -> Folder:
    folder = folder_at(uri, private=private)
    if folder.list():
        raise BadInput(f"{folder.uri} is not empty, and nothing is ever overwritten. Give a new output.path.")
    return folder


@contextmanager
def filling(folder: Folder, keep: str = "") -> Iterator[Folder]:
    """For a folder that was empty: leave nothing half-written in it."""
    try:
        yield folder
    except BaseException:
        with suppress(OSError):
            for name in {name.split("/")[0] for name in folder.list()} - {keep}:
                folder.delete(name)
        raise


def is_within(inner: str, outer: str) -> bool:
    return (inner + "/").startswith(outer.rstrip("/") + "/")


def new_file_at(uri: str) -> tuple[Folder, str]:
    folder, name = file_at(uri)
    if folder.exists(name) or folder.list(name):
        raise BadInput(f"{folder.uri}/{name} exists, and nothing is ever overwritten. Give a new output.path.")
    return folder, name
