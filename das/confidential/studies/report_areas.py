"""The kinds of area that a report covers: the geolevels, columns of the geography, and a user's own plans."""

from dataclasses import dataclass

from das.confidential.measure.truth import TrueCounts
from das.confidential.studies.evaluate import usual_columns
from das.errors import BadInput, suggest
from das.files.dialects import column_key
from das.progress import warn
from das.public.publish.areas import AreaChoice, assign
from das.public.publish.assignment import Assignment
from das.public.publish.blocks import Blocks
from das.public.publish.left_out import blocks_left_out

_MOST_PLANS = 50  # in a report, each of whose tables has a row for each


@dataclass(frozen=True, kw_only=True)
class StudyAreas:
    """The areas to report on, besides the geolevels, and the shapes to draw them with."""

    columns: tuple[str, ...] = ()  # of the geography or of `path`; by default its usual ones, or all of the file's
    path: str | None = None  # a file of plans
    id: str | None = None  # its column that says where each row is
    within: str | None = None  # the geolevel inside which the columns' codes are unique
    shapes: str | None = None  # of the blocks


def own_plans(blocks: Blocks, areas: StudyAreas) -> dict[str, Assignment]:
    """Read the user's own plans, each of which is a kind of area in the report."""
    if areas.path is None and areas.id is None:
        return {}
    choice = AreaChoice(path=areas.path, column=areas.columns, within=areas.within, id=areas.id, shapes=areas.shapes)
    assignment = assign(blocks, choice)
    if len(assignment.plans) > _MOST_PLANS:
        raise BadInput(f"A report takes up to {_MOST_PLANS} plans. Name those that you want in areas.column.")
    for sentence in blocks_left_out(blocks.release, assignment):
        warn(sentence)
    return {column_key(name): plan for name, plan in assignment.each_plan().items()}


def kinds_in_geography(blocks: Blocks, columns: dict[str, int | None]) -> dict[str, AreaChoice]:
    """Give the kinds of area that the geography defines: the geolevels, and these columns."""
    levels = blocks.hierarchy.levels
    choices = {level: AreaChoice(geolevel=level) for level in levels}
    for column, level in columns.items():
        choices[column] = AreaChoice(column=column, within=None if level is None else levels[level])
    return choices


def area_names(blocks: Blocks, choices: dict[str, AreaChoice]) -> dict[str, dict[str, str]]:
    """Give the names of areas by kind and then code, for the kinds that the geography has names for."""
    names = {}
    for kind in filter(blocks.name_column, choices):
        areas = assign(blocks, choices[kind])
        assert areas.names is not None
        names[kind] = dict(zip(areas.codes.to_pylist(), areas.names.to_pylist()))
    return names


def report_columns(truth: TrueCounts, areas: StudyAreas) -> dict[str, int | None]:
    """Give the geography's columns to report on, each with the level in which its codes are unique."""
    usual = usual_columns(truth)
    named = [column_key(column) for column in areas.columns]
    if not named:
        return usual
    present = truth.public.geography_columns()
    for name in named:
        if name not in present:
            raise BadInput(f"areas.column: the geography has no column {name}. {suggest(name, present)}")
    if areas.within:
        return dict.fromkeys(named, truth.product.hierarchy.level(areas.within))
    return {name: usual.get(name) for name in named}
