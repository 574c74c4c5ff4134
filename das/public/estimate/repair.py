"""Meeting the units' bounds after the solve, for a product whose solver was busy holding a given partition.

The two partitions cross, so no one flow can keep both. In each block that breaks a bound, records change their type
within their part. That is a minimum-cost flow: first break the bounds least, then change the records least.
"""

from collections import Counter
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from ortools.graph.python import min_cost_flow

from das.model.agreement import agreement_of
from das.model.arrays import Bools, Entries, Histograms, Ints, entry_rows, from_entries, histograms, merge_cells
from das.model.bounds import Bounds
from das.model.product import Product

_MOVE = 1000  # the cost of changing a record's type; each step in another attribute, such as a year of age, adds 1
_REMEMBERED_CELLS = 50_000
_BREACH = 10**9  # of each record by which a bound is missed


def outside_bounds(product: Product, counts: Histograms, bounds: Bounds) -> Bools:
    """Flag the blocks that have too few or too many records of some type."""
    by_type = merge_cells(counts, product.answers(product.types), product.types.size).toarray()
    return ((by_type < bounds.lower) | (by_type > bounds.upper)).any(1)


def repair(product: Product, counts: Histograms, bounds: Bounds) -> tuple[Histograms, Counter[str]]:
    """Bring blocks' histograms within their bounds. Also counts the records changed and the blocks still outside."""
    entries = [Entries(entry_rows(counts), counts.indices, counts.data)]
    changed = 0
    for block in np.flatnonzero(outside_bounds(product, counts, bounds)):
        span = slice(counts.indptr[block], counts.indptr[block + 1])
        old, new, moved = _moves(
            product, counts.indices[span], counts.data[span], lower=bounds.lower[block], upper=bounds.upper[block]
        )
        rows = np.full(len(moved), block)
        entries += [Entries(rows, cells=old, counts=-moved), Entries(rows, cells=new, counts=moved)]
        changed += int(moved.sum())
    repaired = from_entries(entries, counts.shape)
    return repaired, Counter(repaired=changed, outside=int(outside_bounds(product, repaired, bounds).sum()))


def _moves(product: Product, cells: Ints, counts: Ints, lower: Ints, upper: Ints) -> tuple[Ints, Ints, Ints]:
    """Choose one block's changes. Returns cells, the cells that some of their records become, and how many do."""
    types, total = len(lower), int(counts.sum())
    options_of = _options_by_cell(product)
    options = [(node, *option) for node, cell in enumerate(cells.tolist()) for option in options_of(cell)]
    node, new_type, new_cell, cost = np.array(options, np.int64).reshape(-1, 4).T

    # Records flow from their cells to the types that they take, and on to the sink.
    flow = min_cost_flow.SimpleMinCostFlow()
    type_nodes = len(cells) + np.arange(types)
    sink = len(cells) + types
    arcs = flow.add_arcs_with_capacity_and_unit_cost(node, type_nodes[new_type], counts[node], cost)
    for capacity, price in (
        (lower, -_BREACH),  # records up to the lower bound
        (np.minimum(upper - lower, total), 0),  # those between the bounds
        (np.full(types, total), _BREACH),  # and those past the upper one
    ):
        flow.add_arcs_with_capacity_and_unit_cost(type_nodes, np.full(types, sink), capacity, np.full(types, price))
    flow.set_nodes_supplies(np.append(np.arange(len(cells)), sink), np.append(counts, -total))
    if flow.solve() != flow.OPTIMAL:
        raise RuntimeError("leaving every record as it is should always be a flow")
    flows = flow.flows(arcs)
    is_change = (flows > 0) & (cost > 0)
    return cells[node][is_change], new_cell[is_change], flows[is_change]


@lru_cache(maxsize=4)
def _cells_by_part(product: Product) -> Histograms:
    """Give a row for each part, with an entry at each of its possible cells."""
    cells, held = np.flatnonzero(product.possible_cells()), agreement_of(product).held
    return histograms(product.answers(held)[cells], cells, np.ones_like(cells), (held.size, product.schema.size))


@lru_cache(maxsize=4)
def _options_by_cell(product: Product) -> Callable[[int], list[tuple[int, int, int]]]:
    """Remember the options of the cells that were met last, since most blocks have the same ones."""
    return lru_cache(maxsize=_REMEMBERED_CELLS)(partial(_options, product))


def _options(product: Product, cell: int) -> list[tuple[int, int, int]]:
    """List what a cell's records may become: each type that its part allows, the nearest such cell, and the cost."""
    by_part = _cells_by_part(product)
    part = product.answers(agreement_of(product).held)[cell]
    others = by_part.indices[by_part.indptr[part] : by_part.indptr[part + 1]]
    type_of = product.answers(product.types)
    types, shape = type_of[others], product.schema.shape
    if (types == type_of[cell]).all():
        return [(type_of[cell], cell, 0)]
    steps = np.abs(np.array(np.unravel_index(others, shape)).T - np.unravel_index(cell, shape))
    steps[:, [axis.attribute for axis in product.types.axes]] = 0  # the type's own attribute has no order
    costs = np.where(others == cell, 0, _MOVE + steps.sum(1))
    order = np.lexsort((costs, types))
    _, first_of_type = np.unique(types[order], return_index=True)
    best = order[first_of_type]
    return list(zip(types[best].tolist(), others[best].tolist(), costs[best].tolist()))
