"""Taking the checksums of input files, so that every later read of them can be trusted."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from das.spark import Cluster
from das.store.files import Folder
from das.store.pinned import PinnedFolder, changed, extents_of, take_checksums

_BYTES_WITHOUT_SPARK = 1 << 28
_FILES_WITHOUT_SPARK = 200


@contextmanager
def pinned(cluster: Cluster, folder: Folder, names: list[str]) -> Iterator[PinnedFolder]:
    """These files, or all that is below them, as they are now. At the end, refuse if any has come, gone or changed."""
    sizes = _sizes(folder, names)
    extents = extents_of(sizes)
    is_small = sum(sizes.values()) < _BYTES_WITHOUT_SPARK and len(sizes) < _FILES_WITHOUT_SPARK
    found = cluster.map("Taking checksums of the input", partial(take_checksums, folder), extents, on_driver=is_small)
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
        sizes |= {name: folder.size(name)} if folder.exists(name) else folder.list(name)
    return sizes
