"""Files whose digests are known, so that one which has changed is never used."""

from dataclasses import dataclass, field, replace
from typing import Self

from das.errors import DasError
from das.files.digests import Digests, digest
from das.files.folder import Folder


@dataclass(frozen=True)
class CheckedFiles:
    """Some files of a folder, each of which is compared with its digest whenever it is read."""

    folder: Folder
    files: Digests
    # The files read so far, for a task that needs some of them twice.
    remembered: dict[str, bytes] | None = field(default=None, kw_only=True)

    def read(self, name: str) -> bytes:
        """Give a file's bytes, or fail if it is missing, altered or not among `files`."""
        if self.remembered and name in self.remembered:
            return self.remembered[name]
        try:
            data = self.folder.read(name)
        except FileNotFoundError:
            raise DasError(f"{self.folder.uri}/{name} is missing. Restore it from a copy.") from None
        if digest(data) != self.files.get(name):
            raise DasError(f"{self.folder.uri}/{name} has been altered. Restore it from a copy.")
        if self.remembered is not None:
            self.remembered[name] = data
        return data

    def with_files(self, more: Digests) -> Self:
        """Give the same files, and some more."""
        return replace(self, files=self.files | more)

    def size(self, under: str = "") -> int:
        """Add up the bytes of the files whose names begin with `under`."""
        return sum(file["bytes"] for name, file in self.files.items() if name.startswith(under))
