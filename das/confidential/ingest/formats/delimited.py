"""Privacy-Protected Microdata Files and the Bureau's Microdata Detail Files: delimited text with a header."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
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

_FIELDS = {"persons": PERSON_FIELDS, "units": UNIT_FIELDS}
_NEEDED = {  # a file is of a kind if it has a column from each of its groups
    "persons": (("CENRACE",), ("CENHISP",), ("VOTING_AGE", "QAGE"), ("GQTYPE_PL", "GQTYPE")),
    "units": (("RTYPE",), ("HH_STATUS", "VACS")),
}


@dataclass(frozen=True)
class _Task:
    """A piece of a file, and the number of the part that it becomes."""

    number: int
    kind: str  # persons or units
    table: Table


@dataclass
class Seen:
    """What a task tells the driver, with at most a few rows for each block."""

    blocks: list[pa.Table] = field(default_factory=list)  # GEOID and the area columns
    residents: list[pa.Table] = field(default_factory=list)  # GEOID, GQTYPE_PL and count
    facilities: list[pa.Table] = field(default_factory=list)  # the GEOID and any COUNT of those with no type


def import_delimited(job: Import) -> list[str]:
    """Write the files' persons and units, and fill in the units, their types or the geography if they lack them."""
    tables = [_opened(file) for file in job.files]
    _check_kinds(tables, job.infer_units)
    has_units = any(kind == "units" for kind, _ in tables)
    output = job.output if has_units else replace(job.output, private=False)
    splits = [(kind, split) for kind, table in tables for split in table.splits()]
    tasks = [_Task(number, kind, split) for number, (kind, split) in enumerate(splits)]
    seen = Seen()
    for each in job.map("Reading the records", partial(_convert, output, infer_units=not has_units), tasks):
        seen.blocks += each.blocks
        seen.residents += each.residents
        seen.facilities += each.facilities
    if not seen.blocks or not job.output.has("persons"):
        raise BadInput("The files hold no persons or no units. Check source.path.")

    notes = []
    is_private = has_units
    if not has_units:
        _, first_table = tables[0]
        write_part(output, "units", len(tasks), inferred_units(seen.residents, as_counts=COUNT in first_table.columns))
        notes.append(
            "Filled in: an occupied unit for every 2.5 household residents, and a facility of each type present."
        )
    elif any(map(len, seen.facilities)):
        typed, is_private = typed_facilities(pa.concat_tables(seen.facilities), seen.residents)
        output = replace(output, private=output.private and is_private)
        write_part(output, "units", len(tasks), [typed])
        notes.append("Filled in: the types of group-quarters facilities, which the layout lacks, from their residents.")
    if not is_private:
        output.folder.put(NOT_PRIVATE, b"its units, which are published exactly, were inferred from its persons")
        notes.append("NOT PRIVATE: these units reveal the persons, so no release from this input has a guarantee.")
    if job.geography:
        write_part(output, "geography", 0, _geography(job.geography))
    else:
        write_part(output, "geography", 0, [distinct(pa.concat_tables(seen.blocks)).sort_by("GEOID")])
        notes.append("The geography lists only the blocks that have a unit. For all of them, give source.geography.")
    return notes


def _check_kinds(tables: list[tuple[str, Table]], infer_units: bool) -> None:
    """Refuse files that lack persons or units, or that hold either in two layouts."""
    kinds = {kind for kind, _ in tables}
    if "persons" not in kinds:
        raise BadInput("source.path holds no file of persons. Name one, or a folder or zip that has one.")
    if "units" not in kinds and not infer_units:
        raise BadInput(
            "There is no file of units. Name one as source.units. Or add source.infer_units=true to make them up from "
            "the persons, for research: no release from that input is private."
        )
    for kind in kinds:
        if len({frozenset(table.columns) for other, table in tables if other == kind}) > 1:
            raise BadInput(f"The files of {kind} differ in their columns. Import each layout by itself.")


