"""The rules, and what one pack's releases show of its households, as the arrays that annealing takes."""

import numpy as np

from das.model.arrays import Bools, Floats, Ints
from das.model.link_rules import ALONE, MOST_GAP, LinkRules, Role
from das.public.estimate.annealing import BROKEN, Model
from das.public.linking.forms import Forms
from das.public.linking.views import View

_UNLIKE_COST = 3.5  # nats
_CROWDING_COST = 0.7  # each further member halves the chance of a very large household
_DEGREES = 6  # of Student's t, for gaps in age: real ones have longer tails than a normal
_ANY_SPREAD = 40  # years, for a role that has no usual gap
_DRAWS = 256  # roles for each gap and sex
_LEAST_COUNT = 0.5  # is added to each role and choice, so that none is ruled out


def cells_by_role(rules: LinkRules, kinds: Ints) -> Ints:
    """Give the cell of each kind of person in each role, without what their household shares."""
    return np.add.outer(kinds, rules.role_levels * rules.persons.schema.stride(rules.role.attribute))


def shared_parts(rules: LinkRules, household_cells: Ints) -> Ints:
    """Give what each household adds to its members' cells."""
    parts = np.zeros(len(household_cells), np.int64)
    for ours, theirs in rules.shared.items():
        parts += rules.households.schema.levels(household_cells, theirs) * rules.persons.schema.stride(ours)
    return parts


def model_of(
    rules: LinkRules,
    kinds: Ints,
    forms: Forms,
    views: list[View],
    answers: Ints,
    *,
    caps: Ints,
    roles: Ints,
    choices: Ints,
) -> Model:
    """Make the model for some kinds of person.

    `answers` has the views' entries end to end, after entry 0, and `caps` has each view's. `roles` and `choices`
    are those of the unlinked members and households, which show how common each is.
    """
    person_cells = cells_by_role(rules, kinds)
    shares, form_shares = np.unique(shared_parts(rules, forms.cells), return_inverse=True)
    role_costs = _role_costs(rules, roles)
    choice_costs = _costs_of(choices, len(forms.choices))
    starts = 1 + np.cumsum([0, *(len(view.answers) for view in views)])
    entries = [np.where(view.person_entries < 0, -1, start + view.person_entries) for view, start in zip(views, starts)]
    return Model(
        ages=rules.ages(kinds),
        sexes=rules.groups(rules.sex, kinds),
        head_classes=forms.head_classes,
        likeness=np.column_stack([rules.groups(axis, kinds) for axis in rules.alike or [None]]),
        unlike_cost=_UNLIKE_COST,
        role_costs=role_costs,
        role_draws=_role_draws(role_costs),
        role_flags=forms.role_flags,
        single_flags=np.array([_single_flags(rules, role) for role in rules.roles]),
        may_be=rules.persons.possible_cells()[np.add.outer(person_cells, shares)],
        first_forms=forms.first_forms.astype(np.int32),
        choices=len(forms.choices),
        form_costs=np.where(forms.is_possible, np.resize(choice_costs, len(forms.cells)), BROKEN),
        form_shares=form_shares.astype(np.int32),
        crowding_cost=_CROWDING_COST if forms.first_forms.shape[2] > 1 else 0.0,
        person_entries=np.stack(entries, axis=-1).astype(np.int32),
        form_entries=np.column_stack([view.form_entries for view in views]).astype(np.int32),
        answers=answers.astype(np.uint16),
        tables=np.array([len(view.tables) for view in views]),
        caps=caps,
    )


def _single_flags(rules: LinkRules, role: Role) -> int:
    return sum(1 << bit for bit, levels in enumerate(rules.at_most_one) if role.level in levels)


def _costs_of(values: Ints, count: int) -> Floats:
    """Give the cost of each of so many options, from how often it is among some values."""
    counts = np.bincount(values, minlength=count) + _LEAST_COUNT
    return -np.log(counts / counts.sum())


def _role_costs(rules: LinkRules, unlinked: Ints) -> Floats:
    """Give the cost of each role, by whether the member is of the head's sex, and then by the gap in age."""
    gaps = np.arange(-MOST_GAP, MOST_GAP + 1)
    costs = np.empty((len(rules.roles), 2, len(gaps)))
    for cost, role, rarity in zip(costs, rules.roles, _costs_of(unlinked, len(rules.roles))):
        deviations = (gaps - role.gap) / role.spread if role.spread else np.zeros(len(gaps))
        cost[:] = rarity + np.log(role.spread or _ANY_SPREAD) + (_DEGREES + 1) / 2 * np.log1p(deviations**2 / _DEGREES)
        is_ruled_out: Bools = (gaps < role.least_gap) | (gaps > role.most_gap)
        cost[:, is_ruled_out] = BROKEN
        if role.same_sex is not None:
            cost[int(not role.same_sex)] = BROKEN
    costs[: ALONE + 1] = BROKEN  # for anyone but the head
    return costs


def _role_draws(costs: Floats) -> Ints:
    """List roles for each sex and gap, each as often as the root of its chance, so that rare ones are tried too."""
    chances = np.exp((costs[ALONE + 1 :].min(axis=0) - costs[ALONE + 1 :]) / 2)
    ends = np.cumsum(chances / chances.sum(axis=0), axis=0)
    points = (np.arange(_DRAWS) + 0.5) / _DRAWS
    return (ALONE + 1 + (ends[:-1, :, :, None] < points).sum(axis=0)).astype(np.int8)
