"""Choosing a plan's queries and shares for a workload, and its expected errors. No confidential data is needed."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from das.engine.tasks import Engine
from das.errors import BadInput
from das.model.arrays import Bools, Floats, Ints
from das.model.bounds import block_bounds
from das.model.budget import GAUSSIAN, Noise, variance
from das.model.document import Node
from das.model.plan import Plan
from das.model.product import Product
from das.model.product_yaml import MAX_QUERIES, parse_product
from das.model.schema import Query
from das.model.tree import Geounits
from das.public.estimate.basis import Basis, basis_for
from das.public.estimate.measurements import LEAST_LINEAR_VARIANCE, Measurements
from das.public.planning.allocation import largest_remainders
from das.public.planning.regular_tree import Mix, RegularTree, best_shares
from das.public.release.unbiased import Linear, Top, solve_pack, solve_upper
from das.store.release import Release

_THOUSAND = 1000  # shares are written in thousandths
_NEGLIGIBLE = 0.004  # of a level
_FEWEST_ONLY_CHILDREN = 0.02  # the share of a level that is assumed to be, where the spine is not known
_MOST_BORROWED = 0.8  # of a level's shares, from the level below


@dataclass(frozen=True)
class Workload:
    """The tables and levels whose errors matter, and how much each does."""

    tables: dict[Query, float]
    levels: Floats  # a weight for each


@dataclass(frozen=True)
class Shape:
    """What the search needs to know of a spine."""

    areas: Floats  # how many geounits each level has
    usual_types: Bools  # those that most blocks can hold
    unusual: float  # the share of blocks that can hold others
    only_children: Floats  # the share of each level's geounits that are one


def shape_of(release: Release) -> Shape:
    """Find the shape of a release's own spine."""
    product = release.product
    counts = np.zeros(len(product.hierarchy.levels))
    only_children = np.zeros_like(counts)
    open_types = []
    for shard in itertools.chain.from_iterable(release.shards()):
        if shard.is_pack:
            pack = release.pack(shard)
            open_types.append(block_bounds(product, pack.units).upper > 0)
            tree = pack.tree
        else:
            tree = (shard.geounits,)
        for geounits in tree:
            counts[geounits.level] += len(geounits)
            only_children[geounits.level] += (geounits.reach == 0).sum()
    is_open = np.concatenate(open_types)  # by block, then type
    share_open = is_open.mean(0)
    usual = share_open >= min(0.5, share_open.max())
    unusual = float(is_open[:, ~usual].any(1).mean())
    return Shape(areas=counts, usual_types=usual, unusual=unusual, only_children=only_children / counts)


def regular_shape(product: Product, areas: Floats) -> Shape:
    """Guess a spine's shape from the number of geounits at each level.

    With fewer than two children to a parent, some must be only children; and with more, a few may be.
    """
    below_root = np.maximum(2 * areas[:-1] / areas[1:] - 1, _FEWEST_ONLY_CHILDREN)
    every_type = np.ones(product.types.size, bool)
    return Shape(areas=areas, usual_types=every_type, unusual=0, only_children=np.append(0, below_root))


def compare_plans(
    engine: Engine, plan: Plan, workload: Workload, shape: Shape, release: Release | None
) -> dict[str, Any]:
    """Find the best product, and the expected errors of it, of the current plan, and of `detailed` alone."""
    levels = plan.product.hierarchy.levels
    changes = {
        "detailed only": {"queries": {"detailed": "1"}},
        "current": {},
        "chosen": choose_budget(plan.product, workload, shape),
    }
    documents = {name: _with_shares(plan.source, change) for name, change in changes.items()}
    variances = {}
    for name, document in documents.items():
        product = parse_product(document, f"the {name} plan")
        if release:
            variances[name] = spine_variances(engine, release, product, workload)
        else:
            variances[name] = regular_variances(product, workload, shape.areas)
    # The search only models the tree, so it can lose to a plan that it was meant to beat.
    best = min(("chosen", "current", "detailed only"), key=lambda name: overall_error(workload, variances[name]))
    variances["chosen"] = variances[best]

    errors: dict[str, dict[str, dict[str, float]]] = {}  # by level, table and plan
    for level in np.flatnonzero(workload.levels).tolist():
        errors[levels[level]] = {
            table.name: {name: math.sqrt(found[level, number]) for name, found in variances.items()}
            for number, table in enumerate(workload.tables)
        }
    overall = {name: overall_error(workload, found) for name, found in variances.items()}
    return {"overall": overall, "errors": errors, "product": documents[best]}


