"""A public-use sample: whole households from a linked release, with weights, in areas of a stated least population.

It is drawn from published counts, so it adds no privacy and costs none. Packs are read in order, one at a time.
"""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from das import progress
from das.errors import BadInput
from das.files.folder import Folder
from das.model.arrays import Bools, Ints, Texts, as_arrow, as_texts, numbered, run_starts, sum_by
from das.model.hierarchy import Hierarchy
from das.model.words import in_words
from das.public.publish.written import table_writer
from das.store.linked import NONE, PERSONS, UNITS, Linked, LinkedPack

AREA, SERIAL, WEIGHT = "SAMPLE_AREA", "SERIALNO", "WEIGHT"
SAMPLE_FILES = [f"{name}.{ending}" for name in ("households", "persons", "areas") for ending in ("csv", "parquet")]


@dataclass(frozen=True)
class Sample:
    """How large a sample is."""

    areas: int
    least_population: int  # of any of them
    made_of: str  # the geolevel whose areas they are made of
    households: int
    persons: int


class _Pieces(NamedTuple):
    """The areas that sample areas are made of, in order."""

    geocodes: Texts
    a_block: Texts  # the GEOID of one inside each
    persons: Ints
    households: Ints


def draw_sample(linked: Linked, output: Folder, *, fraction: Fraction, least_population: int, seed: int) -> Sample:
    """Write a sample's households and persons, and the list of what each of its areas is made of."""
    hierarchy, private = linked.rules.persons.hierarchy, linked.link.private
    level, rng = max(hierarchy.pack_level, 1), np.random.default_rng(seed)
    for product in (linked.rules.persons, linked.rules.households):
        columns = {name.upper() for attribute in product.schema.attributes for name in attribute.output_codes()}
        if taken := columns & {AREA, SERIAL, WEIGHT}:
            raise BadInput(f"{product.name} has a column {min(taken)}, as every sample has. Rename the product's.")
    with progress.stage("Forming the sample's areas"):
        pieces = _pieces(linked, level)
    if pieces.persons.sum() < least_population or not pieces.households.any():
        raise BadInput(
            f"The release has {pieces.persons.sum():,} persons in {pieces.households.sum():,} households, so no area "
            f"can have {least_population:,} with a household among them. Give a smaller sample.least_population."
        )
    area = sample_areas(hierarchy, level, pieces.a_block, pieces.persons, least_population)
    households = sum_by(pieces.households, area, area[-1] + 1)
    drawn = np.minimum(households, np.maximum(np.rint(households * float(fraction)), 1)).astype(np.int64)
    persons = 0
    with progress.stage("Drawing the sample"), ExitStack() as stack:
        write = {
            name: stack.enter_context(table_writer(output, name, private=private))
            for name in ("areas", "households", "persons")
        }
        write["areas"](pa.table({AREA: area + 1, hierarchy.levels[level]: pieces.geocodes, "persons": pieces.persons}))
        chosen = _chosen(linked, _systematic(households, drawn, rng), ends=np.cumsum(households))
        for number, pieces_of_area in itertools.groupby(chosen, key=lambda piece: piece[0]):
            _, units, members = zip(*pieces_of_area)
            serials = drawn[:number].sum() + 1 + rng.permutation(drawn[number])
            added = {AREA: number + 1, WEIGHT: households[number] / drawn[number]}
            for name, rows in (("households", units), ("persons", members)):
                write[name](_numbered(pa.concat_tables(rows), serials, added))
            persons += sum(map(len, members))
    populations = sum_by(pieces.persons, area, len(drawn))
    return Sample(len(drawn), int(populations.min()), in_words(hierarchy.levels[level]), int(drawn.sum()), persons)


def sample_notes(sample: Sample) -> list[str]:
    """Say how to read a sample."""
    return [
        f"This is a sample of {sample.households:,} whole households, with their {sample.persons:,} members. "
        f"{SERIAL} joins the two tables, and each row stands for {WEIGHT} like it.",
        f"Its {sample.areas:,} areas each have at least {sample.least_population:,} persons. areas.csv lists the "
        f"{sample.made_of}s in each.",
        "It leaves out vacant units, and persons who are in no household.",
        "The linked release is public and has every block, so the sample's coarse areas add no protection.",
    ]


