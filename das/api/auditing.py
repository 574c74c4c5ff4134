"""The command that tests a release's protection."""

from contextlib import ExitStack
from typing import Any

from das.api import settings as keys
from das.confidential.measure.counting import counted
from das.confidential.studies.output import study_output
from das.confidential.studies.reconstruction import Attack, reconstruct
from das.confidential.studies.subjects import open_subject, open_subjects
from das.confidential.studies.swap import can_swap, swap
from das.confidential.studies.views import origin_axes
from das.config import optional, required, setting
from das.errors import BadInput, DasError
from das.files.digests import json_bytes
from das.files.folder import Folder
from das.files.pages import render
from das.files.places import folder_at
from das.model.document import Node
from das.model.figures import digits_up
from das.model.plan import FORMAT_VERSION
from das.model.product import Product
from das.model.schema import Query

_TESTS = ("reconstruction", "example", "privacy_loss")
_SWAPPED = "swapped"


def audit(*overrides: str) -> dict[str, Any]:
    """Returns each test's figures. Raises if the real noise is found to leak more than it claims."""
    from das.confidential.studies.example import worked_example  # both are slow to import
    from das.confidential.studies.privacy_loss import audit_noise

    settings = keys.settings_of("audit", overrides)
    has_data = bool(optional(settings, "input.path") or settings.get("release"))
    tests = [test.choice(*_TESTS) for test in keys.listed(settings, "audit.tests")] or _TESTS[not has_data :]
    budget = keys.budget_of(settings, "1")
    scale = setting(settings, "audit.noise_scale").positive()
    runs = setting(settings, "audit.runs").whole(100, 10**8)
    found: dict[str, Any] = {"format_version": FORMAT_VERSION, "confidential": "reconstruction" in tests}
    with ExitStack() as stack:
        has_output = found["confidential"] or optional(settings, "output.path")
        output = (
            stack.enter_context(study_output(required(settings, "output.path"), writes=["audit.json", "report.html"]))
            if has_output
            else None
        )
        if output and found["confidential"]:
            found["reconstruction"] = _reconstruction(settings, output)
        if "example" in tests:
            found["example"] = example = worked_example()
            print(f"The counts, medians and means of seven made-up persons fit {example['solutions']} block:")
            for person in example["rebuilt"]:
                print(
                    "  "
                    + ", ".join(
                        [f"age {person['age']}", *(("" if person[k] else "not ") + k for k in list(person)[1:])]
                    )
                )
        sentence = ""
        if "privacy_loss" in tests:
            found["privacy_loss"] = audit_noise(budget, scale, runs, keys.seed_of(settings))
            print(sentence := _loss_sentence(found["privacy_loss"]))
        if output:
            output.write("audit.json", json_bytes(found))
            output.write("report.html", render("audit.html", audit=found, loss_sentence=sentence))
            print(f"The {'CONFIDENTIAL ' * found['confidential']}report is {output.uri}/report.html")
    if scale >= 1 and found.get("privacy_loss", {}).get("exceeds_claim"):
        raise DasError("The noise failed its audit. Repeat it; if it fails again, publish nothing and report a bug.")
    return found


def _loss_sentence(loss: dict[str, Any]) -> str:
    scaled = "" if loss["noise_scale"] == "1" else f", with its scale multiplied by {loss['noise_scale']},"
    return (
        f"Over {loss['runs']:,} runs on each of two neighbouring inputs, the {loss['mechanism']} noise{scaled} showed "
        f"an epsilon of at least {loss['lower_bound']:.3f}, with {loss['confidence']:.1%} confidence. "
        f"That is {'ABOVE' if loss['exceeds_claim'] else 'within'} the claim of {digits_up(loss['claimed_epsilon'])}."
    )


def _reconstruction(settings: Node, output: Folder) -> dict[str, Any]:
    source = required(settings, "input.path")
    subjects = open_subjects(keys.releases_of(settings))
    plan = subjects[0].plan
    engine = keys.engine_of(settings)
    seed = settings["seed"].whole()
    if any(subject.plan.product.schema != plan.product.schema for subject in subjects):
        raise BadInput("release lists different products. Audit each by itself.")
    known, secret = _attributes(settings, plan.product)
    rate = keys.share_of(settings, "swap.rate")
    coverage = keys.share_of(settings, "audit.coverage")
    keys.record_read(settings, "audit", source)
    with counted(engine, plan, source, output) as truth:
        if can_swap(plan.product) and not any(subject.method == "swap" for subject in subjects):
            scratch = f"{truth.subfolder.uri}/{_SWAPPED}"
            swap(engine, truth, plan, source, folder_at(scratch, confidential=True), rate, seed)
            subjects.insert(0, open_subject(scratch))
        found = reconstruct(engine, Attack(truth, subjects, known, secret, coverage, seed))
    print(f"Attacked {', '.join(found['sources'])}. The figures are confidential, so they are only in the report.")
    return found


def _attributes(settings: Node, product: Product) -> tuple[Query, Query]:
    """What the outside file knows, and what the attacker wants."""
    schema, names = product.schema, [axis.name for axis in product.schema.axes]
    known, secret = (
        [name.choice(*names) for name in keys.listed(settings, f"audit.{key}")] for key in ("known", "secret")
    )
    secret = secret or [axis.name for axis in origin_axes(product)]
    usual = ("sex", "age") if "age" in names else ("sex", "votingage")
    known = known or [name for name in usual if name in names and name not in secret]
    schema.query("*".join(known + secret))
    return schema.query("*".join(known) or "total"), schema.query("*".join(secret))
