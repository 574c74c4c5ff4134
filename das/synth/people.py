"""Made-up households, group quarters and the people in them.

An ethnicity is a Hispanic origin and a combination of races, numbered as 63 * origin + combination.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from das.model.arrays import Floats, Ints
from das.model.us.census import COMBINATIONS, FIELD_WIDTHS
from das.synth.areas import ORIGINS, Blocks, lognormal, padded
from das.synth.groups import CodeBook, census_codes
from das.synth.households import People, describe, origin_and_race

_WHITE, _BLACK, _AIAN, _ASIAN, _NHPI, _OTHER = range(6)
_HOUSEHOLD_SIZES = np.array([0.276, 0.326, 0.152, 0.128, 0.067, 0.030, 0.013, 0.008])  # the chances of 1 to 8
_HOUSEHOLD_MINORS = np.array([0, 0.1, 0.55, 0.72])  # the chance that the first, second, third or a later member is one
_VACANT = 0.097
_IN_GROUP_QUARTERS = 0.025
# By major type of group quarters: its share of the facilities, their mean size, and the share of minors in them.
_FACILITY_TYPES = np.array([0.07, 0.05, 0.15, 0.02, 0.14, 0.02, 0.55])
_FACILITY_SIZES = np.array([150, 10, 60, 20, 100, 90, 10])
_FACILITY_MINORS = np.array([0.003, 0.85, 0, 0.12, 0.005, 0.002, 0.07])
_MAFIDS_PER_PIECE = 10**7


@dataclass(frozen=True)
class _Units:
    """Housing units and group quarters, in order of block."""

    block: Ints
    size: Ints  # its residents
    hhgq: Ints  # 0 for a housing unit, or the major type of group quarters


def populate(leaning: Floats, blocks: Blocks, book: CodeBook, seed: int, piece: int) -> tuple[pa.Table, pa.Table]:
    """Make up the tables of persons and of units for some blocks.

    `leaning` is that of their tracts, `book` has the detailed codes of race and ethnicity, and
    `piece` numbers their random stream.
    """
    rng = np.random.default_rng([seed, 2, piece])
    units = _draw_units(rng, blocks)
    people = _draw_people(rng, leaning, blocks, units)
    person_details, unit_details = describe(rng, people, units.hhgq, units.size)

    mafid = piece * _MAFIDS_PER_PIECE + np.arange(len(units.size))
    lives_in = units.hhgq[people.unit]
    origin, race = origin_and_race(people.ethnicity)
    person_codes = {
        "RTYPE": np.where(lives_in > 0, 5, 3),
        "GQTYPE_PL": lives_in,
        "VOTING_AGE": np.where(people.is_adult, 2, 1),
        "CENHISP": origin,
        "CENRACE": race,
    }
    unit_codes = {
        "RTYPE": np.where(units.hhgq > 0, 4, 2),
        "GQTYPE_PL": units.hhgq,
        "HH_STATUS": np.select([units.hhgq > 0, units.size > 0], [0, 1], default=2),
    }
    persons = _table(blocks, units.block[people.unit], person_codes | person_details, mafid[people.unit])
    homes = _table(blocks, units.block, unit_codes | unit_details, mafid)
    block_group = blocks.block_group[units.block[people.unit]]
    codes = census_codes(rng, book, race=race, is_hispanic=origin == 2, neighbourhood=block_group)
    householders = pa.array(np.cumsum(units.size) - units.size, mask=unit_codes["HH_STATUS"] != 1)
    for name, column in codes.items():
        persons = persons.append_column(name, column)
        homes = homes.append_column(name, column.take(householders).fill_null(""))
    return persons, homes


def _draw_units(rng: np.random.Generator, blocks: Blocks) -> _Units:
    """Draw each block's homes and group quarters, and their sizes."""
    count, has_housing = len(blocks.expected), blocks.expected > 0
    mean_size = _HOUSEHOLD_SIZES @ np.arange(1, len(_HOUSEHOLD_SIZES) + 1)
    homes = rng.poisson(blocks.expected * (1 - _IN_GROUP_QUARTERS) / mean_size / (1 - _VACANT))
    homes[has_housing & (homes == 0)] = 1
    home_block = np.repeat(np.arange(count), homes)
    is_deserted = rng.random(count) < 0.015
    vacancy = np.where(is_deserted, 1, rng.beta(1, 1 / (_VACANT - 0.013) - 1, count))
    is_occupied = rng.random(len(home_block)) >= vacancy[home_block]
    home_size = 1 + rng.choice(len(_HOUSEHOLD_SIZES), len(home_block), p=_HOUSEHOLD_SIZES)
    home_size[~is_occupied] = 0

    facilities = max(round(_IN_GROUP_QUARTERS * blocks.expected.sum() / (_FACILITY_TYPES @ _FACILITY_SIZES)), 1)
    kind = rng.choice(len(_FACILITY_TYPES), facilities, p=_FACILITY_TYPES)
    facility_size = 1 + rng.poisson((_FACILITY_SIZES[kind] - 1) * lognormal(rng, spread=1.0, size=facilities))
    appeal = np.where(has_housing, 1.1, 0.1)
    facility_block = rng.choice(count, facilities, p=appeal / appeal.sum())

    block = np.concatenate([home_block, facility_block])
    order = np.argsort(block, kind="stable")
    return _Units(
        block=block[order],
        size=np.concatenate([home_size, facility_size])[order],
        hhgq=np.concatenate([np.zeros(len(home_block), np.int64), 1 + kind])[order],
    )


