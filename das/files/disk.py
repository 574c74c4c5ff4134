"""Folders on a disk. A file is written under a temporary name, read back, and then moved into place."""

import errno
import os
import shutil
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import pyarrow as pa

from das.files.digests import Data
from das.files.folder import TEMPORARY, Folder


@dataclass(frozen=True)
class LocalFolder(Folder):
    """A folder on a disk."""

    uri: str
    scratch: str  # where a file is written before it moves in
    confidential: bool = False  # if so, only its owner may enter it

    def open(self, name: str) -> IO[bytes]:
        """Open a file for reading."""
        return Path(self.uri, name).open("rb")

    def write(self, name: str, data: Data) -> None:
        """Write a file, in place of any that has its name."""
        self._place(name, pa.BufferReader(data), os.replace)

    def upload(self, name: str, source: IO[bytes]) -> None:
        """Write a file from a stream."""
        self._place(name, source, os.replace)

    def create(self, name: str, data: Data) -> bool:
        """Write a file only if it does not exist, and say whether this call did."""
        try:
            self._place(name, pa.BufferReader(data), os.link)
        except FileExistsError:
            if not self.exists(name):
                raise
            return False
        return True

    def make_folder(self, name: str) -> None:
        """Make a folder that exists though no file is in it."""
        Path(self.uri, name).mkdir(parents=True, exist_ok=True)

    def exists(self, name: str) -> bool:
        """Say whether there is a file of this name."""
        return Path(self.uri, name).is_file()

    def stamp(self, name: str) -> str:
        """Give a file's size and time of writing, as text."""
        status = Path(self.uri, name).stat()
        return f"{status.st_size} {status.st_mtime_ns}"

    def size(self, name: str) -> int:
        """Give a file's size in bytes."""
        return Path(self.uri, name).stat().st_size

    def modified(self, name: str) -> float:
        """Give the time of a file's last write, in seconds since 1970."""
        return Path(self.uri, name).stat().st_mtime

    def list(self, under: str = "") -> dict[str, int]:
        """Give the size of every file below the folder `under`, by name, in order."""
        sizes = {}
        for path in sorted(_files_below(Path(self.uri, under))):
            with suppress(FileNotFoundError):  # another process's temporary file
                # A link to nothing is listed, so that whoever needs it fails and does not do without.
                status = path.stat() if path.exists() else path.lstat()
                sizes[path.relative_to(self.uri).as_posix()] = status.st_size
        return sizes

    def delete(self, name: str = "") -> None:
        """Remove a file or a folder, if it is there."""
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
        if self.confidential:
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
        """Copy `source` to the disk, and see that it reads back right. A ledger's entry gets no second chance."""
        path = folder / f"{TEMPORARY}{os.urandom(12).hex()}.tmp"
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600 if self.confidential else 0o666), "w+b") as stream:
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
    """List the files below a folder. Links are followed last, so each real folder comes once, by its own name."""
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
    """Flush a folder's entries. A key, its deletion or a charge must outlast a power cut if what follows it does."""
    directory = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)
