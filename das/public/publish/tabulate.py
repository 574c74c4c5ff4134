"""The published tables and any cross-tabulation, as CSV and Parquet."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from das.errors import BadInput
from das.files.folder import Folder
from das.files.parquet import NOT_PRIVATE_MARK, parquet_writer
from das.files.report_csv import beside, write_csv
from das.model.arrays import Histograms
from das.model.schema import Query
from das.model.us.tables import PublishedTable, published_tables
from das.public.publish.areas import AreaChoice, Assignment, assign
from das.public.publish.counts import area_counts, cell_labels
from das.store.release import Release

MAX_ROWS = 250_000_000  # in one cross-tabulation
_CELLS_AT_A_TIME = 2_000_000


@dataclass(frozen=True)
class Wanted:
    """A table to write, and the release that it is made from."""

    release: Release
    name: str  # of its files
    query: Query
    published: PublishedTable | None  # None for a plain cross-tabulation


def choose_tables(releases: list[Release], names: list[str]) -> list[Wanted]:
    """Find the tables with these names, each in the first release that can give it.

    With no `names`, gives the redistricting tables that the releases can, and each product's other tables.
    """
    offered: dict[str, Wanted] = {}
    for release, table in itertools.product(releases, published_tables().values()):
        if query := table.query(release.product.schema):
            offered.setdefault(table.name, Wanted(release, table.name, query, table))
    if names:
        return [offered.get(name.upper()) or _named(releases, name) for name in dict.fromkeys(names)]
    wanted = list(offered.values())
    for release in releases:
        covered = [set(each.query.axes) for each in offered.values() if each.release is release]
        for query in release.product.tables:
            if not any(set(query.axes) <= axes for axes in covered):
                wanted.append(_crossed(release, query))
    return wanted


def _named(releases: list[Release], name: str) -> Wanted:
    """Find the cross-tabulation for a name that is no published table on offer."""
    if table := published_tables().get(name.upper()):
        raise BadInput(f"{table.name} needs a release with {', '.join(axis for axis, _ in table.axes)}. Add one.")
    refusals = []
    for release in releases:
        try:
            return _crossed(release, release.product.schema.query(name))
        except BadInput as error:
            refusals.append(f"{release.product.name}: {error}")
    raise BadInput(" ".join(refusals))


def _crossed(release: Release, query: Query) -> Wanted:
    name = "_by_".join(axis.strip() for axis in query.name.split("*"))
    return Wanted(release, f"{release.product.name}.{name}", query, published=None)


def write_tables(output: Folder, wanted: list[Wanted], choice: AreaChoice) -> list[str]:
    """Write the tables for the chosen areas, or for every geolevel. Returns their paths, without their endings."""
    releases = {table.release.folder.uri: table.release for table in wanted}
    areas = {uri: _assignments(release, choice) for uri, release in releases.items()}
    _check_tables(wanted, areas)
    written = []
    # Consecutive tables of one query share a reading of their release.
    for (uri, query), tables in itertools.groupby(wanted, lambda table: (table.release.folder.uri, table.query)):
        assignments = areas[uri]
        counted = area_counts(releases[uri], list(assignments.values()), query)
        for table in tables:
            for (folder, assignment), counts in zip(assignments.items(), counted):
                path = f"{folder}/{table.name}"
                _write(output, path, _rows(table, assignment.names, counts), private=table.release.plan.private)
                written.append(path)
    _write_labels(output, wanted)
    return written


def _check_tables(wanted: list[Wanted], areas: dict[str, dict[str, Assignment]]) -> None:
    """Refuse two tables with one file name, and one that is too long. `areas` has each release's, by its URI."""
    queries: dict[str, Query] = {}
    for table in wanted:
        other = queries.setdefault(table.name.lower(), table.query)
        if other.axes != table.query.axes:
            raise BadInput(
                f"{other.name} and {table.query.name} would both be written as {table.name}. Ask for each apart."
            )
        most_areas = max(len(assignment.names) for assignment in areas[table.release.folder.uri].values())
        rows = table.query.size * most_areas
        if not table.published and rows > MAX_ROWS:
            raise BadInput(
                f"{table.query.name} would have {rows:,} rows, and the limit is {MAX_ROWS:,}. "
                "Give a higher geolevel, or a smaller query."
            )


def _write_labels(output: Folder, wanted: list[Wanted]) -> None:
    """Write what each cell of the published tables means, if any of those is wanted."""
    published = [table.published for table in wanted if table.published]
    labels = [
        {"table": table.name, "title": table.title, "cell": cell, "label": label}
        for table in published
        for cell, label in zip(table.cells, table.labels)
    ]
    if labels:
        private = all(table.release.plan.private for table in wanted)
        _write(output, "labels", iter([pa.Table.from_pylist(labels)]), private=private)


def _assignments(release: Release, choice: AreaChoice) -> dict[str, Assignment]:
    """Assign the blocks to each kind of area, by the name of its folder."""
    if choice == AreaChoice():
        return {level: assign(release, AreaChoice(geolevel=level)) for level in release.product.hierarchy.levels}
    return {_folder_name(choice): assign(release, choice)}


def table_files(releases: list[Release], choice: AreaChoice) -> list[str]:
    """Give patterns for the files that `write_tables` makes. Each kind of area has a folder."""
    if choice == AreaChoice():
        folders = [level for release in releases for level in release.product.hierarchy.levels]
    else:
        folders = [_folder_name(choice)]
    names = ["labels", *(f"{folder}/*" for folder in folders)]
    return [f"{name}.{ending}" for name in names for ending in ("csv", "parquet")]


def _folder_name(choice: AreaChoice) -> str:
    name = choice.geolevel or choice.column or ""
    return "".join(character if character.isalnum() else "_" for character in name)


def _rows(wanted: Wanted, areas: pa.Array, counts: Histograms) -> Iterator[pa.Table]:
    """Lay out a table in batches: a published one with a row for each area, any other for each area and cell."""
    labels, cells = cell_labels(wanted.query), wanted.query.size
    step = max(1, _CELLS_AT_A_TIME // cells)
    for start in range(0, len(areas), step):
        names, batch = areas[start : start + step], counts[start : start + step]
        if wanted.published:
            columns = (batch @ wanted.published.sums).T
            yield pa.table({"area": names, **dict(zip(wanted.published.cells, columns))})
        else:
            area, cell = np.divmod(np.arange(len(names) * cells, dtype=np.int32), cells)
            levels = {name: texts.dictionary_encode().take(cell) for name, texts in labels.items()}
            yield pa.table({"area": names.take(area), **levels, "count": batch.toarray().ravel()})


def _write(output: Folder, name: str, tables: Iterator[pa.Table], *, private: bool) -> None:
    """Write one table in both forms. Parquet has a place for the mark, and CSV needs a column for it."""
    first = next(tables)
    with (
        output.writing(f"{name}.csv") as text,
        output.writing(f"{name}.parquet") as stream,
        parquet_writer(stream, first.schema, private=private) as writer,
    ):

        def also_written_as_parquet() -> Iterator[pa.Table]:
            for table in itertools.chain([first], tables):
                writer.write_table(table)
                mark = {} if private else {"use": pa.repeat(NOT_PRIVATE_MARK, len(table))}
                yield pa.table(beside(dict(zip(table.column_names, table.columns)), mark))

        write_csv(text, also_written_as_parquet())
