"""Checking a linked release against its digests, its rules and the counts that it keeps. It shares no code with the
annealing, and needs none of the releases that it was made from."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from das.engine.tasks import Engine
from das.files.parquet import parquet_table
from das.model.arrays import Bools, Ints, as_texts, histograms
from das.model.link_rules import ALONE, HEAD, MOST_GAP, LinkRules, Members
from das.model.schema import schema_of_answers
from das.public.linking.fitting import households_that_fit
from das.public.release.verify import file_faults, refuse
from das.store import linked as names
from das.store.linked import NONE, PERSONS, UNITS, Linked, LinkedPack
from das.store.mdf import read_mdf
from das.store.release import CERTIFICATE


def verify_linked(engine: Engine, linked: Linked) -> Counter[str]:
    """Raise `VerificationFailure` with every fault. Returns a tally of its rows, and of what linking changed."""
    refuse(linked, file_faults(linked))
    packs = linked.persons.pack_numbers()
    own = {name for pack in packs for name in _files_of(pack)}
    others = sorted(linked.files.keys() - own)
    faults = [f"{name} is missing" for name in sorted(own - linked.files.keys())]
    faults += [f"{name} is no part of it" for name in others if name != CERTIFICATE and not name.startswith("public/")]
    faults += [f"{name} has been altered" for name in others if linked.folder.digest(name) != linked.files[name]]
    refuse(linked, faults)
    found = engine.map("Verifying", partial(_check_pack, linked), packs, size=linked.size())
    refuse(linked, [fault for faults, _ in found for fault in faults])
    return sum((tally for _, tally in found), Counter[str]())


def _files_of(pack: int) -> list[str]:
    of_tables = [name(table, pack) for name in (names.table_file, names.cells_file) for table in (PERSONS, UNITS)]
    return [*of_tables, names.kept_file(pack), names.blocks_file(pack)]


def _check_pack(linked: Linked, number: int) -> tuple[list[str], Counter[str]]:
    if altered := [name for name in _files_of(number) if linked.folder.digest(name) != linked.files[name]]:
        return [f"{name} has been altered" for name in altered], Counter()
    try:
        pack, blocks = linked.pack(number), parquet_table(linked.read(names.blocks_file(number)))
        faults = [*_count_faults(linked, number, pack, blocks), *broken_rules(linked.rules, pack)]
        for table in (PERSONS, UNITS):
            name = names.table_file(table, number)
            if not pack.records(table, linked.rules, number).are_in(linked.read(name)):
                faults.append(f"{name} does not hold the rows of {names.cells_file(table, number)}")
    except (ValueError, KeyError, IndexError, TypeError, pa.ArrowException) as error:
        return [f"a file of part {number} is malformed ({error})"], Counter()
    return faults, tally_of(blocks) + Counter(persons=len(pack.person_cells))


def tally_of(blocks: pa.Table) -> Counter[str]:
    """Add up a pack's households, and what had to be changed in its blocks."""
    households, changed = blocks["households"].to_numpy(), blocks["persons_changed"].to_numpy()
    moved = np.abs(households - blocks["households_published"].to_numpy())
    return Counter(
        households=int(households.sum()),
        blocks_changed=int(((moved > 0) | (changed > 0)).sum()),
        households_changed=int(moved.sum()),
        persons_changed=int(changed.sum()),
    )


def _count_faults(linked: Linked, number: int, pack: LinkedPack, blocks: pa.Table) -> Iterator[str]:
    """Find the blocks whose persons or households are not as many as were published."""
    rules, geoids = linked.rules, pack.geoids
    parts = rules.persons.answers(rules.kept)[pack.person_cells]
    counts = histograms(pack.person_blocks, parts, np.ones(len(parts)), (len(geoids), rules.kept.size))
    kept = read_mdf(schema_of_answers(rules.kept), [linked.read(names.kept_file(number))], geoids, others=False)
    for geoid in geoids[np.diff((counts != kept).indptr) > 0]:
        yield f"{geoid} does not have its published counts of {rules.persons.table}"
    if not np.array_equal(as_texts(blocks["GEOID"]), geoids):
        raise ValueError("it lists other blocks")
    households = np.bincount(pack.unit_blocks[_is_household(rules, pack)], minlength=len(geoids))
    members = np.bincount(pack.person_blocks[rules.is_member[pack.person_cells]], minlength=len(geoids))
    nearest = households_that_fit(blocks["households_published"].to_numpy(), members)
    for geoid in geoids[(households != nearest) | (households != blocks["households"].to_numpy())]:
        yield f"{geoid} does not have its published number of households"


