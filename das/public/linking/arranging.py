"""One pack's members, arranged into its households: a rough start, and then annealing, an area at a time."""

from collections.abc import Sequence

import numpy as np

from das.errors import BadInput
from das.model.arrays import Floats, Ints, sum_by
from das.model.households import FromMembers
from das.model.link_rules import ALONE, HEAD, LinkRules
from das.model.product import Product
from das.public.estimate.annealing import BROKEN, NOBODY, Homes, Model, Targets, anneal, settle
from das.public.linking.fitting import Rows, can_head, ranks_in_blocks
from das.public.linking.forms import Forms, forms_of
from das.public.linking.model import cells_by_role, model_of, shared_parts
from das.public.linking.targets import Aims, Evidence, aims_of
from das.public.linking.views import view_of

MAX_ANSWERS_IN_AREA = 100_000_000  # in all the blocks of one area of the pack level
_HEATS = np.geomspace(0.018, 1, 12)
_MOVES = 7  # for each person, in each visit
_FAR_IN_BLOCKS = 1.0  # a block's own persons often rule its targets out, and it should then not pull harder


def check_evidence(rules: LinkRules, products: Sequence[Product]) -> None:
    """Refuse rules, or a product among those whose tables are aimed at, that `arrange` could not use."""
    kinds = _kinds(rules, np.flatnonzero(rules.is_member)[:1])
    forms = forms_of(rules, kinds, _from_members(products))
    for product in products:
        view_of(rules, product, cells_by_role(rules, kinds), forms)


def arrange(
    rules: LinkRules,
    members: Rows,
    households: Rows,
    evidence: Sequence[Evidence],
    areas: Sequence[Ints],
    rng: np.random.Generator,
) -> tuple[Ints, Ints, Ints]:
    """Give each member's new cell and household, and each household's new cell.

    Every block must have someone who can head each of its households. `areas` has each block's area, numbered in
    order, at each level from the pack's down to its own.
    """
    kinds, kind = np.unique(_kinds(rules, members.cells), return_inverse=True)
    person_cells = cells_by_role(rules, kinds)
    forms = forms_of(rules, kinds, _from_members([each.product for each in evidence]))
    views = [view_of(rules, each.product, person_cells, forms) for each in evidence]
    aims = aims_of(views, evidence, areas, top=rules.persons.hierarchy.pack_level)
    roles, choices = _roles(rules, members.cells), _choices(rules, forms, households.cells)
    caps = np.array([each.cap or len(members) for each in evidence])
    model = model_of(rules, kinds, forms, views, aims.answers, caps=caps, roles=roles, choices=choices)

    homes = _start(rules, model, members, households, kind=kind, roles=roles, choices=choices, rng=rng)
    _anneal_areas(model, homes, aims, np.column_stack(areas), members=members, households=households, rng=rng)
    if homes.costs.max() >= BROKEN:
        raise BadInput(
            "Some members fit into no household under these rules. Leave one role free of limits, and check that "
            "link.follows gives no household a structural zero of either product."
        )
    household_cells = forms.cells[homes.forms]
    roles = np.where(homes.first_members[homes.homes] == NOBODY, ALONE, homes.roles)
    cells = person_cells[kind, roles] + shared_parts(rules, household_cells)[homes.homes]
    return cells, homes.homes.astype(np.int64), household_cells


def _from_members(products: Sequence[Product]) -> list[FromMembers]:
    return [shared for product in products if product.households for shared in product.households.from_members]


def _kinds(rules: LinkRules, cells: Ints) -> Ints:
    """Take out of some persons' cells what linking may change."""
    return rules.persons.schema.without(cells, [rules.role.attribute, *rules.shared])


def _roles(rules: LinkRules, cells: Ints) -> Ints:
    """Give some members' roles. A head who lives alone is a head like any other."""
    role_of_level = np.zeros(rules.role.size, np.int64)
    role_of_level[rules.role_levels[ALONE + 1 :]] = np.arange(ALONE + 1, len(rules.roles))
    return role_of_level[rules.groups(rules.role, cells)]


def _choices(rules: LinkRules, forms: Forms, cells: Ints) -> Ints:
    """Give some households' choices of the free attributes."""
    return np.searchsorted(forms.choices, rules.households.schema.without(cells, list(rules.follows)))


