"""Parse, call and print: `das audit`."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from das.cli.arguments import budget_of, ledger_of
from das.cli.engines import engine_of
from das.cli.keys import AuditKeys
from das.cli.parsing import parse
from das.cli.values import refuse_missing
from das.commands import auditing
from das.errors import DasError


def audit(overrides: Sequence[str]) -> dict[str, Any]:
    """Carry out `das audit`, and give each test's figures."""
    keys = parse(AuditKeys, overrides)
    tests = auditing.choose_tests(keys.audit.tests, has_data=bool(keys.input.path or keys.release))
    reconstruction = engine = None
    if "reconstruction" in tests:
        reconstruction = _reconstruction(keys)
        engine = engine_of(keys)
    try:
        audited = auditing.audit(
            tests=tests,
            reconstruction=reconstruction,
            output=keys.output.path,
            budget=budget_of(keys.budget),
            runs=keys.audit.runs,
            noise_scale=Fraction(keys.audit.noise_scale),
            test_seed=keys.noise.test_seed,
            engine=engine,
        )
    except auditing.FailedAudit as failure:
        _print_findings(failure.audited)
        raise DasError(str(failure)) from None  # without the figures, which may be confidential
    _print_findings(audited)
    return audited.figures


def _reconstruction(keys: AuditKeys) -> auditing.Reconstruction:
    if keys.output.path is None:
        refuse_missing("output.path")
    if keys.input.path is None:
        refuse_missing("input.path")
    return auditing.Reconstruction(
        source=keys.input.path,
        releases=keys.release,
        known=keys.audit.known,
        secret=keys.audit.secret,
        coverage=keys.audit.coverage,
        swap_rate=keys.swap.rate,
        seed=keys.seed,
        ledger=ledger_of(keys),
    )


def _print_findings(audited: auditing.Audited) -> None:
    figures = audited.figures
    if "reconstruction" in figures:
        sources = ", ".join(figures["reconstruction"]["sources"])
        print(f"Attacked {sources}. The figures are confidential, so they are only in the report.")
    if "example" in figures:
        print(f"The counts, medians and means of seven made-up persons fit {figures['example']['solutions']} block:")
        for person in figures["example"]["rebuilt"]:
            print(f"  {_description(person)}")
    if audited.loss_sentence:
        print(audited.loss_sentence)
    if audited.uri:
        report = "CONFIDENTIAL report" if figures["confidential"] else "report"
        print(f"The {report} is {audited.uri}/report.html")


def _description(person: dict[str, Any]) -> str:
    traits = [name if has_it else f"not {name}" for name, has_it in person.items() if name != "age"]
    return ", ".join([f"age {person['age']}", *traits])
