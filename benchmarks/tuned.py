"""The tuned preset beside the Bureau's method on real data: `python -m benchmarks.tuned [ESTIMATOR [RHO ...]]`.

At a smaller rho, the blocks keep their part of the budget, and the levels above them shrink in proportion.
An error counts as worse if it is over 1.02 of the Bureau's, by more than 2.5 standard errors of a comparison between
four draws and twelve. Kinds with under 25 areas are left out of that, and of the mean.
"""

import sys
import tempfile
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from benchmarks.common import real_input, report
from das.commands.plans import PlanChoice, plan_of
from das.confidential.studies.report_areas import StudyAreas
from das.confidential.studies.trials import simulate, trial_of
from das.engine.local import Local
from das.files.places import folder_at
from das.model.budget import Shares
from das.model.plan import Plan
from das.public.planning.scored_tables import TRIBAL_PARTS, scored_table

INPUTS = {"Rhode Island": "rhode_island_2010", "Alaska": "alaska_2000"}
TABLES = ("total", "votingage", "hispanic", "P1", "P2", "P3", "P4", "P5", "detailed")
AREAS = StudyAreas(columns=("PLACE", "COUSUB", "SLDL", "AIANHH"))
BUREAU_DRAWS, DRAWS = 24, 8
SMALLER = ("1.2", "1.15", "1.1")


def at_rho(plan: Plan, rho: Fraction) -> Plan:
    """Spend less above the blocks. The tribal paths keep the same root."""
    budget = plan.product.budget
    scale = budget.total / rho
    root = budget.level_shares[0] * (1 - budget.level_shares[-1] * scale) / (1 - budget.level_shares[-1])

    def smaller(shares: Shares) -> Shares:
        _, *between, blocks = shares.levels
        rest = (1 - root - blocks * scale) / sum(between)
        return shares._replace(levels=(root, *(share * rest for share in between), blocks * scale))

    usual, tribal = map(smaller, budget.all_shares)
    budget = replace(budget, total=rho, level_shares=usual.levels, tribal=tribal)
    return replace(plan, product=replace(plan.product, budget=budget))


def compare(place: str, estimator: str, rhos: list[Fraction], scratch: str) -> list[dict[str, Any]]:
    engine, source = Local(), str(real_input(INPUTS[place]))
    bureau = plan_of(PlanChoice(spine="bureau2020"), has_test_seed=True)
    tuned = plan_of(PlanChoice(product="pl94_persons_tuned"), has_test_seed=True)
    tables = [scored_table(tuned.product, name) for name in TABLES]
    work = folder_at(f"{scratch}/work")
    theirs, ours = (
        trial_of(
            engine, plan, source, work=work, scratch=folder_at(f"{scratch}/{plan.digest}"), areas=AREAS, earlier=None
        )
        for plan in (bureau, tuned)
    )
    names = np.array([f"{kind}/{table}" for kind in ours.kinds for table in TABLES])
    is_judged = np.repeat([areas.max() + 1 >= 25 for areas in ours.kinds.values()], len(TABLES))
    tribal = names == f"{TRIBAL_PARTS}/total"
    draws = simulate(engine, [theirs], bureau, estimator="topdown", tables=tables, seeds=range(BUREAU_DRAWS))
    target = draws.mean(axis=0)
    allowed = 1.02 + 2.5 * draws.std(axis=0, ddof=1)[is_judged] / target[is_judged] * np.sqrt(1 / 12 + 1 / 4)
    rows = []
    for rho in rhos:
        seeds = range(100, 100 + DRAWS * (3 if rho == tuned.product.budget.total else 1))
        errors = simulate(engine, [ours], at_rho(tuned, rho), estimator=estimator, tables=tables, seeds=seeds).mean(
            axis=0
        )
        ratios = errors[is_judged] / target[is_judged]
        rows.append(
            {
                "input": place,
                "rho": f"{float(rho):g}",
                "geometric mean": float(np.exp(np.log(ratios).mean())),
                "largest": f"{ratios.max():.2f} ({names[is_judged][ratios.argmax()]})",
                "worse": ", ".join(names[is_judged][ratios > allowed]) or "none",
                "tribal part's total": float(errors[tribal][0]),
                "the Bureau's": float(target[tribal][0]),
            }
        )
        if rho == tuned.product.budget.total:
            shares = np.divide(errors, target, out=np.full(len(target), np.nan), where=target > 0)
            by_kind = zip(ours.kinds, shares.reshape(-1, len(TABLES)).tolist())
            report(
                f"tuned_{INPUTS[place]}_{estimator}",
                [{"areas": kind, **dict(zip(TABLES, row))} for kind, row in by_kind],
            )
    return rows


def main(estimator: str, rhos: list[Fraction]) -> None:
    rows = []
    for place in INPUTS:
        with tempfile.TemporaryDirectory() as scratch:
            rows += compare(place, estimator, rhos, scratch)
    report(f"tuned_{estimator}", rows)


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "gls", [Fraction(rho) for rho in sys.argv[2:] or ("1.278", *SMALLER)])
