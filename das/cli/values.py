"""Reading what was typed for a key. Each reader takes the text, with its key for errors, and gives a typed value."""

from collections.abc import Callable
from typing import NoReturn

from das.errors import BadInput
from das.model.document import Node

Exact = str  # a number as `Fraction` reads it, such as "1/3", since a structured config cannot hold a Fraction
_LARGEST_WHOLE = 2**63 - 1


def refuse_missing(key: str) -> NoReturn:
    """Refuse a command that lacks this key."""
    raise BadInput(f"{key} is required. Add {key}=... to the command.")


def split(listed: str | None) -> tuple[str, ...]:
    """Split values that have commas between them, and perhaps brackets around them. Repeats are dropped."""
    items = [item.strip() for item in (listed or "").strip("[]").split(",")]
    return tuple(item for item in dict.fromkeys(items) if item)


def text(node: Node) -> str:
    """Read one value, exactly as it is."""
    if not node:
        refuse_missing(node.key)
    return node.text()


def texts(node: Node) -> tuple[str, ...]:
    """Read values with commas between them."""
    return split(node.text())


def paths(node: Node) -> tuple[str, ...]:
    """Read a list in brackets, or else one path, whose commas are its own."""
    return node.texts()


def columns(node: Node) -> tuple[str, ...]:
    """Read names of columns, with or without brackets. A blank one is kept, to be refused as no column's name."""
    return tuple(name for names in node.texts() for name in names.split(","))


def published_columns(node: Node) -> tuple[str, ...] | None:
    """Read the columns to publish. `null` leaves them all, while `none` and an empty value ask for no column."""
    if node.value == "null":
        return None
    if node.value == "none" or not node:
        return ()
    return texts(node)


def choice(*options: str) -> Callable[[Node], str]:
    """Make a reader of one of these words."""
    return lambda node: node.choice(*options)


def filled(read: Callable[[Node], object]) -> Callable[[Node], object]:
    """Make a reader that refuses a blank value as missing."""

    def read_filled(node: Node) -> object:
        if not node:
            node.fail("this key is required. Add it.")
        return read(node)

    return read_filled


def flag(node: Node) -> bool:
    """Read true or false, in any case."""
    return node.flag()


def whole(least: int = 0, most: int = _LARGEST_WHOLE) -> Callable[[Node], int]:
    """Make a reader of a whole number in this range."""
    return lambda node: node.whole(least, most)


def counts(node: Node) -> tuple[int, ...]:
    """Read whole numbers above 0, with commas between them. Repeats are kept."""
    return tuple(Node(count.strip(), node.key).whole(1) for count in node.text().strip("[]").split(","))


def exact(node: Node) -> Exact:
    """Read a number above 0, with no rounding."""
    return str(node.positive())


def exacts(node: Node) -> tuple[Exact, ...]:
    """Read such numbers with commas between them."""
    return tuple(exact(Node(item, node.key)) for item in texts(node))


def delta(node: Node) -> Exact:
    """Read a delta, as a product's is read."""
    from das.model.product_yaml import delta_of  # it loads NumPy, which the help must not wait for

    return str(delta_of(node))


def positive(node: Node) -> float:
    """Read a number above 0 that need not be exact."""
    return float(node.positive())


def share(node: Node) -> float:
    """Read a number above 0 and at most 1."""
    if node.positive() > 1:
        node.fail(f"{node.value} is not allowed. Give a share of at most 1, such as 0.05.")
    return positive(node)


def weights(node: Node) -> dict[str, float]:
    """Read names with commas between them. Each has a weight after a colon, or else the weight 1."""
    by_name = {}
    for item in texts(node):
        name, _, weight = item.partition(":")
        by_name[name.strip()] = positive(Node(weight or "1", node.key))
    return by_name
