"""The commands that publish from a release. None can reach confidential data."""

from das.api.settings import areas_of, settings_of
from das.config import optional, required
from das.progress import say
from das.publish.areas import assign
from das.publish.query import answer_rows
from das.publish.questions import LEAST_DENOMINATOR, ask
from das.store.files import new_file_at
from das.store.release import MANIFEST, check_outside, open_sealed
from das.store.report_csv import write_csv


def query(*overrides: str) -> int:
    """Write unbiased estimates with their standard errors and 90% intervals. Returns the number of rows."""
    settings = settings_of("query", overrides)
    release, uri = open_sealed(required(settings, "release")), required(settings, "output.path")
    check_outside(uri, release)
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
