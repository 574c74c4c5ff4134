"""What has become of a run: how far it got, what it cost, what confidential files it left, and how to go on."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from das.commands.as_keys import written
from das.commands.plans import BUILT_ON_NOT_PRIVATE, SEEDED
from das.confidential.measure.key import Account
from das.confidential.measure.traces import Traces, traces_of
from das.confidential.measure.work import usual_work_folder
from das.errors import BadInput, DasError
from das.files.folder import Folder
from das.files.lock import is_locked
from das.files.outputs import is_unfinished
from das.files.places import is_s3
from das.model.accounting import product_headline
from das.model.plan import Plan, plan_from
from das.public.release.certificate import account_text
from das.store.command import Command, recorded_command
from das.store.group_tables import TABLES
from das.store.ledger import open_ledger
from das.store.products import presets
from das.store.release import (
    CERTIFICATE,
    LINK,
    MANIFEST,
    PLAN,
    REPLICATES,
    SEAL,
    open_sealed,
    read_document,
    release_folder,
    staging_of,
)
from das.store.replicates import read_index

_NO_INPUT = "unused"  # in place of an input that is not known, and that a run with a key does not read


@dataclass(frozen=True, kw_only=True)
class Status:
    """The state of one release. Nothing in it is confidential."""

    release: str
    state: Literal["running", "stopped", "finished"]
    done: str
    charged: bool | None  # to a ledger; None if that ledger cannot be read
    charge: str  # in words
    work: str | None  # the work folder that was looked at
    key_remains: bool | None  # None if that cannot be told
    counts_remain: bool | None
    command: str | None  # that goes on from here
    advice: str | None

    def __str__(self) -> str:
        rows = {
            "Release": self.release,
            "State": self.state,
            "Done": self.done,
            "Charged": self.charge,
            "Run key": self._whereabouts(self.key_remains),
            "True counts": self._whereabouts(self.counts_remain),
            "To go on": self.command,
            "Note": self.advice,
        }
        return "\n".join(f"{label:<14}{text}" for label, text in rows.items() if text)

    def _whereabouts(self, remains: bool | None) -> str:
        if remains is None:
            return "unknown"
        if remains:
            return f"still in {self.work}, which is confidential"
        return f"none in {self.work}" if self.work else "none: a run destroys them when it seals its measurements"


@dataclass(frozen=True)
class _Found:
    """All that a run has left."""

    output: Folder
    command: Command | None
    traces: Traces | None  # None where the work folder is not known

    @property
    def is_sealed(self) -> bool:
        return self.output.exists(SEAL)

    @property
    def is_copy(self) -> bool:
        """Whether `das estimate` is making it from another folder's measurements."""
        return self.command is not None and self.command.name == "estimate" and "output.path" in self.command.keys

    @property
    def key_id(self) -> str | None:
        """The id of its run key, if it is known to have made one."""
        if self.traces and self.traces.key_id:
            return self.traces.key_id
        return self.command.key_id if self.command else None

    @property
    def is_lost(self) -> bool:
        """Whether it got as far as a key, and now has neither that nor sealed measurements."""
        if self.is_sealed or self.can_measure or self.is_copy:
            return False
        was_estimating = self.command is not None and self.command.name == "estimate"
        return self.output.exists(PLAN) or self.key_id is not None or was_estimating

    @property
    def can_measure(self) -> bool:
        """Whether the measurements can be finished without the input."""
        return self.awaits_seal or (self.traces is not None and self.traces.is_bound)

    @property
    def awaits_seal(self) -> bool:
        """Whether all its measurements are written, and are still in their place."""
        return self.traces is not None and self.traces.awaits_seal and self.output.exists(PLAN)

    @property
    def plan(self) -> Plan | None:
        if self.output.exists(PLAN):
            return plan_from(read_document(self.output, PLAN), self.output.uri)
        return self.traces.plan if self.traces else None


