"""An earlier release that a new one must agree with. It is public, so using it costs no privacy."""

import numpy as np

from das.errors import BadInput
from das.model.arrays import Ints, Texts, as_texts, positions
from das.model.document import Node
from das.model.product import Occupancy, Product
from das.model.schema_yaml import parse_selection
from das.store.files import parquet_table
from das.store.release import Release, invariants_file, open_release


def open_given(uri: str, product: Product) -> Release:
    if product.given is None:
        raise BadInput(f"{product.name} cannot be made to agree with an earlier release. Leave out given.release.")
    given = open_release(uri)
    if given.product.name != product.given.product:
        raise BadInput(f"given.release is a release of {given.product.name}. Give one of {product.given.product}.")
    return given


def other_blocks(given: Release, example: str) -> BadInput:
    return BadInput(
        f"{given.folder.uri} was made from other units than this input's: {example}. "
        "Give the release that was made from the same input."
    )


def residents_of(given: Release, rule: Occupancy, geoids: Texts) -> Ints:
    """How many residents the earlier release has in each of these blocks, which are in GEOID order."""
    spans = given.layout()["packs"]
    packs = [span["number"] for span in spans if span["first"] <= geoids[-1] and geoids[0] <= span["last"]]
    listed = [as_texts(parquet_table(given.read(invariants_file(pack)), ["GEOID"])["GEOID"]) for pack in packs]
    missing = geoids[positions(geoids, np.concatenate([geoids[:0], *listed])) < 0]
    if len(missing):
        raise other_blocks(given, f"it does not have {missing[0]}")
    schema = given.product.schema
    selection = Node({name: list(words) for name, words in rule.residents}, "given.residents")
    counts = given.histograms(given.product.hierarchy.lowest, tuple(packs), geoids)
    return counts @ schema.cells_in(parse_selection(selection, schema)).astype(np.int64)
