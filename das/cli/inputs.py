"""Parse, call and print: the commands that write an input folder, or take in measurements."""

from collections.abc import Sequence
from fractions import Fraction

from das.cli.arguments import ledger_of
from das.cli.engines import engine_of
from das.cli.keys import ImportKeys, SynthKeys
from das.cli.parsing import parse
from das.cli.summary import summary
from das.commands import inputs


def synth(overrides: Sequence[str]) -> dict[str, int]:
    """Carry out `das synth`, and give the input's sizes."""
    keys = parse(SynthKeys, overrides)
    sizes = inputs.synth(
        keys.output.path,
        product=keys.product,
        geography=keys.geography.path,
        records=keys.records,
        scale=None if keys.scale is None else Fraction(keys.scale),
        seed=keys.seed,
        states=keys.states,
        groups=keys.groups.path,
        engine=engine_of(keys),
    )
    listed = ", ".join(f"{count:,} {name}" for name, count in sizes.items())
    print(f"Wrote a made-up input to {keys.output.path}: {listed}.")
    return sizes


def import_(overrides: Sequence[str]) -> list[str]:
    """Carry out `das import`, and give what had to be filled in."""
    keys = parse(ImportKeys, overrides)
    imported = inputs.import_(
        keys.source.path,
        keys.output.path,
        layout=keys.source.format,
        units=keys.source.units,
        geography=keys.source.geography,
        infer_units=keys.source.infer_units,
        states=keys.source.states,
        totals=keys.source.totals,
        ledger=ledger_of(keys),
        engine=engine_of(keys),
    )
    if imported.plan:
        print(summary(imported.uri, imported.plan, imported.seal))
    else:
        print(f"Wrote persons, units and geography to {imported.uri}.")
    for note in imported.notes:
        print(note)
    return imported.notes
