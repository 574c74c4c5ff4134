"""Places that a command is about to write: that they are free, that they can be written, and clearing up in them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from das.errors import BadInput
from das.files.folder import TEMPORARY, Folder
from das.files.lock import LOCK_SECONDS, locked
from das.files.places import file_at, folder_at, is_s3
from das.interruption import interruption_deferred

UNFINISHED = "_UNFINISHED"  # lies in a folder until the command that is writing it has finished
_FIRST_MARKER = "_INCOMPLETE"  # what the first version's imports left in its place
_LOCK = f"{TEMPORARY}lock"  # a subfolder, which holds the lock


@contextmanager
def new_output(folder: Folder, *, writes: Sequence[str], keep: str | None = None) -> Iterator[Folder]:
    """Begin a folder of output, and finish it when the block ends. Every command that fills a folder at one go uses it.

    The folder must be empty, or be left from a command that did not finish. `writes` has patterns for the files and
    subfolders that this command writes. Nothing else is ever deleted. If the block fails, they all go, but for the
    subfolder `keep`, which stays until the next try.
    """
    kept = [keep] if keep else []
    _check_free(folder, [*writes, *kept])  # before the lock touches the folder
    with locked(folder_at(f"{folder.uri}/{_LOCK}"), folder.uri, LOCK_SECONDS):
        _check_free(folder, [*writes, *kept])  # another command may have finished meanwhile
        folder.write(UNFINISHED, b"")
        _delete(folder, [*writes, *kept, _FIRST_MARKER])
        try:
            yield folder
        except BaseException:
            with interruption_deferred(), suppress(OSError):
                _delete(folder, writes)
                if not _contents(folder):
                    folder.delete(UNFINISHED)
            raise
        folder.delete(UNFINISHED)


def is_unfinished(folder: Folder) -> bool:
    """Whether a command is writing this folder, or stopped while it was."""
    return folder.exists(UNFINISHED) or folder.exists(_FIRST_MARKER)


def _check_free(folder: Folder, writes: Sequence[str]) -> None:
    contents = _contents(folder)
    if contents and not is_unfinished(folder):
        raise BadInput(f"{folder.uri} is not empty, and nothing is ever overwritten. Give a new output.path.")
    if others := [name for name in contents if _written_as(name, [*writes, _FIRST_MARKER]) is None]:
        raise BadInput(
            f"{folder.uri} is from a command that did not finish, and also holds {others[0]}, which this command does "
            "not write. Move that out, or give a new output.path."
        )


def _contents(folder: Folder) -> list[str]:
    """List a folder's files, without its marker and its lock."""
    return [name for name in folder.list() if name != UNFINISHED and not name.startswith(f"{_LOCK}/")]


def _written_as(name: str, writes: Sequence[str]) -> str | None:
    """Give the subfolder or the file by which a command owns this file, if it does."""
    for own in (name.split("/")[0], name):
        if is_temporary(own) or any(fnmatchcase(own, pattern) for pattern in writes):
            return own
    return None


def _delete(folder: Folder, writes: Sequence[str]) -> None:
    for own in {_written_as(name, writes) for name in _contents(folder)}:
        if own is not None:
            folder.delete(own)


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
