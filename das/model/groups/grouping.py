"""A product's overlapping groups: who is in each, and the areas and the tables for which they are published."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from scipy import sparse

from das.model.arrays import Bools, Histograms, Ints, entry_rows
from das.model.schema import Attribute, Query

NO_CODE = -1
FIRST_TOTAL, TOTAL = "first_total", "total"  # the first stage's query, and the table of a group's total


@dataclass(frozen=True)
class Trait:
    """A question to which a record may give several codes, such as race. Each is in a column of its own."""

    name: str
    columns: tuple[str, ...]


@dataclass(frozen=True)
class Group:
    """The records that have some codes of one trait."""

    id: str
    name: str
    trait: int
    tier: int
    codes: tuple[int, ...]  # as places in the grouping's list, in order
    is_alone: bool  # whether all of a record's codes must be among them, and not just one
    is_rare: bool  # whether it is published only at the upper levels, and only as a total


@dataclass(frozen=True)
class Level:
    """One kind of area. No block is in two of its areas, and each of those lies inside one area of its parent."""

    name: str
    parent: int | None  # a place among the grouping's levels, before its own
    geolevel: int  # of the hierarchy: the one that it is or, with a `column`, the one that it lies within
    column: str | None  # of the geography, whose codes divide that geolevel's areas
    nowhere: tuple[str, ...]  # that column's codes for a block that is in no area
    is_upper: bool  # whether it shows every group, with no suppression
    shares: tuple[Fraction, ...]  # of the budget, by tier; 0 where a tier is not published
    first_share: Fraction  # of a group's budget here, for the first stage
    thresholds: tuple[tuple[int, ...], ...]  # by tier: the least total for each detail from 1


@dataclass(frozen=True)
class Table:
    """The total, or a table that divides a coarser one. A group's detail says which of them are measured for it."""

    name: str
    query: Query
    coarser: int | None  # a place among the grouping's tables, before its own
    least_detail: int  # at which it is known, from itself or as sums of a finer table
    measured_at: tuple[int, ...]  # the details at which it is itself measured

    def is_measured(self, details: Ints) -> Bools:
        """Flag the groups that measure this table, from their details."""
        return np.isin(details, self.measured_at)


@dataclass(frozen=True)
class Grouping:
    """A product's `groups` section, with its budget's shares."""

    traits: tuple[Trait, ...]
    codes: tuple[str, ...]  # all that a record may have
    may_lack_codes: bool  # whether a record may have no code of a trait
    left_out: tuple[Attribute, ...]  # a row that has a level of any of these is no record
    tiers: tuple[str, ...]  # sets of groups that each have a budget of their own
    groups: tuple[Group, ...]
    levels: tuple[Level, ...]
    tables: tuple[Table, ...]  # the total first
    deviations: Fraction  # of its noise, that a total must reach to be shown below the upper levels

    def __len__(self) -> int:
        return len(self.groups)

    @property
    def columns(self) -> list[str]:
        """The columns of a record's codes, one trait after another."""
        return [column for trait in self.traits for column in trait.columns]

    @property
    def area_columns(self) -> list[str]:
        """The geography's columns that some level is made from."""
        return list(dict.fromkeys(level.column for level in self.levels if level.column))

    @property
    def lowest_upper(self) -> Level:
        """The lowest level that shows every group."""
        return [level for level in self.levels if level.is_upper][-1]

    @property
    def tables_at_once(self) -> int:
        """How many tables a group measures if it gets more than a total."""
        return sum(1 in table.measured_at for table in self.tables)

    @cached_property
    def twins(self) -> tuple[Ints, Ints]:
        """Pair each group alone with the group in any combination that has the same codes. Gives the two lists."""
        in_any = {
            (group.trait, group.tier, group.codes): number
            for number, group in enumerate(self.groups)
            if not group.is_alone
        }
        pairs = [
            (number, in_any[group.trait, group.tier, group.codes])
            for number, group in enumerate(self.groups)
            if group.is_alone and (group.trait, group.tier, group.codes) in in_any
        ]
        alone, combined = np.array(pairs, np.int64).reshape(-1, 2).T
        return alone, combined

    @cached_property
    def groups_of_codes(self) -> Histograms:
        """A row for each code, with a 1 for each group that has it."""
        codes = np.concatenate([group.codes for group in self.groups])
        owners = np.repeat(np.arange(len(self)), [len(group.codes) for group in self.groups])
        return sparse.csr_array((np.ones(len(codes), np.int8), (codes, owners)), shape=(len(self.codes), len(self)))

    def members(self, codes: Ints) -> Histograms:
        """Give a row for each record, with a 1 for each group that it is in. No other record has a say in that.

        `codes` has a column for each of `columns`, which holds a place in the list of codes, or `NO_CODE`.
        """
        is_alone = np.array([group.is_alone for group in self.groups])
        trait_of = np.array([group.trait for group in self.groups])
        ends = np.cumsum([len(trait.columns) for trait in self.traits])
        found = sparse.csr_array((len(codes), len(self)), dtype=np.int8)
        for trait, own in enumerate(np.split(codes, ends[:-1], axis=1)):
            is_filled = own != NO_CODE
            filled = is_filled.sum(axis=1)
            starts = np.concatenate([[0], np.cumsum(filled)])
            given = sparse.csr_array(
                (np.ones(starts[-1], np.int8), own[is_filled], starts), (len(own), len(self.codes))
            )
            hits = given @ sparse.csr_array(self.groups_of_codes.multiply(trait_of == trait))
            hits.data = (~is_alone[hits.indices] | (hits.data == filled[entry_rows(hits)])).astype(np.int8)
            found += hits
        return found

    def keys(self, areas: Ints, groups: Ints) -> Ints:
        """Give one number for each pair of an area and a group. They sort by area, and then by group."""
        return areas * len(self) + groups

    def pairs(self, keys: Ints) -> tuple[Ints, Ints]:
        """Give the area and the group of each of some `keys`."""
        return np.divmod(keys, len(self))

    def kind_of(self, group: Group) -> str:
        """Say what sort of group this is, as in "detailed race alone"."""
        trait = self.traits[group.trait]
        words = f"{self.tiers[group.tier]} {trait.name}" if len(self.tiers) > 1 else trait.name
        if group.is_alone:
            return f"{words} alone"
        if len(trait.columns) > 1:
            return f"{words} in any combination"
        return words
