"""Checking a release against its own digests, invariants and budget. No confidential data is needed."""

import itertools
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from das.errors import DasError
from das.estimate.repair import outside_bounds
from das.model.arrays import Histograms, entry_rows, merge_rows, sum_by
from das.model.bounds import block_bounds
from das.model.product import Product
from das.model.tree import Geounits, Shard, Tree, lineage
from das.release.findings import Findings
from das.release.noise_size import Sample, noise_faults, would_find_no_noise
from das.release.residuals import residual_samples
from das.release.verify_nmf import answer_faults, budget_faults, extend, given_parts, own_costs
from das.spark import Cluster
from das.store import release as names
from das.store.mdf import read_mdf
from das.store.microdata import records_of
from das.store.release import Pack, Release

_PACKS_WITHOUT_SPARK = 24  # a state is checked in less time than Spark takes to start
_SHOWN = 10


class VerificationFailure(DasError):
    pass


def verify(cluster: Cluster, release: Release) -> Counter[str]:
    """Raise `VerificationFailure` with every fault of a release.

    Returns a tally of its records, of the blocks outside their bounds, and of the residuals that its noise was tested
    on, which is 0 if there are too few for that test to tell.
    """
    _refuse(release, _file_faults(release))
    upper, shards_by_level = release.upper_tree(), release.shards()
    on_driver = len(shards_by_level[-1]) <= (1 if cluster.is_running else _PACKS_WITHOUT_SPARK)
    shards = [shard for level in reversed(shards_by_level) for shard in level]
    findings = cluster.map(
        "Verifying", partial(_check_shard, release), [(s, lineage(upper, s)) for s in shards], on_driver
    )
    faults = [fault for found in findings for fault in found.faults]
    unread = release.files.keys() - {name for found in findings for name in found.read}
    faults += [
        f"{name} has been altered" for name in sorted(unread) if release.folder.digest(name) != release.files[name]
    ]
    expected = {names.CERTIFICATE, names.SEAL}
    strays = (name for name in sorted(unread - expected) if not name.startswith("public/"))
    _refuse(release, faults or [f"{name} is not part of the plan" for name in strays])
    _refuse(release, _seal_faults(release) + budget_faults(release.plan, shards, findings))
    samples = [sample for found in findings for sample in found.residuals]
    _refuse(release, noise_faults(samples))
    residuals = sum(sample.count for sample in samples) if would_find_no_noise(samples) else 0
    return sum((found.tally for found in findings), Counter(residuals=residuals))


def _refuse(release: Release, faults: list[str]) -> None:
    faults = list(dict.fromkeys(faults))
    if faults:
        more = [f"and {len(faults) - _SHOWN} more"] if len(faults) > _SHOWN else []
        listed = "".join(f"\n  - {fault}" for fault in faults[:_SHOWN] + more)
        raise VerificationFailure(
            f"{release.folder.uri} fails verification:{listed}\nDo not publish it. Restore it from a copy."
        )


def _file_faults(release: Release) -> list[str]:
    sizes = release.folder.list()
    sizes.pop(names.MANIFEST, None)
    faults = [f"{name} is an extra file" for name in sizes if name not in release.files]
    for name, listed in release.files.items():
        if name not in sizes:
            faults.append(f"{name} is missing")
        elif sizes[name] != listed["bytes"]:
            faults.append(f"{name} has been {'truncated' if sizes[name] < listed['bytes'] else 'altered'}")
    return faults


def _seal_faults(release: Release) -> list[str]:
    if missing := [name for name in (names.SEAL, names.CERTIFICATE) if name not in release.files]:
        return [f"{name} is missing" for name in missing]
    sealed = names.read_document(release.folder, names.SEAL)["files"]
    measured = {name for name in release.files if name.startswith(("public/", "nmf/")) and name != names.SEAL}
    changed = (name for name in sorted(measured | sealed.keys()) if sealed.get(name) != release.files.get(name))
    return [f"{name} is not as it was sealed" for name in changed]


def _check_shard(release: Release, task: tuple[Shard, Tree]) -> Findings:
    """Check one shard, given its lineage from the root."""
    (shard, above), found = task, Findings()
    release = replace(release, remembered={})
    try:
        pack = release.pack(shard) if shard.children is None else None
        tree = pack.tree if pack else (shard.geounits, shard.children or shard.geounits)
        counts = release.own_histograms(shard)
        if shard.level == 0:
            counts = _read_level(release, shard, shard.geounits, found)
            found.faults += _total_faults(release.product, shard.geounits, counts)
        found.faults += answer_faults(release, shard, shard.geounits, counts)
        for parents, children in itertools.pairwise(tree):
            below = _read_level(release, shard, children, found)
            if (merge_rows(below, children.parents, len(parents)) != counts).nnz:
                level = release.product.hierarchy.levels[parents.level]
                found.faults.append(f"the MDF at {level} is not the sum of the level below")
            found.faults += _total_faults(release.product, children, below)
            found.faults += answer_faults(release, shard, children, below) if pack else []
            counts = below
        measured = tree if pack else tree[:1]
        spent = own_costs(release, shard, measured[-1], found)
        for parents, children in reversed(list(itertools.pairwise(measured))):
            spent = extend(own_costs(release, shard, parents, found), spent, children.parents)
        found.spent = dict(zip(shard.geounits.geocodes, spent))
        if pack:
            _check_blocks(release, shard, pack, counts, found)
        if not found.faults:
            found.residuals = _residuals(release, shard, above, pack)
    except DasError as error:
        found.faults.append(str(error).removeprefix(f"{release.folder.uri}/").split(". ")[0])
    except (ValueError, KeyError, IndexError, TypeError, ZeroDivisionError, pa.ArrowException) as error:
        level = release.product.hierarchy.levels[shard.level]
        found.faults.append(f"a file of {level} part {shard.number} is malformed ({error})")
    return found


def _residuals(release: Release, shard: Shard, above: Tree, pack: Pack | None) -> list[Sample]:
    if pack is None:
        assert shard.children is not None
        return residual_samples(release, (*above, shard.children), range(shard.level, shard.level + 1), None)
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
    if geounits.level != product.exact_level:
        return []
    group, first = geounits.area_groups()
    wrong = sum_by(counts.sum(axis=1), group, len(first)) != geounits.totals[first]
    return [f"the total of {area} is not its invariant" for area in geounits.areas[first][wrong]]


def _check_blocks(release: Release, shard: Shard, pack: Pack, counts: Histograms, found: Findings) -> None:
    """Bounds and zeros that hold in every block hold above, since each level is the sum of the one below."""
    product, geoids = release.product, pack.tree[-1].geocodes
    found.read.add(names.invariants_file(shard.number))
    bounds = block_bounds(product, pack.units, pack.residents)
    outside = outside_bounds(product, counts, bounds)
    if pack.given is None:
        found.faults += [f"{geoid} breaks the bounds that its units set" for geoid in geoids[outside]]
    else:
        differing = np.unique(entry_rows(given_parts(product, counts) != pack.given))
        found.faults += [f"{geoid} does not agree with the given release" for geoid in geoids[differing]]
    if not product.possible_cells()[counts.indices].all():
        found.faults.append("a record falls in a structural zero")
    name = names.microdata_file(shard.number)
    if not records_of(product, geoids, counts, pack.units).are_in(found.checked(release, name)):
        found.faults.append(f"{name} is not the MDF's lowest level as records")
    found.tally = Counter(records=int(counts.sum()), outside=int(outside.sum()))
