"""Arranging each block's persons into its households, by annealing.

An arrangement has two costs. One is how unlikely its households are, in nats: odd gaps in age, rare roles, members
unlike their head. A broken rule costs so much that no move ever accepts one. The other is the weighted squared distance
of some tables from their targets, in the block and in each area above it.

Blocks are visited in turn, several times. Each visit tries random moves, and keeps them by the Metropolis rule. The
first cost always counts in full, so households stay as varied as real ones. The weight of the second rises from visit
to visit, so the tables close in on their targets.

Every table is counted by persons: a table of households counts their heads. For each release that has tables, called a
view, a person's kind and role and their household's form give an entry, which lists their answer in each table.
"""

from typing import NamedTuple

import numpy as np

from das.model.arrays import Bools, Floats, Ints
from das.model.kernels import kernel
from das.model.link_rules import ALONE, HEAD, MOST_GAP

BROKEN = 1e6  # the cost of a broken rule
NOBODY = -1
_UNFIT_HEAD = 1000 * BROKEN  # so that no move mends other rules at this price: one move could seldom undo it
_HOPELESS = 8.0  # nats: a move that is this much too unlikely is not tried against the tables
_MENDING_VISITS = 300  # more, at the most, to a block that still has a broken rule
# Where the chance of each kind of move ends. The rest change what a household's members leave free.
_NEW_ROLE, _MOVE, _EXCHANGE, _NEW_HEAD = 0.14, 0.44, 0.74, 0.86


class Model(NamedTuple):
    """What arrangements cost. A kind is all that linking keeps of a person, and a form all that it says of a home."""

    ages: Ints  # by kind, as are the next three
    sexes: Ints
    head_classes: Ints
    likeness: Ints  # and then by attribute
    unlike_cost: float  # for each attribute in which a member differs from the head
    role_costs: Floats  # by role, whether of the head's sex, and gap in age
    role_draws: Ints  # by the last two of those: roles, the likelier ones more often
    role_flags: Ints  # by role: the bits that it sets for its household
    single_flags: Ints  # by role: the bits that only one member may set
    may_be: Bools  # by kind, role, and what the household shares with its members
    first_forms: Ints  # by the head's class, the flags and the size. Adding a choice of the free attributes gives it.
    choices: int
    form_costs: Floats  # by form
    form_shares: Ints  # by form: the last index of `may_be`
    crowding_cost: float  # for each member past the sizes that the forms tell apart
    person_entries: Ints  # by kind, role and view; negative if the view does not count them
    form_entries: Ints  # by form and view, to be added to those
    answers: Ints  # by entry, then table. Entry 0 counts only in answer 0, which has no weight.
    tables: Ints  # how many each view has
    caps: Ints  # the most members of one household that each view counts


class Homes(NamedTuple):
    """An arrangement. The persons of a block are consecutive, and so are its households."""

    kinds: Ints  # by person, as are the next four
    homes: Ints
    roles: Ints
    next_members: Ints  # in a chain from the head, or `NOBODY`. The head's own is unused.
    entries: Ints  # and then by view
    heads: Ints  # by household, as are the rest
    first_members: Ints  # besides the head
    free: Ints  # its choice of the attributes that its members leave free
    forms: Ints
    costs: Floats


class Targets(NamedTuple):
    """How far the tables of some blocks, and of the areas above them, are from their targets."""

    areas: Ints  # by block, then level
    misses: Floats  # by area, then answer
    weights: Floats  # by level, then answer
    far: Floats  # by level: past this, a miss costs in proportion to its size and not to its square


class _Trial(NamedTuple):
    """The tables' cost around one block's present answers, and what a move has changed so far."""

    slopes: Floats  # by answer
    curvatures: Floats
    seats: Ints  # the person, household and role that each change of seat undoes
    entries: Ints  # the person, view and entry that each change of entry undoes


@kernel()
def settle(model: Model, homes: Homes) -> None:
    """Work out the chains, forms, costs and entries of an arrangement from each person's household and role."""
    homes.first_members[:] = NOBODY
    for person in range(len(homes.kinds)):
        _join(homes, person, homes.homes[person], homes.roles[person])
    for home in range(len(homes.heads)):
        homes.forms[home], homes.costs[home] = _appraise(model, homes, home)
        for view in range(len(model.tables)):
            person, following, counted = homes.heads[home], homes.first_members[home], 0
            while True:
                homes.entries[person, view] = _entry(model, homes, person, homes.forms[home], view, counted)
                counted += homes.entries[person, view] > 0
                if following == NOBODY:
                    break
                person, following = following, homes.next_members[following]


