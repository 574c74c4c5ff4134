"""A sealed release's measurements, bounds and linear estimates, as the arrays that estimation takes."""

from fractions import Fraction
from functools import partial

import numpy as np
import pyarrow as pa

from das.engine.walk import climb
from das.errors import DasError
from das.files.parquet import parquet_lists, parquet_table
from das.model.agreement import agreement_of
from das.model.arrays import Bools, Ints, coded_positions
from das.model.bounds import GivenCounts, Held, parent_bounds
from das.model.budget import Noise
from das.model.product import Product
from das.model.tree import Geounits, Shard, add_up
from das.public.estimate.basis import Basis
from das.public.estimate.by_query import Subtrees, add_children
from das.public.estimate.gls import Estimates, Pools, from_blocks, from_children
from das.public.estimate.measurements import LEAST_VARIANCE, NO_SUMS, Measurements
from das.public.estimate.supports import open_types_of
from das.store.release import Pack, Release, level_file


def read_measurements(
    release: Release, geounits: Geounits, shards: Ints | list[int], least_variance: float = LEAST_VARIANCE
) -> Measurements:
    """Read the geounits' own noisy answers from the files of these shards."""
    product = release.product
    is_partial = not agreement_of(product).measures_all  # the column `answer` then says which answers a row holds
    shape = (len(geounits), len(product.queries))
    offsets, weights = np.zeros(shape, np.int64), np.zeros(shape)
    ends = np.zeros(shape if is_partial else (0, 0), np.int64)
    values: list[Ints] = []
    numbers: list[Ints] = []
    for name in _nmf_files(release, geounits.level, shards):
        data = release.read(name)
        table = parquet_table(data, ["geocode", "query", "variance"], read_dictionary=["geocode", "query"])
        rows = table.unify_dictionaries().combine_chunks().to_batches()[0]
        row, query = places_of(rows, geounits, product)
        is_wanted = row >= 0
        at = (row[is_wanted], query[is_wanted])
        weights[at] = 1 / np.maximum(rows["variance"].to_numpy()[is_wanted], least_variance)
        own_values, lengths = parquet_lists(data, "value")
        own_ends = sum(map(len, values)) + np.cumsum(lengths)
        offsets[at] = (own_ends - lengths)[is_wanted]
        values.append(own_values)
        if is_partial:
            own_numbers, number_lengths = parquet_lists(data, "answer")
            if not np.array_equal(number_lengths, lengths):
                raise DasError(f"{name} has lists of answers and of values that differ in length. Restore it.")
            ends[at] = own_ends[is_wanted]
            numbers.append(own_numbers)
    return Measurements(_joined(values), offsets=offsets, weights=weights, numbers=_joined(numbers), ends=ends)


def _nmf_files(release: Release, level: int, shards: Ints | list[int]) -> list[str]:
    """Name these shards' files of one level. A shard whose geounits there are all only children has none."""
    names = [level_file("nmf", release.product, level, shard) for shard in np.unique(shards).tolist()]
    return [name for name in names if name in release.files]


def places_of(rows: pa.RecordBatch, geounits: Geounits, product: Product) -> tuple[Ints, Ints]:
    """Find the geounit and the query of each row of the NMF, or -1. Those columns were read as dictionaries."""
    queries = [query.name for query in product.queries]
    return coded_positions(rows["geocode"], geounits.geocodes), coded_positions(rows["query"], queries)


def read_noises(release: Release, geounits: Geounits, shards: Ints) -> tuple[list[Noise], Ints]:
    """Read the distinct noises in these shards' files and, by geounit and query, which one was used, or -1."""
    product = release.product
    columns = ["geocode", "query", "scale"]
    number_of_scale: dict[str, int] = {}
    which = np.full((len(geounits), len(product.queries)), -1)
    for name in _nmf_files(release, geounits.level, shards):
        for batch in parquet_table(release.read(name), columns, read_dictionary=columns).to_batches():
            row, query = places_of(batch, geounits, product)
            is_wanted = row >= 0
            scales = batch["scale"].dictionary.to_pylist()
            numbers = np.array([number_of_scale.setdefault(scale, len(number_of_scale)) for scale in scales])
            which[row[is_wanted], query[is_wanted]] = numbers[batch["scale"].indices.to_numpy()][is_wanted]
    return [Noise(product.budget.mechanism, Fraction(scale)) for scale in number_of_scale], which


