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

from das.errors import BadInput, LedgerRefusal
from das.files.digests import digest, json_bytes
from das.files.folder import Folder
from das.files.places import folder_at, normal_uri
from das.model.neighbours import Earlier, covers_two_households, neighbours_of, unit_of
from das.model.plan import FORMAT_VERSION, Plan, check_version
from das.store.earlier import manifest_digest, noise_id, release_at
from das.store.ledger_entries import (
    CapEntry,
    Charge,
    ChargeEntry,
    Document,
    Entry,
    ManifestEntry,
    amount_of,
    cap_fields,
    charge_fields,
    entry_from,
    manifest_fields,
    read_fields,
)
from das.store.release import check_not_in_a_release

_PARSE_ERRORS = (ValueError, KeyError, TypeError, AttributeError)  # from JSON that is not an entry


def charge_for(plan: Plan, output: str, revision: str | None, builds_on: Sequence[Earlier]) -> Charge:
    """Give the charge for one release of a plan."""
    product = plan.product
    return Charge(
        product=product.namesake,
        revision=revision,
        budget=product.budget,
        plan_sha256=plan.digest,
        private=plan.private,
        output=normal_uri(output),
        unit=unit_of(product),
        neighbours=neighbours_of(product),
        covers_two_households=covers_two_households(product),
        invariants=tuple(product.invariants()),
        builds_on=tuple(builds_on),
    )


@dataclass(frozen=True)
class History:
    """A dataset's entries, in order."""

    entries: list[Entry]
    last_sha256: str | None  # which the next entry must name

    @property
    def cap(self) -> Fraction | None:
        """The latest cap, if one has been set."""
        for entry in reversed(self.entries):
            if isinstance(entry, CapEntry):
                return entry.rho
        return None

    @property
    def charges(self) -> list[ChargeEntry]:
        """The entries that pay for noise."""
        return [entry for entry in self.entries if isinstance(entry, ChargeEntry)]

    @property
    def spent(self) -> Fraction:
        """The sum of the charges' rho."""
        return sum((entry.loss.rho for entry in self.charges), Fraction(0))

    def charge_of(self, key_id: str) -> ChargeEntry | None:
        """Find the charge that paid for a run key's noise."""
        return next((entry for entry in self.charges if entry.key_id == key_id), None)

    def manifest_entry(self, manifest_sha256: str | None) -> ManifestEntry | None:
        """Find the entry that records a manifest."""
        for entry in self.entries:
            if isinstance(entry, ManifestEntry) and entry.manifest_sha256 == manifest_sha256:
                return entry
        return None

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
        if recorded := self.manifest_entry(earlier.manifest_sha256):
            return replace(earlier, noise_id=recorded.key_id)
        for entry in self.charges:
            beside = posixpath.join(posixpath.dirname(normal_uri(later_uri)), posixpath.basename(entry.output))
            for uri in (entry.output, beside):
                release = release_at(uri)
                if release and manifest_digest(release) == earlier.manifest_sha256:
                    return replace(earlier, noise_id=noise_id(release))
        return earlier


