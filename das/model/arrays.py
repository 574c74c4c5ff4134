"""Array types, and the few array operations that every room needs."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from das.model.kernels import kernel

Ints = NDArray[Any]
Floats = NDArray[Any]
Bools = NDArray[Any]
Texts = NDArray[Any]
Histograms: TypeAlias = sparse.csr_array  # one row per geounit, one column per cell

_FEW_VALUES = 4096  # fewer are added up one by one in less time than it takes to build a sparse matrix


def as_arrow(texts: Texts | Sequence[str] | pa.Array | pa.ChunkedArray) -> pa.Array:
    """Convert texts of any kind to one Arrow array of strings."""
    if isinstance(texts, pa.ChunkedArray):
        texts = texts.combine_chunks()
    if isinstance(texts, pa.Array):
        return texts.cast(pa.string())
    return pa.array(texts, pa.string())


def as_texts(column: pa.Array | pa.ChunkedArray) -> Texts:
    """Convert an Arrow column to a NumPy array of strings."""
    return as_arrow(column).to_numpy(zero_copy_only=False)


def numbered(texts: pa.Array | pa.ChunkedArray) -> Ints:
    """Number texts from 0 in order of first appearance, so that equal texts have equal numbers."""
    return as_arrow(texts).dictionary_encode().indices.to_numpy().astype(np.int64)


def positions(keys: Any, among: Any) -> Ints:
    """Find where each text key stands in `among`, or -1."""
    return pc.index_in(as_arrow(keys), as_arrow(among)).fill_null(-1).to_numpy().astype(np.int64)


def coded_positions(keys: pa.DictionaryArray, among: Any) -> Ints:
    """Give `positions` for keys that were read as a dictionary, looking each distinct one up only once."""
    return positions(keys.dictionary, among)[keys.indices.to_numpy()]


def sorted_positions(keys: Ints, among: Ints) -> Ints:
    """Find where each whole number stands in `among`, which is in order and has none below zero, or -1."""
    places = np.searchsorted(among, keys)
    return np.where(np.append(among, -1)[places] == keys, places, -1)


def whole_rows(addresses: Ints, width: int) -> tuple[Ints, Ints]:
    """Arrange entries by their addresses, which are row times `width` plus column.

    Gives the rows, in order, and which entry is in each of their columns. A gap or a repeat in one is a ValueError.
    """
    order, rows = np.argsort(addresses), np.unique(addresses // width)
    if not np.array_equal(addresses[order], (rows[:, None] * width + np.arange(width)).ravel()):
        raise ValueError("an entry is missing, or is there twice")
    return rows, order.reshape(-1, width)


def histograms(rows: Ints, cells: Ints, counts: Ints, shape: tuple[int, int]) -> Histograms:
    """Build sparse histograms from entries, with repeats added and zeros dropped."""
    result = sparse.csr_array((np.asarray(counts, np.int64), (rows, cells)), shape=shape)
    result.sum_duplicates()
    result.eliminate_zeros()
    return result


class Entries(NamedTuple):
    """Some entries of histograms."""

    rows: Ints
    cells: Ints
    counts: Ints


def from_entries(pieces: Sequence[Entries], shape: tuple[int, int]) -> Histograms:
    """Build sparse histograms from one or more pieces of their entries."""
    return histograms(
        rows=np.concatenate([piece.rows for piece in pieces]),
        cells=np.concatenate([piece.cells for piece in pieces]),
        counts=np.concatenate([piece.counts for piece in pieces]),
        shape=shape,
    )


def entry_rows(counts: Histograms) -> Ints:
    """Give the row of each stored entry, to go with `counts.indices` and `counts.data`."""
    return np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))


def merge_rows(counts: Histograms, group: Ints, groups: int) -> Histograms:
    """Add up the histograms of each group of geounits."""
    sums = _membership(group, groups, np.int64).tocsr() @ counts
    sums.sort_indices()
    return sums


def merge_cells(counts: Histograms, answer: Ints, answers: int) -> Histograms:
    """Add up the cells that share an answer."""
    starts, columns, sums = _merged_cells(
        counts.indptr.astype(np.int64), answer[counts.indices].astype(np.int64), counts.data.astype(np.int64), answers
    )
    merged = sparse.csr_array((sums, columns, starts), shape=(counts.shape[0], answers))
    merged.sort_indices()
    return merged


@kernel(boundscheck=True)
def _merged_cells(starts: Ints, answers: Ints, counts: Ints, size: int) -> tuple[Ints, Ints, Ints]:
    """Add up each row's counts by answer, and drop the zeros. Sorting the entries would take far longer."""
    new_starts, new_answers, sums = np.zeros_like(starts), np.empty_like(answers), np.empty_like(counts)
    in_row, kept = np.zeros(size, np.int64), 0
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            in_row[answers[at]] += counts[at]
        for at in range(starts[row], starts[row + 1]):
            if in_row[answers[at]]:
                new_answers[kept], sums[kept] = answers[at], in_row[answers[at]]
                in_row[answers[at]] = 0
                kept += 1
        new_starts[row + 1] = kept
    return new_starts, new_answers[:kept].copy(), sums[:kept].copy()


def sum_by(values: NDArray[Any], group: Ints, groups: int) -> NDArray[Any]:
    """Add up the rows of each group, in row order, so that floating-point sums are repeatable."""
    if values.size < _FEW_VALUES:
        sums = np.zeros((groups, *values.shape[1:]), values.dtype)
        np.add.at(sums, group, values)
        return sums
    sums = _membership(group, groups, values.dtype) @ values.reshape(len(group), -1)
    return sums.reshape(groups, *values.shape[1:])


def _membership(group: Ints, groups: int, dtype: DTypeLike) -> sparse.csc_array:
    """Make the matrix with a column for each row, which has a 1 for its group."""
    rows = len(group)
    matrix = sparse.csc_array((np.ones(rows, dtype), group, np.arange(rows + 1)), shape=(groups, rows))
    matrix.check_format()  # nothing later would notice a group that is out of range
    return matrix


def run_starts(keys: NDArray[Any]) -> Ints:
    """Find the index at which each run of equal keys begins."""
    is_start = np.ones(len(keys), bool)
    is_start[1:] = keys[1:] != keys[:-1]
    return np.flatnonzero(is_start)


def consecutive_batches(sizes: Ints, target: int) -> Ints:
    """Number consecutive items into batches of even size, near `target`, without splitting an item."""
    total = max(1, int(sizes.sum()))
    batches = (total + target - 1) // target
    before = np.cumsum(sizes) - sizes
    _, batch = np.unique(before * batches // total, return_inverse=True)  # a large item may leave a number unused
    return batch


def distinct_rows(rows: Ints) -> tuple[Ints, Ints]:
    """Find the first of each set of equal rows, and each row's set. Sets are in order of their values."""
    order = np.lexsort(rows.T[::-1])
    is_first = np.ones(len(rows), bool)
    is_first[1:] = (rows[order[1:]] != rows[order[:-1]]).any(1)
    inverse = np.empty(len(rows), np.int64)
    inverse[order] = np.cumsum(is_first) - 1
    return order[is_first], inverse
