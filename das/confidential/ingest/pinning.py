"""Taking the checksums of input files, so that every later read of them can be trusted."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from das.confidential.ingest.handed import delete_spool, spooled
from das.confidential.ingest.source import Source, record_columns, source_from
from das.engine.tasks import Engine, only_read
from das.files.folder import Folder
from das.files.pinned import PinnedFolder, changed, extents_of, take_checksums
from das.files.tables import Table, open_table
from das.model.product import Product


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


@contextmanager
def pinned_source(engine: Engine, source: Source, product: Product, attempt: Folder) -> Iterator[Source]:
    """Pin an input's tables during a block. Those in memory are first written into `attempt`, and deleted after."""

    def as_files(name: str, table: Table) -> Table:
        if table.frame is None:
            return table
        return spooled(table, None if name == "geography" else record_columns(product, name, table), attempt)

    with ExitStack() as stack:
        if any(table.frame is not None for table in source.each):
            stack.callback(delete_spool, attempt)
        source = source.changed(as_files)
        names: dict[Folder, list[str]] = {}
        for table in source.each:
            # Beside a copy's own files may lie those of a task that was tried twice.
            names.setdefault(table.folder, []).extend(table.files if table.folder is attempt else [table.name])
        folders = {folder: stack.enter_context(pinned(engine, folder, own)) for folder, own in names.items()}
        tables = {"geography": source.geography, **source.tables}

        def reopened(name: str, expected: Sequence[str]) -> Table:
            table = tables[name]
            return replace(open_table(folders[table.folder], table.name, expected), title=table.title)

        yield source_from(reopened, product)


def _sizes(folder: Folder, names: list[str]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for name in names:
        if folder.exists(name):
            sizes[name] = folder.size(name)
        else:
            sizes |= folder.list(name)
    return sizes
