"""What a run is asked to do."""

from dataclasses import dataclass

from das.confidential.ingest.source import Input
from das.confidential.measure.key import Account, account_of
from das.engine.tasks import Engine
from das.model.neighbours import Earlier
from das.model.plan import Plan
from das.public.release.method import Method
from das.store.command import Command
from das.store.ledger import Charge, Ledger, charge_for


@dataclass(frozen=True, kw_only=True)
class Request:
    """All that one run is asked to do."""

    plan: Plan
    method: Method | None  # None to stop at the seal
    engine: Engine
    input: Input
    output: str
    lock_seconds: int
    command: Command | None = None  # that repeats this request, to be shown if the run stops
    work: str | None = None
    given: str | None = None
    builds_on: tuple[Earlier, ...] = ()  # the given release, and those that it was given
    publish: tuple[str, ...] | None = None  # the geography's further columns to keep; None for all
    ledger: Ledger | None = None
    revision: str | None = None
    test_seed: int | None = None
    blocks_per_task: int | None = None

    @property
    def account(self) -> Account | None:
        """What the run's key is charged to, if there is a ledger."""
        return account_of(self.ledger, self.revision) if self.ledger else None

    @property
    def charge(self) -> Charge:
        """What the run asks the ledger to pay for."""
        return charge_for(self.plan, self.output, self.revision, self.builds_on)
