"""The tables of a release of groups, as rows for people: with names, labels and margins of error."""

from collections.abc import Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase

import numpy as np
import pyarrow as pa

from das.errors import BadInput, suggest
from das.files.folder import Folder
from das.files.report_csv import beside
from das.model.arrays import Bools, as_arrow
from das.model.groups.grouping import Grouping, Table
from das.model.intervals import Z_90
from das.model.product import Product
from das.public.publish.questions import cell_labels
from das.public.publish.written import table_writer
from das.store.group_areas import read_areas
from das.store.group_tables import level_files, read_counts
from das.store.release import Release

_BUREAU_TOTALS = {"persons": ("T01001",), "units": ("T03001", "T04001")}  # its names for the table of totals
_MOST_NAMED = 5  # groups, in a message
LIST_OF_GROUPS = "groups"  # the name of its file


def tables_named(product: Product, name: str) -> list[Table]:
    """Find the tables that a name or a pattern such as `T02*` means, in any case, or refuse."""
    grouping = product.grouping
    found = [table for table in grouping.tables if _fits(table.name, name)]
    if not found and name.upper() in _BUREAU_TOTALS.get(product.table, ()):
        return [grouping.tables[0]]
    if not found:
        raise BadInput(f"This release has no table {name!r}. {suggest(name, [each.name for each in grouping.tables])}")
    return found


def _fits(name: str, pattern: str) -> bool:
    return fnmatchcase(name.lower(), pattern.strip().lower().replace("[", "[[]"))


def level_named(grouping: Grouping, name: str) -> int:
    """Find a level by its name, or by that of the geography's column that it is made from, or refuse."""
    for number, level in enumerate(grouping.levels):
        if name.lower() in (level.name.lower(), (level.column or "").lower()):
            return number
    raise BadInput(f"This release has no geolevel {name!r}. {suggest(name, [level.name for level in grouping.levels])}")


def groups_named(grouping: Grouping, words: Sequence[str]) -> Bools:
    """Flag the groups that some codes, names or patterns such as `Navajo*` mean. With no word, flag them all."""
    names, flags = [group.name for group in grouping.groups], np.full(len(grouping), not words)
    for word in words:
        own = _meant_by(grouping, word)
        if not any(own):
            raise BadInput(f"No group has the code or the name {word!r}. {_near(word.strip('* '), names)}")
        flags |= own
    return flags


def rejoined(grouping: Grouping, words: Sequence[str]) -> Sequence[str]:
    """Put together again one name or pattern that the command line cut at its commas. A real list stays as it is."""
    joined = ", ".join(words)
    is_a_name = any(group.name.lower() == joined.lower() for group in grouping.groups)
    is_a_list = all(any(_meant_by(grouping, word)) for word in words)
    if is_a_name or (not is_a_list and any(_meant_by(grouping, joined))):
        return [joined]
    return words


def _meant_by(grouping: Grouping, word: str) -> list[bool]:
    return [word == group.id or _fits(group.name, word) for group in grouping.groups]


def _near(word: str, names: list[str]) -> str:
    """Say which groups a word may have been meant for."""
    near = [name for name in names if word.lower() in name.lower()] or get_close_matches(word[:100], names)
    if not near:
        return "The release's groups() and the file groups.csv of `das tabulate` list them all."
    more = f"; and {len(near) - _MOST_NAMED} more" if len(near) > _MOST_NAMED else ""
    return f"These are near it: {'; '.join(near[:_MOST_NAMED])}{more}. A pattern such as '*{word}*' takes several."


def list_of_groups(grouping: Grouping) -> pa.Table:
    """Give a row for each group."""
    return pa.Table.from_pylist(
        [
            {
                "group": group.id,
                "group_name": group.name,
                "trait": grouping.traits[group.trait].name,
                "tier": grouping.tiers[group.tier],
                "alone": group.is_alone,
                "rare": group.is_rare,
            }
            for group in grouping.groups
        ]
    )


def group_rows(release: Release, table: Table, level: int, wanted: Bools) -> pa.Table:
    """Give a row for each area, wanted group and cell. A group whose table is finer has this one as sums of that."""
    grouping, codes = release.product.grouping, read_areas(release)[level].codes
    found = read_counts(release, level_files(release, level), table, codes)
    found, size = found.take(wanted[found.groups]), table.query.size
    groups, cells = np.repeat(found.groups, size), np.tile(np.arange(size), len(found.groups))
    listed = list_of_groups(grouping)
    ours = {
        "area": as_arrow(codes).take(np.repeat(found.areas, size)),
        **{name: as_arrow(listed[name]).dictionary_encode().take(groups) for name in ("group", "group_name")},
    }
    labels = {name: texts.dictionary_encode().take(cells) for name, texts in cell_labels(table.query).items()}
    counts, errors = found.counts.ravel(), found.errors.ravel()
    margins = np.rint(Z_90 * errors).astype(np.int64)
    figures = {
        "count": counts,
        "std_error": errors,
        "lower": np.maximum(counts - margins, 0),
        "upper": counts + margins,
    }
    return pa.table(beside(beside(ours, labels), figures))


def write_group_tables(
    output: Folder, release: Release, tables: Sequence[Table], levels: Sequence[int], wanted: Bools
) -> list[str]:
    """Write tables as CSV and Parquet, and the list of groups. Returns the tables' paths, without endings."""
    grouping, paths = release.product.grouping, []
    for level in levels:
        for table in tables:
            paths.append(f"{grouping.levels[level].name}/{table.name}")
            with table_writer(output, paths[-1], private=release.plan.private) as write:
                write(group_rows(release, table, level, wanted))
    with table_writer(output, LIST_OF_GROUPS, private=release.plan.private) as write:
        write(list_of_groups(grouping).filter(wanted))
    return paths


def reading_notes(grouping: Grouping, levels: Sequence[int], wanted: Bools) -> list[str]:
    """Say what a reader of some groups' tables at some levels must know."""
    notes = [f"These are {wanted.sum():,} of the {len(grouping):,} groups. They overlap, so do not add them together."]
    if len(grouping.tables) > 1:
        notes.append("A group has rows in a table only where it is large enough for that one, or for a finer one.")
    if not all(grouping.levels[level].is_upper for level in levels):
        notes.append(
            "An area does not show a group that is small there, rare, or of a tier that its level leaves out. So do "
            "not add areas up: use the larger area's own count. The certificate has the rule."
        )
    return notes
