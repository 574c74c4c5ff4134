"""Limits on a product that is about to be used. A release's own is not held to them, so that it always opens."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from das.model.document import Node
from das.model.product import Product
from das.model.schema import RANGE, Attribute

MAX_CODES = 300_000  # in all, with ranges and combinations of columns written out
MAX_SELECTED = 3_000_000  # levels that recodes, further columns and rules name, in all
_MAX_ENTRIES = {"attributes": 32, "recodes": 200, "units": 500, "structural_zeros": 500, "tables": 1000}
_MAX_COLUMNS = 64  # of the geography
_MAX_LEVEL_NAME = 200  # it is part of the names of folders


def check_size(document: Node) -> None:
    """Refuse a product that would take long to parse, from its document alone."""
    for section, limit in _MAX_ENTRIES.items():
        if _length(document.get(section)) > limit:
            document.get(section).fail(f"there are over {limit:,} entries, which is the limit. Use fewer.")
    columns = document.get("geography").get("columns")
    if _length(columns) > _MAX_COLUMNS:
        columns.fail(f"there are over {_MAX_COLUMNS} columns, which is the limit. Use fewer.")
    attributes = [(node, _codes_of(node)) for _, node in document.get("attributes").items()]
    kinds = [(node, _combinations(node.get("where"))) for _, node in document.get("units").items()]
    households = document.get("households")
    members = [*households.get("leave_out").each(), *(node for _, node in households.get("from_members").items())]
    _check_codes(attributes + kinds + [(node, _combinations(node)) for node in members])
    _check_selected(document, largest=max((codes for _, codes in attributes), default=0))


def _check_codes(counts: list[tuple[Node, int]]) -> None:
    """Refuse at the node whose number of codes takes the product past the limit."""
    codes = 0
    for node, count in counts:
        codes += count
        if codes > MAX_CODES:
            node.fail(
                f"the product has over {MAX_CODES:,} codes and combinations of codes, which is the limit. Use bins for "
                "a wide range, or recode the column before the run."
            )


def _check_selected(document: Node, largest: int) -> None:
    """Refuse recodes and rules that may name too many levels, when no attribute has more than `largest`."""
    selected = 0
    for node, whole_axes in _selections(document):
        named = sum(min(_codes_in(word), largest) for word in _words(node.value))
        selected += whole_axes * largest + named
        if selected > MAX_SELECTED:
            node.fail(
                f"the product's recodes and rules name over {MAX_SELECTED:,} levels in all, which is the limit. Use "
                "fewer of them, or attributes with fewer levels."
            )


def _selections(document: Node) -> Iterator[tuple[Node, int]]:
    """Yield each node that names levels, and how many times it goes through a whole attribute."""
    for _, attribute in document.get("attributes").items():
        yield attribute.get("also"), _length(attribute.get("also"))
    for _, recode in document.get("recodes").items():
        yield recode, 1
    for _, kind in document.get("units").items():
        yield kind.get("also"), _length(kind.get("also"))
        yield kind.get("holds"), 0
    for zero in document.get("structural_zeros").each():
        yield zero, _length(zero)
    yield document.get("given"), 0


def _length(node: Node) -> int:
    return len(node.value) if isinstance(node.value, list | dict) else 0


def _words(value: object) -> Iterator[str]:
    """Yield every text inside a value, however deep, leaving out the keys."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _words(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _words(item)


def _codes_in(word: str) -> int:
    """Count the codes that a word stands for: one, unless it is a range."""
    span = RANGE.fullmatch(word.strip())
    if not span:
        return 1
    return max(int(span[2]) - int(span[1]) + 1, 1)


def _codes_of(attribute: Node) -> int:
    plain = sum(map(_codes_in, _words([attribute.get("codes").value, attribute.get("bins").value])))
    return plain + sum(_combinations(where) for _, level in attribute.get("levels").items() for where in level.each())


def _combinations(where: Node) -> int:
    """Count the codes in all the rows of a `{COLUMN: codes, ...}`. Past the limit, the count need not be exact."""
    too_many = MAX_CODES + 1
    counts = [min(sum(map(_codes_in, _words(codes.value))), too_many) for _, codes in where.items()]
    if len(counts) > _MAX_COLUMNS:
        return too_many
    return len(counts) * math.prod(counts)


def check_names(product: Product, document: Node) -> None:
    """Refuse names that would stand for two things in a table or a folder, where case may not count."""
    hierarchy = product.hierarchy
    for node, names in (
        (document["geography"]["columns"], hierarchy.columns),
        (document["geography"]["levels"], hierarchy.levels),
    ):
        if repeated := _repeated(names):
            node.fail(f"{repeated} is there twice, as capitals make no difference. Rename one.")
    if any(len(name) > _MAX_LEVEL_NAME for name in hierarchy.levels):
        document["geography"]["levels"].fail(f"a name has over {_MAX_LEVEL_NAME} characters, the limit. Shorten it.")
    attributes = [(document["attributes"][each.name], each) for each in product.schema.attributes]
    for node, attribute in attributes:
        _check_columns(product, node.get("also"), attribute)
    if product.units:
        _check_columns(product, document["units"], product.units.kinds)
        own_also = [name for _, each in attributes for name, _ in each.also]
        if product.units.counted is not None and (repeated := _repeated([*own_also, *product.units.kinds.columns])):
            document["attributes"].fail(f"the `also` column {repeated} would replace the units' own. Rename it.")


def check_zeros(document: Node) -> None:
    """Refuse a structural zero that names no level of an attribute, and so would forbid nothing."""
    for zero in document.get("structural_zeros").each():
        for _, codes in zero.items():
            if not codes:
                codes.fail("no level is named. Give its label, or write the blank code as [''].")


def _check_columns(product: Product, node: Node, attribute: Attribute) -> None:
    if repeated := _repeated([*product.hierarchy.columns, *attribute.all_columns]):
        node.fail(f"the column {repeated} is already the geography's, or is named twice. Rename it.")
    if any(name.strip().upper() == "COUNT" for name, _ in attribute.also):
        node.fail("a column COUNT says how many records a row stands for. Rename it.")


def _repeated(names: Sequence[str]) -> str | None:
    """Find the first name that is there twice, whatever its case or padding."""
    counts = Counter(name.strip().upper() for name in names)
    return next((name for name in names if counts[name.strip().upper()] > 1), None)
