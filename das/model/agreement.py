"""Agreeing with an earlier release, the given one: all that this changes in measuring, solving and verifying.

The given release is public, so using it costs no privacy. What a product needs of it is boiled down to `given`, a
histogram for each block, which is added up the tree like any other. With no given release it has no columns, unless
the product skips impossible answers: the units, which are public too, then fill it.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np
from scipy import sparse

from das.errors import BadInput
from das.model.arrays import Bools, Histograms, Ints, Texts, distinct_rows, entry_rows, merge_cells, sum_by
from das.model.bounds import Bounds, GivenCounts, Held, block_bounds, no_exact_areas
from das.model.document import Node
from das.model.kernels import kernel
from das.model.product import DetailRule, OccupancyRule, PartitionRule, Product, TotalsRule, refuse_groups
from das.model.schema import Query, Schema, schema_of_answers
from das.model.schema_yaml import parse_selection
from das.model.tree import Geounits

_USUAL_PARTS = 4  # of a partition, that one block has records in
_USUAL_CHILDREN = 10  # of a geounit inside a pack
RESIDENTS = "residents"  # the column of `public/invariants/` that holds an occupancy's given counts


def nothing_given(geounits: int) -> Histograms:
    """The given counts of geounits in a release that builds on none."""
    return sparse.csr_array((geounits, 0), dtype=np.int64)


@dataclass(frozen=True)
class Agreement:
    """How a product agrees with a given release. This one agrees with none, and each subclass says what it changes."""

    product: Product

    # Whether it repeats the given release's counts. If so it needs one, of the same records, and its totals are fixed.
    repeats_counts: ClassVar[bool] = False
    measures_all: ClassVar[bool] = True  # whether the NMF holds every answer of each query that it asks
    restores_dropped: ClassVar[bool] = False  # whether the given totals count records that this product's cap drops
    sums_blocks: ClassVar[bool] = False  # whether the given release's blocks may be smaller, or off its spine
    breach: ClassVar[str] = "breaks the bounds that its units set"  # said of a block that is outside `bounds`

    @property
    def earlier_product(self) -> str | None:
        """The name of the product that a given release must be of, or None if there can be none."""
        return self.product.given.product if self.product.given else None

    def check_earlier(self, earlier: Product, uri: str) -> None:
        """Refuse a given release, at `uri`, whose product this one cannot agree with."""
        if self.earlier_product is None:
            raise BadInput(
                f"{self.product.name} cannot be made to agree with an earlier release. Leave out given.release."
            )
        if self.earlier_product not in (earlier.name, earlier.namesake):
            raise BadInput(
                f"given.release is a release of {earlier.name}. Give one of {self.earlier_product}, "
                "or of a plan that stands for it, as a tuned one does."
            )
        if earlier.groups and not self.product.groups:
            raise refuse_groups(uri, cannot=f"be given to {self.product.name}")

    def given_by_units(self, units: Ints) -> Histograms:
        """Give the given counts of some blocks in a release that builds on none, from their units by kind."""
        return nothing_given(len(units))

    def given_from(self, earlier: Product, counts: Histograms, uri: str) -> Histograms:
        """Boil the given release's histograms of some blocks down to their given counts."""
        return nothing_given(counts.shape[0])

    def mismatch(self, given: Histograms, exact_totals: Ints, geoids: Texts) -> str | None:
        """Say why these given counts cannot be of blocks with these invariant totals, if they cannot."""
        return None

    @property
    def given_schema(self) -> Schema | None:
        """The schema of the given counts, if they are published as histograms in `public/given/`."""
        return None

    def given_columns(self, given: Histograms) -> dict[str, Ints]:
        """The given counts, if they are published as columns beside the blocks' invariants."""
        return {}

    def measured_answers(self, query: Query, given: Histograms) -> tuple[Ints, Ints] | None:
        """Which answers these geounits measure, end to end and in order, and where each geounit's begin.

        None if they measure every answer.
        """
        return None

    def most_answers_to(self, query: Query, given: Histograms) -> Ints:
        """At most how many of a query's answers each of these geounits measures."""
        return np.full(given.shape[0], query.size)

    def most_answers(self, given: Histograms, level: int) -> Ints:
        """At most how many answers each of these geounits measures, of all the queries of its level."""
        return np.sum([self.most_answers_to(query, given) for query in self.product.queries_at(level)], axis=0)

    def fewest_answers(self, query: Query) -> int:
        """At least how many of a query's answers a block measures, where that is known before it is counted."""
        return query.size

    @property
    def usual_answers(self) -> int:
        """About how many answers one block measures."""
        return sum(query.size for query in self.product.queries)

    @property
    def held(self) -> Query:
        """The partition of the cells whose sums the solver keeps within `bounds`. It can keep only one."""
        return self.product.types

    def bounds(self, units: Ints, given: Histograms) -> Held:
        """The least and the most records that each block may have in each part of `held`."""
        return block_bounds(self.product, units)

    def breaches(self, counts: Histograms, units: Ints, given: Histograms) -> Bools:
        """Flag the blocks whose histograms are outside `bounds`."""
        bounds, held = self.bounds(units, given), merge_cells(counts, self.product.answers(self.held), self.held.size)
        if isinstance(bounds, GivenCounts):
            return np.diff((held != bounds.counts).indptr) > 0
        return ((held.toarray() < bounds.lower) | (held.toarray() > bounds.upper)).any(axis=1)

    @property
    def needs_repair(self) -> bool:
        """Whether the units set bounds that `bounds` leaves out, so that blocks are repaired after the solve."""
        return False

    def most_cells(self, geounits: Geounits, given: Histograms) -> Ints:
        """At most how many cells of each geounit can hold records, whatever the noise."""
        cells = np.full(len(geounits), self.product.possible_cells().sum())
        return np.where(geounits.totals >= 0, np.minimum(cells, geounits.totals), cells)


