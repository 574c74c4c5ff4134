"""The tabulation hierarchy: how a block's GEOID is built from columns, and which part of it names each geolevel.

The code calls the lowest geolevel's areas blocks, whatever a product calls them.
"""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from das.errors import BadInput, suggest

SEPARATOR = "|"  # joins the parts of a GEOID when the codes are free text


@dataclass(frozen=True)
class Hierarchy:
    columns: tuple[str, ...]
    widths: tuple[int, ...]  # digits in each column; empty when the codes are free text
    levels: tuple[str, ...]  # root first
    cuts: tuple[int, ...]  # how much of a GEOID names each level: digits, or columns when the codes are free text
    root: str  # the geocode of a level that takes none of the GEOID

    @property
    def lowest(self) -> int:
        return len(self.levels) - 1

    @property
    def pack_level(self) -> int:
        """The level whose whole subtrees go to one task: tracts, in the census hierarchy."""
        return max(self.lowest - 2, min(1, self.lowest - 1))

    def level(self, name: str) -> int:
        if name not in self.levels:
            raise BadInput(f"There is no geolevel {name!r}. {suggest(name, self.levels)}")
        return self.levels.index(name)

    def geocodes(self, geoids: pa.Array, level: int) -> pa.Array:
        """The tabulation area at `level` that holds each block."""
        cut = self.cuts[level]
        if cut == 0:
            return pa.repeat(self.root, len(geoids))
        if self.widths:
            return pc.utf8_slice_codeunits(geoids, 0, cut)
        return pc.binary_join(pc.list_slice(pc.split_pattern(geoids, SEPARATOR), 0, cut), SEPARATOR)

    def join(self, parts: list[pa.Array]) -> pa.Array:
        return pc.binary_join_element_wise(*parts, "" if self.widths else SEPARATOR)

    def split(self, geoids: pa.Array) -> dict[str, pa.Array]:
        if not self.widths:
            parts = pc.split_pattern(geoids, SEPARATOR)
            return {name: pc.list_element(parts, i) for i, name in enumerate(self.columns)}
        starts = [sum(self.widths[:i]) for i in range(len(self.widths) + 1)]
        return {name: pc.utf8_slice_codeunits(geoids, starts[i], starts[i + 1]) for i, name in enumerate(self.columns)}
