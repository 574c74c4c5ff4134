"""From the noisy answers of some groups to whole counts that agree with each other, and their standard errors.

It is GLS one table at a time, and then TopDown. Going up, an area's estimate is pooled with the sum of its children's,
wherever those are all listed and cover it. Going down, each family is solved within its parent's counts: the totals
first, and then each table within the coarser one. A group alone is solved before its twin, which must be no smaller.
"""

from dataclasses import dataclass

import numpy as np

from das.model.arrays import Bools, Floats, Ints, run_starts, sorted_positions, sum_by
from das.model.budget import variance
from das.model.groups.choices import Listing
from das.model.groups.grouping import FIRST_TOTAL, Grouping, Table
from das.model.groups.shares import allowances_of
from das.model.product import Product
from das.public.estimate.sharing import share_cells, share_totals

_LEAST_VARIANCE = 1e-9  # so that answers with next to no noise can still be weighed
_ROUNDING_VARIANCE = 1 / 12
_JITTER = 1e-3  # breaks ties, which would otherwise always fall on the first area or cell
# When totals must come down, raising the negative ones to zero is usually why. So totals that may well be of empty
# groups give way first, and a tribe does not lose members in its own state for the noise of fifty others.
_NEAR_ZERO, _GIVES_WAY = 3, 100  # in standard deviations; and how many times more readily


@dataclass(frozen=True)
class Nesting:
    """How a level's areas lie in those of its parent."""

    parents: Ints
    children: Ints  # by parent: how many areas cover it, or -1 if some of its blocks are in none


@dataclass
class Fitted:
    """One table at one level, as it is being estimated. It has a row for each area and group that has the table."""

    keys: Ints  # see `Grouping.keys`; in order
    means: Floats  # by row, then cell
    variances: Floats  # of `means`
    counts: Ints
    own_variances: Floats  # of `counts`, given the coarser table's
    final_variances: Floats  # with the error of the coarser table too

    def rows_of(self, keys: Ints) -> Ints:
        """Find the row of each key, or -1."""
        return sorted_positions(keys, self.keys)

    @property
    def errors(self) -> Floats:
        """The counts' standard errors. Rounding adds to them, unless the estimates are as good as whole already."""
        return np.sqrt(self.final_variances + np.minimum(self.final_variances, _ROUNDING_VARIANCE))


@dataclass(frozen=True)
class _Families:
    """Which row of the level above each row of a table belongs to."""

    parents: Ints
    is_complete: Bools  # by row above: whether its children are all here, and cover it


def fit_groups(product: Product, listings: list[Listing], nestings: list[Nesting]) -> list[list[Fitted]]:
    """Estimate every table from each level's listing. The result is by level, and then by table."""
    grouping = product.grouping
    fitted = [_own_estimates(product, number, listing) for number, listing in enumerate(listings)]
    families: dict[tuple[int, int], _Families] = {}
    for number, level in reversed(list(enumerate(grouping.levels))):
        if level.parent is not None:
            for table, (children, parents) in enumerate(zip(fitted[number], fitted[level.parent])):
                families[number, table] = _families(grouping, nestings[number], children, parents)
                _pool_upward(children, parents, families[number, table])

    twin_alone = np.full(len(grouping), -1)
    twin_alone[grouping.twins[1]] = grouping.twins[0]
    for number, level in enumerate(grouping.levels):
        for table, (shape, own) in enumerate(zip(grouping.tables, fitted[number])):
            above = None if level.parent is None else fitted[level.parent][table]
            coarser = None if shape.coarser is None else fitted[number][shape.coarser]
            solving = _Solving(own, above, families.get((number, table)), coarser, _coarser_cells(product, shape))
            areas, groups = grouping.pairs(own.keys)
            has_twin = twin_alone[groups] >= 0
            solving.solve(np.flatnonzero(~has_twin), least=np.zeros(((~has_twin).sum(), shape.query.size), np.int64))
            twins = own.rows_of(grouping.keys(areas, twin_alone[groups])[has_twin])
            solving.solve(np.flatnonzero(has_twin), least=np.where(twins[:, None] >= 0, own.counts[twins], 0))
            solving.find_variances()
    return fitted


def cells_within(product: Product, fine: Table, coarse: Table) -> Ints:
    """Give the cell of a coarse table that each cell of a finer one lies in."""
    cells = np.empty(fine.query.size, np.int64)
    cells[product.answers(fine.query)] = product.answers(coarse.query)
    return cells


def _coarser_cells(product: Product, table: Table) -> Ints:
    return cells_within(product, table, product.grouping.tables[table.coarser or 0])


