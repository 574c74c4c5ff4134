"""The cells of a histogram, and the queries that partition them."""

import itertools
import math
import re
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache

import numpy as np

from das.errors import BadInput, suggest
from das.model.arrays import Bools, Ints

MAX_CELLS = 2_000_000
_WHOLE = r"[0-9]{1,30}"
RANGE = re.compile(rf"({_WHOLE})\.\.({_WHOLE})")
_WHOLE_NUMBER = re.compile(r"\+?([0-9]+)(?:[.,]0{1,2})?")


def canonical(code: str) -> str:
    """Put a code in the form in which it is compared: `01`, ` 1` and `1.0` are all `1`."""
    code = code.strip()
    whole = _WHOLE_NUMBER.fullmatch(code)
    if not whole:
        return code
    return whole[1].lstrip("0") or "0"


@dataclass(frozen=True)
class Attribute:
    """One axis of the histogram, and how its levels are written in a table.

    `codes[level]` lists the rows of values in `columns` that mean that level; microdata use the first. With
    `edges`, the column is a number, and level i runs from `edges[i]` up to but not including `edges[i + 1]`.
    """

    name: str
    columns: tuple[str, ...]
    codes: tuple[tuple[tuple[str, ...], ...], ...]
    labels: tuple[str, ...]
    edges: tuple[float, ...] = ()
    also: tuple[tuple[str, tuple[str, ...]], ...] = ()  # further output columns, with a value per level
    is_written_as_labels: bool = False  # whether microdata have its labels, under its name, in place of its columns

    @property
    def size(self) -> int:
        """The number of levels."""
        return len(self.codes)

    @property
    def all_columns(self) -> tuple[str, ...]:
        """The columns that it reads, and then the further ones that microdata have for it."""
        further = [name for name, _ in self.also]
        if self.is_written_as_labels and self.name.upper() not in map(str.upper, self.columns):
            further.append(self.name)
        return (*self.columns, *further)

    def output_codes(self) -> dict[str, list[str]]:
        """Give the code that each level is written as in the microdata, in each column that it fills."""
        codes = {name: list(values) for name, values in self.also}
        if self.is_written_as_labels:
            return codes | {self.name: list(self.labels)}
        return codes | self._first_codes()

    def input_codes(self) -> dict[str, list[str]]:
        """Give the codes that a row of the input could have for each level, by their column's name in capitals."""
        codes = {name: list(values) for name, values in self.also} | self._first_codes()
        return {name.strip().upper(): values for name, values in codes.items()}

    def _first_codes(self) -> dict[str, list[str]]:
        return {name: [accepted[0][at] for accepted in self.codes] for at, name in enumerate(self.columns)}

    def spans(self) -> tuple[tuple[float, float], ...]:
        """Give where each level begins and ends, if the attribute is a quantity. A whole number runs up to the next."""
        if self.edges:
            return tuple(itertools.pairwise(self.edges))
        codes = [" ".join(itertools.chain(*rows)) for rows in self.codes]
        starts = [int(code) for code in codes if re.fullmatch(r"[0-9]{1,9}", code)]
        # Codes with labels of their own, such as 1 for Male, are no quantities.
        if len(starts) < len(codes) or starts != sorted(starts) or list(self.labels) != codes:
            return ()
        return tuple((start, start + 1) for start in starts)


@dataclass(frozen=True)
class Axis:
    """An attribute, or a recode of one: a partition of that attribute's levels."""

    name: str
    attribute: int
    groups: tuple[int, ...]  # the group of each level of the attribute
    labels: tuple[str, ...]
    codes: tuple[tuple[str, ...], ...]  # by which a user may name each group

    @property
    def size(self) -> int:
        """The number of groups."""
        return len(self.labels)

    @property
    def is_whole_attribute(self) -> bool:
        """Whether each level of the attribute is a group of its own, in the same order."""
        return self.groups == tuple(range(len(self.groups)))

    def select(self, word: str) -> list[int]:
        """Find the groups that a code, a label or a range of codes such as `18..64` names, or refuse."""
        found = self._by_code.get(canonical(word)) or self._by_label.get(word.strip().lower())
        if not found and (span := RANGE.fullmatch(word.strip())):
            start = bisect_left(self._by_number, (int(span[1]),))
            stop = bisect_left(self._by_number, (int(span[2]) + 1,))
            found = sorted({group for _, group in self._by_number[start:stop]})
        if not found:
            raise BadInput(f"{self.name} has no code or label {word!r}. {suggest(word, self.labels)}")
        return list(found)

    def matching(self, pattern: str) -> list[int]:
        """Find the groups whose labels fit a pattern such as `*Black*`. A word with no `*` is no pattern."""
        if "*" not in pattern:
            return []
        return [group for group, label in enumerate(self.labels) if fnmatchcase(label.lower(), pattern.lower())]

    @cached_property
    def _by_code(self) -> dict[str, list[int]]:
        return _index((code, group) for group, codes in enumerate(self.codes) for code in codes)

    @cached_property
    def _by_label(self) -> dict[str, list[int]]:
        return _index((label.lower(), group) for group, label in enumerate(self.labels))

    @cached_property
    def _by_number(self) -> list[tuple[int, int]]:
        """Each code that is a whole number, with its group, in order."""
        numbers = ((code, groups) for code, groups in self._by_code.items() if re.fullmatch(_WHOLE, code))
        return sorted((int(code), group) for code, groups in numbers for group in groups)


