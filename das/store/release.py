"""The release folder: what its files are called, and reading what a seal or a manifest vouches for."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from das.errors import BadInput, DasError
from das.files.checked import CheckedFiles
from das.files.digests import digest
from das.files.folder import Folder
from das.files.parquet import parquet_table, part
from das.files.places import folder_at, is_s3, normal_uri
from das.model.agreement import RESIDENTS, agreement_of
from das.model.arrays import Histograms, Ints, Texts, as_arrow, as_texts, positions, run_starts
from das.model.plan import Plan, check_version, plan_from
from das.model.product import Product
from das.model.spine import rule_columns
from das.model.tree import Geounits, Shard, Tree, assign_shards, grow, shards_at
from das.store.layout import Layout, layout_from
from das.store.mdf import read_mdf
from das.store.microdata import Records, records_of

MANIFEST = "manifest.json"
CERTIFICATE = "certificate.html"
REPLICATES = "replicates.json"  # marks a folder of replicates, which is no release
SEAL = "nmf/_seal.json"
PLAN = "public/plan.json"
LINK = "public/link.json"  # marks a linked release, the rest of whose `public/` is its persons'
LAYOUT = "public/layout.json"
CODEBOOK = "public/codebook.json"
SPINE = "public/spine.parquet"
GEOUNITS = "public/geounits.parquet"
EMPTY_GROUPS = "expected_empty_groups"  # in the seal and the manifest of a product of groups: at most so many, by level
_GEOGRAPHY = "public/geography/"


def invariants_file(pack: int) -> str:
    """Name the file of a pack's blocks on the spine, with their geounits and invariants."""
    return f"public/invariants/{part(pack)}"


def geography_file(pack: int) -> str:
    """Name the file of a pack's rows of the geography, in the columns that the release keeps."""
    return _GEOGRAPHY + part(pack)


def given_file(pack: int) -> str:
    """Name the file of a pack's given counts."""
    return f"public/given/{part(pack)}"


def microdata_file(pack: int) -> str:
    """Name the file of a pack's microdata."""
    return f"microdata/{part(pack)}"


def level_file(kind: str, product: Product, level: int, shard: int) -> str:
    """Name the file that a shard writes for one level. `kind` is "nmf" or "mdf"."""
    return f"{kind}/geolevel={product.hierarchy.levels[level]}/{part(shard)}"


def staging_of(uri: str) -> Folder:
    """Give the folder beside a release, for its lock and for what is not yet, or never, part of it.

    It holds nothing confidential.
    """
    return folder_at(normal_uri(uri) + ".staging")


def release_folder(uri: str) -> Folder:
    """Give a release's folder. Half-written files are kept out of it, in the staging folder."""
    return folder_at(uri, scratch=normal_uri(uri) + ".staging/tmp")


@dataclass(frozen=True)
class Pack:
    """A pack's geounits, down to its blocks, with what is public about each block."""

    tree: Tree
    units: Ints  # by block, then kind
    given: Histograms  # see `das.model.agreement`


