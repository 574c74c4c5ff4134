"""Reading from a release's public files what its worst-case figures depend on."""

from functools import partial

from das.engine.tasks import Engine
from das.files.parquet import parquet_table
from das.model.tree import Shard, Tree, lineage
from das.model.worst_case import SpineShape, forks_of, highest_forks, paths_of
from das.store.release import GEOUNITS, PublicFiles, invariants_file, pack_tree


def spine_shape(engine: Engine, release: PublicFiles) -> SpineShape:
    """Find the paths and the forks of the release's real spine."""
    hierarchy, upper = release.product.hierarchy, release.upper_tree()
    packs = [(shard, lineage(upper, shard)) for shard in release.shards()[-1]]
    shapes = engine.map("Finding the worst cases", partial(_pack_shape, release), packs, size=release.size("public/"))
    between_packs = forks_of(hierarchy, parquet_table(release.read(GEOUNITS)), hierarchy.pack_level)
    return SpineShape(
        paths=frozenset().union(*(shape.paths for shape in shapes)),
        forks=highest_forks([between_packs, *(shape.forks for shape in shapes)]),
    )


def _pack_shape(release: PublicFiles, pack: tuple[Shard, Tree]) -> SpineShape:
    shard, above = pack
    hierarchy = release.product.hierarchy
    blocks = parquet_table(release.read(invariants_file(shard.number)))
    tree = (*above, *pack_tree(release.product, blocks)[1:])
    return SpineShape(paths_of(tree), forks_of(hierarchy, blocks, hierarchy.lowest))
