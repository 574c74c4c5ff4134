"""Histograms as Parquet files, read a few rows at a time."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

from das.files.parquet import parquet_table
from das.model.schema import Attribute, Schema
from das.store import mdf

SHAPE = (3, 1, 5, 2)
SCHEMA = Schema(
    tuple(Attribute(f"a{at}", (), ((),) * size, tuple(map(str, range(size)))) for at, size in enumerate(SHAPE)), ()
)
GEOCODES = np.array([f"g{number}" for number in range(9)], object)
COUNTS = np.random.default_rng(1).poisson(1, (len(GEOCODES), SCHEMA.size))


@pytest.fixture
def data():
    return mdf.mdf_bytes(SCHEMA, GEOCODES, sparse.csr_array(COUNTS), private=True).to_pybytes()


def test_each_row_names_its_cell_by_its_attributes(data):
    rows, dense = parquet_table(data).to_pandas(), np.zeros((len(GEOCODES), *SHAPE), int)
    dense[rows.geocode.str[1:].astype(int), rows.a0, rows.a1, rows.a2, rows.a3] = rows["count"]
    assert (dense.reshape(COUNTS.shape) == COUNTS).all()


def test_some_geounits_are_read_back_across_batches(data, monkeypatch):
    monkeypatch.setattr(mdf, "_ROWS_AT_A_TIME", 7)
    assert (mdf.read_mdf(SCHEMA, [data], GEOCODES[[6, 2]]).toarray() == COUNTS[[6, 2]]).all()


def test_no_damaged_file_is_read_as_an_empty_one(data):
    for at in range(len(data)):
        damaged = bytearray(data)
        damaged[at] ^= 2
        with suppress(ValueError, KeyError, IndexError, TypeError, OSError, pa.ArrowException):
            assert mdf.read_mdf(SCHEMA, [bytes(damaged)], GEOCODES, others=False).nnz
