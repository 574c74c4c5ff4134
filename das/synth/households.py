"""Ages, sexes and relationships for made-up persons, and the households that they form."""

from dataclasses import dataclass

import numpy as np

from das.model.arrays import Bools, Ints
from das.model.us.census import GQ_TYPES, HOUSEHOLDER_AGES

_HOUSEHOLDER, _SPOUSE, _PARTNER, _SAME_SEX_SPOUSE, _SAME_SEX_PARTNER, _CHILD, _ADOPTED, _STEPCHILD = range(20, 28)
_SIBLING, _PARENT, _GRANDCHILD, _PARENT_IN_LAW, _CHILD_IN_LAW, _RELATIVE, _ROOMMATE, _FOSTER, _OTHER = range(28, 37)
_COUPLES = (_SPOUSE, _PARTNER, _SAME_SEX_SPOUSE, _SAME_SEX_PARTNER)
# For each relationship: its chance for a second adult, a further adult and a minor; the householder's ages that allow
# it; and the member's age less the householder's, with its spread.
_RELATIONSHIPS = np.array(
    [
        (_SPOUSE, 70, 0, 0, 18, 115, 0, 4),
        (_PARTNER, 10, 0, 0, 18, 115, 0, 5),
        (_SAME_SEX_SPOUSE, 0.8, 0, 0, 18, 115, 0, 6),
        (_SAME_SEX_PARTNER, 0.6, 0, 0, 18, 115, 0, 6),
        (_CHILD, 9, 58, 85, 18, 115, -29, 5),
        (_ADOPTED, 0.2, 1.2, 2, 25, 115, -32, 6),
        (_STEPCHILD, 0.1, 3, 3.5, 22, 115, -26, 6),
        (_SIBLING, 2, 5, 0.6, 18, 115, -1, 5),
        (_PARENT, 2, 6, 0, 18, 68, 28, 5),
        (_GRANDCHILD, 0.3, 3, 25, 45, 115, -52, 7),
        (_PARENT_IN_LAW, 0, 2, 0, 18, 68, 28, 5),
        (_CHILD_IN_LAW, 0, 2.5, 0, 42, 115, -27, 5),
        (_RELATIVE, 1, 6, 2.5, 18, 115, -10, 18),
        (_ROOMMATE, 4, 8, 0, 18, 115, -2, 8),
        (_FOSTER, 0, 0, 0.4, 25, 115, -36, 8),
        (_OTHER, 1, 5, 1, 18, 115, -8, 15),
    ]
)
# For each type of group quarters: its share of its major type, and its residents' least, usual and greatest ages.
_FACILITIES = np.array(
    [
        *[(share, 15, 37, 90) for share in (3, 4, 25, 55, 12)],
        (1, 17, 28, 65),
        *[(share, 6, 16, 25) for share in (45, 25, 30)],
        (1, 20, 82, 108),
        *[(share, 8, 55, 100) for share in (35, 25, 25)],
        (5, 17, 30, 65),
        (10, 3, 16, 30),
        (1, 16, 20, 65),
        *[(share, 17, 23, 65) for share in (90, 10)],
        (15, 0, 40, 90),
        *[(share, 16, 48, 95) for share in (50, 12)],
        (1, 16, 40, 75),
        *[(share, 0, 42, 95) for share in (7, 15)],
    ]
)


@dataclass(frozen=True)
class People:
    """Members of a unit are adjacent, with the householder first."""

    unit: Ints
    member: Ints  # its place in the unit
    is_adult: Bools
    group: Ints  # Hispanic origin by race