def sample_areas(hierarchy: Hierarchy, level: int, a_block: Texts, persons: Ints, least: int) -> Ints:
    """Number a level's areas, which are in order, into runs that each have at least `least` persons.

    A run crosses the border of a higher area only if what lies on one side is too small to stand alone.
    """
    runs = np.zeros(len(persons), np.int64)
    for finer in range(1, level + 1):
        starts = run_starts(numbered(hierarchy.geocodes(as_arrow(a_block), finer)))
        sizes, is_new = np.add.reduceat(persons, starts), np.zeros(len(persons), bool)
        for own in np.split(np.arange(len(starts)), run_starts(runs[starts])[1:]):
            is_new[starts[own]] = _cuts(sizes[own], least)
        runs = np.cumsum(is_new) - 1
    return runs


def _cuts(sizes: Ints, least: int) -> Bools:
    """Flag where each run of some areas begins. A run ends once it has enough, unless too few would be left."""
    is_new, so_far, left = np.zeros(len(sizes), bool), 0, int(sizes.sum())
    is_new[0] = True
    for number, size in enumerate(sizes.tolist()):
        if so_far >= least and left >= least:
            is_new[number], so_far = True, 0
        so_far, left = so_far + size, left - size
    return is_new


def _is_household(linked: Linked, pack: LinkedPack) -> Bools:
    return (pack.unit_cells != NONE) & linked.rules.is_occupied[pack.unit_cells]


def _pieces(linked: Linked, level: int) -> _Pieces:
    """Count the persons and the households of each area of a level. None lies in two packs."""
    found = []
    for number in linked.persons.pack_numbers():
        pack = linked.pack(number)
        geocodes = as_texts(linked.rules.persons.hierarchy.geocodes(as_arrow(pack.geoids), level))
        starts, area = run_starts(geocodes), numbered(as_arrow(geocodes))
        persons = np.bincount(area[pack.person_blocks], minlength=len(starts))
        households = np.bincount(area[pack.unit_blocks[_is_household(linked, pack)]], minlength=len(starts))
        found.append((geocodes[starts], pack.geoids[starts], persons, households))
    return _Pieces(*map(np.concatenate, zip(*found)))


def _systematic(households: Ints, drawn: Ints, rng: np.random.Generator) -> Ints:
    """Choose evenly spaced households in each area, from a random start. They are numbered on from area to area."""
    firsts = np.cumsum(households) - households
    chosen = [
        first + (rng.integers(size) + np.arange(count) * size) // count
        for first, size, count in zip(firsts, households, drawn)
        if count
    ]
    return np.concatenate(chosen)


def _chosen(linked: Linked, chosen: Ints, ends: Ints) -> Iterator[tuple[int, pa.Table, pa.Table]]:
    """Give the chosen households and their members, a piece of an area at a time, with the area's number.

    Each row has its household's place among those chosen, as `SERIAL`. It has nothing of its block, nor its key.
    """
    rules, before = linked.rules, 0
    hierarchy = rules.persons.hierarchy
    for number in linked.persons.pack_numbers():
        pack = linked.pack(number)
        units = np.flatnonzero(_is_household(linked, pack))
        # In order of size within each small area, so that even spacing gives each size its share.
        piece = numbered(hierarchy.geocodes(as_arrow(pack.geoids), max(hierarchy.pack_level, 1)))[pack.unit_blocks]
        sizes = np.bincount(pack.person_units[pack.person_units != NONE], minlength=len(piece))
        units = units[np.lexsort((pack.unit_cells[units], sizes[units], piece[units]))]
        own = np.arange(*np.searchsorted(chosen, [before, before + len(units)]))
        tables = {
            name: pack.records(name, rules, number).runs.drop_columns([*hierarchy.columns, rules.key])
            for name in (UNITS, PERSONS)
        }
        areas = np.searchsorted(ends, chosen[own], side="right")
        for area in np.unique(areas).tolist():
            places = np.full(len(piece) + 1, NONE)  # the last is for a person in no unit
            places[units[chosen[own[areas == area]] - before]] = own[areas == area]
            yield area, _rows(tables[UNITS], places[:-1]), _rows(tables[PERSONS], places[pack.person_units])
        before += len(units)


def _rows(table: pa.Table, places: Ints) -> pa.Table:
    rows = np.flatnonzero(places != NONE)
    columns = {name: as_arrow(column.take(rows)) for name, column in zip(table.column_names, table.columns)}
    return pa.table({SERIAL: places[rows], **columns})


def _numbered(rows: pa.Table, serials: Ints, added: dict[str, float]) -> pa.Table:
    """Give one area's rows their households' shuffled numbers, and put them in that order, which shows no place."""
    places = rows[SERIAL].to_numpy()
    own = serials[places - places.min()]
    columns = {SERIAL: own, **{name: np.full(len(rows), value) for name, value in added.items()}}
    return pa.table(columns | {name: rows[name] for name in rows.column_names[1:]}).take(np.argsort(own, kind="stable"))
