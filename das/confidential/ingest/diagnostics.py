"""Whatever names confidential rows or values goes to a confidential folder. Messages only say where."""

import csv
import io
import os
import re
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from das.engine.tasks import guarded_by
from das.errors import BadInput, DasError
from das.files.folder import Folder
from das.files.unreadable import UnreadableRow

DIAGNOSTICS = "diagnostics"
MAX_ROWS = 1000  # kept for each fault in each pack
Faults = dict[str, list[str]]  # what is wrong, which holds no data, and where, which does


@dataclass(frozen=True)
class Diagnostics:
    """The files, in a confidential folder, that say which rows are at fault."""

    work: Folder

    @property
    def uri(self) -> str:
        """Where the files are."""
        return f"{self.work.uri}/{DIAGNOSTICS}"

    def record(self, name: str, *found: Faults) -> set[str]:
        """Write down where the faults are, and return what they are."""
        faults: Faults = {}
        for each in found:
            for fault, rows in each.items():
                faults.setdefault(fault, []).extend(rows)
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(["fault", "where"])
        # The quotes keep a spreadsheet from taking the input's text for a number or a formula.
        writer.writerows([fault, f"<{row}>"] for fault, rows in faults.items() for row in rows[:MAX_ROWS])
        self.work.write(f"{DIAGNOSTICS}/{name}.csv", text.getvalue().encode())
        return set(faults)

    def refusal(self, faults: set[str]) -> BadInput:
        """Make the error for faults that have been recorded."""
        listed = "".join(f"\n  - {fault}" for fault in sorted(faults))
        return BadInput(f"The input is not valid:{listed}\nThe rows are listed in {self.uri}, which is confidential.")


def rows_by_fault(name: str, rows: pa.Table | pa.RecordBatch, faults: pa.Array) -> Faults:
    """List some rows of the table `name` under their faults. A good row's fault is null."""
    listed = {}
    for fault in faults.drop_null().unique().to_pylist():
        faulty = rows.filter(pc.equal(faults, fault))[:MAX_ROWS].to_pylist()
        listed[f"{name}: {fault}"] = [" ".join(map(str, row.values())) for row in faulty]
    return listed


def withholding(folder: Folder) -> AbstractContextManager[None]:
    """Keep the text of unforeseen errors out of every log, since it may quote the data. It goes to `folder` instead.

    This covers the block and every task that the block starts, so no task has a guard of its own to remember.
    """
    return guarded_by(partial(_withhold, Diagnostics(folder)))


@contextmanager
def _withhold(diagnostics: Diagnostics) -> Iterator[None]:
    try:
        yield
    except UnreadableRow as error:
        diagnostics.record("unreadable", {str(error): [error.detail]})
        raise BadInput(
            f"{_without_partitions(error)} Details are in {diagnostics.uri}, which is confidential."
        ) from None
    except (DasError, WithheldError) as error:
        error.args = (_without_partitions(error),)
        raise
    except Exception as error:
        if isinstance(error, OSError) and (error.errno or str(error).startswith("S3 ")):
            if error.filename:
                error.filename = _without_partitions(error.filename)
            elif not error.errno:  # S3's messages name the file, perhaps as a URL
                error.args = (_without_partitions(str(error).replace("%3D", "=")),)
            raise  # from the disk or from S3, which know no values
        with suppress(OSError):
            diagnostics.work.write(f"{DIAGNOSTICS}/error-{os.urandom(4).hex()}.txt", traceback.format_exc().encode())
        raise WithheldError(
            f"{type(error).__name__} while handling confidential data; its text may quote the data, "
            f"so it is in {diagnostics.uri}"
        ) from None


def _without_partitions(text: object) -> str:
    """Hide the folders of a partitioned table, as in persons.parquet/AGE=112/part-0.parquet. They name its values."""
    return re.sub(
        r"(\.parquet/)(?:(?:(?!\.parquet)[^/=\n])*/)*(?:[^/=\n]*=[^/\n]*/(?:[^/=\s]*/)*)+",
        r"\1.../",
        str(text),
        flags=re.IGNORECASE,
    )


class WithheldError(OSError):
    """An unforeseen error whose text was kept back. Not a `DasError`, so that the engine tries the task again."""
