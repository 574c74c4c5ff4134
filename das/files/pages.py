"""Self-contained HTML pages. Every value is escaped, and a page may run no script and fetch nothing."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from das.model.figures import digits_up, up


def render(template: str, **values: Any) -> bytes:
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    pages.filters |= {"number": _number, "up": up, "digits_up": digits_up}
    return pages.get_template(template).render(**values).encode()


def _number(value: float | None, decimals: int = 2) -> str:
    return "" if value is None else f"{value:z,.{decimals}f}"
