"""The budget ledger: for each dataset, a chain of numbered entries that is only ever added to.

An entry is written only if its number is still free. Whoever loses that race reads the winner's entry and decides
again, so no two runs can both spend the same budget. Nothing here depends on a lock or a clock.
"""

import itertools
import json
import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from fractions import Fraction
from typing import Any

from das.errors import BadInput, LedgerRefusal
from das.files.digests import digest, json_bytes
from das.files.folder import Folder
from das.files.places import folder_at, normal_uri
from das.model.budget import Budget
from das.model.neighbours import Earlier, neighbours_of, unit_of
from das.model.plan import FORMAT_VERSION, Plan, check_version
from das.store.earlier import as_records, manifest_digest, noise_id, release_at
from das.store.release import check_not_in_a_release

Entry = dict[str, Any]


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
    invariants: tuple[str, ...] = ()
    builds_on: tuple[Earlier, ...] = ()


def charge_for(plan: Plan, output: str, revision: str | None, builds_on: Sequence[Earlier]) -> Charge:
    """The charge for one release of a plan."""
    product = plan.product
    return Charge(
        product=product.name,
        revision=revision,
        budget=product.budget,
        plan_sha256=plan.digest,
        private=plan.private,
        output=normal_uri(output),
        unit=unit_of(product),
        neighbours=neighbours_of(product),
        invariants=tuple(product.invariants()),
        builds_on=tuple(builds_on),
    )


@dataclass(frozen=True)
class History:
    """A dataset's entries, in order."""

    entries: list[Entry]
    last_sha256: str | None

    @property
    def cap(self) -> Fraction | None:
        return next((Fraction(e["cap_rho"]) for e in reversed(self.entries) if e["kind"] == "cap"), None)

    @property
    def charges(self) -> list[Entry]:
        return [entry for entry in self.entries if entry["kind"] == "charge"]

    @property
    def spent(self) -> Fraction:
        return sum((Fraction(entry["rho"]) for entry in self.charges), Fraction(0))

    def charge_of(self, key_id: str) -> Entry | None:
        return next((entry for entry in self.charges if entry["key_id"] == key_id), None)

    def has_paid(self, earlier: Earlier) -> bool:
        """Whether a release's loss is among the charges. One that has not been `identified` never is."""
        return earlier.noise_id is not None and self.charge_of(earlier.noise_id) is not None

    def identified(self, earlier: Earlier, later_uri: str) -> Earlier:
        """Add the id of a release's noise, where the later release recorded only its manifest's digest.

        Unless an entry names that manifest, it is looked for where each charged release was made, and under the same
        name beside the later one, in case they were moved together.
        """
        if earlier.noise_id is not None:
            return earlier
        for entry in self.entries:
            if entry["kind"] == "manifest" and entry["manifest_sha256"] == earlier.manifest_sha256:
                return replace(earlier, noise_id=entry["key_id"])
        for entry in self.charges:
            beside = posixpath.join(posixpath.dirname(normal_uri(later_uri)), posixpath.basename(entry["output"]))
            for release in filter(None, map(release_at, (entry["output"], beside))):
                if manifest_digest(release) == earlier.manifest_sha256:
                    return replace(earlier, noise_id=noise_id(release))
        return earlier


