"""Named tables and any cross-tabulation, as CSV and Parquet."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from das.errors import BadInput
from das.files.folder import Folder
from das.model.arrays import Histograms
from das.model.schema import Query
from das.public.publish.areas import AreaChoice, assign
from das.public.publish.assignment import Assignment
from das.public.publish.averages import Denominator, average_rows, denominator_of
from das.public.publish.blocks import Blocks
from das.public.publish.catalog import Catalog, Listed
from das.public.publish.counts import (
    area_margins,
    batches_of_areas,
    count_rows,
    counts_of_each,
    first_alike,
    official_rows,
)
from das.public.publish.margins import Margins
from das.public.publish.outlines import Outlines, outlines_of
from das.public.publish.questions import Question, ask, named_question, table_question
from das.public.publish.table_maps import OFFICIAL, TableMap
from das.public.publish.written import table_writer
from das.store.linked import OF_HOUSEHOLD, LinkedPart, with_members
from das.store.release import Release
from das.store.replicates import Replicates

MAX_ROWS = 250_000_000  # in one cross-tabulation
_CELLS_AT_A_TIME = 2_000_000
_ANSWERS_IN_A_READING = 50_000_000  # in all the areas. Only those above zero take memory.
_SEVERAL_PLANS = "plans"  # the name of their folder


@dataclass(frozen=True)
class Wanted:
    """A table to write, and the release that it is made from."""

    release: Release
    name: str  # of its files
    question: Question
    listed: Listed | None = None  # if it is a named table
    per: Denominator | None = None  # if it is an average

    @property
    def releases(self) -> list[Release]:
        """The releases that it needs."""
        return [self.release, self.per.release] if self.per else [self.release]


@dataclass(frozen=True)
class TableAreas:
    """The areas for which one release's tables are written."""

    assignments: dict[str, Assignment]  # by the name of their folder
    outlines: Outlines | None  # if the tables are drawn too


def choose_tables(releases: list[Release], names: list[str], definitions: str | None = None) -> list[Wanted]:
    """Find the tables with these names, each in the first release that can give it.

    A name that ends in `*` stands for all the named tables that begin so. With no `names`, gives those in the file of
    `definitions`; or without one, the usual named tables, and each product's cross-tabulations that they do not cover.
    """
    catalog = Catalog([release.product for release in releases], definitions)
    if names:
        wanted = _by_names(releases, catalog, names)
    else:
        wanted = [_named(releases, listed) for listed in catalog.usual]
    wanted = [replace(each, per=denominator_of(each.question, each.release, releases, definitions)) for each in wanted]
    if names or definitions is not None:
        return wanted
    for release in releases:
        covered = [set(each.question.axes) for each in wanted if each.listed and each.release is release]
        for query in release.product.tables:
            if not any(set(query.axes) <= axes for axes in covered):
                wanted.append(_crossed(release, query))
    return wanted


def _by_names(releases: list[Release], catalog: Catalog, names: list[str]) -> list[Wanted]:
    wanted: dict[tuple[str, str], Wanted] = {}
    for name in names:
        if name.endswith("*"):
            found = catalog.beginning_with(name.removesuffix("*"))
        elif listed := catalog.find(name):
            found = [listed]
        else:
            wanted["crossed", name] = _crossed_in_first(releases, name)
            continue
        wanted |= {("named", listed.name): _named(releases, listed) for listed in found}
    return list(wanted.values())


def choose_sum(releases: list[Release], *, cells: str | None, minus: str | None, over: str | None) -> Wanted:
    """Find the first release that has the cells of a sum, a difference or a share."""

    def summed(release: Release) -> Wanted:
        question = ask(release.product, cells=cells, minus=minus, over=over)
        return Wanted(release, f"{release.product.name}.cells", question)

    return _from_first(with_members(releases, f"{cells} {minus or ''} {over or ''}"), summed)


def _named(releases: list[Release], listed: Listed) -> Wanted:
    release = next(release for release in releases if release.product is listed.product)
    return Wanted(release, listed.name, named_question(release.product, listed), listed)


def _crossed_in_first(releases: list[Release], name: str) -> Wanted:
    def crossed(release: Release) -> Wanted:
        return _crossed(release, release.product.schema.query(name))

    return _from_first(with_members(releases, name), crossed)


def _from_first(releases: list[Release], make: Callable[[Release], Wanted]) -> Wanted:
    refusals = []
    for release in releases:
        try:
            return make(release)
        except BadInput as error:
            refusals.append(f"{release.product.name}: {error}")
    if any(isinstance(release, LinkedPart) for release in releases):
        refusals.append(f"To count persons by an attribute of their household, put {OF_HOUSEHOLD} before its name.")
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

    `areas` has each release's, by its identity. So does `replicates`, if the tables are to have margins.
    """
    _check_tables(wanted, areas)
    for table in wanted:
        if table.per:
            _write_average(output, table, table.per, areas, replicates)
    for tables in _readings([table for table in wanted if not table.per], areas):
        uri = tables[0].release.identity
        _write_together(output, tables, areas[uri], replicates.get(uri))
    _write_labels(output, wanted)
    return [f"{folder}/{table.name}" for table in wanted for folder in areas[table.release.identity].assignments]


def _readings(wanted: list[Wanted], areas: dict[str, TableAreas]) -> Iterator[list[Wanted]]:
    """Cut each release's tables into runs that one reading of it serves, as long as their counts are sure to fit."""
    for uri, own_areas in areas.items():
        tables = [table for table in wanted if table.release.identity == uri]
        most_answers = _ANSWERS_IN_A_READING // max(1, sum(map(len, own_areas.assignments.values())))
        reading: list[Wanted] = []
        answers: dict[int, int] = {}  # of the reading's tables, with one entry for all that share theirs
        for table, alike in zip(tables, first_alike([table.question for table in tables])):
            if reading and alike not in answers and sum(answers.values()) + table.question.answers > most_answers:
                yield reading
                reading, answers = [], {}
            reading.append(table)
            answers[alike] = table.question.answers
        if reading:
            yield reading


