"""What a plan spends, and where: as data, and in words."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import asdict
from fractions import Fraction
from typing import Any

from das.model.agreement import agreement_of
from das.model.budget import GAUSSIAN, Budget, epsilon_of, sensitivity, variance
from das.model.figures import digits_up, up
from das.model.groups.shares import weights_of
from das.model.groups.statement import level_figures, measuring_text, suppression_text
from das.model.loss_distribution import FALSE_ALARMS, Exposure, exposure
from das.model.neighbours import (
    WHOLE_HOUSEHOLD,
    Earlier,
    Loss,
    fixed_level,
    loss_of,
    neighbours_of,
    totals_by_unit,
    unit_of,
)
from das.model.plan import Plan
from das.model.product import Product
from das.model.worst_case import SpineShape, attribute_share, move_shares


def statement(plan: Plan, spine: SpineShape | None = None, earlier: Sequence[Earlier] = ()) -> dict[str, Any]:
    """Give every privacy figure of a plan, as a JSON document. Fractions are text, and the rest are numbers.

    Without the real `spine`, the figures are the worst that the spine's rule allows. `earlier` has the releases whose
    counts this one shows, the given one first.
    """
    product, budget = plan.product, plan.product.budget
    levels = product.hierarchy.levels
    _, delta = budget.guarantee()
    exact = exposure(plan, spine)
    return {
        "product": product.name,
        "title": product.title,
        "mechanism": budget.mechanism,
        **_spend(budget, share=Fraction(1)),
        "delta": float(delta),
        "epsilon_exact": exact.epsilon,
        "epsilon_exact_note": _exact_text(budget, exact, spine),
        "attacker_power": exact.power,
        "private": plan.private,
        "unit": unit_of(product),
        "neighbours": neighbours_of(product),
        "meaning": meaning(budget, exact, changed=_what_changes(product)),
        "sensitivity": _sensitivity(product),
        "invariants": product.invariants(),
        "builds_on": [asdict(each) | {"text": _earlier_text(each)} for each in earlier],
        "together": _together(product, earlier),
        "geolevels": _geolevels(product, is_tribal=False),
        "tribal_geolevels": _geolevels(product, is_tribal=True) if budget.tribal else {},
        "measuring_note": _measuring_text(product),
        "geolevels_note": _geolevels_text(product),
        "suppression": suppression_text(product) if product.groups else None,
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
    """Give the lowest level whose totals are invariants, in this product or in a release whose counts it repeats."""
    levels = product.hierarchy.levels
    if agreement_of(product).repeats_counts and earlier and earlier[0].exact_totals in levels:
        return max(fixed_level(product), levels.index(earlier[0].exact_totals))
    return fixed_level(product)


def unit_totals(losses: Sequence[Loss], delta: Fraction) -> dict[str, dict[str, Any]]:
    """Give what these losses come to together, for each protected unit, as a JSON document."""
    totals = {}
    for total in totals_by_unit(losses):
        epsilon = epsilon_of(total.rho, delta)
        totals[total.unit] = {
            "neighbours": total.neighbours,
            "rho": float(total.rho),
            "rho_exact": str(total.rho),
            "epsilon": epsilon,
            "invariants": list(total.invariants),
            "text": f"For one {total.unit}: rho = {digits_up(total.rho)}, so epsilon = {up(epsilon)} "
            f"at delta = {digits_up(delta)}, where {total.neighbours}.",
        }
    return totals


def _together(product: Product, earlier: Sequence[Earlier]) -> dict[str, dict[str, Any]]:
    """Give the totals with the earlier releases. There are none unless the loss of each is known."""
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
    if plan.product.households:
        return (
            "A small change can alter which members count and what they share, so only the whole budget bounds these."
        )
    if plan.product.groups:
        return "For groups, no smaller figure is given for a change of one attribute, or for a short move."
    if spine is None:
        where = f"that the {plan.spine.name} spine allows, on any geography"
    else:
        where = "on this release's own spine"
    return f"These are the worst {where}. Where one is above the epsilon for any change, that holds in its place."


def _spend(budget: Budget, share: Fraction) -> dict[str, Any]:
    """Give the figures of a share of the budget."""
    rho = budget.rho_of(share)
    epsilon, _ = budget.guarantee(share)
    return {"share": str(share), "rho": float(rho), "rho_exact": str(rho), "epsilon": epsilon}


def _sensitivity(product: Product) -> float:
    """Give a query's sensitivity. That of groups is the largest tier's, with each answer counted by its weight."""
    if product.groups:
        return float(2 * max(weights_of(product.groups, tier).load for tier in range(len(product.groups.tiers))))
    return sensitivity(product.budget.mechanism, product.budget.records_changed)


def _geolevels_text(product: Product) -> str:
    if product.groups:
        return "These divide the budget. They are not guarantees: a rare group spends all of it at the upper levels."
    return "These divide the budget. They are not guarantees: an only child's share goes to its parent."


def _geolevels(product: Product, *, is_tribal: bool) -> dict[str, Any]:
    """Give each level's figures, on the paths to tribal blocks or on the others."""
    if product.groups:
        return {
            level.name: _spend(product.budget, sum(level.shares, Fraction(0))) | level_figures(product, number)
            for number, level in enumerate(product.groups.levels)
        }
    shares = product.budget.shares(is_tribal=is_tribal)
    return {
        name: {**_spend(product.budget, shares.levels[level]), "queries": _queries(product, level, is_tribal=is_tribal)}
        for level, name in enumerate(product.hierarchy.levels)
    }


