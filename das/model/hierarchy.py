"""The tabulation hierarchy: how a block's GEOID is built from columns, and how much of it names each geolevel.

The code calls the lowest geolevel's areas blocks, whatever a product calls them.
"""

from dataclasses import dataclass
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc

from das.errors import BadInput, suggest

SEPARATOR = "|"  # joins the codes of a GEOID when they are free text
_LAST_CHARACTER = "\U0010ffff"


@dataclass(frozen=True)
class Hierarchy:
    """The geolevels, and the columns of geographic codes that name their areas."""

    columns: tuple[str, ...]
    widths: tuple[int, ...]  # digits in each column; empty when the codes are free text
    levels: tuple[str, ...]  # root first
    cuts: tuple[int, ...]  # how much of a GEOID names each level: digits, or columns when the codes are free text
    root: str  # the geocode of a level that takes none of the GEOID
    finer: "Hierarchy | None" = None  # by which the input places its rows, if it has columns below the lowest level

    @property
    def of_input(self) -> "Hierarchy":
        """The hierarchy whose columns the input's tables have."""
        return self.finer or self

    @property
    def lowest(self) -> int:
        """The number of the blocks' level. The root's is 0."""
        return len(self.levels) - 1

    @property
    def pack_level(self) -> int:
        """The level whose whole subtrees go to one task: tracts, in the census hierarchy."""
        if self.lowest < 2:  # there is nothing between the root and the blocks
            return self.lowest - 1
        return max(self.lowest - 2, 1)

    def level(self, name: str) -> int:
        """Give the number of the geolevel with this name, or refuse."""
        if name not in self.levels:
            raise BadInput(f"There is no geolevel {name!r}. {suggest(name, self.levels)}")
        return self.levels.index(name)

    def contains(self, other: "Hierarchy") -> bool:
        """Say whether the other hierarchy's geolevels are this one's, or its highest few."""
        levels, columns = len(other.levels), len(other.columns)
        ours = self.levels[:levels], self.cuts[:levels], self.widths[:columns]
        return ours == (other.levels, other.cuts, other.widths)

    def last_column(self, level: int) -> tuple[str, ...]:
        """Give the column with which a level's geocodes end. The root has none, nor has a level that cuts one."""
        ends = accumulate(self.widths or [1] * len(self.columns))
        return tuple(column for column, end in zip(self.columns, ends) if end == self.cuts[level])

    def geocodes(self, geoids: pa.Array, level: int) -> pa.Array:
        """Name the tabulation area at `level` that holds each block."""
        cut = self.cuts[level]
        if cut == 0:
            return pa.repeat(self.root, len(geoids))
        if self.widths:
            return pc.utf8_slice_codeunits(geoids, 0, cut)
        return pc.binary_join(pc.list_slice(pc.split_pattern(geoids, SEPARATOR), 0, cut), SEPARATOR)

    def span_of(self, areas: list[str], level: int) -> tuple[str, str]:
        """Give two texts between which the GEOIDs of all the blocks of some areas lie. The level is below the root."""
        if level == self.lowest:
            return min(areas), max(areas)
        beginnings = areas if self.widths else [area + SEPARATOR for area in areas]
        return min(beginnings), max(beginnings) + _LAST_CHARACTER

    def join(self, codes: list[pa.Array]) -> pa.Array:
        """Make GEOIDs from the codes in each of the hierarchy's columns."""
        separator = "" if self.widths else SEPARATOR
        return pc.binary_join_element_wise(*codes, separator)

    def split(self, geoids: pa.Array) -> dict[str, pa.Array]:
        """Cut GEOIDs into the codes of each of the hierarchy's columns."""
        if not self.widths:
            codes = pc.split_pattern(geoids, SEPARATOR)
            return {name: pc.list_element(codes, i) for i, name in enumerate(self.columns)}
        starts = list(accumulate(self.widths, initial=0))
        return {name: pc.utf8_slice_codeunits(geoids, starts[i], starts[i + 1]) for i, name in enumerate(self.columns)}
