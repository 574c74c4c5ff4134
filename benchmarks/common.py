"""Where the real data is, and how results are shown."""

import contextlib
import io
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("DAS_DATA", ROOT.parent / "shared" / "data"))
RESULTS = ROOT / "out" / "benchmarks"
PLACE = ["TABBLKST", "TABBLKCOU", "TABTRACTCE", "TABBLK"]


def real_input(name: str) -> Path:
    if not (DATA / name).is_dir():
        sys.exit(f"There is no {DATA / name}. Set DAS_DATA to a folder that holds that input.")
    return DATA / name


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        yield


def counted(persons: Path) -> pd.DataFrame:
    """Counts by block and cell, with the block's GEOID and its Hispanic-by-race group."""
    rows = pd.read_parquet(persons).groupby([*PLACE, "GQTYPE_PL", "VOTING_AGE", "CENHISP", "CENRACE"]).size()
    rows = rows.reset_index(name="count")
    group = (rows.CENHISP.astype(int) - 1) * 63 + rows.CENRACE.astype(int) - 1
    cell = (rows.GQTYPE_PL.astype(int) * 2 + rows.VOTING_AGE.astype(int) - 1) * 126 + group
    geoid = rows.TABBLKST + rows.TABBLKCOU + rows.TABTRACTCE + rows.TABBLK
    return pd.DataFrame({"GEOID": geoid, "group": group, "cell": cell, "count": rows["count"]})


def report(name: str, rows: list[dict[str, Any]]) -> None:
    """Print a Markdown table, and keep it and its JSON in `RESULTS`."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    cells = [[_shown(row.get(column, "")) for column in columns] for row in rows]
    table = "".join(f"| {' | '.join(line)} |\n" for line in [columns, ["---"] * len(columns), *cells])
    RESULTS.mkdir(parents=True, exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps(rows, indent=1) + "\n")
    (RESULTS / f"{name}.md").write_text(table)
    print(f"\n{name}\n\n{table}", flush=True)


def _shown(value: Any) -> str:
    return f"{value:,.{2 if abs(value) < 1000 else 0}f}" if isinstance(value, float) else str(value)
