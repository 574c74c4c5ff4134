"""One step down the tree: every family between some parents and their children."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from das.errors import DasError
from das.model.agreement import agreement_of
from das.model.arrays import Histograms, Ints, histograms
from das.model.bounds import Bounds, no_exact_areas
from das.model.product import Product
from das.model.tree import Geounits
from das.public.estimate.family import Solver, Totals, solve_family
from das.public.estimate.measurements import Measurements, own_objective
from das.public.estimate.problem import Constraints, Objective

# What an estimator knows of one family: given its children's rows, the parent's cells and the constraints.
Evidence = Callable[[slice, Ints, Constraints], tuple[Objective, Totals | None]]
MAX_ENTRIES = 1_000_000_000  # cells times children, at about 60 bytes each
_NONE = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Cells:
    """A product's partitions of the cells, as arrays."""

    answers: Ints  # by query, then cell
    sizes: Ints
    types: Ints
    nesting: Ints  # finest first
    total_query: int  # -1 if there is none


@lru_cache(maxsize=4)
def cells_of(product: Product) -> Cells:
    sizes = [query.size for query in product.queries]
    nesting = [product.answers(query) for query in reversed(product.nesting)]
    return Cells(
        np.stack([product.answers(query) for query in product.queries]),
        np.array(sizes),
        product.answers(agreement_of(product).held).astype(np.int64),
        np.array(nesting, np.int32).reshape(len(nesting), product.schema.size),
        sizes.index(1) if 1 in sizes else -1,
    )


def own_evidence(product: Product, level: int, measured: Measurements, one_pass: bool = False) -> Evidence:
    """TopDown's evidence: each child's own measurements."""
    cells = cells_of(product)
    total = cells.total_query
    has_total = total >= 0 and product.budget.query_shares[level][total] > 0
    totals_first = (
        level in product.totals_first and has_total and not one_pass and not agreement_of(product).repeats_counts
    )
    skip = total if totals_first and product.schema.size > 1 else -1

    def evidence(rows: slice, present: Ints, constraints: Constraints) -> tuple[Objective, Totals | None]:
        family = measured.of(rows)
        objective = own_objective(family, cells.answers, cells.sizes, present, skip)
        if not totals_first:
            return objective, None
        return objective, Totals(family.values[family.offsets[:, total]].astype(float), family.weights[:, total])

    return evidence


def solve_level(
    product: Product, parents: Histograms | None, children: Geounits, bounds: Bounds, evidence: Evidence, solver: Solver
) -> tuple[Histograms, Counter[str]]:
    """The children's histograms, and a count of the families solved. Without `parents`, the child is the root."""
    cells = cells_of(product)
    are_parts_given = agreement_of(product).repeats_counts
    starts = children.family_starts(1 if parents is None else parents.shape[0])
    entries: list[tuple[Ints, Ints, Ints]] = [(_NONE, _NONE, _NONE)]
    tally: Counter[str] = Counter()
    for family, (start, stop) in enumerate(zip(starts.tolist(), starts[1:].tolist())):
        if parents is None:
            present = np.flatnonzero(product.possible_cells() & (bounds.upper[0, cells.types] > 0))
            counts = _NONE
        else:
            span = slice(parents.indptr[family], parents.indptr[family + 1])
            present, counts = parents.indices[span].astype(np.int64), parents.data[span]
        if not len(present):
            continue
        if len(counts) and stop - start == 1:
            entries.append((np.full(len(present), start), present, counts))
            continue
        rows = slice(start, stop)
        if len(present) * (stop - start) > MAX_ENTRIES:  # a run refuses this early, but an import cannot
            raise DasError(
                f"A family has {stop - start:,} children and {len(present):,} cells, and the limit is {MAX_ENTRIES:,} "
                "in all. The measurements are kept, but this version cannot solve them."
            )
        nesting = cells.nesting.take(present, 1).astype(np.int64)
        if are_parts_given:
            constraints = _within_parts(counts, cells.types[present], bounds, rows)
            nesting = _renumbered(nesting)
        else:
            constraints = _constraints(counts, cells.types[present], children, bounds, rows)
        objective, totals = evidence(rows, present, constraints)
        whole, fell_back = solve_family(solver, objective, constraints, nesting, totals)
        cell, child = np.nonzero(whole)
        entries.append((start + child, present[cell], whole[cell, child]))
        tally.update(families=1, fallbacks=int(fell_back))
    geounit, cell, count = (np.concatenate(part) for part in zip(*entries))
    return histograms(geounit, cell, count, (len(children), product.schema.size)), tally


def _constraints(parent: Ints, types: Ints, children: Geounits, bounds: Bounds, rows: slice) -> Constraints:
    groups = totals = _NONE
    if children.totals[rows.start] >= 0:
        _, first, groups = np.unique(children.areas[rows], return_index=True, return_inverse=True)
        totals = children.totals[rows][first]
    lower, upper = (np.array(side[rows].T, order="C") for side in (bounds.lower, bounds.upper))
    return Constraints(parent, types, lower, upper, groups, totals, bounds.exact_areas.binding(rows.start, rows.stop))


def _within_parts(parent: Ints, parts: Ints, bounds: Bounds, rows: slice) -> Constraints:
    """Each child's count in each part is given. Only the parent's own parts are kept."""
    used, types = np.unique(parts, return_inverse=True)
    given = np.array(bounds.lower[rows][:, used].T, order="C")
    return Constraints(parent, types, given, given, _NONE, _NONE, no_exact_areas(len(used)))


def _renumbered(nesting: Ints) -> Ints:
    return np.array([np.unique(groups, return_inverse=True)[1] for groups in nesting], np.int64).reshape(nesting.shape)
