"""Meeting the units' bounds after the solve, for a product whose solver was busy holding a given partition.

The two partitions cross, so no one flow can keep both. In each block that breaks a bound, records change their type
within their part. That is a minimum-cost flow: first break the bounds least, then change the records least.
"""

from collections import Counter
from functools import lru_cache

import numpy as np
from ortools.graph.python import min_cost_flow

from das.model.agreement import agreement_of
from das.model.arrays import Bools, Histograms, Ints, entry_rows, histograms, merge_cells
from das.model.bounds import Bounds
from das.model.product import Product

_MOVE = 1000  # the cost of changing a record's type; each step in another attribute, such as a year of age, adds 1
_BREACH = 10**9  # of each record by which a bound is missed


def outside_bounds(product: Product, counts: Histograms, bounds: Bounds) -> Bools:
    by_type = merge_cells(counts, product.answers(product.types), product.types.size).toarray()
    return ((by_type < bounds.lower) | (by_type > bounds.upper)).any(1)


def repair(product: Product, counts: Histograms, bounds: Bounds) -> tuple[Histograms, Counter[str]]:
    """The blocks' new histograms, with a tally of the records changed and the blocks still outside their bounds."""
    changes = [(entry_rows(counts), counts.indices, counts.data)]
    for block in np.flatnonzero(outside_bounds(product, counts, bounds)):
        span = slice(counts.indptr[block], counts.indptr[block + 1])
        old, new, moved = _moves(
            product, counts.indices[span], counts.data[span], bounds.lower[block], bounds.upper[block]
        )
        changes += [(np.full(len(moved), block), old, -moved), (np.full(len(moved), block), new, moved)]
    rows, cell, count = (np.concatenate(part) for part in zip(*changes))
    repaired = histograms(rows, cell, count, counts.shape)
    changed = int(sum(moved.sum() for _, _, moved in changes[2::2]))
    return repaired, Counter(repaired=changed, outside=int(outside_bounds(product, repaired, bounds).sum()))


def _moves(product: Product, cells: Ints, counts: Ints, lower: Ints, upper: Ints) -> tuple[Ints, Ints, Ints]:
    """Cells, the cells that some of their records become, and how many."""
    types, total = len(lower), int(counts.sum())
    options = [(node, *option) for node, cell in enumerate(cells.tolist()) for option in _options(product, cell)]
    node, kind, new, cost = np.array(options, np.int64).reshape(-1, 4).T
    flow = min_cost_flow.SimpleMinCostFlow()
    kinds = len(cells) + np.arange(types)
    sink = len(cells) + types
    arcs = flow.add_arcs_with_capacity_and_unit_cost(node, kinds[kind], counts[node], cost)
    for capacity, price in ((lower, -_BREACH), (np.minimum(upper - lower, total), 0), (np.full(types, total), _BREACH)):
        flow.add_arcs_with_capacity_and_unit_cost(kinds, np.full(types, sink), capacity, np.full(types, price))
    flow.set_nodes_supplies(np.append(np.arange(len(cells)), sink), np.append(counts, -total))
    if flow.solve() != flow.OPTIMAL:
        raise RuntimeError("leaving every record as it is should always be a flow")
    moved = flow.flows(arcs) * (cost > 0)
    return cells[node][moved > 0], new[moved > 0], moved[moved > 0]


@lru_cache(maxsize=4)
def _cells_by_part(product: Product) -> Histograms:
    cells, held = np.flatnonzero(product.possible_cells()), agreement_of(product).held
    return histograms(product.answers(held)[cells], cells, np.ones_like(cells), (held.size, product.schema.size))


def _options(product: Product, cell: int) -> list[tuple[int, int, int]]:
    """For each type that the cell's part allows: that type, its nearest possible cell, and the cost of going there."""
    by_part, part = _cells_by_part(product), product.answers(agreement_of(product).held)[cell]
    others = by_part.indices[by_part.indptr[part] : by_part.indptr[part + 1]]
    type_of = product.answers(product.types)
    kinds, shape = type_of[others], product.schema.shape
    if (kinds == type_of[cell]).all():
        return [(type_of[cell], cell, 0)]
    steps = np.abs(np.array(np.unravel_index(others, shape)).T - np.unravel_index(cell, shape))
    steps[:, [axis.attribute for axis in product.types.axes]] = 0  # the type's own attribute has no order
    costs = (_MOVE + steps.sum(1)) * (others != cell)
    order = np.lexsort((costs, kinds))
    best = order[np.unique(kinds[order], return_index=True)[1]]
    return list(zip(kinds[best], others[best], costs[best]))
