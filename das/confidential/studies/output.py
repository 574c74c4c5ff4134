"""The folder that a study writes. It is confidential, and holds the true counts while the study lasts."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from das.confidential.ingest.diagnostics import DIAGNOSTICS
from das.confidential.measure.truth import COUNTS
from das.files.folder import Folder
from das.files.outputs import new_output
from das.files.places import folder_at
from das.store.release import check_not_in_a_release


def study_output(uri: str, *, writes: Sequence[str]) -> AbstractContextManager[Folder]:
    """Begin and finish a study's folder, as `new_output` does. After a failure, only diagnostics are left in it."""
    check_not_in_a_release(uri)
    return new_output(folder_at(uri, confidential=True), writes=[*writes, COUNTS], keep=DIAGNOSTICS)
