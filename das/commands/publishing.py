"""The commands that publish from a release. None can reach confidential data."""

from collections.abc import Sequence
from dataclasses import dataclass

from das import progress
from das.commands.arguments import check_some, one_of
from das.commands.status import unfinished_run
from das.errors import BadInput
from das.files.folder import Folder
from das.files.outputs import new_file_at, new_output
from das.files.places import folder_at
from das.files.report_csv import write_csv
from das.model.neighbours import cap_note
from das.model.product import refuse_groups
from das.public.publish.areas import AreaChoice, assign
from das.public.publish.averages import average_rows, denominator_of
from das.public.publish.blocks import Blocks
from das.public.publish.catalog import doubts_about
from das.public.publish.formats import ddhc
from das.public.publish.formats.nmf_export import export_nmf
from das.public.publish.formats.nmf_layout import RUNS, STATE_TOTALS
from das.public.publish.formats.records import export_records, records_file
from das.public.publish.formats.summary_files import export_summary_files
from das.public.publish.groups import (
    LIST_OF_GROUPS,
    groups_named,
    level_named,
    reading_notes,
    rejoined,
    tables_named,
    write_group_tables,
)
from das.public.publish.left_out import left_out
from das.public.publish.margins import margin_notes
from das.public.publish.outlines import outlines_of
from das.public.publish.provenance import PROVENANCE, warnings, write_provenance
from das.public.publish.query import estimate_rows, marked_for_research
from das.public.publish.questions import ask
from das.public.publish.table_maps import ESTIMATED, TableMap
from das.public.publish.tabulate import choose_sum, choose_tables, table_areas, table_files, write_tables
from das.store.linked import LinkedPart, open_parts
from das.store.release import MANIFEST, Release, check_not_in_a_release, open_release, open_sealed
from das.store.replicates import Replicates, open_replicates

LAYOUTS = ("mdf_text", "ppmf", "pl94", "bureau_nmf", "ddhc")
EVERY_LEVEL = AreaChoice()


@dataclass(frozen=True)
class Answered:
    """A CSV file of estimates."""

    uri: str
    rows: int
    left_out: list[str]  # a sentence for each plan that leaves some records in no area
    map_uri: str | None
    cap_note: str  # empty unless the product has a cap on households


@dataclass(frozen=True)
class Tabulated:
    """A folder of tables."""

    uri: str
    tables: list[str]
    paths: list[str]  # in the folder, without .csv or .parquet
    notes: list[str]  # on plans that leave records in no area, on what is unconfirmed, and on any margins
    warnings: list[str]  # one for each reason why a release has no guarantee


@dataclass(frozen=True)
class Exported:
    """A folder of files in one of the Bureau's layouts."""

    uri: str
    files: list[str]
    warnings: list[str]  # one for each reason why a release has no guarantee


