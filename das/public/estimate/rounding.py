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
_SINK = 0  # the node that balances the rest; at the root, which has no parent, it is the source too


class Network(NamedTuple):
    """A minimum-cost flow problem, and how to turn its solution into a rounded x."""

    tails: Ints
    heads: Ints
    capacities: Ints
    costs: Ints
    supplies: Ints
    base: Ints  # the rounded x before any flow
    entries: Ints  # for each arc, 1 + the flat entry of x that it raises, minus that if it lowers it, or 0


FlowSolver = Callable[[Network], Ints | None]


def cheapest_flow(network: Network) -> Ints | None:
    """Give each arc's flow in the cheapest solution, found by OR-Tools, or None if there is no solution."""
    flow = min_cost_flow.SimpleMinCostFlow()
    arcs = flow.add_arcs_with_capacity_and_unit_cost(network.tails, network.heads, network.capacities, network.costs)
    flow.set_nodes_supplies(np.arange(len(network.supplies), dtype=np.int32), network.supplies)
    if flow.solve() != flow.OPTIMAL:
        return None
    return flow.flows(arcs)


def round_family(
    x: Floats, constraints: Constraints, nesting: Ints, solve: FlowSolver = cheapest_flow, totals_only: bool = False
) -> Ints:
    """Round a family's solution to the nearest whole numbers that meet its constraints.

    `nesting` gives each cell's group in ever coarser partitions, all finer than the types. With `totals_only`, only
    the children's totals need be near.

    Floors and ceilings can always meet the constraints when x does, even roughly. If x is further off, values may
    roam further, at the same cost per record.
    """
    for roam in (False, True):
        network = rounding_network(x, constraints, nesting, totals_only=totals_only, roam=roam)
        if network is None:
            continue
        flows = _flows(network, solve)
        if flows is not None:
            return _add_flows(network.base, network.entries, flows)
    raise DasError("A family has no whole-number solution, so its public files disagree. Run `das verify` on them.")


def _flows(network: Network, solve: FlowSolver) -> Ints | None:
    """Solve a network. One with no arcs needs no solver: it is either balanced already, or has no solution."""
    if len(network.tails):
        return solve(network)
    if network.supplies.any():
        return None
    return np.zeros(0, np.int64)


def rounding_network(
    x: Floats, constraints: Constraints, nesting: Ints, totals_only: bool = False, roam: bool = False
) -> Network | None:
    """Build the network that rounds x. Returns None if a child must have a type to which no arc leads.

    With `roam`, values may go beyond their floors and ceilings.
    """
    c, areas = constraints, constraints.exact_areas
    weight = 0 if totals_only else 1
    *fields, is_complete = _network(
        x, c.parent, c.types, c.lower, c.upper, c.groups, c.totals,
        areas.owners, areas.lower, areas.upper, areas.totals, nesting, weight, roam,
    )  # fmt: skip
    if not is_complete:
        return None
    return Network(*fields)


