"""A made-up block of seven persons, rebuilt from nothing but counts, medians and means."""

import itertools
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ortools.sat.python import cp_model


class Person(NamedTuple):
    age: Any
    female: Any
    hispanic: Any
    married: Any


BLOCK = (
    Person(6, False, True, False),
    Person(15, True, False, False),
    Person(29, True, True, True),
    Person(34, False, True, True),
    Person(47, True, False, False),
    Person(68, True, False, True),
    Person(74, False, False, True),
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
    group: str
    count: int
    median: float | None
    mean: float | None  # to two decimals


def published(block: tuple[Person, ...]) -> list[Statistic]:
    found = []
    for name, rule in GROUPS.items():
        ages = [person.age for person in block if all(getattr(person, key) == value for key, value in rule.items())]
        shown = (
            (statistics.median(ages), round(statistics.mean(ages), 2)) if len(ages) >= _LEAST_SHOWN else (None, None)
        )
        found.append(Statistic(name, len(ages), *shown))
    return found


def rebuild(table: list[Statistic], most: int = 100) -> set[tuple[Person, ...]]:
    """Every block that has these statistics, up to `most`. The first statistic is everyone's."""
    model: Any = cp_model.CpModel()
    people = [
        Person(model.new_int_var(0, _OLDEST, ""), *(model.new_bool_var("") for _ in range(3)))
        for _ in range(table[0].count)
    ]
    for younger, older in itertools.pairwise(people):
        model.add(younger.age <= older.age)
    for statistic in table:
        _require(model, people, statistic)
    found: set[tuple[Person, ...]] = set()

    def keep(value: Callable[[Any], int]) -> bool:
        found.add(tuple(sorted(Person(value(p.age), *(bool(value(flag)) for flag in p[1:])) for p in people)))
        return len(found) < most

    solver = cp_model.CpSolver()
    solver.parameters.enumerate_all_solutions, solver.parameters.num_workers = True, 1
    solver.parameters.catch_sigint_signal = False  # or it would leave Ctrl-C without its handler
    solver.solve(model, _Collector(keep))
    return found


def _require(model: Any, people: list[Person], statistic: Statistic) -> None:
    inside = [model.new_bool_var("") for _ in people]
    for person, member in zip(people, inside):
        traits = [
            getattr(person, key) if value else ~getattr(person, key) for key, value in GROUPS[statistic.group].items()
        ]
        model.add_bool_and(traits).only_enforce_if(member)
        model.add_bool_or([member, *(~trait for trait in traits)])
    model.add(sum(inside) == statistic.count)
    if statistic.median is None or statistic.mean is None:
        return
    ages = [model.new_int_var(0, _OLDEST, "") for _ in range(statistic.count)]  # the group's own, youngest first
    for number, (person, member) in enumerate(zip(people, inside)):
        for rank, age in enumerate(ages):
            has_rank = model.new_bool_var("")
            model.add(sum(inside[: number + 1]) == rank + 1).only_enforce_if(has_rank)
            model.add(sum(inside[: number + 1]) != rank + 1).only_enforce_if(~has_rank)
            model.add(age == person.age).only_enforce_if(member, has_rank)
    model.add(sum(ages) == round(statistic.mean * statistic.count))
    model.add(ages[len(ages) // 2] + ages[(len(ages) - 1) // 2] == round(2 * statistic.median))


class _Collector(cp_model.CpSolverSolutionCallback):
    def __init__(self, keep: Callable[[Callable[[Any], int]], bool]) -> None:
        super().__init__()
        self.keep = keep

    def on_solution_callback(self) -> None:
        if not self.keep(self.value):
            self.stop_search()


def worked_example() -> dict[str, Any]:
    table = published(BLOCK)
    blocks = rebuild(table)
    return {
        "statistics": [vars(statistic) for statistic in table],
        "solutions": len(blocks),
        "rebuilt": [person._asdict() for person in min(blocks)],
        "is_exact": blocks == {BLOCK},
    }
