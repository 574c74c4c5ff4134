"""The rules by which persons form whole households, in the words of a product of persons and one of households."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from das.model.agreement import agreement_of
from das.model.arrays import Bools, Floats, Ints
from das.model.product import Product
from das.model.schema import Axis, Query, Selection

HEAD, ALONE = 0, 1  # the first two of `LinkRules.roles`
MOST_GAP = 200  # in years, either way: any greater is taken for this


class Role(NamedTuple):
    """How a member may stand to the head. A gap is the member's age less the head's."""

    level: int  # of the persons' attribute
    gap: float = 0  # the usual one
    spread: float | None = None  # about that. Without it, all gaps are as likely.
    least_gap: int = -MOST_GAP
    most_gap: int = MOST_GAP
    same_sex: bool | None = None  # None if it may be either


class Case(NamedTuple):
    """A level of one of the households' attributes, and what must hold of a household's members for it."""

    level: int
    head: Selection
    has: tuple[int, ...]  # some member has one of these levels of the role, if any are listed
    sizes: tuple[int, ...]  # the number of members is one of these, if any are listed

    @property
    def always_holds(self) -> bool:
        """Whether it has no conditions, as is so of each attribute's last case."""
        return not (self.head or self.has or self.sizes)


class Members(NamedTuple):
    """All that a `Case` may ask of some households."""

    head_cells: Ints
    sizes: Ints
    have: Callable[[tuple[int, ...]], Bools]  # says which have a member in one of these levels of the role


@dataclass(frozen=True, eq=False)
class LinkRules:
    """A `link` section. `das.model.link_yaml.parse_link` makes one."""

    persons: Product
    households: Product
    key: str  # the column that joins the two tables
    members: Selection  # the persons who live in households
    occupied: Selection  # the units that are households
    role: Axis
    roles: tuple[Role, ...]  # the head's, that of a head who lives alone, and then the others
    age: Axis | None
    sex: Axis | None
    at_most_one: tuple[tuple[int, ...], ...]  # sets of levels of the role
    alike: tuple[Axis, ...]  # on which members are usually like their head
    follows: dict[int, tuple[Case, ...]]  # by the households' attribute. The first case that holds gives its level.
    shared: dict[int, int]  # the persons' attributes that repeat one of their household's
    person_tables: tuple[Query, ...]  # to stay near, beside the product's own
    household_tables: tuple[Query, ...]

    def tables_of(self, product: Product) -> list[Query]:
        """List the tables of a release that linking is to stay near."""
        tables = list(product.tables)
        if product is self.persons:
            tables += self.person_tables
        if product is self.households:
            tables += self.household_tables
        return list({table.axes: table for table in tables}.values())

    @property
    def kept(self) -> Query:
        """The partition of the persons' cells whose counts linking never moves: that of their own given release."""
        agreement = agreement_of(self.persons)
        return agreement.held if agreement.repeats_counts else Query("total", ())

    @cached_property
    def is_member(self) -> Bools:
        """Flags for the persons' cells that live in households."""
        return self.persons.schema.cells_in(self.members)

    @cached_property
    def is_occupied(self) -> Bools:
        """Flags for the households' cells that have members."""
        return self.households.schema.cells_in(self.occupied)

    @property
    def cases(self) -> list[Case]:
        """Every case of `follows`."""
        return [case for cases in self.follows.values() for case in cases]

    @property
    def role_levels(self) -> Ints:
        """Each role's level."""
        return np.array([role.level for role in self.roles])

    def groups(self, axis: Axis | None, cells: Ints) -> Ints:
        """Give the group of each of some persons' cells on an axis. With no axis, all are in one."""
        if axis is None:
            return np.zeros(len(cells), np.int64)
        return np.array(axis.groups)[self.persons.schema.levels(cells, axis.attribute)]

    def ages(self, cells: Ints) -> Ints:
        """Give the age in whole years of each of some persons' cells. Without an attribute for it, all are 0."""
        if self.age is None:
            return np.zeros(len(cells), np.int64)
        spans: Floats = np.array(self.persons.schema.attributes[self.age.attribute].spans())
        return np.floor(spans.mean(axis=1)).astype(np.int64)[self.groups(self.age, cells)]

    def are_in(self, selection: Selection, cells: Ints) -> Bools:
        """Flag those of some persons' cells that a selection holds."""
        inside = np.ones(len(cells), bool)
        for axis, groups in selection:
            inside &= np.isin(self.groups(axis, cells), groups)
        return inside

    def followed_levels(self, attribute: int, members: Members) -> Ints:
        """Give some households' levels of an attribute that follows from their members."""
        levels = np.empty(len(members.sizes), np.int64)
        for case in reversed(self.follows[attribute]):
            holds = self.are_in(case.head, members.head_cells)
            if case.has:
                holds &= members.have(case.has)
            if case.sizes:
                holds &= np.isin(members.sizes, case.sizes)
            levels[holds] = case.level
        return levels
