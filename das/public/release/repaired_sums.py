"""After blocks are repaired: the levels above the packs, added up again."""

from functools import partial

from das.engine.tasks import Engine
from das.engine.walk import Levels, walk_up
from das.files.digests import Digests
from das.model.arrays import Histograms
from das.model.tree import Geounits, Shard, add_up
from das.public.release.job import Job, write_mdf
from das.store.mdf import mdf_bytes, read_mdf
from das.store.release import level_file


def sum_again(engine: Engine, job: Job, levels: Levels) -> Digests:
    """Write the MDF from the packs' level up to the root, from the sums that the packs left."""
    files: Digests = {}
    for level in walk_up(engine, job.release.product, levels[:-1], partial(_sum_shard, job), doing="Adding repairs to"):
        for written in level:
            files |= written
    root = levels[0][0].geounits
    root_file, _ = write_mdf(job.release, shard=0, geounits=root, counts=_read_sums(job, root))
    return files | root_file


def write_sums(job: Job, shard: Shard, counts: Histograms) -> None:
    """Leave the repaired histograms of a shard's geounits in the staging folder, for the shards above."""
    data = mdf_bytes(job.release.product.schema, shard.geounits.geocodes, counts, private=job.release.plan.private)
    job.staging.put(level_file("draft/sums", job.release.product, shard.level, shard.number), data)


def _sum_shard(job: Job, shard: Shard, _below: list[Digests]) -> Digests:
    """Write the MDF of a shard's children, and leave their sums for the shards above."""
    assert shard.children is not None
    files, counts = write_mdf(job.release, shard.number, shard.children, _read_sums(job, shard.children))
    write_sums(job, shard, add_up(shard.geounits, shard.children, counts))
    return files


def _read_sums(job: Job, geounits: Geounits) -> Histograms:
    product = job.release.product
    names = (level_file("draft/sums", product, geounits.level, shard) for shard in set(geounits.shards.tolist()))
    return read_mdf(product.schema, map(job.staging.read_twice, names), geounits.geocodes)
