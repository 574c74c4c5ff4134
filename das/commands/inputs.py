"""The commands that write an input folder, or take in measurements."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

from das.commands import defaults
from das.commands.arguments import LedgerChoice, engine_or_default, one_of, record_read
from das.commands.plans import BudgetChoice, PlanChoice, plan_of
from das.confidential.ingest.formats import FORMATS, import_records
from das.engine.tasks import Engine
from das.errors import BadInput
from das.files.outputs import new_output
from das.files.places import folder_at, is_within, normal_uri
from das.model.document import Node
from das.model.plan import IMPORTED, Plan
from das.model.product import Product
from das.model.product_yaml import parse_product
from das.model.spine import SpineRule
from das.public.publish.formats import nmf_import
from das.public.publish.formats.nmf_layout import STATE_TOTALS
from das.public.publish.formats.nmf_source import BureauRun, largest_spend, open_run, state_totals
from das.store.group_lists import Lists, read_lists, with_lists
from das.store.products import product_document
from das.store.release import SEAL, check_not_in_a_release, read_document
from das.synth import write_nation
from das.synth.any_geography import make_up_geography, read_geography
from das.synth.any_product import is_of_the_census, write_input
from das.synth.groups import made_up_lists

MEASUREMENTS = "bureau_nmf"
_LARGEST_SCALE = 2
_SAME_RHO = 1e-5  # the relative difference within which the files spend the preset's own rho
_SIMPLE_RHO = 1e-6  # and that within which a simple fraction stands for what they spend


@dataclass(frozen=True)
class Imported:
    """An input folder, or sealed measurements, made from the field's files."""

    uri: str
    notes: list[str]  # on what had to be filled in
    plan: Plan | None = None  # of measurements
    seal: dict[str, Any] = field(default_factory=dict)