@dataclass(frozen=True)
class PublicFiles(CheckedFiles):
    """What `public/` holds: the plan, the spine, the geography and the invariants. None of it has noise or needs it."""

    plan: Plan

    @property
    def product(self) -> Product:
        """The plan's product."""
        return self.plan.product

    def layout(self) -> Layout:
        """Read how the blocks are divided into packs."""
        return layout_from(json.loads(self.read(LAYOUT)))

    def pack_numbers(self) -> list[int]:
        """List the packs that have blocks on the spine."""
        return [pack.number for pack in self.layout().packs]

    def packs_between(self, first: str, last: str) -> tuple[int, ...]:
        """List the packs that may have a block from one GEOID to another."""
        return tuple(span.number for span in self.layout().packs if span.first <= last and first <= span.last)

    def pack_geoids(self, pack: int) -> Texts:
        """Read the GEOIDs of a pack's blocks on the spine, in tree order."""
        return as_texts(parquet_table(self.read(invariants_file(pack)), ["GEOID"])["GEOID"])

    def geography_tables(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Read the geography a pack at a time. It lists every block, on the spine or not."""
        for name in self.files:
            if name.startswith(_GEOGRAPHY):
                yield parquet_table(self.read(name), columns)

    def geography_columns(self) -> list[str]:
        """List the columns of the geography that the release keeps."""
        data = self.read(geography_file(self.pack_numbers()[0]))
        return pq.read_schema(pa.BufferReader(data)).names

    def withheld_in_spine(self) -> list[str]:
        """List the columns of the geography that the release does not keep, but whose areas its spine follows."""
        return [name for name in self.layout().withheld_columns if name in rule_columns(self.plan.spine)]

    def upper_tree(self) -> Tree:
        """Read every geounit from the root to the pack level."""
        rows = parquet_table(self.read(GEOUNITS))
        tree = grow(self.product, rows, first=0, last=self.product.hierarchy.pack_level)
        return assign_shards(tree, rows["pack"].to_numpy(), self.layout().children_per_shard)

    def shards(self) -> list[list[Shard]]:
        """List the shards of each level, from the root to the packs."""
        tree = self.upper_tree()
        return [shards_at(tree, level) for level in range(len(tree))]

    def pack(self, shard: Shard) -> Pack:
        """Read the levels below a pack's own, and its blocks' invariants."""
        blocks = parquet_table(self.read(invariants_file(shard.number)))
        # Only the upper tree knows which of the pack's top geounits are only children.
        tree = (shard.geounits, *pack_tree(self.product, blocks)[1:])
        return Pack(tree, units_in(blocks), self.given(shard.number, blocks))

    def given(self, pack: int, blocks: pa.Table) -> Histograms:
        """Read the given counts of a pack's table of invariants, from wherever its kind of agreement keeps them."""
        if (schema := agreement_of(self.product).given_schema) and given_file(pack) in self.files:
            return read_mdf(schema, [self.read(given_file(pack))], as_texts(blocks["GEOID"]))
        if RESIDENTS in blocks.column_names:
            return sparse.csr_array(blocks[RESIDENTS].to_numpy()[:, None])
        return agreement_of(self.product).given_by_units(units_in(blocks))


@dataclass(frozen=True)
class Release(PublicFiles):
    """A release, or the sealed measurements that will become one. All of it may be published."""

    @property
    def identity(self) -> str:
        """What tells it from any other release."""
        return self.folder.uri

    def histograms(self, level: int, shards: Ints | tuple[int, ...], geocodes: Texts) -> Histograms:
        """Read the MDF of some geounits, from the files that these shards wrote."""
        names = [level_file("mdf", self.product, level, shard) for shard in np.unique(shards).tolist()]
        return read_mdf(self.product.schema, map(self.read, names), geocodes)

    def blocks_in(self, level: int, areas: Texts) -> Iterator[tuple[Ints, Histograms]]:
        """Read the blocks inside some tabulation areas of a level, a pack at a time.

        Gives each one's place in `areas`, and their histograms.
        """
        hierarchy = self.product.hierarchy
        for pack in self.packs_between(*hierarchy.span_of(areas.tolist(), level)):
            geoids = self.pack_geoids(pack)
            area = positions(hierarchy.geocodes(as_arrow(geoids), level), areas)
            if (is_inside := area >= 0).any():
                yield area[is_inside], self.histograms(hierarchy.lowest, (pack,), geoids[is_inside])

    def of_blocks(self, geoids: Texts) -> Histograms:
        """Read the histograms of some blocks. One that is not on the spine is empty."""
        return self.histograms(self.product.hierarchy.lowest, self.packs_between(geoids.min(), geoids.max()), geoids)

    def records(self, pack: int) -> Records:
        """Make a pack's microdata, with its blocks in GEOID order."""
        blocks = parquet_table(self.read(invariants_file(pack))).sort_by("GEOID")
        geoids = as_texts(blocks["GEOID"])
        counts = self.histograms(self.product.hierarchy.lowest, (pack,), geoids)
        return records_of(self.product, geoids, counts, units_in(blocks))

    def own_histograms(self, shard: Shard) -> Histograms:
        """Read the MDF of a shard's geounits, which the shards above it wrote."""
        return self.histograms(shard.level, shard.parent_shards or (0,), shard.geounits.geocodes)


def units_in(blocks: pa.Table) -> Ints:
    """Give the units in a pack's table of invariants, by block and then kind."""
    return blocks["units"].combine_chunks().flatten().to_numpy().astype(np.int64).reshape(len(blocks), -1)


def pack_tree(product: Product, blocks: pa.Table) -> Tree:
    """Build a pack's geounits, from the pack level down, from its table of invariants."""
    rows = blocks.append_column("reach", pa.array(np.ones(len(blocks), np.int64)))
    return grow(product, rows, first=product.hierarchy.pack_level, last=product.hierarchy.lowest)


def pack_tops(product: Product, blocks: pa.Table, top: Geounits, pack: int) -> pa.Table:
    """Make the pack's rows of `GEOUNITS`."""
    levels = product.hierarchy.levels[: product.hierarchy.pack_level + 1]
    rows = blocks.select([*levels, "GEOID"]).take(run_starts(as_texts(blocks[levels[-1]])))
    more = {"ordinal": top.ordinals, "reach": top.reach, "total": top.totals, "pack": np.full(len(top), pack)}
    return pa.table({**{name: rows[name] for name in rows.column_names}, **more})


def read_document(folder: Folder, name: str) -> dict[str, Any]:
    """Read a JSON document of a release. Refuses one that is damaged, or of another format version."""
    try:
        document = folder.read_json(name)
        if not isinstance(document, dict):
            raise ValueError
    except ValueError:
        raise DasError(f"{folder.uri}/{name} is damaged. Restore it from a copy.") from None
    check_version(document, f"{folder.uri}/{name}")
    return document


def _vouched_for(folder: Folder, name: str) -> Release:
    """Open the files that a seal or a manifest lists."""
    files = read_document(folder, name).get("files")
    plan = folder.read(PLAN) if folder.exists(PLAN) else b""
    if not isinstance(files, dict) or digest(plan) != files.get(PLAN):
        raise DasError(f"{folder.uri}/{PLAN} is missing, or does not match {name}. Restore both from a copy.")
    return Release(folder, files, plan_from(json.loads(plan), f"{folder.uri}/{PLAN}"))


def _check_not_derived(folder: Folder) -> None:
    """Refuse a folder that was made from releases, and has no measurements of its own."""
    if folder.exists(LINK):
        raise BadInput(
            f"{folder.uri} is a linked release, which has no measurements of its own. It can be verified, tabulated, "
            "evaluated, exported and sampled. For anything else, name one of the releases that it was made from."
        )
    if folder.exists(REPLICATES):
        raise BadInput(
            f"{folder.uri} holds replicates, which are simulations and not a release. Name the release itself, and "
            "for margins of error add replicates= to `das tabulate`."
        )


def open_sealed(uri: str) -> Release:
    """Open complete measurements by their seal. Estimation need not have begun."""
    folder = release_folder(uri)
    if not folder.exists(SEAL):
        _check_not_derived(folder)
        raise BadInput(
            f"{folder.uri} has no {SEAL}, so it holds no complete measurements. Run `das measure` to the end."
        ).about_run(folder.uri)
    return _vouched_for(folder, SEAL)


def open_release(uri: str) -> Release:
    """Open a finished release by its manifest."""
    folder = release_folder(uri)
    _check_not_derived(folder)
    if not folder.exists(MANIFEST):
        raise BadInput(
            f"{folder.uri} has no {MANIFEST}, so it is not a release. Check the path, or finish the run that began "
            "it by repeating its command."
        ).about_run(folder.uri)
    return _vouched_for(folder, MANIFEST)


def check_not_in_a_release(uri: str) -> None:
    """Refuse a path inside a release. All that is there may be published, and must be listed in its manifest."""
    uri = normal_uri(uri)
    slashes_at_top = 2 if is_s3(uri) else 1  # as in s3://bucket and /folder
    while uri.count("/") > slashes_at_top:
        uri = uri.rpartition("/")[0]
        with suppress(OSError):  # a role is often allowed only its own prefix
            if folder_at(uri).exists(PLAN):
                raise BadInput(f"{uri} is a release, and nothing may be added to it. Give a path beside it.")
