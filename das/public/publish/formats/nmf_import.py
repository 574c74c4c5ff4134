"""The Bureau's published measurements as a sealed folder of our own, which `estimate` and `query` can take."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from das import __version__
from das.engine.tasks import Engine
from das.errors import BadInput
from das.files.digests import Digests, digest, json_bytes
from das.files.folder import Folder
from das.files.parquet import parquet_bytes
from das.model.arrays import Ints, as_arrow, as_texts, consecutive_batches, positions, run_starts
from das.model.budget import GAUSSIAN, variance
from das.model.plan import FORMAT_VERSION, Plan
from das.model.product import MAX_RECORDS, Product, too_many_records
from das.model.tree import Geounits, Tree
from das.model.us.census import HIERARCHY
from das.progress import say
from das.public.publish.formats import nmf_layout as layout
from das.public.publish.formats.nmf_source import BureauRun, noise_with
from das.public.release.reading import read_measurements, read_root
from das.store import release as names
from das.store.nmf import nmf_bytes
from das.store.public import PackReport, pack_size, units_column, write_blocks, write_public
from das.store.release import Release

_PACKS_PER_STATE = 1000  # so that each state can number its own
_UNBELIEVABLE = 12  # standard errors
_TRACT_DIGITS = 11  # of a GEOID
_BLOCK_CHARACTERS = 16  # that the Bureau's code for a block adds to its block group's


@dataclass(frozen=True)
class Import:
    """What an import reads, and where it writes."""

    run: BureauRun
    plan: Plan
    totals: dict[str, int]  # by state; empty when the blocks' totals are exact
    output: Folder


@dataclass(frozen=True)
class _Crosswalk:
    """The Bureau's codes for some geounits of one level, and ours in the same order."""

    theirs: pa.Array
    ours: pa.Array


@dataclass(frozen=True)
class _Spine:
    """One state's blocks, in GEOID order."""

    blocks: pa.Table  # GEOID, and our geocode at each level
    units: Ints  # by block, then kind
    crosswalks: dict[str, _Crosswalk]  # by level, with a row for each block


@dataclass(frozen=True)
class _StateReport:
    """What the task that wrote a state's blocks tells the driver."""

    state: str
    packs: list[PackReport]
    crosswalks: dict[str, _Crosswalk]  # for the levels above the packs


def import_nmf(engine: Engine, job: Import, states: list[str]) -> None:
    """Write the public files and the measurements of these states, check them, and seal them."""
    if sum(job.totals.values()) > MAX_RECORDS:
        raise too_many_records(job.plan.product.table)
    product, output, size = job.plan.product, job.output, job.run.size(states)
    reports = engine.map("Reading the geounits", partial(_write_blocks, job), states, size=size)
    packs = [pack for report in reports for pack in report.packs]
    source = digest(repr([pack.files for pack in packs]).encode())["sha256"]
    public = write_public(
        job.plan, output, packs, exact_totals=job.totals, geography_sha256=source, blocks_per_pack=pack_size(product)
    )
    release = Release(output, public, job.plan)
    files = dict(release.files)
    for written in engine.map("Copying the measurements", partial(_write_packs, job), states, size=size):
        files |= written
    tree = release.upper_tree()
    files |= _write_upper(job, tree, reports)
    _check_measured(release.with_files(files))
    _check_totals(release.with_files(files), tree[product.hierarchy.level("state")])
    seal = {
        "format_version": FORMAT_VERSION,
        "das_version": __version__,
        "sampler_version": None,
        "key_id": None,
        "plan_sha256": job.plan.digest,
        "private": job.plan.private,
        "ledger": None,
        "files": dict(sorted(files.items())),
    }
    output.ensure(names.SEAL, json_bytes(seal))


def _spine(job: Import, state: str) -> _Spine:
    """Work out a state's geounits from the Bureau's codes for its blocks."""
    run, levels = job.run, job.plan.product.hierarchy.levels
    codes, units = run.blocks(job.plan.product, state)
    geoids = pc.replace_substring_regex(codes, r"^.*(\d{11})\d(\d{4})$", r"\1\2")
    order = pc.sort_indices(geoids).to_numpy()
    codes, geoids, units = codes.take(order), geoids.take(order), units[order]

    theirs = {"block": codes, "block_group": pc.utf8_slice_codeunits(codes, 0, -_BLOCK_CHARACTERS)}
    ours = {level: HIERARCHY.geocodes(geoids, HIERARCHY.level(level)) for level in levels}
    tribal_suffix = pc.if_else(pc.starts_with(codes, "1"), "-AIAN", "")
    for level in ("state", "county", "tract"):
        rows = next(run.rows(level, layout.CONSTRAINTS, state, ["geocode"]), None)
        if rows is None:
            raise BadInput(f"{run.folder.uri} has no {layout.LEVELS[level]} constraints for state {state}. Fetch them.")
        theirs[level] = pc.utf8_slice_codeunits(codes, 0, len(rows["geocode"][0].as_py()))
        ours[level] = pc.binary_join_element_wise(ours[level], tribal_suffix, "")
    if not _is_same_partition(ours["block_group"], theirs["block_group"]):  # an optimized spine regroups the blocks
        serial = pc.utf8_slice_codeunits(theirs["block_group"], len(theirs["tract"][0].as_py()))
        ours["block_group"] = pc.binary_join_element_wise(ours["tract"], pc.utf8_lpad(serial, 3, "0"), "-")

    is_sound = pc.all(pc.match_substring_regex(geoids, rf"^{state}\d{{13}}$")).as_py()
    if not is_sound or not all(_is_same_partition(ours[level], theirs[level]) for level in theirs):
        raise BadInput(
            f"{run.folder.uri}: the geocodes of state {state} do not nest as its blocks do. Check the files."
        )
    crosswalks = {level: _Crosswalk(theirs=theirs[level], ours=ours[level]) for level in theirs}
    return _Spine(pa.table({"GEOID": geoids, **ours}), units, crosswalks)


