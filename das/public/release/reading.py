"""A sealed release's measurements, bounds and linear estimates, as the arrays that estimation takes."""

from fractions import Fraction
from functools import partial

import numpy as np
import pyarrow as pa

from das.engine.walk import climb
from das.errors import DasError
from das.files.parquet import parquet_table
from das.model.agreement import agreement_of
from das.model.arrays import Bools, Floats, Ints, positions
from das.model.bounds import Bounds, block_bounds, parent_bounds
from das.model.budget import Noise
from das.model.product import Product
from das.model.tree import Geounits, Shard
from das.public.estimate.basis import Basis
from das.public.estimate.gls import Estimates, from_blocks, from_children
from das.public.estimate.measurements import LEAST_VARIANCE, Measurements
from das.store.release import Pack, Release, level_file


def read_measurements(
    release: Release, geounits: Geounits, shards: Ints | list[int], least_variance: float = LEAST_VARIANCE
) -> Measurements:
    """The geounits' own noisy answers, from the files of these shards."""
    product = release.product
    names_answers = not agreement_of(product).measures_all  # in the column `answer`
    shape = (len(geounits), len(product.queries))
    offsets, weights = np.zeros(shape, np.int64), np.zeros(shape)
    ends = np.zeros(shape if names_answers else (0, 0), np.int64)
    lists: dict[str, list[Ints]] = {"value": []}
    if names_answers:
        lists["answer"] = []
    for shard in np.unique(shards).tolist():
        name = level_file("nmf", product, geounits.level, shard)
        if name not in release.files:  # all its geounits are only children
            continue
        columns = ["geocode", "query", "variance", *lists]
        for batch in parquet_table(release.read(name), columns, read_dictionary=columns[:2]).to_batches():
            row, query = places_of(batch, geounits, product)
            at = (row[row >= 0], query[row >= 0])
            starts = batch["value"].offsets.to_numpy().astype(np.int64) + sum(map(len, lists["value"]))
            offsets[at] = starts[:-1][row >= 0]
            weights[at] = 1 / np.maximum(batch["variance"].to_numpy()[row >= 0], least_variance)
            if names_answers:
                if not batch["answer"].offsets.equals(batch["value"].offsets):
                    raise DasError(f"{name} has lists of answers and of values that differ in length. Restore it.")
                ends[at] = starts[1:][row >= 0]
            for column, found in lists.items():
                found.append(batch[column].values.to_numpy())
    return Measurements(_joined(lists["value"]), offsets, weights, _joined(lists.get("answer", [])), ends)


def places_of(rows: pa.RecordBatch, geounits: Geounits, product: Product) -> tuple[Ints, Ints]:
    """For rows of the NMF, read as dictionaries: each one's geounit and query, or -1."""
    row, query = (
        positions(rows[column].dictionary, known)[rows[column].indices.to_numpy()]
        for column, known in (("geocode", geounits.geocodes), ("query", [q.name for q in product.queries]))
    )
    return row, query


def read_noises(release: Release, geounits: Geounits, shards: Ints) -> tuple[list[Noise], Ints]:
    """The distinct noises in these shards' files and, by geounit and query, which one each row has, or -1."""
    product, columns = release.product, ["geocode", "query", "scale"]
    numbers: dict[str, int] = {}
    which = np.full((len(geounits), len(product.queries)), -1)
    for name in (level_file("nmf", product, geounits.level, shard) for shard in np.unique(shards).tolist()):
        if name not in release.files:
            continue
        for batch in parquet_table(release.read(name), columns, read_dictionary=columns).to_batches():
            row, query = places_of(batch, geounits, product)
            known = np.array([numbers.setdefault(text, len(numbers)) for text in batch["scale"].dictionary.to_pylist()])
            which[row[row >= 0], query[row >= 0]] = known[batch["scale"].indices.to_numpy()][row >= 0]
    return [Noise(product.budget.mechanism, Fraction(scale)) for scale in numbers], which


def _joined(pieces: list[Ints]) -> Ints:
    joined = pieces[0] if len(pieces) == 1 else np.concatenate([np.zeros(0, np.int32), *pieces])
    joined.flags.writeable = False  # as Arrow's own are, so that the kernels are compiled for one type
    return joined


def read_root(release: Release, root: Geounits) -> Measurements:
    """Imported measurements of some states have none for their root, and the sum of the states' stands in."""
    own = read_measurements(release, root, [0])
    if own.weights.any():
        return own
    children = release.upper_tree()[1]
    below = read_measurements(release, children, children.shards)
    sizes = [q.size for q in release.product.queries]
    shared: Bools = np.asarray((below.weights > 0).all(0))
    sums = [
        below.values[below.offsets[:, [q]] + np.arange(size)].sum(0) if shared[q] else np.zeros(size)
        for q, size in enumerate(sizes)
    ]
    weights = shared / (1 / np.where(shared, below.weights, 1)).sum(0)
    return Measurements(
        _joined([np.concatenate(sums).astype(np.int32)]), np.cumsum([[0, *sizes[:-1]]], 1), weights[None]
    )


def pack_bounds(product: Product, pack: Pack) -> list[Bounds]:
    """Give the bounds that the solver holds at each level of a pack, highest first."""
    return climb(pack.tree, agreement_of(product).bounds(pack.units, pack.given), partial(bounds_above, product))


def bounds_above(product: Product, parents: Geounits, children: Geounits, bounds: Bounds) -> Bounds:
    """Give the parents the bounds that follow from their children's."""
    return parent_bounds(bounds, children, len(parents), agreement_of(product).held_level)


def pack_measurements(release: Release, shard: Shard, pack: Pack, least: float = LEAST_VARIANCE) -> list[Measurements]:
    """By level of the pack, highest first."""
    return [read_measurements(release, geounits, [shard.number], least) for geounits in pack.tree]


def pack_estimates(
    basis: Basis, pack: Pack, measured: list[Measurements], top: int = 0, areas: tuple[Ints, Floats] | None = None
) -> list[Estimates]:
    """The pass up a pack: estimates for each of its levels from `top` down to the one above the blocks."""
    # Only the units say which types are surely absent. An earlier release's bounds need not hold for the truth.
    open_types = block_bounds(basis.product, pack.units).upper > 0
    blocks, pooled = from_blocks(basis, pack.tree[-1], open_types, measured[-1], areas)

    def step(parents: Geounits, children: Geounits, below: Estimates) -> Estimates:
        return from_children(basis, below, children, measured[parents.level - pack.tree[0].level])

    return climb((*pack.tree[top:-1], pooled), blocks, step)[:-1]
