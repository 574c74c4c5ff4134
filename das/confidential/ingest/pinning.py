"""Taking the checksums of input files, so that every later read of them can be trusted."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from das.engine.tasks import Engine, only_read
from das.files.folder import Folder
from das.files.pinned import PinnedFolder, changed, extents_of, take_checksums


@contextmanager
def pinned(engine: Engine, folder: Folder, names: list[str]) -> Iterator[PinnedFolder]:
    """Pin these files, or all that is below them, as they are now. At the end, refuse if any came, went or changed."""
    sizes = _sizes(folder, names)
    extents = extents_of(sizes)
    found = engine.map(
        "Taking checksums of the input", partial(take_checksums, folder), extents, size=only_read(sum(sizes.values()))
    )
    checksums: dict[str, list[int]] = {name: [] for name in sizes}
    for extent, own in zip(extents, found):
        checksums[extent.name] += own
    stamps = [folder.stamp(name) for name in sizes]
    yield PinnedFolder(folder.uri, folder, sizes, checksums)
    # One table may have been read in full before it was replaced, and another after.
    if _sizes(folder, names) != sizes or [folder.stamp(name) for name in sizes] != stamps:
        raise changed(folder.uri)


def _sizes(folder: Folder, names: list[str]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for name in names:
        if folder.exists(name):
            sizes[name] = folder.size(name)
        else:
            sizes |= folder.list(name)
    return sizes