def _write_average(
    output: Folder, table: Wanted, per: Denominator, areas: dict[str, TableAreas], replicates: dict[str, Replicates]
) -> None:
    """Write a named table of averages, with a row for each area."""
    assert table.listed is not None
    names, private = table.listed.table.cell_names, all(release.plan.private for release in table.releases)
    for folder, assignment in areas[table.release.identity].assignments.items():
        with_plan = len(assignment.plans) > 1
        top, bottom = (
            official_rows(
                side.release,
                side.question,
                areas[side.release.identity].assignments[folder],
                with_plan=with_plan,
                replicates=replicates.get(side.release.identity),
            )
            for side in (table, per)
        )
        rows = average_rows(table.question, top, per, bottom)
        endings = {"average": "", "lower": "_lower", "upper": "_upper"}
        cells = {
            name + ending: rows[column].take(np.arange(at, len(rows), len(names)))
            for at, name in enumerate(names)
            for column, ending in endings.items()
            if column in rows.column_names
        }
        labels = assignment.labels(np.arange(len(assignment)), with_plan=with_plan)
        _write(output, f"{folder}/{table.name}", [pa.table(labels | cells)], private=private)


def _write_together(output: Folder, tables: list[Wanted], areas: TableAreas, replicates: Replicates | None) -> None:
    """Write some tables from one reading of their release, and of each replicate."""
    release = tables[0].release
    assignments, questions = list(areas.assignments.values()), [table.question for table in tables]
    margins: Sequence[Sequence[Margins | None]] = [[None] * len(assignments)] * len(tables)
    if replicates is not None:
        margins = area_margins(replicates, assignments, questions)
    for table, counted, of_table in zip(tables, counts_of_each(release, assignments, questions), margins):
        for (folder, assignment), counts, own_margins in zip(areas.assignments.items(), counted, of_table):
            path = f"{folder}/{table.name}"
            _write(output, path, _rows(table, assignment, counts, own_margins), private=release.plan.private)
            # Of every geolevel, only those at or above the shapes' own can be drawn.
            if areas.outlines and (len(assignments) == 1 or areas.outlines.can_draw(assignment)):
                output.put(f"{path}.png", _map(table, assignment, counts, areas.outlines))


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
        rows = question.figures * max(map(len, areas[table.release.identity].assignments.values()))
        if not table.listed and rows > MAX_ROWS:
            raise BadInput(
                f"{question.name} would have {rows:,} rows, and the limit is {MAX_ROWS:,}. "
                "Give a higher geolevel, or a smaller query."
            )


def _write_labels(output: Folder, wanted: list[Wanted]) -> None:
    """Write what each cell of the named tables means, if any of those is wanted."""
    named = [table.listed for table in wanted if table.listed]
    labels = [
        {"table": listed.name, "title": listed.table.title, "cell": cell, "label": label}
        for listed in named
        for cell, label in zip(listed.table.cell_names, listed.table.labels)
    ]
    if labels:
        private = all(table.release.plan.private for table in wanted)
        _write(output, "labels", [pa.Table.from_pylist(labels)], private=private)


def _rows(wanted: Wanted, assignment: Assignment, counts: Histograms, margins: Margins | None) -> Iterator[pa.Table]:
    """Lay out a table in batches: a named one with a row for each area, any other for each area and cell."""
    with_plan = len(assignment.plans) > 1
    if wanted.listed is None:
        yield from count_rows(wanted.question, assignment, counts, with_plan=with_plan, margins=margins)
        return
    names = wanted.listed.table.cell_names
    width = max(wanted.question.answers, len(names) // 2)  # the answers, unless cells far outnumber them
    for start, stop in batches_of_areas(len(assignment), width, _CELLS_AT_A_TIME):
        figures = wanted.question.figures_of(counts[start:stop])
        columns = {"": figures}
        if margins:
            columns |= {f"_{end}": values for end, values in margins.ends(start, stop, figures).items()}
        cells = {
            name + ending: pa.array(values[:, at], from_pandas=True)
            for at, name in enumerate(names)
            for ending, values in columns.items()
        }
        yield pa.table(assignment.labels(np.arange(start, stop), with_plan=with_plan) | cells)


def _map(wanted: Wanted, assignment: Assignment, counts: Histograms, outlines: Outlines) -> bytes:
    table_map = TableMap(wanted.release, wanted.question, assignment, outlines, shown=OFFICIAL)
    return table_map.draw_from(count_rows(wanted.question, table_map.drawn, counts, with_plan=False)).png()


def _write(output: Folder, name: str, tables: Iterable[pa.Table], *, private: bool) -> None:
    with table_writer(output, name, private=private) as write:
        for rows in tables:
            write(rows)
