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
from das.model.neighbours import guarantee_of
from das.model.partition import given_schema
from das.model.plan import FORMAT_VERSION
from das.model.tree import Geounits, Shard
from das.noise import sampler
from das.noise.mechanism import measure
from das.spark import Cluster
from das.store import release as names
from das.store.files import Digest, Digests, Folder, digest, part
from das.store.mdf import mdf_bytes, read_mdf
from das.store.nmf import nmf_bytes, nmf_rows
from das.store.release import Release

_DRIVER_LEVELS = 2  # the root and the states
_BYTES_WITHOUT_SPARK = 1 << 27


def measure_all(cluster: Cluster, binding: Binding, output: Folder) -> dict[str, Any]:
    """See that every file of `public/` and `nmf/` is as the key and the counts make it. Returns the seal for them."""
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
        "guarantee": guarantee_of(counts.product),
        "key_id": binding.key_id,
        "ledger": account and {"dataset": account["dataset"], "revision": account["revision"]},
        "files": dict(sorted(files.items())),
    }


def damaged_files(cluster: Cluster, output: Folder, files: Digests) -> list[str]:
    """Read every file back, and name those that are not as they were written."""
    is_small = sum(file["bytes"] for file in files.values()) < _BYTES_WITHOUT_SPARK
    whole = cluster.map("Reading the measurements back", partial(_holds, output), list(files.items()), is_small)
    return [name for name, is_whole in zip(files, whole) if not is_whole]


def _holds(output: Folder, file: tuple[str, Digest]) -> bool:
    return output.holds(*file)


def _publish(counts: Release, output: Folder, files: list[str]) -> Digests:
    for name in files:
        output.ensure(name, counts.read(name))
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
            data = mdf_bytes(schema, shard.geounits.geocodes, sums[kind], private=False)
            left[name] = counts.folder.put(counts.prefix + name, data)[counts.prefix + name]
        if not counts.folder.exists(KEY):  # a straggler, whose run has been sealed and cleared meanwhile
            counts.folder.delete(counts.prefix.rstrip("/"))
        return files, left


def _sums_file(kind: str, level: int, shard: int) -> str:
    return f"sums/{kind}-{level}/{part(shard)}"


def _measure_geounits(
    binding: Binding, output: Folder, shard: int, geounits: Geounits, sums: dict[str, Histograms]
) -> Digests:
    """Write one file of the NMF. One that is already there is kept only if it is what the key draws."""
    if not geounits.reach.any():
        return {}
    plan = binding.counts.plan
    name = names.level_file("nmf", plan.product, geounits.level, shard)
    rows = nmf_rows(measure(read_key(binding), plan.product, geounits, sums["truth"], sums.get("given")))
    data = nmf_bytes(rows, private=plan.private)
    if output.create(name, data):
        return {name: digest(data)}
    if not plan.private and output.holds(name, unmarked := digest(nmf_bytes(rows, private=True))):
        return {name: unmarked}  # as the earliest runs wrote it
    return output.ensure(name, data)
