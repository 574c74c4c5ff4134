"""Checking a release against its own digests, invariants and budget. No confidential data is needed."""

from collections import Counter
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, partial

import numpy as np
from scipy import sparse

from das.engine.tasks import Engine
from das.engine.walk import climb, descend
from das.errors import DasError
from das.files.checked import CheckedFiles
from das.model.agreement import agreement_of
from das.model.arrays import Histograms, positions, sum_by
from das.model.bounds import block_bounds
from das.model.product import Product
from das.model.tree import Geounits, Shard, Tree, add_up, lineage
from das.public.estimate.repair import outside_bounds
from das.public.release.findings import Findings
from das.public.release.noise_size import noise_faults, would_find_no_noise
from das.public.release.residuals import Level, read_level, residual_samples
from das.public.release.verify_groups import check_groups
from das.public.release.verify_nmf import answer_faults, budget_faults, extend_paths, own_costs
from das.store import release as names
from das.store.mdf import read_mdf
from das.store.microdata import records_of
from das.store.release import Pack, Release

_SHOWN = 10


class VerificationFailure(DasError):
    """A release has a fault, and must not be published."""


@dataclass(frozen=True)
class _Task:
    """A shard to check."""

    shard: Shard
    above: Tree  # its lineage from the root
    given: Histograms | None  # of its geounits, if it is above the packs and only some answers are measured


def verify(engine: Engine, release: Release) -> Counter[str]:
    """Raise `VerificationFailure` with every fault of a release.

    Returns a tally of its records or, with groups, its counts; of the blocks outside their bounds; and of the residuals
    that its noise was tested on, which is 0 if there are too few for that test to tell.
    """
    refuse(release, file_faults(release))
    if release.product.groups:
        findings = check_groups(engine, release)
    else:
        findings = _check_tree(engine, release)

    unread = sorted(release.files.keys() - {name for found in findings for name in found.read})
    faults = [fault for found in findings for fault in found.faults]
    faults += [f"{name} has been altered" for name in unread if release.folder.digest(name) != release.files[name]]
    refuse(release, faults)
    refuse(release, [f"{name} is not part of the plan" for name in unread if _is_stray(name)])
    refuse(release, _seal_faults(release))

    samples = [sample for found in findings for sample in found.residuals]
    refuse(release, noise_faults(samples))
    residuals = sum(sample.count for sample in samples) if would_find_no_noise(samples) else 0
    return sum((found.tally for found in findings), Counter(residuals=residuals))


def _check_tree(engine: Engine, release: Release) -> list[Findings]:
    """Check every shard of a release of microdata and, if they pass, what the paths through them spend."""
    upper = release.upper_tree()
    *upper_levels, packs = release.shards()
    above_packs = [shard for level in reversed(upper_levels) for shard in level]
    shards = packs + above_packs
    tasks = [_Task(shard, lineage(upper, shard), given=None) for shard in packs]
    findings = engine.map("Verifying", partial(_check_shard, release), tasks, size=release.size())
    given = _given_above_packs(upper, packs, findings)
    tasks = [_Task(shard, lineage(upper, shard), _own_given(upper, given, shard)) for shard in above_packs]
    findings += engine.map(
        "Verifying the upper levels", partial(_check_shard, release), tasks, size=_size(release, upper[:-1])
    )
    if any(found.faults for found in findings):
        return findings
    return [*findings, Findings(faults=budget_faults(release.plan, upper, shards, findings))]


def _size(release: Release, levels: Tree) -> int:
    """Give the bytes of the measurements that these levels' checks read, which include the next level's."""
    names = release.product.hierarchy.levels[: len(levels) + 1]
    return sum(release.size(f"nmf/geolevel={name}/") for name in names)


def _given_above_packs(upper: Tree, packs: list[Shard], findings: list[Findings]) -> list[Histograms] | None:
    """Add the packs' given counts up the tree. There are none if every answer is measured, or if a pack is damaged."""
    if any(found.given is None for found in findings):
        return None
    geocodes = np.concatenate([shard.geounits.geocodes for shard in packs])
    tops = sparse.vstack([found.given for found in findings], format="csr")
    return climb(upper, tops[positions(upper[-1].geocodes, geocodes)], add_up)


def _own_given(upper: Tree, given: list[Histograms] | None, shard: Shard) -> Histograms | None:
    if given is None:
        return None
    return given[shard.level][positions(shard.geounits.geocodes, upper[shard.level].geocodes)]


def _is_stray(unread: str) -> bool:
    """Say whether a file that no shard's check has read is one that a release should not have."""
    return unread not in (names.CERTIFICATE, names.SEAL) and not unread.startswith("public/")


def refuse(release: CheckedFiles, faults: list[str]) -> None:
    """Raise `VerificationFailure` if there are any faults."""
    faults = list(dict.fromkeys(faults))
    if not faults:
        return
    shown = faults[:_SHOWN]
    if len(faults) > _SHOWN:
        shown.append(f"and {len(faults) - _SHOWN} more")
    listed = "".join(f"\n  - {fault}" for fault in shown)
    raise VerificationFailure(
        f"{release.folder.uri} fails verification:{listed}\nDo not publish it. Restore it from a copy."
    )


def file_faults(release: CheckedFiles) -> list[str]:
    """Find the files that are extra, missing or of the wrong size."""
    sizes = release.folder.list()
    sizes.pop(names.MANIFEST, None)
    faults = [f"{name} is an extra file" for name in sizes if name not in release.files]
    for name, listed in release.files.items():
        if name not in sizes:
            faults.append(f"{name} is missing")
        elif sizes[name] < listed["bytes"]:
            faults.append(f"{name} has been truncated")
        elif sizes[name] > listed["bytes"]:
            faults.append(f"{name} has been altered")
    return faults


