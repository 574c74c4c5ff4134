"""What a plan spends, and where: as data, and in words."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import asdict
from fractions import Fraction
from typing import Any

from das.model.agreement import agreement_of
from das.model.budget import GAUSSIAN, Budget, epsilon_of, variance
from das.model.figures import digits_up, up
from das.model.neighbours import Earlier, Loss, fixed_level, loss_of, neighbours_of, totals_by_unit, unit_of
from das.model.plan import Plan
from das.model.product import Product
from das.model.worst_case import SpineShape, attribute_share, move_shares


def statement(plan: Plan, spine: SpineShape | None = None, earlier: Sequence[Earlier] = ()) -> dict[str, Any]:
    """Every figure of a plan. Exact figures are text, and the rest are numbers.

    Without the real `spine`, the figures are the worst that the spine's rule allows.
    """
    product, budget = plan.product, plan.product.budget
    levels = product.hierarchy.levels
    return {
        "product": product.name,
        "title": product.title,
        "mechanism": budget.mechanism,
        **_spend(budget, Fraction(1)),
        "delta": float(budget.guarantee()[1]),
        "private": plan.private,
        "unit": unit_of(product),
        "neighbours": neighbours_of(product),
        "meaning": meaning(budget),
        "invariants": product.invariants(),
        "builds_on": [asdict(each) | {"text": _earlier_text(each)} for each in earlier],
        "together": _together(product, earlier),
        "geolevels": {
            name: {**_spend(budget, budget.level_shares[level]), "queries": _queries(product, level)}
            for level, name in enumerate(levels)
        },
        "geolevels_note": "These divide the budget. They are not guarantees: an only child's share goes to its parent.",
        "worst_case": _worst_case_text(plan, spine),
        "by_attribute": {
            attribute.name: _spend(budget, attribute_share(plan, number, spine))
            for number, attribute in enumerate(product.schema.attributes)
        },
        "location_within": {
            levels[level]: _spend(budget, share)
            for level, share in move_shares(plan, invariant_level(product, earlier), spine).items()
        },
        "plan_sha256": plan.digest,
    }


def invariant_level(product: Product, earlier: Sequence[Earlier]) -> int:
    """The lowest level whose totals are invariants, in this product or in a release whose counts it repeats."""
    levels = product.hierarchy.levels
    if agreement_of(product).repeats_counts and earlier and earlier[0].exact_totals in levels:
        return max(fixed_level(product), levels.index(earlier[0].exact_totals))
    return fixed_level(product)


def unit_totals(losses: Sequence[Loss], delta: Fraction) -> dict[str, dict[str, Any]]:
    """By protected unit, what these losses come to together."""
    return {
        total.unit: {
            "neighbours": total.neighbours,
            "rho": float(total.rho),
            "rho_exact": str(total.rho),
            "epsilon": epsilon_of(total.rho, delta),
            "invariants": list(total.invariants),
            "text": f"For one {total.unit}: rho = {digits_up(total.rho)}, so epsilon = "
            f"{up(epsilon_of(total.rho, delta))} at delta = {digits_up(delta)}, where {total.neighbours}.",
        }
        for total in totals_by_unit(losses)
    }


def _together(product: Product, earlier: Sequence[Earlier]) -> dict[str, dict[str, Any]]:
    """The totals with the earlier releases. There are none unless the loss of each is known."""
    losses = [each.loss for each in earlier if each.loss]
    if not earlier or len(losses) < len(earlier):
        return {}
    return unit_totals([*losses, loss_of(product)], product.budget.delta)


def _earlier_text(earlier: Earlier) -> str:
    text = f"This release shows the counts of a given release of {earlier.product}"
    if earlier.manifest_sha256:
        text += f", whose manifest has the SHA-256 {earlier.manifest_sha256}"
    if earlier.loss:
        text += f". That one cost rho = {digits_up(earlier.loss.rho)} for one {earlier.unit}"
    text += ". Its loss is on top of this release's own figures."
    if earlier.paid is False:
        text += " The ledger had NOT PAID for that one when this statement was first made."
    return text


def _worst_case_text(plan: Plan, spine: SpineShape | None) -> str:
    if plan.is_imported:
        return "Another program chose the scales, so only the whole budget bounds these."
    if spine is None:
        return f"These are the worst that the {plan.spine.name} spine allows, on any geography."
    return "These are the worst on this release's own spine."


def _spend(budget: Budget, share: Fraction) -> dict[str, Any]:
    rho = budget.total * share if budget.mechanism == GAUSSIAN else (budget.total * share) ** 2 / 2
    return {"share": str(share), "rho": float(rho), "rho_exact": str(rho), "epsilon": budget.guarantee(share)[0]}


def _queries(product: Product, level: int) -> dict[str, Any]:
    return {
        query.name: {
            "share": str(product.budget.query_shares[level][number]),
            "answers": query.size,
            "scale": str(noise.scale),
            "variance": variance(noise),
        }
        for number, query in enumerate(product.queries)
        if (noise := product.budget.noise(level, 1, number))
    }


def meaning(budget: Budget) -> str:
    """What the budget's epsilon promises, for a reader who does not know the word."""
    epsilon, delta = budget.guarantee()
    factor = up(math.exp(epsilon), 2 if epsilon < 4 else 0) if epsilon < 30 else f"e^{up(epsilon, 0)}"
    chance = f", give or take a probability of {digits_up(delta)}" if delta else ""
    # A test's power at level a is at most e^epsilon a under pure DP, and under zCDP it is bounded through each
    # order of Renyi divergence, which gives exp(-(sqrt(ln 1/a) - sqrt(rho))^2).
    gap = max(math.sqrt(math.log(100)) - math.sqrt(budget.rho), 0)
    power = min(math.exp(-(gap**2)), 1 if delta else math.exp(min(epsilon, 10)) / 100)
    test = (
        f"Someone who knows all the other records, and tests a guess about that one so as to be wrongly convinced 1% "
        f"of the time, is rightly convinced at most {math.ceil(power * 100)}% of the time (1% would be no evidence)."
        if power < 0.99
        else "A budget this large gives no useful guarantee."
    )
    return (
        f"If any one record had been different, no outcome of the release would be more than {factor} times as "
        f"likely or unlikely{chance}. {test} This holds given the invariants, which are published exactly."
    )


