"""A quick guess at every table's variance in every kind of area, for any shares. Simulation sets its scale.

A table is the sum of independent components, one for each coarser table: its total, the contrasts along each axis, and
so on (McKenna, Miklau, Hay and Machanavajjhala 2018). Every query that is at least as fine as a component measures it,
less precisely the more answers it must add up. Each component then goes up and down the spine as one count does.

A linear estimator adds up the noise of all the answers. Ours keep counts from being negative, which takes nearly all
the noise off an empty cell. So here a query is as large as the number of its answers that hold any record, in the
average geounit of the public or made-up input.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from das.model.agreement import agreement_of
from das.model.arrays import Bools, Floats, Histograms, Ints, merge_cells, numbered
from das.model.product import Product
from das.model.schema import Axis, Query, divides, is_finer
from das.public.estimate.targets import usual_variance
from das.public.planning.area_variances import EXACT, AreaVariances
from das.public.planning.scored_tables import ScoredTable, in_areas

_LEAST_FREEDOM = 0.01  # of a component that the input happens to lack
_MOST_AREAS = 400  # of one kind. Evenly spaced ones stand for the rest.


class ErrorModel:
    """The variances of some tables in one input's areas."""

    def __init__(
        self,
        product: Product,
        spine: pa.Table,
        counts: Histograms,
        *,
        kinds: Sequence[Ints],
        tables: Sequence[ScoredTable],
        candidates: Sequence[Query],
        sums_up: bool,
        has_prior: bool = False,
    ) -> None:
        """`spine`, `counts` and each of `kinds` have a row for each block. Without `sums_up`, it is TopDown's.

        With `has_prior`, a geounit is taken to resemble its parent, so a level need not measure everything.
        """
        components = _components(tables, candidates)
        self._spine = AreaVariances(product, spine, [_sampled(areas) for areas in kinds], sums_up=sums_up)
        self._is_total = np.array([not component.axes for component in components])
        self._is_fixed = np.array([_is_fixed_in_blocks(product, component) for component in components])

        measures = np.array([[is_finer(query, component) for component in components] for query in candidates])
        gains = []  # the precision that a query of precision 1 gives a component, by level, query and component
        self._priors = np.zeros((len(product.hierarchy.levels), len(components)))  # as precisions
        for number, level in enumerate(product.hierarchy.levels):
            geounits = in_areas(counts, numbered(spine[level]))
            occupied = _occupied(product, geounits, components)
            gains.append(measures * (occupied / _occupied(product, geounits, candidates)[:, None]))
            if has_prior:
                self._priors[number] = 1 / usual_variance(geounits.sum() / geounits.shape[0] / occupied)
        self._gains = np.array(gains)
        # An error grows as this power of the standard deviation. Many cells of a large table are empty or nearly so,
        # and their errors are held down by the counts themselves. The form was fitted to simulations of two states.
        self.powers = np.tile([0.6 + 0.4 / np.sqrt(table.query.size) for table in tables], len(kinds))
        # By kind, table and component.
        self._weights = np.array([_weights(product, in_areas(counts, areas), tables, components) for areas in kinds])

    def variances(self, precision: Floats) -> tuple[Floats, Floats]:
        """Give the variances of a table's cells added up, by kind of area and table, and their slopes.

        `precision` is 1 / variance of the noise, by path, level and candidate. The slopes are by kind and table, and
        then as that is.
        """
        of_components = np.einsum("plq,lqc->plc", precision, self._gains) + self._priors
        of_components[:, -1, self._is_fixed] = EXACT
        variances, slopes = self._spine.of(of_components, self._is_total)
        of_queries = np.einsum("ktc,kplc,lqc->ktplq", self._weights, slopes, self._gains, optimize=True)
        return np.einsum("ktc,kc->kt", self._weights, variances), of_queries


def _sampled(areas: Ints) -> Ints:
    step = 1 + areas.max() // _MOST_AREAS
    return np.where((areas >= 0) & (areas % step == 0), areas // step, -1)


def _components(tables: Sequence[ScoredTable], candidates: Sequence[Query]) -> list[Query]:
    """List the tables' coarser forms, on the axes that any table or candidate has. The coarsest come first."""
    queries = [*(table.query for table in tables), *candidates]
    by_groups = {(axis.attribute, axis.groups): axis for query in queries for axis in query.axes if axis.size > 1}
    found: dict[tuple[Axis, ...], None] = {}
    for table in tables:
        choices = [[None, *(axis for axis in by_groups.values() if divides(own, axis))] for own in table.query.axes]
        found |= dict.fromkeys(tuple(filter(None, axes)) for axes in itertools.product(*choices))
    return sorted((Query("component", axes) for axes in found), key=lambda component: component.size)


def _is_fixed_in_blocks(product: Product, component: Query) -> bool:
    """Say whether the invariants or the given release settle a component in every block.

    Few blocks have two kinds of unit for the records of one part, so the repair nearly settles the types too.
    """
    agreement = agreement_of(product)
    if agreement.repeats_counts:
        return is_finer(agreement.held, component) or (agreement.needs_repair and is_finer(product.types, component))
    return product.exact_level == product.hierarchy.lowest and not component.axes


def _occupied(product: Product, areas: Histograms, queries: Sequence[Query]) -> Floats:
    """Count each query's answers that hold a record, in the average one of these areas that has any."""
    inhabited = max(np.count_nonzero(np.diff(areas.indptr)), 1)
    return np.array([max(merge_cells(areas, product.answers(each), each.size).nnz / inhabited, 1) for each in queries])


def _weights(product: Product, areas: Histograms, tables: Sequence[ScoredTable], components: list[Query]) -> Floats:
    """Give how much of the variance of a cell of each component is in all of a table's, by table and component."""
    sizes = _occupied(product, areas, components)
    freedom = np.zeros(len(components))  # each one's answers, less those that its coarser forms settle
    for number, component in enumerate(components):
        coarser = [is_finer(component, other) for other in components[:number]]
        freedom[number] = max(sizes[number] - freedom[:number][coarser].sum(), _LEAST_FREEDOM)
    weights = []
    for table in tables:
        is_part: Bools = np.array([is_finer(table.query, component) for component in components])
        (size,) = _occupied(product, areas, [table.query])
        weights.append(is_part * freedom * sizes / size * _shares_kept(product, areas, table, components))
    return np.array(weights)


def _shares_kept(product: Product, areas: Histograms, table: ScoredTable, components: list[Query]) -> Floats:
    """Give about how much of each component falls in the answers that a table keeps.

    One that does not tell those from the others is spread over them all.
    """
    if table.without_first is None:
        return np.ones(len(components))
    answers = merge_cells(areas, product.answers(table.query), table.query.size).indices
    share = table.kept()[answers].sum() / max(len(answers), 1)
    attribute = table.without_first.attribute
    return np.array([1 if any(axis.attribute == attribute for axis in each.axes) else share for each in components])
