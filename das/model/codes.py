"""Text from a table, as geographic codes and attribute levels. What cannot be read comes back as a fault."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from das.model.hierarchy import SEPARATOR, Hierarchy
from das.model.schema import Attribute, canonical

_PROTECTED = r"""^(?:="(.*)"|'(\d.*))$"""  # the two ways of making a spreadsheet keep a code as text
_SCIENTIFIC = r"^\d([.,]\d+)?[eE]\+?\d+$"


def tidy(values: pa.Array) -> pa.Array:
    """Without padding, a spreadsheet's protection of codes, or the `.0` of a code that became a float."""
    values = pc.replace_substring(pc.utf8_normalize(values.fill_null(""), "NFC"), "\u00a0", " ")
    values = pc.utf8_trim(values, " \t\r\n\0\u200b\ufeff")
    return pc.replace_substring_regex(pc.replace_substring_regex(values, _PROTECTED, r"\1\2"), r"^(\d+)[.,]0$", r"\1")


def read_geoids(hierarchy: Hierarchy, columns: dict[str, pa.Array]) -> tuple[pa.Array, pa.Array]:
    """GEOIDs from a GEOID column or from the hierarchy's columns, and what is wrong with each row, or null."""
    if list(columns) == ["GEOID"] and hierarchy.columns != ("GEOID",) and hierarchy.widths:
        width = sum(hierarchy.widths)
        bare = pc.replace_substring_regex(columns["GEOID"].fill_null(""), r"^\s*\d{7}US", "")
        return _digits("GEOID", bare, width - hierarchy.widths[0] + 1, width)
    if hierarchy.widths:
        read = [_digits(name, values, 1, width) for (name, values), width in zip(columns.items(), hierarchy.widths)]
    else:
        read = [_free_text(name, values) for name, values in columns.items()]
    return hierarchy.join([values for values, _ in read]), pc.coalesce(*(faults for _, faults in read))


def _digits(name: str, values: pa.Array, least: int, width: int) -> tuple[pa.Array, pa.Array]:
    values = values.fill_null("")
    if pc.all(pc.and_(pc.ascii_is_decimal(values), pc.equal(pc.binary_length(values), width))).as_py():
        return values, pa.nulls(len(values), pa.string())
    values = tidy(values)
    damaged = (
        f"{name} was saved in scientific notation, which destroys digits. "
        "Export the file again from its source, with the column formatted as text."
    )
    wrong = f"{name} is blank, or is not a code of {width} digits. Correct those rows."
    faults = pc.if_else(pc.match_substring_regex(values, _SCIENTIFIC), damaged, wrong)
    readable = pc.match_substring_regex(values, rf"^\d{{{least},{width}}}$")
    return pc.utf8_lpad(values, width, "0"), pc.if_else(readable, None, faults)


def _free_text(name: str, values: pa.Array) -> tuple[pa.Array, pa.Array]:
    values = tidy(values)
    wrong = pc.or_(pc.equal(values, ""), pc.match_substring(values, SEPARATOR))
    return values, pc.if_else(wrong, f"{name} is blank or holds the character {SEPARATOR}. Correct those rows.", None)


def level_reader(attribute: Attribute) -> Callable[[tuple[str, ...]], int]:
    """A function from a row's tidy values in the attribute's columns to its level, or -1."""
    if attribute.edges:
        return lambda row: _bin(attribute.edges, row[0])
    levels = {tuple(map(canonical, row)): level for level, rows in enumerate(attribute.codes) for row in rows}
    return lambda row: levels.get(tuple(map(canonical, row)), -1)


def _bin(edges: tuple[float, ...], text: str) -> int:
    number = float(text) if re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text) else math.nan
    return bisect_right(edges, number) - 1 if edges[0] <= number < edges[-1] else -1


def allowed_codes(attribute: Attribute) -> str:
    if attribute.edges:
        return f"a number from {attribute.edges[0]:g} to under {attribute.edges[-1]:g}"
    codes = ["/".join(row) for rows in attribute.codes for row in rows]
    return "one of " + ", ".join(codes if len(codes) <= 12 else [*codes[:3], "...", codes[-1]])
