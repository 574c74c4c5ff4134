"""A finished release, as an analyst asks it for tables, estimates and maps. Nothing here is confidential."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Literal

import pyarrow as pa

from das import progress
from das.commands import defaults, replicating
from das.commands.arguments import one_of
from das.engine.spark_tables import is_spark_table
from das.errors import BadInput
from das.files.dialects import column_key
from das.files.pages import render
from das.files.parquet import NOT_PRIVATE_MARK, parquet_table
from das.files.places import file_at
from das.model.accounting import product_headline
from das.model.document import Node
from das.model.groups.grouping import TOTAL
from das.model.product import refuse_groups
from das.public.publish.areas import AreaChoice, assign
from das.public.publish.assignment import Assignment
from das.public.publish.averages import Denominator, average_rows, denominator_of
from das.public.publish.blocks import Blocks
from das.public.publish.catalog import Catalog
from das.public.publish.counts import official_rows
from das.public.publish.groups import group_rows, groups_named, level_named, list_of_groups, reading_notes, tables_named
from das.public.publish.left_out import left_out
from das.public.publish.margins import caveats
from das.public.publish.outlines import outlines_of
from das.public.publish.provenance import origin, warnings
from das.public.publish.query import MAX_ROWS, check_rows, estimate_rows
from das.public.publish.questions import Question, ask
from das.public.publish.table_maps import TableMap
from das.public.release.certificate import account_text
from das.store import release as stored
from das.store.linked import OF_HOUSEHOLD, LinkedPart, open_parts, table_file, with_members
from das.store.replicates import open_replicates
from das.typed.calls import Notes, Path, Table, engine_named, folder_named, names_of, path_or_table, quietly

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_SHOWN = ("count", "estimate", "margin")
_MOST_TABLES_SHOWN = 12


def open_release(path: Path) -> "Release":
    """Open the finished release in a folder, on a disk or on S3."""
    with quietly():
        return Release(*open_parts(os.fspath(path)))


class Release:
    """A finished release. `das.protect` and `das.open_release` give one.

    `table`, `estimate` and `map` take the same arguments. These say what is wanted:

        query: "total", attributes and recodes joined by `*`, or one of the named `tables`, such as "P1" or "P12".
        definitions: the path of a YAML file with further named tables.
        per: for a table of averages, such as "PH1", the release that has its denominator. `map` does not take it.
        cells, minus, over: in place of a query, a sum of cells such as "votingage=2; cenrace=*Black*", a sum to take
            from it, and a sum to divide by. "all" is every cell.

    And these say for which areas:

        geolevel: a level such as "tract". With no areas at all, it is the highest.
        areas: plans, as a path or a table with a column of blocks, or of larger areas, and a column for each plan.
            Polygons are one plan, and so is a Series or a dict from blocks to districts.
            Or else the name of a column of the release's geography.
        column: the plans to take from `areas`, if not all.
        id: the column of `areas` that says where each row is, if that cannot be told.
        within: the geolevel inside which the areas' codes are unique, such as "state" for districts.
        shapes: the blocks' shapes, as a path or a GeoDataFrame. A map needs them, and so do polygons.

    A release of groups, such as one of `ddhc_a`, has no microdata. Its `table` takes only one of its `tables`, a
    `geolevel`, and `group`: one or more codes, names, or patterns such as "Navajo*", from among its `groups()`.
    """

    def __init__(self, files: stored.Release, households: stored.Release | None = None) -> None:
        self._files = files
        self._parts = [files, households] if households else [files]  # a linked release has two
        self._blocks = Blocks(files)  # read when first needed, and then kept for every later call

    @property
    def path(self) -> str:
        """The release's folder."""
        return self._files.folder.uri

    @property
    def is_private(self) -> bool:
        """Whether it has a guarantee. One that was made with a test seed has none."""
        return self._files.plan.private

    @property
    def geolevels(self) -> list[str]:
        """The levels of its areas, highest first."""
        if grouping := self._files.product.groups:
            return [level.name for level in grouping.levels]
        return list(self._files.product.hierarchy.levels)

    @property
    def attributes(self) -> dict[str, list[str]]:
        """The attributes and recodes that a query may use, with their labels."""
        found = {axis.name: list(axis.labels) for axis in self._files.product.schema.axes}
        for households in self._parts[1:]:
            found |= {OF_HOUSEHOLD + axis.name: list(axis.labels) for axis in households.product.schema.axes}
        return found

    @property
    def tables(self) -> dict[str, str]:
        """The named tables that it can give, with their titles."""
        if grouping := self._files.product.groups:
            return {
                table.name: " by ".join(axis.name for axis in table.query.axes) or "total" for table in grouping.tables
            }
        catalog = Catalog([part.product for part in self._parts])
        return {listed.name: listed.table.title for listed in catalog.offered}

    @property
    def households(self) -> "Release":
        """The households and other units of a linked release. The release itself counts the persons."""
        if len(self._parts) == 1:
            raise BadInput(f"{self.path} is not a linked release. Make one with `das link`.")
        return Release(self._parts[1])

    def table(
        self,
        query: str | None = None,
        *,
        definitions: Path | None = None,
        cells: str | None = None,
        minus: str | None = None,
        over: str | None = None,
        geolevel: str | None = None,
        areas: Table | None = None,
        column: str | Sequence[str] | None = None,
        id: str | None = None,
        within: str | None = None,
        shapes: Table | None = None,
        replicates: Path | None = None,
        per: "Path | Release | None" = None,
        per_replicates: Path | None = None,
        group: str | Sequence[str] | None = None,
    ) -> "DataFrame":
        """Give the official counts, with a row for each area and cell.

        The columns are `plan` if `areas` holds plans, `area`, the cell's labels, and `count`, `share`, `median` or
        `average`. With the folder that `replicate` made, `lower` and `upper` follow, as the ends of a 90% interval.
        An average then needs that of `per` too.

        A release of groups gives `area`, `group`, `group_name`, the labels, `count`, `std_error`, `lower` and `upper`.
        """
        with quietly() as notes:
            if self._files.product.groups:
                others = (definitions, cells, minus, over, areas, column, id, within, shapes, replicates, per)
                if any(other is not None for other in (*others, per_replicates)):
                    raise refuse_groups(self.path, cannot="take any argument here but query, geolevel and group")
                return self._frame([_group_rows(self._files, query, geolevel, group)], notes)
            if group is not None:
                raise BadInput("group= is for a release of groups, such as one of ddhc_a. Leave it out.")
            release, question = self._ask(query, definitions, cells=cells, minus=minus, over=over)
            denominator = self._denominator(release, question, per, definitions)
            choice = self._choice(geolevel=geolevel, areas=areas, column=column, id=id, within=within, shapes=shapes)
            assignment = self._assign(release, choice)
            with_plan = _has_plans(choice, assignment)
            rows = _counts(release, question, assignment, with_plan=with_plan, replicates=replicates)
            if denominator is None:
                return self._frame(rows, notes)
            other, below = denominator.release, denominator.question
            if (replicates is None) != (per_replicates is None):
                raise BadInput("The interval of an average needs both replicates= and per_replicates=.")
            theirs = assign(Blocks(other), choice)
            bottom = _counts(other, below, theirs, with_plan=with_plan, replicates=per_replicates)
            return self._frame([average_rows(question, rows, denominator, bottom)], notes, also_from=other)

    def replicate(
        self,
        output: Path,
        *,
        count: int = defaults.REPLICATES,
        given: "Path | Release | None" = None,
        given_replicates: Path | None = None,
        engine: str | None = None,
    ) -> str:
        """Rerun the release on simulated counts, as `das replicate` does, and give the folder for `table` to take.

        It reads nothing confidential, and spends nothing. If the release agrees with an earlier one, name that as
        `given`, with its replicates, so that the margins take in its noise too.
        """
        with quietly():
            done = replicating.replicate(
                self.path,
                folder_named(output, "output"),
                count=Node(str(count), "count").whole(defaults.LEAST_REPLICATES, defaults.MOST_REPLICATES),
                given_release=given.path if isinstance(given, Release) else path_or_table(given),
                given_replicates=path_or_table(given_replicates),
                engine=engine_named(engine),
            )
        return done.uri

    def estimate(
        self,
        query: str | None = None,
        *,
        definitions: Path | None = None,
        cells: str | None = None,
        minus: str | None = None,
        over: str | None = None,
        geolevel: str | None = None,
        areas: Table | None = None,
        column: str | Sequence[str] | None = None,
        id: str | None = None,
        within: str | None = None,
        shapes: Table | None = None,
        per: "Path | Release | None" = None,
    ) -> "DataFrame":
        """Give unbiased estimates for research, with the rows that `table` gives.

        In place of `count`, they have `estimate`, `std_error`, and the `lower` and `upper` ends of a 90% interval.
        """
        with quietly() as notes:
            self._check_measured()
            release, question = self._ask(query, definitions, cells=cells, minus=minus, over=over)
            denominator = self._denominator(release, question, per, definitions)
            choice = self._choice(geolevel=geolevel, areas=areas, column=column, id=id, within=within, shapes=shapes)
            assignment = self._assign(release, choice)
            with_plan = _has_plans(choice, assignment)
            rows = estimate_rows(release, question, assignment, with_plan=with_plan)
            if denominator is None:
                return self._frame(rows, notes)
            other, below = denominator.release, denominator.question
            bottom = estimate_rows(other, below, assign(Blocks(other), choice), with_plan=with_plan)
            return self._frame([average_rows(question, rows, denominator, bottom)], notes, also_from=other)

    def map(
        self,
        query: str | None = None,
        *,
        shapes: Table,
        show: Literal["count", "estimate", "margin"] | Sequence[str] = "count",
        definitions: Path | None = None,
        cells: str | None = None,
        minus: str | None = None,
        over: str | None = None,
        geolevel: str | None = None,
        areas: Table | None = None,
        column: str | Sequence[str] | None = None,
        id: str | None = None,
        within: str | None = None,
    ) -> "Figure":
        """Draw the official counts or shares; or the estimates, their margins of error, or both.

        It has a panel for each plan and cell, up to twelve. A notebook shows it, and `savefig` writes it to a file.
        """
        with quietly():
            shown = tuple(one_of(_SHOWN, what, key="show") for what in names_of(show))
            if not shown or ("count" in shown and len(shown) > 1):
                raise BadInput('show: give "count" alone, or one or both of "estimate" and "margin".')
            release, question = self._ask(query, definitions, cells=cells, minus=minus, over=over)
            if question.per:
                raise BadInput(f"{question.name} is an average, which das does not draw. Use `table` or `estimate`.")
            choice = self._choice(geolevel=geolevel, areas=areas, column=column, id=id, within=within, shapes=shapes)
            table_map = TableMap(
                release, question, self._assign(release, choice), outlines_of(self._blocks, choice.shapes), shown
            )
            if "count" in shown:
                return table_map.draw_from(_counts(release, question, table_map.drawn, with_plan=False))
            self._check_measured()
            return table_map.draw_from(estimate_rows(release, question, table_map.drawn, with_plan=False))

    def groups(self) -> "DataFrame":
        """Give a row for each group of a release of groups: its code, name, trait and tier, and `alone` and `rare`."""
        if self._files.product.groups is None:
            raise BadInput(f"{self.path} is not a release of groups, as one of ddhc_a is.")
        return list_of_groups(self._files.product.groups).to_pandas()

    def geography(self) -> "DataFrame":
        """Give a row for each block, with its GEOID and the geography's published columns. Plans can start from it."""
        hierarchy = self._files.product.hierarchy
        rows = pa.concat_tables(self._files.geography_tables()).sort_by("GEOID")
        if not hierarchy.widths:  # such a GEOID is only the codes joined, and users know them apart
            codes = hierarchy.split(rows["GEOID"].combine_chunks())
            rows = pa.table(codes | {name: rows[name] for name in rows.column_names[1:]})
        return rows.to_pandas()

    def microdata(self) -> "DataFrame":
        """Give the protected records, if they are few enough to hold in memory."""
        self._check_microdata(cannot="give records")
        tables, rows = [], 0
        for pack in self._files.pack_numbers():
            name = stored.microdata_file(pack)
            if isinstance(self._files, LinkedPart):
                name = table_file(self._files.table, pack)
            tables.append(parquet_table(self._files.read(name)))
            rows += len(tables[-1])
            if rows > MAX_ROWS:
                folder = name.partition("/")[0]
                raise BadInput(f"There are over {MAX_ROWS:,} records. Read {self.path}/{folder} with Spark.")
        return self._frame(tables, Notes())

    def __repr__(self) -> str:
        return "\n".join([*warnings([self._files]), *(f"{label:<14}{text}" for label, text in self._facts().items())])

    def _repr_html_(self) -> str:
        facts, alarms = self._facts(), warnings([self._files])
        return render("release.html", facts=facts, warnings=alarms, attributes=self.attributes).decode()

    def _facts(self) -> dict[str, str]:
        release, product = self._files, self._files.product
        tables = list(self.tables)
        if len(tables) > _MOST_TABLES_SHOWN:
            tables[_MOST_TABLES_SHOWN:] = [f"{len(tables) - _MOST_TABLES_SHOWN} more in .tables"]
        if isinstance(release, LinkedPart):
            cost = {"Spent": f"nothing. {origin(release)[0]}"}
        else:
            account = stored.read_document(release.folder, stored.MANIFEST)["ledger"]
            cost = {"Spent": product_headline(product), "Ledger": account_text(release.plan, account)}
        if product.groups:
            asking = {"Groups": f"{len(product.groups):,}, in .groups()", "Queries": ", ".join(tables)}
        else:
            asking = {
                "Other areas": ", ".join(self._blocks.columns) or "none",
                "Queries": f"{', '.join(['total', *tables])}, or any of {', '.join(self.attributes)} joined by *",
            }
        return {
            "Release": self.path,
            "Product": f"{product.title} ({product.name})",
            **cost,
            "Exact": "; ".join(invariant.split(" (")[0] for invariant in product.invariants()),
            "Geolevels": ", ".join(self.geolevels),
            **asking,
        }

    def _ask(
        self, query: str | None, definitions: Path | None, *, cells: str | None, minus: str | None, over: str | None
    ) -> tuple[stored.Release, Question]:
        """Parse a question, and find the part of the release that answers it."""
        self._check_microdata(cannot="be estimated from or drawn")
        if not isinstance(definitions, str | os.PathLike | None):
            raise BadInput(f"definitions= takes the path of a YAML file, and not a {type(definitions).__name__}.")
        path = path_or_table(definitions)
        words = " ".join(str(text) for text in (query, cells, minus, over) if text)
        first, *others = with_members(self._parts, words) if len(self._parts) > 1 else self._parts
        asked = partial(ask, query=query, cells=cells, minus=minus, over=over, definitions=path)
        try:
            return first, asked(first.product)
        except BadInput:
            for part in others:
                with suppress(BadInput):
                    return part, asked(part.product)
            raise

    def _denominator(
        self, part: stored.Release, question: Question, per: "Path | Release | None", definitions: Path | None
    ) -> Denominator | None:
        """Find what a question is an average per, if it is one."""
        if per is not None and question.per is None:
            raise BadInput(f"{question.name} is no average. Leave out per=.")
        others = [] if per is None else open_parts(per.path if isinstance(per, Release) else os.fspath(per))
        return denominator_of(question, part, [*self._parts, *others], path_or_table(definitions))

    def _check_microdata(self, *, cannot: str) -> None:
        if self._files.product.groups:
            raise refuse_groups(self.path, cannot=cannot)

    def _check_measured(self) -> None:
        """Refuse a linked release, which has no measurements to estimate from."""
        if isinstance(self._files, LinkedPart):
            stored.open_sealed(self.path)

    def _choice(
        self,
        *,
        geolevel: str | None,
        areas: Table | None,
        column: str | Sequence[str] | None,
        id: str | None,
        within: str | None,
        shapes: Table | None,
    ) -> AreaChoice:
        if isinstance(areas, str) and column is None and self._is_a_column(areas):
            areas, column = None, areas
        if isinstance(areas, str) and geolevel is None and areas in self.geolevels:
            areas, geolevel = None, areas
        if geolevel is None and areas is None and column is None:
            geolevel = self.geolevels[0]
        areas = _as_table(path_or_table(areas))
        return AreaChoice(
            geolevel=geolevel,
            path=areas if isinstance(areas, str) else None,
            frame=None if isinstance(areas, str) else areas,
            column=None if column is None else names_of(column),
            id=None if id is None else str(id),
            within=within,
            shapes=path_or_table(shapes),
        )

    def _is_a_column(self, name: str) -> bool:
        """Say whether `areas` names a column of the geography, and not a file."""
        columns = [*map(column_key, self._blocks.hierarchy.columns), *self._blocks.columns]
        if name in self.geolevels or column_key(name) not in columns:
            return False
        folder, file = file_at(name)
        return not folder.exists(file)

    def _assign(self, part: stored.Release, choice: AreaChoice) -> Assignment:
        assignment = assign(self._blocks, choice)
        if sentences := left_out(part, assignment):
            progress.warn(" ".join(sentences))
        return assignment

    def _frame(self, tables: Iterable[pa.Table], notes: Notes, also_from: stored.Release | None = None) -> "DataFrame":
        """Join batches into a DataFrame whose labels are plain text, and whose `attrs` keep the notes and the mark."""
        rows = pa.concat_tables(tables)
        plain = [field.with_type(pa.string()) if pa.types.is_dictionary(field.type) else field for field in rows.schema]
        frame = rows.cast(pa.schema(plain)).to_pandas()
        frame.attrs["notes"] = list(notes.all)
        if not self.is_private or (also_from and not also_from.plan.private):
            frame.attrs["use"] = NOT_PRIVATE_MARK
        return frame


