"""A folder of code lists in the Census Bureau's layout, as the `codes` and the `list` of a product's `groups`."""

import csv
import io
from collections import defaultdict
from typing import Any

from das.errors import BadInput
from das.files.folder import Folder
from das.files.places import folder_at
from das.files.tables import open_table
from das.model.codes import tidy
from das.model.document import Node
from das.model.schema import canonical

Lists = dict[str, Any]  # the keys `codes` and `list`
_CODES = "race-and-ethnicity-codes.txt"
_MEMBERS = "race-and-ethnicity-code-to-iteration.txt"
_GROUPS = {"race": "race-characteristic-iterations.txt", "ethnicity": "ethnicity-characteristic-iterations.txt"}
_CODE, _ID, _NAME = "RACE_ETH_CODE", "ITERATION_CODE", "ITERATION_NAME"
_TIERS = {"1": "regional", "2": "detailed"}  # by LEVEL
_UNPUBLISHED = "0"  # the LEVEL of the major races
_MAX_BYTES = 20_000_000  # of each file


def read_lists(uri: str) -> Lists:
    """Read the four files of a folder. The order of their rows makes no difference."""
    folder = folder_at(uri)
    if not folder.exists(_CODES) and folder.exists(f"groups/{_CODES}"):
        raise BadInput(f"groups.path: the lists are one folder down. Give {folder.uri}/groups.")
    codes = {row[_CODE] for row in _rows(folder, _CODES, [_CODE])}
    known = set(map(canonical, codes))
    members = defaultdict(set)
    for row in _rows(folder, _MEMBERS, [_ID, _CODE]):
        if canonical(row[_CODE]) not in known:
            raise BadInput(f"{folder.uri}/{_MEMBERS} has the code {row[_CODE]!r}, which {_CODES} lacks. Add it there.")
        members[canonical(row[_ID])].add(row[_CODE])
    groups: dict[str, Any] = {}
    for trait, name in _GROUPS.items():
        for row in _rows(folder, name, _group_columns(trait)):
            where = Node(row, row[_ID], source=f"{folder.uri}/{name}")
            if where["LEVEL"].choice(_UNPUBLISHED, *_TIERS) == _UNPUBLISHED:
                continue
            if row[_ID] in groups or not row[_ID]:
                where.fail(f"this {_ID} is blank, or is listed twice. Give each group one of its own.")
            groups[row[_ID]] = _group(where, trait, sorted(members[canonical(row[_ID])]))
    return {"codes": sorted(codes), "list": dict(sorted(groups.items()))}


def _group_columns(trait: str) -> list[str]:
    alone = ["ALONE"] if trait == "race" else []
    return [_ID, _NAME, "LEVEL", *alone, "DETAILED_ONLY", "COARSE_ONLY"]


def _group(row: Node, trait: str, codes: list[str]) -> dict[str, Any]:
    """Turn a row of the Bureau's into an entry of `groups.list`."""
    if not codes:
        row.fail(f"{_MEMBERS} gives this group no code. Add its codes there, or remove it here.")
    if row["COARSE_ONLY"].flag():
        row.fail("a group's areas must add up to its state's count, so COARSE_ONLY cannot be True. Make it False.")
    return {
        "name": row[_NAME].text(),
        "trait": trait,
        "tier": _TIERS[row["LEVEL"].text()],
        "alone": str(trait == "race" and row["ALONE"].flag()).lower(),
        "rare": str(row["DETAILED_ONLY"].flag()).lower(),
        "codes": codes,
    }


def _rows(folder: Folder, name: str, columns: list[str]) -> list[dict[str, str]]:
    if not folder.exists(name):
        others = ", ".join([_CODES, _MEMBERS, *_GROUPS.values()])
        raise BadInput(f"groups.path: there is no {folder.uri}/{name}. Name a folder that has {others}.")
    if folder.size(name) > _MAX_BYTES:
        raise BadInput(f"{folder.uri}/{name} has over {_MAX_BYTES:,} bytes, which is the limit. Check the path.")
    rows = []
    for batch in open_table(folder, name, columns).batches(columns):
        rows += [dict(zip(columns, row)) for row in zip(*(tidy(values).to_pylist() for values in batch.columns))]
    if not rows:
        raise BadInput(f"{folder.uri}/{name} has no rows. Save the whole list again.")
    return rows


def write_lists(folder: Folder, lists: Lists) -> None:
    """Write what `read_lists` reads."""
    groups, level_of = lists["list"], {tier: level for level, tier in _TIERS.items()}
    _write(folder, _CODES, [_CODE, "RACE_ETH_NAME"], [{_CODE: code, "RACE_ETH_NAME": code} for code in lists["codes"]])
    pairs = [{_ID: id_, _CODE: code} for id_, group in groups.items() for code in group["codes"]]
    _write(folder, _MEMBERS, [_ID, _CODE], pairs)
    for trait, name in _GROUPS.items():
        rows = [
            {
                _ID: id_,
                _NAME: group["name"],
                "LEVEL": level_of[group["tier"]],
                "ALONE": group["alone"].title(),
                "DETAILED_ONLY": group["rare"].title(),
                "COARSE_ONLY": "False",
            }
            for id_, group in groups.items()
            if group["trait"] == trait
        ]
        _write(folder, name, _group_columns(trait), rows)


def _write(folder: Folder, name: str, columns: list[str], rows: list[dict[str, str]]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, delimiter="|", lineterminator="\n", extrasaction="ignore")
    writer.writeheader()
    writer.writerows(rows)
    folder.write(name, text.getvalue().encode())


def with_lists(document: dict[str, Any], lists: Lists) -> dict[str, Any]:
    """Put lists into a product's document, in place of any that it has or names. Its plan's digest then covers them."""
    own = {key: node.value for key, node in Node(document)["groups"].items() if key not in ("path", *lists)}
    return document | {"groups": own | lists}