def _joined(pieces: list[Ints]) -> Ints:
    joined = pieces[0] if len(pieces) == 1 else np.concatenate([np.zeros(0, np.int32), *pieces])
    joined.flags.writeable = False  # as Arrow's own are, so that the kernels are compiled for one type
    return joined


def read_root(release: Release, root: Geounits) -> Measurements:
    """Read the root's noisy answers. Imported measurements of some states have none, so the states' sum stands in."""
    own = read_measurements(release, root, [0])
    if own.weights.any():
        return own
    children = release.upper_tree()[1]
    return _summed(release.product, read_measurements(release, children, children.shards))


def _summed(product: Product, measured: Measurements) -> Measurements:
    """Add up some geounits' answers, as those of one. Only a query that all of them answer counts as measured."""
    sizes = [query.size for query in product.queries]
    is_shared: Bools = np.asarray((measured.weights > 0).all(axis=0))
    sums = []
    for query, size in enumerate(sizes):
        if is_shared[query]:
            sums.append(measured.values[measured.offsets[:, [query]] + np.arange(size)].sum(axis=0))
        else:
            sums.append(np.zeros(size))
    variances = (1 / np.where(is_shared, measured.weights, 1)).sum(axis=0)
    return Measurements(
        values=_joined([np.concatenate(sums).astype(np.int32)]),
        offsets=np.cumsum([0, *sizes[:-1]])[None],
        weights=np.where(is_shared, 1 / variances, 0.0)[None],
    )


def pack_bounds(product: Product, pack: Pack) -> list[Held]:
    """Give the bounds that the solver holds at each level of a pack, highest first."""
    return climb(pack.tree, agreement_of(product).bounds(pack.units, pack.given), partial(bounds_above, product))


def bounds_above(product: Product, parents: Geounits, children: Geounits, bounds: Held) -> Held:
    """Give the parents the bounds that follow from their children's."""
    if isinstance(bounds, GivenCounts):
        return GivenCounts(add_up(parents, children, bounds.counts))
    return parent_bounds(bounds, children, len(parents), product.exact_level)


def pack_measurements(release: Release, shard: Shard, pack: Pack) -> list[Measurements]:
    """Read the noisy answers of each level of a pack, highest first."""
    return [read_measurements(release, geounits, [shard.number]) for geounits in pack.tree]


def pack_estimates(basis: Basis, pack: Pack, measured: list[Measurements], top: int = 0) -> list[Estimates]:
    """Estimate a pack's geounits from their own subtrees, by level, from `top` down to the one above the blocks."""
    return climb_pack(basis, pack, measured, pack_pools(basis, pack, measured[-1]), top)


def pack_pools(basis: Basis, pack: Pack, measured: Measurements) -> Pools:
    """Estimate the pools of a pack's blocks, from those blocks' own answers."""
    return from_blocks(basis, pack.tree[-1], open_types_of(basis.product, pack.tree[-1], pack.units), measured)


def climb_pack(basis: Basis, pack: Pack, measured: list[Measurements], pools: Pools, top: int = 0) -> list[Estimates]:
    """Give what `pack_estimates` does, from the pools' estimates."""

    def step(parents: Geounits, children: Geounits, below: Estimates) -> Estimates:
        return from_children(basis, below, children, measured[parents.level - pack.tree[0].level])

    return climb((*pack.tree[top:-1], pools.geounits), pools.estimates, step)[:-1]


def pack_subtrees(product: Product, pack: Pack, measured: list[Measurements], top: int = 0) -> list[Subtrees]:
    """Add up a pack's estimates one query at a time, by level, from `top` down to the blocks."""

    def step(parents: Geounits, children: Geounits, below: Subtrees) -> Subtrees:
        return add_children(product, below, children, measured[children.level - pack.tree[0].level], len(parents))

    return climb(pack.tree[top:], Subtrees(NO_SUMS, open_types_of(product, pack.tree[-1], pack.units)), step)
