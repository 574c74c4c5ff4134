"""The Census Edited File. Units join the geography file (GRF-C) on OIDTB, and persons join units on MAFID."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from das.confidential.ingest.formats import fields
from das.confidential.ingest.formats.cef_control import Counts, check_counts, counts_of, is_control, read_controls
from das.confidential.ingest.formats.fields import PERSON_FIELDS, PLACE, UNIT_FIELDS, Columns, keys, recoded
from das.confidential.ingest.formats.fixed_width import Layout, Piece, columns_of, owners, pieces_of, records
from das.confidential.ingest.formats.job import Import, Keyed, Output, write_part
from das.errors import BadInput
from das.files.archives import File
from das.files.tables import Table, open_table
from das.files.text import file_of_codes
from das.model.codes import tidy
from das.model.us.census import COMBINATIONS, GQ_TYPES, HIERARCHY, HOUSEHOLDER_AGES, MERGED_GQ_TYPES

_PERSON = {"RTYPE": (1, 1), "MAFID": (2, 10), "QSEX": (23, 23), "QAGE": (24, 26), "CENHISP": (48, 48)}
_PERSON |= {"CENRACE": (82, 83), "RELSHIP": (86, 87), "QGQTYP": (88, 90)}
_UNIT = {"RTYPE": (1, 1), "MAFID": (2, 10), "FINAL_POP": (18, 22), "HHLDRAGE": (23, 25), "HHSPAN": (26, 26)}
_UNIT |= {"HHRACE": (28, 29), "TEN": (30, 30), "VACS": (33, 33), "QGQTYP": (34, 36), "OIDTB": (38, 59)}
_UNIT |= {"HHT": (60, 60), "HHSEX": (76, 76)}
LAYOUTS = {
    "person": Layout(starts_with="35", length=91, fields=_PERSON),
    "unit": Layout(starts_with="24", length=76, fields=_UNIT),
}
_TYPES = {kind: kind for kind in (*GQ_TYPES, *MERGED_GQ_TYPES) if kind != 997}
_AGES = (0, *range(HOUSEHOLDER_AGES[0], fields.OLDEST + 1))
_AGE_BANDS = {age: bisect_right(HOUSEHOLDER_AGES, age) for age in _AGES}
_RACES = {race: min(race, 7) for race in range(len(COMBINATIONS) + 1)}
# A household's fields, from the unit record's. In each, 0 says that it does not apply.
_HOUSEHOLD: dict[str, tuple[str, Callable[[int], int | None]]] = {
    "TEN": ("TEN", int),
    "HHSIZE": ("FINAL_POP", lambda size: min(size, 7)),
    "HHT": ("HHT", int),
    "THHLDRAGE": ("HHLDRAGE", _AGE_BANDS.get),
    "THHSPAN": ("HHSPAN", int),
    "THHRACE": ("HHRACE", _RACES.get),
    "HHSEX": ("HHSEX", int),
}


def import_cef(job: Import) -> list[str]:
    """Write the units and the persons, each with its block, and check their numbers against any control records."""
    geographies = [job.geography] if job.geography else list(filter(_is_geography, job.files))
    others = [file_of_codes(*file) for file in job.files if file not in geographies]
    control_files = list(filter(is_control, others))
    controls = read_controls(control_files)
    pieces: list[Piece | Table] = [*pieces_of([text for text in others if text not in control_files])]
    if not geographies:
        raise BadInput("There is no GRF-C, with its column OIDTABBLK, beside the CEF. Name it as source.geography.")
    blocks = [split for file in geographies for split in open_table(*file, ["OIDTABBLK", *PLACE]).splits()]
    counts = job.join("Placing the units", _units_and_blocks, pieces + blocks, partial(_write_units, job.output))
    if not job.output.has("units"):
        raise BadInput("source.path holds no unit records. Add their file, or name it as source.units.")
    units = open_table(job.output.folder, "units.parquet", expected=[]).splits()
    counts += job.join("Placing the persons", _persons_and_units, pieces + units, partial(_write_persons, job.output))
    if not job.output.has("persons"):
        raise BadInput("source.path holds no person records. Add their file.")
    return check_counts(controls, sum(counts, Counter()))


def _is_geography(file: File) -> bool:
    folder, name = file
    if name.lower().endswith(".parquet"):
        return "OIDTABBLK" in open_table(folder, name, expected=[]).columns
    return "OIDTABBLK" in file_of_codes(folder, name).head().upper()


def _units_and_blocks(item: Piece | Table) -> Iterator[Keyed]:
    """Read a piece of the CEF for its units, or one of the GRF-C for its blocks, keyed by the block's OIDTB."""
    if isinstance(item, Table):
        areas = fields.area_columns_of(item)
        for batch in fields.located_batches(item, ["OIDTABBLK", *areas]):
            key = keys(item.uri, "OIDTABBLK", batch["OIDTABBLK"])
            named = {ours: tidy(batch[theirs]) for theirs, ours in areas.items()}
            yield "block", pa.table({"KEY": key, "GEOID": batch["GEOID"], **named})
        return
    for kind, record in records(item, LAYOUTS):
        if kind == "unit":
            yield kind, pa.table(_unit(item.text.uri, record))


