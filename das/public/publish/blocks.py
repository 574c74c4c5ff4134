"""A release's list of blocks, in order, with whatever its geography says of them."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from das.errors import BadInput, suggest
from das.files.dialects import column_key
from das.model.arrays import Bools, Ints, Texts, as_arrow, positions
from das.model.hierarchy import Hierarchy
from das.store.release import PublicFiles

_NAME_COLUMN = "{0}_?NAME|NAME_?{0}"  # of the areas whose codes are in the column {0}


@dataclass(frozen=True)
class Blocks:
    """Every block of a release's geography, on the spine or not, in the order of their GEOIDs."""

    release: PublicFiles

    @property
    def hierarchy(self) -> Hierarchy:
        """The release's geolevels."""
        return self.release.product.hierarchy

    @cached_property
    def _stored_geoids(self) -> pa.Array:
        return self._stored("GEOID")

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(as_bytes(self._stored_geoids), kind="stable")

    @cached_property
    def geoids(self) -> pa.Array:
        """The blocks' GEOIDs."""
        return self._stored_geoids.take(self._order)

    @cached_property
    def columns(self) -> list[str]:
        """The names of the geography's further columns."""
        return [name for name in self.release.geography_columns() if name != "GEOID"]

    @cached_property
    def has_units(self) -> Bools:
        """Flags for the blocks on the spine. The others are known to be empty."""
        on_spine = np.concatenate([self.release.pack_geoids(pack) for pack in self.release.pack_numbers()])
        return positions(self.geoids, on_spine) >= 0

    def column(self, name: str) -> pa.Array:
        """Read each block's code in a column of the geography or of the hierarchy, or refuse."""
        own = {column_key(column): column for column in self.hierarchy.columns}
        if name == "GEOID":
            return self.geoids
        if name in self.columns:
            return self._stored(name).take(self._order)
        if name in own:
            return self.hierarchy.split(self.geoids)[own[name]]
        remedy = suggest(name, ["GEOID", *self.columns])
        raise BadInput(f"The release's geography has no column {name}. {remedy} Or give areas.path.")

    def name_column(self, kind: str) -> str | None:
        """Find the geography's column of names for the areas of a geolevel, or of a column of codes."""
        columns = [kind]
        if kind in self.hierarchy.levels:
            columns += self.hierarchy.last_column(self.hierarchy.level(kind))
        patterns = [_NAME_COLUMN.format(re.escape(column_key(column))) for column in columns]
        return next((name for pattern in patterns for name in self.columns if re.fullmatch(pattern, name)), None)

    def _stored(self, column: str) -> pa.Array:
        return as_arrow(pa.concat_tables(self.release.geography_tables([column]))[column])


def as_bytes(texts: pa.Array) -> Texts:
    """Convert texts to a NumPy array of bytes, which sorts and searches quickly."""
    return texts.cast(pa.binary()).to_numpy(zero_copy_only=False).astype(bytes)
