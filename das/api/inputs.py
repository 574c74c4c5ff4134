"""The commands that write an input folder, or take in measurements."""

from dataclasses import replace
from fractions import Fraction

from das.api.settings import engine_of, listed, record_read, settings_of
from das.confidential.ingest.formats import FORMATS, import_records
from das.config import load_settings, optional, plan_of, required, setting
from das.errors import BadInput
from das.files.outputs import new_output
from das.files.places import folder_at, is_within, normal_uri
from das.model.document import Node
from das.model.plan import IMPORTED, Plan
from das.model.spine import SpineRule
from das.public.publish.formats import nmf_import
from das.public.publish.formats.nmf_layout import STATE_TOTALS
from das.public.publish.formats.nmf_source import BureauRun, largest_spend, open_run, state_totals
from das.public.release.summary import summary
from das.store.release import SEAL, check_not_in_a_release, read_document
from das.synth import write_nation

_APPLIES_TO = {
    "source.units": ("ppmf", "mdf", "cef"),
    "source.geography": ("ppmf", "mdf", "cef"),
    "source.infer_units": ("ppmf", "mdf"),
    "source.states": ("bureau_nmf",),
    "source.totals": ("bureau_nmf",),
}


def synth(*overrides: str) -> dict[str, int]:
    """Write a made-up input folder. Returns how many persons, units and areas it has."""
    settings = settings_of("synth", overrides)
    uri, scale = required(settings, "output.path"), settings["scale"].positive()
    if scale > 2:
        settings["scale"].fail(f"{scale} is over the limit of 2, twice the United States. Give a smaller one.")
    states = settings["states"].whole(1, 51) if settings.get("states") else None
    sizes = write_nation(engine_of(settings), uri, float(scale), settings["seed"].whole(), states)
    print(f"Wrote a made-up input to {uri}: " + ", ".join(f"{count:,} {name}" for name, count in sizes.items()) + ".")
    return sizes


def import_(*overrides: str) -> list[str]:
    """Turn the field's files into an input folder, or into sealed measurements. Returns what had to be filled in."""
    settings = settings_of("import", overrides)
    form = Node(required(settings, "source.format"), "source.format").choice(*FORMATS, "bureau_nmf")
    source, uri = required(settings, "source.path"), required(settings, "output.path")
    for key, forms in _APPLIES_TO.items():
        if setting(settings, key) and form not in forms:
            raise BadInput(f"{key} applies only to source.format={' or '.join(forms)}. Leave it out.")
    if is_within(normal_uri(uri), normal_uri(source)):
        raise BadInput("output.path is inside source.path. Give a folder beside it.")
    check_not_in_a_release(uri)
    if form == "bureau_nmf":
        return _import_measurements(settings, open_run(source), uri)
    keys = "source.path", "source.units", "source.geography"
    paths = {key: path for key in keys if (path := optional(settings, key))}
    output = folder_at(uri, confidential=True)
    record_read(settings, "import", source)
    notes = import_records(engine_of(settings), form, paths, setting(settings, "source.infer_units").flag(), output)
    print(f"Wrote persons, units and geography to {output.uri}.", *notes, sep="\n")
    return notes


def _import_measurements(settings: Node, run: BureauRun, uri: str) -> list[str]:
    states = sorted({state.text().zfill(2) for state in listed(settings, "source.states")}) or run.states
    if absent := set(states) - set(run.states):
        raise BadInput(f"source.states: the files have no state {min(absent)}. Choose from {', '.join(run.states)}.")
    output, plan, totals = folder_at(uri), _imported_plan(run, states), {}
    if plan.product.table == "persons":
        if not (path := optional(settings, "source.totals") or run.note(STATE_TOTALS)):
            raise BadInput(
                "The Bureau's files lack state totals. Give source.totals, a CSV with columns STATE and POP."
            )
        totals = state_totals(path, states)
    with new_output(output, writes=["public", "nmf"]):
        nmf_import.import_nmf(engine_of(settings), nmf_import.Import(run, plan, totals, output), states)
    notes = [] if totals else ["The files do not count group-quarters facilities, so the microdata will have none."]
    print(summary(output.uri, plan, read_document(output, SEAL)), *notes, sep="\n")
    return notes


def _imported_plan(run: BureauRun, states: list[str]) -> Plan:
    """The preset's, at the rho that the variances spend."""

    def preset(*more: str) -> Plan:
        return plan_of(load_settings("import", ("product", "budget.rho"), (f"product={run.product}", *more)))

    plan, spent = preset(), largest_spend(run, states)
    if spent and abs(spent / plan.product.budget.rho - 1) > 1e-5:
        near = Fraction(spent).limit_denominator(1000)
        plan = preset(f"budget.rho={near if abs(near / spent - 1) < 1e-6 else f'{spent:.8g}'}")
    not_private = () if run.is_private(states) else ("it was imported from a release that is not private",)
    return replace(plan, spine=SpineRule(IMPORTED), not_private=not_private)
