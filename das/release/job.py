"""What every task of estimation is given, and how it writes a level of the MDF."""

from dataclasses import dataclass, replace

from das.model.arrays import Histograms
from das.model.tree import Geounits
from das.release.method import Method
from das.store.files import Digests, Folder, digest
from das.store.mdf import mdf_bytes, read_mdf
from das.store.release import Release, level_file


@dataclass(frozen=True)
class Job:
    release: Release
    staging: Folder
    method: Method

    @property
    def drafts(self) -> Release:
        """Where the levels above the packs are solved into. If blocks may yet be repaired, those are not final."""
        return replace(self.release, folder=self.staging, prefix="draft/") if self.repairs else self.release

    @property
    def repairs(self) -> bool:
        units = self.release.product.units
        return bool(self.release.product.partition and units and units.holds)


def write_mdf(release: Release, shard: int, geounits: Geounits, counts: Histograms) -> tuple[Digests, Histograms]:
    """The first attempt to write decides. On another processor, a retry could round a near tie the other way."""
    name = level_file("mdf", release.product, geounits.level, shard)
    schema = release.product.schema
    data = mdf_bytes(schema, geounits.geocodes, counts)
    if not release.folder.create(release.prefix + name, data):
        data = release.folder.read(release.prefix + name)
        counts = read_mdf(schema, [data], geounits.geocodes)
    return {name: digest(data)}, counts
