"""The one walk up and down the tree. A caller says what to do at a node, and this decides the order and the place.

The tree is too large for one task, so the walk has two scales. `walk_up` and `walk_down` go from shard to shard, with
a task for each. Inside a task, `climb` and `descend` go from level to level of the part that it holds.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from das.engine.tasks import Engine
from das.model.product import Product
from das.model.tree import Geounits, Shard, Tree

Value = TypeVar("Value")
Report = TypeVar("Report")
Levels = Sequence[Sequence[Shard]]  # the shards of consecutive levels, highest first


def climb(tree: Tree, lowest: Value, step: Callable[[Geounits, Geounits, Value], Value]) -> list[Value]:
    """Give a value for each level of a tree, highest first, from the value of its lowest.

    `step(parents, children, the children's value)` gives the parents' value.
    """
    values = [lowest]
    for above in reversed(range(len(tree) - 1)):
        values.insert(0, step(tree[above], tree[above + 1], values[0]))
    return values


def descend(tree: Tree, highest: Value, step: Callable[[Geounits, Geounits, Value], Value]) -> list[Value]:
    """Give a value for each level of a tree, highest first, from the value of its highest.

    `step(parents, children, the parents' value)` gives the children's value.
    """
    values = [highest]
    for above in range(len(tree) - 1):
        values.append(step(tree[above], tree[above + 1], values[-1]))
    return values


def walk_up(
    engine: Engine, product: Product, levels: Levels, visit: Callable[[Shard, list[Report]], Report], *, doing: str
) -> list[list[Report]]:
    """Visit every shard after all those below it. Returns their reports by level, highest first.

    `visit(shard, reports)` is given the reports of the shards that hold its children. `doing` begins each stage's
    title.
    """
    reports: list[list[Report]] = []
    below: dict[int, Report] = {}
    for shards in reversed(levels):
        visits = [(shard, _reports_of(below, _child_shards(shard))) for shard in shards]
        title = f"{doing} {_names(product, shards[0], first=shards[0].level)}"
        reports.insert(0, engine.map(title, partial(_visit, visit), visits, size=_size(product, shards)))
        below = {shard.number: report for shard, report in zip(shards, reports[0])}
    return reports


def walk_down(
    engine: Engine,
    product: Product,
    levels: Levels,
    visit: Callable[[Shard, list[Report]], Report],
    *,
    doing: str,
    above_root: Report,
) -> list[list[Report]]:
    """Visit every shard after all those above it. Returns their reports by level, highest first.

    `visit(shard, reports)` is given the reports of the shards that hold its parents, or `above_root`. `doing` begins
    each stage's title.
    """
    reports: list[list[Report]] = []
    above = {0: above_root}
    for shards in levels:
        visits = [(shard, _reports_of(above, shard.parent_shards or [0])) for shard in shards]
        title = f"{doing} {_names(product, shards[0], first=shards[0].level + 1)}"
        reports.append(engine.map(title, partial(_visit, visit), visits, size=_size(product, shards)))
        above = {shard.number: report for shard, report in zip(shards, reports[-1])}
    return reports


def _visit(visit: Callable[[Shard, list[Report]], Report], arguments: tuple[Shard, list[Report]]) -> Report:
    return visit(*arguments)


def _child_shards(shard: Shard) -> list[int]:
    if shard.children is None:
        return []
    return np.unique(shard.children.shards).tolist()


def _reports_of(reports: dict[int, Report], numbers: Sequence[int]) -> list[Report]:
    if not reports:  # the walk began at this level
        return []
    return [reports[number] for number in numbers]


def _names(product: Product, shard: Shard, first: int) -> str:
    """The geolevels that a stage works on, such as "county" or "tract to block"."""
    names = product.hierarchy.levels
    if shard.is_pack and first < product.hierarchy.lowest:
        return f"{names[first]} to {names[-1]}"
    return names[first]


def _size(product: Product, shards: Sequence[Shard]) -> int | None:
    """The bytes of the children's dense histograms. Packs are always worth a worker."""
    if shards[0].is_pack:
        return None
    children = sum(len(shard.children) for shard in shards if shard.children is not None)
    return children * product.schema.size * np.dtype(np.float64).itemsize
