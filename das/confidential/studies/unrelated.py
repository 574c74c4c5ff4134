"""Geounits that belong to no spine, for the studies that draw noise without one."""

import numpy as np

from das.model.arrays import Ints
from das.model.tree import Geounits


def unrelated_geounits(level: int, ordinals: Ints) -> Geounits:
    """Make geounits that have these addresses for noise, and that each spend their own level's share."""
    unused = np.arange(len(ordinals))  # measuring needs nothing else of them
    return Geounits(
        level=level,
        ordinals=ordinals,
        reach=np.ones_like(ordinals),
        geocodes=unused,
        areas=unused,
        parents=unused,
        is_tribal=np.zeros(len(ordinals), bool),
        totals=unused,
        shards=unused,
    )
