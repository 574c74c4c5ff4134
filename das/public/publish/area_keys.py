"""Which columns of an area file say where each row is, and which of a release's blocks each row then covers.

A row may be a block, or an area of any geolevel or of any column of the geography. Every reading that the names or the
codes allow is tried, and the one that finds the most of the release's areas is taken.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.errors import BadInput, suggest
from das.files.dialects import column_key
from das.files.headings import Clues, Rows
from das.files.sheets import Sheet
from das.model.arrays import Ints, positions
from das.model.codes import read_geoids
from das.model.hierarchy import SEPARATOR
from das.model.us.census import AREA_GEOIDS, NOWHERE, PART_NAMES, is_census
from das.public.publish.area_codes import bare, comparable, is_called, is_like_a_block, is_long, stem
from das.public.publish.blocks import Blocks

_BLOCK_NAMES = ("GEOID", "GEOID20", "GEOID10", "GEOID_20", "GEOID_10", "BLOCKID", "GEOCODE", "GEO_ID", "GISJOIN")
_SAMPLE = 200  # the rows by which a column's kind is judged
_TELLING_CODE = r"^\d{4,}$|^\D.{2,}|.{2,}\D$"  # unlike a district's number or letter


@dataclass(frozen=True)
class Key:
    """One reading of an area file."""

    columns: tuple[int, ...]
    unit: str  # what a row is: a geolevel, or a column of the geography
    level: int | None  # if the codes are that geolevel's geocodes
    of_row: pa.Array  # each row's code
    of_block: pa.Array  # the code of the row that would cover each of the release's blocks; null if none could
    unique_in: pa.Array | None = None  # for each block, an area across which one code must not recur
    is_guess: bool = False  # its short codes, such as 1 to 38, are those of a column of the geography by another name

    @cached_property
    def rows_of_blocks(self) -> Ints:
        """The first row that covers each block, or -1."""
        return positions(self.of_block, self.of_row)

    @cached_property
    def found(self) -> int:
        """How many of the release's areas the file lists."""
        return len(np.unique(self.rows_of_blocks[self.rows_of_blocks >= 0]))


def clues_for(blocks: Blocks, named: Collection[str]) -> Clues:
    """Gather what tells an area file's header from its records. `named` has the columns that the user named."""
    hierarchy = blocks.hierarchy
    names = {column_key(name) for name in (*named, *_BLOCK_NAMES, *hierarchy.columns, *hierarchy.levels)}
    names |= {*blocks.columns, *PART_NAMES}

    def first_record(rows: Rows) -> int | None:
        for number, row in enumerate(rows):
            if pc.any(is_long(bare(pa.array(row, pa.string())))).as_py():
                return number
        # A short code may also be a name, so it shows a record only if nothing suggests a header.
        if any(names & set(map(column_key, row)) for row in rows[:1]):
            return None
        starts = comparable(bare(pa.array([row[0] if row else "" for row in rows], pa.string())))
        is_known = [positions(starts, codes.unique().drop_null()) >= 0 for _, _, codes, _ in _known_codes(blocks)]
        records = np.flatnonzero(np.any(is_known, axis=0))
        if not len(records) or any(names & set(map(column_key, row)) for row in rows[: records[0]]):
            return None
        return int(records[0])

    return Clues(names, first_record)


