"""Limits that measuring or solving would meet, checked from public facts before anything is paid for."""

import itertools
import math
import shutil
from pathlib import Path

import numpy as np

from das.errors import BadInput
from das.estimate import level
from das.model.arrays import Histograms, Ints, entry_rows, merge_rows, positions
from das.model.budget import variance
from das.model.product import Product
from das.model.tree import Tree, widest_family
from das.store.files import Folder, is_s3
from das.store.release import Release


def check_families(counts: Release) -> None:
    """Refuse if, for some draw of the noise, a family would be too large to solve."""
    product, upper = counts.product, counts.upper_tree()
    widest = max(counts.layout()["widest_family_in_packs"], widest_family(upper))
    if widest * int(product.possible_cells().sum()) <= level.MAX_ENTRIES:
        return
    tops = []
    for shard in counts.shards()[-1]:
        pack = counts.pack(shard)
        given = _check_tree(product, pack.tree, pack.given)
        if given is not None:
            tops.append(merge_rows(given, positions(shard.geounits.geocodes, upper[-1].geocodes), len(upper[-1])))
    _check_tree(product, upper, sum(tops[1:], tops[0]) if tops else None)


def _check_tree(product: Product, tree: Tree, given: Histograms | None) -> Histograms | None:
    """Check each family. Takes any given release's counts at the lowest level, and returns them at the highest."""
    for parents, children in reversed(list(itertools.pairwise(tree))):
        if given is None:
            cells: Ints = np.full(len(parents), product.possible_cells().sum())
            cells = np.where(parents.totals >= 0, np.minimum(cells, parents.totals), cells)
        else:
            given = merge_rows(given, children.parents, len(parents))
            in_part = np.bincount(product.answers(product.held)[product.possible_cells()], minlength=product.held.size)
            cells = np.bincount(entry_rows(given), np.minimum(given.data, in_part[given.indices]), len(parents))
        sizes = np.bincount(children.parents)
        worst = int(np.argmax(cells * sizes))
        if sizes[worst] > 1 and cells[worst] * sizes[worst] > level.MAX_ENTRIES:
            raise BadInput(
                f"The {product.hierarchy.levels[parents.level]} {parents.geocodes[worst]} has {sizes[worst]:,} "
                f"children and may have {int(cells[worst]):,} cells, and the limit is {level.MAX_ENTRIES:,} for the "
                "two multiplied. Add a geolevel below it, or use a smaller histogram."
            )
    return given


def check_room(counts: Release, output: Folder) -> None:
    """Refuse a disk that cannot hold even the noise of the lowest level."""
    product = counts.product
    if is_s3(output.uri) or product.partition:  # how many answers a given release leaves is not known here
        return
    noises = [product.budget.noise(product.hierarchy.lowest, 1, query) for query in range(len(product.queries))]
    # The true entropy is some two bits more for each answer, which allows for the smaller noise of an only child.
    bits = sum(q.size * math.log2(1 + variance(noise)) / 2 for q, noise in zip(product.queries, noises) if noise)
    needed = counts.layout()["blocks"] * bits / 8
    free = shutil.disk_usage(next(path for path in (Path(output.uri), *Path(output.uri).parents) if path.exists())).free
    if free < needed:
        raise BadInput(
            f"{output.uri} has {free / 1e6:,.1f} MB free, and the measurements alone need over {needed / 1e6:,.1f} MB. "
            "Make room, or give another output.path."
        )