@kernel()
def anneal(
    model: Model, homes: Homes, targets: Targets, starts: Ints, heats: Floats, moves: int, rng: np.random.Generator
) -> None:
    """Improve the arrangement of some blocks, and keep `targets.misses` true.

    `starts` has each block's first person and first household, and then the ends of the last. There is a visit to each
    block for each of `heats`, which multiplies the tables' weights. A visit tries `moves` for each person.
    """
    answers = targets.misses.shape[1]
    largest = (starts[1:, 0] - starts[:-1, 0]).max()
    trial = _Trial(
        np.zeros(answers),
        np.zeros(answers),
        np.zeros((4, 3), np.int64),
        np.zeros((largest * len(model.tables), 3), np.int64),
    )
    before = np.zeros(answers)
    for visit in range(len(heats) + _MENDING_VISITS):
        for block in range(len(starts) - 1):
            first, last = starts[block], starts[block + 1]
            if first[1] == last[1] or (visit >= len(heats) and homes.costs[first[1] : last[1]].max() < BROKEN):
                continue
            _linearise(targets, block, heats[min(visit, len(heats) - 1)], trial, before)
            for _ in range(moves * (last[0] - first[0])):
                _try_move(model, homes, trial, first[0], last[0], first[1], last[1], rng)
            for answer in range(1, answers):
                if trial.slopes[answer] != before[answer]:
                    change = np.rint((trial.slopes[answer] - before[answer]) / (2 * trial.curvatures[answer]))
                    for area in targets.areas[block]:
                        targets.misses[area, answer] += change


@kernel(_nrt=False)
def _linearise(targets: Targets, block: int, heat: float, trial: _Trial, before: Floats) -> None:
    """Add up the levels' costs, so that a move need look at each answer only once. `before` keeps the slopes."""
    for answer in range(len(before)):
        trial.slopes[answer], trial.curvatures[answer] = 0, 0
    for level in range(targets.areas.shape[1]):
        misses, weights = targets.misses[targets.areas[block, level]], targets.weights[level]
        for answer in range(len(before)):
            weight = heat * weights[answer] / max(1.0, abs(misses[answer]) / targets.far[level])
            trial.slopes[answer] += 2 * weight * misses[answer]
            trial.curvatures[answer] += weight
    for answer in range(len(before)):
        before[answer] = trial.slopes[answer]


@kernel(_nrt=False, forceinline=True)
def _try_move(
    model: Model,
    homes: Homes,
    trial: _Trial,
    first: int,
    last: int,
    first_home: int,
    last_home: int,
    rng: np.random.Generator,
) -> None:
    """Make one random move in a block, and undo it unless the Metropolis rule keeps it."""
    person = first + int(rng.random() * (last - first))
    one = other = homes.homes[person]
    old_free = other_free = homes.free[one]
    is_head, which, seated = homes.roles[person] == HEAD, rng.random(), 0
    if which < _MOVE and not is_head:
        if which >= _NEW_ROLE:
            other = first_home + int(rng.random() * (last_home - first_home))
            other_free = homes.free[other]
        role = _drawn_role(model, homes, person, homes.heads[other], rng)
        if other == one and role == homes.roles[person]:
            return
        seated = _seat(homes, trial, seated, person, other, role)
    elif which < _EXCHANGE:
        second = first + int(rng.random() * (last - first))
        other = homes.homes[second]
        other_free = homes.free[other]
        if other == one:
            return
        other_role = _role_in_place_of(model, homes, person, second, rng)
        role = _role_in_place_of(model, homes, second, person, rng)
        seated = _seat(homes, trial, seated, person, other, other_role)
        seated = _seat(homes, trial, seated, second, one, role)
    elif which < _NEW_HEAD and not is_head:
        head = homes.heads[one]
        seated = _seat(homes, trial, seated, head, one, _drawn_role(model, homes, head, person, rng))
        seated = _seat(homes, trial, seated, person, one, HEAD)
    else:
        other = first_home + int(rng.random() * (last_home - first_home))
        other_free = homes.free[other]
        if other_free == old_free or rng.random() < 0.5:
            other, other_free = one, old_free
            homes.free[one] = int(rng.random() * model.choices)
        else:
            homes.free[one], homes.free[other] = other_free, old_free
        if homes.free[one] == old_free:
            return
    if not _is_kept(model, homes, trial, one, other, rng):
        homes.free[one], homes.free[other] = old_free, other_free
        for undone in range(seated - 1, -1, -1):
            _leave(homes, trial.seats[undone, 0])
            _join(homes, trial.seats[undone, 0], trial.seats[undone, 1], trial.seats[undone, 2])


