"""Made-up geography: uneven states, counties, tracts, block groups and blocks, and the areas that cut across them."""

from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.model.arrays import Bools, Floats, Ints

# The 2020 United States, and quantiles of its fan-outs.
_STATES, _COUNTIES, _TRACTS = 51, 3_143, 84_414
_STATE_CODES = [code for code in range(1, 57) if code not in (3, 7, 14, 43, 52)]
_COUNTIES_IN_STATE = {0: 1.0, 0.02: 3, 0.1: 10, 0.25: 23, 0.5: 62, 0.75: 87, 0.9: 105, 0.98: 159, 1: 254}
_TRACTS_IN_COUNTY = {0: 0.7, 0.1: 2, 0.25: 4, 0.5: 8, 0.75: 19, 0.9: 55, 0.95: 110, 0.98: 220, 0.99: 329}
_TRACTS_IN_COUNTY |= {0.997: 621, 0.9995: 1208, 1: 2500}
_PERSONS_IN_BLOCK_GROUP = 1382
_BLOCKS_IN_BLOCK_GROUP = 33.9
_WITH_HOUSING = 0.712  # of blocks
ORIGINS = 6  # Black, AIAN, Asian, NHPI, Hispanic and mixed: the ways in which a neighbourhood's make-up leans


@dataclass(frozen=True)
class Tracts:
    """Some of a made-up nation's tracts, in order, before they have blocks."""

    state: Ints
    county: Ints
    number: Ints  # within its county
    position: Ints  # within its state: other areas are stretches along this line
    leaning: Floats  # its state's and county's, by origin, on a log scale
    is_tribal: Bools  # whether some of its blocks are

    def take(self, rows: slice) -> "Tracts":
        """Take a run of the tracts."""
        return Tracts(*(getattr(self, field.name)[rows] for field in fields(self)))


@dataclass(frozen=True)
class Blocks:
    """The blocks of some tracts, before they have units or persons."""

    geography: pa.Table
    codes: dict[str, pa.Array]  # the input's four geographic columns
    block_group: Ints  # numbered from 0
    tract_of_block_group: Ints
    expected: Floats  # household population; 0 in a block without housing
    is_tribal: Bools


def plan_nation(scale: float, seed: int, states: int | None) -> Tracts:
    """Draw a nation's states, counties and tracts. Unless `states` says how many, their number follows the scale."""
    rng = np.random.default_rng([seed, 0])
    states = states or int(np.clip(round(_STATES * scale**0.5), 3, _STATES))
    tracts = max(round(_TRACTS * scale), states)
    counties = min(max(round(_COUNTIES * scale), 2 * states), tracts)
    state_sizes = rng.permutation(_sizes(_COUNTIES_IN_STATE, count=states, total=counties, scale=scale))
    county_sizes = rng.permutation(_sizes(_TRACTS_IN_COUNTY, count=counties, total=tracts, scale=scale))
    state_of_county = np.repeat(np.arange(states), state_sizes)
    county = np.repeat(np.arange(counties), county_sizes)
    state = state_of_county[county]
    state_leaning = rng.normal(0, 0.5, (states, ORIGINS))
    county_leaning = rng.normal(0, 0.5, (counties, ORIGINS))
    is_tribal = (rng.random(tracts) < 0.02) & (state % 4 != 3)  # every fourth state has no tribal area
    is_tribal[0] = True  # so that the smallest nation has one
    return Tracts(
        state=np.array(_STATE_CODES)[state],
        county=(2 * ranks(state_of_county) + 1)[county],  # real codes are odd
        number=ranks(county),
        position=ranks(state),
        leaning=state_leaning[state] + county_leaning[county],
        is_tribal=is_tribal,
    )


def _sizes(quantiles: dict[float, float], count: int, total: int, scale: float) -> Ints:
    """Give `count` sizes of at least 1 that sum to `total`. At full scale the largest is the real one."""
    top = 1 - max(1 - scale, 0) / (2 * count)
    probabilities = np.linspace(1 - top, top, count)
    shape = np.exp(np.interp(probabilities, list(quantiles), np.log(list(quantiles.values()))))
    kept = []
    if scale >= 1 and count >= _STATES:
        kept = [round(shape[-1])]
    # The others have 1 each, and share out what is left. Rounding running sums keeps the total exact.
    weights = np.cumsum(np.maximum(shape[: count - len(kept)] - 1, 0.01))
    spare = np.rint(weights / weights[-1] * (total - sum(kept) - len(weights)))
    return np.concatenate([1 + np.diff(spare, prepend=0), kept]).astype(np.int64)