def _start(
    rules: LinkRules,
    model: Model,
    members: Rows,
    households: Rows,
    *,
    kind: Ints,
    roles: Ints,
    choices: Ints,
    rng: np.random.Generator,
) -> Homes:
    """Make a first arrangement, which may break rules. People keep their roles where they can.

    Each joins the head whose age stands among the block's heads as the age that they would expect of theirs does.
    """
    blocks, count = members.blocks, int(members.blocks.max()) + 1
    in_block = households.per_block(count)
    firsts = (np.cumsum(in_block) - in_block)[blocks]
    chance = rng.random(len(members))
    is_head = ranks_in_blocks(blocks, ~can_head(rules)[members.cells], roles != HEAD, chance) < in_block[blocks]
    commonest = ALONE + 1 + np.bincount(roles, minlength=len(rules.roles))[ALONE + 1 :].argmax()
    roles = np.where(is_head, HEAD, np.where(roles == HEAD, commonest, roles))

    head_ages = model.ages[kind] - np.array([role.gap for role in rules.roles])[roles]
    group = blocks * len(rules.roles) + roles
    places = (ranks_in_blocks(group, head_ages, chance) + 0.5) / np.bincount(group)[group]
    persons, homes = len(members), len(households)
    start = Homes(
        kinds=kind.astype(np.int32),
        homes=(firsts + places * in_block[blocks]).astype(np.int32),
        roles=roles.astype(np.int32),
        next_members=np.empty(persons, np.int32),
        entries=np.empty((persons, len(model.tables)), np.int32),
        heads=np.empty(homes, np.int32),
        first_members=np.empty(homes, np.int32),
        free=choices.astype(np.int32),
        forms=np.empty(homes, np.int32),
        costs=np.empty(homes),
    )
    settle(model, start)
    return start


def _anneal_areas(
    model: Model, homes: Homes, aims: Aims, areas: Ints, *, members: Rows, households: Rows, rng: np.random.Generator
) -> None:
    """Anneal each area of the pack level in turn. Each is told what the earlier ones missed, so that misses cancel."""
    edges = np.arange(len(areas) + 1)
    starts = np.column_stack([np.searchsorted(members.blocks, edges), np.searchsorted(households.blocks, edges)])
    carried = np.zeros(aims.weights.shape[1])
    for area in range(areas[-1, 0] + 1):
        first, last = np.searchsorted(areas[:, 0], [area, area + 1])
        if (last - first) * len(carried) > MAX_ANSWERS_IN_AREA:
            raise BadInput(
                f"One task would hold {len(carried):,} cells of tables in each of {last - first:,} areas, and the "
                f"limit is {MAX_ANSWERS_IN_AREA:,} in all. Give the products fewer tables, or another geolevel."
            )
        persons = slice(starts[first, 0], starts[last, 0])
        counts = _counts(model, homes.entries[persons], members.blocks[persons] - first, (last - first, len(carried)))
        targets = _targets(aims, areas[first:last], counts, carried)
        anneal(model, homes, targets, starts[first : last + 1], _HEATS, _MOVES, rng)
        carried = targets.misses[-1]


def _counts(model: Model, entries: Ints, blocks: Ints, shape: tuple[int, int]) -> Floats:
    """Count some persons by block and answer."""
    places = blocks[:, None, None] * shape[1] + model.answers[entries]
    return np.bincount(places.ravel(), minlength=shape[0] * shape[1]).reshape(shape).astype(float)


def _targets(aims: Aims, areas: Ints, counts: Floats, carried: Floats) -> Targets:
    """Compare the counts of one area's blocks with their targets. A last level is for the whole pack so far."""
    misses: list[Floats] = []
    rows = []
    for own, targets in zip((areas - areas[0]).T, aims.targets(areas)):
        rows.append(sum(map(len, misses)) + own)
        misses.append(sum_by(counts, own, len(targets)) - targets)
    rows.append(np.full(len(areas), sum(map(len, misses))))
    misses.append(carried + misses[0])
    far = np.full(len(misses), np.inf)
    far[-2] = _FAR_IN_BLOCKS
    return Targets(areas=np.column_stack(rows), misses=np.concatenate(misses), weights=aims.weights, far=far)
