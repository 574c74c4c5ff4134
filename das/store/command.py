"""The command that began an unfinished release, kept in its staging folder so that it can be shown and repeated."""

import shlex
from dataclasses import dataclass

from das.files.digests import json_bytes
from das.model.plan import FORMAT_VERSION
from das.store.release import staging_of

_COMMAND = "command.json"


@dataclass(frozen=True)
class Command:
    """A command of `das`, with absolute paths, so that it works from any folder."""

    name: str
    keys: dict[str, str]
    key_id: str | None = None  # of its run key, once it has one. From then on, noise may have been paid for and drawn.

    def __str__(self) -> str:
        return shlex.join(["das", self.name, *(f"{key}={value}" for key, value in self.keys.items())])

    def record(self, release: str) -> None:
        """Keep this as the command that finishes a release. The caller holds the release's lock."""
        document = {"format_version": FORMAT_VERSION, "name": self.name, "keys": self.keys, "key_id": self.key_id}
        staging_of(release).write(_COMMAND, json_bytes(document))


def recorded_command(release: str) -> Command | None:
    """Read the command that finishes a release. Nothing depends on it, so one that is damaged counts as none."""
    try:
        document = staging_of(release).read_json(_COMMAND)
        return Command(document["name"], dict(document["keys"]), document["key_id"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def forget_command(release: str) -> None:
    """Delete the record, once there is nothing left for the command to do."""
    staging_of(release).delete(_COMMAND)
