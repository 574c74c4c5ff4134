"""What an area measures, in what detail, and which of those answers are kept.

Only noisy answers and public facts come in here, so an empty group is treated as any other is. All the arithmetic is in
whole numbers: a run that is resumed, on any machine, must choose as it did before. Arrays are by area and then group,
for the few areas that one task has.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from das.model.arrays import Bools, Ints
from das.model.groups.grouping import TOTAL, Level
from das.model.groups.shares import allowances_of
from das.model.product import Product

# Of these rules. Under two sets of them one key could measure two tables of a group, so a work folder is bound to it,
# and to `trial_choices`, which notices most changes even if nobody raises this.
CHOICE_VERSION = 1
NOT_LISTED = -1  # in place of a detail, or of a given total


@dataclass(frozen=True)
class Listing:
    """The noisy answers that are kept at one level. It has a row for each area and group, in that order."""

    areas: Ints
    groups: Ints
    details: Ints  # 0 for just a total
    first_totals: Ints
    answers: dict[str, Ints]  # by table, with a row for each of these that measured it

    def __len__(self) -> int:
        return len(self.areas)

    def pooled_totals(self, level: Level) -> Ints:
        """Give each row's total from both stages, or from the first if it has more than a total."""
        return pooled_totals(level, self.details, self.first_totals, self.answers[TOTAL])


@dataclass(frozen=True)
class Context:
    """All that some areas' choices depend on, besides their own noisy answers."""

    above_details: Ints  # of each group in the area above, or `NOT_LISTED`
    above_totals: Ints  # its pooled total there
    given_totals: Ints | None  # as a given release shows them in these areas, or `NOT_LISTED`


def context_of(product: Product, number: int, parents: Ints, above: Listing | None, given: Ints | None) -> Context:
    """Spread the listing of the level above over some areas, which lie in its areas `parents`."""
    grouping, parent = product.grouping, product.grouping.levels[number].parent
    shape = int(parents.max()) + 1, len(grouping)
    if above is None or parent is None:
        details, totals = np.full(shape, len(grouping.tables)), np.zeros(shape, np.int64)  # which limits nothing
    else:
        details, totals = np.full(shape, NOT_LISTED), np.zeros(shape, np.int64)
        details[above.areas, above.groups] = above.details
        totals[above.areas, above.groups] = above.pooled_totals(grouping.levels[parent])
    return Context(details[parents], totals[parents], given_totals=given)


def pooled_totals(level: Level, details: Ints, first_totals: Ints, second_totals: Ints) -> Ints:
    """Weigh the two stages' totals by their shares, to the nearest whole number. A group with a table keeps its first.

    `second_totals` has a row for each of the others.
    """
    ours, whole = level.first_share.numerator, level.first_share.denominator
    totals, has_second = first_totals.astype(np.int64), details == 0
    totals[has_second] = (2 * (ours * totals[has_second] + (whole - ours) * second_totals[:, 0]) + whole) // (2 * whole)
    return totals


def to_measure(product: Product, number: int, context: Context) -> Bools:
    """Flag the groups that each area measures: those whose total in the area above would itself be shown here."""
    level, allowances = product.grouping.levels[number], allowances_of(product)[number]
    is_large = (context.above_details > 0) | (context.above_totals >= allowances.least_totals)
    is_wanted = level.is_upper | is_large | _is_given(context)
    return _with_twins(product, is_wanted) & (context.above_details != NOT_LISTED) & allowances.is_published


def choose_details(product: Product, number: int, context: Context, is_measured: Bools, first_totals: Ints) -> Ints:
    """Choose each group's detail by the thresholds, from its first total or else the given release's total.

    So that tables can be made to agree, none is coarser than its twin's alone, or finer than that of the area above.
    """
    grouping = product.grouping
    tiers, is_rare = np.array([(group.tier, group.is_rare) for group in grouping.groups]).T
    totals = first_totals if context.given_totals is None else context.given_totals
    details = np.zeros(totals.shape, np.int64)
    for thresholds in np.array(grouping.levels[number].thresholds)[tiers].T:
        details += totals >= thresholds
    details[~is_measured] = 0
    details[:, is_rare == 1] = 0
    # The cap comes first. A twin that it leaves with no table may be dropped, and must then have had no say.
    details = np.minimum(details, context.above_details)
    alone, in_any = grouping.twins
    details[:, in_any] = np.maximum(details[:, in_any], details[:, alone])
    return np.where(is_measured, details, NOT_LISTED)


def to_keep(product: Product, number: int, context: Context, details: Ints, totals: Ints) -> Bools:
    """Flag the groups that their pooled totals save from suppression. One that is kept alone keeps its twin too."""
    level, allowances = product.grouping.levels[number], allowances_of(product)[number]
    is_large = (details > 0) | (totals >= allowances.least_totals)
    is_measured = details != NOT_LISTED
    return _with_twins(product, is_measured & (level.is_upper | is_large | _is_given(context))) & is_measured


def trial_choices(product: Product, number: int, dice: Ints) -> Iterator[Ints | Bools]:
    """Give what the rules make of made-up totals that lie at, or just beside, every total that matters to them.

    `dice` is five arrays of arbitrary numbers, each by area and group, which pick the cases.
    """
    grouping, level = product.grouping, product.grouping.levels[number]
    edges = np.unique([0, *np.ravel(level.thresholds), *allowances_of(product)[number].least_totals]).astype(np.int64)
    beside = np.add.outer(edges, [-1, 0, 1]).ravel()  # `NOT_LISTED` among them
    above_totals, given_totals, first_totals, second_totals = beside.take(dice[:4], mode="wrap")
    above_details = np.arange(NOT_LISTED, len(grouping.tables)).take(dice[4], mode="wrap")
    for given in (None, given_totals):
        context = Context(above_details, above_totals, given_totals=given)
        is_measured = to_measure(product, number, context)
        details = choose_details(product, number, context, is_measured, first_totals)
        totals = pooled_totals(level, details, first_totals, second_totals[details == 0, None])
        yield from (is_measured, details, totals, to_keep(product, number, context, details, totals))


def _is_given(context: Context) -> Bools:
    if context.given_totals is None:
        return np.zeros(context.above_details.shape, bool)
    return context.given_totals != NOT_LISTED


def _with_twins(product: Product, flags: Bools) -> Bools:
    """Flag a group in any combination too, wherever its twin alone is flagged."""
    alone, in_any = product.grouping.twins
    flags = flags.copy()
    flags[:, in_any] |= flags[:, alone]
    return flags
