"""The P.L. 94-171 legacy summary files, in the 2020 layout: four files for each state."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.errors import BadInput
from das.files.folder import Folder
from das.files.parquet import NOT_PRIVATE_MARK
from das.files.report_csv import as_plain_text
from das.model.arrays import Histograms, Ints, as_arrow, merge_rows, run_starts
from das.model.schema import Axis
from das.model.us.census import GEO_AREAS, GEO_FIELDS, GEO_KEYS, HIERARCHY, NOWHERE, POSTAL_CODES, SEGMENTS, is_census
from das.public.publish.areas import AreaChoice, assign
from das.public.publish.blocks import Blocks
from das.public.publish.counts import area_counts
from das.public.publish.formats.records import write_bare
from das.public.publish.tabulate import choose_tables
from das.store.release import Release
from das.store.tables import REDISTRICTING, redistricting_tables

# Each summary level, and the codes that name one of its areas. A level is left out if the geography lacks them.
_LEVELS = {
    "040": ("STATE",),
    "050": ("STATE", "COUNTY"),
    "060": ("STATE", "COUNTY", "COUSUB"),
    "140": ("STATE", "COUNTY", "TRACT"),
    "150": ("STATE", "COUNTY", "TRACT", "BLKGRP"),
    "160": ("STATE", "PLACE"),
    "500": ("STATE", "CD116"),
    "610": ("STATE", "SLDU18"),
    "620": ("STATE", "SLDL18"),
    "700": ("STATE", "COUNTY", "VTD"),
    "750": ("STATE", "COUNTY", "TRACT", "BLOCK"),
}
_PLACE_LEVEL = "160"
_BLOCK_LEVEL = "750"
_OTHER_NAMES = {"CD116": "CD", "SLDU18": "SLDU", "SLDL18": "SLDL"}  # that a geography may have for these fields
# The place of each field in the geographic header, from 1.
_FIELDS = {
    **GEO_KEYS,
    **GEO_AREAS,
    "FILEID": 1,
    "STUSAB": 2,
    "GEOVAR": 4,
    "GEOCOMP": 5,
    "CHARITER": 6,
    "CIFSN": 7,
    "GEOID": 9,
    "GEOCODE": 10,
    "BLKGRP": 34,
    "POP100": 91,
    "HU100": 92,
}
_ROWS_AT_A_TIME = 20_000


@dataclass(frozen=True)
class _Areas:
    """A state's areas at one summary level."""

    level: str
    codes: pa.Table  # a row for each area
    blocks: Ints  # those that are in one of the areas
    area_of_block: Ints  # for each of those


@dataclass(frozen=True)
class _Batch:
    """Some consecutive records, which have a row in each of a state's files."""

    file_id: str
    state: str  # its postal code
    level: str
    codes: pa.Table
    numbers: Ints  # the logical record numbers, which tie the files together
    cells: dict[str, Ints]  # by table: by record, then cell


def export_summary_files(releases: list[Release], output: Folder) -> None:
    """Write each state's four files. Unless every release is private, the first field of every row says so."""
    if not all(is_census(release.product.hierarchy) for release in releases):
        raise BadInput("format=pl94 needs releases on the census's own blocks. Use `das tabulate` for this one.")
    names = list(redistricting_tables())
    wanted = choose_tables(releases, [f"{REDISTRICTING}.{name}" for name in names])
    first = wanted[0].release
    geography = _geography(first)
    blocks = assign(Blocks(first), AreaChoice(geolevel=first.product.hierarchy.levels[-1]))
    counted: dict[tuple[Axis, ...], Histograms] = {}
    for each in wanted:
        if each.question.axes not in counted:
            if not _geography(each.release)["GEOID"].equals(geography["GEOID"]):
                raise BadInput("These releases list different blocks. Give releases that were made from one input.")
            counted[each.question.axes] = area_counts(each.release, [blocks], each.question)[0]
    file_id = "PLST" if all(release.plan.private for release in releases) else NOT_PRIVATE_MARK
    starts = [*run_starts(geography["STATE"].to_numpy()), len(geography)]
    for start, stop in itertools.pairwise(starts):
        counts = {name: counted[each.question.axes][start:stop] for name, each in zip(names, wanted)}
        _write_state(output, file_id, geography[start:stop], counts)


def _geography(release: Release) -> pa.Table:
    """Read a release's geography in GEOID order, with the layout's names for its columns."""
    rows = pa.concat_tables(release.geography_tables()).sort_by("GEOID").combine_chunks()
    codes = dict(zip(("STATE", "COUNTY", "TRACT", "BLOCK"), HIERARCHY.split(as_arrow(rows["GEOID"])).values()))
    for name in GEO_AREAS:
        ours = name if name in rows.column_names else _OTHER_NAMES.get(name)
        if ours in rows.column_names:
            codes[name] = as_plain_text(as_arrow(rows[ours]))
    return pa.table({"GEOID": rows["GEOID"], **codes, "BLKGRP": pc.utf8_slice_codeunits(codes["BLOCK"], 0, 1)})


