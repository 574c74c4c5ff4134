"""The files that a user points at: one file, a folder of them, or the members of zip archives."""

import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from das.errors import BadInput, suggest
from das.files.data_files import data_files
from das.files.folder import Folder, ReadOnlyFolder
from das.files.places import file_at, folder_at

File = tuple[Folder, str]
_NOT_DATA = re.compile(
    r"(^|/)[._]?(readme|notice|not_private)|packinglist|\.(md|pdf|html?|xml|json|sas|sps|do|cbk)$", re.IGNORECASE
)
_BESIDE_A_SHAPEFILE = re.compile(r"\.(shx|prj|cpg|sbn|sbx|qix|qmd|qpj|csvt)$", re.IGNORECASE)
_MOST_LISTED = 20  # members, in a message


class _Member(io.BufferedReader):
    """A stream of one member of a zip, which closes the archive with it."""

    def __init__(self, archive: IO[bytes], member: Any) -> None:
        super().__init__(member)
        self.archive = archive

    def close(self) -> None:
        """Close the archive."""
        self.archive.close()


@dataclass(frozen=True)
class ZipFolder(ReadOnlyFolder):
    """The members of a zip archive, each of which can be read only from its start."""

    uri: str
    home: Folder
    name: str
    can_seek = False

    def open(self, name: str) -> IO[bytes]:
        """Open a member."""
        archive = self.home.open(self.name)
        try:
            return _Member(archive, zipfile.ZipFile(archive).open(name))
        except RuntimeError:
            raise BadInput(f"{self.uri} is encrypted, or packed in a way that das cannot read. Unzip it.") from None

    def exists(self, name: str) -> bool:
        """Say whether the archive has this member."""
        return name in self.list()

    def list(self, under: str = "") -> dict[str, int]:
        """Give the unpacked size of every member below `under`, by name, in order."""
        try:
            with self.home.open(self.name) as stream:
                sizes = {
                    item.filename: item.file_size for item in zipfile.ZipFile(stream).infolist() if not item.is_dir()
                }
        except zipfile.BadZipFile:
            raise BadInput(f"{self.uri} is not a whole zip archive. Fetch it again.") from None
        return {name: sizes[name] for name in sorted(sizes) if not under or name.startswith(f"{under}/")}

    def size(self, name: str) -> int:
        """Give a member's unpacked size."""
        return self.list()[name]


def uri_of(file: File) -> str:
    """Say where a file is."""
    folder, name = file
    return f"{folder.uri}/{name}"


def files_at(uri: str) -> tuple[Folder, list[str]]:
    """Find the file that the user named, or those of a folder, without hidden files and documentation."""
    folder, name = file_at(uri)
    if folder.exists(name):
        return folder, [name]
    folder = folder_at(uri)
    return folder, _data_in(folder)


def one_file_at(uri: str) -> File:
    """Find the one table that the user named: a file, `archive.zip/member`, or a zip that holds nothing else.

    A shapefile is several files, and its `.shp` stands for them all.
    """
    inside = re.fullmatch(r"(.*\.zip)(?:/(.+))?", uri, re.IGNORECASE)
    if inside is None:
        return file_at(uri)
    home, name = file_at(inside[1])
    if not home.exists(name):  # a folder may be called so too
        return file_at(uri)
    archive = ZipFolder(f"{home.uri}/{name}", home, name)
    members = [member for member in _data_in(archive) if not _BESIDE_A_SHAPEFILE.search(member)]
    shapefiles = {member.lower().removesuffix(".shp") for member in members if member.lower().endswith(".shp")}
    tables = [member for member in members if member.lower().removesuffix(".dbf") not in shapefiles]
    if inside[2] in archive.list():
        return archive, inside[2]
    if not tables:
        raise BadInput(f"{archive.uri} holds no table. Check the path.")
    if inside[2]:
        raise BadInput(f"{archive.uri} holds no {inside[2]}. {suggest(inside[2], tables)}")
    if len(tables) > 1:
        raise BadInput(
            f"{archive.uri} holds {len(tables)} tables: {', '.join(tables[:_MOST_LISTED])}. Name the one that you "
            f"mean, as in {archive.uri}/{tables[0]}."
        )
    return archive, tables[0]


def sibling(file: File, ending: str) -> str | None:
    """Name the file that differs from this one only in its ending, such as a shapefile's `.dbf`, if there is one."""
    folder, name = file
    stem = name.rpartition(".")[0]
    return next((other for other in (stem + ending, stem + ending.upper()) if folder.exists(other)), None)


def _data_in(folder: Folder) -> list[str]:
    return data_files(folder.uri, (name for name in folder.list() if not _NOT_DATA.search(name)))


def unzipped(folder: Folder, names: list[str]) -> list[File]:
    """List these files in order, with its members in place of each zip archive."""
    return [file for name in names for file in _unzipped(folder, name)]


def _unzipped(folder: Folder, name: str) -> Iterator[File]:
    if not name.lower().endswith(".zip"):
        yield folder, name
        return
    archive = ZipFolder(f"{folder.uri}/{name}", folder, name)
    yield from ((archive, member) for member in _data_in(archive))