def _is_household(rules: LinkRules, pack: LinkedPack) -> Bools:
    return (pack.unit_cells != NONE) & rules.is_occupied[pack.unit_cells]


def broken_rules(rules: LinkRules, pack: LinkedPack) -> Iterator[str]:
    """Say which rules some of a pack's households break."""
    if not rules.persons.possible_cells()[pack.person_cells].all():
        yield "a person falls in a structural zero"
    if not rules.households.possible_cells()[pack.unit_cells[pack.unit_cells != NONE]].all():
        yield "a unit falls in a structural zero"
    is_household, is_member = _is_household(rules, pack), rules.is_member[pack.person_cells]
    has_unit = pack.person_units != NONE
    if (pack.unit_blocks[pack.person_units[has_unit]] != pack.person_blocks[has_unit]).any():
        yield "a person is not in the block of their unit"
    if (np.append(is_household, False)[pack.person_units] != is_member).any():
        yield "a member is in no household, or someone else is in one"
        return
    cells, household_cells = pack.person_cells[is_member], pack.unit_cells[is_household]
    home = (np.cumsum(is_household) - 1)[pack.person_units[is_member]]
    levels = rules.groups(rules.role, cells)

    def count(roles: tuple[int, ...]) -> Ints:
        return np.bincount(home[np.isin(levels, roles)], minlength=len(household_cells))

    head_levels = rules.roles[HEAD].level, rules.roles[ALONE].level
    if (count(head_levels) != 1).any():
        yield "a household does not have exactly one head"
        return
    is_head, sizes = np.isin(levels, head_levels), np.bincount(home, minlength=len(household_cells))
    head_cells = cells[is_head][np.argsort(home[is_head])]
    if (rules.groups(rules.role, head_cells) != np.where(sizes == 1, head_levels[ALONE], head_levels[HEAD])).any():
        yield "a head is wrongly said to live alone, or not to"
    for roles in rules.at_most_one:
        if (count(roles) > 1).any():
            yield f"a household has more than one {' or '.join(rules.role.labels[level] for level in roles)}"
    yield from _role_faults(rules, cells, head_cells[home])
    households = rules.households.schema
    members = Members(head_cells, sizes, have=lambda roles: count(roles) > 0)
    for attribute in rules.follows:
        if (rules.followed_levels(attribute, members) != households.levels(household_cells, attribute)).any():
            yield f"a household's {households.attributes[attribute].name} does not follow from its members"
    for ours, theirs in rules.shared.items():
        if (rules.persons.schema.levels(cells, ours) != households.levels(household_cells, theirs)[home]).any():
            yield f"a member's {rules.persons.schema.attributes[ours].name} is not their household's"


def _role_faults(rules: LinkRules, cells: Ints, head_cells: Ints) -> Iterator[str]:
    """Find the roles in which some member's age or sex does not stand to their head's as it must."""
    levels = rules.groups(rules.role, cells)
    gaps = np.clip(rules.ages(cells) - rules.ages(head_cells), -MOST_GAP, MOST_GAP)
    is_same_sex = rules.groups(rules.sex, cells) == rules.groups(rules.sex, head_cells)
    for role in rules.roles:
        is_wrong = (gaps < role.least_gap) | (gaps > role.most_gap)
        if role.same_sex is not None:
            is_wrong |= is_same_sex != role.same_sex
        if (is_wrong & (levels == role.level)).any():
            yield f"the age or the sex of a member does not fit the role {rules.role.labels[role.level]}"