@kernel()
def _add_flows(base: Ints, entries: Ints, flows: Ints) -> Ints:
    """Add each arc's flow to the entry of `base` that it raises or lowers, in place."""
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
    """Give the fields of the `Network`, and whether an arc leads to every type that a child must have.

    Here j is one of the m cells, i one of the n children, k a type and a an open arc. `weight` is what the distance of
    a cell or of a nested sum counts for, where a total's counts for 1.
    """
    m, n = x.shape
    type_count = len(lower)
    # Nodes: the sink, the parent's cells, the groups with exact totals, then each child's sums and exact areas.
    first_group = 1 + m
    nodes = first_group + len(totals)
    entry_count = x.size if roam else np.count_nonzero(x)
    most = 2 * entry_count + n * (type_count + 1) + area_lower.size + len(owners)
    arcs = np.empty((3 * most if roam else most, 5), np.int64)
    count = 0  # of the arcs so far
    supplies = np.zeros(nodes + most, np.int64)
    supplies[1 : 1 + len(parent)] = parent
    supplies[first_group:nodes] = -totals
    supplies[_SINK] = totals.sum() - parent.sum()
    base = np.zeros(m * n, np.int64)
    opened, values = np.empty((m, 6), np.int64), np.empty(m)  # the open arcs, and what each carries in x
    members = np.zeros(max(type_count, nesting.max() + 1 if nesting.size else 1), np.int64)  # open arcs, by group
    joined = np.full(len(members), -1)  # the open arc that carries each group's sum
    area = 0
    is_complete = True

    for i in range(n):
        # Open an arc from the parent for each of the child's cells.
        size = 0
        for j in range(m):
            if upper[types[j], i] > 0 and (roam or x[j, i] > _WHOLE):
                tail = 1 + j if len(parent) else _SINK
                _open(opened[size], tail=tail, weight=weight, cell=j, entry=1 + j * n + i)
                values[size] = x[j, i]
                size += 1

        # Join the open arcs by each partition in turn, until there is one for each type.
        for depth in range(len(nesting) + 1):
            group_of = nesting[depth] if depth < len(nesting) else types
            for a in range(size):
                members[group_of[opened[a, _CELL]]] += 1
            kept = 0
            for a in range(size):
                cell, value = opened[a, _CELL], values[a]
                group = group_of[cell]
                if members[group] == 1:  # a sum of one arc is that arc again, so it only weighs more
                    opened[kept] = opened[a]
                    opened[kept, _WEIGHT] += weight
                    values[kept] = value
                    kept += 1
                elif joined[group] < 0:  # the first of several, so the sum needs a node
                    count = _close(arcs, count, supplies, base, opened[a], value, nodes, roam)
                    _open(opened[kept], tail=nodes, weight=weight, cell=cell, entry=0)
                    values[kept] = value
                    joined[group] = kept
                    nodes += 1
                    kept += 1
                else:
                    count = _close(arcs, count, supplies, base, opened[a], value, opened[joined[group], _TAIL], roam)
                    values[joined[group]] += value
            size = kept
            for a in range(size):
                group = group_of[opened[a, _CELL]]
                members[group] = 0
                joined[group] = -1

        # Close each type's arc within its bounds: at the child's total, or at a node that feeds its exact areas.
        total_node = nodes
        is_divided = area < len(owners) and owners[area] == i
        nodes += 1
        if is_divided:
            nodes += type_count
        unmet = lower[:, i].sum()
        for a in range(size):
            k = types[opened[a, _CELL]]
            opened[a, _LOW], opened[a, _HIGH] = lower[k, i], upper[k, i]
            unmet -= lower[k, i]
            head = total_node + 1 + k if is_divided else total_node
            count = _close(arcs, count, supplies, base, opened[a], values[a], head, roam)
        is_complete = is_complete and unmet == 0

        # Each exact area takes its total from the types, within its own bounds.
        while area < len(owners) and owners[area] == i:
            for k in range(type_count):
                type_node = total_node + 1 + k
                supplies[type_node] -= area_lower[area, k]
                room = area_upper[area, k] - area_lower[area, k]
                count = _add(arcs, count, tail=type_node, head=nodes, capacity=room, cost=0, entry=0)
            supplies[nodes] += area_lower[area].sum() - area_totals[area]
            supplies[total_node] += area_totals[area]
            nodes += 1
            area += 1

        # The child's total goes to its group, or to the sink.
        _open(opened[0], tail=total_node, weight=1, cell=0, entry=0)
        head = first_group + groups[i] if len(groups) else _SINK
        count = _close(arcs, count, supplies, base, opened[0], values[:size].sum(), head, roam)

    tails = arcs[:count, 0].astype(np.int32)
    heads = arcs[:count, 1].astype(np.int32)
    capacities = arcs[:count, 2].copy()
    costs = arcs[:count, 3].copy()
    entries = arcs[:count, 4].copy()
    return tails, heads, capacities, costs, supplies[:nodes], base.reshape(m, n), entries, is_complete


@kernel()
def _open(arc: Ints, tail: int, weight: int, cell: int, entry: int) -> None:
    """Fill in an open arc, with no bounds. `cell` is any of the cells that it carries."""
    arc[_TAIL] = tail
    arc[_WEIGHT] = weight
    arc[_LOW] = 0
    arc[_HIGH] = _ENDLESS
    arc[_CELL] = cell
    arc[_ENTRY] = entry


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
    cost_of_ceiling = round(unit * (1 - 2 * (value - floor)))  # how much further it is than the floor
    count = _add(arcs, count, tail, head, ceiling - floor, cost_of_ceiling, entry)
    if roam:
        count = _add(arcs, count, tail, head, arc[_HIGH] - ceiling, unit + 1, entry)
        count = _add(arcs, count, head, tail, floor - arc[_LOW], unit + 1, -entry)
    return count


@kernel()
def _add(arcs: Ints, count: int, tail: int, head: int, capacity: int, cost: int, entry: int) -> int:
    """Write an arc after the first `count`, unless it can carry nothing. Returns the new count."""
    if capacity <= 0:
        return count
    arcs[count, 0], arcs[count, 1], arcs[count, 2], arcs[count, 3], arcs[count, 4] = tail, head, capacity, cost, entry
    return count + 1