@dataclass(frozen=True)
class Ledger:
    """One dataset's account."""

    uri: str
    dataset: str

    @property
    def folder(self) -> Folder:
        return folder_at(f"{self.uri}/{self.dataset}")

    def history(self) -> History:
        folder = self.folder
        listed = [int(name[:8]) for name in folder.list() if re.fullmatch(r"\d{8}\.json", name)]
        entries, previous = [], None
        for number in itertools.count():
            try:
                # Each entry vouches for the one before, and none for the newest.
                read = folder.read if number < max(listed, default=0) else folder.read_twice
                data = read(_name(number))
            except FileNotFoundError:
                if number > max(listed, default=-1):
                    break
                raise self._damaged(number, "is missing") from None
            entries.append(self._parsed(number, data, previous))
            previous = digest(data)["sha256"]
        return History(entries, previous)

    def set_cap(self, cap: Fraction) -> None:
        def entry(history: History) -> Entry | None:
            if cap < history.spent:
                raise LedgerRefusal(
                    f"{self.dataset} has already spent rho = {_shown(history.spent)}. Give a cap of at least that."
                )
            return None if cap == history.cap else {"kind": "cap", "cap_rho": str(cap)}

        self._append(entry)

    def record_read(self, command: str, source: str) -> None:
        """Confidential data is about to be read. That costs nothing until something is published."""

        def entry(history: History) -> Entry:
            self._cap(history)
            return {"kind": "read", "command": command, "input": normal_uri(source)}

        self._append(entry)

    def check(self, charge: Charge) -> None:
        """Refuse early what `charge` would refuse now."""
        self._allow(self.history(), charge)

    def charge(self, charge: Charge, key_id: str) -> None:
        """Pay for a run key's noise, before any is drawn. A key pays once, however often it resumes."""

        def entry(history: History) -> Entry | None:
            if history.charge_of(key_id):
                return None
            self._allow(history, charge)
            return _charge_entry(charge, key_id)

        self._append(entry)

    def enter(self, charge: Charge, key_id: str, manifest_sha256: str | None) -> None:
        """Add the loss of a release whose noise was drawn without this ledger. Each is entered once.

        If it is paid for already but now lies elsewhere, record its manifest, so that it can be `identified`.
        """

        def entry(history: History) -> Entry | None:
            paid = history.charge_of(key_id)
            if paid is None:
                self._check_cap(history, charge, remedy="That loss has already happened, so raise the cap")
                return _charge_entry(charge, key_id) | {"entered": True}
            is_recorded = any(each.get("manifest_sha256") == manifest_sha256 for each in history.entries)
            if manifest_sha256 is None or is_recorded or paid["output"] == charge.output:
                return None
            return {"kind": "manifest", "key_id": key_id, "manifest_sha256": manifest_sha256, "output": charge.output}

        self._append(entry)

    def _allow(self, history: History, charge: Charge) -> None:
        same = [entry for entry in history.charges if entry["product"] == charge.product]
        if earlier := [entry for entry in same if charge.revision in (None, entry["revision"])]:
            what = charge.product + (f", revision {charge.revision}," if charge.revision else "")
            raise LedgerRefusal(
                f"The ledger has already charged {what} to {self.dataset}, on {earlier[-1]['time']}, for "
                f"{earlier[-1]['output']}. If that run is unfinished, finish it with its own work folder. To draw new "
                "noise and pay again, give a new name as ledger.revision."
            )
        self._check_cap(history, charge, remedy="Spend less, or raise the cap")

    def _check_cap(self, history: History, charge: Charge, remedy: str) -> None:
        cap = self._cap(history)
        if history.spent + charge.budget.rho > cap:
            raise LedgerRefusal(
                f"This would spend rho = {_shown(charge.budget.rho)}, and {self.dataset} has "
                f"{_shown(cap - history.spent)} left of its cap of {_shown(cap)}. {remedy} with `das ledger`."
            )

    def _cap(self, history: History) -> Fraction:
        if history.cap is None:
            raise LedgerRefusal(
                f"{self.uri} has no cap for {self.dataset}. Check both names, or set one with "
                f"`das ledger ledger.path={self.uri} dataset.id={self.dataset} ledger.cap_rho=R`."
            )
        return history.cap

    def _append(self, decide: Callable[[History], Entry | None]) -> None:
        while (entry := decide(history := self.history())) is not None:
            number = len(history.entries)
            time = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            heading = {"format_version": FORMAT_VERSION, "dataset": self.dataset, "number": number, "time": time}
            if self.folder.create(_name(number), json_bytes(heading | entry | {"previous": history.last_sha256})):
                return

    def _parsed(self, number: int, data: bytes, previous: str | None) -> Entry:
        try:
            entry = json.loads(data)
            check_version(entry, f"{self.folder.uri}/{_name(number)}")
            amount = {"cap": "cap_rho", "charge": "rho", "read": "number", "manifest": "number"}[entry["kind"]]
            if entry["number"] != number or Fraction(entry[amount]) < 0:
                raise ValueError
            follows = entry["previous"] == previous
        except (ValueError, KeyError, TypeError, AttributeError):
            raise self._damaged(number, "is damaged") from None
        if not follows:
            raise self._damaged(max(number - 1, 0), "has been altered")
        return entry

    def _damaged(self, number: int, how: str) -> LedgerRefusal:
        return LedgerRefusal(
            f"{self.folder.uri}/{_name(number)} {how}, so what was spent is unknown. Restore it from a copy."
        )


def open_ledger(uri: str, dataset: str) -> Ledger:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", dataset):
        raise BadInput(f"dataset.id: {dataset!r} cannot be an id. Use up to 100 letters, digits and any of . _ -")
    check_not_in_a_release(f"{uri}/{dataset}")
    return Ledger(normal_uri(uri), dataset)


def _charge_entry(charge: Charge, key_id: str) -> Entry:
    budget = charge.budget
    return {
        "kind": "charge",
        "product": charge.product,
        "revision": charge.revision,
        "mechanism": budget.mechanism,
        budget.unit: str(budget.total),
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


def _name(number: int) -> str:
    return f"{number:08d}.json"


def _shown(rho: Fraction) -> str:
    return f"{float(rho):.6g}" + ("" if Fraction(f"{float(rho):.6g}") == rho else f" (exactly {rho})")
