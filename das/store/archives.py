"""The files that a user points at: one file, a folder of them, or the members of zip archives."""

import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any, NoReturn

from das.errors import BadInput
from das.store.files import Folder, file_at, folder_at

File = tuple[Folder, str]
_NOT_DATA = re.compile(
    r"(^|/)([._]|readme|notice|not_private)|packinglist|\.(md|pdf|html?|xml|json|sas|sps|do|cbk)$", re.IGNORECASE
)


class _Member(io.BufferedReader):
    """Closes its archive with it."""

    def __init__(self, archive: IO[bytes], member: Any) -> None:
        super().__init__(member)
        self.archive = archive

    def close(self) -> None:
        self.archive.close()


@dataclass(frozen=True)
class ZipFolder(Folder):
    """For reading only, and from each member's start."""

    uri: str
    home: Folder
    name: str
    can_seek = False

    def open(self, name: str) -> IO[bytes]:
        archive = self.home.open_seekable(self.name)
        try:
            return _Member(archive, zipfile.ZipFile(archive).open(name))
        except RuntimeError:
            raise BadInput(f"{self.uri} is encrypted, or packed in a way that das cannot read. Unzip it.") from None

    def exists(self, name: str) -> bool:
        return name in self.list()

    def list(self, under: str = "") -> dict[str, int]:
        try:
            with self.home.open_seekable(self.name) as stream:
                sizes = {
                    item.filename: item.file_size for item in zipfile.ZipFile(stream).infolist() if not item.is_dir()
                }
        except zipfile.BadZipFile:
            raise BadInput(f"{self.uri} is not a whole zip archive. Fetch it again.") from None
        return {name: sizes[name] for name in sorted(sizes) if not under or name.startswith(f"{under}/")}

    def size(self, name: str) -> int:
        return self.list()[name]

    def _unsupported(self, *_: Any, **__: Any) -> NoReturn:
        raise io.UnsupportedOperation(f"{self.uri} can only be read")

    write = create = upload = delete = stamp = modified = _unsupported


def data_files(uri: str, key: str) -> list[File]:
    """In order, without hidden files and documentation."""
    folder, name = file_at(uri)
    if folder.exists(name):
        found = list(_unzipped(folder, name))
    else:
        folder = folder_at(uri)
        found = [file for name in folder.list() if not _NOT_DATA.search(name) for file in _unzipped(folder, name)]
    if not found:
        raise BadInput(f"{key}: there is no data file at {uri}. Check the path.")
    return found


def _unzipped(folder: Folder, name: str) -> Iterator[File]:
    if not name.lower().endswith(".zip"):
        yield folder, name
        return
    archive = ZipFolder(f"{folder.uri}/{name}", folder, name)
    yield from ((archive, member) for member in archive.list() if not _NOT_DATA.search(member))
