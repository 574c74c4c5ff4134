"""The command that tests a release's protection."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from das.commands import defaults
from das.commands.arguments import LedgerChoice, check_some, engine_or_default, one_of, record_read
from das.commands.plans import BudgetChoice, table_budget
from das.confidential.studies.example import worked_example
from das.confidential.studies.output import study_output
from das.confidential.studies.privacy_loss import audit_noise, loss_sentence
from das.confidential.studies.running import attack_subjects
from das.confidential.studies.subjects import open_subjects
from das.confidential.studies.views import origin_axes
from das.engine.tasks import Engine
from das.errors import BadInput, DasError
from das.files.digests import json_bytes
from das.files.folder import Folder
from das.files.pages import render
from das.model.plan import FORMAT_VERSION
from das.model.product import Product
from das.model.schema import Query

_TESTS_WITHOUT_DATA = ("example", "privacy_loss")
TESTS = ("reconstruction", *_TESTS_WITHOUT_DATA)


@dataclass(frozen=True, kw_only=True)
class Reconstruction:
    """What to attack, and with what."""

    source: str  # the input folder
    releases: Sequence[str]  # or baselines
    known: Sequence[str] = ()  # the attributes in the outside file; by default sex and age
    secret: Sequence[str] = ()  # those that the attacker wants; by default race and Hispanic origin
    coverage: float = defaults.AUDIT_COVERAGE  # the share of persons in the outside file
    swap_rate: float = defaults.SWAP_RATE
    seed: int = defaults.SEED
    ledger: LedgerChoice | None = None


@dataclass(frozen=True)
class Audited:
    """What an audit found."""

    figures: dict[str, Any]  # by test; those of a reconstruction are confidential
    loss_sentence: str  # the verdict on the noise, if that was tested
    uri: str | None  # of the folder with `audit.json` and `report.html`


class FailedAudit(DasError):
    """The real noise leaked more than it claims."""

    def __init__(self, audited: Audited) -> None:
        super().__init__("The noise failed its audit. Repeat it; if it fails again, publish nothing and report a bug.")
        self.audited = audited


def choose_tests(tests: Sequence[str], *, has_data: bool) -> Sequence[str]:
    """Check the names of the tests. If there are none, give all that can be run."""
    if tests:
        return [one_of(TESTS, test, key="audit.tests") for test in tests]
    return TESTS if has_data else _TESTS_WITHOUT_DATA


def audit(
    *,
    tests: Sequence[str] = (),
    reconstruction: Reconstruction | None = None,
    output: str | None = None,
    budget: BudgetChoice | None = None,
    runs: int = defaults.AUDIT_RUNS,
    noise_scale: Fraction = defaults.AUDIT_NOISE_SCALE,
    test_seed: int | None = None,
    engine: Engine | None = None,
) -> Audited:
    """Run some of the `TESTS`. Raises `FailedAudit`, once the report is written, if the real noise leaks too much.

    `budget`, `runs`, `noise_scale` and `test_seed` are for the test of privacy loss.
    """
    tests = choose_tests(tests, has_data=reconstruction is not None)
    budget = budget or BudgetChoice()
    if budget.rho is None and budget.epsilon is None:
        budget = replace(budget, epsilon=defaults.AUDIT_EPSILON)
    spent = table_budget(budget, records_changed=1)
    is_confidential = "reconstruction" in tests
    if is_confidential and not (reconstruction and output):
        raise BadInput("A reconstruction needs an input, releases to attack, and an output. Give all three.")

    figures: dict[str, Any] = {"format_version": FORMAT_VERSION, "confidential": is_confidential}
    sentence = ""
    with _report_folder(output) as folder:
        if is_confidential and reconstruction and folder:
            figures["reconstruction"] = _reconstruct(engine_or_default(engine), reconstruction, folder)
        if "example" in tests:
            figures["example"] = worked_example()
        if "privacy_loss" in tests:
            figures["privacy_loss"] = audit_noise(spent, noise_scale, runs, test_seed)
            sentence = loss_sentence(figures["privacy_loss"])
        if folder:
            folder.write("audit.json", json_bytes(figures))
            folder.write("report.html", render("audit.html", audit=figures, loss_sentence=sentence))
    audited = Audited(figures, sentence, uri=folder.uri if folder else None)
    # Noise that was scaled down is meant to fail.
    if "privacy_loss" in tests and noise_scale >= 1 and figures["privacy_loss"]["exceeds_claim"]:
        raise FailedAudit(audited)
    return audited


def _report_folder(uri: str | None) -> AbstractContextManager[Folder | None]:
    if uri is None:
        return nullcontext()
    return study_output(uri, writes=["audit.json", "report.html"])


def _reconstruct(engine: Engine, attack: Reconstruction, output: Folder) -> dict[str, Any]:
    subjects = open_subjects(check_some(attack.releases))
    product = subjects[0].plan.product
    if any(subject.plan.product.schema != product.schema for subject in subjects):
        raise BadInput("release lists different products. Audit each by itself.")
    known, secret = _attributes(attack, product)
    record_read(attack.ledger, "audit", attack.source)
    return attack_subjects(
        engine,
        attack.source,
        output,
        subjects,
        known=known,
        secret=secret,
        coverage=attack.coverage,
        swap_rate=attack.swap_rate,
        seed=attack.seed,
    )


def _attributes(attack: Reconstruction, product: Product) -> tuple[Query, Query]:
    """Give what the outside file knows, and what the attacker wants."""
    schema = product.schema
    names = [axis.name for axis in schema.axes]
    known = [one_of(names, name, key="audit.known") for name in attack.known]
    secret = [one_of(names, name, key="audit.secret") for name in attack.secret]
    if not secret:
        secret = [axis.name for axis in origin_axes(product)]
    if not known:
        age = "age" if "age" in names else "votingage"
        known = [name for name in ("sex", age) if name in names and name not in secret]
    schema.query("*".join(known + secret))  # refuses an attribute that is on both sides
    return schema.query("*".join(known) or "total"), schema.query("*".join(secret))
