"""From a sealed Noisy Measurement File to the MDF and microdata: a pass up the tree, then the families downward."""

import itertools
from collections import Counter
from dataclasses import asdict, dataclass, replace
from functools import partial

from das import __version__
from das.estimate.basis import basis_of
from das.estimate.family import Solver
from das.estimate.gls import Estimates, from_children
from das.estimate.level import solve_level
from das.estimate.measurements import Measurements
from das.estimate.repair import repair
from das.model.arrays import Histograms, merge_rows
from das.model.bounds import block_bounds, parent_bounds
from das.model.tree import Geounits, Shard
from das.release.method import Method
from das.release.reading import pack_bounds, pack_estimates, pack_measurements, read_measurements, read_root
from das.release.summaries import Summary, read_summaries, summary_file, write_summary
from das.spark import Cluster
from das.store.files import Digests, Folder, digest, json_bytes, parquet_bytes
from das.store.mdf import mdf_bytes, read_mdf
from das.store.microdata import microdata_table
from das.store.release import CERTIFICATE, SEAL, Release, level_file, microdata_file

_ATTEMPT = "estimate.json"
Solved = tuple[Digests, Counter[str]]  # the files written, and a tally of the families


@dataclass(frozen=True)
class Job:
    release: Release
    staging: Folder
    method: Method

    @property
    def drafts(self) -> Release:
        """Where the levels above the packs are solved into. If blocks may yet be repaired, those are not final."""
        return replace(self.release, folder=self.staging, prefix="draft/") if _is_repaired(self) else self.release


def _is_repaired(job: Job) -> bool:
    units = job.release.product.units
    return bool(job.release.product.partition and units and units.holds)


def solve_tree(cluster: Cluster, job: Job) -> Solved:
    _begin(job)
    levels, shards_by_level = job.release.product.hierarchy.levels, job.release.shards()
    for shards in reversed(shards_by_level):
        level, on_driver = shards[0].level, shards[0].level < 2 and not shards[0].is_pack
        cluster.map(f"Summing up to {levels[level]}", partial(_summarise, job), shards, on_driver)
    root = shards_by_level[0]
    files, tally = cluster.map(f"Solving {levels[0]}", partial(_solve, job, None), root, on_driver=True)[0]
    for shards in shards_by_level:
        level, is_pack = shards[0].level, shards[0].is_pack
        title = f"Solving {levels[level + 1]}" + (f" to {levels[-1]}" if level + 2 < len(levels) and is_pack else "")
        task = partial(_solve, replace(job, release=job.release.with_files(files)), level)
        results = cluster.map(title, task, shards, on_driver=level == 0 and not is_pack)
        if is_pack and _is_repaired(job):
            files = {}
        for written, solved in results:
            files |= written
            tally += solved
    return files | (_sum_again(cluster, job, shards_by_level) if _is_repaired(job) else {}), tally


def _sum_again(cluster: Cluster, job: Job, shards_by_level: list[list[Shard]]) -> Digests:
    """The levels above the packs, from the repaired blocks."""
    files: Digests = {}
    for shards in reversed(shards_by_level[:-1]):
        title = f"Summing the repairs up to {job.release.product.hierarchy.levels[shards[0].level]}"
        for written in cluster.map(title, partial(_sum_shard, job), shards, on_driver=shards[0].level < 2):
            files |= written
    root = shards_by_level[0][0].geounits
    return files | _write_mdf(job.release, 0, root, _read_sums(job, root))[0]


def _sum_shard(job: Job, shard: Shard) -> Digests:
    assert shard.children is not None
    files, counts = _write_mdf(job.release, shard.number, shard.children, _read_sums(job, shard.children))
    _write_sums(job, shard, merge_rows(counts, shard.children.parents, len(shard.geounits)))
    return files


def _write_sums(job: Job, shard: Shard, counts: Histograms) -> None:
    data = mdf_bytes(job.release.product.schema, shard.geounits.geocodes, counts)
    job.staging.write(level_file("draft/sums", job.release.product, shard.level, shard.number), data)


def _read_sums(job: Job, geounits: Geounits) -> Histograms:
    product = job.release.product
    names = (level_file("draft/sums", product, geounits.level, shard) for shard in set(geounits.shards.tolist()))
    return read_mdf(product.schema, map(job.staging.read, names), geounits.geocodes)


def _begin(job: Job) -> None:
    """Keep an earlier attempt's work only if it had the same measurements and method. It costs no privacy to redo."""
    attempt = {**asdict(job.method), "das_version": __version__, "seal": job.release.folder.digest(SEAL)}
    if not job.staging.exists(_ATTEMPT) or job.staging.read_json(_ATTEMPT) != attempt:
        discard_estimates(job)
        job.staging.write(_ATTEMPT, json_bytes(attempt))


