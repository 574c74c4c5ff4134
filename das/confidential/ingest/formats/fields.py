"""The Bureau's fields: reading their codes, and deriving the redistricting fields from the detailed ones."""

from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from das.files.tables import Table
from das.files.unreadable import UnreadableRow
from das.model.arrays import as_arrow
from das.model.codes import read_geoids, tidy
from das.model.schema import canonical
from das.model.us.census import FIELD_WIDTHS, GQ_TYPES, HIERARCHY, MERGED_GQ_TYPES
from das.store.geography import place_columns

Columns = dict[str, pa.Array]
PLACE = list(HIERARCHY.columns)
PERSON_FIELDS = (
    "RTYPE",
    "GQTYPE_PL",
    "VOTING_AGE",
    "CENHISP",
    "CENRACE",
    "GQTYPE",
    "RELSHIP",
    "QSEX",
    "QAGE",
    "LIVE_ALONE",
)
UNIT_FIELDS = (
    "RTYPE",
    "GQTYPE_PL",
    "HH_STATUS",
    "GQTYPE",
    "TEN",
    "VACS",
    "HHSIZE",
    "HHT",
    "THHLDRAGE",
    "THHSPAN",
    "THHRACE",
    "HHSEX",
)
# The names of area columns in the 2020 microdata and the GRF-C, and in the summary files, which are ours.
AREA_NAMES = {"COUSUBFP": "COUSUB", "PLACEFP": "PLACE", "AIANNHCE": "AIANHH", "CD116FP": "CD116", "SLDUST": "SLDU"}
AREA_NAMES |= {"SLDLST": "SLDL", "VTDST": "VTD", "SDELMLEA": "SDELM", "SDSECLEA": "SDSEC", "SDUNILEA": "SDUNI"}
AREA_NAMES |= {"UR": "UR", "ZCTA5CE": "ZCTA5"}
OLDEST = 115
_REASONS_VACANT = 7
_MAJOR_TYPES = {0: 0} | {kind: min(kind // 100, 7) for kind in (*GQ_TYPES, *MERGED_GQ_TYPES)}


def recoded(
    where: str, name: str, values: pa.Array, rule: Callable[[int], int | None], blank: str | None = None
) -> pa.Array:
    """Turn each whole number into a code of the field `name` by `rule`, which gives None to refuse it.

    A blank is refused too, unless `blank` stands for it. `where` names the file in a refusal.
    """
    coded = as_arrow(values).dictionary_encode()
    results = []
    for text in map(canonical, tidy(coded.dictionary).to_pylist()):
        number = rule(int(text)) if text.isascii() and text.isdigit() else None
        if number is not None:
            results.append(str(number).zfill(FIELD_WIDTHS.get(name, 1)))
        elif not text and blank is not None:
            results.append(blank)
        else:
            raise UnreadableRow(f"{where}: {name} is blank or holds an unknown code. Correct those rows.", repr(text))
    return as_arrow(results).take(coded.indices)


def keys(where: str, name: str, values: pa.Array) -> pa.Array:
    """Read serial numbers, without their padding."""
    values = pc.utf8_trim_whitespace(as_arrow(values))
    refuse_unless(pc.ascii_is_decimal(values), values, f"{where}: {name} is blank or not a number. Correct those rows.")
    return pc.utf8_lpad(pc.utf8_ltrim(values, "0"), width=1, padding="0")


def refuse_unless(good: pa.Array, examples: pa.Array, message: str) -> None:
    """Refuse unless every row is good. The `examples` of the first that are not go in the confidential detail."""
    wrong = examples.filter(pc.invert(good))
    if len(wrong):
        raise UnreadableRow(message, "; ".join(map(repr, wrong[:20].to_pylist())))


def with_major_fields(where: str, columns: Columns) -> Columns:
    """Add each redistricting field that is absent and follows from the detailed fields."""
    found = dict(columns)
    if "GQTYPE" in found and "GQTYPE_PL" not in found:
        found["GQTYPE_PL"] = recoded(where, "GQTYPE_PL (from GQTYPE)", found["GQTYPE"], _MAJOR_TYPES.get, blank="0")
    if "QAGE" in found and "VOTING_AGE" not in found:
        found["VOTING_AGE"] = recoded(where, "QAGE", found["QAGE"], _voting_age)
    if "VACS" in found and "HH_STATUS" not in found:
        status = recoded(where, "VACS", found["VACS"], _status, blank="1")
        is_facility = pc.equal(found["RTYPE"], "4")
        in_use = pc.invert(pc.and_(is_facility, pc.equal(status, "2")))
        refuse_unless(in_use, found["VACS"], f"{where}: a group-quarters facility is vacant. Remove or correct it.")
        found["HH_STATUS"] = pc.if_else(is_facility, "0", status)
    return found


def _voting_age(age: int) -> int | None:
    if age > OLDEST:
        return None
    return 2 if age >= 18 else 1


def _status(reason_vacant: int) -> int | None:
    """Give HH_STATUS, which is 1 for an occupied unit and 2 for a vacant one."""
    if reason_vacant > _REASONS_VACANT:
        return None
    return 1 if reason_vacant == 0 else 2


def located_batches(table: Table, columns: list[str]) -> Iterator[Columns]:
    """Read each row's GEOID and these columns."""
    if "TABTRACTCE" not in table.columns and "TABTRACT" in table.columns:  # as the R package ppmf writes it
        table = table.renamed("TABTRACT", "TABTRACTCE")
    places = place_columns(HIERARCHY, table)
    for batch in table.batches([*places, *columns]):
        geoids, faults = read_geoids(HIERARCHY, {name: batch[name] for name in places})
        if faults.null_count < len(faults):
            refuse_unless(faults.is_null(), geoids, f"{table.uri}: {faults.drop_null()[0]}")
        yield {"GEOID": geoids, **{name: batch[name] for name in columns}}


def area_columns_of(table: Table) -> dict[str, str]:
    """Map each of the table's area columns to our name for it."""
    return {theirs: ours for theirs, ours in AREA_NAMES.items() if theirs in table.columns}


def as_records(columns: Columns, fields: tuple[str, ...]) -> pa.Table:
    """Make rows of an input table: the columns of the place, and then those of `fields` that are present."""
    return pa.table(HIERARCHY.split(columns["GEOID"]) | {name: columns[name] for name in fields if name in columns})
