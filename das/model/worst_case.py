"""The most of the budget that a small change to one record can meet: a change of one attribute, or a short move.

Both depend on the spine. A geounit with an only child spends that child's share on its own queries, and two blocks
of one tabulation area may have no geounit in common but the root.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from das.model.arrays import Ints, as_arrow, distinct_rows, numbered
from das.model.budget import Budget, Shares
from das.model.hierarchy import Hierarchy
from das.model.plan import Plan
from das.model.product import Product
from das.model.spine import STANDARD
from das.model.tree import Tree

Forks = dict[int, int]  # by tabulation level: the highest geolevel at which the paths to two blocks of one area fork


class Path(NamedTuple):
    """All that the budget needs to know of a path from the root to a block."""

    reaches: tuple[int, ...]  # of each of its geounits
    is_tribal: bool


@dataclass(frozen=True)
class SpineShape:
    """All that the worst cases need to know of a real spine."""

    paths: frozenset[Path]
    forks: Forks  # a level whose areas each have one block is left out


def paths_of(tree: Tree) -> frozenset[Path]:
    """Find the distinct paths from the tree's highest level to its lowest."""
    reaches: Ints = tree[0].reach[:, None]
    for geounits in tree[1:]:
        reaches = np.column_stack([reaches[geounits.parents], geounits.reach])
    is_tribal = tree[-1].is_tribal
    distinct, _ = distinct_rows(np.column_stack([reaches, is_tribal]))
    return frozenset(Path(tuple(reaches[row].tolist()), bool(is_tribal[row])) for row in distinct)


def possible_paths(budget: Budget) -> Iterator[Path]:
    """Yield every path that a spine could have. Any geounit below the root may be an only child."""
    levels = len(budget.level_shares)
    for are_measured in itertools.product((True, False), repeat=levels - 1):
        measured = [0, *itertools.compress(range(1, levels), are_measured)]
        reaches = [0] * levels
        for level, next_measured in itertools.pairwise([*measured, levels]):
            reaches[level] = next_measured - level
        yield Path(tuple(reaches), is_tribal=False)
        if budget.tribal:
            yield Path(tuple(reaches), is_tribal=True)


def forks_of(hierarchy: Hierarchy, rows: pa.Table, lowest: int) -> Forks:
    """Find the forks among the geounits of the level `lowest`.

    `rows` has a row for each of them, with its geocodes down to that level and a GEOID inside it.
    """
    geounits = [numbered(rows[name]) for name in hierarchy.levels[: lowest + 1]]
    forks = {}
    for level in range(min(lowest + 1, hierarchy.lowest)):
        area = numbered(hierarchy.geocodes(as_arrow(rows["GEOID"]), level))
        _, first_rows = np.unique(area, return_index=True)
        first = first_rows[area]
        # The geolevels at which some area lies in more than one geounit. Its paths fork just above the highest.
        divided = [geolevel for geolevel, geounit in enumerate(geounits) if (geounit != geounit[first]).any()]
        if divided:
            forks[level] = divided[0] - 1
    return forks


def highest_forks(found: Iterable[Forks]) -> Forks:
    """Combine the forks of a spine's pieces into those of the whole, by keeping the highest for each level."""
    forks: Forks = {}
    for piece in found:
        for level, fork in piece.items():
            forks[level] = min(fork, forks.get(level, fork))
    return forks


def attribute_share(plan: Plan, attribute: int, spine: SpineShape | None) -> Fraction:
    """Give the share of the budget, on the worst path, that goes to queries that split on the attribute.

    Without the real `spine`, this is the worst on any.
    """
    if _meets_the_whole_budget(plan):
        return Fraction(1)
    product = plan.product
    splitting = [
        number
        for number, query in enumerate(product.queries)
        if any(axis.attribute == attribute and axis.size > 1 for axis in query.axes)
    ]
    if spine is None:
        return max(_most_on_any_path(product, shares, splitting) for shares in product.budget.all_shares)
    return max(_share_on_path(product, path, splitting) for path in spine.paths)


def _meets_the_whole_budget(plan: Plan) -> bool:
    """Say whether no smaller figure is known for a small change.

    That is so if another program chose the scales, or if the change can alter which members a cap keeps. None is
    worked out for a product of groups.
    """
    return plan.is_imported or plan.product.households is not None or plan.product.groups is not None


def _most_on_any_path(product: Product, shares: Shares, queries: list[int]) -> Fraction:
    """Give the most that a path with these shares can spend on some queries, whichever geounits are only children."""
    within: Iterable[Fraction] = [sum((row[query] for query in queries), Fraction(0)) for row in shares.queries]
    if not product.budget.keeps_child_queries:
        # Any level's share may pass up to any level above it, so the worst is the one that gives them the most.
        within = itertools.accumulate(within, max)
    return sum((share * fraction for share, fraction in zip(shares.levels, within)), Fraction(0))


def _share_on_path(product: Product, path: Path, queries: list[int]) -> Fraction:
    """Add up what the geounits of one path spend on some queries."""
    share = Fraction(0)
    for level, reach in enumerate(path.reaches):
        for query in queries:
            share += product.budget.share(level, reach, query, is_tribal=path.is_tribal)
    return share


def move_shares(plan: Plan, exact_level: int, spine: SpineShape | None) -> dict[int, Fraction]:
    """Give, for each tabulation level, the share of the budget that the worst move inside one of its areas meets.

    Every path spends the whole budget, and none passes up through a geounit with two children. So a move meets just
    the levels below the fork, half on each side. Levels above `exact_level` are left out: the invariants allow no
    move there that they do not allow at `exact_level`.
    """
    levels = range(max(exact_level, 0), plan.product.hierarchy.lowest)
    if spine is not None:
        forks = {level: spine.forks[level] for level in levels if level in spine.forks}
    elif plan.spine.name == STANDARD:  # every area is a geounit
        forks = {level: level for level in levels}
    else:  # any area may have a tribal geounit, whose path leaves the others' at the root
        forks = dict.fromkeys(levels, 0)
    if _meets_the_whole_budget(plan):
        return dict.fromkeys(forks, Fraction(1))
    all_shares = plan.product.budget.all_shares
    return {
        level: max(sum(shares.levels[fork + 1 :], Fraction(0)) for shares in all_shares)
        for level, fork in forks.items()
    }
