"""A lock on S3: an object that its holder rewrites every few seconds, and that others may take once it is stale.

Its age is read from S3's own clock. Each write is conditional on the last, so a holder that was only paused finds
that it has lost the lock, and stops.
"""

import json
import secrets
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime

from botocore.exceptions import ClientError

from das.errors import DasError
from das.files.digests import json_bytes
from das.files.s3 import S3Folder, client, status_of
from das.progress import say

_BEATS = 12  # in the time that a lease lasts


@dataclass(frozen=True)
class _Seen:
    """The lock as it was when last read."""

    owner: str
    version: str
    seconds_left: float


@dataclass(frozen=True)
class Lease:
    """One run's claim on a lock, which lasts `seconds` unless it is renewed."""

    folder: S3Folder
    name: str
    seconds: int
    owner: str = field(default_factory=lambda: secrets.token_hex(16))

    def take(self, what: str) -> bool:
        """Take the lock, or return False if a living run holds it. Only waiting tells the living from the dead."""
        first = None
        while (seen := self._look()) is None or seen.owner != self.owner:
            if seen is None:
                self._write(IfNoneMatch="*")
            elif seen.seconds_left < 0:
                self._write(IfMatch=seen.version)
            elif first not in (None, seen.version):  # it was renewed while we waited
                return False
            else:
                if first is None:
                    say(f"{what} is locked. Waiting up to {seen.seconds_left:.0f} s to see if that run is alive.")
                first = seen.version
                time.sleep(0.5)
        return True

    def is_held(self) -> bool:
        """Say whether anyone has the lock, and it has not gone stale."""
        seen = self._look()
        return seen is not None and seen.seconds_left >= 0

    def renew(self) -> bool:
        """Rewrite the lock if it is still ours, and say whether it was."""
        seen = self._look()
        if seen is None or seen.owner != self.owner:
            return False
        self._write(IfMatch=seen.version)
        return True

    def give_up(self) -> None:
        """Delete the lock if it is still ours."""
        seen = self._look()
        if seen and seen.owner == self.owner:
            with self.folder.reporting(self.name):
                client().delete_object(**self.folder.address(self.name), IfMatch=seen.version)

    def _look(self) -> _Seen | None:
        try:
            body, reply = self.folder.download(self.name)
            held = json.loads(body)
            owner, seconds = held["owner"], held["seconds"]
        except FileNotFoundError:
            return None
        except (ValueError, KeyError):  # a damaged lock goes stale like any other
            owner, seconds = "", self.seconds
        age = parsedate_to_datetime(reply["ResponseMetadata"]["HTTPHeaders"]["date"]) - reply["LastModified"]
        return _Seen(owner, reply["ETag"], seconds - age.total_seconds())

    def _write(self, **condition: str) -> None:
        """Try to write the lock. A retry can fail after its first try succeeded, so only a new look tells who won."""
        body = json_bytes({"owner": self.owner, "seconds": self.seconds, "beat": secrets.token_hex(8)})
        with self.folder.reporting(self.name):
            try:
                client().put_object(**self.folder.address(self.name), Body=body, **condition)
            except ClientError as error:
                if status_of(error) not in (409, 412) and error.response["Error"]["Code"] != "NoSuchKey":
                    raise


@contextmanager
def kept(lease: Lease, what: str) -> Iterator[None]:
    """Renew a lease that has been taken until the block ends, and interrupt the block if it is lost."""
    ended, lost = threading.Event(), threading.Event()
    # Only the main thread can be interrupted, and a job in the background ignores SIGINT itself.
    is_main = threading.current_thread() is threading.main_thread()
    holder = threading.get_ident()
    earlier = signal.signal(signal.SIGUSR1, signal.default_int_handler) if is_main else None

    def beat() -> None:
        while not lost.is_set() and not ended.wait(lease.seconds / _BEATS):
            with suppress(OSError):  # the next beat tries again
                if not lease.renew():
                    lost.set()
        if lost.is_set() and not ended.is_set() and is_main:
            signal.pthread_kill(holder, signal.SIGUSR1)

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    finally:
        ended.set()
        heart.join()
        if is_main:
            signal.signal(signal.SIGUSR1, earlier)
        with suppress(OSError):  # it will go stale
            lease.give_up()
        if lost.is_set():
            raise DasError(
                f"This run stalled for over {lease.seconds} s, and another took over {what}. Let that one finish."
            ) from None
