"""Linking one pack: reading what the releases have of its blocks, and writing its persons and units."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from das.errors import BadInput
from das.files.digests import Data
from das.files.parquet import parquet_bytes, parquet_table
from das.model.agreement import agreement_of
from das.model.arrays import Histograms, Ints, Texts, as_arrow, merge_cells, numbered, positions, run_starts
from das.model.link_rules import LinkRules
from das.model.schema import schema_of_answers
from das.public.linking.arranging import arrange
from das.public.linking.fitting import (
    Rows,
    households_that_fit,
    ranks_in_blocks,
    rows_of,
    with_enough_heads,
    with_households,
)
from das.public.linking.targets import Evidence
from das.store import linked as names
from das.store.given import counts_of_blocks
from das.store.linked import NONE, PERSONS, UNITS, LinkedPack
from das.store.mdf import mdf_bytes
from das.store.release import MANIFEST, Release, invariants_file, read_document, units_in

MAX_PERSONS = 10_000_000  # in one pack


@dataclass(frozen=True)
class Linking:
    """What the task for each pack is given. The first release has the persons, and the second the households."""

    releases: tuple[Release, ...]
    rules: LinkRules
    seed: int
    private: bool


def link_pack(job: Linking, number: int) -> dict[str, Data]:
    """Link one pack of the persons' release, and give its files by name."""
    rules, rng = job.rules, np.random.default_rng([job.seed, number])
    of_persons, of_households, *further = job.releases
    hierarchy = rules.persons.hierarchy
    geoids = np.sort(of_persons.pack_geoids(number))
    person_counts = of_persons.histograms(hierarchy.lowest, (number,), geoids)
    unit_counts = counts_of_blocks(of_households, geoids)
    facilities = _facilities(of_households, geoids)
    if person_counts.sum() > MAX_PERSONS or unit_counts.sum() + facilities.sum() + len(geoids) > names.UNITS_IN_A_PACK:
        raise BadInput(
            f"One task would link over {MAX_PERSONS:,} persons or units, which is the limit. Add a geolevel to both "
            "products."
        )

    persons, units = rows_of(person_counts), rows_of(unit_counts)
    is_member = rules.is_member[persons.cells]
    published = units.where(rules.is_occupied[units.cells]).per_block(len(geoids))
    households = households_that_fit(published, members=persons.where(is_member).per_block(len(geoids)))
    units = with_households(rules, units, households, rng)
    members = with_enough_heads(rules, persons.where(is_member), households)
    changed = members.where(members.cells != persons.cells[is_member]).per_block(len(geoids))

    homes = np.full(len(persons), NONE)
    if len(members):
        geocodes = [hierarchy.geocodes(as_arrow(geoids), level) for level in _levels(rules)]
        evidence = [
            Evidence(rules.persons, _only(person_counts, rules.is_member), is_rough=_is_rough(of_persons)),
            Evidence(rules.households, _only(unit_counts, rules.is_occupied), is_rough=_is_rough(of_households)),
            *(_evidence(release, geoids) for release in further),
        ]
        occupied = np.flatnonzero(rules.is_occupied[units.cells])
        arranged = arrange(rules, members, units.where(occupied), evidence, list(map(numbered, geocodes)), rng)
        persons.cells[is_member], home, units.cells[occupied] = arranged
        homes[is_member] = occupied[home]

    pack = _in_order(rules, geoids, persons, homes, units, facilities)
    kept = merge_cells(person_counts, rules.persons.answers(rules.kept), rules.kept.size)
    changes = {"households_published": published, "households": households, "persons_changed": changed}
    return {
        **pack.cell_files(number, private=job.private),
        **{
            names.table_file(table, number): pack.records(table, rules, number).as_parquet(private=job.private)
            for table in (PERSONS, UNITS)
        },
        names.kept_file(number): mdf_bytes(schema_of_answers(rules.kept), geoids, kept, private=job.private),
        names.blocks_file(number): parquet_bytes(pa.table({"GEOID": as_arrow(geoids), **changes}), private=job.private),
    }


