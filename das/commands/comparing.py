"""The commands that compare published figures with the truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from das.commands import defaults
from das.commands.arguments import LedgerChoice, check_some, engine_or_default, one_of, record_read
from das.commands.plans import DEFAULT_PLAN, PlanChoice, plan_of
from das.confidential.studies import block_by_block
from das.confidential.studies.groups import evaluate_groups, group_findings
from das.confidential.studies.output import study_output
from das.confidential.studies.report_areas import StudyAreas
from das.confidential.studies.running import BASELINES, evaluate_product, write_baseline
from das.confidential.studies.subjects import BASELINE_FILES, Subject, open_subjects
from das.confidential.studies.views import views_of
from das.engine.tasks import Engine
from das.errors import BadInput
from das.files.digests import json_bytes
from das.files.pages import render
from das.model.plan import FORMAT_VERSION
from das.store.earlier import release_at
from das.store.release import open_release

USUAL_AREAS = StudyAreas()


@dataclass(frozen=True)
class Evaluated:
    """A folder with `report.html` and `metrics.json`."""

    uri: str
    metrics: dict[str, Any]  # confidential, unless the input is public
    findings: list[str]  # a few sentences; none for a confidential input, since errors give away the truth


@dataclass(frozen=True)
class Baseline:
    """A folder with an older method's microdata. It is as confidential as the input."""

    uri: str
    document: dict[str, Any]  # its `baseline.json`


def evaluate(
    source: str,
    releases: Sequence[str],
    output: str,
    *,
    is_public: bool = False,
    areas: StudyAreas = USUAL_AREAS,
    ledger: LedgerChoice | None = None,
    engine: Engine | None = None,
) -> Evaluated:
    """Report how far releases, or baselines, are from the input at `source`."""
    from das.confidential.studies.report import findings, report_page  # Matplotlib is slow to import

    releases, engine = check_some(releases), engine_or_default(engine)
    if of_groups := [uri for uri in releases if (release := release_at(uri)) and release.product.groups]:
        if len(of_groups) < len(releases) or areas != USUAL_AREAS:
            raise BadInput(
                f"{of_groups[0]} is a release of groups, which has a report of its own, on its own areas. Leave out "
                "the other kinds of release, and any areas or shapes."
            )
        return _evaluate_groups(engine, source, of_groups, output, is_public=is_public, ledger=ledger)
    subjects = open_subjects(releases)
    by_product = _by_product(subjects)
    units = next(filter(_has_occupancy, subjects), None)
    with study_output(output, writes=["metrics.json", "report.html"]) as folder:
        record_read(ledger, "evaluate", source)
        evaluated = {
            name: evaluate_product(engine, source, folder, alike, areas=areas, units=units)
            for name, alike in by_product.items()
        }
        products = {name: each.metrics for name, each in evaluated.items()}
        metrics = {"format_version": FORMAT_VERSION, "confidential": not is_public, "products": products}
        folder.write("metrics.json", json_bytes(metrics))
        folder.write("report.html", report_page(metrics, {name: each.error_map for name, each in evaluated.items()}))
    sentences = []
    if is_public:
        sentences = [sentence for product in products.values() for sentence in findings(product)]
    return Evaluated(folder.uri, metrics, sentences)


def _evaluate_groups(
    engine: Engine, source: str, uris: list[str], output: str, *, is_public: bool, ledger: LedgerChoice | None
) -> Evaluated:
    releases = [open_release(uri) for uri in uris]
    names = [release.folder.uri.rpartition("/")[2] for release in releases]
    if len(set(names)) < len(names):
        names = [release.folder.uri for release in releases]
    with study_output(output, writes=["metrics.json", "report.html"]) as folder:
        record_read(ledger, "evaluate", source)
        found = {name: evaluate_groups(engine, source, folder, release) for name, release in zip(names, releases)}
        metrics = {"format_version": FORMAT_VERSION, "confidential": not is_public, "releases": found}
        findings = {name: group_findings(name, own) for name, own in found.items()}
        folder.write("metrics.json", json_bytes(metrics))
        folder.write("report.html", render("groups.html", **metrics, findings=findings))
    sentences = [sentence for own in findings.values() for sentence in own]
    return Evaluated(folder.uri, metrics, findings=sentences if is_public else [])


def _by_product(subjects: list[Subject]) -> dict[str, list[Subject]]:
    """Group subjects by the product that they stand for, and refuse any of one name that cannot be compared."""
    groups: dict[str, list[Subject]] = {}
    for subject in subjects:
        product = subject.plan.product
        alike = groups.setdefault(product.namesake, [])
        alike.append(subject)
        first = alike[0].plan.product
        if product.schema != first.schema or product.hierarchy != first.hierarchy:
            raise BadInput(
                f"{subject.name} and {alike[0].name} have different cells or geolevels. Evaluate them apart."
            )
    return groups


def _has_occupancy(subject: Subject) -> bool:
    product = subject.plan.product
    return product.table == "units" and views_of(product).has("h1")


def baseline(
    source: str,
    output: str,
    *,
    method: str,
    plan: PlanChoice = DEFAULT_PLAN,
    swap_rate: float = defaults.SWAP_RATE,
    test_seed: int | None = None,
    ledger: LedgerChoice | None = None,
    engine: Engine | None = None,
) -> Baseline:
    """Write the microdata of an older method, `block_by_block` or `swap`, for comparison only."""
    one_of(BASELINES, method, key="method")
    made = plan_of(plan, has_test_seed=test_seed is not None, source=source, output=output)
    engine = engine_or_default(engine)
    if method == "block_by_block":
        block_by_block.check_size(made.product)
    with study_output(output, writes=BASELINE_FILES) as folder:
        record_read(ledger, "baseline", source)
        document = write_baseline(engine, made, source, folder, method=method, swap_rate=swap_rate, seed=test_seed)
    return Baseline(folder.uri, document)