def status(release: str, *, work: str | None = None) -> Status:
    """Look at a release's folders, and change nothing. `work` is needed only if no record names the work folder."""
    output = release_folder(release)
    if output.exists(REPLICATES):
        index = read_index(output)
        raise BadInput(
            f"{output.uri} is no release. It holds {index.finished} of {index.count} replicates, which cost nothing "
            "and leave nothing confidential. Repeating `das replicate` finishes any that are left."
        )
    command = recorded_command(output.uri)
    if output.exists(LINK) or (command and command.name == "link"):
        return _of_linking(output, command)
    if not work and command:
        work = command.keys.get("work.path")
    if not work and not is_s3(output.uri):
        work = usual_work_folder(output.uri)
    found = _Found(output, command, traces_of(output.uri, work) if work else None)
    traces, is_running = found.traces, is_locked(staging_of(output.uri))
    has_left_files = traces is not None and (traces.has_key or traces.has_counts or traces.has_diagnostics)
    if not (command or is_running or has_left_files or output.exists(PLAN) or output.exists(MANIFEST)):
        raise BadInput(f"There is no release at {output.uri}, and no trace of a run to it. Check the path.")

    state: Literal["running", "stopped", "finished"] = "running" if is_running else "stopped"
    if output.exists(MANIFEST):
        state = "finished"
    charged, charge = _charge(found)
    next_command, advice = (None, _waiting_advice(found)) if is_running else _way_on(found)
    if traces and traces.has_records and not is_running:
        copy = f"A copy of the records is in {traces.uri} too. The next run there deletes it, or you can."
        advice = f"{advice} {copy}" if advice else copy
    unknown = False if found.is_sealed else None
    return Status(
        release=output.uri,
        state=state,
        done=_done(found),
        charged=charged,
        charge=charge,
        work=traces.uri if traces else None,
        key_remains=traces.has_key if traces else unknown,
        counts_remain=traces.has_counts if traces else unknown,
        command=str(next_command) if next_command else None,
        advice=advice,
    )


def _of_linking(output: Folder, command: Command | None) -> Status:
    """Give the state of a linked release, which never has a key or true counts."""
    state: Literal["running", "stopped", "finished"] = "running" if is_locked(staging_of(output.uri)) else "stopped"
    done = f"{len(output.list('persons.parquet')):,} files of linked persons are written"
    if output.exists(MANIFEST):
        state, done = "finished", "linked and verified"
    return Status(
        release=output.uri,
        state=state,
        done=done,
        charged=False,
        charge="nothing: linking costs no privacy",
        work=None,
        key_remains=False,
        counts_remain=False,
        command=str(command) if command and state == "stopped" else None,
        advice=None,
    )


def _done(found: _Found) -> str:
    output = found.output
    if output.exists(MANIFEST):
        return "measured, estimated and verified"
    if found.is_sealed:
        if output.exists(CERTIFICATE):
            return "measured, sealed and estimated; not yet verified"
        if found.plan and found.plan.product.groups:
            return f"measured and sealed; {len(output.list(TABLES)):,} files of tables are written"
        solved = sum(name.endswith(".parquet") for name in output.list("microdata"))
        packs = len(open_sealed(output.uri).pack_numbers())
        return f"measured and sealed; {solved:,} of {packs:,} files of microdata are written"
    if found.is_copy:
        return "some of the measurements are copied"
    if found.awaits_seal:
        return "counted and measured; not yet sealed"
    if output.exists(PLAN):
        return f"counted; {len(output.list('nmf')):,} files of noisy measurements are written, and not yet sealed"
    if found.is_lost:
        return "unknown: it had begun, and neither its run key nor its measurements are here"
    if found.can_measure:
        return "counted, and the run key is made; no noise is drawn yet"
    return "no noise is drawn yet"


def _charge(found: _Found) -> tuple[bool | None, str]:
    """Say whether a ledger holds the run's charge, and word that."""
    plan, traces = found.plan, found.traces
    if found.is_sealed and plan:
        account = read_document(found.output, SEAL)["ledger"]
        return account is not None, f"{account_text(plan, account)}; {product_headline(plan.product)}"
    if found.is_copy:
        return False, "nothing: estimating again costs no privacy"
    if found.key_id is None:
        if found.is_lost or traces is None or traces.obstacle:
            return None, "unknown without the run key: see `das ledger`"
        return False, "nothing"
    cost = f"; {product_headline(plan.product)}" if plan else ""
    account = _account(found)
    if account is None:
        return False, f"to no ledger, so this run is unaccounted{cost}"
    try:
        ledger = open_ledger(str(account["path"]), str(account["dataset"]))
        history = ledger.history()
    except (DasError, OSError) as error:
        return None, f"unknown: {error}"
    if not history.entries:  # a run notes its reading there before it makes a key
        return None, f"unknown: the ledger is no longer at {ledger.uri}. Put it back before you go on"
    if entry := history.charge_of(found.key_id):
        return True, f"to {ledger.dataset}, as entry {entry.number} of {ledger.uri}{cost}"
    return False, f"not yet, so going on charges {ledger.uri}{cost}"