def synth(
    output: str,
    *,
    product: str = defaults.PRODUCT,
    geography: str | None = None,
    records: int | None = None,
    scale: Fraction | None = None,
    seed: int = defaults.SEED,
    states: int | None = None,
    groups: str | None = None,
    engine: Engine | None = None,
) -> dict[str, int]:
    """Write a made-up input folder for a product, and give how many records, units and areas it has.

    With no geography, the census's products get a nation, whose `scale` is 1 for the size of the United States.
    Their records have codes of the lists in the folder `groups`, or else of made-up lists, which are written too.
    """
    made, lists = _product_and_lists(product, groups)
    if geography is None and is_of_the_census(made):
        if records is not None:
            raise BadInput("records: a made-up nation's size is given by scale. Use that, or give geography.path.")
        if "us" not in made.hierarchy.levels:  # the product is for one state
            states = states or 1
        return _synth_nation(engine_or_default(engine), output, scale or defaults.SYNTH_SCALE, seed, states, lists)
    for key, value in (("scale", scale), ("states", states)):
        if value is not None:
            raise BadInput(f"{key} is for a made-up United States. Give the size of this input as records=NUMBER.")
    if geography is None:
        records = records or defaults.SYNTH_RECORDS
        blocks = make_up_geography(made.hierarchy.of_input, records // defaults.SYNTH_RECORDS_IN_BLOCK, seed)
    else:
        blocks = read_geography(made.hierarchy.of_input, geography)
        records = records or defaults.SYNTH_RECORDS_IN_BLOCK * len(blocks)
    return write_input(engine_or_default(engine), output, made, blocks, records=records, seed=seed, lists=lists)


def _product_and_lists(name: str, groups: str | None) -> tuple[Product, Lists | None]:
    """Read the product to make an input for, and any lists for the census's codes. A preset needs none named."""
    document = product_document(name)
    section = Node(document, source=name).get("groups")
    if section and not (groups or section.get("path") or section.get("list")):
        return parse_product(with_lists(document, made_up_lists()), name), None
    plan = plan_of(PlanChoice(product=name, groups=groups if section else None), takes_groups=True)
    path = groups or section.get("path").value
    if groups and not section and not is_of_the_census(plan.product):
        raise BadInput(f"groups.path: {plan.product.name} has no groups. Leave it out.")
    return plan.product, read_lists(path) if path else None


def _synth_nation(
    engine: Engine, output: str, scale: Fraction, seed: int, states: int | None, lists: Lists | None
) -> dict[str, int]:
    if scale > _LARGEST_SCALE:
        raise BadInput(
            f"scale: {scale} is over the limit of {_LARGEST_SCALE}, twice the United States. Give a smaller one."
        )
    return write_nation(engine, output, float(scale), seed, states, lists)


def import_(
    source: str,
    output: str,
    *,
    layout: str,
    units: str | None = None,
    geography: str | None = None,
    infer_units: bool | None = None,
    states: Sequence[str] = (),
    totals: str | None = None,
    ledger: LedgerChoice | None = None,
    engine: Engine | None = None,
) -> Imported:
    """Turn the field's files into an input folder, or the Bureau's measurements into sealed ones.

    `units`, `geography` and `infer_units` are for files of records. `states` and `totals` are for measurements.
    """
    one_of((*FORMATS, MEASUREMENTS), layout, key="source.format")
    if units:
        _check_applies("source.units", layout, only_to=("ppmf", "mdf", "cef"))
    if geography:
        _check_applies("source.geography", layout, only_to=("ppmf", "mdf", "cef"))
    if infer_units is not None:
        _check_applies("source.infer_units", layout, only_to=("ppmf", "mdf"))
    if states:
        _check_applies("source.states", layout, only_to=(MEASUREMENTS,))
    if totals:
        _check_applies("source.totals", layout, only_to=(MEASUREMENTS,))
    if is_within(normal_uri(output), normal_uri(source)):
        raise BadInput("output.path is inside source.path. Give a folder beside it.")
    check_not_in_a_release(output)
    if layout == MEASUREMENTS:
        return _import_measurements(engine_or_default(engine), open_run(source), output, states, totals)

    named = {"source.path": source, "source.units": units, "source.geography": geography}
    paths = {key: path for key, path in named.items() if path}
    folder = folder_at(output, confidential=True)
    record_read(ledger, "import", source)
    return Imported(folder.uri, import_records(engine_or_default(engine), layout, paths, bool(infer_units), folder))


def _check_applies(key: str, layout: str, *, only_to: tuple[str, ...]) -> None:
    if layout not in only_to:
        raise BadInput(f"{key} applies only to source.format={' or '.join(only_to)}. Leave it out.")


def _import_measurements(
    engine: Engine, run: BureauRun, output: str, wanted_states: Sequence[str], totals_file: str | None
) -> Imported:
    states = sorted({state.zfill(2) for state in wanted_states}) or run.states
    if absent := set(states) - set(run.states):
        raise BadInput(f"source.states: the files have no state {min(absent)}. Choose from {', '.join(run.states)}.")
    folder = folder_at(output)
    plan = _imported_plan(run, states)
    totals = {}
    if plan.product.table == "persons":
        totals_file = totals_file or run.note(STATE_TOTALS)
        if not totals_file:
            raise BadInput(
                "The Bureau's files lack state totals. Give source.totals, a CSV with columns STATE and POP."
            )
        totals = state_totals(totals_file, states)
    with new_output(folder, writes=["public", "nmf"]):
        nmf_import.import_nmf(engine, nmf_import.Import(run, plan, totals, folder), states)
    notes = []
    if not totals:
        notes.append("The files do not count group-quarters facilities, so the microdata will have none.")
    return Imported(folder.uri, notes, plan, read_document(folder, SEAL))


def _imported_plan(run: BureauRun, states: list[str]) -> Plan:
    """Make the preset's plan, at the rho that the files' variances spend."""
    plan = plan_of(PlanChoice(product=run.product))
    spent = largest_spend(run, states)
    if spent and abs(spent / plan.product.budget.rho - 1) > _SAME_RHO:
        rho = Fraction(spent).limit_denominator(1000)
        if abs(rho / spent - 1) >= _SIMPLE_RHO:
            rho = Fraction(f"{spent:.8g}")
        plan = plan_of(PlanChoice(product=run.product, budget=BudgetChoice(rho=rho)))
    not_private: tuple[str, ...] = ()
    if not run.is_private(states):
        not_private = ("it was imported from a release that is not private",)
    return replace(plan, spine=SpineRule(IMPORTED), not_private=not_private)
