"""How a key is declared, as a field of a Hydra structured config, and how the declarations are listed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from typing import Any

from das.cli import values
from das.model.document import Node

_MISSING = "???"  # Hydra's mark for a value that must be given


@dataclass(frozen=True, kw_only=True)
class About:
    """All that is declared of a key, beside its field's name, type and default."""

    help: str
    read: Callable[[Node], Any] = values.text  # from what was typed to the field's type
    otherwise: str | None = None  # for the help: what happens without the key, where no one value says it
    may_be_list: bool = False  # [A,B] is a list, and not text
    reads_blank: bool = False  # an empty value means something else than leaving the key out
    names_section: bool = False  # it is typed as its section's name alone, as a choice in a Hydra config group is
    listed_last: bool = False


def key(help: str, default: Any = None, **about: Any) -> Any:
    """Declare a key that may be left out. `about` takes the fields of `About`."""
    return field(default=default, metadata={"about": About(help=help, **about)})


def required(help: str, **about: Any) -> Any:
    """Declare a key that must be given."""
    return key(help, default=_MISSING, **about)


def section(config: type) -> Any:
    """Declare the keys whose names begin with this field's name and a dot."""
    return field(default_factory=config)


@dataclass(frozen=True)
class Key:
    """One declared key of a command."""

    name: str  # as it is typed
    path: str  # in the structured config
    default: Any
    about: About

    @property
    def is_required(self) -> bool:
        """Whether the command cannot do without it."""
        return self.default == _MISSING


@cache
def keys_of(config: type) -> dict[str, Key]:
    """List a structured config's keys by name: the required ones first, and the engine's last."""
    ordered = sorted(_declared(config, prefix=""), key=lambda each: (not each.is_required, each.about.listed_last))
    return {each.name: each for each in ordered}


def _declared(config: type, prefix: str) -> Iterator[Key]:
    for each in fields(config):
        path = prefix + each.name
        if isinstance(each.type, type) and is_dataclass(each.type):
            yield from _declared(each.type, prefix=f"{path}.")
            continue
        about = each.metadata["about"]
        name = prefix.removesuffix(".") if about.names_section else path
        yield Key(name=name, path=path, default=each.default, about=about)
