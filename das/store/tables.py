"""Finding the YAML of named tables: the Bureau's under `conf/tables`, or a user's own file.

The Bureau's lie apart from their presets, since a plan's digest covers all of its product's YAML. So a release gives
the tables of the das that reads it, however old it is.
"""

from collections.abc import Sequence
from functools import cache

from das.files.places import read_file
from das.model.document import MAX_BYTES, Node, read_yaml
from das.model.named_table import NamedTable
from das.model.schema import Schema
from das.model.schema_yaml import parse_schema
from das.model.tables_yaml import SECTION, parse_tables
from das.store.products import CONF, product_document

REDISTRICTING, DETAILED, SUPPLEMENTAL = "pl94", "dhc", "sdhc"
# Each series of tables, with its files. The first to use a name keeps it.
_SERIES = {
    REDISTRICTING: ("pl94_persons", "pl94_units"),
    DETAILED: ("dhc_persons", "dhc_households"),
    SUPPLEMENTAL: ("sdhc_persons", "sdhc_children", "sdhc_households"),
}
_WRITTEN_FOR = {
    "sdhc_households": "dhc_households"
}  # any other file is in the words of the preset that it is named for


def redistricting_tables() -> dict[str, NamedTable]:
    """Give P1 to P5 and H1, by name."""
    return {table.name: table for table in series_tables(REDISTRICTING)}


@cache
def series_tables(series: str) -> tuple[NamedTable, ...]:
    """Read the Bureau's tables of the series `REDISTRICTING`, `DETAILED` or `SUPPLEMENTAL`."""
    known = _by_name([REDISTRICTING]) if series == DETAILED else {}
    tables: list[NamedTable] = []
    for name in _SERIES[series]:
        preset = _WRITTEN_FOR.get(name, name)
        product = Node(product_document(preset), source=preset)
        schema = parse_schema(product["attributes"], product.get("recodes"))
        file = CONF / "tables" / f"{name}.yaml"
        tables += parse_tables(_section(file.read_bytes(), file.name), [schema], known)
    return tuple(tables)


def preset_of(table: NamedTable) -> str:
    """Name the preset in whose words one of the Bureau's tables is written."""
    name = table.written_cells.source.removesuffix(".yaml")
    return _WRITTEN_FOR.get(name, name)


def read_definitions(uri: str, schemas: Sequence[Schema]) -> tuple[NamedTable, ...]:
    """Read a user's file of tables, for releases with these schemas. They may take the cells of the Bureau's."""
    section = _section(read_file(uri, "definitions", MAX_BYTES), uri)
    return parse_tables(section, schemas, known=_by_name(list(_SERIES)))


def _section(data: bytes, source: str) -> Node:
    """Give a file's tables. Its other keys are left alone, so that a product's own YAML will do."""
    return Node(read_yaml(data, source), source=source)[SECTION]


def _by_name(several_series: list[str]) -> dict[str, NamedTable]:
    found: dict[str, NamedTable] = {}
    for series in several_series:
        for table in series_tables(series):
            found.setdefault(table.name.lower(), table)
            found[f"{series}.{table.name}".lower()] = table
    return found
