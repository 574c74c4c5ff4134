"""One run at a time in a folder. A dead run's lock frees itself."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO

from das.errors import DasError
from das.files.folder import Folder
from das.files.places import is_s3

LOCK = "lock"
LOCK_SECONDS = 120  # how long a lock on S3 outlives its run, where the user has no say
_GLANCE_SECONDS = 0.1


def _busy(what: str) -> DasError:
    return DasError(f"Another run is using {what}. Wait for it to end, then run this again.").about_run(what)


def locked(folder: Folder, what: str, seconds: int) -> AbstractContextManager[None]:
    """Hold a folder's lock during a block. `seconds` is how long a lock on S3 outlives its run."""
    if not is_s3(folder.uri):
        return _locked_on_disk(folder, what)
    from das.files.lease import Lease, kept
    from das.files.s3 import S3Folder

    lease = Lease(S3Folder(folder.uri), LOCK, seconds)
    if not lease.take(what):
        raise _busy(what)
    return kept(lease, what)


def is_locked(folder: Folder) -> bool:
    """Say whether a run holds a folder's lock. On S3 that may be one that has died, until its lock lapses."""
    if is_s3(folder.uri):
        from das.files.lease import Lease
        from das.files.s3 import S3Folder

        return Lease(S3Folder(folder.uri), LOCK, seconds=0).is_held()
    try:
        with Path(folder.uri, LOCK).open() as stream:
            return not _takes(stream, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _takes(stream: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(stream, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def _locked_on_disk(folder: Folder, what: str) -> Iterator[None]:
    """Hold a lock that the kernel drops when this process dies."""
    path = Path(folder.uri, LOCK)
    while True:
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError), path.open("a") as stream:
            if not _takes(stream, fcntl.LOCK_EX):
                time.sleep(_GLANCE_SECONDS)  # `is_locked` holds it for an instant
                if not _takes(stream, fcntl.LOCK_EX):
                    raise _busy(what)
            # The last holder may have removed the file between our opening and locking it.
            if os.path.samestat(os.fstat(stream.fileno()), path.stat()):
                held = os.dup(stream.fileno())
                break
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
        for emptied in (*path.parent.glob("*"), path.parent):
            with suppress(OSError):
                emptied.rmdir()
        os.close(held)
