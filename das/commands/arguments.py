"""Arguments that several commands take. Their errors name the command line's keys."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

from das.engine.choice import EngineChoice, choose_engine
from das.engine.tasks import Engine
from das.errors import BadInput
from das.model.document import Node
from das.store.ledger import Ledger, open_ledger


@dataclass(frozen=True)
class LedgerChoice:
    """A ledger's folder, and the population's name in it."""

    path: str
    dataset: str

    def open(self) -> Ledger:
        """Give the dataset's account. It need not have any entry yet."""
        return open_ledger(self.path, self.dataset)


def record_read(ledger: LedgerChoice | None, command: str, source: str) -> None:
    """Note in the ledger, if there is one, that a command reads confidential data."""
    if ledger:
        ledger.open().record_read(command, source)


def engine_or_default(engine: Engine | None) -> Engine:
    """Give the caller's engine. If there is none, give Spark where there is Java, and this machine's cores if not."""
    return engine or choose_engine(EngineChoice())


def one_of(options: Iterable[str], value: str, *, key: str) -> str:
    """Give the value, or refuse it if it is not among the options."""
    return Node(value, key).choice(*options)


def number_node(number: Fraction | None, *, key: str) -> Node:
    """Wrap a number as a product's file would hold it, so that the same checks serve both."""
    if number is None:
        return Node(None, key)
    return Node(str(number), key)


def check_some(releases: Iterable[str]) -> tuple[str, ...]:
    """Give the releases' folders, and refuse an empty list."""
    if isinstance(releases, str):
        raise TypeError("Give a list of releases, and not one string.")
    folders = tuple(releases)
    if not folders:
        raise BadInput("release is required. Add release=... to the command.")
    return folders