def _areas(blocks: pa.Table) -> Iterator[_Areas]:
    """Find the areas of each summary level whose codes the blocks have."""
    for level, names in _LEVELS.items():
        if not set(names) <= set(blocks.column_names):
            continue
        nowhere = ["", NOWHERE["PLACE"]] if level == _PLACE_LEVEL else [""]
        inside = np.flatnonzero(~pc.is_in(blocks[names[-1]], pa.array(nowhere)).to_numpy())
        geocodes = as_arrow(pc.binary_join_element_wise(*blocks.select(names).take(inside).columns, ""))
        _, first, area = np.unique(geocodes.to_numpy(zero_copy_only=False), return_index=True, return_inverse=True)
        # A block lies in one area of every kind, so its record has all their codes.
        columns = blocks.drop_columns("GEOID") if level == _BLOCK_LEVEL else blocks.select(names)
        codes = columns.take(inside[first]).append_column("GEOCODE", geocodes.take(first))
        yield _Areas(level, codes, blocks=inside, area_of_block=area)


def _write_state(output: Folder, file_id: str, blocks: pa.Table, counts: dict[str, Histograms]) -> None:
    """Write a state's geographic header and its segments. `counts` has the blocks' answers for each table."""
    fips = blocks["STATE"][0].as_py()
    state = POSTAL_CODES.get(fips, fips)
    with ExitStack() as stack:

        def open_file(kind: str) -> IO[bytes]:
            return stack.enter_context(output.writing(f"{state.lower()}{kind}2020.pl"))

        header = open_file("geo")
        segments = [open_file(kind) for kind in ("00001", "00002", "00003")]
        for batch in _batches(file_id, state, blocks, counts):
            write_bare(header, _header_rows(batch), "|")
            for number, (stream, tables) in enumerate(zip(segments, SEGMENTS), start=1):
                write_bare(stream, _segment_rows(batch, number, tables), "|")


def _batches(file_id: str, state: str, blocks: pa.Table, counts: dict[str, Histograms]) -> Iterator[_Batch]:
    """Add up a state's tables at every summary level, and number the records."""
    written = 0
    for areas in _areas(blocks):
        summed = {
            name: merge_rows(found[areas.blocks], areas.area_of_block, len(areas.codes))
            for name, found in counts.items()
        }
        for start in range(0, len(areas.codes), _ROWS_AT_A_TIME):
            rows = slice(start, start + _ROWS_AT_A_TIME)
            codes = areas.codes[rows]
            cells = {name: found[rows] @ redistricting_tables()[name].sums for name, found in summed.items()}
            numbers = written + 1 + np.arange(len(codes))
            yield _Batch(file_id=file_id, state=state, level=areas.level, codes=codes, numbers=numbers, cells=cells)
            written += len(codes)


def _header_rows(batch: _Batch) -> pa.Table:
    codes = batch.codes
    fixed = {
        "FILEID": batch.file_id,
        "STUSAB": batch.state,
        "SUMLEV": batch.level,
        "GEOVAR": "00",
        "GEOCOMP": "00",
        "CHARITER": "000",
        "CIFSN": "00",
    }
    fields = {name: pa.repeat(text, len(codes)) for name, text in fixed.items()}
    fields |= {name: codes[name] for name in codes.column_names}
    fields |= {"LOGRECNO": batch.numbers, "POP100": batch.cells["P1"][:, 0], "HU100": batch.cells["H1"][:, 0]}
    fields["GEOID"] = pc.binary_join_element_wise(f"{batch.level}0000US", codes["GEOCODE"], "")
    columns = [pa.repeat("", len(codes))] * GEO_FIELDS
    for name, values in fields.items():
        columns[_FIELDS[name] - 1] = values
    return _unnamed(columns)


def _segment_rows(batch: _Batch, segment: int, tables: Sequence[str]) -> pa.Table:
    columns = [pa.repeat(text, len(batch.numbers)) for text in (batch.file_id, batch.state, "000", f"0{segment}")]
    columns.append(batch.numbers)
    for name in tables:
        columns.extend(batch.cells[name].T)
    return _unnamed(columns)


def _unnamed(columns: list[pa.Array | Ints]) -> pa.Table:
    """Make a table for a file with no header."""
    return pa.table(columns, names=[str(number) for number in range(len(columns))])
