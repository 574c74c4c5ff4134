"""From the bound counts to a sealed Noisy Measurement File, from the blocks up. Every task can be repeated."""

import itertools
from functools import partial
from typing import Any

import numpy as np

from das import __version__
from das.ingest.diagnostics import Diagnostics
from das.measure.prepare import truth_file
from das.measure.work import KEY, Binding, read_key
from das.model.arrays import Histograms, merge_rows
from das.model.partition import given_schema
from das.model.plan import FORMAT_VERSION
from das.model.tree import Geounits, Shard
from das.noise import sampler
from das.noise.mechanism import measure
from das.spark import Cluster
from das.store import release as names
from das.store.files import Digests, Folder, digest, part
from das.store.mdf import mdf_bytes, read_mdf
from das.store.nmf import nmf_bytes
from das.store.release import Release

_DRIVER_LEVELS = 2  # the root and the states


def measure_all(cluster: Cluster, binding: Binding, output: Folder) -> dict[str, Any]:
    """Returns the seal, which the caller writes."""
    counts, account = binding.counts, binding.account
    levels = counts.product.hierarchy.levels
    files = _publish(counts, output, [names.PLAN])
    sums: Digests = {}
    for shards in reversed(counts.shards()):
        level = shards[0].level
        title = f"Measuring {levels[level]}" + (f" to {levels[-1]}" if shards[0].is_pack else "")
        task = partial(_measure_shard, binding, sums, output)
        results = cluster.map(title, task, shards, on_driver=level < _DRIVER_LEVELS and not shards[0].is_pack)
        files |= {name: found for published, _ in results for name, found in published.items()}
        sums = {name: found for _, summed in results for name, found in summed.items()}
    files |= _publish(
        counts, output, [name for name in counts.files if name.startswith("public/") and name not in files]
    )
    return {
        "format_version": FORMAT_VERSION,
        "das_version": __version__,
        "sampler_version": sampler.VERSION,
        "plan_sha256": counts.plan.digest,
        "private": counts.plan.private,
        "key_id": binding.key_id,
        "ledger": account and {"dataset": account["dataset"], "revision": account["revision"]},
        "files": dict(sorted(files.items())),
    }


def _publish(counts: Release, output: Folder, files: list[str]) -> Digests:
    for name in files:
        if not output.exists(name):
            output.create(name, counts.read(name))
    return {name: counts.files[name] for name in files}


def _measure_shard(binding: Binding, below: Digests, output: Folder, shard: Shard) -> tuple[Digests, Digests]:
    """The digests of the files published, and of the sums left in the work folder for the level above."""
    counts = binding.counts.with_files(below)
    product, number = counts.product, shard.number
    schemas = {"truth": product.schema, **({"given": given_schema(product)} if product.partition else {})}
    with Diagnostics(counts.folder).withholding():
        if shard.children is None:
            public = (names.invariants_file(number), names.geography_file(number), names.given_file(number))
            files = _publish(counts, output, [name for name in public if name in counts.files])
            tree = counts.pack(shard).tree
            sources = {"truth": [truth_file(number)], "given": [names.given_file(number)]}
        else:
            files, tree = {}, (shard.geounits, shard.children)
            sources = {
                kind: [_sums_file(kind, shard.level + 1, n) for n in np.unique(tree[1].shards)] for kind in schemas
            }
        sums = {
            kind: read_mdf(schema, map(counts.read, sources[kind]), tree[-1].geocodes)
            for kind, schema in schemas.items()
        }
        for parents, children in reversed(list(itertools.pairwise(tree))):
            files |= _measure_geounits(binding, output, number, children, sums) if shard.is_pack else {}
            sums = {kind: merge_rows(each, children.parents, len(parents)) for kind, each in sums.items()}
        files |= _measure_geounits(binding, output, number, shard.geounits, sums)
        left: Digests = {}
        for kind, schema in schemas.items():
            name = _sums_file(kind, shard.level, number)
            data = mdf_bytes(schema, shard.geounits.geocodes, sums[kind])
            counts.folder.write(counts.prefix + name, data)
            left[name] = digest(data)
        if not counts.folder.exists(KEY):  # a straggler, whose run has been sealed and cleared meanwhile
            counts.folder.delete(counts.prefix.rstrip("/"))
        return files, left


def _sums_file(kind: str, level: int, shard: int) -> str:
    return f"sums/{kind}-{level}/{part(shard)}"


def _measure_geounits(
    binding: Binding, output: Folder, shard: int, geounits: Geounits, sums: dict[str, Histograms]
) -> Digests:
    """A file that has reached storage is never written again."""
    if not geounits.reach.any():
        return {}
    product = binding.counts.product
    name = names.level_file("nmf", product, geounits.level, shard)
    if not output.exists(name):
        data = nmf_bytes(measure(read_key(binding), product, geounits, sums["truth"], sums.get("given")))
        if output.create(name, data):
            return {name: digest(data)}
    return {name: output.digest(name)}
