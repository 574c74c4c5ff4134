"""Records joined to their households, and capped. The engine regroups the rows by key, and a task joins each group.

The guarantee rests on two things here (see `das.model.sensitivity`). What a household's records count as follows from
that household's own rows alone. And no household has more than `cap` of them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das.confidential.ingest.decode import Tally, counts_in, levels_in, places_in, read_cells, rows_by_key
from das.confidential.ingest.diagnostics import Diagnostics, Faults, rows_by_fault
from das.confidential.ingest.source import Packing, Source, check_unmarked, record_columns
from das.engine.tasks import Engine
from das.files.checked import CheckedFiles
from das.files.dialects import column_key
from das.files.digests import Digests
from das.files.folder import Folder
from das.files.parquet import parquet_bytes, parquet_table, part
from das.files.tables import Table
from das.model.arrays import Bools, Ints, as_arrow, as_texts, positions, run_starts
from das.model.codes import canonical_codes, tidy
from das.model.households import FromMembers, Households
from das.model.plan import Plan
from das.model.product import Product
from das.model.schema import Attribute
from das.model.words import a, in_words
from das.store.geography import place_columns
from das.store.release import PLAN

JOINED = "joined"  # the subfolder of their files
_BYTES_IN_A_GROUP = 1 << 23  # of the input's files, which is about a million rows of Parquet
_BETWEEN_COLUMNS = "\x1f"  # of a key
_ROUNDED = r"^\s*\d([.,]\d+)?[eE]\+\d+\s*$"  # with the sign that programs write, since a key may well be 1E5
# The columns that this adds. The input's own names are in capitals.
_KEY, _PLACE, _COUNT = "key", "place", "count"


@dataclass(frozen=True)
class _Job:
    """What every task of the join is given."""

    plan: Plan
    households: Households
    groups: int
    delimiters: dict[str, str | None]  # of the table that each of the attributes' columns comes from
    packing: Packing
    diagnostics: Diagnostics
    scratch: Folder


def join(
    engine: Engine, plan: Plan, source: Source, packing: Packing, diagnostics: Diagnostics, scratch: Folder
) -> CheckedFiles:
    """Write the records that count into a confidential folder, for `joined_tallies`. Refuses if any row has a fault."""
    product, households = plan.product, plan.product.households
    assert households is not None
    tables = {name: table for name, table in source.tables.items() if name in (product.table, households.table)}
    delimiters: dict[str, str | None] = dict.fromkeys(tables[product.table].columns, tables[product.table].delimiter)
    if households.table:
        delimiters |= dict.fromkeys(households.takes, tables[households.table].delimiter)
    size = sum(table.folder.size(file) for table in tables.values() for file in table.files)
    job = _Job(plan, households, 1 + size // _BYTES_IN_A_GROUP, delimiters, packing, diagnostics, scratch)
    splits = [(name, split) for name, table in tables.items() for split in table.splits()]
    title = "Joining the records to their households"
    results = engine.regroup(title, partial(_by_key, job), splits, partial(_join_group, job), job.groups)
    if faults := {fault for result in results if isinstance(result, set) for fault in result}:
        raise diagnostics.refusal(faults)
    written = [files for files in results if isinstance(files, dict)]
    return CheckedFiles(scratch, {name: file for files in written for name, file in files.items()})


def joined_tallies(product: Product, packing: Packing, joined: CheckedFiles, name: str) -> Iterator[tuple[int, Tally]]:
    """Read one of the files that `join` wrote, and give its tally for each pack."""
    rows = parquet_table(joined.read(name))
    geoids = as_arrow(rows[_PLACE])
    packs = packing.packs[positions(product.hierarchy.geocodes(geoids, product.hierarchy.pack_level), packing.areas)]
    cells, counts = rows["cell"].to_numpy(), rows[_COUNT].to_numpy()
    for pack, own in rows_by_key(packs):
        places = geoids.take(own).dictionary_encode()
        no_kinds = np.full(len(own), -1, np.int32)
        yield pack, Tally(places.dictionary, places.indices.to_numpy(), cells[own], no_kinds, counts[own])


def kept_under_cap(household: Ints, ranks: Ints, counts: Ints, cap: int) -> Ints:
    """Say how many of each row's records count: in each household, the first `cap` in the order of their ranks.

    Rows of one household that have the same rank must be alike, so that their own order makes no difference.
    """
    order = np.lexsort((ranks, household))
    before = np.cumsum(counts[order]) - counts[order]
    starts = run_starts(household[order])
    before -= np.repeat(before[starts], np.diff(starts, append=len(order)))
    kept = np.empty_like(counts)
    kept[order] = np.clip(cap - before, 0, counts[order])
    return kept


def _hashes(values: np.ndarray) -> Ints:
    """Hash texts, or whole numbers, alike in every process. No two numbers have the same hash."""
    from pandas.util import hash_array  # slow to import, and only a join needs it

    return hash_array(values, categorize=False)


def _by_key(job: _Job, split: tuple[str, Table]) -> Iterator[tuple[int, tuple[bool, pa.Table] | Faults]]:
    """Read one piece of one table, and send each row to its key's group, with whether it is a member's."""
    (name, table), product = split, job.plan.product
    check_unmarked(job.plan, table)
    columns = record_columns(product, name, table)
    places = place_columns(product.hierarchy, table)
    is_of_members = name == product.table
    needed = job.households.own_columns(product.schema) if is_of_members else job.households.takes
    for batch in filter(len, table.coded_batches(columns)):
        counts, count_faults = counts_in(product, name, batch)
        keys, key_faults = _keys(job, batch)
        faults, geoids = pc.coalesce(key_faults, pa.array(count_faults, pa.string())), pa.nulls(len(batch), pa.string())
        if set(places) <= set(columns):  # a table of households need not say where they are
            geoids, place_faults = places_in(product, job.packing, batch.select(places))
            faults = pc.coalesce(place_faults, faults)
        if faults.null_count < len(faults):
            yield 0, rows_by_fault(name, batch, faults)
        added = {_KEY: keys, _PLACE: geoids, _COUNT: counts}
        rows = pa.table(added | {column: batch[column] for column in needed})
        # A rounded key would also seem to be repeated, and to be in many places.
        rows = rows.filter(pc.and_(key_faults.is_null(), pa.array(counts != 0)))
        coded = as_arrow(rows[_KEY]).dictionary_encode()
        groups = (_hashes(as_texts(coded.dictionary)) % job.groups)[coded.indices.to_numpy()]
        for group, own in rows_by_key(groups):
            yield group, (is_of_members, rows.take(own))


def _keys(job: _Job, batch: pa.RecordBatch) -> tuple[pa.Array, pa.Array]:
    """Give each row's key, in the form in which keys are compared, and its fault or null.

    A key is blank if any of its columns is.
    """
    hierarchy, parts, is_rounded = job.plan.product.hierarchy.of_input, [], np.zeros(len(batch), bool)
    for name in job.households.key:
        codes, rows = batch[name].dictionary, batch[name].indices
        if not hierarchy.widths and name in map(column_key, hierarchy.columns):  # as a place is read: NA may be one
            parts.append(tidy(codes).take(rows))
        else:
            parts.append(canonical_codes(codes).take(rows))
            is_rounded |= pc.match_substring_regex(codes, _ROUNDED).take(rows).to_numpy(zero_copy_only=False)
    keys = pc.binary_join_element_wise(*parts, _BETWEEN_COLUMNS)
    for codes in parts:
        keys = pc.if_else(pc.equal(codes, ""), "", keys)
    fault = (
        f"{_key_name(job)} was saved in scientific notation, which destroys digits. Export the file again from its "
        "source, with the column formatted as text."
    )
    return keys, _where(is_rounded, fault)


def _join_group(job: _Job, group: int, pieces: Iterable[tuple[bool, pa.Table] | Faults]) -> Digests | set[str]:
    """Join and cap the households whose keys fall in one group. If there are faults, gives their messages instead."""
    pieces = list(pieces)
    found = [piece for piece in pieces if isinstance(piece, dict)]
    of_members = [piece[1] for piece in pieces if isinstance(piece, tuple) and piece[0]]
    of_homes = [piece[1] for piece in pieces if isinstance(piece, tuple) and not piece[0]]
    homes = _together(of_homes) if of_homes else None
    if homes is not None:
        homes = homes.filter(pc.not_equal(homes[_KEY], ""))  # a vacant unit needs no key
        found.append(_repeated_keys(job, homes))
    records = None
    if of_members:
        records, faults = _records(job, _together(of_members), homes)
        found.append(faults)
    if any(found):
        return job.diagnostics.record(f"households-{group:05d}", *found)
    if records is None:
        return {}
    written = job.scratch.put(f"{JOINED}/{part(group)}", parquet_bytes(records, private=False))
    if not job.scratch.exists(PLAN):  # a straggler, whose run has been stopped and cleared meanwhile
        job.scratch.delete()
    return written


def _together(pieces: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(pieces).unify_dictionaries().combine_chunks()


def _repeated_keys(job: _Job, homes: pa.Table) -> Faults:
    """Find the households' rows that share a key."""
    number = as_arrow(homes[_KEY]).dictionary_encode().indices.to_numpy()
    is_repeated = np.bincount(number, homes[_COUNT].to_numpy())[number] > 1
    fault = (
        f"two rows have the same {_key_name(job)}. Keep one row for each household. If it is unique only within an "
        "area, add that area's columns to households.key. If a spreadsheet rounded it, export it again as text."
    )
    return rows_by_fault(str(job.households.table), homes, _where(is_repeated, fault))


