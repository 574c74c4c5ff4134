"""The estimators side by side on the detailed persons product, from one set of measurements."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import PLACE, quietly, real_input, report
from das import api

LEVELS = {"county": 5, "tract": 11, "block group": 12, "block": 15}
BAND_STARTS = [5, 10, 15, 18, 20, 21, 22, 25, 30, 35, 40, 45, 50, 55, 60, 62, 65, 67, 70, 75, 80, 85]
TABLES = {
    "sex": ["QSEX"],
    "sex by age bands": ["QSEX", "band"],
    "sex by single years": ["QSEX", "QAGE"],
    "the bands by origin and race": ["QSEX", "band", "CENHISP", "race"],
    "relationship": ["RELSHIP"],
}


def persons(path: Path) -> pd.DataFrame:
    rows = pd.read_parquet(path).astype(dict.fromkeys(PLACE, str))
    geoids = rows.TABBLKST + rows.TABBLKCOU + rows.TABTRACTCE + rows.TABBLK
    rows = rows[["QSEX", "QAGE", "CENHISP", "CENRACE", "RELSHIP"]].astype(int)
    areas = {level: geoids.str[:width].astype("int64") for level, width in LEVELS.items()}
    return rows.assign(band=np.searchsorted(BAND_STARTS, rows.QAGE, "right"), race=rows.CENRACE.clip(upper=7), **areas)


def errors(truth: pd.DataFrame, found: pd.DataFrame) -> pd.DataFrame:
    """The absolute errors of each table's cells, added up, in the average area of each level."""

    def error(level: str, columns: list[str]) -> float:
        gaps = truth.value_counts([level, *columns]).sub(found.value_counts([level, *columns]), fill_value=0)
        return gaps.abs().sum() / truth[level].nunique()

    return pd.DataFrame({level: {name: error(level, by) for name, by in TABLES.items()} for level in LEVELS})


def main() -> None:
    source = real_input("rhode_island_households")
    truth, found = persons(source / "persons.parquet"), {}
    with tempfile.TemporaryDirectory() as scratch, quietly():
        keys = f"input.path={source}", "noise.test_seed=1"
        api.run(*keys, f"output.path={scratch}/given")
        api.measure(*keys, f"output.path={scratch}/nmf", "product=dhc_persons", f"given.release={scratch}/given")
        for estimator in ("topdown", "gls", "bayes"):
            api.estimate(f"release={scratch}/nmf", f"output.path={scratch}/{estimator}", f"estimator={estimator}")
            found[estimator] = errors(truth, persons(Path(scratch, estimator, "microdata")))
    rows = [
        {
            "table": table,
            **{
                level: ", ".join(
                    f"{found[name].loc[table, level] / found['topdown'].loc[table, level]:.2f}"
                    for name in ("gls", "bayes")
                )
                for level in LEVELS
            },
        }
        for table in TABLES
    ]
    report("dhc_accuracy", rows)


if __name__ == "__main__":
    main()
