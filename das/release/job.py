"""What every task of estimation is given, and how it writes a level of the MDF."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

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
    """Write a shard's histograms. Returns the file's digest, and the histograms that it holds.

    On another processor a retry could round a near tie the other way, so the first attempt's file stands unless it
    is damaged.
    """
    name = level_file("mdf", release.product, geounits.level, shard)
    path, schema = release.prefix + name, release.product.schema
    data = mdf_bytes(schema, geounits.geocodes, counts, private=release.plan.private)
    if not release.folder.create(path, data) and (earlier := release.folder.read_twice(path)) != data.to_pybytes():
        with suppress(ValueError, KeyError, OSError, pa.ArrowException):
            theirs = read_mdf(schema, [earlier], geounits.geocodes, others=False)
            if np.array_equal(theirs.sum(axis=0), counts.sum(axis=0)):
                return {name: digest(earlier)}, theirs
    return {name: release.folder.ensure(path, data)[path]}, counts
