"""The commands that publish from a release. None can reach confidential data."""

from das.api.settings import areas_of, listed, releases_of, settings_of
from das.config import optional, required
from das.errors import BadInput
from das.files.folder import Folder
from das.files.outputs import new_file_at, new_output
from das.files.places import folder_at
from das.files.report_csv import write_csv
from das.model.document import Node
from das.progress import say
from das.public.publish.areas import assign
from das.public.publish.formats.nmf_export import export_nmf
from das.public.publish.formats.nmf_layout import RUNS, STATE_TOTALS
from das.public.publish.formats.records import export_records, records_file
from das.public.publish.formats.summary_files import export_summary_files
from das.public.publish.provenance import PROVENANCE, warnings, write_provenance
from das.public.publish.query import answer_rows
from das.public.publish.questions import LEAST_DENOMINATOR, ask
from das.public.publish.tabulate import choose_tables, table_folders, write_tables
from das.store.release import MANIFEST, Release, check_not_in_a_release, open_release, open_sealed


def query(*overrides: str) -> int:
    """Write unbiased estimates with their standard errors and 90% intervals. Returns the number of rows."""
    settings = settings_of("query", overrides)
    release = open_sealed(required(settings, "release"))
    uri = required(settings, "output.path")
    check_not_in_a_release(uri)
    folder, name = new_file_at(uri)
    cells = (optional(settings, key) for key in ("query", "cells.sum", "cells.minus", "cells.over"))
    question = ask(release.product, *cells)
    if not release.folder.exists(MANIFEST):
        say(f"{release.folder.uri} has no {MANIFEST}, so it is not a release. These are its sealed measurements.")
    with folder.writing(name) as stream:
        rows = write_csv(stream, answer_rows(release, question, assign(release, areas_of(settings))))
    print(f"Wrote {rows:,} estimates to {folder.uri}/{name}, with standard errors and 90% intervals.")
    print("They are for research use. They are not the official counts, and can be fractional or negative.")
    if optional(settings, "cells.over"):
        print(f"A share is blank where its denominator is within {LEAST_DENOMINATOR} standard errors of zero.")
    return rows


def tabulate(*overrides: str) -> list[str]:
    """Write tables as CSV and Parquet. Returns their paths in the output folder, without those endings."""
    settings = settings_of("tabulate", overrides)
    releases, output = _releases_and_output(settings)
    names = [name.text() for name in listed(settings, "query")]
    wanted = choose_tables(releases, names)
    with new_output(output, writes=[*table_folders(releases, areas_of(settings)), "labels.*", *PROVENANCE]):
        written = write_tables(output, wanted, areas_of(settings))
        write_provenance(output, releases)
    levels = ", ".join(dict.fromkeys(name.partition("/")[0] for name in written))
    tables = ", ".join(each.name for each in wanted)
    print(f"Wrote {tables} for {levels} to {output.uri}, as CSV and Parquet.", *warnings(releases), sep="\n")
    return written


def export(*overrides: str) -> list[str]:
    """Write releases in one of the Bureau's layouts. Returns the files' names."""
    settings = settings_of("export", overrides)
    form = Node(required(settings, "format"), "format").choice("mdf_text", "ppmf", "pl94", "bureau_nmf")
    releases, output = _releases_and_output(settings)
    with new_output(output, writes=[*_exported_names(form, releases), *PROVENANCE]):
        if form == "bureau_nmf":
            for release in releases:
                export_nmf(release, output)
        elif form == "pl94":
            export_summary_files(releases, output)
        else:
            export_records(form, releases, output)
        write_provenance(output, releases)
    written = list(output.list())
    print(f"Wrote {len(written):,} files in the {form} layout to {output.uri}.", *warnings(releases), sep="\n")
    return written


def _exported_names(form: str, releases: list[Release]) -> list[str]:
    if form == "bureau_nmf":
        return [*RUNS.values(), STATE_TOTALS]
    if form == "pl94":
        return ["??geo2020.pl", "??0000[123]2020.pl"]
    return [records_file(form, release) for release in releases]


def _releases_and_output(settings: Node) -> tuple[list[Release], Folder]:
    releases = list(map(open_release, releases_of(settings)))
    uri = required(settings, "output.path")
    if len({release.product.name for release in releases}) < len(releases):
        raise BadInput("release lists two releases of one product. Give each its own output.path.")
    check_not_in_a_release(uri)
    return releases, folder_at(uri)