def describe(
    rng: np.random.Generator, people: People, hhgq: Ints, size: Ints
) -> tuple[dict[str, Ints], dict[str, Ints]]:
    """The codes of each person and of each unit, whose major types and sizes are given."""
    unit, major = people.unit, np.minimum(np.array(GQ_TYPES) // 100, 7)
    facility = np.zeros(len(size), np.int64)
    facility[hhgq > 0] = _pick(rng, _FACILITIES[:, 0] * (major == hhgq[hhgq > 0, None]))
    gqtype = np.array(GQ_TYPES)[facility] * (hhgq > 0)
    is_household = (hhgq == 0) & (size > 0)
    has_minor = np.bincount(unit, ~people.is_adult, len(size)) > 0
    usual = np.where(has_minor, 39, 53)
    spread = np.where(has_minor, 10, np.where(size > 2, 12, 21))
    head_age, head_sex = _within(rng, usual, spread, 18, 104), rng.integers(1, 3, len(size))
    relship, age, sex = np.full(len(unit), _HOUSEHOLDER), head_age[unit], head_sex[unit]

    others = np.flatnonzero((people.member > 0) & is_household[unit])
    relship[others], age[others] = _members(rng, people.member[others], people.is_adult[others], age[others])
    is_couple = np.isin(relship[others], _COUPLES)
    differs = np.isin(relship[others], _COUPLES[:2])
    sex[others] = np.where(is_couple, np.where(differs, 3 - sex[others], sex[others]), rng.integers(1, 3, len(others)))

    away = np.flatnonzero(hhgq[unit] > 0)
    _, least, usual, most = _FACILITIES[facility[unit[away]]].T
    least, most = np.where(people.is_adult[away], (np.maximum(least, 18), most), (np.minimum(least, 17), 0 * most + 17))
    relship[away] = 37 + (hhgq[unit[away]] > 4)
    age[away] = _within(rng, usual, 1 + (usual - 15) / 4, least, most)
    sex[away] = 1 + (rng.random(len(away)) > np.where(np.isin(hhgq[unit[away]], (1, 6)), 0.88, 0.46))

    is_married, is_family = (
        np.bincount(unit, np.isin(relship, codes), len(size)) > 0
        for codes in ((_SPOUSE, _SAME_SEX_SPOUSE), range(_CHILD, _RELATIVE + 1))
    )
    head_group = np.append(people.group, 0)[np.cumsum(size) - size]
    owns = rng.random(len(size)) < np.clip(0.1 + head_age / 95, 0, 0.8)
    household = {
        "TEN": np.where(owns, 1 + (rng.random(len(size)) < head_age / 170), 3 + (rng.random(len(size)) < 0.04)),
        "HHSIZE": np.minimum(size, 7),
        "HHT": np.where(is_married, 1, np.where(is_family, 1 + head_sex, 2 + 2 * head_sex + (size > 1))),
        "THHLDRAGE": np.searchsorted(HOUSEHOLDER_AGES, head_age, "right"),
        "THHSPAN": 1 + head_group // 63,
        "THHRACE": np.minimum(1 + head_group % 63, 7),
        "HHSEX": head_sex,
    }
    vacancy = (1 + rng.choice(7, len(size), p=[0.27, 0.03, 0.09, 0.04, 0.32, 0.002, 0.248])) * (size == 0)
    persons = {"GQTYPE": gqtype[unit], "RELSHIP": relship, "QSEX": sex, "QAGE": age}
    persons["LIVE_ALONE"] = (is_household * (1 + (size > 1)))[unit]
    return persons, {
        "GQTYPE": gqtype,
        "VACS": vacancy,
        **{name: codes * is_household for name, codes in household.items()},
    }


def _members(rng: np.random.Generator, member: Ints, is_adult: Bools, head_age: Ints) -> tuple[Ints, Ints]:
    """The relationship and age of everyone but a householder. A relationship must fit both ages."""
    code = _RELATIONSHIPS[:, 0]
    chances = _RELATIONSHIPS[:, 1:4].T
    (youngest, oldest, gap, spread) = _RELATIONSHIPS[:, 4:].T
    role, head = np.divmod(np.arange(3 * 116), 116)
    fits = (youngest <= head[:, None]) & (head[:, None] <= oldest)
    fits &= np.where(
        role[:, None] < 2,
        (gap > -20) | (head[:, None] + gap >= 14),
        (gap < -50) | (head[:, None] + gap <= 30) | (code >= _RELATIVE),
    )
    chosen = _pick(rng, chances[role] * fits, 116 * np.where(is_adult, member > 1, 2) + head_age)
    least = np.where(is_adult, np.where(gap[chosen] > 20, np.maximum(head_age + 14, 30), 18), 0)
    most = np.where(
        is_adult, np.where(gap[chosen] < -20, np.maximum(head_age - 15, 18), 106), np.clip(head_age - 15, 0, 17)
    )
    usual = np.where(is_adult, head_age + gap[chosen], np.clip(head_age + gap[chosen], 3, 13))
    return code[chosen].astype(np.int64), _within(
        rng,
        usual,
        np.where(is_adult, spread[chosen], 8),
        least,
        np.minimum(most, np.where(gap[chosen] < -50, 74, np.where(gap[chosen] < -20, 89, 106))),
    )


def _pick(rng: np.random.Generator, weights: np.ndarray, rows: Ints | None = None) -> Ints:
    """A column for each of `rows`, with chances in proportion to that row's weights."""
    rows = np.arange(len(weights)) if rows is None else rows
    steps = (
        np.cumsum(weights, axis=1) / np.maximum(weights.sum(1, keepdims=True), 1e-9)
        + 2 * np.arange(len(weights))[:, None]
    )
    return np.searchsorted(steps.ravel(), 2 * rows + 0.999999 * rng.random(len(rows)), "right") % weights.shape[1]


def _within(rng: np.random.Generator, usual: Ints, spread: Ints, least: Ints | int, most: Ints | int) -> Ints:
    """Whole years, normal around `usual` and reflected at the limits, so that no age piles up there."""
    width = most - least + 1
    folded = (np.rint(rng.normal(usual, spread)) - least) % (2 * width)
    return (least + np.where(folded < width, folded, 2 * width - 1 - folded)).astype(np.int64)