def query(
    release: str,
    output: str,
    *,
    areas: AreaChoice,
    table: str | None = None,
    cells: str | None = None,
    minus: str | None = None,
    over: str | None = None,
    definitions: str | None = None,
    per: Sequence[str] = (),
) -> Answered:
    """Write unbiased estimates, with their standard errors and 90% intervals, to a CSV file.

    They are of a table, by default the total; or of a sum of `cells`, less the sum `minus`, divided by the sum `over`.
    The table may be one in the file of `definitions`. If the areas have shapes, a map goes beside the file.
    If the table is an average, `per` has the release that gives its denominator.
    """
    sealed = open_sealed(release)
    if sealed.product.groups:
        raise refuse_groups(release, cannot="be queried")
    check_not_in_a_release(output)
    folder, name = new_file_at(output)
    try:
        question = ask(sealed.product, table, cells=cells, minus=minus, over=over, definitions=definitions)
    except BadInput as error:
        if per:
            raise BadInput(f"{error} List the release of the table first, and its denominator's second.") from None
        raise
    denominator = denominator_of(question, sealed, [*map(open_sealed, per)], definitions)
    if per and denominator is None:
        raise BadInput(f"{question.name} is no average, so it is of one release. Give just that.")
    if denominator and areas.shapes is not None:
        raise BadInput(f"{question.name} is an average, which das does not draw. Leave out shapes.path.")
    if not sealed.folder.exists(MANIFEST):
        progress.say(
            f"{sealed.folder.uri} has no {MANIFEST}, so it is not a release. These are its sealed measurements."
        )
        if found := unfinished_run(release):
            progress.say(str(found))
    blocks = Blocks(sealed)
    assignment = assign(blocks, areas)
    with_plan, marked = len(assignment.plans) > 1, sealed
    tables = estimate_rows(sealed, question, assignment, with_plan=with_plan)
    if denominator:
        other, below = denominator.release, denominator.question
        bottom = estimate_rows(other, below, assign(Blocks(other), areas), with_plan=with_plan)
        tables = iter([average_rows(question, tables, denominator, bottom)])
        marked = sealed if other.plan.private else other
    table_map, map_name = None, f"{name.removesuffix('.csv')}.png"
    if areas.shapes is not None:
        new_file_at(f"{folder.uri}/{map_name}")
        outlines = outlines_of(blocks, areas.shapes)
        table_map = TableMap(sealed, question, assignment, outlines, shown=ESTIMATED)
        tables = table_map.passing(tables)
    with folder.writing(name) as stream:
        rows = write_csv(stream, (marked_for_research(marked, each) for each in tables))
        if table_map:
            folder.put(map_name, table_map.draw().png())
    map_uri = f"{folder.uri}/{map_name}" if table_map else None
    return Answered(
        f"{folder.uri}/{name}", rows, left_out(sealed, assignment), map_uri=map_uri, cap_note=cap_note(sealed.product)
    )


def tabulate(
    releases: Sequence[str],
    output: str,
    *,
    tables: Sequence[str] = (),
    areas: AreaChoice = EVERY_LEVEL,
    cells: str | None = None,
    minus: str | None = None,
    over: str | None = None,
    replicates: Sequence[str] = (),
    definitions: str | None = None,
    groups: Sequence[str] = (),
) -> Tabulated:
    """Write tables as CSV and Parquet, and as maps if the areas have shapes. By default they are the products' own.

    `cells`, `minus` and `over` ask for one more, as they do of `query`. With a folder of `replicates` for each
    release, every figure gets a 90% interval. `definitions` is a file of further named tables, which are then the
    default. A release of groups takes only `tables`, a geolevel, and the `groups` to keep.
    """
    opened, folder = _open(releases, output)
    if of_groups := next((release for release in opened if release.product.groups), None):
        if len(opened) > 1:
            raise BadInput(
                f"{of_groups.folder.uri} is a release of groups. Tabulate it alone, with its own output.path."
            )
        if cells or minus or over or replicates or definitions or areas != AreaChoice(geolevel=areas.geolevel):
            raise refuse_groups(of_groups.folder.uri, cannot="take any key here but query, geolevel and group")
        return _tabulate_groups(of_groups, folder, tables=tables, geolevel=areas.geolevel, groups=groups)
    if groups:
        raise BadInput("group is for a release of groups, such as one of ddhc_a. Leave it out.")
    has_sum = bool(cells or minus or over)
    wanted = []
    if tables or definitions is not None or not has_sum:
        wanted = choose_tables(opened, list(tables), definitions)
    if has_sum:
        wanted.append(choose_sum(opened, cells=cells, minus=minus, over=over))
    used = {release.identity: release for table in wanted for release in table.releases}
    reruns = _replicates_by_release(replicates, opened, used=list(used))
    assigned = {uri: table_areas(release, areas) for uri, release in used.items()}
    notes = [
        sentence
        for uri, release in used.items()
        for assignment in assigned[uri].assignments.values()
        for sentence in left_out(release, assignment)
    ]
    notes += doubts_about([table.listed for table in wanted if table.listed])
    for uri, each in reruns.items():
        notes += margin_notes(each, [table.question for table in wanted if table.release.identity == uri])
    with new_output(folder, writes=[*table_files(assigned.values()), *PROVENANCE]):
        paths = write_tables(folder, wanted, assigned, reruns)
        write_provenance(folder, opened, notes)
    names = [table.name for table in wanted]
    return Tabulated(folder.uri, tables=names, paths=paths, notes=notes, warnings=warnings(opened))


