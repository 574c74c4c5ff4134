"""The Census Edited File's control records, which say how many records of each kind a state's files hold."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from das.errors import BadInput
from das.files.rows import cut, line_batches
from das.files.text import TextFile
from das.files.unreadable import UnreadableRow

Counts = Counter[tuple[str, str]]  # by state and RTYPE
_LENGTH = 67
_COUNTS = {  # in order, each with the record types that it counts
    "units": "24",
    "housing units": "2",
    "group quarters": "4",
    "persons": "35",
    "persons in housing units": "3",
    "persons in group quarters": "5",
}
# After the state come five characters of version, and then ten for each count.
_FIELDS = {"state": (1, 2)} | {name: (8 + 10 * number, 17 + 10 * number) for number, name in enumerate(_COUNTS)}


def is_control(text: TextFile) -> bool:
    """Say whether a file is named as a control file is, or begins with a line of that length, as no other does."""
    return len(text.first_line()) == _LENGTH or "_CNT_" in text.name.rpartition("/")[2].upper()


def read_controls(texts: list[TextFile]) -> dict[str, list[int]]:
    """Read each state's six counts."""
    controls: dict[str, list[int]] = {}
    for text in texts:
        lines = [line for batch in line_batches(text) for line in batch.to_pylist()]
        if not lines:
            raise _not_a_control(text, b"")
        for line in lines:
            state, counts = _read_control(text, line)
            if state in controls:
                raise BadInput(f"{text.uri} is a second control record for state {state}. Keep one delivery.")
            controls[state] = counts
    return controls


def _read_control(text: TextFile, line: bytes) -> tuple[str, list[int]]:
    """Read one record's state and counts."""
    if len(line) != _LENGTH:
        raise _not_a_control(text, line)
    record = pa.table(cut(text, pa.array([line]), _FIELDS)).to_pylist()[0]
    state = record["state"]
    counts = [record[name].strip(" ") for name in _COUNTS]
    if not all(number.isascii() and number.isdigit() for number in (state, *counts)):
        raise _not_a_control(text, line)
    return state, list(map(int, counts))


def _not_a_control(text: TextFile, line: bytes) -> UnreadableRow:
    return UnreadableRow(
        f"{text.uri} is not a control record of {_LENGTH} characters: a state, a version and six counts. "
        "Fetch it again.",
        repr(line),
    )


def counts_of(geoids: pa.Array, types: pa.Array) -> Counts:
    """Count records by state and RTYPE."""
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
    if not unchecked:
        return []
    return [f"No control record vouches for the counts of state {', '.join(unchecked)}."]
