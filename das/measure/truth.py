"""Reading the true counts that a private folder holds, a pack at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from das.ingest.diagnostics import Diagnostics
from das.ingest.source import open_source
from das.measure.prepare import prepare, truth_file
from das.measure.work import counting
from das.model.arrays import Histograms, Ints, Texts, as_arrow, as_texts, positions
from das.model.plan import Plan
from das.model.product import Product
from das.model.spine import SpineRule
from das.spark import Cluster
from das.store.files import Folder, parquet_table
from das.store.mdf import read_mdf
from das.store.release import Release, geography_file, invariants_file, units_in


@dataclass(frozen=True)
class TruePack:
    """Blocks with units, in GEOID order. They are whole tracts."""

    geoids: Texts
    counts: Histograms
    units: Ints
    geography: pa.Table


@dataclass(frozen=True)
class Truth:
    """The counts that `prepare` has made."""

    counted: Release

    @property
    def product(self) -> Product:
        return self.counted.product

    @property
    def diagnostics(self) -> Diagnostics:
        return Diagnostics(self.counted.folder)

    def packs(self) -> list[int]:
        """The numbers of the packs that have blocks on the spine."""
        return [pack["number"] for pack in self.counted.layout()["packs"]]

    def pack(self, number: int) -> TruePack:
        """One pack's true counts, units and geography."""
        blocks = parquet_table(self.counted.read(invariants_file(number))).sort_by("GEOID")
        geoids = as_texts(blocks["GEOID"])
        geography = parquet_table(self.counted.read(geography_file(number)))
        units = units_in(blocks)
        counts = read_mdf(self.product.schema, [self.counted.read(truth_file(number))], geoids)
        return TruePack(geoids, counts, units, geography.take(positions(geoids, geography["GEOID"])))

    def areas(self, pack: TruePack, level: int) -> tuple[Texts, Ints]:
        """The pack's tabulation areas at a level, and each block's."""
        return np.unique(as_texts(self.product.hierarchy.geocodes(as_arrow(pack.geoids), level)), return_inverse=True)


@contextmanager
def counted_truth(cluster: Cluster, plan: Plan, source: str, private: Folder) -> Iterator[Truth]:
    """Count an input for an analysis. No key is made, and the counts are deleted at the end."""
    plain = Plan(plan.product, plan.source, SpineRule(), None, not_private=("it holds true counts",))
    with counting(private):
        yield Truth(prepare(cluster, plain, open_source(source, plan.product), private))