def _seal_faults(release: Release) -> list[str]:
    """Find the public files and measurements that are not those that the seal lists."""
    if missing := [name for name in (names.SEAL, names.CERTIFICATE) if name not in release.files]:
        return [f"{name} is missing" for name in missing]
    sealed = names.read_document(release.folder, names.SEAL)["files"]
    measured = {name for name in release.files if name.startswith(("public/", "nmf/")) and name != names.SEAL}
    changed = (name for name in sorted(measured | sealed.keys()) if sealed.get(name) != release.files.get(name))
    return [f"{name} is not as it was sealed" for name in changed]


def _check_shard(release: Release, task: _Task) -> Findings:
    """Check one shard."""
    shard = task.shard
    found = Findings()
    release = replace(release, remembered={})
    level = release.product.hierarchy.levels[shard.level]
    with found.noting_failures(release, f"a file of {level} part {shard.number}"):
        pack = release.pack(shard) if shard.is_pack else None
        _check_counts(release, shard, pack, found)
        _add_up_spend(release, shard, pack.tree if pack else (shard.geounits,), found)
        if not found.faults:
            _check_answers(release, task, pack, found)
    return found


def _check_counts(release: Release, shard: Shard, pack: Pack | None, found: Findings) -> None:
    """Check the MDF of a shard's geounits against the levels below them that the shard wrote."""
    product = release.product
    own = release.own_histograms(shard)
    if shard.level == 0:
        own = _read_level(release, shard, shard.geounits, found)
        found.faults += _total_faults(product, shard.geounits, own)

    def step(parents: Geounits, children: Geounits, above: Histograms) -> Histograms:
        below = _read_level(release, shard, children, found)
        if (add_up(parents, children, below) != above).nnz:
            found.faults.append(
                f"the MDF at {product.hierarchy.levels[parents.level]} is not the sum of the level below"
            )
        found.faults += _total_faults(product, children, below)
        return below

    if pack:
        _check_blocks(release, shard, pack, descend(pack.tree, own, step)[-1], found)
    else:
        assert shard.children is not None
        step(shard.geounits, shard.children, own)


def _add_up_spend(release: Release, shard: Shard, measured: Tree, found: Findings) -> None:
    """Find what each path down from each of the shard's geounits spends, within the levels that it measured."""

    def step(parents: Geounits, children: Geounits, below: list[set[Fraction]]) -> list[set[Fraction]]:
        return extend_paths(own_costs(release, shard, parents, found), below, children.parents)

    spent = climb(measured, own_costs(release, shard, measured[-1], found), step)[0]
    found.spent = dict(zip(shard.geounits.geocodes, spent))


def _check_answers(release: Release, task: _Task, pack: Pack | None, found: Findings) -> None:
    """Check which answers there are at the levels that a shard measured, and sample their noise."""
    product, shard = release.product, task.shard
    if pack is None:
        assert shard.children is not None
        tree, own = (*task.above, shard.children), range(shard.level, shard.level + 1)
        given, open_types = [task.given], None
    else:
        lower = (replace(geounits, shards=np.full(len(geounits), shard.number)) for geounits in pack.tree[1:])
        tree = (*task.above, *lower)
        own, open_types = range(shard.level, len(tree)), block_bounds(product, pack.units).upper > 0
        given = [None]
        if not agreement_of(product).measures_all:
            given = list(climb(pack.tree, pack.given, add_up))
            found.given = given[0]

    @cache
    def level(number: int) -> Level:
        return read_level(release, tree[number])

    for number, own_given in zip(own, given):
        if own_given is not None:
            found.faults += answer_faults(product, tree[number], level(number).measured, own_given)
    if not found.faults:
        found.residuals = residual_samples(release, tree, own, level, open_types)


def _read_level(release: Release, shard: Shard, geounits: Geounits, found: Findings) -> Histograms:
    name = names.level_file("mdf", release.product, geounits.level, shard.number)
    counts = read_mdf(release.product.schema, [found.checked(release, name)], geounits.geocodes, others=False)
    if (counts.data < 0).any():
        found.faults.append(f"{name} has a negative count")
    return counts


def _total_faults(product: Product, geounits: Geounits, counts: Histograms) -> list[str]:
    """Find the areas whose totals should be exact, and are not."""
    if geounits.level != product.exact_level:
        return []
    group, first = geounits.area_groups()
    wrong = sum_by(counts.sum(axis=1), group, len(first)) != geounits.totals[first]
    return [f"the total of {area} is not its invariant" for area in geounits.areas[first][wrong]]


def _check_blocks(release: Release, shard: Shard, pack: Pack, counts: Histograms, found: Findings) -> None:
    """Check a pack's blocks against their bounds, the structural zeros and the microdata.

    Bounds and zeros that hold in every block hold above, since each level is the sum of the one below.
    """
    product, geoids = release.product, pack.tree[-1].geocodes
    found.read.add(names.invariants_file(shard.number))
    agreement = agreement_of(product)
    breaches = agreement.breaches(counts, pack.units, pack.given)
    found.faults += [f"{geoid} {agreement.breach}" for geoid in geoids[breaches]]
    outside = outside_bounds(product, counts, block_bounds(product, pack.units))  # those that repair could not mend
    if not product.possible_cells()[counts.indices].all():
        found.faults.append("a record falls in a structural zero")
    name = names.microdata_file(shard.number)
    if not records_of(product, geoids, counts, pack.units).are_in(found.checked(release, name)):
        found.faults.append(f"{name} is not the MDF's lowest level as records")
    found.tally = Counter(records=int(counts.sum()), outside=int(outside.sum()))