def _levels(rules: LinkRules) -> range:
    """List the levels whose areas lie inside a pack."""
    hierarchy = rules.persons.hierarchy
    return range(hierarchy.pack_level, hierarchy.lowest + 1)


def _only(counts: Histograms, is_wanted: np.ndarray) -> Histograms:
    """Keep some cells of histograms, and empty the others."""
    kept = counts.copy()
    kept.data *= is_wanted[kept.indices]
    kept.eliminate_zeros()
    return kept


def _is_rough(release: Release) -> bool:
    return release.product.measures_cells and read_document(release.folder, MANIFEST)["estimator"] != "bayes"


def _evidence(release: Release, geoids: Texts) -> Evidence:
    """Read a further release's counts in the areas that hold these blocks."""
    hierarchy = release.product.hierarchy
    areas = hierarchy.geocodes(as_arrow(geoids), hierarchy.lowest).to_numpy(zero_copy_only=False)
    counts = counts_of_blocks(release, areas[run_starts(areas)])
    households = release.product.households
    is_restored = release.plan.given is not None and agreement_of(release.product).restores_dropped
    return Evidence(release.product, counts, cap=households.cap if households and not is_restored else None)


def _facilities(households: Release, geoids: Texts) -> Ints:
    """Count, by block and kind, the units that the households' product copies through and does not count."""
    units = households.product.units
    if units is None or units.counted is None:
        return np.zeros((len(geoids), 1), np.int64)
    found = np.zeros((len(geoids), units.kinds.size), np.int64)
    for pack in households.packs_between(geoids[0], geoids[-1]):
        blocks = parquet_table(households.read(invariants_file(pack)), ["GEOID", "units"])
        rows = positions(blocks["GEOID"], geoids)
        found[rows[rows >= 0]] = units_in(blocks)[rows >= 0]
    found[:, units.counted] = 0
    return found


def _in_order(rules: LinkRules, geoids: Texts, persons: Rows, homes: Ints, units: Rows, facilities: Ints) -> LinkedPack:
    """Put each block's facilities after its other units, and its persons in the order of their units, heads first."""
    blocks, kinds = np.divmod(np.repeat(np.arange(facilities.size), facilities.ravel()), facilities.shape[1])
    homes = np.where(homes == NONE, _facility_of(rules, persons, blocks, kinds, first=len(units)), homes)
    unit_blocks = np.concatenate([units.blocks, blocks])
    unit_order = np.argsort(unit_blocks, kind="stable")
    homes = np.append(np.argsort(unit_order), NONE)[homes]
    is_head = np.isin(rules.groups(rules.role, persons.cells), rules.role_levels[:2])
    order = np.lexsort((persons.cells, ~is_head, homes, persons.blocks))
    return LinkedPack(
        geoids=geoids,
        person_blocks=persons.blocks[order],
        person_cells=persons.cells[order],
        person_units=homes[order],
        unit_blocks=unit_blocks[unit_order],
        unit_cells=np.concatenate([units.cells, np.full(len(kinds), NONE)])[unit_order],
        unit_kinds=np.concatenate([np.full(len(units), NONE), kinds])[unit_order],
    )


def _facility_of(rules: LinkRules, persons: Rows, blocks: Ints, kinds: Ints, *, first: int) -> Ints:
    """Deal each block's persons out among its facilities that hold their type, which are numbered from `first`."""
    ours, theirs = rules.persons.units, rules.households.units
    if not (len(kinds) and ours and theirs and ours.holds and ours.kinds.labels == theirs.kinds.labels):
        return np.full(len(persons), NONE)
    types = rules.persons.types
    of_facilities = blocks * types.size + np.array(ours.holds)[kinds]
    of_persons = persons.blocks * types.size + rules.persons.answers(types)[persons.cells]
    order = np.argsort(of_facilities, kind="stable")
    start, stop = (np.searchsorted(of_facilities[order], of_persons, side) for side in ("left", "right"))
    dealt = start + ranks_in_blocks(of_persons) % np.maximum(stop - start, 1)
    return np.where(stop > start, first + order.take(dealt, mode="clip"), NONE)
