"""Reading a given release: an earlier one that a new one must agree with. It is public, so this costs no privacy."""

import operator
from functools import reduce

import numpy as np
from scipy import sparse

from das.errors import BadInput
from das.model.agreement import agreement_of
from das.model.arrays import Histograms, Texts, as_arrow, merge_rows
from das.model.product import Product
from das.store.release import PublicFiles, Release, open_release


def open_given(uri: str, product: Product) -> Release:
    """Open the release at `uri`, if `product` can agree with it."""
    earlier = open_release(uri)
    agreement_of(product).check_earlier(earlier.product, uri)
    return earlier


def given_counts(earlier: Release, product: Product, geoids: Texts) -> Histograms:
    """Read what `product` needs to know of these blocks from the earlier release, whose own may be smaller."""
    agreement, level = agreement_of(product), _level_in(earlier, product)
    pieces, is_found = [], np.zeros(len(geoids), bool)
    for area, counts in earlier.blocks_in(level, geoids):
        given = agreement.given_from(earlier.product, counts, earlier.folder.uri)
        pieces.append(merge_rows(given, area, len(geoids)))
        is_found[area] = True
    # A product with no units has every block on its spine, and the earlier one may have had no unit in some.
    may_lack_some = agreement.restores_dropped
    if not pieces and may_lack_some:
        return sparse.csr_array((len(geoids), agreement.held.size), dtype=np.int64)
    if not is_found.all() and not may_lack_some:
        raise other_blocks(earlier, f"it does not have {geoids[~is_found][0]}")
    return reduce(operator.add, pieces)


def check_same_areas(release: PublicFiles, other: PublicFiles) -> None:
    """Refuse a release whose blocks are not the other's. Those of either may be made up of the other's."""
    ours, theirs = (each.product.hierarchy.lowest for each in (release, other))
    may_lack_some = agreement_of(other.product).restores_dropped
    if may_lack_some or (ours != theirs and _are_nested(release.product, other.product)):
        level = min(ours, theirs)
        if differing := _areas(release, level) ^ _areas(other, level):
            raise other_blocks(release, f"only one of the two has {min(differing)}")
    elif (blocks := release.layout().blocks) != other.layout().blocks:
        raise other_blocks(release, f"it has {blocks:,} blocks, and not {other.layout().blocks:,}")


def _are_nested(one: Product, other: Product) -> bool:
    return one.hierarchy.contains(other.hierarchy) or other.hierarchy.contains(one.hierarchy)


def _level_in(earlier: Release, product: Product) -> int:
    """Give the earlier release's level whose areas are the product's blocks."""
    if earlier.product.hierarchy.contains(product.hierarchy):
        return product.hierarchy.lowest
    return earlier.product.hierarchy.lowest


def _areas(release: PublicFiles, level: int) -> set[str]:
    """List the areas of a level that a release's geography has."""
    found: set[str] = set()
    for rows in release.geography_tables(["GEOID"]):
        found.update(release.product.hierarchy.geocodes(as_arrow(rows["GEOID"]), level).unique().to_pylist())
    return found


def other_blocks(earlier: PublicFiles, example: str) -> BadInput:
    """Make the refusal of an earlier release whose blocks or units are not the input's."""
    return BadInput(
        f"{earlier.folder.uri} was made from other units than this input's: {example}. "
        "Give the release that was made from the same input."
    )
