"""What every task of estimation is given, and how it writes a level of the MDF."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from das.files.digests import Digests, digest
from das.files.folder import Folder
from das.files.places import folder_at
from das.model.agreement import agreement_of
from das.model.arrays import Histograms
from das.model.tree import Geounits
from das.public.estimate.neighbourhoods import Leans
from das.public.release.method import Method
from das.store.mdf import mdf_bytes, read_mdf
from das.store.release import Release, level_file


@dataclass(frozen=True)
class StandIn:
    """How to draw a stand-in for the truth."""

    seed: int
    leans: Leans
    keeps_exact_gls: bool  # to take its estimates, and no draw, above the blocks


@dataclass(frozen=True)
class Job:
    """The sealed measurements, the folder for unfinished work, and how to estimate."""

    release: Release
    staging: Folder
    method: Method
    stand_in: StandIn | None = None  # to draw one from the posterior of `bayes`, in place of its estimate
    writes_microdata: bool = True

    @property
    def drafts(self) -> Release:
        """The release that the levels above the packs are solved into: a scratch one, if repairs may change them."""
        if not self.repairs:
            return self.release
        return replace(self.release, folder=folder_at(f"{self.staging.uri}/draft", scratch=self.staging.uri))

    @property
    def repairs(self) -> bool:
        """Whether blocks are repaired after they are solved."""
        return agreement_of(self.release.product).needs_repair

    @property
    def restores_dropped(self) -> bool:
        """Whether a given release's totals count the records that the product's cap drops."""
        return self.release.plan.given is not None and agreement_of(self.release.product).restores_dropped


def write_mdf(release: Release, shard: int, geounits: Geounits, counts: Histograms) -> tuple[Digests, Histograms]:
    """Write a shard's histograms. Returns the file's digest, and the histograms that it holds.

    On another processor a retry could round a near tie the other way, so the first attempt's file stands unless it
    is damaged.
    """
    name = level_file("mdf", release.product, geounits.level, shard)
    schema = release.product.schema
    data = mdf_bytes(schema, geounits.geocodes, counts, private=release.plan.private)
    if not release.folder.create(name, data):
        existing = release.folder.read_twice(name)
        if existing != data.to_pybytes():
            with suppress(ValueError, KeyError, OSError, pa.ArrowException):  # it is damaged
                existing_counts = read_mdf(schema, [existing], geounits.geocodes, others=False)
                if np.array_equal(existing_counts.sum(axis=0), counts.sum(axis=0)):
                    return {name: digest(existing)}, existing_counts
    return release.folder.ensure(name, data), counts
