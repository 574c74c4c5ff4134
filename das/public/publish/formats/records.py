"""Microdata as the Bureau's Microdata Detail File text, and as its Privacy-Protected Microdata File."""

import itertools
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from das import __version__
from das.errors import BadInput
from das.files.folder import Folder
from das.files.parquet import NOT_PRIVATE_MARK
from das.model.arrays import as_arrow
from das.model.us.census import is_census
from das.public.publish.provenance import origin
from das.store.linked import LinkedPart
from das.store.release import Release

_PLACE = ("TABBLKST", "TABBLKCOU", "TABTRACTCE", "TABBLKGRPCE", "TABBLK")
_PLACE_2020 = ("TABBLKST", "TABBLKCOU", "TABTRACTCE", "TABBLK", "TABBLKGRPCE")
_PL_PERSON = ("RTYPE", "GQTYPE_PL", "VOTING_AGE", "CENHISP", "CENRACE")
_DHC_PERSON = ("EPNUM", "RTYPE", "GQTYPE", "RELSHIP", "QSEX", "QAGE", "CENHISP", "CENRACE", "LIVE_ALONE")
_DHC_UNIT = ("RTYPE", "GQTYPE", "TEN", "VACS", "HHSIZE", "HHT", "THHLDRAGE", "THHSPAN", "THHRACE", "HHSEX")
_MDF = ("SCHEMA_TYPE_CODE", "SCHEMA_BUILD_ID", *_PLACE)
_ADDED = {"EPNUM", "VINTAGE", "TABBLKGRPCE", "SCHEMA_TYPE_CODE", "SCHEMA_BUILD_ID"}
# A release takes the first layout whose columns it has.
_LAYOUTS = {
    "mdf_text": (
        (*_MDF, *_DHC_PERSON),
        (*_MDF, *_DHC_UNIT),
        (*_MDF, "EPNUM", *_PL_PERSON),
        (*_MDF, "RTYPE", "HH_STATUS"),
    ),
    "ppmf": (
        (*_DHC_PERSON, "GQTYPE_PL", "VOTING_AGE", *_PLACE_2020),
        (*_DHC_UNIT, "HH_STATUS", *_PLACE_2020),
        ("VINTAGE", *_PLACE, *_PL_PERSON),
        ("VINTAGE", *_PLACE, "RTYPE", "HH_STATUS", "GQTYPE_PL"),
    ),
}


def export_records(form: str, releases: list[Release], output: Folder) -> None:
    """Write one file for each release. Of one that is not private, every row says so."""
    is_text = form == "mdf_text"
    delimiter = "|" if is_text else ","
    layouts = [_layout(form, release) for release in releases]  # so that any refusal comes before any file
    for release, columns in zip(releases, layouts):
        with output.writing(records_file(form, release)) as stream:
            if is_text:
                for line in (f"Written by das {__version__}", *origin(release)):
                    stream.write(f"# {line}\n".encode())
            stream.write(f"{delimiter.join(columns)}\n".encode())
            for rows in _records(release):
                write_bare(stream, rows.select(columns), delimiter)


def records_file(form: str, release: Release) -> str:
    """Name a release's file in this layout."""
    ending = "txt" if form == "mdf_text" else "csv"
    return f"{release.product.namesake}.{ending}"


def write_bare(stream: IO[bytes], rows: pa.Table, delimiter: str) -> None:
    """Write delimited rows with no header and no quotes."""
    sink = pa.BufferOutputStream()
    options = arrow_csv.WriteOptions(include_header=False, delimiter=delimiter, quoting_style="none")
    try:
        arrow_csv.write_csv(rows, sink, options)
    except pa.ArrowInvalid:
        raise BadInput(
            f"A code holds a quotation mark, a line break or {delimiter}, which this layout cannot. Use `das tabulate`."
        ) from None
    stream.write(sink.getvalue())


def _layout(form: str, release: Release) -> list[str]:
    """Choose a release's columns. If it is not private, one of them must be able to carry the mark."""
    if is_census(release.product.hierarchy):
        present = _ADDED | set(release.records(release.pack_numbers()[0]).runs.column_names)
        for columns in _LAYOUTS[form]:
            if set(columns) <= present:
                key = [release.linked.rules.key] if isinstance(release, LinkedPart) else []
                if release.plan.private or "VINTAGE" in columns or "SCHEMA_BUILD_ID" in columns:
                    return [*columns, *key]
                return [*columns, *key, "VINTAGE"]
    raise BadInput(f"The Bureau has no {form} layout for {release.product.name}. Use the release's own Parquet files.")


def _records(release: Release) -> Iterator[pa.Table]:
    """Make a release's microdata in batches, with the columns that the Bureau's layouts add."""
    product, start = release.product, 0
    mark = "" if release.plan.private else f" {NOT_PRIVATE_MARK}"
    for batch in itertools.chain.from_iterable(release.records(pack).batches() for pack in release.pack_numbers()):
        rows = {name: as_arrow(batch[name]) for name in batch.column_names}
        added = {
            "EPNUM": start + np.arange(len(batch)),
            "TABBLKGRPCE": pc.utf8_slice_codeunits(rows["TABBLK"], 0, 1),
            "VINTAGE": pa.repeat(f"das_{product.name}{mark}", len(batch)),
            "SCHEMA_TYPE_CODE": pa.repeat("MPD" if product.table == "persons" else "MUD", len(batch)),
            "SCHEMA_BUILD_ID": pa.repeat(f"1.1.0{mark}", len(batch)),
        }
        yield pa.table(rows | added)
        start += len(batch)
