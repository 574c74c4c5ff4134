"""One family's problem. The unknown x has a row for each cell that the parent has, and a column for each child."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from ortools.graph.python import max_flow

from das.model.arrays import Bools, Floats, Ints, sum_by
from das.model.bounds import ExactAreas


class Objective(NamedTuple):
    """The sum over children of x'Hx/2 - b'x, where H = diag(diagonal) + A'MA is never formed.

    A sums cells into marginals. M is sparse and symmetric, with one pattern for the family and values per child.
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


@dataclass(frozen=True)
class Constraints:
    """Besides these, x is never negative."""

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
        return len(self.types), self.lower.shape[1]

    def open_entries(self) -> Bools:
        return self.upper[self.types] > 0

    def type_sums(self, x: Floats) -> Floats:
        return sum_by(x, self.types, len(self.lower))


def fits_exact_areas(constraints: Constraints, x: Floats) -> bool:
    """Whether every child's type sums can be divided among its exact areas, to within a hundredth of a record."""
    areas, unit = constraints.exact_areas, 10**6
    if not len(areas.owners):
        return True
    types, children = constraints.lower.shape
    owners = np.unique(areas.owners)
    spare = np.maximum(constraints.type_sums(x).T - sum_by(areas.lower, areas.owners, children), 0)[owners]
    needs = (areas.totals - areas.lower.sum(1)) * unit
    type_node = 2 + np.arange(children * types).reshape(children, types)
    area_node = 2 + type_node.size + np.arange(len(needs))
    flow = max_flow.SimpleMaxFlow()
    for tails, heads, capacities in (
        (0, type_node[owners], spare * unit),
        (type_node[areas.owners], area_node[:, None], (areas.upper - areas.lower) * unit),
        (area_node, 1, needs),
    ):
        tails, heads, capacities = (part.ravel() for part in np.broadcast_arrays(tails, heads, capacities))
        flow.add_arcs_with_capacity(tails.astype(np.int32), heads.astype(np.int32), capacities.astype(np.int64))
    return flow.solve(0, 1) == flow.OPTIMAL and flow.optimal_flow() >= needs.sum() - unit // 100