def _counts(
    release: stored.Release,
    question: Question,
    assignment: Assignment,
    *,
    with_plan: bool,
    replicates: Path | None = None,
) -> Iterable[pa.Table]:
    """Give the rows of the official counts, with margins if there is a folder of replicates."""
    check_rows(question, assignment)
    reruns = None
    if replicates is not None:
        reruns = open_replicates(folder_named(replicates, "replicates"), [release])
        for sentence in caveats(reruns, [question]):
            progress.warn(sentence)
    return official_rows(release, question, assignment, with_plan=with_plan, replicates=reruns)


def _group_rows(
    release: stored.Release, query: str | None, geolevel: str | None, group: str | Sequence[str] | None
) -> pa.Table:
    """Give one table of a release of groups. By default it is the totals of all of them, at the highest level."""
    grouping = release.product.grouping
    table, *others = tables_named(release.product, query or TOTAL)
    if others:
        raise BadInput(f"{query} means {table.name}, {others[0].name} and perhaps more. Ask for one table at a time.")
    level = level_named(grouping, geolevel or grouping.levels[0].name)
    wanted = groups_named(grouping, () if group is None else names_of(group))
    for note in reading_notes(grouping, [level], wanted):
        progress.say(note)
    return group_rows(release, table, level, wanted)


def _as_table(areas: Table | None) -> Table | None:
    """Make a DataFrame of plans that are a Spark table, a Series, or a mapping from each block to its district."""
    import pandas

    if is_spark_table(areas):  # plans are public, and every one is needed on the driver
        return areas.toPandas()  # type: ignore[union-attr]
    if isinstance(areas, Mapping):
        areas = pandas.Series(dict(areas))
    if isinstance(areas, pandas.Series) and areas.dtype.name != "geometry":
        return areas.rename_axis(areas.index.name or "id").to_frame("plan" if areas.name is None else areas.name)
    return areas


def _has_plans(choice: AreaChoice, assignment: Assignment) -> bool:
    """Say whether a result names its plans. For a table it always does, so that one plan reads as many do."""
    return choice.has_table or len(assignment.plans) > 1