@dataclass(frozen=True)
class Occupancy(Agreement):
    """A block has occupied units if the given release has residents there, and no more units than residents."""

    rule: OccupancyRule

    def given_from(self, earlier: Product, counts: Histograms, uri: str) -> Histograms:
        """Count each block's residents."""
        is_resident = _cells_of(earlier, self.rule.residents, key="given.residents")
        return sparse.csr_array((counts @ is_resident.astype(np.int64))[:, None])

    def mismatch(self, given: Histograms, exact_totals: Ints, geoids: Texts) -> str | None:
        """Find a block that has residents and no unit."""
        homeless = geoids[(given.sum(axis=1) > 0) & (exact_totals == 0)]
        if len(homeless):
            return f"it has residents in {homeless[0]}, which has no unit for them here"
        return None

    def given_columns(self, given: Histograms) -> dict[str, Ints]:
        """Publish the residents, if a release was given."""
        if not given.shape[1]:
            return {}
        return {RESIDENTS: given.sum(axis=1)}

    def bounds(self, units: Ints, given: Histograms) -> Bounds:
        """Tighten the units' bounds on the occupied type, if a release was given."""
        bounds, occupied = block_bounds(self.product, units), self.rule.occupied
        if given.shape[1]:
            residents = given.sum(axis=1)
            bounds.lower[:, occupied] = np.maximum(bounds.lower[:, occupied], residents > 0)
            bounds.upper[:, occupied] = np.minimum(bounds.upper[:, occupied], residents)
        return bounds


@dataclass(frozen=True)
class SameTotals(Agreement):
    """Each block has as many records of each type as the given release has in some of its cells, if one is given.

    That release may have smaller blocks. It has no say in what is measured, so the unbiased estimates ignore it.
    """

    rule: TotalsRule

    restores_dropped = True
    sums_blocks = True
    breach = "does not have the given release's totals"

    def check_earlier(self, earlier: Product, uri: str) -> None:
        """Take too a release that repeats the wanted one. Refuse one that lacks the types, or the lowest level."""
        if agreement_of(earlier).earlier_product != self.earlier_product or not agreement_of(earlier).repeats_counts:
            super().check_earlier(earlier, uri)
        _check_axes(self.held, earlier, uri, key="bounds_on")
        _cells_of(earlier, self.rule.cells, key="given.totals_of")
        if not earlier.hierarchy.contains(self.product.hierarchy):
            raise BadInput(f"{uri} does not have the geolevels of {self.product.name}. Make the two alike.")

    def given_from(self, earlier: Product, counts: Histograms, uri: str) -> Histograms:
        """Count each block's records of each type."""
        is_counted = _cells_of(earlier, self.rule.cells, key="given.totals_of")
        types = np.where(is_counted, _parts_in(earlier, self.held), self.held.size)
        return merge_cells(counts, types, self.held.size + 1)[:, : self.held.size]

    @property
    def given_schema(self) -> Schema:
        """An attribute for the types."""
        return schema_of_answers(self.held)

    def bounds(self, units: Ints, given: Histograms) -> Bounds:
        """The given totals, which are both the least and the most."""
        if not given.shape[1]:
            return block_bounds(self.product, units)
        return Bounds(given.toarray(), given.toarray(), no_exact_areas(self.held.size))