def _account(found: _Found) -> Account | None:
    if found.traces and found.traces.is_bound:
        return found.traces.account
    keys = found.command.keys if found.command else {}
    if "ledger.path" not in keys:
        return None
    return {"path": keys["ledger.path"], "dataset": keys["dataset.id"], "revision": keys.get("ledger.revision")}


def _waiting_advice(found: _Found) -> str:
    if is_s3(found.output.uri):
        return "Its lock is fresh. If the run has only just died, the lock will lapse: ask again in a few minutes."
    return "Wait for it to end."


def _way_on(found: _Found) -> tuple[Command | None, str | None]:
    """Give the command that goes on from a run that is not running, and anything else to know."""
    output, command, traces = found.output, found.command, found.traces
    if found.is_sealed:
        advice = None
        if traces and (traces.has_key or traces.has_counts):
            advice = f"The measurements are sealed, so nothing in {traces.uri} is needed for them. Delete it."
        if output.exists(MANIFEST) and command is None:
            return None, advice
        # Unlike `das estimate`, this clears the work folder too. But a product's file may have moved or changed.
        began = command.keys if command and command.name == "run" else {}
        if "input.path" in began and began["product"] in presets("product"):
            return command, None
        kept = ("estimator", "solver", "engine", "local.workers", "spark.master", "spark.driver_memory", "lock.seconds")
        keys = {key: value for key, value in (command.keys if command else {}).items() if key in kept}
        return Command("estimate", {"release": output.uri, **keys}), advice
    if found.is_copy:
        return command, None
    if is_unfinished(output):
        return None, "Repeat the `das import` that began it."
    if traces and traces.obstacle:
        return None, traces.obstacle
    if found.can_measure:
        return _resuming(found)
    if found.is_lost:
        return None, (
            "Only its run key can finish it. If that is in another folder, ask again with work.path=FOLDER. If the "
            "release was moved, ask about it there. If both are lost, new noise would spend the budget again."
        )
    advice = None
    if traces and traces.has_diagnostics:
        advice = f"It was refused or failed, and {traces.uri}/diagnostics, which is confidential, says why."
    if command is None or "input.path" not in command.keys:
        return None, advice or "Nothing was spent. Repeat the command, or the call of `das.protect`, that began it."
    return command, advice


def _resuming(found: _Found) -> tuple[Command | None, str | None]:
    """Give the command that finishes the measurements with the key that was found."""
    command, plan = found.command, found.plan
    assert plan is not None and found.traces is not None
    if command is None:
        return _guessed(found), "Its own command was not recorded. Add any estimator, solver and product file it had."
    if "input.path" not in command.keys and any(
        reason not in (SEEDED, BUILT_ON_NOT_PRIVATE) for reason in plan.not_private
    ):
        return None, "Repeat the call of `das.protect` that began it, since its tables are marked as not private."
    keys = {"input.path": _NO_INPUT, **command.keys}
    if found.traces.uri != keys.get("work.path", usual_work_folder(found.output.uri)):  # it has moved
        keys["work.path"] = found.traces.uri
    return Command(command.name, keys), None


def _guessed(found: _Found) -> Command:
    """Make up the command of a run that an earlier version began, from its plan. Another plan would be refused."""
    plan, account = found.plan, _account(found) or {}
    assert plan is not None and found.traces is not None
    budget = plan.product.budget
    keys = {
        "input.path": _NO_INPUT,
        "output.path": found.output.uri,
        "work.path": found.traces.uri,
        "product": plan.product.name if plan.product.name in presets("product") else "PRODUCT.yaml",
        "spine": plan.spine.name,
        "spine.follow": ",".join(plan.spine.follow) or None,
        "given.release": "RELEASE" if plan.given else None,
        "budget.mechanism": budget.mechanism,
        f"budget.{budget.unit}": budget.total,
        "noise.test_seed": 0 if SEEDED in plan.not_private else None,  # the key is made
        "ledger.path": account.get("path"),
        "dataset.id": account.get("dataset"),
        "ledger.revision": account.get("revision"),
    }
    return Command("run", written(dict(keys)))


def unfinished_run(release: str, *, work: str | None = None) -> Status | None:
    """Give the status of a run that has begun and not finished, if there is one and it can be told."""
    with suppress(DasError, OSError):
        found = status(release, work=work)
        if found.state == "running" or (found.state == "stopped" and (found.command or found.advice)):
            return found
    return None


def add_status(error: DasError) -> None:
    """Add the status of the run to an error that comes of meeting an unfinished one."""
    if error.release and (found := unfinished_run(error.release, work=error.work)):
        error.args = (f"{error}\n\n{found}",)
