"""Made-up households, group quarters and the people in them."""

import numpy as np
import pyarrow as pa

from das.model.arrays import Floats, Ints
from das.model.us.census import COMBINATIONS, FIELD_WIDTHS
from das.synth.areas import ORIGINS, Blocks, Tracts, lognormal, padded
from das.synth.households import People, describe

_WHITE, _BLACK, _AIAN, _ASIAN, _NHPI, _OTHER = range(6)
_HOUSEHOLD_SIZES = np.array([0.276, 0.326, 0.152, 0.128, 0.067, 0.030, 0.013, 0.008])
_VACANT = 0.097
_IN_GROUP_QUARTERS = 0.025
_FACILITY_TYPES = np.array([0.07, 0.05, 0.15, 0.02, 0.14, 0.02, 0.55])
_FACILITY_SIZES = np.array([150, 10, 60, 20, 100, 90, 10])
_FACILITY_MINORS = np.array([0.003, 0.85, 0, 0.12, 0.005, 0.002, 0.07])


def _national_shares() -> Floats:
    """Of each Hispanic-by-race group: the large ones about as in 2020, and a long tail of rare combinations."""
    ease = np.array([1, 0.3, 0.2, 0.17, 0.05, 0.16])  # how readily each race appears in a combination
    tail = np.array(
        [np.prod(ease[list(races)]) * (0.017, 0.006, 0.005, 0.008, 0.05)[len(races) - 2] for races in COMBINATIONS]
    )
    shares = np.array([tail, tail * 0.3])
    shares[:, :6] = [[0.579, 0.121, 0.0068, 0.059, 0.0019, 0.0051], [0.038, 0.0035, 0.0045, 0.0008, 0.0002, 0.079]]
    shares[:, 6:11] = [[0.0084, 0.0107, 0.0076, 0.0005, 0.0069], [0.0009, 0.0013, 0.0005, 0.0001, 0.0515]]
    return shares.ravel()


def _origins() -> Floats:
    """How each group's share responds to each of a neighbourhood's leanings."""
    rows = [
        [*((race in races) / len(races) for race in (_BLACK, _AIAN, _ASIAN, _NHPI)), hispanic, 0.3 * (len(races) > 1)]
        for hispanic in (0, 1)
        for races in COMBINATIONS
    ]
    return np.array(rows)


def _make_up(rng: np.random.Generator, tracts: Tracts, blocks: Blocks) -> Floats:
    """Each block group's shares of the groups, added up so that row r runs from r to r + 1."""
    leaning = (tracts.leaning + rng.normal(-0.45, 1.0, tracts.leaning.shape))[blocks.tract_of_group]
    leaning += rng.normal(0, 0.4, (len(leaning), ORIGINS))
    shares = np.cumsum(_national_shares() * np.exp(leaning @ _origins().T), axis=1)
    return shares / shares[:, -1:] + np.arange(len(shares))[:, None]


def _draw_groups(rng: np.random.Generator, make_up: Floats, block_group: Ints) -> Ints:
    return np.searchsorted(make_up.ravel(), block_group + rng.random(len(block_group)), side="right") % make_up.shape[1]


def populate(tracts: Tracts, blocks: Blocks, seed: int, run: int) -> tuple[pa.Table, pa.Table]:
    """Persons and units."""
    rng = np.random.default_rng([seed, 2, run])
    count, mean_size = len(blocks.group), _HOUSEHOLD_SIZES @ np.arange(1, 9)
    homes = rng.poisson(blocks.expected * (1 - _IN_GROUP_QUARTERS) / mean_size / (1 - _VACANT))
    home_block = np.repeat(np.arange(count), np.maximum(homes, blocks.expected > 0))
    vacancy = np.where(rng.random(count) < 0.015, 1, rng.beta(1, 1 / (_VACANT - 0.013) - 1, count))
    is_occupied = rng.random(len(home_block)) >= vacancy[home_block]
    home_size = (1 + rng.choice(8, len(home_block), p=_HOUSEHOLD_SIZES)) * is_occupied

    facilities = round(_IN_GROUP_QUARTERS * blocks.expected.sum() / (_FACILITY_TYPES @ _FACILITY_SIZES)) or 1
    kind = rng.choice(7, facilities, p=_FACILITY_TYPES)
    facility_size = 1 + rng.poisson((_FACILITY_SIZES[kind] - 1) * lognormal(rng, 1.0, facilities))
    facility_block = rng.choice(count, facilities, p=(chance := 0.1 + (blocks.expected > 0)) / chance.sum())

    unit_block = np.concatenate([home_block, facility_block])
    order = np.argsort(unit_block, kind="stable")
    unit_block, size = unit_block[order], np.concatenate([home_size, facility_size])[order]
    hhgq = np.concatenate([np.zeros(len(home_block), np.int64), 1 + kind])[order]

    # Neighbours are alike, and members of a household more so.
    make_up = _make_up(rng, tracts, blocks)
    usual = np.where(blocks.is_tribal, _AIAN, _draw_groups(rng, make_up, blocks.group))[unit_block]
    alike = rng.random(len(size)) < np.where(blocks.is_tribal, 0.6, 0.12)[unit_block]
    unit_group = np.where(alike, usual, _draw_groups(rng, make_up, blocks.group[unit_block]))
    unit = np.repeat(np.arange(len(size)), size)
    member = np.arange(len(unit)) - np.repeat(np.cumsum(size) - size, size)
    group, lives_in = unit_group[unit], hhgq[unit]
    differs = np.flatnonzero((lives_in > 0) | ((member > 0) & (rng.random(len(unit)) < 0.25)))
    group[differs] = _draw_groups(rng, make_up, blocks.group[unit_block[unit[differs]]])
    minors = np.where(
        lives_in > 0, _FACILITY_MINORS[lives_in - 1], np.array([0, 0.1, 0.55, 0.72])[np.minimum(member, 3)]
    )
    is_adult = rng.random(len(unit)) >= minors

    details = describe(rng, People(unit, member, is_adult, group), hhgq, size)
    of_persons, of_units = (
        {name: _coded(codes, FIELD_WIDTHS.get(name, 1)) for name, codes in d.items()} for d in details
    )
    mafid = run * 10**7 + np.arange(len(size))
    persons = {
        **_places(blocks, unit_block[unit]),
        "RTYPE": _coded(np.where(lives_in > 0, 5, 3), 1),
        "GQTYPE_PL": _coded(lives_in, 1),
        "VOTING_AGE": _coded(1 + is_adult, 1),
        "CENHISP": _coded(1 + group // 63, 1),
        "CENRACE": _coded(1 + group % 63, 2),
    }
    units = {
        **_places(blocks, unit_block),
        "RTYPE": _coded(np.where(hhgq > 0, 4, 2), 1),
        "GQTYPE_PL": _coded(hhgq, 1),
        "HH_STATUS": _coded(np.where(hhgq > 0, 0, np.where(size > 0, 1, 2)), 1),
    }
    return pa.table(persons | of_persons | {"MAFID": mafid[unit]}), pa.table(units | of_units | {"MAFID": mafid})


def _places(blocks: Blocks, block: Ints) -> dict[str, pa.Array]:
    return {name: codes.dictionary_encode().take(block) for name, codes in blocks.codes.items()}


def _coded(numbers: Ints, width: int) -> pa.Array:
    return pa.DictionaryArray.from_arrays(
        numbers.astype(np.int32), padded(np.arange(numbers.max(initial=0) + 1), width)
    )
