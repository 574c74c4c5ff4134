"""The one pass over the confidential records. Tasks count their own files, and the engine regroups them by pack."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

import pyarrow as pa

from das.confidential.ingest.decode import Tally, decode, rows_by_key
from das.confidential.ingest.diagnostics import Diagnostics, Faults
from das.confidential.ingest.join import JOINED, join, joined_tallies
from das.confidential.ingest.source import (
    Packing,
    Source,
    blocks_by_area,
    check_unmarked,
    counted_tables,
    pack_areas,
    record_columns,
)
from das.engine.tasks import Engine
from das.errors import BadInput
from das.files.checked import CheckedFiles
from das.files.folder import Folder
from das.files.tables import Table
from das.model.arrays import as_arrow, positions
from das.model.hierarchy import Hierarchy
from das.model.plan import Plan
from das.store.geography import geography_batches

Report = TypeVar("Report")
_UNREADABLE = -1  # in place of a pack, for the faults of rows that have none


def plan_packs(engine: Engine, hierarchy: Hierarchy, geography: Table, blocks_per_pack: int) -> Packing:
    """Count the geography's blocks, and share them out among packs. Reads nothing confidential."""
    splits = geography.splits()
    size = sum(map(geography.folder.size, geography.files))
    blocks: Counter[str] = Counter()
    for found in engine.map("Reading the geography", partial(_count_blocks, hierarchy), splits, size=size):
        blocks.update(found)
    if not blocks:
        raise BadInput(f"{geography.uri} has no rows. List every {hierarchy.levels[-1]} in it.")
    return pack_areas(hierarchy, blocks, blocks_per_pack)


def _count_blocks(hierarchy: Hierarchy, split: Table) -> Counter[str]:
    batches = geography_batches(hierarchy, split, [])
    return sum((blocks_by_area(hierarchy, as_arrow(batch["GEOID"])) for batch in batches), Counter())


def count_into_packs(
    engine: Engine,
    plan: Plan,
    source: Source,
    areas: list[str],
    packing: Packing,
    diagnostics: Diagnostics,
    take: Callable[[int, pa.Table, list[Tally]], Report | Faults],
    *,
    scratch: Folder,
) -> list[Report]:
    """Call `take(pack, geography rows, tallies)` on the workers, once for each pack.

    The geography rows have the further columns `areas`. Refuses if any pack has faults. `scratch` is a confidential
    folder, for the records of a product that joins them to their households.
    """
    tables = {"geography": source.geography} | {name: source.tables[name] for name in counted_tables(plan.product)}
    splits: list[tuple[str, Table | CheckedFiles]] = []
    if plan.product.households:
        del tables[plan.product.table]
        joined = join(engine, plan, source, packing, diagnostics, scratch)
        splits += [(name, CheckedFiles(scratch, {name: file})) for name, file in joined.files.items()]
    splits += [(name, split) for name, table in tables.items() for split in table.splits()]
    emit = partial(_read, plan, areas, packing)
    gather = partial(_gather, packing, diagnostics, take)
    results = engine.regroup("Counting and checking the records", emit, splits, gather, len(packing.sizes))
    if plan.product.households:
        scratch.delete(JOINED)
    if faults := {fault for result in results if isinstance(result, set) for fault in result}:
        raise diagnostics.refusal(faults)
    return [result for result in results if not isinstance(result, set)]


def _read(
    plan: Plan, areas: list[str], packing: Packing, split: tuple[str, Table | CheckedFiles]
) -> Iterator[tuple[int, pa.Table | Tally | Faults]]:
    """Read one piece of one table, or one file of joined records, and give what it holds for each pack."""
    name, table = split
    if isinstance(table, CheckedFiles):
        return joined_tallies(plan.product, packing, table, name)
    if name == "geography":
        return _read_geography(plan.product.hierarchy, areas, packing, table)
    return _read_records(plan, packing, name, table)


def _read_geography(
    hierarchy: Hierarchy, areas: list[str], packing: Packing, table: Table
) -> Iterator[tuple[int, pa.Table]]:
    for rows in geography_batches(hierarchy, table, areas):
        geocodes = hierarchy.geocodes(as_arrow(rows["GEOID"]), hierarchy.pack_level)
        packs = packing.packs[positions(geocodes, packing.areas)]
        for pack, own in rows_by_key(packs):
            yield pack, rows.take(own)


def _read_records(plan: Plan, packing: Packing, name: str, table: Table) -> Iterator[tuple[int, Tally | Faults]]:
    check_unmarked(plan, table)
    for batch in filter(len, table.coded_batches(record_columns(plan.product, name, table))):
        tallies, faults = decode(plan.product, name, table, packing, batch)
        if faults:
            yield _UNREADABLE, faults
        yield from tallies


def _gather(
    packing: Packing,
    diagnostics: Diagnostics,
    take: Callable[[int, pa.Table, list[Tally]], Report | Faults],
    pack: int,
    pieces: Iterable[pa.Table | Tally | Faults],
) -> Report | set[str]:
    """Give a pack's report or, if there are faults, their messages, which hold no data."""
    pieces = list(pieces)
    if pack == _UNREADABLE:
        return diagnostics.record("rows", *(piece for piece in pieces if isinstance(piece, dict)))
    geography = [piece for piece in pieces if isinstance(piece, pa.Table)]
    # Noise is addressed by a block's rank in the geography, so a pack must be just as large as was planned.
    if sum(map(len, geography)) != packing.sizes[pack]:
        raise BadInput("The geography changed while it was being read. Run this again once it is complete.")
    result = take(pack, pa.concat_tables(geography), [piece for piece in pieces if isinstance(piece, Tally)])
    if isinstance(result, dict):
        return diagnostics.record(f"pack-{pack:05d}", result)
    return result