def _with_shares(document: dict[str, Any], change: dict[str, Any]) -> dict[str, Any]:
    """Change a product's shares, if there is any change. The new ones then serve tribal paths too."""
    if not change:
        return document
    kept = {key: value for key, value in document["budget"].items() if key != "tribal"}
    return document | {"budget": kept | change}


def choose_budget(product: Product, workload: Workload, shape: Shape) -> dict[str, Any]:
    """Choose the `geolevels` and `queries` of a budget section."""
    candidates = _candidates(product, workload)
    basis = _basis(replace(product, queries=candidates), workload)
    trees = _trees_like(shape, basis)
    table_weights = sum(weight * basis.variance_weights(table) for table, weight in workload.tables.items())
    weighing = np.multiply.outer(workload.levels, table_weights)
    even = np.full((len(shape.areas), len(candidates)), 1 / len(shape.areas) / len(candidates))
    if product.budget.mechanism == GAUSSIAN:  # the error is convex, so one start is enough
        shares = best_shares(trees, weighing, power=1, starts=[even])
    else:
        shares = best_shares(trees, weighing, power=2, starts=[even, _near_current(product, candidates, even)])

    by_level = [_in_thousandths(np.where(row >= _NEGLIGIBLE, row, 0)) for row in _within_levels(shares, shape)]
    queries = {}
    for number, query in enumerate(candidates):
        query_shares = [row[number] for row in by_level]
        if any(share != "0" for share in query_shares):
            queries[query.name] = query_shares
    return {"geolevels": dict(zip(product.hierarchy.levels, _in_thousandths(shares.sum(1)))), "queries": queries}


def _trees_like(shape: Shape, basis: Basis) -> Mix:
    """Model a spine as two regular trees: one whose blocks hold the usual types, and one whose blocks hold all."""
    usual_cells, all_cells = basis.open_cells(np.array([shape.usual_types, np.ones_like(shape.usual_types)]))
    trees = [
        (1 - shape.unusual, RegularTree(basis, shape.areas, usual_cells)),
        (shape.unusual, RegularTree(basis, shape.areas, all_cells)),
    ]
    return [(weight, tree) for weight, tree in trees if weight > 0]


def _near_current(product: Product, candidates: tuple[Query, ...], even: Floats) -> Floats:
    """Give the product's own shares, with a little of `even`, since the search cannot raise a share from zero."""
    budget, candidate_axes = product.budget, [candidate.axes for candidate in candidates]
    shares = 0.01 * even
    for level in range(len(shares)):
        for number, query in enumerate(product.queries):
            share = budget.level_shares[level] * budget.query_shares[level][number]
            shares[level, candidate_axes.index(query.axes)] += 0.99 * float(share)
    return shares


def _within_levels(shares: Floats, shape: Shape) -> Floats:
    """Give each query's share of its level.

    The parent of an only child is measured in its place, so each level also gets some of the next one's queries.
    """
    within = shares / shares.sum(1, keepdims=True)
    for level in reversed(range(1, len(within))):
        borrowed = min(math.sqrt(shape.only_children[level]), _MOST_BORROWED)
        within[level - 1] += borrowed * (within[level] - within[level - 1])
    return within


def _candidates(product: Product, workload: Workload) -> tuple[Query, ...]:
    """List the queries to choose among, with `detailed` last.

    They are every marginal or, if those are too many, the product's own queries and the workload's tables.
    """
    schema = product.schema
    choices = []  # for each attribute: to leave it out, or any one of its axes
    for attribute in range(len(schema.shape)):
        choices.append([None, *(axis for axis in schema.axes if axis.attribute == attribute)])
    if math.prod(map(len, choices)) <= MAX_QUERIES:
        marginals = [tuple(filter(None, axes)) for axes in itertools.product(*choices)]
    else:
        marginals = [query.axes for query in (*product.queries, *workload.tables)]
    detailed = schema.query("detailed")
    others = sorted(dict.fromkeys(axes for axes in marginals if axes != detailed.axes), key=len)
    queries = [Query("*".join(axis.name for axis in axes) or "total", axes) for axes in others]
    return (*queries, detailed)


def _basis(product: Product, workload: Workload) -> Basis:
    table_axes = [axis for table in workload.tables for axis in table.axes]
    basis = basis_for(product, [*product.schema.query("detailed").axes, *table_axes])
    if basis.obstacle:
        raise BadInput(f"These tables have no exact errors: {basis.obstacle}. Add target.product=, to simulate them.")
    return basis


def _in_thousandths(shares: Floats) -> list[str]:
    """Round shares to decimals that sum to exactly 1."""
    return [f"{thousandths / _THOUSAND:g}" for thousandths in largest_remainders(shares, _THOUSAND)]


