"""The United States' own spine rules: which blocks are tribal, and how the Bureau regrouped blocks in 2020."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.model.arrays import Bools, Ints, as_arrow, distinct_rows, numbered

TRIBAL, PLACE, DIVISION = "AIANHH", "PLACE", "COUSUB"
AREA_COLUMNS = (TRIBAL, PLACE, DIVISION)  # those that a rebuilt spine follows
TRIBAL_SUFFIX = "-AIAN"  # ends the geocode of the geounit that holds an area's tribal blocks
# Reservations, trust land, Hawaiian home lands, Oklahoma and Alaska Native statistical areas, and state reservations.
_TRIBAL_CODES = ((1, 4989), (5000, 7999), (9000, 9499))
# The states whose county subdivisions are governments, so that they count for more than places.
_STRONG_DIVISION_STATES = ("09", "23", "25", "26", "27", "33", "34", "36", "42", "44", "50", "55")
_EXTRA_BLOCKS = 13  # that one of the Bureau's groups may have, beyond the square root of its tract's number


def tribal_blocks(geography: pa.Table) -> Bools:
    """Flag the blocks that lie in a tribal area. There are none if the geography has no such column."""
    if TRIBAL not in geography.column_names:
        return np.zeros(len(geography), bool)
    # Some files add R or T to the digits, for reservation or trust land.
    digits = pc.extract_regex(as_arrow(geography[TRIBAL]), r"^(?P<digits>\d{0,4})").field(0)
    code = pc.utf8_lpad(digits, width=1, padding="0").cast(pa.int64()).to_numpy()
    return np.any([(low <= code) & (code <= high) for low, high in _TRIBAL_CODES], axis=0)


def area_numbers(geography: pa.Table, column: str) -> Ints:
    """Number each block's area in a column. Where the column is absent, all the blocks share one."""
    if column not in geography.column_names:
        return np.zeros(len(geography), np.int64)
    return numbered(geography[column])


def bureau_groups(geography: pa.Table, tract: Ints, is_tribal: Bools, facilities: Bools) -> Ints:
    """Number each block's group by the Bureau's rule: classes of like blocks, each cut into runs of limited length.

    Blocks are alike when they share a tract, a town, a tribal area and the same kinds of facility.
    """
    state = pc.utf8_slice_codeunits(as_arrow(geography["GEOID"]), start=0, stop=2)
    is_strong = pc.is_in(state, pa.array(_STRONG_DIVISION_STATES)).to_numpy(zero_copy_only=False)
    town = np.where(is_strong & ~is_tribal, area_numbers(geography, DIVISION), area_numbers(geography, PLACE))
    tribal_area = np.where(is_tribal, area_numbers(geography, TRIBAL), 0)
    _, block_class = distinct_rows(np.column_stack([tract, town, tribal_area, facilities]))

    order = np.argsort(block_class, kind="stable")
    rank = np.empty_like(block_class)  # within its class
    rank[order] = np.arange(len(order)) - np.searchsorted(block_class[order], block_class[order])
    longest = np.array([math.isqrt(blocks) + _EXTRA_BLOCKS for blocks in np.bincount(tract)])
    _, group = distinct_rows(np.column_stack([block_class, rank // longest[tract]]))
    return group