@kernel(_nrt=False, forceinline=True)
def _is_kept(model: Model, homes: Homes, trial: _Trial, one: int, other: int, rng: np.random.Generator) -> bool:
    """Judge a move that has changed two households, or one. If it is kept, bring all that follows up to date."""
    form, cost = _appraise(model, homes, one)
    other_form, other_cost, change = form, cost, cost - homes.costs[one]
    if other != one:
        other_form, other_cost = _appraise(model, homes, other)
        change += other_cost - homes.costs[other]
    if change > BROKEN / 2:
        return False
    allowed = -np.log(1 - rng.random())
    if change > allowed + _HOPELESS:
        return False
    in_tables, changed = _recount(model, homes, trial, one, form, 0)
    change += in_tables
    if other != one:
        in_tables, changed = _recount(model, homes, trial, other, other_form, changed)
        change += in_tables
    if change <= allowed:
        homes.forms[one], homes.costs[one] = form, cost
        homes.forms[other], homes.costs[other] = other_form, other_cost
        return True
    for undone in range(changed):
        _set_entry(model, homes, trial, trial.entries[undone, 0], trial.entries[undone, 1], trial.entries[undone, 2])
    return False


@kernel(_nrt=False, forceinline=True)
def _seat(homes: Homes, trial: _Trial, seated: int, person: int, home: int, role: int) -> int:
    """Give a person a role in a household, and note how to undo it. Returns how many such notes there now are."""
    trial.seats[seated, 0] = person
    trial.seats[seated, 1] = homes.homes[person]
    trial.seats[seated, 2] = homes.roles[person]
    _leave(homes, person)
    _join(homes, person, home, role)
    return seated + 1


@kernel(_nrt=False, forceinline=True)
def _leave(homes: Homes, person: int) -> None:
    """Take a person out of their household's chain. A head is in none, and the same move seats another."""
    if homes.roles[person] == HEAD:
        return
    home = homes.homes[person]
    earlier = homes.first_members[home]
    if earlier == person:
        homes.first_members[home] = homes.next_members[person]
        return
    while homes.next_members[earlier] != person:
        earlier = homes.next_members[earlier]
    homes.next_members[earlier] = homes.next_members[person]


@kernel(_nrt=False, forceinline=True)
def _join(homes: Homes, person: int, home: int, role: int) -> None:
    homes.homes[person], homes.roles[person] = home, role
    if role == HEAD:
        homes.heads[home] = person
    else:
        homes.next_members[person] = homes.first_members[home]
        homes.first_members[home] = person


@kernel(_nrt=False, forceinline=True)
def _standing(model: Model, kind: int, head_kind: int) -> tuple[int, int]:
    """Say whether a member is of the head's sex, as 1 or 0, and give their gap in age, counted from the least."""
    gap = min(max(model.ages[kind] - model.ages[head_kind], -MOST_GAP), MOST_GAP)
    return int(model.sexes[kind] == model.sexes[head_kind]), gap + MOST_GAP


@kernel(_nrt=False, forceinline=True)
def _role_in_place_of(model: Model, homes: Homes, person: int, leaver: int, rng: np.random.Generator) -> int:
    """Give a person the role of the one whose place they take, or draw another if its limits rule them out.

    Without that draw, a couple's sexes could hardly ever change.
    """
    role, head = homes.roles[leaver], homes.heads[homes.homes[leaver]]
    if role == HEAD:
        return role
    same_sex, gap = _standing(model, homes.kinds[person], homes.kinds[head])
    if model.role_costs[role, same_sex, gap] < BROKEN:
        return role
    return _drawn_role(model, homes, person, head, rng)