def _is_same_partition(a: pa.Array, b: pa.Array) -> bool:
    return np.array_equal(positions(a, a), positions(b, b))


def _pack_numbers(product: Product, state: str, blocks: pa.Table) -> Ints:
    """Give each block's pack. A tract is never split."""
    starts = run_starts(as_texts(pc.utf8_slice_codeunits(blocks["GEOID"], 0, _TRACT_DIGITS)))
    sizes = np.diff(starts, append=len(blocks))
    return int(state) * _PACKS_PER_STATE + np.repeat(consecutive_batches(sizes, pack_size(product)), sizes)


def _write_blocks(job: Import, state: str) -> _StateReport:
    """Write the geography and the invariants of a state's packs."""
    product, spine = job.plan.product, _spine(job, state)
    packs = _pack_numbers(product, state, spine.blocks)
    reports = []
    for rows in np.split(np.arange(len(packs)), run_starts(packs)[1:]):
        pack, blocks, units = int(packs[rows[0]]), spine.blocks.take(rows), spine.units[rows]
        geography = parquet_bytes(blocks.select(["GEOID"]), private=job.plan.private)
        files = job.output.put(names.geography_file(pack), geography)
        columns = dict(zip(blocks.column_names, blocks.columns))
        columns["ordinal"] = rows
        columns["total"] = np.full(len(rows), -1) if job.totals else units.sum(1)
        columns["units"] = units_column(units)
        reports.append(write_blocks(job.plan, job.output, pack, pa.table(columns), files))
    if job.totals and product.units:
        least, most = (spine.units @ product.units.least).sum(), (spine.units @ product.units.most).sum()
        if not least <= job.totals[state] <= most:
            raise BadInput(f"The total given for state {state} does not fit its units. Check source.totals.")
    upper = {}
    for level in ("state", "county"):
        by_block = spine.crosswalks[level]
        upper[level] = _Crosswalk(theirs=by_block.theirs.unique(), ours=by_block.ours.unique())
    return _StateReport(state, reports, upper)


def _write_packs(job: Import, state: str) -> Digests:
    """Write a state's measurements from the pack level down."""
    product, spine = job.plan.product, _spine(job, state)
    packs = _pack_numbers(product, state, spine.blocks)
    files: Digests = {}
    for level in range(product.hierarchy.pack_level, len(product.hierarchy.levels)):
        name = product.hierarchy.levels[level]
        pack_of = dict(zip(as_texts(spine.blocks[name]), packs.tolist()))
        tables = _measurements(job, name, state, spine.crosswalks[name])
        files |= _write_shards(job, level, tables, pack_of)
    return files


def _write_upper(job: Import, tree: Tree, reports: list[_StateReport]) -> Digests:
    """Write the measurements of the levels above the packs."""
    levels = job.plan.product.hierarchy.levels
    # The nation's measurements say nothing of some of its states alone.
    _, nation_total = job.run.constraint("us", "", layout.TOTAL, width=1)
    is_whole = nation_total.sum() == tree[0].totals[0]
    if not is_whole and levels[0] == "us":
        say("These states do not add up to the files' nation, so the nation's measurements are left out.")
    files: Digests = {}
    for geounits in tree[:-1]:
        name = levels[geounits.level]
        tables: list[pa.Table] = []
        if name != "us":
            for report in reports:
                tables += _measurements(job, name, report.state, report.crosswalks[name])
        elif is_whole:
            tables += _measurements(job, name, state="", crosswalk=None)
        shard_of = dict(zip(geounits.geocodes, geounits.shards.tolist()))
        files |= _write_shards(job, geounits.level, tables, shard_of)
    return files


