"""One step down the tree: every family between some parents and their children."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from das.errors import DasError
from das.model.agreement import agreement_of
from das.model.arrays import Entries, Histograms, Ints, entry_rows, from_entries
from das.model.bounds import Bounds, GivenCounts, Held, no_exact_areas
from das.model.product import Product
from das.model.schema import Query
from das.model.tree import Geounits
from das.public.estimate.family import Solver, solve_family
from das.public.estimate.measurements import Measurements, measured_totals, own_objective
from das.public.estimate.problem import Constraints, Fit

# What an estimator knows of one family, from its children's rows, the cells that the parent has, and the constraints.
Evidence = Callable[[slice, Ints, Constraints], Fit]
MAX_ENTRIES = 1_000_000_000  # cells times children, at about 60 bytes each
_NONE = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Cells:
    """A product's partitions of the cells, as arrays."""

    answers: Ints  # by query, then cell
    sizes: Ints  # each query's number of answers
    types: Ints  # each cell's group in the partition that the solver keeps within bounds
    nesting: Ints  # finest first
    total_query: int  # -1 if there is none


@lru_cache(maxsize=4)
def cells_of(product: Product) -> Cells:
    """Give a product's partitions of the cells."""
    sizes = [query.size for query in product.queries]
    nesting = [product.answers(query) for query in reversed(product.nesting)]
    return Cells(
        answers=np.stack([product.answers(query) for query in product.queries]),
        sizes=np.array(sizes),
        types=product.answers(agreement_of(product).held).astype(np.int64),
        nesting=np.array(nesting, np.int32).reshape(len(nesting), product.schema.size),
        total_query=sizes.index(1) if 1 in sizes else -1,
    )


@lru_cache(maxsize=4)
def _kept_tables(product: Product) -> Ints:
    """Give each cell's answer in the product's tables, in each of their axes alone, and in its nested partitions."""
    wanted = [table.axes for table in (*product.tables, *product.nesting)]
    wanted += [(axis,) for table in product.tables for axis in table.axes]
    tables = [product.answers(Query("kept", axes)) for axes in dict.fromkeys(wanted) if axes]
    return np.array(tables, np.int32).reshape(len(tables), product.schema.size)


def own_evidence(product: Product, level: int, measured: Measurements, one_pass: bool = False) -> Evidence:
    """Give TopDown's evidence, which is each child's own measurements.

    With `one_pass`, totals are not fixed before the cells, even at a level where the product says that they are.
    """
    cells = cells_of(product)
    total = cells.total_query
    has_total = total >= 0 and all(shares.queries[level][total] > 0 for shares in product.budget.all_shares)
    totals_first = (
        level in product.totals_first and has_total and not one_pass and not agreement_of(product).repeats_counts
    )
    skip = -1
    if totals_first and product.schema.size > 1:  # once the totals are fixed, their measurements add nothing
        skip = total

    def evidence(rows: slice, present: Ints, constraints: Constraints) -> Fit:
        family = measured.of(rows)
        objective, entries = own_objective(family, cells.answers, cells.sizes, present, skip)
        if not totals_first:
            return Fit(objective, entries, totals=None)
        return Fit(objective, entries, totals=measured_totals(family, cells.sizes, total))

    return evidence


