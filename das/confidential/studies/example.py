"""A made-up block of seven persons, rebuilt from nothing but counts, medians and means."""

import itertools
import statistics
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from ortools.sat.python import cp_model


class Person(NamedTuple):
    """One person's values, or the solver's variables for them."""

    age: Any
    female: Any
    hispanic: Any
    married: Any


BLOCK = (
    Person(age=6, female=False, hispanic=True, married=False),
    Person(age=15, female=True, hispanic=False, married=False),
    Person(age=29, female=True, hispanic=True, married=True),
    Person(age=34, female=False, hispanic=True, married=True),
    Person(age=47, female=True, hispanic=False, married=False),
    Person(age=68, female=True, hispanic=False, married=True),
    Person(age=74, female=False, hispanic=False, married=True),
)
GROUPS: dict[str, dict[str, bool]] = {
    "everyone": {},
    "female": {"female": True},
    "male": {"female": False},
    "Hispanic": {"hispanic": True},
    "not Hispanic": {"hispanic": False},
    "married": {"married": True},
    "not married": {"married": False},
    "female, not Hispanic": {"female": True, "hispanic": False},
    "female, married": {"female": True, "married": True},
    "male, Hispanic": {"female": False, "hispanic": True},
}
_LEAST_SHOWN = 3  # a smaller group's median and mean are suppressed, which is the old rule
_OLDEST = 115


@dataclass(frozen=True)
class Statistic:
    """What is published about the ages of one of the `GROUPS`."""

    group: str
    count: int
    median: float | None
    mean: float | None  # to two decimals


def published(block: tuple[Person, ...]) -> list[Statistic]:
    """Work out the table that would be published for a block."""
    table = []
    for group, traits in GROUPS.items():
        ages = [person.age for person in block if _has_traits(person, traits)]
        if len(ages) >= _LEAST_SHOWN:
            median, mean = statistics.median(ages), round(statistics.mean(ages), 2)
            table.append(Statistic(group, count=len(ages), median=median, mean=mean))
        else:
            table.append(Statistic(group, count=len(ages), median=None, mean=None))
    return table


def _has_traits(person: Person, traits: dict[str, bool]) -> bool:
    return all(getattr(person, trait) == value for trait, value in traits.items())


def rebuild(table: list[Statistic], most: int = 100) -> set[tuple[Person, ...]]:
    """Find every block that has these statistics, up to `most`. The first statistic is everyone's."""
    model: Any = cp_model.CpModel()
    people = [_unknown_person(model) for _ in range(table[0].count)]
    for younger, older in itertools.pairwise(people):
        model.add(younger.age <= older.age)
    for statistic in table:
        is_member = _membership(model, people, GROUPS[statistic.group])
        model.add(sum(is_member) == statistic.count)
        if statistic.median is not None and statistic.mean is not None:
            ages = _ages_of_members(model, people, is_member, statistic.count)
            model.add(sum(ages) == round(statistic.mean * statistic.count))
            model.add(ages[len(ages) // 2] + ages[(len(ages) - 1) // 2] == round(2 * statistic.median))

    solver = cp_model.CpSolver()
    solver.parameters.enumerate_all_solutions = True
    solver.parameters.num_workers = 1
    solver.parameters.catch_sigint_signal = False  # or it would leave Ctrl-C without its handler
    collector = _Collector(people, most)
    solver.solve(model, collector)
    return collector.blocks


def _unknown_person(model: Any) -> Person:
    return Person(
        age=model.new_int_var(0, _OLDEST, ""),
        female=model.new_bool_var(""),
        hispanic=model.new_bool_var(""),
        married=model.new_bool_var(""),
    )


def _membership(model: Any, people: list[Person], traits: dict[str, bool]) -> list[Any]:
    """Make a variable for each person that is true just when they have all these traits."""
    is_member = [model.new_bool_var("") for _ in people]
    for person, member in zip(people, is_member):
        conditions = []
        for trait, value in traits.items():
            variable = getattr(person, trait)
            conditions.append(variable if value else ~variable)
        model.add_bool_and(conditions).only_enforce_if(member)
        model.add_bool_or([member, *(~condition for condition in conditions)])
    return is_member


def _ages_of_members(model: Any, people: list[Person], is_member: list[Any], members: int) -> list[Any]:
    """Make variables for the ages of a group's members, youngest first, as `people` are."""
    ages = [model.new_int_var(0, _OLDEST, "") for _ in range(members)]
    for number, (person, member) in enumerate(zip(people, is_member)):
        members_so_far = sum(is_member[: number + 1])
        for rank, age in enumerate(ages, start=1):
            has_rank = model.new_bool_var("")
            model.add(members_so_far == rank).only_enforce_if(has_rank)
            model.add(members_so_far != rank).only_enforce_if(~has_rank)
            model.add(age == person.age).only_enforce_if(member, has_rank)
    return ages


class _Collector(cp_model.CpSolverSolutionCallback):
    """Keeps the distinct blocks that the solver finds, and stops it at `most`."""

    def __init__(self, people: list[Person], most: int) -> None:
        super().__init__()
        self.people = people
        self.most = most
        self.blocks: set[tuple[Person, ...]] = set()

    def on_solution_callback(self) -> None:
        """Keep the block that the solver has just found."""
        self.blocks.add(tuple(sorted(self._solved(person) for person in self.people)))
        if len(self.blocks) >= self.most:
            self.stop_search()

    def _solved(self, person: Person) -> Person:
        return Person(
            age=self.value(person.age),
            female=bool(self.value(person.female)),
            hispanic=bool(self.value(person.hispanic)),
            married=bool(self.value(person.married)),
        )


def worked_example() -> dict[str, Any]:
    """Publish the made-up block's table, rebuild the block from it, and give both for the audit's report."""
    table = published(BLOCK)
    blocks = rebuild(table)
    return {
        "statistics": [asdict(statistic) for statistic in table],
        "solutions": len(blocks),
        "rebuilt": [person._asdict() for person in min(blocks)],
        "is_exact": blocks == {BLOCK},
    }
