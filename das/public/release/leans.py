"""Learning from a finished release how much its neighbouring blocks lean the same way."""

from functools import partial

import numpy as np

from das.engine.tasks import Engine
from das.files.parquet import parquet_table
from das.model.arrays import Ints, Texts, numbered, positions
from das.model.tree import Shard, add_up
from das.public.estimate.level import families, own_evidence
from das.public.estimate.neighbourhoods import Equations, Leans, divisions, equations_of, no_equations
from das.public.estimate.prior import Priors
from das.public.release.reading import pack_bounds, read_measurements
from das.store.release import PublicFiles, Release, geography_file


def learn_leans(engine: Engine, release: Release) -> Leans:
    """Learn the leans from the blocks' measurements and the published counts of their parents."""
    task = partial(_pack_equations, release)
    packs = engine.map("Comparing neighbours", task, release.shards()[-1], size=release.size("nmf/"))
    return sum(packs[1:], start=packs[0]).solve()


def geography_codes(release: PublicFiles, pack: int, geoids: Texts) -> Ints:
    """Number the codes of a pack's blocks in each published column of the geography, by block and then column."""
    table = parquet_table(release.read(geography_file(pack)))
    columns = [numbered(table[name].fill_null("")) for name in table.column_names]
    return np.column_stack(columns)[positions(geoids, table["GEOID"])]


def _pack_equations(release: Release, shard: Shard) -> Equations:
    product, pack = release.product, release.pack(shard)
    blocks = pack.tree[-1]
    priors, codes = Priors(product, blocks.level), geography_codes(release, shard.number, blocks.geocodes)
    equations = no_equations(len(divisions(codes[:1])))
    if priors.is_given:
        return equations
    parents = add_up(pack.tree[-2], blocks, release.histograms(blocks.level, (shard.number,), blocks.geocodes))
    evidence = own_evidence(product, blocks.level, read_measurements(release, blocks, [shard.number]), one_pass=True)
    for rows, present, constraints in families(product, parents, blocks, pack_bounds(product, pack)[-1]):
        parts = divisions(codes[rows])
        for family in priors.of_types(evidence(rows, present, constraints), present, constraints).values():
            equations += equations_of(family, parts)
    return equations
