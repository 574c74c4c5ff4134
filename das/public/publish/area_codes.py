"""The codes in an area file, in the forms in which they are compared with a release's."""

import re
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from das.model.codes import SCIENTIFIC, SUMMARY_LEVEL, tidy
from das.model.hierarchy import Hierarchy

LONG_CODE = 9  # digits. No district is numbered so high, so such a code is a GEOID.
_LONG_SCIENTIFIC = r"^\d([.,]\d+)?[eE]\+?(0?[89]|[1-9]\d)$"
_GISJOIN = r"^G(\d\d)0(?:(\d{3})0(\d*))?$"  # NHGIS puts a 0 after the state and after the county
_IN_THOUSANDS = r"^\d{1,3}([,. ]\d{3}){3,}$"


def bare(codes: pa.Array) -> pa.Array:
    """Strip GEOIDs of whatever a publisher or a spreadsheet has added to their digits."""
    codes = pc.replace_substring_regex(tidy(codes), SUMMARY_LEVEL, "")
    codes = pc.replace_substring_regex(codes, _GISJOIN, r"\1\2\3")
    is_in_thousands = pc.match_substring_regex(codes, _IN_THOUSANDS)
    if pc.any(is_in_thousands).as_py():
        codes = pc.if_else(is_in_thousands, pc.replace_substring_regex(codes, r"\D", ""), codes)
    return _without_exponents(codes)


def _without_exponents(codes: pa.Array) -> pa.Array:
    """Write out codes in scientific notation, but only if the column shows that every digit was kept."""
    is_scientific = pc.match_substring_regex(codes, SCIENTIFIC)
    numbers = [Decimal(code.replace(",", ".")) for code in codes.filter(is_scientific).to_pylist()]
    if not numbers or not all(LONG_CODE - 1 <= number.adjusted() < 30 for number in numbers):
        return codes
    digits_shown = max(len(number.normalize().as_tuple().digits) for number in numbers)
    is_whole = digits_shown > max(number.adjusted() for number in numbers)
    # A spreadsheet shortens all of a column's codes, to six digits. R shortens only those that end in zeros.
    is_among_plain = 2 * len(numbers) < len(codes) and digits_shown >= LONG_CODE
    if not is_whole and not is_among_plain:
        return codes
    return pc.replace_with_mask(codes, is_scientific, pa.array([f"{number.normalize():f}" for number in numbers]))


def comparable(codes: pa.Array) -> pa.Array:
    """Drop the leading zeros of codes that are numbers, as a spreadsheet may have done."""
    return pc.replace_substring_regex(codes, r"^0+(\d+)$", r"\1")


def is_long(codes: pa.Array) -> pa.Array:
    """Flag the bare codes that can only be GEOIDs, whole or damaged."""
    return pc.match_substring_regex(codes, rf"^\d{{{LONG_CODE},}}$|{_LONG_SCIENTIFIC}")


def is_like_a_block(hierarchy: Hierarchy, codes: pa.Array) -> pa.Array:
    """Flag the bare codes that are as long as a block's GEOID. Only its first column can have lost zeros."""
    most = sum(hierarchy.widths)
    least = most - hierarchy.widths[0] + 1
    return pc.match_substring_regex(codes, rf"^\d{{{least},{most}}}$|{_LONG_SCIENTIFIC}")


def stem(column: str) -> str:
    """Give a column's name without the year or the congress at its end."""
    return re.sub(r"_?\d+$", "", column)


def is_called(column: str, known: str) -> bool:
    """Say whether a column has a known name, as the Bureau's shapefiles or NHGIS vary it: VTDST20 is VTD."""
    return re.fullmatch(rf"{re.escape(stem(known))}(_?(FP|FIPS|CE|ST|A))?", stem(column)) is not None
