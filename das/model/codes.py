"""Text from a table, as geographic codes and attribute levels. What cannot be read comes back as a fault."""

import re
from collections.abc import Sequence
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from das.model.hierarchy import SEPARATOR, Hierarchy
from das.model.numbers import UNKNOWN, bins_of
from das.model.schema import Attribute, canonical

_PROTECTED = r"""^(?:="(.*)"|'(\d.*))$"""  # the two ways of making a spreadsheet keep a code as text
SCIENTIFIC = r"^\d([.,]\d+)?[eE]\+?\d+$"
_FLOATED = r"^(\d+)[.,]0$"
SUMMARY_LEVEL = r"^\s*\d{5,7}US"  # as it stands before a GEOID in the Bureau's downloads
_DECIMAL_COMMA = re.compile(r"(?<=[0-9]),(?=[0-9]{1,2}$)")
BLANK_WORDS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n")  # what programs write, in lower case
_TRUTH_VALUES = ("true", "false")  # each program has its own capitals for them
_MOST_LISTED = 12  # codes, in a message


def tidy(values: pa.Array) -> pa.Array:
    """Strip codes of padding, of a spreadsheet's protection, and of the `.0` of one that became a float."""
    values = pc.utf8_normalize(values.fill_null(""), "NFC")
    values = pc.replace_substring(values, "\u00a0", " ")
    values = pc.utf8_trim(values, " \t\r\n\0\u200b\ufeff")
    values = pc.replace_substring_regex(values, _PROTECTED, r"\1\2")
    return pc.replace_substring_regex(values, _FLOATED, r"\1")


def canonical_codes(values: pa.Array) -> pa.Array:
    """Put many codes in the form in which they are compared: `01`, ` 1` and `1.0` are all `1`, and `NA` is blank."""
    values = pc.replace_substring_regex(tidy(values), r"^0+(\d+)$", r"\1")
    return pc.if_else(pc.is_in(pc.utf8_lower(values), pa.array(BLANK_WORDS)), "", values)


def read_geoids(hierarchy: Hierarchy, columns: dict[str, pa.Array]) -> tuple[pa.Array, pa.Array]:
    """Read GEOIDs from a GEOID column or from the hierarchy's columns. Also gives each row's fault, or null."""
    if list(columns) == ["GEOID"] and hierarchy.columns != ("GEOID",) and hierarchy.widths:
        width = sum(hierarchy.widths)
        bare = pc.replace_substring_regex(columns["GEOID"].fill_null(""), SUMMARY_LEVEL, "")
        # Only the first column can have lost its leading zeros.
        return _digits("GEOID", bare, least=width - hierarchy.widths[0] + 1, width=width)
    if hierarchy.widths:
        read = [_digits(name, columns[name], least=1, width=width) for name, width in zip(columns, hierarchy.widths)]
    else:
        read = [_free_text(name, values) for name, values in columns.items()]
    codes = [values for values, _ in read]
    faults = [fault for _, fault in read]
    return hierarchy.join(codes), pc.coalesce(*faults)


def read_places(hierarchy: Hierarchy, columns: dict[str, pa.Array]) -> tuple[pa.Array, pa.Array]:
    """Read which block some rows of the input are in, as `read_geoids` does. They may say where inside it, too."""
    geoids, faults = read_geoids(hierarchy.of_input, columns)
    if hierarchy.finer:
        geoids = hierarchy.geocodes(geoids, hierarchy.lowest)
    return geoids, faults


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


def levels_of(attribute: Attribute, rows: Sequence[tuple[str, ...]], *, delimiter: str | None) -> list[int]:
    """Read the level of each row of tidy values in the attribute's columns. It is negative where there is none."""
    if attribute.edges:
        return bins_of(attribute.edges, [text for (text,) in rows], delimiter=delimiter)
    levels = _levels_by_codes(attribute)
    found = []
    for row in rows:
        codes = tuple(map(canonical, row))
        if codes not in levels:
            codes = tuple(map(_as_a_product_writes, codes))
        found.append(levels.get(codes, UNKNOWN))
    return found


@lru_cache(maxsize=64)
def _levels_by_codes(attribute: Attribute) -> dict[tuple[str, ...], int]:
    levels = {tuple(map(canonical, row)): level for level, rows in enumerate(attribute.codes) for row in rows}
    return {tuple(map(_truth_value, codes)): level for codes, level in levels.items()} | levels


def _as_a_product_writes(code: str) -> str:
    """Undo what a program may have done to a code: a word for a blank, a decimal comma, or capitals in `TRUE`."""
    if code.lower() in BLANK_WORDS:
        return ""
    return _DECIMAL_COMMA.sub(".", _truth_value(code))


def _truth_value(code: str) -> str:
    return code.lower() if code.lower() in _TRUTH_VALUES else code


def allowed_codes(attribute: Attribute) -> str:
    """Say what an attribute's columns may hold, for a message."""
    if attribute.edges:
        return f"a number from {attribute.edges[0]:g} to under {attribute.edges[-1]:g}"
    codes = ["/".join(code or "blank" for code in row) for rows in attribute.codes for row in rows]
    if len(codes) > _MOST_LISTED:
        codes = [*codes[:3], "...", codes[-1]]
    return "one of " + ", ".join(codes)
