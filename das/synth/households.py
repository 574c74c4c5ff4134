"""Ages, sexes and relationships for made-up persons, and the households that they form."""

from dataclasses import dataclass

import numpy as np

from das.model.arrays import Bools, Floats, Ints
from das.model.us.census import COMBINATIONS, GQ_TYPES, HOUSEHOLDER_AGES

_HOUSEHOLDER, _SPOUSE, _PARTNER, _SAME_SEX_SPOUSE, _SAME_SEX_PARTNER, _CHILD, _ADOPTED, _STEPCHILD = range(20, 28)
_SIBLING, _PARENT, _GRANDCHILD, _PARENT_IN_LAW, _CHILD_IN_LAW, _RELATIVE, _ROOMMATE, _FOSTER, _OTHER = range(28, 37)
_INSTITUTIONAL, _NONINSTITUTIONAL = 37, 38  # the relationships of those in group quarters
_MALE, _FEMALE = 1, 2
_PRISON, _LAST_INSTITUTION, _MILITARY = 1, 4, 6  # among the major types of group quarters
_SECOND_ADULT, _FURTHER_ADULT, _MINOR = _ROLES = range(3)  # in a household, beside the householder
_AGES = 116  # from 0 to 115
_VACANCY_STATUSES = (0.27, 0.03, 0.09, 0.04, 0.32, 0.002, 0.248)  # the chance of each code of VACS, from 1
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
    """The residents of some units. Members of a unit are adjacent, with the householder first."""

    unit: Ints
    member: Ints  # its place in the unit
    is_adult: Bools
    ethnicity: Ints  # Hispanic origin by race


def origin_and_race(ethnicity: Ints) -> tuple[Ints, Ints]:
    """Split ethnicities into their codes of CENHISP and CENRACE."""
    origin, race = np.divmod(ethnicity, len(COMBINATIONS))
    return 1 + origin, 1 + race


