"""Array types, and the few array operations that every room needs."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

Ints = NDArray[Any]
Floats = NDArray[Any]
Bools = NDArray[Any]
Texts = NDArray[Any]
Histograms: TypeAlias = sparse.csr_array  # one row per geounit, one column per cell


def as_arrow(texts: Texts | Sequence[str] | pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(texts, pa.ChunkedArray):
        texts = texts.combine_chunks()
    return texts.cast(pa.string()) if isinstance(texts, pa.Array) else pa.array(texts, pa.string())


def as_texts(column: pa.Array | pa.ChunkedArray) -> Texts:
    return as_arrow(column).to_numpy(zero_copy_only=False)


def positions(keys: Any, among: Any) -> Ints:
    """Where each text key stands in `among`, or -1."""
    return pc.index_in(as_arrow(keys), as_arrow(among)).fill_null(-1).to_numpy().astype(np.int64)


def histograms(rows: Ints, cells: Ints, counts: Ints, shape: tuple[int, int]) -> Histograms:
    """Sparse histograms from entries, with repeats added and zeros dropped."""
    result = sparse.csr_array((np.asarray(counts, np.int64), (rows, cells)), shape=shape)
    result.sum_duplicates()
    result.eliminate_zeros()
    return result


def entry_rows(counts: Histograms) -> Ints:
    return np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))


def merge_rows(counts: Histograms, group: Ints, groups: int) -> Histograms:
    """Add up the histograms of each group of geounits."""
    return histograms(group[entry_rows(counts)], counts.indices, counts.data, (groups, counts.shape[1]))


def merge_cells(counts: Histograms, answer: Ints, answers: int) -> Histograms:
    """Add up the cells that share an answer."""
    return histograms(entry_rows(counts), answer[counts.indices], counts.data, (counts.shape[0], answers))


def sum_by(values: NDArray[Any], group: Ints, groups: int) -> NDArray[Any]:
    """Add up the rows of each group, in row order, so that floating-point sums are repeatable."""
    rows = len(group)
    member = sparse.csr_array((np.ones(rows, values.dtype), (group, np.arange(rows))), shape=(groups, rows))
    width = int(np.prod(values.shape[1:]))
    return (member @ values.reshape(rows, width)).reshape(groups, *values.shape[1:])


def run_starts(keys: NDArray[Any]) -> Ints:
    """The index at which each run of equal keys begins."""
    return np.flatnonzero(np.concatenate([np.ones(min(len(keys), 1), bool), keys[1:] != keys[:-1]]))


def consecutive_batches(sizes: Ints, target: int) -> Ints:
    """Number consecutive items into batches of even size, near `target`, without splitting an item."""
    batches = max(1, -(-int(sizes.sum()) // target))
    before = np.cumsum(sizes) - sizes
    return np.unique(before * batches // max(1, int(sizes.sum())), return_inverse=True)[1]


def distinct_rows(rows: Ints) -> tuple[Ints, Ints]:
    """The first of each set of equal rows, and each row's set. Sets are in order of their values."""
    order = np.lexsort(rows.T[::-1])
    is_first = np.ones(len(rows), bool)
    is_first[1:] = (rows[order[1:]] != rows[order[:-1]]).any(1)
    inverse = np.empty(len(rows), np.int64)
    inverse[order] = np.cumsum(is_first) - 1
    return order[is_first], inverse
