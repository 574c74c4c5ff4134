"""The command that answers one more question from the confidential data."""

import csv
import io
from dataclasses import dataclass

from das.commands import defaults
from das.commands.arguments import LedgerChoice, engine_or_default
from das.commands.plans import BudgetChoice, PlanChoice, plan_of, table_budget
from das.confidential.measure.special import Special, special_tabulation
from das.engine.tasks import Engine
from das.errors import BadInput
from das.files.places import file_at
from das.model.budget import Budget, margin_of_error
from das.model.neighbours import cap_note, unit_of
from das.public.publish.areas import AreaChoice


@dataclass(frozen=True)
class Verdict:
    """Whether an analyst's count is within the margin of error of the noisy answer."""

    claimed: int
    estimate: int
    agrees: bool


@dataclass(frozen=True)
class SpecialTable:
    """A table with fresh noise, and what it cost."""

    uri: str
    margin_of_error: int  # at 90%
    budget: Budget
    unit: str  # of the guarantee
    cap_note: str  # empty unless the product has a cap on households
    private: bool
    was_there: bool  # it was finished already, and nothing was read, drawn or changed
    verdict: Verdict | None


def special_tab(
    source: str,
    output: str,
    *,
    budget: BudgetChoice,
    ledger: LedgerChoice,
    areas: AreaChoice,
    only_area: str | None = None,
    product: str = defaults.PRODUCT,
    table: str | None = None,
    cells: str | None = None,
    claimed_count: int | None = None,
    revision: str | None = None,
    test_seed: int | None = None,
    work: str | None = None,
    lock_seconds: int = defaults.LOCK_SECONDS,
    engine: Engine | None = None,
) -> SpecialTable:
    """Write one table, or one sum of `cells`, with fresh noise that the ledger pays for.

    If that is a single count, `claimed_count` is compared with it.
    """
    account = ledger.open()
    if table and cells:
        raise BadInput("Give either query or cells.sum.")
    plan = plan_of(
        PlanChoice(product=product), has_test_seed=test_seed is not None, source=source, output=output, work=work
    )
    is_one_area = only_area or areas.geolevel == plan.product.hierarchy.levels[0]
    is_one_count = is_one_area and table in (None, "total")
    if claimed_count is not None and not is_one_count:
        raise BadInput("check.count is about one count. Give areas.name, and cells.sum in place of a query.")
    job = Special(
        plan=plan,
        budget=table_budget(budget, records_changed=plan.product.budget.records_changed),
        query=table or "total",
        cells=cells,
        areas=areas,
        only_area=only_area,
        source=source,
        output=output,
        work=work,
        ledger=account,
        revision=revision,
        test_seed=test_seed,
        lock_seconds=lock_seconds,
    )
    was_there = special_tabulation(engine_or_default(engine), job)
    margin = margin_of_error(job.noise)
    verdict = None
    if claimed_count is not None:
        estimate = _only_estimate(output)
        verdict = Verdict(claimed=claimed_count, estimate=estimate, agrees=abs(estimate - claimed_count) <= margin)
    return SpecialTable(
        uri=job.charge.output,
        margin_of_error=margin,
        budget=job.budget,
        unit=unit_of(plan.product),
        cap_note=cap_note(plan.product),
        private=plan.private,
        was_there=was_there,
        verdict=verdict,
    )


def _only_estimate(uri: str) -> int:
    folder, name = file_at(uri)
    rows = csv.DictReader(io.StringIO(folder.read(name).decode()))
    return int(next(rows)["estimate"])
