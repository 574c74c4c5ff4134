"""Places that a command is about to write: that they are free, that they can be written, and clearing up in them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from das.errors import BadInput
from das.files.folder import TEMPORARY, Folder
from das.files.lock import LOCK, locked
from das.files.places import file_at, is_s3
from das.interruption import interruption_deferred

UNFINISHED = "_UNFINISHED"  # lies in a folder until the command that is writing it has finished
_MARKERS = {UNFINISHED, "_INCOMPLETE"}  # the first version's imports left the second
_LOCK_SECONDS = 120


@contextmanager
def new_output(folder: Folder, *, writes: Sequence[str], keep: str | None = None) -> Iterator[Folder]:
    """Begin a folder of output, and finish it when the block ends. Every command that fills a folder at one go uses it.

    The folder must be empty, or be left from a command that did not finish. `writes` has patterns for the names that
    this command puts directly in it, so that only such leftovers are deleted, and never a user's own files. If the
    block fails, nothing is left but the file or folder `keep`.
    """
    if not is_unfinished(folder) and _top_names(folder) - {keep}:
        raise BadInput(f"{folder.uri} is not empty, and nothing is ever overwritten. Give a new output.path.")
    folder.write(UNFINISHED, b"")
    is_settled = False  # whether the folder is whole or cleared. Until it is, the marker must stay.
    try:
        with locked(folder, folder.uri, _LOCK_SECONDS):
            _clear_leftovers(folder, [*writes, keep] if keep else writes)
            try:
                yield folder
            except BaseException:
                with interruption_deferred(), suppress(OSError):
                    for name in _top_names(folder) - {keep, LOCK, UNFINISHED}:
                        folder.delete(name)
                    is_settled = True
                raise
            is_settled = True
    finally:
        if is_settled:
            folder.delete(UNFINISHED)


def is_unfinished(folder: Folder) -> bool:
    """Say whether a command is writing this folder, or was killed while it was."""
    return any(folder.exists(marker) for marker in _MARKERS)


def _clear_leftovers(folder: Folder, writes: Sequence[str]) -> None:
    others = []
    for name in sorted(_top_names(folder) - {UNFINISHED, LOCK}):
        if name in _MARKERS or is_temporary(name) or any(fnmatchcase(name, pattern) for pattern in writes):
            folder.delete(name)
        else:
            others.append(name)
    if others:
        raise BadInput(
            f"{folder.uri} is from a command that did not finish, and also holds {others[0]}, which this command does "
            "not write. Move that out, or give a new output.path."
        )


def _top_names(folder: Folder) -> set[str]:
    return {name.split("/")[0] for name in folder.list()}


def new_file_at(uri: str) -> tuple[Folder, str]:
    """Give the folder and name for a new file, or refuse if the name is taken."""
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
    """Say whether this is a file that a write has not yet put in its place, or that a crash left."""
    return name.rpartition("/")[2].startswith(TEMPORARY)


def delete_temporaries(folder: Folder) -> None:
    """Delete what crashed writes left. The caller holds the folder's lock."""
    for name in filter(is_temporary, folder.list()):
        folder.delete(name)
