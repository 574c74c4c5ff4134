"""One family's problem. The unknown x has a row for each cell that the parent has, and a column for each child."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from ortools.graph.python import max_flow

from das.model.arrays import Bools, Floats, Ints, sum_by
from das.model.bounds import ExactAreas

_MILLIONTHS = 10**6  # in a record: a flow takes only whole numbers
_SOURCE, _SINK = 0, 1


class Objective(NamedTuple):
    """What a family minimises: the sum over children of x'Hx/2 - b'x, where H = diag(diagonal) + A'MA.

    H is never formed. A sums cells into marginals. M is sparse and symmetric, with its entries in the same places for
    the whole family, and values for each child.
    """

    b: Floats  # by cell, then child
    diagonal: Floats
    guess: Floats  # a rough solution to start from
    cell_starts: Ints  # cell j counts in marginals[cell_starts[j]:cell_starts[j + 1]]
    marginals: Ints
    row_starts: Ints  # row r of M has its entries at row_starts[r]:row_starts[r + 1]
    columns: Ints
    entries: Ints  # each entry's row of `coefficients`
    coefficients: Floats  # by entry, then child
    has_prior: bool = False  # which pins most entries, so that a few loose ones do nearly all the moving


@dataclass(frozen=True)
class Weighted:
    """Some estimates, each with its weight, which is 1 / variance."""

    values: Floats
    weights: Floats


@dataclass(frozen=True)
class Fit:
    """What one family is solved to fit."""

    objective: Objective
    entries: Weighted  # of each entry of x alone, from which a prior is learned
    totals: Weighted | None  # of each child's total, if the totals are to be fixed before the cells


@dataclass(frozen=True)
class Constraints:
    """What a family's x must meet, besides never being negative."""

    parent: Ints  # what the children sum to in each cell; empty at the root, which has no parent
    types: Ints  # each cell's type
    lower: Ints  # on each child's sum of a type: by type, then child
    upper: Ints
    groups: Ints  # each child's entry of `totals`; empty when no total is fixed
    totals: Ints  # the exact total of each group of children
    exact_areas: (
        ExactAreas  # the exact areas inside each child, where its bounds alone do not ensure that they can be met
    )

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of cells and of children."""
        return len(self.types), self.lower.shape[1]

    def open_entries(self) -> Bools:
        """Flag the entries of x that can be above zero."""
        return self.upper[self.types] > 0

    def type_sums(self, x: Floats) -> Floats:
        """Add up each child's cells of each type. The result is by type, then child."""
        return sum_by(x, self.types, len(self.lower))


def fits_exact_areas(constraints: Constraints, x: Floats) -> bool:
    """Say whether every child's type sums can be divided among its exact areas, to within a hundredth of a record.

    Each area first takes its lower bounds. What is left of each type must then be able to flow to what the areas need.
    """
    areas = constraints.exact_areas
    if not len(areas.owners):
        return True
    types, children = constraints.lower.shape
    owners = np.unique(areas.owners)
    spare = np.maximum(constraints.type_sums(x).T - sum_by(areas.lower, areas.owners, children), 0)[owners]
    room = areas.upper - areas.lower
    needs = (areas.totals - areas.lower.sum(1)) * _MILLIONTHS
    type_node = 2 + np.arange(children * types).reshape(children, types)
    area_node = 2 + type_node.size + np.arange(len(needs))

    flow = max_flow.SimpleMaxFlow()
    _add_arcs(flow, tails=_SOURCE, heads=type_node[owners], capacities=spare * _MILLIONTHS)
    _add_arcs(flow, tails=type_node[areas.owners], heads=area_node[:, None], capacities=room * _MILLIONTHS)
    _add_arcs(flow, tails=area_node, heads=_SINK, capacities=needs)
    if flow.solve(_SOURCE, _SINK) != flow.OPTIMAL:
        return False
    return flow.optimal_flow() >= needs.sum() - _MILLIONTHS // 100


def _add_arcs(flow: max_flow.SimpleMaxFlow, tails: Ints | int, heads: Ints | int, capacities: Floats) -> None:
    """Add an arc for each entry of the three arguments, broadcast together."""
    tails, heads, capacities = np.broadcast_arrays(tails, heads, capacities)
    flow.add_arcs_with_capacity(
        tails.ravel().astype(np.int32), heads.ravel().astype(np.int32), capacities.ravel().astype(np.int64)
    )