def find_key(
    sheet: Sheet, blocks: Blocks, *, named: str | None, plans: Collection[int] = (), only_geoids: bool = False
) -> Key | None:
    """Find the best reading of an area file, if there is any. `named` is its column of codes, if the user said.

    The columns `plans` hold the areas that are wanted, so they are tried only as the blocks' own GEOIDs. `only_geoids`
    is for rows that may be no areas of the release at all, since a district's short code can match another's by chance.
    """
    tried = list(range(len(sheet.names)))
    if named is not None:
        number = sheet.find(named)
        if number is None:
            raise BadInput(f"areas.id: {sheet.uri} has no column {named}. {suggest(named, sheet.names)}")
        tried = [number]
    others = [number for number in range(len(sheet.names)) if number not in plans]
    parts = _parts(sheet, blocks, others)

    def allowed(keys: Iterator[Key]) -> list[Key]:
        return [key for key in keys if set(key.columns) & set(tried)]

    keys = allowed(_by_block(sheet, blocks, parts, [number for number in tried if number in others]))
    keys = keys or allowed(_by_block(sheet, blocks, {}, tried))
    if not (keys and blocks.hierarchy.widths):
        keys += allowed(_by_names(sheet, blocks, parts, others))
        keys += _by_codes(sheet, blocks, [number for number in tried if number in others])
    if only_geoids:
        keys = [key for key in keys if _is_by_geoid(blocks, key)]
    if not keys:
        return None
    best = _best(sheet, keys, places=blocks.hierarchy.columns)
    if best.is_guess and named is None:
        name = sheet.names[best.columns[0]]
        raise BadInput(
            f"In {sheet.uri}, {name} has the same codes as the geography's {best.unit}, which may be chance. If its "
            f"rows are those areas, add areas.id={name}. If not, give each row its GEOID."
        )
    return best


def _is_by_geoid(blocks: Blocks, key: Key) -> bool:
    if key.level is None:
        return False
    return key.level == blocks.hierarchy.lowest or is_long(key.of_row[:1])[0].as_py()


def block_columns(sheet: Sheet, blocks: Blocks, among: Collection[int]) -> list[int]:
    """List the columns that hold blocks' GEOIDs, those with the usual names first."""
    if not blocks.hierarchy.widths:
        return []
    usual = {name: rank for rank, name in enumerate(_BLOCK_NAMES)}
    shortest = sum(blocks.hierarchy.widths[1:]) + 1
    found = []
    for number in among:
        # With a thousand plans, it pays to pass quickly over the columns of short codes.
        if pc.max(pc.binary_length(sheet.columns[number].dictionary)).as_py() >= min(shortest, len("1E+9")):
            sample = _sample(sheet, number)
            if _mostly(is_like_a_block(blocks.hierarchy, sample)):
                found.append(number)
    return sorted(found, key=lambda number: usual.get(column_key(sheet.names[number]), len(usual)))


def _best(sheet: Sheet, keys: list[Key], *, places: Collection[str]) -> Key:
    """Take the reading that finds the most. Refuses if another finds as much but differs, or if its codes recur."""
    best = max(keys, key=lambda key: (key.found, key.level is not None, not key.is_guess))
    for other in keys:
        is_rival = other.found == best.found and other.columns != best.columns
        if is_rival and not np.array_equal(other.rows_of_blocks, best.rows_of_blocks):
            first, second = (sheet.names[key.columns[-1]] for key in (best, other))
            raise BadInput(
                f"In {sheet.uri}, either {first} or {second} could say where each row is. Add areas.id={first}, or "
                f"areas.id={second}."
            )
    if best.unique_in is not None:
        is_listed = best.rows_of_blocks >= 0
        pairs = pa.table({"code": best.of_block, "in": best.unique_in}).filter(is_listed).group_by(["code", "in"])
        if len(pairs.aggregate([])) > best.found:
            raise BadInput(
                f"{sheet.uri} has a row for each {best.unit}, but some of its codes belong to more than one of those. "
                f"Add the columns of the areas around them, named as the geography's are: {', '.join(places)}."
            )
    return best


def _sample(sheet: Sheet, number: int) -> pa.Array:
    codes = bare(sheet.columns[number][:_SAMPLE].dictionary_decode())
    return codes.filter(pc.not_equal(codes, ""))


def _mostly(flags: pa.Array) -> bool:
    return 2 * flags.true_count > len(flags)


def _codes(sheet: Sheet, number: int) -> pa.Array:
    column = sheet.columns[number]
    return bare(column.dictionary).take(column.indices)