def ranks(owner: Ints) -> Ints:
    """Give each item's place among the adjacent items with the same owner."""
    return np.arange(len(owner)) - np.searchsorted(owner, owner)


def lognormal(rng: np.random.Generator, spread: float, size: int | tuple[int, ...]) -> Floats:
    """Draw lognormal factors whose mean is 1."""
    return rng.lognormal(-(spread**2) / 2, spread, size)


def padded(numbers: Ints, width: int) -> pa.Array:
    """Write numbers as codes, with leading zeros up to this width."""
    return pc.utf8_lpad(pa.array(numbers).cast(pa.string()), width, "0")


def lay_out_blocks(tracts: Tracts, seed: int, piece: int) -> Blocks:
    """Divide tracts into block groups and blocks. `piece` numbers these tracts' random stream."""
    rng = np.random.default_rng([seed, 1, piece])
    tract_count = len(tracts.state)
    tract_of_block_group = np.repeat(np.arange(tract_count), 1 + rng.binomial(6, 1.84 / 6, tract_count))
    block_groups = len(tract_of_block_group)
    density = lognormal(rng, spread=0.6, size=tract_count)[tract_of_block_group]
    density *= lognormal(rng, spread=0.45, size=block_groups)
    block_group = np.repeat(np.arange(block_groups), np.clip(rng.poisson(_BLOCKS_IN_BLOCK_GROUP * density), 1, 999))
    tract, rank = tract_of_block_group[block_group], ranks(block_group)

    weight = lognormal(rng, spread=1.05, size=len(block_group))
    has_housing = (rng.random(len(block_group)) < _WITH_HOUSING) | (rank == 0)
    weight[~has_housing] = 0
    population = _PERSONS_IN_BLOCK_GROUP * lognormal(rng, spread=0.44, size=block_groups)
    expected = population[block_group] * weight / np.bincount(block_group, weight)[block_group]

    codes = {
        "TABBLKST": padded(tracts.state[tract], width=2),
        "TABBLKCOU": padded(tracts.county[tract], width=3),
        "TABTRACTCE": padded((tracts.number[tract] + 1) * 100, width=6),
        "TABBLK": padded((ranks(tract_of_block_group)[block_group] + 1) * 1000 + rank, width=4),
    }
    within = ranks(tract) / np.bincount(tract)[tract]  # how far along its tract each block is, from 0 to 1
    is_tribal = tracts.is_tribal[tract] & (within < 0.4)
    areas = _crossing_areas(rng, tracts.position[tract], within, is_tribal)
    geography = pa.table({"GEOID": pc.binary_join_element_wise(*codes.values(), ""), **areas})
    return Blocks(geography, codes, block_group, tract_of_block_group, expected, is_tribal)


def _crossing_areas(rng: np.random.Generator, position: Ints, within: Floats, is_tribal: Bools) -> dict[str, pa.Array]:
    """Give each block's codes for the areas that cut across tracts, from its tract's `position` in the state."""
    along = position + within

    def stretch(tracts: float) -> Ints:
        """Number areas of about this many tracts each, with ragged edges."""
        return np.maximum((along + rng.normal(0, 0.04, len(along))) // tracts, 0).astype(np.int64)

    place = stretch(1.7)
    return {
        "COUSUB": padded(1 + stretch(2.4), width=5),
        "PLACE": padded(np.where(place % 3 == 2, 99999, 1 + place), width=5),  # every third stretch is in no place
        "AIANHH": padded(np.where(is_tribal, 1 + position % 4900, 9999), width=4),
        "SLDU": padded(1 + stretch(43.3), width=3),
        "SLDL": padded(1 + stretch(17.4), width=3),
        "SDUNI": padded(1 + stretch(7.7), width=5),
    }
