"""The noise of a product of groups and its rule of suppression, as a plan's statement gives them."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from das.model.arrays import Floats, Ints
from das.model.budget import Noise, gaussian_chances, variance
from das.model.figures import digits_up
from das.model.groups.grouping import FIRST_TOTAL, TOTAL, Grouping
from das.model.groups.shares import Allowance, allowances_of, weights_of
from das.model.product import Product

_TAIL = 12  # standard deviations, beyond which the noise has no chance that a float could add
_NEGLIGIBLE = 1e-9  # as an empty group's chance of being shown


def level_figures(product: Product, number: int) -> dict[str, Any]:
    """Give one level's noise for each kind of group, and how it suppresses them."""
    grouping, allowances = product.grouping, allowances_of(product)[number]
    level = grouping.levels[number]
    kinds = {
        (grouping.kind_of(group), group.is_rare): allowances.distinct[place]
        for group, place in zip(grouping.groups, allowances.of_group)
        if place >= 0
    }
    queries, suppression = {}, {}
    for (kind, is_rare), allowance in sorted(kinds.items()):
        name = f"{kind}, rare" if is_rare else kind
        noises = {"first total": allowance.noise(FIRST_TOTAL), "total": allowance.noise(TOTAL)}
        if grouping.tables_at_once and not is_rare:
            noises["a cell, in place of that"] = allowance.cell_noise
        for words, noise in noises.items():
            queries[f"{name}: {words}"] = {
                "share": str(noise.cost(records_changed=1) / product.budget.rho / sum(level.shares)),
                "answers": 1,
                "scale": str(noise.scale),
                "variance": variance(noise),
            }
        if not level.is_upper:
            suppression[name] = {"least_total": allowance.least_total, "chance": chance_of_showing(allowance)}
    thresholds = {tier: list(own) for tier, own, share in zip(grouping.tiers, level.thresholds, level.shares) if share}
    return {"queries": queries, "thresholds": thresholds, "suppression": suppression}


@lru_cache(maxsize=256)
def chance_of_showing(allowance: Allowance) -> float:
    """Give the chance that an empty group's own noise gets it shown: by its pooled total, or by earning a table."""
    firsts, first_chances = _distribution(allowance.noise(FIRST_TOTAL))
    seconds, second_chances = _distribution(allowance.noise(TOTAL))
    ours, whole = allowance.first_share.numerator, allowance.first_share.denominator
    # As `pooled_totals` rounds, it passes when 2 (ours x first + (whole - ours) x second) + whole >= 2 whole x least.
    needed = -((2 * ours * firsts + whole - 2 * whole * allowance.least_total) // (2 * (whole - ours)))
    at_least = np.append(np.cumsum(second_chances[::-1])[::-1], 0)
    given_first = at_least[np.searchsorted(seconds, needed)]
    if allowance.least_for_table is not None:
        given_first[firsts >= allowance.least_for_table] = 1
    return float(first_chances @ given_first)


def _distribution(noise: Noise) -> tuple[Ints, Floats]:
    return gaussian_chances(float(noise.scale), furthest=math.ceil(_TAIL * math.sqrt(noise.scale)) + 1)


def chances_of_showing(product: Product, number: int) -> Floats:
    """Give each group's chance of being shown where it is measured and empty, by its own noise or by its twin's."""
    allowances = allowances_of(product)[number]
    chances = np.array([*map(chance_of_showing, allowances.distinct), 0.0])[allowances.of_group]
    alone, in_any = product.grouping.twins
    chances[in_any] += chances[alone]
    return chances


def measuring_text(grouping: Grouping) -> str:
    """Say how the groups share the budget, and how their tables are chosen."""
    sentences = []
    for number, tier in enumerate(grouping.tiers):
        weights = weights_of(grouping, number)
        heavier = [
            f"{weight} for {trait.name} alone" for trait, weight in zip(grouping.traits, weights.alone) if weight > 1
        ]
        but = f", but {' and '.join(heavier)}" if heavier else ""
        where = f" of the tier {tier}" if len(grouping.tiers) > 1 else ""
        sentences.append(f"A group{where} has the weight 1{but}, and a record's weights sum to {weights.load} at most.")
    return (
        f"Each share is that of one of the {len(grouping):,} groups. {' '.join(sentences)} A first noisy total chooses "
        "whether the rest of a group's share measures its total again, or a table."
    )


def suppression_text(product: Product) -> str:
    """State the rule of suppression, and say if the thresholds of the tables undo it."""
    grouping = product.grouping
    upper = grouping.lowest_upper.name
    text = f"Every group is shown down to the {upper}, where an empty one may get a small count from its noise."
    if all(level.is_upper for level in grouping.levels):
        return text
    text += (
        " Any other area measures a group only if it is large in the area above, itself or alone. It shows the group "
        "only if it is large there too, itself or alone, and never if its count comes to 0. A group is large if it has "
        f"a table, or if its noisy total reaches a least total, which is {digits_up(grouping.deviations)} standard "
        "deviations of its noise. One that a given release shows counts as large. A group that is not shown may still "
        "have members."
    )
    lower = [own for level, own in zip(grouping.levels, allowances_of(product)) if not level.is_upper]
    if any(_earns_tables_by_chance(allowance) for own in lower for allowance in own.distinct):
        text += (
            " Take care: at this rho, more empty groups get a table from their noise than reach the least total. "
            "Raise groups.thresholds, or budget.rho, to show fewer of them."
        )
    return text


def _earns_tables_by_chance(allowance: Allowance) -> bool:
    by_its_total = chance_of_showing(replace(allowance, least_for_table=None))
    return chance_of_showing(allowance) > max(2 * by_its_total, _NEGLIGIBLE)
