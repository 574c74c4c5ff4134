"""One step down the tree, for a plan that measures tables and not cells, within the counts of a given release.

No measurement tells such a family's cells apart, so it has no least-squares solution to round. Each child gets an aim
for each table instead, and the parent's own records are handed out to meet those.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from das.model.agreement import agreement_of
from das.model.arrays import Entries, Histograms, Ints, entry_rows, from_entries, run_starts
from das.model.product import Product
from das.model.tree import Geounits
from das.public.estimate.aims import AnswerEstimates, aims_of, expected_answers
from das.public.estimate.halving import hand_out
from das.public.estimate.measurements import Measurements, measured_answers
from das.public.estimate.tables import Numbering, Tables, numbering_of, tables_of

_NO_NORMALS = np.zeros((0, 0))


@dataclass(frozen=True)
class _Level:
    """What all the families of one level have in common."""

    tables: Tables
    part_of: Ints  # by cell
    query_sizes: Ints
    has_prior: bool
    is_root: bool


def solve_by_tables(
    product: Product,
    parents: Histograms | None,
    children: Geounits,
    given: Histograms,
    measured: Measurements,
    *,
    has_prior: bool,
    draw_seed: int | None = None,
) -> tuple[Histograms, Counter[str]]:
    """Find the children's histograms, and count the families solved. Without `parents`, the one child is the root.

    With `draw_seed`, the aims are a draw from their posterior, which is as rough as the truth.
    """
    level = _Level(
        tables=tables_of(product, children.level),
        part_of=product.answers(agreement_of(product).held),
        query_sizes=np.array([query.size for query in product.queries]),
        has_prior=has_prior,
        is_root=parents is None,
    )
    if parents is None:
        parents = _made_up_parent(product, given)
    none = np.zeros(0, np.int64)
    entries, tally = [Entries(none, none, none)], Counter[str]()
    for family, (start, stop) in enumerate(pairwise(children.family_starts(parents.shape[0]).tolist())):
        span = slice(parents.indptr[family], parents.indptr[family + 1])
        cells, counts = parents.indices[span], parents.data[span]
        if not len(cells) or (stop - start == 1 and not level.is_root):  # an only child is its parent again
            entries.append(Entries(np.full(len(cells), start), cells, counts))
            continue
        rng = None
        if draw_seed is not None:
            rng = np.random.default_rng([draw_seed, children.level, children.ordinals[start]])
        rows = slice(start, stop)
        own = _solve_family(level, cells, counts, given[rows], measured.of(rows), rng)
        entries.append(Entries(start + own.rows, own.cells, own.counts))
        tally.update(families=1, fallbacks=0)
    return from_entries(entries, shape=(len(children), product.schema.size)), tally


def _solve_family(
    level: _Level, cells: Ints, counts: Ints, given: Histograms, measured: Measurements, rng: np.random.Generator | None
) -> Entries:
    """Hand one parent's records to its children, who are numbered from 0."""
    part_of, children = level.part_of, given.shape[0]
    order = np.argsort(part_of[cells], kind="stable")
    cells, counts = cells[order].astype(np.int64), counts[order]
    part_starts = run_starts(part_of[cells])
    numbering = numbering_of(level.tables, cells, np.append(part_starts, len(cells)))

    by_part = np.zeros((len(part_starts), children), np.int64)  # the given counts, of just the parent's parts
    by_part[np.searchsorted(part_of[cells[part_starts]], given.indices), entry_rows(given)] = given.data
    in_parts = np.add.reduceat(counts, part_starts)
    expected = expected_answers(numbering, counts, by_part / in_parts[:, None])
    normals = rng.standard_normal(expected.shape) if rng else _NO_NORMALS
    noisy = _noisy(level, numbering, measured)
    aims = aims_of(numbering, level.tables.is_finer, expected, noisy, level.has_prior, normals)
    if level.is_root:
        by_part, aims = _with_made_up_sibling(by_part, aims, in_parts)

    # The aims of a table that nothing informs are only its parent's pattern, and may contradict what was measured.
    raked = len(level.tables.queries) if rng else level.tables.informed
    child, cell, count = hand_out(numbering, counts, by_part, aims, raked)
    is_real = child < children
    return Entries(child[is_real], cells[cell[is_real]], count[is_real])


def _noisy(level: _Level, numbering: Numbering, measured: Measurements) -> AnswerEstimates:
    """Look up what a family has measured of its answers."""
    sizes, queries = level.query_sizes, level.tables.queries
    return AnswerEstimates(*measured_answers(measured, sizes, queries, numbering.table_starts, numbering.originals))


def _made_up_parent(product: Product, given: Histograms) -> Histograms:
    """Make up a parent for the root, which has in each possible cell all the records that the cell's part needs."""
    cells = np.flatnonzero(product.possible_cells())
    counts = given.toarray()[0, product.answers(agreement_of(product).held)[cells]]
    return from_entries([Entries(np.zeros(len(cells), np.int64), cells, counts)], shape=(1, product.schema.size))


def _with_made_up_sibling(given: Ints, aims: AnswerEstimates, in_parts: Ints) -> tuple[Ints, AnswerEstimates]:
    """Give the root a made-up sibling, which takes the rest of that parent's records, whatever they are."""
    anything = np.full(aims.values.shape, 1e100)
    values = np.hstack([aims.values, np.zeros(aims.values.shape)])
    return np.hstack([given, in_parts[:, None] - given]), AnswerEstimates(values, np.hstack([aims.variances, anything]))
