"""The field's file formats, turned into an input folder."""

from collections.abc import Callable
from contextlib import suppress

from das.errors import BadInput
from das.ingest.diagnostics import DIAGNOSTICS
from das.ingest.formats.cef import import_cef
from das.ingest.formats.delimited import import_delimited
from das.ingest.formats.ipums import import_ipums
from das.ingest.formats.job import Import
from das.ingest.formats.summary_files import import_summary_files
from das.ingest.source import INCOMPLETE
from das.store.files import Folder

FORMATS: dict[str, Callable[[Import], list[str]]] = {
    "ppmf": import_delimited,
    "mdf": import_delimited,
    "cef": import_cef,
    "pl94": import_summary_files,
    "ipums1940": import_ipums,
}
NOTES = "README.txt"
_WRITTEN = ("persons.parquet", "units.parquet", "geography.parquet", NOTES)


def import_records(form: str, job: Import) -> list[str]:
    """What had to be filled in. No other command reads the folder until it is complete."""
    output = job.output
    if output.list() and not output.exists(INCOMPLETE):
        raise BadInput(f"{output.uri} is not empty, and nothing is ever overwritten. Give a new output.path.")
    _clear(output, *_WRITTEN, DIAGNOSTICS)
    output.write(INCOMPLETE, b"")
    try:
        with job.diagnostics.withholding():
            notes = FORMATS[form](job)
    except BaseException:
        with suppress(OSError):
            _clear(output, *_WRITTEN, *([] if output.list(DIAGNOSTICS) else [INCOMPLETE]))
        raise
    output.write(NOTES, "\n".join([f"Imported by das from files in the {form} format.", *notes, ""]).encode())
    output.delete(INCOMPLETE)
    return notes


def _clear(folder: Folder, *names: str) -> None:
    for name in names:
        folder.delete(name)
