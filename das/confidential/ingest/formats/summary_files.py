"""The P.L. 94-171 legacy summary files, in the 2010 and 2020 layouts, read as each block's counts."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from das.confidential.ingest.formats.fields import Columns
from das.confidential.ingest.formats.from_tables import BlockTables, persons_of, units_of
from das.confidential.ingest.formats.job import Import, Output, write_part
from das.errors import BadInput
from das.files.archives import File, uri_of
from das.files.rows import cut, field_batches, line_batches
from das.files.text import TextFile, file_of_codes
from das.model.arrays import Histograms, as_arrow, positions
from das.model.us.census import GEO_AREAS, GEO_FIELDS, GEO_KEYS, SEGMENTS
from das.store.tables import redistricting_tables

_GEO_2010 = {"SUMLEV": (9, 11), "LOGRECNO": (19, 25), "STATE": (28, 29), "COUNTY": (30, 32)}
_GEO_2010 |= {"TRACT": (55, 60), "BLOCK": (62, 65), "COUSUB": (37, 41), "PLACE": (46, 50), "AIANHH": (77, 80)}
_GEO_2010 |= {"CD": (154, 155), "SLDU": (156, 158), "SLDL": (159, 161), "SDUNI": (194, 198)}
_NAME = re.compile(r"(?P<state>.*?)(?P<kind>geo|0000[123])(?P<year>[^/]*)", re.IGNORECASE)
_SEGMENT_FILES = {"2010": ("00001", "00002"), "2020": ("00001", "00002", "00003")}
_FILE_ID_2000 = "uPL"  # with which every line begins; later files have PLST
_RECORD_NUMBER_FIELD = 5  # of a segment; the cells follow it
_NOTES = {
    "all": "Race, Hispanic origin, voting age, and occupied and vacant housing units are exact in every block.",
    "2020": "Filled in: which persons of a block live in group quarters, by a seeded draw that keeps table P5; and one "
    "facility for each block and type that has residents.",
    "2010": "Filled in: group quarters, which the 2010 files lack. Everyone lives in a household, except that the "
    "people of a block with no occupied unit share one 'other noninstitutional' facility.",
}


def import_summary_files(job: Import) -> list[str]:
    """Write records that reproduce every block's tables, with a task for each state."""
    states = list(enumerate(_by_state(job.files)))
    years = job.map("Turning tables into records", partial(_convert, job.output), states)
    if len(set(years)) > 1:
        raise BadInput("source.path holds both the 2010 and the 2020 layout. Import each census by itself.")
    return [_NOTES["all"], _NOTES[years[0]]]


def _by_state(files: list[File]) -> list[dict[str, File]]:
    """Sort the files by state, and within a state by what they are: geo, or the number of a segment."""
    states: dict[str, dict[str, File]] = {}
    for file in files:
        _, path = file
        name = _NAME.fullmatch(path.rpartition("/")[2].lower())
        if not name or name["kind"] in states.get(name["state"], {}):
            raise BadInput(
                f"{uri_of(file)} is not one of a state's summary files, or repeats one. Their names hold geo, 00001, "
                "00002 and 00003. Move it out, or check source.format."
            )
        states.setdefault(name["state"], {})[name["kind"]] = file
    return list(states.values())


def _convert(output: Output, task: tuple[int, dict[str, File]]) -> str:
    """Write one state's persons, units and geography, and return the year of its layout."""
    number, files = task
    texts = {kind: file_of_codes(*file) for kind, file in files.items()}
    for text in texts.values():
        if text.first_line().startswith(_FILE_ID_2000):
            raise BadInput(
                f"{text.uri} is in the layout of the 2000 census, which cannot be read. Give the files of 2010 or 2020."
            )
    is_2020 = "geo" in texts and "|" in texts["geo"].first_line()
    year = "2020" if is_2020 else "2010"
    for kind in ("geo", *_SEGMENT_FILES[year]):
        if kind not in texts:
            present = next(iter(texts.values()))
            raise BadInput(f"{present.uri} has no {kind} file beside it. Give the whole folder or zip.")
    geography = texts["geo"]
    batches = [_blocks(batch) for batch in _geography_fields(geography, year)]
    if not any(map(len, batches)):
        raise BadInput(f"{geography.uri} lists no blocks (summary level 750). Give the state's whole file.")
    blocks = pa.concat_tables(batches).sort_by("GEOID")
    tables: dict[str, Histograms] = {}
    for kind, names in zip(_SEGMENT_FILES[year], SEGMENTS):
        tables |= _segment(texts[kind], names, as_arrow(blocks["LOGRECNO"]))
    found = BlockTables(geography.uri, as_arrow(blocks["GEOID"]), tables)
    write_part(output, "persons", number, persons_of(found))
    write_part(output, "units", number, units_of(found))
    write_part(output, "geography", number, [blocks.drop_columns("LOGRECNO")])
    return year


def _fields(text: TextFile, width: int, types: dict[int, pa.DataType]) -> Iterator[pa.RecordBatch]:
    """Read some of the `width` fields of a file, which bars separate in 2020 and commas in 2010."""
    line = text.first_line()
    delimiter = "|" if "|" in line else ","
    if line.count(delimiter) != width - 1:
        raise BadInput(f"{text.uri} does not have the {width} fields of its layout. Fetch the Bureau's file again.")
    return field_batches(text, delimiter, width, types)


def _geography_fields(text: TextFile, year: str) -> Iterator[Columns]:
    """Read the codes of every row of the geography file, which is delimited in 2020 and fixed-width in 2010."""
    if year == "2020":
        numbers = GEO_KEYS | GEO_AREAS
        for batch in _fields(text, GEO_FIELDS, dict.fromkeys(numbers.values(), pa.string())):
            yield dict(zip(numbers, batch.columns))
    else:
        for lines in line_batches(text):
            yield cut(text, lines, _GEO_2010)


def _blocks(batch: Columns) -> pa.Table:
    """Keep the rows of the geography file that are blocks, each with its GEOID."""
    is_block = pc.equal(batch.pop("SUMLEV"), "750")
    rows = {name: pc.utf8_trim_whitespace(values.filter(is_block)) for name, values in batch.items()}
    codes = [rows.pop(name) for name in ("STATE", "COUNTY", "TRACT", "BLOCK")]
    geoids = pc.binary_join_element_wise(*codes, "")
    return pa.table({"GEOID": geoids, **rows, "LOGRECNO": pc.utf8_ltrim(rows["LOGRECNO"], "0")})


def _segment(text: TextFile, names: tuple[str, ...], records: pa.Array) -> dict[str, Histograms]:
    """Read the cells of a segment's tables, for the blocks that have these record numbers."""
    ends = np.cumsum([len(redistricting_tables()[name].cells) for name in names])
    width = _RECORD_NUMBER_FIELD + int(ends[-1])
    numbers, pieces = [], []
    for batch in _fields(text, width, dict.fromkeys(range(_RECORD_NUMBER_FIELD, width + 1), pa.int64())):
        numbers.append(batch.column(0))
        pieces.append(sparse.csr_array(np.column_stack([column.to_numpy() for column in batch.columns[1:]])))
    at = positions(records, pa.concat_arrays(numbers))
    if (at < 0).any():
        raise BadInput(f"{text.uri} lacks some blocks of its geography file. Fetch the state's files again.")
    cells = sparse.vstack(pieces, format="csr")[at]
    return {name: cells[:, start:end] for name, start, end in zip(names, [0, *ends], ends)}
