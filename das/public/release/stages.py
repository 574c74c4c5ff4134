"""From a sealed Noisy Measurement File to the MDF and microdata: a pass up the tree, then the families downward."""

import itertools
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial

from das import __version__
from das.engine.tasks import Engine
from das.engine.walk import climb, descend, walk_down, walk_up
from das.files.digests import Digests, digest, json_bytes
from das.files.folder import Folder
from das.files.outputs import delete_temporaries
from das.model.agreement import agreement_of
from das.model.arrays import Histograms
from das.model.bounds import Bounds, GivenCounts, Held, block_bounds
from das.model.tree import Geounits, Shard, add_up
from das.public.estimate.basis import basis_of
from das.public.estimate.by_query import Subtrees, add_children
from das.public.estimate.by_tables import solve_by_tables
from das.public.estimate.dropped import with_dropped
from das.public.estimate.family import Solver
from das.public.estimate.gls import Estimates, from_children
from das.public.estimate.level import solve_level
from das.public.estimate.measurements import Measurements
from das.public.estimate.prior import PRIOR_VERSION, Draw, Neighbourhoods
from das.public.estimate.repair import repair
from das.public.release.between import Between, level_between, may_go_between
from das.public.release.job import Job, write_mdf
from das.public.release.leans import geography_codes
from das.public.release.method import BY_QUERY, EXACT
from das.public.release.reading import (
    bounds_above,
    pack_bounds,
    pack_estimates,
    pack_measurements,
    pack_subtrees,
    read_measurements,
    read_root,
)
from das.public.release.repaired_sums import sum_again, write_sums
from das.public.release.subtrees import (
    SubtreeReport,
    has_subtree_report,
    read_given_counts,
    read_subtree_report,
    write_subtree_report,
)
from das.store import group_tables
from das.store.microdata import records_of
from das.store.release import CERTIFICATE, SEAL, Pack, Release, microdata_file

_ATTEMPT = "estimate.json"


@dataclass(frozen=True)
class Solved:
    """What solving some of the tree has written, and what it took."""

    files: Digests
    tally: Counter[str]  # of families, fallbacks and repairs


def solve_tree(engine: Engine, job: Job) -> Solved:
    """Write the MDF and the microdata, and keep whatever an earlier attempt finished."""
    product, levels = job.release.product, job.release.shards()
    walk_up(engine, product, levels, partial(_report_subtrees, job), doing="Summing up")
    # The root is one small task, so it has no size to speak of.
    (root,) = engine.map(f"Solving {product.hierarchy.levels[0]}", partial(_solve_root, job), levels[0], size=0)
    *upper, packs = walk_down(engine, product, levels, partial(_solve_shard, job), doing="Solving", above_root=root)
    above_packs = [root, *itertools.chain.from_iterable(upper)]
    tally = sum((solved.tally for solved in above_packs + packs), Counter[str]())
    if job.repairs:  # what was solved above the packs was a draft
        return Solved(_files_of(packs) | sum_again(engine, job, levels), tally)
    return Solved(_files_of(above_packs + packs), tally)


def _files_of(shards: list[Solved]) -> Digests:
    files: Digests = {}
    for solved in shards:
        files |= solved.files
    return files


def begin(job: Job) -> None:
    """Keep an earlier attempt's work only if it had the same measurements and method. It costs no privacy to redo."""
    attempt = {**asdict(job.method), "das_version": __version__, "seal": digest(job.release.folder.read_twice(SEAL))}
    if job.method.estimator == "bayes":
        attempt["prior_version"] = PRIOR_VERSION
    if agreement_of(job.release.product).repeats_counts:
        attempt["reports"] = "given counts"  # and not bounds, which an attempt without this entry left in them
    if not job.staging.holds(_ATTEMPT, digest(json_bytes(attempt))):
        discard_estimates(job)
        job.staging.write(_ATTEMPT, json_bytes(attempt))


def discard_estimates(job: Job) -> None:
    """Delete all that estimation has written, and leave the sealed measurements."""
    clear_staging(job.staging)
    for name in ("mdf", "microdata", *group_tables.FOLDERS, CERTIFICATE):
        job.release.folder.delete(name)


def clear_staging(staging: Folder) -> None:
    """Delete the work of estimation, and whatever a killed write left. The caller's lock stays."""
    for name in (_ATTEMPT, "done", "up", "draft", "tmp"):
        staging.delete(name)
    delete_temporaries(staging)


