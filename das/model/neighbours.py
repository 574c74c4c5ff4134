"""Whom a product protects, against what change, and what several releases cost each kind of unit together."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from das.model.product import Product

PERSON = "person"
WHOLE_HOUSEHOLD = "whole household"
_HOUSING_UNIT = "housing unit"
_ONE_FOR_A_HOUSEHOLD = (WHOLE_HOUSEHOLD, _HOUSING_UNIT, "household")  # the units of which it has no more
# A person who moves changes the rows of two units, and both may leave one cell for the same other cell. That doubles
# the distance between the answers, and rho grows with its square (Bun and Steinke 2016, group privacy).
_TWO_ROWS = 4


@dataclass(frozen=True)
class Loss:
    """What one draw of noise costs its protected unit, given its invariants."""

    rho: Fraction
    unit: str | None  # None where that was not recorded
    invariants: tuple[str, ...]
    covers_two_households: bool = False  # whether its neighbours differ in two whole households, as when a person moves


@dataclass(frozen=True)
class Earlier:
    """A release whose counts a later one shows. Format version 1 at first recorded only `manifest_sha256`."""

    product: str
    manifest_sha256: str | None = None  # None until the release is given
    noise_id: str | None = None  # by which a ledger knows it
    rho: str | None = None
    unit: str | None = None
    invariants: tuple[str, ...] = ()
    exact_totals: str | None = None  # the lowest level whose totals it publishes exactly
    paid: bool | None = None  # whether the later release's ledger had charged it
    covers_two_households: bool = False
    is_tuned: bool = False  # whether its plan only stands for `product`

    @property
    def loss(self) -> Loss | None:
        """What it cost, if that was recorded."""
        if self.rho is None:
            return None
        return Loss(
            Fraction(self.rho), self.unit, tuple(self.invariants), covers_two_households=self.covers_two_households
        )


@dataclass(frozen=True)
class Total:
    """The most that some releases together cost one kind of unit."""

    unit: str
    neighbours: str
    rho: Fraction
    invariants: tuple[str, ...]


def unit_of(product: Product) -> str:
    """Name what two neighbours differ in, such as "person" or "housing unit"."""
    if product.households and product.households.is_protected_whole:
        return WHOLE_HOUSEHOLD
    if counts_persons(product):
        return PERSON
    name = product.noun
    if product.units and product.units.counted is not None:
        name = product.units.kinds.labels[product.units.counted].lower()
    if name in (PERSON, WHOLE_HOUSEHOLD):  # a row that is merely called that must not be accounted for as one
        return "unit"
    return name


def counts_persons(product: Product) -> bool:
    """Say whether the product's records are persons, whatever it protects."""
    return product.noun == PERSON


def fixed_level(product: Product) -> int:
    """Give the lowest level whose areas the invariants let no record leave, or -1.

    A record that is itself a unit stays in its block, as each block's number of units is an invariant.
    """
    if product.units and product.units.counted is not None:
        return product.hierarchy.lowest
    return product.exact_level


def covers_two_households(product: Product) -> bool:
    """Say whether the product protects one record, whose move changes what two households' members count as."""
    return product.households is not None and not product.households.is_protected_whole


def difference_of(product: Product) -> str:
    """Describe what two neighbours differ in."""
    households = product.households
    if households is None:
        return f"the values of one row of {product.table}"
    cap = f"a household is the rows with one {'/'.join(households.key)}, and at most {households.cap} of them count"
    if households.is_protected_whole:
        return f"one whole household: its members, their number and all that is known of them and of it ({cap})"
    return f"one row of {product.table}, and in any way in the households that it leaves and joins ({cap})"


def cap_note(product: Product) -> str:
    """Say that a product's counts are capped, or nothing if they are not."""
    if product.households is None:
        return ""
    return (
        f"At most {product.households.cap} {product.table} of each household were counted, so larger ones fall short."
    )


def neighbours_of(product: Product) -> str:
    """Describe the pairs of inputs that the product's guarantee is about."""
    block = product.hierarchy.levels[-1]
    may_move = fixed_level(product) < product.hierarchy.lowest
    place = f"its {block} included" if may_move else f"but not its {block}"
    return f"two inputs that agree on the invariants and differ in {difference_of(product)}, {place}"


def guarantee_of(product: Product) -> dict[str, str | list[str]]:
    """Say whom the product protects, against what change, and on what invariants, for a seal and a manifest."""
    return {"unit": unit_of(product), "neighbours": neighbours_of(product), "invariants": product.invariants()}


def loss_of(product: Product) -> Loss:
    """Give what one release of the product costs."""
    return Loss(
        product.budget.rho,
        unit_of(product),
        tuple(product.invariants()),
        covers_two_households=covers_two_households(product),
    )


def totals_by_unit(losses: Sequence[Loss]) -> list[Total]:
    """Add up losses for a person and, if any of them protects something else, for that too.

    A loss whose unit was not recorded is taken to protect something else, which gives the larger total.
    """
    invariants = tuple(dict.fromkeys(invariant for loss in losses for invariant in loss.invariants))
    of_persons = [loss for loss in losses if loss.unit == PERSON]
    of_units = [loss for loss in losses if loss.unit != PERSON]
    joined = [loss for loss in of_persons if loss.covers_two_households]
    if not of_units and not joined:
        return [Total(PERSON, "one person's row changes, and may move", _sum(of_persons), invariants)]

    names = dict.fromkeys(loss.unit for loss in of_units if loss.unit and loss.unit != WHOLE_HOUSEHOLD)
    of_a_move = "one person's row changes, and so do the rows of the unit that they leave and the unit that they join"
    if of_units:
        of_a_move += f", which costs {_TWO_ROWS} times the units' rho"
    if set(names) - {_HOUSING_UNIT}:  # a table of one's own may be of trips or jobs, of which a person has many
        of_a_move += "; it does not hold for a person who is in more than one row of a table"
    totals = [Total(PERSON, of_a_move, _sum(of_persons) + _TWO_ROWS * _sum(of_units), invariants)]

    # A joined release pays for two households, so one costs it a quarter of its rho.
    of_one_home = _sum(of_units) + _sum(joined) / _TWO_ROWS
    has_rows_of_units = any(loss.unit != WHOLE_HOUSEHOLD for loss in of_units)
    if has_rows_of_units:
        for_each = " in each of their tables" if len(names) > 1 else ""
        change = f"one unit's row changes{for_each}, and no person's row does"
        totals.append(Total(" or ".join(names) or "unit", change, of_one_home, invariants))
    # A release with no cap has no bound for a household, if that can have any number of its rows.
    is_bounded = all(loss.covers_two_households or loss.unit in _ONE_FOR_A_HOUSEHOLD for loss in losses)
    if is_bounded and any(loss.unit == WHOLE_HOUSEHOLD or loss.covers_two_households for loss in losses):
        change = "the members of one household, which every release takes to be the same people, change in any way"
        if has_rows_of_units:
            change += ", and so does one row of each table of units"
        totals.append(Total(WHOLE_HOUSEHOLD, change, of_one_home, invariants))
    return totals


def _sum(losses: Sequence[Loss]) -> Fraction:
    return sum((loss.rho for loss in losses), Fraction(0))