def _measuring_text(product: Product) -> str:
    """Say how what is measured differs from what the tables of shares show."""
    if product.groups:
        return measuring_text(product.groups)
    text = "An only child is not measured. Its share goes to its parent, whose noise is then smaller than shown."
    if product.budget.keeps_child_queries:
        text += " The parent spends it on the child's own queries."
    if product.households:
        budget = product.budget
        norm = "squared L2" if budget.mechanism == GAUSSIAN else "L1"
        text += (
            f" Two neighbours differ in up to {budget.records_changed} records, so each query's {norm} sensitivity is "
            f"{sensitivity(budget.mechanism, budget.records_changed):,}."
        )
    if product.skips_impossible:
        text += " Answers that the units or the structural zeros rule out are not measured either."
    return text


def _queries(product: Product, level: int, *, is_tribal: bool) -> dict[str, Any]:
    """Give the figures of each query that a level measures, for a geounit that spends only its own level's share."""
    queries = {}
    for number, query in enumerate(product.queries):
        noise = product.budget.noise(level, reach=1, query=number, is_tribal=is_tribal)
        if noise is not None:
            queries[query.name] = {
                "share": str(product.budget.shares(is_tribal=is_tribal).queries[level][number]),
                "answers": query.size,
                "scale": str(noise.scale),
                "variance": variance(noise),
            }
    return queries


def _exact_text(budget: Budget, exact: Exposure, spine: SpineShape | None) -> str:
    """Say how the two epsilons differ, or nothing if exact accounting gives no smaller one."""
    epsilon, _ = budget.guarantee()
    if exact.epsilon == epsilon:
        return ""
    where = "on any geography" if spine is None else "on this release's own spine"
    return (
        f"Exact accounting gives epsilon = {up(exact.epsilon)} at the same delta, for the worst pair of neighbours "
        f"{where}. It is worked out from this plan's own noise. The {up(epsilon)}, like every other epsilon here, is "
        "converted from rho, which is safe but overstates the loss."
    )


def _what_changes(product: Product) -> str:
    return "household" if unit_of(product) == WHOLE_HOUSEHOLD else "record"


def meaning(budget: Budget, exact: Exposure, *, changed: str) -> str:
    """Explain what the tightest figures promise, for a reader who does not know the word epsilon."""
    _, delta = budget.guarantee()
    chance = f", give or take a probability of {digits_up(delta)}" if delta else ""
    if exact.power < 0.99:
        percent = up(100 * exact.power, decimals=1)
        test = (
            f"Someone who knows all the other {changed}s, and tests a guess about that one so as to be wrongly "
            f"convinced {FALSE_ALARMS:.0%} of the time, is rightly convinced at most {percent}% of the time "
            f"({FALSE_ALARMS:.0%} would be no evidence)."
        )
    else:
        test = "A budget this large gives no useful guarantee."
    return (
        f"If any one {changed} had been different, no outcome of the release would be more than "
        f"{_factor(exact.epsilon)} times as likely or unlikely{chance}. {test} This holds given the invariants, which "
        "are published exactly."
    )


def _factor(epsilon: float) -> str:
    """Write e^epsilon, rounded up, with no more digits than a reader can use."""
    if epsilon < 4:
        return up(math.exp(epsilon), decimals=2)
    if epsilon < 30:
        return up(math.exp(epsilon), decimals=0)
    return f"e^{up(epsilon, decimals=0)}"


