"""One pack's counts, checked against its geography and against what the product says must hold."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from das.confidential.ingest.decode import Tally, not_in_geography
from das.confidential.ingest.diagnostics import Faults
from das.errors import BadInput
from das.model.arrays import Bools, Histograms, Ints, as_texts, entry_rows, histograms, merge_cells, positions
from das.model.bounds import block_bounds
from das.model.product import MAX_RECORDS, Product, too_many_records


@dataclass(frozen=True)
class Counted:
    """Every block of a pack's geography, in GEOID order. `truth` is confidential; `units` are invariants."""

    geography: pa.Table
    truth: Histograms
    units: Ints
    faults: Faults


def count_pack(product: Product, geography: pa.Table, tallies: list[Tally]) -> Counted:
    geography = geography.sort_by("GEOID")
    geoids = as_texts(geography["GEOID"])
    repeated = geoids[1:][geoids[1:] == geoids[:-1]]
    if len(repeated):
        raise BadInput(
            f"The geography lists {repeated[0]} more than once. Keep one row for each {product.hierarchy.levels[-1]}. "
            "If a spreadsheet rounded the codes, export the file again with that column as text."
        )
    places = pa.chunked_array([tally.geoids for tally in tallies], pa.string()).combine_chunks()
    starts = np.cumsum([0, *(len(tally.geoids) for tally in tallies)])
    rows = [(start + tally.places, tally.cells, tally.kinds, tally.counts) for start, tally in zip(starts, tallies)]
    place, cell, kind, count = np.concatenate([np.zeros((4, 0), np.int64), *rows], axis=1)
    block = positions(places, geography["GEOID"])[place]
    is_record, is_unit = (block >= 0) & (cell >= 0), (block >= 0) & (kind >= 0)
    truth = histograms(block[is_record], cell[is_record], count[is_record], (len(geoids), product.schema.size))
    kinds = product.units.kinds.size if product.units else 1
    units = histograms(block[is_unit], kind[is_unit], count[is_unit], (len(geoids), kinds)).toarray()
    for table, counts in ((product.table, truth), ("units", units)):
        if counts.sum() > MAX_RECORDS:  # or they would seem to break the bounds
            raise too_many_records(table)
    faults = {
        f"{table}: {not_in_geography(product)}": places.take(np.unique(place[lost])).to_pylist()
        for table, lost in ((product.table, (block < 0) & (kind < 0)), ("units", (block < 0) & (kind >= 0)))
    }
    faults |= {fault: geoids[blocks].tolist() for fault, blocks in _broken_rules(product, truth, units).items()}
    return Counted(geography, truth, units, {fault: where for fault, where in faults.items() if where})


def _broken_rules(product: Product, truth: Histograms, units: Ints) -> dict[str, Bools]:
    """The blocks that break each rule. When the truth breaks none, every family has a solution."""
    table, block = product.table, product.hierarchy.levels[-1]
    bounds = block_bounds(product, units)
    by_type = merge_cells(truth, product.answers(product.types), product.types.size).toarray()
    impossible = np.zeros(len(units), bool)
    impossible[entry_rows(truth)[~product.possible_cells()[truth.indices]]] = True
    zeros = "; ".join(
        " and ".join(f"{axis.name} {_named(axis.labels, groups)}" for axis, groups in zero)
        for zero in product.zeros[:3]
    )
    return {
        f"{table}: a person is in a {block} that has no unit of their type. "
        "Add the housing unit or facility to units, or correct the row.": ((by_type > 0) & (bounds.upper == 0)).any(1),
        f"{table}: a {block} has more persons of a type than its units can hold. "
        "Add the missing units, or correct the rows.": ((by_type > bounds.upper) & (bounds.upper > 0)).any(1),
        f"units: a {block} has fewer persons of a type than its units require, such as a facility with no resident. "
        "Remove the unit, or add its residents.": (by_type < bounds.lower).any(1),
        f"{table}: a row falls in a structural zero of the product ({zeros}{'; ...' * (len(product.zeros) > 3)}). "
        "Correct the row.": impossible,
    }


def _named(labels: tuple[str, ...], groups: tuple[int, ...]) -> str:
    return labels[groups[0]] + (f" ... {labels[groups[-1]]}" if len(groups) > 1 else "")
