"""A table with a name and a fixed layout, each of whose cells adds up some of a histogram's."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from das.model.arrays import Bools, Ints
from das.model.document import Node
from das.model.schema import Attribute, Axis, Query, Schema, Selection


@dataclass(frozen=True)
class Cell:
    """One figure of a table."""

    label: str  # with the headings above it
    selections: tuple[Selection, ...]  # whose records it adds up. Only a heading of a tally has more than one.


@dataclass(frozen=True)
class MedianOf:
    """The attribute whose median a table gives."""

    attribute: int
    spans: tuple[tuple[float, float], ...]  # where each of its levels begins and ends


@dataclass(frozen=True, eq=False)
class NamedTable:
    """A table, as its YAML describes it. `das.model.tables_yaml.parse_tables` makes them."""

    name: str
    title: str
    schema: Schema  # in whose words it is written
    where: Selection  # the records that it is about
    cells: tuple[Cell, ...]
    cell_names: tuple[str, ...]
    of: Query | None  # the cross-tabulation that it adds up, if it names one
    median: MedianOf | None
    per: str | None  # if it gives averages: the table whose counts its own are divided by
    unconfirmed: str  # what in it could not be checked against the publisher's own table
    written_cells: Node  # for a later table that has the same cells

    @property
    def labels(self) -> list[str]:
        """The cells' labels."""
        return [cell.label for cell in self.cells]

    @property
    def needs(self) -> list[str]:
        """The attributes or recodes that a product must have, to give this table."""
        if self.of:
            return [axis.name for axis in self.of.axes]
        return [attribute.name for attribute in self.schema.attributes]

    def fits(self, schema: Schema) -> bool:
        """Say whether a schema can give this table.

        It must have the axes of `of`, in the same order and sizes; or else every attribute of the table's own schema.
        """
        if not self.of:
            return all(attribute in schema.attributes for attribute in self.schema.attributes)
        sizes = [(axis.name, axis.size) for axis in self.of.axes]
        found = [axis for axis in schema.axes if (axis.name, axis.size) in sizes]
        found.sort(key=lambda axis: axis.attribute)
        are_apart = len({axis.attribute for axis in found}) == len(found)
        return are_apart and [(axis.name, axis.size) for axis in found] == sizes

    def query(self, schema: Schema) -> Query:
        """Give the query whose answers `sums` adds up, in a schema that `fits`."""
        if self.of:
            return Query(self.name, tuple(schema.axis(name) for name in self.needs))
        moved = (replace(axis, attribute=schema.axis(axis.name).attribute) for axis in self.axes)
        return Query(self.name, tuple(moved))

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        """The axes of `of`, or else the coarsest that tell the cells apart. Few answers keep an area's counts small."""
        if self.of:
            return self.of.axes
        selections = [self.where, *(selection for cell in self.cells for selection in cell.selections)]
        conditions = {(axis.name, groups): axis for selection in selections for axis, groups in selection}
        cuts: dict[int, list[Bools]] = {}
        for (_, groups), axis in conditions.items():
            cuts.setdefault(axis.attribute, []).append(_levels_in(axis, groups))
        axes = {number: _coarsest(number, self.schema.attributes[number], found) for number, found in cuts.items()}
        if self.median:
            axes[self.median.attribute] = self.schema.axes[self.median.attribute]
        return tuple(axes[number] for number in sorted(axes))

    @cached_property
    def sums(self) -> Ints:
        """By answer and then cell, how many times the cell counts the answer."""
        in_table = self._answers_in(self.where)
        sums = np.zeros((len(in_table), len(self.cells)), np.int64)
        for number, cell in enumerate(self.cells):
            for selection in cell.selections:
                sums[:, number] += in_table & self._answers_in(selection)
        return sums

    @cached_property
    def level_of_answer(self) -> dict[int, Ints]:
        """By attribute, the first of its levels in each answer. The cells treat the answer's other levels alike."""
        whole = Query(self.name, self.axes)
        groups = np.indices(whole.shape).reshape(len(self.axes), whole.size)
        return {
            axis.attribute: np.unique(axis.groups, return_index=True)[1][group]
            for axis, group in zip(self.axes, groups)
        }

    def _answers_in(self, selection: Selection) -> Bools:
        inside = np.ones(Query(self.name, self.axes).size, bool)
        for axis, groups in selection:
            inside &= _levels_in(axis, groups)[self.level_of_answer[axis.attribute]]
        return inside


def _levels_in(axis: Axis, groups: tuple[int, ...]) -> Bools:
    """Flag the levels of an axis's attribute that lie in some of its groups."""
    is_chosen = np.zeros(axis.size, bool)
    is_chosen[list(groups)] = True
    return is_chosen[list(axis.groups)]


def _coarsest(number: int, attribute: Attribute, cuts: list[Bools]) -> Axis:
    """Make the recode of an attribute in which levels share a group if no cut parts them."""
    _, first, group = np.unique(np.packbits(cuts, axis=0), axis=1, return_index=True, return_inverse=True)
    in_order = np.argsort(np.argsort(first))
    labels = tuple(attribute.labels[level] for level in np.sort(first))
    codes = tuple((str(each),) for each in range(len(labels)))
    return Axis(attribute.name, number, groups=tuple(in_order[group.ravel()].tolist()), labels=labels, codes=codes)