def headline(budget: Budget, unit: str) -> str:
    """State a budget's guarantee for this protected unit, in one line."""
    epsilon, delta = budget.guarantee()
    if budget.mechanism == GAUSSIAN:
        figures = f"rho = {digits_up(budget.rho)} (zCDP), so epsilon = {up(epsilon)} at delta = {digits_up(delta)}"
    else:
        figures = f"epsilon = {digits_up(budget.total)} (pure DP), which counts as rho = {digits_up(budget.rho)}"
    return f"{figures}, for one {unit}, given the invariants"


def product_headline(product: Product) -> str:
    """State the product's guarantee in one line."""
    return headline(product.budget, unit_of(product))


def statement_text(plan: Plan, found: dict[str, Any]) -> str:
    """Lay out `found`, the plan's `statement`, for a terminal."""
    product, budget = plan.product, plan.product.budget
    heading = (
        f"{found['product']}: {found['title']}\n"
        f"{budget.mechanism} noise; {product_headline(product)}\n"
        f"exactly: {budget.unit} = {budget.total}"
    )
    tables = [_level_table(product, name, level) for name, level in _levels_to_show(product, found["geolevels"])]
    if found["tribal_geolevels"]:
        tables.append("The paths to tribal blocks, where the spine has them, divide the same budget in this way:")
        tables += [_level_table(product, name, level) for name, level in found["tribal_geolevels"].items()]
    notes = [*filter(None, [found["measuring_note"], found["suppression"]]), *guarantee_notes(found)]
    if not plan.private:
        notes.append(f"NOT PRIVATE: {'; '.join(plan.not_private)}. None of these figures holds.")
    paragraphs = [textwrap.fill(note, width=110) for note in notes]
    return "\n\n".join([heading, *tables, *paragraphs, f"Plan digest: {plan.digest}"])


def _levels_to_show(product: Product, levels: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """Pair each level with its name. Those of groups have long tables, so any that are alike are shown once."""
    if product.groups is None:
        return list(levels.items())
    alike = {", ".join(name for name in levels if levels[name] == level): level for level in levels.values()}
    return [(f"each of {names}" if "," in names else names, level) for names, level in alike.items()]


def _level_table(product: Product, name: str, level: dict[str, Any]) -> str:
    """Lay out one of a statement's geolevels, with a row for each query."""
    scale = "sigma^2" if product.budget.mechanism == GAUSSIAN else "scale"
    width = max(map(len, [*level["queries"], *(query.name for query in product.queries)])) + 2
    lines = [
        f"{name}: share {level['share']}",
        f"  {'query':<{width}}{'share':>11}{'answers':>10}{'std. dev.':>11}{'variance':>16}  {scale}",
    ]
    for query, row in level["queries"].items():
        lines.append(
            f"  {query:<{width}}{row['share']:>11}{row['answers']:>10,}{row['variance'] ** 0.5:>11.2f}"
            f"{row['variance']:>16.6f}  {row['scale']}"
        )
    for tier, thresholds in level.get("thresholds", {}).items():
        if thresholds:
            lines.append(f"  tables get finer from the totals {'; '.join(f'{n:,}' for n in thresholds)} ({tier})")
    for kind, rule in level.get("suppression", {}).items():
        lines.append(f"  {kind} is shown from {rule['least_total']:,}; an empty group's chance is {rule['chance']:.2g}")
    return "\n".join(lines)


def guarantee_notes(found: dict[str, Any]) -> list[str]:
    """Put into paragraphs whom a `statement` protects, on what conditions, how well, and against smaller changes."""
    unit = found["unit"]
    smaller = f"Epsilon for one attribute of a {unit}: {_epsilons(found['by_attribute'])}"
    if found["location_within"]:
        smaller += f" Epsilon for a {unit}'s move within one: {_epsilons(found['location_within'])}"
    notes = [
        f"The protected unit is one {unit}. Neighbours are {found['neighbours']}.",
        f"Invariants, published without noise: {'; '.join(found['invariants'])}.",
        found["epsilon_exact_note"],
        f"What epsilon = {up(found['epsilon_exact'])} means. {found['meaning']}",
        found["worst_case"] if found["suppression"] else f"{smaller} {found['worst_case']}",
        *(each["text"] for each in found["builds_on"]),
    ]
    if found["together"]:
        totals = " ".join(total["text"] for total in found["together"].values())
        notes.append(f"Together, and given the invariants of each release. {totals}")
    return [note for note in notes if note]


def _epsilons(spends: dict[str, Any]) -> str:
    return ", ".join(f"{name} {up(spend['epsilon'])}" for name, spend in spends.items()) + "."
