"""The four kinds of entry in a ledger: what is written for each, and the typed record that it is read back as.

The first charges of format version 1 lack some fields. Only this module knows which, and what stands in for them.
"""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from das.model.budget import Budget
from das.model.neighbours import PERSON, Earlier, Loss
from das.store.earlier import as_records, from_records

Document = dict[str, Any]  # an entry, or some of its fields, as JSON

# The first charges do not name their unit. These are the presets that they can be for.
_PRESET_UNITS = {
    "pl94_persons": PERSON,
    "pl94_persons_pr": PERSON,
    "dhc_persons": PERSON,
    "demo2010_persons": PERSON,
    "e2e2018": PERSON,
    "ipums1940": PERSON,
    "pl94_units": "housing unit",
    "pl94_units_pr": "housing unit",
    "dhc_households": "housing unit",
}
_AMOUNT_FIELDS = {"cap": "cap_rho", "charge": "rho", "read": None, "manifest": None}  # by kind


@dataclass(frozen=True)
class Charge:
    """What a draw of noise asks the ledger to pay for."""

    product: str
    revision: str | None  # names a deliberate second draw for the product
    budget: Budget
    plan_sha256: str
    private: bool
    output: str
    unit: str | None = None  # whom the budget protects
    neighbours: str | None = None
    covers_two_households: bool = False  # see `Loss`
    invariants: tuple[str, ...] = ()
    builds_on: tuple[Earlier, ...] = ()


@dataclass(frozen=True)
class _Stored:
    """What every kind of entry has."""

    document: Document = field(repr=False)  # exactly as it is stored, which is how `das ledger` gives it

    @property
    def number(self) -> int:
        """Its place in the chain, from 0."""
        return self.document["number"]

    @property
    def time(self) -> str:
        """When it was written, in UTC. No decision depends on this."""
        return self.document["time"]

    @property
    def kind(self) -> str:
        """The name of its kind: cap, read, charge or manifest."""
        return self.document["kind"]


@dataclass(frozen=True)
class CapEntry(_Stored):
    """The most that a dataset's charges may sum to, until a later cap replaces it."""

    rho: Fraction


@dataclass(frozen=True)
class ReadEntry(_Stored):
    """A command's reading of the confidential data, which costs nothing."""

    command: str
    input: str


@dataclass(frozen=True)
class ChargeEntry(_Stored):
    """The payment for one draw of noise."""

    key_id: str  # names the noise: see `das.store.earlier.noise_id`
    product: str
    revision: str | None
    loss: Loss
    pure_epsilon: str | None  # where the budget was given as one
    builds_on: tuple[Earlier, ...] | None  # None where the entry does not say
    plan_sha256: str
    private: bool
    output: str
    entered: bool  # whether the noise was drawn without this ledger, and its loss added afterwards


@dataclass(frozen=True)
class ManifestEntry(_Stored):
    """The manifest of a release that is paid for, and that no longer lies where its charge says."""

    key_id: str
    manifest_sha256: str
    output: str


Entry = CapEntry | ReadEntry | ChargeEntry | ManifestEntry


def cap_fields(cap: Fraction) -> Document:
    """Give what is written for a `CapEntry`."""
    return {"kind": "cap", "cap_rho": str(cap)}


def read_fields(command: str, source: str) -> Document:
    """Give what is written for a `ReadEntry`."""
    return {"kind": "read", "command": command, "input": source}


def charge_fields(charge: Charge, key_id: str, *, entered: bool) -> Document:
    """Give what is written for a `ChargeEntry`."""
    budget = charge.budget
    fields = {
        "kind": "charge",
        "product": charge.product,
        "revision": charge.revision,
        "mechanism": budget.mechanism,
        budget.unit: str(budget.total),  # "epsilon" for a pure budget, and otherwise the same as the next
        "rho": str(budget.rho),
        "unit": charge.unit,
        "neighbours": charge.neighbours,
        "invariants": list(charge.invariants),
        "builds_on": as_records(charge.builds_on),
        "key_id": key_id,
        "plan_sha256": charge.plan_sha256,
        "private": charge.private,
        "output": charge.output,
    }
    if charge.covers_two_households:
        fields["joined"] = True
    if entered:
        fields["entered"] = True
    return fields


def manifest_fields(*, key_id: str, manifest_sha256: str, output: str) -> Document:
    """Give what is written for a `ManifestEntry`."""
    return {"kind": "manifest", "key_id": key_id, "manifest_sha256": manifest_sha256, "output": output}


def amount_of(document: Document) -> Fraction:
    """Give the rho that a stored entry allows or spends, which is 0 for a kind that does neither."""
    name = _AMOUNT_FIELDS[document["kind"]]
    if name is None:
        return Fraction(0)
    return Fraction(document[name])


def entry_from(document: Document) -> Entry:
    """Parse a stored entry. One that lacks what its kind needs is a KeyError, a TypeError or a ValueError."""
    match document["kind"]:
        case "cap":
            return CapEntry(document, rho=amount_of(document))
        case "read":
            return ReadEntry(document, command=document["command"], input=document["input"])
        case "charge":
            return _charge_from(document)
        case "manifest":
            return ManifestEntry(
                document,
                key_id=document["key_id"],
                manifest_sha256=document["manifest_sha256"],
                output=document["output"],
            )
    raise ValueError("an entry is of no known kind")


def _charge_from(document: Document) -> ChargeEntry:
    """Parse a charge. The first ones have no `unit`, `invariants` or `builds_on`."""
    product = document["product"]
    unit = document.get("unit") or _PRESET_UNITS.get(product)
    invariants = document.get("invariants") or [f"those of {product}"]
    if "builds_on" in document:
        builds_on = tuple(from_records(document["builds_on"]))
    elif document["output"].lower().endswith(".csv"):  # a special tabulation, which is given no release
        builds_on = ()
    else:
        builds_on = None
    return ChargeEntry(
        document,
        key_id=document["key_id"],
        product=product,
        revision=document["revision"],
        loss=Loss(amount_of(document), unit, tuple(invariants), covers_two_households=document.get("joined", False)),
        pure_epsilon=document.get("epsilon"),
        builds_on=builds_on,
        plan_sha256=document["plan_sha256"],
        private=document["private"],
        output=document["output"],
        entered=document.get("entered", False),
    )
