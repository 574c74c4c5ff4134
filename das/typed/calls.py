"""What every function of the typed API does with its arguments, its notices and its errors."""

import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from das import progress
from das.commands.arguments import one_of
from das.commands.status import add_status
from das.engine.choice import ENGINES, EngineChoice, choose_engine
from das.engine.tasks import Engine
from das.errors import BadInput, DasError, DasWarning

Path: TypeAlias = str | os.PathLike[str]
Table: TypeAlias = Path | Any  # a path, or a pandas, Arrow or Spark table

_LOG = logging.getLogger("das")
_FRAMES_TO_CALLER = 4  # from `quietly`, through contextlib and the API's function


@dataclass
class Notes(progress.Listener):
    """Keeps what a call has to say. All of it goes to the logger `das`, which shows nothing unless it is asked to."""

    all: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def notice(self, message: str) -> None:
        """Keep a notice."""
        _LOG.info("%s", message)
        self.all.append(message)

    def warning(self, message: str) -> None:
        """Keep a warning, which the caller will be given."""
        self.notice(message)
        self.warnings.append(message)

    @contextmanager
    def stage(self, title: str, fraction_done: progress.FractionDone) -> Iterator[None]:
        """Log that a stage begins."""
        _LOG.info("%s", title)
        yield


@contextmanager
def quietly() -> Iterator[Notes]:
    """Print nothing during a call, and give its warnings when it ends.

    They wait, since a program may turn warnings into errors, and none must stop a run halfway.
    """
    notes = Notes()
    try:
        with progress.reported_to(notes):
            yield notes
    except DasError as error:
        add_status(error)
        raise
    for message in notes.warnings:
        warnings.warn(message, DasWarning, stacklevel=_FRAMES_TO_CALLER)


def path_or_table(table: Table) -> Any:
    """Write a path of any type as text, and leave anything else as it is."""
    return os.fspath(table) if isinstance(table, os.PathLike) else table


def folder_named(path: Path, argument: str) -> str:
    """Write a folder's path as text, or refuse whatever else was given as this argument."""
    if not isinstance(path, str | os.PathLike):
        raise BadInput(f"{argument}= takes the path of a folder, and not a {type(path).__name__}.")
    return os.fspath(path)


def names_of(columns: str | Sequence[Any]) -> tuple[str, ...]:
    """Give one column's name, or several, as a tuple. pandas lets a name be a number."""
    if isinstance(columns, str | int):
        return (str(columns),)
    return tuple(map(str, columns))


def engine_named(name: str | None) -> Engine:
    """Give the engine "spark" or "local", or with no name the usual one."""
    return choose_engine(EngineChoice(name=name and one_of(ENGINES, name, key="engine")))