@dataclass(frozen=True)
class _Selective(Agreement):
    """Only some answers are measured: those with a possible cell in a part of `held` whose given count is not zero."""

    measures_all = False

    def most_answers_to(self, query: Query, given: Histograms) -> Ints:
        """Add up the answers of each such part, up to all that there are."""
        by_part = np.diff(_answers_reached(self.product, self.held, query).indptr).astype(np.int64)
        return np.minimum(sum_by(by_part[given.indices], entry_rows(given), given.shape[0]), query.size)

    def _answers_by_part(self, level: int) -> Ints:
        """At most how many answers each part adds to a geounit of this level."""
        queries = self.product.queries_at(level)
        return np.sum([np.diff(_answers_reached(self.product, self.held, query).indptr) for query in queries], axis=0)


@dataclass(frozen=True)
class OnlyPossible(_Selective):
    """There is no given release, and an answer is not measured where the units or the structural zeros rule it out.

    An input that breaks those is refused, so such an answer is known to be zero.
    """

    def given_by_units(self, units: Ints) -> Histograms:
        """Count a block once in each type that it can hold."""
        return sparse.csr_array((block_bounds(self.product, units).upper > 0).astype(np.int64))

    def measured_answers(self, query: Query, given: Histograms) -> tuple[Ints, Ints]:
        """Work out the answers once for each set of types, since most geounits can hold the same ones."""
        is_open = given.toarray() > 0
        first, pattern = distinct_rows(np.packbits(is_open, axis=1))
        by_pattern = [_answers_of_types(self.product, query, tuple(np.flatnonzero(is_open[row]))) for row in first]
        return _in_turn(np.concatenate(by_pattern), np.cumsum([0, *map(len, by_pattern)]), pattern)

    def fewest_answers(self, query: Query) -> int:
        """Take the answers of the smallest type."""
        return int(np.diff(_answers_reached(self.product, self.held, query).indptr).min())

    @property
    def usual_answers(self) -> int:
        """Take the answers of the largest type."""
        return int(self._answers_by_part(self.product.hierarchy.lowest).max())


