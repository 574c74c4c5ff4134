"""The most of the budget that a small change to one record can meet: a change of one attribute, or a short move.

Both depend on the spine. A geounit with an only child spends that child's share on its own queries, and two blocks
of one tabulation area may have no geounit in common but the root.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pyarrow as pa

from das.model.arrays import Ints, as_arrow, distinct_rows
from das.model.hierarchy import Hierarchy
from das.model.plan import Plan
from das.model.product import Product
from das.model.tree import Tree

Reaches = tuple[int, ...]  # the reach of each geounit from the root to a block
Forks = dict[int, int]  # by tabulation level: the highest geolevel at which the paths to two blocks of one area fork


@dataclass(frozen=True)
class SpineShape:
    """All that the worst cases need to know of a real spine."""

    paths: frozenset[Reaches]
    forks: Forks  # a level whose areas each have one block is left out


def paths_of(tree: Tree) -> frozenset[Reaches]:
    """The distinct paths from the tree's highest level to its lowest."""
    reaches: Ints = tree[0].reach[:, None]
    for geounits in tree[1:]:
        reaches = np.column_stack([reaches[geounits.parents], geounits.reach])
    return frozenset(map(tuple, reaches[distinct_rows(reaches)[0]].tolist()))


def forks_of(hierarchy: Hierarchy, rows: pa.Table, lowest: int) -> Forks:
    """The forks among geounits of the level `lowest`. `rows` has their geocodes down to it, and a GEOID inside each."""
    geounits = [_numbered(rows[name]) for name in hierarchy.levels[: lowest + 1]]
    forks = {}
    for level in range(min(lowest + 1, hierarchy.lowest)):
        area = _numbered(hierarchy.geocodes(as_arrow(rows["GEOID"]), level))
        first = np.unique(area, return_index=True)[1][area]
        divided = [at for at, geounit in enumerate(geounits) if (geounit != geounit[first]).any()]
        if divided:
            forks[level] = divided[0] - 1
    return forks


def highest_forks(found: Iterable[Forks]) -> Forks:
    """The forks of a spine, from those of its parts."""
    forks: Forks = {}
    for level, fork in itertools.chain.from_iterable(each.items() for each in found):
        forks[level] = min(fork, forks.get(level, fork))
    return forks


def attribute_share(plan: Plan, attribute: int, spine: SpineShape | None) -> Fraction:
    """The share of the budget, on the worst path, that goes to queries that split on the attribute."""
    if plan.is_imported:  # another program chose the scales
        return Fraction(1)
    product = plan.product
    shares, splitting = product.budget.level_shares, _splitting_shares(product, attribute)
    if spine is None:
        # Any level's share may pass up to any level above it, so the worst is the one that splits the most.
        return sum((share * most for share, most in zip(shares, itertools.accumulate(splitting, max))), Fraction(0))
    return max(
        sum((sum(shares[level : level + reach]) * splitting[level] for level, reach in enumerate(path)), Fraction(0))
        for path in spine.paths
    )


def move_shares(plan: Plan, exact_level: int, spine: SpineShape | None) -> dict[int, Fraction]:
    """By tabulation level, the share of the budget that the worst move inside one of its areas meets.

    Every path spends the whole budget, and none passes up through a geounit with two children. So a move meets just
    the levels below the fork, half on each side. Levels above `exact_level` are left out: the invariants allow no
    move there that they do not allow at `exact_level`.
    """
    levels = range(max(exact_level, 0), plan.product.hierarchy.lowest)
    if spine is not None:
        forks = {level: spine.forks[level] for level in levels if level in spine.forks}
    elif plan.spine.name == "standard":
        forks = {level: level for level in levels}
    else:  # any area may have a tribal part, whose path leaves the others' at the root
        forks = dict.fromkeys(levels, 0)
    if plan.is_imported:
        return dict.fromkeys(forks, Fraction(1))
    return {level: sum(plan.product.budget.level_shares[fork + 1 :], Fraction(0)) for level, fork in forks.items()}


def _splitting_shares(product: Product, attribute: int) -> list[Fraction]:
    """By geolevel, the part of its share that goes to queries that split on the attribute."""
    splits = [any(axis.attribute == attribute and axis.size > 1 for axis in query.axes) for query in product.queries]
    return [sum(itertools.compress(shares, splits), Fraction(0)) for shares in product.budget.query_shares]


def _numbered(codes: pa.Array | pa.ChunkedArray) -> Ints:
    return as_arrow(codes).dictionary_encode().indices.to_numpy()