def _records(job: _Job, members: pa.Table, homes: pa.Table | None) -> tuple[pa.Table | None, Faults]:
    """Count the records that the cap keeps, by place and cell; or else find the faults of the members' rows."""
    product, households = job.plan.product, job.households
    keys = as_arrow(members[_KEY]).dictionary_encode()
    household = keys.indices.to_numpy()
    is_record = np.ones(len(members), bool)
    for rows in households.left_out:
        is_record &= _levels(job, rows, members) < 0
    home = np.full(len(members), -1)
    if homes is not None:
        home = positions(keys.dictionary, homes[_KEY])[household]
    if faults := _key_faults(job, members, homes, household=household, home=home, is_record=is_record):
        return None, faults
    if not is_record.any():
        return None, {}

    for shared in households.from_members:
        members = members.append_column(shared.name, _from_members(job, shared, members, household))
    records, household = members.filter(is_record), household[is_record]
    for name in households.takes:
        assert homes is not None  # or every record would have been an orphan
        records = records.append_column(name, homes[name].take(home[is_record]))
    cells, faults_of_rows = read_cells(product, records.combine_chunks().to_batches()[0], job.delimiters)
    joined = f"{product.table} joined to {households.table}" if households.takes else product.table
    if faults := rows_by_fault(joined, records, pa.array(faults_of_rows, pa.string())):
        return None, faults

    # The key makes each household's order its own, so that the cap favours no kind of member.
    ranks = _hashes(_hashes(as_texts(keys.dictionary))[household] + cells.astype(np.uint64))
    kept = kept_under_cap(household, ranks, records[_COUNT].to_numpy(), households.cap)
    counted = pa.table({_PLACE: records[_PLACE], "cell": cells.astype(np.int32), _COUNT: kept}).filter(kept > 0)
    sums = counted.group_by([_PLACE, "cell"], use_threads=False).aggregate([(_COUNT, "sum")])
    return sums.rename_columns({f"{_COUNT}_sum": _COUNT}), {}


