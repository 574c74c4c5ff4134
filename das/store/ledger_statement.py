"""What a dataset has spent, and what that comes to for each protected unit: as data, and in words."""

import textwrap
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from das.model.accounting import unit_totals
from das.model.figures import digits_up
from das.model.neighbours import PERSON, Earlier
from das.store.earlier import as_records, builds_on, from_records, noise_id, release_at
from das.store.ledger import History
from das.store.ledger_entries import CapEntry, ChargeEntry, Entry, ManifestEntry, ReadEntry, entry_from


def ledger_statement(dataset: str, history: History, delta: Fraction) -> dict[str, Any]:
    """State what a dataset has spent, and the total for each protected unit, as a JSON document.

    Exact figures are text. `epsilon` is the largest of the units', or None where there is no guarantee.
    """
    earlier_by_charge = {charge.number: _earlier_releases(charge, history) for charge in history.charges}
    unpaid = _unpaid(history, earlier_by_charge.values())
    losses = [charge.loss for charge in history.charges]
    no_guarantee = [f"charge {charge.number} is NOT PRIVATE" for charge in history.charges if not charge.private]
    for earlier in unpaid:
        if earlier.loss:
            losses.append(earlier.loss)
        else:
            no_guarantee.append(f"the loss of a given release of {earlier.product} is unknown")
    totals = {} if no_guarantee else unit_totals(losses, delta)
    cap, spent = history.cap or Fraction(0), history.spent
    return {
        "dataset": dataset,
        "cap_rho": str(cap),
        "spent_rho": str(spent),
        "remaining_rho": str(cap - spent),
        "epsilon": max((total["epsilon"] for total in totals.values()), default=None),
        "delta": float(delta),
        "private": all(charge.private for charge in history.charges),
        "no_guarantee_because": no_guarantee,
        "units": totals,
        "unpaid": as_records(unpaid),
        "given_unknown": [number for number, earlier in earlier_by_charge.items() if earlier is None],
        "entries": [entry.document for entry in history.entries],
    }


def _earlier_releases(charge: ChargeEntry, history: History) -> list[Earlier] | None:
    """Find what a charged release builds on. Gives None if its entry does not say, and the release has gone."""
    releases = charge.builds_on
    if releases is None:
        release = release_at(charge.output)
        if release is None or noise_id(release) != charge.key_id:
            return None
        releases = tuple(builds_on(release))
    return [history.identified(earlier, charge.output) for earlier in releases]


def _unpaid(history: History, earlier_by_charge: Iterable[list[Earlier] | None]) -> list[Earlier]:
    """Find the releases that a charged one builds on, and that no charge is for."""
    distinct = {}
    for releases in earlier_by_charge:
        for earlier in releases or []:
            distinct[earlier.noise_id or earlier.manifest_sha256] = earlier
    return [earlier for earlier in distinct.values() if not history.has_paid(earlier)]


def ledger_text(found: dict[str, Any]) -> str:
    """Word a `ledger_statement` for a terminal."""
    cap, spent, left = _rho(found["cap_rho"]), _rho(found["spent_rho"]), _rho(found["remaining_rho"])
    notes = [f"{found['dataset']}: the charges sum to rho = {spent} of a cap of {cap}; {left} is left."]
    for earlier in from_records(found["unpaid"]):
        cost = f". It cost rho = {_rho(earlier.rho)}, which is in the totals below" if earlier.rho else ""
        notes.append(
            f"NOT PAID: a charged release shows the counts of a given release of {earlier.product} (manifest "
            f"{earlier.manifest_sha256}){cost}. Enter it with ledger.enter=RELEASE."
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
    lines = [textwrap.fill(note, 120, subsequent_indent="  ") for note in notes]
    lines.append("")
    for entry in map(entry_from, found["entries"]):
        lines.append(f"{entry.number:>4}  {entry.time}  {entry.kind:<10}{_detail(entry)}")
    return "\n".join(lines)


def datasets_text(statements: list[dict[str, Any]]) -> str:
    """Word several datasets' statements for a terminal, a line for each."""
    width = max(len("dataset"), *(len(found["dataset"]) for found in statements))
    lines = [f"{'dataset':<{width}}{'charges':>10}{'rho spent':>12}{'cap':>12}  last entry"]
    for found in statements:
        charges = sum(entry["kind"] == "charge" for entry in found["entries"])
        spent, cap, last = _rho(found["spent_rho"]), _rho(found["cap_rho"]), found["entries"][-1]["time"]
        warning = "  NO GUARANTEE" if found["no_guarantee_because"] else ""
        lines.append(f"{found['dataset']:<{width}}{charges:>10}{spent:>12}{cap:>12}  {last}{warning}")
    return "\n".join(lines)


def _detail(entry: Entry) -> str:
    match entry:
        case CapEntry():
            return f"rho = {digits_up(entry.rho)}"
        case ReadEntry():
            return f"das {entry.command} of {entry.input}"
        case ManifestEntry():
            return f"of a release that is paid for, at {entry.output}"
        case ChargeEntry():
            return _charge_detail(entry)


def _charge_detail(charge: ChargeEntry) -> str:
    text = f"rho = {digits_up(charge.loss.rho)}"
    if charge.pure_epsilon is not None:
        text += f" (pure epsilon = {charge.pure_epsilon})"
    text += f" for {charge.product}"
    if charge.revision:
        text += f", revision {charge.revision}"
    text += f", at {charge.output}"
    if not charge.private:
        return f"{text}; NOT PRIVATE"
    if charge.loss.unit:
        text += f"; protects one {charge.loss.unit}"
    else:
        text += "; its unit was not recorded, so it counts as a unit's"
    if charge.entered:
        text += "; drawn without this ledger"
    return text


def _rho(exact: str) -> str:
    return digits_up(Fraction(exact))
