"""Each study from its input to its figures. The true counts exist only inside these functions."""

from dataclasses import dataclass
from typing import Any

from das.confidential.measure.counting import counted
from das.confidential.measure.truth import TrueCounts
from das.confidential.studies.block_by_block import block_by_block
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
from das.public.publish.areas import AreaChoice, assign
from das.store.release import geography_file

BASELINES = ("block_by_block", "swap")
_SWAPPED = "swapped"


@dataclass(frozen=True, kw_only=True)
class StudyAreas:
    """The areas to report on, besides the geolevels."""

    columns: tuple[str, ...] = ()  # of the geography, or one of `path`; by default the geography's usual ones
    path: str | None = None  # a block assignment file
    within: str | None = None  # the geolevel inside which the columns' codes are unique


def evaluate_product(
    engine: Engine, source: str, output: Folder, subjects: list[Subject], *, areas: StudyAreas, units: Subject | None
) -> dict[str, Any]:
    """Count the input, and score subjects of one product against it. Persons are also checked against `units`."""
    with counted(engine, subjects[0].plan, source, output) as truth:
        if truth.product.table != "persons":
            units = None
        if areas.path is None:
            return evaluate(engine, Evaluation(truth, subjects, columns=_area_columns(truth, areas), units=units))
        if len(areas.columns) != 1:
            raise BadInput("areas.column is required. Add areas.column=... to the command.")
        column = areas.columns[0]
        assignment = assign(truth.public, AreaChoice(path=areas.path, column=column, within=areas.within))
        return evaluate(engine, Evaluation(truth, subjects, assigned={column_key(column): assignment}, units=units))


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
