"""Made-up geography: uneven states, counties, tracts, block groups and blocks, and the areas that cut across them."""

from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.model.arrays import Bools, Floats, Ints

# The 2020 United States, and quantiles of its fan-outs.
_TRACTS, _COUNTIES = 84_414, 3_143
_STATE_CODES = [code for code in range(1, 57) if code not in (3, 7, 14, 43, 52)]
_COUNTIES_IN_STATE = {0: 1.0, 0.02: 3, 0.1: 10, 0.25: 23, 0.5: 62, 0.75: 87, 0.9: 105, 0.98: 159, 1: 254}
_TRACTS_IN_COUNTY = {0: 0.7, 0.1: 2, 0.25: 4, 0.5: 8, 0.75: 19, 0.9: 55, 0.95: 110, 0.98: 220, 0.99: 329}
_TRACTS_IN_COUNTY |= {0.997: 621, 0.9995: 1208, 1: 2500}
_PERSONS_IN_BLOCK_GROUP = 1382
ORIGINS = 6  # Black, AIAN, Asian, NHPI, Hispanic and mixed: the ways in which a neighbourhood's make-up leans


@dataclass(frozen=True)
class Tracts:
    state: Ints
    county: Ints
    number: Ints  # within its county
    position: Ints  # within its state: other areas are stretches along this line
    leaning: Floats  # its state's and county's, by origin, on a log scale
    is_tribal: Bools  # in part

    def take(self, rows: slice) -> "Tracts":
        return Tracts(*(getattr(self, field.name)[rows] for field in fields(self)))


@dataclass(frozen=True)
class Blocks:
    geography: pa.Table
    codes: dict[str, pa.Array]  # the input's four geographic columns
    group: Ints  # its block group, numbered from 0
    tract_of_group: Ints
    expected: Floats  # household population; 0 in a block without housing
    is_tribal: Bools


def plan_nation(scale: float, seed: int, states: int | None) -> Tracts:
    rng = np.random.default_rng([seed, 0])
    states = states or int(np.clip(round(51 * scale**0.5), 3, 51))
    tracts = max(round(_TRACTS * scale), states)
    counties = min(max(round(_COUNTIES * scale), 2 * states), tracts)
    county_state = np.repeat(np.arange(states), rng.permutation(_sizes(_COUNTIES_IN_STATE, states, counties, scale)))
    tract_county = np.repeat(np.arange(counties), rng.permutation(_sizes(_TRACTS_IN_COUNTY, counties, tracts, scale)))
    state = county_state[tract_county]
    leaning = rng.normal(0, 0.5, (states, ORIGINS))[state] + rng.normal(0, 0.5, (counties, ORIGINS))[tract_county]
    return Tracts(
        state=np.array(_STATE_CODES)[state],
        county=(2 * _ranks(county_state) + 1)[tract_county],
        number=_ranks(tract_county),
        position=_ranks(state),
        leaning=leaning,
        is_tribal=((rng.random(tracts) < 0.02) & (state % 4 != 3)) | (np.arange(tracts) == 0),
    )


def _sizes(quantiles: dict[float, float], count: int, total: int, scale: float) -> Ints:
    """`count` sizes of at least 1 that sum to `total`. At full scale the largest is the real one."""
    top = 1 - max(1 - scale, 0) / (2 * count)
    shape = np.exp(np.interp(np.linspace(1 - top, top, count), list(quantiles), np.log(list(quantiles.values()))))
    kept = [round(shape[-1])] if scale >= 1 and count >= 51 else []
    weights = np.cumsum(np.maximum(shape[: count - len(kept)] - 1, 0.01))
    spare = np.rint(weights / weights[-1] * (total - sum(kept) - len(weights)))
    return np.concatenate([1 + np.diff(spare, prepend=0), kept]).astype(np.int64)


def _ranks(owner: Ints) -> Ints:
    """Each item's place among the adjacent items with the same owner."""
    return np.arange(len(owner)) - np.searchsorted(owner, owner)


def lognormal(rng: np.random.Generator, spread: float, size: int | tuple[int, ...]) -> Floats:
    """With mean 1."""
    return rng.lognormal(-(spread**2) / 2, spread, size)


def padded(numbers: Ints, width: int) -> pa.Array:
    return pc.utf8_lpad(pa.array(numbers).cast(pa.string()), width, "0")


def lay_out_blocks(tracts: Tracts, seed: int, run: int) -> Blocks:
    rng = np.random.default_rng([seed, 1, run])
    tract_of_group = np.repeat(np.arange(len(tracts.state)), 1 + rng.binomial(6, 1.84 / 6, len(tracts.state)))
    groups = len(tract_of_group)
    density = lognormal(rng, 0.6, len(tracts.state))[tract_of_group] * lognormal(rng, 0.45, groups)
    group = np.repeat(np.arange(groups), np.clip(rng.poisson(33.9 * density), 1, 999))
    tract, rank = tract_of_group[group], _ranks(group)
    weight = lognormal(rng, 1.05, len(group)) * ((rng.random(len(group)) < 0.712) | (rank == 0))
    population = _PERSONS_IN_BLOCK_GROUP * lognormal(rng, 0.44, groups)
    codes = {
        "TABBLKST": padded(tracts.state[tract], 2),
        "TABBLKCOU": padded(tracts.county[tract], 3),
        "TABTRACTCE": padded((tracts.number[tract] + 1) * 100, 6),
        "TABBLK": padded((_ranks(tract_of_group)[group] + 1) * 1000 + rank, 4),
    }
    within = _ranks(tract) / np.bincount(tract)[tract]
    along = tracts.position[tract] + within
    is_tribal = tracts.is_tribal[tract] & (within < 0.4)

    def stretch(length: float) -> Ints:
        """Areas of about `length` tracts each, with ragged edges."""
        return np.maximum((along + rng.normal(0, 0.04, len(along))) // length, 0).astype(np.int64)

    place = stretch(1.7)
    geography = {
        "GEOID": pc.binary_join_element_wise(*codes.values(), ""),
        "COUSUB": padded(1 + stretch(2.4), 5),
        "PLACE": padded(np.where(place % 3 == 2, 99999, 1 + place), 5),
        "AIANHH": padded(np.where(is_tribal, 1 + tracts.position[tract] % 4900, 9999), 4),
        "SLDU": padded(1 + stretch(43.3), 3),
        "SLDL": padded(1 + stretch(17.4), 3),
        "SDUNI": padded(1 + stretch(7.7), 5),
    }
    expected = population[group] * weight / np.bincount(group, weight)[group]
    return Blocks(pa.table(geography), codes, group, tract_of_group, expected, is_tribal)
