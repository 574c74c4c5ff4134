"""From a sealed Noisy Measurement File to the MDF and microdata: a pass up the tree, then the families downward."""

import itertools
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, replace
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
from das.release.job import Job, write_mdf
from das.release.reading import pack_bounds, pack_estimates, pack_measurements, read_measurements, read_root
from das.release.resum import sum_again, write_sums
from das.release.summaries import Summary, has_summary, read_summaries, write_summary
from das.spark import Cluster
from das.store.files import Digests, Folder, digest, json_bytes
from das.store.microdata import records_of
from das.store.outputs import delete_temporaries
from das.store.release import CERTIFICATE, SEAL, microdata_file

_ATTEMPT = "estimate.json"
Solved = tuple[Digests, Counter[str]]  # the files written, and a tally of the families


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
        if is_pack and job.repairs:
            files = {}
        for written, solved in results:
            files |= written
            tally += solved
    return files | (sum_again(cluster, job, shards_by_level) if job.repairs else {}), tally


def _begin(job: Job) -> None:
    """Keep an earlier attempt's work only if it had the same measurements and method. It costs no privacy to redo."""
    attempt = {**asdict(job.method), "das_version": __version__, "seal": digest(job.release.folder.read_twice(SEAL))}
    if not job.staging.holds(_ATTEMPT, digest(json_bytes(attempt))):
        discard_estimates(job)
        job.staging.write(_ATTEMPT, json_bytes(attempt))


def discard_estimates(job: Job) -> None:
    clear_staging(job.staging)
    for name in ("mdf", "microdata", CERTIFICATE):
        job.release.folder.delete(name)


def clear_staging(staging: Folder) -> None:
    """Delete the work of estimation, and whatever a killed write left. The caller's lock stays."""
    for name in (_ATTEMPT, "done", "up", "draft", "tmp"):
        staging.delete(name)
    delete_temporaries(staging)


def _summarise(job: Job, shard: Shard) -> None:
    if has_summary(job.staging, shard.level, shard.number):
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
    with suppress(FileNotFoundError, ValueError):  # it was not finished, or its receipt is damaged
        files, tally = job.staging.read_json(receipt)
        home = job.release if level is not None and shard.is_pack else job.drafts
        if all(home.folder.holds(home.prefix + name, expected) for name, expected in files.items()):
            return files, Counter(tally)
    with job.method.open_solver() as solver:
        if level is None:
            solved = _solve_upper(job, solver, 0, None, shard.geounits)
        elif shard.children is None:
            solved = _solve_pack(job, solver, shard)
        else:
            solved = _solve_upper(job, solver, shard.number, job.drafts.own_histograms(shard), shard.children)
    job.staging.put(receipt, json_bytes(solved))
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
    return write_mdf(job.drafts, number, children, counts)[0], tally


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
    if job.repairs:
        counts, repairs = repair(product, counts, block_bounds(product, pack.units))
        tally += repairs
    files, counts = write_mdf(release, shard.number, pack.tree[-1], counts)
    records = records_of(product, pack.tree[-1].geocodes, counts, pack.units)
    for parents, children in reversed(list(itertools.pairwise(pack.tree))):
        counts = merge_rows(counts, children.parents, len(parents))
        if parents.level > shard.level:
            files |= write_mdf(release, shard.number, parents, counts)[0]
    if job.repairs:
        write_sums(job, shard, counts)
    microdata = records.as_parquet(private=release.plan.private)
    return files | release.folder.ensure(microdata_file(shard.number), microdata), tally
