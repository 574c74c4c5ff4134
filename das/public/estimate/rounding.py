"""Controlled rounding: whole numbers that meet every constraint and are nearest, in L1, to the L2 solution.

Each cell, each nested sum of a child's cells and each child's total goes to its floor or its ceiling. Records flow
from the parent's cells up through each child's nested sums, so this is a minimum-cost flow, whose optimum is whole.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from ortools.graph.python import min_cost_flow

from das.errors import DasError
from das.model.arrays import Floats, Ints
from das.model.kernels import kernel
from das.public.estimate.problem import Constraints

COST_UNIT = 10_000  # costs are whole numbers: distances count to one part in this
_WHOLE = 1e-7  # a value this near a whole number is that number
_ENDLESS = 2**40


class Network(NamedTuple):
    tails: Ints
    heads: Ints
    capacities: Ints
    costs: Ints
    supplies: Ints
    base: Ints  # the rounded x before any flow
    entries: Ints  # for each arc, 1 + the flat entry of x that it raises, minus that if it lowers it, or 0


FlowSolver = Callable[[Network], Ints | None]


def cheapest_flow(network: Network) -> Ints | None:
    flow = min_cost_flow.SimpleMinCostFlow()
    arcs = flow.add_arcs_with_capacity_and_unit_cost(network.tails, network.heads, network.capacities, network.costs)
    flow.set_nodes_supplies(np.arange(len(network.supplies), dtype=np.int32), network.supplies)
    return flow.flows(arcs) if flow.solve() == flow.OPTIMAL else None


def round_family(
    x: Floats, constraints: Constraints, nesting: Ints, solve: FlowSolver = cheapest_flow, totals_only: bool = False
) -> Ints:
    """`nesting` gives each cell's group in ever coarser partitions, all finer than the types.

    Floors and ceilings can always meet the constraints when x does, even roughly. If x is further off, values may
    move further, at the same cost per record.
    """
    for roam in (False, True):
        network = rounding_network(x, constraints, nesting, totals_only, roam)
        if network is not None:
            flows = solve(network) if len(network.tails) else None if network.supplies.any() else network.entries
            if flows is not None:
                return _add_flows(network.base, network.entries, flows)
    raise DasError("A family has no whole-number solution, so its public files disagree. Run `das verify` on them.")


def rounding_network(
    x: Floats, constraints: Constraints, nesting: Ints, totals_only: bool = False, roam: bool = False
) -> Network | None:
    c, areas = constraints, constraints.areas
    *parts, complete = _network(
        x, c.parent, c.types, c.lower, c.upper, c.groups, c.totals,
        areas.owners, areas.lower, areas.upper, areas.totals, nesting, 0 if totals_only else 1, roam,
    )  # fmt: skip
    return Network(*parts) if complete else None


@kernel()
def _add_flows(base: Ints, entries: Ints, flows: Ints) -> Ints:
    flat = base.reshape(-1)
    for arc in range(len(entries)):
        if entries[arc]:
            flat[abs(entries[arc]) - 1] += flows[arc] * np.sign(entries[arc])
    return base


# An open arc has left its tail but has no head yet. These are its fields.
_TAIL, _WEIGHT, _LOW, _HIGH, _CELL, _ENTRY = range(6)


@kernel()
def _network(
    x: Floats, parent: Ints, types: Ints, lower: Ints, upper: Ints, groups: Ints, totals: Ints,
    owners: Ints, area_lower: Ints, area_upper: Ints, area_totals: Ints, nesting: Ints, weight: int, roam: bool,
) -> tuple:  # fmt: skip
    m, n = x.shape
    kinds = len(lower)
    # Nodes: the sink, the parent's cells, the groups with exact totals, then each child's sums and areas.
    most = 2 * (x.size if roam else np.count_nonzero(x)) + n * (kinds + 1) + area_lower.size + len(owners)
    arcs = np.empty((3 * most if roam else most, 5), np.int64)
    supplies = np.zeros(1 + m + len(totals) + most, np.int64)
    supplies[1 : 1 + len(parent)] = parent
    supplies[1 + m : 1 + m + len(totals)] = -totals
    supplies[0] = totals.sum() - parent.sum()
    nodes, count, area, complete = 1 + m + len(totals), 0, 0, True
    base = np.zeros(m * n, np.int64)
    opened, values = np.empty((m, 6), np.int64), np.empty(m)
    members = np.zeros(max(kinds, nesting.max() + 1 if nesting.size else 1), np.int64)
    joined = np.full(len(members), -1)

    for i in range(n):
        size = 0
        for j in range(m):
            if upper[types[j], i] > 0 and (roam or x[j, i] > _WHOLE):
                _open(opened[size], 1 + j if len(parent) else 0, weight, j, 1 + j * n + i)
                values[size] = x[j, i]
                size += 1
        for depth in range(len(nesting) + 1):
            group_of = nesting[depth] if depth < len(nesting) else types
            for a in range(size):
                members[group_of[opened[a, _CELL]]] += 1
            kept = 0
            for a in range(size):
                cell, value = opened[a, _CELL], values[a]
                group = group_of[cell]
                if members[group] == 1:  # a sum of one arc is that arc again, so it only weighs more
                    opened[kept], values[kept] = opened[a], value
                    opened[kept, _WEIGHT] += weight
                    kept += 1
                elif joined[group] < 0:
                    count = _close(arcs, count, supplies, base, opened[a], value, nodes, roam)
                    _open(opened[kept], nodes, weight, cell, 0)
                    values[kept], joined[group] = value, kept
                    nodes, kept = nodes + 1, kept + 1
                else:
                    count = _close(arcs, count, supplies, base, opened[a], value, opened[joined[group], _TAIL], roam)
                    values[joined[group]] += value
            size = kept
            for a in range(size):
                members[group_of[opened[a, _CELL]]], joined[group_of[opened[a, _CELL]]] = 0, -1

        unmet = lower[:, i].sum()
        divided = area < len(owners) and owners[area] == i
        for a in range(size):
            k = types[opened[a, _CELL]]
            opened[a, _LOW], opened[a, _HIGH] = lower[k, i], upper[k, i]
            unmet -= lower[k, i]
            count = _close(arcs, count, supplies, base, opened[a], values[a], nodes + 1 + k if divided else nodes, roam)
        complete = complete and unmet == 0
        total_node, nodes = nodes, nodes + 1 + (kinds if divided else 0)
        while area < len(owners) and owners[area] == i:
            for k in range(kinds):
                supplies[total_node + 1 + k] -= area_lower[area, k]
                count = _add(arcs, count, total_node + 1 + k, nodes, area_upper[area, k] - area_lower[area, k], 0, 0)
            supplies[nodes] += area_lower[area].sum() - area_totals[area]
            supplies[total_node] += area_totals[area]
            nodes, area = nodes + 1, area + 1
        total = values[:size].sum()
        _open(opened[0], total_node, 1, 0, 0)
        count = _close(arcs, count, supplies, base, opened[0], total, 1 + m + groups[i] if len(groups) else 0, roam)

    tails, heads = arcs[:count, 0].astype(np.int32), arcs[:count, 1].astype(np.int32)
    capacities = arcs[:count, 2].copy()
    costs = arcs[:count, 3].copy()
    entries = arcs[:count, 4].copy()
    return tails, heads, capacities, costs, supplies[:nodes], base.reshape(m, n), entries, complete


@kernel()
def _open(arc: Ints, tail: int, weight: int, cell: int, entry: int) -> None:
    arc[_TAIL], arc[_WEIGHT], arc[_LOW], arc[_HIGH], arc[_CELL], arc[_ENTRY] = tail, weight, 0, _ENDLESS, cell, entry


@kernel()
def _close(arcs: Ints, count: int, supplies: Ints, base: Ints, arc: Ints, value: float, head: int, roam: bool) -> int:
    """Send the floor of `value` to `head`, and add the arcs by which the flow can differ from that."""
    tail, unit, entry = arc[_TAIL], arc[_WEIGHT] * COST_UNIT, arc[_ENTRY]
    floor = min(max(int(np.floor(value + _WHOLE)), arc[_LOW]), arc[_HIGH])
    ceiling = min(max(int(np.ceil(value - _WHOLE)), arc[_LOW]), arc[_HIGH])
    supplies[tail] -= floor
    supplies[head] += floor
    if entry:
        base[entry - 1] = floor
    count = _add(arcs, count, tail, head, ceiling - floor, round(unit * (1 - 2 * (value - floor))), entry)
    if roam:
        count = _add(arcs, count, tail, head, arc[_HIGH] - ceiling, unit + 1, entry)
        count = _add(arcs, count, head, tail, floor - arc[_LOW], unit + 1, -entry)
    return count


@kernel()
def _add(arcs: Ints, count: int, tail: int, head: int, capacity: int, cost: int, entry: int) -> int:
    if capacity <= 0:
        return count
    arcs[count, 0], arcs[count, 1], arcs[count, 2], arcs[count, 3], arcs[count, 4] = tail, head, capacity, cost, entry
    return count + 1