@kernel(_nrt=False, forceinline=True)
def _drawn_role(model: Model, homes: Homes, person: int, head: int, rng: np.random.Generator) -> int:
    same_sex, gap = _standing(model, homes.kinds[person], homes.kinds[head])
    return model.role_draws[same_sex, gap, int(rng.random() * model.role_draws.shape[2])]


@kernel(_nrt=False, forceinline=True)
def _appraise(model: Model, homes: Homes, home: int) -> tuple[int, float]:
    """Give a household's form, and how unlikely it is."""
    head_kind = homes.kinds[homes.heads[home]]
    size, flags, singles, cost = 1, 0, 0, 0.0
    member = homes.first_members[home]
    while member != NOBODY:
        kind, role = homes.kinds[member], homes.roles[member]
        same_sex, gap = _standing(model, kind, head_kind)
        cost += model.role_costs[role, same_sex, gap]
        for attribute in range(model.likeness.shape[1]):
            if model.likeness[kind, attribute] != model.likeness[head_kind, attribute]:
                cost += model.unlike_cost
        if singles & model.single_flags[role]:
            cost += BROKEN
        size, flags, singles = size + 1, flags | model.role_flags[role], singles | model.single_flags[role]
        member = homes.next_members[member]

    head_role, sizes = ALONE if size == 1 else HEAD, model.first_forms.shape[2]
    flags |= model.role_flags[head_role]
    form = model.first_forms[model.head_classes[head_kind], flags, min(size, sizes) - 1] + homes.free[home]
    cost += model.form_costs[form] + model.crowding_cost * max(size - sizes, 0)
    shares = model.form_shares[form]
    if not model.may_be[head_kind, head_role, shares]:
        cost += _UNFIT_HEAD
    member = homes.first_members[home]
    while member != NOBODY:
        if not model.may_be[homes.kinds[member], homes.roles[member], shares]:
            cost += BROKEN
        member = homes.next_members[member]
    return form, cost


@kernel(_nrt=False, forceinline=True)
def _entry(model: Model, homes: Homes, person: int, form: int, view: int, counted: int) -> int:
    """Give a person's entry in a view that has `counted` others of their household already."""
    role = homes.roles[person]
    if role == HEAD and homes.first_members[homes.homes[person]] == NOBODY:
        role = ALONE
    own = model.person_entries[homes.kinds[person], role, view]
    if own < 0 or counted == model.caps[view]:
        return 0
    return own + model.form_entries[form, view]


@kernel(_nrt=False, forceinline=True)
def _recount(model: Model, homes: Homes, trial: _Trial, home: int, form: int, changed: int) -> tuple[float, int]:
    """Count a household's members anew. Returns the change in the tables' cost, and how many entries have changed."""
    change = 0.0
    for view in range(len(model.tables)):
        person, following, counted = homes.heads[home], homes.first_members[home], 0
        while True:
            entry = _entry(model, homes, person, form, view, counted)
            counted += entry > 0
            if entry != homes.entries[person, view]:
                trial.entries[changed, 0] = person
                trial.entries[changed, 1] = view
                trial.entries[changed, 2] = homes.entries[person, view]
                changed += 1
                change += _set_entry(model, homes, trial, person, view, entry)
            if following == NOBODY:
                break
            person, following = following, homes.next_members[following]
    return change, changed


@kernel(_nrt=False, forceinline=True)
def _set_entry(model: Model, homes: Homes, trial: _Trial, person: int, view: int, entry: int) -> float:
    """Move a person's count from their old answers to those of an entry, and give the change in the tables' cost."""
    old, change = homes.entries[person, view], 0.0
    homes.entries[person, view] = entry
    for table in range(model.tables[view]):
        left, joined = model.answers[old, table], model.answers[entry, table]
        if left == joined:
            continue
        change += trial.curvatures[left] - trial.slopes[left]
        trial.slopes[left] -= 2 * trial.curvatures[left]
        change += trial.curvatures[joined] + trial.slopes[joined]
        trial.slopes[joined] += 2 * trial.curvatures[joined]
    return change
