"""Limits that measuring or solving would meet, checked from public facts before anything is paid for."""

import math
import shutil
from functools import partial
from pathlib import Path

import numpy as np

from das.engine.walk import climb
from das.errors import BadInput
from das.files.folder import Folder
from das.files.places import is_s3
from das.model.agreement import agreement_of
from das.model.arrays import Histograms, merge_rows, positions
from das.model.budget import variance
from das.model.product import Product
from das.model.tree import Geounits, add_up, widest_family
from das.public.estimate import level
from das.public.release.between import level_between
from das.store.release import PublicFiles


def check_families(public: PublicFiles) -> None:
    """Refuse if, for some draw of the noise, a family would be too large to solve."""
    product, upper = public.product, public.upper_tree()
    if not product.measures_cells:  # its families take no more room than their records
        return
    widest = max(public.layout().widest_family_in_packs, widest_family(upper))
    if widest * int(product.possible_cells().sum()) <= level.MAX_ENTRIES:
        return
    check_level = partial(_check_level, product)
    tops = []  # each pack's given counts, in a row for every geounit of the pack level
    for shard in public.shards()[-1]:
        pack = public.pack(shard)
        given = climb(pack.tree, pack.given, check_level)[0]
        rows = positions(shard.geounits.geocodes, upper[-1].geocodes)
        tops.append(merge_rows(given, rows, len(upper[-1])))
    climb(upper, sum(tops[1:], start=tops[0]), partial(_check_above_packs, product))


def _check_above_packs(product: Product, parents: Geounits, children: Geounits, given: Histograms) -> Histograms:
    """Check some families as they will be solved, which may be through a level between."""
    if agreement_of(product).repeats_counts and (between := level_between(product, children, given)):
        given = _check_level(product, between.groups, between.children, given)
        children = between.groups
    return _check_level(product, parents, children, given)


def _check_level(product: Product, parents: Geounits, children: Geounits, given: Histograms) -> Histograms:
    """Check the families between two levels. Takes the children's given counts, and returns the parents'."""
    given = add_up(parents, children, given)
    cells, sizes = agreement_of(product).most_cells(parents, given), np.bincount(children.parents)
    worst = int(np.argmax(cells * sizes))
    if sizes[worst] > 1 and cells[worst] * sizes[worst] > level.MAX_ENTRIES:
        raise BadInput(
            f"The {product.hierarchy.levels[parents.level]} {parents.geocodes[worst]} has {sizes[worst]:,} "
            f"children and may have {int(cells[worst]):,} cells, and the limit is {level.MAX_ENTRIES:,} for the "
            "two multiplied. Add a geolevel below it in geography.levels, or give the attributes fewer levels."
        )
    return given


def check_room(public: PublicFiles, output: Folder) -> None:
    """Refuse a disk that cannot hold even the noise of the lowest level."""
    product, free = public.product, free_bytes(output.uri)
    if free is None or agreement_of(product).repeats_counts:  # how many it does measure is not known here
        return
    bits = 0.0  # for each block
    for number, query in enumerate(product.queries):
        if noise := product.budget.noise(product.hierarchy.lowest, 1, number):
            # The true entropy is some two bits more an answer, which allows for the smaller noise of an only child.
            bits += agreement_of(product).fewest_answers(query) * math.log2(1 + variance(noise)) / 2
    needed = public.layout().blocks * bits / 8
    if free < needed:
        raise BadInput(
            f"{output.uri} has {free / 1e6:,.1f} MB free, and the measurements alone need over {needed / 1e6:,.1f} MB. "
            "Make room, or give another output.path."
        )


def free_bytes(uri: str) -> int | None:
    """Give the room on the disk where a folder is, or will be. S3 has no limit."""
    if is_s3(uri):
        return None
    path = Path(uri)
    return shutil.disk_usage(next(place for place in (path, *path.parents) if place.exists())).free
