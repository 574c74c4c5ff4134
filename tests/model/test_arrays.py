"""The sums by group, against adding the rows one by one."""

import numpy as np
import pytest
from scipy import sparse

from das.model.arrays import merge_rows, sum_by


def one_by_one(values, group, groups):
    sums = np.zeros((groups, *values.shape[1:]), values.dtype)
    for row, number in zip(values, group):
        sums[number] += row
    return sums


@pytest.mark.parametrize("rows", [0, 3, 2000])
def test_merged_rows_are_the_sums_of_their_groups_in_order_and_without_zeros(rows):
    random = np.random.default_rng(rows)
    counts, group = random.integers(-1, 2, (rows, 40)), random.integers(0, 300, rows)
    merged = merge_rows(sparse.csr_array(counts), group, 301)
    expected = sparse.csr_array(one_by_one(counts, group, 301))
    assert merged.dtype == np.int64
    for part in ("indptr", "indices", "data"):
        assert np.array_equal(getattr(merged, part), getattr(expected, part))


@pytest.mark.parametrize("shape", [(0,), (7, 2), (5000,), (900, 3, 4)])
def test_floats_are_added_in_row_order_to_the_last_bit(shape):
    random = np.random.default_rng(1)
    values, group = random.normal(size=shape), random.integers(0, 9, shape[0])
    assert np.array_equal(sum_by(values, group, 10), one_by_one(values, group, 10))


@pytest.mark.parametrize("wrong", [-1, 2])
def test_a_group_out_of_range_is_an_error(wrong):
    with pytest.raises(ValueError):
        merge_rows(sparse.csr_array(np.ones((3, 2), np.int64)), np.array([0, wrong, 1]), 2)
