"""The tuned detailed presets beside their namesakes under TopDown: `python -m benchmarks.dhc_tuned [INPUT]`.

The input is Rhode Island's made-up households, unless a folder is named. All the draws share one given release.
"""

import sys
import tempfile

import numpy as np
import pandas as pd

from benchmarks.common import quietly, real_input, report
from das import api
from das.commands.plans import PlanChoice, plan_of
from das.confidential.studies.report_areas import StudyAreas
from das.confidential.studies.trials import simulate, trial_of
from das.engine.local import Local
from das.files.places import folder_at
from das.public.planning.scored_tables import scored_table
from das.store.release import open_release

KINDS = ["state", "county", "tract", "block_group", "block"]
BUREAU_DRAWS, DRAWS = 2, 4
# Besides each preset's own tables, some that it does not measure below the root.
OTHERS = {"dhc_persons": ["sex*age*hispanic*race", "detailed"], "dhc_households": ["race*size*type", "detailed"]}


def shares(namesake: str, source: str, given: str, scratch: str) -> pd.DataFrame:
    """The tuned preset's errors over the namesake's, by table and kind of area."""
    engine, errors = Local(), []
    theirs, ours = (plan_of(PlanChoice(product=name), has_test_seed=True) for name in (namesake, f"{namesake}_tuned"))
    names = [table.name for table in ours.product.tables if table.axes] + OTHERS[namesake]
    tables = [scored_table(ours.product, name) for name in names]
    for plan, estimator, draws in ((theirs, "topdown", BUREAU_DRAWS), (ours, "bayes", DRAWS)):
        folders = {"work": folder_at(f"{scratch}/work"), "scratch": folder_at(f"{scratch}/{plan.digest}")}
        trial = trial_of(engine, plan, source, areas=StudyAreas(), earlier=open_release(given), **folders)
        found = simulate(engine, [trial], plan, estimator=estimator, tables=tables, seeds=range(100, 100 + draws))
        errors.append(pd.DataFrame(found.mean(axis=0).reshape(-1, len(names)).T, names, list(trial.kinds))[KINDS])
    return errors[1] / errors[0].replace(0, np.nan)


def main(source: str) -> None:
    with tempfile.TemporaryDirectory() as scratch, quietly():
        keys = f"input.path={source}", "noise.test_seed=100", "engine=local"
        persons, units = f"{scratch}/persons", f"{scratch}/units"
        api.run(*keys, f"output.path={persons}", "product=pl94_persons_tuned")
        api.run(*keys, f"output.path={units}", "product=pl94_units", "estimator=gls", f"given.release={persons}")
        found = [shares("dhc_persons", source, persons, scratch), shares("dhc_households", source, units, scratch)]
    report("dhc_tuned", pd.concat(found).reset_index(names="table").to_dict("records"))


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else str(real_input("rhode_island_households")))
