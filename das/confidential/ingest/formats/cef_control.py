"""The Census Edited File's control records, which say how many records of each kind a state's files hold."""

import re
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from das.confidential.ingest.formats.fixed_width import lines_of, uri_of
from das.errors import BadInput
from das.files.archives import File
from das.files.dialects import UnreadableRow, reading
from das.files.lines import unpacked

Counts = Counter[tuple[str, str]]  # by state and RTYPE
_LENGTH = 67
_RECORD = re.compile(rb"(\d\d).{5}((?:[ \d]{10}){6})")  # the state, a version, and six counts
_COUNTS = {  # in order, each with the record types that it counts
    "units": "24",
    "housing units": "2",
    "group quarters": "4",
    "persons": "35",
    "persons in housing units": "3",
    "persons in group quarters": "5",
}


def is_control(file: File) -> bool:
    """Whether a file is named as a control file is, or begins with a line of that length, which no other record has."""
    with reading(uri_of(file)), unpacked(*file) as stream:
        line = stream.read(4 * _LENGTH).removeprefix(b"\xef\xbb\xbf").lstrip(b"\r\n").partition(b"\n")[0]
    return len(line.rstrip(b"\r\x1a")) == _LENGTH or "_CNT_" in file[1].rpartition("/")[2].upper()


def read_controls(files: list[File]) -> dict[str, list[int]]:
    """Each state's six counts."""
    controls: dict[str, list[int]] = {}
    for file in files:
        lines = [line for run in lines_of((file, None)) for line in run.to_pylist()]
        for line in lines or [b""]:
            record = _RECORD.fullmatch(line)
            fields = [record[2][at : at + 10].strip() for at in range(0, 60, 10)] if record else []
            if not record or not all(field.isdigit() for field in fields):
                raise UnreadableRow(
                    f"{uri_of(file)} is not a control record of {_LENGTH} characters: a state, a version and six "
                    "counts. Fetch it again.",
                    repr(line),
                )
            if (state := record[1].decode()) in controls:
                raise BadInput(f"{uri_of(file)} is a second control record for state {state}. Keep one delivery.")
            controls[state] = list(map(int, fields))
    return controls


def counts_of(geoids: pa.Array, types: pa.Array) -> Counts:
    """How many of these records there are."""
    rows = pa.table({"state": pc.utf8_slice_codeunits(geoids, 0, 2), "type": types})
    counted = rows.group_by(["state", "type"]).aggregate([([], "count_all")]).to_pylist()
    return Counter({(row["state"], row["type"]): row["count_all"] for row in counted})


def check_counts(controls: dict[str, list[int]], found: Counts) -> list[str]:
    """Refuse a state whose records are not as many as its control record says. Returns a note on those with none."""
    for state, expected in sorted(controls.items()):
        counts = [sum(found[state, kind] for kind in kinds) for kinds in _COUNTS.values()]
        if differing := [name for name, ours, theirs in zip(_COUNTS, counts, expected) if ours != theirs]:
            raise UnreadableRow(
                f"State {state} differs from its control record in its {', '.join(differing)}. A file is cut short, "
                "missing or from another delivery: fetch the state's files again.",
                f"{', '.join(_COUNTS)}: read {counts}, and the control record says {expected}",
            )
    unchecked = sorted({state for state, _ in found} - controls.keys())
    return [f"No control record vouches for the counts of state {', '.join(unchecked)}."] if unchecked else []
