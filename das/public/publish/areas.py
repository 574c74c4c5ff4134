"""Which area each block is in: by a geolevel, by a column of the release's geography, or by a user's own plans."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.errors import BadInput
from das.files.dialects import column_key
from das.files.frames import Frame
from das.files.shapes import read_shapes
from das.files.sheets import Sheet, read_sheet, sheet_of
from das.model.arrays import distinct_rows, positions
from das.model.us.census import is_census
from das.progress import say, warn
from das.public.publish.area_files import check_same_census, named_columns, other_columns, plans_in
from das.public.publish.area_keys import clues_for, find_key
from das.public.publish.assignment import Assignment, Districting, assignment_of, districts
from das.public.publish.blocks import Blocks
from das.public.publish.outlines import outlines_of, polygon_of_blocks


@dataclass(frozen=True)
class AreaChoice:
    """How the user named some areas: by a geolevel, by a column of the geography, or by a table of plans."""

    geolevel: str | None = None
    path: str | None = None  # of the table
    column: str | tuple[str, ...] | None = None  # of the table, or else of the geography; unset, all of the table's
    within: str | None = None  # the geolevel inside which the column's codes are unique
    id: str | None = None  # the table's column that says where each row is
    frame: Frame = field(default=None, compare=False)  # the table itself, in place of `path`
    shapes: str | Frame = field(default=None, compare=False)  # the blocks', by which polygons become plans

    @property
    def has_table(self) -> bool:
        """Whether the areas are the user's own."""
        return self.path is not None or self.frame is not None

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that the user named."""
        return (self.column,) if isinstance(self.column, str) else self.column or ()


Vet = Callable[[str], None]  # refuses a column of the geography that may not be shown


def _is_published(column: str) -> None:
    """Let any column be used, since a release shows them all."""


def assign(blocks: Blocks, choice: AreaChoice, *, vet: Vet = _is_published) -> Assignment:
    """Find the areas of each of a release's blocks. A column of the geography is vetted before anything shows it."""
    is_by_column = choice.has_table or bool(choice.columns)
    if bool(choice.geolevel) == is_by_column or (choice.geolevel and choice.within):
        raise BadInput(
            f"Name the areas in one way: geolevel={blocks.hierarchy.levels[-2]}, or areas.column=NAME for a column of "
            "the release's geography, or areas.path=FILE for a block assignment file."
        )
    if choice.id and not choice.has_table:
        raise BadInput("areas.id names a column of a block assignment file. Add areas.path, or leave it out.")
    if choice.geolevel:
        return _by_geolevel(blocks, choice.geolevel)

    name_column = None
    if choice.has_table:
        plans = _from_table(blocks, choice, vet)
    else:
        columns = _geography_columns(blocks, choice.columns)
        for column in set(columns) & set(blocks.columns):
            vet(column)
        plans = [_from_geography(blocks, column) for column in columns]
        if len(columns) == 1:
            name_column = blocks.name_column(columns[0])
    if choice.within:
        plans = _within(blocks, plans, choice.within)
    else:
        _warn_of_shared_codes(blocks, plans)
    return _assignment(blocks, plans, name_column)


def _assignment(blocks: Blocks, plans: list[Districting], name_column: str | None) -> Assignment:
    """Put plans together, with the areas' names if the geography has a column of them."""
    assignment = assignment_of(blocks.geoids, plans)
    if name_column is None:
        return assignment
    return assignment.with_names(blocks.column(name_column))


def assign_one(blocks: Blocks, choice: AreaChoice, *, vet: Vet) -> Assignment:
    """Find the area of each block under one plan, for a command that cannot take several."""
    assignment = assign(blocks, choice, vet=vet)
    if len(assignment.plans) > 1:
        raise BadInput(f"This command takes one plan. Name it, as in areas.column={assignment.plans[0]}.")
    return assignment


def _by_geolevel(blocks: Blocks, name: str) -> Assignment:
    hierarchy = blocks.hierarchy
    level = hierarchy.level(name)
    geocodes = hierarchy.geocodes(blocks.geoids, level)
    codes = geocodes.unique().sort()
    return _assignment(blocks, [Districting(name, codes, positions(geocodes, codes))], blocks.name_column(name))


def _geography_columns(blocks: Blocks, named: tuple[str, ...]) -> list[str]:
    if len(named) == 1 and column_key(named[0]) not in blocks.columns:
        named = tuple(named[0].strip("[]").split(","))
    return list(dict.fromkeys(map(column_key, named)))


def _from_geography(blocks: Blocks, column: str) -> Districting:
    spellings = blocks.column(column).dictionary_encode()
    codes, areas = districts(spellings.dictionary)
    if not len(codes):
        raise BadInput(f"The column {column} is blank in every row. Name the column that holds the areas.")
    return Districting(column, codes, areas[spellings.indices.to_numpy()])