def _parts(sheet: Sheet, blocks: Blocks, among: list[int]) -> dict[int, int]:
    """Find the file's column for each of the hierarchy's columns that it has, by their names."""
    hierarchy = blocks.hierarchy
    names = {number: column_key(sheet.names[number]) for number in among}
    parts = {}
    for part, column in enumerate(hierarchy.columns):
        found = [number for number, name in names.items() if name == column_key(column)]
        if not hierarchy.widths and part + 1 in hierarchy.cuts:
            level = column_key(hierarchy.levels[hierarchy.cuts.index(part + 1)])
            found += [
                number
                for number, name in names.items()
                if name == level and _has_codes_of(sheet, number, blocks, column)
            ]
        if is_census(hierarchy):
            called = (number for number, name in names.items() if is_called(name, PART_NAMES[part]))
            digits = rf"^\d{{1,{hierarchy.widths[part]}}}$"
            found += [number for number in called if _mostly(pc.match_substring_regex(_sample(sheet, number), digits))]
        if found:
            parts[part] = found[0]
    if not parts and 1 < len(hierarchy.columns) <= len(among):  # whatever their names, they may come first, in order
        first = among[: len(hierarchy.columns)]
        codes = {name: _codes(sheet, number)[:_SAMPLE] for name, number in zip(hierarchy.columns, first)}
        if _mostly(pc.is_in(read_geoids(hierarchy, codes)[0], blocks.geoids)):
            return dict(enumerate(first))
    return parts


def _has_codes_of(sheet: Sheet, number: int, blocks: Blocks, column: str) -> bool:
    known = comparable(blocks.hierarchy.split(blocks.geoids)[column].unique())
    return _mostly(pc.is_in(comparable(_sample(sheet, number)), known))


def _by_block(sheet: Sheet, blocks: Blocks, parts: dict[int, int], among: list[int]) -> Iterator[Key]:
    """Read the rows as blocks: by all of the hierarchy's columns, and by each column of GEOIDs."""
    hierarchy = blocks.hierarchy
    readings = [{"GEOID": number} for number in block_columns(sheet, blocks, among)]
    if len(parts) == len(hierarchy.columns):
        readings.insert(0, {hierarchy.columns[part]: number for part, number in parts.items()})
    refusals = []
    for reading in readings:
        geoids, faults = read_geoids(hierarchy, {name: _codes(sheet, number) for name, number in reading.items()})
        if faults.null_count == len(faults):
            yield Key(tuple(reading.values()), hierarchy.levels[-1], hierarchy.lowest, geoids, blocks.geoids)
            continue
        row = pc.index(faults.is_valid(), True).as_py()
        example = ", ".join(repr(sheet.columns[number][row].as_py()) for number in reading.values())
        refusals.append(f"{sheet.uri}: {faults[row].as_py()} The first such row has {example}.")
    if refusals and len(refusals) == len(readings):
        raise BadInput(refusals[0])


def _by_names(sheet: Sheet, blocks: Blocks, parts: dict[int, int], among: list[int]) -> Iterator[Key]:
    """Read the rows by columns that are named as the release's are: some of the hierarchy's, and perhaps one more."""
    hierarchy = blocks.hierarchy
    split = list(hierarchy.split(blocks.geoids).values())
    around = {number: split[part] for part, number in parts.items()}

    def key(unit: str, columns: dict[int, pa.Array], unique_in: pa.Array | None) -> Key:
        of_row = pc.binary_join_element_wise(*(comparable(_codes(sheet, number)) for number in columns), SEPARATOR)
        of_block = pc.binary_join_element_wise(*map(comparable, columns.values()), SEPARATOR)
        return Key(tuple(columns), unit, level=None, of_row=of_row, of_block=of_block, unique_in=unique_in)

    if parts:
        yield key(sheet.names[parts[max(parts)]], around, unique_in=hierarchy.join(split[: max(parts) + 1]))
    for number in among:
        name = column_key(sheet.names[number])
        if number in around:
            continue
        if is_census(hierarchy) and (is_called(name, "BLKGRP") or name == "BLOCK_GROUP"):
            digit = pc.utf8_slice_codeunits(split[-1], 0, 1)
            groups = hierarchy.geocodes(blocks.geoids, hierarchy.lowest - 1)
            yield key("block_group", around | {number: digit}, unique_in=groups)
        for column in blocks.columns:
            if name == column or (is_census(hierarchy) and is_called(name, column)):
                yield key(column, around | {number: _somewhere(blocks, column)}, _home(blocks, column))


