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
from das.model.words import a

_MOST_NAMED = 3  # levels, in a message


@dataclass(frozen=True)
class CodedRecords:
    """A pack's records with their codes, in a product of groups. A row may stand for several."""

    blocks: Ints
    cells: Ints
    codes: Ints
    counts: Ints


@dataclass(frozen=True)
class Counted:
    """The counts of every block of a pack, in GEOID order. `truth` is confidential; `units` are invariants."""

    geography: pa.Table
    truth: Histograms
    units: Ints
    faults: Faults
    records: CodedRecords | None  # in a product of groups; confidential


def count_pack(product: Product, geography: pa.Table, tallies: list[Tally]) -> Counted:
    """Add up a pack's tallies for each block of its geography, and find the blocks that break a rule."""
    if product.hierarchy.finer:  # it has a row for each part of a block
        geography = pa.table({"GEOID": geography["GEOID"].unique()})
    geography = geography.sort_by("GEOID")
    geoids = as_texts(geography["GEOID"])
    repeated = geoids[1:][geoids[1:] == geoids[:-1]]
    if len(repeated):
        raise BadInput(
            f"The geography lists {repeated[0]} more than once. Keep one row for each {product.hierarchy.levels[-1]}. "
            "If a spreadsheet rounded the codes, export the file again with that column as text."
        )
    tally = _joined(tallies)
    cell, kind, count = tally.cells, tally.kinds, tally.counts
    block = positions(tally.geoids, geography["GEOID"])[tally.places]  # -1 if the geography does not list it

    is_record = (block >= 0) & (cell >= 0)
    truth = histograms(block[is_record], cell[is_record], count[is_record], (len(geoids), product.schema.size))
    is_unit = (block >= 0) & (kind >= 0)
    kinds = product.units.kinds.size if product.units else 1
    units = histograms(block[is_unit], kind[is_unit], count[is_unit], (len(geoids), kinds)).toarray()
    for table, counts in ((product.table, truth), ("units", units)):
        if counts.sum() > MAX_RECORDS:  # or they would seem to break the bounds
            raise too_many_records(table)

    faults: Faults = {}
    for table, lost in ((product.table, (block < 0) & (kind < 0)), ("units", (block < 0) & (kind >= 0))):
        faults[f"{table}: {not_in_geography(product)}"] = tally.geoids.take(np.unique(tally.places[lost])).to_pylist()
    for fault, is_broken in _broken_rules(product, truth, units).items():
        faults[fault] = geoids[is_broken].tolist()
    records = None
    if product.groups:
        none = np.zeros((0, len(product.groups.columns)), np.int16)
        codes = np.concatenate([none, *(each.codes for each in tallies if each.codes is not None)])
        records = CodedRecords(block[is_record], cell[is_record], codes=codes[is_record], counts=count[is_record])
    return Counted(geography, truth, units, {fault: where for fault, where in faults.items() if where}, records)


def _joined(tallies: list[Tally]) -> Tally:
    """Put the rows of some tallies, or of none, in one."""
    geoids = pa.chunked_array([tally.geoids for tally in tallies], pa.string()).combine_chunks()
    starts = np.cumsum([0, *(len(tally.geoids) for tally in tallies)])
    rows = [(start + tally.places, tally.cells, tally.kinds, tally.counts) for start, tally in zip(starts, tallies)]
    places, cells, kinds, counts = np.concatenate([np.zeros((4, 0), np.int64), *rows], axis=1)
    return Tally(geoids, places=places, cells=cells, kinds=kinds, counts=counts)


def _broken_rules(product: Product, truth: Histograms, units: Ints) -> dict[str, Bools]:
    """Find the blocks that break each rule. When the truth breaks none, every family has a solution."""
    table, block = product.table, product.hierarchy.levels[-1]
    bounds = block_bounds(product, units)
    by_type = merge_cells(truth, product.answers(product.types), product.types.size).toarray()
    has_no_unit = ((by_type > 0) & (bounds.upper == 0)).any(axis=1)
    has_too_many = ((by_type > bounds.upper) & (bounds.upper > 0)).any(axis=1)
    has_too_few = (by_type < bounds.lower).any(axis=1)
    broken = {
        f"{table}: {a(product.noun)} is in {a(block)} that has no unit of their type. Add the housing unit or facility "
        "to units, or correct the row. The product's units section says which type each kind holds.": has_no_unit,
        f"{table}: {a(block)} has more {table} of a type than its units can hold. Add the missing units, correct the "
        "rows, or raise max in the product's units section.": has_too_many,
        f"units: {a(block)} has fewer {table} of a type than its units require, such as a facility with no resident. "
        "Remove the unit, add its residents, or lower min in the product's units section.": has_too_few,
    }
    return broken | _broken_zeros(product, truth)


def _broken_zeros(product: Product, truth: Histograms) -> dict[str, Bools]:
    """Find the blocks that have a record in each structural zero."""
    is_impossible = ~product.possible_cells()[truth.indices]
    if not is_impossible.any():
        return {}
    blocks, cells = entry_rows(truth)[is_impossible], truth.indices[is_impossible]
    broken = {}
    for number, zero in enumerate(product.zeros):
        named = " and ".join(f"{axis.name} {_named(axis.labels, groups)}" for axis, groups in zero)
        fault = (
            f"{product.table}: a row falls in a structural zero of the product ({named}). Correct the row, or change "
            f"structural_zeros[{number}]."
        )
        broken[fault] = np.isin(np.arange(truth.shape[0]), blocks[product.schema.cells_in(zero)[cells]])
    return broken


def _named(labels: tuple[str, ...], groups: tuple[int, ...]) -> str:
    if len(groups) <= _MOST_NAMED:
        return " or ".join(labels[group] for group in groups)
    return f"{labels[groups[0]]} ... {labels[groups[-1]]}"
