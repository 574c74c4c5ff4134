"""The published tables and any cross-tabulation, as CSV and Parquet."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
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
from das.public.publish.areas import AreaChoice, assign
from das.public.publish.assignment import Assignment
from das.public.publish.blocks import Blocks
from das.public.publish.counts import area_counts, area_margins, batches_of_areas, count_rows
from das.public.publish.margins import Margins
from das.public.publish.outlines import Outlines, outlines_of
from das.public.publish.questions import Question, ask, lacks_axes_of, published_question, table_question
from das.public.publish.table_maps import OFFICIAL, TableMap
from das.store.release import Release
from das.store.replicates import Replicates

MAX_ROWS = 250_000_000  # in one cross-tabulation
_CELLS_AT_A_TIME = 2_000_000
_SEVERAL_PLANS = "plans"  # the name of their folder


@dataclass(frozen=True)
class Wanted:
    """A table to write, and the release that it is made from."""

    release: Release
    name: str  # of its files
    question: Question
    published: PublishedTable | None = None  # if it is one of the Bureau's


@dataclass(frozen=True)
class TableAreas:
    """The areas for which one release's tables are written."""

    assignments: dict[str, Assignment]  # by the name of their folder
    outlines: Outlines | None  # if the tables are drawn too


def choose_tables(releases: list[Release], names: list[str]) -> list[Wanted]:
    """Find the tables with these names, each in the first release that can give it.

    With no `names`, gives the redistricting tables that the releases can, and each product's other tables.
    """
    offered: dict[str, Wanted] = {}
    for release, table in itertools.product(releases, published_tables().values()):
        if query := table.query(release.product.schema):
            question = published_question(release.product, table, query)
            offered.setdefault(table.name, Wanted(release, table.name, question, table))
    if names:
        return [offered.get(name.upper()) or _named(releases, name) for name in dict.fromkeys(names)]
    wanted = list(offered.values())
    for release in releases:
        covered = [set(each.question.axes) for each in offered.values() if each.release is release]
        for query in release.product.tables:
            if not any(set(query.axes) <= axes for axes in covered):
                wanted.append(_crossed(release, query))
    return wanted


def choose_sum(releases: list[Release], *, cells: str | None, minus: str | None, over: str | None) -> Wanted:
    """Find the first release that has the cells of a sum, a difference or a share."""

    def summed(release: Release) -> Wanted:
        question = ask(release.product, cells=cells, minus=minus, over=over)
        return Wanted(release, f"{release.product.name}.cells", question)

    return _from_first(releases, summed)


def _named(releases: list[Release], name: str) -> Wanted:
    """Find the cross-tabulation for a name that is no published table on offer."""
    is_own = any(axis.name == name for release in releases for axis in release.product.schema.axes)
    if (table := published_tables().get(name.upper())) and not is_own:
        raise lacks_axes_of(table)
    return _from_first(releases, lambda release: _crossed(release, release.product.schema.query(name)))


def _from_first(releases: list[Release], make: Callable[[Release], Wanted]) -> Wanted:
    refusals = []
    for release in releases:
        try:
            return make(release)
        except BadInput as error:
            refusals.append(f"{release.product.name}: {error}")
    raise BadInput(" ".join(refusals))


def _crossed(release: Release, query: Query) -> Wanted:
    name = "_by_".join(axis.strip() for axis in query.name.split("*"))
    return Wanted(release, f"{release.product.name}.{name}", table_question(release.product, query))


def table_areas(release: Release, choice: AreaChoice) -> TableAreas:
    """Assign a release's blocks to the chosen areas, or else to those of every geolevel."""
    blocks = Blocks(release)
    outlines = None if choice.shapes is None else outlines_of(blocks, choice.shapes)
    if choice == AreaChoice():
        levels = release.product.hierarchy.levels
        return TableAreas({level: assign(blocks, AreaChoice(geolevel=level)) for level in levels}, outlines)
    assignment = assign(blocks, choice)
    name = _SEVERAL_PLANS
    if len(assignment.plans) == 1:
        name = (*choice.columns, *assignment.plans)[0]  # as the user spelled it, if they did
    return TableAreas({"".join(letter if letter.isalnum() else "_" for letter in name): assignment}, outlines)


