"""An earlier release that a new one must agree with. It is public, so using it costs no privacy."""

from collections import Counter
from fractions import Fraction

import numpy as np

from das.errors import BadInput
from das.model.arrays import Histograms, Ints, Texts, as_arrow, as_texts, merge_cells, positions, sum_by
from das.model.budget import Noise, reach_of_sum
from das.model.document import Node
from das.model.partition import answers_by_part
from das.model.product import Occupancy, Product
from das.model.schema import Query
from das.model.schema_yaml import parse_selection
from das.store.files import parquet_table
from das.store.release import Release, invariants_file, level_file, open_release

_FALSE_ALARMS = 1e-12  # the chance that the right release is taken for one that counts something else


def open_given(uri: str, product: Product) -> Release:
    rule = product.given or product.partition
    if rule is None:
        raise BadInput(f"{product.name} cannot be made to agree with an earlier release. Leave out given.release.")
    given = open_release(uri)
    if given.product.name != rule.product:
        raise BadInput(f"given.release is a release of {given.product.name}. Give one of {rule.product}.")
    if product.partition and given.product.table != product.table:
        raise BadInput(
            f"given.agrees_on: {product.name} counts {product.table} and {rule.product} counts {given.product.table}, "
            "so the two count different things and cannot agree. Remove that key."
        )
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


def surplus_records(given: Release, geoids: Texts, surplus: Ints) -> Counter[str]:
    """Each block's records beyond the earlier release's, summed over the areas whose totals that one holds exact."""
    if given.product.exact_level < 0:
        return Counter()
    areas = given.product.hierarchy.geocodes(as_arrow(geoids), given.product.exact_level).dictionary_encode()
    sums = sum_by(surplus, areas.indices.to_numpy(), len(areas.dictionary))
    return Counter(dict(zip(areas.dictionary.to_pylist(), sums.tolist())))


def check_same_records(given: Release, product: Product, records: int, surplus: Counter[str]) -> None:
    """Refuse unless the earlier release can be a count of these same records.

    Neighbouring inputs have as many records, and agree on that release's invariants, so this treats them alike.
    """
    differing = sorted(area for area, more in surplus.items() if more)
    if differing:
        evidence = f"its exact total for {differing[0]} is not the input's"
    elif given.product.exact_level < 0 and not _may_total(given, records):
        evidence = "its total is further from the input's than its noise can explain"
    else:
        return
    raise BadInput(
        f"{given.folder.uri} and this input count different things: {evidence}. {product.name} would be forced to "
        "repeat its counts. Give a release of the same records, or remove given.agrees_on."
    )


def _may_total(given: Release, records: int) -> bool:
    """Whether the root's measurements could have come from this many records."""
    rows = parquet_table(given.read(level_file("nmf", given.product, 0, 0)))
    for values, mechanism, scale in zip(rows["value"], rows["mechanism"].to_pylist(), rows["scale"].to_pylist()):
        excess = int(values.values.to_numpy().sum(dtype=np.int64)) - records
        if given.product.partition:  # it has not measured every answer, so it may well fall short
            excess = max(excess, 0)
        if abs(excess) > reach_of_sum(Noise(mechanism, Fraction(scale)), len(values), _FALSE_ALARMS / len(rows)):
            return False
    return True


def _histograms(given: Release, geoids: Texts) -> Histograms:
    """Of blocks in GEOID order."""
    spans = given.layout()["packs"]
    packs = [span["number"] for span in spans if span["first"] <= geoids[-1] and geoids[0] <= span["last"]]
    listed = [as_texts(parquet_table(given.read(invariants_file(pack)), ["GEOID"])["GEOID"]) for pack in packs]
    missing = geoids[positions(geoids, np.concatenate([geoids[:0], *listed])) < 0]
    if len(missing):
        raise other_blocks(given, f"it does not have {missing[0]}")
    return given.histograms(given.product.hierarchy.lowest, tuple(packs), geoids)