def _index(pairs: Iterable[tuple[str, int]]) -> dict[str, list[int]]:
    index: dict[str, list[int]] = {}
    for word, group in dict.fromkeys(pairs):
        index.setdefault(word, []).append(group)
    return index


@dataclass(frozen=True)
class Query:
    """A cross-tabulation. It has at most one axis per attribute, so every cell counts in exactly one answer."""

    name: str
    axes: tuple[Axis, ...]  # in histogram order

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of groups on each axis."""
        return tuple(axis.size for axis in self.axes)

    @property
    def size(self) -> int:
        """The number of answers."""
        return math.prod(self.shape)


def is_finer(fine: Query, coarse: Query) -> bool:
    """Say whether each answer of `coarse` is a sum of those of `fine`."""
    return all(any(divides(ours, theirs) for ours in fine.axes) for theirs in coarse.axes)


def divides(fine: Axis, coarse: Axis) -> bool:
    """Say whether each group of `coarse` is made of whole groups of `fine`."""
    return fine.attribute == coarse.attribute and len(set(zip(fine.groups, coarse.groups))) == len(set(fine.groups))


Selection = tuple[tuple[Axis, tuple[int, ...]], ...]  # the cells that lie in one of the listed groups on every axis


@dataclass(frozen=True)
class Schema:
    """The attributes whose levels make a histogram's cells, and the axes that a query may use."""

    attributes: tuple[Attribute, ...]
    axes: tuple[Axis, ...]  # the attributes, then the recodes

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of levels of each attribute."""
        return tuple(attribute.size for attribute in self.attributes)

    @property
    def size(self) -> int:
        """The number of cells."""
        return math.prod(self.shape)

    def stride(self, attribute: int) -> int:
        """Give how far apart two cells are that differ by one level of an attribute."""
        return math.prod(self.shape[attribute + 1 :])

    def levels(self, cells: Ints, attribute: int) -> Ints:
        """Give some cells' levels of an attribute."""
        return cells // self.stride(attribute) % self.attributes[attribute].size

    def without(self, cells: Ints, attributes: Iterable[int]) -> Ints:
        """Put some cells at the first level of each of these attributes."""
        for attribute in attributes:
            cells = cells - self.levels(cells, attribute) * self.stride(attribute)
        return cells

    def axis(self, name: str) -> Axis:
        """Find the attribute or recode with this name, or refuse."""
        for axis in self.axes:
            if axis.name == name:
                return axis
        raise BadInput(f"There is no attribute or recode {name!r}. {suggest(name, (a.name for a in self.axes))}")

    def query(self, name: str) -> Query:
        """Parse `total`, `detailed`, or axes joined by `*`."""
        if name == "total":
            return Query(name, ())
        if name == "detailed":
            return Query(name, self.axes[: len(self.attributes)])
        axes = [self.axis(word.strip()) for word in name.split("*")]
        axes.sort(key=lambda axis: axis.attribute)
        if len({axis.attribute for axis in axes}) < len(axes):
            raise BadInput(f"The query {name!r} uses one attribute twice. Keep one recode of each attribute.")
        return Query(name, tuple(axes))

    def cells_in(self, selection: Selection) -> Bools:
        """Flag the cells that a selection holds."""
        inside = np.ones(self.shape, bool)
        for axis, groups in selection:
            inside &= _along(np.isin(axis.groups, groups), axis.attribute, len(self.shape))
        return inside.ravel()


def schema_of_answers(query: Query) -> Schema:
    """Make the schema whose cells are a query's answers, so that those can be stored as histograms."""
    axes = query.axes or (Axis("total", attribute=0, groups=(), labels=("Total",), codes=()),)
    return Schema(tuple(Attribute(axis.name, (), ((),) * axis.size, axis.labels) for axis in axes), ())


@lru_cache(maxsize=128)
def answer_of_cell(shape: tuple[int, ...], query: Query) -> Ints:
    """Give the answer that each cell counts in. Cells and answers are both numbered row-major."""
    answer = np.zeros(shape, np.int32)
    for axis in query.axes:
        answer = answer * axis.size + _along(np.array(axis.groups, np.int32), axis.attribute, len(shape))
    return answer.ravel()


def _along(values: Ints, dimension: int, dimensions: int) -> Ints:
    """Shape a vector so that it broadcasts along one dimension of a histogram."""
    return values.reshape([-1 if d == dimension else 1 for d in range(dimensions)])
