"""The folder that a study writes. It is confidential, and holds the true counts while the study lasts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from das.confidential.ingest.diagnostics import DIAGNOSTICS, withholding
from das.confidential.measure.truth import COUNTS
from das.files.folder import Folder
from das.files.outputs import new_output
from das.files.places import folder_at
from das.store.release import check_not_in_a_release


@contextmanager
def study_output(uri: str, *, writes: Sequence[str]) -> Iterator[Folder]:
    """Begin and finish a study's folder, as `new_output` does. After a failure, only diagnostics are left in it.

    The text of errors is withheld throughout, since a study's figures give the truth away.
    """
    check_not_in_a_release(uri)
    folder = folder_at(uri, confidential=True)
    with new_output(folder, writes=[*writes, COUNTS], keep=DIAGNOSTICS), withholding(folder):
        yield folder