def _own_estimates(product: Product, level: int, listing: Listing) -> list[Fitted]:
    """Estimate each table from its own area's answers: as sums of the one that was measured, pooled if several were."""
    tables, allowances = product.grouping.tables, allowances_of(product)[level]

    def variances_of(query: str, groups: Ints) -> Floats:
        distinct = np.array([max(variance(each.noise(query)), _LEAST_VARIANCE) for each in allowances.distinct])
        return distinct[allowances.of_group[groups], None]

    rows = [np.flatnonzero(listing.details >= table.least_detail) for table in tables]
    weights = [np.zeros((len(own), table.query.size)) for own, table in zip(rows, tables)]
    sums = [np.zeros_like(own) for own in weights]
    weights[0] += 1 / variances_of(FIRST_TOTAL, listing.groups)
    sums[0] += weights[0] * listing.first_totals[:, None]
    for number, measured in enumerate(tables):
        own = np.flatnonzero(measured.is_measured(listing.details))
        coarser: int | None = number
        while coarser is not None:
            adding = np.eye(tables[coarser].query.size)[cells_within(product, measured, tables[coarser])]
            at = np.searchsorted(rows[coarser], own)
            weight = 1 / (variances_of(measured.name, listing.groups[own]) * adding.sum(axis=0))
            weights[coarser][at] += weight
            sums[coarser][at] += weight * (listing.answers[measured.name] @ adding)
            coarser = tables[coarser].coarser
    keys = product.grouping.keys(listing.areas, listing.groups)
    return [
        Fitted(
            keys[own],
            means=total / weight,
            variances=1 / weight,
            counts=np.zeros(weight.shape, np.int64),
            own_variances=np.zeros_like(weight),
            final_variances=np.zeros_like(weight),
        )
        for own, total, weight in zip(rows, sums, weights)
    ]


def _families(grouping: Grouping, nesting: Nesting, own: Fitted, above: Fitted) -> _Families:
    areas, groups = grouping.pairs(own.keys)
    parents = above.rows_of(grouping.keys(nesting.parents[areas], groups))
    if (parents < 0).any():
        raise ValueError("an area has a table that the area above it lacks")
    listed = np.bincount(parents, minlength=len(above.keys))
    areas_above, _ = grouping.pairs(above.keys)
    return _Families(parents, is_complete=listed == nesting.children[areas_above])


def _pool_upward(own: Fitted, above: Fitted, families: _Families) -> None:
    """Pool each complete family's sum into its parent's estimate."""
    rows = families.is_complete
    if rows.any():
        means, variances = (sum_by(each, families.parents, len(rows))[rows] for each in (own.means, own.variances))
        pooled = 1 / (1 / above.variances[rows] + 1 / variances)
        above.means[rows] = pooled * (above.means[rows] / above.variances[rows] + means / variances)
        above.variances[rows] = pooled


@dataclass(frozen=True)
class _Solving:
    """One table at one level, with those that are solved before it."""

    own: Fitted
    above: Fitted | None  # the same table at the level above; None at the root
    families: _Families | None
    coarser: Fitted | None  # None for the total
    coarser_cells: Ints

    def solve(self, rows: Ints, *, least: Ints) -> None:
        """Fill in the counts of these rows, which make up whole families."""
        own = self.own
        if not len(rows):
            return
        if self.above is None or self.families is None:  # each is then its own family, with nothing to limit it
            starts = np.arange(len(rows) + 1)
            limits, is_exact = np.full(least.shape, np.iinfo(np.int64).max // 2), np.zeros(len(rows), bool)
        else:
            order = np.argsort(self.families.parents[rows], kind="stable")
            rows, least = rows[order], least[order]
            firsts = run_starts(self.families.parents[rows])
            starts, parents = np.append(firsts, len(rows)), self.families.parents[rows[firsts]]
            limits, is_exact = self.above.counts[parents], self.families.is_complete[parents]
        means, variances = own.means[rows], own.variances[rows]
        means = means + _JITTER * np.sin(own.keys[rows, None] * means.shape[1] + np.arange(means.shape[1]))
        if self.coarser is None:
            variances = np.where(means < _NEAR_ZERO * np.sqrt(variances), _GIVES_WAY * variances, variances)
            totals = share_totals(starts, limits.ravel(), is_exact, means.ravel(), variances.ravel(), least.ravel())
            own.counts[rows, 0] = totals
            return
        sums = self.coarser.counts[self.coarser.rows_of(own.keys[rows])]
        for coarse in range(sums.shape[1]):
            cells = np.flatnonzero(self.coarser_cells == coarse)
            own_limits, *of_children = (
                np.ascontiguousarray(each[:, cells]) for each in (limits, means, variances, least)
            )
            own.counts[np.ix_(rows, cells)] = share_cells(starts, own_limits, sums[:, coarse].copy(), *of_children)

    def find_variances(self) -> None:
        """Work out the counts' variances as if no bound held any of them. One that does makes errors smaller."""
        own = self.own
        own.own_variances = own.variances.copy()
        if self.coarser is not None:  # a cell takes its part of any change to the sum of those beside it
            sums = own.variances @ np.eye(self.coarser.counts.shape[1])[self.coarser_cells]
            part_of_coarser = own.variances / sums[:, self.coarser_cells]
            own.own_variances *= 1 - part_of_coarser
        if self.above is not None and self.families is not None and len(own.keys):  # and so does a child, of its family
            parents = self.families.parents
            part = own.variances / sum_by(own.variances, parents, len(self.above.keys))[parents]
            part *= self.families.is_complete[parents, None]
            own.own_variances = own.own_variances * (1 - part) + part**2 * self.above.own_variances[parents]
        own.final_variances = own.own_variances
        if self.coarser is not None:
            of_coarser = self.coarser.final_variances[self.coarser.rows_of(own.keys)][:, self.coarser_cells]
            own.final_variances = own.own_variances + part_of_coarser**2 * of_coarser
