"""What each group may spend, and the noise that this buys. It all follows from the lists of groups.

**Weights.** Within a tier, a group in any combination has the weight 1. Take one trait, with k columns.

- A record is in at most m groups in any combination. That is the sum, over the k codes that are in the most such
  groups, of how many they are in; and it is no more than there are.
- A record that is alone in a group has only that group's codes. So it is in at most b groups in any combination, where
  b is the most that share a code with one group alone. It is alone in at most a groups, the most that have one code.

So a group alone can have the weight w = (m - b) / a, or 1 if that is more. Whatever its codes, a record's groups of
this trait then weigh at most max(m, b + a w), and the tier's *load* is the sum of that over the traits. With the
Bureau's lists, race has m = 8 and a = b = 1, so w = 7, and one ethnicity brings the load to 9.

**Shares.** A group gets weight / load of its tier's share of the budget, and divides that among the levels that
publish it. So the shares of all the groups of one record sum to at most 1.

**The bound.** At one level a record is in at most one area. There each of its groups gives part of its share to a
first total, and divides the rest equally among one or more tables, each of which partitions the cells. So the record
adds 1 to one answer of each, and an answer with the share s has sigma^2 = 1 / (rho s). Let a record change in any way:
its codes, its other values, its place, or whether it is left out. The answers lose a vector r and gain a vector g, of
noughts and ones, and (g - r)^2 <= g + r in each answer. The discrete Gaussian costs (g - r)^2 / (2 sigma^2) there
(Canonne, Kamath and Steinke 2020), so r and g each cost at most rho / 2.

**Adaptivity.** Earlier noisy answers choose which groups an area measures, and their tables. Fix two neighbours and one
step, which is one stage of one level. Whatever was chosen, the step costs at most half of rho times the shares that it
gives to the record's groups, before and after the change. That figure does not depend on the choice, so the figures add
up over the steps by adaptive composition (Bun and Steinke 2016), to at most rho. Dropping noisy answers costs nothing.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import numpy as np

from das.model.arrays import Bools, Ints
from das.model.budget import GAUSSIAN, Noise
from das.model.groups.grouping import FIRST_TOTAL, TOTAL, Group, Grouping, Level
from das.model.product import Product


@dataclass(frozen=True)
class Weights:
    """How one tier divides its budget among the groups that a record can be in."""

    alone: tuple[Fraction, ...]  # the weight of a group alone, by trait
    load: Fraction  # the most that one record's groups weigh together


@dataclass(frozen=True)
class Allowance:
    """What one group spends in one area."""

    rho: Fraction  # of the whole product
    share: Fraction  # of that
    first_share: Fraction  # of its own share
    tables_at_once: int
    deviations: Fraction
    least_for_table: int | None  # the first total that earns one, if there are any

    def noise(self, query: str) -> Noise:
        """Give the noise on each answer of the first total, the total or another table."""
        if query == FIRST_TOTAL:
            return self._costing(self.first_share)
        if query == TOTAL:
            return self._costing(1 - self.first_share)
        return self.cell_noise

    @property
    def cell_noise(self) -> Noise:
        """The noise on each cell of any table but the total."""
        return self._costing((1 - self.first_share) / max(self.tables_at_once, 1))

    def _costing(self, part: Fraction) -> Noise:
        return Noise.costing(GAUSSIAN, self.rho * self.share * part, records_changed=1)

    @property
    def least_total(self) -> int:
        """The least whole n for which n - 1/2 is at least `deviations` times the sigma of the two stages pooled.

        It decides what is measured, so it is found without floating point, and is the same on every machine.
        """
        doubled_squared = math.ceil(4 * self.deviations**2 / (self.rho * self.share))
        doubled = math.isqrt(doubled_squared - 1) + 1  # the square root, rounded up
        return doubled // 2 + 1


@dataclass(frozen=True)
class LevelAllowances:
    """The allowances of every group at one level."""

    distinct: tuple[Allowance, ...]
    of_group: Ints  # a place in `distinct`, or -1 for a group that the level does not publish

    @property
    def is_published(self) -> Bools:
        """Flag the groups that the level publishes."""
        return self.of_group >= 0

    @property
    def least_totals(self) -> Ints:
        """Each group's `least_total`. It means nothing for one that is not published."""
        return np.array([*(allowance.least_total for allowance in self.distinct), 0])[self.of_group]


def weights_of(grouping: Grouping, tier: int) -> Weights:
    """Work out a tier's weights from its groups' codes."""
    alone_weights, load = [], Fraction(0)
    for number, trait in enumerate(grouping.traits):
        is_own = np.array([(group.tier, group.trait) == (tier, number) for group in grouping.groups])
        is_alone = np.array([group.is_alone for group in grouping.groups])
        alone = grouping.groups_of_codes[:, np.flatnonzero(is_own & is_alone)].astype(np.int64)
        in_any = grouping.groups_of_codes[:, np.flatnonzero(is_own & ~is_alone)].astype(np.int64)
        widest_codes = np.sort(in_any.sum(axis=1))[-len(trait.columns) :]
        most_in_any = min(int(widest_codes.sum()), in_any.shape[1])  # m
        most_alone = int(alone.sum(axis=1).max())  # a
        most_beside = min(int(((alone.T @ in_any) > 0).sum(axis=1).max(initial=0)), most_in_any)  # b
        weight = max(Fraction(most_in_any - most_beside, max(most_alone, 1)), Fraction(1))
        alone_weights.append(weight)
        load += max(most_in_any, most_beside + most_alone * weight)
    return Weights(tuple(alone_weights), load)


@lru_cache(maxsize=8)
def allowances_of(product: Product) -> tuple[LevelAllowances, ...]:
    """Give the allowances at each of the product's levels."""
    grouping = product.grouping
    weights = [weights_of(grouping, tier) for tier in range(len(grouping.tiers))]
    sorts = [(group.tier, group.trait, group.is_alone, group.is_rare) for group in grouping.groups]
    examples = dict(zip(sorts, grouping.groups))
    found = []
    for level in grouping.levels:
        by_sort = {
            sort: Allowance(
                rho=product.budget.rho,
                share=share,
                first_share=level.first_share,
                tables_at_once=grouping.tables_at_once,
                deviations=grouping.deviations,
                least_for_table=min(level.thresholds[group.tier], default=None),
            )
            for sort, group in sorted(examples.items())
            if (share := _share(grouping, weights[group.tier], level, group))
        }
        distinct = tuple(dict.fromkeys(by_sort.values()))
        places = {sort: distinct.index(allowance) for sort, allowance in by_sort.items()}
        found.append(LevelAllowances(distinct, of_group=np.array([places.get(sort, -1) for sort in sorts])))
    return tuple(found)


def _share(grouping: Grouping, weights: Weights, level: Level, group: Group) -> Fraction:
    """Give a group's share of the budget at a level. A rare one spends the lower levels' shares at the upper ones."""
    publishing = [each for each in grouping.levels if each.is_upper or not group.is_rare]
    if level not in publishing or not level.shares[group.tier]:
        return Fraction(0)
    of_tier = sum(each.shares[group.tier] for each in grouping.levels)
    of_level = level.shares[group.tier] / sum(each.shares[group.tier] for each in publishing)
    weight = weights.alone[group.trait] if group.is_alone else 1
    return of_tier * weight / weights.load * of_level