def _tabulate_groups(
    release: Release, folder: Folder, *, tables: Sequence[str], geolevel: str | None, groups: Sequence[str]
) -> Tabulated:
    grouping = release.product.grouping
    named = [table for name in tables for table in tables_named(release.product, name)]
    wanted = list(dict.fromkeys(named)) or grouping.tables
    levels = [level_named(grouping, geolevel)] if geolevel else range(len(grouping.levels))
    kept = groups_named(grouping, rejoined(grouping, groups))
    notes = reading_notes(grouping, levels, kept)
    writes = [*(grouping.levels[level].name for level in levels), f"{LIST_OF_GROUPS}.*", *PROVENANCE]
    with new_output(folder, writes=writes):
        paths = write_group_tables(folder, release, wanted, levels, kept)
        write_provenance(folder, [release], notes)
    names = [table.name for table in wanted]
    return Tabulated(folder.uri, tables=names, paths=paths, notes=notes, warnings=warnings([release]))


def _replicates_by_release(uris: Sequence[str], releases: list[Release], used: list[str]) -> dict[str, Replicates]:
    """Open folders of replicates, by their releases' URIs. If there are any, each release that is `used` needs one."""
    if uris and any(isinstance(release, LinkedPart) for release in releases):
        raise BadInput("A linked release has no replicates. For margins, tabulate the releases that it was made from.")
    opened = [open_replicates(uri, releases) for uri in uris]
    found = {each.release.folder.uri: each for each in opened}
    if len(found) < len(opened):
        raise BadInput("replicates lists two folders of one release. Give one for each release.")
    if found and (lacking := [uri for uri in used if uri not in found]):
        raise BadInput(f"replicates has no folder for {lacking[0]}. List one for each release, or tabulate it apart.")
    return found


def export(releases: Sequence[str], output: str, *, layout: str) -> Exported:
    """Write releases in one of the Bureau's `LAYOUTS`."""
    one_of(LAYOUTS, layout, key="format")
    opened, folder = _open(releases, output)
    for release in opened:
        if release.product.groups and layout != "ddhc":
            raise BadInput(f"{release.folder.uri} has tables of groups and no microdata. Its layout is format=ddhc.")
    with new_output(folder, writes=[*_exported_names(layout, opened), *PROVENANCE]):
        if layout == "ddhc":
            for release in opened:
                ddhc.export_groups(release, folder)
        elif layout == "bureau_nmf":
            for release in opened:
                export_nmf(open_release(release.folder.uri), folder)  # which refuses a linked one
        elif layout == "pl94":
            export_summary_files(opened, folder)
        else:
            export_records(layout, opened, folder)
        write_provenance(folder, opened)
    return Exported(folder.uri, files=list(folder.list()), warnings=warnings(opened))


def _exported_names(layout: str, releases: list[Release]) -> list[str]:
    if layout == "bureau_nmf":
        return [*RUNS.values(), STATE_TOTALS]
    if layout == "ddhc":
        return [ddhc.FILES]
    if layout == "pl94":
        return ["??geo2020.pl", "??0000[123]2020.pl"]
    return [records_file(layout, release) for release in releases]


def _open(releases: Sequence[str], output: str) -> tuple[list[Release], Folder]:
    opened = [part for uri in check_some(releases) for part in open_parts(uri)]
    if len({release.product.namesake for release in opened}) < len(opened):
        raise BadInput("release lists two releases of one product. Give each its own output.path.")
    check_not_in_a_release(output)
    return opened, folder_at(output)
