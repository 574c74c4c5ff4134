"""Privacy-Protected Microdata Files and the Bureau's Microdata Detail Files: delimited text with a header."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from das.confidential.ingest.formats import fields
from das.confidential.ingest.formats.fields import PERSON_FIELDS, PLACE, UNIT_FIELDS, Columns
from das.confidential.ingest.formats.filling import inferred_units, row_counts, typed_facilities
from das.confidential.ingest.formats.job import Import, Output, distinct, write_part
from das.confidential.ingest.source import NOT_PRIVATE
from das.errors import BadInput
from das.files.archives import File
from das.files.tables import COUNT, MAX_COUNT, Table, open_table
from das.model.codes import tidy
from das.model.us.census import HIERARCHY
from das.store.geography import area_columns

_NEEDED = {
    "persons": (("CENRACE",), ("CENHISP",), ("VOTING_AGE", "QAGE"), ("GQTYPE_PL", "GQTYPE")),
    "units": (("RTYPE",), ("HH_STATUS", "VACS")),
}


@dataclass(frozen=True)
class Seen:
    """What a task tells the driver, with at most a few rows for each block."""

    blocks: list[pa.Table]  # GEOID and the area columns
    residents: list[pa.Table]  # GEOID, GQTYPE_PL and count
    facilities: list[pa.Table]  # the GEOID and any COUNT of those whose type is not given


def import_delimited(job: Import) -> list[str]:
    tables = [_opened(file) for file in job.files]
    kinds = {kind for kind, _ in tables}
    if "persons" not in kinds:
        raise BadInput("source.path holds no file of persons. Name one, or a folder or zip that has one.")
    if "units" not in kinds and not job.infer_units:
        raise BadInput(
            "There is no file of units. Name one as source.units. Or add source.infer_units=true to make them up from "
            "the persons, for research: no release from that input is private."
        )
    for kind in kinds:
        if len({frozenset(table.columns) for other, table in tables if other == kind}) > 1:
            raise BadInput(f"The files of {kind} differ in their columns. Import each layout by itself.")
    splits = [(kind, split) for kind, table in tables for split in table.splits()]
    output = job.output if "units" in kinds else replace(job.output, private=False)
    seen = job.map("Reading the records", partial(_convert, output, "units" not in kinds), list(enumerate(splits)))
    blocks, residents, facilities = ([t for each in seen for t in getattr(each, f)] for f in Seen.__annotations__)
    if not blocks or not job.output.has("persons"):
        raise BadInput("The files hold no persons or no units. Check source.path.")
    notes, is_private = [], "units" in kinds
    if "units" not in kinds:
        write_part(output, "units", len(splits), inferred_units(residents, as_counts=COUNT in tables[0][1].columns))
        notes.append(
            "Filled in: an occupied unit for every 2.5 household residents, and a facility of each type present."
        )
    elif any(map(len, facilities)):
        typed, is_private = typed_facilities(pa.concat_tables(facilities), residents)
        output = replace(output, private=output.private and is_private)
        write_part(output, "units", len(splits), [typed])
        notes.append("Filled in: the types of group-quarters facilities, which the layout lacks, from their residents.")
    if not is_private:
        output.folder.put(NOT_PRIVATE, b"its units, which are published exactly, were inferred from its persons")
        notes.append("NOT PRIVATE: these units reveal the persons, so no release from this input has a guarantee.")
    if job.geography:
        write_part(output, "geography", 0, _geography(job.geography))
    else:
        write_part(output, "geography", 0, [distinct(pa.concat_tables(blocks)).sort_by("GEOID")])
        notes.append("The geography lists only the blocks that have a unit. For all of them, give source.geography.")
    return notes


def _opened(file: File) -> tuple[str, Table]:
    table = open_table(*file, [*PLACE, *PERSON_FIELDS, *UNIT_FIELDS])
    for kind, needed in _NEEDED.items():
        if all(set(either) & set(table.columns) for either in needed):
            return kind, table
    layouts = (f"{kind} need {', '.join(' or '.join(either) for either in needed)}" for kind, needed in _NEEDED.items())
    raise BadInput(
        f"{table.uri} holds neither persons nor units: {'; '.join(layouts)}. Check source.format, or move it."
    )


def _convert(output: Output, infer_units: bool, task: tuple[int, tuple[str, Table]]) -> Seen:
    number, (kind, table) = task
    wanted = (*(PERSON_FIELDS if kind == "persons" else UNIT_FIELDS), COUNT)
    names = [name for name in wanted if name in table.columns]
    gives_blocks = kind == "units" or infer_units
    areas, seen = fields.area_columns_of(table) if gives_blocks else {}, Seen([], [], [])
    needed = {name for either in _NEEDED[kind] for name in either} - {"GQTYPE", "VACS"} | {COUNT}

    def records() -> Iterator[pa.Table]:
        for batch in fields.located_batches(table, [*names, *areas]):
            codes = {
                n: fields.recoded(table.uri, n, batch[n], _rule(n), None if n in needed else "000" * (n == "GQTYPE"))
                for n in names
            }
            columns = fields.with_major_fields(table.uri, batch | codes)
            if gives_blocks:
                rows = {"GEOID": batch["GEOID"], **{ours: batch[theirs] for theirs, ours in areas.items()}}
                found = distinct(pa.table(rows))
                seen.blocks.append(pa.table({name: tidy(found[name]) for name in rows}))
            if kind == "persons":
                seen.residents.append(_residents(columns, infer_units))
            elif "GQTYPE_PL" not in columns:
                is_facility = pc.equal(columns["RTYPE"], "4")
                seen.facilities.append(
                    pa.table({n: columns[n] for n in ("GEOID", COUNT) if n in columns}).filter(is_facility)
                )
                columns = {name: values.filter(pc.invert(is_facility)) for name, values in columns.items()}
                columns["GQTYPE_PL"] = pa.repeat("0", len(columns["GEOID"]))
            yield fields.as_records(columns, wanted)

    write_part(output, kind, number, records())
    return seen


def _rule(name: str) -> Callable[[int], int | None]:
    return (lambda count: count if count <= MAX_COUNT else None) if name == COUNT else int


def _residents(columns: Columns, with_households: bool) -> pa.Table:
    rows = pa.table({"GEOID": columns["GEOID"], "GQTYPE_PL": columns["GQTYPE_PL"], "count": row_counts(columns)})
    rows = rows.filter(pc.greater(rows["count"], 0))
    rows = rows if with_households else rows.filter(pc.not_equal(rows["GQTYPE_PL"], "0"))
    counted = rows.group_by(["GEOID", "GQTYPE_PL"], use_threads=False).aggregate([("count", "sum")])
    return counted.rename_columns({"count_sum": "count"})


def _geography(file: File) -> Iterator[pa.Table]:
    table = open_table(*file, ["GEOID", *PLACE])
    areas = fields.area_columns_of(table) or {name: name for name in area_columns(HIERARCHY, table)}
    for batch in fields.located_batches(table, list(areas)):
        yield pa.table({"GEOID": batch["GEOID"], **{ours: tidy(batch[theirs]) for theirs, ours in areas.items()}})
