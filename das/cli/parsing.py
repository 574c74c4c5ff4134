"""From `key=value` strings to a command's structured config.

Hydra's own override grammar is not used. It would take the commas and equals signs of a path for its syntax, 06 for 6
and 0.1 for a float, and composing takes longer than a small run does.
"""

import copy
import re
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, TypeVar

from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from das.cli.declaring import Key, keys_of
from das.cli.keys import command_of
from das.cli.values import refuse_missing
from das.errors import BadInput, suggest
from das.model.document import Node

Config = TypeVar("Config")


def parse(config: type[Config], overrides: Sequence[str]) -> Config:
    """Read and check a command's overrides. Of a key that is repeated, the last value counts."""
    command = command_of(config)
    keys = keys_of(command.config)
    typed = _by_key(command.name, keys, overrides)
    merged = copy.deepcopy(stored(command.config))
    for key in keys.values():
        node = Node(_value(key, typed.get(key.name)), key.name)
        if key.is_required and not node:
            refuse_missing(key.name)
        # A blank value stands for no value, but never for a default: `product=$UNSET` must not pick a product.
        if key.name in typed and (node or key.default or key.about.reads_blank):
            _put(merged, key, node)
    # Unresolved, since ${...} in a path is only text.
    return _instance(config, OmegaConf.to_container(merged, resolve=False))


@cache
def stored(config: type) -> DictConfig:
    """Give a command's config from Hydra's store, where it is `das_COMMAND`. It is put there on first use."""
    name = f"das_{command_of(config).name}"
    ConfigStore.instance().store(name=name, node=config, provider="das")
    return ConfigStore.instance().load(f"{name}.yaml").node


def _by_key(command: str, keys: dict[str, Key], overrides: Sequence[str]) -> dict[str, str]:
    typed = {}
    for override in overrides:
        name, equals, value = override.partition("=")
        name = name.lstrip("+")
        if not equals:
            raise BadInput(f"{override!r} is not of the form key=value. See `das {command} --help`.")
        if name not in keys:
            raise BadInput(f"`das {command}` has no key {name}. {suggest(name, keys)}")
        typed[name] = value
    return typed


def _value(key: Key, typed: str | None) -> str | list[str] | None:
    if typed is None:
        return None
    if key.about.may_be_list and re.fullmatch(r"\[.*\]", typed):
        items = [item.strip() for item in typed[1:-1].split(",")]
        return [_unquoted(item) for item in items if item]
    return _unquoted(typed)


def _unquoted(value: str) -> str:
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        return value[1:-1]
    return value


def _put(merged: DictConfig, key: Key, node: Node) -> None:
    try:
        OmegaConf.update(merged, key.path, key.about.read(node), merge=False)
    except OmegaConfBaseException:
        raise BadInput(
            f"The overrides cannot be read: Error merging override {key.name}='{node.value}'. Check their quotes."
        ) from None


def _instance(config: Any, container: Any) -> Any:
    """Build the dataclasses from plain values, as `OmegaConf.to_object` would if it could leave them unresolved."""
    arguments = {}
    for field in fields(config):
        value = container[field.name]
        if is_dataclass(field.type):
            value = _instance(field.type, value)
        elif isinstance(value, list):
            value = tuple(value)
        arguments[field.name] = value
    return config(**arguments)
