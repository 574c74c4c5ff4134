"""Reading a given release: an earlier one that a new one must agree with. It is public, so this costs no privacy."""

import numpy as np

from das.errors import BadInput
from das.model.agreement import agreement_of
from das.model.arrays import Histograms, Texts, positions
from das.model.product import Product
from das.store.release import Release, open_release


def open_given(uri: str, product: Product) -> Release:
    """Open the release at `uri`, if `product` can agree with it."""
    earlier = open_release(uri)
    agreement_of(product).check_earlier(earlier.product, uri)
    return earlier


def given_counts(earlier: Release, product: Product, geoids: Texts) -> Histograms:
    """Read what `product` needs to know of these blocks from the earlier release."""
    first, last = geoids.min(), geoids.max()
    packs = [span.number for span in earlier.layout().packs if span.first <= last and first <= span.last]
    no_geoids = geoids[:0]  # in case no pack overlaps
    listed = np.concatenate([no_geoids, *map(earlier.pack_geoids, packs)])
    missing = geoids[positions(geoids, listed) < 0]
    if len(missing):
        raise other_blocks(earlier, f"it does not have {missing[0]}")
    counts = earlier.histograms(earlier.product.hierarchy.lowest, tuple(packs), geoids)
    return agreement_of(product).given_from(earlier.product, counts, earlier.folder.uri)


def other_blocks(earlier: Release, example: str) -> BadInput:
    """Make the refusal of an earlier release whose blocks or units are not the input's."""
    return BadInput(
        f"{earlier.folder.uri} was made from other units than this input's: {example}. "
        "Give the release that was made from the same input."
    )
