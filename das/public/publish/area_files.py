"""A user's table of areas, as plans of a release's blocks. One that is for another census is refused."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.errors import BadInput, suggest
from das.files.sheets import MAX_CELLS, Sheet
from das.model.arrays import Bools, Ints, positions
from das.model.codes import tidy
from das.model.words import in_words
from das.progress import warn
from das.public.publish.area_keys import Key, block_columns
from das.public.publish.assignment import Districting, districts
from das.public.publish.blocks import Blocks


def named_columns(sheet: Sheet, names: tuple[str, ...]) -> list[int]:
    """Find the columns that the user named. The command line gives them as one text, with commas between."""
    if len(names) == 1 and sheet.find(names[0]) is None:
        names = tuple(name.strip() for name in names[0].strip("[]").split(","))
    numbers = [sheet.find(name) for name in dict.fromkeys(names)]
    missing = [name for name, number in zip(dict.fromkeys(names), numbers) if number is None]
    if not missing:
        return [number for number in numbers if number is not None]
    if sheet.has_header:
        raise BadInput(f"{sheet.uri} has no column {missing[0]}. {suggest(missing[0], filter(None, sheet.names))}")
    if len(sheet.names) > 2 or len(names) > 1:
        raise BadInput(
            f"{sheet.uri} has no header, and {len(sheet.names)} columns. Add a header, or name a column by its "
            "number, as in areas.column=2."
        )
    return []  # the one column that is not the key's, whatever the user calls it


def other_columns(sheet: Sheet, blocks: Blocks, key: Key | None) -> list[int]:
    """List the columns that may hold plans: those that have a name, hold anything, and do not say where a row is."""
    others = [number for number, name in enumerate(sheet.names) if name and not (key and number in key.columns)]
    geoids = block_columns(sheet, blocks, others) if key else []
    others = [number for number in others if number not in geoids and sheet.find(sheet.names[number]) == number]
    filled = [number for number in others if pc.any(pc.not_equal(sheet.columns[number].dictionary, "")).as_py()]
    if not filled:
        raise BadInput(f"{sheet.uri} has no column of areas. Give one that says where each row is, and one for a plan.")
    return filled


def plans_in(
    sheet: Sheet, columns: list[int], *, units: Ints, unit_of_block: Ints, codes: pa.Array
) -> list[Districting]:
    """Make a plan from each of these columns.

    `units` has the first row that covers the same ground as each row, and `codes` what each calls that ground.
    """
    if len(columns) * len(unit_of_block) > MAX_CELLS:
        raise BadInput(
            f"{len(columns):,} plans of {len(unit_of_block):,} blocks each are over the limit of {MAX_CELLS:,} "
            "in all. Give fewer plans at a time."
        )
    plans = []
    for number in columns:
        name, column = sheet.names[number], sheet.columns[number]
        spelling = column.indices.to_numpy()
        used = np.flatnonzero(np.bincount(spelling))  # columns may share one dictionary
        areas, area_of_spelling = districts(tidy(column.dictionary.take(used)))
        if not len(areas):
            raise BadInput(f"The column {name} is blank in every row. Name the column that holds the areas.")
        if len(areas) > len(pc.utf8_lower(areas).unique()):
            warn(f"Some codes of {name} differ only in their capitals, and are taken as different areas.")
        area_of_entry = np.empty(len(column.dictionary), np.int32)
        area_of_entry[used] = area_of_spelling
        of_row = area_of_entry[spelling]
        of_unit = np.full(len(units) + 1, -1, np.int32)  # the last is for the blocks that no row covers
        of_unit[units[of_row >= 0]] = of_row[of_row >= 0]
        if len(second := np.flatnonzero((of_row >= 0) & (of_unit[units] != of_row))):
            raise BadInput(f"In {sheet.uri}, {codes[second[0]]} is assigned to two areas of {name}. Keep one row.")
        plans.append(Districting(name, areas, of_unit[unit_of_block]))
    return plans


def check_same_census(sheet: Sheet, blocks: Blocks, key: Key) -> None:
    """Refuse a file whose codes are not the release's. Say so if it only has more of them."""
    unit, hierarchy = in_words(key.unit), blocks.hierarchy
    cause = f"It was probably drawn on another census's {unit}s, since each census numbers them afresh."
    if not key.found:
        raise BadInput(f"{sheet.uri} lists no {unit} of this release. {cause} Or it is for another place.")
    is_unknown = positions(key.of_row, key.of_block) < 0
    if not is_unknown.any():
        return
    is_left_out = (key.rows_of_blocks < 0) & key.of_block.is_valid().to_numpy(zero_copy_only=False) & blocks.has_units
    unknown = key.of_row.filter(is_unknown)
    damaged = unknown.filter(pc.invert(pc.ascii_is_decimal(unknown)))
    if hierarchy.widths and key.level is not None and len(damaged) and is_left_out.any():
        raise BadInput(f"In {sheet.uri}, {damaged[0].as_py().lstrip('0')!r} is no {unit}'s code. Correct that row.")
    is_near = _are_near(blocks, key.level, unknown, blocks.geoids.filter(is_left_out))
    if is_near.any():
        left_out = key.of_block.filter(is_left_out).unique()
        raise BadInput(
            f"{sheet.uri} does not fit this release. It lists {is_near.sum():,} {unit}s that the release lacks, such "
            f"as {unknown.filter(is_near)[0]}, and leaves out {len(left_out):,} that it has, such as {left_out[0]}. "
            f"{cause} Give the plan on this census's {unit}s. If it is on them, correct or remove the rows that the "
            "release lacks."
        )
    warn(f"{len(unknown):,} of the {len(key.of_row):,} rows of {sheet.uri} are not in this release, and count as zero.")


def _are_near(blocks: Blocks, level: int | None, unknown: pa.Array, left_out: pa.Array) -> Bools:
    """Flag the unknown codes that seem to stand in place of the blocks that are left out.

    A file for more ground has unknown codes, and one for less leaves blocks out. One for other blocks does both in one
    place. Counties are compared first, because they last from census to census, while tracts are split.
    """
    if level is None:
        return np.full(len(unknown), len(left_out) > 0)
    hierarchy = blocks.hierarchy

    def shares_area(others: pa.Array, at: int) -> Bools:
        return positions(hierarchy.geocodes(unknown, at), hierarchy.geocodes(others, at).unique()) >= 0

    tract = min(hierarchy.pack_level, level)
    in_county = shares_area(left_out, max(tract - 1, 0))
    # A city's plan does both in its county too, if the release lists no empty blocks. But it covers its own tracts.
    in_covered_tract = shares_area(blocks.geoids, tract) & ~shares_area(left_out, tract)
    if 2 * (in_county & in_covered_tract).sum() > in_county.sum():
        return np.zeros(len(unknown), bool)
    return in_county
