"""Reading and writing inputs and releases with pandas alone, as a user would."""

import hashlib
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from das.cli import main

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
PLACE = ["TABBLKST", "TABBLKCOU", "TABTRACTCE", "TABBLK"]
PERSON = [*PLACE, "GQTYPE_PL", "VOTING_AGE", "CENHISP", "CENRACE"]
UNIT = [*PLACE, "RTYPE", "GQTYPE_PL", "HH_STATUS"]


def das(command, *overrides, **keys):
    """The exit status. In `keys`, input, output and work stand for their paths, and _ for a dot."""
    names = {key: f"{key}.path" if key in ("input", "output", "work") else key.replace("_", ".", 1) for key in keys}
    return main([command, *overrides, *(f"{names[key]}={value}" for key, value in keys.items())])


def das_process(*arguments, **options):
    return subprocess.run([BIN / "das", *map(str, arguments)], capture_output=True, text=True, **options)


def geoid(rows):
    return rows.TABBLKST + rows.TABBLKCOU + rows.TABTRACTCE + rows.TABBLK


def read(folder, name):
    return pd.read_parquet(Path(folder, name))


def in_order(rows, columns):
    return rows[columns].astype(str).sort_values(columns).reset_index(drop=True)


def values(release, kind):
    """Every row of nmf/ or mdf/, whichever file it is in."""
    rows = []
    for file in Path(release, kind).glob("geolevel=*/*.parquet"):
        columns = pq.ParquetFile(file).read().to_pandas().to_dict("list").values()
        rows += [
            (file.parent.name, *(v.tobytes() if hasattr(v, "tobytes") else v for v in row)) for row in zip(*columns)
        ]
    assert rows
    return sorted(rows)


def snapshot(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def village():
    """Two states, five blocks with units (one vacant, one a nursing home) and one block without."""
    blocks = ["440010301001000", "440010301001001", "440010301002000", "440030201001000", "090010101001000"]
    persons = [(block, "0", age, "1", race) for block in blocks[1:] for age, race in ("21", "21", "12", "24")]
    persons += [(blocks[2], "3", "2", "2", "1")] * 3
    units = [(block, "2", "0", "1") for block in blocks[1:]] + [(blocks[0], "2", "0", "2"), (blocks[2], "4", "3", "0")]

    def table(rows, columns):
        return pd.DataFrame([(g[:2], g[2:5], g[5:11], g[11:], *rest) for g, *rest in rows], columns=columns)

    persons = table(persons, PERSON).assign(CENRACE=lambda rows: rows.CENRACE.str.zfill(2))
    geography = pd.DataFrame({"GEOID": [*blocks, "440010301002001"], "PLACE": ["00100", "00200"] * 3})
    return {"persons": persons, "units": table(units, UNIT), "geography": geography}


def detailed_village():
    """The same, with the columns of the detailed products."""
    tables = village()
    persons, units = tables["persons"], tables["units"]
    is_away, is_adult = persons.GQTYPE_PL == "3", persons.VOTING_AGE == "2"
    persons = persons.assign(RELSHIP="20", GQTYPE="000", LIVE_ALONE="2", QSEX="2", QAGE="40")
    persons.loc[~is_adult, ["RELSHIP", "QAGE"]] = "25", "7"
    persons.loc[is_away, ["RELSHIP", "GQTYPE", "LIVE_ALONE"]] = "37", "301", "0"
    household = {"TEN": "1", "HHSIZE": "4", "HHT": "1", "HHSEX": "2", "THHLDRAGE": "3", "THHSPAN": "1", "THHRACE": "01"}
    units = units.assign(GQTYPE="000", VACS="0", **household)
    units.loc[units.HH_STATUS != "1", list(household)] = "0"
    units.loc[units.HH_STATUS == "2", "VACS"] = "1"
    units.loc[units.RTYPE == "4", "GQTYPE"] = "301"
    return tables | {"persons": persons, "units": units}


def write_input(folder, tables, form="parquet"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        (rows.to_parquet if form == "parquet" else rows.to_csv)(Path(folder, f"{name}.{form}"), index=False)
    return folder