def describe(
    rng: np.random.Generator, people: People, hhgq: Ints, size: Ints
) -> tuple[dict[str, Ints], dict[str, Ints]]:
    """Draw the detailed codes of each person and of each unit, from the units' major types and sizes."""
    unit = people.unit
    is_facility = hhgq > 0
    is_household = ~is_facility & (size > 0)
    major_types = np.minimum(np.array(GQ_TYPES) // 100, 7)
    facility = np.zeros(len(size), np.int64)  # its row of `_FACILITIES`
    facility[is_facility] = _pick(rng, np.where(major_types == hhgq[is_facility, None], _FACILITIES[:, 0], 0))
    gqtype = np.where(is_facility, np.array(GQ_TYPES)[facility], 0)

    # Everyone starts as a copy of their unit's householder, and then all but the real householders are drawn again.
    head_age = _householder_ages(rng, people, size)
    head_sex = _sexes(rng, len(size))
    relship, age, sex = np.full(len(unit), _HOUSEHOLDER), head_age[unit], head_sex[unit]

    others = np.flatnonzero((people.member > 0) & is_household[unit])
    relship[others], age[others] = _members(rng, people.member[others], people.is_adult[others], head_age=age[others])
    sex[others] = _member_sexes(rng, relship[others], head_sex=sex[others])

    away = np.flatnonzero(is_facility[unit])
    lives_in = hhgq[unit[away]]
    relship[away] = np.where(lives_in <= _LAST_INSTITUTION, _INSTITUTIONAL, _NONINSTITUTIONAL)
    age[away] = _facility_ages(rng, facility[unit[away]], people.is_adult[away])
    male_share = np.where(np.isin(lives_in, (_PRISON, _MILITARY)), 0.88, 0.46)
    sex[away] = np.where(rng.random(len(away)) > male_share, _FEMALE, _MALE)

    head_origin, head_race = origin_and_race(np.append(people.ethnicity, 0)[np.cumsum(size) - size])
    households = {
        "TEN": _tenures(rng, head_age),
        "HHSIZE": np.minimum(size, 7),
        "HHT": _household_types(unit, relship, head_sex, size),
        "THHLDRAGE": np.searchsorted(HOUSEHOLDER_AGES, head_age, side="right"),
        "THHSPAN": head_origin,
        "THHRACE": np.minimum(head_race, 7),
        "HHSEX": head_sex,
    }
    vacancy = 1 + rng.choice(len(_VACANCY_STATUSES), len(size), p=_VACANCY_STATUSES)
    units = {"GQTYPE": gqtype, "VACS": np.where(size == 0, vacancy, 0)}
    units |= {name: np.where(is_household, codes, 0) for name, codes in households.items()}
    live_alone = np.select([~is_household, size == 1], [0, 1], default=2)
    persons = {"GQTYPE": gqtype[unit], "RELSHIP": relship, "QSEX": sex, "QAGE": age, "LIVE_ALONE": live_alone[unit]}
    return persons, units


def _sexes(rng: np.random.Generator, count: int) -> Ints:
    return rng.integers(_MALE, _FEMALE + 1, count)


def _householder_ages(rng: np.random.Generator, people: People, size: Ints) -> Ints:
    """Draw an age for each unit's householder, who is younger where there are minors."""
    has_minor = np.bincount(people.unit, ~people.is_adult, len(size)) > 0
    usual = np.where(has_minor, 39, 53)
    spread = np.select([has_minor, size > 2], [10, 12], default=21)
    return _within(rng, usual, spread, least=18, most=104)


def _member_sexes(rng: np.random.Generator, relship: Ints, head_sex: Ints) -> Ints:
    """Draw the sexes of a household's other members. A couple's relationship settles it."""
    sex = _sexes(rng, len(relship))
    sex = np.where(np.isin(relship, (_SPOUSE, _PARTNER)), _MALE + _FEMALE - head_sex, sex)
    return np.where(np.isin(relship, (_SAME_SEX_SPOUSE, _SAME_SEX_PARTNER)), head_sex, sex)


def _facility_ages(rng: np.random.Generator, facility: Ints, is_adult: Bools) -> Ints:
    """Draw the ages of the residents of these types of group quarters."""
    _, youngest, usual, oldest = _FACILITIES[facility].T
    least = np.minimum(youngest, 17)
    least[is_adult] = np.maximum(youngest[is_adult], 18)
    most = np.where(is_adult, oldest, 17)
    return _within(rng, usual, spread=1 + (usual - 15) / 4, least=least, most=most)


def _tenures(rng: np.random.Generator, head_age: Ints) -> Ints:
    """Draw codes of TEN. Older householders more often own, and more often have no mortgage."""
    owns = rng.random(len(head_age)) < np.clip(0.1 + head_age / 95, 0, 0.8)
    is_paid_off = rng.random(len(head_age)) < head_age / 170
    is_rent_free = rng.random(len(head_age)) < 0.04
    return np.where(owns, np.where(is_paid_off, 2, 1), np.where(is_rent_free, 4, 3))


def _household_types(unit: Ints, relship: Ints, head_sex: Ints, size: Ints) -> Ints:
    """Give each unit's code of HHT, from its members' relationships."""
    is_married = np.bincount(unit, np.isin(relship, (_SPOUSE, _SAME_SEX_SPOUSE)), len(size)) > 0
    is_family = np.bincount(unit, np.isin(relship, range(_CHILD, _RELATIVE + 1)), len(size)) > 0
    is_male = head_sex == _MALE
    other_family = np.where(is_male, 2, 3)
    alone = np.where(is_male, 4, 6)
    not_alone = np.where(is_male, 5, 7)
    return np.select([is_married, is_family, size > 1], [1, other_family, not_alone], default=alone)


def _members(rng: np.random.Generator, member: Ints, is_adult: Bools, head_age: Ints) -> tuple[Ints, Ints]:
    """Draw the relationship and age of everyone but a householder. A relationship must fit both ages."""
    role = np.select([~is_adult, member > 1], [_MINOR, _FURTHER_ADULT], default=_SECOND_ADULT)
    chosen = _pick(rng, _relationship_chances(), rows=_AGES * role + head_age)
    code, *_, gap, spread = _RELATIONSHIPS[chosen].T
    is_parent, is_descendant, is_grandchild = gap > 20, gap < -20, gap < -50

    adult_least = np.where(is_parent, np.maximum(head_age + 14, 30), 18)
    adult_most = np.where(is_descendant, np.maximum(head_age - 15, 18), 106)
    adult_most = np.minimum(adult_most, np.select([is_grandchild, is_descendant], [74, 89], default=106))
    age = _within(
        rng,
        usual=np.where(is_adult, head_age + gap, np.clip(head_age + gap, 3, 13)),
        spread=np.where(is_adult, spread, 8),
        least=np.where(is_adult, adult_least, 0),
        most=np.where(is_adult, adult_most, np.clip(head_age - 15, 0, 17)),
    )
    return code.astype(np.int64), age


def _relationship_chances() -> Floats:
    """Give the weight of each relationship, with a row for each role and, within it, each age of the householder."""
    code = _RELATIONSHIPS[:, 0]
    chances = _RELATIONSHIPS[:, 1:4].T
    youngest, oldest, gap, _ = _RELATIONSHIPS[:, 4:].T
    role, head_age = np.divmod(np.arange(len(_ROLES) * _AGES), _AGES)
    head_age = head_age[:, None]
    fits_householder = (youngest <= head_age) & (head_age <= oldest)
    fits_adult = (gap > -20) | (head_age + gap >= 14)
    fits_minor = (gap < -50) | (head_age + gap <= 30) | (code >= _RELATIVE)
    fits_member = np.where(role[:, None] == _MINOR, fits_minor, fits_adult)
    return np.where(fits_householder & fits_member, chances[role], 0)


def _pick(rng: np.random.Generator, weights: Floats, rows: Ints | None = None) -> Ints:
    """Draw a column for each of `rows`, or for every row, with chances in proportion to that row's weights."""
    if rows is None:
        rows = np.arange(len(weights))
    # Row r's running shares are laid out from 2r to 2r + 1, so that one search serves for all the rows.
    shares = np.cumsum(weights, axis=1) / np.maximum(weights.sum(1, keepdims=True), 1e-9)
    steps = shares + 2 * np.arange(len(weights))[:, None]
    points = 2 * rows + 0.999999 * rng.random(len(rows))
    return np.searchsorted(steps.ravel(), points, side="right") % weights.shape[1]


def _within(rng: np.random.Generator, usual: Ints, spread: Ints, least: Ints | int, most: Ints | int) -> Ints:
    """Draw whole years, normal around `usual` and reflected at the limits, so that no age piles up there."""
    width = most - least + 1
    folded = (np.rint(rng.normal(usual, spread)) - least) % (2 * width)
    return (least + np.where(folded < width, folded, 2 * width - 1 - folded)).astype(np.int64)