@dataclass(frozen=True)
class Partition(_Selective):
    """In every block, the counts on a partition of the cells are exactly the given release's.

    Where that release has no record in a part, every cell of the part is impossible, and an answer whose cells are all
    impossible could tell the estimate nothing. So it is not measured, whatever the truth holds there.
    """

    rule: PartitionRule

    repeats_counts = True
    breach = "does not agree with the given release"

    def check_earlier(self, earlier: Product, uri: str) -> None:
        """Refuse too a release of other records, or one that lacks an axis of the partition."""
        super().check_earlier(earlier, uri)
        if earlier.noun != self.product.noun or (earlier.table == "units") != (self.product.table == "units"):
            raise BadInput(
                f"given.agrees_on: {self.product.name} counts {self.product.table} and {earlier.name} counts "
                f"{earlier.table}, so the two count different things and cannot agree. Remove that key."
            )
        _check_axes(self.held, earlier, uri, key="given.agrees_on")

    def given_from(self, earlier: Product, counts: Histograms, uri: str) -> Histograms:
        """Count each block's records in each part."""
        given = merge_cells(counts, _parts_in(earlier, self.held), self.held.size)
        if not self._answers_by_part(self.product.hierarchy.lowest)[given.indices].all():
            raise BadInput(f"{uri} has records that are structural zeros of {self.product.name}. Relax the zeros.")
        return given

    def mismatch(self, given: Histograms, exact_totals: Ints, geoids: Texts) -> str | None:
        """Find a block whose total is exact here, and is another there."""
        if self.product.exact_level != self.product.hierarchy.lowest:
            return None
        differing = geoids[given.sum(axis=1) != exact_totals]
        if len(differing):
            return f"it has another number of {self.product.table} in {differing[0]}"
        return None

    @property
    def given_schema(self) -> Schema:
        """An attribute for each axis of the partition."""
        return schema_of_answers(self.held)

    def measured_answers(self, query: Query, given: Histograms) -> tuple[Ints, Ints]:
        """Measure the answers that share a possible cell with a part that has records."""
        found = (given > 0) @ _answers_reached(self.product, self.held, query)
        found.sort_indices()
        return found.indices.astype(np.int32, copy=False), found.indptr

    @property
    def usual_answers(self) -> int:
        """Take the answers of a few of the largest parts, or a block's share of a level above it if that is more."""
        hierarchy, by_level = self.product.hierarchy, []
        for level in range(hierarchy.pack_level, hierarchy.lowest + 1):
            in_all = sum(query.size for query in self.product.queries_at(level))
            own = min(in_all, _USUAL_PARTS * int(self._answers_by_part(level).max()))
            by_level.append(own // _USUAL_CHILDREN ** (hierarchy.lowest - level))
        return max(by_level)

    @property
    def held(self) -> Query:
        """The given partition, in place of the types."""
        return self.rule.query

    def bounds(self, units: Ints, given: Histograms) -> GivenCounts:
        """The given counts, which are both the least and the most."""
        return GivenCounts(given)

    @property
    def needs_repair(self) -> bool:
        """Whether the units bound anything."""
        return bool(self.product.units and self.product.units.holds)

    def most_cells(self, geounits: Geounits, given: Histograms) -> Ints:
        """A part fills no more cells than it has, and no more than it has records."""
        parts = self.product.answers(self.held)[self.product.possible_cells()]
        cells_in_part = np.bincount(parts, minlength=self.held.size)
        return np.bincount(entry_rows(given), np.minimum(given.data, cells_in_part[given.indices]), len(geounits))


@dataclass(frozen=True)
class SameGroups(Agreement):
    """A product of groups shows each that the given release does, whose totals also choose the tables.

    It takes nothing by block. `das.model.groups.choices` has the rules.
    """

    def check_earlier(self, earlier: Product, uri: str) -> None:
        """Also refuse a release of other groups, or of other kinds of area."""
        super().check_earlier(earlier, uri)
        if earlier.groups is None or earlier.groups.groups != self.product.grouping.groups:
            raise BadInput(f"{uri} is not a release of the same groups. Give both products the same groups.path.")
        ours, theirs = ([level.name for level in each.grouping.levels] for each in (self.product, earlier))
        if ours != theirs:
            raise BadInput(f"{uri} has the levels {', '.join(theirs)}. Give {self.product.name} the same ones.")


def agreement_of(product: Product) -> Agreement:
    """How this product agrees with a given release."""
    if isinstance(product.given, DetailRule):
        return SameGroups(product)
    if isinstance(product.given, OccupancyRule):
        return Occupancy(product, product.given)
    if isinstance(product.given, PartitionRule):
        return Partition(product, product.given)
    if isinstance(product.given, TotalsRule):
        return SameTotals(product, product.given)
    if product.skips_impossible:
        return OnlyPossible(product)
    return Agreement(product)


def _cells_of(earlier: Product, selection: tuple[tuple[str, tuple[str, ...]], ...], *, key: str) -> Bools:
    """Flag the earlier product's cells that the later one selects under `key`."""
    words = Node({name: list(words) for name, words in selection}, key)
    return earlier.schema.cells_in(parse_selection(words, earlier.schema))


def _check_axes(partition: Query, earlier: Product, uri: str, *, key: str) -> None:
    """Refuse an earlier product that lacks an axis of the partition that the later one names under `key`."""
    theirs = {(axis.name, axis.labels) for axis in earlier.schema.axes}
    for axis in partition.axes:
        if (axis.name, axis.labels) not in theirs:
            raise BadInput(f"{key}: {uri} has no {axis.name} with the same labels. Make the two alike.")


def _parts_in(earlier: Product, partition: Query) -> Ints:
    """Give the part that each of the earlier product's cells is in."""
    return earlier.answers(Query("given", tuple(earlier.schema.axis(axis.name) for axis in partition.axes)))


@kernel()
def _in_turn(lists: Ints, starts: Ints, chosen: Ints) -> tuple[Ints, Ints]:
    """Put the `chosen` ones of some lists end to end. The lists are given, and returned, with where each begins."""
    new_starts = np.zeros(len(chosen) + 1, np.int64)
    new_starts[1:] = np.cumsum(np.diff(starts)[chosen])
    joined = np.empty(new_starts[-1], np.int32)
    for i, each in enumerate(chosen):
        source, target = lists[starts[each] : starts[each + 1]], joined[new_starts[i] : new_starts[i + 1]]
        for at in range(len(source)):
            target[at] = source[at]
    return joined, new_starts


@lru_cache(maxsize=512)
def _answers_of_types(product: Product, query: Query, types: tuple[int, ...]) -> Ints:
    """List a query's answers that have a possible cell of one of these types."""
    return np.unique(_answers_reached(product, product.types, query)[list(types)].indices).astype(np.int32)


@lru_cache(maxsize=32)
def _answers_reached(product: Product, partition: Query, query: Query) -> Histograms:
    """By part, then answer: whether they share a cell that is no structural zero."""
    cells = np.flatnonzero(product.possible_cells())
    pairs = product.answers(partition)[cells], product.answers(query)[cells]
    return sparse.csr_array((np.ones(len(cells), bool), pairs), shape=(partition.size, query.size))
