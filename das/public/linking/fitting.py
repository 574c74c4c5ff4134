"""Making each block's persons and units fit each other well enough to be linked, with as few changes as can be."""

from dataclasses import dataclass

import numpy as np

from das.errors import BadInput
from das.model.arrays import Bools, Histograms, Ints, entry_rows
from das.model.link_rules import ALONE, HEAD, LinkRules


@dataclass(frozen=True)
class Rows:
    """Some persons or units, one by one and in the order of their blocks."""

    blocks: Ints
    cells: Ints

    def __len__(self) -> int:
        return len(self.blocks)

    def where(self, chosen: Bools) -> "Rows":
        """Take some of them."""
        return Rows(self.blocks[chosen], self.cells[chosen])

    def per_block(self, blocks: int) -> Ints:
        """Count them in each of this many blocks."""
        return np.bincount(self.blocks, minlength=blocks)


def rows_of(counts: Histograms) -> Rows:
    """List the records of some blocks' histograms."""
    return Rows(np.repeat(entry_rows(counts), counts.data), np.repeat(counts.indices, counts.data).astype(np.int64))


def ranks_in_blocks(blocks: Ints, *keys: Ints) -> Ints:
    """Number each block's rows from 0, in the order of some keys. The first key counts most."""
    order = np.lexsort((*reversed(keys), blocks))
    ranks = np.empty(len(blocks), np.int64)
    ranks[order] = np.arange(len(blocks)) - np.searchsorted(blocks[order], blocks[order])
    return ranks


def households_that_fit(households: Ints, members: Ints) -> Ints:
    """Give the number of households nearest to each block's own that its members can fill, with none left out."""
    return np.clip(households, np.minimum(members, 1), members)


def with_households(rules: LinkRules, units: Rows, wanted: Ints, rng: np.random.Generator) -> Rows:
    """Empty or fill some units, so that each block has the wanted number of households.

    Where the product has no vacant units, or the block has none left to fill, rows are dropped or added.
    """
    possible, is_occupied = rules.households.possible_cells(), rules.is_occupied[units.cells]
    vacant = _commonest(units.cells, ~rules.is_occupied & possible)
    occupied = _commonest(units.cells, rules.is_occupied & possible)
    ranks = ranks_in_blocks(units.blocks, ~is_occupied, rng.random(len(units)))
    is_wanted = ranks < wanted[units.blocks]
    cells = units.cells.copy()
    cells[is_wanted & ~is_occupied] = occupied
    cells[~is_wanted & is_occupied] = vacant
    added = np.repeat(np.arange(len(wanted)), np.maximum(wanted - units.per_block(len(wanted)), 0))
    blocks = np.concatenate([units.blocks, added])
    cells = np.concatenate([cells, np.full(len(added), occupied)])
    order = np.argsort(blocks, kind="stable")
    return Rows(blocks[order], cells[order]).where(cells[order] >= 0)


def _commonest(cells: Ints, among: Bools) -> int:
    """Give the commonest of some cells among those that are flagged, or -1 if none is flagged."""
    if not among.any():
        return -1
    return int(np.argmax(np.where(among, 1 + np.bincount(cells, minlength=len(among)), 0)))


def can_head(rules: LinkRules) -> Bools:
    """Flag the persons' cells that could head a household, if only their role and what a home shares were changed."""
    schema = rules.persons.schema
    possible = rules.persons.possible_cells().reshape(schema.shape)
    as_head = possible.take(rules.role_levels[[HEAD, ALONE]], axis=rules.role.attribute)
    changing = (rules.role.attribute, *rules.shared)
    return np.broadcast_to(as_head.any(axis=changing, keepdims=True), schema.shape).ravel() & rules.is_member


def with_enough_heads(rules: LinkRules, members: Rows, households: Ints) -> Rows:
    """Change as few members as must be, each as little as can be, so that every household can have a head.

    That is mostly the age of a block's eldest child. No count of `rules.kept` moves.
    """
    may_head = can_head(rules)
    lacking = households - members.where(may_head[members.cells]).per_block(len(households))
    candidates = np.flatnonzero((lacking[members.blocks] > 0) & ~may_head[members.cells])
    if not len(candidates):
        return members
    cells, which = np.unique(members.cells[candidates], return_inverse=True)
    nearest, distances = np.array([_nearest_head(rules, may_head, cell) for cell in cells]).T
    blocks = members.blocks[candidates]
    is_changed = ranks_in_blocks(blocks, distances[which]) < lacking[blocks]
    if (nearest[which[is_changed]] < 0).any():
        raise BadInput(
            "Some households have nobody who could be their head, even at another age. Check link.head, and the "
            f"structural zeros of {rules.persons.name}."
        )
    changed = members.cells.copy()
    changed[candidates[is_changed]] = nearest[which[is_changed]]
    return Rows(members.blocks, changed)


def _nearest_head(rules: LinkRules, may_head: Bools, cell: int) -> tuple[int, int]:
    """Find the cell that is most like this one and can head a household, or -1. Also gives how far it is.

    The fewest attributes change, and then the age changes least.
    """
    schema, kept = rules.persons.schema, rules.persons.answers(rules.kept)
    others = np.flatnonzero(may_head & (kept == kept[cell]))
    if not len(others):
        return -1, np.iinfo(np.int64).max
    own = np.array([cell])
    distances = np.abs(rules.ages(others) - rules.ages(own))
    step = 1 + np.ptp(rules.ages(np.arange(0, schema.size, schema.stride(rules.age.attribute)))) if rules.age else 1
    for attribute in range(len(schema.attributes)):
        distances += step * (schema.levels(others, attribute) != schema.levels(own, attribute))
    return int(others[distances.argmin()]), int(distances.min())