def _opened(file: File) -> tuple[str, Table]:
    """Open a file, and tell from its columns whether it holds persons or units."""
    table = open_table(*file, [*PLACE, *PERSON_FIELDS, *UNIT_FIELDS])
    for kind, needed in _NEEDED.items():
        if all(set(either) & set(table.columns) for either in needed):
            return kind, table
    layouts = (f"{kind} need {', '.join(' or '.join(either) for either in needed)}" for kind, needed in _NEEDED.items())
    raise BadInput(
        f"{table.uri} holds neither persons nor units: {'; '.join(layouts)}. Check source.format, or move it."
    )


def _convert(output: Output, task: _Task, *, infer_units: bool) -> Seen:
    """Write one piece of a file as a part of the persons or the units."""
    kind, table = task.kind, task.table
    wanted = (*_FIELDS[kind], COUNT)
    names = [name for name in wanted if name in table.columns]
    gives_blocks = kind == "units" or infer_units
    areas = fields.area_columns_of(table) if gives_blocks else {}
    seen = Seen()

    def records() -> Iterator[pa.Table]:
        for batch in fields.located_batches(table, [*names, *areas]):
            codes = {
                name: fields.recoded(table.uri, name, batch[name], _rule(name), blank=_blank(kind, name))
                for name in names
            }
            columns = fields.with_major_fields(table.uri, batch | codes)
            if gives_blocks:
                seen.blocks.append(_blocks(batch, areas))
            if kind == "persons":
                seen.residents.append(_residents(columns, with_households=infer_units))
            elif "GQTYPE_PL" not in columns:
                # The facilities are written later, when their residents have shown their types.
                is_facility = pc.equal(columns["RTYPE"], "4")
                places = pa.table({name: columns[name] for name in ("GEOID", COUNT) if name in columns})
                seen.facilities.append(places.filter(is_facility))
                columns = {name: values.filter(pc.invert(is_facility)) for name, values in columns.items()}
                columns["GQTYPE_PL"] = pa.repeat("0", len(columns["GEOID"]))
            yield fields.as_records(columns, wanted)

    write_part(output, kind, task.number, records())
    return seen


def _rule(name: str) -> Callable[[int], int | None]:
    """Give the rule that takes a field's numbers: all of them, except that a COUNT has a limit."""
    if name == COUNT:
        return lambda count: count if count <= MAX_COUNT else None
    return int


def _blank(kind: str, name: str) -> str | None:
    """Give what a blank stands for in a field, or None if the field must be filled."""
    if name == "GQTYPE":
        return "000"
    if name == "VACS":
        return ""
    if name == COUNT or any(name in either for either in _NEEDED[kind]):
        return None
    return ""


def _blocks(batch: Columns, areas: dict[str, str]) -> pa.Table:
    """List the distinct blocks of a batch, with their areas under our names."""
    rows = distinct(pa.table({"GEOID": batch["GEOID"], **{ours: batch[theirs] for theirs, ours in areas.items()}}))
    return pa.table({name: tidy(rows[name]) for name in rows.column_names})


def _residents(columns: Columns, with_households: bool) -> pa.Table:
    """Count the persons of a batch by block and type of group quarters."""
    rows = pa.table({"GEOID": columns["GEOID"], "GQTYPE_PL": columns["GQTYPE_PL"], "count": row_counts(columns)})
    rows = rows.filter(pc.greater(rows["count"], 0))
    if not with_households:
        rows = rows.filter(pc.not_equal(rows["GQTYPE_PL"], "0"))
    counted = rows.group_by(["GEOID", "GQTYPE_PL"], use_threads=False).aggregate([("count", "sum")])
    return counted.rename_columns({"count_sum": "count"})


def _geography(file: File) -> Iterator[pa.Table]:
    table = open_table(*file, ["GEOID", *PLACE])
    areas = fields.area_columns_of(table) or {name: name for name in area_columns(HIERARCHY, table)}
    for batch in fields.located_batches(table, list(areas)):
        yield pa.table({"GEOID": batch["GEOID"], **{ours: tidy(batch[theirs]) for theirs, ours in areas.items()}})
