"""The IPUMS extract of the 1940 census: household and person records in one file, joined on SERIAL."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from das.confidential.ingest.formats.fields import keys, recoded
from das.confidential.ingest.formats.fixed_width import Layout, Piece, columns_of, owners, pieces_of, records
from das.confidential.ingest.formats.job import Import, Keyed, Output, distinct, write_part
from das.errors import BadInput
from das.files.text import file_of_codes

_PLACE = {"STATEFIP": (54, 55), "COUNTY": (56, 59), "ENUMDIST": (125, 128)}
_PERSON = {"SEX": (73, 73), "AGE": (74, 76), "RACE": (85, 85), "HISPAN": (89, 89), "CITIZEN": (118, 118)}
_BLANKS = {"SEX": "", "CITIZEN": ""}  # the fields that may be blank
LAYOUTS = {
    "household": Layout(
        starts_with="H", length=159, fields={"SERIAL": (8, 15), **_PLACE, "GQ": (94, 94), "GQTYPE": (95, 95)}
    ),
    "person": Layout(starts_with="P", length=273, fields={"SERIAL": (8, 15), **_PERSON}),
}


def import_ipums(job: Import) -> list[str]:
    """Write the persons, each in its household's district, the units, and the districts as the geography."""
    pieces = pieces_of([file_of_codes(*file) for file in job.files])
    districts = job.join("Placing the persons", _read, pieces, partial(_write, job.output))
    if not job.output.has("persons"):
        raise BadInput("source.path holds no person records. Name the extract's .dat or .dat.gz file.")
    listed = distinct(pa.concat_tables(districts)).sort_by([(name, "ascending") for name in _PLACE])
    write_part(job.output, "geography", 0, [listed])
    return ["The geography lists the enumeration districts that have a unit. Run it with product=ipums1940."]


def _read(piece: Piece) -> Iterator[Keyed]:
    """Read a piece's households and persons, keyed by SERIAL."""
    where = piece.text.uri
    for kind, record in records(piece, LAYOUTS):
        key = keys(where, "SERIAL", record.pop("SERIAL"))
        codes = {}
        for name, values in record.items():
            if name in _PLACE:
                codes[name] = values
            else:
                codes[name] = recoded(where, f"the 1940 {name}", values, int, blank=_BLANKS.get(name))
        yield kind, pa.table({"KEY": key, **codes})


def _write(output: Output, bucket: int, sides: dict[str, pa.Table]) -> pa.Table:
    """Write a bucket's persons and units, and return its districts."""
    if "person" in sides:
        homes = columns_of(
            owners(sides["person"], sides.get("household"), key="SERIAL", what="person", owner="household")
        )
        persons = {name: homes[name] for name in (*_PLACE, "GQTYPE")}
        persons |= {name: sides["person"][name] for name in _PERSON}
        write_part(output, "persons", bucket, [pa.table(persons | {"SERIAL": homes["KEY"]})])
    units = columns_of(sides["household"])
    vacant_or_occupied = pc.if_else(pc.equal(units["GQ"], "0"), "2", "1")
    status = pc.if_else(pc.equal(units["GQTYPE"], "0"), vacant_or_occupied, "0")
    places = {name: units[name] for name in _PLACE}
    write_part(output, "units", bucket, [pa.table(places | {"GQTYPE": units["GQTYPE"], "HH_STATUS": status})])
    return distinct(pa.table(places))
