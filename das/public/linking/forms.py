"""The forms that a household can take: its cell, and any columns that a further release makes from its members."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from das.errors import BadInput
from das.model.arrays import Bools, Ints, distinct_rows
from das.model.codes import levels_of
from das.model.households import FromMembers
from das.model.link_rules import LinkRules, Members

MAX_FORMS = 2_000_000


@dataclass(frozen=True)
class Forms:
    """Every form for some kinds of head. Those that differ only in the free attributes are consecutive."""

    head_classes: Ints  # by kind: heads of one class give their households the same forms
    role_flags: Ints  # by role: a bit for each set of roles that some rule asks about
    first_forms: Ints  # by the head's class, the members' flags, and their number from 1. The last is for any more.
    choices: Ints  # what each choice of the free attributes adds to a cell
    cells: Ints  # by form
    is_possible: Bools
    from_members: dict[FromMembers, Ints]  # by form: the number of its code, or the number of codes for a blank


def forms_of(rules: LinkRules, kinds: Ints, from_members: Sequence[FromMembers]) -> Forms:
    """Work out the forms of the households that these kinds of person can head. A kind is any cell of theirs."""
    schema = rules.households.schema
    conditions = [rules.are_in(case.head, kinds) for case in rules.cases]
    a_kind, head_classes = distinct_rows(np.column_stack([np.zeros(len(kinds), bool), *conditions]))
    with_code = {shared: _roles_with_codes(rules, shared) for shared in from_members}
    role_sets = [case.has for case in rules.cases if case.has] + [each for sets in with_code.values() for each in sets]
    bit_of = {roles: bit for bit, roles in enumerate(dict.fromkeys(role_sets))}
    largest = max((size for case in rules.cases for size in case.sizes), default=0)
    shape = (len(a_kind), 2 ** len(bit_of), largest + 1)
    _check_count(math.prod(shape))

    head_class, flags, size = np.indices(shape).reshape(3, -1)
    members = Members(kinds[a_kind][head_class], size + 1, have=lambda roles: (flags >> bit_of[roles]) & 1 == 1)
    followed = np.zeros(len(flags), np.int64)
    for attribute in rules.follows:
        followed += rules.followed_levels(attribute, members) * schema.stride(attribute)
    codes = [np.argmax([*map(members.have, sets), np.ones(len(flags), bool)], axis=0) for sets in with_code.values()]
    example, outline = distinct_rows(np.column_stack([followed, *codes]))

    choices = _choices(rules)
    _check_count(len(example) * len(choices))
    cells = np.add.outer(followed[example], choices).ravel()
    return Forms(
        head_classes=head_classes,
        role_flags=np.array([_flags_of(role.level, bit_of) for role in rules.roles]),
        first_forms=outline.reshape(shape) * len(choices),
        choices=choices,
        cells=cells,
        is_possible=rules.is_occupied[cells] & rules.households.possible_cells()[cells],
        from_members={shared: np.repeat(own[example], len(choices)) for shared, own in zip(with_code, codes)},
    )


def _flags_of(level: int, bit_of: dict[tuple[int, ...], int]) -> int:
    return sum(1 << bit for roles, bit in bit_of.items() if level in roles)


def _choices(rules: LinkRules) -> Ints:
    """List the combinations of the free attributes that some household can have, each as its part of a cell."""
    cells = np.flatnonzero(rules.is_occupied & rules.households.possible_cells())
    if not len(cells):
        raise BadInput(f"link.occupied: {rules.households.name} has no such cell. Correct that key.")
    return np.unique(rules.households.schema.without(cells, list(rules.follows)))


def _roles_with_codes(rules: LinkRules, shared: FromMembers) -> list[tuple[int, ...]]:
    """List, for each code of a column that is made from the members, the levels of the role that have it."""
    (column,) = shared.codes.columns
    by_level = rules.persons.schema.attributes[rules.role.attribute].input_codes().get(column.strip().upper())
    if by_level is None:
        raise BadInput(
            f"A further release makes its {shared.name} from the members' {column}, and linking can follow only "
            f"the columns of {rules.role.name}. Leave that release out."
        )
    found = np.array(levels_of(shared.codes, [(code,) for code in by_level], delimiter=None))
    return [tuple(np.flatnonzero(found == code).tolist()) for code in range(shared.codes.size)]


def _check_count(forms: int) -> None:
    if forms > MAX_FORMS:
        raise BadInput(
            f"The rules tell {forms:,} forms of household apart, and the limit is {MAX_FORMS:,}. Give link.follows "
            "fewer conditions, or the households fewer attributes."
        )
