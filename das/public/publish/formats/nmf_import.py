"""The Bureau's published measurements as a sealed folder of our own, which `estimate` and `query` can take."""

import tempfile
from collections.abc import Iterator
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
from das.model.tree import Geounits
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
Crosswalk = dict[str, tuple[pa.Array, pa.Array]]  # by level: the Bureau's codes, and ours


@dataclass(frozen=True)
class Import:
    run: BureauRun
    plan: Plan
    totals: dict[str, int]  # by state; empty when the blocks' totals are exact
    output: Folder


def import_nmf(engine: Engine, job: Import, states: list[str]) -> None:
    if sum(job.totals.values()) > MAX_RECORDS:
        raise too_many_records(job.plan.product.table)
    product, output, size = job.plan.product, job.output, job.run.size(states)
    done = engine.map("Reading the geounits", partial(_write_blocks, job), states, size=size)
    reports = [report for packs, _ in done for report in packs]
    source = digest(repr([report.files for report in reports]).encode())["sha256"]
    public = write_public(
        job.plan, output, reports, exact_totals=job.totals, geography_sha256=source, blocks_per_pack=pack_size(product)
    )
    release = Release(output, public, job.plan)
    files = dict(release.files)
    for written in engine.map("Copying the measurements", partial(_write_packs, job), states, size=size):
        files |= written
    tree = release.upper_tree()
    # The nation's measurements say nothing of some of its states alone.
    is_whole = job.run.constraint("us", "", layout.TOTAL, 1)[1].sum() == tree[0].totals[0]
    if not is_whole and product.hierarchy.levels[0] == "us":
        say("These states do not add up to the files' nation, so the nation's measurements are left out.")
    for geounits in tree[:-1]:
        level = product.hierarchy.levels[geounits.level]
        if level == "us":
            tables = list(_measurements(job, level, "", None)) if is_whole else []
        else:
            tables = [rows for state, (_, walk) in zip(states, done) for rows in _measurements(job, level, state, walk)]
        shards = [geounits.shards[positions(rows["geocode"], geounits.geocodes)] for rows in tables]
        files |= _write_shards(job, geounits.level, zip(tables, shards))
    _check_measured(release.with_files(files))
    _check_totals(release.with_files(files), tree[product.hierarchy.level("state")])
    seal = {"format_version": FORMAT_VERSION, "das_version": __version__, "sampler_version": None, "key_id": None}
    seal |= {"plan_sha256": job.plan.digest, "private": job.plan.private, "ledger": None}
    output.ensure(names.SEAL, json_bytes({**seal, "files": dict(sorted(files.items()))}))


def _spine(job: Import, state: str) -> tuple[pa.Table, Ints, Crosswalk]:
    """A state's blocks in GEOID order with their geounits, their units, and the Bureau's codes for those geounits."""
    run, levels = job.run, job.plan.product.hierarchy.levels
    codes, units = run.blocks(job.plan.product, state)
    geoids = pc.replace_substring_regex(codes, r"^.*(\d{11})\d(\d{4})$", r"\1\2")
    order = pc.sort_indices(geoids).to_numpy()
    codes, geoids, units = codes.take(order), geoids.take(order), units[order]
    theirs = {"block": codes, "block_group": pc.utf8_slice_codeunits(codes, 0, -16)}
    for level in ("state", "county", "tract"):
        if (rows := next(run.rows(level, layout.CONSTRAINTS, state, ["geocode"]), None)) is None:
            raise BadInput(f"{run.folder.uri} has no {layout.LEVELS[level]} constraints for state {state}. Fetch them.")
        theirs[level] = pc.utf8_slice_codeunits(codes, 0, len(rows["geocode"][0].as_py()))
    suffix = pc.if_else(pc.starts_with(codes, "1"), "-AIAN", "")
    ours = {level: HIERARCHY.geocodes(geoids, HIERARCHY.level(level)) for level in levels}
    ours |= {level: pc.binary_join_element_wise(ours[level], suffix, "") for level in ("state", "county", "tract")}
    if not _is_same_partition(ours["block_group"], theirs["block_group"]):
        serial = pc.utf8_slice_codeunits(theirs["block_group"], len(theirs["tract"][0].as_py()))
        ours["block_group"] = pc.binary_join_element_wise(ours["tract"], pc.utf8_lpad(serial, 3, "0"), "-")
    is_sound = pc.all(pc.match_substring_regex(geoids, rf"^{state}\d{{13}}$")).as_py()
    if not is_sound or not all(_is_same_partition(ours[level], theirs[level]) for level in theirs):
        raise BadInput(
            f"{run.folder.uri}: the geocodes of state {state} do not nest as its blocks do. Check the files."
        )
    return pa.table({"GEOID": geoids, **ours}), units, {level: (theirs[level], ours[level]) for level in theirs}


def _is_same_partition(a: pa.Array, b: pa.Array) -> bool:
    return np.array_equal(positions(a, a), positions(b, b))


def _pack_numbers(product: Product, state: str, blocks: pa.Table) -> Ints:
    starts = run_starts(as_texts(pc.utf8_slice_codeunits(blocks["GEOID"], 0, 11)))
    sizes = np.diff(starts, append=len(blocks))
    return int(state) * _PACKS_PER_STATE + np.repeat(consecutive_batches(sizes, pack_size(product)), sizes)