def solve_level(
    product: Product,
    parents: Histograms | None,
    children: Geounits,
    bounds: Held,
    evidence: Evidence,
    solver: Solver,
    keeps_tables: bool = False,
) -> tuple[Histograms, Counter[str]]:
    """Find the children's histograms, and count the families solved. Without `parents`, the one child is the root.

    With `keeps_tables`, rounding also keeps the product's tables near their fractional values.
    """
    cells = cells_of(product)
    are_parts_given = agreement_of(product).repeats_counts
    kept_tables = _kept_tables(product) if keeps_tables else np.zeros((0, product.schema.size), np.int32)
    entries = [Entries(rows=_NONE, cells=_NONE, counts=_NONE)]
    if parents is not None:  # an only child is its parent again
        only_children = np.flatnonzero((np.bincount(children.parents) == 1)[children.parents])
        copied = parents[children.parents[only_children]]
        entries.append(Entries(rows=only_children[entry_rows(copied)], cells=copied.indices, counts=copied.data))
    tally: Counter[str] = Counter()
    for rows, present, constraints in families(product, parents, children, bounds):
        nesting = cells.nesting.take(present, axis=1).astype(np.int64)
        if are_parts_given:
            nesting = _renumbered(nesting)
        fit = evidence(rows, present, constraints)
        tables = kept_tables.take(present, axis=1).astype(np.int64)
        whole, fell_back = solve_family(solver, fit.objective, constraints, nesting, fit.totals, tables)
        cell, child = np.nonzero(whole)
        entries.append(Entries(rows=rows.start + child, cells=present[cell], counts=whole[cell, child]))
        tally.update(families=1, fallbacks=int(fell_back))
    return from_entries(entries, shape=(len(children), product.schema.size)), tally


def families(
    product: Product, parents: Histograms | None, children: Geounits, bounds: Held
) -> Iterator[tuple[slice, Ints, Constraints]]:
    """Yield the children's rows, the parent's cells and the constraints of each family that has something to solve."""
    types = cells_of(product).types
    starts = children.family_starts(1 if parents is None else parents.shape[0])
    for family, (start, stop) in enumerate(pairwise(starts.tolist())):
        if parents is None:
            most = bounds.counts.toarray() if isinstance(bounds, GivenCounts) else bounds.upper
            present = np.flatnonzero(product.possible_cells() & (most[0, types] > 0))
            counts = _NONE
        else:
            span = slice(parents.indptr[family], parents.indptr[family + 1])
            present, counts = parents.indices[span].astype(np.int64), parents.data[span]
        if not len(present) or (parents is not None and stop - start == 1):
            continue
        _check_size(children=stop - start, cells=len(present))
        rows = slice(start, stop)
        if isinstance(bounds, GivenCounts):
            yield rows, present, _within_parts(counts, types[present], bounds.counts[rows])
        else:
            yield rows, present, _constraints(counts, types[present], children, bounds, rows)


def _check_size(children: int, cells: int) -> None:
    """Refuse a family that is too large to solve. A run refuses it early, but an import cannot."""
    if children * cells > MAX_ENTRIES:
        raise DasError(
            f"A family has {children:,} children and {cells:,} cells, and the limit is {MAX_ENTRIES:,} "
            "in all. The measurements are kept, but this version cannot solve them."
        )


def _constraints(parent: Ints, types: Ints, children: Geounits, bounds: Bounds, rows: slice) -> Constraints:
    """Give the constraints that the invariants put on the children at `rows`."""
    groups = totals = _NONE
    if children.totals[rows.start] >= 0:
        _, first, groups = np.unique(children.areas[rows], return_index=True, return_inverse=True)
        totals = children.totals[rows][first]
    return Constraints(
        parent=parent,
        types=types,
        lower=np.array(bounds.lower[rows].T, order="C"),
        upper=np.array(bounds.upper[rows].T, order="C"),
        groups=groups,
        totals=totals,
        exact_areas=bounds.exact_areas.binding(rows.start, rows.stop),
    )


def _within_parts(parent: Ints, parts: Ints, counts: Histograms) -> Constraints:
    """Give the constraints that hold each child to its given counts. The parent's own parts serve as the types."""
    used, types = np.unique(parts, return_inverse=True)
    given = np.array(counts[:, used].toarray().T, order="C")
    return Constraints(
        parent, types, lower=given, upper=given, groups=_NONE, totals=_NONE, exact_areas=no_exact_areas(len(used))
    )


def _renumbered(nesting: Ints) -> Ints:
    """Number each partition's groups from 0 with no gaps, so that rounding's tables of them stay small."""
    return np.array([np.unique(groups, return_inverse=True)[1] for groups in nesting], np.int64).reshape(nesting.shape)