def _report_subtrees(job: Job, shard: Shard, _below: list[None]) -> None:
    """On the way up: leave the bounds and the estimates of a shard's geounits in the staging folder."""
    if has_subtree_report(job.staging, shard):
        return
    report = _report_pack(job, shard) if shard.is_pack else _report_upper(job, shard)
    write_subtree_report(job.staging, shard, report)


def _report_pack(job: Job, shard: Shard) -> SubtreeReport:
    """Report on a pack's highest geounits, from its own files."""
    product, pack = job.release.product, job.release.pack(shard)
    bounds, gls = pack_bounds(product, pack)[0], job.method.gls(product)
    if gls is None:
        return SubtreeReport(bounds, known=None)
    measured = pack_measurements(job.release, shard, pack)
    if gls == EXACT:
        return SubtreeReport(bounds, pack_estimates(basis_of(product), pack, measured)[0])
    return SubtreeReport(bounds, pack_subtrees(product, pack, measured)[0])


def _report_upper(job: Job, shard: Shard) -> SubtreeReport:
    """Report on some geounits above the packs, from the reports on their children."""
    release, product, children = job.release, job.release.product, shard.children
    assert children is not None
    if between := _level_between(job, children):
        given = GivenCounts(add_up(shard.geounits, children, between.given))
        if job.method.gls(product) is None:
            return SubtreeReport(given, known=None)
        return SubtreeReport(given, between.add_up(partial(_read_children, job), parents=len(shard.geounits)))
    below = read_subtree_report(job.staging, children)
    bounds = bounds_above(product, shard.geounits, children, below.bounds)
    if isinstance(below.known, Estimates):
        measured = read_measurements(release, shard.geounits, [shard.number])
        return SubtreeReport(bounds, from_children(basis_of(product), below.known, children, measured))
    if isinstance(below.known, Subtrees):
        measured = read_measurements(release, children, children.shards)
        return SubtreeReport(bounds, add_children(product, below.known, children, measured, len(shard.geounits)))
    return SubtreeReport(bounds, known=None)


def _level_between(job: Job, children: Geounits) -> Between | None:
    """Group some geounits at or above the packs' level, if their measurements are too many to hold at once."""
    product = job.release.product
    if not may_go_between(product):
        return None
    return level_between(product, children, read_given_counts(job.staging, children).counts)


def _read_children(job: Job, children: Geounits) -> tuple[Measurements, Subtrees | None]:
    """Read the measurements of one such group, and the sums from below it."""
    below = read_subtree_report(job.staging, children).known
    assert not isinstance(below, Estimates)
    return read_measurements(job.release, children, children.shards), below


def _solve_root(job: Job, shard: Shard) -> Solved:
    """Solve the root itself, which has no parent to agree with."""
    solve = partial(_solve_upper, job, shard_number=0, parents=None, children=shard.geounits)
    return _once(job, solve, receipt="done/None-0.json", home=job.drafts)


def _solve_shard(job: Job, shard: Shard, above: list[Solved]) -> Solved:
    """On the way down: solve the families below a shard's geounits."""

    def solve(solver: Solver) -> Solved:
        parents = job.drafts.with_files(_files_of(above)).own_histograms(shard)
        if shard.children is None:
            return _solve_pack(job, solver, shard, parents)
        return _solve_upper(job, solver, shard.number, parents, shard.children)

    home = job.release if shard.is_pack else job.drafts
    return _once(job, solve, receipt=f"done/{shard.level}-{shard.number}.json", home=home)


def _once(job: Job, solve: Callable[[Solver], Solved], *, receipt: str, home: Release) -> Solved:
    """Solve, unless an earlier attempt left a receipt and `home` still holds the files that it lists."""
    with suppress(FileNotFoundError, ValueError):  # it was not finished, or its receipt is damaged
        files, tally = job.staging.read_json(receipt)
        if all(home.folder.holds(name, expected) for name, expected in files.items()):
            return Solved(files, Counter(tally))
    with job.method.open_solver() as solver:
        solved = solve(solver)
    job.staging.put(receipt, json_bytes([solved.files, solved.tally]))
    return solved


def _solve_upper(job: Job, solver: Solver, shard_number: int, parents: Histograms | None, children: Geounits) -> Solved:
    """Solve some geounits at or above the packs' level from their parents' histograms, and write them."""
    solve = partial(_solve_families, job, solver, shard_number)
    if parents is not None and (between := _level_between(job, children)):
        counts, tally = between.solve(partial(_read_children, job), solve, parents)
    else:
        report = read_subtree_report(job.staging, children)
        counts, tally = solve(parents, children, report.bounds, _known_above_packs(job, children, report))
    files, _ = write_mdf(job.drafts, shard_number, children, counts)
    return Solved(files, tally)


