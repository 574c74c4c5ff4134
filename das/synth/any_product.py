"""Writing a made-up input for any product, on a given geography. Each task fills one run of its blocks."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from das.engine.tasks import Engine
from das.errors import BadInput
from das.files.folder import Folder
from das.files.outputs import new_output
from das.files.parquet import parquet_bytes, part
from das.files.places import folder_at
from das.model.arrays import Floats, as_arrow, consecutive_batches, run_starts
from das.model.product import Product
from das.model.product_yaml import parse_product
from das.model.us.census import HIERARCHY, is_census
from das.model.words import in_words
from das.store.group_lists import Lists, with_lists
from das.store.products import product_document
from das.store.release import check_not_in_a_release
from das.synth import groups
from das.synth.any_geography import area_numbers
from das.synth.any_households import as_its_input_has_it
from das.synth.any_records import make_up_tables
from das.synth.areas import ORIGINS, Blocks, lognormal
from das.synth.people import populate

MAX_RECORDS_IN_BLOCK = 1_000_000  # on average
_CENSUS_PRESETS = ("pl94_persons", "pl94_units", "dhc_persons", "dhc_households", "sdhc_persons", "sdhc_children")
_PRESETS_OF_GROUPS = ("ddhc_a", "ddhc_b")
_ROWS_PER_PIECE = 1_000_000
_ROWS_FOR_A_BLOCK = 20  # what a block costs a task, however empty it is
_BYTES_PER_ROW = 60


@dataclass(frozen=True)
class _Piece:
    """Consecutive blocks, and how many records to expect in each."""

    number: int
    geography: pa.Table
    expected: Floats


def is_of_the_census(product: Product) -> bool:
    """Say whether the made-up households of the United States serve a product. One such input serves all of them."""
    if product.groups:
        if product.groups.columns != list(groups.COLUMNS):
            return False
        documents = {name: with_lists(product_document(name), groups.made_up_lists()) for name in _PRESETS_OF_GROUPS}
    else:
        documents = {name: product_document(name) for name in _CENSUS_PRESETS}
    presets = (parse_product(document, name) for name, document in documents.items())
    return is_census(product.hierarchy.of_input) and any(
        (product.table, product.schema.attributes, product.units, product.zeros)
        == (preset.table, preset.schema.attributes, preset.units, preset.zeros)
        for preset in presets
    )


def write_input(
    engine: Engine,
    uri: str,
    product: Product,
    geography: pa.Table,
    *,
    records: int,
    seed: int,
    lists: Lists | None = None,
) -> dict[str, int]:
    """Fill a geography with about this many records, and write it. Returns how many there are of each thing.

    The census's households take their detailed codes from `lists`, or else from made-up ones.
    """
    check_not_in_a_release(uri)
    is_census_shaped = is_of_the_census(product)
    if is_census_shaped:
        product = replace(product, hierarchy=product.hierarchy.of_input)
    else:
        product = as_its_input_has_it(product)
    hierarchy, geoids = product.hierarchy, as_arrow(geography["GEOID"])
    if records > MAX_RECORDS_IN_BLOCK * len(geoids):
        raise BadInput(f"records: the limit is {MAX_RECORDS_IN_BLOCK:,} for each {hierarchy.levels[-1]}. Give fewer.")
    rng = np.random.default_rng([seed, 7])
    parent = area_numbers(hierarchy, geoids, hierarchy.lowest - 1)
    weights = lognormal(rng, spread=0.5, size=parent.max() + 1)[parent] * lognormal(rng, spread=0.7, size=len(parent))
    expected = records * weights / weights.sum()
    starts = run_starts(consecutive_batches(expected.astype(np.int64) + _ROWS_FOR_A_BLOCK, _ROWS_PER_PIECE))
    pieces = [
        _Piece(number, geography.take(rows), expected[rows])
        for number, rows in enumerate(np.split(np.arange(len(geoids)), starts[1:]))
    ]
    names = ["geography", "units", "persons", product.table]
    if product.households and product.households.table:
        names.append(product.households.table)
    with new_output(folder_at(uri), writes=[groups.FOLDER, *(f"{name}.parquet" for name in names)]) as folder:
        book = groups.begin_lists(folder, lists) if is_census_shaped else None
        task = partial(_write_piece, folder, product, book, seed)
        written = engine.map("Making up records", task, pieces, size=records * _BYTES_PER_ROW)
    sizes = {name: sum(rows[name] for rows in written) for name in written[0]}
    return {f"{in_words(hierarchy.levels[-1])}s": len(geoids), **sizes}


def _write_piece(
    folder: Folder, product: Product, book: groups.CodeBook | None, seed: int, piece: _Piece
) -> Counter[str]:
    """Make up one piece's tables, write them, and count their rows. With a `book`, they are the census's."""
    geoids = as_arrow(piece.geography["GEOID"])
    tables: Iterable[tuple[str, pa.Table]]
    if book:
        tables = zip(("persons", "units"), _census_tables(piece, book, seed))
    else:
        tables = make_up_tables(product, geoids, piece.expected, seed, piece.number)
    rows: Counter[str] = Counter()
    for name, table in tables:
        folder.write(f"{name}.parquet/{part(piece.number)}", parquet_bytes(table, private=True))
        rows[name] = len(table)
    further = {name: piece.geography[name] for name in piece.geography.column_names[1:]}
    geography = pa.table(product.hierarchy.split(geoids) | further)
    folder.write(f"geography.parquet/{part(piece.number)}", parquet_bytes(geography, private=True))
    return rows


def _census_tables(piece: _Piece, book: groups.CodeBook, seed: int) -> tuple[pa.Table, pa.Table]:
    """Make up whole households in real blocks, as they are made for a whole nation."""
    geoids = as_arrow(piece.geography["GEOID"])
    tract = area_numbers(HIERARCHY, geoids, HIERARCHY.level("tract"))
    block_group = area_numbers(HIERARCHY, geoids, HIERARCHY.level("block_group"))
    leaning = np.random.default_rng([seed, 8, piece.number]).normal(0, 0.5, (tract.max() + 1, ORIGINS))
    blocks = Blocks(
        geography=piece.geography,
        codes=HIERARCHY.split(geoids),
        block_group=block_group,
        tract_of_block_group=tract[run_starts(block_group)],
        expected=piece.expected,
        is_tribal=np.zeros(len(geoids), bool),
    )
    return populate(leaning, blocks, book, seed, piece.number)
