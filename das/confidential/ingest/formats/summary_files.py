"""The P.L. 94-171 legacy summary files, in the 2010 and 2020 layouts, read as each block's counts."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from scipy import sparse

from das.confidential.ingest.formats.fixed_width import cut, lines_of, uri_of
from das.confidential.ingest.formats.from_tables import BlockTables, persons_of, units_of
from das.confidential.ingest.formats.job import Import, Output, write_part
from das.errors import BadInput
from das.files.archives import File
from das.files.dialects import reading
from das.files.lines import unpacked
from das.model.arrays import Histograms, as_arrow, positions
from das.model.us.census import GEO_AREAS, GEO_FIELDS, GEO_KEYS, SEGMENTS
from das.model.us.tables import published_tables

_GEO_2010 = {"SUMLEV": (9, 11), "LOGRECNO": (19, 25), "STATE": (28, 29), "COUNTY": (30, 32)}
_GEO_2010 |= {"TRACT": (55, 60), "BLOCK": (62, 65), "COUSUB": (37, 41), "PLACE": (46, 50), "AIANHH": (77, 80)}
_GEO_2010 |= {"CD": (154, 155), "SLDU": (156, 158), "SLDL": (159, 161), "SDUNI": (194, 198)}
_NAME = re.compile(r"(?P<state>.*?)(?P<part>geo|0000[123])(?P<year>[^/]*)", re.IGNORECASE)
_NOTES = {
    "all": "Race, Hispanic origin, voting age, and occupied and vacant housing units are exact in every block.",
    "2020": "Filled in: which persons of a block live in group quarters, by a seeded draw that keeps table P5; and one "
    "facility for each block and type that has residents.",
    "2010": "Filled in: group quarters, which the 2010 files lack. Everyone lives in a household, except that the "
    "people of a block with no occupied unit share one 'other noninstitutional' facility.",
}


def import_summary_files(job: Import) -> list[str]:
    states: dict[str, dict[str, File]] = {}
    for file in job.files:
        name = _NAME.fullmatch(file[1].rpartition("/")[2].lower())
        if not name or states.setdefault(name["state"], {}).setdefault(name["part"][-1], file) != file:
            raise BadInput(
                f"{uri_of(file)} is not one of a state's summary files, or repeats one. Their names hold geo, 00001, "
                "00002 and 00003. Move it out, or check source.format."
            )
    layouts = job.map("Turning tables into records", partial(_convert, job.output), list(enumerate(states.values())))
    if len(set(layouts)) > 1:
        raise BadInput("source.path holds both the 2010 and the 2020 layout. Import each census by itself.")
    return [_NOTES["all"], _NOTES[layouts[0]]]


def _convert(output: Output, task: tuple[int, dict[str, File]]) -> str:
    number, files = task
    is_2020 = "o" in files and b"|" in _first_line(files["o"])
    if missing := [part for part in ("o123" if is_2020 else "o12") if part not in files]:
        name = "geo" if missing[0] == "o" else f"0000{missing[0]}"
        raise BadInput(
            f"{uri_of(next(iter(files.values())))} has no {name} file beside it. Give the whole folder or zip."
        )
    blocks = pa.concat_tables(_blocks(files["o"], is_2020)).sort_by("GEOID")
    if not len(blocks):
        raise BadInput(f"{uri_of(files['o'])} lists no blocks (summary level 750). Give the state's whole file.")
    tables: dict[str, Histograms] = {}
    for segment, names in enumerate(SEGMENTS[: 3 if is_2020 else 2], 1):
        tables |= _segment(files[str(segment)], names, as_arrow(blocks["LOGRECNO"]))
    found = BlockTables(uri_of(files["o"]), as_arrow(blocks["GEOID"]), tables)
    write_part(output, "persons", number, persons_of(found))
    write_part(output, "units", number, units_of(found))
    write_part(output, "geography", number, [blocks.drop_columns("LOGRECNO")])
    return "2020" if is_2020 else "2010"


def _first_line(file: File) -> bytes:
    with reading(uri_of(file)), unpacked(*file) as stream:
        return stream.read(1 << 13).partition(b"\n")[0]


def _fields(file: File, count: int, types: dict[int, pa.DataType]) -> Iterator[pa.RecordBatch]:
    """Some fields of a delimited file without a header, counted from 1."""
    line = _first_line(file)
    delimiter = "|" if b"|" in line else ","
    if line.count(delimiter.encode()) != count - 1:
        raise BadInput(f"{uri_of(file)} does not have the {count} fields of its layout. Fetch the Bureau's file again.")
    with reading(uri_of(file)), unpacked(*file) as stream:
        yield from arrow_csv.open_csv(
            stream,
            arrow_csv.ReadOptions(
                use_threads=False,
                block_size=1 << 23,
                column_names=[str(n + 1) for n in range(count)],
                encoding="latin-1",
            ),
            arrow_csv.ParseOptions(delimiter=delimiter, quote_char=False),
            arrow_csv.ConvertOptions(
                column_types={str(n): kind for n, kind in types.items()},
                include_columns=list(map(str, types)),
                null_values=[],
            ),
        )


def _blocks(file: File, is_2020: bool) -> Iterator[pa.Table]:
    if is_2020:
        names = GEO_KEYS | GEO_AREAS
        found = _fields(file, GEO_FIELDS, dict.fromkeys(names.values(), pa.string()))
        batches = (dict(zip(names, batch.columns)) for batch in found)
    else:
        batches = (cut(lines, _GEO_2010) for lines in lines_of((file, None)))
    for batch in batches:
        is_block = pc.equal(batch.pop("SUMLEV"), "750")
        rows = {name: pc.utf8_trim_whitespace(values.filter(is_block)) for name, values in batch.items()}
        geoids = pc.binary_join_element_wise(*(rows.pop(name) for name in ("STATE", "COUNTY", "TRACT", "BLOCK")), "")
        yield pa.table({"GEOID": geoids, **rows, "LOGRECNO": pc.utf8_ltrim(rows["LOGRECNO"], "0")})


def _segment(file: File, names: tuple[str, ...], records: pa.Array) -> dict[str, Histograms]:
    """Each table's cells, by block."""
    ends = np.cumsum([len(published_tables()[name].labels) for name in names])
    numbers, pieces = [], []
    for batch in _fields(file, 5 + ends[-1], dict.fromkeys(range(5, 6 + ends[-1]), pa.int64())):
        numbers.append(batch.column(0))
        pieces.append(sparse.csr_array(np.column_stack([column.to_numpy() for column in batch.columns[1:]])))
    at = positions(records, pa.concat_arrays(numbers))
    if (at < 0).any():
        raise BadInput(f"{uri_of(file)} lacks some blocks of its geography file. Fetch the state's files again.")
    cells = sparse.vstack(pieces, format="csr")[at]
    return {name: cells[:, start:end] for name, start, end in zip(names, [0, *ends], ends)}
