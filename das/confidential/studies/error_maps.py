"""Maps of the error in each area's total. They are as confidential as the rest of a report."""

from functools import partial

import numpy as np

from das.confidential.measure.truth import TrueCounts
from das.confidential.studies.subjects import Subject
from das.engine.tasks import Engine
from das.errors import BadInput
from das.model.arrays import Ints, Texts, sum_by
from das.model.words import in_words
from das.public.publish.assignment import Assignment
from das.public.publish.outlines import Outlines

_MOST_PANELS = 8


def error_map(
    engine: Engine, truth: TrueCounts, subjects: list[Subject], kinds: dict[str, Assignment], outlines: Outlines
) -> bytes:
    """Draw, as a PNG file, a panel for each subject and each of the first kinds of area that the shapes can show."""
    from das.public.publish.maps import Panel, draw  # Matplotlib is slow to import

    packs = engine.map("Mapping the errors", partial(_block_errors, truth, subjects), truth.public.pack_numbers())
    geoids = np.concatenate([geoids for geoids, _ in packs])
    errors = np.concatenate([errors for _, errors in packs])
    panels: list[Panel] = []
    can_draw = in_part = False
    for kind, assignment in kinds.items():
        if len(panels) >= _MOST_PANELS or not outlines.can_draw(assignment):
            continue
        can_draw = True
        areas = assignment.areas_of(geoids)[0]
        by_area = sum_by(errors[areas >= 0], areas[areas >= 0], len(assignment))
        drawn, shapes = outlines.of_areas(assignment)
        if len(drawn) > 1 and by_area[drawn].any():
            in_part |= outlines.shows_in_part(assignment)
            for subject, values in zip(subjects, by_area[drawn].T):
                panels.append(Panel(f"{subject.name}, by {in_words(kind)}", "error", shapes, values.astype(float)))
    if not can_draw:
        raise BadInput(f"No kind of area in the report can be drawn from {outlines.uri}. Give the shapes of blocks.")
    if not panels:
        return b""
    notes = []
    if in_part:
        notes.append("The shapes cover only part of some areas. Each area's error is still that of all of it.")
    return draw(panels, notes=notes, across=3 if len(subjects) == 3 else 2).png()


def _block_errors(truth: TrueCounts, subjects: list[Subject], number: int) -> tuple[Texts, Ints]:
    """Give a pack's blocks, and the error in the total of each, by block and then subject."""
    pack = truth.of_pack(number)
    published = np.column_stack([subject.histograms(pack.geoids).sum(axis=1) for subject in subjects])
    return pack.geoids, published - pack.counts.sum(axis=1)[:, None]
