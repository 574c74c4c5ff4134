"""The spine: which geounit holds each block at each geolevel. It follows from public information alone."""

from dataclasses import dataclass

import pyarrow as pa

from das.model.arrays import Ints, as_arrow
from das.model.product import Product


@dataclass(frozen=True)
class SpineRule:
    name: str = "standard"
    follow: tuple[str, ...] = ()


def check_rule(rule: SpineRule, product: Product) -> None:
    pass


def spine_columns(rule: SpineRule, product: Product, geography: pa.Table, units: Ints) -> dict[str, pa.Array]:
    geoids, hierarchy = as_arrow(geography["GEOID"]), product.hierarchy
    return {name: hierarchy.geocodes(geoids, level) for level, name in enumerate(hierarchy.levels)}
