"""The spine: which geounit holds each block at each geolevel. It follows from public information alone.

An area's count is accurate when it is the sum of a few geounits. So the two rebuilt spines give each upper area one
geounit for its tribal blocks and one for the rest, and regroup the blocks of each tract to follow the areas that people
use. `das.model.us.spine` says which those are.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.errors import BadInput, suggest
from das.model.arrays import Bools, Ints, as_arrow, distinct_rows, numbered, run_starts
from das.model.hierarchy import Hierarchy
from das.model.product import Product
from das.model.us.spine import AREA_COLUMNS, TRIBAL_SUFFIX, area_numbers, bureau_groups, tribal_blocks

STANDARD = "standard"  # the spine whose geounits are the tabulation areas
OPTIMIZED = "optimized"
SPINES = ("bureau2020", OPTIMIZED, STANDARD)


@dataclass(frozen=True)
class SpineRule:
    """A choice of how to build the spine."""

    name: str = STANDARD
    follow: tuple[str, ...] = ()  # further area columns


def check_rule(rule: SpineRule, product: Product) -> None:
    """Refuse a rule that cannot build a spine for this product."""
    if rule.follow and rule.name != OPTIMIZED:
        raise BadInput(f"spine.follow does not apply to spine={rule.name}. Add spine=optimized.")
    if rule.name == STANDARD:
        return
    if product.groups:
        raise BadInput(f"{product.name} measures each of its areas directly, so it needs no spine. Leave out spine.")
    lowest = product.hierarchy.lowest
    if lowest < 3 or 1 < product.exact_level < lowest:
        raise BadInput(
            f"spine={rule.name} needs four or more geolevels, and totals that are exact at one of the top two, at the "
            f"lowest, or nowhere. Use spine=standard for {product.name}."
        )


def absent_columns(rule: SpineRule, columns: list[str]) -> list[str]:
    """List the usual area columns that the rule must do without. Refuses if one that the user named is absent."""
    for name in rule.follow:
        if name not in columns:
            raise BadInput(f"spine.follow: the geography has no column {name}. {suggest(name, columns)}")
    return [name for name in rule_columns(rule) if name not in columns]


def rule_columns(rule: SpineRule) -> tuple[str, ...]:
    """List the geography's columns that the rule uses, where they are there."""
    if rule.name == STANDARD:
        return ()
    return (*AREA_COLUMNS, *rule.follow)


def check_distinct(hierarchy: Hierarchy, rows: pa.Table) -> None:
    """Refuse if one area's tribal geounit has the geocode of another area. `rows` has a GEOID and upper geocodes."""
    if hierarchy.widths:  # digits cannot end as a tribal geocode does
        return
    for level, name in enumerate(hierarchy.levels[: hierarchy.pack_level + 1]):
        areas = pa.table({"geocode": rows[name], "area": hierarchy.geocodes(as_arrow(rows["GEOID"]), level)})
        shared = areas.group_by("geocode").aggregate([("area", "count_distinct")])
        shared = shared.filter(pc.greater(shared["area_count_distinct"], 1))
        if len(shared):
            raise BadInput(
                f"The {name} {shared['geocode'][0]} has the name that this spine gives to another's tribal part. "
                "Rename it, or use spine=standard."
            )


def spine_columns(rule: SpineRule, product: Product, geography: pa.Table, units: Ints) -> dict[str, pa.Array]:
    """Give each block's geocode at every level. `geography` has the blocks of whole tracts, in GEOID order."""
    geoids, hierarchy = as_arrow(geography["GEOID"]), product.hierarchy
    codes = [hierarchy.geocodes(geoids, level) for level in range(len(hierarchy.levels))]
    if rule.name != STANDARD:
        codes = _rebuilt(rule, geography, codes, _facilities(product, units))
    return dict(zip(hierarchy.levels, codes))


def _rebuilt(rule: SpineRule, geography: pa.Table, standard: list[pa.Array], facilities: Bools) -> list[pa.Array]:
    """Turn the standard spine's geocodes, by level, into a rebuilt spine's."""
    root, *upper, block_groups, blocks = standard
    is_tribal = tribal_blocks(geography)
    suffix = pa.array(np.where(is_tribal, TRIBAL_SUFFIX, ""), pa.string())
    upper = [pc.binary_join_element_wise(codes, suffix, "") for codes in upper]
    tracts = upper[-1]
    tract = numbered(tracts)
    if rule.name == OPTIMIZED:
        areas = [area_numbers(geography, name) for name in rule_columns(rule)]
        _, group = distinct_rows(np.column_stack([tract, numbered(block_groups), *areas, facilities]))
    else:
        group = bureau_groups(geography, tract, is_tribal, facilities)
    groups = pc.binary_join_element_wise(tracts, _ranks_within(tract, group), "-")
    return [root, *upper, groups, blocks]


def _facilities(product: Product, units: Ints) -> Bools:
    """Flag the kinds of facility that each block has. There are no columns unless the records live in the units."""
    if product.units and product.units.holds:
        return units[:, 1:] > 0  # the first kind is housing
    return np.zeros((len(units), 0), bool)


def _ranks_within(tract: Ints, group: Ints) -> pa.Array:
    """Number each tract's groups from 001 by their first block, so that no name depends on the other tracts."""
    _, first = np.unique(group, return_index=True)
    order = np.lexsort((first, tract[first]))
    starts = run_starts(tract[first][order])
    groups_in_tract = np.diff(starts, append=len(first))
    rank = np.empty(len(first), np.int64)
    rank[order] = 1 + np.arange(len(first)) - np.repeat(starts, groups_in_tract)
    return pc.utf8_lpad(pa.array(rank[group]).cast(pa.string()), width=3, padding="0")
