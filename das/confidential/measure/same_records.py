"""Checking that a given release, whose counts a product is to repeat, counted the same records as this input.

Neighbouring inputs have as many records, and agree on that release's invariants, so this treats them alike.
"""

from collections import Counter
from fractions import Fraction

import numpy as np

from das.errors import BadInput
from das.files.parquet import parquet_table
from das.model.agreement import agreement_of
from das.model.arrays import Ints, Texts, as_arrow, sum_by
from das.model.budget import Noise, bound_on_sum
from das.model.product import Product
from das.store.release import Release, level_file

_FALSE_ALARMS = 1e-12  # the chance that the right release is taken for one that counts something else


def surplus_records(earlier: Release, product: Product, geoids: Texts, surplus: Ints) -> Counter[str]:
    """Add up blocks' records beyond the given release's, over the areas whose totals that release holds exact."""
    if not agreement_of(product).repeats_counts or earlier.product.exact_level < 0:
        return Counter()
    areas = earlier.product.hierarchy.geocodes(as_arrow(geoids), earlier.product.exact_level).dictionary_encode()
    sums = sum_by(surplus, areas.indices.to_numpy(), len(areas.dictionary))
    return Counter(dict(zip(areas.dictionary.to_pylist(), sums.tolist())))


def check_same_records(earlier: Release, product: Product, records: int, surplus: Counter[str]) -> None:
    """Refuse unless the given release can be a count of this many records, with this surplus in each exact area."""
    if not agreement_of(product).repeats_counts:
        return
    differing = sorted(area for area, more in surplus.items() if more)
    if differing:
        evidence = f"its exact total for {differing[0]} is not the input's"
    elif earlier.product.exact_level < 0 and not _may_total(earlier, records):
        evidence = "its total is further from the input's than its noise can explain"
    else:
        return
    raise BadInput(
        f"{earlier.folder.uri} and this input count different things: {evidence}. {product.name} would be forced to "
        "repeat its counts. Give a release of the same records, or remove given.agrees_on."
    )


def _may_total(earlier: Release, records: int) -> bool:
    """Whether the root's measurements could have come from this many records."""
    rows = parquet_table(earlier.read(level_file("nmf", earlier.product, level=0, shard=0)))
    for values, mechanism, scale in zip(rows["value"], rows["mechanism"].to_pylist(), rows["scale"].to_pylist()):
        excess = int(values.values.to_numpy().sum(dtype=np.int64)) - records
        if agreement_of(earlier.product).repeats_counts:  # so it may well fall short
            excess = max(excess, 0)
        if abs(excess) > bound_on_sum(Noise(mechanism, Fraction(scale)), len(values), _FALSE_ALARMS / len(rows)):
            return False
    return True