def _write_blocks(job: Import, state: str) -> tuple[list[PackReport], Crosswalk]:
    """Also returns the crosswalk for the levels above the packs."""
    product, (blocks, units, walk) = job.plan.product, _spine(job, state)
    packs = _pack_numbers(product, state, blocks)
    reports: list[PackReport] = []
    for rows in np.split(np.arange(len(packs)), run_starts(packs)[1:]):
        pack, own = int(packs[rows[0]]), blocks.take(rows)
        files = job.output.put(
            names.geography_file(pack), parquet_bytes(own.select(["GEOID"]), private=job.plan.private)
        )
        more = {"ordinal": rows, "total": np.full(len(rows), -1) if job.totals else units[rows].sum(1)}
        own = pa.table({**dict(zip(own.column_names, own.columns)), **more, "units": units_column(units[rows])})
        reports.append(write_blocks(job.plan, job.output, pack, own, files))
    if (
        job.totals
        and product.units
        and not (units @ product.units.least).sum() <= job.totals[state] <= (units @ product.units.most).sum()
    ):
        raise BadInput(f"The total given for state {state} does not fit its units. Check source.totals.")
    return reports, {level: (walk[level][0].unique(), walk[level][1].unique()) for level in ("state", "county")}


def _write_packs(job: Import, state: str) -> Digests:
    product, (blocks, _, walk) = job.plan.product, _spine(job, state)
    packs = _pack_numbers(product, state, blocks)
    files: Digests = {}
    for level in range(product.hierarchy.pack_level, len(product.hierarchy.levels)):
        name = product.hierarchy.levels[level]
        pack_of = dict(zip(as_texts(blocks[name]), packs.tolist()))
        tables = _measurements(job, name, state, walk)
        files |= _write_shards(
            job, level, ((t, np.array([pack_of[c] for c in as_texts(t["geocode"])])) for t in tables)
        )
    return files


def _measurements(job: Import, level: str, state: str, walk: Crosswalk | None) -> Iterator[pa.Table]:
    """Rows as in our own `nmf/`."""
    product, where = job.plan.product, f"{job.run.folder.uri}, {layout.LEVELS[level]}"
    ours = dict(zip(*map(as_texts, walk[level]))) if walk else {}
    queries = [layout.query_name(query).replace(" ", "") for query in product.queries]
    sizes = np.array([query.size for query in product.queries])
    for rows in job.run.rows(level, layout.QUERIES, state, ["geocode", "query_name", "value", "variance"]):
        query = positions(pc.replace_substring(as_arrow(rows["query_name"]), " ", ""), queries)
        if (query < 0).any() or (rows["value"].value_lengths().to_numpy(False) != sizes[query]).any():
            raise BadInput(f"{where}: a row is not a query of {product.name}. Give a redistricting run.")
        geocodes = [ours.get(code) if walk else product.hierarchy.root for code in as_texts(rows["geocode"])]
        if None in geocodes:
            raise BadInput(
                f"{where}: a geounit of state {state} is measured, and has no blocks. Fetch the files again."
            )
        distinct, which = np.unique(rows["variance"].to_numpy(False), return_inverse=True)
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


def _write_shards(job: Import, level: int, tables: Iterator[tuple[pa.Table, Ints]]) -> Digests:
    """Rows come in any order, and a state's may not fit in memory, so they wait on disk."""
    files: Digests = {}
    with ExitStack() as stack:
        spools = {}
        for rows, shards in tables:
            for shard in np.unique(shards).tolist():
                if shard not in spools:
                    file = stack.enter_context(tempfile.TemporaryFile())
                    spools[shard] = file, pa.ipc.new_stream(file, rows.schema)
                spools[shard][1].write_table(rows.filter(shards == shard))
        for shard, (file, writer) in spools.items():
            writer.close()
            file.seek(0)
            rows = pa.ipc.open_stream(file).read_all()
            if len(rows.group_by(["geocode", "query"]).aggregate([])) < len(rows):
                raise BadInput(f"{job.run.folder.uri} has two answers to one query. Remove the repeated file.")
            files |= job.output.put(
                names.level_file("nmf", job.plan.product, level, shard), nmf_bytes(rows, private=job.plan.private)
            )
    return files


def _check_measured(release: Release) -> None:
    """Every geounit but the root and the only children needs its detailed query."""
    product = release.product
    detailed = [query.name for query in product.queries].index("detailed")
    shards = [shard for level in release.shards() for shard in level]
    if not read_root(release, shards[0].geounits).weights[0, detailed]:
        raise BadInput("The files hold no measurements for the states. Fetch State.parquet/DPQuery.")
    for shard in shards:
        for geounits in release.pack(shard).tree if shard.is_pack else [shard.geounits]:
            is_measured = read_measurements(release, geounits, [shard.number]).weights[:, detailed] > 0
            missing = geounits.geocodes[(geounits.reach > 0) & ~is_measured]
            if len(missing) and product.hierarchy.levels[geounits.level] != "us":
                raise BadInput(
                    f"The files hold no measurements for {missing[0]}. Fetch every DPQuery file of its state."
                )


def _check_totals(release: Release, parts: Geounits) -> None:
    """A wrong total, or a part of a state that was not fetched, would push people into the wrong blocks."""
    product = release.product
    if product.exact_level != parts.level:
        return
    measured = read_measurements(release, parts, parts.shards)
    (state, first) = parts.area_groups()
    sizes = np.array([query.size for query in product.queries])
    for number, at in enumerate(first):
        rows = np.flatnonzero(state == number)
        precisions = (measured.weights[rows] / sizes).min(0)
        if precisions.any():
            query = precisions.argmax()
            found = measured.values[measured.offsets[rows, query, None] + np.arange(sizes[query])].sum()
            if abs(found - parts.totals[at]) > _UNBELIEVABLE * (len(rows) / precisions[query]) ** 0.5:
                raise BadInput(
                    f"State {parts.areas[at]} is measured at about {found:,}, and its given total is "
                    f"{parts.totals[at]:,}. Correct source.totals, or fetch its parts State=0.. and State=1.. alike."
                )
