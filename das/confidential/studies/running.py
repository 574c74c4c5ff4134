"""Each study from its input to its figures. The true counts exist only inside these functions."""

from dataclasses import dataclass
from typing import Any

from das.confidential.measure.counting import counted
from das.confidential.studies.block_by_block import block_by_block
from das.confidential.studies.error_maps import error_map
from das.confidential.studies.evaluate import Evaluation, evaluate
from das.confidential.studies.reconstruction import Attack, reconstruct
from das.confidential.studies.report_areas import StudyAreas, area_names, kinds_in_geography, own_plans, report_columns
from das.confidential.studies.subjects import Subject, open_subject
from das.confidential.studies.swap import can_swap, swap
from das.engine.tasks import Engine
from das.files.folder import Folder
from das.files.places import folder_at
from das.model.plan import Plan
from das.model.product import Product
from das.model.schema import Query
from das.public.publish.areas import assign
from das.public.publish.blocks import Blocks
from das.public.publish.outlines import outlines_of

BASELINES = ("block_by_block", "swap")
_SWAPPED = "swapped"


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
        plans = own_plans(blocks, areas)
        columns = {} if plans else report_columns(truth, areas)
        choices = kinds_in_geography(blocks, columns)
        job = Evaluation(
            truth,
            subjects,
            columns=columns,
            assigned=plans,
            names=area_names(blocks, choices),
            units=units if _are_for_its_persons(units, truth.product) else None,
        )
        metrics = evaluate(engine, job)
        if outlines is None:
            return ProductEvaluation(metrics, error_map=b"")
        drawn = [*(columns if areas.columns else ()), *reversed(truth.product.hierarchy.levels)]
        kinds = plans | {kind: assign(blocks, choices[kind]) for kind in drawn}
        return ProductEvaluation(metrics, error_map(engine, truth, subjects, kinds, outlines))


def _are_for_its_persons(units: Subject | None, product: Product) -> bool:
    """Say whether a release of units can show which of a product's blocks are impossible."""
    return units is not None and product.table == "persons" and units.plan.product.hierarchy == product.hierarchy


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
