"""The tables of a release of groups, as rows for people: with names, labels and margins of error."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np
import pyarrow as pa

from das.errors import BadInput, suggest
from das.files.folder import Folder
from das.files.report_csv import beside
from das.model.arrays import Bools, as_arrow
from das.model.groups.grouping import Grouping, Table
from das.model.groups.statement import suppression_text
from das.model.intervals import Z_90
from das.public.publish.questions import cell_labels
from das.public.publish.written import table_writer
from das.store.group_areas import read_areas
from das.store.group_tables import level_files, read_counts
from das.store.release import Release

LIST_OF_GROUPS = "groups"  # the name of its file


def table_named(grouping: Grouping, name: str) -> Table:
    """Find a table by its name, in any case, or refuse."""
    for table in grouping.tables:
        if table.name.lower() == name.lower():
            return table
    raise BadInput(f"This release has no table {name!r}. {suggest(name, [table.name for table in grouping.tables])}")


def level_named(grouping: Grouping, name: str) -> int:
    """Find a level by its name, or by that of the geography's column that it is made from, or refuse."""
    for number, level in enumerate(grouping.levels):
        if name.lower() in (level.name.lower(), (level.column or "").lower()):
            return number
    raise BadInput(f"This release has no geolevel {name!r}. {suggest(name, [level.name for level in grouping.levels])}")


def groups_named(grouping: Grouping, words: Sequence[str]) -> Bools:
    """Flag the groups that some codes, names or patterns such as `Navajo*` mean. With no word, flag them all."""
    flags = np.full(len(grouping), not words)
    for word in words:
        pattern = word.strip().lower().replace("[", "[[]")
        own = [word == group.id or fnmatchcase(group.name.lower(), pattern) for group in grouping.groups]
        if not any(own):
            raise BadInput(f"No group has the code or the name {word!r}. Try a pattern, such as '*{word.strip('*')}*'.")
        flags |= own
    return flags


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


def reading_notes(grouping: Grouping) -> list[str]:
    """Say what a reader of the tables must know."""
    return ["Groups overlap, so their counts cannot be added together.", suppression_text(grouping)]
