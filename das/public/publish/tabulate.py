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
    release: Release
    name: str  # of its files
    query: Query
    published: PublishedTable | None


def choose_tables(releases: list[Release], names: list[str]) -> list[Wanted]:
    """With no `names`: the redistricting tables that the releases can give, and each product's other tables."""
    offered: dict[str, Wanted] = {}
    for release, table in itertools.product(releases, published_tables().values()):
        if query := table.query(release.product.schema):
            offered.setdefault(table.name, Wanted(release, table.name, query, table))
    if names:
        return [offered.get(name.upper()) or _named(releases, name) for name in dict.fromkeys(names)]
    wanted = list(offered.values())
    for release in releases:
        covered = [set(each.query.axes) for each in offered.values() if each.release is release]
        own = (query for query in release.product.tables if not any(set(query.axes) <= axes for axes in covered))
        wanted += [_crossed(release, query) for query in own]
    return wanted


def _named(releases: list[Release], name: str) -> Wanted:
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
    name = "_by_".join(part.strip() for part in query.name.split("*"))
    return Wanted(release, f"{release.product.name}.{name}", query, None)


def write_tables(output: Folder, wanted: list[Wanted], choice: AreaChoice) -> list[str]:
    """With no choice of areas, every tabulation level. Returns the tables' paths, without their endings."""
    releases = {each.release.folder.uri: each.release for each in wanted}
    areas = {uri: _assignments(release, choice) for uri, release in releases.items()}
    queries: dict[str, Query] = {}
    for each in wanted:
        if (other := queries.setdefault(each.name.lower(), each.query)).axes != each.query.axes:
            raise BadInput(
                f"{other.name} and {each.query.name} would both be written as {each.name}. Ask for each apart."
            )
        rows = each.query.size * max(len(found.names) for found in areas[each.release.folder.uri].values())
        if not each.published and rows > MAX_ROWS:
            raise BadInput(
                f"{each.query.name} would have {rows:,} rows, and the limit is {MAX_ROWS:,}. "
                "Give a higher geolevel, or a smaller query."
            )
    written = []
    for (uri, query), group in itertools.groupby(wanted, lambda each: (each.release.folder.uri, each.query)):
        counted = area_counts(releases[uri], list(areas[uri].values()), query)
        for each, ((level, assignment), counts) in itertools.product(group, zip(areas[uri].items(), counted)):
            written.append(f"{level}/{each.name}")
            _write(output, written[-1], _rows(each, assignment.names, counts), each.release.plan.private)
    labels = [
        {"table": table.name, "title": table.title, "cell": cell, "label": label}
        for table in filter(None, (each.published for each in wanted))
        for cell, label in zip(table.cells, table.labels)
    ]
    if labels:
        _write(
            output, "labels", iter([pa.Table.from_pylist(labels)]), all(each.release.plan.private for each in wanted)
        )
    return written


def _assignments(release: Release, choice: AreaChoice) -> dict[str, Assignment]:
    if choice == AreaChoice():
        return {level: assign(release, AreaChoice(level)) for level in release.product.hierarchy.levels}
    return {_folder_name(choice): assign(release, choice)}


def table_folders(releases: list[Release], choice: AreaChoice) -> list[str]:
    """The folders that `write_tables` makes: one for each kind of area."""
    if choice == AreaChoice():
        return [level for release in releases for level in release.product.hierarchy.levels]
    return [_folder_name(choice)]


def _folder_name(choice: AreaChoice) -> str:
    return "".join(c if c.isalnum() else "_" for c in choice.geolevel or choice.column or "")


def _rows(wanted: Wanted, areas: pa.Array, counts: Histograms) -> Iterator[pa.Table]:
    labels, step = cell_labels(wanted.query), max(1, _CELLS_AT_A_TIME // wanted.query.size)
    for start in range(0, len(areas), step):
        names, some = areas[start : start + step], counts[start : start + step]
        if wanted.published:
            yield pa.table({"area": names, **dict(zip(wanted.published.cells, (some @ wanted.published.sums).T))})
        else:
            area, cell = np.divmod(np.arange(len(names) * wanted.query.size, dtype=np.int32), wanted.query.size)
            levels = {name: texts.dictionary_encode().take(cell) for name, texts in labels.items()}
            yield pa.table({"area": names.take(area), **levels, "count": some.toarray().ravel()})


def _write(output: Folder, name: str, tables: Iterator[pa.Table], private: bool) -> None:
    """Write one table in both forms. Parquet has a place for the mark, and CSV needs a column for it."""
    first = next(tables)
    with (
        output.writing(f"{name}.csv") as text,
        output.writing(f"{name}.parquet") as stream,
        parquet_writer(stream, first.schema, private=private) as writer,
    ):

        def teed() -> Iterator[pa.Table]:
            for table in itertools.chain([first], tables):
                writer.write_table(table)
                mark = {} if private else {"use": pa.repeat(NOT_PRIVATE_MARK, len(table))}
                yield pa.table(beside(dict(zip(table.column_names, table.columns)), mark))

        write_csv(text, teed())
