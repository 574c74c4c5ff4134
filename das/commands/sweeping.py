"""The command that tries many budgets on public data."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial

from das.commands import defaults
from das.commands.arguments import engine_or_default, one_of
from das.commands.plans import DEFAULT_PLAN, BudgetChoice, PlanChoice, plan_of
from das.confidential.studies import block_by_block
from das.confidential.studies import sweep as study
from das.confidential.studies.frontier import FRONTIER_FILES, Frontier, write_frontier
from das.confidential.studies.output import study_output
from das.confidential.studies.running import BASELINES
from das.confidential.studies.views import views_of
from das.engine.tasks import Engine
from das.errors import BadInput
from das.files.places import is_s3
from das.model.budget import GAUSSIAN, GEOMETRIC
from das.model.plan import Plan
from das.model.product import ESTIMATORS, Product
from das.model.us.census import AREA_LEVELS
from das.public.release.method import choose_method

METRICS = ("mae", "rmse", "mape")


def sweep(
    source: str,
    output: str,
    *,
    is_public: bool,
    rhos: Sequence[Fraction] = (),
    epsilons: Sequence[Fraction] = (),
    plan: PlanChoice = DEFAULT_PLAN,
    products: Sequence[str] = (),
    methods: Sequence[str] = (),
    repeats: int = defaults.SWEEP_REPEATS,
    geolevel: str | None = None,
    table: str = defaults.SWEEP_TABLE,
    metric: str = defaults.SWEEP_METRIC,
    target: float | None = None,
    steps: int = defaults.SWEEP_STEPS,
    swap_rate: float = defaults.SWAP_RATE,
    seed: int = defaults.SEED,
    engine: Engine | None = None,
) -> Frontier:
    """Write the frontier of privacy and accuracy: the `metric` of a table, by a geolevel, at each budget.

    Each of the `products` takes the place of the plan's in turn. With a `target`, the smallest budget whose mean error
    meets it is found in so many `steps` of bisection.
    """
    if not is_public:
        raise BadInput(
            "A sweep draws noise many times and shows exact errors, so it is for public or synthetic data only. "
            "If this input is, add input.public=true."
        )
    if is_s3(output):
        raise BadInput(
            "A sweep makes and deletes many releases. Give an output.path on a disk that all executors share."
        )
    if bool(rhos) == bool(epsilons):
        raise BadInput("Give the budgets to try, as either sweep.rho=0.1,0.5,2.56 or sweep.epsilon=2,4,8.")
    unit = "rho" if rhos else "epsilon"
    budgets = sorted(set(rhos or epsilons))
    methods = [one_of((*ESTIMATORS, *BASELINES), method, key="sweep.estimators") for method in methods]
    allocations = {
        name: partial(_plan_at, replace(plan, product=name), source, unit) for name in products or [plan.product]
    }
    for plan_at in allocations.values():
        product = plan_at(budgets[0]).product
        methods = methods or [choose_method(product, None, None).estimator]
        _check_product(product, methods, table=table, geolevel=geolevel)
        areas = geolevel or product.hierarchy.levels[-1]
    one_of(METRICS, metric, key="sweep.metric")
    with study_output(output, writes=[*FRONTIER_FILES, study.SCRATCH]) as folder:
        job = study.Sweep(
            engine=engine_or_default(engine),
            source=source,
            given=plan.given,
            output=folder,
            allocations=dict(allocations),
            budgets=budgets,
            methods=list(methods),
            repeats=repeats,
            seed=seed,
            swap_rate=swap_rate,
            criterion=(areas, table, metric),
            target=target,
            steps=steps,
        )
        return write_frontier(job, unit)


def _plan_at(choice: PlanChoice, source: str, unit: str, budget: Fraction) -> Plan:
    if unit == "rho":
        spend = BudgetChoice(mechanism=GAUSSIAN, rho=budget)
    else:
        spend = BudgetChoice(mechanism=GEOMETRIC, epsilon=budget)
    return plan_of(replace(choice, budget=spend), has_test_seed=True, source=source)


def _check_product(product: Product, methods: Sequence[str], *, table: str, geolevel: str | None) -> None:
    """Refuse a product that some method cannot serve, or that lacks the table or the geolevel to judge by."""
    if "block_by_block" in methods:
        block_by_block.check_size(product)
    one_of([view.name for view in views_of(product).each if view.kind == "table"], table, key="sweep.table")
    if geolevel:
        one_of((*product.hierarchy.levels, *AREA_LEVELS), geolevel, key="sweep.geolevel")
