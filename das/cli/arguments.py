"""From the keys that several commands share to the arguments of the commands' functions."""

from fractions import Fraction

from das.cli import sections
from das.cli.keys import WithLedger, WithSpine
from das.cli.values import Exact, refuse_missing
from das.commands.arguments import LedgerChoice
from das.commands.plans import BudgetChoice, PlanChoice


def fraction_of(number: Exact | None) -> Fraction | None:
    """Give an exact number's value, if it was given."""
    return None if number is None else Fraction(number)


def budget_of(budget: sections.Budget) -> BudgetChoice:
    """Gather `budget.*`."""
    return BudgetChoice(
        mechanism=budget.mechanism,
        rho=fraction_of(budget.rho),
        epsilon=fraction_of(budget.epsilon),
        delta=fraction_of(budget.delta),
    )


def plan_choice_of(keys: WithSpine, budget: sections.Budget, groups: str | None = None) -> PlanChoice:
    """Gather the keys that describe a plan."""
    return PlanChoice(
        product=keys.product,
        spine=keys.spine.name,
        follow=keys.spine.follow,
        given=keys.given.release,
        groups=groups,
        budget=budget_of(budget),
    )


def ledger_of(keys: WithLedger) -> LedgerChoice | None:
    """Give the ledger that the keys name, if any. Half of its name is refused."""
    if keys.ledger.path is None and keys.dataset.id is None:
        return None
    if keys.ledger.path is None:
        refuse_missing("ledger.path")
    if keys.dataset.id is None:
        refuse_missing("dataset.id")
    return LedgerChoice(keys.ledger.path, keys.dataset.id)
