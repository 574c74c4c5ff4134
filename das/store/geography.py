"""Public tables with a row for each block: the input's geography, and users' block assignment files."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from das.errors import BadInput
from das.files.dialects import column_key
from das.files.tables import Table
from das.files.unreadable import UnreadableRow
from das.model.codes import read_places, tidy
from das.model.hierarchy import Hierarchy
from das.model.us.census import AREA_WIDTHS, is_census


def place_columns(hierarchy: Hierarchy, table: Table) -> list[str]:
    """List the columns that say where a row is: the hierarchy's, or GEOID where a table has only that."""
    columns = [column_key(name) for name in hierarchy.of_input.columns]
    by_geoid = hierarchy.widths and "GEOID" in table.columns and not set(columns) <= set(table.columns)
    return ["GEOID"] if by_geoid else columns


def area_columns(hierarchy: Hierarchy, geography: Table) -> list[str]:
    """List the geography's further columns, each of which puts the blocks in areas."""
    if hierarchy.finer:  # its rows are parts of blocks, and their areas would cut across those
        return []
    places = ("GEOID", *place_columns(hierarchy, geography))
    return [name for name in geography.columns if name and name not in places]


def geography_batches(hierarchy: Hierarchy, geography: Table, areas: list[str]) -> Iterator[pa.Table]:
    """Read each row's GEOID and these area columns. They are public, so errors may quote them."""
    places = place_columns(hierarchy, geography)
    widths = AREA_WIDTHS if is_census(hierarchy) else {}
    try:
        for batch in geography.batches(list(dict.fromkeys(places + areas))):
            geoids, faults = read_places(hierarchy, {name: batch[name] for name in places})
            if faults.null_count < len(faults):
                row = pc.index(faults.is_valid(), True).as_py()
                example = ", ".join(repr(batch[name][row].as_py()) for name in places)
                raise BadInput(f"{geography.uri}: {faults[row].as_py()} The first such row has {example}.")
            codes = {name: _tidied(batch[name], widths.get(name, 0)) for name in areas if name != "GEOID"}
            yield pa.table({"GEOID": geoids, **codes})
    except UnreadableRow as error:
        is_all_published = not hierarchy.finer and set(area_columns(hierarchy, geography)) <= set(areas)
        if not is_all_published:
            raise error.without_the_row() from None
        raise BadInput(f"{error} ({error.detail})" if error.detail else str(error)) from None


def _tidied(values: pa.Array, width: int) -> pa.Array:
    """Tidy the names of areas. Codes of a known width get back the zeros that a spreadsheet dropped."""
    coded = values.dictionary_encode()
    names = tidy(coded.dictionary)
    return pc.if_else(pc.ascii_is_decimal(names), pc.utf8_lpad(names, width, "0"), names).take(coded.indices)
