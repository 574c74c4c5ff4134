"""A level between a parent and its children, for a family whose measurements would not fit in one worker.

The children are taken in groups, and only the files of one group's measurements are held at a time. The parent is
solved into the groups, against the sums of their children's measurements. Each group is then solved into its own
children, over just the cells that it was given. Nothing is measured for a group, so no plan changes.

This serves plans that measure cells within the counts of a given release. Those counts are all that such a family must
keep, and a group's are its children's sums.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import sparse

from das.model.agreement import agreement_of
from das.model.arrays import Histograms, Ints, consecutive_batches, run_starts
from das.model.bounds import GivenCounts, Held
from das.model.product import Product
from das.model.tree import Geounits, add_up
from das.public.estimate.by_query import Subtrees, add_children, joined_sums
from das.public.estimate.measurements import NO_SUMS, ChildSums, Measurements, only_sums

MOST_ANSWERS = 50_000_000  # that one task reads at once. With the problem that they make, that is about 2 GB.
_GROUPS_IN_MOST = 5  # so many groups have as many answers, which balances their number against their size

# Reads some of the children: their own measurements, and what is known from below them, if anything is.
Read = Callable[[Geounits], tuple[Measurements, Subtrees | None]]
# Solves some parents into their children, from the children's given counts and measurements.
Solve = Callable[[Histograms, Geounits, Held, Measurements], tuple[Histograms, Counter[str]]]


@dataclass(frozen=True)
class Between:
    """Groups of consecutive siblings."""

    product: Product
    children: Geounits  # whose parents are the groups
    given: Histograms  # of the children
    groups: Geounits  # each stands in the tree as its first child does

    def add_up(self, read: Read, parents: int) -> Subtrees:
        """Give what `add_children` would for the families, one group at a time."""
        each = [self._sums(read, members, zero_if_ruled_out=False) for _, members in self._each_group()]
        below = Subtrees(joined_sums([own.sums for own in each]), np.concatenate([own.open_types for own in each]))
        unmeasured = only_sums(NO_SUMS, len(self.groups), len(self.product.queries))
        return add_children(self.product, below, self.groups, unmeasured, parents)

    def solve(self, read: Read, solve: Solve, parents: Histograms) -> tuple[Histograms, Counter[str]]:
        """Find the children's histograms, and count the problems solved."""
        sums = []
        for group, (_, members) in enumerate(self._each_group()):
            cells = parents[[self.groups.parents[group]]].indices
            sums.append(_of_cells(self.product, self._sums(read, members, zero_if_ruled_out=True).sums, cells))
        measured = only_sums(joined_sums(sums), len(self.groups), len(self.product.queries))
        given = GivenCounts(add_up(self.groups, self.children, self.given))
        of_groups, tally = solve(parents, self.groups, given, measured)

        solved = []
        for group, (rows, members) in enumerate(self._each_group()):
            measured, below = read(members)
            if below:
                measured = replace(measured, below=below.sums)
            counts, own_tally = solve(of_groups[[group]], members, GivenCounts(self.given[rows]), measured)
            solved.append(counts)
            tally.update(own_tally)
        return sparse.vstack(solved, format="csr"), tally

    def _each_group(self) -> Iterator[tuple[Ints, Geounits]]:
        """Yield each group's rows, and its children as a family of their own."""
        for start, stop in pairwise(self.children.family_starts(len(self.groups)).tolist()):
            rows = np.arange(start, stop)
            yield rows, replace(self.children.take(rows), parents=np.zeros(len(rows), np.int64))

    def _sums(self, read: Read, members: Geounits, *, zero_if_ruled_out: bool) -> Subtrees:
        measured, below = read(members)
        below = below or Subtrees(NO_SUMS, open_types=np.ones((len(members), self.product.types.size), bool))
        return add_children(self.product, below, members, measured, parents=1, zero_if_ruled_out=zero_if_ruled_out)


def may_go_between(product: Product) -> bool:
    """Say whether a product is of the kind that a level between serves."""
    return agreement_of(product).repeats_counts and product.measures_cells


def level_between(product: Product, children: Geounits, given: Histograms) -> Between | None:
    """Group some children, if they have too many answers to be read at once. Only public counts decide.

    A family that fits is one group, and is solved just as it would be alone. So a task's size changes no value.
    """
    answers = agreement_of(product).most_answers(given, children.level)
    if answers.sum() <= MOST_ANSWERS:
        return None
    is_first = np.zeros(len(children), bool)
    for start, stop in pairwise([*run_starts(children.parents).tolist(), len(children)]):
        is_first[start] = True
        if answers[start:stop].sum() > MOST_ANSWERS:
            groups = consecutive_batches(answers[start:stop], max(1, MOST_ANSWERS // _GROUPS_IN_MOST))
            is_first[start + run_starts(groups)] = True
    grouped = replace(children, parents=np.cumsum(is_first) - 1)
    return Between(product, grouped, given, groups=children.take(np.flatnonzero(is_first)))


def _of_cells(product: Product, sums: ChildSums, cells: Ints) -> ChildSums:
    """Keep just those of one geounit's sums that these cells count in."""
    is_wanted = [np.bincount(product.answers(query)[cells], minlength=query.size) > 0 for query in product.queries]
    kept = np.concatenate(is_wanted)[sums.answers]
    span = np.array([0]), np.array([kept.sum()])
    return ChildSums(*span, answers=sums.answers[kept], values=sums.values[kept], weights=sums.weights[kept])
