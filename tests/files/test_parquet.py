"""Reading Parquet from bytes."""

import numpy as np
import pyarrow as pa
import pytest

from das.files.parquet import parquet_bytes, parquet_lists


@pytest.mark.parametrize("row_group_size", [None, 700])
def test_lists_read_back_whole_across_batches_and_row_groups(row_group_size):
    random = np.random.default_rng(2)
    lists = [random.integers(-99, 99, length).tolist() for length in random.integers(0, 6, 2000)]
    table = pa.table({"other": range(len(lists)), "value": pa.array(lists, pa.list_(pa.int32()))})
    numbers, lengths = parquet_lists(parquet_bytes(table, private=True, row_group_size=row_group_size), "value")
    assert lengths.tolist() == [len(each) for each in lists]
    assert numbers.tolist() == [number for each in lists for number in each]