def _draw_people(rng: np.random.Generator, leaning: Floats, blocks: Blocks, units: _Units) -> People:
    """Draw the residents of the units. Neighbours are alike, and members of a household more so."""
    make_up = _make_up(rng, leaning, blocks)
    block_group = blocks.block_group[units.block]
    of_block = np.where(blocks.is_tribal, _AIAN, _draw_ethnicities(rng, make_up, blocks.block_group))
    is_like_block = rng.random(len(units.size)) < np.where(blocks.is_tribal, 0.6, 0.12)[units.block]
    of_unit = np.where(is_like_block, of_block[units.block], _draw_ethnicities(rng, make_up, block_group))

    unit = np.repeat(np.arange(len(units.size)), units.size)
    member = np.arange(len(unit)) - np.repeat(np.cumsum(units.size) - units.size, units.size)
    ethnicity, lives_in = of_unit[unit], units.hhgq[unit]
    is_unlike_householder = (member > 0) & (rng.random(len(unit)) < 0.25)
    drawn_alone = np.flatnonzero((lives_in > 0) | is_unlike_householder)
    ethnicity[drawn_alone] = _draw_ethnicities(rng, make_up, block_group[unit[drawn_alone]])

    minor_chance = np.where(lives_in > 0, _FACILITY_MINORS[lives_in - 1], _HOUSEHOLD_MINORS[np.minimum(member, 3)])
    return People(unit=unit, member=member, is_adult=rng.random(len(unit)) >= minor_chance, ethnicity=ethnicity)


def _national_shares() -> Floats:
    """Give each ethnicity's share: the large ones about as in 2020, and a long tail of rare combinations."""
    ease = np.array([1, 0.3, 0.2, 0.17, 0.05, 0.16])  # how readily each race appears in a combination
    by_races = {1: 0, 2: 0.017, 3: 0.006, 4: 0.005, 5: 0.008, 6: 0.05}
    tail = np.array([np.prod(ease[list(races)]) * by_races[len(races)] for races in COMBINATIONS])
    shares = np.array([tail, tail * 0.3])  # not Hispanic, and Hispanic
    # Each race alone, and then White with each other race.
    shares[:, :6] = [[0.579, 0.121, 0.0068, 0.059, 0.0019, 0.0051], [0.038, 0.0035, 0.0045, 0.0008, 0.0002, 0.079]]
    shares[:, 6:11] = [[0.0084, 0.0107, 0.0076, 0.0005, 0.0069], [0.0009, 0.0013, 0.0005, 0.0001, 0.0515]]
    return shares.ravel()


def _responses() -> Floats:
    """Give how each ethnicity's share responds to each of a neighbourhood's leanings."""
    rows = []
    for hispanic in (0, 1):
        for races in COMBINATIONS:
            by_race = [1 / len(races) if race in races else 0 for race in (_BLACK, _AIAN, _ASIAN, _NHPI)]
            mixed = 0.3 if len(races) > 1 else 0
            rows.append([*by_race, hispanic, mixed])
    return np.array(rows)


def _make_up(rng: np.random.Generator, leaning: Floats, blocks: Blocks) -> Floats:
    """Draw each block group's shares of the ethnicities, added up so that row r runs from r to r + 1."""
    leaning = (leaning + rng.normal(-0.45, 1.0, leaning.shape))[blocks.tract_of_block_group]
    leaning += rng.normal(0, 0.4, (len(leaning), ORIGINS))
    shares = np.cumsum(_national_shares() * np.exp(leaning @ _responses().T), axis=1)
    return shares / shares[:, -1:] + np.arange(len(shares))[:, None]


def _draw_ethnicities(rng: np.random.Generator, make_up: Floats, block_group: Ints) -> Ints:
    """Draw an ethnicity from the make-up of each of these block groups."""
    points = block_group + rng.random(len(block_group))
    return np.searchsorted(make_up.ravel(), points, side="right") % make_up.shape[1]


def _table(blocks: Blocks, block: Ints, codes: dict[str, Ints], mafid: Ints) -> pa.Table:
    """Lay out records as an input table: their blocks' columns, their own codes, and their units' numbers."""
    places = {name: column.dictionary_encode().take(block) for name, column in blocks.codes.items()}
    coded = {name: _coded(numbers, width=FIELD_WIDTHS.get(name, 1)) for name, numbers in codes.items()}
    return pa.table(places | coded | {"MAFID": mafid})


def _coded(numbers: Ints, width: int) -> pa.Array:
    dictionary = padded(np.arange(numbers.max(initial=0) + 1), width)
    return pa.DictionaryArray.from_arrays(numbers.astype(np.int32), dictionary)
