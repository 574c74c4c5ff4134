"""Reading from a release's public files what its worst-case figures depend on."""

from functools import partial

from das.model.tree import Shard, Tree, lineage
from das.model.worst_case import SpineShape, forks_of, highest_forks, paths_of
from das.spark import Cluster
from das.store.files import parquet_table
from das.store.release import GEOUNITS, Release, invariants_file, pack_tree

_PACKS_WITHOUT_SPARK = 24


def spine_shape(cluster: Cluster, release: Release) -> SpineShape:
    """The shape of the release's real spine."""
    hierarchy, upper = release.product.hierarchy, release.upper_tree()
    packs = [(shard, lineage(upper, shard)) for shard in release.shards()[-1]]
    on_driver = len(packs) <= _PACKS_WITHOUT_SPARK
    shapes = cluster.map("Finding the worst cases", partial(_pack_shape, release), packs, on_driver)
    between_packs = forks_of(hierarchy, parquet_table(release.read(GEOUNITS)), hierarchy.pack_level)
    return SpineShape(
        paths=frozenset().union(*(shape.paths for shape in shapes)),
        forks=highest_forks([between_packs, *(shape.forks for shape in shapes)]),
    )


def _pack_shape(release: Release, pack: tuple[Shard, Tree]) -> SpineShape:
    (shard, above), hierarchy = pack, release.product.hierarchy
    blocks = parquet_table(release.read(invariants_file(shard.number)))
    tree = (*above, *pack_tree(release.product, blocks)[1:])
    return SpineShape(paths_of(tree), forks_of(hierarchy, blocks, hierarchy.lowest))
