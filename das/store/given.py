"""Reading a given release: an earlier one that a new one must agree with. It is public, so this costs no privacy."""

import numpy as np
from scipy import sparse

from das.errors import BadInput
from das.model.agreement import agreement_of
from das.model.arrays import Histograms, Texts, as_arrow, merge_rows, positions
from das.model.product import Product
from das.store.release import PublicFiles, Release, open_release


def open_given(uri: str, product: Product) -> Release:
    """Open the release at `uri`, if `product` can agree with it."""
    earlier = open_release(uri)
    agreement_of(product).check_earlier(earlier.product, uri)
    return earlier


def given_counts(earlier: Release, product: Product, geoids: Texts) -> Histograms:
    """Read what `product` needs to know of these blocks from the earlier release, whose own may be smaller."""
    agreement = agreement_of(product)
    if not agreement.sums_blocks:
        return agreement.given_from(earlier.product, counts_of_blocks(earlier, geoids), earlier.folder.uri)
    given = sparse.csr_array((len(geoids), agreement.held.size), dtype=np.int64)
    for area, counts in earlier.blocks_in(product.hierarchy.lowest, geoids):
        given += merge_rows(agreement.given_from(earlier.product, counts, earlier.folder.uri), area, len(geoids))
    return given


def counts_of_blocks(release: Release, geoids: Texts) -> Histograms:
    """Read a release's histograms of these blocks, or refuse it if one is not on its spine."""
    no_geoids = geoids[:0]  # in case no pack overlaps
    listed = np.concatenate([no_geoids, *map(release.pack_geoids, release.packs_between(geoids.min(), geoids.max()))])
    missing = geoids[positions(geoids, listed) < 0]
    if len(missing):
        raise other_blocks(release, f"it does not have {missing[0]}")
    return release.of_blocks(geoids)


def check_same_areas(release: PublicFiles, other: PublicFiles) -> None:
    """Refuse a release whose blocks are not the other's, nor make those up or are made up of them.

    Blocks of one level are only counted here. `counts_of_blocks` then looks for each.
    """
    ours, theirs = release.product.hierarchy, other.product.hierarchy
    are_nested = ours.lowest != theirs.lowest and (ours.contains(theirs) or theirs.contains(ours))
    if are_nested or agreement_of(other.product).sums_blocks:
        level = min(ours.lowest, theirs.lowest)
        if differing := _areas(release, level) ^ _areas(other, level):
            raise other_blocks(release, f"only one of the two has {min(differing)}")
    elif (blocks := release.layout().blocks) != other.layout().blocks:
        raise other_blocks(release, f"it has {blocks:,} blocks, and the input {other.layout().blocks:,}")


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
