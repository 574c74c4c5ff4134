"""Self-contained HTML pages. Every value is escaped, and a page may run no script and fetch nothing."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from das.model.figures import digits_up, up
from das.model.words import a, in_words


def render(template: str, **values: Any) -> bytes:
    """Fill a template with these values."""
    return _pages().get_template(template).render(**values).encode()


@cache
def _pages() -> Environment:
    """Give the one environment, which keeps the templates that it has compiled."""
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    pages.filters |= {"number": _number, "up": up, "digits_up": digits_up, "a": a, "in_words": in_words}
    return pages


def _number(value: float | None, decimals: int = 2) -> str:
    return "" if value is None else f"{value:z,.{decimals}f}"
