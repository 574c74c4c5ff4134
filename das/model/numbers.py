"""Numbers as people write them, with a decimal point or a decimal comma, and perhaps with their thousands marked.

`1,500` and `1.500` can each be read in two ways. Which way is taken follows from the text and the file's separator
alone. Other rows can only get it refused, since one record must never change what another counts as.
"""

import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

UNKNOWN = -1  # in place of a bin
AMBIGUOUS = -2
_POINT, _COMMA = ".", ","
_OTHER_MARK = {_POINT: _COMMA, _COMMA: _POINT}
_SPACERS = " '\u2019\u202f"  # between thousands, under either decimal mark
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:[1-9]\d{{0,2}}(?:[{other}{_SPACERS}]\d{{3}})+(?:[{mark}]\d*)?"
        rf"|(?:\d+[{mark}]?\d*|[{mark}]\d+)(?:[eE][+-]?\d+)?)"
    )
    for mark, other in _OTHER_MARK.items()
}
_AS_PYTHON = {mark: str.maketrans(mark, _POINT, other + _SPACERS) for mark, other in _OTHER_MARK.items()}


class _Rule(NamedTuple):
    """How a number with two readings is read."""

    decimal_mark: str
    needs_proof: bool  # from another value of its column


# By the file's separator, and the mark in the number. Spreadsheets write semicolons where the comma is for decimals.
_RULES = {
    (",", _POINT): _Rule(_POINT, needs_proof=False),
    (",", _COMMA): _Rule(_POINT, needs_proof=True),
    (";", _POINT): _Rule(_POINT, needs_proof=True),
    (";", _COMMA): _Rule(_COMMA, needs_proof=False),
    (None, _POINT): _Rule(_POINT, needs_proof=False),
    (None, _COMMA): _Rule(_COMMA, needs_proof=True),
}


def bins_of(edges: Sequence[float], texts: Sequence[str], *, delimiter: str | None) -> list[int]:
    """Find the bin of each of a column's values. `delimiter` is that of its file, if that is text."""
    readings = [_bins_by_mark(edges, text) for text in texts]
    shown = {mark for by_mark in readings if len(by_mark) == 1 for mark in by_mark}
    return [_chosen(text, by_mark, shown=shown, delimiter=delimiter) for text, by_mark in zip(texts, readings)]


def _bins_by_mark(edges: Sequence[float], text: str) -> dict[str, int]:
    """Give a number's bin under each decimal mark with which it can be read."""
    return {
        mark: _bin(edges, float(text.translate(_AS_PYTHON[mark])))
        for mark, pattern in _NUMBER.items()
        if pattern.fullmatch(text)
    }


def _bin(edges: Sequence[float], number: float) -> int:
    if not edges[0] <= number < edges[-1]:
        return UNKNOWN
    return bisect_right(edges, number) - 1


def _chosen(text: str, by_mark: dict[str, int], *, shown: set[str], delimiter: str | None) -> int:
    """Choose between a number's readings. `shown` has the decimal marks that other values of its column prove."""
    if len(set(by_mark.values())) <= 1:
        return next(iter(by_mark.values()), UNKNOWN)
    written = _POINT if _POINT in text else _COMMA
    rule = _RULES[delimiter if delimiter in (",", ";") else None, written]
    other = _OTHER_MARK[rule.decimal_mark]
    if by_mark[other] == UNKNOWN:  # the other reading is outside every bin
        return by_mark[rule.decimal_mark]
    if other in shown:
        return AMBIGUOUS
    if rule.needs_proof and rule.decimal_mark not in shown:
        return AMBIGUOUS
    return by_mark[rule.decimal_mark]
