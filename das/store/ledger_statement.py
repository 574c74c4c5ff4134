"""What a dataset has spent: as data, and in words."""

from fractions import Fraction
from typing import Any

from das.model.budget import epsilon_of
from das.store.ledger import Entry, History


def ledger_statement(dataset: str, history: History, delta: Fraction) -> dict[str, Any]:
    """Exact figures are text."""
    cap, spent = history.cap or Fraction(0), history.spent
    return {
        "dataset": dataset,
        "cap_rho": str(cap),
        "spent_rho": str(spent),
        "remaining_rho": str(cap - spent),
        "epsilon": epsilon_of(spent, delta),
        "delta": float(delta),
        "entries": history.entries,
    }


def ledger_text(found: dict[str, Any]) -> str:
    cap, spent, left = (_rho(found[f"{key}_rho"]) for key in ("cap", "spent", "remaining"))
    lines = [f"{found['dataset']}: spent rho = {spent} of a cap of {cap}; {left} is left."]
    lines += [f"All that is spent composes to epsilon = {found['epsilon']:.2f} at delta = {found['delta']:g}.", ""]
    return "\n".join(lines + [f"{e['number']:>4}  {e['time']}  {e['kind']:<8}{_detail(e)}" for e in found["entries"]])


def _detail(entry: Entry) -> str:
    if entry["kind"] == "cap":
        return f"rho = {_rho(entry['cap_rho'])}"
    if entry["kind"] == "read":
        return f"das {entry['command']} of {entry['input']}"
    revision = f", revision {entry['revision']}" if entry["revision"] else ""
    pure = f" (pure epsilon = {entry['epsilon']})" if "epsilon" in entry else ""
    warning = "" if entry["private"] else "; NOT PRIVATE"
    return f"rho = {_rho(entry['rho'])}{pure} for {entry['product']}{revision}, at {entry['output']}{warning}"


def _rho(exact: str) -> str:
    return f"{float(Fraction(exact)):.6g}"