def _weights(noises: Iterable[Noise | None]) -> list[float]:
    """Give the 1 / variance of each query's noise, or 0 for one that is not measured."""
    return [1 / max(variance(noise), LEAST_LINEAR_VARIANCE) if noise else 0.0 for noise in noises]


def regular_variances(product: Product, workload: Workload, areas: Floats) -> Floats:
    """Give the mean variance of a cell, by level and table, on a regular tree whose blocks can hold every type."""
    basis = _basis(product, workload)
    noises = (
        [product.budget.noise(level, 1, query) for query in range(len(product.queries))] for level in range(len(areas))
    )
    weights = np.array([_weights(of_level) for of_level in noises])
    (all_cells,) = basis.open_cells(np.ones((1, product.types.size), bool))
    return _by_table(basis, workload, RegularTree(basis, areas, all_cells).by_level(weights))


def spine_variances(engine: Engine, release: Release, product: Product, workload: Workload) -> Floats:
    """Give the mean variance of a cell, by level and table, exactly, over a release's own geounits.

    Variances do not depend on the answers, so none is read.
    """
    release = replace(release, plan=replace(release.plan, product=product))  # so that its tribal paths are known
    linear = Linear(release, _basis(product, workload), partial(_unanswered, product))
    upper, tops = solve_upper(engine, linear)
    lower = engine.map("Passing variances down", partial(_pack_sums, linear), tops, size=release.size("nmf/"))
    summed = np.sum([covariances for covariances, _ in lower], axis=0)
    counts = np.sum([geounits for _, geounits in lower], axis=0)
    above_packs = [covariance.mean(0) for _, covariance in upper[:-1]]
    in_packs = summed / counts[:, None, None, None]
    return _by_table(linear.basis, workload, np.array([*above_packs, *in_packs]))


def _unanswered(product: Product, geounits: Geounits, shards: Ints) -> Measurements:
    """Stand in for the measurements of these geounits: the product's weights, and zero for every answer."""
    weights = np.zeros((len(geounits), len(product.queries)))
    for rows, noises in geounits.by_noise(product.budget):
        weights[rows] = _weights(noises)
    zeros = np.zeros(product.schema.size, np.int32)
    zeros.flags.writeable = False
    offsets = np.zeros((len(geounits), len(product.queries)), np.int64)
    return Measurements(values=zeros, offsets=offsets, weights=weights)


def _pack_sums(linear: Linear, top: Top) -> tuple[Floats, Ints]:
    """Give, for each level of a pack, the sum of its geounits' covariances, and how many they are."""
    _, levels = solve_pack(linear, top)
    return np.array([covariance.sum(0) for _, covariance in levels]), np.array([len(mean) for mean, _ in levels])


def _by_table(basis: Basis, workload: Workload, covariances: Floats) -> Floats:
    """Turn each level's covariance into the mean variance of a cell of each table."""
    weights = np.array([basis.variance_weights(table) for table in workload.tables])
    return np.maximum(np.einsum("lpij,tpij->lt", covariances, weights), 0)


def overall_error(workload: Workload, variances: Floats) -> float:
    """Give the root of the workload's weighted mean variance."""
    return math.sqrt(np.average(variances, weights=np.outer(workload.levels, list(workload.tables.values()))))


def comparison(found: dict[str, Any], shape: Shape, is_exact: bool) -> str:
    """Word the result of `compare_plans` for a terminal: each plan's errors, and then the chosen shares."""
    where = "on the release's own spine" if is_exact else "if all areas of a level are alike and can hold every type"
    errors = [(f"{level} {table}", row) for level, tables in found["errors"].items() for table, row in tables.items()]
    errors.append(("whole workload", found["overall"]))
    width = max(len(name) for name, _ in errors) + 2
    lines = [
        f"Expected root mean squared error of an unbiased count, {where}.",
        f"Areas at each level: {'; '.join(f'{count:,.0f}' for count in shape.areas)}.",
        "",
        " " * width + "".join(f"{plan:>15}" for plan in found["overall"]),
    ]
    for name, by_plan in errors:
        lines.append(f"{name:<{width}}" + "".join(f"{error:>15,.2f}" for error in by_plan.values()))

    budget = found["product"]["budget"]
    shares = {"": budget["geolevels"].keys(), "the level's share": budget["geolevels"].values()}
    shares |= {query: Node(row).texts() for query, row in budget["queries"].items()}
    lines += ["", "The chosen shares:"]
    for name, by_level in shares.items():
        lines.append(f"{name:<{width}}" + "".join(f"{share:>12}" for share in by_level))
    return "\n".join(lines)
