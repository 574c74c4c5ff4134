"""How the tables of any release count linked persons. A release's own attributes are read from their columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from das.errors import BadInput
from das.model.arrays import Bools, Ints, distinct_rows
from das.model.codes import levels_of
from das.model.link_rules import ALONE, HEAD, LinkRules
from das.model.product import Product
from das.model.schema import Attribute, Query, Schema
from das.public.linking.forms import Forms

MAX_ENTRIES = 5_000_000  # of one view
_LARGEST_TABLE = 10_000  # in answers: a larger one is mostly noise, and is not aimed at


class _Column(NamedTuple):
    """A column of the linked records."""

    is_of_forms: bool  # or else it follows from a person's kind and role
    levels: Ints  # by form; or by kind and role together
    codes: Sequence[str]  # of each level


class _Reading(NamedTuple):
    """One attribute's level for each pair of a person and a form. It is negative where there is none."""

    of_persons: Ints  # by kind and role together: a row of `levels`
    of_forms: Ints  # a column of it
    levels: Ints


@dataclass(frozen=True)
class View:
    """The tables of one release that linking can change. An entry is a row of `answers`."""

    tables: list[Query]
    person_entries: Ints  # by kind and role, or -1 for those that it does not count
    form_entries: Ints  # by form, to be added to those
    answers: Ints  # by entry and table, or -1


def counts_households(rules: LinkRules, product: Product) -> bool:
    """Say whether a product's records are the households, and not their members."""
    return product.table == rules.households.table


def view_of(rules: LinkRules, product: Product, person_cells: Ints, forms: Forms) -> View:
    """Find how a product's tables count persons. `person_cells` is by kind and role, without what a home shares."""
    columns = _columns(rules, product, person_cells.ravel(), forms)
    shape = person_cells.size, len(forms.cells)
    readings = [_reading(product, attribute, columns, shape) for attribute in product.schema.attributes]
    is_counted = np.ones(person_cells.shape, bool)
    if counts_households(rules, product):
        is_counted[:] = np.isin(np.arange(len(rules.roles)), (HEAD, ALONE))
    left_out = product.households.left_out if product.households else ()
    exclusions = [_reading(product, attribute, columns, shape) for attribute in left_out]

    a_person, person_class = distinct_rows(np.column_stack([each.of_persons for each in readings + exclusions]))
    a_form, form_class = distinct_rows(np.column_stack([each.of_forms for each in readings + exclusions]))
    if len(a_person) * len(a_form) > MAX_ENTRIES:
        raise BadInput(f"{product.name} tells too many kinds of member and household apart to be linked. Leave it out.")

    def by_entry(reading: _Reading) -> Ints:
        return reading.levels[np.ix_(reading.of_persons[a_person], reading.of_forms[a_form])]

    levels = np.array([by_entry(reading) for reading in readings])
    is_record: Bools = levels.min(axis=0) >= 0
    for exclusion in exclusions:
        is_record &= by_entry(exclusion) < 0
    cells = np.ravel_multi_index(tuple(np.maximum(levels, 0)), product.schema.shape)
    person_class = person_class.reshape(person_cells.shape)
    is_counted &= is_record.max(axis=1)[person_class]

    by_table = {
        table: np.where(is_record, product.answers(table)[cells], -1)
        for table in rules.tables_of(product)
        if 1 < table.size <= _LARGEST_TABLE
    }
    tables = [table for table, answers in by_table.items() if _can_change(answers, person_class, is_counted)]
    return View(
        tables=tables,
        person_entries=np.where(is_counted, person_class * len(a_form), -1),
        form_entries=form_class,
        answers=np.array([by_table[table] for table in tables], np.int64).reshape(len(tables), cells.size).T,
    )


def _can_change(answers: Ints, person_class: Ints, is_counted: Bools) -> bool:
    """Say whether some kind of person counts in another answer, given another role or another household."""
    if (answers != answers[:, :1]).any():
        return True
    by_role = np.where(is_counted, answers[:, 0][person_class], -1)
    return bool((by_role != by_role[:, :1]).any())


def _columns(rules: LinkRules, product: Product, person_cells: Ints, forms: Forms) -> dict[str, _Column]:
    """Give the columns that a product's records would have, by name."""
    persons, households = rules.persons.schema, rules.households.schema
    of_households: dict[str, _Column] = {}
    for number in range(len(households.attributes)):
        of_households |= _of_attribute(households, number, households.levels(forms.cells, number), is_of_forms=True)
    if counts_households(rules, product):
        return of_households
    own: dict[str, _Column] = {}
    for number in range(len(persons.attributes)):
        if number in rules.shared:
            levels = households.levels(forms.cells, rules.shared[number])
        else:
            levels = persons.levels(person_cells, number)
        own |= _of_attribute(persons, number, levels, is_of_forms=number in rules.shared)
    if product.households:
        own = {name: column for name, column in own.items() if name not in product.households.takes}
        own |= {name: column for name, column in of_households.items() if name in product.households.takes}
        for shared in product.households.from_members:
            own[shared.name] = _Column(True, forms.from_members[shared], [*shared.codes.labels, ""])
    return own


def _of_attribute(schema: Schema, attribute: int, levels: Ints, *, is_of_forms: bool) -> dict[str, _Column]:
    codes = schema.attributes[attribute].input_codes()
    return {name: _Column(is_of_forms, levels, own) for name, own in codes.items()}


def _reading(product: Product, attribute: Attribute, columns: dict[str, _Column], shape: tuple[int, int]) -> _Reading:
    """Read an attribute from each distinct set of values in its columns. `shape` counts the persons and the forms."""
    for name in attribute.columns:
        if name.strip().upper() not in columns:
            raise BadInput(
                f"{product.name} needs the column {name}, which the linked records do not have. Leave that release out."
            )
    own = [columns[name.strip().upper()] for name in attribute.columns]
    a_person, of_persons = _distinct([column.levels for column in own if not column.is_of_forms], shape[0])
    a_form, of_forms = _distinct([column.levels for column in own if column.is_of_forms], shape[1])
    rows = [
        tuple(column.codes[column.levels[form if column.is_of_forms else person]] for column in own)
        for person in a_person
        for form in a_form
    ]
    levels = np.array(levels_of(attribute, rows, delimiter=None)).reshape(len(a_person), len(a_form))
    a_row, same_row = distinct_rows(levels)
    a_column, same_column = distinct_rows(levels.T)
    return _Reading(same_row[of_persons], same_column[of_forms], levels[np.ix_(a_row, a_column)])


def _distinct(columns: list[Ints], rows: int) -> tuple[Ints, Ints]:
    """Do as `distinct_rows`, for some columns or for none."""
    return distinct_rows(np.column_stack([np.zeros(rows, np.int64), *columns]))
