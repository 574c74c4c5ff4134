"""From a sealed Noisy Measurement File to the MDF and microdata: a pass up the tree, then the families downward."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from functools import partial

from das import __version__
from das.estimate.family import Solver
from das.estimate.level import own_evidence, solve_level
from das.model.arrays import Histograms
from das.model.bounds import parent_bounds
from das.model.tree import Geounits, Shard
from das.release.method import Method
from das.release.reading import pack_bounds, read_measurements
from das.release.summaries import read_summaries, summary_file, write_summary
from das.spark import Cluster
from das.store.files import Digests, Folder, json_bytes, parquet_bytes
from das.store.mdf import mdf_bytes
from das.store.microdata import microdata_table
from das.store.release import CERTIFICATE, SEAL, Release, level_file, microdata_file

_ATTEMPT = "estimate.json"
Solved = tuple[Digests, Counter[str]]  # the files written, and a tally of the families


@dataclass(frozen=True)
class Job:
    release: Release
    staging: Folder
    method: Method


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
        for written, solved in cluster.map(title, task, shards, on_driver=level == 0 and not is_pack):
            files |= written
            tally += solved
    return files, tally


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
    for name in (_ATTEMPT, "done", "up", "tmp"):
        staging.delete(name)


def _summarise(job: Job, shard: Shard) -> None:
    if job.staging.exists(summary_file(shard.level, shard.number)):
        return
    product = job.release.product
    if shard.children is None:
        bounds = pack_bounds(product, job.release.pack(shard))[0]
    else:
        below = read_summaries(job.staging, shard.children)
        bounds = parent_bounds(below, shard.children, len(shard.geounits), product.exact_level)
    write_summary(job.staging, shard.level, shard.number, shard.geounits.geocodes, bounds)


def _solve(job: Job, level: int | None, shard: Shard) -> Solved:
    """Solve the families below a shard's geounits or, with no `level`, the root itself."""
    receipt = f"done/{level}-{shard.number}.json"
    if job.staging.exists(receipt):
        files, tally = job.staging.read_json(receipt)
        if all(map(job.release.folder.exists, files)):
            return files, Counter(tally)
    with job.method.open_solver() as solver:
        if level is None:
            solved = _solve_upper(job, solver, 0, None, shard.geounits)
        elif shard.children is None:
            solved = _solve_pack(job, solver, shard)
        else:
            solved = _solve_upper(job, solver, shard.number, job.release.own_histograms(shard), shard.children)
    job.staging.write(receipt, json_bytes(solved))
    return solved


def _solve_upper(job: Job, solver: Solver, number: int, parents: Histograms | None, children: Geounits) -> Solved:
    product = job.release.product
    bounds = read_summaries(job.staging, children)
    evidence = own_evidence(product, children.level, read_measurements(job.release, children, children.shards))
    counts, tally = solve_level(product, parents, children, bounds, evidence, solver)
    return _write_mdf(job.release, number, children, counts), tally


def _solve_pack(job: Job, solver: Solver, shard: Shard) -> Solved:
    release, product = job.release, job.release.product
    pack, counts = release.pack(shard), release.own_histograms(shard)
    files: Digests = {}
    tally: Counter[str] = Counter()
    for children, bounds in zip(pack.tree[1:], pack_bounds(product, pack)[1:]):
        evidence = own_evidence(product, children.level, read_measurements(release, children, [shard.number]))
        counts, solved = solve_level(product, counts, children, bounds, evidence, solver)
        files |= _write_mdf(release, shard.number, children, counts)
        tally += solved
    records = microdata_table(product, pack.tree[-1].geocodes, counts, pack.units)
    return files | release.folder.put(microdata_file(shard.number), parquet_bytes(records)), tally


def _write_mdf(release: Release, shard: int, geounits: Geounits, counts: Histograms) -> Digests:
    name = level_file("mdf", release.product, geounits.level, shard)
    return release.folder.put(name, mdf_bytes(release.product.schema, geounits.geocodes, counts))
