"""Whom a product protects, against what change, and what several releases cost each kind of unit together."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from das.model.product import Product

PERSON = "person"
_HOUSING_UNIT = "housing unit"
# A person who moves changes the rows of two units, and both may leave one cell for the same other cell. That doubles
# the distance between the answers, and rho grows with its square (Bun and Steinke 2016, group privacy).
_TWO_ROWS = 4


@dataclass(frozen=True)
class Loss:
    """What one draw of noise costs its protected unit, given its invariants."""

    rho: Fraction
    unit: str | None  # None where that was not recorded
    invariants: tuple[str, ...]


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

    @property
    def loss(self) -> Loss | None:
        """What it cost, if that was recorded."""
        if self.rho is None:
            return None
        return Loss(Fraction(self.rho), self.unit, tuple(self.invariants))


@dataclass(frozen=True)
class Total:
    """The most that some releases together cost one kind of unit."""

    unit: str
    neighbours: str
    rho: Fraction
    invariants: tuple[str, ...]


def unit_of(product: Product) -> str:
    """Name what one protected record stands for, such as "person" or "housing unit"."""
    if product.units is None or product.units.counted is None:
        return product.noun
    label = product.units.kinds.labels[product.units.counted].lower()
    if label == PERSON:  # a kind of unit that is merely called that must not be accounted for as a person
        return "unit"
    return label


def fixed_level(product: Product) -> int:
    """Give the lowest level whose areas the invariants let no record leave, or -1.

    A record that is itself a unit stays in its block, as each block's number of units is an invariant.
    """
    if product.units and product.units.counted is not None:
        return product.hierarchy.lowest
    return product.exact_level


def neighbours_of(product: Product) -> str:
    """Describe the pairs of inputs that the product's guarantee is about."""
    block = product.hierarchy.levels[-1]
    may_move = fixed_level(product) < product.hierarchy.lowest
    place = f"its {block} included" if may_move else f"but not its {block}"
    return f"two inputs that agree on the invariants and differ in the values of one row of {product.table}, {place}"


def guarantee_of(product: Product) -> dict[str, str | list[str]]:
    """Say whom the product protects, against what change, and on what invariants, for a seal and a manifest."""
    return {"unit": unit_of(product), "neighbours": neighbours_of(product), "invariants": product.invariants()}


def loss_of(product: Product) -> Loss:
    """Give what one release of the product costs."""
    return Loss(product.budget.rho, unit_of(product), tuple(product.invariants()))


def totals_by_unit(losses: Sequence[Loss]) -> list[Total]:
    """Add up losses for a person and, if any of them protects something else, for that too.

    A loss whose unit was not recorded is taken to protect something else, which gives the larger total.
    """
    invariants = tuple(dict.fromkeys(invariant for loss in losses for invariant in loss.invariants))
    of_persons = [loss for loss in losses if loss.unit == PERSON]
    of_units = [loss for loss in losses if loss.unit != PERSON]
    persons_rho = sum((loss.rho for loss in of_persons), Fraction(0))
    units_rho = sum((loss.rho for loss in of_units), Fraction(0))
    if not of_units:
        return [Total(PERSON, "one person's row changes, and may move", persons_rho, invariants)]

    names = dict.fromkeys(loss.unit for loss in of_units if loss.unit)
    proviso, for_each = "", ""
    if set(names) - {_HOUSING_UNIT}:  # a table of one's own may be of trips or jobs, of which a person has many
        proviso = "; it does not hold for a person who is in more than one row of a table"
    if len(names) > 1:
        for_each = " in each of their tables"
    for_a_person = Total(
        unit=PERSON,
        neighbours="one person's row changes, and so do the rows of the unit that they leave and the unit that they "
        f"join, which costs {_TWO_ROWS} times the units' rho{proviso}",
        rho=persons_rho + _TWO_ROWS * units_rho,
        invariants=invariants,
    )
    for_a_unit = Total(
        unit=" or ".join(names) or "unit",
        neighbours=f"one unit's row changes{for_each}, and no person's row does",
        rho=units_rho,
        invariants=invariants,
    )
    return [for_a_person, for_a_unit]
