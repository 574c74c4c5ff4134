"""The commands that compare published figures with the truth."""

from typing import Any

from das.api.settings import areas_of, engine_of, listed, record_read, releases_of, seed_of, settings_of, share_of
from das.confidential.measure.counting import counted
from das.confidential.measure.truth import TrueCounts
from das.confidential.studies import block_by_block
from das.confidential.studies.evaluate import Evaluation, usual_columns
from das.confidential.studies.evaluate import evaluate as evaluate_subjects
from das.confidential.studies.output import study_output
from das.confidential.studies.subjects import BASELINE_FILES, Subject, open_subjects
from das.confidential.studies.swap import swap
from das.confidential.studies.views import views_of
from das.config import plan_of, required, setting
from das.errors import BadInput, suggest
from das.files.dialects import column_key
from das.files.digests import json_bytes
from das.files.parquet import parquet_table
from das.model.document import Node
from das.model.plan import FORMAT_VERSION
from das.public.publish.areas import assign
from das.store.release import geography_file

BASELINES = ("block_by_block", "swap")


def evaluate(*overrides: str) -> dict[str, Any]:
    """Write `report.html` and `metrics.json`. Returns the metrics."""
    from das.confidential.studies.report import findings, report_page  # Matplotlib is slow to import

    settings = settings_of("evaluate", overrides)
    source = required(settings, "input.path")
    subjects = open_subjects(releases_of(settings))
    engine = engine_of(settings)
    metrics: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "confidential": not setting(settings, "input.public").flag(),
    }
    metrics["products"], by_product = {}, dict[str, list[Subject]]()
    for subject in subjects:
        alike = by_product.setdefault(subject.plan.product.name, [])
        alike.append(subject)
        if (subject.plan.product.schema, subject.plan.product.hierarchy) != (
            alike[0].plan.product.schema,
            alike[0].plan.product.hierarchy,
        ):
            raise BadInput(
                f"{subject.name} and {alike[0].name} have different cells or geolevels. Evaluate them apart."
            )
    units = next((s for s in subjects if s.plan.product.table == "units" and views_of(s.plan.product).has("h1")), None)
    with study_output(required(settings, "output.path"), writes=["metrics.json", "report.html"]) as output:
        record_read(settings, "evaluate", source)
        for name, alike in by_product.items():
            with counted(engine, alike[0].plan, source, output) as truth:
                paired = units if truth.product.table == "persons" else None
                metrics["products"][name] = evaluate_subjects(engine, _evaluation(settings, truth, alike, paired))
        output.write("metrics.json", json_bytes(metrics))
        output.write("report.html", report_page(metrics))
    for found in () if metrics["confidential"] else metrics["products"].values():  # errors give away the truth
        print(*findings(found), sep="\n")
    print(f"The report is {'CONFIDENTIAL' if metrics['confidential'] else 'of public data'}:\n{output.uri}/report.html")
    return metrics


def _evaluation(settings: Node, truth: TrueCounts, subjects: list[Subject], units: Subject | None) -> Evaluation:
    columns, choice = usual_columns(truth), areas_of(settings)
    if choice.path:
        required(settings, "areas.column")
        return Evaluation(truth, subjects, {}, {column_key(choice.column or ""): assign(truth.public, choice)}, units)
    if named := [column_key(column.text()) for column in listed(settings, "areas.column")]:
        present = parquet_table(truth.public.read(geography_file(truth.public.pack_numbers()[0]))).column_names
        if missing := [name for name in named if name not in present]:
            raise BadInput(f"areas.column: the geography has no column {missing[0]}. {suggest(missing[0], present)}")
        columns = {
            name: truth.product.hierarchy.level(choice.within) if choice.within else columns.get(name) for name in named
        }
    return Evaluation(truth, subjects, columns, {}, units)


def baseline(*overrides: str) -> dict[str, Any]:
    """Write an older method's microdata, for comparison only. Returns its `baseline.json`."""
    settings = settings_of("baseline", overrides)
    method = Node(required(settings, "method"), "method").choice(*BASELINES)
    source = required(settings, "input.path")
    plan = plan_of(settings)
    engine = engine_of(settings)
    rate, seed = share_of(settings, "swap.rate"), seed_of(settings)
    if method == "block_by_block":
        block_by_block.check_size(plan.product)
    with study_output(required(settings, "output.path"), writes=BASELINE_FILES) as output:
        record_read(settings, "baseline", source)
        with counted(engine, plan, source, output) as truth:
            if method == "swap":
                found = swap(engine, truth, plan, source, output, rate, seed)
            else:
                found = block_by_block.block_by_block(engine, truth, plan, output, seed)
    print(f"Wrote {output.uri}/microdata: {found['description']}.\n{found['warning']}")
    return found
