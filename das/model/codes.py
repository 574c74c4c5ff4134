"""Text from a table, as geographic codes and attribute levels. What cannot be read comes back as a fault."""

import re
from bisect import bisect_right
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from das.model.hierarchy import SEPARATOR, Hierarchy
from das.model.schema import Attribute, canonical

_PROTECTED = r"""^(?:="(.*)"|'(\d.*))$"""  # the two ways of making a spreadsheet keep a code as text
SCIENTIFIC = r"^\d([.,]\d+)?[eE]\+?\d+$"
_FLOATED = r"^(\d+)[.,]0$"
_SUMMARY_LEVEL = r"^\s*\d{7}US"  # as it stands before a GEOID in the Bureau's downloads
_DECIMAL = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_MOST_LISTED = 12  # codes, in a message


def tidy(values: pa.Array) -> pa.Array:
    """Strip codes of padding, of a spreadsheet's protection, and of the `.0` of one that became a float."""
    values = pc.utf8_normalize(values.fill_null(""), "NFC")
    values = pc.replace_substring(values, "\u00a0", " ")
    values = pc.utf8_trim(values, " \t\r\n\0\u200b\ufeff")
    values = pc.replace_substring_regex(values, _PROTECTED, r"\1\2")
    return pc.replace_substring_regex(values, _FLOATED, r"\1")


def read_geoids(hierarchy: Hierarchy, columns: dict[str, pa.Array]) -> tuple[pa.Array, pa.Array]:
    """Read GEOIDs from a GEOID column or from the hierarchy's columns. Also gives each row's fault, or null."""
    if list(columns) == ["GEOID"] and hierarchy.columns != ("GEOID",) and hierarchy.widths:
        width = sum(hierarchy.widths)
        bare = pc.replace_substring_regex(columns["GEOID"].fill_null(""), _SUMMARY_LEVEL, "")
        # Only the first column can have lost its leading zeros.
        return _digits("GEOID", bare, least=width - hierarchy.widths[0] + 1, width=width)
    if hierarchy.widths:
        read = [_digits(name, columns[name], least=1, width=width) for name, width in zip(columns, hierarchy.widths)]
    else:
        read = [_free_text(name, values) for name, values in columns.items()]
    codes = [values for values, _ in read]
    faults = [fault for _, fault in read]
    return hierarchy.join(codes), pc.coalesce(*faults)


def _digits(name: str, values: pa.Array, least: int, width: int) -> tuple[pa.Array, pa.Array]:
    """Read codes of `least` to `width` digits, and pad them with zeros. Also gives each row's fault, or null."""
    values = values.fill_null("")
    if pc.all(pc.and_(pc.ascii_is_decimal(values), pc.equal(pc.binary_length(values), width))).as_py():
        return values, pa.nulls(len(values), pa.string())
    values = tidy(values)
    damaged = (
        f"{name} was saved in scientific notation, which destroys digits. "
        "Export the file again from its source, with the column formatted as text."
    )
    wrong = f"{name} is blank, or is not a code of {width} digits. Correct those rows."
    faults = pc.if_else(pc.match_substring_regex(values, SCIENTIFIC), damaged, wrong)
    readable = pc.match_substring_regex(values, rf"^\d{{{least},{width}}}$")
    return pc.utf8_lpad(values, width, "0"), pc.if_else(readable, None, faults)


def _free_text(name: str, values: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Read codes that may be any text. Also gives each row's fault, or null."""
    values = tidy(values)
    wrong = pc.or_(pc.equal(values, ""), pc.match_substring(values, SEPARATOR))
    return values, pc.if_else(wrong, f"{name} is blank or holds the character {SEPARATOR}. Correct those rows.", None)


def level_reader(attribute: Attribute) -> Callable[[tuple[str, ...]], int]:
    """Make a function from a row's tidy values in the attribute's columns to its level, or -1."""
    if attribute.edges:
        return lambda row: _bin(attribute.edges, row[0])
    levels = {tuple(map(canonical, row)): level for level, rows in enumerate(attribute.codes) for row in rows}
    return lambda row: levels.get(tuple(map(canonical, row)), -1)


def _bin(edges: tuple[float, ...], text: str) -> int:
    """Find the bin that holds a number, or -1."""
    if not re.fullmatch(_DECIMAL, text):
        return -1
    number = float(text)
    if not edges[0] <= number < edges[-1]:
        return -1
    return bisect_right(edges, number) - 1


def allowed_codes(attribute: Attribute) -> str:
    """Say what an attribute's columns may hold, for a message."""
    if attribute.edges:
        return f"a number from {attribute.edges[0]:g} to under {attribute.edges[-1]:g}"
    codes = ["/".join(row) for rows in attribute.codes for row in rows]
    if len(codes) > _MOST_LISTED:
        codes = [*codes[:3], "...", codes[-1]]
    return "one of " + ", ".join(codes)
