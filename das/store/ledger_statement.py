"""What a dataset has spent, and what that comes to for each protected unit: as data, and in words."""

import textwrap
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from das.model.accounting import unit_totals
from das.model.figures import digits_up
from das.model.neighbours import PERSON, Earlier, Loss
from das.store.earlier import as_records, builds_on, from_records, noise_id, release_at
from das.store.ledger import Entry, History

# The first entries of format version 1 do not name their unit. These are the presets that they can be for.
_PRESET_UNITS = {
    **dict.fromkeys(("pl94_persons", "pl94_persons_pr", "dhc_persons", "demo2010_persons"), PERSON),
    **dict.fromkeys(("e2e2018", "ipums1940"), PERSON),
    **dict.fromkeys(("pl94_units", "pl94_units_pr", "dhc_households"), "housing unit"),
}


def ledger_statement(dataset: str, history: History, delta: Fraction) -> dict[str, Any]:
    """Exact figures are text. `epsilon` is the largest of the units', or None where there is no guarantee."""
    given = {entry["number"]: _given_to(entry, history) for entry in history.charges}
    cap, spent, unpaid = history.cap or Fraction(0), history.spent, _unpaid(history, given.values())
    no_guarantee = [
        *(f"charge {entry['number']} is NOT PRIVATE" for entry in history.charges if not entry["private"]),
        *(f"the loss of a given release of {each.product} is unknown" for each in unpaid if not each.loss),
    ]
    losses = [*map(_loss, history.charges), *(each.loss for each in unpaid if each.loss)]
    totals = {} if no_guarantee else unit_totals(losses, delta)
    return {
        "dataset": dataset,
        "cap_rho": str(cap),
        "spent_rho": str(spent),
        "remaining_rho": str(cap - spent),
        "epsilon": max((total["epsilon"] for total in totals.values()), default=None),
        "delta": float(delta),
        "private": all(entry["private"] for entry in history.charges),
        "no_guarantee_because": no_guarantee,
        "units": totals,
        "unpaid": as_records(unpaid),
        "given_unknown": [number for number, earlier in given.items() if earlier is None],
        "entries": history.entries,
    }


def _loss(entry: Entry) -> Loss:
    invariants = entry.get("invariants") or [f"those of {entry['product']}"]
    return Loss(Fraction(entry["rho"]), _unit(entry), tuple(invariants))


def _unit(entry: Entry) -> str | None:
    return entry.get("unit") or _PRESET_UNITS.get(entry["product"])


def _given_to(charge: Entry, history: History) -> list[Earlier] | None:
    """What a charged release builds on. The first entries do not say, so it is None if their release has gone."""
    if "builds_on" in charge:
        earlier = from_records(charge["builds_on"])
    elif charge["output"].lower().endswith(".csv"):  # a special tabulation
        earlier = []
    elif (release := release_at(charge["output"])) and noise_id(release) == charge["key_id"]:
        earlier = builds_on(release)
    else:
        return None
    return [history.identified(each, charge["output"]) for each in earlier]


def _unpaid(history: History, given: Iterable[list[Earlier] | None]) -> list[Earlier]:
    """The releases that a charged one builds on, and that no charge is for."""
    distinct = {each.noise_id or each.manifest_sha256: each for earlier in given for each in earlier or []}
    return [each for each in distinct.values() if not history.has_paid(each)]


def ledger_text(found: dict[str, Any]) -> str:
    """A `ledger_statement`, for a terminal."""
    cap, spent, left = (_rho(found[f"{key}_rho"]) for key in ("cap", "spent", "remaining"))
    notes = [f"{found['dataset']}: the charges sum to rho = {spent} of a cap of {cap}; {left} is left."]
    for each in from_records(found["unpaid"]):
        cost = f". It cost rho = {_rho(each.rho)}, which is in the totals below" if each.rho else ""
        notes.append(
            f"NOT PAID: a charged release shows the counts of a given release of {each.product} (manifest "
            f"{each.manifest_sha256}){cost}. Enter it with ledger.enter=RELEASE."
        )
    if found["no_guarantee_because"]:
        notes.append(f"This dataset has no guarantee: {'; '.join(found['no_guarantee_because'])}.")
    elif invariants := found["units"][PERSON]["invariants"]:
        notes += [total["text"] for total in found["units"].values()]
        if len(found["units"]) > 1:
            notes.append("The cap is on the plain sum of the charges, so one person's total can pass it.")
        notes.append(f"The totals are given these invariants: {'; '.join(invariants)}.")
        if unknown := ", ".join(map(str, found["given_unknown"])):
            notes.append(
                f"It assumes that any release given to charge {unknown} is among the charges. Those entries do not "
                "say, and their releases are not where they were made."
            )
    entries = [f"{e['number']:>4}  {e['time']}  {e['kind']:<10}{_detail(e)}" for e in found["entries"]]
    return "\n".join([*(textwrap.fill(note, 120, subsequent_indent="  ") for note in notes), "", *entries])


def _detail(entry: Entry) -> str:
    if entry["kind"] == "cap":
        return f"rho = {_rho(entry['cap_rho'])}"
    if entry["kind"] == "read":
        return f"das {entry['command']} of {entry['input']}"
    if entry["kind"] == "manifest":
        return f"of a release that is paid for, at {entry['output']}"
    revision = f", revision {entry['revision']}" if entry["revision"] else ""
    pure = f" (pure epsilon = {entry['epsilon']})" if "epsilon" in entry else ""
    notes = [f"protects one {_unit(entry)}" if _unit(entry) else "its unit was not recorded, so it counts as a unit's"]
    if entry.get("entered"):
        notes.append("drawn without this ledger")
    if not entry["private"]:
        notes = ["NOT PRIVATE"]
    return (
        f"rho = {_rho(entry['rho'])}{pure} for {entry['product']}{revision}, at {entry['output']}; {'; '.join(notes)}"
    )


def _rho(exact: str) -> str:
    return digits_up(Fraction(exact))
