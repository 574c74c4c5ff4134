"""Parse, call and print: the commands that make, check and sample a linked release."""

from collections.abc import Sequence
from dataclasses import asdict
from fractions import Fraction
from typing import Any

from das.cli.arguments import ledger_of
from das.cli.engines import engine_of
from das.cli.keys import LinkKeys, SampleKeys, VerifyKeys
from das.cli.parsing import parse
from das.commands import linking
from das.public.linking.certificate import changes_text
from das.public.publish.sample import sample_notes


def link(overrides: Sequence[str]) -> dict[str, Any]:
    """Carry out `das link`, and give the manifest."""
    keys = parse(LinkKeys, overrides)
    linked = linking.link(
        keys.release, keys.output.path, rules=keys.rules.path, lock_seconds=keys.lock.seconds, engine=engine_of(keys)
    )
    if linked.was_there:
        print("These releases are already linked here. Nothing was changed.")
    print(_summary(linked))
    return linked.manifest


def verify(keys: VerifyKeys) -> dict[str, Any]:
    """Carry out `das verify` of a linked release, and give the manifest."""
    linked = linking.verify(
        keys.release,
        production=keys.profile == "production",
        approved_digest=keys.plan.digest,
        ledger=ledger_of(keys),
        engine=engine_of(keys),
    )
    print("Verified: every file is whole, every household keeps the rules, and every block has its published counts.")
    if keys.plan.digest:
        print("It is of the approved plan.")
    if keys.ledger.path:
        print("The ledger has a charge for each release that it shows.")
    print(_summary(linked))
    return linked.manifest


def sample(overrides: Sequence[str]) -> dict[str, Any]:
    """Carry out `das sample`, and give its size."""
    keys = parse(SampleKeys, overrides)
    drawn = linking.sample(
        keys.release,
        keys.output.path,
        fraction=Fraction(keys.sample.fraction),
        least_population=keys.sample.least_population,
        seed=keys.seed,
    )
    print(f"Wrote households, persons and areas to {drawn.uri}, as CSV and Parquet.")
    print(*sample_notes(drawn.sample), *drawn.warnings, sep="\n")
    return asdict(drawn.sample)


def _summary(linked: linking.LinkedRelease) -> str:
    manifest = linked.manifest
    rows = {
        "Linked": linked.uri,
        "From": ", ".join(source["product"] for source in manifest["sources"]),
        "Spent": "nothing: it reads only published releases",
        "Written": f"{manifest['persons']:,} persons and {manifest['households']:,} households, in persons.parquet "
        f"and units.parquet, joined by {manifest['key']}",
        "Changed": changes_text(linked.hierarchy, manifest),
    }
    if not manifest["private"]:
        rows["NOT PRIVATE"] = f"{'; '.join(manifest['not_private_because'])}. Do not publish it."
    return "\n".join(f"{label:<14}{text}" for label, text in rows.items())
