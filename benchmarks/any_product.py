"""Products past exact GLS: whether the standard errors of `das query` are right, and each estimator's error.

Name some estimators as arguments to run only those.
"""

import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import quietly, real_input, report
from das import api, open_release
from das.public.estimate.basis import basis_for
from das.store.release import open_sealed

DRAWS = 40
ESTIMATED_DRAWS = 6  # of those, the ones that every estimator makes a release of
ESTIMATORS = ("topdown", "gls", "bayes")
DISTRICTS = 6
SURVEY = """
name: survey
geography: {columns: [ST, PUMA], levels: {nation: 0, state: ST, puma: PUMA}}
attributes:
  sex: {column: SEX, codes: 1..2}
  age: {column: AGEP, codes: 0..99}
  marital: {column: MSP, codes: {Married: 1..2, Widowed: 3, Divorced: 4, Separated: 5, Never married: [6, N]}}
  school: {column: EDU, codes: {Below high school: [N, 1..4], High school: 5..7, Degree: 8..12}}
  race: {column: RAC1P, codes: {White: 1, Black: 2, AIAN: 3..5, Asian: 6, NHPI: 7, Other: 8, Two or more: 9}}
recodes:
  band: {of: age, starts: [0, 5, 15, 25, 35, 45, 55, 65, 75]}
structural_zeros:
  - {age: 0..14, marital: [Married, Widowed, Divorced, Separated]}
  - {age: 0..14, school: [High school, Degree]}
exact_totals: state
tables: [total, sex*age, sex*band*marital, band*school, race, race*marital]
budget:
  rho: 1
  geolevels: {nation: 1/5, state: 3/10, puma: 1/2}
  queries: {total: 1/10, race: 1/10, sex*age: 1/5, sex*band*marital: 1/5, band*school: 1/5, detailed: 1/5}
"""


@dataclass(frozen=True)
class Case:
    """A product, its input, and the tables whose standard errors are checked."""

    name: str
    product: Path
    source: Path
    asked: tuple[str, ...]

    def measure(self, output: Path, *keys: str) -> None:
        api.measure(f"product={self.product}", f"input.path={self.source}", f"output.path={output}", *keys)


def estimated(measurements: Path, estimator: str) -> Any:
    output = measurements.with_name(estimator)
    api.estimate(f"release={measurements}", f"output.path={output}", f"estimator={estimator}")
    return open_release(output)


def off_the_spine(truth: Any) -> pd.DataFrame:
    """Deal the lowest areas out at random to some districts."""
    areas = truth.table(geolevel=truth.geolevels[-1]).area
    return pd.DataFrame({"GEOID": areas, "district": np.random.default_rng(0).permutation(len(areas)) % DISTRICTS + 1})


def queried(measurements: Path, table: str, key: str) -> pd.DataFrame:
    output = measurements.with_name("answers.csv")
    output.unlink(missing_ok=True)
    api.query(f"release={measurements}", f"query={table}", key, f"output.path={output}")
    return pd.read_csv(output)


def study(case: Case, scratch: Path, estimators: Sequence[str]) -> tuple[list[dict], list[dict]]:
    """Give the rows of both reports."""
    case.measure(scratch / "truth/nmf", "noise.test_seed=0", "budget.rho=1000000")  # which is to draw no noise
    truth, product = estimated(scratch / "truth/nmf", "topdown"), open_sealed(f"{scratch}/truth/nmf").product
    assert basis_for(product, []).obstacle
    off_the_spine(truth).to_csv(scratch / "plan.csv", index=False)
    areas = {level: (f"geolevel={level}", {"geolevel": level}) for level in truth.geolevels}
    areas["off the spine"] = (f"areas.path={scratch}/plan.csv", {"areas": scratch / "plan.csv"})
    tables = [table.name for table in product.tables]
    true = {
        (table, name): truth.table(table, **choice)["count"]
        for table in {*tables, *case.asked}
        for name, (_, choice) in areas.items()
    }

    standardised: dict[tuple[str, str], list[pd.Series]] = defaultdict(list)
    errors: dict[tuple[str, str], list[dict[str, float]]] = defaultdict(list)
    for seed in range(DRAWS):
        with tempfile.TemporaryDirectory() as folder:
            measurements = Path(folder, "nmf")
            case.measure(measurements, f"noise.test_seed={seed}")
            for table in case.asked:
                for name, (key, _) in areas.items():
                    found = queried(measurements, table, key)
                    error, is_exact = found.estimate - true[table, name], found.std_error == 0
                    assert error.notna().all() and not error[is_exact].any()
                    standardised[table, name].append((error / found.std_error)[~is_exact])
            for estimator in estimators if seed < ESTIMATED_DRAWS else ():
                release = estimated(measurements, estimator)
                for table in tables:
                    gaps = {
                        name: release.table(table, **choice)["count"] - true[table, name]
                        for name, (_, choice) in areas.items()
                    }
                    errors[table, estimator].append({name: gap.abs().mean() for name, gap in gaps.items()})

    pooled = {key: pd.concat(draws) for key, draws in standardised.items()}
    spreads = [
        {"table": table, "areas": name, "figures": len(z), "spread": f"{z.std():.3f}", "mean": f"{z.mean():.3f}"}
        for (table, name), z in pooled.items()
        if len(z)
    ]
    means = [
        {"table": table, "estimator": estimator, **pd.DataFrame(errors[table, estimator]).mean().to_dict()}
        for table in tables
        for estimator in estimators
    ]
    overall = pd.DataFrame(means).drop(columns="table").groupby("estimator", sort=False).mean().reset_index()
    return spreads, means + [{"table": "their mean", **row} for row in overall.to_dict("records")]


def main() -> None:
    census, survey = real_input("made_up_census"), real_input("acs_nist_2019")
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "survey.yaml").write_text(SURVEY)
        for case in (
            Case("census", census / "persons.yaml", census, ("total", "sex*age", "age5*marst", "edu*rel")),
            Case("survey", Path(scratch, "survey.yaml"), survey, ("total", "sex*age", "band*marital", "race*school")),
        ):
            with quietly():
                spreads, means = study(case, Path(scratch, case.name), sys.argv[1:] or ESTIMATORS)
            report(f"any_product_{case.name}_standardised_errors", spreads)
            report(f"any_product_{case.name}_mean_absolute_errors", means)


if __name__ == "__main__":
    main()