def table_files(areas: Iterable[TableAreas]) -> list[str]:
    """Give patterns for the files that `write_tables` makes. Each kind of area has a folder."""
    names = ["labels", *(f"{folder}/*" for each in areas for folder in each.assignments)]
    return [f"{name}.{ending}" for name in names for ending in ("csv", "parquet", "png")]


def write_tables(
    output: Folder, wanted: list[Wanted], areas: dict[str, TableAreas], replicates: dict[str, Replicates]
) -> list[str]:
    """Write the tables, and any maps. Returns the paths, without endings.

    `areas` has each release's, by its URI. So does `replicates`, if the tables are to have margins.
    """
    _check_tables(wanted, areas)
    written = []
    for _, group in itertools.groupby(wanted, _reading):
        tables = list(group)
        release = tables[0].release
        own = areas[release.folder.uri]
        assignments = list(own.assignments.values())
        counted = area_counts(release, assignments, tables[0].question)
        margins: Sequence[Sequence[Margins | None]] = [[None] * len(assignments)] * len(tables)
        if release.folder.uri in replicates:
            margins = area_margins(replicates[release.folder.uri], assignments, [table.question for table in tables])
        for table, of_table in zip(tables, margins):
            for (folder, assignment), counts, own_margins in zip(own.assignments.items(), counted, of_table):
                path = f"{folder}/{table.name}"
                _write(output, path, _rows(table, assignment, counts, own_margins), private=release.plan.private)
                written.append(path)
                # Of every geolevel, only those at or above the shapes' own can be drawn.
                if own.outlines and (len(own.assignments) == 1 or own.outlines.can_draw(assignment)):
                    output.put(f"{path}.png", _map(table, assignment, counts, own.outlines))
    _write_labels(output, wanted)
    return written


def _reading(table: Wanted) -> tuple[str, bytes]:
    """Give what tables have in common if one reading of a release serves them all."""
    return table.release.folder.uri, table.question.answer_of_cell.tobytes()


def _check_tables(wanted: list[Wanted], areas: dict[str, TableAreas]) -> None:
    """Refuse two tables with one file name, and one that is too long."""
    questions: dict[str, Question] = {}
    for table in wanted:
        question = table.question
        other = questions.setdefault(table.name.lower(), question)
        if other.axes != question.axes:
            raise BadInput(
                f"{other.name} and {question.name} would both be written as {table.name}. Ask for each apart."
            )
        rows = question.figures * max(map(len, areas[table.release.folder.uri].assignments.values()))
        if not table.published and rows > MAX_ROWS:
            raise BadInput(
                f"{question.name} would have {rows:,} rows, and the limit is {MAX_ROWS:,}. "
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


def _rows(wanted: Wanted, assignment: Assignment, counts: Histograms, margins: Margins | None) -> Iterator[pa.Table]:
    """Lay out a table in batches: a published one with a row for each area, any other for each area and cell."""
    with_plan = len(assignment.plans) > 1
    if wanted.published is None:
        yield from count_rows(wanted.question, assignment, counts, with_plan=with_plan, margins=margins)
        return
    names = wanted.published.cells
    for start, stop in batches_of_areas(len(assignment), wanted.question.answers, _CELLS_AT_A_TIME):
        figures = wanted.question.figures_of(counts[start:stop])
        columns = {"": figures}
        if margins:
            columns |= {f"_{end}": values for end, values in margins.ends(start, stop, figures).items()}
        cells = {name + ending: values[:, at] for at, name in enumerate(names) for ending, values in columns.items()}
        yield pa.table(assignment.labels(np.arange(start, stop), with_plan=with_plan) | cells)


def _map(wanted: Wanted, assignment: Assignment, counts: Histograms, outlines: Outlines) -> bytes:
    table_map = TableMap(wanted.release, wanted.question, assignment, outlines, shown=OFFICIAL)
    return table_map.draw_from(count_rows(wanted.question, table_map.drawn, counts, with_plan=False)).png()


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
