"""The most of the budget that a small change to one record can meet: a change of one attribute, or a short move.

Both depend on the spine. A geounit with an only child spends that child's share on its own queries, and two blocks
of one tabulation area may have no geounit in common but the root.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pyarrow as pa

from das.model.arrays import Ints, as_arrow, distinct_rows, numbered
from das.model.hierarchy import Hierarchy
from das.model.plan import Plan
from das.model.product import Product
from das.model.spine import STANDARD
from das.model.tree import Tree

Reaches = tuple[int, ...]  # the reach of each geounit from the root to a block
Forks = dict[int, int]  # by tabulation level: the highest geolevel at which the paths to two blocks of one area fork


@dataclass(frozen=True)
class SpineShape:
    """All that the worst cases need to know of a real spine."""

    paths: frozenset[Reaches]
    forks: Forks  # a level whose areas each have one block is left out


def paths_of(tree: Tree) -> frozenset[Reaches]:
    """Find the distinct paths from the tree's highest level to its lowest."""
    reaches: Ints = tree[0].reach[:, None]
    for geounits in tree[1:]:
        reaches = np.column_stack([reaches[geounits.parents], geounits.reach])
    distinct, _ = distinct_rows(reaches)
    return frozenset(tuple(path) for path in reaches[distinct].tolist())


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
    if plan.is_imported:  # another program chose the scales
        return Fraction(1)
    level_shares = plan.product.budget.level_shares
    splitting = _splitting_shares(plan.product, attribute)
    if spine is None:
        # Any level's share may pass up to any level above it, so the worst is the one that splits the most.
        most_at_or_above = itertools.accumulate(splitting, max)
        return sum((share * most for share, most in zip(level_shares, most_at_or_above)), Fraction(0))
    return max(_share_on_path(path, level_shares, splitting) for path in spine.paths)


def _share_on_path(path: Reaches, level_shares: Sequence[Fraction], splitting: Sequence[Fraction]) -> Fraction:
    """Add up what the geounits of one path spend on the splitting queries. Each uses its own level's query shares."""
    share = Fraction(0)
    for level, reach in enumerate(path):
        spent = sum(level_shares[level : level + reach])
        share += spent * splitting[level]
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
    if plan.is_imported:
        return dict.fromkeys(forks, Fraction(1))
    return {level: sum(plan.product.budget.level_shares[fork + 1 :], Fraction(0)) for level, fork in forks.items()}


def _splitting_shares(product: Product, attribute: int) -> list[Fraction]:
    """Give, for each geolevel, the fraction of its share that goes to queries that split on the attribute."""
    splits = [any(axis.attribute == attribute and axis.size > 1 for axis in query.axes) for query in product.queries]
    return [sum(itertools.compress(shares, splits), Fraction(0)) for shares in product.budget.query_shares]
