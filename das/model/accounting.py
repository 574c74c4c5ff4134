"""What a plan spends, and where: as data, and in words."""

import math
import textwrap
from fractions import Fraction
from typing import Any

from das.model.budget import GAUSSIAN, Budget, variance
from das.model.plan import Plan
from das.model.product import Product


def statement(plan: Plan) -> dict[str, Any]:
    """Exact figures are text, and the rest are numbers."""
    product, budget = plan.product, plan.product.budget
    levels = product.hierarchy.levels
    return {
        "product": product.name,
        "title": product.title,
        "mechanism": budget.mechanism,
        **_spend(budget, Fraction(1)),
        "delta": float(budget.guarantee()[1]),
        "meaning": meaning(budget) + _on_top_of(product),
        "invariants": product.invariants(),
        "geolevels": {
            name: {**_spend(budget, budget.level_shares[level]), "queries": _queries(product, level)}
            for level, name in enumerate(levels)
        },
        # Changing one attribute moves only the queries that split on it; moving house, only the levels below.
        "by_attribute": {
            attribute.name: _spend(budget, _attribute_share(product, i))
            for i, attribute in enumerate(product.schema.attributes)
        },
        "location_within": {
            name: _spend(budget, sum(budget.level_shares[level + 1 :], Fraction(0)))
            for level, name in enumerate(levels[:-1])
        },
        "plan_sha256": plan.digest,
    }


def _on_top_of(product: Product) -> str:
    rule = product.partition or product.given
    if rule is None:
        return ""
    return f" The figures leave out a given {rule.product} release, whose counts this one shows: add its rho."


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


def _attribute_share(product: Product, attribute: int) -> Fraction:
    """On a path with no only child. A parent splits an only child's share its own way, which can shift this."""
    budget = product.budget
    uses = [any(axis.attribute == attribute for axis in query.axes) for query in product.queries]
    parts = [sum((q for q, used in zip(shares, uses) if used), Fraction(0)) for shares in budget.query_shares]
    return sum((share * part for share, part in zip(budget.level_shares, parts)), Fraction(0))


def meaning(budget: Budget) -> str:
    epsilon, delta = budget.guarantee()
    factor = f"{math.exp(epsilon):,.{2 if epsilon < 4 else 0}f}" if epsilon < 30 else f"e^{epsilon:,.0f}"
    chance = f", give or take a probability of {float(delta):g}" if delta else ""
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


def headline(budget: Budget) -> str:
    epsilon, delta = budget.guarantee()
    if budget.mechanism == GAUSSIAN:
        return f"rho = {float(budget.rho):.6g} (zCDP), so epsilon = {epsilon:.2f} at delta = {float(delta):g}"
    return f"epsilon = {epsilon:.6g} (pure DP), which counts as rho = {float(budget.rho):.6g}"


def statement_text(plan: Plan) -> str:
    found, budget = statement(plan), plan.product.budget
    scale = "sigma^2" if budget.mechanism == GAUSSIAN else "scale"
    width = max(len(query.name) for query in plan.product.queries) + 2
    lines = [f"{found['product']}: {found['title']}", f"{budget.mechanism} noise; {headline(budget)}"]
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
        "Epsilon for one attribute, where no share passes up: " + _epsilons(found["by_attribute"]),
        "Epsilon for where a record lies within its: " + _epsilons(found["location_within"]),
        "Invariants, published without noise: " + "; ".join(found["invariants"]) + ".",
        f"What epsilon = {found['epsilon']:.2f} means. {found['meaning']}",
    ]
    return "\n\n".join(["\n".join(lines), *(textwrap.fill(note, 110) for note in notes), f"Plan digest: {plan.digest}"])


def _epsilons(spends: dict[str, Any]) -> str:
    return ", ".join(f"{name} {spend['epsilon']:.2f}" for name, spend in spends.items()) + "."
