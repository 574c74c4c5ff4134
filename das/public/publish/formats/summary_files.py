"""The P.L. 94-171 legacy summary files, in the 2020 layout: four files for each state."""

from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.errors import BadInput
from das.files.folder import Folder
from das.files.parquet import NOT_PRIVATE_MARK, parquet_table
from das.files.report_csv import as_plain_text
from das.model.arrays import Histograms, Ints, as_arrow, merge_rows, run_starts
from das.model.schema import Query
from das.model.us.census import GEO_AREAS, GEO_FIELDS, GEO_KEYS, HIERARCHY, NOWHERE, POSTAL_CODES, SEGMENTS, is_census
from das.model.us.tables import published_tables
from das.public.publish.areas import AreaChoice, assign
from das.public.publish.counts import area_counts
from das.public.publish.formats.records import write_bare
from das.public.publish.tabulate import choose_tables
from das.store.release import Release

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
_OTHER_NAMES = {"CD116": "CD", "SLDU18": "SLDU", "SLDL18": "SLDL"}
_FIELDS = GEO_KEYS | GEO_AREAS | {"FILEID": 1, "STUSAB": 2, "GEOVAR": 4, "GEOCOMP": 5, "CHARITER": 6, "CIFSN": 7}
_FIELDS |= {"GEOID": 9, "GEOCODE": 10, "BLKGRP": 34, "POP100": 91, "HU100": 92}
_ROWS_AT_A_TIME = 20_000


def export_summary_files(releases: list[Release], output: Folder) -> None:
    """Write each state's four files. Unless every release is private, the first field of every row says so."""
    if not all(is_census(release.product.hierarchy) for release in releases):
        raise BadInput("format=pl94 needs releases on the census's own blocks. Use `das tabulate` for this one.")
    wanted = choose_tables(releases, list(published_tables()))
    geography = _geography(wanted[0].release)
    blocks = assign(wanted[0].release, AreaChoice(wanted[0].release.product.hierarchy.levels[-1]))
    counted: dict[Query, Histograms] = {}
    for each in wanted:
        if each.query not in counted:
            if not _geography(each.release)["GEOID"].equals(geography["GEOID"]):
                raise BadInput("These releases list different blocks. Give releases that were made from one input.")
            counted[each.query] = area_counts(each.release, [blocks], each.query)[0]
    file_id = "PLST" if all(release.plan.private for release in releases) else NOT_PRIVATE_MARK
    starts = [*run_starts(geography["STATE"].to_numpy()), len(geography)]
    for rows in map(slice, starts, starts[1:]):
        _write_state(output, file_id, geography[rows], {each.name: counted[each.query][rows] for each in wanted})


def _geography(release: Release) -> pa.Table:
    """In GEOID order, with the layout's names."""
    files = (name for name in release.files if name.startswith("public/geography/"))
    rows = pa.concat_tables(parquet_table(release.read(name)) for name in files).sort_by("GEOID").combine_chunks()
    codes = dict(zip(("STATE", "COUNTY", "TRACT", "BLOCK"), HIERARCHY.split(as_arrow(rows["GEOID"])).values()))
    for name in GEO_AREAS:
        for ours in {name, _OTHER_NAMES.get(name, name)}.intersection(rows.column_names):
            codes[name] = as_plain_text(as_arrow(rows[name if name in rows.column_names else ours]))
    return pa.table({"GEOID": rows["GEOID"], **codes, "BLKGRP": pc.utf8_slice_codeunits(codes["BLOCK"], 0, 1)})


def _areas(blocks: pa.Table) -> Iterator[tuple[str, pa.Table, Ints, Ints]]:
    """For each summary level: its areas' codes, the blocks that are in one of them, and each such block's area."""
    for level, names in _LEVELS.items():
        if set(names) <= set(blocks.column_names):
            nowhere = pa.array(["", NOWHERE["PLACE"]] if level == "160" else [""])
            inside = np.flatnonzero(~pc.is_in(blocks[names[-1]], nowhere).to_numpy())
            geocodes = as_arrow(pc.binary_join_element_wise(*blocks.select(names).take(inside).columns, ""))
            _, first, area = np.unique(geocodes.to_numpy(zero_copy_only=False), return_index=True, return_inverse=True)
            codes = (blocks.drop_columns("GEOID") if level == "750" else blocks.select(names)).take(inside[first])
            yield level, codes.append_column("GEOCODE", geocodes.take(first)), inside, area


def _write_state(output: Folder, file_id: str, blocks: pa.Table, counts: dict[str, Histograms]) -> None:
    state = POSTAL_CODES.get(blocks["STATE"][0].as_py(), blocks["STATE"][0].as_py())
    with ExitStack() as stack:
        parts = ("geo", "00001", "00002", "00003")
        geo, *segments = (stack.enter_context(output.writing(f"{state.lower()}{part}2020.pl")) for part in parts)
        written = 0
        for level, codes, inside, area in _areas(blocks):
            summed = {name: merge_rows(found[inside], area, len(codes)) for name, found in counts.items()}
            for start in range(0, len(codes), _ROWS_AT_A_TIME):
                rows = slice(start, start + _ROWS_AT_A_TIME)
                cells = {name: found[rows] @ published_tables()[name].sums for name, found in summed.items()}
                numbers = written + 1 + np.arange(len(codes[rows]))
                write_bare(geo, _geo_rows(file_id, state, level, codes[rows], numbers, cells), "|")
                for segment, (stream, names) in enumerate(zip(segments, SEGMENTS), 1):
                    heading = [pa.repeat(text, len(numbers)) for text in (file_id, state, "000", f"0{segment}")]
                    columns = [*heading, numbers, *(column for name in names for column in cells[name].T)]
                    write_bare(stream, pa.table(columns, list(map(str, range(len(columns))))), "|")
                written += len(numbers)


def _geo_rows(file_id: str, state: str, level: str, codes: pa.Table, numbers: Ints, cells: dict[str, Ints]) -> pa.Table:
    fixed = {"FILEID": file_id, "STUSAB": state, "SUMLEV": level, "GEOVAR": "00", "GEOCOMP": "00", "CHARITER": "000"}
    fields = {name: pa.repeat(text, len(codes)) for name, text in (fixed | {"CIFSN": "00"}).items()}
    fields |= {name: codes[name] for name in codes.column_names}
    fields |= {"LOGRECNO": numbers, "POP100": cells["P1"][:, 0], "HU100": cells["H1"][:, 0]}
    fields["GEOID"] = pc.binary_join_element_wise(f"{level}0000US", codes["GEOCODE"], "")
    placed = {_FIELDS[name]: values for name, values in fields.items()}
    return pa.table({str(n): placed.get(n, pa.repeat("", len(codes))) for n in range(1, GEO_FIELDS + 1)})