def _by_codes(sheet: Sheet, blocks: Blocks, among: list[int]) -> Iterator[Key]:
    """Read the rows by a column with any name, whose codes are unmistakably those of some of the release's areas."""
    rows = len(sheet.columns[0])
    varied = [number for number in among if 2 * len(sheet.columns[number].dictionary) > rows]
    listed = {number: comparable(_codes(sheet, number)) for number in varied}
    if not listed:
        return
    for unit, level, of_block, unique_in in _known_codes(blocks):
        known = of_block.unique().drop_null()
        for number, of_row in listed.items():
            if not _are_codes_among(of_row.unique(), known):
                continue
            if level is not None and blocks.hierarchy.widths:
                geocodes = pc.utf8_lpad(of_row, blocks.hierarchy.cuts[level], "0")
                yield Key((number,), unit, level, geocodes, blocks.hierarchy.geocodes(blocks.geoids, level))
            else:
                is_short = not _mostly(pc.match_substring_regex(of_row, _TELLING_CODE))
                is_guess = is_short and unit in blocks.columns
                yield Key((number,), unit, level, of_row, of_block, unique_in, is_guess=is_guess)


def _are_codes_among(codes: pa.Array, known: pa.Array) -> bool:
    """Say whether a file's distinct codes are meant as some known ones. The shorter they are, the more must agree."""
    shared = codes.filter(pc.is_in(codes, known))
    if not len(shared):
        return False
    if _mostly(is_long(shared)):
        return True
    if _mostly(pc.match_substring_regex(shared, _TELLING_CODE)):
        return 2 * len(shared) > min(len(codes), len(known))
    return len(shared) == len(codes) == len(known)


def _known_codes(blocks: Blocks) -> Iterator[tuple[str, int | None, pa.Array, pa.Array | None]]:
    """Give each way to name areas by one code: its `unit`, `level`, `of_block` and `unique_in`, as a `Key` has them."""
    hierarchy = blocks.hierarchy
    for level in range(1, len(hierarchy.levels)):
        yield hierarchy.levels[level], level, comparable(hierarchy.geocodes(blocks.geoids, level)), None
    if not hierarchy.widths:
        split = list(hierarchy.split(blocks.geoids).values())
        for part, column in enumerate(hierarchy.columns):
            yield column, None, comparable(split[part]), hierarchy.join(split[: part + 1])
    for column in blocks.columns:
        codes, home = _somewhere(blocks, column), _home(blocks, column)
        if home is not None:
            padded = pc.utf8_lpad(codes, AREA_GEOIDS[stem(column)][1], "0")
            yield column, None, comparable(pc.binary_join_element_wise(home, padded, "")), None
        yield column, None, comparable(codes), home


def _somewhere(blocks: Blocks, column: str) -> pa.Array:
    """Read a column of the geography, with null for a block that is in none of its areas."""
    codes = blocks.column(column)
    return pc.if_else(pc.is_in(codes, pa.array(["", NOWHERE.get(column, "")])), None, codes)


def _home(blocks: Blocks, column: str) -> pa.Array | None:
    """Give each block's state or county, if a census column's codes are unique only within that."""
    hierarchy = blocks.hierarchy
    if not is_census(hierarchy) or stem(column) not in AREA_GEOIDS:
        return None
    digits = {"state": hierarchy.widths[0], "county": sum(hierarchy.widths[:2])}[AREA_GEOIDS[stem(column)][0]]
    return pc.utf8_slice_codeunits(blocks.geoids, 0, digits)
