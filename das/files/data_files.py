"""Which of a folder's files hold records, so that none is left out or counted twice in silence."""

import os
import re
from collections.abc import Iterable

from das.errors import BadInput

NOT_PRIVATE_PART = "_not_private.txt"  # an importer leaves it among a table's parts, hidden from other readers
_HIDDEN = re.compile(r"(^|/)[._]")  # by the convention of Spark and of file managers
_DATA = re.compile(r"\.(parquet|csv|txt|dat|pl|gz|zip)$", re.IGNORECASE)
_LEFT_BY_TOOLS = re.compile(r"(^|/)(\._|__MACOSX/|\.ipynb_checkpoints/)")


def data_files(uri: str, names: Iterable[str]) -> list[str]:
    """Leave out the hidden names below `uri`, such as _SUCCESS. Refuses hidden data, and a file with two names."""
    found: dict[str, str] = {}
    for name in names:
        if not _HIDDEN.search(name):
            first = found.setdefault(os.path.realpath(f"{uri}/{name}"), name)
            if first != name:
                raise BadInput(f"{uri}/{name} and {uri}/{first} are one file, and would count twice. Remove the link.")
        elif _seems_data(name):
            raise BadInput(
                f"{uri}/{name} seems to hold data, but a name that begins with _ or . hides it. Rename it to have it "
                "read, or move it out. Under _temporary, it means that the program that wrote it did not finish."
            )
    return list(found.values())


def _seems_data(name: str) -> bool:
    if _LEFT_BY_TOOLS.search(name) or os.path.basename(name) == NOT_PRIVATE_PART:
        return False
    return _DATA.search(name) is not None