def discard_estimates(job: Job) -> None:
    clear_staging(job.staging)
    for name in ("mdf", "microdata", CERTIFICATE):
        job.release.folder.delete(name)


def clear_staging(staging: Folder) -> None:
    for name in (_ATTEMPT, "done", "up", "draft", "tmp"):
        staging.delete(name)


def _summarise(job: Job, shard: Shard) -> None:
    if job.staging.exists(summary_file(shard.level, shard.number)):
        return
    release, product, estimates = job.release, job.release.product, None
    if shard.children is None:
        pack = release.pack(shard)
        bounds = pack_bounds(product, pack)[0]
        if job.method.uses_subtrees:
            estimates = pack_estimates(basis_of(product), pack, pack_measurements(release, shard, pack))[0]
    else:
        below = read_summaries(job.staging, shard.children)
        bounds = parent_bounds(below.bounds, shard.children, len(shard.geounits), product.held_level)
        if below.estimates:
            measured = read_measurements(release, shard.geounits, [shard.number])
            estimates = from_children(basis_of(product), below.estimates, shard.children, measured)
    write_summary(job.staging, shard.level, shard.number, shard.geounits.geocodes, Summary(bounds, estimates))


def _solve(job: Job, level: int | None, shard: Shard) -> Solved:
    """Solve the families below a shard's geounits or, with no `level`, the root itself."""
    receipt = f"done/{level}-{shard.number}.json"
    if job.staging.exists(receipt):
        files, tally = job.staging.read_json(receipt)
        home = job.release if level is not None and shard.is_pack else job.drafts
        if all(home.folder.exists(home.prefix + name) for name in files):
            return files, Counter(tally)
    with job.method.open_solver() as solver:
        if level is None:
            solved = _solve_upper(job, solver, 0, None, shard.geounits)
        elif shard.children is None:
            solved = _solve_pack(job, solver, shard)
        else:
            solved = _solve_upper(job, solver, shard.number, job.drafts.own_histograms(shard), shard.children)
    job.staging.write(receipt, json_bytes(solved))
    return solved


def _solve_upper(job: Job, solver: Solver, number: int, parents: Histograms | None, children: Geounits) -> Solved:
    product = job.release.product
    summary = read_summaries(job.staging, children)
    known = summary.estimates or (
        read_root(job.release, children)
        if parents is None
        else read_measurements(job.release, children, children.shards)
    )
    evidence = job.method.evidence(product, children.level, known)
    counts, tally = solve_level(product, parents, children, summary.bounds, evidence, solver)
    return _write_mdf(job.drafts, number, children, counts)[0], tally


def _solve_pack(job: Job, solver: Solver, shard: Shard) -> Solved:
    release, product = job.release, job.release.product
    pack, counts = release.pack(shard), job.drafts.own_histograms(shard)
    tally: Counter[str] = Counter()
    measured = pack_measurements(release, shard, pack)
    # Summing up again costs less than storing every block group's estimate would.
    estimates = pack_estimates(basis_of(product), pack, measured, top=1) if job.method.uses_subtrees else []
    knowledge: list[Estimates | Measurements] = [*estimates, *measured[1 + len(estimates) :]]
    for children, bounds, known in zip(pack.tree[1:], pack_bounds(product, pack)[1:], knowledge):
        evidence = job.method.evidence(product, children.level, known)
        counts, solved = solve_level(product, counts, children, bounds, evidence, solver)
        tally += solved
    if _is_repaired(job):
        counts, repairs = repair(product, counts, block_bounds(product, pack.units))
        tally += repairs
    files, counts = _write_mdf(release, shard.number, pack.tree[-1], counts)
    records = microdata_table(product, pack.tree[-1].geocodes, counts, pack.units)
    for parents, children in reversed(list(itertools.pairwise(pack.tree))):
        counts = merge_rows(counts, children.parents, len(parents))
        if parents.level > shard.level:
            files |= _write_mdf(release, shard.number, parents, counts)[0]
    if _is_repaired(job):
        _write_sums(job, shard, counts)
    name, data = microdata_file(shard.number), parquet_bytes(records)
    return files | {name: digest(data) if release.folder.create(name, data) else release.folder.digest(name)}, tally


def _write_mdf(release: Release, shard: int, geounits: Geounits, counts: Histograms) -> tuple[Digests, Histograms]:
    """The first attempt to write decides. On another processor, a retry could round a near tie the other way."""
    name = level_file("mdf", release.product, geounits.level, shard)
    schema = release.product.schema
    data = mdf_bytes(schema, geounits.geocodes, counts)
    if not release.folder.create(release.prefix + name, data):
        data = release.folder.read(release.prefix + name)
        counts = read_mdf(schema, [data], geounits.geocodes)
    return {name: digest(data)}, counts
