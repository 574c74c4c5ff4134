"""One step down the tree, for a plan that measures tables and not cells, within the counts of a given release.

No measurement tells such a family's cells apart, so it has no least-squares solution to round. Each child gets a target
for each table instead, and the parent's own records are handed out to meet those.
"""

from collections import Counter
from itertools import pairwise

import numpy as np

from das.model.agreement import agreement_of
from das.model.arrays import Entries, Histograms, Ints, entry_rows, from_entries, run_starts
from das.model.product import Product
from das.model.tree import Geounits
from das.public.estimate.halving import hand_out
from das.public.estimate.measurements import Measurements, measured_answers
from das.public.estimate.tables import Layout, Tables, layout_of, tables_of
from das.public.estimate.targets import Answers, expected_answers, targets

_NO_NORMALS = np.zeros((0, 0))


def share_level(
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

    With `draw_seed`, the targets are a draw from their posterior, which is as rough as the truth.
    """
    tables, part_of = tables_of(product, children.level), product.answers(agreement_of(product).held)
    sizes = np.array([query.size for query in product.queries])
    is_root = parents is None
    if parents is None:
        parents = _plenty(product, given)
    none = np.zeros(0, np.int64)
    entries, tally = [Entries(none, none, none)], Counter[str]()
    given_rows = entry_rows(given)
    for family, (start, stop) in enumerate(pairwise(children.family_starts(parents.shape[0]).tolist())):
        span = slice(parents.indptr[family], parents.indptr[family + 1])
        cells, counts = parents.indices[span], parents.data[span]
        if not len(cells) or (stop - start == 1 and not is_root):  # an only child is its parent again
            entries.append(Entries(np.full(len(cells), start), cells, counts))
            continue
        order = np.argsort(part_of[cells], kind="stable")
        cells, counts = cells[order].astype(np.int64), counts[order]
        part_starts = run_starts(part_of[cells])
        layout = layout_of(tables, cells, np.append(part_starts, len(cells)))

        own_given = np.zeros((len(part_starts), stop - start), np.int64)
        span = slice(given.indptr[start], given.indptr[stop])
        parts = np.searchsorted(part_of[cells[part_starts]], given.indices[span])
        own_given[parts, given_rows[span] - start] = given.data[span]
        in_parts = np.add.reduceat(counts, part_starts)
        expected = expected_answers(layout, counts, own_given / in_parts[:, None])
        normals = _NO_NORMALS
        if draw_seed is not None:
            rng = np.random.default_rng([draw_seed, children.level, children.ordinals[start]])
            normals = rng.standard_normal(expected.shape)
        noisy = _noisy(tables, layout, measured.of(slice(start, stop)), sizes)
        aims = targets(layout, tables.is_finer, expected, noisy, has_prior, normals)
        if is_root:
            own_given, aims = _with_the_rest(own_given, aims, in_parts)

        child, cell, count = hand_out(layout, counts, own_given, aims)
        is_real = child < stop - start
        entries.append(Entries(start + child[is_real], cells[cell[is_real]], count[is_real]))
        tally.update(families=1, fallbacks=0)
    return from_entries(entries, shape=(len(children), product.schema.size)), tally


def _noisy(tables: Tables, layout: Layout, measured: Measurements, sizes: Ints) -> Answers:
    """Look up what a family has measured of its answers."""
    return Answers(*measured_answers(measured, sizes, tables.queries, layout.table_starts, layout.originals))


def _plenty(product: Product, given: Histograms) -> Histograms:
    """Make up a parent for the root, which has in each possible cell all the records that the cell's part needs."""
    cells = np.flatnonzero(product.possible_cells())
    counts = given.toarray()[0, product.answers(agreement_of(product).held)[cells]]
    return from_entries([Entries(np.zeros(len(cells), np.int64), cells, counts)], shape=(1, product.schema.size))


def _with_the_rest(given: Ints, aims: Answers, in_parts: Ints) -> tuple[Ints, Answers]:
    """Give the root a made-up sibling, which takes the rest of that parent's records, whatever they are."""
    anything = np.full(aims.values.shape, 1e100)
    values = np.hstack([aims.values, np.zeros(aims.values.shape)])
    return np.hstack([given, in_parts[:, None] - given]), Answers(values, np.hstack([aims.variances, anything]))
