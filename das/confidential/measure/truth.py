"""The true counts: their type, and how they lie in a confidential folder."""

from dataclasses import dataclass, replace
from typing import IO

import numpy as np
import pyarrow as pa

from das.files.checked import CheckedFiles
from das.files.digests import Data, Digests
from das.files.folder import Folder, ReadOnlyFolder
from das.files.parquet import parquet_table, part
from das.files.places import folder_at
from das.model.arrays import Histograms, Ints, Texts, as_arrow, as_texts, positions
from das.model.plan import Plan
from das.model.product import Product
from das.store.mdf import read_mdf
from das.store.release import PublicFiles, geography_file, invariants_file, units_in

COUNTS = "counts"  # in a work folder or a study's folder. It has a subfolder for each attempt at counting.
_PUBLIC = "public/"


def truth_file(pack: int) -> str:
    """The name of a pack's true histograms."""
    return f"truth/{part(pack)}"


@dataclass(frozen=True)
class TruePack:
    """One pack's blocks that have units, in GEOID order, with their true histograms."""

    geoids: Texts
    counts: Histograms
    units: Ints
    geography: pa.Table


@dataclass(frozen=True)
class TrueCounts:
    """The confidential histograms of the blocks. Only `public` may leave this side.

    It has none of a release's methods, so no publishable code can take it for one.
    """

    plan: Plan
    work: Folder  # the confidential folder that holds them
    attempt: str  # their subfolder there
    digests: Digests

    @property
    def product(self) -> Product:
        """The plan's product."""
        return self.plan.product

    @property
    def public(self) -> PublicFiles:
        """The spine, the geography and the invariants, through a folder that shows nothing else."""
        digests = {name: digest for name, digest in self.digests.items() if name.startswith(_PUBLIC)}
        return PublicFiles(_OnlyPublic(self.subfolder.uri, self.subfolder), digests, self.plan)

    @property
    def subfolder(self) -> Folder:
        """Where they lie. Whatever is derived from them goes here too, and so is deleted with them."""
        return folder_at(f"{self.work.uri}/{self.attempt}", confidential=True)

    @property
    def size(self) -> int:
        """The bytes of their files."""
        return CheckedFiles(self.subfolder, self.digests).size()

    def read_secret(self, name: str) -> bytes:
        """Read one of their files, or fail if it has changed since it was written."""
        return CheckedFiles(self.subfolder, self.digests).read(name)

    def write_secret(self, name: str, data: Data) -> Digests:
        """Keep a file that is derived from them. To read it, pass its digest to `including`."""
        return self.subfolder.put(name, data)

    def including(self, more: Digests) -> "TrueCounts":
        """The same counts, with some files that are derived from them."""
        return replace(self, digests=self.digests | more)

    def of_blocks(self, pack: int, geoids: Texts) -> Histograms:
        """Read the true histograms of these blocks of a pack."""
        return read_mdf(self.product.schema, [self.read_secret(truth_file(pack))], geoids)

    def of_pack(self, number: int) -> TruePack:
        """Read one pack's true histograms, with its units and geography."""
        blocks = parquet_table(self.public.read(invariants_file(number))).sort_by("GEOID")
        geoids = as_texts(blocks["GEOID"])
        geography = parquet_table(self.public.read(geography_file(number)))
        return TruePack(
            geoids=geoids,
            counts=self.of_blocks(number, geoids),
            units=units_in(blocks),
            geography=geography.take(positions(geoids, geography["GEOID"])),
        )

    def areas(self, pack: TruePack, level: int) -> tuple[Texts, Ints]:
        """The pack's tabulation areas at a level, and each block's."""
        return np.unique(as_texts(self.product.hierarchy.geocodes(as_arrow(pack.geoids), level)), return_inverse=True)


@dataclass(frozen=True)
class _OnlyPublic(ReadOnlyFolder):
    uri: str
    _whole: Folder

    def open(self, name: str) -> IO[bytes]:
        return self._whole.open(self._allowed(name))

    def read(self, name: str) -> bytes:
        return self._whole.read(self._allowed(name))

    def exists(self, name: str) -> bool:
        return name in self.list()

    def size(self, name: str) -> int:
        return self._whole.size(self._allowed(name))

    def list(self, under: str = "") -> dict[str, int]:
        return {name: size for name, size in self._whole.list(under).items() if name.startswith(_PUBLIC)}

    def _allowed(self, name: str) -> str:
        if not name.startswith(_PUBLIC) or ".." in name:
            raise FileNotFoundError(f"{self.uri}/{name}")
        return name