def _known_above_packs(job: Job, geounits: Geounits, report: SubtreeReport) -> Estimates | Measurements:
    """Give what is known of some geounits at or above the packs' level, from the report on them."""
    if isinstance(report.known, Estimates):
        return report.known
    if isinstance(report.known, Subtrees):
        return replace(read_measurements(job.release, geounits, geounits.shards), below=report.known.sums)
    if geounits.level == 0:
        return read_root(job.release, geounits)
    return read_measurements(job.release, geounits, geounits.shards)


def _solve_pack(job: Job, solver: Solver, shard: Shard, tops: Histograms) -> Solved:
    """Solve a pack from the histograms of its top geounits down to its blocks, and write them."""
    product, pack = job.release.product, job.release.pack(shard)
    bounds, known = pack_bounds(product, pack), _known_in_pack(job, shard, pack)
    tally: Counter[str] = Counter()

    def step(_: Geounits, children: Geounits, parents: Histograms) -> Histograms:
        depth = children.level - shard.level
        counts, solved = _solve_families(job, solver, shard.number, parents, children, bounds[depth], known[depth - 1])
        tally.update(solved)
        return counts

    blocks = descend(pack.tree, tops, step)[-1]
    if job.repairs:
        blocks, repairs = repair(product, blocks, block_bounds(product, pack.units))
        tally.update(repairs)
    return Solved(_write_pack(job, shard, pack, blocks), tally)


def _solve_families(
    job: Job,
    solver: Solver,
    shard: int,
    parents: Histograms | None,
    children: Geounits,
    bounds: Held,
    known: Estimates | Measurements,
) -> tuple[Histograms, Counter[str]]:
    """Solve one step down the tree by the job's method."""
    product, method = job.release.product, job.method
    if not product.measures_cells:
        assert isinstance(bounds, GivenCounts) and isinstance(known, Measurements)
        has_prior, seed = method.estimator == "bayes", job.stand_in.seed if job.stand_in else None
        return solve_by_tables(product, parents, children, bounds.counts, known, has_prior=has_prior, draw_seed=seed)
    if isinstance(known, Estimates) and job.restores_dropped:
        assert isinstance(bounds, Bounds)
        known = with_dropped(basis_of(product), known, totals=bounds.lower)
    evidence = method.evidence(product, children, known, _draw_of(job, shard, children))
    return solve_level(product, parents, children, bounds, evidence, solver, method.keeps_tables(product))


def _draw_of(job: Job, shard: int, geounits: Geounits) -> Draw | None:
    """Say how some geounits are to be drawn, if the job is a stand-in for the truth."""
    if job.stand_in is None:
        return None
    if geounits.level < job.release.product.hierarchy.lowest:
        return Draw(job.stand_in.seed, keeps_exact_gls=job.stand_in.keeps_exact_gls)
    codes = geography_codes(job.release, shard, geounits.geocodes)
    return Draw(job.stand_in.seed, Neighbourhoods(codes, job.stand_in.leans))


def _known_in_pack(job: Job, shard: Shard, pack: Pack) -> list[Estimates | Measurements]:
    """Give what is known of each level below a pack's top. Summing up again costs less than storing it would."""
    product, measured = job.release.product, pack_measurements(job.release, shard, pack)
    gls = job.method.gls(product)
    if gls == EXACT:
        return [*pack_estimates(basis_of(product), pack, measured, top=1), measured[-1]]
    if gls == BY_QUERY:
        subtrees = pack_subtrees(product, pack, measured, top=1)
        return [replace(own, below=below.sums) for own, below in zip(measured[1:], subtrees)]
    return list(measured[1:])


def _write_pack(job: Job, shard: Shard, pack: Pack, blocks: Histograms) -> Digests:
    """Write the blocks, the levels between them and the pack's top as their sums, and the microdata."""
    release = job.release
    files, blocks = write_mdf(release, shard.number, pack.tree[-1], blocks)
    sums = climb(pack.tree, blocks, add_up)
    for geounits, counts in zip(pack.tree[1:-1], sums[1:-1]):
        written, _ = write_mdf(release, shard.number, geounits, counts)
        files |= written
    if job.repairs:
        write_sums(job, shard, sums[0])
    if not job.writes_microdata:
        return files
    records = records_of(release.product, pack.tree[-1].geocodes, blocks, pack.units)
    return files | release.folder.ensure(microdata_file(shard.number), records.as_parquet(private=release.plan.private))
