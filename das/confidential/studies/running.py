"""Each study from its input to its figures. The true counts exist only inside these functions."""

from dataclasses import dataclass
from typing import Any

from das.confidential.measure.counting import counted
from das.confidential.measure.truth import TrueCounts
from das.confidential.studies.block_by_block import block_by_block
from das.confidential.studies.error_maps import error_map
from das.confidential.studies.evaluate import Evaluation, evaluate, usual_columns
from das.confidential.studies.reconstruction import Attack, reconstruct
from das.confidential.studies.subjects import Subject, open_subject
from das.confidential.studies.swap import can_swap, swap
from das.engine.tasks import Engine
from das.errors import BadInput, suggest
from das.files.dialects import column_key
from das.files.folder import Folder
from das.files.parquet import parquet_table
from das.files.places import folder_at
from das.model.plan import Plan
from das.model.schema import Query
from das.progress import warn
from das.public.publish.areas import AreaChoice, assign
from das.public.publish.assignment import Assignment
from das.public.publish.blocks import Blocks
from das.public.publish.left_out import blocks_left_out
from das.public.publish.outlines import outlines_of
from das.store.release import geography_file

BASELINES = ("block_by_block", "swap")
_SWAPPED = "swapped"
_MOST_PLANS = 50  # in a report, each of whose tables has a row for each


@dataclass(frozen=True, kw_only=True)
class StudyAreas:
    """The areas to report on, besides the geolevels, and the shapes to draw them with."""

    columns: tuple[str, ...] = ()  # of the geography or of `path`; by default its usual ones, or all of the file's
    path: str | None = None  # a file of plans
    id: str | None = None  # its column that says where each row is
    within: str | None = None  # the geolevel inside which the columns' codes are unique
    shapes: str | None = None  # of the blocks


@dataclass(frozen=True)
class ProductEvaluation:
    """How far the subjects of one product are from the truth."""

    metrics: dict[str, Any]  # its entry of `metrics.json`
    error_map: bytes  # a PNG file; empty with no shapes, or with no error to show


def evaluate_product(
    engine: Engine, source: str, output: Folder, subjects: list[Subject], *, areas: StudyAreas, units: Subject | None
) -> ProductEvaluation:
    """Count the input, and score subjects of one product against it. Persons are also checked against `units`."""
    with counted(engine, subjects[0].plan, source, output) as truth:
        blocks = Blocks(truth.public)
        outlines = outlines_of(blocks, areas.shapes) if areas.shapes else None
        plans = _plans(truth, areas)
        columns = {} if plans else _area_columns(truth, areas)
        choices = _choices(truth, columns)
        job = Evaluation(
            truth,
            subjects,
            columns=columns,
            assigned=plans,
            names={kind: _names(truth, choice) for kind, choice in choices.items() if _has_names(blocks, choice)},
            units=units if truth.product.table == "persons" else None,
        )
        metrics = evaluate(engine, job)
        if outlines is None:
            return ProductEvaluation(metrics, error_map=b"")
        drawn = [*(columns if areas.columns else ()), *reversed(truth.product.hierarchy.levels)]
        kinds = plans | {kind: assign(truth.public, choices[kind]) for kind in drawn}
        return ProductEvaluation(metrics, error_map(engine, truth, subjects, kinds, outlines))


def _plans(truth: TrueCounts, areas: StudyAreas) -> dict[str, Assignment]:
    """Read the user's own plans, each of which is a kind of area in the report."""
    if areas.path is None and areas.id is None:
        return {}
    choice = AreaChoice(path=areas.path, column=areas.columns, within=areas.within, id=areas.id, shapes=areas.shapes)
    assignment = assign(truth.public, choice)
    if len(assignment.plans) > _MOST_PLANS:
        raise BadInput(f"A report takes up to {_MOST_PLANS} plans. Name those that you want in areas.column.")
    for sentence in blocks_left_out(truth.public, assignment):
        warn(sentence)
    return {column_key(name): plan for name, plan in assignment.each_plan().items()}


def _choices(truth: TrueCounts, columns: dict[str, int | None]) -> dict[str, AreaChoice]:
    """Give the kinds of area that the geography defines: the geolevels, and these columns."""
    levels = truth.product.hierarchy.levels
    choices = {level: AreaChoice(geolevel=level) for level in levels}
    for column, level in columns.items():
        choices[column] = AreaChoice(column=column, within=None if level is None else levels[level])
    return choices


def _has_names(blocks: Blocks, choice: AreaChoice) -> bool:
    if choice.geolevel is None:
        return blocks.name_column(*choice.columns) is not None
    last_column = blocks.hierarchy.last_column(blocks.hierarchy.level(choice.geolevel))
    return blocks.name_column(choice.geolevel, *last_column) is not None


def _names(truth: TrueCounts, choice: AreaChoice) -> dict[str, str]:
    areas = assign(truth.public, choice)
    return dict(zip(areas.codes.to_pylist(), areas.names.to_pylist())) if areas.names is not None else {}


def _area_columns(truth: TrueCounts, areas: StudyAreas) -> dict[str, int | None]:
    """Give the geography's columns to report on, each with the level in which its codes are unique."""
    usual = usual_columns(truth)
    named = [column_key(column) for column in areas.columns]
    if not named:
        return usual
    present = parquet_table(truth.public.read(geography_file(truth.public.pack_numbers()[0]))).column_names
    for name in named:
        if name not in present:
            raise BadInput(f"areas.column: the geography has no column {name}. {suggest(name, present)}")
    if areas.within:
        return dict.fromkeys(named, truth.product.hierarchy.level(areas.within))
    return {name: usual.get(name) for name in named}


def write_baseline(
    engine: Engine, plan: Plan, source: str, output: Folder, *, method: str, swap_rate: float, seed: int | None
) -> dict[str, Any]:
    """Count the input, and protect it by one of the `BASELINES`. Returns the output's `baseline.json`."""
    with counted(engine, plan, source, output) as truth:
        if method == "swap":
            return swap(engine, truth, plan, source, output, swap_rate, seed)
        return block_by_block(engine, truth, plan, output, seed)


def attack_subjects(
    engine: Engine,
    source: str,
    output: Folder,
    subjects: list[Subject],
    *,
    known: Query,
    secret: Query,
    coverage: float,
    swap_rate: float,
    seed: int,
) -> dict[str, Any]:
    """Count the input, and attack subjects of one product. A swap of it is attacked too, for comparison."""
    plan = subjects[0].plan
    with counted(engine, plan, source, output) as truth:
        if can_swap(plan.product) and not any(subject.method == "swap" for subject in subjects):
            scratch = f"{truth.subfolder.uri}/{_SWAPPED}"  # deleted with the counts
            swap(engine, truth, plan, source, folder_at(scratch, confidential=True), swap_rate, seed)
            subjects = [open_subject(scratch), *subjects]
        return reconstruct(engine, Attack(truth, subjects, known, secret, coverage, seed))
