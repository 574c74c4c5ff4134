"""After blocks are repaired: the levels above the packs, summed upward again."""

from functools import partial

from das.model.arrays import Histograms, merge_rows
from das.model.tree import Geounits, Shard
from das.release.job import Job, write_mdf
from das.spark import Cluster
from das.store.files import Digests
from das.store.mdf import mdf_bytes, read_mdf
from das.store.release import level_file


def sum_again(cluster: Cluster, job: Job, shards_by_level: list[list[Shard]]) -> Digests:
    """The levels above the packs, from the repaired blocks."""
    files: Digests = {}
    for shards in reversed(shards_by_level[:-1]):
        title = f"Summing the repairs up to {job.release.product.hierarchy.levels[shards[0].level]}"
        for written in cluster.map(title, partial(_sum_shard, job), shards, on_driver=shards[0].level < 2):
            files |= written
    root = shards_by_level[0][0].geounits
    return files | write_mdf(job.release, 0, root, _read_sums(job, root))[0]


def _sum_shard(job: Job, shard: Shard) -> Digests:
    assert shard.children is not None
    files, counts = write_mdf(job.release, shard.number, shard.children, _read_sums(job, shard.children))
    write_sums(job, shard, merge_rows(counts, shard.children.parents, len(shard.geounits)))
    return files


def write_sums(job: Job, shard: Shard, counts: Histograms) -> None:
    data = mdf_bytes(job.release.product.schema, shard.geounits.geocodes, counts, private=job.release.plan.private)
    job.staging.put(level_file("draft/sums", job.release.product, shard.level, shard.number), data)


def _read_sums(job: Job, geounits: Geounits) -> Histograms:
    product = job.release.product
    names = (level_file("draft/sums", product, geounits.level, shard) for shard in set(geounits.shards.tolist()))
    return read_mdf(product.schema, map(job.staging.read_twice, names), geounits.geocodes)
