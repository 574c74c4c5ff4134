"""Limits that measuring or solving would meet, checked from public facts before anything is paid for."""

import math
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from das.engine.walk import climb
from das.errors import BadInput
from das.files.folder import Folder
from das.files.places import is_s3
from das.model.agreement import agreement_of
from das.model.arrays import Histograms, Ints, merge_rows, positions
from das.model.budget import variance
from das.model.product import Product
from das.model.tree import Geounits, add_up, widest_family
from das.public.estimate import level
from das.public.estimate.tables import fitted_queries
from das.public.release.between import level_between, may_go_between
from das.store.release import PublicFiles


def check_families(public: PublicFiles) -> None:
    """Refuse if, for some draw of the noise, a family would be too large to solve."""
    product, upper = public.product, public.upper_tree()
    widest = max(public.layout().widest_family_in_packs, widest_family(upper))
    if widest * _rows(product, child_level=1, cells=np.array(product.possible_cells().sum())) <= level.MAX_ENTRIES:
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
    if may_go_between(product) and (between := level_between(product, children, given)):
        named = replace(between.groups, level=parents.level, geocodes=parents.geocodes[between.groups.parents])
        given = _check_level(product, named, between.children, given)
        children = between.groups
    return _check_level(product, parents, children, given)


def _check_level(product: Product, parents: Geounits, children: Geounits, given: Histograms) -> Histograms:
    """Check the families between two levels. Takes the children's given counts, and returns the parents'."""
    given = add_up(parents, children, given)
    rows = _rows(product, children.level, cells=agreement_of(product).most_cells(parents, given))
    sizes = np.bincount(children.parents)
    worst = int(np.argmax(rows * sizes))
    if sizes[worst] > 1 and rows[worst] * sizes[worst] > level.MAX_ENTRIES:
        if product.measures_cells:
            what, remedy = "cells", "give the attributes fewer levels"
        else:
            what, remedy = "answers in its tables", "choose smaller queries and tables"
        raise BadInput(
            f"The {product.hierarchy.levels[parents.level]} {parents.geocodes[worst]} has {sizes[worst]:,} "
            f"children and may have {int(rows[worst]):,} {what}, and the limit is {level.MAX_ENTRIES:,} for the "
            f"two multiplied. Add a geolevel below it in geography.levels, or {remedy}."
        )
    return given


def _rows(product: Product, child_level: int, cells: Ints) -> Ints:
    """Count the numbers that a family holds for each child: its parent's `cells`, or else their answers in tables."""
    if product.measures_cells:
        return cells
    return sum((np.minimum(query.size, cells) for query, _ in fitted_queries(product, child_level)), start=0 * cells)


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
