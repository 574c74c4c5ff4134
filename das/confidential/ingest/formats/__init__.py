"""The field's file formats, turned into an input folder."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from das.confidential.ingest.diagnostics import DIAGNOSTICS, withholding
from das.confidential.ingest.formats.cef import import_cef
from das.confidential.ingest.formats.delimited import import_delimited
from das.confidential.ingest.formats.ipums import import_ipums
from das.confidential.ingest.formats.job import Import, Output
from das.confidential.ingest.formats.summary_files import import_summary_files
from das.confidential.ingest.pinning import pinned
from das.confidential.ingest.source import MADE_FROM_MARKED, NOT_PRIVATE
from das.engine.tasks import Engine
from das.errors import BadInput
from das.files.archives import File, files_at, unzipped, uri_of
from das.files.folder import Folder
from das.files.marks import has_note, is_marked
from das.files.outputs import new_output

FORMATS: dict[str, Callable[[Import], list[str]]] = {
    "ppmf": import_delimited,
    "mdf": import_delimited,
    "cef": import_cef,
    "pl94": import_summary_files,
    "ipums1940": import_ipums,
}
NOTES = "README.txt"
_WRITTEN = ("persons.parquet", "units.parquet", "geography.parquet", NOTES)
_EXPORTED = ("ppmf", "mdf", "pl94")  # das writes these too, so a file may be two exports joined


def import_records(engine: Engine, form: str, paths: dict[str, str], infer_units: bool, output: Folder) -> list[str]:
    """Write an input folder from the files at `paths`, which are by key. Returns what had to be filled in.

    No other command reads the folder until it is complete.
    """
    found = {key: files_at(uri) for key, uri in paths.items()}
    for key, (folder, names) in found.items():
        if not unzipped(folder, names):
            raise BadInput(f"{key}: there is no data file at {paths[key]}. Check the path.")
    with new_output(output, writes=_WRITTEN, keep=DIAGNOSTICS):
        with withholding(output), ExitStack() as stack:
            files = {}
            for key, (folder, names) in found.items():
                pinned_folder = stack.enter_context(pinned(engine, folder, names))
                files[key] = unzipped(pinned_folder, names)
            is_noted = any(has_note(*file) for folder, names in found.values() for file in unzipped(folder, names))
            notes = _convert(form, _job(engine, files, infer_units, Output(output, private=not is_noted)))
        output.write(NOTES, "\n".join([f"Imported by das from files in the {form} format.", *notes, ""]).encode())
    return notes


def _job(engine: Engine, files: dict[str, list[File]], infer_units: bool, output: Output) -> Import:
    """Sort the files into records, each once, and the geography."""
    geography = files.get("source.geography", [])
    if len(geography) > 1:
        raise BadInput("source.geography holds several files. Name one.")
    records = {uri_of(file): file for file in (*files["source.path"], *files.get("source.units", []))}
    for file in geography:
        records.pop(uri_of(file), None)
    return Import(
        engine,
        files=list(records.values()),
        geography=geography[0] if geography else None,
        infer_units=infer_units,
        output=output,
    )


def _is_marked(form: str, file: File) -> bool:
    return is_marked(*file, throughout=form in _EXPORTED)


def _convert(form: str, job: Import) -> list[str]:
    """Run the importer, and pass on any mark that the files carry."""
    if job.output.private and not any(job.map("Looking for marks", partial(_is_marked, form), job.files)):
        return FORMATS[form](job)
    notes = FORMATS[form](replace(job, output=replace(job.output, private=False)))
    job.output.folder.put(NOT_PRIVATE, MADE_FROM_MARKED.encode())
    return [*notes, "NOT PRIVATE: these files are marked so, and no release from this input has a guarantee."]
