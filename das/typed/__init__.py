"""The typed Python API, which `das` itself exports. It takes and gives objects, and prints nothing."""

from das.commands.status import Status
from das.typed.protecting import protect, status
from das.typed.release import Release, open_release

__all__ = ["Release", "Status", "open_release", "protect", "status"]
