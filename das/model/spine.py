"""The spine: which geounit holds each block at each geolevel. It follows from public information alone.

An area's count is accurate when it is the sum of a few geounits. So the two rebuilt spines split the upper levels
into tribal and other parts, and regroup the blocks of each tract to follow the areas that people use.
"""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.errors import BadInput, suggest
from das.model.arrays import Bools, Ints, as_arrow, distinct_rows, run_starts
from das.model.hierarchy import Hierarchy
from das.model.product import Product

TRIBAL, PLACE, DIVISION = "AIANHH", "PLACE", "COUSUB"
# Reservations, trust land, Hawaiian home lands, Oklahoma and Alaska Native statistical areas, and state reservations.
_TRIBAL_CODES = ((1, 4989), (5000, 7999), (9000, 9499))
_STRONG_DIVISION_STATES = ("09", "23", "25", "26", "27", "33", "34", "36", "42", "44", "50", "55")


@dataclass(frozen=True)
class SpineRule:
    name: str = "standard"
    follow: tuple[str, ...] = ()  # further area columns


def check_rule(rule: SpineRule, product: Product) -> None:
    hierarchy = product.hierarchy
    if rule.follow and rule.name != "optimized":
        raise BadInput(f"spine.follow does not apply to spine={rule.name}. Add spine=optimized.")
    if rule.name != "standard" and (hierarchy.lowest < 3 or 1 < product.exact_level < hierarchy.lowest):
        raise BadInput(
            f"spine={rule.name} needs four or more geolevels, and totals that are exact at one of the top two, at the "
            f"lowest, or nowhere. Use spine=standard for {product.name}."
        )


def absent_columns(rule: SpineRule, columns: list[str]) -> list[str]:
    """The usual area columns that the rule must do without. One that the user named must be there."""
    for name in rule.follow:
        if name not in columns:
            raise BadInput(f"spine.follow: the geography has no column {name}. {suggest(name, columns)}")
    return [name for name in (TRIBAL, PLACE, DIVISION) if name not in columns and rule.name != "standard"]


def rule_columns(rule: SpineRule) -> tuple[str, ...]:
    """The geography's columns that the rule uses, where they are there."""
    return () if rule.name == "standard" else (TRIBAL, PLACE, DIVISION, *rule.follow)


def check_distinct(hierarchy: Hierarchy, rows: pa.Table) -> None:
    """Refuse if the tribal part of one area has the geocode of another. `rows` has a GEOID and the upper geocodes."""
    if hierarchy.widths:  # digits cannot end as a tribal part does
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
    """Geocodes by level for the blocks of whole tracts, in GEOID order."""
    geoids, hierarchy = as_arrow(geography["GEOID"]), product.hierarchy
    codes = [hierarchy.geocodes(geoids, level) for level in range(len(hierarchy.levels))]
    if rule.name != "standard":
        tribal_area = _numbers(geography, TRIBAL)
        is_tribal = np.any([(low <= tribal_area) & (tribal_area <= high) for low, high in _TRIBAL_CODES], axis=0)
        suffix = pa.array(np.where(is_tribal, "-AIAN", ""), pa.string())
        codes[1:-2] = [pc.binary_join_element_wise(code, suffix, "") for code in codes[1:-2]]
        tract = _numbered(codes[-3])
        # Which kinds of facility a block has, for a product whose records live in them. The first kind is housing.
        facilities = units[:, 1:] > 0 if product.units and product.units.holds else units[:, :0]
        if rule.name == "optimized":
            areas = (_column(geography, name) for name in (TRIBAL, PLACE, DIVISION, *rule.follow))
            group = distinct_rows(np.column_stack([tract, _numbered(codes[-2]), *areas, facilities]))[1]
        else:
            group = _bureau_groups(geography, tract, is_tribal, facilities)
        codes[-2] = pc.binary_join_element_wise(codes[-3], _ranks_within(tract, group), "-")
    return dict(zip(hierarchy.levels, codes))


def _bureau_groups(geography: pa.Table, tract: Ints, is_tribal: Bools, facilities: Bools) -> Ints:
    """Classes of like blocks, each cut into runs of at most 13 more than the square root of the tract's blocks."""
    state = pc.utf8_slice_codeunits(as_arrow(geography["GEOID"]), 0, 2)
    by_division = pc.is_in(state, pa.array(_STRONG_DIVISION_STATES)).to_numpy(zero_copy_only=False) & ~is_tribal
    town = np.where(by_division, _column(geography, DIVISION), _column(geography, PLACE))
    kind = distinct_rows(np.column_stack([tract, town, _column(geography, TRIBAL) * is_tribal, facilities]))[1]
    order, rank = np.argsort(kind, kind="stable"), np.empty_like(kind)
    rank[order] = np.arange(len(kind)) - np.searchsorted(kind[order], kind[order])
    longest = np.array([math.isqrt(blocks) + 13 for blocks in np.bincount(tract)])[tract]
    return distinct_rows(np.column_stack([kind, rank // longest]))[1]


def _ranks_within(tract: Ints, group: Ints) -> pa.Array:
    """Number each tract's groups from 001 by their first block, so that no name depends on the other tracts."""
    first = np.unique(group, return_index=True)[1]
    order, rank = np.lexsort((first, tract[first])), np.empty(len(first), np.int64)
    starts = run_starts(tract[first][order])
    rank[order] = 1 + np.arange(len(first)) - np.repeat(starts, np.diff(starts, append=len(first)))
    return pc.utf8_lpad(pa.array(rank[group]).cast(pa.string()), 3, "0")


def _numbered(values: pa.Array) -> Ints:
    return values.dictionary_encode().indices.to_numpy().astype(np.int64)


def _column(geography: pa.Table, name: str) -> Ints:
    return _numbered(as_arrow(geography[name])) if name in geography.column_names else np.zeros(len(geography), int)


def _numbers(geography: pa.Table, name: str) -> Ints:
    """The digits that begin each code, or 0. Some files add R or T, for reservation or trust land."""
    if name not in geography.column_names:
        return np.zeros(len(geography), np.int64)
    digits = pc.extract_regex(as_arrow(geography[name]), r"^(?P<digits>\d{0,4})").field(0)
    return pc.utf8_lpad(digits, 1, "0").cast(pa.int64()).to_numpy()