def _from_table(blocks: Blocks, choice: AreaChoice, vet: Vet) -> list[Districting]:
    """Read the plans in a table whose rows are blocks, larger areas of the release, or polygons."""
    if choice.path is None:
        sheet = sheet_of(choice.frame, name="the table of areas")
    else:
        named = [name for names in (*choice.columns, choice.id or "") for name in (names, *names.split(",")) if name]
        sheet = read_sheet(choice.path, clues_for(blocks, named))
    columns = named_columns(sheet, choice.columns)
    may_be_polygons = sheet.has_shapes and not choice.id
    key = find_key(sheet, blocks, named=choice.id, plans=columns, only_geoids=may_be_polygons)
    if may_be_polygons and key is None:
        return _from_polygons(blocks, choice, sheet, columns)
    if key is None:
        raise BadInput(
            f"{sheet.uri} has no column that says where each row is in this release. Give each row the GEOID of a "
            f"{blocks.hierarchy.levels[-1]} or of a larger area, or name a column as one of the geography's is named: "
            f"{', '.join([*blocks.hierarchy.columns, *blocks.columns])}. Check that it is for the same census."
        )
    if key.unit in blocks.columns:
        vet(key.unit)
    check_same_census(sheet, blocks, key)
    if key.level != blocks.hierarchy.lowest:
        say(f"Each row of {sheet.uri} is taken as one {key.unit}, by {', '.join(sheet.names[n] for n in key.columns)}.")
    plans = plans_in(
        sheet,
        columns or other_columns(sheet, blocks, key),
        units=positions(key.of_row, key.of_row),
        unit_of_block=key.rows_of_blocks,
        codes=key.of_row,
    )
    if choice.columns and not columns:  # a file with no header, whose plan takes the user's name for it
        return [replace(plans[0], name=choice.columns[0])]
    return plans


def _from_polygons(blocks: Blocks, choice: AreaChoice, sheet: Sheet, columns: list[int]) -> list[Districting]:
    if choice.shapes is None:
        raise BadInput(
            f"{sheet.uri} holds polygons. To place the {blocks.hierarchy.levels[-1]}s in them, give their shapes too, "
            "as shapes.path. If its rows are areas of the release, name their column of codes as areas.id."
        )
    polygons = read_shapes(choice.path or choice.frame)
    rows = np.arange(len(polygons))
    return plans_in(
        sheet,
        columns or other_columns(sheet, blocks, key=None),
        units=rows,
        unit_of_block=polygon_of_blocks(outlines_of(blocks, choice.shapes), polygons, name=sheet.uri),
        codes=pa.array(rows + 1),
    )


def _within(blocks: Blocks, plans: list[Districting], geolevel: str) -> list[Districting]:
    """Split each area by the geolevel's areas, and put their codes before its own."""
    geocodes = blocks.hierarchy.geocodes(blocks.geoids, blocks.hierarchy.level(geolevel))
    enclosing = positions(geocodes, geocodes.unique().sort())
    split = []
    for plan in plans:
        listed = np.flatnonzero(plan.areas >= 0)
        first, numbers = distinct_rows(np.column_stack([enclosing[listed], plan.areas[listed]]))
        areas = np.full(len(plan.areas), -1)
        areas[listed] = numbers
        own = plan.codes.take(plan.areas[listed[first]])
        split.append(Districting(plan.name, pc.binary_join_element_wise(geocodes.take(listed[first]), own, "-"), areas))
    return split


def _warn_of_shared_codes(blocks: Blocks, plans: list[Districting]) -> None:
    """Warn if a code recurs across the highest level that GEOIDs name, as a district's number does across states."""
    hierarchy = blocks.hierarchy
    level = next(level for level, cut in enumerate(hierarchy.cuts) if cut)
    if level >= hierarchy.lowest:
        return
    geocodes = hierarchy.geocodes(blocks.geoids, level)
    enclosing = positions(geocodes, geocodes.unique())
    for plan in plans:
        is_listed = plan.areas >= 0
        home = np.zeros(len(plan.codes), np.int64)
        home[plan.areas[is_listed]] = enclosing[is_listed]
        if (home[plan.areas[is_listed]] != enclosing[is_listed]).any():
            name = hierarchy.levels[level]
            tell = warn if is_census(hierarchy) else say  # elsewhere, a district may well cross regions
            tell(
                f"Some {plan.name} codes occur in more than one {name}. If those are different areas, keep them apart "
                f"with areas.within={name}, or within={name!r} in Python."
            )
            return
