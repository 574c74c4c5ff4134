"""Choosing a plan's queries and shares for a workload, and its expected errors. No confidential data is needed."""

import itertools
import math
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
from das.public.planning.regular_tree import RegularTree, best_shares
from das.public.release.unbiased import Linear, Top, solve_pack, solve_upper
from das.store.release import Release

US_AREAS = {"us": 1, "state": 51, "county": 3143, "tract": 84_414, "block_group": 239_780, "block": 5_892_698}
MARGINALS = {"P1": "cenrace", "P2": "hispanic*cenrace", "P3": "votingage*cenrace", "P4": "votingage*hispanic*cenrace"}
MARGINALS |= {"P5": "hhgq", "H1": "h1"}
_PARTS = 1000  # shares are written in thousandths
_NEGLIGIBLE = 0.004  # of a level


@dataclass(frozen=True)
class Workload:
    tables: dict[Query, float]
    levels: Floats  # a weight for each


@dataclass(frozen=True)
class Shape:
    areas: Floats  # at each level
    usual_types: Bools  # those that most blocks can hold
    unusual: float  # the share of blocks that can hold others
    only_children: Floats  # the share of each level's areas that are one


def shape_of(release: Release) -> Shape:
    product = release.product
    areas, alone = np.zeros((2, len(product.hierarchy.levels)))
    types = []
    for shard in (shard for shards in release.shards() for shard in shards):
        pack = release.pack(shard) if shard.is_pack else None
        types += [block_bounds(product, pack.units).upper > 0] if pack else []
        for geounits in pack.tree if pack else [shard.geounits]:
            areas[geounits.level] += len(geounits)
            alone[geounits.level] += (geounits.reach == 0).sum()
    is_open = np.concatenate(types)
    usual = is_open.mean(0) >= min(0.5, is_open.mean(0).max())
    return Shape(areas, usual, float(is_open[:, ~usual].any(1).mean()), alone / areas)


def regular_shape(product: Product, areas: Floats) -> Shape:
    """With fewer than two children to a parent, some must be only children; and with more, a few may be."""
    alone = np.maximum(2 * areas[:-1] / areas[1:] - 1, 0.02)
    return Shape(areas, np.ones(product.types.size, bool), 0, np.append(0, alone))


def compare_plans(
    engine: Engine, plan: Plan, workload: Workload, shape: Shape, release: Release | None
) -> dict[str, Any]:
    """The best product found, and the expected errors of it, of the current plan, and of `detailed` alone."""
    levels = plan.product.hierarchy.levels
    changes = {
        "detailed only": {"queries": {"detailed": "1"}},
        "current": {},
        "chosen": choose_budget(plan.product, workload, shape),
    }
    documents = {name: plan.source | {"budget": plan.source["budget"] | change} for name, change in changes.items()}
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

    def errors(level: int, table: int) -> dict[str, float]:
        return {name: math.sqrt(found[level, table]) for name, found in variances.items()}

    return {
        "overall": {name: overall_error(workload, found) for name, found in variances.items()},
        "errors": {
            levels[level]: {table.name: errors(level, number) for number, table in enumerate(workload.tables)}
            for level in np.flatnonzero(workload.levels).tolist()
        },
        "product": documents[best],
    }


def choose_budget(product: Product, workload: Workload, shape: Shape) -> dict[str, Any]:
    """The `geolevels` and `queries` of a budget section."""
    candidates = _candidates(product, workload)
    basis = _basis(replace(product, queries=candidates), workload)
    open_cells = basis.open_cells(np.array([shape.usual_types, np.ones_like(shape.usual_types)]))
    mix = zip((1 - shape.unusual, shape.unusual), (RegularTree(basis, shape.areas, cells) for cells in open_cells))
    weighing = np.multiply.outer(
        workload.levels, sum(w * basis.variance_weights(t) for t, w in workload.tables.items())
    )
    even = np.full((len(shape.areas), len(candidates)), 1 / len(shape.areas) / len(candidates))
    current = 0.01 * even
    for level, number in np.ndindex(len(shape.areas), len(product.queries)):
        share = product.budget.level_shares[level] * product.budget.query_shares[level][number]
        current[level, [query.axes for query in candidates].index(product.queries[number].axes)] += 0.99 * float(share)
    is_gaussian = product.budget.mechanism == GAUSSIAN
    shares = best_shares(
        [each for each in mix if each[0]], weighing, 2 - is_gaussian, [even, current][: 2 - is_gaussian]
    )
    within = shares / shares.sum(1, keepdims=True)
    # The parent of an only child spends for both by its own queries, so those must serve the child as well.
    for level in reversed(range(1, len(within))):
        borrowed = min(math.sqrt(shape.only_children[level]), 0.8)
        within[level - 1] += borrowed * (within[level] - within[level - 1])
    by_query = zip(*(_in_parts(row * (row >= _NEGLIGIBLE)) for row in within))
    return {
        "geolevels": dict(zip(product.hierarchy.levels, _in_parts(shares.sum(1)))),
        "queries": {query.name: list(row) for query, row in zip(candidates, by_query) if set(row) != {"0"}},
    }


