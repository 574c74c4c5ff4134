"""A linked release: its files, and its persons and households as two releases that can be tabulated and exported.

It holds no measurements. Its packs, blocks and geography are those of the release of persons that it was made from.
"""

import json
import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from das.errors import BadInput, DasError
from das.files.checked import CheckedFiles
from das.files.digests import digest, json_bytes
from das.files.parquet import parquet_bytes, parquet_table, part
from das.model.arrays import Entries, Histograms, Ints, Texts, as_arrow, histograms, positions
from das.model.document import Node
from das.model.link_rules import LinkRules
from das.model.link_yaml import SECTION, parse_link
from das.model.neighbours import Earlier
from das.model.plan import FORMAT_VERSION, Plan, plan_from
from das.model.schema import MAX_CELLS, Schema
from das.store.earlier import as_records, from_records
from das.store.microdata import Records, listed_records
from das.store.release import LINK, MANIFEST, Release, open_release, read_document, release_folder

PERSONS, UNITS = "persons", "units"
OF_HOUSEHOLD = "household_"  # before the name of an attribute that members take from their household
UNITS_IN_A_PACK = 10**7  # at the most, so that every key is different
NONE = -1
WRITTEN = ("persons.parquet", "units.parquet", "blocks.parquet", "cells", "public")  # its subfolders


def table_file(table: str, pack: int) -> str:
    """Name the file of a pack's `PERSONS` or `UNITS`, in the input's columns and with their key."""
    return f"{table}.parquet/{part(pack)}"


def cells_file(table: str, pack: int) -> str:
    """Name the file of the same rows, as numbers."""
    return f"cells/{table}/{part(pack)}"


def kept_file(pack: int) -> str:
    """Name the file of the counts that a pack's persons had before linking, and must still have."""
    return f"cells/kept/{part(pack)}"


def blocks_file(pack: int) -> str:
    """Name the file that says what was changed in each of a pack's blocks."""
    return f"blocks.parquet/{part(pack)}"


@dataclass(frozen=True)
class Source:
    """A release that a linked one was made from."""

    plan: Plan
    shows: tuple[Earlier, ...]  # itself, and then those that it builds on
    is_charged: bool  # by its seal


@dataclass(frozen=True)
class LinkPlan:
    """All that a linked release follows from. The first source has the persons, and the second the households."""

    sources: tuple[Source, ...]
    section: dict[str, Any]  # the rules, as their YAML has them

    def rules(self, source: str = LINK) -> LinkRules:
        """Parse the rules. `source` names their file in errors."""
        persons, households, *_ = (each.plan.product for each in self.sources)
        return parse_link(Node(self.section, SECTION, source), persons, households)

    @property
    def not_private(self) -> list[str]:
        """Why the release has no guarantee; empty when it has one."""
        return [
            f"its release of {each.plan.product.name} is not private" for each in self.sources if each.plan.not_private
        ]

    @property
    def private(self) -> bool:
        """Whether every source has a guarantee."""
        return not self.not_private

    @property
    def shows(self) -> list[Earlier]:
        """Each release whose noise it shows, once."""
        shown = (earlier for source in self.sources for earlier in source.shows)
        return list({earlier.noise_id or earlier.manifest_sha256: earlier for earlier in shown}.values())

    @property
    def digest(self) -> str:
        """The SHA-256 of the rules and the sources' plans, by which an approval names them."""
        return digest(json_bytes([self.section, [each.plan.digest for each in self.sources]]))["sha256"]

    def document(self) -> dict[str, Any]:
        """Give the contents of `LINK`."""
        sources = [
            {"plan": each.plan.document(), "shows": as_records(each.shows), "is_charged": each.is_charged}
            for each in self.sources
        ]
        return {"format_version": FORMAT_VERSION, SECTION: self.section, "sources": sources}