def headline(budget: Budget, unit: str) -> str:
    """The guarantee in one line."""
    epsilon, delta = budget.guarantee()
    if budget.mechanism == GAUSSIAN:
        figures = f"rho = {digits_up(budget.rho)} (zCDP), so epsilon = {up(epsilon)} at delta = {digits_up(delta)}"
    else:
        figures = f"epsilon = {digits_up(budget.total)} (pure DP), which counts as rho = {digits_up(budget.rho)}"
    return f"{figures}, for one {unit}, given the invariants"


def product_headline(product: Product) -> str:
    """The product's guarantee in one line."""
    return headline(product.budget, unit_of(product))


def statement_text(plan: Plan, found: dict[str, Any]) -> str:
    """The plan's `statement`, for a terminal."""
    budget = plan.product.budget
    scale = "sigma^2" if budget.mechanism == GAUSSIAN else "scale"
    width = max(len(query.name) for query in plan.product.queries) + 2
    lines = [f"{found['product']}: {found['title']}", f"{budget.mechanism} noise; {product_headline(plan.product)}"]
    lines += [f"exactly: {budget.unit} = {budget.total}"]
    for name, level in found["geolevels"].items():
        lines += ["", f"{name}: share {level['share']}"]
        lines += [f"  {'query':<{width}}{'share':>11}{'answers':>10}{'std. dev.':>11}{'variance':>16}  {scale}"]
        lines += [
            f"  {query:<{width}}{row['share']:>11}{row['answers']:>10,}{row['variance'] ** 0.5:>11.2f}"
            f"{row['variance']:>16.6f}  {row['scale']}"
            for query, row in level["queries"].items()
        ]
    notes = [
        "An only child is not measured. Its share goes to its parent, whose noise is then smaller than shown.",
        *guarantee_notes(found),
        f"What epsilon = {up(found['epsilon'])} means. {found['meaning']}",
    ]
    if not plan.private:
        notes.append(f"NOT PRIVATE: {'; '.join(plan.not_private)}. None of these figures holds.")
    return "\n\n".join(["\n".join(lines), *(textwrap.fill(note, 110) for note in notes), f"Plan digest: {plan.digest}"])


def guarantee_notes(found: dict[str, Any]) -> list[str]:
    """From a `statement`: whom it protects, on what conditions, and the figures for smaller changes."""
    unit = found["unit"]
    smaller = f"Epsilon for one attribute of a {unit}: {_epsilons(found['by_attribute'])}"
    if found["location_within"]:
        smaller += f" Epsilon for a {unit}'s move within one: {_epsilons(found['location_within'])}"
    notes = [
        f"The protected unit is one {unit}. Neighbours are {found['neighbours']}.",
        f"Invariants, published without noise: {'; '.join(found['invariants'])}.",
        f"{smaller} {found['worst_case']}",
        *(each["text"] for each in found["builds_on"]),
    ]
    if found["together"]:
        totals = " ".join(total["text"] for total in found["together"].values())
        notes.append(f"Together, and given the invariants of each release. {totals}")
    return notes


def _epsilons(spends: dict[str, Any]) -> str:
    return ", ".join(f"{name} {up(spend['epsilon'])}" for name, spend in spends.items()) + "."