def _measurements(job: Import, level: str, state: str, crosswalk: _Crosswalk | None) -> Iterator[pa.Table]:
    """Read a state's measurements at one level, as rows of our own `nmf/`. The nation needs no crosswalk."""
    product, where = job.plan.product, f"{job.run.folder.uri}, {layout.LEVELS[level]}"
    ours = dict(zip(as_texts(crosswalk.theirs), as_texts(crosswalk.ours))) if crosswalk else {}
    queries = [layout.query_name(query).replace(" ", "") for query in product.queries]
    sizes = np.array([query.size for query in product.queries])
    for rows in job.run.rows(level, layout.QUERIES, state, ["geocode", "query_name", "value", "variance"]):
        query = positions(pc.replace_substring(as_arrow(rows["query_name"]), " ", ""), queries)
        if (query < 0).any() or (rows["value"].value_lengths().to_numpy(zero_copy_only=False) != sizes[query]).any():
            raise BadInput(f"{where}: a row is not a query of {product.name}. Give a redistricting run.")
        if crosswalk:
            geocodes = [ours.get(code) for code in as_texts(rows["geocode"])]
        else:
            geocodes = [product.hierarchy.root] * len(rows)
        if None in geocodes:
            raise BadInput(
                f"{where}: a geounit of state {state} is measured, and has no blocks. Fetch the files again."
            )
        distinct, which = np.unique(rows["variance"].to_numpy(zero_copy_only=False), return_inverse=True)
        noises = [noise_with(float(each), product) for each in distinct]
        yield pa.table(
            {
                "geocode": as_arrow(geocodes),
                "query": pa.array([each.name for each in product.queries]).take(query),
                "variance": np.array([variance(noise) for noise in noises])[which],
                "value": rows["value"].cast(pa.list_(pa.int32())),
                "mechanism": pa.repeat(GAUSSIAN, len(rows)),
                "scale": pa.array([str(noise.scale) for noise in noises]).take(which),
            }
        )


def _write_shards(job: Import, level: int, tables: Iterable[pa.Table], shard_of: dict[str, int]) -> Digests:
    """Sort a level's rows into a file for each shard. `shard_of` gives each geocode's.

    Rows come in any order, and a state's may not fit in memory, so they wait on disk.
    """
    files: Digests = {}
    with ExitStack() as stack:
        spools, writers = {}, {}
        for rows in tables:
            shards = np.array([shard_of[geocode] for geocode in as_texts(rows["geocode"])])
            for shard in np.unique(shards).tolist():
                if shard not in spools:
                    spools[shard] = stack.enter_context(tempfile.TemporaryFile())
                    writers[shard] = pa.ipc.new_stream(spools[shard], rows.schema)
                writers[shard].write_table(rows.filter(shards == shard))
        for shard, file in spools.items():
            writers[shard].close()
            file.seek(0)
            rows = pa.ipc.open_stream(file).read_all()
            if len(rows.group_by(["geocode", "query"]).aggregate([])) < len(rows):
                raise BadInput(f"{job.run.folder.uri} has two answers to one query. Remove the repeated file.")
            name = names.level_file("nmf", job.plan.product, level, shard)
            files |= job.output.put(name, nmf_bytes(rows, private=job.plan.private))
    return files


def _check_measured(release: Release) -> None:
    """Refuse files that lack a geounit's detailed query. Only the nation and only children may lack it."""
    product = release.product
    detailed = [query.name for query in product.queries].index("detailed")
    shards = [shard for level in release.shards() for shard in level]
    if not read_root(release, shards[0].geounits).weights[0, detailed]:
        raise BadInput("The files hold no measurements for the states. Fetch State.parquet/DPQuery.")
    for shard in shards:
        tree = release.pack(shard).tree if shard.is_pack else (shard.geounits,)
        for geounits in tree:
            is_measured = read_measurements(release, geounits, [shard.number]).weights[:, detailed] > 0
            missing = geounits.geocodes[(geounits.reach > 0) & ~is_measured]
            if len(missing) and product.hierarchy.levels[geounits.level] != "us":
                raise BadInput(
                    f"The files hold no measurements for {missing[0]}. Fetch every DPQuery file of its state."
                )


def _check_totals(release: Release, states: Geounits) -> None:
    """Refuse a state's total that is far from what its most precise query adds up to.

    A wrong total, or tribal land that was not fetched, would push people into the wrong blocks.
    """
    product = release.product
    if product.exact_level != states.level:
        return
    measured = read_measurements(release, states, states.shards)
    state, first = states.area_groups()
    sizes = np.array([query.size for query in product.queries])
    for number, at in enumerate(first):
        rows = np.flatnonzero(state == number)
        precisions = (measured.weights[rows] / sizes).min(0)
        if precisions.any():
            query = precisions.argmax()
            found = measured.values[measured.offsets[rows, query, None] + np.arange(sizes[query])].sum()
            standard_error = (len(rows) / precisions[query]) ** 0.5
            if abs(found - states.totals[at]) > _UNBELIEVABLE * standard_error:
                raise BadInput(
                    f"State {states.areas[at]} is measured at about {found:,}, and its given total is "
                    f"{states.totals[at]:,}. Correct source.totals, or fetch its parts State=0.. and State=1.. alike."
                )