@dataclass(frozen=True)
class LinkedPack:
    """One pack's persons and units, one by one and in the order of their blocks."""

    geoids: Texts  # in order
    person_blocks: Ints
    person_cells: Ints
    person_units: Ints  # `NONE` for someone in no unit
    unit_blocks: Ints
    unit_cells: Ints  # `NONE` for a kind of unit that the households' product does not count. Those come last.
    unit_kinds: Ints  # of those, and `NONE` for the others

    def cell_files(self, pack: int, *, private: bool) -> dict[str, pa.Buffer]:
        """Encode it, by the name of each file."""
        geoids = as_arrow(self.geoids)
        persons = {"cell": self.person_cells, "unit": self.person_units}
        units = {"cell": self.unit_cells, "kind": self.unit_kinds}
        files = {}
        for table, blocks, columns in ((PERSONS, self.person_blocks, persons), (UNITS, self.unit_blocks, units)):
            rows = pa.table({"geocode": pa.DictionaryArray.from_arrays(blocks.astype(np.int32), geoids), **columns})
            files[cells_file(table, pack)] = parquet_bytes(rows, private=private)
        return files

    def records(self, table: str, rules: LinkRules, pack: int) -> Records:
        """Make its `PERSONS` or its `UNITS` in the input's columns, with a key that says only who lives where."""
        units = len(self.unit_blocks)
        keys = pa.array((pack + 1) * UNITS_IN_A_PACK + np.arange(units)).cast(pa.string())
        if table == PERSONS:
            counted = _one_each(self.person_blocks, self.person_cells)
            records = listed_records(rules.persons, self.geoids, counted, uncounted=None)
            unit = np.where(self.person_units == NONE, units, self.person_units)
            keys = pa.concat_arrays([keys, pa.array([""])])
        else:
            is_counted = self.unit_cells != NONE
            counted = _one_each(self.unit_blocks[is_counted], self.unit_cells[is_counted])
            uncounted = _one_each(self.unit_blocks[~is_counted], self.unit_kinds[~is_counted])
            records, unit = listed_records(rules.households, self.geoids, counted, uncounted), np.arange(units)
        key = pa.DictionaryArray.from_arrays(unit.astype(np.int32), keys)
        return replace(records, runs=records.runs.append_column(rules.key, key))


def _one_each(blocks: Ints, cells: Ints) -> Entries:
    return Entries(blocks, cells, counts=np.ones(len(blocks), np.int64))


@dataclass(frozen=True)
class Linked(CheckedFiles):
    """A linked release. All of it may be published."""

    link: LinkPlan
    rules: LinkRules

    @property
    def persons(self) -> "LinkedPart":
        """Its persons, as a release of their product."""
        return self._part(PERSONS, self.link.sources[0].plan)

    @property
    def households(self) -> "LinkedPart":
        """Its units, as a release of their product."""
        return self._part(UNITS, self.link.sources[1].plan)

    def members(self, question: str) -> "LinkedPart | None":
        """Give its members with the attributes that a question names, if it names one of their household's.

        All the attributes together would have far too many cells.
        """
        persons, households = self.rules.persons.schema, self.rules.households.schema
        words = set(re.findall(r"\w+", question))
        own = sorted({axis.attribute for axis in persons.axes if axis.name in words})
        of_homes = words - {axis.name for axis in persons.axes}  # a name that the persons have already is theirs
        theirs = sorted({axis.attribute for axis in households.axes if OF_HOUSEHOLD + axis.name in of_homes})
        if not theirs:
            return None
        schema = _beside(_only(persons, own, prefix=""), _only(households, theirs, prefix=OF_HOUSEHOLD))
        if math.prod(schema.shape) > MAX_CELLS:
            raise BadInput(
                f"The attributes of {question} have over {MAX_CELLS:,} cells, which is the limit. Use fewer."
            )
        plan = self.link.sources[0].plan
        product = replace(plan.product, name="members", schema=schema, zeros=(), tables=(), named_tables=())
        return replace(self._part(PERSONS, replace(plan, product=product)), joined=(tuple(own), tuple(theirs)))

    def pack(self, number: int) -> LinkedPack:
        """Read one pack's persons and units."""
        geoids = np.sort(self.persons.pack_geoids(number))
        persons, units = (
            parquet_table(self.read(cells_file(table, number)), read_dictionary=["geocode"]).combine_chunks()
            for table in (PERSONS, UNITS)
        )
        return LinkedPack(
            geoids=geoids,
            person_blocks=positions(persons["geocode"], geoids),
            person_cells=persons["cell"].to_numpy(),
            person_units=persons["unit"].to_numpy(),
            unit_blocks=positions(units["geocode"], geoids),
            unit_cells=units["cell"].to_numpy(),
            unit_kinds=units["kind"].to_numpy(),
        )

    def _part(self, table: str, plan: Plan) -> "LinkedPart":
        plan = replace(plan, not_private=tuple(self.link.not_private))
        return LinkedPart(self.folder, self.files, plan, linked=self, table=table)


