"""One replicate: draw a stand-in for the truth, measure it by the release's plan, and estimate it by its method.

The published counts would be a poor stand-in. They are smoother than the truth, or under TopDown flatter, so a rerun
on them would not make the errors that the release made, least of all in areas that cut across block groups. So the
stand-in is a draw from the posterior of `bayes`, given the published measurements.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from scipy import sparse

from das.engine.tasks import Engine
from das.engine.walk import climb, walk_up
from das.files.digests import Digests
from das.model.arrays import Histograms, Texts, as_texts, positions
from das.model.product import Product
from das.model.tree import Geounits, Shard, add_up
from das.public.release.job import Job, StandIn
from das.public.release.method import Method
from das.public.release.stages import solve_tree
from das.store.given import given_counts
from das.store.nmf import NoisyAnswers, nmf_bytes, nmf_rows
from das.store.release import PublicFiles, Release, level_file, release_folder, staging_of

# Adds the plan's noise, from a seed, to some geounits' histograms. The last argument is their given counts.
Mechanism = Callable[[int, Product, Geounits, Histograms, Histograms], Iterator[NoisyAnswers]]
# Gives a stand-in's histograms of a pack's blocks, or of the geounits of a shard above the packs.
Counts = Callable[[Shard, Geounits], Histograms]


@dataclass(frozen=True)
class Scratch(Release):
    """A scratch folder that borrows some of a release's files, so that the stages of estimation can run in it."""

    original: PublicFiles
    borrowed: tuple[str, ...]  # the beginnings of those files' names
    earlier: Release | None  # the counts to agree with, if not those that the release did

    def read(self, name: str) -> bytes:
        """Read a file from the release, or from the scratch folder."""
        if name.startswith(self.borrowed):
            return self.original.read(name)
        return super().read(name)

    def counts_of(self, shard: Shard, geounits: Geounits) -> Histograms:
        """Read what has been solved here of a pack's blocks, or of the geounits of a shard above the packs."""
        if shard.is_pack:
            return self.histograms(geounits.level, (shard.number,), geounits.geocodes)
        return self.own_histograms(shard)

    def given(self, pack: int, blocks: pa.Table) -> Histograms:
        """Give a pack's given counts, from `earlier` if there is one."""
        if self.earlier is None:
            return super().given(pack, blocks)
        return given_counts(self.earlier, self.product, as_texts(blocks["GEOID"]))


@dataclass(frozen=True)
class _Measured:
    """The files that a shard has measured, and its geounits' given counts, for the level above."""

    files: Digests
    geocodes: Texts
    given: Histograms


def draw_start(engine: Engine, release: Release, uri: str, stand_in: StandIn, earlier: Release | None) -> Scratch:
    """Draw a stand-in for the truth from a release's measurements, in the scratch folder `uri`."""
    scratch = _scratch(release, uri, borrowed=("public/", "nmf/"), earlier=earlier)
    job = Job(scratch, staging_of(uri), Method("bayes", "native"), stand_in=stand_in, writes_microdata=False)
    return scratch.with_files(solve_tree(engine, job).files)


def rerun(
    engine: Engine,
    public: PublicFiles,
    counts_of: Counts,
    uri: str,
    seed: int,
    earlier: Release | None,
    *,
    mechanism: Mechanism,
    estimator: str,
) -> Scratch:
    """Measure a stand-in for the truth by the plan of `public`, and estimate it, in the scratch folder `uri`."""
    scratch = _scratch(public, uri, borrowed=("public/",), earlier=earlier)
    visit = partial(_measure_shard, mechanism, seed, counts_of, scratch)
    for level in walk_up(engine, public.product, public.shards(), visit, doing="Measuring"):
        scratch = scratch.with_files({name: file for measured in level for name, file in measured.files.items()})
    job = Job(scratch, staging_of(uri), Method(estimator, "native"), writes_microdata=False)
    return scratch.with_files(solve_tree(engine, job).files)


def _scratch(public: PublicFiles, uri: str, *, borrowed: tuple[str, ...], earlier: Release | None) -> Scratch:
    files = {name: file for name, file in public.files.items() if name.startswith(borrowed)}
    return Scratch(release_folder(uri), files, public.plan, original=public, borrowed=borrowed, earlier=earlier)


def _measure_shard(
    mechanism: Mechanism, seed: int, counts_of: Counts, scratch: Scratch, shard: Shard, below: list[_Measured]
) -> _Measured:
    """Write the noisy answers of a shard's geounits and, in a pack, of every level below them."""
    product = scratch.product
    if shard.children is None:
        pack = scratch.pack(shard)
        blocks = counts_of(shard, pack.tree[-1])
        tree, counts, given = pack.tree, climb(pack.tree, blocks, add_up), climb(pack.tree, pack.given, add_up)
    else:
        rows = positions(shard.children.geocodes, np.concatenate([each.geocodes for each in below]))
        of_children = sparse.vstack([each.given for each in below], format="csr")[rows]
        tree, counts = (shard.geounits,), [counts_of(shard, shard.geounits)]
        given = [add_up(shard.geounits, shard.children, of_children)]
    files: Digests = {}
    for geounits, own_counts, own_given in zip(tree, counts, given):
        if geounits.reach.any():
            answers = mechanism(seed, product, geounits, own_counts, own_given)
            data = nmf_bytes(nmf_rows(answers), private=False)  # so that it is never taken for the release's own
            files |= scratch.folder.put(level_file("nmf", product, geounits.level, shard.number), data)
    return _Measured(files, shard.geounits.geocodes, given[0])