def _candidates(product: Product, workload: Workload) -> tuple[Query, ...]:
    """Every marginal, unless there are too many, with `detailed` last."""
    schema = product.schema
    choices = [[None, *(axis for axis in schema.axes if axis.attribute == a)] for a in range(len(schema.shape))]
    found = [query.axes for query in (*product.queries, *workload.tables)]
    if math.prod(map(len, choices)) <= MAX_QUERIES:
        found = [tuple(filter(None, axes)) for axes in itertools.product(*choices)]
    detailed = schema.query("detailed")
    others = sorted(dict.fromkeys(axes for axes in found if axes != detailed.axes), key=len)
    return (*(Query("*".join(axis.name for axis in axes) or "total", axes) for axes in others), detailed)


def _basis(product: Product, workload: Workload) -> Basis:
    basis = basis_for(product, [*product.schema.query("detailed").axes, *(a for t in workload.tables for a in t.axes)])
    if basis.obstacle:
        raise BadInput(f"`das strategy` cannot serve {product.name}: {basis.obstacle}. Compare plans with `das sweep`.")
    return basis


def _in_parts(shares: Floats) -> list[str]:
    """Fractions that sum to exactly 1."""
    wanted = shares / shares.sum() * _PARTS
    parts = np.floor(wanted).astype(int)
    parts[np.argsort(parts - wanted)[: _PARTS - parts.sum()]] += 1
    return [f"{part / _PARTS:g}" for part in parts]


def _weight(noise: Noise | None) -> float:
    return 1 / max(variance(noise), LEAST_LINEAR_VARIANCE) if noise else 0.0


def regular_variances(product: Product, workload: Workload, areas: Floats) -> Floats:
    """The mean variance of a cell of each table, by level, where every area can hold every type."""
    basis = _basis(product, workload)
    weights = [
        [_weight(product.budget.noise(level, 1, q)) for q in range(len(product.queries))] for level in range(len(areas))
    ]
    tree = RegularTree(basis, areas, basis.open_cells(np.ones((1, product.types.size), bool))[0])
    return _by_table(basis, workload, tree.by_level(np.array(weights)))


def spine_variances(engine: Engine, release: Release, product: Product, workload: Workload) -> Floats:
    """The same, exactly, over a release's own geounits. Variances do not depend on the answers, so none is read."""
    linear = Linear(release, _basis(product, workload), partial(_unanswered, product))
    upper, tops = solve_upper(engine, linear)
    lower = engine.map("Passing variances down", partial(_pack_sums, linear), tops, size=release.size("nmf/"))
    summed, counts = (np.sum(part, axis=0) for part in zip(*lower))
    means = [*(covariance.mean(0) for _, covariance in upper[:-1]), *(summed / counts[:, None, None, None])]
    return _by_table(linear.basis, workload, np.array(means))


def _unanswered(product: Product, geounits: Geounits, shards: Ints) -> Measurements:
    queries = range(len(product.queries))
    reaches = range(geounits.reach.max() + 1)
    weights = np.array([[_weight(product.budget.noise(geounits.level, r, q)) for q in queries] for r in reaches])
    zeros = np.zeros(product.schema.size, np.int32)
    zeros.flags.writeable = False
    return Measurements(zeros, np.zeros((len(geounits), len(queries)), np.int64), weights[geounits.reach])


def _pack_sums(linear: Linear, top: Top) -> tuple[Floats, Ints]:
    levels = solve_pack(linear, top)[1]
    return np.array([covariance.sum(0) for _, covariance in levels]), np.array([len(mean) for mean, _ in levels])


def _by_table(basis: Basis, workload: Workload, covariances: Floats) -> Floats:
    weights = np.array([basis.variance_weights(table) for table in workload.tables])
    return np.maximum(np.einsum("lpij,tpij->lt", covariances, weights), 0)


def overall_error(workload: Workload, variances: Floats) -> float:
    """The root of the weighted mean variance."""
    return math.sqrt(np.average(variances, weights=np.outer(workload.levels, list(workload.tables.values()))))


def comparison(found: dict[str, Any], shape: Shape, is_exact: bool) -> str:
    where = "on the release's own spine" if is_exact else "if all areas of a level are alike and can hold every type"
    rows = [(f"{level} {table}", row) for level, tables in found["errors"].items() for table, row in tables.items()]
    rows.append(("whole workload", found["overall"]))
    width, budget = max(len(name) for name, _ in rows) + 2, found["product"]["budget"]
    lines = [f"Expected root mean squared error of an unbiased count, {where}."]
    lines += [f"Areas at each level: {'; '.join(f'{count:,.0f}' for count in shape.areas)}.", ""]
    lines += [" " * width + "".join(f"{name:>15}" for name in found["overall"])]
    lines += [f"{name:<{width}}" + "".join(f"{error:>15,.2f}" for error in row.values()) for name, row in rows]
    shares = {
        "": budget["geolevels"],
        "the level's share": budget["geolevels"].values(),
        **{name: Node(row).texts() for name, row in budget["queries"].items()},
    }
    lines += [
        "",
        "The chosen shares:",
        *(f"{name:<{width}}" + "".join(f"{s:>12}" for s in row) for name, row in shares.items()),
    ]
    return "\n".join(lines)