def _key_faults(
    job: _Job, members: pa.Table, homes: pa.Table | None, *, household: Ints, home: Ints, is_record: Bools
) -> Faults:
    """Find the members that have no key, no household, or another place than their household's."""
    product, table, key = job.plan.product, job.households.table, _key_name(job)
    has_key = pc.not_equal(members[_KEY], "").to_numpy()
    a_member = np.empty(household.max() + 1, np.int64)
    a_member[household] = np.arange(len(members))
    places = members[_PLACE].take(a_member[household])
    if homes is not None:
        places = pc.coalesce(homes[_PLACE].take(pa.array(home, mask=home < 0)), places)
    is_elsewhere = has_key & pc.not_equal(members[_PLACE], places).fill_null(False).to_numpy()
    faults = pc.coalesce(
        _where(
            is_record & ~has_key,
            f"{a(product.noun)} has no {key}. Fill it in, or list those who are in no household under "
            "households.leave_out in the product.",
        ),
        _where(
            has_key & (home < 0) & (table is not None),
            f"a row has a {key} that no row of {table} has. Add its household there, or correct the row. "
            "Both tables must write it alike, with no marks for thousands.",
        ),
        _where(
            is_elsewhere,
            f"a row is in another {in_words(product.hierarchy.levels[-1])} than its household, or than other rows with "
            f"its {key}. Correct those rows or, if {key} is unique only within an area, add that area's columns to "
            "households.key.",
        ),
    )
    return rows_by_fault(product.table, members, faults)


def _from_members(job: _Job, shared: FromMembers, members: pa.Table, household: Ints) -> pa.Array:
    """Give each member the first of some codes that anyone in their household has, or a blank."""
    none = shared.codes.size
    levels = _levels(job, shared.codes, members)
    first = np.full(household.max() + 1, none)
    np.minimum.at(first, household[levels >= 0], levels[levels >= 0])
    return pa.DictionaryArray.from_arrays(first[household].astype(np.int32), [*shared.codes.labels, ""])


def _levels(job: _Job, attribute: Attribute, members: pa.Table) -> Ints:
    return levels_in(attribute, members.to_batches()[0], job.delimiters)


def _key_name(job: _Job) -> str:
    return "/".join(job.households.key)


def _where(is_faulty: Bools, fault: str) -> pa.Array:
    return pc.if_else(is_faulty, fault, None)
