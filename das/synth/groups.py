"""Made-up lists of groups, and codes for made-up records from those or from any other lists."""

import itertools
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from das.files.folder import Folder
from das.files.places import folder_at
from das.model.arrays import Bools, Ints
from das.model.groups.grouping import NO_CODE, Grouping
from das.model.us.census import COMBINATIONS, RACES
from das.store.group_lists import Lists, write_lists

COLUMNS = (*(f"QRACE{number}" for number in range(1, 9)), "QSPAN")
FOLDER = "groups"  # of the made-up lists, inside a made-up input
_FIRST_CODE = 6565  # the Bureau's lists have every number for a while from here, so they accept these records too
_NOT_HISPANIC = "9950"  # as in the Bureau's lists
_CODES_IN_RACE, _HISPANIC_CODES = 16, 8
_WIDTHS = {"regional": 8, "detailed": 2}  # the codes in each group
_CHANCE_OF_ONE_MORE = 0.35  # code, whatever a record has so far
_LOCAL_SHARE = 0.3  # of the codes, which go by their neighbourhood's own order of popularity
_STEEPNESS = 1.3  # the nth most popular code has a weight of n to the power of minus this


@dataclass(frozen=True)
class CodeBook:
    """The codes that made-up persons of the United States may have."""

    races: tuple[str, ...]  # cut into six runs, one for each major race
    hispanic: tuple[str, ...]
    not_hispanic: tuple[str, ...]


def made_up_lists() -> Lists:
    """Make up a hundred or so groups of races and ethnicities. The last of each race is rare."""
    numbers = map(str, itertools.count(_FIRST_CODE))
    runs = [("race", race, list(itertools.islice(numbers, _CODES_IN_RACE))) for race in RACES]
    runs.append(("ethnicity", "Hispanic", list(itertools.islice(numbers, _HISPANIC_CODES))))
    groups = []
    for (trait, stem, codes), (tier, width) in itertools.product(runs, _WIDTHS.items()):
        forms = {" alone": "true", " alone or in any combination": "false"} if trait == "race" else {"": "false"}
        for start, (ending, alone) in itertools.product(range(0, len(codes), width), forms.items()):
            is_rare = trait == "race" and tier == "detailed" and start + width == len(codes)
            name = f"{stem}: made-up {tier} group {1 + start // width}{ending}"
            group = {"name": name, "trait": trait, "tier": tier, "alone": alone, "rare": str(is_rare).lower()}
            groups.append(group | {"codes": codes[start : start + width]})
    every_code = [code for _, _, codes in runs for code in codes]
    return {"codes": [*every_code, _NOT_HISPANIC], "list": {str(id_): each for id_, each in enumerate(groups, 101)}}


def begin_lists(folder: Folder, lists: Lists | None) -> CodeBook:
    """Sort the codes of some lists by their use. If none are given, make some up and write them into an input."""
    if lists is None:
        lists = made_up_lists()
        write_lists(folder_at(f"{folder.uri}/{FOLDER}"), lists)
    used = {
        trait: sorted({code for group in lists["list"].values() if group["trait"] == trait for code in group["codes"]})
        for trait in ("race", "ethnicity")
    }
    every_code = lists["codes"]
    unused = sorted(set(every_code).difference(*used.values()))
    return CodeBook(
        races=tuple(used["race"] or every_code),
        hispanic=tuple(used["ethnicity"] or every_code),
        not_hispanic=tuple(unused or every_code),
    )


def census_codes(
    rng: np.random.Generator, book: CodeBook, *, race: Ints, is_hispanic: Bools, neighbourhood: Ints
) -> dict[str, pa.DictionaryArray]:
    """Draw `QRACE1` to `QRACE8` and `QSPAN`. A person has a code of each race of their CENRACE, and may have more."""
    majors = np.array([np.resize(races, 8) for races in COMBINATIONS], np.int8)
    filled = np.array(list(map(len, COMBINATIONS)))[race - 1] + rng.geometric(1 - _CHANCE_OF_ONE_MORE, len(race)) - 1
    width = max(len(book.races) // len(RACES), 1)
    columns = {}
    for column in range(majors.shape[1]):
        rows, codes = np.flatnonzero(filled > column), np.full(len(race), NO_CODE)
        first = majors[race[rows] - 1, column].astype(np.int64) * width
        codes[rows] = (first + _popular(rng, width, neighbourhood[rows])) % len(book.races)
        columns[COLUMNS[column]] = _column(codes, book.races)
    codes = len(book.hispanic) + rng.integers(len(book.not_hispanic), size=len(race))
    codes[is_hispanic] = _popular(rng, len(book.hispanic), neighbourhood[is_hispanic])
    return columns | {COLUMNS[-1]: _column(codes, (*book.hispanic, *book.not_hispanic))}


def with_codes(rng: np.random.Generator, grouping: Grouping, rows: pa.Table, neighbourhood: Ints) -> pa.Table:
    """Add codes to the records of any product of groups, and a blank for each further column that it reads."""
    for number, trait in enumerate(grouping.traits):
        places = sorted({code for group in grouping.groups if group.trait == number for code in group.codes})
        own = tuple(grouping.codes[place] for place in places) or grouping.codes
        filled = rng.geometric(1 - _CHANCE_OF_ONE_MORE, len(rows))
        for column, name in enumerate(trait.columns):
            codes = np.where(filled > column, _popular(rng, len(own), neighbourhood), NO_CODE)
            rows = rows.append_column(name, _column(codes, own))
    for name in {column.upper() for each in grouping.left_out for column in each.columns}:
        if name not in map(str.upper, rows.column_names):
            rows = rows.append_column(name, pa.repeat("", len(rows)))
    return rows


def _popular(rng: np.random.Generator, choices: int, neighbourhood: Ints) -> Ints:
    """Draw among some choices, of which a few are common everywhere, and others in some neighbourhoods."""
    weights = np.cumsum(np.arange(1, choices + 1) ** -_STEEPNESS)
    ranks = np.searchsorted(weights, weights[-1] * rng.random(len(neighbourhood)))
    favourites = np.searchsorted(weights, weights[-1] * rng.random(neighbourhood.max(initial=0) + 1))
    return (ranks + np.where(rng.random(len(ranks)) < _LOCAL_SHARE, favourites[neighbourhood], 0)) % choices


def _column(codes: Ints, texts: tuple[str, ...]) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays((codes - NO_CODE).astype(np.int32), pa.array(["", *texts]))
