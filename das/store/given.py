"""An earlier release that a new one must agree with. It is public, so using it costs no privacy."""

import numpy as np

from das.errors import BadInput
from das.model.arrays import Histograms, Ints, Texts, as_texts, merge_cells, positions
from das.model.document import Node
from das.model.partition import answers_by_part
from das.model.product import Occupancy, Product
from das.model.schema import Query
from das.model.schema_yaml import parse_selection
from das.store.files import parquet_table
from das.store.release import Release, invariants_file, open_release


def open_given(uri: str, product: Product) -> Release:
    rule = product.given or product.partition
    if rule is None:
        raise BadInput(f"{product.name} cannot be made to agree with an earlier release. Leave out given.release.")
    given = open_release(uri)
    if given.product.name != rule.product:
        raise BadInput(f"given.release is a release of {given.product.name}. Give one of {rule.product}.")
    theirs = {(axis.name, axis.labels) for axis in given.product.schema.axes}
    for axis in product.partition.query.axes if product.partition else ():
        if (axis.name, axis.labels) not in theirs:
            raise BadInput(f"given.agrees_on: {uri} has no {axis.name} with the same labels. Make the two alike.")
    return given


def other_blocks(given: Release, example: str) -> BadInput:
    return BadInput(
        f"{given.folder.uri} was made from other units than this input's: {example}. "
        "Give the release that was made from the same input."
    )


def residents_of(given: Release, rule: Occupancy, geoids: Texts) -> Ints:
    """How many residents the earlier release has in each of these blocks."""
    schema = given.product.schema
    selection = Node({name: list(words) for name, words in rule.residents}, "given.residents")
    return _histograms(given, geoids) @ schema.cells_in(parse_selection(selection, schema)).astype(np.int64)


def partition_counts(given: Release, product: Product, geoids: Texts) -> Histograms:
    """The earlier release's counts in these blocks, on the product's partition."""
    theirs = Query("given", tuple(given.product.schema.axis(axis.name) for axis in product.held.axes))
    counts = merge_cells(_histograms(given, geoids), given.product.answers(theirs), theirs.size)
    if not answers_by_part(product)[counts.indices].all():
        raise BadInput(f"{given.folder.uri} has records that are structural zeros of {product.name}. Relax the zeros.")
    return counts


def _histograms(given: Release, geoids: Texts) -> Histograms:
    """Of blocks in GEOID order."""
    spans = given.layout()["packs"]
    packs = [span["number"] for span in spans if span["first"] <= geoids[-1] and geoids[0] <= span["last"]]
    listed = [as_texts(parquet_table(given.read(invariants_file(pack)), ["GEOID"])["GEOID"]) for pack in packs]
    missing = geoids[positions(geoids, np.concatenate([geoids[:0], *listed])) < 0]
    if len(missing):
        raise other_blocks(given, f"it does not have {missing[0]}")
    return given.histograms(given.product.hierarchy.lowest, tuple(packs), geoids)
