"""Checking a release against its own digests, invariants and budget. No confidential data is needed."""

from collections import Counter
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np
import pyarrow as pa

from das.engine.tasks import Engine
from das.engine.walk import climb, descend
from das.errors import DasError
from das.model.agreement import agreement_of
from das.model.arrays import Histograms, merge_cells, sum_by
from das.model.bounds import block_bounds
from das.model.product import Product
from das.model.tree import Geounits, Shard, Tree, add_up, lineage
from das.public.estimate.repair import outside_bounds
from das.public.release.findings import Findings
from das.public.release.noise_size import Sample, noise_faults, would_find_no_noise
from das.public.release.residuals import residual_samples
from das.public.release.verify_nmf import answer_faults, budget_faults, extend_paths, own_costs
from das.store import release as names
from das.store.mdf import read_mdf
from das.store.microdata import records_of
from das.store.release import Pack, Release

_SHOWN = 10


class VerificationFailure(DasError):
    """A release has a fault, and must not be published."""


def verify(engine: Engine, release: Release) -> Counter[str]:
    """Raise `VerificationFailure` with every fault of a release.

    Returns a tally of its records, of the blocks outside their bounds, and of the residuals that its noise was tested
    on, which is 0 if there are too few for that test to tell.
    """
    _refuse(release, _file_faults(release))
    upper = release.upper_tree()
    shards = [shard for level in reversed(release.shards()) for shard in level]
    tasks = [(shard, lineage(upper, shard)) for shard in shards]
    findings = engine.map("Verifying", partial(_check_shard, release), tasks, size=release.size())

    unread = sorted(release.files.keys() - {name for found in findings for name in found.read})
    faults = [fault for found in findings for fault in found.faults]
    faults += [f"{name} has been altered" for name in unread if release.folder.digest(name) != release.files[name]]
    _refuse(release, faults)
    _refuse(release, [f"{name} is not part of the plan" for name in unread if _is_stray(name)])
    _refuse(release, _seal_faults(release) + budget_faults(release.plan, upper, shards, findings))

    samples = [sample for found in findings for sample in found.residuals]
    _refuse(release, noise_faults(samples))
    residuals = sum(sample.count for sample in samples) if would_find_no_noise(samples) else 0
    return sum((found.tally for found in findings), Counter(residuals=residuals))


def _is_stray(unread: str) -> bool:
    """Say whether a file that no shard's check has read is one that a release should not have."""
    return unread not in (names.CERTIFICATE, names.SEAL) and not unread.startswith("public/")


def _refuse(release: Release, faults: list[str]) -> None:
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


def _file_faults(release: Release) -> list[str]:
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


def _check_shard(release: Release, task: tuple[Shard, Tree]) -> Findings:
    """Check one shard, given its lineage from the root."""
    shard, above = task
    found = Findings()
    release = replace(release, remembered={})
    try:
        pack = release.pack(shard) if shard.is_pack else None
        _check_counts(release, shard, pack, found)
        _add_up_spend(release, shard, pack.tree if pack else (shard.geounits,), found)
        if not found.faults:
            found.residuals = _residuals(release, shard, above, pack)
    except DasError as error:
        first_sentence = str(error).removeprefix(f"{release.folder.uri}/").split(". ")[0]
        found.faults.append(first_sentence)
    except (ValueError, KeyError, IndexError, TypeError, ZeroDivisionError, pa.ArrowException) as error:
        level = release.product.hierarchy.levels[shard.level]
        found.faults.append(f"a file of {level} part {shard.number} is malformed ({error})")
    return found


def _check_counts(release: Release, shard: Shard, pack: Pack | None, found: Findings) -> None:
    """Check the MDF of a shard's geounits against the levels below them that the shard wrote."""
    product = release.product
    own = release.own_histograms(shard)
    if shard.level == 0:
        own = _read_level(release, shard, shard.geounits, found)
        found.faults += _total_faults(product, shard.geounits, own)
    found.faults += answer_faults(release, shard, shard.geounits, own)

    def step(parents: Geounits, children: Geounits, above: Histograms) -> Histograms:
        below = _read_level(release, shard, children, found)
        if (add_up(parents, children, below) != above).nnz:
            found.faults.append(
                f"the MDF at {product.hierarchy.levels[parents.level]} is not the sum of the level below"
            )
        found.faults += _total_faults(product, children, below)
        if pack:  # above the packs, the children's measurements belong to other shards
            found.faults += answer_faults(release, shard, children, below)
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


def _residuals(release: Release, shard: Shard, above: Tree, pack: Pack | None) -> list[Sample]:
    """Sample the noise of the levels that a shard measured."""
    if pack is None:
        assert shard.children is not None
        return residual_samples(release, (*above, shard.children), range(shard.level, shard.level + 1), open_types=None)
    lower = (replace(geounits, shards=np.full(len(geounits), shard.number)) for geounits in pack.tree[1:])
    tree = (*above, *lower)
    open_types = block_bounds(release.product, pack.units).upper > 0
    return residual_samples(release, tree, range(shard.level, len(tree)), open_types)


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
    bounds = agreement.bounds(pack.units, pack.given)
    held = merge_cells(counts, product.answers(agreement.held), agreement.held.size).toarray()
    breaches = ((held < bounds.lower) | (held > bounds.upper)).any(axis=1)
    found.faults += [f"{geoid} {agreement.breach}" for geoid in geoids[breaches]]
    outside = outside_bounds(product, counts, block_bounds(product, pack.units))  # those that repair could not mend
    if not product.possible_cells()[counts.indices].all():
        found.faults.append("a record falls in a structural zero")
    name = names.microdata_file(shard.number)
    if not records_of(product, geoids, counts, pack.units).are_in(found.checked(release, name)):
        found.faults.append(f"{name} is not the MDF's lowest level as records")
    found.tally = Counter(records=int(counts.sum()), outside=int(outside.sum()))