def _unit(where: str, record: Columns) -> Columns:
    unit = {"KEY": keys(where, "OIDTB", record["OIDTB"]), "MAFID": keys(where, "MAFID", record["MAFID"])}
    unit |= {"RTYPE": record["RTYPE"], "VACS": recoded(where, "VACS", record["VACS"], int, blank="0")}
    unit = fields.with_major_fields(where, unit | {"GQTYPE": _type(where, record)})
    # The redistricting file goes by VACS, and the detailed one by FINAL_POP. A unit in which they disagree keeps both,
    # so that the detailed product refuses it.
    has_people = pc.equal(recoded(where, "FINAL_POP", record["FINAL_POP"], lambda size: min(size, 1), blank="0"), "1")
    is_inhabited_home = pc.and_(pc.equal(unit["RTYPE"], "2"), has_people)
    is_household = pc.or_(is_inhabited_home, pc.equal(unit["HH_STATUS"], "1"))
    for name, (source, rule) in _HOUSEHOLD.items():
        values = recoded(where, source, pc.if_else(is_household, record[source], "0"), rule, blank="")
        unit[name] = recoded(where, name, values, int, blank="")
    return unit


def _type(where: str, record: Columns) -> pa.Array:
    return recoded(where, "QGQTYP", record["QGQTYP"], _TYPES.get, blank="000")


def _write_units(output: Output, bucket: int, sides: dict[str, pa.Table]) -> Counts:
    """Write a bucket's blocks, and its units with their GEOIDs, and count the units."""
    if "block" in sides:
        write_part(output, "geography", bucket, [sides["block"].drop_columns("KEY")])
    if "unit" in sides:
        blocks = owners(sides["unit"], sides.get("block"), key="OIDTB", what="unit", owner="block of the GRF-C")
        units = columns_of(sides["unit"]) | {"GEOID": columns_of(blocks)["GEOID"]}
        write_part(output, "units", bucket, [fields.as_records(units, (*UNIT_FIELDS, "MAFID"))])
        return counts_of(units["GEOID"], units["RTYPE"])
    return Counter()


def _persons_and_units(item: Piece | Table) -> Iterator[Keyed]:
    """Read a piece of the CEF for its persons, or one of the units just written, keyed by MAFID."""
    if isinstance(item, Table):
        for batch in item.batches([*PLACE, "MAFID", "HHSIZE"]):
            geoids = HIERARCHY.join([batch[name] for name in PLACE])
            yield "unit", pa.table({"KEY": batch["MAFID"], "GEOID": geoids, "HHSIZE": batch["HHSIZE"]})
        return
    where = item.text.uri
    for kind, record in records(item, LAYOUTS):
        if kind == "person":
            person = {name: recoded(where, name, record[name], int) for name in ("RTYPE", "QAGE", "CENHISP", "CENRACE")}
            person |= {name: recoded(where, name, record[name], int, blank="") for name in ("QSEX", "RELSHIP")}
            person |= {"KEY": keys(where, "MAFID", record["MAFID"]), "GQTYPE": _type(where, record)}
            yield kind, pa.table(fields.with_major_fields(where, person))


def _write_persons(output: Output, bucket: int, sides: dict[str, pa.Table]) -> Counts:
    """Write a bucket's persons with their GEOIDs, and count them."""
    if "person" in sides:
        persons = columns_of(sides["person"])
        units = columns_of(owners(sides["person"], sides.get("unit"), key="MAFID", what="person", owner="unit"))
        alone_at_home = pc.if_else(pc.equal(units["HHSIZE"], "1"), "1", "2")
        alone = pc.if_else(pc.equal(persons["GQTYPE"], "000"), alone_at_home, "0")
        persons |= {"GEOID": units["GEOID"], "LIVE_ALONE": alone, "MAFID": persons["KEY"]}
        write_part(output, "persons", bucket, [fields.as_records(persons, (*PERSON_FIELDS, "MAFID"))])
        return counts_of(persons["GEOID"], persons["RTYPE"])
    return Counter()
