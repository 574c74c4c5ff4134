"""Products as the code holds them. `helpers` must also work with the version that `frozen/` was made by."""

from das.commands.plans import PlanChoice, plan_of


def product_named(name):
    return plan_of(PlanChoice(product=str(name))).product