def _only(schema: Schema, attributes: list[int], *, prefix: str) -> Schema:
    """Keep some of a schema's attributes, with their recodes, under names that begin with `prefix`."""
    kept = tuple(replace(schema.attributes[each], name=prefix + schema.attributes[each].name) for each in attributes)
    axes = [axis for axis in schema.axes if axis.attribute in attributes]
    return Schema(kept, tuple(replace(x, name=prefix + x.name, attribute=attributes.index(x.attribute)) for x in axes))


def _beside(first: Schema, second: Schema) -> Schema:
    """Put two schemas' attributes in one."""
    ours, theirs = len(first.attributes), len(second.attributes)
    moved = tuple(replace(axis, attribute=ours + axis.attribute) for axis in second.axes)
    axes = (*first.axes[:ours], *moved[:theirs], *first.axes[ours:], *moved[theirs:])
    return Schema(first.attributes + second.attributes, axes)


@dataclass(frozen=True)
class LinkedPart(Release):
    """One table of a linked release, as a release that has its blocks' counts and nothing above them."""

    linked: Linked
    table: str
    joined: tuple[tuple[int, ...], tuple[int, ...]] | None = None  # for members: their attributes, and their home's

    @property
    def identity(self) -> str:
        """What tells it from the release's other parts too."""
        return f"{self.folder.uri} {self.table} {self.joined}"

    def histograms(self, level: int, shards: Ints | tuple[int, ...], geocodes: Texts) -> Histograms:
        """Count the rows of some blocks, from the files of these packs."""
        assert level == self.product.hierarchy.lowest
        shape = len(geocodes), self.product.schema.size
        counts = sparse.csr_array(shape, dtype=np.int64)
        for number in np.unique(shards).tolist():
            pack = self.linked.pack(number)
            blocks, cells = self._rows(pack)
            rows = positions(pack.geoids, geocodes)[blocks]
            is_wanted = (rows >= 0) & (cells != NONE)
            counts += histograms(rows[is_wanted], cells[is_wanted], np.ones(is_wanted.sum()), shape)
        return counts

    def records(self, pack: int) -> Records:
        """Make a pack's rows, with their key."""
        return self.linked.pack(pack).records(self.table, self.linked.rules, pack)

    def _rows(self, pack: LinkedPack) -> tuple[Ints, Ints]:
        """Give the block and the cell of each of a pack's rows."""
        if self.table == UNITS:
            return pack.unit_blocks, pack.unit_cells
        if self.joined is None:
            return pack.person_blocks, pack.person_cells
        rules, (own, theirs) = self.linked.rules, self.joined
        members = np.flatnonzero(rules.is_member[pack.person_cells])
        homes = pack.unit_cells[pack.person_units[members]]
        levels = [rules.persons.schema.levels(pack.person_cells[members], attribute) for attribute in own]
        levels += [rules.households.schema.levels(homes, attribute) for attribute in theirs]
        return pack.person_blocks[members], np.ravel_multi_index(levels, self.product.schema.shape)


def is_linked(uri: str) -> bool:
    """Say whether a folder holds a linked release, finished or not."""
    return release_folder(uri).exists(LINK)


def open_linked(uri: str) -> Linked:
    """Open a finished linked release by its manifest."""
    folder = release_folder(uri)
    if not folder.exists(LINK):
        raise BadInput(f"{folder.uri} is not a linked release. Make one with `das link`, and give its output.path.")
    if not folder.exists(MANIFEST):
        raise BadInput(f"{folder.uri} has no {MANIFEST}, so it is not finished. Repeat the `das link` that began it.")
    files, data = read_document(folder, MANIFEST).get("files"), folder.read(LINK)
    if not isinstance(files, dict) or digest(data) != files.get(LINK):
        raise DasError(f"{folder.uri}/{LINK} does not match {MANIFEST}. Restore both from a copy.")
    document, name = json.loads(data), f"{folder.uri}/{LINK}"
    sources = tuple(
        Source(plan_from(each["plan"], name), tuple(from_records(each["shows"])), each["is_charged"])
        for each in document["sources"]
    )
    link = LinkPlan(sources, document[SECTION])
    return Linked(folder, files, link, link.rules(name))


def open_parts(uri: str) -> list[Release]:
    """Open a finished release, or the persons and the households of a linked one."""
    if not is_linked(uri):
        return [open_release(uri)]
    linked = open_linked(uri)
    return [linked.persons, linked.households]


def with_members(releases: list[Release], question: str) -> list[Release]:
    """Put before some releases the members of a linked one, if a question names their household's attributes."""
    for release in releases:
        if isinstance(release, LinkedPart) and (members := release.linked.members(question)):
            return [members, *releases]
    return releases