@dataclass(frozen=True)
class Ledger:
    """One dataset's account."""

    uri: str
    dataset: str

    @property
    def folder(self) -> Folder:
        """The folder that holds the entries, one in each file."""
        return folder_at(f"{self.uri}/{self.dataset}")

    def history(self) -> History:
        """Read every entry. Refuses if any is missing, damaged or altered."""
        documents, last_sha256 = self._read_chain()
        entries = []
        for number, document in enumerate(documents):
            try:
                entries.append(entry_from(document))
            except _PARSE_ERRORS:
                raise self._damaged(number, "is damaged") from None
        return History(entries, last_sha256)

    def set_cap(self, cap: Fraction) -> None:
        """Set the most that the charges may sum to. It cannot be less than they already do."""

        def decide(history: History) -> Document | None:
            if cap < history.spent:
                raise LedgerRefusal(
                    f"{self.dataset} has already spent rho = {_shown(history.spent)}. Give a cap of at least that."
                )
            if cap == history.cap:
                return None
            return cap_fields(cap)

        self._append(decide)

    def record_read(self, command: str, source: str, *, is_path: bool = True) -> None:
        """Record that confidential data is about to be read. That costs nothing until something is published."""

        def decide(history: History) -> Document:
            self._required_cap(history)
            return read_fields(command, normal_uri(source) if is_path else source)

        self._append(decide)

    def check(self, charge: Charge) -> None:
        """Refuse early what `charge` would refuse now."""
        self._allow(self.history(), charge)

    def charge(self, charge: Charge, key_id: str) -> None:
        """Pay for a run key's noise, before any is drawn. A key pays once, however often it resumes."""

        def decide(history: History) -> Document | None:
            if history.charge_of(key_id):
                return None
            self._allow(history, charge)
            return charge_fields(charge, key_id, entered=False)

        self._append(decide)

    def enter(self, charge: Charge, key_id: str, manifest_sha256: str | None) -> None:
        """Add the loss of a release whose noise was drawn without this ledger. Each is entered once.

        If it is paid for already but now lies elsewhere, record its manifest, so that it can be `identified`.
        """

        def decide(history: History) -> Document | None:
            paid = history.charge_of(key_id)
            if paid is None:
                self._check_cap(history, charge, remedy="That loss has already happened, so raise the cap")
                return charge_fields(charge, key_id, entered=True)
            if manifest_sha256 is None or history.manifest_entry(manifest_sha256) or paid.output == charge.output:
                return None
            return manifest_fields(key_id=key_id, manifest_sha256=manifest_sha256, output=charge.output)

        self._append(decide)

    def _allow(self, history: History, charge: Charge) -> None:
        """Refuse a second draw for a product, unless it is a new revision, and any draw that would pass the cap."""
        drawn = [entry for entry in history.charges if entry.product == charge.product]
        if charge.revision is not None:
            drawn = [entry for entry in drawn if entry.revision == charge.revision]
        if drawn:
            what = charge.product
            if charge.revision:
                what += f", revision {charge.revision},"
            raise LedgerRefusal(
                f"The ledger has already charged {what} to {self.dataset}, on {drawn[-1].time}, for "
                f"{drawn[-1].output}. If that run is unfinished, finish it with its own work folder. To draw new "
                "noise and pay again, give a new name as ledger.revision."
            ).about_run(drawn[-1].output)
        self._check_cap(history, charge, remedy="Spend less, or raise the cap")

    def _check_cap(self, history: History, charge: Charge, remedy: str) -> None:
        cap = self._required_cap(history)
        if history.spent + charge.budget.rho > cap:
            raise LedgerRefusal(
                f"This would spend rho = {_shown(charge.budget.rho)}, and {self.dataset} has "
                f"{_shown(cap - history.spent)} left of its cap of {_shown(cap)}. {remedy} with `das ledger`."
            )

    def _required_cap(self, history: History) -> Fraction:
        if history.cap is None:
            raise LedgerRefusal(
                f"{self.uri} has no cap for {self.dataset}. Check both names, or set one with "
                f"`das ledger ledger.path={self.uri} dataset.id={self.dataset} ledger.cap_rho=R`."
            )
        return history.cap

    def _append(self, decide: Callable[[History], Document | None]) -> None:
        """Add the entry whose fields `decide` gives, if it gives any. After a lost race it is asked again."""
        while True:
            history = self.history()
            fields = decide(history)
            if fields is None:
                return
            number = len(history.entries)
            document = {
                "format_version": FORMAT_VERSION,
                "dataset": self.dataset,
                "number": number,
                "time": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
                **fields,
                "previous": history.last_sha256,
            }
            if self.folder.create(_name(number), json_bytes(document)):
                return

    def _read_chain(self) -> tuple[list[Document], str | None]:
        """Read the entries as they are stored, each checked against the one before. Also gives the last's digest."""
        folder = self.folder
        listed = [int(name[:8]) for name in folder.list() if re.fullmatch(r"\d{8}\.json", name)]
        last_listed = max(listed, default=-1)
        documents, previous = [], None
        for number in itertools.count():
            # Each entry vouches for the one before, and none for the newest.
            read = folder.read if number < last_listed else folder.read_twice
            try:
                data = read(_name(number))
            except FileNotFoundError:
                if number > last_listed:
                    break
                raise self._damaged(number, "is missing") from None
            documents.append(self._checked_link(number, data, previous))
            previous = digest(data)["sha256"]
        return documents, previous

    def _checked_link(self, number: int, data: bytes, previous: str | None) -> Document:
        """Decode an entry, which must have this number, no negative amount, and the digest of the one before."""
        try:
            document = json.loads(data)
            check_version(document, f"{self.folder.uri}/{_name(number)}")
            if document["number"] != number or amount_of(document) < 0:
                raise ValueError
            follows = document["previous"] == previous
        except _PARSE_ERRORS:
            raise self._damaged(number, "is damaged") from None
        if not follows:
            raise self._damaged(max(number - 1, 0), "has been altered")
        return document

    def _damaged(self, number: int, how: str) -> LedgerRefusal:
        return LedgerRefusal(
            f"{self.folder.uri}/{_name(number)} {how}, so what was spent is unknown. Restore it from a copy."
        )


def open_ledger(uri: str, dataset: str) -> Ledger:
    """Give a dataset's account in the ledger at `uri`. It need not have any entry yet."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", dataset):
        raise BadInput(f"dataset.id: {dataset!r} cannot be an id. Use up to 100 letters, digits and any of . _ -")
    check_not_in_a_release(f"{uri}/{dataset}")
    return Ledger(normal_uri(uri), dataset)


def datasets_in(uri: str) -> list[str]:
    """List the datasets that have an account in the ledger at `uri`."""
    entries = (re.fullmatch(r"([^/]+)/\d{8}\.json", name) for name in folder_at(uri).list())
    return sorted({entry[1] for entry in entries if entry})


def _name(number: int) -> str:
    return f"{number:08d}.json"


def _shown(rho: Fraction) -> str:
    """Write rho to six digits, and then exactly if those are not exact."""
    digits = f"{float(rho):.6g}"
    if Fraction(digits) == rho:
        return digits
    return f"{digits} (exactly {rho})"
