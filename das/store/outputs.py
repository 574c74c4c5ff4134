"""Places that a command is about to write: that they are free, that they can be written, and clearing up in them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from das.errors import BadInput
from das.store.files import TEMPORARY, Folder, file_at, folder_at, is_s3


def empty_folder_at(uri: str, private: bool = False) -> Folder:
    """A folder that holds no file."""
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


def new_file_at(uri: str) -> tuple[Folder, str]:
    """The folder and name of a file that does not exist."""
    folder, name = file_at(uri)
    if folder.exists(name):
        raise BadInput(f"{folder.uri}/{name} exists, and nothing is ever overwritten. Give a new output.path.")
    check_not_a_folder(folder, name)
    return folder, name


def check_not_a_folder(folder: Folder, name: str) -> None:
    """Refuse a name for a new file that a folder has."""
    if folder.list(name) or (not is_s3(folder.uri) and Path(folder.uri, name).is_dir()):
        raise BadInput(f"{folder.uri}/{name} exists, as a folder, and a file is needed there. Give a new output.path.")


def check_writable(folder: Folder) -> None:
    """Refuse unless a file can be created in the folder, read back and deleted. Leaves nothing behind."""
    name = f"{TEMPORARY}{os.urandom(12).hex()}.probe"
    is_new = not is_s3(folder.uri) and not os.path.exists(folder.uri)
    try:
        folder.ensure(name, b"A test that this folder can be written.")
        folder.delete(name)
        if is_new:
            os.rmdir(folder.uri)
    except OSError as error:
        raise BadInput(
            f"{folder.uri} cannot be written ({error}). Give an output.path that you may write, on a file system "
            "that has room and allows hard links."
        ) from None


def check_no_folders_for_files(output: Folder) -> None:
    """Refuse an empty folder in the output that is named as a file is. No file could take its place."""
    if is_s3(output.uri):
        return
    for path in Path(output.uri).rglob("*.*"):
        if path.suffix in (".json", ".html", ".parquet") and path.is_dir():
            raise BadInput(f"{path} is a folder, where a release may need a file. Remove it.")


def is_temporary(name: str) -> bool:
    """Whether this is a file that a write has not yet put in its place, or that a crash left."""
    return name.rpartition("/")[2].startswith(TEMPORARY)


def delete_temporaries(folder: Folder) -> None:
    """Delete what crashed writes left. The caller holds the folder's lock."""
    for name in filter(is_temporary, folder.list()):
        folder.delete(name)
