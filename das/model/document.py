"""YAML read as text, and a cursor over it that names the key in every error.

Scalars stay strings: YAML's own typing would read the code `010` as octal and the share `0.1` as a float.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NoReturn

import yaml

from das.errors import BadInput, suggest

_NUMBER = re.compile(r"[+-]?(\d+/\d+|(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?)", re.IGNORECASE)
MAX_BYTES = 2_000_000
MAX_VALUES = 200_000  # with every alias written out
_MAX_DEPTH = 30
_MAX_DIGITS = 1000
_LARGEST = 10**300  # of a number, or of its inverse: any between is safe as a float


class _TextLoader(yaml.CBaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Build a mapping, refusing a repeated key, of which YAML would silently keep the last."""
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key must be a single word", problem_mark=key.start_mark)
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value} is repeated", problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_yaml(data: bytes, source: str) -> dict[str, Any]:
    """Parse a YAML file into its keys, with every scalar as text. `source` names the file in errors."""
    try:
        _check_extent(data, source)
        document = yaml.load(data, _TextLoader)
    except yaml.YAMLError as error:
        raise BadInput(f"{source} is not valid YAML: {' '.join(str(error).split())}. Correct that line.") from None
    if not isinstance(document, dict):
        raise BadInput(f"{source} does not hold YAML keys. Write it as `key: value` lines.")
    return document


def _check_extent(data: bytes, source: str) -> None:
    """Refuse what would be too deep or too large once built. An alias of a few bytes can stand for any number."""
    values = characters = 0
    opened: list[tuple[str | None, int, int]] = []  # each open list or mapping: its anchor, and the counts before it
    anchored: dict[str | None, tuple[int, int]] = {}
    for event in yaml.parse(data, _TextLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values, characters))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before = opened.pop()
            anchored[anchor] = values - values_before, characters - characters_before
        elif isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = 1, len(event.value)
            values, characters = values + 1, characters + len(event.value)
        elif isinstance(event, yaml.AliasEvent):
            more_values, more_characters = anchored.get(event.anchor, (0, 0))  # loading refuses an unknown one
            values, characters = values + more_values, characters + more_characters
        if len(opened) > _MAX_DEPTH:
            raise BadInput(f"{source} is nested more than {_MAX_DEPTH} deep, which is the limit. Check its brackets.")
        if values > MAX_VALUES or characters > MAX_BYTES:
            raise BadInput(
                f"{source} is too large, with its aliases written out: the limit is {MAX_VALUES:,} values and "
                f"{MAX_BYTES:,} characters. Use ranges such as 0..99 in place of long lists."
            )


@dataclass(frozen=True)
class Node:
    """A value of a document or of the settings, with the key that leads to it."""

    value: Any
    key: str = ""
    source: str = ""

    def fail(self, problem: str) -> NoReturn:
        """Refuse this value, naming its file and its key."""
        raise BadInput(": ".join(text for text in (self.source, self.key, problem) if text))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put this key in front of an error from code that does not know it."""
        try:
            yield
        except BadInput as error:
            self.fail(str(error))

    def __bool__(self) -> bool:
        """Say whether there is a value here: one that is neither null nor empty."""
        return self.value not in (None, "", "null", "~", [], {})

    def get(self, name: str, default: Any = None) -> "Node":
        """Step down to a key that may be absent."""
        key = f"{self.key}.{name}" if self.key else name
        return Node(self._mapping().get(name, default), key, self.source)

    def __getitem__(self, name: str) -> "Node":
        """Step down to a key that is required."""
        child = self.get(name)
        if not child:
            child.fail("this key is required. Add it.")
        return child

    def written(self, name: str) -> "Node":
        """Step down to a key that is required, and whose value may be blank."""
        if name in self._mapping():
            return self.get(name)
        return self[name]

    def only(self, *names: str) -> "Node":
        """Refuse any key but these. Returns this node."""
        allowed = set(names)
        for name in self._mapping():
            if name not in allowed:
                self.get(name).fail(f"unknown key. {suggest(name, names)}")
        return self

    def items(self) -> list[tuple[str, "Node"]]:
        """List the keys under this one, each with its node."""
        return [(name, self.get(name)) for name in self._mapping()]

    def each(self) -> list["Node"]:
        """List the items of a list. One value stands for a list of one."""
        if not isinstance(self.value, list):
            return [self] if self else []
        return [Node(item, f"{self.key}[{i}]", self.source) for i, item in enumerate(self.value)]

    def text(self) -> str:
        """Read a single value as text."""
        if not isinstance(self.value, str):
            self.fail("expected a single value. Remove the list or the keys under it.")
        return self.value

    def texts(self) -> tuple[str, ...]:
        """Read a list, or a single value, as texts."""
        return tuple(item.text() for item in self.each())

    def codes(self) -> tuple[str, ...]:
        """Read a list of codes, or a single one. `''` and `null` alone are the code of a blank cell."""
        if self.value in ("", "null", "~"):
            return ("",)
        return self.texts()

    def choice(self, *options: str) -> str:
        """Read a text that must be one of the options."""
        if self.text() not in options:
            self.fail(f"{self.value!r} is not allowed. {suggest(self.value, options)}")
        return self.value

    def flag(self) -> bool:
        """Read `true` or `false`, in any case. No value is false."""
        if not self:
            return False
        lowered = Node(self.text().lower(), self.key, self.source)
        return lowered.choice("true", "false") == "true"

    def number(self) -> Fraction:
        """Read a decimal or a fraction, exactly."""
        text = self.text().replace("_", "").replace(" ", "")
        if not _NUMBER.fullmatch(text) or re.search(r"/0+$", text):
            self.fail(f"{self.value!r} is not a number. Write one such as 0.5, 1e-10 or 1/3.")
        if len(text) > _MAX_DIGITS:
            self.fail(f"this number is too long. Write it in at most {_MAX_DIGITS:,} characters.")
        number = Fraction(text)
        if number and not Fraction(1, _LARGEST) <= abs(number) <= _LARGEST:
            self.fail(f"{text[:30]} is out of range. Give a number whose size is from 1e-300 to 1e300.")
        return number

    def positive(self) -> Fraction:
        """Read a number above 0."""
        if self.number() <= 0:
            self.fail(f"{self.value} is not allowed. Give a number above 0.")
        return self.number()

    def whole(self, least: int = 0, most: int = 2**63 - 1) -> int:
        """Read a whole number from `least` to `most`."""
        number = self.number()
        if number.denominator != 1 or not least <= number <= most:
            self.fail(f"{self.value} is not allowed. Give a whole number from {least:,} to {most:,}.")
        return int(number)

    def _mapping(self) -> dict[str, Any]:
        if not self:
            return {}
        if not isinstance(self.value, dict):
            self.fail("expected keys with values. Write them as `key: value`.")
        return self.value
