"""The walk visits each shard once, in order, with the reports of just its neighbours."""

import numpy as np
import pytest

from das import api
from das.engine.tasks import IN_PROCESS
from das.engine.walk import climb, descend, walk_down, walk_up
from das.store.release import open_sealed


@pytest.fixture(scope="module")
def sealed(nation, tmp_path_factory):
    """With so few blocks to a task that several levels have several shards."""
    out = tmp_path_factory.mktemp("walk") / "out"
    api.measure(f"input.path={nation}", f"output.path={out}", "product=pl94_units", "spark.blocks_per_task=30")
    return open_sealed(str(out))


def test_going_up_counts_every_block_once(sealed):
    def count_blocks(shard, below):
        if shard.is_pack:
            tree = sealed.pack(shard).tree
            blocks = np.ones(len(tree[-1]))
        else:
            known = {code: count for report in below for code, count in report.items()}
            tree, blocks = (shard.geounits, shard.children), [known[code] for code in shard.children.geocodes]
        counts = climb(tree, blocks, lambda _, children, counts: np.bincount(children.parents, counts))
        return dict(zip(shard.geounits.geocodes, counts[0]))

    levels = walk_up(IN_PROCESS, sealed.product, sealed.shards(), count_blocks, doing="Counting")
    assert len(levels[-1]) > len(levels[-2]) > 1
    assert levels[0] == [{"US": sealed.layout().blocks}]


def test_going_down_gives_every_block_its_own_ancestors(sealed):
    def extend(_, children, paths):
        return [(*paths[parent], code) for parent, code in zip(children.parents, children.geocodes)]

    def trace(shard, above):
        known = {path[-1]: path for report in above for path in report}
        tree = sealed.pack(shard).tree if shard.is_pack else (shard.geounits, shard.children)
        return descend(tree, [known[code] for code in shard.geounits.geocodes], extend)[-1]

    levels = walk_down(IN_PROCESS, sealed.product, sealed.shards(), trace, doing="Tracing", above_root=[("US",)])
    paths = [path for pack in levels[-1] for path in pack]
    assert len(set(paths)) == len(paths) == sealed.layout().blocks
    assert all(path == ("US", *(path[-1][:digits] for digits in (2, 5, 11, 12, 15))) for path in paths)
